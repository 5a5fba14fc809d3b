/* Makes a recipe's call, and holds it to what is promised of any call, whatever its arguments. */
#include "ops/calls/recipe.h"

#include <stdarg.h>
#include <string.h>

#define CODE(name) (1U << TN_ERROR_##name)

/* The errors with which a call may refuse its arguments. */
static const unsigned refusals = CODE(ARGUMENT) | CODE(HANDLE) | CODE(SHAPE) | CODE(DTYPE) | CODE(INDEX) |
                                 CODE(MEMORY) | CODE(DEVICE) | CODE(AUTOGRAD) | CODE(UNSUPPORTED);

TN_PRINTF(2, 3) static void fault(struct verdict *verdict, const char *format, ...) {
    va_list values;
    va_start(values, format);
    if (!*verdict->fault)
        vsnprintf(verdict->fault, sizeof verdict->fault, format, values);
    va_end(values);
}

/* ---- Errors ---- */

/* A message starts with an op's name, less its overload and any underscores at its ends: that of the op called, or of
   one inside it. */
static bool names_op(const char *message, const char *name) {
    while (*name == '_')
        name++;

    while (*message == '_')
        message++;
    size_t length = strcspn(name, ".");
    return strncmp(name, message, length) == 0 && (message[length] == ':' || strncmp(message + length, "_:", 2) == 0 ||
                                                   strncmp(message + length, "_.", 2) == 0);
}

static bool names_an_op(const char *message, const char *called) {
    static const char *const message_takers[] = {"_assert_async.msg", "_check_index", "_linalg_check_info"};
    for (int i = 0; i < COUNT_OF(message_takers); i++)
        if (strcmp(called, message_takers[i]) == 0)
            return true;
    /* An op reads values on the host through tn_item and tn_read. */
    bool found = names_op(message, called) || names_op(message, "item") || names_op(message, "read");
    for (int64_t i = 0; !found && i < tn_op_count(); i++)
        found = names_op(message, tn_op_name(tn_op_at(i)));
    return found;
}

/* Any step may need more dimensions, bytes or pieces than there can be. */
static bool is_past_limit(const tn_saved_error *error) {
    return error->code == TN_ERROR_SHAPE &&
           (strstr(error->message, "at most 16") || strstr(error->message, "there can be") ||
            strstr(error->message, "too large"));
}

/* Whether a step succeeded. It clears the error, which must have one of the `allowed` codes. */
static bool settle(struct verdict *verdict, tn_status status, unsigned allowed) {
    tn_saved_error error;
    tn_error_take(&error);
    if (status != error.code)
        fault(verdict, "gave status %d, with error %d pending", status, error.code);
    else if (status != TN_OK && !(allowed >> status & 1) && !is_past_limit(&error))
        fault(verdict, "should not fail with error %d: %.300s", status, error.message);
    else if (status != TN_OK && status != TN_ERROR_MEMORY && status != TN_ERROR_AUTOGRAD &&
             !names_an_op(error.message, verdict->op))
        fault(verdict, "its error names no op: %.300s", error.message);
    return status == TN_OK && error.code == TN_OK;
}

/* ---- Results ---- */

/* The tensors among the results; or NULL, if the call fails. */
static tn_list *call(const struct subject *subject, const char *name, const tn_value *args, struct verdict *verdict,
                     unsigned allowed) {
    tn_value results[TN_MAX_RESULTS];
    int count = tn_op_result_count(subject->op);
    if (!settle(verdict, tn_error_code(), 0) ||
        !settle(verdict, tn_call_by_name(name, args, subject->count, results, count), allowed))
        return NULL;
    tn_list *tensors = tn_list_new();
    for (int i = 0; i < count; i++) {
        if (results[i].kind == TN_VALUE_TENSOR)
            tn_list_append(tensors, results[i].as.tensor);
        else if (results[i].kind == TN_VALUE_LIST)
            tn_list_extend(tensors, results[i].as.list);
    }
    return tensors;
}

/* A view may have far more elements than there is time to visit. */
static bool is_small(tn_tensor *tensor) {
    return tensor && tn_numel(tensor) <= 4 * (int64_t)MOST_ELEMENTS;
}

static void read_all(tn_list *tensors, struct verdict *verdict) {
    static tn_complex128 buffer[4 * MOST_ELEMENTS];
    for (int64_t i = 0; i < tn_list_size(tensors) && i < MOST_ITEMS; i++) {
        tn_tensor *tensor = tn_list_get(tensors, i);
        if (is_small(tensor) && tn_tensor_device(tensor).type == TN_DEVICE_CPU)
            settle(verdict, tn_read(tensor, tn_tensor_dtype(tensor), buffer, COUNT_OF(buffer)), CODE(MEMORY));
    }
}

