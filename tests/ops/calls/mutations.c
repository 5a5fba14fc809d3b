/* Draws a recipe. Arguments that are wholly random seldom get past an op's first check, so most recipes start as a
   sample from the op's row, and change in a few ways. */
#include "ops/calls/recipe.h"

#include <float.h>
#include <string.h>

#define POWER(exponent) (INT64_C(1) << (exponent))

/* ---- Numbers ---- */

static int64_t huge_int(void) {
    static const int64_t values[] = {INT32_MAX, POWER(31), POWER(32), POWER(32) + 1, POWER(40),
                                     POWER(59), POWER(61), POWER(62), INT64_MAX - 1, INT64_MAX};
    return ANY_OF(values);
}

static int64_t any_size(void) {
    static const int64_t sizes[] = {0, 0, 0, 1, 1, 1, 2, 2, 3, 3, 4, 5, 7, 8, 16, 17, 33, 64, 130};
    static const int64_t rare_sizes[] = {15, 31, 48, 65, 255, 257, 600, 1025};
    return one_in(12) ? ANY_OF(rare_sizes) : ANY_OF(sizes);
}

static int64_t int_near(int64_t old) {
    switch (below(10)) {
    case 0:
    case 1:
        return huge_int();
    case 2:
        return one_in(3) ? INT64_MIN : -huge_int();
    case 3:
    case 4:
        return any_size();
    case 5:
    case 6:
        return (int64_t)((uint64_t)old + (one_in(2) ? 1 : UINT64_MAX));
    default:
        return below(9) - 4;
    }
}

static double any_float(void) {
    static const double values[] = {0,      0.3,    0.5,  1,    2,     2.5,   100,     1e-8,    1e-300,   DBL_TRUE_MIN,
                                    0x1p31, 0x1p63, 1e18, 1e30, 1e308, 65520, FLT_MAX, DBL_MAX, INFINITY, NAN};
    double value = ANY_OF(values);
    return one_in(3) ? -value : value;
}

static tn_dtype any_dtype(void) {
    return (tn_dtype)(TN_BOOL + below(TN_COMPLEX128));
}

static tn_tensor *any_number(void) {
    double real = any_float();
    switch (below(8)) {
    case 0:
        return tn_bool(one_in(2));
    case 1:
        return tn_complex_number(real, any_float());
    default:
        return one_in(2) ? tn_float(real) : tn_int(int_near(0));
    }
}

/* ---- Lists of ints, and shapes ---- */

static void insert_at(tn_dims *dims, int64_t at, int64_t value) {
    if (dims->count == TN_MAX_DIMS)
        return;
    memmove(&dims->at[at + 1], &dims->at[at], (size_t)(dims->count++ - at) * sizeof *dims->at);
    dims->at[at] = value;
}

static void remove_at(tn_dims *dims, int64_t at) {
    if (at < dims->count)
        memmove(&dims->at[at], &dims->at[at + 1], (size_t)(--dims->count - at) * sizeof *dims->at);
}

static void mutate_ints(tn_dims *dims, int length) {
    while (dims->count < length)
        insert_at(dims, dims->count, dims->count ? dims->at[0] : 1);
    int at = below(dims->count ? dims->count : 1);
    int64_t value = int_near(dims->at[at]);
    switch (dims->count ? below(12) : 0) {
    case 0:
        insert_at(dims, below(dims->count + 1), value);
        break;
    case 1:
        remove_at(dims, at);
        break;
    case 2:
        dims->count = 0;
        break;
    case 3:
        while (dims->count < TN_MAX_DIMS)
            insert_at(dims, 0, 1);
        break;
    case 4:
    case 5:
        for (int d = 0; d < dims->count; d++)
            dims->at[d] = value;
        break;
    default:
        dims->at[at] = value;
    }
}

