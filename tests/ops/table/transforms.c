/* Checks a sample under the transforms: forward mode against reverse mode, and vmap against a loop, both for the op
   and for its gradient. */
#include "ops/table/model.h"
#include "ops/table/trial.h"

#include <string.h>

enum { SAMPLES = 2, ALL_INPUTS = -1 };

static int64_t input_count(const struct trial *trial) {
    return tn_list_size(trial->sample.inputs.list);
}

static bool is_variable(const struct trial *trial, int64_t index) {
    return trial->sample.inputs.at[index].variable;
}

static bool is_inexact(tn_tensor *tensor) {
    return dtype_in(tn_tensor_dtype(tensor), INEXACT);
}

static tn_tensor *random_like(tn_tensor *like) {
    return tn_to_device(random_tensor(tn_shape(like), tn_tensor_dtype(like), false), tn_tensor_device(like));
}

/* ---- The op and its gradient, as functions ---- */

static tn_list *call_op(tn_list *inputs, void *data) {
    const struct trial *trial = data;
    tn_list *arguments = trial_writes(trial) ? tn_list_clone(inputs) : inputs;
    tn_list *outputs = trial_call(trial, arguments, trial->sample.dtype, test_device());
    return outputs && trial->row->flags & ONE_GRADIENT ? TN_LIST(tn_list_get(outputs, 0)) : outputs;
}

struct weighted {
    const struct trial *trial;
    tn_list *weights; /* one for each output; NULL for those that have no gradient */
    tn_list *inputs;  /* while it is being called */
};

static tn_list *call_on_variables(tn_list *variables, void *data) {
    const struct weighted *weighted = data;
    tn_list *inputs = tn_list_copy(weighted->inputs);
    for (int64_t i = 0; i < tn_list_size(inputs); i++)
        if (is_variable(weighted->trial, i))
            tn_list_set(inputs, i, tn_list_get(variables, i));
    return call_op(inputs, (void *)weighted->trial);
}

static tn_list *call_gradient(tn_list *inputs, void *data) {
    struct weighted weighted = *(struct weighted *)data;
    weighted.inputs = inputs;
    tn_list *variables = tn_list_new();
    for (int64_t i = 0; i < tn_list_size(inputs); i++)
        tn_list_append(variables, is_variable(weighted.trial, i) ? tn_list_get(inputs, i) : NULL);
    tn_func *pullback = tn_func_vjp(tn_func_new(call_on_variables, &weighted, NULL), variables, NULL);
    return tn_func_call(pullback, weighted.weights);
}

/* ---- Forward mode ---- */

static void add_inner_product(double *sum, double *magnitude, tn_tensor *left, tn_tensor *right) {
    struct array a = array_of(left), b = array_of(right);
    for (int64_t i = 0; i < a.count; i++) {
        *sum += creal(conj(a.at[i]) * b.at[i]);
        *magnitude += fabs(a.at[i] * b.at[i]);
    }
}

/* Gradients by the tape alone, with no transform. */
static tn_list *tape_gradients(const struct trial *trial, tn_list *inputs, tn_list *weights) {
    tn_list *leaves = tn_list_new(), *roots = tn_list_new(), *seeds = tn_list_new(), *gradients = tn_list_new();
    for (int64_t i = 0; i < input_count(trial); i++) {
        tn_tensor *leaf = tn_detach(tn_list_get(inputs, i));
        tn_list_append(leaves, is_variable(trial, i) ? test_leaf(leaf) : leaf);
    }
    tn_list *outputs = call_op(leaves, (void *)trial);
    for (int64_t i = 0; i < tn_list_size(outputs); i++) {
        if (tn_requires_grad(tn_list_get(outputs, i))) {
            tn_list_append(roots, tn_list_get(outputs, i));
            tn_list_append(seeds, tn_list_get(weights, i));
        }
    }
    if (tn_list_size(roots) > 0)
        tn_backward_with(roots, seeds, NULL);
    for (int64_t i = 0; i < input_count(trial); i++)
        tn_list_append(gradients, tn_grad(tn_list_get(leaves, i)));
    return gradients;
}

