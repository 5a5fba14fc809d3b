/* Activations as layers. Most apply one function, with at most two settings. */
#include "layers/arguments.h"
#include "layers/draft.h"

#include <inttypes.h>
#include <tensor/layers.h>
#include <tensor/pointwise.h>

/* One of the functions is set. */
struct activation {
    tn_tensor *(*plain)(tn_tensor *input);
    tn_tensor *(*with_number)(tn_tensor *input, double number);
    tn_tensor *(*with_numbers)(tn_tensor *input, double first, double second);
    tn_tensor *(*along_dim)(tn_tensor *input, int64_t dim);
    double numbers[2];
    int64_t dim;
};

static tn_tensor *activation_forward(tn_module *self, tn_tensor *input, void *data) {
    (void)self;
    const struct activation *activation = data;
    if (activation->plain)
        return activation->plain(input);
    if (activation->with_number)
        return activation->with_number(input, activation->numbers[0]);
    if (activation->with_numbers)
        return activation->with_numbers(input, activation->numbers[0], activation->numbers[1]);
    return activation->along_dim(input, activation->dim);
}

static tn_module *activation_finish(const struct draft *draft, struct activation activation) {
    return draft_finish(draft, draft_layer(draft, activation_forward, &activation, sizeof activation));
}

static tn_module *plain(const char *type, tn_tensor *(*function)(tn_tensor *)) {
    struct draft draft = draft_begin(type, 0);
    return activation_finish(&draft, (struct activation){.plain = function});
}

/* A `label` comes before its number in the description. */
static tn_module *with_number(const char *type, tn_tensor *(*function)(tn_tensor *, double), const char *label,
                              double number) {
    struct draft draft = draft_begin(type, 0);
    describe(&draft, "%s%s", label, real_text(number).text);
    return activation_finish(&draft, (struct activation){.with_number = function, .numbers = {number}});
}

static tn_module *with_numbers(const char *type, tn_tensor *(*function)(tn_tensor *, double, double),
                               const char *first_label, double first, const char *second_label, double second) {
    struct draft draft = draft_begin(type, 0);
    describe(&draft, "%s%s, %s%s", first_label, real_text(first).text, second_label, real_text(second).text);
    return activation_finish(&draft, (struct activation){.with_numbers = function, .numbers = {first, second}});
}

static tn_module *along_dim(const char *type, tn_tensor *(*function)(tn_tensor *, int64_t), int64_t dim) {
    struct draft draft = draft_begin(type, 0);
    describe(&draft, "dim=%" PRId64, dim);
    return activation_finish(&draft, (struct activation){.along_dim = function, .dim = dim});
}

/* ---- In straight pieces ---- */

tn_module *tn_nn_relu(void) {
    return plain("ReLU", tn_relu);
}

tn_module *tn_nn_relu6(void) {
    return plain("ReLU6", tn_relu6);
}

tn_module *tn_nn_hardtanh(double min_val, double max_val) {
    if (!(min_val < max_val))
        tn_error_set(TN_ERROR_ARGUMENT, "Hardtanh: `min_val`, %g, must be below `max_val`, %g", min_val, max_val);
    return with_numbers("Hardtanh", tn_hardtanh, "min_val=", min_val, "max_val=", max_val);
}

tn_module *tn_nn_threshold(double threshold, double value) {
    return with_numbers("Threshold", tn_threshold, "threshold=", threshold, "value=", value);
}

tn_module *tn_nn_leaky_relu(double negative_slope) {
    return with_number("LeakyReLU", tn_leaky_relu, "negative_slope=", negative_slope);
}

static tn_tensor *prelu_forward(tn_module *self, tn_tensor *input, void *data) {
    (void)data;
    return tn_prelu(input, weight_of(self));
}

tn_module *tn_nn_prelu(int64_t num_parameters, double init) {
    struct draft draft = draft_begin("PReLU", 0);
    require_at_least(&draft, num_parameters, 1, "num_parameters");
    describe(&draft, "num_parameters=%" PRId64, num_parameters);
    tn_module *layer = draft_layer(&draft, prelu_forward, NULL, 0);
    tn_module_register_parameter(layer, "weight", filled_with(TN_DIMS(num_parameters), init));
    return draft_finish(&draft, layer);
}

