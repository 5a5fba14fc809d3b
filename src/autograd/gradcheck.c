/* Derivatives against central differences. The checked tensors on each side are read as one row of real numbers, in
   which a complex element counts twice, and the whole Jacobian between the two rows is compared. */
#include "core/caller.h"
#include "core/dtype.h"
#include "core/heap.h"
#include "core/options.h"

#include <math.h>
#include <tensor/autograd.h>
#include <tensor/core.h>
#include <tensor/creation.h>
#include <tensor/gradcheck.h>
#include <tensor/list.h>
#include <tensor/random.h>
#include <tensor/scope.h>

enum { MOST_DERIVATIVES = 1 << 24 };

/* One side: some of the tensors of a list. */
struct side {
    tn_list *like;  /* the chosen tensors, and NULL for the others */
    int64_t length; /* in real numbers */
};

struct check {
    tn_list_function function;
    void *data;
    tn_list *given;
    struct side inputs, outputs;
    tn_gradcheck_options options;
    double *point, *jacobian, *above, *below;
};

static const tn_gradcheck_options defaults = {sizeof defaults, 1e-6, 1e-5, 1e-3};

void tn_gradcheck_options_init(tn_gradcheck_options *options, size_t size) {
    options_write(options, size, &defaults, sizeof defaults);
}

/* ---- Between tensors and rows ---- */

static int parts_of(tn_tensor *tensor) {
    return tn_dtype_is_complex(tn_tensor_dtype(tensor)) ? 2 : 1;
}

static int64_t length_of(tn_tensor *tensor) {
    return tensor ? tn_numel(tensor) * parts_of(tensor) : 0;
}

static tn_dtype row_dtype(tn_tensor *tensor) {
    return parts_of(tensor) == 2 ? TN_COMPLEX128 : TN_FLOAT64;
}

/* An item that is NULL reads as zeros. */
static void read_row(const struct side *side, tn_list *tensors, double *row) {
    for (int64_t i = 0; i < tn_list_size(side->like) && !tn_error(); i++) {
        tn_tensor *like = tn_list_get(side->like, i), *tensor = like ? tn_list_get(tensors, i) : NULL;
        memset(row, 0, (size_t)length_of(like) * sizeof *row);
        if (tensor)
            tn_read(tensor, row_dtype(like), row, tn_numel(like));
        row += length_of(like);
    }
}

/* New leaves that hold a row, with `others` in the places that are not chosen. */
static tn_list *from_row(const struct side *side, const double *row, tn_list *others) {
    tn_list *tensors = tn_list_new();
    for (int64_t i = 0; i < tn_list_size(side->like) && !tn_error(); i++) {
        tn_tensor *like = tn_list_get(side->like, i), *tensor = others ? tn_list_get(others, i) : NULL;
        if (like) {
            tensor = tn_empty_like(like);
            tn_copy_(tensor, tn_from_data(row, tn_shape(like), row_dtype(like), tn_cpu()));
            tn_requires_grad_(tensor, true);
        }
        tn_list_append_named(tensors, others ? tn_list_name(others, i) : NULL, tensor);
        row += length_of(like);
    }
    return tensors;
}

static tn_text position_text(const struct side *side, int64_t at) {
    int64_t item = 0;
    for (; at >= length_of(tn_list_get(side->like, item)); item++)
        at -= length_of(tn_list_get(side->like, item));
    int parts = parts_of(tn_list_get(side->like, item));
    tn_text out;
    snprintf(out.text, sizeof out.text, "%lld (element %lld%s)", (long long)item, (long long)(at / parts),
             parts == 1 ? ""
             : at % 2   ? ", imaginary part"
                        : ", real part");
    return out;
}

/* ---- The check ---- */

static bool is_tracked(tn_tensor *tensor) {
    return tensor && tn_requires_grad(tensor);
}

static bool is_inexact(tn_tensor *tensor) {
    return tensor && dtype_is_inexact(tn_tensor_dtype(tensor));
}

static struct side choose(tn_list *tensors, bool (*chosen)(tn_tensor *)) {
    struct side side = {tn_list_new(), 0};
    for (int64_t i = 0; i < tn_list_size(tensors); i++) {
        tn_tensor *tensor = tn_list_get(tensors, i);
        tn_list_append(side.like, chosen(tensor) ? tensor : NULL);
        side.length += chosen(tensor) ? length_of(tensor) : 0;
    }
    return side;
}