/* <weights, J t> must equal <J^H weights, t>. */
static void check_forward_mode(struct trial *trial, tn_list *inputs, tn_list *weights, tn_list *gradients, int64_t only,
                               double tolerance) {
    tn_list *tangents = tn_list_new();
    for (int64_t i = 0; i < input_count(trial); i++) {
        bool moves = is_variable(trial, i) && (only == ALL_INPUTS || only == i);
        tn_list_append(tangents, moves ? random_like(tn_list_get(inputs, i)) : NULL);
    }
    tn_list *changes = tn_func_jvp(tn_func_new(call_op, trial, NULL), inputs, tangents, NULL);
    if (trial->row->flags & (FIRST_ORDER | REVERSE_ONLY) && tn_error()) {
        trial_expect(trial, test_take_error(TN_ERROR_AUTOGRAD, "has no derivative"));
        return;
    }
    trial_expect(trial, NULL);
    double forward = 0, reverse = 0, magnitude = 1;
    for (int64_t i = 0; i < tn_list_size(weights); i++)
        if (tn_list_get(weights, i))
            add_inner_product(&forward, &magnitude, tn_list_get(weights, i), tn_list_get(changes, i));
    for (int64_t i = 0; i < input_count(trial); i++)
        if (tn_list_get(tangents, i) && tn_list_get(gradients, i))
            add_inner_product(&reverse, &magnitude, tn_list_get(gradients, i), tn_list_get(tangents, i));
    char problem[120];
    snprintf(problem, sizeof problem, "the slope is %.14g, but in reverse mode %.14g", forward, reverse);
    trial_expect(trial, !isfinite(reverse) || fabs(forward - reverse) <= tolerance * magnitude ? NULL : problem);
}

/* ---- vmap ---- */

/* Another sample that is as valid as the first. Given values, such as indices, have to stay. */
static tn_tensor *another_sample(const struct trial *trial, tn_list *inputs, int64_t index) {
    tn_tensor *input = tn_list_get(inputs, index);
    bool stays = trial->sample.inputs.at[index].given || tn_numel(input) < 2;
    return stays ? input : tn_reshape(tn_flip(tn_flatten(input, 0, -1), TN_DIMS(0)), tn_shape(input));
}

static bool must_refuse(const struct trial *trial) {
    return trial->op->tags & TN_OP_DYNAMIC_SHAPE || strstr(trial->op->schema, "-> bool");
}

/* These read a mask or a size from a tensor, in some of their samples. */
static bool may_refuse(const struct trial *trial) {
    static const char *const names[] = {"_grouped_mm",
                                        "index.Tensor",
                                        "index_put",
                                        "narrow.Tensor",
                                        "repeat_interleave.self_Tensor",
                                        "tensor_split.tensor_indices_or_sections",
                                        "linalg_lstsq"};
    for (int i = 0; i < COUNT_OF(names); i++)
        if (strcmp(trial->row->test.name, names[i]) == 0)
            return true;
    return false;
}