static tn_tensor *rrelu_forward(tn_module *self, tn_tensor *input, void *data) {
    const double *bounds = data;
    return tn_rrelu(input, bounds[0], bounds[1], tn_module_is_training(self));
}

tn_module *tn_nn_rrelu(double lower, double upper) {
    struct draft draft = draft_begin("RReLU", 0);
    if (!(lower <= upper))
        refuse(&draft, "`lower`, %g, must not be above `upper`, %g", lower, upper);
    describe(&draft, "lower=%s, upper=%s", real_text(lower).text, real_text(upper).text);
    const double bounds[] = {lower, upper};
    return draft_finish(&draft, draft_layer(&draft, rrelu_forward, bounds, sizeof bounds));
}

tn_module *tn_nn_hardsigmoid(void) {
    return plain("Hardsigmoid", tn_hardsigmoid);
}

tn_module *tn_nn_hardswish(void) {
    return plain("Hardswish", tn_hardswish);
}

tn_module *tn_nn_hardshrink(double lambd) {
    return with_number("Hardshrink", tn_hardshrink, "", lambd);
}

tn_module *tn_nn_softshrink(double lambd) {
    return with_number("Softshrink", tn_softshrink, "", lambd);
}

/* ---- Smooth ---- */

tn_module *tn_nn_elu(double alpha) {
    return with_number("ELU", tn_elu, "alpha=", alpha);
}

tn_module *tn_nn_celu(double alpha) {
    return with_number("CELU", tn_celu, "alpha=", alpha);
}

tn_module *tn_nn_selu(void) {
    return plain("SELU", tn_selu);
}

tn_module *tn_nn_silu(void) {
    return plain("SiLU", tn_silu);
}

tn_module *tn_nn_mish(void) {
    return plain("Mish", tn_mish);
}

static tn_tensor *gelu_by_tanh(tn_tensor *input) {
    return tn_gelu_with(input, TN_GELU_TANH);
}

tn_module *tn_nn_gelu_with(tn_gelu_form approximate) {
    struct draft draft = draft_begin("GELU", 0);
    require_choice(&draft, approximate, 2, "tn_gelu_form");
    bool by_tanh = approximate == TN_GELU_TANH;
    describe(&draft, "approximate='%s'", by_tanh ? "tanh" : "none");
    return activation_finish(&draft, (struct activation){.plain = by_tanh ? gelu_by_tanh : tn_gelu});
}

tn_module *tn_nn_gelu(void) {
    return tn_nn_gelu_with(TN_GELU_EXACT);
}

tn_module *tn_nn_softplus_with(double beta, double threshold) {
    return with_numbers("Softplus", tn_softplus_with, "beta=", beta, "threshold=", threshold);
}

tn_module *tn_nn_softplus(void) {
    return tn_nn_softplus_with(1, 20);
}

tn_module *tn_nn_tanh(void) {
    return plain("Tanh", tn_tanh);
}

tn_module *tn_nn_sigmoid(void) {
    return plain("Sigmoid", tn_sigmoid);
}

tn_module *tn_nn_log_sigmoid(void) {
    return plain("LogSigmoid", tn_log_sigmoid);
}

tn_module *tn_nn_tanhshrink(void) {
    return plain("Tanhshrink", tn_tanhshrink);
}

tn_module *tn_nn_softsign(void) {
    return plain("Softsign", tn_softsign);
}

/* ---- Along a dimension ---- */

tn_module *tn_nn_softmax(int64_t dim) {
    return along_dim("Softmax", tn_softmax, dim);
}

tn_module *tn_nn_log_softmax(int64_t dim) {
    return along_dim("LogSoftmax", tn_log_softmax, dim);
}

tn_module *tn_nn_softmin(int64_t dim) {
    return along_dim("Softmin", tn_softmin, dim);
}

static tn_tensor *softmax2d_forward(tn_module *self, tn_tensor *input, void *data) {
    (void)data;
    return check_rank(self, input, "input", 3, 4) ? tn_softmax(input, -3) : NULL;
}

tn_module *tn_nn_softmax2d(void) {
    return tn_module_new("Softmax2d", softmax2d_forward, NULL, NULL);
}

tn_module *tn_nn_glu(int64_t dim) {
    return along_dim("GLU", tn_glu, dim);
}
