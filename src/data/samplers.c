/* Samplers. The built-in ones are functions of the kind that a user writes. */
#include "core/error.h"
#include "core/handle.h"
#include "core/heap.h"
#include "data/sampler.h"
#include "data/support.h"

#include <inttypes.h>
#include <tensor/autograd.h>
#include <tensor/core.h>
#include <tensor/creation.h>
#include <tensor/index.h>
#include <tensor/list.h>
#include <tensor/random.h>
#include <tensor/shape.h>

static void sampler_destroy(struct object *object) {
    struct sampler *sampler = (struct sampler *)object;
    destroy_data(sampler->data, sampler->destroy);
    free(sampler);
}

/* Takes over the data, even on failure. */
static tn_sampler *sampler_new(struct sampler description, const char *caller) {
    if (!description.sample && !description.sample_batches)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: `sample` is NULL", caller);
    struct sampler *sampler = check_nesting(description.depth, caller) ? heap_alloc(sizeof *sampler) : NULL;
    if (!sampler) {
        destroy_data(description.data, description.destroy);
        return NULL;
    }
    *sampler = description;
    object_init(&sampler->object, KIND_SAMPLER, sampler_destroy);
    return handle_new(sampler);
}

tn_sampler *tn_sampler_new(tn_sampler_function sample, void *data, tn_destructor destroy) {
    return sampler_new((struct sampler){.sample = sample, .data = data, .destroy = destroy}, "sampler_new");
}

tn_sampler *tn_batch_sampler_new(tn_batch_sampler_function sample, void *data, tn_destructor destroy) {
    struct sampler sampler = {.sample_batches = sample, .data = data, .destroy = destroy};
    return sampler_new(sampler, "batch_sampler_new");
}

static struct order order_of_batches(tn_list *batches) {
    const char *caller = "the sampler's result";
    int64_t count = handle_use(batches, KIND_LIST, caller) ? tn_list_size(batches) : 0;
    tn_tensor *bounds = tn_zeros(TN_DIMS(count + 1), TN_INT64, tn_cpu());
    int64_t *starts = tn_data_ptr(bounds);
    for (int64_t i = 0; i < count && !tn_error(); i++) {
        tn_tensor *batch = tn_list_get(batches, i);
        if (check_index_vector(batch, caller) && tn_numel(batch) == 0)
            tn_error_set(TN_ERROR_SHAPE, "%s: batch %" PRId64 " is empty", caller, i);
        starts[i + 1] = starts[i] + tn_numel(batch);
        tn_free(batch);
    }
    tn_tensor *joined = count ? tn_cat(batches, 0) : tn_empty(TN_DIMS(0), TN_INT64, tn_cpu());
    return (struct order){copy_indices(joined, caller), bounds};
}

struct order sampler_draw(const struct sampler *sampler, int64_t epoch) {
    if (tn_error())
        return (struct order){0};
    tn_scope scope = tn_scope_begin();
    if (sampler->sample_batches)
        return order_of_batches(end_callback(scope, sampler->sample_batches(epoch, sampler->data), "sampler's"));
    tn_tensor *indices = end_callback(scope, sampler->sample(epoch, sampler->data), "sampler's");
    return (struct order){.indices = copy_indices(indices, "the sampler's result")};
}

tn_tensor *tn_sampler_indices(tn_sampler *handle, int64_t epoch) {
    struct sampler *sampler = handle_use(handle, KIND_SAMPLER, "sampler_indices");
    if (!sampler || !check_at_least(epoch, 0, "epoch", "sampler_indices"))
        return NULL;
    tn_scope scope = tn_scope_begin();
    return tn_scope_end_with(scope, sampler_draw(sampler, epoch).indices);
}

/* ---- The built-in samplers. Each uses the members that are named as its arguments are. ---- */

struct settings {
    int64_t length, num_samples, num_replicas, rank, seed;
    bool replacement, drop_last;
    tn_tensor *tensor;     /* kept: the indices or the weights */
    struct sampler *whole; /* retained */
};

static void settings_release(const struct settings *settings) {
    tn_free(settings->tensor);
    object_release(settings->whole);
}

static void settings_destroy(void *settings) {
    settings_release(settings);
    free(settings);
}

static tn_sampler *built_in(tn_sampler_function sample, struct settings settings, const char *caller) {
    struct settings *copy = heap_alloc(sizeof *copy);
    if (!copy) {
        settings_release(&settings);
        return NULL;
    }
    *copy = settings;
    int depth = settings.whole ? settings.whole->depth + 1 : 0;
    struct sampler sampler = {.depth = depth, .sample = sample, .data = copy, .destroy = settings_destroy};
    return sampler_new(sampler, caller);
}

static tn_tensor *in_order(int64_t epoch, void *data) {
    (void)epoch;
    const struct settings *settings = data;
    return tn_arange(0, settings->length, 1, TN_INT64, tn_cpu());
}

tn_sampler *tn_sequential_sampler(int64_t length) {
    check_at_least(length, 0, "length", "sequential_sampler");
    return built_in(in_order, (struct settings){.length = length}, "sequential_sampler");
}

