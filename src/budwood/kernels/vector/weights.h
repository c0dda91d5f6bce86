// Reading packed weights into vectors, one row to a lane. formats.c has the same for one row.
#pragma once

#include "lanes.h"

// A block's scales, a vector each: d, e, then its 16 scales, or 8 scales and 8 offsets.
enum { SCALE_D, SCALE_E, SCALES, OFFSETS = SCALES + 8, MOST_SCALES = SCALES + 16 };

INLINE int chunks_in(enum format format) { return LAYOUTS[format].values / CHUNK; }
INLINE int scales_in(enum format format) { return chunks_in(format) > 1 ? MOST_SCALES : SCALES; }

// One block of COLUMNS rows. They are one panel, or two that lie `next_panel` apart.
struct packed {
    const uint8_t *at;
    size_t next_panel;
};

// Where vector `v` has its share of a field of `size` bytes a row, `offset` bytes into the block.
INLINE const uint8_t *field(struct packed block, int v, int offset, int size) {
    return block.at + v * LANES / PANEL * block.next_panel + PANEL * offset +
           v * LANES % PANEL * size;
}

INLINE words stored_word(enum format format, struct packed block, int v, int index) {
    return load_words(field(block, v, 2 * LAYOUTS[format].halves + 4 * index, 4));
}

INLINE words nibbles(words word, int upper) { return word >> 4 * upper & 0x0F0F0F0F; }

// Each byte's `count` bits from bit `from`, moved to just above its nibble.
INLINE words high_bits(words word, int from, int count) {
    return (from < 4 ? word << (4 - from) : word >> (from - 4)) &
           (count == 1 ? 0x10101010 : 0x30303030);
}

// Values 4k to 4k + 3 of a block's chunk j, as bytes for dot_add.
INLINE words weight_bytes(enum format format, struct packed block, int v, int j, int k) {
#define WORD(index) stored_word(format, block, v, index)
    switch (format) {
    case Q8_0: return SIGNED_BYTES ? WORD(k) ^ 0x80808080 : WORD(k);
    case Q4_0:
    case Q4_1: return nibbles(WORD(k % 4), k / 4);
    case Q5_0:
    case Q5_1: return nibbles(WORD(1 + k % 4), k / 4) | high_bits(WORD(0), k, 1);
    case Q4_K: return nibbles(WORD(3 + j / 2 * 8 + k), j % 2);
    case Q5_K: return nibbles(WORD(11 + j / 2 * 8 + k), j % 2) | high_bits(WORD(3 + k), j, 1);
    default:
        return nibbles(WORD(j / 4 * 16 + j % 2 * 8 + k), j % 4 / 2) |
               high_bits(WORD(32 + j / 4 * 8 + k), j % 4 * 2, 2);
    }
#undef WORD
}

INLINE words as_factor(words value) { return SHORT_SUMS ? (value & 0xFFFF) | value << 16 : value; }

INLINE void read_scales(enum format format, struct packed block, words (*scales)[WIDE]) {
    EACH (v, WIDE) {
        scales[SCALE_D][v] = (words)from_halves(field(block, v, 0, 2));
        if (LAYOUTS[format].offsets) {
            const floats e = from_halves(field(block, v, 2, 2));
            scales[SCALE_E][v] = (words)(chunks_in(format) > 1 ? -e : e);
        }
        if (format == Q6_K) {
            EACH (i, 16) {
                const words on_top = stored_word(format, block, v, 48 + i / 4) << (24 - i % 4 * 8);
                scales[SCALES + i][v] = as_factor((words)((ints)on_top >> 24));
            }
        } else if (chunks_in(format) > 1) {
            EACH (kind, 2) {
                const words low = stored_word(format, block, v, kind);
                const words high =
                    nibbles(stored_word(format, block, v, 2), kind) | high_bits(low, 6, 2);
                EACH (j, 8) {
                    const words value = (j < 4 ? low : high) >> j % 4 * 8 & 63;
                    if (kind == 0) scales[SCALES + j][v] = as_factor(value);
                    if (kind == 1) scales[OFFSETS + j][v] = (words)to_floats((ints)value);
                }
            }
        }
    }
}
