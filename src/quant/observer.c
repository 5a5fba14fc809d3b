/* Observers and fake quantizers. One that has seen nothing has the empty range, from infinity to minus infinity. */
#include "quant/observer.h"
#include "core/heap.h"
#include "core/options.h"
#include "nn/module.h"
#include "quant/histogram.h"

#include <float.h>
#include <math.h>

/* ---- Options ---- */

static const tn_observer_options default_options = {
    .size = sizeof default_options,
    .kind = TN_OBSERVER_MIN_MAX,
    .dtype = TN_UINT8,
    .quant_min = TN_NONE,
    .quant_max = TN_NONE,
    .averaging_constant = 0.01,
    .bins = 2048,
};

void tn_observer_options_init(tn_observer_options *options, size_t size) {
    options_write(options, size, &default_options, sizeof default_options);
}

bool read_observer_options(tn_observer_options *options, const tn_observer_options *given, const char *caller) {
    if (pending_error() || !options_read(options, sizeof *options, given, caller))
        return false;
    int64_t least = options->dtype == TN_INT8 ? INT8_MIN : 0, most = least + UINT8_MAX;
    int64_t low = options->quant_min = options->quant_min == TN_NONE ? least : options->quant_min;
    int64_t high = options->quant_max = options->quant_max == TN_NONE ? most : options->quant_max;
    const char *fault = NULL;
    if ((unsigned)options->kind > TN_OBSERVER_HISTOGRAM)
        fault = "`kind` is not a tn_observer_kind";
    else if (options->dtype != TN_INT8 && options->dtype != TN_UINT8)
        fault = "`dtype` must be int8 or uint8";
    else if (low < least || high > most || low > 0 || high < 0 || low == high)
        fault = "`quant_min` and `quant_max` must differ, fit the dtype, and have 0 between them";
    else if (options->channels < 0)
        fault = "`channels` is negative";
    else if (options->channels > 0 && options->kind == TN_OBSERVER_HISTOGRAM)
        fault = "`channels` must be 0 for a histogram";
    else if (!(options->averaging_constant > 0 && options->averaging_constant <= 1))
        fault = "`averaging_constant` must be above 0 and at most 1";
    else if (options->bins < 1 || options->bins > 1 << 20)
        fault = "`bins` must be from 1 to 2^20";
    if (fault)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: an observer's %s", caller, fault);
    return !fault;
}

/* ---- Ranges ---- */

struct range {
    tn_tensor *low, *high;
};

static struct range range_seen(tn_module *self) {
    return (struct range){tn_module_get_buffer(self, "min_val"), tn_module_get_buffer(self, "max_val")};
}

static bool check_input(tn_module *self, tn_tensor *input, const tn_observer_options *options) {
    tn_dims shape = tn_shape(input);
    int64_t axis = options->axis < 0 ? options->axis + shape.count : options->axis;
    if (!tn_dtype_is_floating_point(tn_tensor_dtype(input)))
        tn_error_set(TN_ERROR_DTYPE, "%s: takes real values, not %s", tn_module_type(self),
                     tn_dtype_name(tn_tensor_dtype(input)));
    else if (options->channels > 0 && (axis < 0 || axis >= shape.count || shape.at[axis] != options->channels))
        tn_error_set(TN_ERROR_SHAPE, "%s: needs %lld channels in dimension %lld, but got %s", tn_module_type(self),
                     (long long)options->channels, (long long)options->axis, tn_dims_text(shape).text);
    return !pending_error();
}

static struct range range_of(tn_tensor *input, const tn_observer_options *options) {
    struct range range = {NULL, NULL};
    if (options->channels > 0)
        input = tn_reshape(tn_transpose(input, 0, options->axis), TN_DIMS(options->channels, -1));
    tn_aminmax(input, options->channels > 0 ? 1 : TN_NONE, false, &range.low, &range.high);
    return (struct range){tn_to_dtype(range.low, TN_FLOAT32), tn_to_dtype(range.high, TN_FLOAT32)};
}

static struct range if_empty(struct range tested, struct range then, struct range otherwise) {
    tn_tensor *empty = tn_gt(tested.low, tested.high);
    return (struct range){tn_where(empty, then.low, otherwise.low), tn_where(empty, then.high, otherwise.high)};
}

static struct interval interval_of(struct range range) {
    return (struct interval){tn_item(range.low), tn_item(range.high)};
}

