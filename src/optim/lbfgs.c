/* Limited-memory BFGS. It sees all the parameters as one vector of reals, and keeps its state with the first of them.
   A step writes to no tensor of the state, but makes a new state at its end, so a failure leaves the old one whole. */
#include "core/options.h"
#include "optim/line_search.h"
#include "optim/step.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

/* ---- The parameters as one vector ---- */

static tn_tensor *as_reals(tn_tensor *tensor) {
    return tn_dtype_is_complex(tn_tensor_dtype(tensor)) ? tn_view_as_real(tensor) : tensor;
}

/* Zeros, in float32 unless a parameter has double precision. */
static tn_tensor *zero_vector(tn_list *parameters) {
    tn_scope scope = tn_scope_begin();
    int64_t count = 0;
    tn_dtype dtype = TN_FLOAT32;
    for (int64_t i = 0; !pending_error() && i < tn_list_size(parameters); i++) {
        tn_tensor *reals = as_reals(tn_list_get(parameters, i));
        if (!tn_dtype_is_floating_point(tn_tensor_dtype(reals)))
            tn_error_set(TN_ERROR_DTYPE, "lbfgs: parameter %" PRId64 " is %s, and must be real or complex", i,
                         tn_dtype_name(tn_tensor_dtype(reals)));
        count += tn_numel(reals);
        dtype = tn_promote_types(dtype, tn_tensor_dtype(reals));
    }
    return tn_scope_end_with(scope, tn_zeros(TN_DIMS(count), dtype, tn_tensor_device(tn_list_get(parameters, 0))));
}

/* The stretch of the vector that stands for `values`. */
static tn_tensor *part_for(tn_tensor *values, tn_tensor *vector, int64_t offset) {
    return tn_view(tn_narrow(vector, 0, offset, tn_numel(values)), tn_shape(values));
}

enum transfer { READ_VALUES, READ_GRADS, WRITE_VALUES };

static void transfer(tn_list *parameters, tn_tensor *vector, enum transfer way) {
    tn_scope scope = tn_scope_begin();
    for (int64_t i = 0, offset = 0; !pending_error() && i < tn_list_size(parameters); i++) {
        tn_tensor *parameter = tn_list_get(parameters, i), *values = as_reals(parameter);
        tn_tensor *part = part_for(values, vector, offset);
        tn_tensor *grad = way == READ_GRADS ? complete_grad(parameter, i, 0) : NULL;
        if (way == WRITE_VALUES)
            tn_copy_(values, part);
        else if (way == READ_VALUES || grad)
            tn_copy_(part, grad ? as_reals(grad) : values);
        offset += tn_numel(values);
    }
    tn_scope_end(scope);
}

static tn_tensor *gather(tn_list *parameters, enum transfer way) {
    tn_tensor *vector = zero_vector(parameters);
    transfer(parameters, vector, way);
    return vector;
}

static double dot(tn_tensor *a, tn_tensor *b) {
    return tn_item(tn_dot(a, b));
}

static double largest_magnitude(tn_tensor *vector) {
    return tn_numel(vector) == 0 ? 0 : tn_item(tn_linalg_vector_norm(vector, INFINITY, TN_NO_DIMS, false));
}

/* ---- What is carried from one iteration to the next ---- */

/* The history has an item in each list for an iteration: its change of gradient, its move, and 1 / their product. */
enum { CHANGES, MOVES, INVERSES, HISTORY_LISTS };
static const char *const history_names[HISTORY_LISTS] = {"old_dirs", "old_stps", "ro"};

struct memory {
    int64_t evaluations, iterations;
    double length;               /* of the last step, in units of `direction` */
    double scale;                /* of the identity, as the first guess at the inverse Hessian */
    tn_tensor *direction, *grad; /* of the last iteration */
    tn_list *history[HISTORY_LISTS];
};

static tn_text history_name(int list, int64_t index) {
    tn_text name;
    snprintf(name.text, sizeof name.text, "%s.%" PRId64, history_names[list], index);
    return name;
}

