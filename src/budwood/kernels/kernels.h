// The kernels that each instruction set provides. docs/arithmetic.md gives their formulas, and
// scalar/ is their specification: every other implementation must equal it bit for bit.
#pragma once

#include "scalar/elementary.h"
#include "scalar/formats.h"

enum { CHUNK = 32, SPAN = 256, WIDEST_TILE = 8, FEW_QUERIES = 12 };

// Eight values that round to 251 or less in all, and so to 255 at most, count as a peak of 127.
#define LANE_SHARE (127.0f / 251.0f)

// 32 values of one token, rounded to bytes for a product with quantised weights.
struct chunk {
    int8_t q[CHUNK];
    float scale;
    float sum;        // of q
    int32_t start[2]; // for the vector code: where its integer sums start
};

// Some rows of a packed matrix, times some tokens.
struct product {
    enum format format;
    int64_t depth, rows, tokens;
    const uint8_t *panels; // from a row that is a multiple of SLAB
    const void *inputs;    // whole tiles, as `prepare` wrote them
    float *const *outputs; // for each token
    int64_t first_row;     // where in each output the first row goes
    void *scratch;         // product_scratch() bytes
};

// One head's keys or values in the KV cache.
struct cached {
    enum format format; // F16 or Q8_0
    int width;
    const uint8_t *rows;
    size_t stride;
    const uint8_t *ahead; // as many bytes as these rows have, in one piece, for prefetching
};

// Some queries against at most SPAN keys, from a position that is a multiple of SPAN.
struct span {
    int queries, keys;
    const float *q;              // [queries][k.width], already scaled
    const uint16_t *const *mask; // for each query, a half for each key
    struct cached k, v;
    bool follows;  // whether this thread has just had these rows as `ahead`
    float cap;     // the soft cap in units of log2, or 0
    float *out;    // [queries][partial_width()]: weighted values, then peak and total at the end
    void *scratch; // span_scratch() bytes
};

enum activation { SILU, GELU, SIGMOID, TANH, RELU };

struct kernels {
    const char *name;
    int tile; // how many tokens' inputs are interleaved
    // Writes one token's input as the `place`th of a tile.
    void (*prepare)(enum format weights, const float *x, int64_t depth, void *tile, int place);
    void (*multiply)(const struct product *product);
    void (*attend)(const struct span *span);
    // out = f(x), times `gate` if there is one.
    void (*activate)(enum activation f, const float *x, const float *gate, float *out, int64_t n);
};

extern const struct kernels scalar_kernels, avx2_kernels, avx512_kernels, avx512_vnni_kernels,
    neon_kernels;

// Those that this CPU can run, slowest first, and NULL past the last.
const struct kernels *available_kernels(int index);

static inline size_t input_bytes(enum format weights, int64_t depth) {
    return is_quantised(weights) ? depth / CHUNK * sizeof(struct chunk) : depth * sizeof(float);
}

// A slab's weights as bytes, with their scales as floats.
static inline size_t product_scratch(int64_t depth) { return (depth * 3 / 2 + 256) * SLAB; }

// Padded so that vector code can write whole vectors.
static inline int partial_width(int value_width) { return round_up(value_width, 32) + 16; }
enum { PEAK = -2, TOTAL = -1 };

static inline size_t span_scratch(int queries, int key_width, int value_width) {
    return sizeof(float) * (queries * (SPAN + 16) + 48 * key_width + 64 * (value_width + 32));
}
