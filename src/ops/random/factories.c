/* New tensors of random numbers. Each op has a twin that takes a generator just before the options, and one function
   serves both. */
#include "ops/random/random.h"

#define DRAWN_OPTIONS "*, Generator? generator, ScalarType? dtype=None, Device? device=None"
#define DRAWN_LIKE_OPTIONS DRAWN_OPTIONS ", MemoryFormat? memory_format=None"

/* The position of `dtype`. */
static int first_option(const tn_op_call *call) {
    return tn_arg_count(call) - (tn_call_op(call)->tags & TN_OP_LIKE_SELF ? 3 : 2);
}

static tn_generator *generator_of(const tn_op_call *call) {
    return arg_generator(call, first_option(call) - 1);
}

/* Uninitialised: like argument 0 if the op says so, and otherwise of the size in `size_arg`. */
static tn_tensor *new_result(const tn_op_call *call, int size_arg, tn_dtype usual) {
    if (tn_call_op(call)->tags & TN_OP_LIKE_SELF)
        return new_like_with_options(call, first_option(call));
    return new_sized(call, size_arg, arg_dtype(call, first_option(call), usual), TN_CONTIGUOUS_FORMAT);
}

/* ---- Real and complex numbers ---- */

static void set_drawn(tn_op_call *call, int size_arg, const tn_op *op, double first, double second) {
    tn_tensor *result = new_result(call, size_arg, TN_FLOAT32);
    if (result && check_dtype(call, tn_tensor_dtype(result), INEXACT))
        CALL_IN_PLACE(*op, TENSOR(result), FLOAT(first), FLOAT(second), GENERATOR(generator_of(call)));
    tn_set_result(call, 0, result);
}

static void rand_compose(tn_op_call *call) {
    set_drawn(call, 0, &uniform_op, 0, 1);
}

const tn_op rand_op = {
    SCHEMA("rand(int[] size, " OPTIONS ") -> Tensor"),
    .tags = TN_OP_RANDOM,
    .compose = rand_compose,
};

const tn_op rand_generator_op = {
    SCHEMA("rand.generator(int[] size, " DRAWN_OPTIONS ") -> Tensor"),
    .tags = TN_OP_RANDOM,
    .compose = rand_compose,
};

tn_tensor *tn_rand(tn_dims shape, tn_dtype dtype, tn_device device) {
    return CALL(rand_op, DIMS(&shape), INT(dtype), DEVICE(device));
}

const tn_op rand_like_op = {
    SCHEMA("rand_like(Tensor self, " LIKE_OPTIONS ") -> Tensor"),
    .tags = TN_OP_NO_GRADIENT | FILLS,
    .compose = rand_compose,
};

const tn_op rand_like_generator_op = {
    SCHEMA("rand_like.generator(Tensor self, " DRAWN_LIKE_OPTIONS ") -> Tensor"),
    .tags = TN_OP_NO_GRADIENT | FILLS,
    .compose = rand_compose,
};

tn_tensor *tn_rand_like(tn_tensor *like) {
    return CALL(rand_like_op, TENSOR(like));
}

static void randn_compose(tn_op_call *call) {
    set_drawn(call, 0, &normal_op, 0, 1);
}

const tn_op randn_op = {
    SCHEMA("randn(int[] size, " OPTIONS ") -> Tensor"),
    .tags = TN_OP_RANDOM,
    .compose = randn_compose,
};

const tn_op randn_generator_op = {
    SCHEMA("randn.generator(int[] size, " DRAWN_OPTIONS ") -> Tensor"),
    .tags = TN_OP_RANDOM,
    .compose = randn_compose,
};

tn_tensor *tn_randn(tn_dims shape, tn_dtype dtype, tn_device device) {
    return CALL(randn_op, DIMS(&shape), INT(dtype), DEVICE(device));
}

const tn_op randn_like_op = {
    SCHEMA("randn_like(Tensor self, " LIKE_OPTIONS ") -> Tensor"),
    .tags = TN_OP_NO_GRADIENT | FILLS,
    .compose = randn_compose,
};

const tn_op randn_like_generator_op = {
    SCHEMA("randn_like.generator(Tensor self, " DRAWN_LIKE_OPTIONS ") -> Tensor"),
    .tags = TN_OP_NO_GRADIENT | FILLS,
    .compose = randn_compose,
};

tn_tensor *tn_randn_like(tn_tensor *like) {
    return CALL(randn_like_op, TENSOR(like));
}

static void normal_sized_compose(tn_op_call *call) {
    set_drawn(call, 2, &normal_op, tn_arg_float(call, 0), tn_arg_float(call, 1));
}

const tn_op normal_sized_op = {
    SCHEMA(
        "normal.float_float(float mean, float std, int[] size, *, Generator? generator=None, ScalarType? dtype=None, "
        "Device? device=None) -> Tensor"),
    .tags = TN_OP_RANDOM,
    .compose = normal_sized_compose,
};

/* ---- Whole numbers ---- */

static void set_whole(tn_op_call *call, int size_arg, int64_t low, int64_t high) {
    tn_tensor *result = new_result(call, size_arg, TN_INT64);
    tn_random_(result, low, high, generator_of(call));
    tn_set_result(call, 0, result);
}

