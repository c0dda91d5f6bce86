#include "formats.h"

// Where a block's scales and words begin. Only Q6_K has its scale last.
static size_t halves_at(enum format format) { return format == Q6_K ? 4 * LAYOUTS[Q6_K].words : 0; }
static size_t words_at(enum format format) {
    return format == Q6_K ? 0 : 2 * LAYOUTS[format].halves;
}

static void decode_small(enum format format, const uint8_t *words, struct block *block) {
    bool five = format == Q5_0 || format == Q5_1;
    uint32_t fifth_bits = five ? load_32(words) : 0;
    const uint8_t *nibbles = five ? words + 4 : words;
    for (int i = 0; i < 32; i++) {
        int stored = (nibbles[i % 16] >> i / 16 * 4 & 15) | (fifth_bits >> i & 1) << 4;
        block->q[i] = stored - LAYOUTS[format].zero;
    }
}

static void decode_4_or_5_k(enum format format, const uint8_t *words, struct block *block) {
    const uint8_t *fifth_bits = words + 12, *nibbles = words + (format == Q5_K ? 44 : 12);
    for (int j = 0; j < 8; j++) {
        int scale = j < 4 ? words[j] & 63 : (words[j + 4] & 15) | words[j - 4] >> 6 << 4;
        block->scales[2 * j] = block->scales[2 * j + 1] = scale;
        block->offsets[j] = j < 4 ? words[j + 4] & 63 : words[j + 4] >> 4 | words[j] >> 6 << 4;
        for (int i = 0; i < 32; i++) {
            int high = format == Q5_K ? fifth_bits[i] >> j & 1 : 0;
            block->q[32 * j + i] = (nibbles[j / 2 * 32 + i] >> j % 2 * 4 & 15) | high << 4;
        }
    }
    block->e = -block->e;
}

static void decode_6_k(const uint8_t *words, struct block *block) {
    memcpy(block->scales, words + 192, 16);
    for (int j = 0; j < 8; j++)
        for (int i = 0; i < 32; i++) {
            int low = words[j / 4 * 64 + j % 2 * 32 + i] >> j % 4 / 2 * 4 & 15;
            int high = words[128 + j / 4 * 32 + i] >> j % 4 * 2 & 3;
            block->q[32 * j + i] = (low | high << 4) - LAYOUTS[Q6_K].zero;
        }
}

void decode_block(enum format format, const uint8_t *bytes, struct block *block) {
    const uint8_t *halves = bytes + halves_at(format), *words = bytes + words_at(format);
    block->d = from_half(load_16(halves));
    block->e = LAYOUTS[format].offsets ? from_half(load_16(halves + 2)) : 0;
    block->scales[0] = block->scales[1] = block->offsets[0] = 1;
    switch (format) {
    case Q8_0: memcpy(block->q, words, 32); break;
    case Q4_K:
    case Q5_K: decode_4_or_5_k(format, words, block); break;
    case Q6_K: decode_6_k(words, block); break;
    default: decode_small(format, words, block);
    }
}

void decode_row(enum format format, const uint8_t *row, int64_t depth, float *out) {
    if (format == F32) {
        memmove(out, row, depth * sizeof *out);
    } else if (format == F16) {
        for (int64_t i = 0; i < depth; i++) out[i] = from_half(load_16(row + 2 * i));
    } else if (format == BF16) {
        for (int64_t i = 0; i < depth; i++) out[i] = float_of((uint32_t)load_16(row + 2 * i) << 16);
    } else {
        struct block block;
        for (int64_t at = 0; at < depth; at += LAYOUTS[format].values) {
            decode_block(format, row + row_bytes(format, at), &block);
            for (int i = 0; i < LAYOUTS[format].values; i++) {
                out[at + i] = block.d * (float)(block.scales[i / 16] * block.q[i]);
                if (LAYOUTS[format].offsets) out[at + i] += block.e * block.offsets[i / 32];
            }
        }
    }
}

// Packed integers are unsigned, and Q5's fifth bits are regrouped so that bit i of each byte
// belongs to the same byte of the ith four values.
static inline uint32_t pack_word(enum format format, int index, uint32_t word) {
    if (format == Q8_0) return word ^ 0x80808080;
    if ((format != Q5_0 && format != Q5_1) || index) return word;
    uint32_t regrouped = 0;
    for (int i = 0; i < 8; i++) regrouped |= ((word >> 4 * i & 15) * 0x204081 & 0x01010101) << i;
    return regrouped;
}

