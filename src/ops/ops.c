/* The helpers that the built-in ops share, and their registration. */
#include "ops/ops.h"
#include "dispatch/call.h"

#include <math.h>
#include <string.h>

#ifndef TN_SELECTIVE
void ops_open(void) {
    static const tn_op *const ops[] = {
#define OP(descriptor) &(descriptor),
#include "ops/op_list.h"
#undef OP
    };
    for (size_t i = 0; i < sizeof ops / sizeof *ops; i++)
        tn_register_op(ops[i]);
}
#endif

/* ---- Calling ---- */

void forward_call(tn_op_call *call, const tn_op *op, const tn_value *args, int count) {
    tn_tensor *output = tn_call_output(call, 0);
    if (output)
        tn_call_into(op, args, count, &output, 1);
    tn_set_result(call, 0, output ? output : tn_call_tensor(op, args, count));
}

tn_status call_for_tensors(const tn_op *op, const tn_value *args, int count, tn_tensor **const *wanted,
                           int wanted_count) {
    tn_value results[TN_MAX_RESULTS];
    tn_status status = tn_call(op, args, count, results, wanted_count);
    for (int i = 0; i < wanted_count; i++) {
        if (wanted[i])
            *wanted[i] = results[i].as.tensor;
        else
            tn_free(results[i].as.tensor);
    }
    return status;
}

tn_status call_for_pair(const tn_op *op, const tn_value *args, int count, tn_tensor **first, tn_tensor **second) {
    return call_for_tensors(op, args, count, (tn_tensor * *const[]){first, second}, 2);
}

bool call_for_bool(const tn_op *op, const tn_value *args, int count) {
    tn_value result;
    return tn_call(op, args, count, &result, 1) == TN_OK && result.as.integer;
}

tn_list *call_for_list(const tn_op *op, const tn_value *args, int count) {
    tn_value result;
    tn_call(op, args, count, &result, 1);
    return result.as.list;
}

const tn_array *array_of(tn_tensor *handle, const char *caller) {
    struct tensor *tensor = tensor_use(handle, caller);
    return tensor ? &tensor->array : NULL;
}

const char *op_label(const tn_op *op) {
    const struct op_entry *entry = op_entry_get(op, "op_label");
    return entry ? entry->schema.label : "";
}

/* ---- Choices ---- */

static int position_among(const char *name, const char *const *names) {
    for (int i = 0; name && names[i]; i++)
        if (strcmp(name, names[i]) == 0)
            return i;
    return -1;
}

int arg_choice(const tn_op_call *call, int arg, const char *const *names) {
    const char *name = tn_arg_string(call, arg);
    int position = position_among(name, names);
    if (position >= 0)
        return position;
    char all[TN_ERROR_MESSAGE_SIZE] = "";
    for (int i = 0; names[i]; i++) {
        const char *joint = i == 0 ? "" : names[i + 1] ? ", " : " or ";
        snprintf(all + strlen(all), sizeof all - strlen(all), "%s\"%s\"", joint, names[i]);
    }
    tn_call_fail(call, TN_ERROR_ARGUMENT, "`%s` must be %s, but is \"%s\"", call->entry->schema.parameters[arg].name,
                 all, name ? name : "None");
    return -1;
}

int saved_choice(const tn_backward_step *step, int arg, const char *const *names) {
    return position_among(tn_saved_string(step, arg), names);
}

tn_value choice_value(const tn_op *op, const char *type, int value, const char *const *names) {
    for (int i = 0; names[i]; i++)
        if (i == value)
            return STRING(names[i]);
    tn_error_set(TN_ERROR_ARGUMENT, "%s: %d is not a %s", op_label(op), value, type);
    return NONE;
}

/* ---- Precision ---- */

tn_tensor *widened(tn_tensor *tensor) {
    tn_dtype dtype = tensor ? tn_tensor_dtype(tensor) : TN_DTYPE_AUTO;
    return compute_dtype(dtype) == dtype ? tensor : tn_to_dtype(tensor, TN_FLOAT32);
}

/* ---- Checks ---- */