/* With `only`, the other inputs are shared. */
static void check_vmap(struct trial *trial, tn_func *func, tn_list *inputs, int64_t only, double tolerance) {
    int64_t in_dims[MAX_TENSORS];
    tn_list *batches = tn_list_copy(inputs), *second = tn_list_copy(inputs);
    for (int64_t i = 0; i < input_count(trial); i++) {
        /* The samples of a lone input lie along its last dimension, so that they are not contiguous. */
        in_dims[i] = only == ALL_INPUTS                               ? 0
                     : only == i && !(trial->row->flags & CONTIGUOUS) ? -1
                     : only == i                                      ? 0
                                                                      : TN_NONE;
        if (in_dims[i] == TN_NONE)
            continue;
        tn_list_set(second, i, another_sample(trial, inputs, i));
        tn_list_set(batches, i, tn_stack(TN_LIST(tn_list_get(inputs, i), tn_list_get(second, i)), in_dims[i]));
    }
    tn_list *expected[SAMPLES] = {tn_func_call(func, inputs), tn_func_call(func, second)};
    trial_expect(trial, NULL);
    tn_vmap_options options = tn_vmap_defaults();
    options.in_dims = in_dims;
    options.in_dim_count = input_count(trial);
    tn_list *actual = tn_func_call(tn_func_vmap_with(func, &options), batches);
    if (must_refuse(trial) || (may_refuse(trial) && tn_error())) {
        trial_expect(trial, test_take_error(TN_ERROR_UNSUPPORTED, "vmap"));
        return;
    }
    trial_expect(trial, NULL);
    for (int sample = 0; sample < SAMPLES; sample++)
        for (int64_t i = 0; i < tn_list_size(expected[sample]); i++)
            if (tn_list_get(expected[sample], i))
                trial_expect(trial, test_compare(tn_select(tn_list_get(actual, i), 0, sample),
                                                 tn_list_get(expected[sample], i), tolerance));
}

static void check_each_vmap(struct trial *trial, tn_func *func, tn_list *inputs, double tolerance) {
    for (int64_t only = ALL_INPUTS; only < input_count(trial); only++)
        check_vmap(trial, func, inputs, only, tolerance);
}

static double tolerance_for(tn_list *tensors, double least) {
    for (int64_t i = 0; i < tn_list_size(tensors); i++)
        least = fmax(least, test_tolerance(tn_tensor_dtype(tn_list_get(tensors, i))));
    return least;
}

/* The mean of nothing is NaN, and has no slope. */
static bool holds_nan(tn_list *tensors) {
    for (int64_t i = 0; i < tn_list_size(tensors); i++)
        if (tn_item_int(tn_any(tn_isnan(tn_list_get(tensors, i)))))
            return true;
    return false;
}

void check_transforms(struct trial *trial) {
    if (input_count(trial) == 0 || trial->row->flags & (RANDOM | UNINITIALISED) ||
        strstr(trial->row->test.name, "randint"))
        return;
    tn_scope scope = tn_scope_begin();
    tn_list *inputs = trial_inputs(trial, test_device()), *outputs = call_op(inputs, trial), *weights = tn_list_new();
    trial->stage = "vmap";
    trial_expect(trial, NULL);
    double tolerance = tolerance_for(inputs, tolerance_for(outputs, 0));
    check_each_vmap(trial, tn_func_new(call_op, trial, NULL), inputs, tolerance);

    int variables = 0;
    for (int64_t i = 0; i < input_count(trial); i++)
        variables += is_variable(trial, i);
    if (variables > 0 && !(trial->row->flags & (NO_DERIVATIVE | CUTS_GRADIENT)) && !holds_nan(outputs)) {
        for (int64_t i = 0; i < tn_list_size(outputs); i++)
            tn_list_append(weights, is_inexact(tn_list_get(outputs, i)) ? random_like(tn_list_get(outputs, i)) : NULL);
        trial->stage = "vmap of the gradient";
        struct weighted weighted = {trial, weights, NULL};
        if (!must_refuse(trial))
            check_vmap(trial, tn_func_new(call_gradient, &weighted, NULL), inputs, ALL_INPUTS, tolerance);
        trial->stage = "forward mode";
        tn_list *gradients = tape_gradients(trial, inputs, weights);
        for (int64_t only = ALL_INPUTS; only < input_count(trial); only++)
            if (only == ALL_INPUTS || (variables > 1 && is_variable(trial, only)))
                check_forward_mode(trial, inputs, weights, gradients, only, tolerance);
    }
    tn_scope_end(scope);
}
