/* Plain arrays for models, and the model that applies a pointwise formula. */
#include "ops/table/model.h"

static struct array array_in(tn_tensor *memory) {
    static number nothing;
    EXPECT(memory);
    return (struct array){tn_shape(memory), tn_numel(memory), tn_numel(memory) ? tn_data_ptr(memory) : &nothing};
}

struct array array_of(tn_tensor *tensor) {
    struct array array = array_in(tn_empty(tn_shape(tensor), TN_COMPLEX128, tn_cpu()));
    EXPECT_OK(tn_read(tensor, TN_COMPLEX128, array.at, array.count));
    return array;
}

static bool is_absent(tn_value value) {
    return value.kind == TN_VALUE_DEFAULT || value.kind == TN_VALUE_NONE;
}

struct array model_array(const struct model *model, int arg) {
    tn_value value = model->args[arg];
    if (is_absent(value))
        return (struct array){.at = NULL};
    return array_of(value.kind == TN_VALUE_TENSOR ? value.as.tensor : tn_float(model_real(model, arg, 0)));
}

double model_real(const struct model *model, int arg, double otherwise) {
    tn_value value = model->args[arg];
    if (is_absent(value))
        return otherwise;
    return value.kind == TN_VALUE_FLOAT ? value.as.real : (double)value.as.integer;
}

int64_t model_int(const struct model *model, int arg, int64_t otherwise) {
    return is_absent(model->args[arg]) ? otherwise : model->args[arg].as.integer;
}

int64_t model_item(const struct model *model, int arg, int item, int64_t otherwise) {
    if (model->args[arg].kind != TN_VALUE_DIMS)
        return model_int(model, arg, otherwise);
    const tn_dims *dims = model->args[arg].as.dims;
    return dims->count == 0 ? otherwise : dims->at[dims->count == 1 ? 0 : item];
}

struct array model_result(const struct model *model, tn_dims shape) {
    tn_tensor *result = tn_zeros(shape, TN_COMPLEX128, tn_cpu());
    tn_list_append(model->results, result);
    return array_in(result);
}

tn_dims coordinates_of(tn_dims shape, int64_t index) {
    tn_dims coordinates = shape;
    for (int64_t dim = shape.count - 1; dim >= 0; dim--) {
        coordinates.at[dim] = index % shape.at[dim];
        index /= shape.at[dim];
    }
    return coordinates;
}

number *element_at(struct array array, tn_dims coordinates) {
    int64_t index = 0, skipped = coordinates.count - array.shape.count;
    for (int64_t dim = 0; dim < array.shape.count; dim++)
        index = index * array.shape.at[dim] + (array.shape.at[dim] == 1 ? 0 : coordinates.at[skipped + dim]);
    return array.at + index;
}

tn_dims broadcast_shape(tn_dims a, tn_dims b) {
    tn_dims longer = a.count > b.count ? a : b, shorter = a.count > b.count ? b : a;
    for (int64_t back = 1; back <= shorter.count; back++)
        if (longer.at[longer.count - back] == 1)
            longer.at[longer.count - back] = shorter.at[shorter.count - back];
    return longer;
}

void apply_formula(const struct model *model) {
    struct array operands[MAX_OPERANDS];
    tn_dims shape = TN_NO_DIMS;
    for (int arg = 0; arg < MAX_OPERANDS; arg++) {
        bool is_number = !is_absent(model->args[arg]) && model->args[arg].kind != TN_VALUE_STRING;
        operands[arg] = is_number ? model_array(model, arg) : array_of(tn_int(1));
        shape = broadcast_shape(shape, operands[arg].shape);
    }
    struct array result = model_result(model, shape);
    for (int64_t i = 0; i < result.count; i++) {
        number x[MAX_OPERANDS];
        for (int arg = 0; arg < MAX_OPERANDS; arg++)
            x[arg] = *element_at(operands[arg], coordinates_of(shape, i));
        if (dtype_in(model->dtype, COMPLEX))
            result.at[i] = model->row->complex_formula(x[0], x[1], x[2], x[3]);
        else
            result.at[i] = model->row->real_formula(creal(x[0]), creal(x[1]), creal(x[2]), creal(x[3]));
    }
}
