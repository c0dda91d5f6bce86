#include "../kernels.h"
#include "target.h"

#ifdef __x86_64__
#include <immintrin.h>

BEGIN_TARGET("avx2,fma,f16c,avx512f,avx512bw")

enum { SHORT_SUMS = 1 };

#include "avx512.h"

INLINE words dot_add(words sum, words weights, words x) {
    return (words)_mm512_add_epi16((__m512i)sum,
                                   _mm512_maddubs_epi16((__m512i)weights, (__m512i)x));
}

INLINE ints dot_scaled(words sum, words factor) {
    return (ints)_mm512_madd_epi16((__m512i)sum, (__m512i)factor);
}

#include "templates.h"

END_TARGET

const struct kernels avx512_kernels = KERNELS("avx512-no-vnni");
#endif
