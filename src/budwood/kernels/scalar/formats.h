// GGUF's number formats, and how a matrix of them is packed.
//
// A panel is 16 rows. For each block along the rows it holds each 16-bit scale of all 16, and then
// each 32-bit word of all 16. So a vector's lanes are rows, and no sum ever crosses lanes.
#pragma once

#include "elementary.h"

enum format { F32, F16, BF16, Q8_0, Q4_0, Q4_1, Q5_0, Q5_1, Q4_K, Q5_K, Q6_K, I32, I64, UNKNOWN };

// A packed matrix is padded with rows of zeros to whole slabs.
enum { PANEL = 16, SLAB = 2 * PANEL, LONGEST_BLOCK = 256 };

struct layout {
    const char *name; // llama.cpp's
    int values;       // in a block
    int halves, words;
    int zero;     // what is taken off each stored integer
    bool offsets; // whether a block also has offsets, under a second scale
};

static const struct layout LAYOUTS[UNKNOWN] = {
    [F32] = {"f32", 1, 0, 1, 0, false},       [F16] = {"f16", 1, 1, 0, 0, false},
    [BF16] = {"bf16", 1, 1, 0, 0, false},     [Q8_0] = {"q8_0", 32, 1, 8, 128, false},
    [Q4_0] = {"q4_0", 32, 1, 4, 8, false},    [Q4_1] = {"q4_1", 32, 2, 4, 0, true},
    [Q5_0] = {"q5_0", 32, 1, 5, 16, false},   [Q5_1] = {"q5_1", 32, 2, 5, 0, true},
    [Q4_K] = {"q4_K", 256, 2, 35, 0, true},   [Q5_K] = {"q5_K", 256, 2, 43, 0, true},
    [Q6_K] = {"q6_K", 256, 1, 52, 32, false}, [I32] = {"i32", 1, 0, 1, 0, false},
    [I64] = {"i64", 1, 0, 2, 0, false},
};

static inline bool is_weight(enum format format) { return format <= Q6_K; }
static inline bool is_quantised(enum format format) { return format >= Q8_0 && format <= Q6_K; }

static inline size_t block_bytes(enum format format) {
    return 2 * LAYOUTS[format].halves + 4 * LAYOUTS[format].words;
}

static inline size_t row_bytes(enum format format, int64_t depth) {
    return depth / LAYOUTS[format].values * block_bytes(format);
}

static inline size_t packed_bytes(enum format format, int64_t depth, int64_t rows) {
    return row_bytes(format, depth) * round_up(rows, SLAB);
}

// A quantised block. Value i is d * scales[i / 16] * q[i] + e * offsets[i / 32].
struct block {
    float d, e;
    int8_t q[LONGEST_BLOCK], scales[LONGEST_BLOCK / 16], offsets[LONGEST_BLOCK / 32];
};

void decode_block(enum format format, const uint8_t *bytes, struct block *block);
void decode_row(enum format format, const uint8_t *row, int64_t depth, float *out);

// Packs up to SLAB rows, which lie `stride` bytes apart.
void pack_slab(enum format format, const uint8_t *rows, size_t stride, int count, int64_t depth,
               uint8_t *slab);
// One row of a packed matrix, as the file had it.
void unpack_row(enum format format, const uint8_t *panels, int64_t depth, int64_t row,
                uint8_t *out);

// Values whose peak is out of this range round to zeros, with a scale of 0 or NaN.
#define LEAST_PEAK 0x1p-100f
#define GREATEST_PEAK 0x1p120f

// The greatest magnitude, or a NaN if there is one.
float peak_of(const float *x, int count);
// Rounds to bytes so that `peak` becomes 127, and returns the scale.
float round_to_bytes(const float *x, int count, float peak, int8_t *q);
// For the KV cache: F32, F16 or Q8_0.
void encode_row(enum format format, const float *x, int64_t count, uint8_t *row);