/* ---- Histograms ---- */

/* The caller frees the counts, which are NULL on failure. */
static struct histogram read_histogram(tn_tensor *counts, struct interval range, int32_t bins) {
    struct histogram histogram = {range, bins, heap_zeroed((size_t)bins, sizeof(double))};
    if (histogram.counts && counts)
        tn_read(counts, TN_FLOAT64, histogram.counts, bins);
    return histogram;
}

static void count_values(tn_module *self, tn_tensor *input, struct interval before, struct interval now, int32_t bins) {
    tn_tensor *kept = tn_module_get_buffer(self, "histogram");
    if (!isfinite(now.low) || !isfinite(now.high))
        return;
    tn_tensor *latest = now.low < now.high ? tn_histc(tn_to_dtype(input, TN_FLOAT32), bins, now.low, now.high) : NULL;
    struct histogram old = read_histogram(kept, before, bins), sum = read_histogram(latest, now, bins);
    if (old.counts && sum.counts && !pending_error()) {
        sum.counts[0] += latest ? 0 : (double)tn_numel(input);
        if (before.low <= before.high)
            histogram_add(&sum, &old);
        tn_copy_(kept, tn_from_data(sum.counts, TN_DIMS(bins), TN_FLOAT64, tn_cpu()));
    }
    free(old.counts);
    free(sum.counts);
}

/* What it has seen, less the tails that a histogram cuts off. */
static struct range range_to_cover(tn_module *self, const tn_observer_options *options) {
    struct range seen = range_seen(self);
    if (options->kind != TN_OBSERVER_HISTOGRAM)
        return seen;
    struct interval range = interval_of(seen);
    struct histogram histogram = read_histogram(tn_module_get_buffer(self, "histogram"), range, options->bins);
    if (histogram.counts && isfinite(range.low) && isfinite(range.high))
        range = histogram_best_range(&histogram, options->quant_max - options->quant_min, options->symmetric);
    free(histogram.counts);
    return (struct range){tn_full_like(seen.low, tn_float(range.low)), tn_full_like(seen.high, tn_float(range.high))};
}

/* ---- Observing ---- */

static void observe(tn_module *self, tn_tensor *input, const tn_observer_options *options) {
    struct range seen = range_seen(self), latest = range_of(input, options), next;
    if (options->kind == TN_OBSERVER_MOVING_AVERAGE) {
        tn_tensor *weight = tn_float(options->averaging_constant);
        next = (struct range){tn_lerp(seen.low, latest.low, weight), tn_lerp(seen.high, latest.high, weight)};
        next = if_empty(seen, latest, next);
    } else {
        next = (struct range){tn_minimum(seen.low, latest.low), tn_maximum(seen.high, latest.high)};
    }
    if (options->kind == TN_OBSERVER_HISTOGRAM)
        count_values(self, input, interval_of(seen), interval_of(next), options->bins);
    tn_copy_(seen.low, next.low);
    tn_copy_(seen.high, next.high);
}

/* PyTorch's formulas, which keep 0 exact. */
static tn_quantized fit_range(struct range range, const tn_observer_options *options) {
    int64_t first = options->quant_min, last = options->quant_max;
    tn_tensor *low = tn_clamp_max(tn_to_dtype(range.low, TN_FLOAT32), tn_int(0));
    tn_tensor *high = tn_clamp_min(tn_to_dtype(range.high, TN_FLOAT32), tn_int(0));
    tn_tensor *width = options->symmetric ? tn_mul(tn_maximum(tn_neg(low), high), tn_int(2)) : tn_sub(high, low);
    tn_tensor *scale = tn_clamp_min(tn_div(width, tn_int(last - first)), tn_float(FLT_EPSILON));
    int64_t middle = options->dtype == TN_INT8 ? 0 : last == UINT8_MAX ? 128 : last / 2;
    tn_tensor *zero_point =
        options->symmetric ? tn_full_like(scale, tn_int(middle))
                           : tn_clamp(tn_sub(tn_int(first), tn_round(tn_div(low, scale))), tn_int(first), tn_int(last));
    return (tn_quantized){NULL, scale, tn_to_dtype(tn_nan_to_num(zero_point), TN_INT32)};
}

