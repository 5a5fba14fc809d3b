/* Activations as layers: each applies one function, with at most one setting. */
#include "nn/module.h"

/* One of the three functions is set. */
struct activation {
    tn_tensor *(*plain)(tn_tensor *input);
    tn_tensor *(*with_number)(tn_tensor *input, double number);
    tn_tensor *(*along_dim)(tn_tensor *input, int64_t dim);
    double number;
    int64_t dim;
};

static tn_tensor *activation_forward(tn_module *self, tn_tensor *input, void *data) {
    (void)self;
    const struct activation *activation = data;
    if (activation->with_number)
        return activation->with_number(input, activation->number);
    if (activation->along_dim)
        return activation->along_dim(input, activation->dim);
    return activation->plain(input);
}

static tn_module *activation_new(const char *type, struct activation activation) {
    return module_new_with_settings(type, activation_forward, &activation, sizeof activation);
}

tn_module *tn_nn_relu(void) {
    return activation_new("ReLU", (struct activation){.plain = tn_relu});
}

tn_module *tn_nn_leaky_relu(double negative_slope) {
    return activation_new("LeakyReLU", (struct activation){.with_number = tn_leaky_relu, .number = negative_slope});
}

tn_module *tn_nn_elu(double alpha) {
    return activation_new("ELU", (struct activation){.with_number = tn_elu, .number = alpha});
}

static tn_tensor *gelu_by_tanh(tn_tensor *input) {
    return tn_gelu_with(input, TN_GELU_TANH);
}

tn_module *tn_nn_gelu_with(tn_gelu_form approximate) {
    if (approximate != TN_GELU_EXACT && approximate != TN_GELU_TANH)
        tn_error_set(TN_ERROR_ARGUMENT, "nn_gelu: %d is not a tn_gelu_form", (int)approximate);
    return activation_new("GELU", (struct activation){.plain = approximate == TN_GELU_TANH ? gelu_by_tanh : tn_gelu});
}

tn_module *tn_nn_gelu(void) {
    return tn_nn_gelu_with(TN_GELU_EXACT);
}

tn_module *tn_nn_silu(void) {
    return activation_new("SiLU", (struct activation){.plain = tn_silu});
}

tn_module *tn_nn_softplus(void) {
    return activation_new("Softplus", (struct activation){.plain = tn_softplus});
}

tn_module *tn_nn_tanh(void) {
    return activation_new("Tanh", (struct activation){.plain = tn_tanh});
}

tn_module *tn_nn_sigmoid(void) {
    return activation_new("Sigmoid", (struct activation){.plain = tn_sigmoid});
}

tn_module *tn_nn_softmax(int64_t dim) {
    return activation_new("Softmax", (struct activation){.along_dim = tn_softmax, .dim = dim});
}

tn_module *tn_nn_log_softmax(int64_t dim) {
    return activation_new("LogSoftmax", (struct activation){.along_dim = tn_log_softmax, .dim = dim});
}
