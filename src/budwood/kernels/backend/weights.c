#include "weights.h"

#include <sys/mman.h>
#include <unistd.h>

enum { LARGE_PAGE = 2 << 20, ALIGNMENT = 64 };

static struct {
    struct pool *pool;
    bool from_mapped_file;
    const char *unknown_format;
} loading;

void begin_loading(int threads, bool from_mapped_file) {
    loading.pool = start_pool(threads);
    loading.from_mapped_file = from_mapped_file;
    loading.unknown_format = NULL;
}

const char *end_loading(void) {
    stop_pool(loading.pool);
    loading.pool = NULL;
    loading.from_mapped_file = false;
    return loading.unknown_format;
}

// Floats with few rows are more often tables than matrices, and small enough to pack on each use.
static bool is_for_packing(const struct tensor *t) {
    const enum format format = format_of(t);
    return is_weight(format) && t->shape[1] >= (is_quantised(format) ? 1 : PANEL);
}

bool is_packed(const struct tensor *tensor) {
    const struct tensor *owner = tensor->viewed ? tensor->viewed : tensor;
    return owner->buffer && owner->buffer->type == &weights_type && is_for_packing(owner);
}

static size_t size_of(struct buffer_type *type, const struct tensor *t) {
    (void)type;
    if (!is_for_packing(t)) return ggml.nbytes(t);
    return packed_bytes(format_of(t), t->shape[0], t->shape[1]) * t->shape[2] * t->shape[3];
}

static void let_go(const uint8_t *data, size_t size) {
    const uintptr_t page = sysconf(_SC_PAGESIZE), first = round_up((uintptr_t)data, page);
    const uintptr_t end = ((uintptr_t)data + size) / page * page;
    if (loading.from_mapped_file && first < end) madvise((void *)first, end - first, MADV_DONTNEED);
}

struct packing {
    const struct tensor *tensor;
    enum format format;
    const uint8_t *data;
    int64_t task_rows, tasks_a_matrix;
};

static void pack_rows(const void *job, int64_t task, int thread) {
    (void)thread;
    const struct packing *p = job;
    const int64_t depth = p->tensor->shape[0], rows = p->tensor->shape[1],
                  matrix = task / p->tasks_a_matrix;
    const int64_t first = task % p->tasks_a_matrix * p->task_rows,
                  end = smaller(first + p->task_rows, rows);
    const size_t size = row_bytes(p->format, depth);
    const uint8_t *from = p->data + matrix * rows * size;
    uint8_t *to = (uint8_t *)p->tensor->data + matrix * packed_bytes(p->format, depth, rows);
    for (int64_t row = first; row < end; row += SLAB)
        pack_slab(p->format, from + row * size, size, smaller(SLAB, end - row), depth,
                  to + row * size);
    let_go(from + first * size, (end - first) * size);
}

static void set(struct buffer *buffer, struct tensor *t, const void *data, size_t offset,
                size_t size) {
    (void)buffer;
    if (format_of(t) == UNKNOWN) loading.unknown_format = ggml.type_name(t->type);
    // llama.cpp hands over whole tensors. If it ever does not, the model must not run on them.
    if (is_packed(t) && size != ggml.nbytes(t)) loading.unknown_format = "partly loaded";
    if (loading.pool && loading.unknown_format) return;
    if (!is_packed(t)) {
        memcpy((char *)t->data + offset, data, size);
        return;
    }
    struct packing p = {.tensor = t, .format = format_of(t), .data = data};
    const int64_t task_bytes = smaller(LARGE_PAGE, size / 8 + 1);
    p.task_rows = round_up(divide_up(task_bytes, row_bytes(p.format, t->shape[0])), SLAB);
    p.tasks_a_matrix = divide_up(t->shape[1], p.task_rows);
    run_tasks(loading.pool, p.tasks_a_matrix * t->shape[2] * t->shape[3], pack_rows, &p);
}

static void get(struct buffer *buffer, const struct tensor *t, void *data, size_t offset,
                size_t size) {
    (void)buffer;
    memcpy(data, (char *)t->data + offset, size);
}

static void *base(struct buffer *buffer) {
    return (void *)round_up((uintptr_t)buffer->context, LARGE_PAGE);
}
static void release(struct buffer *buffer) { munmap(buffer->context, buffer->size + LARGE_PAGE); }
static void clear(struct buffer *buffer, uint8_t value) {
    memset(base(buffer), value, buffer->size);
}

void prefer_large_pages(void *memory, size_t size) {
    const uintptr_t first = round_up((uintptr_t)memory, LARGE_PAGE), end = (uintptr_t)memory + size;
    if (first >= end) return;
#ifdef MADV_HUGEPAGE
    madvise((void *)first, (end - first) / LARGE_PAGE * LARGE_PAGE, MADV_HUGEPAGE);
#endif
}

static struct buffer *allocate(struct buffer_type *type, size_t size) {
    void *memory =
        mmap(NULL, size + LARGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    if (memory == MAP_FAILED) return NULL;
    prefer_large_pages(memory, size + LARGE_PAGE);
    const struct buffer_functions functions = {
        .free = release, .base = base, .set = set, .get = get, .clear = clear};
    return ggml.backend_buffer_init(type, functions, memory, size);
}

static const char *name(struct buffer_type *type) {
    (void)type;
    return "Budwood";
}

static size_t alignment(struct buffer_type *type) {
    (void)type;
    return ALIGNMENT;
}

struct buffer_type weights_type = {
    .name = name, .allocate = allocate, .alignment = alignment, .size_of = size_of};