static inline uint32_t unpack_word(enum format format, int index, uint32_t word) {
    if (format == Q8_0) return word ^ 0x80808080;
    if ((format != Q5_0 && format != Q5_1) || index) return word;
    uint32_t stored = 0;
    for (int i = 0; i < 32; i++) stored |= (word >> (i % 4 * 8 + i / 4) & 1) << i;
    return stored;
}

static inline __attribute__((always_inline)) void pack_panel(enum format format,
                                                             const uint8_t *rows, size_t stride,
                                                             int count, size_t size,
                                                             uint8_t *panel) {
    const int halves = LAYOUTS[format].halves;
    for (size_t at = 0; at < size; at += block_bytes(format))
        for (int row = 0; row < count; row++) {
            const uint8_t *from = rows + row * stride + at;
            uint8_t *to = panel + PANEL * at;
            for (int i = 0; i < halves; i++)
                memcpy(to + 2 * (PANEL * i + row), from + halves_at(format) + 2 * i, 2);
            for (int i = 0; i < LAYOUTS[format].words; i++) {
                uint32_t word = pack_word(format, i, load_32(from + words_at(format) + 4 * i));
                memcpy(to + 2 * PANEL * halves + 4 * (PANEL * i + row), &word, 4);
            }
        }
}

void pack_slab(enum format format, const uint8_t *rows, size_t stride, int count, int64_t depth,
               uint8_t *slab) {
    const size_t size = row_bytes(format, depth);
    if (count < SLAB) memset(slab, 0, SLAB * size);
    for (int first = 0; first < count; first += PANEL) {
        const int some = smaller(count - first, PANEL);
        // Loading a model waits for this, so the usual format gets a loop of its own.
        if (format == Q8_0)
            pack_panel(Q8_0, rows + first * stride, stride, some, size, slab + first * size);
        else
            pack_panel(format, rows + first * stride, stride, some, size, slab + first * size);
    }
}

void unpack_row(enum format format, const uint8_t *panels, int64_t depth, int64_t row,
                uint8_t *out) {
    const size_t size = row_bytes(format, depth);
    const int halves = LAYOUTS[format].halves, lane = row % PANEL;
    for (size_t at = 0; at < size; at += block_bytes(format)) {
        const uint8_t *from = panels + (row - lane) * size + PANEL * at;
        for (int i = 0; i < halves; i++)
            memcpy(out + at + halves_at(format) + 2 * i, from + 2 * (PANEL * i + lane), 2);
        for (int i = 0; i < LAYOUTS[format].words; i++) {
            uint32_t word = load_32(from + 2 * PANEL * halves + 4 * (PANEL * i + lane));
            word = unpack_word(format, i, word);
            memcpy(out + at + words_at(format) + 4 * i, &word, 4);
        }
    }
}

float peak_of(const float *x, int count) {
    int32_t most = 0;
    for (int i = 0; i < count; i++) {
        int32_t magnitude = bits_of(x[i]) & 0x7FFFFFFF;
        most = magnitude > most ? magnitude : most;
    }
    return float_of(most);
}

float round_to_bytes(const float *x, int count, float peak, int8_t *q) {
    if (!(peak >= LEAST_PEAK && peak <= GREATEST_PEAK)) {
        memset(q, 0, count);
        return peak < LEAST_PEAK ? 0 : NAN;
    }
    const float inverse = 127 / peak;
    for (int i = 0; i < count; i++) q[i] = round_to_even(x[i] * inverse);
    return peak / 127;
}

void encode_row(enum format format, const float *x, int64_t count, uint8_t *row) {
    if (format == F32) {
        memmove(row, x, count * sizeof *x);
    } else if (format == F16) {
        for (int64_t i = 0; i < count; i++) ((uint16_t *)row)[i] = to_half(x[i]);
    } else {
        for (int64_t i = 0; i < count; i += 32, row += block_bytes(Q8_0))
            *(uint16_t *)row =
                to_half(round_to_bytes(x + i, 32, peak_of(x + i, 32), (int8_t *)row + 2));
    }
}