bool check_dtype(const tn_op_call *call, tn_dtype dtype, enum dtype_set allowed) {
    if (allowed >> dtype_category(dtype) & 1)
        return true;
    char kinds[48];
    snprintf(kinds, sizeof kinds, "%s%s%s%s", allowed & BOOLS ? ", bool" : "", allowed & INTEGERS ? ", integer" : "",
             allowed & REALS ? ", floating point" : "", allowed & COMPLEXES ? ", complex" : "");
    tn_call_fail(call, TN_ERROR_DTYPE, "cannot take %s, only these kinds of dtype:%s", tn_dtype_name(dtype), kinds + 1);
    return false;
}

bool check_same_dtype(const tn_op_call *call, int first, int other) {
    const tn_array *a = tn_arg_array(call, first), *b = tn_arg_array(call, other);
    if (!b || a->dtype == b->dtype)
        return true;
    tn_call_fail(call, TN_ERROR_DTYPE, "expected tensors of one dtype, but got %s and %s", tn_dtype_name(a->dtype),
                 tn_dtype_name(b->dtype));
    return false;
}

bool check_shape(const tn_op_call *call, int arg, const char *name, tn_dims shape) {
    const tn_array *array = tn_arg_array(call, arg);
    if (!array || array_same_shape(array, &(tn_array){.shape = shape.at, .ndim = (int32_t)shape.count}))
        return true;
    tn_call_fail(call, TN_ERROR_SHAPE, "expected %s of shape %s, but got %s", name, tn_dims_text(shape).text,
                 array_shape_text(array).text);
    return false;
}

static bool part_fits(double value, tn_dtype dtype) {
    if (!isfinite(value))
        return dtype_is_inexact(dtype);
    /* As in PyTorch, small negative numbers wrap into uint8. */
    double lowest = dtype == TN_UINT8 ? -UINT8_MAX : dtype_facts[dtype].lowest;
    return value >= lowest && value <= dtype_facts[dtype].highest;
}

bool check_number_fits(const tn_op_call *call, const tn_array *number, tn_dtype dtype) {
    tn_complex128 value = tn_array_complex(number);
    bool imaginary_fits = tn_dtype_is_complex(dtype) ? part_fits(value.imag, dtype) : value.imag == 0;
    /* As a double, INT64_MAX is 2^63, which is one too many for a real number. */
    bool just_beyond = dtype == TN_INT64 && dtype_is_inexact(number->dtype) && value.real == 0x1p63;
    if (dtype == TN_BOOL || (part_fits(value.real, dtype) && imaginary_fits && !just_beyond))
        return true;
    if (value.imag != 0)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "%s cannot hold %g%+gj", tn_dtype_name(dtype), value.real, value.imag);
    else
        tn_call_fail(call, TN_ERROR_ARGUMENT, "%s cannot hold %.17g", tn_dtype_name(dtype), value.real);
    return false;
}

bool check_ndim(const tn_op_call *call, int64_t ndim) {
    if (ndim > TN_MAX_DIMS)
        tn_call_fail(call, TN_ERROR_SHAPE, "a tensor can have at most %d dimensions", TN_MAX_DIMS);
    return ndim <= TN_MAX_DIMS;
}

bool check_probability(const tn_op_call *call, int arg) {
    double p = tn_arg_float(call, arg);
    if (p >= 0 && p <= 1)
        return true;
    tn_call_fail(call, TN_ERROR_ARGUMENT, "`%s` must be from 0 to 1, but is %g",
                 call->entry->schema.parameters[arg].name, p);
    return false;
}

bool check_composable(const tn_op_call *call, bool composable) {
    if (!composable)
        call_lacks_kernel(call);
    return composable;
}

bool wrap_dims(const tn_op_call *call, tn_dims *dims, int64_t ndim) {
    int64_t limit = ndim > 0 ? ndim : 1;
    uint32_t seen = 0;
    for (int i = 0; i < dims->count; i++) {
        int64_t dim = dims->at[i];
        if (dim < -limit || dim >= limit) {
            tn_call_fail(call, TN_ERROR_INDEX, "dimension %lld is out of range; expected %lld to %lld", (long long)dim,
                         (long long)-limit, (long long)limit - 1);
            return false;
        }
        dims->at[i] = dim = dim < 0 ? dim + limit : dim;
        if (seen >> dim & 1) {
            tn_call_fail(call, TN_ERROR_ARGUMENT, "dimension %lld is named twice", (long long)dim);
            return false;
        }
        seen |= UINT32_C(1) << dim;
    }
    return true;
}

