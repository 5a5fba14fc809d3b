/* Reads a recipe from the op table, makes its arguments, and prints it. */
#include "ops/calls/recipe.h"

#include <string.h>

/* ---- Schemas ---- */

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

static struct parameter read_parameter(const char *text, size_t length) {
    static const char *const words[PARAMETER_TYPES] = {
        [A_TENSOR] = "Tensor", [A_SCALAR] = "Scalar ",     [A_BOOL] = "bool",        [AN_INT] = "int",
        [A_FLOAT] = "float",   [A_STRING] = "str",         [A_DTYPE] = "ScalarType", [A_FORMAT] = "MemoryFormat",
        [A_DEVICE] = "Device", [A_GENERATOR] = "Generator"};
    size_t type_length = strcspn(text, " ");
    const char *bracket = memchr(text, '[', type_length);
    struct parameter parameter = {.type = starts_with(text, "Sym") ? AN_INT : A_SCALAR,
                                  .length = bracket ? (int)strtol(bracket + 1, NULL, 10) : 0,
                                  .optional = text[type_length - 1] == '?',
                                  .has_default = memchr(text, '=', length) != NULL,
                                  .on_host = starts_with(text, "Tensor(cpu")};
    for (int type = 0; type < PARAMETER_TYPES; type++)
        if (words[type] && starts_with(text, words[type]))
            parameter.type = type;
    if (bracket)
        parameter.type = parameter.type == A_TENSOR ? A_LIST : parameter.type == AN_INT ? SOME_INTS : SOME_FLOATS;
    return parameter;
}

void subject_init(struct subject *subject, const tn_op *op) {
    *subject = (struct subject){.op = op, .name = tn_op_name(op), .row = row_find(tn_op_name(op))};
    const char *end = strstr(op->schema, ") ->");
    for (const char *at = strchr(op->schema, '(') + 1; at < end;) {
        const char *comma = strstr(at, ", "), *stop = comma && comma < end ? comma : end;
        if (*at != '*')
            subject->parameters[subject->count++] = read_parameter(at, (size_t)(stop - at));
        at = stop + 2;
    }
}

/* ---- Samples ---- */

int recipe_add_operand(struct recipe *recipe, tn_tensor *tensor) {
    if (!tensor || recipe->operand_count == MOST_OPERANDS)
        return -1;
    tn_tensor *elements = tensor;
    if (tn_numel(tensor) == 0)
        elements = random_tensor(TN_DIMS(7), tn_tensor_dtype(tensor), false);
    else if (!tn_is_number(tensor))
        elements = tn_contiguous(tn_reshape(tensor, TN_DIMS(-1)));
    recipe->operands[recipe->operand_count] = (struct operand){.elements = elements, .shape = tn_shape(tensor)};
    return recipe->operand_count++;
}

static void take_value(struct recipe *recipe, struct ingredient *arg, tn_value value) {
    *arg = (struct ingredient){.value = value};
    if (value.kind == TN_VALUE_TENSOR)
        arg->operands[arg->count++] = recipe_add_operand(recipe, value.as.tensor);
    for (; value.kind == TN_VALUE_LIST && arg->count < tn_list_size(value.as.list) && arg->count < MOST_ITEMS;
         arg->count++)
        arg->operands[arg->count] = recipe_add_operand(recipe, tn_list_get(value.as.list, arg->count));
    if (value.kind == TN_VALUE_DIMS)
        arg->dims = *value.as.dims;
    if (value.kind == TN_VALUE_FLOATS)
        arg->floats = *value.as.floats;
    if (value.kind == TN_VALUE_STRING)
        snprintf(arg->string, sizeof arg->string, "%s", value.as.string);
}

static tn_dtype dtype_among(unsigned set) {
    if (dtype_in(TN_FLOAT32, set) && one_in(3))
        return TN_FLOAT32;
    tn_dtype dtype = TN_DTYPE_AUTO;
    while (!dtype_in(dtype, set))
        dtype = (tn_dtype)(TN_BOOL + below(TN_COMPLEX128));
    return dtype;
}

/* Most of the samples that show an error are passed over. */
static const char *any_sample(const struct row *row) {
    int count = 0;
    while (count < MAX_SAMPLES && row->samples[count])
        count++;
    const char *text = row->samples[below(count)];
    while (strstr(text, "! ") && !one_in(8))
        text = row->samples[below(count)];
    return text;
}

void recipe_take_sample(struct recipe *recipe, uint32_t args) {
    const struct row *row = recipe->subject->row;
    const char *text = any_sample(row);
    int shape_set = below(SHAPE_SETS);
    struct sample sample;
    sample_read(&sample, text, dtype_among(row->dtypes), shape_set);
    if (!dtype_in(sample.dtype, sample.dtypes) && (row->dtypes & sample.dtypes))
        sample_read(&sample, text, dtype_among(row->dtypes & sample.dtypes), shape_set);
    tn_value values[TN_MAX_ARGS] = {0};
    sample_values(&sample, sample.inputs.list, sample.dtype, tn_cpu(), values);
    if (row->prepare)
        row->prepare(values);
    if (tn_error()) {
        tn_error_clear();
        memset(values, 0, sizeof values);
        sample_values(&sample, sample.inputs.list, sample.dtype, tn_cpu(), values);
    }
    for (int i = 0; i < recipe->subject->count; i++)
        if (args >> i & 1)
            take_value(recipe, &recipe->args[i], values[i]);
}

