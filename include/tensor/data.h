/* Datasets, samplers and loaders.

   A dataset holds items, each a list of tensors such as an image and its label. A sampler puts their indices in order
   for each epoch. A loader joins the items into batches, on worker threads if you ask for them:

       tn_loader_options options = tn_loader_defaults();
       options.batch_size = 64;
       options.shuffle = true;
       tn_loader *loader = tn_loader_new(tn_tensor_dataset(TN_LIST(images, labels)), &options);
       while (tn_loader_epoch(loader) < epochs && !tn_error())
           for (tn_list *batch; (batch = tn_loader_next(loader)); tn_free(batch))
               train_step(batch);

   Every callback here runs in a scope of its own, and returns NULL once it has recorded an error. `destroy(data)` is
   called when the callback's owner goes, or at once if that cannot be made. Datasets and samplers never change, so
   loaders and threads may share them. They nest at most 256 deep. */
#ifndef TENSOR_DATA_H
#define TENSOR_DATA_H

#include <tensor/base.h>

typedef struct tn_dataset tn_dataset;
typedef struct tn_sampler tn_sampler;
typedef struct tn_loader tn_loader;

/* ---- Datasets ---- */

/* Item i is row i of each tensor, under the same name. The tensors are shared, not copied, may be on any device, and
   have the same size in dimension 0. A batch is one gather from each. */
TN_API tn_dataset *tn_tensor_dataset(tn_list *tensors);

/* Gives one item. A loader with workers calls it from several threads at once. */
typedef tn_list *(*tn_item_function)(int64_t index, void *data);
TN_API tn_dataset *tn_dataset_new(int64_t length, tn_item_function get, void *data, tn_destructor destroy);

/* Gives a whole batch: tensors with a row for each of `indices`, an int64 vector on the CPU that it must not change. */
typedef tn_list *(*tn_batch_function)(tn_tensor *indices, void *data);
TN_API tn_dataset *tn_dataset_new_batched(int64_t length, tn_batch_function get, void *data, tn_destructor destroy);

/* The items at `indices`, a vector of integers, which is copied. */
TN_API tn_dataset *tn_subset(tn_dataset *dataset, tn_tensor *indices);
/* The items of one or more datasets, end to end. */
TN_API tn_dataset *tn_concat_dataset(tn_dataset *const *parts, int64_t count);
/* Deals the items at random into subsets, and writes one to `parts` for each length; on failure, NULL for each. The
   lengths are whole numbers that add up to the dataset's, or fractions that add up to 1: TN_FLOATS(0.9, 0.1). Those
   are rounded down, and the first parts get one each of the items left over. A NULL generator is the default one. */
TN_API tn_status tn_random_split(tn_dataset *dataset, tn_floats lengths, tn_generator *generator, tn_dataset **parts);

TN_API int64_t tn_dataset_size(tn_dataset *dataset);
/* One item. A negative index counts from the end. */
TN_API tn_list *tn_dataset_get(tn_dataset *dataset, int64_t index);

/* ---- Samplers. They keep no state: a loader gives them the epoch, and the random numbers for it. ---- */

/* The indices below `length`, in order or shuffled. */
TN_API tn_sampler *tn_sequential_sampler(int64_t length);
TN_API tn_sampler *tn_random_sampler(int64_t length);
/* Without replacement, more than `length` samples come from one shuffle after another. TN_NONE means `length`. */
TN_API tn_sampler *tn_random_sampler_with(int64_t length, bool replacement, int64_t num_samples);
/* `indices`, a vector of integers, shuffled. */
TN_API tn_sampler *tn_subset_random_sampler(tn_tensor *indices);
/* Draws index i in proportion to weights[i], by the rules of tn_multinomial. */
TN_API tn_sampler *tn_weighted_random_sampler(tn_tensor *weights, int64_t num_samples, bool replacement);
/* One process's share of `whole`: the indices at `rank`, `rank + num_replicas` and so on. `whole` draws from `seed`
   and the epoch alone, so processes that pass the same seed agree on it. To give them equal shares, it starts over
   at its end, or with `drop_last` is cut short. */
TN_API tn_sampler *tn_distributed_sampler(tn_sampler *whole, int64_t num_replicas, int64_t rank, int64_t seed,
                                          bool drop_last);

/* Gives an epoch's indices, as a vector of integers. To repeat and resume, it must depend only on `epoch` and on draws
   from the default generator. */
