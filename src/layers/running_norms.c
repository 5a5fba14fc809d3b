/* The norms that can keep running statistics: batch norm and instance norm. */
#include "core/caller.h"
#include "core/heap.h"
#include "core/options.h"
#include "layers/arguments.h"
#include "layers/draft.h"
#include "nn/module.h"

#include <inttypes.h>
#include <math.h>
#include <tensor/creation.h>
#include <tensor/layers.h>
#include <tensor/norm.h>
#include <tensor/pointwise.h>

struct training_function {
    struct object object;
    tn_batch_norm_function call;
    void *data;
    tn_destructor destroy;
};

struct running_norm {
    int axes;
    int64_t features;
    double eps, momentum;
    bool affine, bias, tracks;
    struct training_function *custom; /* counted, or NULL */
};

static void describe_norm(struct draft *draft, const struct running_norm *norm) {
    describe(draft, "%" PRId64 ", eps=%s, momentum=%s, affine=%s, bias=%s, track_running_stats=%s", norm->features,
             real_text(norm->eps).text, real_text(norm->momentum).text, bool_text(norm->affine),
             bool_text(norm->affine && norm->bias), bool_text(norm->tracks));
}

static tn_module *norm_finish(struct draft *draft, tn_forward_function forward, struct running_norm norm) {
    require_at_least(draft, norm.features, 0, "num_features");
    describe_norm(draft, &norm);
    tn_module *layer = draft_layer(draft, forward, &norm, sizeof norm);
    tn_dims shape = TN_DIMS(norm.features);
    add_scale_and_shift(layer, shape, norm.affine, norm.bias);
    tn_module_register_buffer(layer, "running_mean", norm.tracks ? filled_with(shape, 0) : NULL);
    tn_module_register_buffer(layer, "running_var", norm.tracks ? filled_with(shape, 1) : NULL);
    tn_module_register_buffer(layer, "num_batches_tracked",
                              norm.tracks ? tn_zeros(TN_NO_DIMS, TN_INT64, tn_cpu()) : NULL);
    /* Many published weights are older than the count. */
    tn_module_allow_missing(layer, "num_batches_tracked");
    return draft_finish(draft, layer);
}

struct running {
    tn_tensor *mean, *variance, *count; /* NULL if the layer keeps no statistics */
};

static struct running running_of(tn_module *layer) {
    return (struct running){tn_module_get_buffer(layer, "running_mean"), tn_module_get_buffer(layer, "running_var"),
                            tn_module_get_buffer(layer, "num_batches_tracked")};
}

/* ---- Batch norm ---- */

static tn_tensor *normalize(tn_module *self, const struct running_norm *norm, tn_tensor *input, struct running running,
                            double momentum) {
    bool training = tn_module_is_training(self);
    if (training && norm->custom)
        return norm->custom->call(input, running.mean, running.variance, weight_of(self), bias_of(self), momentum,
                                  norm->eps, norm->custom->data);
    return tn_batch_norm_with(input, running.mean, running.variance, weight_of(self), bias_of(self),
                              training || !running.mean, momentum, norm->eps);
}

/* The momentum is 1 / count, and the host would have to wait for that count. So the op writes the batch's own
   statistics into copies, and the device blends those in. */
static tn_tensor *normalize_and_average(tn_module *self, const struct running_norm *norm, tn_tensor *input,
                                        struct running running) {
    tn_tensor *mean = tn_clone(running.mean), *variance = tn_clone(running.variance);
    tn_tensor *output = normalize(self, norm, input, (struct running){mean, variance, NULL}, 1);
    tn_tensor *count = tn_add(tn_to_dtype(running.count, TN_FLOAT64), tn_float(1));
    tn_tensor *share = tn_to_dtype(tn_reciprocal(count), tn_tensor_dtype(running.mean));
    tn_lerp_(running.mean, mean, share);
    tn_lerp_(running.variance, variance, share);
    return output;
}

