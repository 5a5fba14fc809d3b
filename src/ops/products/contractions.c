/* einsum and tensordot. Both give each dimension a label, and multiply operands in pairs, from the left, with one
   batched matrix product for each pair. */
#include "ops/ops.h"

#include <string.h>

/* The letters in the order of their codes, and then the dimensions that an ellipsis can stand for. */
static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
enum { LETTERS = sizeof letters - 1, LABELS = LETTERS + TN_MAX_DIMS };

struct labelled {
    tn_tensor *tensor;
    tn_dims labels;
};

struct contraction {
    const tn_op_call *call;
    int64_t sizes[LABELS];
    int64_t uses[LABELS]; /* by the output and the operands that are still to come */
};

static int64_t position_of(const tn_dims *labels, int64_t label) {
    int64_t at = 0;
    while (labels->at[at] != label)
        at++;
    return at;
}

static void contraction_init(struct contraction *contraction, const tn_op_call *call) {
    *contraction = (struct contraction){.call = call};
    for (int label = 0; label < LABELS; label++)
        contraction->sizes[label] = 1;
}

static void count_uses(struct contraction *contraction, const tn_dims *labels, int change) {
    for (int d = 0; d < labels->count; d++)
        contraction->uses[labels->at[d]] += change;
}

static void note_operand(struct contraction *contraction, const tn_dims *labels, const tn_array *array) {
    count_uses(contraction, labels, 1);
    for (int d = 0; d < array->ndim; d++) {
        int64_t *size = &contraction->sizes[labels->at[d]];
        if (array->shape[position_of(labels, labels->at[d])] != array->shape[d] ||
            (array->shape[d] != *size && array->shape[d] != 1 && *size != 1))
            tn_call_fail(contraction->call, TN_ERROR_SHAPE,
                         "dimension %d of the operand %s is paired with one of size %lld", d,
                         array_shape_text(array).text, (long long)*size);
        *size = *size == 1 ? array->shape[d] : *size;
    }
}

/* Takes the diagonal where a label repeats, and drops the dimensions that only broadcast. */
static struct labelled take_operand(struct contraction *contraction, struct labelled operand) {
    count_uses(contraction, &operand.labels, -1);
    for (int64_t d = operand.labels.count - 1; d >= 0 && !tn_error(); d--) {
        int64_t label = operand.labels.at[d], first = position_of(&operand.labels, label);
        if (first < d)
            operand.tensor = tn_movedim(tn_diagonal(operand.tensor, 0, first, d), TN_DIMS(-1), TN_DIMS(first));
        else if (tn_size(operand.tensor, d) != contraction->sizes[label])
            operand.tensor = tn_squeeze_dim(operand.tensor, d);
        else
            continue;
        dims_remove(&operand.labels, d);
    }
    return operand;
}

/* Sums over the labels that neither `other` nor anything later has. */
static void sum_unused(const struct contraction *contraction, struct labelled *operand, const tn_dims *other) {
    tn_dims dims = TN_NO_DIMS;
    for (int64_t d = operand->labels.count - 1; d >= 0; d--) {
        if (contraction->uses[operand->labels.at[d]] == 0 && !dims_contain(other, operand->labels.at[d])) {
            dims_insert(&dims, 0, d);
            dims_remove(&operand->labels, d);
        }
    }
    if (dims.count > 0 && !tn_error())
        operand->tensor = tn_sum_with(operand->tensor, dims, false, tn_tensor_dtype(operand->tensor));
}

static tn_tensor *arrange(struct labelled operand, const tn_dims *labels) {
    tn_dims order = *labels;
    for (int d = 0; d < labels->count; d++)
        order.at[d] = position_of(&operand.labels, labels->at[d]);
    return tn_permute(operand.tensor, order);
}

static tn_dims joined(const tn_dims *groups[3]) {
    tn_dims labels = TN_NO_DIMS;
    for (int group = 0; group < 3; group++)
        for (int d = 0; d < groups[group]->count; d++)
            dims_insert(&labels, labels.count, groups[group]->at[d]);
    return labels;
}

static tn_dims sizes_of(const struct contraction *contraction, tn_dims labels) {
    for (int d = 0; d < labels.count; d++)
        labels.at[d] = contraction->sizes[labels.at[d]];
    return labels;
}

/* The operand with three dimensions, one for each group of its labels. */
static tn_tensor *as_matrices(const struct contraction *contraction, struct labelled operand,
                              const tn_dims *groups[3]) {
    tn_dims labels = joined(groups), shape = {3, {0}};
    for (int group = 0; group < 3; group++) {
        tn_dims sizes = sizes_of(contraction, *groups[group]);
        shape.at[group] = dims_product(&sizes, 0, sizes.count);
    }
    return tn_reshape(arrange(operand, &labels), shape);
}

