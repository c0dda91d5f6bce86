// What the device needs to know of ggml, llama.cpp's tensor library. Its header for backends is
// private, so the layouts are declared here, and `bind_ggml` checks them against the loaded
// library.
#pragma once

#include "../graph/node.h"

enum { GGML_API_VERSION = 3, GGML_ACCELERATOR = 3, GGML_INPUT = 1, GGML_MUST_COMPUTE = 16 };
enum { GGML_NO_MEMORY = -2, GGML_FAILED = -1, GGML_DONE = 0, GGML_ABORTED = 1 };

// The tables are filled by position. Entries that we leave empty are of this type.
typedef void (*unused_entry)(void);

struct tensor {
    int type;
    struct buffer *buffer;
    int64_t shape[4];
    size_t strides[4];
    int op;
    int32_t parameters[16];
    int32_t flags;
    struct tensor *sources[10], *viewed;
    size_t view_offset;
    void *data;
    char name[64];
    void *extra;
    char padding[8];
};

struct buffer_type {
    const char *(*name)(struct buffer_type *);
    struct buffer *(*allocate)(struct buffer_type *, size_t size);
    unused_entry allocate_many;
    size_t (*alignment)(struct buffer_type *);
    unused_entry greatest_size;
    size_t (*size_of)(struct buffer_type *, const struct tensor *);
    unused_entry size_of_many, is_host;
    struct device *device;
    void *context;
};

struct buffer_functions {
    void (*free)(struct buffer *);
    void *(*base)(struct buffer *);
    unused_entry start_tensor, fill_tensor;
    void (*set)(struct buffer *, struct tensor *, const void *data, size_t offset, size_t size);
    void (*get)(struct buffer *, const struct tensor *, void *data, size_t offset, size_t size);
    unused_entry set_2d, get_2d, copy;
    void (*clear)(struct buffer *, uint8_t value);
    unused_entry reset, set_many, get_many, copy_many;
};

struct buffer {
    struct buffer_functions functions;
    struct buffer_type *type;
    void *context;
    size_t size;
};

struct graph;

struct backend {
    const uint8_t *guid;
    const char *(*name)(struct backend *);
    void (*free)(struct backend *);
    unused_entry transfers[5], synchronise, plans[4];
    int (*compute)(struct backend *, struct graph *);
    unused_entry events[2], optimise;
    struct device *device;
    void *context;
};

struct properties {
    const char *name, *description;
    size_t free_memory, total_memory;
    int type;
    const char *id;
    bool is_async, has_host_buffers, wraps_pointers, has_events, maps_files;
};

struct device {
    const char *(*name)(struct device *);
    const char *(*description)(struct device *);
    void (*memory)(struct device *, size_t *free, size_t *total);
    int (*type)(struct device *);
    void (*properties)(struct device *, struct properties *);
    struct backend *(*start)(struct device *, const char *options);
    struct buffer_type *(*buffer_type)(struct device *);
    unused_entry host_buffer_type, wrap_pointer;
    bool (*takes_operation)(struct device *, const struct tensor *);
    bool (*takes_buffers)(struct device *, struct buffer_type *);
    unused_entry offloads, events[3];
    struct registry *registry;
    void *context;
};

struct registry {
    int api_version;
    const char *(*name)(struct registry *);
    size_t (*device_count)(struct registry *);
    struct device *(*device)(struct registry *, size_t index);
    void *(*find)(struct registry *, const char *name);
    void *context;
};

// Each is the library's function of that name, after "ggml_".
#define GGML_FUNCTIONS(X)                                                                          \
    X(const char *, op_desc, const struct tensor *)                                                \
    X(const char *, op_name, int)                                                                  \
    X(const char *, type_name, int)                                                                \
    X(size_t, nbytes, const struct tensor *)                                                       \
    X(size_t, tensor_overhead, void)                                                               \
    X(int, graph_n_nodes, struct graph *)                                                          \
    X(struct tensor *, graph_node, struct graph *, int)                                            \
    X(void, backend_register, struct registry *)                                                   \
    X(void, backend_unload, struct registry *)                                                     \
    X(struct registry *, backend_reg_by_name, const char *)                                        \
    X(struct device *, backend_reg_dev_get, struct registry *, size_t)                             \
    X(struct backend *, backend_dev_init, struct device *, const char *)                           \
    X(void, backend_free, struct backend *)                                                        \
    X(struct buffer_type *, backend_cpu_buffer_type, void)                                         \
    X(bool, backend_buft_is_host, struct buffer_type *)                                            \
    X(struct buffer *, backend_buft_alloc_buffer, struct buffer_type *, size_t)                    \
    X(struct buffer *, backend_buffer_init, struct buffer_type *, struct buffer_functions, void *, \
      size_t)                                                                                      \
    X(void, backend_buffer_free, struct buffer *)

#define DECLARE(result, name, ...) result (*name)(__VA_ARGS__);
extern struct ggml { GGML_FUNCTIONS(DECLARE) } ggml;
#undef DECLARE

// `library` is from dlopen. Returns what is unknown about it, or NULL.
const char *bind_ggml(void *library);

enum format format_of(const struct tensor *tensor);
