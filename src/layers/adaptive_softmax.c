/* The adaptive softmax. Its "head" scores the frequent classes, and then each cluster of the others. The "tail" has a
   narrower network for each cluster, which scores the classes within it. */
#include "core/caller.h"
#include "layers/arguments.h"
#include "layers/draft.h"
#include "nn/module.h"

#include <inttypes.h>
#include <math.h>
#include <tensor/autograd.h>
#include <tensor/compare.h>
#include <tensor/creation.h>
#include <tensor/index.h>
#include <tensor/layers.h>
#include <tensor/pointwise.h>
#include <tensor/reduce.h>

/* Cluster i has the classes from bounds[i] up to bounds[i + 1]. Those below bounds[0] are the frequent ones. */
struct clusters {
    int64_t count;
    int64_t bounds[TN_MAX_DIMS + 1];
};

static tn_tensor *head_log_prob(tn_module *layer, tn_tensor *input) {
    return tn_log_softmax(tn_forward(tn_module_get_submodule(layer, "head"), input), 1);
}

static tn_tensor *cluster_log_prob(tn_module *layer, int64_t cluster, tn_tensor *input) {
    return tn_log_softmax(tn_forward(tn_module_child(tn_module_get_submodule(layer, "tail"), cluster), input), 1);
}

/* The indices at which a vector is true. The host waits for their number. */
static tn_tensor *rows_where(tn_tensor *condition) {
    return tn_squeeze_dim(tn_nonzero(condition), 1);
}

/* ---- The loss ---- */

static tn_tensor *one_of_each_row(tn_tensor *matrix, tn_tensor *columns) {
    return tn_squeeze_dim(tn_gather(matrix, 1, tn_unsqueeze(columns, 1)), 1);
}

static bool check_target(tn_module *layer, tn_tensor *input, tn_tensor *target, int64_t classes) {
    if (!check_rank(layer, input, "input", 1, 2))
        return false;
    tn_dims expected = tn_shape(input);
    expected.count--;
    if (!tn_dims_equal(tn_shape(target), expected))
        layer_fail(layer, TN_ERROR_SHAPE, "`target` must be %s, but is %s", tn_dims_text(expected).text,
                   tn_dims_text(tn_shape(target)).text);
    if (tn_tensor_dtype(target) != TN_INT64)
        layer_fail(layer, TN_ERROR_DTYPE, "`target` must be int64, but is %s", tn_dtype_name(tn_tensor_dtype(target)));
    tn_tensor *strays =
        tn_masked_select(target, tn_logical_or(tn_lt(target, tn_int(0)), tn_ge(target, tn_int(classes))));
    if (tn_numel(strays) > 0)
        layer_fail(layer, TN_ERROR_INDEX, "`target` holds %" PRId64 ", but there are %" PRId64 " classes",
                   tn_item_int(tn_select(strays, 0, 0)), classes);
    return !tn_error();
}

/* A cluster runs only on the rows whose target is in it, which is the point of the layer. */
static tn_tensor *target_log_prob(tn_module *layer, const struct clusters *clusters, tn_tensor *input,
                                  tn_tensor *target) {
    tn_tensor *head = head_log_prob(layer, input), *in_head = target;
    tn_tensor *in_cluster = tn_new_zeros(head, tn_shape(target));
    for (int64_t i = 0; i < clusters->count; i++) {
        tn_tensor *first = tn_int(clusters->bounds[i]), *end = tn_int(clusters->bounds[i + 1]);
        tn_tensor *rows = rows_where(tn_logical_and(tn_ge(target, first), tn_lt(target, end)));
        if (tn_numel(rows) <= 0)
            continue;
        tn_tensor *scores = cluster_log_prob(layer, i, tn_index_select(input, 0, rows));
        tn_tensor *chosen = one_of_each_row(scores, tn_sub(tn_index_select(target, 0, rows), first));
        in_cluster = tn_index_copy(in_cluster, 0, rows, chosen);
        in_head = tn_index_fill(in_head, 0, rows, tn_int(clusters->bounds[0] + i));
    }
    return tn_add(in_cluster, one_of_each_row(head, in_head));
}

static tn_list *loss_forward(tn_module *self, tn_list *inputs, void *data) {
    enum { INPUT, TARGET, ARGUMENTS };
    const struct clusters *clusters = data;
    tn_tensor *arguments[ARGUMENTS];
    if (!take_arguments(self, inputs, ARGUMENTS, ARGUMENTS, arguments))
        return NULL;
    tn_tensor *input = arguments[INPUT], *target = arguments[TARGET];
    if (!check_target(self, input, target, clusters->bounds[clusters->count]))
        return NULL;
    bool batched = tn_dim(input) == 2;
    tn_tensor *output = target_log_prob(self, clusters, batched ? input : tn_unsqueeze(input, 0), tn_ravel(target));
    return TN_LIST(batched ? output : tn_squeeze_dim(output, 0), tn_neg(tn_mean(output)));
}

tn_status tn_nn_adaptive_log_softmax_forward(tn_module *layer, tn_tensor *input, tn_tensor *target, tn_tensor **output,
                                             tn_tensor **loss) {
    NAME_HANDLE_ERRORS();
    tn_scope scope = tn_scope_begin();
    return call_for_results(scope, layer, TN_LIST(input, target), (tn_tensor * *[]){output, loss}, 2);
}

