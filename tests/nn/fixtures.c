/* The small modules that this folder's suites share. */
#include "nn/fixtures.h"

tn_tensor *scale_forward(tn_module *self, tn_tensor *input, void *data) {
    (void)data;
    return tn_add(tn_mul(input, tn_module_get_parameter(self, "scale")), tn_module_get_buffer(self, "shift"));
}

tn_module *scaler(double scale, double shift) {
    tn_module *module = tn_module_new("Scale", scale_forward, NULL, NULL);
    tn_module_register_parameter(module, "scale", SCALAR(scale));
    tn_module_register_buffer(module, "shift", SCALAR(shift));
    return module;
}

tn_list *subtract_forward(tn_module *self, tn_list *inputs, void *data) {
    (void)self, (void)data;
    return TN_LIST(tn_sub(tn_list_get(inputs, 0), tn_list_get(inputs, 1)));
}