static struct labelled multiply(const struct contraction *contraction, struct labelled a, struct labelled b) {
    sum_unused(contraction, &a, &b.labels);
    sum_unused(contraction, &b, &a.labels);
    tn_dims batch = TN_NO_DIMS, rows = TN_NO_DIMS, depth = TN_NO_DIMS, columns = TN_NO_DIMS;
    for (int d = 0; d < a.labels.count; d++) {
        int64_t label = a.labels.at[d];
        tn_dims *group = !dims_contain(&b.labels, label) ? &rows : contraction->uses[label] > 0 ? &batch : &depth;
        dims_insert(group, group->count, label);
    }
    for (int d = 0; d < b.labels.count; d++)
        if (!dims_contain(&a.labels, b.labels.at[d]))
            dims_insert(&columns, columns.count, b.labels.at[d]);
    if (!check_ndim(contraction->call, batch.count + rows.count + columns.count) || tn_error())
        return (struct labelled){NULL, TN_NO_DIMS};
    tn_tensor *left = as_matrices(contraction, a, (const tn_dims *[]){&batch, &rows, &depth});
    tn_tensor *right = as_matrices(contraction, b, (const tn_dims *[]){&batch, &depth, &columns});
    tn_tensor *product = depth.count > 0 ? tn_bmm(left, right) : tn_mul(left, right);
    tn_dims labels = joined((const tn_dims *[]){&batch, &rows, &columns}), shape = sizes_of(contraction, labels);
    return (struct labelled){CALL(unsafe_view_op, TENSOR(product), DIMS(&shape)), labels};
}

/* ---- tensordot ---- */

static void tensordot_compose(tn_op_call *call) {
    const tn_array *arrays[] = {tn_arg_array(call, 0), tn_arg_array(call, 1)};
    tn_dims dims[] = {tn_arg_dims(call, 2), tn_arg_dims(call, 3)}, output = TN_NO_DIMS;
    if (dims[0].count != dims[1].count || (dims[0].count > 0 && (arrays[0]->ndim == 0 || arrays[1]->ndim == 0)))
        tn_call_fail(call, TN_ERROR_ARGUMENT, "cannot pair dimensions %s of %s with %s of %s",
                     tn_dims_text(dims[0]).text, array_shape_text(arrays[0]).text, tn_dims_text(dims[1]).text,
                     array_shape_text(arrays[1]).text);
    if (!wrap_dims(call, &dims[0], arrays[0]->ndim) || !wrap_dims(call, &dims[1], arrays[1]->ndim) || tn_error() ||
        !check_same_dtype(call, 0, 1) || !check_dtype(call, arrays[0]->dtype, NUMERIC) ||
        !check_ndim(call, arrays[0]->ndim + arrays[1]->ndim - 2 * dims[0].count))
        return;
    struct contraction contraction;
    contraction_init(&contraction, call);
    struct labelled operands[2];
    for (int side = 0; side < 2; side++) {
        operands[side] = (struct labelled){tn_arg_tensor(call, side), {arrays[side]->ndim, {0}}};
        for (int d = 0; d < arrays[side]->ndim; d++) {
            bool paired = dims_contain(&dims[side], d);
            operands[side].labels.at[d] = paired ? TN_MAX_DIMS + position_of(&dims[side], d) : output.count;
            if (!paired)
                dims_insert(&output, output.count, output.count);
        }
        note_operand(&contraction, &operands[side].labels, arrays[side]);
    }
    count_uses(&contraction, &output, 1);
    struct labelled left = take_operand(&contraction, operands[0]), right = take_operand(&contraction, operands[1]);
    tn_set_result(call, 0, multiply(&contraction, left, right).tensor);
}

const tn_op tensordot_op = {
    SCHEMA("tensordot(Tensor self, Tensor other, int[] dims_self, int[] dims_other) -> Tensor"),
    .compose = tensordot_compose,
    AUTOCAST(LOWER, WIDEST),
};

tn_tensor *tn_tensordot(tn_tensor *self, tn_tensor *other, tn_dims dims_self, tn_dims dims_other) {
    return CALL(tensordot_op, TENSOR(self), TENSOR(other), DIMS(&dims_self), DIMS(&dims_other));
}

/* ---- einsum ---- */

