/* An epoch's order, and its batches. */
#include "core/handle.h"
#include "core/heap.h"
#include "data/loader.h"
#include "data/support.h"

#include <inttypes.h>
#include <tensor/core.h>
#include <tensor/memory.h>
#include <tensor/random.h>

/* Items take the streams from 0 up, by their place in the order. */
enum { SAMPLER_STREAM = -1 };

static uint64_t stream_seed(const struct epoch *epoch, int64_t stream) {
    return derive_seed(derive_seed((uint64_t)epoch->seed, epoch->number), stream);
}

/* Gives the innermost scope the same modes on every thread, so that it makes no difference which one does the work. */
static void isolate(void) {
    tn_set_modes(&(tn_modes){0});
    tn_set_default_generator(tn_generator_new(0));
}

static int64_t batch_count(struct order order, const struct recipe *recipe) {
    if (order.bounds)
        return tn_numel(order.bounds) - 1;
    int64_t items = tn_numel(order.indices);
    return items / recipe->batch_size + (!recipe->drop_last && items % recipe->batch_size != 0);
}

bool epoch_plan(struct epoch *epoch, const struct recipe *recipe) {
    if (epoch->order.indices)
        return true;
    tn_scope scope = tn_scope_begin();
    isolate();
    tn_seed(stream_seed(epoch, SAMPLER_STREAM));
    struct order order = sampler_draw(recipe->sampler, epoch->number);
    if (check_indices_below(order.indices, recipe->dataset->length, "the sampler's result")) {
        epoch->order = (struct order){tn_keep(order.indices), tn_keep(order.bounds)};
        epoch->length = batch_count(order, recipe);
    }
    tn_scope_end(scope);
    return epoch->order.indices != NULL;
}

void epoch_release(struct epoch *epoch) {
    tn_free(epoch->order.indices);
    tn_free(epoch->order.bounds);
    epoch->order = (struct order){0};
}

/* A batch's stretch of the order. */
struct span {
    const int64_t *indices;
    int64_t start, count;
};

static struct span span_at(const struct epoch *epoch, const struct recipe *recipe, int64_t position) {
    const int64_t *indices = tn_data_ptr(epoch->order.indices);
    if (epoch->order.bounds) {
        const int64_t *bounds = tn_data_ptr(epoch->order.bounds);
        return (struct span){indices + bounds[position], bounds[position], bounds[position + 1] - bounds[position]};
    }
    int64_t start = position * recipe->batch_size, left = tn_numel(epoch->order.indices) - start;
    return (struct span){indices + start, start, left < recipe->batch_size ? left : recipe->batch_size};
}

/* The place tells apart two visits to one item, and the index tells apart processes that share a seed. */
static void seed_item(const struct epoch *epoch, struct span span, int64_t item) {
    tn_seed(derive_seed(stream_seed(epoch, span.start + item), span.indices[item]));
}

static tn_list *collate(const struct recipe *recipe, tn_list *const *items, int64_t count) {
    if (!recipe->collate || tn_error())
        return tn_default_collate(items, count);
    tn_scope scope = tn_scope_begin();
    tn_list *batch = end_callback(scope, recipe->collate(items, count, recipe->collate_data), "collate");
    return handle_use(batch, KIND_LIST, "the collate function's result") ? batch : NULL;
}

static tn_list *item_by_item(const struct epoch *epoch, const struct recipe *recipe, struct span span,
                             const atomic_bool *cancelled) {
    tn_list **items = heap_zeroed((size_t)span.count, sizeof *items);
    if (!items)
        return NULL;
    int64_t count = 0;
    for (; count < span.count && !tn_error() && !(cancelled && *cancelled); count++) {
        seed_item(epoch, span, count);
        items[count] = recipe->dataset->item(span.indices[count], recipe->dataset->data);
    }
    tn_list *batch = count == span.count ? collate(recipe, items, count) : NULL;
    free(items);
    return batch;
}

static tn_tensor *pinned(tn_tensor *tensor, void *unused) {
    (void)unused;
    return tn_tensor_device(tensor).type == TN_DEVICE_CPU && !tn_is_pinned(tensor) ? tn_pin_memory(tensor) : tensor;
}

tn_list *epoch_batch(const struct epoch *epoch, const struct recipe *recipe, int64_t position,
                     const atomic_bool *cancelled) {
    const struct dataset *dataset = recipe->dataset;
    struct span span = span_at(epoch, recipe, position);
    tn_scope scope = tn_scope_begin();
    isolate();
    /* Workers must not each start a team of threads, and a sum's last bits depend on the size of the team. */
    tn_set_thread_limit(1);
    seed_item(epoch, span, 0);
    tn_list *batch = dataset->gather && !recipe->collate ? dataset->gather(span.indices, span.count, dataset->data)
                                                         : item_by_item(epoch, recipe, span, cancelled);
    if (batch && recipe->pin_memory)
        batch = map_list(batch, pinned, NULL);
    prefix_error("batch %" PRId64 " of epoch %" PRId64, position, epoch->number);
    return tn_scope_end_with(scope, batch);
}