/* The gradients of the tracked outputs, in a list parallel to `inputs`. */
static tn_list *gradients(tn_list *outputs, tn_list *inputs, tn_list *weights, bool create_graph) {
    tn_list *roots = tn_list_new(), *root_weights = tn_list_new(), *targets = tn_list_new(), *grads = tn_list_new();
    for (int64_t i = 0; i < tn_list_size(outputs); i++) {
        if (is_tracked(tn_list_get(outputs, i))) {
            tn_list_append(roots, tn_list_get(outputs, i));
            tn_list_append(root_weights, tn_list_get(weights, i));
        }
    }
    for (int64_t i = 0; i < tn_list_size(inputs); i++)
        if (is_tracked(tn_list_get(inputs, i)))
            tn_list_append(targets, tn_list_get(inputs, i));
    tn_backward_options options = {sizeof options, .retain_graph = true, .create_graph = create_graph,
                                   .allow_unused = true};
    tn_list *found = tn_list_size(roots) > 0 ? tn_autograd_grad(roots, targets, root_weights, &options) : NULL;
    for (int64_t i = 0, next = 0; i < tn_list_size(inputs); i++)
        tn_list_append(grads, found && is_tracked(tn_list_get(inputs, i)) ? tn_list_get(found, next++) : NULL);
    return grads;
}

static void fill_jacobian(const struct check *check, tn_list *inputs, tn_list *outputs) {
    for (int64_t row = 0; row < check->outputs.length && !tn_error(); row++) {
        tn_scope scope = tn_scope_begin();
        check->above[row] = 1;
        tn_list *weights = from_row(&check->outputs, check->above, NULL);
        check->above[row] = 0;
        read_row(&check->inputs, gradients(outputs, inputs, weights, false),
                 check->jacobian + row * check->inputs.length);
        tn_scope_end(scope);
    }
}

static tn_list *evaluate(const struct check *check, tn_list *inputs) {
    return tn_error() ? NULL : check->function(inputs, check->data);
}

static void evaluate_moved(const struct check *check, int64_t column, double step, double *row) {
    tn_scope scope = tn_scope_begin();
    double value = check->point[column];
    check->point[column] += step;
    read_row(&check->outputs, evaluate(check, from_row(&check->inputs, check->point, check->given)), row);
    check->point[column] = value;
    tn_scope_end(scope);
}

static void compare_column(const struct check *check, int64_t column, const char *caller) {
    evaluate_moved(check, column, check->options.eps, check->above);
    evaluate_moved(check, column, -check->options.eps, check->below);
    for (int64_t row = 0; row < check->outputs.length && !tn_error(); row++) {
        double numerical = (check->above[row] - check->below[row]) / (2 * check->options.eps);
        double analytical = check->jacobian[row * check->inputs.length + column];
        if (!(fabs(analytical - numerical) <= check->options.atol + check->options.rtol * fabs(numerical)))
            tn_error_set(TN_ERROR_AUTOGRAD,
                         "%s: the derivative of output %s by input %s is %.8g, but differences give %.8g", caller,
                         position_text(&check->outputs, row).text, position_text(&check->inputs, column).text,
                         analytical, numerical);
    }
}

static bool check_inputs(struct check *check, const char *caller) {
    check->inputs = choose(check->given, is_tracked);
    bool any = false;
    for (int64_t i = 0; !tn_error() && i < tn_list_size(check->inputs.like); i++) {
        tn_tensor *input = tn_list_get(check->inputs.like, i);
        any |= input != NULL;
        if (input && tn_tensor_dtype(input) != row_dtype(input))
            tn_error_set(TN_ERROR_DTYPE, "%s: input %lld is %s, which is too coarse; use float64 or complex128", caller,
                         (long long)i, tn_dtype_name(tn_tensor_dtype(input)));
    }
    if (!any)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: no input requires a gradient", caller);
    else if (!check->function || !(check->options.eps > 0))
        tn_error_set(TN_ERROR_ARGUMENT, "%s: needs a function, and a positive `eps`", caller);
    return !tn_error();
}

