/* The four random primitives, which fill a tensor like `self`. */
#include "ops/random/random.h"

#include <math.h>

tn_generator *arg_generator(const tn_op_call *call, int arg) {
    tn_value value = tn_arg_value(call, arg);
    return value.kind == TN_VALUE_GENERATOR ? value.as.generator : NULL;
}

static void define_draw(tn_op_call *call, enum dtype_set allowed) {
    const tn_array *self = tn_arg_array(call, 0);
    if (!check_dtype(call, self->dtype, allowed))
        return;
    if (tn_dtype_is_complex(self->dtype))
        tn_skip_kernels(call);
    tn_define_result(call, 0, self->dtype, tn_array_shape(self), TN_CONTIGUOUS_FORMAT);
}

/* A complex number is two draws of the same op, with these parameters. */
static void draw_complex(tn_op_call *call, double first, double second) {
    const tn_array *self = tn_arg_array(call, 0);
    if (!check_composable(call, tn_dtype_is_complex(self->dtype)))
        return;
    tn_tensor *parts[2];
    for (int i = 0; i < 2; i++) {
        parts[i] = new_like(call, dtype_real(self->dtype), self->device, TN_CONTIGUOUS_FORMAT);
        CALL_IN_PLACE(*tn_call_op(call), TENSOR(parts[i]), FLOAT(first), FLOAT(second), tn_arg_value(call, 3));
    }
    tn_set_result(call, 0, tn_add(parts[0], tn_mul(parts[1], tn_complex_number(0, 1))));
}

/* ---- uniform ---- */

static void uniform_shape(tn_op_call *call) {
    double from = tn_arg_float(call, 1), to = tn_arg_float(call, 2);
    tn_dtype dtype = tn_arg_array(call, 0)->dtype;
    double limit = dtype_facts[dtype].highest;
    define_draw(call, INEXACT);
    if (!(from <= to))
        tn_call_fail(call, TN_ERROR_ARGUMENT, "`from` must not exceed `to`, but they are %g and %g", from, to);
    else if (from < -limit || to > limit || !(to - from <= limit))
        tn_call_fail(call, TN_ERROR_ARGUMENT, "%s cannot span %g to %g", tn_dtype_name(dtype), from, to);
}

static void uniform_compose(tn_op_call *call) {
    draw_complex(call, tn_arg_float(call, 1), tn_arg_float(call, 2));
}

const tn_op uniform_op = {
    SCHEMA("uniform(Tensor self, float from=0, float to=1, *, Generator? generator=None) -> Tensor"),
    .tags = FILLS,
    .shape = uniform_shape,
    .compose = uniform_compose,
    .derivative = zero_gradient,
    .batch = batch_leading,
};

tn_status tn_uniform_(tn_tensor *self, double from, double to, tn_generator *generator) {
    return CALL_IN_PLACE(uniform_op, TENSOR(self), FLOAT(from), FLOAT(to), GENERATOR(generator));
}

/* ---- normal ---- */

static void normal_shape(tn_op_call *call) {
    if (!(tn_arg_float(call, 2) >= 0))
        tn_call_fail(call, TN_ERROR_ARGUMENT, "`std` must not be negative, but is %g", tn_arg_float(call, 2));
    define_draw(call, INEXACT);
}

/* The two parts share the variance. */
static void normal_compose(tn_op_call *call) {
    draw_complex(call, tn_arg_float(call, 1), tn_arg_float(call, 2) / sqrt(2));
}

const tn_op normal_op = {
    SCHEMA("normal_functional(Tensor self, float mean=0, float std=1, *, Generator? generator=None) -> Tensor"),
    .aliases = "normal",
    .tags = FILLS,
    .shape = normal_shape,
    .compose = normal_compose,
    .derivative = zero_gradient,
    .batch = batch_leading,
};

tn_status tn_normal_(tn_tensor *self, double mean, double std, tn_generator *generator) {
    return CALL_IN_PLACE(normal_op, TENSOR(self), FLOAT(mean), FLOAT(std), GENERATOR(generator));
}

/* ---- Whole numbers ---- */

int64_t largest_whole(tn_dtype dtype) {
    return (int64_t)((UINT64_C(1) << dtype_facts[dtype].digits) - !dtype_is_inexact(dtype));
}

static void random_shape(tn_op_call *call) {
    tn_dtype dtype = tn_arg_array(call, 0)->dtype;
    const struct dtype_facts *facts = &dtype_facts[dtype];
    int64_t highest = largest_whole(dtype), lowest = dtype_is_inexact(dtype) ? -highest : (int64_t)facts->lowest;
    if (tn_arg_int(call, 2) == TN_NONE)
        tn_set_arg_int(call, 2, highest + (highest < INT64_MAX));
    int64_t from = tn_arg_int(call, 1), to = tn_arg_int(call, 2);
    define_draw(call, ORDERED);
    if (from >= to)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "there are no whole numbers in [%lld, %lld)", (long long)from,
                     (long long)to);
    else if (from < lowest || to - 1 > highest)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "%s cannot hold every whole number in [%lld, %lld)", facts->name,
                     (long long)from, (long long)to);
}

const tn_op random_op = {
    SCHEMA("random.from(Tensor self, int from, int? to, *, Generator? generator=None) -> Tensor"),
    .tags = FILLS,
    .shape = random_shape,
    .derivative = zero_gradient,
    .batch = batch_leading,
};

tn_status tn_random_(tn_tensor *self, int64_t from, int64_t to, tn_generator *generator) {
    return CALL_IN_PLACE(random_op, TENSOR(self), INT(from), INT(to), GENERATOR(generator));
}

/* From 0, and up to `to` if there is such an argument. */
static void random_from_zero_compose(tn_op_call *call) {
    int generator = tn_arg_count(call) - 1;
    FORWARD(call, random_op, TENSOR(tn_arg_tensor(call, 0)), INT(0), generator > 1 ? tn_arg_value(call, 1) : NONE,
            tn_arg_value(call, generator));
}

const tn_op random_to_op = {
    SCHEMA("random.to(Tensor self, int to, *, Generator? generator=None) -> Tensor"),
    .tags = FILLS,
    .compose = random_from_zero_compose,
};

const tn_op random_any_op = {
    SCHEMA("random(Tensor self, *, Generator? generator=None) -> Tensor"),
    .tags = FILLS,
    .compose = random_from_zero_compose,
};

static void bernoulli_shape(tn_op_call *call) {
    if (check_probability(call, 1))
        define_draw(call, ORDERED);
}

const tn_op bernoulli_op = {
    SCHEMA("bernoulli.p(Tensor self, float p=0.5, *, Generator? generator=None) -> Tensor"),
    .aliases = "bernoulli.float",
    .tags = FILLS,
    .shape = bernoulli_shape,
    .derivative = zero_gradient,
    .batch = batch_leading,
};

tn_status tn_bernoulli_(tn_tensor *self, double p, tn_generator *generator) {
    return CALL_IN_PLACE(bernoulli_op, TENSOR(self), FLOAT(p), GENERATOR(generator));
}
