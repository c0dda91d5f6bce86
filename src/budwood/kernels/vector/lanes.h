// Vectors of LANES values, and what the compiler can do with them by itself.
//
// An instruction set's file defines the sizes and primitives below, and then includes templates.h.
//
//   LANES         32-bit values in a vector
//   WIDE          vectors side by side in a tile
//   TILE          tokens in a product's tile
//   QUERIES       queries in attention's tile
//   SHORT_SUMS    1 if dot_add sums in 16 bits, each half of a lane taking two of its four bytes
//   SIGNED_BYTES  1 if dot_add takes signed weights
//
//   fused(a, b, c)              a * b + c, rounded once
//   maximum(x, so_far)          as `larger`
//   from_halves(p)              LANES 16-bit floats
//   from_shorts(p)              LANES signed 16-bit integers
//   from_bytes(p)               LANES signed bytes
//   store_bytes(quads, p)       16 integers as bytes
//   dot_add(sum, weights, x)    adds the products of each lane's four bytes
//   dot_scaled(sum, factor)     the lanes' sums times a factor, which SHORT_SUMS has in both halves
//   transpose(rows, stride, p)  8 16-bit values of each of 16 rows, as 8 lines COLUMNS apart
#pragma once

#include "../kernels.h"
#include "target.h"

#define INLINE static inline __attribute__((always_inline))
#define EACH(index, count) PRAGMA(GCC unroll 16) for (int index = 0; index < (count); index++)

enum { COLUMNS = WIDE * LANES, CACHE_LINE = 64 };

typedef float floats __attribute__((vector_size(4 * LANES)));
typedef int32_t ints __attribute__((vector_size(4 * LANES)));
typedef uint32_t words __attribute__((vector_size(4 * LANES)));
typedef float float_quad __attribute__((vector_size(16)));
typedef int32_t int_quad __attribute__((vector_size(16)));

INLINE words load_words(const void *from) {
    words loaded;
    memcpy(&loaded, from, sizeof loaded);
    return loaded;
}

INLINE floats load(const float *from) { return (floats)load_words(from); }
INLINE void store(floats value, float *to) { memcpy(to, &value, sizeof value); }
INLINE words each_word(uint32_t word) { return word + (words){0}; }
INLINE floats each(float value) { return value - (floats){0}; }
INLINE floats to_floats(ints value) { return __builtin_convertvector(value, floats); }

INLINE floats choose(ints where, floats yes, floats no) {
    return (floats)((where & (ints)yes) | (~where & (ints)no));
}
