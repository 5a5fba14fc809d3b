/* Seeded random programs of views, in-place ops and broadcasts, against twins that never write in place.

   The twin keeps one flat tensor for the storage. A view is the list of places that it covers, which the same view
   ops give when they are applied to 0, 1, 2...; reading is index_select, and writing makes a new flat tensor. */
#include "support/test.h"

enum { ELEMENTS = 24, STEPS = 14, MOST_VIEWS = STEPS + 1 };

struct program {
    uint64_t random;
    tn_list *leaves;
    int count;
    tn_tensor *views[MOST_VIEWS], *places[MOST_VIEWS];
    tn_tensor *flat;
    tn_tensor *loss, *twin_loss;
};

static int64_t draw(struct program *program, int64_t bound) {
    program->random = program->random * 6364136223846793005u + 1442695040888963407u;
    return (int64_t)(program->random >> 33) % bound;
}

static tn_tensor *new_leaf(struct program *program, tn_dims shape) {
    tn_tensor *leaf = test_leaf(test_uniform(TN_FLOAT64, shape, 0.5, 1.5));
    tn_list_append(program->leaves, leaf);
    return leaf;
}

static tn_tensor *twin_value(const struct program *program, int view) {
    tn_tensor *places = program->places[view];
    return tn_view(tn_index_select(program->flat, 0, tn_flatten(places, 0, -1)), tn_shape(places));
}

static tn_tensor *take_view(tn_tensor *source, int64_t kind, int64_t dim, int64_t position) {
    switch (kind) {
    case 0:
        return tn_transpose(source, dim, 0);
    case 1:
        return tn_slice(source, dim, position, TN_NONE, 1 + position % 2);
    case 2:
        return tn_select(source, dim, position);
    case 3:
        return tn_list_get(tn_split(source, 2, dim), position / 2);
    case 4:
        return tn_list_get(tn_unbind(source, dim), position);
    default:
        return tn_unsqueeze(source, dim);
    }
}

static void add_view(struct program *program, int from) {
    tn_dims shape = tn_shape(program->views[from]);
    int64_t kind = shape.count > 0 ? draw(program, 6) : 5, dim = shape.count > 0 ? draw(program, shape.count) : 0;
    int64_t position = shape.count > 0 ? draw(program, shape.at[dim]) : 0;
    program->views[program->count] = take_view(program->views[from], kind, dim, position);
    program->places[program->count++] = take_view(program->places[from], kind, dim, position);
}

/* Another view of the same storage if one has the shape, and otherwise a new leaf that broadcasts. */
static void choose_operand(struct program *program, int to, tn_tensor **operand, tn_tensor **twin) {
    tn_dims shape = tn_shape(program->views[to]);
    int other = (int)draw(program, program->count);
    if (tn_dims_equal(shape, tn_shape(program->views[other]))) {
        *operand = program->views[other];
        *twin = twin_value(program, other);
        return;
    }
    for (int d = 0; d < shape.count; d++)
        shape.at[d] = draw(program, 3) ? shape.at[d] : 1;
    *operand = *twin = new_leaf(program, shape);
}

static tn_tensor *second_operand(tn_tensor *self, tn_tensor *other) {
    return tn_expand(other, tn_shape(self));
}

static void write_to(struct program *program, int to) {
    static const struct {
        tn_status (*in_place)(tn_tensor *, tn_tensor *);
        tn_tensor *(*twin)(tn_tensor *, tn_tensor *);
    } ops[] = {{tn_add_, tn_add}, {tn_sub_, tn_sub}, {tn_mul_, tn_mul}, {tn_copy_, second_operand}};
    tn_tensor *operand, *twin, *places = tn_flatten(program->places[to], 0, -1);
    choose_operand(program, to, &operand, &twin);
    int64_t op = draw(program, COUNT_OF(ops));
    ops[op].in_place(program->views[to], operand);
    tn_tensor *value = ops[op].twin(twin_value(program, to), twin);
    if (draw(program, 2)) {
        tn_sin_(program->views[to]);
        value = tn_sin(value);
    }
    tn_tensor *zeros = tn_zeros_like(program->flat);
    tn_tensor *written =
        tn_gt(tn_index_add(zeros, 0, places, tn_ones(tn_shape(places), TN_FLOAT64, test_device())), tn_int(0));
    program->flat = tn_where(written, tn_index_add(zeros, 0, places, tn_flatten(value, 0, -1)), program->flat);
}

/* Weights without a gradient save nothing that a later write could spoil. */
static void add_to_loss(struct program *program, int view) {
    tn_tensor *weights = test_uniform(TN_FLOAT64, tn_shape(program->views[view]), -1, 1);
    program->loss = tn_add(program->loss, tn_sum(tn_mul(program->views[view], weights)));
    program->twin_loss = tn_add(program->twin_loss, tn_sum(tn_mul(twin_value(program, view), weights)));
}

TEST_LOOP(writes_to_views_have_the_gradients_of_their_twins, 300) {
    struct program program = {.random = (uint64_t)_i, .leaves = tn_list_new(), .count = 1};
    tn_tensor *start = new_leaf(&program, TN_DIMS(2, 3, 4));
    /* Some bases begin without a history, and some are not contiguous. */
    program.views[0] = tn_clone(_i % 3 ? start : tn_detach(start));
    if (_i % 2)
        program.views[0] = tn_clone(tn_transpose(tn_contiguous(tn_transpose(program.views[0], 0, 2)), 0, 2));
    program.flat = tn_flatten(_i % 3 ? start : tn_detach(start), 0, -1);
    program.places[0] = tn_view(tn_arange(0, ELEMENTS, 1, TN_INT64, test_device()), tn_shape(start));
    program.loss = program.twin_loss = tn_sum(start);
    for (int step = 0; step < STEPS; step++) {
        void (*const actions[])(struct program *, int) = {add_view, add_view, write_to, write_to, add_to_loss};
        int64_t action = draw(&program, COUNT_OF(actions));
        actions[action](&program, (int)draw(&program, program.count));
    }
    for (int view = 0; view < program.count; view++)
        add_to_loss(&program, view);
    EXPECT_CLOSE(program.loss, program.twin_loss);
    tn_list *actual = tn_autograd_grad(TN_LIST(program.loss), program.leaves, NULL, NULL);
    tn_list *expected = tn_autograd_grad(TN_LIST(program.twin_loss), program.leaves, NULL, NULL);
    for (int i = 0; i < tn_list_size(program.leaves); i++)
        EXPECT_CLOSE(tn_list_get(actual, i), tn_list_get(expected, i));
}