/* An op that needs values refuses the meta device. */
static void check_meta(const struct recipe *recipe, tn_list *expected, struct verdict *verdict) {
    tn_value args[TN_MAX_ARGS];
    verdict->stage = "on meta";
    recipe_values(recipe, tn_meta(), args, NULL);
    tn_list *results = call(recipe->subject, recipe->subject->name, args, verdict, CODE(DEVICE) | CODE(MEMORY));
    if (results && tn_list_size(results) != tn_list_size(expected))
        fault(verdict, "gave %d results, and %d on the CPU", (int)tn_list_size(results), (int)tn_list_size(expected));
    for (int64_t i = 0; results && !*verdict->fault && i < tn_list_size(results); i++) {
        tn_tensor *ours = tn_list_get(results, i), *theirs = tn_list_get(expected, i);
        if (tn_tensor_dtype(ours) != tn_tensor_dtype(theirs) || !tn_dims_equal(tn_shape(ours), tn_shape(theirs)))
            fault(verdict, "result %d is %s %.99s, and %s %.99s on the CPU", (int)i,
                  tn_dtype_name(tn_tensor_dtype(ours)), tn_dims_text(tn_shape(ours)).text,
                  tn_dtype_name(tn_tensor_dtype(theirs)), tn_dims_text(tn_shape(theirs)).text);
    }
}

/* ---- Gradients ---- */

/* A derivative may be missing, or need more memory, dimensions or values than there are, and it may be the first to
   meet a singular matrix or a bad index. Otherwise its own ops may not refuse what the forward op took. */
static unsigned excuses_of_backward(const struct recipe *recipe) {
    const char *error = tn_error() ? tn_error() : "";
    bool bad_matrix = strncmp(error, "linalg_", strlen("linalg_")) == 0;
    return CODE(AUTOGRAD) | CODE(MEMORY) | CODE(UNSUPPORTED) | (recipe->meta_only ? CODE(DEVICE) : 0) |
           (bad_matrix ? CODE(ARGUMENT) : 0) | (strstr(error, "dimension") ? 0 : CODE(INDEX));
}

static void check_backward(const struct recipe *recipe, tn_list *results, tn_list *leaves, int order,
                           struct verdict *verdict) {
    tn_list *outputs = tn_list_new(), *weights = tn_list_new();
    for (int64_t i = 0; i < tn_list_size(results) && i < MOST_ITEMS; i++) {
        tn_tensor *result = tn_list_get(results, i);
        if (!result || !tn_requires_grad(result) || !(recipe->meta_only || is_small(result)) || one_in(8))
            continue;
        tn_list_append(outputs, result);
        tn_list_append(weights, one_in(2) ? tn_new_ones(result, tn_shape(result))
                                          : tn_expand(tn_new_ones(result, TN_NO_DIMS), tn_shape(result)));
    }
    if (!settle(verdict, tn_error_code(), CODE(MEMORY)) || tn_list_size(outputs) == 0)
        return;
    verdict->stage = order == 1 ? "in backward" : "in the second backward";
    tn_backward_options options = tn_backward_defaults();
    options.allow_unused = true;
    options.create_graph = order == 1 && one_in(4);
    tn_list *gradients = tn_autograd_grad(outputs, leaves, weights, &options);
    if (!settle(verdict, tn_error_code(), excuses_of_backward(recipe)))
        return;
    read_all(gradients, verdict);
    if (options.create_graph)
        check_backward(recipe, gradients, leaves, 2, verdict);
}

static void use_results(const struct recipe *recipe, tn_list *results, tn_list *leaves, struct verdict *verdict) {
    if (results)
        read_all(results, verdict);
    if (results && tn_list_size(leaves) > 0)
        check_backward(recipe, results, leaves, 1, verdict);
}

/* ---- Writing to outputs ---- */

static void check_in_place(const struct recipe *recipe, struct verdict *verdict) {
    const char *name = recipe->subject->name;
    char in_place[128];
    int stem = (int)strcspn(name, ".");
    snprintf(in_place, sizeof in_place, "%.*s_%s", stem, name, name + stem);
    tn_value args[TN_MAX_ARGS];
    verdict->stage = "in place";
    tn_list *leaves = tn_list_new();
    recipe_values(recipe, tn_cpu(), args, leaves);
    if (args[0].kind == TN_VALUE_TENSOR && args[0].as.tensor && tn_requires_grad(args[0].as.tensor))
        args[0].as.tensor = tn_clone(args[0].as.tensor);
    if (settle(verdict, tn_error_code(), CODE(MEMORY)))
        use_results(recipe, call(recipe->subject, in_place, args, verdict, refusals), leaves, verdict);
}

