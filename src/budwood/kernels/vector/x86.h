// The primitives that AVX2 and AVX-512 share.
#pragma once

#include "lanes.h"

INLINE int_quad quad_maximum(int_quad a, int_quad b) {
    return (int_quad)_mm_max_epi32((__m128i)a, (__m128i)b);
}

INLINE void store_bytes(const int_quad *quads, int8_t *to) {
    const __m128i low = _mm_packs_epi32((__m128i)quads[0], (__m128i)quads[1]);
    const __m128i high = _mm_packs_epi32((__m128i)quads[2], (__m128i)quads[3]);
    _mm_storeu_si128((void *)to, _mm_packs_epi16(low, high));
}

INLINE void transpose(const uint8_t *rows, size_t stride, uint16_t *lines) {
    __m256i a[8], b[8];
    EACH (i, 8) {
        const __m256i low =
            _mm256_castsi128_si256(_mm_loadu_si128((const void *)(rows + i * stride)));
        a[i] = _mm256_inserti128_si256(low,
                                       _mm_loadu_si128((const void *)(rows + (i + 8) * stride)), 1);
    }
    // Three perfect shuffles of eight are a transposition.
    EACH (round, 3) {
        EACH (i, 4) {
            b[2 * i] = _mm256_unpacklo_epi16(a[i], a[i + 4]);
            b[2 * i + 1] = _mm256_unpackhi_epi16(a[i], a[i + 4]);
        }
        EACH (i, 8) a[i] = b[i];
    }
    EACH (i, 8) _mm256_storeu_si256((void *)(lines + i * COLUMNS), a[i]);
}
