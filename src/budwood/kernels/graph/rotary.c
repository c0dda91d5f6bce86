// Rotary position encoding. Angles are worked out in double precision, in whole turns.
#include "node.h"

#define TAU 0x1.921fb54442d18p+2

enum { TOKENS_A_TASK = 4 };

struct plan {
    const struct runner *runner;
    const struct node *node;
    const double *frequencies; // for each pair, in turns a position
    double gain;
};

// The pair that makes so many turns in the context that the model was trained on.
static double pair_with_turns(const struct rotary *r, double turns) {
    return r->width * fixed_log(r->original_context / (turns * TAU)) / (2 * fixed_log(r->base));
}

// YaRN leaves the fast pairs as they were, and scales the slow ones.
static double unscaled_share(const struct rotary *r, int pair) {
    double low = pair_with_turns(r, r->fast_turns), high = pair_with_turns(r, r->slow_turns);
    if (r->truncates) low = floor(low), high = ceil(high);
    low = fmax(low, 0);
    high = fmin(high, r->width - 1);
    return (1 - fmin(fmax((pair - low) / fmax(high - low, 0.001), 0), 1)) * r->yarn_share;
}

static void find_frequencies(const struct rotary *r, const float *divisors, double *frequencies) {
    const double ratio = fixed_exp(-2 * fixed_log(r->base) / r->width);
    double frequency = 1 / TAU;
    for (int pair = 0; pair < r->width / 2; pair++, frequency *= ratio) {
        const double share = r->yarn_share ? unscaled_share(r, pair) : 0;
        frequencies[pair] =
            frequency / (divisors ? divisors[pair] : 1) * (r->scale * (1 - share) + share);
    }
}

static double find_gain(const struct rotary *r) {
    // llama.cpp works this out with the C library's logarithm, so its last bits are rounded off.
    const double given = float_of((bits_of(r->gain) + 0x80) & ~0xFFu);
    return r->yarn_share ? given * (1 - 0.1 * fixed_log(r->scale)) : given;
}

static inline __attribute__((always_inline)) void rotate(float *x, int pairs, int step, int gap,
                                                         const float *restrict cosines,
                                                         const float *restrict sines) {
    for (int i = 0; i < pairs; i++) {
        const float a = x[i * step], b = x[i * step + gap];
        x[i * step] = a * cosines[i] - b * sines[i];
        x[i * step + gap] = a * sines[i] + b * cosines[i];
    }
}

static void rotate_tokens(const void *job, int64_t task, int thread) {
    const struct plan *plan = job;
    const struct view *x = &plan->node->in[0];
    const struct rotary *r = &plan->node->rotary;
    const int pairs = r->width / 2;
    float *cosines = scratch_of(plan->runner, thread), *sines = cosines + pairs;
    for (int64_t t = task * TOKENS_A_TASK; t < smaller((task + 1) * TOKENS_A_TASK, x->shape[2]);
         t++) {
        const double position = index_at(&plan->node->in[1], t, 0, 0);
        for (int i = 0; i < pairs; i++) {
            double cosine, sine;
            fixed_turn(position * plan->frequencies[i], &cosine, &sine);
            cosines[i] = cosine * plan->gain;
            sines[i] = sine * plan->gain;
        }
        for (int64_t k = 0; k < x->shape[3]; k++)
            for (int64_t head = 0; head < x->shape[1]; head++) {
                float *out = row_at(&plan->node->out, head, t, k);
                memmove(out, row_at(x, head, t, k), x->shape[0] * sizeof *out);
                if (r->in_halves)
                    rotate(out + r->offset, pairs, 1, pairs, cosines, sines);
                else
                    rotate(out + r->offset, pairs, 2, 1, cosines, sines);
            }
    }
}

bool run_rotary(struct runner *runner, const struct node *node) {
    const struct rotary *r = &node->rotary;
    if (!reserve(&runner->plan, r->width / 2 * sizeof(double))) return false;
    if (!reserve_scratch(runner, r->width * sizeof(float))) return false;
    double *frequencies = (double *)runner->plan.bytes;
    find_frequencies(r, (const float *)node->in[2].data, frequencies);
    const struct plan plan = {runner, node, frequencies, find_gain(r)};
    run_tasks(runner->pool, divide_up(node->in[0].shape[2], TOKENS_A_TASK), rotate_tokens, &plan);
    return true;
}
