/* A stack of recurrent layers: the check of its parameters, and how it runs on any device. */
#include "ops/recurrent/recurrent.h"

/* Those of one direction of one layer. The biases and the projection may be NULL. */
struct weights {
    tn_tensor *input, *hidden, *input_bias, *hidden_bias, *projection;
};

static int64_t params_before_projection(const struct stack *stack) {
    return stack->has_biases ? 4 : 2;
}

static int64_t params_per_direction(const struct stack *stack) {
    return tn_list_size(stack->params) / stack->layers / stack->directions;
}

static bool is_projected(const struct stack *stack) {
    return params_per_direction(stack) > params_before_projection(stack);
}

/* `position` counts the directions of all layers. */
static struct weights weights_at(const struct stack *stack, int64_t position) {
    int64_t count = params_per_direction(stack), first = position * count;
    return (struct weights){
        tn_list_get(stack->params, first),
        tn_list_get(stack->params, first + 1),
        stack->has_biases ? tn_list_get(stack->params, first + 2) : NULL,
        stack->has_biases ? tn_list_get(stack->params, first + 3) : NULL,
        is_projected(stack) ? tn_list_get(stack->params, first + count - 1) : NULL,
    };
}

/* ---- Checks ---- */

static bool check_params_count(const tn_op_call *call, const struct stack *stack) {
    if (stack->layers < 1) {
        tn_call_fail(call, TN_ERROR_ARGUMENT, "`num_layers` must be positive, but is %lld", (long long)stack->layers);
        return false;
    }
    int64_t count = tn_list_size(stack->params), each = params_per_direction(stack);
    int64_t least = params_before_projection(stack), most = least + (stack->cell == CELL_LSTM);
    if (each < least || each > most || each * stack->layers * stack->directions != count)
        tn_call_fail(call, TN_ERROR_ARGUMENT,
                     "expected %lld parameters%s for each of %lld layers and %lld directions, but got %lld in all",
                     (long long)least, most > least ? ", and perhaps a projection," : "", (long long)stack->layers,
                     (long long)stack->directions, (long long)count);
    return !tn_error();
}

/* The sizes that the first states imply. */
struct sizes {
    int64_t units, width, gates, outputs;
};

static bool check_states(const tn_op_call *call, const struct stack *stack, struct sizes *sizes) {
    tn_dims hidden = tn_shape(stack->hx), cell = stack->cx ? tn_shape(stack->cx) : hidden;
    bool fits = hidden.count == 3 && cell.count == 3;
    sizes->width = fits ? hidden.at[2] : 0;
    sizes->units = fits && is_projected(stack) ? cell.at[2] : sizes->width;
    if (!fits || __builtin_mul_overflow(gate_count(stack->cell), sizes->units, &sizes->gates) ||
        __builtin_mul_overflow(stack->directions, sizes->width, &sizes->outputs)) {
        tn_call_fail(call, TN_ERROR_SHAPE, "expected states of [layers * directions, batch, hidden], but got %s",
                     tn_dims_text(hidden.count == 3 ? cell : hidden).text);
        return false;
    }
    int64_t count = stack->layers * stack->directions;
    tn_dtype dtype = tn_tensor_dtype(stack->input);
    return check_tensor(call, stack->hx, "hx", TN_DIMS(count, hidden.at[1], sizes->width), dtype) &&
           check_tensor(call, stack->cx, "cx", TN_DIMS(count, hidden.at[1], sizes->units), dtype);
}

static bool check_weights(const tn_op_call *call, const struct stack *stack, int64_t position, struct sizes sizes) {
    int64_t layer = position / stack->directions, features = layer == 0 ? tn_size(stack->input, 1) : sizes.outputs;
    struct weights weights = weights_at(stack, position);
    const struct {
        tn_tensor *tensor;
        const char *stem;
        tn_dims shape;
    } expected[] = {
        {weights.input, "weight_ih", TN_DIMS(sizes.gates, features)},
        {weights.hidden, "weight_hh", TN_DIMS(sizes.gates, sizes.width)},
        {weights.input_bias, "bias_ih", TN_DIMS(sizes.gates)},
        {weights.hidden_bias, "bias_hh", TN_DIMS(sizes.gates)},
        {weights.projection, "weight_hr", TN_DIMS(sizes.width, sizes.units)},
    };
    for (size_t i = 0; i < sizeof expected / sizeof *expected; i++) {
        char name[48];
        snprintf(name, sizeof name, "%s_l%lld%s", expected[i].stem, (long long)layer,
                 position % stack->directions ? "_reverse" : "");
        if (!check_tensor(call, expected[i].tensor, name, expected[i].shape, tn_tensor_dtype(stack->input)))
            return false;
    }
    return true;
}

bool check_stack(const tn_op_call *call, const struct stack *stack) {
    struct sizes sizes;
    struct schedule schedule;
    if (tn_error() || !check_dtype(call, tn_tensor_dtype(stack->input), stack->cell == CELL_RELU ? REALS : INEXACT))
        return false;
    if (tn_dim(stack->input) != 2)
        tn_call_fail(call, TN_ERROR_SHAPE, "expected data of [rows, features], but got %s",
                     tn_dims_text(tn_shape(stack->input)).text);
    if (tn_error() || !check_params_count(call, stack) || !check_states(call, stack, &sizes) ||
        !read_schedule(call, stack->batch_sizes, tn_size(stack->input, 0), tn_size(stack->hx, 1), &schedule))
        return false;
    for (int64_t position = 0; position < stack->layers * stack->directions; position++)
        if (!check_weights(call, stack, position, sizes))
            return false;
    return true;
}

