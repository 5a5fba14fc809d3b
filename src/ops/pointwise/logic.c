/* Truth values, bits and divisors. */
#include "ops/pointwise/pointwise.h"

/* ---- Truth values ---- */

/* For bools, xor has the faster kernel. */
static void logical_not_compose(tn_op_call *call) {
    if (tn_arg_array(call, 0)->dtype == TN_BOOL)
        FORWARD(call, bitwise_xor_op, TENSOR(tn_arg_tensor(call, 0)), BOOL(true));
    else
        FORWARD(call, eq_op, TENSOR(tn_arg_tensor(call, 0)), BOOL(false));
}

const tn_op logical_not_op = {
    SCHEMA("logical_not(Tensor self) -> Tensor"),
    .tags = TN_OP_POINTWISE | TN_OP_NO_GRADIENT,
    .compose = logical_not_compose,
};

tn_tensor *tn_logical_not(tn_tensor *self) {
    return CALL(logical_not_op, TENSOR(self));
}

tn_status tn_logical_not_(tn_tensor *self) {
    return CALL_IN_PLACE(logical_not_op, TENSOR(self));
}

static void logical_shape(tn_op_call *call) {
    define_truth(call, 2, tn_promote_args(call, 0, 2));
}

const tn_op logical_and_op = {
    SCHEMA("logical_and(Tensor self, Tensor other) -> Tensor"),
    .tags = TN_OP_POINTWISE | TN_OP_NO_GRADIENT,
    .shape = logical_shape,
};

tn_tensor *tn_logical_and(tn_tensor *self, tn_tensor *other) {
    return CALL(logical_and_op, TENSOR(self), TENSOR(other));
}

tn_status tn_logical_and_(tn_tensor *self, tn_tensor *other) {
    return CALL_IN_PLACE(logical_and_op, TENSOR(self), TENSOR(other));
}

const tn_op logical_or_op = {
    SCHEMA("logical_or(Tensor self, Tensor other) -> Tensor"),
    .tags = TN_OP_POINTWISE | TN_OP_NO_GRADIENT,
    .shape = logical_shape,
};

tn_tensor *tn_logical_or(tn_tensor *self, tn_tensor *other) {
    return CALL(logical_or_op, TENSOR(self), TENSOR(other));
}

tn_status tn_logical_or_(tn_tensor *self, tn_tensor *other) {
    return CALL_IN_PLACE(logical_or_op, TENSOR(self), TENSOR(other));
}

const tn_op logical_xor_op = {
    SCHEMA("logical_xor(Tensor self, Tensor other) -> Tensor"),
    .tags = TN_OP_POINTWISE | TN_OP_NO_GRADIENT,
    .shape = logical_shape,
};

tn_tensor *tn_logical_xor(tn_tensor *self, tn_tensor *other) {
    return CALL(logical_xor_op, TENSOR(self), TENSOR(other));
}

tn_status tn_logical_xor_(tn_tensor *self, tn_tensor *other) {
    return CALL_IN_PLACE(logical_xor_op, TENSOR(self), TENSOR(other));
}

/* ---- Bits ---- */

static void bitwise_not_compose(tn_op_call *call) {
    tn_dtype dtype = tn_arg_array(call, 0)->dtype;
    if (check_dtype(call, dtype, BOOLS | INTEGERS))
        FORWARD(call, bitwise_xor_op, TENSOR(tn_arg_tensor(call, 0)), dtype == TN_BOOL ? BOOL(true) : INT(-1));
}

const tn_op bitwise_not_op = {
    SCHEMA("bitwise_not(Tensor self) -> Tensor"),
    .tags = TN_OP_POINTWISE | TN_OP_NO_GRADIENT,
    .compose = bitwise_not_compose,
};

tn_tensor *tn_bitwise_not(tn_tensor *self) {
    return CALL(bitwise_not_op, TENSOR(self));
}

tn_status tn_bitwise_not_(tn_tensor *self) {
    return CALL_IN_PLACE(bitwise_not_op, TENSOR(self));
}

static void bitwise_shape(tn_op_call *call) {
    define_promoted(call, 2, BOOLS | INTEGERS);
}

const tn_op bitwise_and_op = {
    SCHEMA("bitwise_and.Tensor(Tensor self, Tensor other) -> Tensor"),
    .aliases = "bitwise_and.Scalar bitwise_and.Scalar_Tensor __and__.Tensor __and__.Scalar",
    .tags = TN_OP_POINTWISE | TN_OP_NO_GRADIENT,
    .shape = bitwise_shape,
};

tn_tensor *tn_bitwise_and(tn_tensor *self, tn_tensor *other) {
    return CALL(bitwise_and_op, TENSOR(self), TENSOR(other));
}

