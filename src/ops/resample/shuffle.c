/* The shuffles, which move elements between space and channels, or among channels. */
#include "ops/ops.h"

/* Sees argument 0 as `split`, puts those dimensions in `order`, and copies them to a result of `shape`. The first
   dimension of the order is the batch, and the `channel_dims` after it make up the result's channels. */
static void shuffle(tn_op_call *call, tn_dims split, tn_dims order, int64_t channel_dims, tn_dims shape) {
    bool channels_last = tn_array_memory_format(tn_arg_array(call, 0)) == TN_CHANNELS_LAST;
    for (int64_t i = 0; i < channel_dims && channels_last; i++) {
        dims_insert(&order, order.count, order.at[1]);
        dims_remove(&order, 1);
    }
    tn_tensor *moved =
        tn_clone_with(tn_permute(tn_reshape(tn_arg_tensor(call, 0), split), order), TN_CONTIGUOUS_FORMAT);
    if (channels_last)
        moved = tn_permute(tn_view(moved, TN_DIMS(shape.at[0], shape.at[2], shape.at[3], shape.at[1])),
                           TN_DIMS(0, 3, 1, 2));
    tn_set_result(call, 0, channels_last ? moved : tn_view(moved, shape));
}

/* Whether argument 0 has three dimensions at least, and argument 1 is positive. */
static bool check_shuffle(const tn_op_call *call, const char *name) {
    const tn_array *input = tn_arg_array(call, 0);
    if (input->ndim < 3)
        tn_call_fail(call, TN_ERROR_SHAPE, "expected at least 3 dimensions, but got %s", array_shape_text(input).text);
    else if (tn_arg_int(call, 1) < 1)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "%s must be positive, but is %lld", name, (long long)tn_arg_int(call, 1));
    return !tn_error();
}

/* Whether `factor` divides the size, which it then replaces with the quotient. */
static bool divide(int64_t *size, int64_t factor) {
    bool divides = *size % factor == 0;
    *size /= factor;
    return divides;
}

static bool multiply(int64_t *size, int64_t factor) {
    return !__builtin_mul_overflow(*size, factor, size);
}

static void pixel_shuffle_compose(tn_op_call *call) {
    if (!check_shuffle(call, "the factor"))
        return;
    bool to_space = tn_call_op(call) == &pixel_shuffle_op;
    tn_dims from = tn_array_shape(tn_arg_array(call, 0)), to = from;
    int64_t r = tn_arg_int(call, 1), first = from.count - 3, batch = dims_product(&from, 0, first);
    const int64_t *in = from.at + first;
    int64_t *out = to.at + first;
    for (int axis = 1; axis <= 2; axis++) {
        if (divide(&out[to_space ? 0 : axis], r) && multiply(&out[to_space ? axis : 0], r))
            continue;
        tn_call_fail(call, TN_ERROR_SHAPE, "a factor of %lld does not fit the %s of %s", (long long)r,
                     to_space ? "channels" : "height and width", tn_dims_text(from).text);
        return;
    }
    if (to_space)
        shuffle(call, TN_DIMS(batch, out[0], r, r, in[1], in[2]), TN_DIMS(0, 1, 4, 2, 5, 3), 1, to);
    else
        shuffle(call, TN_DIMS(batch, in[0], out[1], r, out[2], r), TN_DIMS(0, 1, 3, 5, 2, 4), 3, to);
}

const tn_op pixel_shuffle_op = {
    SCHEMA("pixel_shuffle(Tensor self, int upscale_factor) -> Tensor"),
    .compose = pixel_shuffle_compose,
};

const tn_op pixel_unshuffle_op = {
    SCHEMA("pixel_unshuffle(Tensor self, int downscale_factor) -> Tensor"),
    .compose = pixel_shuffle_compose,
};

tn_tensor *tn_pixel_shuffle(tn_tensor *input, int64_t upscale_factor) {
    return CALL(pixel_shuffle_op, TENSOR(input), INT(upscale_factor));
}

tn_tensor *tn_pixel_unshuffle(tn_tensor *input, int64_t downscale_factor) {
    return CALL(pixel_unshuffle_op, TENSOR(input), INT(downscale_factor));
}

static void channel_shuffle_compose(tn_op_call *call) {
    if (!check_shuffle(call, "`groups`"))
        return;
    tn_dims shape = tn_array_shape(tn_arg_array(call, 0));
    int64_t groups = tn_arg_int(call, 1), members = shape.at[1];
    if (divide(&members, groups))
        shuffle(call, TN_DIMS(shape.at[0], groups, members, dims_product(&shape, 2, shape.count)), TN_DIMS(0, 2, 1, 3),
                2, shape);
    else
        tn_call_fail(call, TN_ERROR_SHAPE, "cannot divide the channels of %s into %lld groups",
                     tn_dims_text(shape).text, (long long)groups);
}

const tn_op channel_shuffle_op = {
    SCHEMA("channel_shuffle(Tensor self, int groups) -> Tensor"),
    .aliases = "native_channel_shuffle",
    .compose = channel_shuffle_compose,
};

tn_tensor *tn_channel_shuffle(tn_tensor *input, int64_t groups) {
    return CALL(channel_shuffle_op, TENSOR(input), INT(groups));
}