static tn_tensor *at_random(int64_t epoch, void *data) {
    (void)epoch;
    const struct settings *settings = data;
    int64_t length = settings->length, count = settings->num_samples;
    if (settings->replacement && count > 0)
        return tn_randint(0, length, TN_DIMS(count), TN_INT64, tn_cpu());
    tn_tensor *indices = tn_empty(TN_DIMS(count), TN_INT64, tn_cpu());
    for (int64_t done = 0, size; done < count && !tn_error(); done += size) {
        size = count - done < length ? count - done : length;
        tn_scope scope = tn_scope_begin();
        tn_tensor *shuffle = tn_randperm(length, TN_INT64, tn_cpu(), NULL);
        tn_copy_(tn_narrow(indices, 0, done, size), tn_narrow(shuffle, 0, 0, size));
        tn_scope_end(scope);
    }
    return indices;
}

tn_sampler *tn_random_sampler_with(int64_t length, bool replacement, int64_t num_samples) {
    const char *caller = "random_sampler";
    struct settings settings = {.length = length, .replacement = replacement};
    settings.num_samples = num_samples == TN_NONE ? length : num_samples;
    check_at_least(length, settings.num_samples > 0 ? 1 : 0, "length", caller);
    check_at_least(settings.num_samples, 0, "num_samples", caller);
    return built_in(at_random, settings, caller);
}

tn_sampler *tn_random_sampler(int64_t length) {
    return tn_random_sampler_with(length, false, TN_NONE);
}

static tn_tensor *shuffled_subset(int64_t epoch, void *data) {
    (void)epoch;
    const struct settings *settings = data;
    return tn_index_select(settings->tensor, 0, tn_randperm(tn_numel(settings->tensor), TN_INT64, tn_cpu(), NULL));
}

tn_sampler *tn_subset_random_sampler(tn_tensor *indices) {
    const char *caller = "subset_random_sampler";
    return built_in(shuffled_subset, (struct settings){.tensor = tn_keep(copy_indices(indices, caller))}, caller);
}

static tn_tensor *by_weight(int64_t epoch, void *data) {
    (void)epoch;
    const struct settings *settings = data;
    return tn_multinomial(settings->tensor, settings->num_samples, settings->replacement, NULL);
}

/* A float64 copy on the CPU. A trial draw finds bad weights now, and not at the first epoch. */
static tn_tensor *copy_weights(tn_tensor *weights, const char *caller) {
    if (!handle_use(weights, KIND_TENSOR, caller))
        return NULL;
    if (tn_dim(weights) != 1)
        tn_error_set(TN_ERROR_SHAPE, "the weights must be a vector, but have shape %s",
                     tn_dims_text(tn_shape(weights)).text);
    tn_scope scope = tn_scope_begin();
    tn_tensor *copy = tn_empty(tn_shape(weights), TN_FLOAT64, tn_cpu());
    tn_copy_(copy, tn_detach(weights));
    tn_multinomial(copy, 1, true, tn_generator_new(0));
    prefix_error("%s", caller);
    return tn_scope_end_with(scope, tn_error() ? NULL : copy);
}

tn_sampler *tn_weighted_random_sampler(tn_tensor *weights, int64_t num_samples, bool replacement) {
    const char *caller = "weighted_random_sampler";
    struct settings settings = {.num_samples = num_samples, .replacement = replacement};
    settings.tensor = tn_keep(copy_weights(weights, caller));
    if (replacement)
        check_at_least(num_samples, 1, "num_samples", caller);
    else
        check_range(num_samples, 1, tn_numel(settings.tensor), "num_samples", caller);
    return built_in(by_weight, settings, caller);
}

static tn_tensor *share_of_whole(int64_t epoch, void *data) {
    const struct settings *settings = data;
    tn_set_default_generator(tn_generator_new(derive_seed((uint64_t)settings->seed, epoch)));
    tn_tensor *whole = sampler_draw(settings->whole, epoch).indices;
    if (!whole)
        return NULL;
    int64_t length = tn_numel(whole), step = settings->num_replicas;
    int64_t count = length / step + (!settings->drop_last && length % step != 0);
    tn_tensor *share = tn_empty(TN_DIMS(count), TN_INT64, tn_cpu());
    const int64_t *from = tn_data_ptr(whole);
    int64_t *to = tn_data_ptr(share);
    for (int64_t i = 0; share && i < count; i++)
        to[i] = from[(settings->rank + i * step) % length];
    return share;
}

tn_sampler *tn_distributed_sampler(tn_sampler *whole, int64_t num_replicas, int64_t rank, int64_t seed,
                                   bool drop_last) {
    const char *caller = "distributed_sampler";
    struct settings settings = {.num_replicas = num_replicas, .rank = rank, .seed = seed, .drop_last = drop_last};
    settings.whole = object_retain(handle_use(whole, KIND_SAMPLER, caller));
    if (settings.whole && settings.whole->sample_batches)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: a batch sampler must choose each process's share itself", caller);
    if (check_at_least(num_replicas, 1, "num_replicas", caller))
        check_range(rank, 0, num_replicas - 1, "rank", caller);
    return built_in(share_of_whole, settings, caller);
}
