/* The rules for names, and which op follows which. */
#include "names/rules.h"

#include <stdio.h>
#include <string.h>

/* ---- Reading arguments ---- */

static struct labels arg_labels(const tn_op_call *call, int index) {
    return labels_of(call->entry->schema.tensors >> index & 1 ? call->args[index].tensor : NULL);
}

/* The argument of this name; or NULL. */
static const tn_value *arg_named(const tn_op_call *call, const char *name) {
    for (int i = 0; i < call->entry->schema.arg_count; i++)
        if (strcmp(call->entry->schema.parameters[i].name, name) == 0)
            return &call->args[i].value;
    return NULL;
}

/* -1 if it is out of range. */
static int64_t position(int64_t dim, const struct labels *labels) {
    return dim < -labels->count || dim >= labels->count ? -1 : dim < 0 ? dim + labels->count : dim;
}

/* A bit for each dimension that the argument `dim` lists, or `otherwise` if that is an empty list. */
static uint32_t chosen_dims(const tn_op_call *call, const struct labels *labels, uint32_t otherwise) {
    const tn_value *value = arg_named(call, "dim");
    if (!value || value->kind == TN_VALUE_NONE)
        return UINT32_MAX;
    tn_dims dims = value->kind == TN_VALUE_DIMS ? *value->as.dims : TN_DIMS(value->as.integer);
    uint32_t chosen = 0;
    for (int64_t i = 0; i < dims.count; i++) {
        int64_t dim = position(dims.at[i], labels);
        chosen |= dim >= 0 ? UINT32_C(1) << dim : 0;
    }
    return dims.count > 0 ? chosen : otherwise;
}

/* ---- Keeping and removing ---- */

static struct labels ignore(const tn_op_call *call) {
    (void)call;
    return (struct labels){0};
}

static struct labels keep(const tn_op_call *call) {
    return arg_labels(call, 0);
}

static struct labels without(const struct labels *labels, uint32_t dims) {
    struct labels rest = {0};
    for (int64_t d = 0; d < labels->count; d++)
        if (!(dims >> d & 1))
            rest.at[rest.count++] = labels->at[d];
    return rest;
}

static struct labels reduce(const tn_op_call *call) {
    struct labels self = arg_labels(call, 0);
    const tn_value *keepdim = arg_named(call, "keepdim");
    return keepdim && keepdim->as.integer ? self : without(&self, chosen_dims(call, &self, UINT32_MAX));
}

static struct labels squeeze(const tn_op_call *call) {
    struct labels self = arg_labels(call, 0);
    uint32_t ones = 0;
    for (int64_t d = 0; d < self.count; d++)
        ones |= (uint32_t)(call->args[0].array.shape[d] == 1) << d;
    return without(&self, ones & chosen_dims(call, &self, 0));
}

/* ---- Unifying ---- */

static struct labels unified(const tn_op_call *call, struct labels a, struct labels b) {
    struct labels all = a.count >= b.count ? a : b;
    const struct labels *shorter = a.count >= b.count ? &b : &a;
    for (int64_t d = 0; d < shorter->count; d++) {
        const char **slot = &all.at[all.count - shorter->count + d], *name = shorter->at[d];
        if (*slot && name && strcmp(*slot, name) != 0)
            tn_call_fail(call, TN_ERROR_SHAPE, "the names %s and %s do not match: %s meets %s; see tn_align_as",
                         labels_text(&a).text, labels_text(&b).text, *slot, name);
        *slot = *slot ? *slot : name;
    }
    if (labels_repeat(&all))
        tn_call_fail(call, TN_ERROR_SHAPE,
                     "the names %s and %s are misaligned: %s is at two positions; see tn_align_as",
                     labels_text(&a).text, labels_text(&b).text, labels_repeat(&all));
    return all;
}

static struct labels unify(const tn_op_call *call) {
    struct labels all = {0};
    FOR_EACH_BIT (i, call->entry->schema.tensors)
        all = unified(call, all, arg_labels(call, (int)i));
    FOR_EACH_BIT (i, call->lists)
        for (int64_t item = 0; item < call->args[i].list->count; item++)
            all = unified(call, all, labels_of(call->args[i].list->items[item].tensor));
    return all;
}

static struct labels match_only(const tn_op_call *call) {
    unify(call);
    return (struct labels){0};
}

/* ---- Permuting ---- */

static struct labels swapped(struct labels labels, int64_t first, int64_t second) {
    first = position(first, &labels), second = position(second, &labels);
    if (first >= 0 && second >= 0) {
        const char *name = labels.at[first];
        labels.at[first] = labels.at[second];
        labels.at[second] = name;
    }
    return labels;
}

