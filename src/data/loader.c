/* Loaders: making one, and moving through its epochs. */
#include "data/loader.h"
#include "core/handle.h"
#include "core/heap.h"
#include "core/options.h"
#include "data/support.h"

#include <tensor/core.h>
#include <tensor/device.h>
#include <tensor/list.h>
#include <tensor/profiler.h>
#include <tensor/random.h>

enum { MAX_WORKERS = 1024, MAX_PREFETCH_FACTOR = 1024 };

static const tn_loader_options defaults = {
    .size = sizeof defaults,
    .batch_size = 1,
    .seed = TN_NONE,
    .prefetch_factor = 2,
};

void tn_loader_options_init(tn_loader_options *options, size_t size) {
    options_write(options, size, &defaults, sizeof defaults);
}

static void stop_workers(struct loader *loader) {
    prefetch_stop(loader->prefetch);
    loader->prefetch = NULL;
}

static void loader_destroy(struct object *object) {
    struct loader *loader = (struct loader *)object;
    stop_workers(loader);
    epoch_release(&loader->epoch);
    destroy_data(loader->recipe.collate_data, loader->recipe.collate_destroy);
    object_release(loader->recipe.sampler);
    object_release(loader->recipe.dataset);
    free(loader);
}

/* The sampler that the options name or imply, borrowed from the innermost scope. */
static struct sampler *choose_sampler(const tn_loader_options *options, int64_t length, const char *caller) {
    if (options->sampler && options->shuffle)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: give a sampler or `shuffle`, not both", caller);
    tn_sampler *handle = options->sampler;
    if (!handle)
        handle = options->shuffle ? tn_random_sampler(length) : tn_sequential_sampler(length);
    struct sampler *sampler = handle_use(handle, KIND_SAMPLER, caller);
    if (sampler && sampler->sample_batches && (options->batch_size != 1 || options->drop_last))
        tn_error_set(TN_ERROR_ARGUMENT, "%s: with a batch sampler, leave out `batch_size` and `drop_last`", caller);
    return sampler;
}

static int64_t choose_seed(int64_t seed) {
    return seed != TN_NONE ? seed : tn_item_int(tn_randint(0, INT64_MAX, TN_NO_DIMS, TN_INT64, tn_cpu()));
}

static struct loader *loader_new(struct dataset *dataset, const tn_loader_options *options, const char *caller) {
    check_at_least(options->batch_size, 1, "batch_size", caller);
    check_range(options->num_workers, 0, MAX_WORKERS, "num_workers", caller);
    check_range(options->prefetch_factor, 1, MAX_PREFETCH_FACTOR, "prefetch_factor", caller);
    struct sampler *sampler = choose_sampler(options, dataset->length, caller);
    int64_t seed = choose_seed(options->seed);
    struct loader *loader = pending_error() ? NULL : heap_zeroed(1, sizeof *loader);
    if (!loader)
        return NULL;
    object_init(&loader->object, KIND_LOADER, loader_destroy);
    loader->recipe = (struct recipe){
        .dataset = object_retain(dataset),
        .sampler = object_retain(sampler),
        .batch_size = options->batch_size,
        .drop_last = options->drop_last,
        .pin_memory = options->pin_memory && tn_device_count(TN_DEVICE_CUDA) > 0,
    };
    loader->num_workers = options->num_workers;
    loader->prefetch_factor = options->prefetch_factor;
    loader->epoch.seed = seed;
    return loader;
}

tn_loader *tn_loader_new(tn_dataset *handle, const tn_loader_options *given) {
    const char *caller = "loader_new";
    tn_loader_options options = defaults;
    struct dataset *dataset = handle_use(handle, KIND_DATASET, caller);
    if (!dataset || !options_read(&options, sizeof options, given, caller))
        return NULL;
    tn_scope scope = tn_scope_begin();
    struct loader *loader = loader_new(dataset, &options, caller);
    tn_scope_end(scope);
    return handle_new(loader);
}

tn_status tn_loader_set_collate(tn_loader *handle, tn_collate_function collate, void *data, tn_destructor destroy) {
    struct loader *loader = handle_use(handle, KIND_LOADER, "loader_set_collate");
    if (!loader) {
        destroy_data(data, destroy);
        return pending_error();
    }
    stop_workers(loader);
    destroy_data(loader->recipe.collate_data, loader->recipe.collate_destroy);
    loader->recipe.collate = collate;
    loader->recipe.collate_data = data;
    loader->recipe.collate_destroy = destroy;
    return TN_OK;
}