static int64_t history_count(tn_list *state) {
    int64_t count = 0;
    while (tn_list_index(state, history_name(INVERSES, count).text) >= 0)
        count++;
    return count;
}

static void memory_write(const struct memory *memory, tn_list *state) {
    tn_list_append_named(state, "func_evals", integer_entry(memory->evaluations));
    tn_list_append_named(state, "n_iter", integer_entry(memory->iterations));
    tn_list_append_named(state, "t", real_entry(memory->length));
    tn_list_append_named(state, "H_diag", real_entry(memory->scale));
    tn_list_append_named(state, "d", memory->direction);
    tn_list_append_named(state, "prev_flat_grad", memory->grad);
    for (int list = 0; list < HISTORY_LISTS; list++)
        for (int64_t i = 0; i < tn_list_size(memory->history[list]); i++)
            tn_list_append_named(state, history_name(list, i).text, tn_list_get(memory->history[list], i));
}

/* The vectors come in `dtype`, in case a later parameter has changed its own. */
static struct memory memory_read(tn_list *state, tn_dtype dtype) {
    struct memory memory = {.evaluations = tn_item_int(tn_list_find(state, "func_evals")),
                            .iterations = tn_item_int(tn_list_find(state, "n_iter")),
                            .length = tn_item(tn_list_find(state, "t")),
                            .scale = tn_item(tn_list_find(state, "H_diag")),
                            .direction = tn_to_dtype(tn_list_find(state, "d"), dtype),
                            .grad = tn_to_dtype(tn_list_find(state, "prev_flat_grad"), dtype)};
    int64_t count = history_count(state);
    for (int list = 0; list < HISTORY_LISTS; list++) {
        memory.history[list] = tn_list_new();
        for (int64_t i = 0; i < count; i++) {
            tn_tensor *item = tn_list_find(state, history_name(list, i).text);
            tn_list_append(memory.history[list], list == INVERSES ? item : tn_to_dtype(item, dtype));
        }
    }
    return memory;
}

static void make_state(tn_list *state, const struct state_request *request) {
    const struct optimizer *optimizer = request->optimizer;
    if (handle_get(request->parameter, KIND_TENSOR, "lbfgs") != optimizer->parameters[0].tensor)
        return;
    tn_tensor *zeros = zero_vector(optimizer_parameters(optimizer, 0, optimizer->parameter_count));
    struct memory memory = {.scale = 1, .direction = zeros, .grad = tn_clone(zeros)};
    int64_t count = history_count(request->earlier);
    for (int list = 0; list < HISTORY_LISTS; list++) {
        memory.history[list] = tn_list_new();
        for (int64_t i = 0; i < count; i++)
            tn_list_append(memory.history[list], list == INVERSES ? real_entry(0) : tn_clone(zeros));
    }
    memory_write(&memory, state);
}

/* Adds the last iteration to the history, unless it found too little curvature. */
static void remember(struct memory *memory, tn_tensor *grad, int64_t history_size) {
    tn_tensor *change = tn_sub(grad, memory->grad), *move = tn_mul(memory->direction, tn_float(memory->length));
    double curvature = dot(change, move);
    if (!(curvature > 1e-10))
        return;
    tn_tensor *items[HISTORY_LISTS] = {change, move, real_entry(1 / curvature)};
    for (int list = 0; list < HISTORY_LISTS; list++) {
        while (!pending_error() && tn_list_size(memory->history[list]) >= history_size)
            tn_list_remove(memory->history[list], 0);
        tn_list_append(memory->history[list], items[list]);
    }
    memory->scale = curvature / dot(change, change);
}

