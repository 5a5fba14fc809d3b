/* Small models to quantize, and ways to look at the results. */
#include "quant/models.h"

#include <string.h>

tn_tensor *noise(tn_dims shape) {
    return tn_to_device(tn_randn(shape, TN_FLOAT32, tn_cpu()), test_device());
}

tn_tensor *run_child(tn_module *self, const char *child, tn_tensor *input) {
    return tn_forward(tn_module_get_submodule(self, child), input);
}

tn_tensor *run_program(tn_program *program, tn_tensor *input) {
    return tn_list_get(tn_program_run(program, TN_LIST(input)), 0);
}

static double length(tn_tensor *tensor) {
    return sqrt(tn_item(tn_sum(tn_square(tn_to_dtype(tn_detach(tensor), TN_FLOAT64)))));
}

double relative_error(tn_tensor *actual, tn_tensor *expected) {
    return tn_dims_equal(tn_shape(actual), tn_shape(expected)) ? length(tn_sub(actual, expected)) / length(expected)
                                                               : NAN;
}

int count_calls(tn_program *program, const char *op) {
    int count = 0;
    for (const tn_node *node = tn_program_first(program); node; node = tn_program_node(program, node->next))
        count += node->op && strcmp(tn_op_name(node->op), op) == 0;
    return count;
}

int64_t state_bytes(tn_program *program) {
    int64_t bytes = 0;
    for (const tn_node *node = tn_program_first(program); node; node = tn_program_node(program, node->next)) {
        tn_tensor *tensor = tn_program_tensor(program, (tn_variable){node->id, 0});
        bytes += tensor ? tn_numel(tensor) * (int64_t)tn_dtype_size(tn_tensor_dtype(tensor)) : 0;
    }
    return bytes;
}

tn_module *used_batch_norm(int64_t channels) {
    tn_module *norm = tn_nn_batch_norm2d(channels);
    tn_tensor *gain = tn_detach(tn_module_get_parameter(norm, "weight"));
    tn_init_uniform_(gain, 0.5, 2, NULL);
    tn_mul_(tn_slice(gain, 0, 0, TN_NONE, 3), tn_int(-1));
    tn_init_uniform_(tn_module_get_parameter(norm, "bias"), -0.3, 0.3, NULL);
    tn_init_uniform_(tn_module_get_buffer(norm, "running_mean"), -0.3, 0.3, NULL);
    tn_init_uniform_(tn_module_get_buffer(norm, "running_var"), 0.2, 1, NULL);
    return norm;
}

static tn_module *normed_conv(int64_t inputs, int64_t outputs, int64_t kernel, int64_t stride) {
    tn_module *conv = tn_nn_conv2d(inputs, outputs, kernel, stride, kernel / 2, kernel == 1);
    return TN_SEQUENTIAL(conv, used_batch_norm(outputs));
}

/* In place, as such blocks are usually written. */
static tn_tensor *block_forward(tn_module *self, tn_tensor *input, void *data) {
    (void)data;
    tn_tensor *output = run_child(self, "second", tn_relu(run_child(self, "first", input)));
    tn_add_(output, run_child(self, "shortcut", input));
    tn_relu_(output);
    return output;
}

static tn_module *block(int64_t inputs, int64_t outputs, int64_t stride) {
    tn_module *self = tn_module_new("Block", block_forward, NULL, NULL);
    tn_module_add_module(self, "first", normed_conv(inputs, outputs, 3, stride));
    tn_module_add_module(self, "second", normed_conv(outputs, outputs, 3, 1));
    tn_module_add_module(self, "shortcut", stride > 1 ? normed_conv(inputs, outputs, 1, stride) : tn_nn_identity());
    return self;
}

tn_module *residual_network(void) {
    tn_module *model = normed_conv(3, 8, 3, 1);
    tn_module_append(model, tn_nn_max_pool2d(2));
    tn_module_append(model, tn_nn_relu());
    tn_module_append(model, block(8, 8, 1));
    tn_module_append(model, block(8, 16, 2));
    tn_module_append(model, tn_nn_flatten());
    tn_module_append(model, tn_nn_dropout(0.1));
    tn_module_append(model, tn_nn_linear(64, 5, true));
    tn_module_to_device(model, test_device());
    return model;
}

tn_program *quantize_static(tn_module *module, tn_tensor *input) {
    tn_observer_options observer = tn_observer_defaults();
    tn_qconfig qconfig = tn_qconfig_defaults();
    qconfig.activation = &observer;
    tn_module_to_device(module, test_device());
    tn_module_eval(module);
    tn_module *prepared = tn_module_prepare_static(module, TN_LIST(input), &qconfig);
    tn_forward(prepared, input);
    return tn_quantization_convert(prepared);
}
