#include "../kernels.h"
#include "target.h"

#ifdef __x86_64__
#include <immintrin.h>

BEGIN_TARGET("avx2,fma,f16c,avx512f,avx512bw,avx512vnni")

enum { SHORT_SUMS = 0 };

#include "avx512.h"

INLINE words dot_add(words sum, words weights, words x) {
    return (words)_mm512_dpbusd_epi32((__m512i)sum, (__m512i)weights, (__m512i)x);
}

INLINE ints dot_scaled(words sum, words factor) { return (ints)(sum * factor); }

#include "templates.h"

END_TARGET

const struct kernels avx512_vnni_kernels = KERNELS("avx512");
#endif