static struct labels transpose(const tn_op_call *call) {
    return swapped(arg_labels(call, 0), tn_arg_int(call, 1), tn_arg_int(call, 2));
}

static struct labels transpose_matrices(const tn_op_call *call) {
    return swapped(arg_labels(call, 0), -2, -1);
}

static struct labels reverse(const tn_op_call *call) {
    struct labels labels = arg_labels(call, 0);
    for (int64_t d = 0; d < labels.count / 2; d++)
        labels = swapped(labels, d, -1 - d);
    return labels;
}

static struct labels permute(const tn_op_call *call) {
    struct labels self = arg_labels(call, 0), moved = {0};
    tn_dims order = tn_arg_dims(call, 1);
    for (int64_t i = 0; i < order.count; i++)
        if (position(order.at[i], &self) >= 0)
            moved.at[moved.count++] = self.at[position(order.at[i], &self)];
    return moved;
}

/* ---- Contracting ---- */

static struct labels batch_of(struct labels labels) {
    labels.count = labels.count > 2 ? labels.count - 2 : 0;
    return labels;
}

static struct labels product(const tn_op_call *call, struct labels a, struct labels b) {
    struct labels result = unified(call, batch_of(a), batch_of(b));
    if (a.count >= 2)
        labels_extend(&result, &a, a.count - 2, a.count - 1);
    if (b.count >= 2)
        labels_extend(&result, &b, b.count - 1, b.count);
    if (labels_repeat(&result))
        tn_call_fail(call, TN_ERROR_SHAPE, "the product of %s and %s would have two dimensions named %s; rename one",
                     labels_text(&a).text, labels_text(&b).text, labels_repeat(&result));
    return result;
}

static struct labels contract(const tn_op_call *call) {
    return product(call, arg_labels(call, 0), arg_labels(call, 1));
}

static struct labels add_contracted(const tn_op_call *call) {
    return unified(call, arg_labels(call, 0), product(call, arg_labels(call, 1), arg_labels(call, 2)));
}

static struct labels linear(const tn_op_call *call) {
    struct labels weight = swapped(arg_labels(call, 1), -2, -1);
    return unified(call, product(call, arg_labels(call, 0), weight), arg_labels(call, 2));
}

/* ---- The ops that their tags do not decide, without their overloads. Each has a space on both sides. ---- */

static const struct {
    name_rule rule;
    const char *ops;
} rules[] = {
    {keep, " alias detach detach_ clone contiguous to _to_copy type_as real imag expand expand_as"
           " empty_like zeros_like ones_like full_like rand_like randn_like randint_like"
           " uniform normal_functional random bernoulli exponential cauchy log_normal geometric poisson"
           " dropout native_dropout alpha_dropout feature_dropout feature_alpha_dropout rrelu"
           " cumsum cumprod logcumsumexp cummax cummin softmax log_softmax softmin _softmax _log_softmax normalize"
           " sort argsort msort topk flip fliplr flipud roll tril triu index_fill"
           " slice narrow split split_with_sizes tensor_split chunk "},
    {reduce, " select unbind "},
    {squeeze, " squeeze "},
    {unify, " cat masked_fill normal "},
    {match_only, " allclose masked_select dist "},
    {transpose, " transpose "},
    {transpose_matrices, " t mT adjoint "},
    {reverse, " numpy_T "},
    {permute, " permute "},
    {contract, " matmul mm bmm mv dot vdot "},
    {add_contracted, " addmm addmv baddbmm "},
    {linear, " linear "},
    {ignore, " equal is_nonzero new_empty new_zeros new_ones new_full "},
};

name_rule name_rule_for(const struct op_entry *entry) {
    const char *name = entry->schema.name;
    if (entry->op.tags & TN_OP_POINTWISE)
        return unify;
    if (entry->op.tags & TN_OP_REDUCTION)
        return reduce;
    /* Such an op, an optimizer's step for one, only writes to its arguments, which keep their names. */
    if (entry->schema.result_count == 0)
        return ignore;
    char word[NAME_SIZE];
    size_t length = strcspn(name, ".");
    if (length + 3 > sizeof word)
        return NULL;
    snprintf(word, sizeof word, " %.*s ", (int)length, name);
    for (size_t i = 0; i < sizeof rules / sizeof *rules; i++)
        if (strstr(rules[i].ops, word))
            return rules[i].rule;
    return NULL;
}
