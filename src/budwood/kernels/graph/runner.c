#include "node.h"

#include <stdlib.h>

struct runner *start_runner(const struct kernels *kernels, int threads) {
    struct runner *runner = malloc(sizeof *runner);
    struct pool *pool = runner ? start_pool(threads) : NULL;
    if (!pool) {
        free(runner);
        return NULL;
    }
    *runner = (struct runner){
        .kernels = kernels, .pool = pool, .threads = threads, .prepared_for = UNKNOWN};
    return runner;
}

void stop_runner(struct runner *runner) {
    if (!runner) return;
    stop_pool(runner->pool);
    free(runner->inputs.bytes);
    free(runner->plan.bytes);
    free(runner->partials.bytes);
    free(runner->scratch.bytes);
    free(runner);
}

bool reserve(struct room *room, size_t size) {
    if (room->bytes && size <= room->size) return true;
    free(room->bytes);
    room->size = round_up(size + 1, 64);
    room->bytes = aligned_alloc(64, room->size);
    return room->bytes;
}

bool reserve_scratch(struct runner *runner, size_t size_for_each_thread) {
    runner->scratch_stride = round_up(size_for_each_thread, 128);
    return reserve(&runner->scratch, runner->threads * runner->scratch_stride);
}

bool run_node(struct runner *runner, const struct node *node) {
    switch (node->operation) {
    case PRODUCT:
    case EXPERT_PRODUCT: return run_product(runner, node);
    case ATTENTION: return run_attention(runner, node);
    case ROTARY: return run_rotary(runner, node);
    default: return run_rows(runner, node);
    }
}
