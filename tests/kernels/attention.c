// Attention, whose results must also be blind to masked cells, however many and whatever they hold.
#include "properties.h"

enum masking { CAUSAL, WINDOW, SCATTERED, BIASED, MASKINGS };

// As in llama.cpp's cache, a cell's heads lie side by side.
static struct view new_cache(enum format format, int width, int cells, int heads, int streams) {
    struct view cache = new_view(format, width, heads, cells, streams);
    cache.shape[1] = cells, cache.shape[2] = heads;
    cache.strides[1] = cache.strides[2], cache.strides[2] = row_bytes(format, width);
    return cache;
}

static void fill_mask(const struct view *mask, enum masking masking, int keys) {
    const int window = 1 + below(ONE_OF(8, 300)), tokens = mask->shape[1];
    for (int64_t row = 0; row < rows_in(mask); row++) {
        const int position = keys - tokens + row % tokens;
        const bool sees_nothing = one_in(20);
        for (int cell = 0; cell < mask->shape[0]; cell++) {
            const bool hidden = sees_nothing || cell > position ||
                                (masking == WINDOW && cell <= position - window) ||
                                (masking == SCATTERED && (cell % 7 == 3 || one_in(2)));
            const uint16_t bias = masking == BIASED ? to_half(plain_value() * 8) : 0;
            ((uint16_t *)nth_row(mask, row))[cell] = hidden ? HALF_MINUS_INFINITY : bias;
        }
    }
}

static bool is_seen(const struct view *mask, int cell) {
    for (int64_t row = 0; row < rows_in(mask); row++)
        if (((uint16_t *)nth_row(mask, row))[cell] != HALF_MINUS_INFINITY) return true;
    return false;
}

static void spoil_unseen_cells(const struct view *cache, const struct view *mask) {
    for (int cell = 0; cell < cache->shape[1]; cell++) {
        if (is_seen(mask, cell)) continue;
        for (int stream = 0; stream < cache->shape[3]; stream++)
            for (size_t i = 0; i < cache->strides[1] / 2; i++)
                ((uint16_t *)row_at(cache, cell, 0, stream))[i] = half_that_is_not_finite();
    }
}

static struct cached first_head(const struct view *cache) {
    return (struct cached){cache->format, cache->shape[0], (uint8_t *)cache->data,
                           cache->strides[1], (uint8_t *)cache->data};
}

// The kernel alone, on the first head's first span, with no more memory than it asks for.
static float *attend_directly(const struct kernels *kernels, const struct node *node) {
    const struct view *in = node->in;
    const int queries = in[0].shape[1], values = in[2].shape[0], width = partial_width(values);
    const uint16_t *mask[queries];
    for (int i = 0; i < queries; i++) mask[i] = nth_row(&in[3], i);
    float *out = allocate_scratch(queries * width * sizeof *out);
    kernels->attend(&(struct span){
        .queries = queries,
        .keys = smaller(in[1].shape[1], SPAN),
        .q = nth_row(&in[0], 0),
        .mask = mask,
        .k = first_head(&in[1]),
        .v = first_head(&in[2]),
        .cap = node->attention.cap,
        .out = out,
        .scratch = allocate_scratch(span_scratch(queries, in[1].shape[0], values)),
    });
    // The padding is free, and so is the sign of a zero, which the merging of spans drops.
    for (int i = 0; i < queries * width; i++)
        out[i] = i % width < values || i % width >= width + PEAK ? out[i] + 0.0f : 0;
    return out;
}

static int random_width(enum format format) {
    return format == Q8_0 ? ONE_OF(32, 32, 64, 96) : ONE_OF(1, 7, 16, 24, 32, 33, 40, 64, 80, 128);
}

void try_attention(int number) {
    const enum format key_format = number % 2 ? Q8_0 : F16;
    const enum format value_format = one_in(6) ? ONE_OF(F16, Q8_0) : (int)key_format;
    const enum masking masking = number / 2 % MASKINGS;
    const int key_width = random_width(key_format);
    const int value_width = random_width(value_format);
    const int tokens = 1 + below(ONE_OF(1, 4, 14, 40));
    const int keys = tokens + below(tokens > 14 ? 280 : ONE_OF(40, 300, 800));
    const int cells = keys + below(ONE_OF(40, 300));
    const int key_heads = tokens > 4 ? 1 : 1 + below(3);
    const int heads = key_heads * ONE_OF(1, 1, 2, 3, 4);
    const int streams = tokens <= 4 && one_in(4) ? 2 : 1;
    describe("attention %d: %s keys of %d, %s values of %d, %d tokens, %d keys, %d/%d heads",
             number, LAYOUTS[key_format].name, key_width, LAYOUTS[value_format].name, value_width,
             tokens, keys, heads, key_heads);
    struct node node = {.operation = ATTENTION,
                        .out = new_view(F32, value_width, heads, tokens, streams),
                        .in = {new_view(F32, key_width, tokens, heads, streams),
                               new_cache(key_format, key_width, cells, key_heads, streams),
                               new_cache(value_format, value_width, cells, key_heads, streams),
                               new_view(F16, cells, tokens, 1, streams)}};
    node.attention.scale = ONE_OF(1, 4, 100) / 16.0f;
    node.attention.cap = ONE_OF(0, 0, 2, 50);
    if (one_in(3)) {
        node.in[4] = new_view(F32, heads, 1, 1, 1);
        fill_plainly(&node.in[4], 8);
    }
    // Any NaN hands a whole span to the scalar code, so most trials have none.
    const bool wild = one_in(5);
    fill(&node.in[0], wild ? 10 : 0);
    fill(&node.in[1], wild ? 2 * keys : 0);
    fill(&node.in[2], wild ? keys : 0);
    fill_mask(&node.in[3], masking, keys);

    const float *span = attend_directly(&scalar_kernels, &node);
    for (int i = 1; available_kernels(i); i++)
        expect_equal(available_kernels(i)->name, attend_directly(available_kernels(i), &node), span,
                     tokens * partial_width(value_width));

    const struct token_axes axes = {2, {1, 0, 0, 1}};
    struct node unpadded = node;
    unpadded.in[1].shape[1] = unpadded.in[2].shape[1] = unpadded.in[3].shape[0] = keys;
    const float *expected = specify(&unpadded);
    compare(one_in(2) ? &node : &unpadded, axes, expected);
    spoil_unseen_cells(&node.in[1], &node.in[3]);
    if (one_in(2)) spoil_unseen_cells(&node.in[2], &node.in[3]);
    compare(&node, axes, expected);
}
