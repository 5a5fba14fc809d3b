/* Reads the notation of samples. */
#include "ops/table/sample.h"

#include <stdlib.h>
#include <string.h>

struct reader {
    const char *text, *at;
    struct sample *sample;
    int shape_set;
};

struct word {
    const char *text;
    int value;
};

static const double special_values[] = {0, -0.0, 1, -1, 0.5, -3, 60, -60, INFINITY, -INFINITY, NAN};
enum { SPECIALS = COUNT_OF(special_values) };

static const tn_dims shape_sets[SHAPE_SETS][3] = {
    {{2, {2, 3}}, {2, {2, 3}}, {2, {2, 3}}},
    {{1, {67}}, {1, {67}}, {1, {67}}},
    {{0, {0}}, {0, {0}}, {0, {0}}},
    {{3, {2, 1, 3}}, {2, {4, 1}}, {1, {3}}},
    {{1, {3}}, {2, {2, 3}}, {0, {0}}},
    {{2, {2, 19}}, {0, {0}}, {2, {1, 19}}},
    {{2, {0, 3}}, {2, {1, 3}}, {1, {3}}},
    {{4, {2, 3, 2, 2}}, {4, {2, 3, 2, 2}}, {3, {3, 1, 1}}},
    {{1, {SPECIALS}}, {2, {SPECIALS, 1}}, {3, {SPECIALS, 1, 1}}},
};

/* ---- Tokens ---- */

static void require(const struct reader *reader, bool holds) {
    if (!holds)
        ck_abort_msg("cannot read the sample \"%s\" from \"%s\" on", reader->text, reader->at);
}

static bool take(struct reader *reader, const char *token) {
    bool found = strncmp(reader->at, token, strlen(token)) == 0;
    reader->at += found ? strlen(token) : 0;
    return found;
}

static int take_word(struct reader *reader, const struct word *words, int count, int otherwise) {
    for (int i = 0; i < count; i++)
        if (take(reader, words[i].text))
            return words[i].value;
    return otherwise;
}

static tn_dtype take_dtype(struct reader *reader) {
    for (tn_dtype dtype = TN_BOOL; dtype <= TN_COMPLEX128; dtype++)
        if (take(reader, tn_dtype_name(dtype)))
            return dtype;
    return TN_DTYPE_AUTO;
}

static tn_value read_number(struct reader *reader) {
    char *integer_end, *real_end;
    int64_t integer = strtoll(reader->at, &integer_end, 10);
    double real = strtod(reader->at, &real_end);
    require(reader, real_end > reader->at);
    reader->at = real_end;
    return real_end == integer_end ? tn_value_int(integer) : tn_value_float(real);
}

static tn_dims read_dims(struct reader *reader, const char *closer) {
    tn_dims dims = TN_NO_DIMS;
    for (; !take(reader, closer); take(reader, ",")) {
        tn_value value = read_number(reader);
        require(reader, value.kind == TN_VALUE_INT && dims.count < TN_MAX_DIMS);
        dims.at[dims.count++] = value.as.integer;
    }
    return dims;
}

static tn_floats read_floats(struct reader *reader) {
    tn_floats floats = TN_NO_FLOATS;
    for (; !take(reader, "]"); take(reader, ",")) {
        tn_value value = read_number(reader);
        require(reader, floats.count < TN_MAX_DIMS);
        floats.at[floats.count++] = value.kind == TN_VALUE_INT ? (double)value.as.integer : value.as.real;
    }
    return floats;
}

/* ---- Tensors ---- */

static double random_part(tn_dtype dtype, bool positive) {
    double value = positive ? 0.5 + 1.5 * drand48() : 4 * drand48() - 2;
    if (dtype == TN_BOOL)
        return value > 0;
    if (dtype_in(dtype, INTEGER))
        return round(4 * (dtype == TN_UINT8 ? fabs(value) : value));
    /* Away from zero, where slopes are too steep for differences and for float16. */
    return fabs(value) < 0.25 ? value + copysign(0.25, value) : value;
}

