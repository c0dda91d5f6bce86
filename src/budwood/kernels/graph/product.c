// Matrix products: grouping tokens by the matrix that they meet, and sharing out its rows.
#include "node.h"

// A group's inputs should stay in a core's cache while the weights stream past.
enum { GROUP_BYTES = 384 << 10, LEAST_GROUP = 64, TASKS_A_THREAD = 8 };
// In multiply-adds.
enum { LEAST_TASK = 1 << 15, LONG_TASK = 1 << 25 };

// Some tokens that meet one matrix. They begin at a tile.
struct group {
    const uint8_t *matrix;
    int64_t first, tokens;
};

struct plan {
    const struct runner *runner;
    const struct view *weights;
    const float **inputs; // for each place in the tiles; NULL where a group ends early
    float **outputs;
    struct group *groups;
    int64_t places, group_count, group_size, task_rows, tiles_a_task;
    size_t token_bytes;
};

static void add_token(struct plan *plan, const uint8_t *matrix, const float *input, float *output) {
    struct group *group = plan->group_count ? &plan->groups[plan->group_count - 1] : NULL;
    if (!group || group->matrix != matrix || group->tokens == plan->group_size) {
        while (plan->places % plan->runner->kernels->tile) plan->inputs[plan->places++] = NULL;
        group = &plan->groups[plan->group_count++];
        *group = (struct group){matrix, plan->places, 0};
    }
    plan->inputs[plan->places] = input;
    plan->outputs[plan->places++] = output;
    group->tokens++;
}

static void group_by_matrix(struct plan *plan, const struct node *node) {
    const struct view *w = &node->in[0], *x = &node->in[1];
    for (int64_t k = 0; k < x->shape[3]; k++)
        for (int64_t j = 0; j < x->shape[2]; j++) {
            const uint8_t *matrix =
                matrix_at(w, j / (x->shape[2] / w->shape[2]), k / (x->shape[3] / w->shape[3]));
            for (int64_t i = 0; i < x->shape[1]; i++)
                add_token(plan, matrix, row_at(x, i, j, k), row_at(&node->out, i, j, k));
        }
}

static void group_by_expert(struct plan *plan, const struct node *node) {
    const struct view *w = &node->in[0], *x = &node->in[1], *experts = &node->in[2];
    for (int64_t expert = 0; expert < w->shape[2]; expert++)
        for (int64_t token = 0; token < experts->shape[1]; token++)
            for (int64_t slot = 0; slot < experts->shape[0]; slot++)
                if (index_at(experts, slot, token, 0) == expert)
                    add_token(plan, matrix_at(w, expert, 0),
                              row_at(x, slot % x->shape[1], token, 0),
                              row_at(&node->out, slot, token, 0));
}

static void prepare_tiles(const void *job, int64_t task, int thread) {
    (void)thread;
    const struct plan *plan = job;
    const struct kernels *kernels = plan->runner->kernels;
    const int64_t count = plan->tiles_a_task * kernels->tile;
    for (int64_t at = task * count; at < smaller((task + 1) * count, plan->places); at++) {
        const int place = at % kernels->tile;
        char *tile = plan->runner->inputs.bytes + (at - place) * plan->token_bytes;
        if (plan->inputs[at])
            kernels->prepare(plan->weights->format, plan->inputs[at], plan->weights->shape[0], tile,
                             place);
    }
}

static void multiply_rows(const void *job, int64_t task, int thread) {
    const struct plan *plan = job;
    const struct view *w = plan->weights;
    const int64_t depth = w->shape[0], tasks_a_group = divide_up(w->shape[1], plan->task_rows);
    const struct group *group = &plan->groups[task / tasks_a_group];
    const int64_t first = task % tasks_a_group * plan->task_rows;
    const int64_t end = smaller(first + plan->task_rows, w->shape[1]);
    struct product p = {
        .format = w->format,
        .depth = depth,
        .tokens = group->tokens,
        .inputs = plan->runner->inputs.bytes + group->first * plan->token_bytes,
        .outputs = plan->outputs + group->first,
        .scratch = scratch_of(plan->runner, thread),
    };
    for (p.first_row = first; p.first_row < end; p.first_row += p.rows) {
        if (w->packed) {
            p.rows = end - first;
            p.panels = group->matrix + first * row_bytes(w->format, depth);
        } else {
            uint8_t *slab = (uint8_t *)p.scratch + product_scratch(depth);
            p.rows = smaller(SLAB, end - p.first_row);
            p.panels = slab;
            pack_slab(w->format, group->matrix + p.first_row * w->strides[1], w->strides[1], p.rows,
                      depth, slab);
        }
        plan->runner->kernels->multiply(&p);
    }
}

static bool start_plan(struct plan *plan, struct runner *runner, const struct node *node) {
    const struct view *w = &node->in[0];
    const int64_t tokens = rows_in(&node->out);
    *plan = (struct plan){
        .runner = runner, .weights = w, .token_bytes = input_bytes(w->format, w->shape[0])};
    const int64_t fitting = greater(GROUP_BYTES / plan->token_bytes, LEAST_GROUP);
    plan->group_size = round_up(divide_up(tokens, divide_up(tokens, fitting)), WIDEST_TILE);
    const int64_t matrices =
        node->operation == PRODUCT ? node->out.shape[2] * node->out.shape[3] : w->shape[2];
    const int64_t groups = matrices + tokens / plan->group_size,
                  places = tokens + groups * WIDEST_TILE;
    if (!reserve(&runner->plan, 2 * places * sizeof(float *) + groups * sizeof(struct group)))
        return false;
    plan->inputs = (const float **)runner->plan.bytes;
    plan->outputs = (float **)plan->inputs + places;
    plan->groups = (struct group *)(plan->outputs + places);
    return true;
}

bool run_product(struct runner *runner, const struct node *node) {
    const struct view *w = &node->in[0];
    const int64_t depth = w->shape[0], rows = w->shape[1];
    const int tile = runner->kernels->tile;
    struct plan plan;
    if (!start_plan(&plan, runner, node)) return false;
    (node->operation == PRODUCT ? group_by_matrix : group_by_expert)(&plan, node);
    const size_t slab = w->packed ? 0 : packed_bytes(w->format, depth, SLAB);
    if (!reserve_scratch(runner, product_scratch(depth) + slab)) return false;

    // Against one matrix each, the same tokens lie in the same places.
    const bool is_single = node->operation == PRODUCT && w->shape[2] * w->shape[3] == 1;
    if (!(is_single && node->same_input && runner->prepared_for == w->format)) {
        runner->prepared_for = UNKNOWN;
        if (!reserve(&runner->inputs, round_up(plan.places, tile) * plan.token_bytes)) return false;
        plan.tiles_a_task = divide_up(8192, depth * tile);
        run_tasks(runner->pool, divide_up(plan.places, plan.tiles_a_task * tile), prepare_tiles,
                  &plan);
        if (is_single) runner->prepared_for = w->format;
    }
    // More tasks share the work more evenly, but each begins with weights that nothing prefetched.
    const int64_t work = rows * depth * greater(plan.places, WIDEST_TILE) / runner->threads;
    const int64_t tasks = runner->threads * smaller(work / LONG_TASK + 1, TASKS_A_THREAD);
    const int64_t share = divide_up(rows * plan.group_count, tasks);
    const int64_t least = divide_up(LEAST_TASK, depth * greater(plan.places, 1));
    plan.task_rows =
        round_up(greater(smaller(share, divide_up(rows, runner->threads)), least), SLAB);
    run_tasks(runner->pool, plan.group_count * divide_up(rows, plan.task_rows), multiply_rows,
              &plan);
    return true;
}
