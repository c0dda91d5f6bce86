// Attention. Keys are taken in spans at fixed positions, whose partial results are merged in order.
// So the spans may be computed one after another, or on many threads, with the same bits.
#include "node.h"

enum { MOST_QUERIES = 192, TASKS_A_THREAD = 4, MOST_PARTIALS_BYTES = 16 << 20 };

struct plan {
    const struct runner *runner;
    const struct node *node;
    int64_t heads_a_key, key_heads, tile_tokens, tiles, blocks, spans, runs;
    int most_queries, width;
    float *partials; // [blocks][spans][most_queries][width], if the spans are shared out
};

// The queries of some tokens that share one head of keys.
struct queries {
    int64_t stream, key_head, first_token, tokens;
    int count;
    float *q, *partial, *sum;
    const uint16_t **mask;
    void *scratch;
};

static size_t queries_bytes(const struct plan *plan) {
    const size_t floats = plan->node->in[0].shape[0] + 2 * plan->width;
    return round_up(plan->most_queries * (sizeof(uint16_t *) + floats * sizeof(float)), 64);
}

static struct queries find_queries(const struct plan *plan, int64_t block, int thread) {
    const struct view *q = &plan->node->in[0];
    // Later tokens see more keys, so they go first.
    const int64_t tile = plan->tiles - 1 - block / plan->key_heads % plan->tiles;
    struct queries found = {.stream = block / plan->key_heads / plan->tiles,
                            .key_head = block % plan->key_heads,
                            .first_token = tile * plan->tile_tokens};
    found.tokens = smaller(plan->tile_tokens, q->shape[1] - found.first_token);
    found.count = found.tokens * plan->heads_a_key;
    found.partial = scratch_of(plan->runner, thread);
    found.sum = found.partial + plan->most_queries * plan->width;
    found.mask = (const uint16_t **)(found.sum + plan->most_queries * plan->width);
    found.q = (float *)(found.mask + plan->most_queries);
    found.scratch = (char *)found.partial + queries_bytes(plan);
    return found;
}

static int64_t token_of(const struct plan *plan, const struct queries *queries, int query) {
    return queries->first_token + query / plan->heads_a_key;
}

static int64_t head_of(const struct plan *plan, const struct queries *queries, int query) {
    return queries->key_head * plan->heads_a_key + query % plan->heads_a_key;
}

static void scale_queries(const struct plan *plan, const struct queries *queries) {
    const struct view *q = &plan->node->in[0];
    const float scale = plan->node->attention.scale, cap = plan->node->attention.cap;
    const float factor = cap ? scale / cap : scale * LOG2_E;
    for (int i = 0; i < queries->count; i++) {
        const float *from =
            row_at(q, token_of(plan, queries, i), head_of(plan, queries, i), queries->stream);
        float *to = queries->q + i * q->shape[0];
        for (int64_t d = 0, width = q->shape[0]; d < width; d++) to[d] = from[d] * factor;
    }
}

static struct cached cached_span(const struct plan *plan, const struct view *cache,
                                 const struct queries *queries, int64_t first) {
    const int64_t stream = queries->stream / (plan->node->in[0].shape[3] / cache->shape[3]);
    // Memory is fastest read in order, so each head fetches one piece of the next span for all.
    const uint8_t *next = row_at(cache, first + SPAN, 0, stream);
    return (struct cached){cache->format, cache->shape[0],
                           row_at(cache, first, queries->key_head, stream), cache->strides[1],
                           next + queries->key_head * SPAN * cache->strides[2]};
}

static const uint16_t MASKED[4] = {HALF_MINUS_INFINITY, HALF_MINUS_INFINITY, HALF_MINUS_INFINITY,
                                   HALF_MINUS_INFINITY};

// False, with nothing written, if the whole span is masked.
static bool attend_span(const struct plan *plan, const struct queries *queries, int64_t span,
                        bool follows, float *out) {
    const struct view *in = plan->node->in, *mask = &in[3];
    const int64_t first = span * SPAN, keys = smaller(SPAN, in[1].shape[1] - first);
    int seen = 0;
    for (int64_t token = queries->tokens - 1; token >= 0; token--) {
        const uint16_t *row =
            row_at(mask, queries->first_token + token, 0, queries->stream % mask->shape[3]);
        int end = keys;
        while (end - 4 >= seen && !memcmp(row + first + end - 4, MASKED, sizeof MASKED)) end -= 4;
        while (end > seen && row[first + end - 1] == HALF_MINUS_INFINITY) end--;
        seen = end;
        for (int head = 0; head < plan->heads_a_key; head++)
            queries->mask[token * plan->heads_a_key + head] = row + first;
    }
    if (!seen) return false;
    plan->runner->kernels->attend(&(struct span){
        .queries = queries->count,
        .keys = smaller(round_up(seen, 32), keys),
        .q = queries->q,
        .mask = queries->mask,
        .k = cached_span(plan, &in[1], queries, first),
        .v = cached_span(plan, &in[2], queries, first),
        .follows = follows,
        .cap = plan->node->attention.cap * LOG2_E,
        .out = out,
        .scratch = queries->scratch,
    });
    return true;
}

