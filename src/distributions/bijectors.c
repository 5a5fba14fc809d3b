/* The built-in bijectors. A Jacobian is computed from x wherever y could have been rounded to an end of its range. */
#include "distributions/bijector.h"

static tn_tensor *rising(void *data) {
    (void)data;
    return tn_int(1);
}

/* Moves the ends of [low, 1] just inside it, and leaves anything beyond them. */
static tn_tensor *off_the_ends(tn_tensor *y, double low, double inside_low) {
    y = tn_where(tn_eq(y, tn_float(low)), tn_float(inside_low), y);
    return tn_where(tn_eq(y, tn_int(1)), tn_float(1 - gap_below_one(tn_tensor_dtype(y))), y);
}

/* log(sigmoid(x) sigmoid(-x)) */
static tn_tensor *log_sigmoid_slope(tn_tensor *x) {
    return tn_add(tn_log_sigmoid(x), tn_log_sigmoid(tn_neg(x)));
}

static tn_bijector *rising_bijector(const char *name, tn_tensor *(*forward)(tn_tensor *, void *),
                                    tn_tensor *(*inverse)(tn_tensor *, void *),
                                    tn_tensor *(*log_slope)(tn_tensor *, tn_tensor *, void *)) {
    tn_bijector_type type = {.size = sizeof type,
                             .name = name,
                             .forward = forward,
                             .inverse = inverse,
                             .log_abs_det_jacobian = log_slope,
                             .sign = rising};
    return tn_bijector_new(&type, NULL, NULL);
}

/* ---- exp ---- */

static tn_tensor *exp_forward(tn_tensor *x, void *data) {
    (void)data;
    return tn_exp(x);
}

static tn_tensor *exp_inverse(tn_tensor *y, void *data) {
    (void)data;
    return tn_log(y);
}

static tn_tensor *exp_log_slope(tn_tensor *x, tn_tensor *y, void *data) {
    (void)y, (void)data;
    return tn_clone(x);
}

tn_bijector *tn_exp_bijector(void) {
    return rising_bijector("exp_bijector", exp_forward, exp_inverse, exp_log_slope);
}

/* ---- softplus ---- */

static tn_tensor *softplus_forward(tn_tensor *x, void *data) {
    (void)data;
    return tn_neg(tn_log_sigmoid(tn_neg(x)));
}

static tn_tensor *softplus_inverse(tn_tensor *y, void *data) {
    (void)data;
    return tn_add(y, tn_log(tn_neg(tn_expm1(tn_neg(y)))));
}

static tn_tensor *softplus_log_slope(tn_tensor *x, tn_tensor *y, void *data) {
    (void)y, (void)data;
    return tn_log_sigmoid(x);
}

tn_bijector *tn_softplus_bijector(void) {
    return rising_bijector("softplus_bijector", softplus_forward, softplus_inverse, softplus_log_slope);
}

/* ---- sigmoid ---- */

static tn_tensor *sigmoid_forward(tn_tensor *x, void *data) {
    (void)data;
    return tn_sigmoid(x);
}

static tn_tensor *sigmoid_inverse(tn_tensor *y, void *data) {
    (void)data;
    return tn_logit(off_the_ends(y, 0, smallest_normal_of(tn_tensor_dtype(y))));
}

static tn_tensor *sigmoid_log_slope(tn_tensor *x, tn_tensor *y, void *data) {
    (void)y, (void)data;
    return log_sigmoid_slope(x);
}

tn_bijector *tn_sigmoid_bijector(void) {
    return rising_bijector("sigmoid_bijector", sigmoid_forward, sigmoid_inverse, sigmoid_log_slope);
}

/* ---- tanh ---- */

static tn_tensor *tanh_forward(tn_tensor *x, void *data) {
    (void)data;
    return tn_tanh(x);
}

static tn_tensor *tanh_inverse(tn_tensor *y, void *data) {
    (void)data;
    return tn_atanh(off_the_ends(y, -1, gap_below_one(tn_tensor_dtype(y)) - 1));
}

static tn_tensor *tanh_log_slope(tn_tensor *x, tn_tensor *y, void *data) {
    (void)y, (void)data;
    return plus(log_sigmoid_slope(times(x, 2)), 2 * M_LN2);
}

tn_bijector *tn_tanh_bijector(void) {
    return rising_bijector("tanh_bijector", tanh_forward, tanh_inverse, tanh_log_slope);
}

/* ---- Maps with parameters. Their data is a list of them, whose last item is not 0 and gives the sign. ---- */

static tn_tensor *parameter_for(tn_tensor *input, void *parameters, int64_t index) {
    return placed(tn_list_get(parameters, index), tn_tensor_dtype(input), tn_tensor_device(input));
}

static tn_tensor *sign_of_last(void *parameters) {
    return tn_list_get(parameters, -1);
}

static tn_dims broadcast_with_parameters(tn_dims shape, void *parameters) {
    for (int64_t i = 0; i < tn_list_size(parameters); i++)
        shape = shape_broadcast(shape, tn_shape(tn_list_get(parameters, i)), "bijector");
    return shape;
}

static void free_parameters(void *parameters) {
    tn_free(parameters);
}