static void mutate_shape(tn_dims *shape) {
    int at = below(shape->count ? shape->count : 1);
    switch (shape->count ? below(10) : below(2)) {
    case 0:
        at = below(shape->count + 1);
        insert_at(shape, at, below(4));
        break;
    case 1:
        for (int ndim = TN_MAX_DIMS - below(2); shape->count < ndim;)
            insert_at(shape, 0, 1);
        break;
    case 2:
        remove_at(shape, at);
        break;
    case 3:
        shape->count = 0;
        break;
    case 4:
        shape->at[at] = huge_int();
        shape->at[below(shape->count)] = 0;
        break;
    case 5:
        shape->at[at] += shape->at[at] > 0 && (shape->at[at] == INT64_MAX || one_in(2)) ? -1 : 1;
        break;
    default:
        shape->at[at] = any_size();
    }
}

/* ---- Tensors ---- */

static int new_operand(struct recipe *recipe) {
    tn_dtype dtype = recipe->operand_count && !one_in(4) ? tn_tensor_dtype(recipe->operands[0].elements) : any_dtype();
    int which = recipe_add_operand(recipe, random_tensor(TN_DIMS(11), dtype, one_in(2)));
    if (which < 0)
        return which;
    tn_dims *shape = &recipe->operands[which].shape;
    if (which > 0 && one_in(2))
        *shape = recipe->operands[below(which)].shape;
    else
        for (int64_t d = shape->count = below(6); d > 0; d--)
            shape->at[d - 1] = one_in(4) ? any_size() : 1 + below(3);
    return which;
}

static void mutate_elements(struct operand *operand) {
    tn_tensor *elements = operand->elements = tn_clone(operand->elements);
    if (one_in(tn_tensor_dtype(elements) == TN_BOOL ? 2 : 8)) {
        /* Any bytes can come from a file or a view, so a bool may be neither 0 nor 1. */
        uint8_t *bytes = tn_data_ptr(elements);
        for (size_t i = 0; bytes && i < (size_t)tn_numel(elements) * tn_dtype_size(tn_tensor_dtype(elements)); i++)
            bytes[i] = (uint8_t)below(256);
        return;
    }
    bool whole = !dtype_in(tn_tensor_dtype(elements), INEXACT);
    int count = one_in(3) ? 1 + below(3) : 1;
    for (int i = 0; i < count; i++) {
        tn_tensor *one = tn_select(elements, 0, below(tn_numel(elements)));
        tn_tensor *value = whole ? tn_int(int_near(tn_item_int(one))) : tn_float(any_float());
        tn_copy_(one_in(4) ? elements : one, value);
    }
}

static void mutate_operand(struct recipe *recipe, int *which) {
    int kind = *which < 0 || tn_is_number(recipe->operands[*which].elements) ? 0 : below(16);
    if (kind == 0)
        *which = new_operand(recipe);
    else if (kind == 1)
        *which = one_in(3) ? -1 : recipe_add_operand(recipe, any_number());
    else if (kind == 2)
        *which = below(recipe->operand_count);
    else if (kind < 5)
        recipe->operands[*which].elements = tn_to_dtype(recipe->operands[*which].elements, any_dtype());
    else if (kind < 10)
        mutate_elements(&recipe->operands[*which]);
    else
        mutate_shape(&recipe->operands[*which].shape);
}

static void mutate_list(struct recipe *recipe, struct ingredient *arg) {
    int kind = arg->count ? below(8) : 0;
    if (kind <= 1 && arg->count < MOST_ITEMS) {
        int added = kind == 0 ? new_operand(recipe) : arg->operands[below(arg->count)];
        arg->operands[arg->count++] = added;
    } else if (kind == 2) {
        arg->count = one_in(2) ? 0 : arg->count - 1;
    } else {
        mutate_operand(recipe, &arg->operands[below(arg->count)]);
    }
}

/* ---- One argument ---- */