tn_status tn_bitwise_and_(tn_tensor *self, tn_tensor *other) {
    return CALL_IN_PLACE(bitwise_and_op, TENSOR(self), TENSOR(other));
}

const tn_op bitwise_or_op = {
    SCHEMA("bitwise_or.Tensor(Tensor self, Tensor other) -> Tensor"),
    .aliases = "bitwise_or.Scalar bitwise_or.Scalar_Tensor __or__.Tensor __or__.Scalar",
    .tags = TN_OP_POINTWISE | TN_OP_NO_GRADIENT,
    .shape = bitwise_shape,
};

tn_tensor *tn_bitwise_or(tn_tensor *self, tn_tensor *other) {
    return CALL(bitwise_or_op, TENSOR(self), TENSOR(other));
}

tn_status tn_bitwise_or_(tn_tensor *self, tn_tensor *other) {
    return CALL_IN_PLACE(bitwise_or_op, TENSOR(self), TENSOR(other));
}

const tn_op bitwise_xor_op = {
    SCHEMA("bitwise_xor.Tensor(Tensor self, Tensor other) -> Tensor"),
    .aliases = "bitwise_xor.Scalar bitwise_xor.Scalar_Tensor __xor__.Tensor __xor__.Scalar",
    .tags = TN_OP_POINTWISE | TN_OP_NO_GRADIENT,
    .shape = bitwise_shape,
};

tn_tensor *tn_bitwise_xor(tn_tensor *self, tn_tensor *other) {
    return CALL(bitwise_xor_op, TENSOR(self), TENSOR(other));
}

tn_status tn_bitwise_xor_(tn_tensor *self, tn_tensor *other) {
    return CALL_IN_PLACE(bitwise_xor_op, TENSOR(self), TENSOR(other));
}

static void integers_shape(tn_op_call *call) {
    define_promoted(call, 2, INTEGERS);
}

const tn_op bitwise_left_shift_op = {
    SCHEMA("bitwise_left_shift.Tensor(Tensor self, Tensor other) -> Tensor"),
    .aliases = "bitwise_left_shift.Tensor_Scalar bitwise_left_shift.Scalar_Tensor __lshift__.Tensor __lshift__.Scalar",
    .tags = TN_OP_POINTWISE | TN_OP_NO_GRADIENT,
    .shape = integers_shape,
};

tn_tensor *tn_bitwise_left_shift(tn_tensor *self, tn_tensor *other) {
    return CALL(bitwise_left_shift_op, TENSOR(self), TENSOR(other));
}

tn_status tn_bitwise_left_shift_(tn_tensor *self, tn_tensor *other) {
    return CALL_IN_PLACE(bitwise_left_shift_op, TENSOR(self), TENSOR(other));
}

const tn_op bitwise_right_shift_op = {
    SCHEMA("bitwise_right_shift.Tensor(Tensor self, Tensor other) -> Tensor"),
    .aliases =
        "bitwise_right_shift.Tensor_Scalar bitwise_right_shift.Scalar_Tensor __rshift__.Tensor __rshift__.Scalar",
    .tags = TN_OP_POINTWISE | TN_OP_NO_GRADIENT,
    .shape = integers_shape,
};

tn_tensor *tn_bitwise_right_shift(tn_tensor *self, tn_tensor *other) {
    return CALL(bitwise_right_shift_op, TENSOR(self), TENSOR(other));
}

tn_status tn_bitwise_right_shift_(tn_tensor *self, tn_tensor *other) {
    return CALL_IN_PLACE(bitwise_right_shift_op, TENSOR(self), TENSOR(other));
}

/* ---- Divisors ---- */

const tn_op gcd_op = {
    SCHEMA("gcd(Tensor self, Tensor other) -> Tensor"),
    .tags = TN_OP_POINTWISE | TN_OP_NO_GRADIENT,
    .shape = integers_shape,
};

tn_tensor *tn_gcd(tn_tensor *self, tn_tensor *other) {
    return CALL(gcd_op, TENSOR(self), TENSOR(other));
}

tn_status tn_gcd_(tn_tensor *self, tn_tensor *other) {
    return CALL_IN_PLACE(gcd_op, TENSOR(self), TENSOR(other));
}

const tn_op lcm_op = {
    SCHEMA("lcm(Tensor self, Tensor other) -> Tensor"),
    .tags = TN_OP_POINTWISE | TN_OP_NO_GRADIENT,
    .shape = integers_shape,
};

tn_tensor *tn_lcm(tn_tensor *self, tn_tensor *other) {
    return CALL(lcm_op, TENSOR(self), TENSOR(other));
}

tn_status tn_lcm_(tn_tensor *self, tn_tensor *other) {
    return CALL_IN_PLACE(lcm_op, TENSOR(self), TENSOR(other));
}
