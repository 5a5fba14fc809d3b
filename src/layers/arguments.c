/* Running a layer: taking its arguments out of a list, and putting those of a typed call into one. */
#include "layers/arguments.h"
#include "core/error.h"

#include <inttypes.h>
#include <tensor/compare.h>

void layer_fail(tn_module *layer, tn_status code, const char *format, ...) {
    va_list values;
    va_start(values, format);
    error_set_in(tn_module_type(layer), code, format, values);
    va_end(values);
}

bool check_rank(tn_module *layer, tn_tensor *input, const char *name, int least, int most) {
    int64_t rank = tn_dim(input);
    if (rank == least || rank == most)
        return true;
    tn_text shape = tn_dims_text(tn_shape(input));
    if (least == most)
        layer_fail(layer, TN_ERROR_SHAPE, "`%s` must have %d dimensions, but is %s", name, least, shape.text);
    else
        layer_fail(layer, TN_ERROR_SHAPE, "`%s` must have %d or %d dimensions, but is %s", name, least, most,
                   shape.text);
    return false;
}

bool take_arguments(tn_module *layer, tn_list *inputs, int required, int count, tn_tensor **arguments) {
    int64_t given = tn_list_size(inputs);
    if (given > count)
        layer_fail(layer, TN_ERROR_ARGUMENT, "takes at most %d inputs, but got %" PRId64, count, given);
    for (int i = 0; i < count; i++) {
        arguments[i] = i < given ? tn_list_get(inputs, i) : NULL;
        if (i < required && !arguments[i])
            layer_fail(layer, TN_ERROR_ARGUMENT, "the input at index %d is missing", i);
    }
    return !tn_error();
}

bool flag_argument(tn_tensor *flag, bool otherwise) {
    return flag ? tn_item(flag) != 0 : otherwise;
}

tn_status call_for_results(tn_scope scope, tn_module *module, tn_list *inputs, tn_tensor **const *results, int count) {
    tn_list *outputs = tn_scope_end_with(scope, tn_module_forward(module, inputs));
    if (outputs && tn_list_size(outputs) != count)
        layer_fail(module, TN_ERROR_ARGUMENT, "this call is for a module with %d results, and not %" PRId64, count,
                   tn_list_size(outputs));
    for (int i = 0; i < count; i++)
        if (results[i])
            *results[i] = tn_error() ? NULL : tn_list_get(outputs, i);
    tn_free(outputs);
    return tn_error_code();
}

tn_tensor *call_for_result(tn_scope scope, tn_module *module, tn_list *inputs) {
    tn_tensor *result = NULL;
    call_for_results(scope, module, inputs, (tn_tensor * *[]){&result}, 1);
    return result;
}