/* ---- Where it is ---- */

void loader_move(struct loader *loader, struct epoch epoch, int64_t position) {
    stop_workers(loader);
    epoch_release(&loader->epoch);
    loader->epoch = epoch;
    loader->position = position;
}

static bool plan(const struct loader *loader, struct epoch *epoch, const char *caller) {
    if (epoch_plan(epoch, &loader->recipe))
        return true;
    prefix_error("%s", caller);
    return false;
}

bool loader_check_place(const struct loader *loader, struct epoch *epoch, int64_t position, const char *caller) {
    /* The bound leaves room to count on. */
    if (!check_range(epoch->number, 0, INT64_MAX / 2, "epoch", caller))
        return false;
    return position == 0 ||
           (plan(loader, epoch, caller) && check_range(position, 0, epoch->length, "position", caller));
}

tn_status tn_loader_seek(tn_loader *handle, int64_t number, int64_t position) {
    struct loader *loader = handle_use(handle, KIND_LOADER, "loader_seek");
    if (!loader)
        return pending_error();
    /* Skipping a batch keeps the order, which would take a pass over the whole epoch to draw again. */
    bool same = number == loader->epoch.number;
    struct epoch other = {.seed = loader->epoch.seed, .number = number};
    if (!loader_check_place(loader, same ? &loader->epoch : &other, position, "loader_seek")) {
        epoch_release(&other);
    } else if (same) {
        stop_workers(loader);
        loader->position = position;
    } else {
        loader_move(loader, other, position);
    }
    return pending_error();
}

int64_t tn_loader_batch_count(tn_loader *handle) {
    struct loader *loader = handle_use(handle, KIND_LOADER, "loader_batch_count");
    return loader && plan(loader, &loader->epoch, "loader_batch_count") ? loader->epoch.length : -1;
}

int64_t tn_loader_epoch(tn_loader *handle) {
    struct loader *loader = handle_get(handle, KIND_LOADER, "loader_epoch");
    return loader ? loader->epoch.number : -1;
}

int64_t tn_loader_position(tn_loader *handle) {
    struct loader *loader = handle_get(handle, KIND_LOADER, "loader_position");
    return loader ? loader->position : -1;
}

/* ---- The next batch ---- */

static tn_list *fetch(struct loader *loader) {
    if (loader->num_workers == 0)
        return epoch_batch(&loader->epoch, &loader->recipe, loader->position, NULL);
    if (loader->prefetch && prefetch_is_inherited(loader->prefetch))
        stop_workers(loader);
    if (!loader->prefetch)
        loader->prefetch = prefetch_start(&loader->epoch, &loader->recipe, loader->position, loader->num_workers,
                                          loader->prefetch_factor);
    return loader->prefetch ? prefetch_take(loader->prefetch) : NULL;
}

/* A tensor on a GPU was made on the default stream. Another that is current must wait for it, and hold its memory. */
static void hand_to_current_stream(tn_tensor *tensor) {
    tn_device device = tn_tensor_device(tensor);
    if (device.type != TN_DEVICE_CUDA)
        return;
    tn_stream *current = tn_current_stream(device), *maker = tn_default_stream(device);
    if (tn_stream_native(current) != tn_stream_native(maker)) {
        tn_stream_wait_stream(current, maker);
        tn_record_stream(tensor, current);
    }
}

tn_list *tn_loader_next(tn_loader *handle) {
    const char *caller = "loader_next";
    struct loader *loader = handle_use(handle, KIND_LOADER, caller);
    if (loader && tn_cuda_graph_is_capturing())
        tn_error_set(TN_ERROR_STATE, "%s: a CUDA graph cannot capture it; copy each batch into the graph's inputs",
                     caller);
    if (!loader || pending_error() || !plan(loader, &loader->epoch, caller))
        return NULL;
    if (loader->position == loader->epoch.length) {
        loader_move(loader, (struct epoch){.seed = loader->epoch.seed, .number = loader->epoch.number + 1}, 0);
        return NULL;
    }
    tn_scope scope = tn_scope_begin();
    tn_record_function("loader_next");
    tn_list *batch = fetch(loader);
    for (int64_t i = 0; !pending_error() && i < tn_list_size(batch); i++) {
        tn_tensor *tensor = tn_list_get(batch, i);
        if (tensor)
            hand_to_current_stream(tensor);
    }
    batch = tn_scope_end_with(scope, pending_error() ? NULL : batch);
    if (batch)
        loader->position++;
    else
        stop_workers(loader);
    prefix_error("%s", caller);
    return batch;
}