/* Reads one term, up to a comma, an arrow or the end. An ellipsis stands for the dimensions that the letters leave of
   `ndim`; or, for the output, which passes -1, for `*widest` of them. Ellipses line up at their last dimensions. */
static bool parse_term(const tn_op_call *call, const char **text, int ndim, int *widest, tn_dims *labels) {
    const char *start = *text, *at = start;
    int64_t ellipsis = -1;
    *labels = TN_NO_DIMS;
    for (; *at && (*at == ' ' || (strchr(letters, *at) && labels->count < TN_MAX_DIMS) ||
                   (ellipsis < 0 && strncmp(at, "...", 3) == 0));
         at++) {
        if (*at == '.') {
            ellipsis = labels->count;
            at += 2;
        } else if (*at != ' ') {
            dims_insert(labels, labels->count, strchr(letters, *at) - letters);
        }
    }
    *text = at;
    int hidden = ellipsis < 0 ? 0 : ndim < 0 ? *widest : ndim - (int)labels->count;
    if (*at && (ndim < 0 || (*at != ',' && strncmp(at, "->", 2) != 0)))
        tn_call_fail(call, TN_ERROR_ARGUMENT, "cannot read the equation from \"%s\" on", at);
    else if (ndim >= 0 && (hidden < 0 || labels->count + hidden != ndim))
        tn_call_fail(call, TN_ERROR_SHAPE, "\"%.*s\" does not fit an operand of %d dimensions", (int)(at - start),
                     start, ndim);
    if (tn_error() || !check_ndim(call, labels->count + hidden))
        return false;
    for (int i = 0; i < hidden; i++)
        dims_insert(labels, ellipsis, LETTERS + i);
    *widest = hidden > *widest ? hidden : *widest;
    return true;
}

/* Without an arrow, the output is the ellipsis and then the letters that appear once, in order. */
static bool parse_output(const struct contraction *contraction, const char *text, int widest, tn_dims *output) {
    bool implicit = !*text;
    text = implicit ? "..." : text + strlen("->");
    if (!parse_term(contraction->call, &text, -1, &widest, output))
        return false;
    for (int label = 0; implicit && label < LETTERS; label++)
        if (contraction->uses[label] == 1 && check_ndim(contraction->call, output->count + 1))
            dims_insert(output, output->count, label);
    for (int d = 0; d < output->count; d++)
        if (contraction->uses[output->at[d]] == 0 || position_of(output, output->at[d]) < d)
            tn_call_fail(contraction->call, TN_ERROR_ARGUMENT, "'%c' in the output is repeated, or is in no operand",
                         letters[output->at[d]]);
    return !tn_error();
}

static void einsum_compose(tn_op_call *call) {
    const tn_array_list *arrays = tn_arg_arrays(call, 1);
    const char *equation = tn_arg_string(call, 0), *text = equation;
    struct contraction contraction;
    contraction_init(&contraction, call);
    tn_dims labels, output;
    int widest = 0;
    int64_t terms = 1;
    for (const char *comma = strchr(equation, ','); comma; comma = strchr(comma + 1, ','))
        terms++;
    if (terms != arrays->count)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "\"%s\" has %lld terms, but there are %lld operands", equation,
                     (long long)terms, (long long)arrays->count);
    for (int64_t i = 0; i < arrays->count && parse_term(call, &text, arrays->at[i].ndim, &widest, &labels); i++) {
        note_operand(&contraction, &labels, &arrays->at[i]);
        text += *text == ',';
    }
    if (tn_error() || !parse_output(&contraction, text, widest, &output))
        return;
    count_uses(&contraction, &output, 1);
    struct labelled result = {NULL, TN_NO_DIMS};
    text = equation;
    for (int64_t i = 0; i < arrays->count && parse_term(call, &text, arrays->at[i].ndim, &widest, &labels); i++) {
        struct labelled next =
            take_operand(&contraction, (struct labelled){tn_list_get(tn_arg_list(call, 1), i), labels});
        result = i == 0 ? next : multiply(&contraction, result, next);
        text += *text == ',';
    }
    sum_unused(&contraction, &result, &TN_NO_DIMS);
    if (!tn_error())
        tn_set_result(call, 0, arrange(result, &output));
}

const tn_op einsum_op = {
    SCHEMA("einsum(str equation, Tensor[] tensors, *, int[]? path=None) -> Tensor"),
    .tags = TN_OP_MAY_ALIAS,
    .compose = einsum_compose,
    AUTOCAST(LOWER, LOWER),
};

tn_tensor *tn_einsum(const char *equation, tn_list *operands) {
    return CALL(einsum_op, tn_value_string(equation), LIST(operands));
}
