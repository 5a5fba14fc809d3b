/* What the tests of the layers share. */
#include "layers/helpers.h"

#include <string.h>

tn_module *placed(tn_module *module) {
    tn_module_to_device(module, test_device());
    return module;
}

tn_tensor *noise(tn_dims shape) {
    return test_uniform(TN_FLOAT32, shape, -1, 1);
}

void set_parameter(tn_module *module, const char *path, tn_tensor *value) {
    tn_copy_(tn_detach(tn_module_get_parameter(module, path)), value);
}

tn_module *scrambled(tn_module *module) {
    tn_list *parameters = tn_module_parameters(module);
    for (int64_t i = 0; i < tn_list_size(parameters); i++)
        tn_init_uniform_(tn_list_get(parameters, i), -1, 1, NULL);
    return placed(module);
}

static char found[2048];

const char *compare_summary(tn_module *module, const char *text) {
    if (tn_module_format(module, found, sizeof found) < 0)
        return tn_error();
    return strstr(found, text) ? NULL : found;
}

/* The bound is reached and not passed, the mean is 0, and the variance is a third of the bound's square. */
const char *compare_uniform(tn_module *module, const char *path, double bound) {
    tn_tensor *scaled = tn_div(tn_module_get_parameter(module, path), tn_float(bound));
    double largest = tn_item(tn_max(tn_abs(scaled))), mean = tn_item(tn_mean(scaled));
    double variance = tn_item(tn_mean(tn_square(scaled)));
    if (largest <= 1 + 1e-6 && largest > 0.98 && fabs(mean) < 0.1 && fabs(3 * variance - 1) < 0.1)
        return NULL;
    snprintf(found, sizeof found, "over its bound, %s reaches %g, with a mean of %g and a variance of %g", path,
             largest, mean, variance);
    return tn_error() ? tn_error() : found;
}
