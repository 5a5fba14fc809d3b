/* Checks a sample's derivatives.

   In double precision on the CPU, the first and second are compared with central differences along a random direction
   for each input. The gradients in every other dtype, layout and device are then compared with those. */
#include "ops/table/model.h"
#include "ops/table/trial.h"

#define STEP 1e-6
#define DIFFERENCE_TOLERANCE 1e-7
/* A gradient is a chain of several ops, each of which rounds. */
#define ROUNDINGS 2

/* The op, or its gradient, as a function of a list: the sample's inputs, and for the gradient the weights too. */
struct function {
    const struct trial *trial;
    tn_dtype dtype;
    tn_device device;
    bool is_gradient, in_place;
};

static int64_t input_count(const struct trial *trial) {
    return tn_list_size(trial->sample.inputs.list);
}

static bool is_variable(const struct trial *trial, int64_t index) {
    return index >= input_count(trial) || trial->sample.inputs.at[index].variable;
}

static bool has_variable(const struct trial *trial) {
    for (int64_t i = 0; i < input_count(trial); i++)
        if (is_variable(trial, i))
            return true;
    return false;
}

/* ---- Lists ---- */

static tn_list *slice_of(tn_list *list, int64_t begin, int64_t end) {
    tn_list *slice = tn_list_new();
    for (int64_t i = begin; i < end; i++)
        tn_list_append(slice, tn_list_get(list, i));
    return slice;
}

static tn_list *joined(tn_list *first, tn_list *second) {
    tn_list *both = slice_of(first, 0, tn_list_size(first));
    for (int64_t i = 0; i < tn_list_size(second); i++)
        tn_list_append(both, tn_list_get(second, i));
    return both;
}

static tn_list *random_weights(tn_list *like) {
    tn_list *weights = tn_list_new();
    for (int64_t i = 0; i < tn_list_size(like); i++) {
        tn_tensor *item = tn_list_get(like, i);
        tn_list_append(weights, random_tensor(tn_shape(item), tn_tensor_dtype(item), false));
    }
    return weights;
}

/* Fresh leaves. All the variables require a gradient, or if `only` is not negative just that one. */
static tn_list *leaves_of(const struct trial *trial, tn_list *point, int64_t only) {
    tn_list *leaves = tn_list_new();
    for (int64_t i = 0; i < tn_list_size(point); i++) {
        tn_tensor *leaf = tn_detach(tn_list_get(point, i));
        tn_list_append(leaves, is_variable(trial, i) && (only < 0 || only == i) ? test_leaf(leaf) : leaf);
    }
    return leaves;
}

/* ---- Evaluating and differentiating ---- */

/* The gradient of sum(weights * outputs) for each leaf, with zeros for one that has none. */
static tn_list *gradients_of(const struct trial *trial, tn_list *outputs, tn_list *weights, tn_list *leaves,
                             bool create_graph) {
    tn_list *roots = tn_list_new(), *seeds = tn_list_new(), *wanted = tn_list_new(), *gradients = tn_list_new();
    for (int64_t i = 0; i < tn_list_size(outputs); i++) {
        tn_tensor *output = tn_list_get(outputs, i);
        if (tn_requires_grad(output)) {
            tn_list_append(roots, output);
            tn_list_append(seeds, tn_to(tn_list_get(weights, i), tn_tensor_device(output), tn_tensor_dtype(output),
                                        false, TN_PRESERVE_FORMAT));
        }
    }
    for (int64_t i = 0; i < tn_list_size(leaves); i++)
        if (tn_requires_grad(tn_list_get(leaves, i)))
            tn_list_append(wanted, tn_list_get(leaves, i));
    tn_backward_options options = tn_backward_defaults();
    options.create_graph = create_graph;
    options.allow_unused = true;
    forbid_waiting(!(trial->row->flags & READS_VALUES));
    tn_list *found = tn_list_size(roots) > 0 ? tn_autograd_grad(roots, wanted, seeds, &options) : NULL;
    forbid_waiting(false);
    for (int64_t i = 0, next = 0; i < tn_list_size(leaves); i++) {
        tn_tensor *leaf = tn_list_get(leaves, i);
        tn_tensor *gradient = found && tn_requires_grad(leaf) ? tn_list_get(found, next++) : NULL;
        tn_list_append(gradients, gradient ? gradient : tn_zeros_like(leaf));
    }
    return gradients;
}

