/* Cutting a tensor into views. All the pieces share one step of the tape, so that their gradients are joined once. */
#include "ops/ops.h"

/* Each piece takes some 200 bytes, which no memory limit counts. */
enum { MOST_PIECES = 1 << 24 };

/* Adds the slices from `start` up to `end`, or with TN_NONE for `end` the one at `start`, without its dimension. */
static void add_piece(tn_op_call *call, tn_list *pieces, int64_t dim, int64_t start, int64_t end) {
    tn_tensor *self = tn_arg_tensor(call, 0);
    tn_tensor *piece = end == TN_NONE ? tn_select(self, dim, start) : tn_slice(self, dim, start, end, 1);
    tn_list_append(pieces, piece);
    tn_free(piece);
}

static tn_list *room_for(const tn_op_call *call, int64_t count) {
    if (count > MOST_PIECES)
        tn_call_fail(call, TN_ERROR_SHAPE, "cannot make %lld pieces; there can be 2^24", (long long)count);
    return tn_list_new();
}

/* Joins the pieces in the order that `like` has in memory. The gradient of a permuted view then needs no second copy to
   get its base's shape. */
static tn_tensor *cat_like(tn_list *pieces, int64_t dim, const tn_array *like) {
    if (tn_array_is_contiguous(like) || !array_is_dense(like))
        return tn_cat(pieces, dim);
    tn_dims order = {.count = like->ndim}, places = order;
    for (int d = 0; d < like->ndim; d++) {
        for (int other = 0; other < like->ndim; other++)
            places.at[d] += like->strides[other] + (other < d) > like->strides[d];
        order.at[places.at[d]] = d;
    }
    for (int64_t i = 0; i < tn_list_size(pieces); i++)
        tn_list_set(pieces, i, tn_permute(tn_list_get(pieces, i), order));
    return tn_permute(tn_cat(pieces, places.at[dim]), places);
}

/* `length_of` gives the number of slices in a piece, for the zeros that stand in for a missing gradient. */
static void join_gradients(tn_backward_step *step, int64_t dim, int64_t (*length_of)(const tn_backward_step *, int)) {
    const tn_array *self = tn_saved_array(step, 0);
    tn_dims shape = tn_array_shape(self);
    tn_tensor *zero = NULL;
    tn_list *grads = tn_list_new();
    for (int i = 0; i < tn_result_grad_count(step) && !tn_error(); i++) {
        tn_tensor *grad = tn_result_grad(step, i);
        shape.at[dim] = length_of(step, i);
        if (!grad && !zero)
            zero = tn_zeros(TN_NO_DIMS, self->dtype, self->device);
        tn_list_append(grads, grad ? tn_view(grad, shape) : tn_expand(zero, shape));
    }
    tn_set_arg_grad(step, 0, cat_like(grads, dim, self));
}

/* ---- Pieces of one length ---- */

static void split_compose(tn_op_call *call) {
    int64_t dim = arg_existing_dim(call, 2), size = tn_arg_int(call, 1);
    if (dim < 0)
        return;
    int64_t length = tn_arg_array(call, 0)->shape[dim];
    if (size < 0 || (size == 0 && length > 0)) {
        tn_call_fail(call, TN_ERROR_ARGUMENT, "cannot cut %lld slices into pieces of %lld", (long long)length,
                     (long long)size);
        return;
    }
    int64_t count = length > 0 ? (length - 1) / size + 1 : 1;
    tn_list *pieces = room_for(call, count);
    for (int64_t i = 0; i < count && !tn_error(); i++)
        add_piece(call, pieces, dim, i * size, i + 1 < count ? (i + 1) * size : length);
    tn_set_list_result(call, pieces);
}

static int64_t split_length(const tn_backward_step *step, int piece) {
    int64_t size = tn_saved_int(step, 1), left = tn_saved_array(step, 0)->shape[tn_saved_int(step, 2)] - piece * size;
    return left < size ? left : size;
}

