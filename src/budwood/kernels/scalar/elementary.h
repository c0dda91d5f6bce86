// Elementary functions as fixed formulas, since those of the C library differ between machines.
// They use only operations whose results IEEE 754 fixes.
#pragma once

#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(__FAST_MATH__) || __FINITE_MATH_ONLY__ || FLT_EVAL_METHOD == 1 || FLT_EVAL_METHOD == 2
#error                                                                                             \
    "Budwood's kernels need plain IEEE 754 arithmetic. Take -ffast-math and its like out of CFLAGS."
#endif
#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "Budwood's kernels need a little-endian CPU."
#endif

#define LOG2_E 0x1.715476p+0f
// Adding this to a float below 2^22 rounds it to an integer, which the sum's low bits then hold.
#define ROUNDER 0x1.8p+23f
#define LEAST_EXPONENT -64.0f
#define GREATEST_EXPONENT 127.0f
#define GELU_LINEAR 1.5957691f
#define GELU_CUBIC 0.071354816f
#define HALF_MINUS_INFINITY 0xFC00

// The Taylor series of 2^x, highest power first.
static const float EXP2_SERIES[7] = {0x1.430912p-13f,
                                     0x1.5d87fep-10f,
                                     0x1.3b2ab6p-7f,
                                     0x1.c6b08ep-5f,
                                     0x1.ebfbep-3f,
                                     0x1.62e43p-1f,
                                     1.0f};

static inline int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t greater(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t divide_up(int64_t n, int64_t by) { return (n + by - 1) / by; }
static inline int64_t round_up(int64_t n, int64_t step) { return divide_up(n, step) * step; }

static inline uint32_t bits_of(float x) {
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

static inline float float_of(uint32_t bits) {
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

static inline uint16_t load_16(const void *from) {
    uint16_t bits;
    memcpy(&bits, from, sizeof bits);
    return bits;
}

static inline uint32_t load_32(const void *from) {
    uint32_t bits;
    memcpy(&bits, from, sizeof bits);
    return bits;
}

// A NaN in `x` is passed over.
static inline float larger(float x, float so_far) { return x > so_far ? x : so_far; }

static inline int32_t round_to_even(float x) {
    return (int32_t)(bits_of(x + ROUNDER) - bits_of(ROUNDER));
}

static inline float from_half(uint16_t half) {
    uint32_t sign = (uint32_t)(half & 0x8000) << 16, rest = half & 0x7FFF;
    if (rest < 0x0400) return float_of(sign | bits_of((float)rest * 0x1p-24f));
    return float_of(sign | ((rest << 13) + ((rest >= 0x7C00 ? 224u : 112u) << 23)));
}

static inline uint32_t either(bool first, uint32_t a, uint32_t b) { return b ^ ((a ^ b) & -first); }

// Without branches, so that a compiler can do several at once.
static inline uint16_t to_half(float x) {
    const int32_t sign = bits_of(x) >> 16 & 0x8000, rest = bits_of(x) & 0x7FFFFFFF;
    uint32_t half = (rest - (112u << 23) + 0xFFF + (rest >> 13 & 1)) >> 13;
    half = either(rest < (int32_t)bits_of(0x1p-14f), round_to_even(float_of(rest) * 0x1p24f), half);
    half = either(rest >= (int32_t)bits_of(0x1p16f), 0x7C00, half);
    return either(rest > (int32_t)bits_of(INFINITY), 0x7E00, sign | half);
}

// The sum of 16 partial sums, by halves.
static inline float fold(float *lanes) {
    for (int i = 0; i < 8; i++) lanes[i] += lanes[i + 8];
    for (int i = 0; i < 4; i++) lanes[i] += lanes[i + 4];
    return (lanes[0] + lanes[2]) + (lanes[1] + lanes[3]);
}

float fixed_exp2(float x);
float fixed_sigmoid(float x);
float fixed_tanh(float x);

double fixed_exp(double x);
double fixed_log(double x);
// The cosine and sine of an angle that is given in whole turns.
void fixed_turn(double turns, double *cosine, double *sine);
