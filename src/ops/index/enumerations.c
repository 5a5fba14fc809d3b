/* Ops that work out their own indices: repeats, classes, triangles and combinations. */
#include "ops/checks.h"
#include "ops/index/index.h"

static tn_tensor *counting_to(int64_t count, tn_device device) {
    return tn_arange(0, count, 1, TN_INT64, device);
}

static bool check_not_negative(const tn_op_call *call, int arg, const char *name) {
    int64_t value = tn_arg_int(call, arg);
    if (value < 0)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "`%s` cannot be negative, but is %lld", name, (long long)value);
    return value >= 0;
}

static int64_t checked_product(const tn_op_call *call, int64_t a, int64_t b) {
    int64_t product;
    if (!__builtin_mul_overflow(a, b, &product))
        return product;
    tn_call_fail(call, TN_ERROR_SHAPE, "a size of %lld times %lld overflows", (long long)a, (long long)b);
    return 0;
}

static bool check_vector(const tn_op_call *call, const tn_array *array) {
    if (array->ndim != 1)
        tn_call_fail(call, TN_ERROR_SHAPE, "expected a vector, but got shape %s", array_shape_text(array).text);
    return array->ndim == 1;
}

/* ---- repeat_interleave ---- */

tn_tensor *runs_of(tn_tensor *ends, int64_t total) {
    /* No tensor is as large as INT64_MAX either. */
    tn_tensor *marks = tn_zeros(TN_DIMS(total + (total < INT64_MAX)), TN_INT64, tn_tensor_device(ends));
    tn_scatter_add_(marks, 0, ends, tn_int(1));
    return tn_cumsum(tn_narrow(marks, 0, 0, total), 0);
}

static tn_tensor *repeated_positions(const tn_op_call *call, tn_tensor *repeats, int size_arg) {
    int64_t total = tn_arg_int(call, size_arg);
    check_values(call, tn_ge(repeats, tn_int(0)), "a count of repeats is negative");
    if (total == TN_NONE)
        total = tn_item_int(tn_sum(repeats));
    else if (check_not_negative(call, size_arg, "output_size"))
        check_values(call, tn_eq(tn_sum(repeats), tn_int(total)), "`output_size` is not the sum of the repeats");
    return runs_of(tn_cumsum(repeats, 0), total);
}

static void repeat_positions_compose(tn_op_call *call) {
    const tn_array *repeats = tn_arg_array(call, 0);
    if (check_index_dtype(call, 0, "repeats") && check_vector(call, repeats))
        tn_set_result(call, 0, tn_to_dtype(repeated_positions(call, tn_arg_tensor(call, 0), 1), repeats->dtype));
}

const tn_op repeat_positions_op = {
    SCHEMA("repeat_interleave.Tensor(Tensor repeats, *, int? output_size=None) -> Tensor"),
    .compose = repeat_positions_compose,
};

static tn_tensor *repeated_evenly(tn_op_call *call, tn_tensor *self, int64_t dim) {
    tn_dims shape = tn_shape(self);
    int64_t repeats = tn_arg_array(call, 1)->dtype == TN_INT64 ? tn_array_int(tn_arg_array(call, 1)) : -1;
    int64_t total = checked_product(call, shape.at[dim], repeats), expected = tn_arg_int(call, 3);
    if (repeats < 0)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "a count of repeats is negative");
    else if (expected != TN_NONE && expected != total)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "`output_size` is not the sum of the repeats");
    if (tn_error())
        return NULL;
    tn_dims around = TN_DIMS(dims_product(&shape, 0, dim + 1), 1, dims_product(&shape, dim + 1, shape.count));
    tn_tensor *copies = tn_expand(tn_reshape(self, around), TN_DIMS(-1, repeats, -1));
    shape.at[dim] = total;
    return CALL(unsafe_view_op, TENSOR(tn_clone_with(copies, TN_CONTIGUOUS_FORMAT)), DIMS(&shape));
}

