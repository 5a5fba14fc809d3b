/* The public functions that read and set names, and arrange dimensions by them. */
#include "names/rules.h"

#include <inttypes.h>
#include <string.h>
#include <tensor/names.h>
#include <tensor/shape.h>

/* ---- Reading ---- */

bool tn_has_names(tn_tensor *self) {
    const struct tensor *tensor = tensor_get(self, "has_names");
    return tensor && tensor->names;
}

const char *tn_dim_name(tn_tensor *self, int64_t dim) {
    const struct tensor *tensor = tensor_get(self, "dim_name");
    dim = tensor ? wrap_dim(dim, tensor->array.ndim, "dim_name") : -1;
    return dim >= 0 && tensor->names ? tensor->names->at[dim] : NULL;
}

static tn_dims find_dims(const struct tensor *tensor, const char *names, const char *caller) {
    const tn_dims failure = {.count = -1};
    struct parsed_names wanted;
    if (!tensor || !parse_names(&wanted, names, 0, caller))
        return failure;
    /* To a reduction, an empty list would mean every dimension. */
    if (wanted.labels.count == 0) {
        tn_error_set(TN_ERROR_ARGUMENT, "%s: no name is given", caller);
        return failure;
    }
    struct labels own = labels_of(tensor);
    tn_dims dims = {.count = wanted.labels.count};
    for (int64_t i = 0; i < dims.count; i++) {
        dims.at[i] = labels_find(&own, wanted.labels.at[i]);
        if (dims.at[i] < 0) {
            tn_error_set(TN_ERROR_NOT_FOUND, "%s: %s is not among the names %s", caller, wanted.labels.at[i],
                         labels_text(&own).text);
            return failure;
        }
    }
    return dims;
}

static int64_t find_dim(const struct tensor *tensor, const char *name, const char *caller) {
    tn_dims dims = find_dims(tensor, name, caller);
    if (dims.count > 1)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: expected one name, but got \"%.200s\"", caller, name);
    return dims.count == 1 ? dims.at[0] : -1;
}

int64_t tn_find_dim(tn_tensor *self, const char *name) {
    return find_dim(tensor_get(self, "find_dim"), name, "find_dim");
}

tn_dims tn_find_dims(tn_tensor *self, const char *names) {
    return find_dims(tensor_get(self, "find_dims"), names, "find_dims");
}

/* ---- Setting ---- */

/* A scope in which ops ignore names. */
static tn_scope begin_unnamed(void) {
    tn_scope scope = tn_scope_begin();
    tn_set_interceptor_enabled(TN_LEVEL_NAMES, false);
    return scope;
}

static void set_names(struct tensor *tensor, const struct labels *labels, const char *caller) {
    if (labels_repeat(labels))
        tn_error_set(TN_ERROR_ARGUMENT, "%s: %s would repeat a name", caller, labels_text(labels).text);
    struct labels none = {.count = labels->count};
    if (tensor && (labels_equal(labels, &none) || names_open()))
        tensor_set_labels(tensor, labels);
}

/* Ends that scope with a view of `result` that has these names. */
static tn_tensor *end_named(tn_scope scope, tn_tensor *result, const struct labels *labels, const char *caller) {
    tn_tensor *view = whole_view(result);
    set_names(tensor_use(view, caller), labels, caller);
    return tn_scope_end_with(scope, pending_error() ? NULL : view);
}

