/* PowerSGD (Vogels, Karimireddy and Jaggi, 2019): one step of power iteration on the average gradient, which no rank
   ever forms. With M a rank's gradient plus its feedback, as an [n, m] matrix, and factors P [r, n] and Q [r, m]:

       round 1    P = mean(Q M^T), sent together with the gradients that stay whole
       round 2    P is made orthonormal, and Q = mean(P M)
       round 3    the gradient is P^T Q, and the feedback is what that leaves of M

   M is divided by the loss scale, so nothing that is kept depends on the scale. A scaler skips the whole step if any
   bucket overflows, so new state waits until the last bucket is done, and is then kept or dropped on the device. */
#include "core/caller.h"
#include "distributed/ddp/replicas.h"

#include <float.h>
#include <math.h>
#include <tensor/distributed/comm_hooks.h>

struct power_sgd {
    tn_power_sgd_options options; /* with a kept handle to the scaler */
    tn_tensor *step;              /* an int64 on the CPU */
    tn_list *factors, *feedback;  /* by the names of the parameters that are compressed: Q, and what was left out */
    tn_list *updates;             /* in this step: pairs of a tensor of those two lists and its new value */
    tn_list *peaks;               /* and each bucket's largest magnitude */
};

/* A bucket's scratch list. After these it has each gradient's M, and then each one's P; NULL for those sent whole. */
enum { SCALE, IN_FLIGHT, MATRICES };

/* NULL if there is none. State follows a parameter that has been moved or converted. */
static tn_tensor *state_for(tn_list *states, const char *name, tn_tensor *gradient) {
    int64_t index = tn_list_index(states, name);
    tn_tensor *state = index < 0 ? NULL : tn_list_get(states, index);
    if (state)
        tn_set_data(state,
                    tn_to(state, tn_tensor_device(gradient), working_dtype(gradient), false, TN_PRESERVE_FORMAT));
    return state;
}

/* ---- Factors ---- */

static tn_tensor *row_peaks(tn_tensor *rows) {
    return tn_amax(tn_abs(rows), TN_DIMS(1), true);
}

/* Gram-Schmidt, with each projection done twice, which leaves rows orthogonal to rounding error. A row that depends on
   the earlier ones becomes zeros, and an infinity or a NaN spreads. */
static tn_tensor *orthonormal_rows(tn_tensor *rows) {
    bool is_double = tn_tensor_dtype(rows) == TN_FLOAT64;
    tn_tensor *tiny = tn_float(is_double ? DBL_MIN : FLT_MIN);
    tn_tensor *noise = tn_float(16 * (is_double ? DBL_EPSILON : FLT_EPSILON));
    /* So that no square overflows or underflows. */
    tn_tensor *result = tn_div(rows, tn_clamp_min(row_peaks(rows), tiny));
    for (int64_t i = 0; !tn_error() && i < tn_size(result, 0); i++) {
        tn_scope scope = tn_scope_begin();
        tn_tensor *row = tn_select(result, 0, i), *earlier = tn_narrow(result, 0, 0, i);
        tn_tensor *least = tn_add_with(tiny, tn_norm(row), noise);
        for (int pass = 0; i > 0 && pass < 2; pass++)
            tn_sub_(row, tn_mv(tn_t(earlier), tn_mv(earlier, row)));
        tn_tensor *length = tn_norm(row);
        tn_copy_(row, tn_where(tn_lt(length, least), tn_float(0), tn_div(row, length)));
        tn_scope_end(scope);
    }
    return result;
}

/* A row of zeros would stay zeros for ever, so the old one stands in for it. */
static tn_tensor *next_start(tn_tensor *q, tn_tensor *old) {
    tn_tensor *peaks = row_peaks(q);
    return tn_where(tn_gt(peaks, tn_float(0)), tn_div(q, peaks), old);
}

/* ---- The rounds ---- */

