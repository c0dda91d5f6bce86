// Random inputs that lean towards the awkward.
#include "properties.h"

static uint64_t state;
static void *allocations[1024];
static int allocated;

void seed(uint64_t number) { state = scramble(number); }
static uint32_t random_bits(void) { return scramble(++state) >> 32; }
int below(int bound) { return random_bits() % bound; }
bool one_in(int times) { return !below(times); }
float plain_value(void) { return (int32_t)random_bits() * 0x1p-31f; }
static float power_of_two(int exponent) { return float_of((uint32_t)(exponent + 127) << 23); }
uint16_t half_that_is_not_finite(void) { return ONE_OF(0x7C00, 0xFC00, 0x7E00, 0xFFFF, 0x7C01); }

static void *allocate_filled(size_t size, int byte) {
    if (allocated == COUNT(allocations) || posix_memalign(&allocations[allocated], 64, size))
        abort();
    return memset(allocations[allocated++], byte, size);
}

void *allocate(size_t size) { return allocate_filled(size, 0); }
void *allocate_scratch(size_t size) { return allocate_filled(size, 0x4B); }

void free_all(void) {
    while (allocated) free(allocations[--allocated]);
}

struct view new_view(enum format format, int64_t width, int64_t rows, int64_t j, int64_t k) {
    const size_t size = row_bytes(format, width);
    return (struct view){.format = format,
                         .data = allocate(size * rows * j * k),
                         .shape = {width, rows, j, k},
                         .strides = {block_bytes(format), size, size * rows, size * rows * j}};
}

void *nth_row(const struct view *v, int64_t row) {
    const int64_t matrix = row / v->shape[1];
    return row_at(v, row % v->shape[1], matrix % v->shape[2], matrix / v->shape[2]);
}

enum pattern { PLAIN, SPREAD, LEVEL, SPARSE, PAIRS, LANES, TIES, ZEROS, PATTERNS };

// LEVEL, PAIRS and LANES drive integer sums as far as they can go.
static float patterned(enum pattern pattern, int i) {
    const float x = plain_value();
    switch (pattern) {
    case SPREAD: return x * power_of_two(-below(24));
    case LEVEL: return 1;
    case SPARSE: return one_in(16) ? x : 0;
    case PAIRS: return i % 16 < 2 ? 1 + x / 64 : 0;
    case LANES: return i % 4 < 2 ? 1 + x / 8 : 0;
    case TIES: return i % 32 ? (i % 2 ? 0 : below(16) - 7.5f) / 128 : 127.0f / 128;
    case ZEROS: return x * 0;
    default: return x;
    }
}

static void fill_floats(float *x, int64_t count, bool wild) {
    static const float WILD[] = {INFINITY, -INFINITY, NAN, FLT_MAX, -FLT_MAX, GREATEST_PEAK};
    const enum pattern pattern = one_in(3) ? PLAIN : below(PATTERNS);
    float size = power_of_two(one_in(6) ? ONE_OF(-126, -120, -101, -100, -99) : below(8) - 4);
    if (wild && one_in(2)) size = power_of_two(ONE_OF(60, 118, 120, 121));
    if (one_in(2)) size = -size;
    for (int64_t i = 0; i < count; i++) x[i] = patterned(pattern, i) * size;
    if (!wild || one_in(3)) return;
    const float value = WILD[below(COUNT(WILD))];
    x[below(count)] = value;
}

static uint16_t random_half(int greatest) {
    const int magnitude = one_in(16) ? ONE_OF(0, 1, 0x3FF, 0x400) : greatest - below(0x1000);
    return magnitude | below(2) << 15;
}

static void fill_block(enum format format, uint8_t *block, int byte, bool wild) {
    for (size_t i = 0; i < block_bytes(format); i++) block[i] = byte < 0 ? below(256) : byte;
    uint8_t *scales = format == Q6_K ? block + block_bytes(format) - 2 : block;
    for (int i = 0; i < LAYOUTS[format].halves; i++) {
        const uint16_t half =
            wild ? half_that_is_not_finite() : random_half(format == F16 ? 0x4000 : 0x2400);
        memcpy(scales + 2 * i, &half, sizeof half);
    }
}

static void fill_row(enum format format, uint8_t *row, int64_t width, bool wild) {
    if (format == F32) {
        fill_floats((float *)row, width, wild);
    } else if (format == BF16) {
        float x[width];
        fill_floats(x, width, wild);
        for (int64_t i = 0; i < width; i++) ((uint16_t *)row)[i] = bits_of(x[i]) >> 16;
    } else {
        // A row of one of these bytes holds a format's least or greatest integers and scales.
        const int byte = one_in(3) ? ONE_OF(0x00, 0x7F, 0x80, 0xFF) : -1;
        const int blocks = width / LAYOUTS[format].values, odd_one = wild ? below(blocks) : -1;
        for (int i = 0; i < blocks; i++)
            fill_block(format, row + i * block_bytes(format), byte, i == odd_one);
    }
}

void fill(const struct view *view, int rarity) {
    for (int64_t row = 0; row < rows_in(view); row++)
        fill_row(view->format, nth_row(view, row), view->shape[0], rarity && one_in(rarity));
}

void fill_plainly(const struct view *view, float greatest) {
    for (int64_t row = 0; row < rows_in(view); row++)
        for (int64_t i = 0; i < view->shape[0]; i++)
            ((float *)nth_row(view, row))[i] = plain_value() * greatest;
}
