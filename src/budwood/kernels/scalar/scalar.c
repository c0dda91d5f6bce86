// The specification of the kernels: one output at a time, in one order of operations.
#include "../kernels.h"

// Against 8-bit weights, the peak also bounds two neighbours' sum, and the magnitudes of the eight
// values that share a lane. CPUs with no dot product of bytes can then add in 16 bits, exactly.
static float bounded_peak(const float *x, float peak) {
    for (int i = 0; i < CHUNK; i += 2) peak = larger(fabsf(x[i] + x[i + 1]), peak);
    for (int half = 0; half < CHUNK; half += 16)
        for (int pair = half; pair < half + 4; pair += 2) {
            float sums[2];
            for (int i = 0; i < 2; i++) {
                const float *v = x + pair + i;
                sums[i] = (fabsf(v[0]) + fabsf(v[4])) + (fabsf(v[8]) + fabsf(v[12]));
            }
            peak = larger((sums[0] + sums[1]) * LANE_SHARE, peak);
        }
    return peak;
}

static void prepare(enum format weights, const float *x, int64_t depth, void *tile, int place) {
    (void)place;
    if (!is_quantised(weights)) {
        memcpy(tile, x, depth * sizeof *x);
        return;
    }
    const int values = LAYOUTS[weights].values;
    struct chunk *chunk = tile;
    for (const float *block = x; block < x + depth; block += values) {
        float peak = peak_of(block, values);
        if (weights == Q8_0) peak = bounded_peak(block, peak);
        for (int at = 0; at < values; at += CHUNK, chunk++) {
            chunk->scale = round_to_bytes(block + at, CHUNK, peak, chunk->q);
            int32_t sum = 0;
            for (int i = 0; i < CHUNK; i++) sum += chunk->q[i];
            chunk->sum = sum;
        }
    }
}

static float add_block(enum format format, const struct block *w, const struct chunk *x,
                       float sum) {
    int32_t dot = 0, offset = 0;
    for (int part = 0; part < LAYOUTS[format].values / 16; part++) {
        const int8_t *a = w->q + 16 * part, *b = x[part / 2].q + part % 2 * 16;
        int32_t some = 0;
#pragma GCC unroll 1
        for (int i = 0; i < 16; i++) some += a[i] * b[i];
        dot += w->scales[part] * some;
    }
    sum = fmaf((float)dot, w->d * x->scale, sum);
    if (!LAYOUTS[format].offsets) return sum;
    for (int j = 0; j < LAYOUTS[format].values / CHUNK; j++)
        offset += w->offsets[j] * (int32_t)x[j].sum;
    return fmaf((float)offset, w->e * x->scale, sum);
}

static void multiply(const struct product *p) {
    uint8_t *stored = p->scratch;
    const int values = LAYOUTS[p->format].values;
    for (int64_t row = 0; row < p->rows; row++) {
        unpack_row(p->format, p->panels, p->depth, row, stored);
        for (int64_t t = 0; t < p->tokens; t++) p->outputs[t][p->first_row + row] = 0;
        for (int64_t at = 0; at < p->depth; at += values) {
            struct block block;
            float weight;
            if (is_quantised(p->format))
                decode_block(p->format, stored + row_bytes(p->format, at), &block);
            else
                decode_row(p->format, stored + row_bytes(p->format, at), 1, &weight);
            for (int64_t t = 0; t < p->tokens; t++) {
                float *sum = p->outputs[t] + p->first_row + row;
                if (is_quantised(p->format)) {
                    const struct chunk *x = p->inputs;
                    *sum = add_block(p->format, &block, x + (t * p->depth + at) / CHUNK, *sum);
                } else {
                    *sum = fmaf(weight, ((const float *)p->inputs)[t * p->depth + at], *sum);
                }
            }
        }
    }
}

static void attend(const struct span *s) {
    const int width = partial_width(s->v.width);
    float *row = s->scratch;
    for (int query = 0; query < s->queries; query++) {
        const uint16_t *mask = s->mask[query];
        float scores[SPAN], peak = -INFINITY, totals[16] = {0}, *out = s->out + query * width;
        for (int key = 0; key < s->keys; key++) {
            if (mask[key] == HALF_MINUS_INFINITY) continue;
            decode_row(s->k.format, s->k.rows + key * s->k.stride, s->k.width, row);
            float score = 0;
            for (int d = 0; d < s->k.width; d++)
                score = fmaf(s->q[query * s->k.width + d], row[d], score);
            if (s->cap) score = fixed_tanh(score) * s->cap;
            scores[key] = fmaf(from_half(mask[key]), LOG2_E, score);
            peak = larger(scores[key], peak);
        }
        memset(out, 0, s->v.width * sizeof *out);
        for (int key = 0; key < s->keys; key++) {
            if (mask[key] == HALF_MINUS_INFINITY) continue;
            const float weight = fixed_exp2(scores[key] - (peak == -INFINITY ? 0 : peak));
            totals[key % 16] += weight;
            decode_row(s->v.format, s->v.rows + key * s->v.stride, s->v.width, row);
            for (int d = 0; d < s->v.width; d++) out[d] = fmaf(weight, row[d], out[d]);
        }
        out[width + PEAK] = peak + 0.0f;
        out[width + TOTAL] = fold(totals);
    }
}

static float activated(enum activation f, float x) {
    switch (f) {
    case SILU: return x * fixed_sigmoid(x);
    case GELU: return x * fixed_sigmoid(x * fmaf(x * x, GELU_CUBIC, GELU_LINEAR));
    case SIGMOID: return fixed_sigmoid(x);
    case TANH: return fixed_tanh(x);
    // Not `x < 0`, of which clang 14 makes a maximum on Arm that loses the sign of -0.
    default: return x <= -FLT_TRUE_MIN ? 0 : x;
    }
}

static void activate(enum activation f, const float *x, const float *gate, float *out, int64_t n) {
    for (int64_t i = 0; i < n; i++) out[i] = activated(f, x[i]) * (gate ? gate[i] : 1);
}

const struct kernels scalar_kernels = {"scalar", 1, prepare, multiply, attend, activate};