static tn_tensor *batch_norm_forward(tn_module *self, tn_tensor *input, void *data) {
    const struct running_norm *norm = data;
    if (!check_rank(self, input, "input", norm->axes == 1 ? 2 : norm->axes + 2, norm->axes + 2))
        return NULL;
    struct running running = running_of(self);
    bool counts = tn_module_is_training(self) && running.mean && running.count;
    tn_tensor *output;
    if (counts && isnan(norm->momentum))
        output = normalize_and_average(self, norm, input, running);
    else
        output = normalize(self, norm, input, running, isnan(norm->momentum) ? 0 : norm->momentum);
    if (counts)
        tn_add_(running.count, tn_int(1));
    return output;
}

static const tn_nn_batch_norm_options batch_defaults = {.size = sizeof batch_defaults,
                                                        .eps = 1e-5,
                                                        .momentum = 0.1,
                                                        .affine = true,
                                                        .bias = true,
                                                        .track_running_stats = true};

void tn_nn_batch_norm_options_init(tn_nn_batch_norm_options *options, size_t size) {
    options_write(options, size, &batch_defaults, sizeof batch_defaults);
}

static tn_module *batch_norm_new(int axes, int64_t features, const tn_nn_batch_norm_options *given) {
    struct draft draft = draft_begin("BatchNorm", axes);
    tn_nn_batch_norm_options options = batch_defaults;
    read_options(&draft, &options, sizeof options, given);
    return norm_finish(&draft, batch_norm_forward,
                       (struct running_norm){axes, features, options.eps, options.momentum, options.affine,
                                             options.bias, options.track_running_stats, NULL});
}

tn_module *tn_nn_batch_norm1d(int64_t num_features) {
    return batch_norm_new(1, num_features, NULL);
}

tn_module *tn_nn_batch_norm2d(int64_t num_features) {
    return batch_norm_new(2, num_features, NULL);
}

tn_module *tn_nn_batch_norm3d(int64_t num_features) {
    return batch_norm_new(3, num_features, NULL);
}

tn_module *tn_nn_batch_norm1d_with(int64_t num_features, const tn_nn_batch_norm_options *options) {
    return batch_norm_new(1, num_features, options);
}

tn_module *tn_nn_batch_norm2d_with(int64_t num_features, const tn_nn_batch_norm_options *options) {
    return batch_norm_new(2, num_features, options);
}

tn_module *tn_nn_batch_norm3d_with(int64_t num_features, const tn_nn_batch_norm_options *options) {
    return batch_norm_new(3, num_features, options);
}

/* The type's name would not do, since anyone's module can have it. */
bool tn_nn_is_batch_norm(tn_module *module) {
    const struct module *object = handle_get(module, KIND_MODULE, "nn_is_batch_norm");
    return object && object->behaviour.forward == batch_norm_forward;
}

static struct running_norm *batch_norm_of(tn_module *layer) {
    if (tn_nn_is_batch_norm(layer))
        return tn_module_data(layer);
    if (!tn_error())
        layer_fail(layer, TN_ERROR_ARGUMENT, "is not a batch norm");
    return NULL;
}

double tn_nn_batch_norm_get_momentum(tn_module *layer) {
    NAME_HANDLE_ERRORS();
    const struct running_norm *norm = batch_norm_of(layer);
    return norm ? norm->momentum : NAN;
}

tn_status tn_nn_batch_norm_set_momentum(tn_module *layer, double momentum) {
    NAME_HANDLE_ERRORS();
    struct running_norm *norm = batch_norm_of(layer);
    if (!norm)
        return tn_error_code();
    struct running_norm changed = *norm;
    struct draft text = {0};
    changed.momentum = momentum;
    describe_norm(&text, &changed);
    if (tn_module_set_description(layer, "%s", text.description) == TN_OK)
        *norm = changed;
    return tn_error_code();
}

tn_status tn_nn_batch_norm_reset_running_stats(tn_module *layer) {
    NAME_HANDLE_ERRORS();
    if (!batch_norm_of(layer))
        return tn_error_code();
    tn_scope scope = tn_scope_begin();
    struct running running = running_of(layer);
    if (running.mean) {
        tn_fill_(running.variance, tn_float(1));
        tn_zero_(running.mean);
    }
    if (running.count)
        tn_zero_(running.count);
    tn_scope_end(scope);
    return tn_error_code();
}

static void training_function_destroy(struct object *object) {
    struct training_function *custom = (struct training_function *)object;
    destroy_data(custom->data, custom->destroy);
    free(custom);
}

