#include "../kernels.h"
#include "target.h"

#ifdef __x86_64__
#include <immintrin.h>

BEGIN_TARGET("avx2,fma,f16c")

enum { LANES = 8, WIDE = 2, TILE = 4, QUERIES = 6, SHORT_SUMS = 1, SIGNED_BYTES = 0 };

#include "x86.h"

INLINE floats fused(floats a, floats b, floats c) { return _mm256_fmadd_ps(a, b, c); }
INLINE floats maximum(floats x, floats so_far) { return _mm256_max_ps(x, so_far); }
INLINE floats from_halves(const void *from) { return _mm256_cvtph_ps(_mm_loadu_si128(from)); }
INLINE ints from_shorts(const void *from) {
    return (ints)_mm256_cvtepi16_epi32(_mm_loadu_si128(from));
}
INLINE ints from_bytes(const void *from) {
    return (ints)_mm256_cvtepi8_epi32(_mm_loadu_si64(from));
}

INLINE words dot_add(words sum, words weights, words x) {
    return (words)_mm256_add_epi16((__m256i)sum,
                                   _mm256_maddubs_epi16((__m256i)weights, (__m256i)x));
}

INLINE ints dot_scaled(words sum, words factor) {
    return (ints)_mm256_madd_epi16((__m256i)sum, (__m256i)factor);
}

#include "templates.h"

END_TARGET

const struct kernels avx2_kernels = KERNELS("avx2");
#endif