static void randint_compose(tn_op_call *call) {
    set_whole(call, 2, tn_arg_int(call, 0), tn_arg_int(call, 1));
}

const tn_op randint_op = {
    SCHEMA("randint.low(int low, int high, int[] size, " OPTIONS ") -> Tensor"),
    .tags = TN_OP_RANDOM,
    .compose = randint_compose,
};

const tn_op randint_generator_op = {
    SCHEMA("randint.low_generator(int low, int high, int[] size, " DRAWN_OPTIONS ") -> Tensor"),
    .tags = TN_OP_RANDOM,
    .compose = randint_compose,
};

tn_tensor *tn_randint(int64_t low, int64_t high, tn_dims shape, tn_dtype dtype, tn_device device) {
    return CALL(randint_op, INT(low), INT(high), DIMS(&shape), INT(dtype), DEVICE(device));
}

static void randint_below_compose(tn_op_call *call) {
    set_whole(call, 1, 0, tn_arg_int(call, 0));
}

const tn_op randint_below_op = {
    SCHEMA("randint(int high, int[] size, " OPTIONS ") -> Tensor"),
    .tags = TN_OP_RANDOM,
    .compose = randint_below_compose,
};

const tn_op randint_below_generator_op = {
    SCHEMA("randint.generator(int high, int[] size, " DRAWN_OPTIONS ") -> Tensor"),
    .tags = TN_OP_RANDOM,
    .compose = randint_below_compose,
};

static void randint_like_compose(tn_op_call *call) {
    set_whole(call, 0, tn_arg_int(call, 1), tn_arg_int(call, 2));
}

const tn_op randint_like_op = {
    SCHEMA("randint_like.low_dtype(Tensor self, int low, int high, " LIKE_OPTIONS ") -> Tensor"),
    .tags = TN_OP_NO_GRADIENT | FILLS,
    .compose = randint_like_compose,
};

const tn_op randint_like_generator_op = {
    SCHEMA("randint_like.low_generator_dtype(Tensor self, int low, int high, " DRAWN_LIKE_OPTIONS ") -> Tensor"),
    .tags = TN_OP_NO_GRADIENT | FILLS,
    .compose = randint_like_compose,
};

tn_tensor *tn_randint_like(tn_tensor *like, int64_t low, int64_t high) {
    return CALL(randint_like_op, TENSOR(like), INT(low), INT(high));
}

/* `high` may be an int, or a 0-d tensor on the CPU. */
static void randint_like_below_compose(tn_op_call *call) {
    const tn_array *high = tn_arg_array(call, 1);
    if (high->ndim != 0)
        tn_call_fail(call, TN_ERROR_SHAPE, "`high` must be one number, but has shape %s", array_shape_text(high).text);
    else
        set_whole(call, 0, 0, tn_array_int(high));
}

const tn_op randint_like_below_op = {
    SCHEMA("randint_like(Tensor self, Tensor(cpu) high, " LIKE_OPTIONS ") -> Tensor"),
    .aliases = "randint_like.Tensor",
    .tags = TN_OP_NO_GRADIENT | FILLS,
    .compose = randint_like_below_compose,
};

const tn_op randint_like_below_generator_op = {
    SCHEMA("randint_like.generator(Tensor self, Tensor(cpu) high, " DRAWN_LIKE_OPTIONS ") -> Tensor"),
    .aliases = "randint_like.Tensor_generator",
    .tags = TN_OP_NO_GRADIENT | FILLS,
    .compose = randint_like_below_compose,
};

/* ---- Permutations ---- */

/* The order of random keys, which is the same on every device. Two keys tie with a chance of 2^-63. */
static void randperm_compose(tn_op_call *call) {
    int64_t count = tn_arg_int(call, 0);
    tn_dtype dtype = arg_dtype(call, first_option(call), TN_INT64);
    if (!check_dtype(call, dtype, SIGNED_ORDERED))
        return;
    if (count < 0 || count - 1 > largest_whole(dtype))
        tn_call_fail(call, TN_ERROR_ARGUMENT, "cannot permute %lld numbers of dtype %s", (long long)count,
                     tn_dtype_name(dtype));
    tn_tensor *keys = tn_empty(TN_DIMS(count), TN_INT64, tn_call_device(call));
    tn_random_(keys, 0, INT64_MAX, generator_of(call));
    tn_set_result(call, 0, tn_to_dtype(tn_argsort(keys, 0, false), dtype));
}

const tn_op randperm_op = {
    SCHEMA("randperm(int n, " OPTIONS ") -> Tensor"),
    .tags = TN_OP_RANDOM,
    .compose = randperm_compose,
};

const tn_op randperm_generator_op = {
    SCHEMA("randperm.generator(int n, " DRAWN_OPTIONS ") -> Tensor"),
    .tags = TN_OP_RANDOM,
    .compose = randperm_compose,
};

tn_tensor *tn_randperm(int64_t n, tn_dtype dtype, tn_device device, tn_generator *generator) {
    return CALL(randperm_generator_op, INT(n), GENERATOR(generator), INT(dtype), DEVICE(device));
}