tn_tensor *random_tensor(tn_dims shape, tn_dtype dtype, bool positive) {
    tn_tensor *wide = tn_empty(shape, TN_COMPLEX128, tn_cpu());
    tn_complex128 *elements = tn_data_ptr(wide);
    for (int64_t i = 0; i < tn_numel(wide); i++) {
        elements[i].real = random_part(dtype, positive);
        elements[i].imag = dtype_in(dtype, COMPLEX) ? random_part(dtype, false) : 0;
    }
    return tn_to_dtype(wide, dtype);
}

static tn_tensor *read_values(struct reader *reader, tn_dims shape) {
    tn_tensor *tensor = tn_empty(shape, TN_FLOAT64, tn_cpu());
    double *elements = tn_data_ptr(tensor);
    int64_t count = 0, numel = tn_numel(tensor);
    bool counts = take(reader, "..");
    for (; !take(reader, "}"); take(reader, ",")) {
        require(reader, count < numel);
        tn_value value = read_number(reader);
        elements[count++] = value.kind == TN_VALUE_INT ? (double)value.as.integer : value.as.real;
    }
    for (int64_t i = count; i < numel; i++)
        elements[i] = counts ? (double)i : elements[i - count];
    return tensor;
}

/* Given results stay in float64 unless they name a dtype. */
static void read_tensor(struct reader *reader, struct tensors *tensors) {
    struct sample *sample = reader->sample;
    int64_t index = tn_list_size(tensors->list);
    require(reader, index >= 0 && index < MAX_TENSORS);
    bool constant = take(reader, "const ");
    tn_dtype own = take_dtype(reader), dtype = own ? own : sample->dtype;
    bool positive = take(reader, "+"), placeholder = take(reader, "x");
    require(reader, placeholder || take(reader, "<"));
    tn_dims shape = placeholder ? shape_sets[reader->shape_set][sample->placeholders++ % 3] : read_dims(reader, ">");

    tn_tensor *given = take(reader, "{") ? read_values(reader, shape) : NULL;
    if (placeholder && reader->shape_set == SPECIAL_SET)
        given = tn_from_data(special_values, shape, TN_FLOAT64, tn_cpu());
    tn_tensor *tensor = given ? tn_to_dtype(given, dtype) : random_tensor(shape, dtype, positive);
    if (given && tensors == &sample->inputs)
        sample->rounded |= test_compare_values(tensor, given, 0) != NULL;
    else if (given && !own)
        tensor = given;
    tn_list_append(tensors->list, tensor);
    tensors->at[index].follows = !own;
    tensors->at[index].given = given != NULL;
    tensors->at[index].variable = !given && !constant && dtype_in(dtype, INEXACT);
}

/* ---- Arguments ---- */

static bool is_at_tensor(struct reader reader) {
    take(&reader, "const ");
    take_dtype(&reader);
    return *reader.at && strchr("+x<", *reader.at);
}

static tn_value read_constant(struct reader *reader) {
    static const struct word formats[] = {{"channels_last", TN_CHANNELS_LAST},
                                          {"contiguous_format", TN_CONTIGUOUS_FORMAT}};
    static const struct word truths[] = {{"False", 0}, {"True", 1}};
    if (take(reader, "None"))
        return (tn_value){.kind = TN_VALUE_NONE};
    if (take(reader, "device"))
        return tn_value_device(tn_cpu());
    int truth = take_word(reader, truths, COUNT_OF(truths), -1);
    if (truth >= 0)
        return tn_value_bool(truth);
    int named = take_word(reader, formats, COUNT_OF(formats), 0);
    named = named ? named : (int)take_dtype(reader);
    return named ? tn_value_int(named) : read_number(reader);
}

