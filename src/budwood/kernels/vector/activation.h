#pragma once

#include "lanes.h"

// As fixed_exp2, for x up to GREATEST_EXPONENT.
INLINE floats bounded_exp2(floats x) {
    const floats shifted = x + ROUNDER, fraction = x - (shifted - ROUNDER);
    floats sum = each(EXP2_SERIES[0]);
    EACH (i, 6) sum = fused(sum, fraction, each(EXP2_SERIES[i + 1]));
    const floats power = sum * (floats)(((words)shifted + 127) << 23);
    return (floats)(~(x < LEAST_EXPONENT) & (ints)power);
}

INLINE floats vector_exp2(floats x) {
    return choose(x > GREATEST_EXPONENT, each(INFINITY), bounded_exp2(x));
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