static void mutate_string(char *string, size_t room) {
    static const char *const words[] = {"", "sum", "mean", "amax", "none", "%s%n", "\xff\xfe", "...", "->"};
    static const char characters[] = "abijkAZ.,-> 0";
    size_t length = strlen(string), at = (size_t)below((int64_t)length + 1);
    if (one_in(3)) {
        snprintf(string, room, "%s", ANY_OF(words));
    } else if (at < length && one_in(2)) {
        memmove(string + at, string + at + 1, length - at);
    } else if (length + 1 < room) {
        memmove(string + at + 1, string + at, length - at + 1);
        string[at] = characters[below(COUNT_OF(characters) - 1)];
    }
}

static void mutate_floats(tn_floats *floats) {
    if (floats->count == 0 || one_in(4))
        for (int64_t i = floats->count = below(5); i > 0; i--)
            floats->at[i - 1] = 1.5;
    double value = any_float();
    floats->at[below(floats->count ? floats->count : 1)] = value;
}

static tn_value other_constant(enum parameter_type type, tn_value old) {
    static const tn_device devices[] = {{TN_DEVICE_CPU, 0}, {TN_DEVICE_CPU, 0}, {TN_DEVICE_CPU, -1}, {7, 0}};
    int64_t integer = old.kind == TN_VALUE_INT || old.kind == TN_VALUE_BOOL ? old.as.integer : 0;
    switch (type) {
    case A_BOOL:
        return tn_value_bool(old.kind == TN_VALUE_BOOL ? !integer : one_in(2));
    case A_FLOAT:
        return tn_value_float(any_float());
    case A_DTYPE:
        return tn_value_int(one_in(8) ? int_near(TN_COMPLEX128) : any_dtype());
    case A_FORMAT:
        return tn_value_int(one_in(8) ? int_near(TN_CHANNELS_LAST_3D) : below(TN_CHANNELS_LAST_3D + 1));
    case A_DEVICE:
        return tn_value_device(ANY_OF(devices));
    case A_GENERATOR:
        return tn_value_generator(tn_default_generator());
    default:
        return tn_value_int(int_near(integer));
    }
}

/* An argument that has another kind starts again, as an empty one of this kind. */
static struct ingredient *as_kind(struct ingredient *arg, tn_value_kind kind) {
    if (arg->value.kind != kind)
        *arg = (struct ingredient){.value.kind = kind, .count = kind == TN_VALUE_TENSOR, .operands = {-1}};
    return arg;
}

static void mutate_argument(struct recipe *recipe, int index) {
    const struct parameter *parameter = &recipe->subject->parameters[index];
    struct ingredient *arg = &recipe->args[index];
    enum parameter_type type = one_in(50) ? (enum parameter_type)below(PARAMETER_TYPES) : parameter->type;
    if (one_in(parameter->optional ? 6 : 60))
        as_kind(arg, TN_VALUE_NONE);
    else if (type == A_TENSOR)
        mutate_operand(recipe, as_kind(arg, TN_VALUE_TENSOR)->operands);
    else if (type == A_SCALAR)
        as_kind(arg, TN_VALUE_TENSOR)->operands[0] = recipe_add_operand(recipe, any_number());
    else if (type == A_LIST)
        mutate_list(recipe, as_kind(arg, TN_VALUE_LIST));
    else if (type == SOME_INTS)
        mutate_ints(&as_kind(arg, TN_VALUE_DIMS)->dims, parameter->length);
    else if (type == SOME_FLOATS)
        mutate_floats(&as_kind(arg, TN_VALUE_FLOATS)->floats);
    else if (type == A_STRING)
        mutate_string(as_kind(arg, TN_VALUE_STRING)->string, sizeof arg->string);
    else
        *arg = (struct ingredient){.value = other_constant(type, arg->value)};
}

/* ---- All arguments together, so that they still agree ---- */

static void replace_in(tn_dims *dims, int64_t old, int64_t new) {
    for (int d = 0; d < dims->count; d++)
        dims->at[d] = dims->at[d] == old ? new : dims->at[d];
}