static void read_argument(struct reader *reader, struct argument *arg) {
    struct tensors *inputs = &reader->sample->inputs;
    arg->first = (int)tn_list_size(inputs->list);
    if (is_at_tensor(*reader)) {
        arg->value.kind = TN_VALUE_TENSOR;
        read_tensor(reader, inputs);
    } else if (take(reader, "(")) {
        arg->value.kind = TN_VALUE_LIST;
        for (int item = 0; !take(reader, ")"); take(reader, " "), item++) {
            if (take(reader, "None"))
                arg->gaps |= UINT32_C(1) << item;
            else
                read_tensor(reader, inputs);
        }
    } else if (strcspn(reader->at, ".") < strcspn(reader->at, "]") && take(reader, "[")) {
        arg->value.kind = TN_VALUE_FLOATS;
        arg->floats = read_floats(reader);
    } else if (take(reader, "[")) {
        arg->value.kind = TN_VALUE_DIMS;
        arg->dims = read_dims(reader, "]");
    } else if (take(reader, "'")) {
        arg->value.kind = TN_VALUE_STRING;
        reader->at += snprintf(arg->string, sizeof arg->string, "%.*s", (int)strcspn(reader->at, "'"), reader->at);
        require(reader, take(reader, "'"));
    } else if (take(reader, "dtype")) {
        arg->follows = true;
    } else {
        arg->value = read_constant(reader);
    }
    arg->count = (int)tn_list_size(inputs->list) - arg->first;
}

void sample_read(struct sample *sample, const char *text, tn_dtype dtype, int shape_set) {
    static const struct word sets[] = {{"bool: ", BOOL},
                                       {"signed: ", SIGNED},
                                       {"integer: ", INTEGER},
                                       {"real: ", REAL},
                                       {"complex: ", COMPLEX},
                                       {"inexact: ", INEXACT},
                                       {"ordered: ", ORDERED},
                                       {"numbers: ", NUMBERS},
                                       {"float32: ", 1 << TN_FLOAT32},
                                       {"float64: ", 1 << TN_FLOAT64}};
    static const struct word errors[] = {{"! ARGUMENT ", TN_ERROR_ARGUMENT},
                                         {"! SHAPE ", TN_ERROR_SHAPE},
                                         {"! DTYPE ", TN_ERROR_DTYPE},
                                         {"! INDEX ", TN_ERROR_INDEX}};
    struct reader reader = {text, text, sample, shape_set};
    *sample = (struct sample){.dtype = dtype, .inputs.list = tn_list_new(), .results.list = tn_list_new()};
    sample->dtypes = (unsigned)take_word(&reader, sets, COUNT_OF(sets), ALL);
    for (; *reader.at && *reader.at != '!' && !take(&reader, "-> "); take(&reader, " ")) {
        require(&reader, sample->count < TN_MAX_ARGS);
        read_argument(&reader, &sample->args[sample->count++]);
    }
    sample->error = (tn_status)take_word(&reader, errors, COUNT_OF(errors), TN_OK);
    sample->message = reader.at;
    for (; *reader.at && !sample->error; take(&reader, " "))
        read_tensor(&reader, &sample->results);
}

void sample_values(const struct sample *sample, tn_list *inputs, tn_dtype dtype, tn_device device, tn_value *values) {
    for (int i = 0; i < sample->count; i++) {
        const struct argument *arg = &sample->args[i];
        values[i] = arg->follows ? tn_value_int(dtype) : arg->value;
        switch (values[i].kind) {
        case TN_VALUE_TENSOR:
            values[i].as.tensor = tn_list_get(inputs, arg->first);
            break;
        case TN_VALUE_LIST:
            values[i].as.list = tn_list_new();
            for (int item = 0, next = arg->first; item < arg->count + __builtin_popcount(arg->gaps); item++)
                tn_list_append(values[i].as.list, (uint64_t)arg->gaps >> item & 1 ? NULL : tn_list_get(inputs, next++));
            break;
        case TN_VALUE_DIMS:
            values[i].as.dims = &arg->dims;
            break;
        case TN_VALUE_FLOATS:
            values[i].as.floats = &arg->floats;
            break;
        case TN_VALUE_STRING:
            values[i].as.string = arg->string;
            break;
        case TN_VALUE_DEVICE:
            values[i].as.device = device;
            break;
        default:
            break;
        }
    }
}
