// Preparing a token for a product. It works on quads, the four values that share a word.
#pragma once

#include "lanes.h"

// Whether a chunk's two halves are summed apart: they have two scales, or would overflow 16 bits.
INLINE bool in_halves(enum format format) {
    return format == Q6_K || (SHORT_SUMS && (format == Q8_0 || format == Q5_1 || format == Q5_K));
}

// What dot_add's weights exceed the true ones by.
INLINE int excess(enum format format) {
    return SIGNED_BYTES && format == Q8_0 ? 0 : LAYOUTS[format].zero;
}

INLINE float_quad load_quad(const float *from) {
    float_quad loaded;
    memcpy(&loaded, from, sizeof loaded);
    return loaded;
}

INLINE float_quad magnitude(float_quad x) { return (float_quad)((int_quad)x & 0x7FFFFFFF); }
INLINE float_quad pair_sums(float_quad x) { return x + (float_quad){x[1], x[0], x[3], x[2]}; }

// Magnitudes compare as integers, which puts a NaN above all.
INLINE float_quad greater_magnitude(float_quad a, float_quad b) {
    return (float_quad)quad_maximum((int_quad)a, (int_quad)b);
}

INLINE float block_peak(enum format format, const float *x) {
    float_quad peak = {0};
    for (int at = 0; at < LAYOUTS[format].values; at += 16) {
        float_quad sizes[4], most = {0};
        EACH (i, 4) {
            const float_quad quad = load_quad(x + at + 4 * i);
            most = greater_magnitude(most, sizes[i] = magnitude(quad));
            if (format == Q8_0) most = greater_magnitude(most, magnitude(pair_sums(quad)));
        }
        if (format == Q8_0) {
            const float_quad lanes = pair_sums((sizes[0] + sizes[1]) + (sizes[2] + sizes[3]));
            most = greater_magnitude(most, magnitude(lanes * LANE_SHARE));
        }
        peak = greater_magnitude(peak, most);
    }
    peak = greater_magnitude(peak, (float_quad){peak[2], peak[3], peak[0], peak[1]});
    return greater_magnitude(peak, (float_quad){peak[1], peak[0], peak[3], peak[2]})[0];
}

// Starting a sum here takes the weights' excess off it. Sums of 16 bits may wrap on the way.
INLINE int32_t start_of_sum(enum format format, int_quad sums) {
    const uint32_t low = -excess(format) * (sums[0] + sums[1]);
    const uint32_t high = -excess(format) * (sums[2] + sums[3]);
    return SHORT_SUMS ? (low & 0xFFFF) | high << 16 : low + high;
}

INLINE void round_chunk(enum format format, const float *x, float inverse, struct chunk *chunk) {
    int_quad sums[2];
    EACH (half, 2) {
        int_quad q[4];
        EACH (i, 4) {
            const float_quad shifted = load_quad(x + 16 * half + 4 * i) * inverse + ROUNDER;
            q[i] = (int_quad)shifted - (int32_t)bits_of(ROUNDER);
        }
        store_bytes(q, chunk->q + 16 * half);
        sums[half] = (q[0] + q[1]) + (q[2] + q[3]);
    }
    const int_quad both = sums[0] + sums[1];
    chunk->sum = LAYOUTS[format].offsets ? both[0] + both[1] + both[2] + both[3] : 0;
    chunk->start[0] = start_of_sum(format, in_halves(format) ? sums[0] : both);
    chunk->start[1] = in_halves(format) ? start_of_sum(format, sums[1]) : 0;
}

INLINE void round_row(enum format format, const float *x, int64_t depth, struct chunk *chunks) {
    for (int64_t block = 0; block < depth; block += LAYOUTS[format].values) {
        const float peak = block_peak(format, x + block), inverse = 127 / peak;
        for (int64_t at = block; at < block + LAYOUTS[format].values; at += CHUNK) {
            struct chunk *chunk = chunks + at / CHUNK * TILE;
            if (peak >= LEAST_PEAK && peak <= GREATEST_PEAK) {
                round_chunk(format, x + at, inverse, chunk);
                chunk->scale = peak / 127;
            } else {
                *chunk = (struct chunk){.scale = peak < LEAST_PEAK ? 0 : NAN};
            }
        }
    }
}

static void prepare(enum format weights, const float *x, int64_t depth, void *tile, int place) {
    if (weights == Q8_0)
        round_row(Q8_0, x, depth, (struct chunk *)tile + place);
    else if (is_quantised(weights))
        round_row(weights, x, depth, (struct chunk *)tile + place);
    else
        for (int64_t i = 0; i < depth; i++) ((float *)tile)[i * TILE + place] = x[i];
}
