// Matrix products and expert products, in every format of weights.
#include "properties.h"

enum { FORMATS = Q6_K + 1 };

static int64_t random_depth(enum format format, int greatest) {
    const int step = LAYOUTS[format].values;
    return step * (1 + below(divide_up(greatest, step)));
}

static struct view packed(struct view w) {
    const int64_t depth = w.shape[0], rows = w.shape[1];
    struct view copy = w;
    copy.packed = true;
    copy.data = allocate(packed_bytes(w.format, depth, rows) * w.shape[2]);
    for (int64_t j = 0; j < w.shape[2]; j++)
        for (int64_t row = 0; row < rows; row += SLAB)
            pack_slab(w.format, row_at(&w, row, j, 0), w.strides[1], smaller(SLAB, rows - row),
                      depth, (uint8_t *)matrix_at(&copy, j, 0) + row * w.strides[1]);
    return copy;
}

// The kernels alone, with no more memory than they ask for.
static void multiply_directly(const struct kernels *kernels, const struct node *node,
                              const float *expected) {
    const struct view *w = &node->in[0], *x = &node->in[1];
    const int64_t depth = w->shape[0], rows = w->shape[1], tokens = x->shape[1];
    const size_t size = input_bytes(w->format, depth);
    char *inputs = allocate(round_up(tokens, kernels->tile) * size);
    float *out = allocate(tokens * rows * sizeof *out), *outputs[tokens];
    for (int64_t t = 0; t < tokens; t++) {
        const int place = t % kernels->tile;
        kernels->prepare(w->format, nth_row(x, t), depth, inputs + (t - place) * size, place);
        outputs[t] = out + t * rows;
    }
    kernels->multiply(&(struct product){.format = w->format,
                                        .depth = depth,
                                        .rows = rows,
                                        .tokens = tokens,
                                        .panels = matrix_at(w, 0, 0),
                                        .inputs = inputs,
                                        .outputs = outputs,
                                        .scratch = allocate_scratch(product_scratch(depth))});
    expect_equal(kernels->name, out, expected, tokens * rows);
}

// A product may use what the last one prepared, but only if that suits its format.
static void reuse_input(const struct kernels *kernels, struct node node, enum format earlier,
                        const float *expected) {
    struct node first = node;
    first.in[0] = new_view(earlier, node.in[0].shape[0], 1, 1, 1);
    first.out = new_view(F32, 1, node.out.shape[1], node.out.shape[2], 1);
    node.out = new_view(F32, node.out.shape[0], node.out.shape[1], node.out.shape[2], 1);
    node.same_input = true;
    struct runner *runner = start_runner(kernels, 1);
    if (!runner || !run_node(runner, &first) || !run_node(runner, &node)) abort();
    stop_runner(runner);
    expect_equal("the same input again", (float *)node.out.data, expected,
                 rows_in(&node.out) * node.out.shape[0]);
}

static void look_up_rows(struct view table, struct view packed_table) {
    struct node node = {.operation = GET_ROWS,
                        .out = new_view(F32, table.shape[0], 3, 1, 1),
                        .in = {table, new_view(I32, 3, 1, 1, 1)}};
    for (int i = 0; i < 3; i++) ((int32_t *)node.in[1].data)[i] = below(table.shape[1]);
    const float *expected = specify(&node);
    node.in[0] = packed_table;
    compare(&node, (struct token_axes){0}, expected);
}

void try_product(int number) {
    const enum format format = number % FORMATS;
    // Now and then, too many inputs for one group.
    const bool is_long = number / FORMATS % 30 == 29;
    const int64_t depth = is_long ? 4096 : random_depth(format, is_quantised(format) ? 520 : 100);
    const int rows = 1 + below(is_long ? 3 : 70);
    const int tokens = is_long ? 90 + below(20) : 1 + below(ONE_OF(3, 12, 27));
    const int matrices = !is_long && one_in(8) ? 2 : 1;
    const int stacks = matrices * (!is_long && one_in(8) ? 2 : 1);
    describe("product %d: %s, %d deep, %d rows, %d tokens, %d matrices, %d stacks", number,
             LAYOUTS[format].name, (int)depth, rows, tokens, matrices, stacks);
    const struct view weights = new_view(format, depth, rows, matrices, 1);
    struct node node = {.operation = PRODUCT,
                        .out = new_view(F32, rows, tokens, stacks, 1),
                        .in = {weights, new_view(F32, depth, tokens, stacks, 1)}};
    fill(&node.in[0], 20);
    fill(&node.in[1], 10);
    const struct token_axes axes = {1, {0, 1}};
    const float *expected = specify(&node);
    compare(&node, axes, expected);
    node.in[0] = packed(weights);
    compare(&node, axes, expected);
    const enum format earlier = one_in(2) ? format : depth % CHUNK ? F32 : Q8_0;
    for (int i = 1; available_kernels(i); i++) {
        multiply_directly(available_kernels(i), &node, expected);
        reuse_input(available_kernels(i), node, earlier, expected);
    }
    look_up_rows(weights, node.in[0]);
}

void try_expert_product(int number) {
    const enum format format = number % FORMATS;
    const int64_t depth = random_depth(format, 100);
    const int rows = 1 + below(50);
    const int tokens = 1 + below(24);
    const int experts = 1 + below(6);
    const int slots = 1 + below(3);
    describe("expert product %d: %s, %d deep, %d rows, %d tokens, %d of %d experts", number,
             LAYOUTS[format].name, (int)depth, rows, tokens, slots, experts);
    struct node node = {.operation = EXPERT_PRODUCT,
                        .out = new_view(F32, rows, slots, tokens, 1),
                        .in = {new_view(format, depth, rows, experts, 1),
                               new_view(F32, depth, one_in(2) ? slots : 1, tokens, 1),
                               new_view(I32, slots, tokens, 1, 1)}};
    fill(&node.in[0], 20);
    fill(&node.in[1], 10);
    for (int i = 0; i < slots * tokens; i++) ((int32_t *)node.in[2].data)[i] = below(experts);
    const struct token_axes axes = {2, {0, 2, 1}};
    const float *expected = specify(&node);
    compare(&node, axes, expected);
    node.in[0] = packed(node.in[0]);
    compare(&node, axes, expected);
}