static void split_derivative(tn_backward_step *step) {
    join_gradients(step, tn_saved_int(step, 2), split_length);
}

const tn_op split_op = {
    SCHEMA("split.Tensor(Tensor(a) self, int split_size, int dim=0) -> Tensor(a)[]"),
    .tags = TN_OP_VIEW,
    .compose = split_compose,
    .derivative = split_derivative,
};

tn_list *tn_split(tn_tensor *self, int64_t size, int64_t dim) {
    return call_for_list(&split_op, TN_ARGS(TENSOR(self), INT(size), INT(dim)));
}

static void unbind_compose(tn_op_call *call) {
    int64_t dim = arg_existing_dim(call, 1), count = dim < 0 ? 0 : tn_arg_array(call, 0)->shape[dim];
    tn_list *pieces = room_for(call, count);
    for (int64_t i = 0; i < count && !tn_error(); i++)
        add_piece(call, pieces, dim, i, TN_NONE);
    tn_set_list_result(call, pieces);
}

static int64_t one_slice(const tn_backward_step *step, int piece) {
    (void)step, (void)piece;
    return 1;
}

static void unbind_derivative(tn_backward_step *step) {
    join_gradients(step, tn_saved_int(step, 1), one_slice);
}

const tn_op unbind_op = {
    SCHEMA("unbind.int(Tensor(a) self, int dim=0) -> Tensor(a)[]"),
    .tags = TN_OP_VIEW,
    .compose = unbind_compose,
    .derivative = unbind_derivative,
};

tn_list *tn_unbind(tn_tensor *self, int64_t dim) {
    return call_for_list(&unbind_op, TN_ARGS(TENSOR(self), INT(dim)));
}

/* The number of pieces that argument 1 asks for, and the dimension in argument 2; or 0, with an error. */
static int64_t piece_count(tn_op_call *call, int64_t *dim) {
    int64_t count = tn_arg_int(call, 1);
    if (count < 1)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "cannot make %lld pieces", (long long)count);
    *dim = arg_existing_dim(call, 2);
    return *dim < 0 ? 0 : count;
}

static void chunk_compose(tn_op_call *call) {
    int64_t dim, count = piece_count(call, &dim);
    if (count == 0)
        return;
    int64_t length = tn_arg_array(call, 0)->shape[dim];
    tn_tensor *self = tn_arg_tensor(call, 0);
    tn_set_list_result(call,
                       length > 0 ? tn_split(self, (length - 1) / count + 1, dim) : tn_tensor_split(self, count, dim));
}

const tn_op chunk_op = {
    SCHEMA("chunk(Tensor(a) self, int chunks, int dim=0) -> Tensor(a)[]"),
    .compose = chunk_compose,
};

tn_list *tn_chunk(tn_tensor *self, int64_t chunks, int64_t dim) {
    return call_for_list(&chunk_op, TN_ARGS(TENSOR(self), INT(chunks), INT(dim)));
}

/* ---- Pieces of different lengths ---- */

static void split_with_sizes_compose(tn_op_call *call) {
    int64_t dim = arg_existing_dim(call, 2), start = 0;
    if (dim < 0)
        return;
    tn_dims sizes = tn_arg_dims(call, 1);
    int64_t length = tn_arg_array(call, 0)->shape[dim], made = 0;
    tn_list *pieces = tn_list_new();
    for (; made < sizes.count && sizes.at[made] >= 0 && sizes.at[made] <= length - start; start += sizes.at[made++])
        add_piece(call, pieces, dim, start, start + sizes.at[made]);
    if (made < sizes.count || start < length)
        tn_call_fail(call, TN_ERROR_SHAPE, "cannot cut %lld slices into pieces of %s", (long long)length,
                     tn_dims_text(sizes).text);
    tn_set_list_result(call, pieces);
}

static int64_t listed_length(const tn_backward_step *step, int piece) {
    return tn_saved_dims(step, 1).at[piece];
}

static void split_with_sizes_derivative(tn_backward_step *step) {
    join_gradients(step, tn_saved_int(step, 2), listed_length);
}