/* ---- Layouts ---- */

/* The product of the sizes that are not 0. */
static double volume(const tn_dims *shape) {
    double product = 1;
    for (int d = 0; d < shape->count; d++)
        product *= shape->at[d] ? (double)shape->at[d] : 1;
    return product;
}

static bool is_empty(const tn_dims *shape) {
    for (int d = 0; d < shape->count; d++)
        if (shape->at[d] == 0)
            return true;
    return false;
}

/* It leaves no size in the millions, for which honest work, such as that of unbind, would look like a hang. */
static void cut_down(tn_dims *shape, double most) {
    while (volume(shape) >= most) {
        int64_t *largest = shape->at;
        for (int d = 1; d < shape->count; d++)
            largest = shape->at[d] > *largest ? &shape->at[d] : largest;
        *largest = most > MOST_ELEMENTS && *largest < INT64_C(1) << 58 ? 1 : *largest / 2;
    }
}

static void draw_strides(struct operand *operand) {
    enum { SHUFFLED, CHANNELS_LAST, GAPS, STRETCHED, OVERLAPPING, SHIFT, UNUSED_STRIDES, KINDS };
    int ndim = (int)operand->shape.count, order[TN_MAX_DIMS];
    int kind = volume(&operand->shape) <= MOST_ELEMENTS ? below(2 * (int64_t)KINDS) : KINDS;
    for (int i = 0; i < ndim; i++)
        order[i] = kind != CHANNELS_LAST || ndim < 3 ? ndim - 1 - i : i == 0 ? 1 : i == ndim - 1 ? 0 : ndim - i;
    for (int i = 1; kind == SHUFFLED && i < ndim; i++) {
        int other = below(i + 1), moved = order[other];
        order[other] = order[i];
        order[i] = moved;
    }
    bool empty = is_empty(&operand->shape);
    operand->offset = kind == SHIFT && empty ? INT64_C(1) << 61 : kind == SHIFT || kind == GAPS;
    operand->strides.count = ndim;
    int64_t span = 1, gap_at = ndim ? below(ndim) : 0;
    for (int i = 0; i < ndim; i++) {
        int64_t size = operand->shape.at[order[i]], *stride = &operand->strides.at[order[i]];
        span += kind == GAPS && i == gap_at;
        *stride = kind == OVERLAPPING ? 1 + below(2) : kind == STRETCHED && one_in(2) ? 0 : span;
        if (kind == UNUSED_STRIDES && (size == 1 || empty))
            *stride = one_in(2) ? below(3) : INT64_C(1) << (one_in(2) ? 40 : 56 + below(5));
        span *= size ? size : 1;
    }
}

void recipe_lay_out(struct recipe *recipe) {
    for (int i = 0; i < recipe->subject->count; i++)
        for (int item = 0; recipe->subject->parameters[i].on_host && item < recipe->args[i].count; item++)
            if (recipe->args[i].operands[item] >= 0)
                recipe->operands[recipe->args[i].operands[item]].on_host = true;
    for (int i = 0; i < recipe->operand_count; i++) {
        struct operand *operand = &recipe->operands[i];
        bool takes_room = !is_empty(&operand->shape) && (operand->on_host || !recipe->meta_only);
        double element_size = (double)tn_dtype_size(tn_tensor_dtype(operand->elements));
        cut_down(&operand->shape, takes_room ? MOST_ELEMENTS : 0x1p63 / element_size);
        draw_strides(operand);
    }
}

/* ---- Arguments ---- */

static void fill_storage(tn_tensor *storage, const struct operand *operand) {
    char *to = tn_data_ptr(storage);
    const char *from = tn_data_ptr(operand->elements);
    size_t size = tn_dtype_size(tn_tensor_dtype(storage));
    int64_t period = tn_numel(operand->elements), count = (int64_t)volume(&operand->shape);
    for (int64_t i = 0; to && from && i < count; i++) {
        int64_t at = operand->offset;
        for (int64_t d = operand->shape.count - 1, rest = i; rest > 0; rest /= operand->shape.at[d--])
            at += rest % operand->shape.at[d] * operand->strides.at[d];
        memcpy(to + at * size, from + i % period * size, size);
    }
}

/* Its storage ends at its last element, so that AddressSanitizer sees a read beyond that. */
static tn_tensor *make_strided(const struct operand *operand, tn_dtype dtype, tn_device device) {
    int64_t span = is_empty(&operand->shape) ? 0 : 1;
    for (int d = 0; span > 0 && d < operand->shape.count; d++)
        span += (operand->shape.at[d] - 1) * operand->strides.at[d];
    tn_tensor *storage = tn_zeros(TN_DIMS(span > 0 ? operand->offset + span : 1), dtype, device);
    if (storage && span > 0 && device.type == TN_DEVICE_CPU)
        fill_storage(storage, operand);
    return tn_detach(tn_as_strided(storage, operand->shape, operand->strides, operand->offset));
}