static void start_sums(const struct plan *plan, const struct queries *queries) {
    const float *sinks = (const float *)plan->node->in[4].data;
    memset(queries->sum, 0, queries->count * plan->width * sizeof(float));
    for (int i = 0; i < queries->count; i++) {
        float *end = queries->sum + (i + 1) * plan->width;
        end[PEAK] = sinks ? sinks[head_of(plan, queries, i)] * LOG2_E : -INFINITY;
        end[TOTAL] = sinks ? 1 : 0;
    }
}

static void merge(const struct plan *plan, const struct queries *queries, const float *partial) {
    const int width = plan->width, values = plan->node->out.shape[0];
    for (int i = 0; i < queries->count; i++) {
        float *restrict sum = queries->sum + i * width;
        const float *restrict more = partial + i * width;
        if (more[width + TOTAL] == 0) continue;
        const float before = sum[width + PEAK], peak = more[width + PEAK];
        const float old = peak > before ? fixed_exp2(before - peak) : 1;
        const float new = peak > before ? 1 : fixed_exp2(peak - before);
        for (int d = 0; d < values; d++) sum[d] = sum[d] * old + more[d] * new;
        sum[width + TOTAL] = sum[width + TOTAL] * old + more[width + TOTAL] * new;
        sum[width + PEAK] = larger(peak, before);
    }
}

static void finish_block(const void *job, int64_t block, int thread) {
    const struct plan *plan = job;
    const struct queries queries = find_queries(plan, block, thread);
    start_sums(plan, &queries);
    if (!plan->partials) scale_queries(plan, &queries);
    for (int64_t span = 0; span < plan->spans; span++) {
        if (plan->partials)
            merge(plan, &queries,
                  plan->partials + (block * plan->spans + span) * plan->most_queries * plan->width);
        else if (attend_span(plan, &queries, span, false, queries.partial))
            merge(plan, &queries, queries.partial);
    }
    const struct view *out = &plan->node->out;
    for (int i = 0; i < queries.count; i++) {
        const float *sum = queries.sum + i * plan->width, total = sum[plan->width + TOTAL];
        float *to =
            row_at(out, head_of(plan, &queries, i), token_of(plan, &queries, i), queries.stream);
        // Adding zero drops the sign of a zero, the one trace that a masked key could leave.
        for (int64_t d = 0, values = out->shape[0]; d < values; d++)
            to[d] = sum[d] / (total ? total : 1) + 0.0f;
    }
}

// A task is a run of parts, each of one block and one span, in the order of the cache.
static void attend_parts(const void *job, int64_t task, int thread) {
    const struct plan *plan = job;
    const int64_t parts = plan->blocks * plan->spans, first = task * parts / plan->runs;
    for (int64_t part = first; part < (task + 1) * parts / plan->runs; part++) {
        const int64_t block = part % plan->blocks, span = part / plan->blocks;
        const struct queries queries = find_queries(plan, block, thread);
        float *out =
            plan->partials + (block * plan->spans + span) * plan->most_queries * plan->width;
        scale_queries(plan, &queries);
        const bool follows = part - block - plan->blocks >= first;
        if (!attend_span(plan, &queries, span, follows, out))
            for (int i = 1; i <= queries.count; i++) out[i * plan->width + TOTAL] = 0;
    }
}

bool run_attention(struct runner *runner, const struct node *node) {
    const struct view *q = &node->in[0], *k = &node->in[1], *v = &node->in[2];
    struct plan plan = {.runner = runner, .node = node, .key_heads = k->shape[2]};
    plan.heads_a_key = q->shape[2] / plan.key_heads;
    plan.tile_tokens = smaller(greater(MOST_QUERIES / plan.heads_a_key, 1), q->shape[1]);
    plan.tiles = divide_up(q->shape[1], plan.tile_tokens);
    plan.blocks = q->shape[3] * plan.tiles * plan.key_heads;
    plan.spans = divide_up(k->shape[1], SPAN);
    plan.most_queries = plan.tile_tokens * plan.heads_a_key;
    plan.width = partial_width(v->shape[0]);
    const size_t scratch = span_scratch(plan.most_queries, k->shape[0], v->shape[0]);
    if (!reserve_scratch(runner, queries_bytes(&plan) + scratch)) return false;

    const size_t partials =
        plan.blocks * plan.spans * plan.most_queries * plan.width * sizeof(float);
    const bool few_blocks = plan.tiles == 1 || plan.blocks < TASKS_A_THREAD * runner->threads;
    if (few_blocks && plan.spans > 1 && partials <= MOST_PARTIALS_BYTES) {
        if (!reserve(&runner->partials, partials)) return false;
        plan.partials = (float *)runner->partials.bytes;
        // With few queries memory sets the pace, and long runs let it be read ahead.
        plan.runs = plan.blocks * plan.spans;
        if (plan.most_queries <= FEW_QUERIES) plan.runs = smaller(plan.runs, runner->threads);
        run_tasks(runner->pool, plan.runs, attend_parts, &plan);
    }
    run_tasks(runner->pool, plan.blocks, finish_block, &plan);
    return true;
}