/* -H * grad for the inverse Hessian H that the history implies, by the two-loop recursion. The host does not wait. */
static tn_tensor *choose_direction(const struct memory *memory, tn_tensor *grad) {
    tn_list *changes = memory->history[CHANGES], *moves = memory->history[MOVES], *inverses = memory->history[INVERSES];
    tn_list *weights = tn_list_new();
    tn_tensor *direction = tn_neg(grad);
    int64_t count = tn_list_size(inverses);
    for (int64_t i = count - 1; i >= 0; i--) {
        tn_tensor *weight = tn_mul(tn_dot(tn_list_get(moves, i), direction), tn_list_get(inverses, i));
        tn_addcmul_with_(direction, tn_list_get(changes, i), weight, tn_float(-1));
        tn_list_append(weights, weight);
    }
    tn_mul_(direction, tn_float(memory->scale));
    for (int64_t i = 0; i < count; i++) {
        tn_tensor *weight = tn_mul(tn_dot(tn_list_get(changes, i), direction), tn_list_get(inverses, i));
        tn_addcmul_(direction, tn_list_get(moves, i), tn_sub(tn_list_get(weights, count - 1 - i), weight));
    }
    return direction;
}

/* ---- A step ---- */

struct run {
    tn_lbfgs_options options;
    tn_list *parameters;
    tn_closure closure;
    void *data;
    struct memory memory;
    int64_t evaluations; /* in this step */
    double loss;
    tn_tensor *grad;
    tn_tensor *origin; /* the parameters at the start of this iteration */
};

static void move_by(const struct run *run, double length) {
    transfer(run->parameters, tn_add_with(run->origin, run->memory.direction, tn_float(length)), WRITE_VALUES);
}

static struct point evaluate(double length, void *data) {
    struct run *run = data;
    tn_scope scope = tn_scope_begin();
    move_by(run, length);
    double loss = tn_item(call_closure(run->closure, run->data));
    tn_tensor *grad = tn_scope_end_with(scope, gather(run->parameters, READ_GRADS));
    run->evaluations++;
    return (struct point){length, loss, dot(grad, run->memory.direction), grad};
}

/* Sets the direction, and the length of step to try. */
static void aim(struct run *run) {
    struct memory *memory = &run->memory;
    bool first = memory->iterations == 0;
    if (!first)
        remember(memory, run->grad, run->options.history_size);
    tn_assign(memory->direction, choose_direction(memory, run->grad));
    tn_assign(memory->grad, run->grad);
    memory->length = run->options.lr;
    if (first)
        memory->length *= fmin(1, 1 / tn_item(tn_linalg_vector_norm(run->grad, 1, TN_NO_DIMS, false)));
    memory->iterations++;
}

/* Returns whether another iteration is worth taking. The last one evaluates only what its line search needs. */
static bool iterate(struct run *run, bool last) {
    const tn_lbfgs_options *options = &run->options;
    struct memory *memory = &run->memory;
    aim(run);
    struct point from = {0, run->loss, dot(run->grad, memory->direction), run->grad}, to = from;
    if (from.slope > -options->tolerance_change)
        return false;
    run->origin = gather(run->parameters, READ_VALUES);
    double reach = largest_magnitude(memory->direction);
    if (options->line_search_fn == TN_LINE_SEARCH_STRONG_WOLFE) {
        struct line line = {evaluate, run, from, reach, options->max_eval - run->evaluations};
        to = strong_wolfe_search(line, memory->length);
        memory->length = to.length;
        move_by(run, to.length);
    } else if (last) {
        move_by(run, memory->length);
    } else {
        to = evaluate(memory->length, run);
    }
    run->loss = to.loss;
    tn_assign(run->grad, to.grad);
    return !(last || run->evaluations >= options->max_eval || largest_magnitude(run->grad) <= options->tolerance_grad ||
             reach * memory->length <= options->tolerance_change ||
             fabs(to.loss - from.loss) < options->tolerance_change);
}

/* Copies that would put the parameters back. They are ready beforehand, since what fails may be an allocation. */
static struct changes plan_return(tn_list *parameters, tn_tensor *vector) {
    struct changes copies = changes_begin();
    tn_scope scope = tn_scope_begin();
    for (int64_t i = 0, offset = 0; !pending_error() && i < tn_list_size(parameters); i++) {
        tn_tensor *values = as_reals(tn_list_get(parameters, i));
        changes_copy(&copies, values, part_for(values, vector, offset));
        offset += tn_numel(values);
    }
    tn_scope_end(scope);
    context_reserve(0);
    return copies;
}

