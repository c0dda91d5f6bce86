#include "target.h"

#ifdef __aarch64__
// Before any header, since GCC inlines only between functions of one architecture level.
#ifndef __ARM_FEATURE_DOTPROD
#ifdef __clang__
#include <arm_neon.h>
BEGIN_TARGET("dotprod")
#else
BEGIN_TARGET("arch=armv8.2-a+dotprod")
#endif
#define HAS_TARGET
#endif

#include <arm_neon.h>

enum { LANES = 4, WIDE = 4, TILE = 4, QUERIES = 6, SHORT_SUMS = 0, SIGNED_BYTES = 1 };

#include "lanes.h"

INLINE floats fused(floats a, floats b, floats c) { return vfmaq_f32(c, a, b); }
// NEON's own maximum treats NaNs and zeros otherwise.
INLINE floats maximum(floats x, floats so_far) { return choose(x > so_far, x, so_far); }
INLINE floats from_halves(const void *from) {
    return vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(from)));
}
INLINE ints from_shorts(const void *from) { return vmovl_s16(vreinterpret_s16_u8(vld1_u8(from))); }
INLINE int_quad quad_maximum(int_quad a, int_quad b) { return vmaxq_s32(a, b); }

INLINE ints from_bytes(const void *from) {
    return vmovl_s16(vget_low_s16(vmovl_s8(vcreate_s8(load_32(from)))));
}

INLINE void store_bytes(const int_quad *quads, int8_t *to) {
    const int16x8_t low = vuzp1q_s16((int16x8_t)quads[0], (int16x8_t)quads[1]);
    const int16x8_t high = vuzp1q_s16((int16x8_t)quads[2], (int16x8_t)quads[3]);
    vst1q_s8(to, vuzp1q_s8((int8x16_t)low, (int8x16_t)high));
}

INLINE words dot_add(words sum, words weights, words x) {
#if defined(HAS_TARGET) && defined(__clang__) && __clang_major__ < 16
    // These versions declare vdotq_s32 only if the whole file may use dot products.
    __asm__("sdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(weights), "w"(x));
    return sum;
#else
    return (words)vdotq_s32((int32x4_t)sum, (int8x16_t)weights, (int8x16_t)x);
#endif
}

INLINE ints dot_scaled(words sum, words factor) { return (ints)(sum * factor); }

INLINE void transpose(const uint8_t *rows, size_t stride, uint16_t *lines) {
    EACH (half, 2) {
        uint16x8_t a[8], b[8];
        EACH (i, 8) a[i] = vreinterpretq_u16_u8(vld1q_u8(rows + (8 * half + i) * stride));
        // Three perfect shuffles of eight are a transposition.
        EACH (round, 3) {
            EACH (i, 4) {
                b[2 * i] = vzip1q_u16(a[i], a[i + 4]);
                b[2 * i + 1] = vzip2q_u16(a[i], a[i + 4]);
            }
            EACH (i, 8) a[i] = b[i];
        }
        EACH (i, 8) vst1q_u16(lines + i * COLUMNS + 8 * half, a[i]);
    }
}

#include "templates.h"

#ifdef HAS_TARGET
END_TARGET
#endif

const struct kernels neon_kernels = KERNELS("neon");
#endif