/* Averages the tensors as one vector, which `next` finds at IN_FLIGHT. */
static void average_then(tn_grad_bucket *bucket, tn_list *vectors, tn_comm_hook next) {
    tn_work *work = NULL;
    if (tn_list_size(vectors) > 0) {
        tn_tensor *flat = tn_cat(vectors, 0);
        tn_div_(flat, tn_int(tn_grad_bucket_divisor(bucket)));
        tn_list_set(tn_grad_bucket_scratch(bucket), IN_FLIGHT, flat);
        work = tn_all_reduce_async(flat, TN_COLLECTIVE_SUM, tn_grad_bucket_group(bucket));
    }
    tn_grad_bucket_then(bucket, work, next);
}

/* The next `rows * columns` elements of what was averaged. */
static tn_tensor *take(tn_list *scratch, int64_t *offset, int64_t rows, int64_t columns) {
    tn_tensor *part = tn_narrow(tn_list_get(scratch, IN_FLIGHT), 0, *offset, rows * columns);
    *offset += rows * columns;
    return tn_view(part, TN_DIMS(rows, columns));
}

static void propose(const struct power_sgd *state, tn_tensor *tensor, tn_tensor *value) {
    tn_list_extend(state->updates, TN_LIST(tensor, value));
}

static void forget_step(const struct power_sgd *state) {
    tn_assign(state->updates, tn_list_new());
    tn_assign(state->peaks, tn_list_new());
}

static void commit_unless_overflowed(const struct power_sgd *state) {
    tn_tensor *finite = NULL;
    for (int64_t i = 0; !tn_error() && i < tn_list_size(state->peaks); i++) {
        tn_tensor *own = tn_isfinite(tn_list_get(state->peaks, i));
        finite = finite ? tn_logical_and(finite, tn_to_device(own, tn_tensor_device(finite))) : own;
    }
    for (int64_t i = 0; !tn_error() && i < tn_list_size(state->updates); i += 2) {
        tn_scope scope = tn_scope_begin();
        tn_tensor *tensor = tn_list_get(state->updates, i), *value = tn_list_get(state->updates, i + 1);
        tn_copy_(tensor, tn_where(tn_to_device(finite, tn_tensor_device(tensor)), value, tensor));
        tn_scope_end(scope);
    }
    forget_step(state);
}

static void decompress(tn_grad_bucket *bucket, void *data) {
    const struct power_sgd *state = data;
    tn_list *gradients = tn_grad_bucket_gradients(bucket), *scratch = tn_grad_bucket_scratch(bucket);
    /* Every rank answers for an equal share of the sum that was applied, even one that has run out of inputs. */
    double share = (double)tn_grad_bucket_divisor(bucket) / tn_get_world_size(tn_grad_bucket_group(bucket));
    for (int64_t i = 0, offset = 0, count = tn_list_size(gradients); i < count && !tn_error(); i++) {
        tn_tensor *matrix = tn_list_get(scratch, MATRICES + i), *p = tn_list_get(scratch, MATRICES + count + i);
        if (!matrix)
            continue;
        tn_scope scope = tn_scope_begin();
        const char *name = tn_list_name(gradients, i);
        tn_tensor *gradient = tn_list_get(gradients, i), *q = take(scratch, &offset, tn_size(p, 0), tn_size(matrix, 1));
        tn_tensor *approximation = tn_mm(tn_t(p), q), *old_q = tn_list_find(state->factors, name);
        if (state->options.warm_start)
            propose(state, old_q, next_start(q, old_q));
        if (state->options.use_error_feedback) {
            tn_sub_with_(matrix, approximation, tn_float(share));
            propose(state, tn_list_find(state->feedback, name), tn_view_as(matrix, gradient));
        }
        tn_mul_(approximation, tn_list_get(scratch, SCALE));
        tn_copy_(gradient, tn_view_as(approximation, gradient));
        tn_scope_end(scope);
    }
    tn_list_append(state->peaks, tn_get_total_norm(TN_LIST(tn_grad_bucket_buffer(bucket)), INFINITY));
    if (tn_grad_bucket_is_last(bucket))
        commit_unless_overflowed(state);
}