static void put_back(const struct changes *copies) {
    tn_saved_error error;
    tn_error_take(&error);
    copy_each(copies->targets, copies->values);
    tn_error_restore(&error);
}

static tn_tensor *minimize(struct optimizer *optimizer, tn_closure closure, void *data) {
    const struct group *group = &optimizer->groups[0];
    struct run run = {.options = *(const tn_lbfgs_options *)group->options, .closure = closure, .data = data};
    run.parameters = optimizer_parameters(optimizer, 0, optimizer->parameter_count);
    tn_tensor *start = gather(run.parameters, READ_VALUES);
    tn_list *state = state_of(optimizer, group, &optimizer->parameters[0], tn_list_get(run.parameters, 0));
    run.memory = memory_read(state, tn_tensor_dtype(start));
    struct changes way_back = plan_return(run.parameters, start);
    if (pending_error())
        return NULL;

    tn_scope whole = tn_scope_begin();
    tn_tensor *first_loss = call_closure(closure, data);
    run.loss = tn_item(first_loss);
    run.grad = gather(run.parameters, READ_GRADS);
    run.evaluations = 1;
    bool promising = !(largest_magnitude(run.grad) <= run.options.tolerance_grad);
    for (int64_t i = 1; promising && i <= run.options.max_iter && !pending_error(); i++) {
        tn_scope scope = tn_scope_begin();
        promising = iterate(&run, i == run.options.max_iter);
        tn_scope_end(scope);
    }

    run.memory.evaluations += run.evaluations;
    state = tn_list_new();
    memory_write(&run.memory, state);
    state_keep(optimizer->method, group, &optimizer->parameters[0], state);
    first_loss = tn_scope_end_with(whole, first_loss);
    if (pending_error())
        put_back(&way_back);
    return first_loss;
}

/* ---- Making one ---- */

/* A double holds every whole number up to here. */
static const struct range counts = {0, 0x1p53, "from 0 to 2^53", false};
static const struct range sizes = {1, 0x1p53, "from 1 to 2^53", false};
static const struct range searches = {TN_LINE_SEARCH_NONE, TN_LINE_SEARCH_STRONG_WOLFE, "a tn_line_search", false};

static const tn_lbfgs_options defaults = {.size = sizeof defaults,
                                          .lr = 1,
                                          .max_iter = 20,
                                          .max_eval = TN_NONE,
                                          .tolerance_grad = 1e-7,
                                          .tolerance_change = 1e-9,
                                          .history_size = 100};

static const struct option table[] = {
    OPTION(lbfgs, lr, not_negative),
    OPTION(lbfgs, max_iter, counts),
    OPTION(lbfgs, max_eval, counts),
    OPTION(lbfgs, tolerance_grad, any_finite),
    OPTION(lbfgs, tolerance_change, any_finite),
    OPTION(lbfgs, history_size, sizes),
    OPTION(lbfgs, line_search_fn, searches),
};

static const struct method lbfgs = {
    .name = "lbfgs",
    .options = OPTION_TABLE(table, defaults),
    .one_group = true,
    .make_state = make_state,
    .minimize = minimize,
};

void tn_lbfgs_options_init(tn_lbfgs_options *options, size_t size) {
    optimizer_write_defaults(&lbfgs, options, size);
}

tn_optimizer *tn_lbfgs(tn_list *parameters, const tn_lbfgs_options *given) {
    tn_lbfgs_options options = defaults;
    options_read(&options, sizeof options, given, lbfgs.name);
    options.size = sizeof options;
    if (options.max_eval == TN_NONE)
        options.max_eval = (int64_t)fmax(0, fmin((double)options.max_iter * 5 / 4, counts.greatest));
    return optimizer_new(&lbfgs, parameters, &options);
}
