#include "ggml.h"

#include <dlfcn.h>

// What ggml keeps before each tensor.
enum { OBJECT_BYTES = 32 };

struct ggml ggml;

// A table that has gained or lost an entry moves the fields after it, which ggml's own objects
// show.
static bool has_known_layouts(struct registry *cpu) {
    struct device *device = ggml.backend_reg_dev_get(cpu, 0);
    if (ggml.tensor_overhead() != OBJECT_BYTES + sizeof(struct tensor) || device->registry != cpu)
        return false;
    struct buffer_type *type = ggml.backend_cpu_buffer_type();
    struct buffer *buffer = ggml.backend_buft_alloc_buffer(type, 192);
    struct backend *backend = ggml.backend_dev_init(device, NULL);
    const bool known = buffer && buffer->type == type && buffer->size == 192 && backend &&
                       backend->device == device && type->is_host && !type->context;
    ggml.backend_buffer_free(buffer);
    ggml.backend_free(backend);
    return known;
}

const char *bind_ggml(void *library) {
#define FIND(result, name, ...)                                                                    \
    if (!(ggml.name = (result(*)(__VA_ARGS__))dlsym(library, "ggml_" #name)))                      \
        return "it lacks ggml_" #name;
    GGML_FUNCTIONS(FIND)
    struct registry *cpu = ggml.backend_reg_by_name("CPU");
    if (!cpu || cpu->api_version != GGML_API_VERSION)
        return "its backend interface has another version";
    return has_known_layouts(cpu) ? NULL : "its backend interface has another layout";
}

enum format format_of(const struct tensor *tensor) {
    const char *name = ggml.type_name(tensor->type);
    enum format format = F32;
    while (format < UNKNOWN && strcmp(LAYOUTS[format].name, name)) format++;
    return format;
}
