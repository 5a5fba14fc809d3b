/* The interceptor that applies the rules for names. It is registered when the first name is set. A call without a name
   passes straight through; any other runs with the interceptor off, so the ops inside it need no rule. */
#include "core/error.h"
#include "core/fork.h"
#include "names/rules.h"

#include <pthread.h>

/* Whether `test` holds for any tensor among the arguments. */
static bool any_arg(const tn_op_call *call, bool (*test)(const struct tensor *arg, const struct tensor *other),
                    const struct tensor *other) {
    FOR_EACH_BIT (i, call->entry->schema.tensors)
        if (test(call->args[i].tensor, other))
            return true;
    FOR_EACH_BIT (i, call->lists)
        for (int64_t item = 0; item < call->args[i].list->count; item++)
            if (test(call->args[i].list->items[item].tensor, other))
                return true;
    return false;
}

static bool is_named(const struct tensor *arg, const struct tensor *unused) {
    (void)unused;
    return arg && arg->names;
}

static bool is_same(const struct tensor *arg, const struct tensor *other) {
    return arg == other;
}

static bool involves_names(const tn_op_call *call) {
    for (int i = 0; call->has_outputs && i < call->entry->schema.result_count; i++)
        if (call->outputs[i]->names)
            return true;
    return any_arg(call, is_named, NULL);
}

/* The labels for a result, whose further leading dimensions have no names. One with fewer dimensions has none at all.
 */
static struct labels labels_for(const struct tensor *result, const struct labels *labels) {
    int64_t extra = result->array.ndim - labels->count;
    struct labels padded = {.count = extra < 0 ? result->array.ndim : extra};
    if (extra >= 0)
        labels_extend(&padded, labels, 0, labels->count);
    return padded;
}

static void check_outputs(const tn_op_call *call, const struct labels *labels) {
    for (int i = 0; call->has_outputs && i < call->entry->schema.result_count; i++) {
        const struct tensor *output = call->outputs[i];
        struct labels own = labels_of(output), computed = labels_for(output, labels);
        if (output->names && !any_arg(call, is_same, output) && !labels_equal(&own, &computed))
            tn_call_fail(call, TN_ERROR_SHAPE, "cannot write a result with the names %s to a tensor with %s",
                         labels_text(&computed).text, labels_text(&own).text);
    }
}

tn_tensor *whole_view(tn_tensor *tensor) {
    return tn_call_tensor(tn_op_find("alias"), TN_ARGS(tn_value_tensor(tensor)));
}

static void name_result(tn_op_call *call, struct tensor **slot, const struct labels *labels) {
    struct labels own = labels_of(*slot), computed = labels_for(*slot, labels);
    if (labels_equal(&own, &computed))
        return;
    /* An op with nothing to do may give back an argument, which must keep its own names. */
    if (!call->has_outputs && any_arg(call, is_same, *slot)) {
        struct tensor *view = tensor_use(whole_view(handle_share(*slot)), call_label(call));
        if (!view)
            return;
        object_release(*slot);
        *slot = object_retain(view);
    }
    tensor_set_labels(*slot, &computed);
}

static void run_named(tn_op_call *call, name_rule rule) {
    struct labels labels = rule(call);
    check_outputs(call, &labels);
    /* The labels borrow from the arguments, which may be renamed by the write, or replaced by a later interceptor. */
    struct dim_names *held = call_failed(call) ? NULL : dim_names_new(&labels);
    if (held)
        memcpy(labels.at, held->at, sizeof labels.at);
    set_interceptor(&call->context->modes, TN_LEVEL_NAMES, false);
    tn_call_next(call);
    for (int64_t i = 0; !call_failed(call) && i < call_result_count(call); i++)
        if (*call_result(call, i))
            name_result(call, call_result(call, i), &labels);
    set_interceptor(&call->context->modes, TN_LEVEL_NAMES, true);
    object_release(held);
}

static void intercept(tn_op_call *call, void *unused) {
    (void)unused;
    if (!involves_names(call)) {
        tn_call_next(call);
        return;
    }
    name_rule rule = name_rule_for(call->entry);
    if (rule)
        run_named(call, rule);
    else
        tn_call_fail(call, TN_ERROR_UNSUPPORTED, "has no rule for named dimensions; drop them with tn_rename(x, NULL)");
}

static bool registered;

static void register_interceptor(void) {
    tn_saved_error outer;
    error_probe_begin(&outer);
    registered = tn_register_interceptor(TN_LEVEL_NAMES, true, intercept, NULL, NULL) == TN_OK;
    error_probe_end(&outer, NULL);
}

bool names_open(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (pending_error())
        return false;
    /* A child that was forked meanwhile would try again, and find the level taken. */
    forks_hold();
    pthread_once(&once, register_interceptor);
    forks_allow();
    if (!registered)
        tn_error_set(TN_ERROR_STATE, "names: another interceptor has taken level %d", TN_LEVEL_NAMES);
    return registered;
}
