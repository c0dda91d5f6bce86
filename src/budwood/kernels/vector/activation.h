#pragma once

#include "lanes.h"

enum { INTERLEAVED = 4 };

// As fixed_exp2, for x up to GREATEST_EXPONENT. Each step waits for the last, so vectors take
// turns.
INLINE void bounded_exp2(floats *x, int count) {
    floats shifted[INTERLEAVED], fraction[INTERLEAVED], sum[INTERLEAVED];
    EACH (v, count) shifted[v] = x[v] + ROUNDER, sum[v] = each(EXP2_SERIES[0]);
    EACH (v, count) fraction[v] = x[v] - (shifted[v] - ROUNDER);
    EACH (i, 6)
        EACH (v, count) {
            sum[v] = fused(sum[v], fraction[v], each(EXP2_SERIES[i + 1]));
            IN_REGISTER(sum[v]);
        }
    EACH (v, count) {
        const floats power = sum[v] * (floats)(((words)shifted[v] + 127) << 23);
        x[v] = (floats)(~(x[v] < LEAST_EXPONENT) & (ints)power);
    }
}

INLINE floats vector_exp2(floats x) {
    floats power = x;
    bounded_exp2(&power, 1);
    return choose(x > GREATEST_EXPONENT, each(INFINITY), power);
}

INLINE floats vector_sigmoid(floats x) { return 1 / (1 + vector_exp2(x * -LOG2_E)); }
INLINE floats vector_tanh(floats x) { return 1 - 2 / (1 + vector_exp2(x * (2 * LOG2_E))); }

INLINE floats activated(enum activation f, floats x) {
    switch (f) {
    case SILU: return x * vector_sigmoid(x);
    case GELU: return x * vector_sigmoid(x * fused(x * x, each(GELU_CUBIC), each(GELU_LINEAR)));
    case SIGMOID: return vector_sigmoid(x);
    case TANH: return vector_tanh(x);
    default: return choose(x <= -FLT_TRUE_MIN, each(0), x);
    }
}

static void activate(enum activation f, const float *x, const float *gate, float *out, int64_t n) {
    int64_t i = 0;
    for (; i + LANES <= n; i += LANES)
        store(activated(f, load(x + i)) * (gate ? load(gate + i) : each(1)), out + i);
    scalar_kernels.activate(f, x + i, gate ? gate + i : NULL, out + i, n - i);
}