static tn_list *evaluate(struct function function, tn_list *leaves) {
    const struct trial *trial = function.trial;
    tn_list *inputs = slice_of(leaves, 0, input_count(trial)), *arguments = slice_of(leaves, 0, input_count(trial));
    for (int64_t i = 0; i < input_count(trial) && (function.in_place || trial_writes(trial)); i++)
        tn_list_set(arguments, i, tn_clone(tn_list_get(inputs, i)));
    tn_list *outputs = function.in_place ? TN_LIST(call_in_place(trial, arguments))
                                         : trial_call(trial, arguments, function.dtype, function.device);
    trial_expect(trial, NULL);
    if (trial->row->flags & ONE_GRADIENT)
        outputs = slice_of(outputs, 0, 1);
    if (!function.is_gradient)
        return outputs;
    return gradients_of(trial, outputs, slice_of(leaves, input_count(trial), tn_list_size(leaves)), inputs, true);
}

static tn_list *differentiate(struct function function, tn_list *point, tn_list *weights, int64_t only) {
    tn_list *leaves = leaves_of(function.trial, point, only);
    tn_list *gradients = gradients_of(function.trial, evaluate(function, leaves), weights, leaves, false);
    trial_expect(function.trial, NULL);
    return gradients;
}

/* ---- Finite differences ---- */

struct total {
    double value, magnitude;
};

static void add_inner_product(struct total *total, tn_tensor *left, tn_tensor *right) {
    struct array a = array_of(left), b = array_of(right);
    for (int64_t i = 0; i < a.count; i++) {
        total->value += creal(conj(a.at[i]) * b.at[i]);
        total->magnitude += fabs(a.at[i] * b.at[i]);
    }
}

static struct total weighted_sum_at(struct function function, tn_list *point, tn_list *weights, int64_t moved,
                                    tn_tensor *direction, double step) {
    tn_scope scope = tn_scope_begin();
    tn_list *nearby = slice_of(point, 0, tn_list_size(point));
    tn_list_set(nearby, moved, tn_add_with(tn_list_get(point, moved), direction, tn_float(step)));
    tn_list *outputs = evaluate(function, leaves_of(function.trial, nearby, -1));
    struct total total = {0, 0};
    for (int64_t i = 0; i < tn_list_size(outputs); i++)
        if (dtype_in(tn_tensor_dtype(tn_list_get(outputs, i)), INEXACT))
            add_inner_product(&total, tn_list_get(weights, i), tn_list_get(outputs, i));
    tn_scope_end(scope);
    return total;
}

static void compare_with_differences(struct function function, tn_list *point, tn_list *weights) {
    tn_list *gradients = differentiate(function, point, weights, -1), *directions = random_weights(point);
    for (int64_t i = 0; i < tn_list_size(point); i++) {
        tn_tensor *direction = tn_list_get(directions, i);
        if (!is_variable(function.trial, i))
            continue;
        struct total slope = {0, 0};
        add_inner_product(&slope, tn_list_get(gradients, i), direction);
        struct total above = weighted_sum_at(function, point, weights, i, direction, STEP);
        struct total below = weighted_sum_at(function, point, weights, i, direction, -STEP);
        double difference = (above.value - below.value) / (2 * STEP);
        char problem[160];
        snprintf(problem, sizeof problem, "tensor %d has slope %.12g, but differences give %.12g", (int)i, slope.value,
                 difference);
        bool agree = fabs(slope.value - difference) <= DIFFERENCE_TOLERANCE * (1 + slope.magnitude + above.magnitude);
        trial_expect(function.trial, agree ? NULL : problem);
    }
}

/* The least precise dtype among the inexact tensors decides. */
static double tolerance_of(tn_list *tensors) {
    double tolerance = 0;
    for (int64_t i = 0; i < tn_list_size(tensors); i++)
        tolerance = fmax(tolerance, test_tolerance(tn_tensor_dtype(tn_list_get(tensors, i))));
    return tolerance;
}