static void repeat_interleave_compose(tn_op_call *call) {
    const tn_array *repeats = tn_arg_array(call, 1);
    bool flattens = arg_is_none(call, 2);
    tn_tensor *self = flattens ? flattened(tn_arg_tensor(call, 0)) : tn_arg_tensor(call, 0);
    int64_t dim = flattens ? 0 : arg_existing_dim(call, 2);
    if (tn_error() || !check_index_dtype(call, 1, "repeats"))
        return;
    int64_t size = tn_size(self, dim);
    if (tn_arg_is_number(call, 1)) {
        tn_set_result(call, 0, repeated_evenly(call, self, dim));
    } else if (repeats->ndim > 1 || (repeats->numel != 1 && repeats->numel != size)) {
        tn_call_fail(call, TN_ERROR_SHAPE, "`repeats` must hold 1 or %lld counts, but has shape %s", (long long)size,
                     array_shape_text(repeats).text);
    } else {
        tn_tensor *counts = tn_arg_tensor(call, 1);
        counts = repeats->ndim == 0 ? value_on(counts, TN_INT64, tn_call_device(call)) : counts;
        tn_tensor *positions = repeated_positions(call, tn_expand(counts, TN_DIMS(size)), 3);
        FORWARD(call, index_select_op, TENSOR(self), INT(dim), TENSOR(positions));
    }
}

const tn_op repeat_interleave_op = {
    SCHEMA("repeat_interleave.self_Tensor(Tensor self, Tensor repeats, int? dim=None, *, int? output_size=None) -> "
           "Tensor"),
    .aliases = "repeat_interleave.self_int",
    .compose = repeat_interleave_compose,
};

tn_tensor *tn_repeat_interleave(tn_tensor *self, tn_tensor *repeats, int64_t dim) {
    return tn_repeat_interleave_with(self, repeats, dim, TN_NONE);
}

tn_tensor *tn_repeat_interleave_with(tn_tensor *self, tn_tensor *repeats, int64_t dim, int64_t output_size) {
    return CALL(repeat_interleave_op, TENSOR(self), TENSOR(repeats), INT(dim), INT(output_size));
}

/* ---- one_hot ---- */

static void one_hot_compose(tn_op_call *call) {
    tn_tensor *self = tn_arg_tensor(call, 0);
    tn_dims shape = tn_shape(self);
    int64_t classes = tn_arg_int(call, 1);
    if (!check_index_dtype(call, 0, "self") || !check_ndim(call, shape.count + 1))
        return;
    if (classes == -1 && tn_numel(self) == 0) {
        tn_call_fail(call, TN_ERROR_ARGUMENT, "cannot count the classes of an empty tensor");
    } else if (classes == -1) {
        int64_t largest = tn_item_int(tn_max(self));
        classes = largest < 0 ? 0 : largest + (largest < INT64_MAX);
    } else {
        check_not_negative(call, 1, "num_classes");
    }
    shape.at[shape.count++] = classes;
    tn_tensor *index = tn_unsqueeze(checked_index(self, classes, false, "one_hot"), -1);
    tn_tensor *result = tn_zeros(shape, TN_INT64, tn_call_device(call));
    tn_scatter_(result, -1, index, tn_int(1));
    tn_set_result(call, 0, result);
}

const tn_op one_hot_op = {
    SCHEMA("one_hot(Tensor self, int num_classes=-1) -> Tensor"),
    .compose = one_hot_compose,
};

tn_tensor *tn_one_hot(tn_tensor *self, int64_t num_classes) {
    return CALL(one_hot_op, TENSOR(self), INT(num_classes == TN_NONE ? -1 : num_classes));
}

/* ---- unravel_index ---- */

tn_list *coordinates_in(tn_tensor *positions, tn_dims shape) {
    tn_tensor *coordinates[TN_MAX_DIMS] = {NULL};
    for (int64_t d = shape.count - 1; d > 0; d--) {
        coordinates[d] = tn_remainder(positions, tn_int(shape.at[d]));
        positions = tn_floor_divide(positions, tn_int(shape.at[d]));
    }
    coordinates[0] = positions;
    return tn_list_from(coordinates, shape.count);
}

static void unravel_index_compose(tn_op_call *call) {
    tn_dims shape = tn_arg_dims(call, 1);
    int64_t size = 1;
    check_dtype(call, tn_arg_array(call, 0)->dtype, INTEGERS);
    for (int64_t d = 0; d < shape.count; d++) {
        if (shape.at[d] < 0)
            tn_call_fail(call, TN_ERROR_SHAPE, "the shape %s has a negative size", tn_dims_text(shape).text);
        size = checked_product(call, size, shape.at[d]);
    }
    tn_tensor *positions = checked_index(tn_to_dtype(tn_arg_tensor(call, 0), TN_INT64), size, false, "unravel_index");
    tn_set_list_result(call, coordinates_in(positions, shape));
}

const tn_op unravel_index_op = {
    SCHEMA("unravel_index(Tensor indices, int[] shape) -> Tensor[]"),
    .compose = unravel_index_compose,
};