/* Parses a name or None for each dimension of the tensor, with its own in place of a "...". */
static bool parse_for(const struct tensor *tensor, struct parsed_names *parsed, const char *names, const char *caller) {
    if (!tensor || !parse_names(parsed, names, ALLOW_NONE | ALLOW_ELLIPSIS, caller))
        return false;
    struct labels own = labels_of(tensor), given = parsed->labels;
    int64_t unmentioned = own.count - given.count;
    if (unmentioned < 0 || (unmentioned > 0 && parsed->ellipsis < 0)) {
        tn_error_set(TN_ERROR_SHAPE, "%s: got %" PRId64 " names for a tensor of shape %s", caller, given.count,
                     array_shape_text(&tensor->array).text);
        return false;
    }
    if (unmentioned > 0) {
        parsed->labels.count = parsed->ellipsis;
        labels_extend(&parsed->labels, &own, parsed->ellipsis, parsed->ellipsis + unmentioned);
        labels_extend(&parsed->labels, &given, parsed->ellipsis, given.count);
    }
    return true;
}

/* The same, where NULL gives no names. */
static bool parse_renaming(const struct tensor *tensor, struct parsed_names *parsed, const char *names) {
    parsed->labels = (struct labels){.count = tensor ? tensor->array.ndim : 0};
    return tensor && (!names || parse_for(tensor, parsed, names, "rename"));
}

tn_tensor *tn_rename(tn_tensor *self, const char *names) {
    struct parsed_names parsed;
    if (!parse_renaming(tensor_use(self, "rename"), &parsed, names))
        return NULL;
    return end_named(begin_unnamed(), self, &parsed.labels, "rename");
}

tn_status tn_rename_(tn_tensor *self, const char *names) {
    struct tensor *tensor = tensor_use(self, "rename");
    struct parsed_names parsed;
    if (parse_renaming(tensor, &parsed, names))
        set_names(tensor, &parsed.labels, "rename");
    return pending_error();
}

tn_tensor *tn_refine_names(tn_tensor *self, const char *names) {
    const char *caller = "refine_names";
    const struct tensor *tensor = tensor_use(self, caller);
    struct parsed_names parsed;
    if (!parse_for(tensor, &parsed, names, caller))
        return NULL;
    struct labels own = labels_of(tensor);
    for (int64_t d = 0; d < own.count; d++)
        if (own.at[d] && (!parsed.labels.at[d] || strcmp(own.at[d], parsed.labels.at[d]) != 0))
            tn_error_set(TN_ERROR_SHAPE, "%s: %s does not refine %s, since it changes %s", caller,
                         labels_text(&parsed.labels).text, labels_text(&own).text, own.at[d]);
    return end_named(begin_unnamed(), self, &parsed.labels, caller);
}

/* The tensor's names, with `count` new ones in place of those from `first` to `last`. */
static bool parse_replacing(const struct tensor *tensor, int64_t first, int64_t last, struct parsed_names *parsed,
                            const char *names, int64_t count, const char *caller) {
    if (pending_error() || !parse_names(parsed, names, ALLOW_NONE, caller))
        return false;
    struct labels own = labels_of(tensor), given = parsed->labels;
    if (given.count != count)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: expected %" PRId64 " new names, but got %s", caller, count,
                     labels_text(&given).text);
    else if (own.count - (last + 1 - first) + count > TN_MAX_DIMS)
        tn_error_set(TN_ERROR_SHAPE, "%s: a tensor has at most %d dimensions", caller, TN_MAX_DIMS);
    if (pending_error())
        return false;
    parsed->labels.count = 0;
    labels_extend(&parsed->labels, &own, 0, first);
    labels_extend(&parsed->labels, &given, 0, count);
    labels_extend(&parsed->labels, &own, last + 1, own.count);
    return true;
}

tn_tensor *tn_rename_dim(tn_tensor *self, const char *name, const char *new_name) {
    const char *caller = "rename_dim";
    const struct tensor *tensor = tensor_use(self, caller);
    int64_t dim = find_dim(tensor, name, caller);
    struct parsed_names parsed;
    if (!parse_replacing(tensor, dim, dim, &parsed, new_name, 1, caller))
        return NULL;
    return end_named(begin_unnamed(), self, &parsed.labels, caller);
}

/* ---- Arranging ---- */

