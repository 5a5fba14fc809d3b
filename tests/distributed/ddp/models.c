/* See models.h. */
#include "distributed/ddp/models.h"

tn_module *in_double(tn_module *model) {
    tn_module_to_dtype(model, TN_FLOAT64);
    return model;
}

tn_module *perceptron(void) {
    return in_double(TN_SEQUENTIAL(tn_nn_linear(WIDTH, 16, true), tn_nn_tanh(), tn_nn_linear(16, 16, true),
                                   tn_nn_tanh(), tn_nn_linear(16, WIDTH, true)));
}

static tn_tensor *branch(tn_module *self, tn_tensor *input, void *unused) {
    (void)unused;
    tn_tensor *output = tn_mul(input, tn_module_get_parameter(self, "a"));
    return tn_item(input) > 0 ? tn_addcmul(output, input, tn_module_get_parameter(self, "b")) : output;
}

tn_module *branches(void) {
    tn_module *model = tn_module_new("Branches", branch, NULL, NULL);
    tn_module_register_parameter(model, "a", VECTOR(1));
    tn_module_register_parameter(model, "b", VECTOR(1));
    return model;
}

tn_ddp_options small_buckets(void) {
    tn_ddp_options options = tn_ddp_defaults();
    options.bucket_cap_mb = 512.0 / (1 << 20);
    return options;
}

tn_optimizer *momentum_sgd(tn_module *model) {
    tn_sgd_options options = tn_sgd_defaults();
    options.lr = 0.1;
    options.momentum = 0.9;
    return tn_sgd(tn_module_parameters(model), &options);
}

tn_tensor *noise(tn_dims shape, int seed) {
    tn_tensor *values = tn_empty(shape, TN_FLOAT64, tn_cpu());
    tn_normal_(values, 0, 1, tn_generator_new((uint64_t)seed));
    return values;
}

tn_tensor *share(tn_tensor *whole, tn_process_group *group) {
    int64_t rows = tn_size(whole, 0) / tn_get_world_size(group);
    return tn_narrow(whole, 0, rows * tn_get_rank(group), rows);
}

tn_tensor *loss_of(tn_module *model, tn_tensor *input) {
    return tn_mean(tn_square(tn_sub(tn_forward(model, input), tn_float(0.5))));
}

void train_step(tn_module *model, tn_optimizer *optimizer, tn_tensor *input) {
    tn_scope scope = tn_scope_begin();
    tn_backward(loss_of(model, input));
    tn_optimizer_step(optimizer);
    tn_optimizer_zero_grad(optimizer);
    tn_scope_end(scope);
}

tn_tensor *grad_of(tn_module *model, const char *path) {
    return tn_grad(tn_module_get_parameter(model, path));
}

const char *compare_lists(tn_list *actual, tn_list *expected, double tolerance) {
    REQUIRE(tn_list_size(expected) > 0 && tn_list_size(actual) == tn_list_size(expected));
    for (int64_t i = 0; i < tn_list_size(expected); i++) {
        tn_tensor *got = tn_list_get(actual, i), *wanted = tn_list_get(expected, i);
        REQUIRE(!got == !wanted);
        if (wanted)
            REQUIRE_WITHIN(got, wanted, tolerance);
    }
    return NULL;
}

const char *compare_states(tn_module *actual, tn_module *expected, double tolerance) {
    return compare_lists(tn_module_state_dict(actual), tn_module_state_dict(expected), tolerance);
}

static tn_list *grads_of(tn_module *model) {
    tn_list *grads = tn_module_parameters(model);
    for (int64_t i = 0; i < tn_list_size(grads); i++)
        tn_list_set(grads, i, tn_grad(tn_list_get(grads, i)));
    return grads;
}

const char *compare_grads(tn_module *actual, tn_module *expected, double tolerance) {
    return compare_lists(grads_of(actual), grads_of(expected), tolerance);
}

const char *compare_replicas(tn_list *tensors, tn_process_group *group) {
    tn_list *first = tn_list_clone(tensors);
    for (int64_t i = 0; i < tn_list_size(first); i++)
        tn_broadcast(tn_detach(tn_list_get(first, i)), 0, group);
    return compare_lists(tensors, first, 0);
}