/* ---- All the classes ---- */

/* NULL, with an error, for another kind of module or for an input that is no matrix. */
static const struct clusters *clusters_for(tn_module *layer, tn_tensor *input, const char *caller) {
    const struct module *object = handle_get(layer, KIND_MODULE, caller);
    if (object && object->behaviour.list_forward != loss_forward)
        layer_fail(layer, TN_ERROR_ARGUMENT, "is not an adaptive softmax");
    return !tn_error() && check_rank(layer, input, "input", 2, 2) ? tn_module_data(layer) : NULL;
}

static tn_tensor *all_log_probs(tn_module *layer, const struct clusters *clusters, tn_tensor *input, tn_tensor *head) {
    int64_t frequent = clusters->bounds[0];
    tn_list *parts = TN_LIST(tn_narrow(head, 1, 0, frequent));
    for (int64_t i = 0; i < clusters->count; i++)
        tn_list_append(parts, tn_add(cluster_log_prob(layer, i, input), tn_narrow(head, 1, frequent + i, 1)));
    return tn_cat(parts, 1);
}

tn_tensor *tn_nn_adaptive_log_softmax_log_prob(tn_module *layer, tn_tensor *input) {
    NAME_HANDLE_ERRORS();
    const struct clusters *clusters = clusters_for(layer, input, "nn_adaptive_log_softmax_log_prob");
    if (!clusters)
        return NULL;
    tn_scope scope = tn_scope_begin();
    return tn_scope_end_with(scope, all_log_probs(layer, clusters, input, head_log_prob(layer, input)));
}

/* No class is likelier than its cluster, so the tail matters only for rows in which a cluster wins the head. */
tn_tensor *tn_nn_adaptive_log_softmax_predict(tn_module *layer, tn_tensor *input) {
    NAME_HANDLE_ERRORS();
    const struct clusters *clusters = clusters_for(layer, input, "nn_adaptive_log_softmax_predict");
    if (!clusters)
        return NULL;
    tn_scope scope = tn_scope_begin();
    tn_no_grad();
    tn_tensor *head = head_log_prob(layer, input), *best = tn_argmax(head, 1, false);
    tn_tensor *rows = rows_where(tn_ge(best, tn_int(clusters->bounds[0])));
    if (tn_numel(rows) > 0) {
        tn_tensor *all =
            all_log_probs(layer, clusters, tn_index_select(input, 0, rows), tn_index_select(head, 0, rows));
        best = tn_index_copy(best, 0, rows, tn_argmax(all, 1, false));
    }
    return tn_scope_end_with(scope, tn_error() ? NULL : best);
}

/* ---- Making ---- */

static struct clusters clusters_from(const struct draft *draft, tn_dims cutoffs, int64_t classes) {
    struct clusters clusters = {0};
    if (cutoffs.count < 1 || cutoffs.count > TN_MAX_DIMS) {
        refuse(draft, "`cutoffs` must hold from 1 to %d values", TN_MAX_DIMS);
        return clusters;
    }
    for (int64_t i = 0; i < cutoffs.count; i++) {
        if (cutoffs.at[i] <= (i > 0 ? cutoffs.at[i - 1] : 0) || cutoffs.at[i] >= classes)
            refuse(draft, "`cutoffs` must increase, from above 0 to below %" PRId64 ", but is %s", classes,
                   tn_dims_text(cutoffs).text);
        clusters.bounds[clusters.count++] = cutoffs.at[i];
    }
    clusters.bounds[clusters.count] = classes;
    return clusters;
}

/* Python's `features // divisor`, which is exact where the floor of the rounded quotient is not. */
static int64_t narrowed(const struct draft *draft, double features, double divisor) {
    double width = round((features - fmod(features, divisor)) / divisor);
    if (width <= MOST_FEATURES)
        return (int64_t)width;
    refuse(draft, "`div_value` is so small that a cluster would have %g features", width);
    return 0;
}

tn_module *tn_nn_adaptive_log_softmax_with_loss(int64_t in_features, int64_t n_classes, tn_dims cutoffs,
                                                double div_value, bool head_bias) {
    struct draft draft = draft_begin("AdaptiveLogSoftmaxWithLoss", 0);
    require_within(&draft, in_features, 0, MOST_FEATURES, "in_features");
    if (!(div_value > 0))
        refuse(&draft, "`div_value` must be above 0, but is %g", div_value);
    struct clusters clusters = clusters_from(&draft, cutoffs, n_classes);
    tn_module *layer = draft_list_layer(&draft, loss_forward, &clusters, sizeof clusters);
    if (!layer)
        return draft_finish(&draft, NULL);
    tn_module_add_module(layer, "head", tn_nn_linear(in_features, clusters.bounds[0] + clusters.count, head_bias));
    tn_module *tail = tn_nn_module_list();
    for (int64_t i = 0; i < clusters.count; i++) {
        int64_t width = narrowed(&draft, (double)in_features, pow(div_value, (double)(i + 1)));
        tn_module *projection = tn_nn_linear(in_features, width, false);
        tn_module *scores = tn_nn_linear(width, clusters.bounds[i + 1] - clusters.bounds[i], false);
        tn_module_append(tail, TN_SEQUENTIAL(projection, scores));
    }
    tn_module_add_module(layer, "tail", tail);
    return draft_finish(&draft, layer);
}
