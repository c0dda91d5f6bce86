// Products, a tile of COLUMNS rows by a few tokens at a time. Formats and counts are constants in
// each copy of these functions, so their loops unroll and their branches go.
#pragma once

#include "inputs.h"
#include "weights.h"

typedef words line[WIDE];

// For many tokens, the rows' bits are first spread to bytes: each block's scales, then its weights.
INLINE int lines_in(enum format format) { return scales_in(format) + 8 * chunks_in(format); }

INLINE void spread_rows(enum format format, struct packed block, int64_t depth, line *to) {
    for (int64_t at = 0; at < depth; at += LAYOUTS[format].values) {
        read_scales(format, block, to);
        EACH (j, chunks_in(format))
            EACH (k, 8)
                EACH (v, WIDE)
                    to[scales_in(format) + 8 * j + k][v] = weight_bytes(format, block, v, j, k);
        block.at += PANEL * block_bytes(format);
        to += lines_in(format);
    }
}

// Adds chunk j of a block to the exact integer sums. `lines` has at least the block's scales.
INLINE void add_chunk(enum format format, int tokens, bool spread, struct packed block, line *lines,
                      int j, const struct chunk *x, ints (*dots)[WIDE]) {
    const int parts = in_halves(format) ? 2 : 1, steps = 8 / parts;
    EACH (part, parts) {
        words sums[TILE][WIDE];
        EACH (t, tokens)
            EACH (v, WIDE) sums[t][v] = each_word(excess(format) ? x[t].start[part] : 0);
        EACH (step, steps) {
            const int k = part * steps + step;
            line w;
            EACH (v, WIDE)
                w[v] = spread ? lines[scales_in(format) + 8 * j + k][v]
                              : weight_bytes(format, block, v, j, k);
            EACH (t, tokens) {
                const words four = each_word(load_32(x[t].q + 4 * k));
                EACH (v, WIDE) {
                    sums[t][v] = dot_add(sums[t][v], w[v], four);
                    IN_REGISTER(sums[t][v]);
                }
            }
        }
        EACH (t, tokens)
            EACH (v, WIDE) {
                const int scale = SCALES + (format == Q6_K ? 2 * j + part : j);
                const words factor =
                    chunks_in(format) > 1 ? lines[scale][v] : as_factor(each_word(1));
                dots[t][v] += dot_scaled(sums[t][v], factor);
            }
    }
}

INLINE void add_block(enum format format, int tokens, bool spread, struct packed block, line *lines,
                      const struct chunk *x, floats (*sums)[WIDE]) {
    ints dots[TILE][WIDE];
    EACH (t, tokens)
        EACH (v, WIDE) dots[t][v] = (ints){0};
    if (tokens == 1) {
        EACH (j, chunks_in(format))
            add_chunk(format, 1, spread, block, lines, j, x + j * TILE, dots);
    } else {
#pragma GCC unroll 1
        for (int j = 0; j < chunks_in(format); j++)
            add_chunk(format, tokens, spread, block, lines, j, x + j * TILE, dots);
    }
    EACH (t, tokens)
        EACH (v, WIDE) {
            sums[t][v] =
                fused(to_floats(dots[t][v]), (floats)lines[SCALE_D][v] * x[t].scale, sums[t][v]);
            if (!LAYOUTS[format].offsets) continue;
            // Integers below 2^24, so floats add them exactly.
            floats offset = each(chunks_in(format) > 1 ? 0 : x[t].sum);
            if (chunks_in(format) > 1)
                EACH (j, 8)
                    offset =
                        fused((floats)lines[OFFSETS + j][v], each(x[j * TILE + t].sum), offset);
            sums[t][v] = fused(offset, (floats)lines[SCALE_E][v] * x[t].scale, sums[t][v]);
        }
}

INLINE floats float_weights(enum format format, struct packed block, int v) {
    if (format == F32) return (floats)stored_word(F32, block, v, 0);
    const uint8_t *halves = field(block, v, 0, 2);
    return format == F16 ? from_halves(halves) : (floats)((words)from_shorts(halves) << 16);
}

INLINE struct packed first_block(enum format format, const struct product *p, int64_t row) {
    const size_t size = row_bytes(format, p->depth);
    return (struct packed){p->panels + row * size, PANEL * size};
}