/* Only the inexact ones can be variables. */
static tn_list *inexact_weights(tn_list *outputs, tn_dtype wide) {
    tn_list *weights = random_weights(outputs);
    for (int64_t i = 0; i < tn_list_size(weights); i++)
        if (!dtype_in(tn_tensor_dtype(tn_list_get(weights, i)), INEXACT))
            tn_list_set(weights, i, tn_to_dtype(tn_list_get(weights, i), wide));
    return weights;
}

/* The largest magnitude in any of the tensors, and at least 1; or NaN, if they hold one. */
static double largest_in(tn_list *tensors) {
    double largest = 1;
    for (int64_t item = 0; item < tn_list_size(tensors); item++) {
        struct array values = array_of(tn_list_get(tensors, item));
        for (int64_t i = 0; i < values.count && !isnan(largest); i++)
            largest = fabs(values.at[i]) <= largest ? largest : fabs(values.at[i]);
    }
    return largest;
}

void check_derivatives(struct trial *trial) {
    struct function op = {.trial = trial, .dtype = trial->sample.dtype, .device = tn_cpu()}, gradient = op;
    if (!has_variable(trial) || trial->row->flags & (NO_DERIVATIVE | CUTS_GRADIENT | UNINITIALISED))
        return;
    trial->stage = "first derivative";
    tn_list *point = trial_inputs(trial, tn_cpu());
    tn_list *outputs = evaluate(op, point), *weights = inexact_weights(outputs, op.dtype);
    /* The mean of nothing is NaN, and has no slope. */
    if (isnan(largest_in(outputs)) || tolerance_of(joined(point, weights)) > test_tolerance(TN_FLOAT64))
        return;
    compare_with_differences(op, point, weights);
    trial->stage = "second derivative";
    gradient.is_gradient = true;
    if (trial->row->flags & FIRST_ORDER) {
        tn_list *leaves = leaves_of(trial, joined(point, weights), -1);
        gradients_of(trial, evaluate(gradient, leaves), random_weights(point), leaves, false);
        trial_expect(trial, test_take_error(TN_ERROR_AUTOGRAD, "has no derivative"));
    } else {
        compare_with_differences(gradient, joined(point, weights), random_weights(point));
    }
    trial->derivative_checks++;
}

/* ---- Gradients against gradients ---- */

/* The terms of a gradient can cancel, so its error is measured against the largest element of any. */
static void compare_gradient(const struct trial *trial, tn_list *actual, tn_list *expected, int64_t index,
                             double tolerance) {
    tn_tensor *scale = tn_full(TN_DIMS(1), tn_float(1 / fmax(1, largest_in(expected))), TN_COMPLEX128, tn_cpu());
    tn_tensor *scaled = tn_mul(tn_to_device(tn_list_get(actual, index), tn_cpu()), scale);
    trial_expect(trial,
                 test_compare_values(scaled, tn_mul(tn_list_get(expected, index), scale), ROUNDINGS * tolerance));
}

static void compare_gradients(const struct trial *trial, tn_list *actual, tn_list *expected, double tolerance) {
    for (int64_t i = 0; i < tn_list_size(actual); i++)
        if (is_variable(trial, i))
            compare_gradient(trial, actual, expected, i, tolerance);
}

static void expect_like_inputs(const struct trial *trial, tn_list *gradients, tn_list *inputs) {
    for (int64_t i = 0; i < tn_list_size(inputs); i++) {
        tn_tensor *gradient = tn_list_get(gradients, i), *input = tn_list_get(inputs, i);
        bool alike = tn_tensor_dtype(gradient) == tn_tensor_dtype(input) &&
                     tn_device_equal(tn_tensor_device(gradient), tn_tensor_device(input));
        trial_expect(trial, test_compare_dims(tn_shape(gradient), tn_shape(input)));
        trial_expect(trial, alike ? NULL : "a gradient differs from its input in dtype or device");
    }
}

static void check_no_gradient(struct trial *trial, struct function op) {
    tn_list *leaves = leaves_of(trial, trial_inputs(trial, op.device), -1);
    tn_list *outputs = trial_call(trial, leaves, op.dtype, op.device);
    if (trial->row->flags & CUTS_GRADIENT) {
        trial_expect(trial, tn_requires_grad(tn_list_get(outputs, 0)) ? "the result requires a gradient" : NULL);
        return;
    }
    if (outputs)
        gradients_of(trial, outputs, random_weights(outputs), leaves, false);
    trial_expect(trial, test_take_error(TN_ERROR_AUTOGRAD, ""));
}