tn_list *tn_unravel_index(tn_tensor *indices, tn_dims shape) {
    return call_for_list(&unravel_index_op, TN_ARGS(TENSOR(indices), DIMS(&shape)));
}

/* ---- Triangles ---- */

static int64_t clamped(int64_t value, int64_t low, int64_t high) {
    return value < low ? low : value > high ? high : value;
}

/* The smallest box around the lower triangle of a matrix, which is at most twice as large. */
struct triangle {
    int64_t first_row, rows, columns, count;
};

static struct triangle lower_triangle(int64_t rows, int64_t columns, int64_t offset) {
    int64_t first = offset < 0 ? -offset : 0, height = columns > 0 ? rows - first : 0;
    if (height == 0)
        return (struct triangle){0, 0, 0, 0};
    int64_t shortest = clamped(first + offset, 0, columns - 1) + 1,
            missing = clamped(columns - shortest, 0, height - 1);
    int64_t width = shortest + missing;
    return (struct triangle){first, height, width, height * width - missing * (missing + 1) / 2};
}

/* An upper triangle is the transpose of a lower one. */
static void triangle_compose(tn_op_call *call, bool lower) {
    tn_dtype dtype = arg_dtype(call, 3, TN_INT64);
    int64_t rows = tn_arg_int(call, 0), columns = tn_arg_int(call, 1);
    if (dtype != TN_INT64 && dtype != TN_INT32)
        tn_call_fail(call, TN_ERROR_DTYPE, "`dtype` must be int64 or int32, but is %s", tn_dtype_name(dtype));
    if (check_not_negative(call, 0, "row") && check_not_negative(call, 1, "col"))
        checked_product(call, rows, columns);
    if (tn_error())
        return;
    int64_t offset = clamped(tn_arg_int(call, 2), -rows, columns), down = lower ? 0 : 1;
    offset = lower ? offset : -offset;
    struct triangle box = lower_triangle(lower ? rows : columns, lower ? columns : rows, offset);
    tn_device device = tn_call_device(call);
    tn_tensor *reach = tn_add(positions_along(box.rows, down, 2, device), tn_int(box.first_row + offset));
    tn_tensor *mask = tn_le(positions_along(box.columns, 1 - down, 2, device), reach);
    tn_tensor *indices = CALL(list_nonzero_op, TENSOR(mask), INT(box.count));
    tn_add_(tn_select(indices, 0, down), tn_int(box.first_row));
    tn_set_result(call, 0, tn_to_dtype(indices, dtype));
}

static void tril_indices_compose(tn_op_call *call) {
    triangle_compose(call, true);
}

const tn_op tril_indices_op = {
    SCHEMA("tril_indices(int row, int col, int offset=0, " OPTIONS ") -> Tensor"),
    .compose = tril_indices_compose,
};

tn_tensor *tn_tril_indices(int64_t rows, int64_t columns, int64_t offset, tn_dtype dtype, tn_device device) {
    return CALL(tril_indices_op, INT(rows), INT(columns), INT(offset), INT(dtype), DEVICE(device));
}

static void triu_indices_compose(tn_op_call *call) {
    triangle_compose(call, false);
}

const tn_op triu_indices_op = {
    SCHEMA("triu_indices(int row, int col, int offset=0, " OPTIONS ") -> Tensor"),
    .compose = triu_indices_compose,
};

tn_tensor *tn_triu_indices(int64_t rows, int64_t columns, int64_t offset, tn_dtype dtype, tn_device device) {
    return CALL(triu_indices_op, INT(rows), INT(columns), INT(offset), INT(dtype), DEVICE(device));
}

/* ---- combinations ---- */

/* How many sequences of `length` numbers below `choices` never fall. */
static int64_t count_sequences(const tn_op_call *call, int64_t choices, int64_t length) {
    int64_t few = length < choices ? length : choices - 1, many = length < choices ? choices - 1 : length, count = 1;
    for (int64_t i = 1; i <= few && count > 0; i++)
        count = checked_product(call, count, many > INT64_MAX - i ? INT64_MAX : many + i) / i;
    return count;
}

/* Those sequences, in order. Each length is made from the one before, and keeps only its last numbers and the
   sequences that they follow; so the cost is that of the result. */