static tn_tensor *make_tensor(const struct operand *operand, tn_device device, tn_list *leaves) {
    if (tn_is_number(operand->elements))
        return operand->elements;
    tn_dtype dtype = tn_tensor_dtype(operand->elements);
    device = operand->on_host ? tn_cpu() : device;
    tn_tensor *tensor = volume(&operand->shape) > MOST_ELEMENTS ? tn_empty(operand->shape, dtype, device)
                                                                : make_strided(operand, dtype, device);
    if (leaves && operand->requires_grad && dtype_in(dtype, INEXACT))
        tn_list_append(leaves, test_leaf(tensor));
    return tensor;
}

void recipe_values(const struct recipe *recipe, tn_device device, tn_value *values, tn_list *leaves) {
    tn_tensor *tensors[MOST_OPERANDS] = {0};
    for (int i = 0; i < recipe->subject->count; i++) {
        const struct ingredient *arg = &recipe->args[i];
        values[i] = arg->value.kind == TN_VALUE_LIST ? tn_value_list(tn_list_new()) : arg->value;
        for (int item = 0; item < arg->count; item++) {
            int which = arg->operands[item];
            if (which >= 0 && !tensors[which])
                tensors[which] = make_tensor(&recipe->operands[which], device, leaves);
            if (arg->value.kind == TN_VALUE_LIST)
                tn_list_append(values[i].as.list, which >= 0 ? tensors[which] : NULL);
            else
                values[i].as.tensor = which >= 0 ? tensors[which] : NULL;
        }
        if (arg->value.kind == TN_VALUE_DIMS)
            values[i].as.dims = &arg->dims;
        if (arg->value.kind == TN_VALUE_FLOATS)
            values[i].as.floats = &arg->floats;
        if (arg->value.kind == TN_VALUE_STRING)
            values[i].as.string = arg->string;
        if (arg->value.kind == TN_VALUE_DEVICE && tn_device_equal(arg->value.as.device, tn_cpu()))
            values[i].as.device = device;
    }
}

/* ---- Printing ---- */

static void print_operand(const struct recipe *recipe, int which, FILE *file) {
    enum { MOST_SHOWN = 6 };
    if (which < 0) {
        fputs("NULL", file);
        return;
    }
    const struct operand *operand = &recipe->operands[which];
    tn_tensor *elements = tn_reshape(operand->elements, TN_DIMS(-1));
    fprintf(file, "#%d%s %s", which, operand->requires_grad ? " leaf" : "", tn_dtype_name(tn_tensor_dtype(elements)));
    if (!tn_is_number(operand->elements))
        fputs(tn_dims_text(operand->shape).text, file);
    if (operand->shape.count > 0 && volume(&operand->shape) <= MOST_ELEMENTS)
        fprintf(file, "/%s", tn_dims_text(operand->strides).text);
    for (int64_t i = 0; i < tn_numel(elements) && i < MOST_SHOWN; i++)
        fprintf(file, "%s%.3g", i ? " " : "{", tn_item_complex(tn_select(elements, 0, i)).real);
    fputs(tn_numel(elements) > MOST_SHOWN ? " ...}" : "}", file);
}

static void print_ingredient(const struct recipe *recipe, const struct ingredient *arg, FILE *file) {
    switch (arg->value.kind) {
    case TN_VALUE_BOOL:
    case TN_VALUE_INT:
        fprintf(file, "%lld", (long long)arg->value.as.integer);
        break;
    case TN_VALUE_FLOAT:
        fprintf(file, "%#g", arg->value.as.real);
        break;
    case TN_VALUE_TENSOR:
        print_operand(recipe, arg->operands[0], file);
        break;
    case TN_VALUE_LIST:
        fputs("(", file);
        for (int item = 0; item < arg->count; item++) {
            fputs(item ? " " : "", file);
            print_operand(recipe, arg->operands[item], file);
        }
        fputs(")", file);
        break;
    case TN_VALUE_DIMS:
        fputs(tn_dims_text(arg->dims).text, file);
        break;
    case TN_VALUE_FLOATS:
        fputs("[", file);
        for (int i = 0; i < arg->floats.count; i++)
            fprintf(file, "%s%#g", i ? ", " : "", arg->floats.at[i]);
        fputs("]", file);
        break;
    case TN_VALUE_STRING:
        fprintf(file, "'%s'", arg->string);
        break;
    case TN_VALUE_DEVICE:
        fputs(tn_device_text(arg->value.as.device).text, file);
        break;
    default:
        fputs(arg->value.kind == TN_VALUE_DEFAULT ? "default"
              : arg->value.kind == TN_VALUE_NONE  ? "None"
                                                  : "generator",
              file);
    }
}

void recipe_print(const struct recipe *recipe, FILE *file) {
    fprintf(file, "%s(", recipe->subject->name);
    for (int i = 0; i < recipe->subject->count; i++) {
        fputs(i ? ", " : "", file);
        print_ingredient(recipe, &recipe->args[i], file);
    }
    fputs(recipe->meta_only ? ") on meta" : ")", file);
}