static void replace_size(struct recipe *recipe, int64_t new) {
    const tn_dims *shape = &recipe->operands[below(recipe->operand_count)].shape;
    int64_t old = shape->count ? shape->at[below(shape->count)] : 1;
    for (int i = 0; i < recipe->operand_count; i++)
        replace_in(&recipe->operands[i].shape, old, new);
    for (int i = 0; i < recipe->subject->count; i++) {
        struct ingredient *arg = &recipe->args[i];
        if (one_in(2))
            continue;
        replace_in(&arg->dims, old, new);
        if (recipe->subject->parameters[i].type == AN_INT && arg->value.kind == TN_VALUE_INT &&
            arg->value.as.integer == old)
            arg->value.as.integer = new;
    }
}

static void change_ranks(struct recipe *recipe) {
    int64_t most = 0, size = any_size();
    for (int i = 0; i < recipe->operand_count; i++)
        most = recipe->operands[i].shape.count > most ? recipe->operands[i].shape.count : most;
    int64_t added = one_in(2) ? below(3) : TN_MAX_DIMS - most - below(2);
    bool all = one_in(2);
    for (int i = 0; i < recipe->operand_count; i++) {
        tn_dims *shape = &recipe->operands[i].shape;
        if (tn_is_number(recipe->operands[i].elements) || (!all && shape->count < most))
            continue;
        if (added == 0)
            remove_at(shape, 0);
        for (int64_t d = 0; d < added; d++)
            insert_at(shape, 0, d == 0 ? size : 1);
    }
}

static void replace_dtype(struct recipe *recipe) {
    tn_dtype old = tn_tensor_dtype(recipe->operands[below(recipe->operand_count)].elements), new = any_dtype();
    for (struct operand *operand = recipe->operands; operand < recipe->operands + recipe->operand_count; operand++)
        if (tn_tensor_dtype(operand->elements) == old && !tn_is_number(operand->elements))
            operand->elements = tn_to_dtype(operand->elements, new);
}

static void mutate(struct recipe *recipe) {
    int kind = recipe->operand_count ? below(20) : 19, index = below(recipe->subject->count);
    if (kind < 3) {
        replace_size(recipe, any_size());
    } else if (kind < 5) {
        /* A size can be huge where there are no elements. */
        replace_size(recipe, huge_int());
        if (one_in(2))
            replace_size(recipe, 0);
        else
            recipe->meta_only = true;
    } else if (kind < 7) {
        change_ranks(recipe);
    } else if (kind == 7) {
        replace_dtype(recipe);
    } else if (kind == 8) {
        recipe_take_sample(recipe, UINT32_C(1) << index);
    } else {
        mutate_argument(recipe, index);
    }
}

void recipe_draw(struct recipe *recipe, const struct subject *subject, int64_t seed) {
    static const int mutation_counts[] = {0, 1, 1, 1, 1, 1, 2, 2, 2, 3, 3, 5};
    uint64_t hash = (uint64_t)seed;
    for (const char *at = subject->name; *at; at++)
        hash = (hash ^ hash >> 29 ^ (uint8_t)*at) * UINT64_C(0x9e3779b97f4a7c15);
    srand48((long)(hash >> 32));
    tn_seed(hash);
    *recipe = (struct recipe){.subject = subject};
    bool from_row = subject->row && !one_in(12);
    if (from_row)
        recipe_take_sample(recipe, UINT32_MAX);
    for (int i = 0; !from_row && i < subject->count; i++)
        if (!subject->parameters[i].has_default || one_in(2))
            mutate_argument(recipe, i);
    for (int count = subject->count ? ANY_OF(mutation_counts) : 0; count > 0; count--)
        mutate(recipe);
    bool differentiates = one_in(2);
    for (int i = 0; i < recipe->operand_count; i++)
        recipe->operands[i].requires_grad = differentiates && !one_in(4);
    recipe_lay_out(recipe);
}