tn_tensor *tn_flatten_named(tn_tensor *self, const char *names, const char *new_name) {
    const char *caller = "flatten_named";
    const struct tensor *tensor = tensor_use(self, caller);
    tn_dims dims = find_dims(tensor, names, caller);
    int64_t first = dims.at[0], last = first + dims.count - 1;
    struct labels own = labels_of(tensor);
    for (int64_t i = 0; i < dims.count; i++)
        if (dims.at[i] != first + i)
            tn_error_set(TN_ERROR_SHAPE, "%s: \"%.200s\" are not neighbours, in that order, in %s; see tn_align_to",
                         caller, names, labels_text(&own).text);
    struct parsed_names parsed;
    if (!parse_replacing(tensor, first, last, &parsed, new_name, 1, caller))
        return NULL;
    tn_scope scope = begin_unnamed();
    return end_named(scope, tn_flatten(self, first, last), &parsed.labels, caller);
}

tn_tensor *tn_unflatten_named(tn_tensor *self, const char *name, const char *new_names, tn_dims sizes) {
    const char *caller = "unflatten_named";
    const struct tensor *tensor = tensor_use(self, caller);
    int64_t dim = find_dim(tensor, name, caller);
    struct parsed_names parsed;
    if (!parse_replacing(tensor, dim, dim, &parsed, new_names, sizes.count, caller))
        return NULL;
    tn_scope scope = begin_unnamed();
    return end_named(scope, tn_unflatten(self, dim, sizes), &parsed.labels, caller);
}

/* `order` has only names. The dimensions that it does not mention go before its item `ellipsis`, unless that is -1. */
static tn_tensor *align(tn_tensor *self, const struct labels *order, int64_t ellipsis, const char *caller) {
    struct labels own = labels_of(tensor_get(self, caller)), result = {0};
    tn_dims rest = TN_NO_DIMS, sources = TN_NO_DIMS;
    for (int64_t d = 0; d < own.count; d++)
        if (labels_find(order, own.at[d]) < 0)
            rest.at[rest.count++] = d;
    if (rest.count > 0 && ellipsis < 0)
        tn_error_set(TN_ERROR_SHAPE, "%s: %s has no place for dimension %" PRId64 " of %s", caller,
                     labels_text(order).text, rest.at[0], labels_text(&own).text);
    else if (order->count + rest.count > TN_MAX_DIMS)
        tn_error_set(TN_ERROR_SHAPE, "%s: a tensor has at most %d dimensions", caller, TN_MAX_DIMS);
    if (pending_error())
        return NULL;
    tn_scope scope = begin_unnamed();
    for (int64_t i = 0, added = own.count; i <= order->count; i++) {
        for (int64_t r = 0; i == ellipsis && r < rest.count; r++) {
            sources.at[sources.count++] = rest.at[r];
            result.at[result.count++] = own.at[rest.at[r]];
        }
        if (i == order->count)
            break;
        int64_t source = labels_find(&own, order->at[i]);
        if (source < 0)
            self = tn_unsqueeze(self, -1);
        sources.at[sources.count++] = source < 0 ? added++ : source;
        result.at[result.count++] = order->at[i];
    }
    return end_named(scope, tn_permute(self, sources), &result, caller);
}

tn_tensor *tn_align_to(tn_tensor *self, const char *order) {
    struct parsed_names parsed;
    if (!tensor_use(self, "align_to") || !parse_names(&parsed, order, ALLOW_ELLIPSIS, "align_to"))
        return NULL;
    return align(self, &parsed.labels, parsed.ellipsis, "align_to");
}

tn_tensor *tn_align_as(tn_tensor *self, tn_tensor *other) {
    struct labels order = labels_of(tensor_use(other, "align_as"));
    for (int64_t d = 0; d < order.count; d++)
        if (!order.at[d])
            tn_error_set(TN_ERROR_SHAPE, "align_as: `other` needs a name for each dimension, but has %s",
                         labels_text(&order).text);
    return align(self, &order, -1, "align_as");
}
