// The primitives that AVX-512 has with and without VNNI.
#pragma once

enum { LANES = 16, WIDE = 2, TILE = 8, QUERIES = 12, SIGNED_BYTES = 0 };

#include "x86.h"

INLINE floats fused(floats a, floats b, floats c) { return _mm512_fmadd_ps(a, b, c); }
INLINE floats maximum(floats x, floats so_far) { return _mm512_max_ps(x, so_far); }
INLINE floats from_halves(const void *from) { return _mm512_cvtph_ps(_mm256_loadu_si256(from)); }
INLINE ints from_shorts(const void *from) {
    return (ints)_mm512_cvtepi16_epi32(_mm256_loadu_si256(from));
}
INLINE ints from_bytes(const void *from) {
    return (ints)_mm512_cvtepi8_epi32(_mm_loadu_si128(from));
}