typedef tn_tensor *(*tn_sampler_function)(int64_t epoch, void *data);
TN_API tn_sampler *tn_sampler_new(tn_sampler_function sample, void *data, tn_destructor destroy);

/* The same for batches of your own choosing, such as sentences of like length: it gives a vector for each, none of them
   empty. A loader then takes no `batch_size` or `drop_last`, and tn_distributed_sampler refuses it. */
typedef tn_list *(*tn_batch_sampler_function)(int64_t epoch, void *data);
TN_API tn_sampler *tn_batch_sampler_new(tn_batch_sampler_function sample, void *data, tn_destructor destroy);

/* An epoch's indices, drawn from the default generator, as an int64 vector on the CPU. */
TN_API tn_tensor *tn_sampler_indices(tn_sampler *sampler, int64_t epoch);

/* ---- Loaders ----

   Batches depend on the loader's seed, and not on its workers or on what else the program draws. To that end it runs
   every callback on one thread, in the modes of a new context, and with a default generator that is seeded for that
   epoch, batch or item. So tn_rand in a callback differs for each item and epoch, and repeats in the next run.

   One thread at a time may use a loader, and its own callbacks may not. Freeing it waits for the callbacks that are
   running. In a forked child it goes on from the same batch, with new workers. It holds an epoch's order in memory, at
   8 bytes an item. */

typedef struct tn_loader_options {
    size_t size;
    int64_t batch_size;      /* 1 */
    tn_sampler *sampler;     /* NULL: every item once, in order or as `shuffle` says */
    int64_t seed;            /* TN_NONE: one draw from the default generator, when the loader is made */
    int64_t num_workers;     /* 0: tn_loader_next does the work; at most 1024 */
    int64_t prefetch_factor; /* 2: the batches that each worker may be ahead by; from 1 to 1024 */
    bool shuffle;            /* false; not with a sampler */
    bool drop_last;          /* false; with true, a last batch that is short is left out */
    bool pin_memory;         /* false; with true, batches on the CPU come in pinned memory, if there is a GPU */
    uint8_t reserved[5];
} tn_loader_options;

TN_API void tn_loader_options_init(tn_loader_options *options, size_t size);
static inline tn_loader_options tn_loader_defaults(void) {
    tn_loader_options options;
    tn_loader_options_init(&options, sizeof options);
    return options;
}

TN_API tn_loader *tn_loader_new(tn_dataset *dataset, const tn_loader_options *options);

/* Joins one or more items into a batch. A loader with workers calls it from several threads at once. */
typedef tn_list *(*tn_collate_function)(tn_list *const *items, int64_t count, void *data);
/* Stacks the items' first tensors, then their second and so on, under the names of the first item. Numbers from
   tn_int and tn_float give int64 and float64. An entry that is NULL in every item stays NULL. */
TN_API tn_list *tn_default_collate(tn_list *const *items, int64_t count);
/* Replaces the default, or with NULL restores it. Your function gets single items from every kind of dataset. */
TN_API tn_status tn_loader_set_collate(tn_loader *loader, tn_collate_function collate, void *data,
                                       tn_destructor destroy);

/* The next batch. After an epoch's last, it gives NULL once, with no error, and moves to the start of the next epoch.

   An error in a worker is reported here, when its batch is due. The loader then stays at that batch: call again to
   retry it, or seek past it. Tensors on a GPU are made on the default stream, and are safe to use on the current one.
 */
TN_API tn_list *tn_loader_next(tn_loader *loader);
/* The number of batches in the present epoch. It runs the sampler, if the epoch has not yet. */
TN_API int64_t tn_loader_batch_count(tn_loader *loader);
/* The present epoch, and how many of its batches have been given. Both start at 0. */
TN_API int64_t tn_loader_epoch(tn_loader *loader);
TN_API int64_t tn_loader_position(tn_loader *loader);
/* Moves there without loading the batches between. `position` is at most that epoch's length. */
TN_API tn_status tn_loader_seek(tn_loader *loader, int64_t epoch, int64_t position);

/* The seed, the epoch and the position, which counts no batch that was only prefetched. */
TN_API tn_list *tn_loader_state_dict(tn_loader *loader);
/* Goes on with the very batches that the saved loader would have given, for any number of workers. In the middle of an
   epoch, the dataset's length, the batch size and the epoch's length must be the saved ones. A failure changes
   nothing. */
TN_API tn_status tn_loader_load_state_dict(tn_loader *loader, tn_list *state);

#endif