static tn_tensor *rising_sequences(const tn_op_call *call, int64_t choices, int64_t length) {
    tn_device device = tn_call_device(call);
    tn_tensor *table = tn_empty(TN_DIMS(count_sequences(call, choices, length), length), TN_INT64, device);
    if (choices == 1 || device.type == TN_DEVICE_META)
        return tn_zero_(table) == TN_OK ? table : NULL;
    tn_tensor *last = tn_zeros(TN_DIMS(1), TN_INT64, device);
    tn_list *lasts = tn_list_new(), *parents = tn_list_new();
    for (int64_t i = 0; i < length && !tn_error(); i++) {
        tn_scope scope = tn_scope_begin();
        int64_t count = count_sequences(call, choices, i + 1);
        tn_tensor *ends = tn_cumsum(tn_sub(tn_int(choices), last), 0), *parent = runs_of(ends, count);
        tn_tensor *start = tn_gather(tn_sub(ends, tn_int(choices)), 0, parent);
        tn_assign(last, tn_sub(counting_to(count, device), start));
        tn_list_append(lasts, tn_detach(last));
        tn_list_append(parents, parent);
        tn_scope_end(scope);
    }
    tn_tensor *rows = table ? counting_to(tn_size(table, 0), device) : NULL;
    for (int64_t i = length - 1; i >= 0 && !tn_error(); i--) {
        tn_scope scope = tn_scope_begin();
        tn_copy_(tn_select(table, 1, i), tn_gather(tn_list_get(lasts, i), 0, rows));
        tn_assign(rows, tn_gather(tn_list_get(parents, i), 0, rows));
        tn_scope_end(scope);
    }
    return table;
}

/* Without replacement, item i of a combination is i more than that of such a sequence. */
static void combinations_compose(tn_op_call *call) {
    const tn_array *self = tn_arg_array(call, 0);
    if (!check_vector(call, self) || !check_not_negative(call, 1, "r"))
        return;
    bool replaces = tn_arg_int(call, 2);
    int64_t length = tn_arg_int(call, 1), choices = replaces ? self->numel : self->numel - length + 1;
    tn_tensor *table;
    if (length == 0 || choices <= 0)
        table = tn_empty(length == 0 ? TN_DIMS(0) : TN_DIMS(0, length), TN_INT64, self->device);
    else
        table = rising_sequences(call, choices, length);
    if (!replaces && tn_numel(table) > 0)
        tn_add_(table, counting_to(length, self->device));
    FORWARD(call, take_op, TENSOR(tn_arg_tensor(call, 0)), TENSOR(table));
}

const tn_op combinations_op = {
    SCHEMA("combinations(Tensor self, int r=2, bool with_replacement=False) -> Tensor"),
    .compose = combinations_compose,
};

tn_tensor *tn_combinations(tn_tensor *self, int64_t r, bool with_replacement) {
    return CALL(combinations_op, TENSOR(self), INT(r), BOOL(with_replacement));
}

/* ---- cartesian_prod ---- */

static void cartesian_prod_compose(tn_op_call *call) {
    const tn_array_list *items = tn_arg_arrays(call, 0);
    int64_t rows = 1, before = 1;
    for (int64_t i = 0; i < items->count && check_vector(call, &items->at[i]); i++) {
        if (items->at[i].dtype != items->at[0].dtype)
            tn_call_fail(call, TN_ERROR_DTYPE, "expected tensors of one dtype, but got %s and %s",
                         tn_dtype_name(items->at[0].dtype), tn_dtype_name(items->at[i].dtype));
        rows = checked_product(call, rows, items->at[i].numel);
    }
    if (!check_has_items(call))
        return;
    tn_list *columns = tn_list_new();
    for (int64_t i = 0; i < items->count; i++) {
        int64_t size = items->at[i].numel, after = rows > 0 ? rows / before / size : 0;
        tn_tensor *column = tn_unsqueeze(tn_list_get(tn_arg_list(call, 0), i), 1);
        tn_list_append(columns, flattened(tn_expand(column, TN_DIMS(before, size, after))));
        before *= size;
    }
    tn_set_result(call, 0, items->count == 1 ? tn_clone(tn_list_get(columns, 0)) : tn_stack(columns, 1));
}

const tn_op cartesian_prod_op = {
    SCHEMA("cartesian_prod(Tensor[] tensors) -> Tensor"),
    .tags = TN_OP_MAY_ALIAS,
    .compose = cartesian_prod_compose,
};

tn_tensor *tn_cartesian_prod(tn_list *tensors) {
    return CALL(cartesian_prod_op, LIST(tensors));
}