/* ---- Running ---- */

bool stack_is_recorded(const struct stack *stack) {
    bool any = tn_needs_derivative(stack->input) || tn_needs_derivative(stack->hx) || tn_needs_derivative(stack->cx);
    for (int64_t i = 0; i < tn_list_size(stack->params) && !any; i++)
        any = tn_needs_derivative(tn_list_get(stack->params, i));
    return any;
}

/* NULL if the list holds NULLs. */
static tn_tensor *joined(tn_list *parts, int64_t dim) {
    tn_tensor *first = tn_list_get(parts, 0);
    return first && tn_list_size(parts) > 1 ? tn_cat(parts, dim) : first;
}

static tn_tensor *state_of(tn_tensor *states, int64_t direction) {
    return states ? widened(tn_select(states, 0, direction)) : NULL;
}

static struct stack_results run_direction(const struct stack *layer, int64_t direction) {
    struct weights weights = weights_at(layer, direction);
    tn_tensor *input_bias = widened(weights.input_bias), *hidden_bias = widened(weights.hidden_bias);
    /* Only a GRU tells its biases apart. As one, they cost one sum in the backward pass instead of two. */
    if (hidden_bias && layer->cell != CELL_GRU) {
        input_bias = tn_add(input_bias, hidden_bias);
        hidden_bias = NULL;
    }
    /* The gradient of tn_linear's weight would read the gates by columns, and they are wider than the input. */
    tn_tensor *gates = CALL(product_op, TENSOR(layer->input), TENSOR(tn_t(widened(weights.input))), TENSOR(input_bias));
    tn_tensor *output, *hy, *cy;
    call_for_tensors(&recurrence_op,
                     TN_ARGS(TENSOR(gates), TENSOR(layer->batch_sizes), TENSOR(state_of(layer->hx, direction)),
                             TENSOR(state_of(layer->cx, direction)), TENSOR(widened(weights.hidden)),
                             TENSOR(widened(weights.projection)), STRING(cell_names[layer->cell]), BOOL(direction == 1),
                             TENSOR(hidden_bias), BOOL(stack_is_recorded(layer))),
                     (tn_tensor * *const[]){&output, &hy, &cy}, 3);
    tn_free(gates);
    return (struct stack_results){output, hy, cy};
}

/* The input is in its compute_dtype already, and so are the results. */
static struct stack_results run_layer(const struct stack *layer) {
    tn_list *outputs = tn_list_new(), *hy = tn_list_new(), *cy = tn_list_new();
    for (int64_t direction = 0; direction < layer->directions && !tn_error(); direction++) {
        struct stack_results results = run_direction(layer, direction);
        tn_list_append(outputs, results.output);
        tn_list_append(hy, results.hy);
        tn_list_append(cy, results.cy);
    }
    return (struct stack_results){joined(outputs, 1), tn_stack(hy, 0), layer->cx ? tn_stack(cy, 0) : NULL};
}

static struct stack one_layer(const struct stack *stack, int64_t index, tn_tensor *input) {
    int64_t directions = stack->directions, count = params_per_direction(stack) * directions;
    struct stack layer = *stack;
    layer.layers = 1;
    layer.input = input;
    layer.hx = tn_narrow(stack->hx, 0, index * directions, directions);
    layer.cx = stack->cx ? tn_narrow(stack->cx, 0, index * directions, directions) : NULL;
    layer.params = tn_list_new();
    for (int64_t i = 0; i < count; i++)
        tn_list_append(layer.params, tn_list_get(stack->params, index * count + i));
    return layer;
}

struct stack_results run_each_layer(const struct stack *stack, stack_function run, double dropout) {
    tn_tensor *sequence = tn_ref(stack->input);
    tn_list *hy = tn_list_new(), *cy = tn_list_new();
    for (int64_t index = 0; index < stack->layers && !tn_error(); index++) {
        tn_scope scope = tn_scope_begin();
        struct stack layer = one_layer(stack, index, tn_dropout(sequence, dropout, index > 0));
        struct stack_results results = tn_error() ? (struct stack_results){0} : run(&layer);
        tn_assign(sequence, results.output);
        tn_list_append(hy, results.hy);
        tn_list_append(cy, results.cy);
        tn_scope_end(scope);
    }
    return (struct stack_results){sequence, joined(hy, 0), joined(cy, 0)};
}

struct stack_results run_portably(const struct stack *stack) {
    tn_dtype dtype = tn_tensor_dtype(stack->input);
    struct stack wide = *stack;
    wide.input = widened(stack->input);
    struct stack_results results = run_each_layer(&wide, run_layer, 0);
    return (struct stack_results){tn_to_dtype(results.output, dtype), tn_to_dtype(results.hy, dtype),
                                  results.cy ? tn_to_dtype(results.cy, dtype) : NULL};
}