static bool allocate_rows(struct check *check, const char *caller) {
    int64_t rows = check->outputs.length, columns = check->inputs.length;
    if (rows > 0 && columns > MOST_DERIVATIVES / rows)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: %lld outputs by %lld inputs are more than 2^24 derivatives", caller,
                     (long long)rows, (long long)columns);
    if (tn_error())
        return false;
    check->jacobian = heap_zeroed((size_t)(rows * columns), sizeof(double));
    check->above = heap_zeroed((size_t)rows, sizeof(double));
    check->below = heap_zeroed((size_t)rows, sizeof(double));
    return check->jacobian && check->above && check->below;
}

static void run_check(struct check *check, const char *caller) {
    check->point = heap_zeroed((size_t)check->inputs.length, sizeof(double));
    if (!check->point)
        return;
    read_row(&check->inputs, check->given, check->point);
    tn_list *inputs = from_row(&check->inputs, check->point, check->given), *outputs = evaluate(check, inputs);
    /* If no output is tracked, they must all be constant. Otherwise those that are not have opted out. */
    check->outputs = choose(outputs, is_tracked);
    if (check->outputs.length == 0)
        check->outputs = choose(outputs, is_inexact);
    if (allocate_rows(check, caller)) {
        fill_jacobian(check, inputs, outputs);
        for (int64_t column = 0; column < check->inputs.length && !tn_error(); column++)
            compare_column(check, column, caller);
    }
    free(check->point);
    free(check->jacobian);
    free(check->above);
    free(check->below);
}

static tn_scope begin_check(struct check *check, const tn_gradcheck_options *options, const char *caller) {
    tn_scope scope = tn_scope_begin();
    tn_set_inference_mode(false);
    tn_set_grad_enabled(true);
    check->options = defaults;
    options_read(&check->options, sizeof check->options, options, caller);
    check_inputs(check, caller);
    return scope;
}

tn_status tn_gradcheck(tn_list_function function, tn_list *inputs, void *data, const tn_gradcheck_options *options) {
    NAME_HANDLE_ERRORS();
    struct check check = {.function = function, .data = data, .given = inputs};
    tn_scope scope = begin_check(&check, options, "gradcheck");
    if (!tn_error())
        run_check(&check, "gradcheck");
    tn_scope_end(scope);
    return tn_error_code();
}

/* Maps the first check's inputs, followed by a weight for each output, to the weighted gradients. */
static tn_list *gradient_function(tn_list *both, void *data) {
    const struct check *first = data;
    tn_list *inputs = tn_list_new(), *weights = tn_list_new();
    for (int64_t i = 0; i < tn_list_size(both); i++)
        tn_list_append_named(i < tn_list_size(first->given) ? inputs : weights, tn_list_name(both, i),
                             tn_list_get(both, i));
    return gradients(evaluate(first, inputs), inputs, weights, true);
}

static tn_list *inputs_and_weights(const struct check *first) {
    tn_list *both = tn_list_new();
    for (int64_t i = 0; i < tn_list_size(first->given); i++)
        tn_list_append_named(both, tn_list_name(first->given, i), tn_list_get(first->given, i));
    tn_list *outputs = evaluate(first, first->given);
    tn_generator *generator = tn_generator_new(0);
    for (int64_t i = 0; i < tn_list_size(outputs); i++) {
        tn_tensor *output = tn_list_get(outputs, i), *weight = NULL;
        if (is_tracked(output)) {
            weight = tn_empty(tn_shape(output), row_dtype(output), tn_tensor_device(output));
            tn_uniform_(weight, 0.5, 1.5, generator);
            tn_requires_grad_(weight, true);
        }
        tn_list_append(both, weight);
    }
    return both;
}

tn_status tn_gradgradcheck(tn_list_function function, tn_list *inputs, void *data,
                           const tn_gradcheck_options *options) {
    NAME_HANDLE_ERRORS();
    struct check first = {.function = function, .data = data, .given = inputs};
    tn_scope scope = begin_check(&first, options, "gradgradcheck");
    struct check second = {
        .function = gradient_function, .data = &first, .given = inputs_and_weights(&first), .options = first.options};
    if (check_inputs(&second, "gradgradcheck"))
        run_check(&second, "gradgradcheck");
    tn_scope_end(scope);
    return tn_error_code();
}