static tn_tensor *output_for(const struct recipe *recipe, tn_tensor *result, const tn_value *args, tn_tensor *earlier) {
    const tn_value *arg = &args[below(recipe->subject->count)];
    tn_dtype dtype = one_in(4) ? (tn_dtype)(TN_BOOL + below(TN_COMPLEX128)) : tn_tensor_dtype(result);
    if (one_in(4) && arg->kind == TN_VALUE_TENSOR)
        return arg->as.tensor;
    if (one_in(8))
        return earlier;
    struct recipe holder = {.subject = &(struct subject){.count = 1}, .args = {{{TN_VALUE_TENSOR, {0}}, .count = 1}}};
    tn_value output;
    recipe_add_operand(&holder, tn_zeros(TN_DIMS(1), dtype, tn_cpu()));
    holder.operands[0].shape = tn_shape(result);
    recipe_lay_out(&holder);
    recipe_values(&holder, tn_cpu(), &output, NULL);
    return output.as.tensor;
}

static void check_outputs(const struct recipe *recipe, tn_list *results, struct verdict *verdict) {
    int count = tn_op_result_count(recipe->subject->op);
    tn_value args[TN_MAX_ARGS];
    tn_tensor *outputs[TN_MAX_RESULTS];
    tn_list *leaves = tn_list_new();
    verdict->stage = "into outputs";
    recipe_values(recipe, tn_cpu(), args, leaves);
    for (int i = 0; i < count && !tn_error(); i++)
        outputs[i] = output_for(recipe, tn_list_get(results, i), args, i ? outputs[i - 1] : NULL);
    if (settle(verdict, tn_error_code(), CODE(MEMORY)) &&
        settle(verdict, tn_call_into(recipe->subject->op, args, recipe->subject->count, outputs, count), refusals))
        use_results(recipe, tn_list_from(outputs, count), leaves, verdict);
}

/* The same call gives the same values, whatever its outputs held. So an element that a kernel leaves out shows. */
static void check_repeat(const struct recipe *recipe, tn_list *results, struct verdict *verdict) {
    int count = tn_op_result_count(recipe->subject->op);
    tn_value args[TN_MAX_ARGS];
    tn_tensor *outputs[TN_MAX_RESULTS];
    verdict->stage = "when repeated";
    for (int i = 0; i < count; i++)
        if (!is_small(tn_list_get(results, i)) || tn_is_number(tn_list_get(results, i)))
            return;
    recipe_values(recipe, tn_cpu(), args, NULL);
    for (int i = 0; i < count; i++)
        outputs[i] = tn_full_like(tn_list_get(results, i), tn_int(99));
    tn_seed(0);
    if (!settle(verdict, tn_error_code(), CODE(MEMORY)) ||
        !settle(verdict, tn_call_into(recipe->subject->op, args, recipe->subject->count, outputs, count), refusals))
        return;
    for (int i = 0; i < count; i++) {
        const char *problem = tn_numel(outputs[i]) ? test_compare(outputs[i], tn_list_get(results, i), -1) : NULL;
        if (settle(verdict, tn_error_code(), CODE(MEMORY)) && problem)
            fault(verdict, "result %d changed: %s", i, problem);
    }
}

void recipe_check(const struct recipe *recipe, struct verdict *verdict) {
    const struct subject *subject = recipe->subject;
    tn_value args[TN_MAX_ARGS];
    tn_list *leaves = tn_list_new();
    verdict->stage = "making arguments";
    recipe_values(recipe, recipe->meta_only ? tn_meta() : tn_cpu(), args, leaves);
    verdict->stage = "in the call";
    tn_seed(0);
    tn_list *results = call(subject, subject->name, args, verdict, refusals);
    verdict->succeeded = results != NULL;
    if (!results)
        return;
    use_results(recipe, results, leaves, verdict);
    /* Only a vendor's kernel gives the reserve that `_vendor_rnn` asks for. */
    if (!recipe->meta_only && !*verdict->fault && strcmp(subject->name, "_vendor_rnn") != 0)
        check_meta(recipe, results, verdict);
    if (recipe->meta_only || *verdict->fault || tn_list_size(results) != tn_op_result_count(subject->op) ||
        tn_list_size(results) == 0 || subject->count == 0)
        return;
    if (tn_list_size(leaves) == 0 && subject->row && !(subject->row->flags & UNINITIALISED) && one_in(2))
        check_repeat(recipe, results, verdict);
    else if (one_in(3))
        check_in_place(recipe, verdict);
    else if (one_in(2))
        check_outputs(recipe, results, verdict);
}