/* ---- Pointwise shape rules ---- */

tn_dtype define_promoted(tn_op_call *call, int count, enum dtype_set allowed) {
    tn_dtype dtype = tn_promote_args(call, 0, count);
    if (!check_dtype(call, dtype, allowed))
        return TN_DTYPE_AUTO;
    tn_define_pointwise_result(call, dtype, count);
    return dtype;
}

void define_inexact(tn_op_call *call, int count, enum dtype_set allowed) {
    tn_dtype dtype = tn_promote_args(call, 0, count);
    if (check_dtype(call, dtype, allowed))
        tn_define_pointwise_result(call, dtype_is_inexact(dtype) ? dtype : TN_FLOAT32, count);
}

/* ---- Derivatives ---- */

void pass_gradient(tn_backward_step *step) {
    tn_set_arg_grad(step, 0, tn_result_grad(step, 0));
}

void zero_gradient(tn_backward_step *step) {
    tn_set_arg_grad(step, 0, NULL);
}

tn_tensor *zeros_for_self(const tn_backward_step *step) {
    const tn_array *self = tn_saved_array(step, 0);
    return tn_zeros(tn_array_shape(self), self->dtype, self->device);
}

/* ---- Reductions ---- */

bool reduced_dims(tn_op_call *call, tn_dims *dims) {
    int ndim = tn_arg_array(call, 0)->ndim;
    tn_dims given = tn_arg_dims(call, 1);
    if (!wrap_dims(call, &given, ndim))
        return false;
    uint32_t reduced = given.count == 0 ? UINT32_MAX : 0;
    for (int i = 0; i < given.count; i++)
        reduced |= UINT32_C(1) << given.at[i];
    dims->count = 0;
    for (int d = 0; d < ndim; d++)
        if (reduced >> d & 1)
            dims->at[dims->count++] = d;
    tn_set_arg_dims(call, 1, *dims);
    return true;
}

tn_dims reduced_shape(const tn_array *self, const tn_dims *dims, bool keepdim) {
    tn_dims shape = tn_array_shape(self);
    for (int64_t i = self->ndim > 0 ? dims->count - 1 : -1; i >= 0; i--) {
        if (keepdim)
            shape.at[dims->at[i]] = 1;
        else
            dims_remove(&shape, dims->at[i]);
    }
    return shape;
}

tn_tensor *keep_dims(const tn_backward_step *step, tn_tensor *reduced, tn_dims dims) {
    /* Leading dimensions come back by broadcasting. */
    if (tn_saved_int(step, 2) || dims.count == 0 || dims.at[dims.count - 1] == dims.count - 1)
        return reduced;
    return tn_view(reduced, reduced_shape(tn_saved_array(step, 0), &dims, true));
}

/* ---- Shapes ---- */

void dims_insert(tn_dims *dims, int64_t at, int64_t value) {
    for (int64_t d = dims->count++; d > at; d--)
        dims->at[d] = dims->at[d - 1];
    dims->at[at] = value;
}

void dims_remove(tn_dims *dims, int64_t at) {
    for (dims->count--; at < dims->count; at++)
        dims->at[at] = dims->at[at + 1];
}

int64_t dims_product(const tn_dims *dims, int64_t first, int64_t end) {
    int64_t product = 1;
    for (int64_t d = first; d < end; d++)
        product *= dims->at[d];
    return product;
}

bool dims_contain(const tn_dims *dims, int64_t value) {
    for (int i = 0; i < dims->count; i++)
        if (dims->at[i] == value)
            return true;
    return false;
}

tn_tensor *lay_along(tn_tensor *vector, int64_t dim, int64_t ndim) {
    tn_dims shape = {ndim, {0}};
    for (int64_t d = 0; d < ndim; d++)
        shape.at[d] = d == dim ? -1 : 1;
    return tn_view(vector, shape);
}

tn_tensor *positions_along(int64_t count, int64_t dim, int64_t ndim, tn_device device) {
    return lay_along(tn_arange(0, count, 1, TN_INT64, device), dim, ndim);
}
