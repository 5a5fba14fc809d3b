/* The parts of a loader. A batch is a function of the recipe, the epoch and its position, so any thread can make any
   batch, and a loader's whole state is three numbers. */
#ifndef DATA_LOADER_H
#define DATA_LOADER_H

#include "data/dataset.h"
#include "data/sampler.h"

/* How batches are made. It does not change while workers run. */
struct recipe {
    struct dataset *dataset;
    struct sampler *sampler;
    int64_t batch_size;
    bool drop_last, pin_memory;
    tn_collate_function collate; /* or NULL */
    void *collate_data;
    tn_destructor collate_destroy;
};

/* ---- epoch.c ---- */

struct epoch {
    int64_t seed, number;
    struct order order; /* kept handles, which are NULL until it is planned */
    int64_t length;     /* in batches, once it is planned */
};

/* Runs the sampler, unless that is done. */
bool epoch_plan(struct epoch *epoch, const struct recipe *recipe);
void epoch_release(struct epoch *epoch);
/* A batch of a planned epoch. `cancelled` may be NULL; once it is set, the result may be NULL with no error. */
tn_list *epoch_batch(const struct epoch *epoch, const struct recipe *recipe, int64_t position,
                     const atomic_bool *cancelled);

/* ---- prefetch.c ---- */

struct prefetch;

/* Starts threads on the batches from `position` to the epoch's end. They borrow the epoch and the recipe. */
struct prefetch *prefetch_start(const struct epoch *epoch, const struct recipe *recipe, int64_t position,
                                int64_t workers, int64_t batches_each);
/* Waits for the next batch. After an error, or the last batch, only prefetch_stop may follow. */
tn_list *prefetch_take(struct prefetch *prefetch);
/* Whether this is a forked child of the process that has the threads. Only prefetch_stop may follow. */
bool prefetch_is_inherited(const struct prefetch *prefetch);
/* Ends the threads, and frees what they made. NULL is fine. */
void prefetch_stop(struct prefetch *prefetch);

/* ---- loader.c ---- */

struct loader {
    struct object object;
    struct recipe recipe;
    int64_t num_workers, prefetch_factor;
    struct epoch epoch;
    int64_t position;
    struct prefetch *prefetch; /* or NULL */
};

/* Drops the work in hand, and goes on from `position` in `epoch`, whose order it takes over. */
void loader_move(struct loader *loader, struct epoch epoch, int64_t position);
/* Whether the loader could move there. It plans the epoch, unless `position` is its start. */
bool loader_check_place(const struct loader *loader, struct epoch *epoch, int64_t position, const char *caller);

#endif