static void send_q(tn_grad_bucket *bucket, void *data) {
    const struct power_sgd *state = data;
    tn_list *gradients = tn_grad_bucket_gradients(bucket), *scratch = tn_grad_bucket_scratch(bucket);
    tn_list *vectors = tn_list_new();
    for (int64_t i = 0, offset = 0; !tn_error() && i < tn_list_size(gradients); i++) {
        tn_tensor *gradient = tn_list_get(gradients, i), *matrix = tn_list_get(scratch, MATRICES + i), *p = NULL;
        if (matrix) {
            int64_t rank = tn_size(tn_list_find(state->factors, tn_list_name(gradients, i)), 0);
            p = orthonormal_rows(take(scratch, &offset, rank, tn_size(matrix, 0)));
            tn_list_append(vectors, tn_ravel(tn_mm(p, matrix)));
        } else {
            tn_copy_(gradient, tn_view_as(take(scratch, &offset, 1, tn_numel(gradient)), gradient));
        }
        tn_list_append(scratch, p);
    }
    average_then(bucket, vectors, decompress);
}

static tn_tensor *matrix_of(tn_tensor *gradient, tn_tensor *feedback, tn_tensor *scale) {
    tn_tensor *wide = tn_to_dtype(gradient, working_dtype(gradient));
    return tn_contiguous(tn_flatten(feedback ? tn_addcdiv(feedback, wide, scale) : tn_div(wide, scale), 1, -1));
}

static void send_p(tn_grad_bucket *bucket, const struct power_sgd *state, int64_t step) {
    tn_list *gradients = tn_grad_bucket_gradients(bucket), *scratch = tn_grad_bucket_scratch(bucket);
    tn_list *vectors = tn_list_new();
    tn_tensor *scale = tn_ones(TN_NO_DIMS, TN_FLOAT32, tn_tensor_device(tn_grad_bucket_buffer(bucket)));
    if (state->options.scaler)
        scale = tn_scaler_scale(state->options.scaler, scale);
    tn_list_extend(scratch, TN_LIST(scale, NULL));
    tn_generator *generator = tn_generator_new(state->options.seed + (uint64_t)step + 1);
    for (int64_t i = 0; !tn_error() && i < tn_list_size(gradients); i++) {
        const char *name = tn_list_name(gradients, i);
        tn_tensor *gradient = tn_list_get(gradients, i), *q = state_for(state->factors, name, gradient);
        tn_tensor *matrix = q ? matrix_of(gradient, state_for(state->feedback, name, gradient), scale) : NULL;
        if (q && !state->options.warm_start) {
            q = tn_empty_like(q);
            tn_normal_(q, 0, 1, generator);
        }
        tn_list_append(vectors, tn_ravel(q ? tn_mm(q, tn_t(matrix)) : tn_to_dtype(gradient, working_dtype(gradient))));
        tn_list_append(scratch, matrix);
    }
    average_then(bucket, vectors, send_q);
}

static void power_sgd_hook(tn_grad_bucket *bucket, void *data) {
    const struct power_sgd *state = data;
    int64_t step = tn_item_int(state->step);
    if (step < state->options.start_iteration)
        tn_allreduce_hook(bucket, NULL);
    else
        send_p(bucket, state, step);
    if (tn_grad_bucket_is_last(bucket))
        tn_add_(state->step, tn_int(1));
}

/* ---- Registering ---- */

static const tn_power_sgd_options defaults = {.size = sizeof defaults,
                                              .matrix_approximation_rank = 1,
                                              .start_iteration = 1000,
                                              .min_compression_rate = 2,
                                              .use_error_feedback = true,
                                              .warm_start = true};