static void norm_destroy(void *data) {
    object_release(((struct running_norm *)data)->custom);
    free(data);
}

static void *norm_copy(void *data) {
    struct running_norm *copy = heap_alloc(sizeof *copy);
    if (copy) {
        *copy = *(const struct running_norm *)data;
        object_retain(copy->custom);
    }
    return copy;
}

tn_status tn_nn_batch_norm_set_training_function(tn_module *layer, tn_batch_norm_function function, void *data,
                                                 tn_destructor destroy) {
    NAME_HANDLE_ERRORS();
    struct running_norm *norm = batch_norm_of(layer);
    struct module *module = handle_use(layer, KIND_MODULE, "nn_batch_norm_set_training_function");
    struct training_function *custom = norm && module && function ? heap_alloc(sizeof *custom) : NULL;
    if (custom) {
        *custom = (struct training_function){.call = function, .data = data, .destroy = destroy};
        object_init(&custom->object, KIND_INTERNAL, training_function_destroy);
    } else {
        destroy_data(data, destroy);
    }
    if (!norm || !module || tn_error())
        return tn_error_code();
    /* From here on the settings own something. */
    module->behaviour.destroy_data = norm_destroy;
    module->behaviour.copy_data = norm_copy;
    object_release(norm->custom);
    norm->custom = custom;
    return TN_OK;
}

tn_batch_norm_function tn_nn_batch_norm_get_training_function(tn_module *layer) {
    NAME_HANDLE_ERRORS();
    const struct running_norm *norm = batch_norm_of(layer);
    return norm && norm->custom ? norm->custom->call : NULL;
}

/* ---- Instance norm ---- */

static tn_tensor *instance_norm_forward(tn_module *self, tn_tensor *input, void *data) {
    const struct running_norm *norm = data;
    if (!check_rank(self, input, "input", norm->axes + 1, norm->axes + 2))
        return NULL;
    struct running running = running_of(self);
    bool batched = tn_dim(input) == norm->axes + 2, uses_input = tn_module_is_training(self) || !running.mean;
    tn_tensor *output = tn_instance_norm_with(batched ? input : tn_unsqueeze(input, 0), running.mean, running.variance,
                                              weight_of(self), bias_of(self), uses_input, norm->momentum, norm->eps);
    return batched ? output : tn_squeeze_dim(output, 0);
}

static const tn_nn_instance_norm_options instance_defaults = {
    .size = sizeof instance_defaults, .eps = 1e-5, .momentum = 0.1, .bias = true};

void tn_nn_instance_norm_options_init(tn_nn_instance_norm_options *options, size_t size) {
    options_write(options, size, &instance_defaults, sizeof instance_defaults);
}

static tn_module *instance_norm_new(int axes, int64_t features, const tn_nn_instance_norm_options *given) {
    struct draft draft = draft_begin("InstanceNorm", axes);
    tn_nn_instance_norm_options options = instance_defaults;
    read_options(&draft, &options, sizeof options, given);
    if (isnan(options.momentum))
        refuse(&draft, "`momentum` is NaN, but only a batch norm keeps a cumulative average");
    return norm_finish(&draft, instance_norm_forward,
                       (struct running_norm){axes, features, options.eps, options.momentum, options.affine,
                                             options.bias, options.track_running_stats, NULL});
}

tn_module *tn_nn_instance_norm1d(int64_t num_features) {
    return instance_norm_new(1, num_features, NULL);
}

tn_module *tn_nn_instance_norm2d(int64_t num_features) {
    return instance_norm_new(2, num_features, NULL);
}

tn_module *tn_nn_instance_norm3d(int64_t num_features) {
    return instance_norm_new(3, num_features, NULL);
}

tn_module *tn_nn_instance_norm1d_with(int64_t num_features, const tn_nn_instance_norm_options *options) {
    return instance_norm_new(1, num_features, options);
}

tn_module *tn_nn_instance_norm2d_with(int64_t num_features, const tn_nn_instance_norm_options *options) {
    return instance_norm_new(2, num_features, options);
}

tn_module *tn_nn_instance_norm3d_with(int64_t num_features, const tn_nn_instance_norm_options *options) {
    return instance_norm_new(3, num_features, options);
}