static tn_tensor *observer_forward(tn_module *self, tn_tensor *input, void *options) {
    if (check_input(self, input, options) && tn_numel(input) > 0)
        observe(self, tn_detach(input), options);
    return input;
}

static tn_tensor *fake_quantize_forward(tn_module *self, tn_tensor *input, void *data) {
    const tn_observer_options *options = data;
    if (!check_input(self, input, options) || tn_numel(input) == 0)
        return input;
    if (tn_module_is_training(self))
        observe(self, tn_detach(input), options);
    struct range range = range_to_cover(self, options);
    if (!tn_module_is_training(self))
        range = if_empty(range, range_of(tn_detach(input), options), range);
    tn_quantized grid = fit_range(range, options);
    if (options->channels == 0)
        return tn_fake_quantize_per_tensor_affine(input, grid.scale, grid.zero_point, options->quant_min,
                                                  options->quant_max);
    return tn_fake_quantize_per_channel_affine(input, grid.scale, grid.zero_point, options->axis, options->quant_min,
                                               options->quant_max);
}

/* ---- The modules ---- */

static tn_module *observer_new(const char *type, tn_forward_function forward, const tn_observer_options *given,
                               const char *caller) {
    static const char *const kinds[] = {"min_max", "moving_average", "histogram"};
    tn_observer_options options = default_options;
    if (!read_observer_options(&options, given, caller))
        return NULL;
    tn_scope scope = tn_scope_begin();
    tn_module *self = module_new_with_settings(type, forward, &options, sizeof options);
    tn_dims shape = options.channels > 0 ? TN_DIMS(options.channels) : TN_NO_DIMS;
    tn_module_register_buffer(self, "min_val", tn_full(shape, tn_float(INFINITY), TN_FLOAT32, tn_cpu()));
    tn_module_register_buffer(self, "max_val", tn_full(shape, tn_float(-INFINITY), TN_FLOAT32, tn_cpu()));
    if (options.kind == TN_OBSERVER_HISTOGRAM)
        tn_module_register_buffer(self, "histogram", tn_zeros(TN_DIMS(options.bins), TN_FLOAT32, tn_cpu()));
    tn_module_set_description(self, "kind=%s, dtype=%s", kinds[options.kind], tn_dtype_name(options.dtype));
    return tn_scope_end_with(scope, pending_error() ? NULL : self);
}

tn_module *tn_nn_observer(const tn_observer_options *options) {
    return observer_new("Observer", observer_forward, options, "nn_observer");
}

tn_module *tn_nn_fake_quantize(const tn_observer_options *options) {
    return observer_new("FakeQuantize", fake_quantize_forward, options, "nn_fake_quantize");
}

bool observer_qparams(tn_module *self, tn_tensor **scale, tn_tensor **zero_point, const char *caller, const char *of) {
    const struct module *module = handle_use(self, KIND_MODULE, caller);
    if (module && module->behaviour.forward != observer_forward && module->behaviour.forward != fake_quantize_forward)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: a %s is not an observer", caller, module->type);
    if (!module || pending_error())
        return false;
    struct range range = range_to_cover(self, module->behaviour.data);
    if (tn_item_int(tn_any(tn_gt(range.low, range.high))))
        tn_error_set(TN_ERROR_STATE, "%s: the observer%s has seen no values; run it%s first", caller, of,
                     module->behaviour.forward == observer_forward ? "" : " in training mode");
    else if (!tn_item_int(tn_all(tn_isfinite(tn_sub(range.high, range.low)))))
        tn_error_set(TN_ERROR_STATE, "%s: the observer%s has seen values that are not finite", caller, of);
    tn_quantized grid = fit_range(range, module->behaviour.data);
    *scale = grid.scale;
    *zero_point = grid.zero_point;
    return !pending_error();
}

tn_status tn_observer_qparams(tn_module *observer, tn_tensor **scale, tn_tensor **zero_point) {
    tn_scope scope = tn_scope_begin();
    tn_tensor *found[2] = {NULL, NULL};
    observer_qparams(observer, &found[0], &found[1], "observer_qparams", "");
    tn_list *pair = tn_scope_end_with(scope, tn_list_from(found, 2));
    if (scale)
        *scale = pair ? tn_list_get(pair, 0) : NULL;
    if (zero_point)
        *zero_point = pair ? tn_list_get(pair, 1) : NULL;
    tn_free(pair);
    return pending_error();
}