// Each tile prefetches its share of the next rows, a little with each block. So memory works all
// the while, and is read in order, which is far the fastest.
INLINE const uint8_t *prefetch_share(const uint8_t *ahead, size_t share) {
    // A busy core seems to drop prefetches: asking for each line again, this much later, is faster.
    enum { LAG = 8192 };
    for (size_t at = 0; at < share; at += CACHE_LINE) __builtin_prefetch(ahead - LAG + at, 0, 2);
    for (size_t at = 0; at < share; at += CACHE_LINE) __builtin_prefetch(ahead + at, 0, 2);
    return ahead + share;
}

INLINE void multiply_tile(enum format format, int tokens, bool spread, const struct product *p,
                          int64_t row, int64_t token) {
    struct packed block = first_block(format, p, row);
    const uint32_t bytes = COLUMNS * block_bytes(format), all = p->tokens;
    const size_t share = row + COLUMNS < p->rows ? (bytes * tokens + all - 1) / all : 0;
    const uint8_t *ahead = first_block(format, p, row + COLUMNS).at +
                           bytes * (uint32_t)token / all * (p->depth / LAYOUTS[format].values);
    const char *tile =
        (const char *)p->inputs + token / TILE * TILE * input_bytes(format, p->depth);
    const struct chunk *chunks =
        (const struct chunk *)tile + (is_quantised(format) ? token % TILE : 0);
    const float *values = (const float *)tile + token % TILE;
    line *lines = p->scratch, scales[MOST_SCALES];
    floats sums[TILE][WIDE];
    EACH (t, tokens)
        EACH (v, WIDE) {
            sums[t][v] = each(0);
            if (tokens > 1)
                __builtin_prefetch(p->outputs[token + t] + p->first_row + row + v * LANES);
        }
    for (int64_t left = p->depth; left; left -= LAYOUTS[format].values) {
        ahead = prefetch_share(ahead, share);
        if (is_quantised(format)) {
            if (!spread) read_scales(format, block, scales);
            add_block(format, tokens, spread, block, spread ? lines : scales, chunks, sums);
            chunks += chunks_in(format) * TILE;
            if (spread) lines += lines_in(format);
        } else {
            EACH (v, WIDE) {
                const floats w = float_weights(format, block, v);
                EACH (t, tokens) sums[t][v] = fused(w, each(values[t]), sums[t][v]);
            }
            values += TILE;
        }
        block.at += PANEL * block_bytes(format);
    }
    EACH (t, tokens) {
        float whole[COLUMNS], *out = p->outputs[token + t] + p->first_row + row;
        const bool ragged = p->rows - row < COLUMNS;
        EACH (v, WIDE) store(sums[t][v], (ragged ? whole : out) + v * LANES);
        if (ragged) memcpy(out, whole, (p->rows - row) * sizeof *out);
    }
}

INLINE void multiply_as(enum format format, const struct product *p) {
    const bool is_bytes = format == Q8_0 || !is_quantised(format);
    for (int64_t row = 0; row < p->rows; row += COLUMNS) {
        int64_t token = 0;
        if (is_bytes || p->tokens >= 8) {
            if (!is_bytes) spread_rows(format, first_block(format, p, row), p->depth, p->scratch);
            for (; token + TILE <= p->tokens; token += TILE)
                multiply_tile(format, TILE, !is_bytes, p, row, token);
        }
        for (; token + 4 <= p->tokens; token += 4) multiply_tile(format, 4, false, p, row, token);
        for (; token + 2 <= p->tokens; token += 2) multiply_tile(format, 2, false, p, row, token);
        if (token < p->tokens) multiply_tile(format, 1, false, p, row, token);
    }
}

#define FORMATS(X)                                                                                 \
    X(F32) X(F16) X(BF16) X(Q8_0) X(Q4_0) X(Q4_1) X(Q5_0) X(Q5_1) X(Q4_K) X(Q5_K) X(Q6_K)
#define DEFINE(format)                                                                             \
    static void multiply_##format(const struct product *p) { multiply_as(format, p); }
#define ENTRY(format) [format] = multiply_##format,

FORMATS(DEFINE)

static void multiply(const struct product *p) {
    static void (*const by_format[])(const struct product *) = {FORMATS(ENTRY)};
    by_format[p->format](p);
}