static tn_bijector *with_parameters(tn_bijector_type type, tn_tensor *const *tensors, const char *const *names,
                                    int count) {
    tn_scope scope = tn_scope_begin();
    struct placement placement = {0};
    tn_dims shape = TN_NO_DIMS;
    for (int i = 0; i < count && placement_add(&placement, tensors[i], type.name, names[i]); i++) {
        shape = shape_broadcast(shape, tn_shape(tensors[i]), type.name);
        if (!tn_is_distribution_validation_enabled())
            continue;
        require_all(tn_isfinite(tensors[i]), type.name, names[i], "finite");
        if (i == count - 1)
            require_all(tn_ne(tensors[i], tn_int(0)), type.name, names[i], "other than 0");
    }
    type.size = sizeof type;
    type.sign = sign_of_last;
    type.forward_shape = type.inverse_shape = broadcast_with_parameters;
    tn_list *parameters = tn_keep(tn_list_from(tensors, count));
    return tn_scope_end_with(scope, bijector_new(&type, parameters, free_parameters, placement));
}

static tn_tensor *affine_forward(tn_tensor *x, void *data) {
    return tn_addcmul(parameter_for(x, data, 0), parameter_for(x, data, 1), x);
}

static tn_tensor *affine_inverse(tn_tensor *y, void *data) {
    return tn_div(tn_sub(y, parameter_for(y, data, 0)), parameter_for(y, data, 1));
}

static tn_tensor *affine_log_slope(tn_tensor *x, tn_tensor *y, void *data) {
    (void)y;
    return tn_log(tn_abs(parameter_for(x, data, 1)));
}

tn_bijector *tn_affine_bijector(tn_tensor *loc, tn_tensor *scale) {
    tn_bijector_type type = {.name = "affine_bijector",
                             .forward = affine_forward,
                             .inverse = affine_inverse,
                             .log_abs_det_jacobian = affine_log_slope};
    return with_parameters(type, (tn_tensor *[]){loc, scale}, (const char *[]){"loc", "scale"}, 2);
}

/* Negative numbers are outside the domain and the range, even where a whole exponent would take them. */
static tn_tensor *power_of(tn_tensor *base, tn_tensor *exponent) {
    return tn_where(tn_lt(base, tn_int(0)), tn_float(NAN), tn_pow(base, exponent));
}

static tn_tensor *power_forward(tn_tensor *x, void *data) {
    return power_of(x, parameter_for(x, data, 0));
}

static tn_tensor *power_inverse(tn_tensor *y, void *data) {
    return power_of(y, tn_reciprocal(parameter_for(y, data, 0)));
}

static tn_tensor *power_log_slope(tn_tensor *x, tn_tensor *y, void *data) {
    (void)y;
    tn_tensor *exponent = parameter_for(x, data, 0);
    return tn_add(tn_log(tn_abs(exponent)), tn_xlogy(plus(exponent, -1), x));
}

tn_bijector *tn_power_bijector(tn_tensor *exponent) {
    tn_bijector_type type = {.name = "power_bijector",
                             .forward = power_forward,
                             .inverse = power_inverse,
                             .log_abs_det_jacobian = power_log_slope};
    return with_parameters(type, &exponent, (const char *[]){"exponent"}, 1);
}

/* ---- Stick breaking: element i takes the share sigmoid(x[i] - log(n - i)) of what is left ---- */

static tn_tensor *log_pieces_after(tn_tensor *x) {
    return tn_log(tn_arange(tn_size(x, -1), 0, -1, tn_tensor_dtype(x), tn_tensor_device(x)));
}

static tn_tensor *log_pieces(tn_tensor *x) {
    tn_tensor *odds = tn_sub(x, log_pieces_after(x)), *left = tn_cumsum(tn_log_sigmoid(tn_neg(odds)), -1);
    return tn_add(tn_pad(tn_log_sigmoid(odds), TN_DIMS(0, 1), TN_PAD_CONSTANT, 0),
                  tn_pad(left, TN_DIMS(1, 0), TN_PAD_CONSTANT, 0));
}

static tn_tensor *stick_forward(tn_tensor *x, void *data) {
    (void)data;
    return tn_clamp_min(tn_exp(log_pieces(x)), tn_float(smallest_normal_of(tn_tensor_dtype(x))));
}

static tn_tensor *stick_inverse(tn_tensor *y, void *data) {
    (void)data;
    int64_t count = tn_size(y, -1) - 1;
    tn_tensor *taken = tn_narrow(y, -1, 0, count), *later = tn_narrow(y, -1, 1, count);
    tn_tensor *left = tn_flip(tn_cumsum(tn_flip(later, TN_DIMS(-1)), -1), TN_DIMS(-1));
    tn_tensor *x = tn_add(tn_sub(tn_log(taken), tn_log(left)), log_pieces_after(taken));
    return tn_where(tn_unsqueeze(lies_on_simplex(y, tn_tensor_dtype(y)), -1), x, tn_float(NAN));
}

/* The Jacobian of the first n pieces is triangular, and its determinant is the product of all n + 1. */
static tn_tensor *stick_log_det(tn_tensor *x, tn_tensor *y, void *data) {
    (void)y, (void)data;
    return sum_last(log_pieces(x), 1);
}

static tn_dims one_longer(tn_dims shape, void *data) {
    (void)data;
    shape.at[shape.count - 1] += 1;
    return shape;
}

static tn_dims one_shorter(tn_dims shape, void *data) {
    (void)data;
    shape.at[shape.count - 1] -= 1;
    return shape;
}

tn_bijector *tn_stick_breaking_bijector(void) {
    static const tn_bijector_type type = {
        .size = sizeof type,
        .name = "stick_breaking_bijector",
        .event_dim = 1,
        .forward = stick_forward,
        .inverse = stick_inverse,
        .log_abs_det_jacobian = stick_log_det,
        .forward_shape = one_longer,
        .inverse_shape = one_shorter,
    };
    return tn_bijector_new(&type, NULL, NULL);
}