const tn_op split_with_sizes_op = {
    SCHEMA("split_with_sizes(Tensor(a) self, int[] split_sizes, int dim=0) -> Tensor(a)[]"),
    .aliases = "split.sizes",
    .tags = TN_OP_VIEW,
    .compose = split_with_sizes_compose,
    .derivative = split_with_sizes_derivative,
};

tn_list *tn_split_with_sizes(tn_tensor *self, tn_dims sizes, int64_t dim) {
    return call_for_list(&split_with_sizes_op, TN_ARGS(TENSOR(self), DIMS(&sizes), INT(dim)));
}

static int64_t section_length(int64_t length, int64_t count, int64_t piece) {
    return length / count + (piece < length % count);
}

static void tensor_split_compose(tn_op_call *call) {
    int64_t dim, count = piece_count(call, &dim);
    tn_list *pieces = room_for(call, count);
    for (int64_t i = 0, start = 0; i < count && !tn_error(); i++) {
        int64_t end = start + section_length(tn_arg_array(call, 0)->shape[dim], count, i);
        add_piece(call, pieces, dim, start, end);
        start = end;
    }
    tn_set_list_result(call, pieces);
}

static int64_t saved_section_length(const tn_backward_step *step, int piece) {
    return section_length(tn_saved_array(step, 0)->shape[tn_saved_int(step, 2)], tn_saved_int(step, 1), piece);
}

static void tensor_split_derivative(tn_backward_step *step) {
    join_gradients(step, tn_saved_int(step, 2), saved_section_length);
}

const tn_op tensor_split_op = {
    SCHEMA("tensor_split.sections(Tensor(a) self, int sections, int dim=0) -> Tensor(a)[]"),
    .tags = TN_OP_VIEW,
    .compose = tensor_split_compose,
    .derivative = tensor_split_derivative,
};

tn_list *tn_tensor_split(tn_tensor *self, int64_t sections, int64_t dim) {
    return call_for_list(&tensor_split_op, TN_ARGS(TENSOR(self), INT(sections), INT(dim)));
}

/* These pieces may overlap, so each is a slice with a gradient of its own. */
static void cut_at(tn_op_call *call, int64_t dim, const int64_t *cuts, int64_t count) {
    tn_list *pieces = tn_list_new();
    for (int64_t i = 0; i <= count && !tn_error(); i++)
        tn_list_append(
            pieces, tn_slice(tn_arg_tensor(call, 0), dim, i > 0 ? cuts[i - 1] : 0, i < count ? cuts[i] : TN_NONE, 1));
    tn_set_list_result(call, pieces);
}

static void tensor_split_indices_compose(tn_op_call *call) {
    tn_dims cuts = tn_arg_dims(call, 1);
    cut_at(call, arg_existing_dim(call, 2), cuts.at, cuts.count);
}

const tn_op tensor_split_indices_op = {
    SCHEMA("tensor_split.indices(Tensor(a) self, int[] indices, int dim=0) -> Tensor(a)[]"),
    .compose = tensor_split_indices_compose,
};

tn_list *tn_tensor_split_indices(tn_tensor *self, tn_dims indices, int64_t dim) {
    return call_for_list(&tensor_split_indices_op, TN_ARGS(TENSOR(self), DIMS(&indices), INT(dim)));
}

static void tensor_split_tensor_compose(tn_op_call *call) {
    const tn_array *cuts = tn_arg_array(call, 1);
    if (cuts->dtype != TN_INT64)
        tn_call_fail(call, TN_ERROR_DTYPE, "the positions must be int64, but are %s", tn_dtype_name(cuts->dtype));
    else if (cuts->ndim > 1)
        tn_call_fail(call, TN_ERROR_SHAPE, "the positions must be a vector, but have shape %s",
                     array_shape_text(cuts).text);
    int64_t dim = arg_existing_dim(call, 2);
    tn_tensor *on_host = tn_to(tn_arg_tensor(call, 1), tn_cpu(), TN_INT64, false, TN_CONTIGUOUS_FORMAT);
    if (cuts->ndim == 0)
        tn_set_list_result(call, tn_tensor_split(tn_arg_tensor(call, 0), tn_item_int(on_host), dim));
    else if (on_host)
        cut_at(call, dim, tn_data_ptr(on_host), cuts->numel);
}

