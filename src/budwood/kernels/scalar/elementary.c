#include "elementary.h"

#define WIDE_ROUNDER 0x1.8p+52
#define LN_2 0x1.62e42fefa39efp-1
// Split so that the first part times any exponent is exact.
#define LN_2_HIGH 0x1.62e42feep-1
#define LN_2_LOW 0x1.a39ef35793c76p-33
#define TAU 0x1.921fb54442d18p+2
#define SQRT_2 0x1.6a09e667f3bcdp+0

float fixed_exp2(float x) {
    if (x < LEAST_EXPONENT) return 0;
    if (x > GREATEST_EXPONENT) return INFINITY;
    float shifted = x + ROUNDER, fraction = x - (shifted - ROUNDER), sum = EXP2_SERIES[0];
    for (int i = 1; i < 7; i++) sum = fmaf(sum, fraction, EXP2_SERIES[i]);
    return sum * float_of((bits_of(shifted) + 127) << 23);
}

float fixed_sigmoid(float x) { return 1 / (1 + fixed_exp2(x * -LOG2_E)); }

float fixed_tanh(float x) { return 1 - 2 / (1 + fixed_exp2(x * (2 * LOG2_E))); }

static double double_of(uint64_t bits) {
    double x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

static double nearest(double x) { return (x + WIDE_ROUNDER) - WIDE_ROUNDER; }

double fixed_exp(double x) {
    if (x != x) return x;
    if (x < -708) return 0;
    if (x > 709) return INFINITY;
    double whole = nearest(x * (1 / LN_2)), rest = (x - whole * LN_2_HIGH) - whole * LN_2_LOW;
    double sum = 1;
#pragma GCC unroll 13
    for (int n = 13; n; n--) sum = 1 + sum * (rest * (1.0 / n));
    return sum * double_of((uint64_t)(whole + 1023) << 52);
}

double fixed_log(double x) {
    if (!(x > 0)) return x == 0 ? -INFINITY : NAN;
    if (x == INFINITY) return x;
    int exponent;
    double mantissa = 2 * frexp(x, &exponent); // exact, so the same in every C library
    if (mantissa > SQRT_2)
        mantissa /= 2;
    else
        exponent--;
    double z = (mantissa - 1) / (mantissa + 1), sum = 0;
    for (int n = 23; n > 0; n -= 2) sum = 1.0 / n + sum * (z * z);
    return exponent * LN_2 + 2 * z * sum;
}

void fixed_turn(double turns, double *cosine, double *sine) {
    double quarters = nearest(4 * turns), angle = (turns - quarters / 4) * TAU;
    double square = angle * angle, c = 1, s = 1;
#pragma GCC unroll 5
    for (int n = 10; n; n -= 2) {
        c = 1 - c * (square * (1.0 / (n * (n - 1))));
        s = 1 - s * (square * (1.0 / (n * (n + 1))));
    }
    s *= angle;
    const double around[4] = {c, -s, -c, s};
    int64_t quarter = fabs(quarters) < 0x1p50 ? (int64_t)quarters : 0;
    *cosine = around[quarter & 3];
    *sine = around[(quarter + 3) & 3];
}