/* The ways to reach a gradient that do not depend on the dtype. */
static void check_other_routes(struct trial *trial, struct function op, tn_list *weights, tn_list *expected,
                               double tolerance) {
    tn_list *point = trial_inputs(trial, op.device);
    trial->stage = "gradient of one input alone";
    for (int64_t i = 0; i < input_count(trial) && input_count(trial) > 1; i++)
        if (is_variable(trial, i))
            compare_gradient(trial, differentiate(op, point, weights, i), expected, i, tolerance);

    trial->stage = "gradient in place";
    struct function in_place = op;
    in_place.in_place = true;
    if (fits_in_place(trial, weights) && tn_op_result_count(trial->op) == 1)
        compare_gradients(trial, differentiate(in_place, point, weights, -1), expected, tolerance);

    trial->stage = "recorded gradient";
    tn_list *leaves = leaves_of(trial, point, -1);
    compare_gradients(trial, gradients_of(trial, evaluate(op, leaves), weights, leaves, true), expected, tolerance);

    if (trial->row->flags & READS_VALUES)
        return;
    trial->stage = "gradient on meta";
    struct function on_meta = {.trial = trial, .dtype = op.dtype, .device = tn_meta()};
    tn_list *shapes = trial_inputs(trial, tn_meta());
    expect_like_inputs(trial, differentiate(on_meta, shapes, weights, -1), shapes);
}

static void check_second_on_device(struct trial *trial, tn_list *weights, double tolerance) {
    trial->stage = "second derivative against the CPU";
    struct function on_cpu = {.trial = trial, .dtype = trial->sample.dtype, .device = tn_cpu(), .is_gradient = true};
    struct function on_device = on_cpu;
    on_device.device = test_device();
    tn_list *point = trial_inputs(trial, tn_cpu()), *outer = random_weights(point);
    tn_list *inputs = trial_inputs(trial, test_device());
    for (int64_t i = 0; i < tn_list_size(weights); i++)
        tn_list_append(inputs, tn_to_device(tn_list_get(weights, i), test_device()));
    tn_list *actual = differentiate(on_device, inputs, outer, -1);
    compare_gradients(trial, actual, differentiate(on_cpu, joined(point, weights), outer, -1), tolerance);
}

void check_gradients(struct trial *trial) {
    struct function op = {.trial = trial, .dtype = trial->sample.dtype, .device = test_device()};
    if (!has_variable(trial) || trial->row->flags & UNINITIALISED)
        return;
    trial->stage = "gradient";
    if (trial->row->flags & (NO_DERIVATIVE | CUTS_GRADIENT)) {
        check_no_gradient(trial, op);
        return;
    }
    struct function on_cpu = {.trial = trial, .dtype = op.dtype, .device = tn_cpu()}, wide = on_cpu;
    tn_list *point = trial_inputs(trial, tn_cpu()), *inputs = trial_inputs(trial, op.device);
    tn_list *weights = inexact_weights(evaluate(on_cpu, point), TN_FLOAT64);
    double tolerance = tolerance_of(joined(point, weights));
    wide.dtype = trial_wide_dtype(trial);
    tn_list *expected = trial->row->flags & RANDOM ? differentiate(on_cpu, point, weights, -1)
                                                   : differentiate(wide, trial_widen(trial, point), weights, -1);
    for (int64_t i = 0; i < tn_list_size(weights); i++)
        tn_list_set(weights, i, lay_out(tn_list_get(weights, i), trial->layout, tn_cpu()));
    tn_list *actual = differentiate(op, inputs, weights, -1);
    expect_like_inputs(trial, actual, inputs);
    compare_gradients(trial, actual, expected, tolerance);
    if (op.dtype != wide.dtype)
        return;
    check_other_routes(trial, op, weights, expected, tolerance);
    if (op.device.type != TN_DEVICE_CPU && trial->layout == PLAIN && !(trial->row->flags & FIRST_ORDER))
        check_second_on_device(trial, weights, tolerance);
}
