/* A user's program, built against an installed copy as both C99 and C++17. It fits y = 2x + 1. */
#include <tensor.h>

int main(void) {
    tn_scope program = tn_scope_begin();
    tn_tensor *x = tn_randn(TN_DIMS(64, 1), TN_FLOAT32, tn_cpu());
    tn_tensor *y = tn_add(tn_mul(x, tn_float(2)), tn_ones(TN_NO_DIMS, TN_FLOAT32, tn_cpu()));
    tn_module *model = tn_nn_linear(1, 1, true);
    tn_tensor *weight = tn_keep(tn_module_get_parameter(model, "weight"));
    tn_sgd_options options = tn_sgd_defaults();
    options.lr = 0.2;
    tn_optimizer *optimizer = tn_sgd(TN_LIST(weight, tn_module_get_parameter(model, "bias")), &options);
    for (int step = 0; step < 100; step++) {
        tn_optimizer_zero_grad(optimizer);
        tn_backward(tn_mse_loss(tn_forward(model, x), y, TN_REDUCE_MEAN));
        tn_optimizer_step(optimizer);
    }
    tn_scope_end(program);
    tn_print(weight);
    tn_free(weight);
    if (tn_error())
        fprintf(stderr, "%s\n", tn_error());
    return tn_error() || tn_live_handles() != 0;
}
