// The operations that work a row at a time. Most have one version, which each compiler vectorises
// in its own way, so for those the digest is the test.
#include "properties.h"

static struct view random_rows(int width, int rows) {
    const struct view view = new_view(F32, width, rows, 1, 1);
    fill(&view, 8);
    return view;
}

static void check(const struct node *node, struct token_axes axes) {
    compare(node, axes, specify(node));
}

void try_activation(int number) {
    const int width = 1 + below(ONE_OF(40, 700));
    const int rows = 2 + below(30);
    describe("activation %d: %d rows of %d", number, rows, width);
    struct node node = {.operation = ACTIVATION,
                        .out = new_view(F32, width, rows, 1, 1),
                        .in = {random_rows(width, rows)},
                        .activation = number % (RELU + 1)};
    if (one_in(2)) node.in[1] = random_rows(width, rows);
    // One row passes both ends of the exponential's range, and one has floats of every kind.
    float *steep = nth_row(&node.in[0], 0), *any = nth_row(&node.in[0], 1);
    for (int i = 0; i < width; i++) {
        steep[i] = plain_value() * 100;
        any[i] = float_of(scramble(below(INT32_MAX)) >> 32);
    }
    check(&node, (struct token_axes){1, {1, 1}});
}

static void write_to_cache(struct node *node) {
    const int rows = node->in[0].shape[1], width = node->in[0].shape[0] / 64 * 64;
    if (!width) return;
    node->in[0].shape[0] = width;
    node->in[1] = new_view(I64, rows, 1, 1, 1);
    for (int i = 0; i < rows; i++) ((int64_t *)node->in[1].data)[i] = rows - 1 - i;
    node->out = new_view(ONE_OF(F16, Q8_0), width, rows, 1, 1);
    check(node, (struct token_axes){0});
}

void try_row_operation(int number) {
    static const enum operation OPERATIONS[] = {
        CLAMPED_SWIGLU, ADD,    SUBTRACT,    MULTIPLY, DIVIDE,     ADD_EXPERT_BIAS, SCALE,
        CLAMP,          SQUARE, SQUARE_ROOT, RMS_NORM, LAYER_NORM, SOFTMAX,         SUM_ROWS,
        SORT,           COPY,   SET_ROWS,    REPEAT,   CONCATENATE};
    const int width = 1 + below(ONE_OF(40, 700));
    const int rows = 1 + below(40);
    describe("row operation %d: %d rows of %d", number, rows, width);
    struct node node = {.operation = OPERATIONS[number % COUNT(OPERATIONS)],
                        .in = {random_rows(width, rows)}};
    struct token_axes axes = {1, {1, 1}};
    int out_width = width;
    switch (node.operation) {
    case ADD:
    case SUBTRACT:
    case MULTIPLY:
    case DIVIDE: node.in[1] = random_rows(one_in(3) ? 1 : width, rows); break;
    case CLAMPED_SWIGLU:
        node.in[1] = random_rows(width, rows);
        node.swiglu.slope = 1.702f, node.swiglu.limit = 3;
        break;
    case ADD_EXPERT_BIAS:
        node.in[1] = random_rows(width, 4);
        node.in[2] = new_view(I32, rows, 1, 1, 1);
        for (int i = 0; i < rows; i++) ((int32_t *)node.in[2].data)[i] = below(4);
        axes = (struct token_axes){0};
        break;
    case SCALE: node.scale.factor = 0.3f, node.scale.bias = plain_value(); break;
    case SOFTMAX: node.scale.factor = plain_value() * 8; break;
    case CLAMP: node.clamp.least = 0, node.clamp.most = 2; break;
    case RMS_NORM:
    case LAYER_NORM: node.epsilon = 1e-5f; break;
    case SUM_ROWS: out_width = 1; break;
    case SORT: node.descending = one_in(2); break;
    case SET_ROWS: write_to_cache(&node); return;
    case REPEAT: out_width = 3 * width; break;
    case CONCATENATE: node.in[1] = random_rows(5, rows), out_width += 5; break;
    default: break;
    }
    node.out = new_view(node.operation == SORT ? I32 : F32, out_width, rows, 1, 1);
    check(&node, axes);
}

void try_rotary(int number) {
    const int pairs = 1 + below(64);
    const int width = 2 * pairs + below(9);
    const int heads = 1 + below(4);
    const int tokens = 1 + below(30);
    describe("rotary encoding %d: %d pairs, %d heads, %d tokens", number, pairs, heads, tokens);
    struct node node = {
        .operation = ROTARY,
        .out = new_view(F32, width, heads, tokens, 1),
        .in = {new_view(F32, width, heads, tokens, 1), new_view(I32, tokens, 1, 1, 1)},
        .rotary = {
            .width = 2 * pairs, .original_context = 4096, .fast_turns = 32, .slow_turns = 1}};
    struct rotary *r = &node.rotary;
    r->offset = one_in(2) ? width - r->width : 0;
    r->in_halves = one_in(2);
    r->truncates = one_in(2);
    r->base = ONE_OF(10000, 500000, 5000000);
    r->scale = 1.0f / ONE_OF(1, 4, 40);
    r->yarn_share = below(2);
    r->gain = 1 + plain_value() / 4;
    fill(&node.in[0], 20);
    for (int i = 0; i < tokens; i++) ((int32_t *)node.in[1].data)[i] = below(ONE_OF(99, 1 << 20));
    // The positions lie along the first axis, which cannot be cut, so they get a second.
    node.in[1].strides[1] = node.in[1].strides[0];
    if (one_in(3)) {
        node.in[2] = new_view(F32, pairs, 1, 1, 1);
        for (int i = 0; i < pairs; i++) ((float *)node.in[2].data)[i] = 5 + 4 * plain_value();
    }
    check(&node, (struct token_axes){2, {2, 1}});
}