const tn_op tensor_split_tensor_op = {
    SCHEMA("tensor_split.tensor_indices_or_sections(Tensor(a) self, Tensor tensor_indices_or_sections, int dim=0) "
           "-> Tensor(a)[]"),
    .tags = TN_OP_MIXES_DEVICES,
    .compose = tensor_split_tensor_compose,
};

tn_list *tn_tensor_split_tensor(tn_tensor *self, tn_tensor *indices, int64_t dim) {
    return call_for_list(&tensor_split_tensor_op, TN_ARGS(TENSOR(self), TENSOR(indices), INT(dim)));
}

/* ---- NumPy's splits. Argument 1 is a number of equal pieces, or the positions to cut at. ---- */

static void split_along(tn_op_call *call, int least_ndim, int dim) {
    const tn_array *self = tn_arg_array(call, 0);
    tn_value cuts = tn_arg_value(call, 1);
    if (self->ndim < least_ndim)
        tn_call_fail(call, TN_ERROR_SHAPE, "needs at least %d dimensions, but the shape is %s", least_ndim,
                     array_shape_text(self).text);
    else if (cuts.kind == TN_VALUE_DIMS)
        cut_at(call, dim, cuts.as.dims->at, cuts.as.dims->count);
    else if (cuts.as.integer < 1 || self->shape[dim] % cuts.as.integer != 0)
        tn_call_fail(call, TN_ERROR_SHAPE, "cannot cut %lld slices into %lld equal pieces", (long long)self->shape[dim],
                     (long long)cuts.as.integer);
    else
        tn_set_list_result(call, tn_tensor_split(tn_arg_tensor(call, 0), cuts.as.integer, dim));
}

static void hsplit_compose(tn_op_call *call) {
    split_along(call, 1, tn_arg_array(call, 0)->ndim > 1);
}

const tn_op hsplit_op = {
    SCHEMA("hsplit.int(Tensor(a) self, int sections) -> Tensor(a)[]"),
    .compose = hsplit_compose,
};

const tn_op hsplit_array_op = {
    SCHEMA("hsplit.array(Tensor(a) self, int[] indices) -> Tensor(a)[]"),
    .compose = hsplit_compose,
};

tn_list *tn_hsplit(tn_tensor *self, int64_t sections) {
    return call_for_list(&hsplit_op, TN_ARGS(TENSOR(self), INT(sections)));
}

static void vsplit_compose(tn_op_call *call) {
    split_along(call, 2, 0);
}

const tn_op vsplit_op = {
    SCHEMA("vsplit.int(Tensor(a) self, int sections) -> Tensor(a)[]"),
    .compose = vsplit_compose,
};

const tn_op vsplit_array_op = {
    SCHEMA("vsplit.array(Tensor(a) self, int[] indices) -> Tensor(a)[]"),
    .compose = vsplit_compose,
};

tn_list *tn_vsplit(tn_tensor *self, int64_t sections) {
    return call_for_list(&vsplit_op, TN_ARGS(TENSOR(self), INT(sections)));
}

static void dsplit_compose(tn_op_call *call) {
    split_along(call, 3, 2);
}

const tn_op dsplit_op = {
    SCHEMA("dsplit.int(Tensor(a) self, int sections) -> Tensor(a)[]"),
    .compose = dsplit_compose,
};

const tn_op dsplit_array_op = {
    SCHEMA("dsplit.array(Tensor(a) self, int[] indices) -> Tensor(a)[]"),
    .compose = dsplit_compose,
};

tn_list *tn_dsplit(tn_tensor *self, int64_t sections) {
    return call_for_list(&dsplit_op, TN_ARGS(TENSOR(self), INT(sections)));
}