void tn_power_sgd_options_init(tn_power_sgd_options *options, size_t size) {
    options_write(options, size, &defaults, sizeof defaults);
}

static void check_options(const tn_power_sgd_options *options, const char *caller) {
    if (options->matrix_approximation_rank < 1)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: `matrix_approximation_rank` must be at least 1, but is %lld", caller,
                     (long long)options->matrix_approximation_rank);
    if (options->start_iteration < 0)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: `start_iteration` must be at least 0, but is %lld", caller,
                     (long long)options->start_iteration);
    if (!(options->min_compression_rate >= 0))
        tn_error_set(TN_ERROR_ARGUMENT, "%s: `min_compression_rate` must be at least 0, but is %g", caller,
                     options->min_compression_rate);
    if (options->scaler)
        tn_scaler_is_enabled(options->scaler);
}

static void add_parameter(const struct power_sgd *state, const char *name, tn_tensor *parameter,
                          tn_generator *generator) {
    if (!tn_requires_grad(parameter) || tn_dim(parameter) < 2 || tn_numel(parameter) < 1 ||
        tn_dtype_is_complex(tn_tensor_dtype(parameter)))
        return;
    int64_t rows = tn_size(parameter, 0), columns = tn_numel(parameter) / rows, rank = rows < columns ? rows : columns;
    if (rank > state->options.matrix_approximation_rank)
        rank = state->options.matrix_approximation_rank;
    if ((double)(rows + columns) * (double)rank * state->options.min_compression_rate >= (double)(rows * columns))
        return;
    tn_tensor *q = tn_empty(TN_DIMS(rank, columns), working_dtype(parameter), tn_tensor_device(parameter));
    tn_normal_(q, 0, 1, generator);
    tn_list_append_named(state->factors, name, q);
    if (state->options.use_error_feedback)
        tn_list_append_named(state->feedback, name, tn_new_zeros(q, tn_shape(parameter)));
}

static void power_sgd_destroy(void *data) {
    struct power_sgd *state = data;
    tn_free(state->options.scaler);
    tn_free(state->step);
    tn_free(state->factors);
    tn_free(state->feedback);
    tn_free(state->updates);
    tn_free(state->peaks);
    free(state);
}

tn_list *tn_ddp_register_power_sgd_hook(tn_module *ddp, const tn_power_sgd_options *given) {
    NAME_HANDLE_ERRORS();
    const char *caller = "ddp_register_power_sgd_hook";
    tn_scope scope = tn_scope_begin();
    tn_power_sgd_options options = defaults;
    if (options_read(&options, sizeof options, given, caller))
        check_options(&options, caller);
    tn_list *parameters = tn_module_parameters(tn_ddp_module(ddp)), *saved = tn_list_new();
    struct power_sgd *state = tn_error() ? NULL : heap_alloc(sizeof *state);
    if (state) {
        options.scaler = tn_keep(tn_ref(options.scaler));
        *state = (struct power_sgd){.options = options,
                                    .step = tn_keep(tn_zeros(TN_NO_DIMS, TN_INT64, tn_cpu())),
                                    .factors = tn_keep(tn_list_new()),
                                    .feedback = tn_keep(tn_list_new()),
                                    .updates = tn_keep(tn_list_new()),
                                    .peaks = tn_keep(tn_list_new())};
        tn_generator *generator = tn_generator_new(options.seed);
        for (int64_t i = 0; !tn_error() && i < tn_list_size(parameters); i++)
            add_parameter(state, tn_list_name(parameters, i), tn_list_get(parameters, i), generator);
        tn_list_append_named(saved, "step", state->step);
        tn_list_extend_with_prefix(saved, "factors.", state->factors);
        tn_list_extend_with_prefix(saved, "feedback.", state->feedback);
        tn_ddp_register_comm_hook(ddp, power_sgd_hook, state, power_sgd_destroy);
    }
    return tn_scope_end_with(scope, tn_error() ? NULL : saved);
}
