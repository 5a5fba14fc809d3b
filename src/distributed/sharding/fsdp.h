/* What FSDP keeps beside a model.

   A module holds one of two tensors under a parameter's name. Between passes it is the shard, which the optimizer
   updates. While its unit runs, it is a new leaf over the storage of `whole`. That storage lasts, so what the tape has
   saved of it stays valid, but its bytes are released after each use and refilled by the next gather.

   The model's hooks, and the passes on the tape, keep all this alive. It holds no module in turn. */
#ifndef DISTRIBUTED_SHARDING_FSDP_H
#define DISTRIBUTED_SHARDING_FSDP_H

#include "distributed/sharding/accord.h"

#include <stdatomic.h>
#include <tensor/distributed/fsdp.h>

/* The model's buffer that holds the rank and the world size. */
#define SHARD_MARK "fsdp_shard"

/* Where a parameter is registered. */
struct place {
    char *module; /* a path from its unit's module */
    char *name;
};

/* A parameter's part in the reduction that is under way. */
enum contribution { TAKES_NO_PART, GAVE_GRADIENT, GAVE_ZEROS };

struct parameter {
    struct unit *unit;
    tn_tensor *shard, *whole;
    int64_t shard_id;
    int64_t stride; /* the elements that each rank sends: those of the largest shard */
    int64_t offset; /* where they lie in its message, in bytes */
    struct place *places;
    int64_t place_count, place_capacity;
    tn_tensor *unreduced; /* this rank's whole gradient, until it is sent */
    enum contribution contribution;
};

struct unit {
    struct fsdp *fsdp;
    struct parameter *parameters; /* a stretch of the model's */
    int64_t parameter_count;
    int64_t message_bytes;
    struct unit *follower;           /* the unit that began after it in the last forward pass */
    struct pass *forward, *backward; /* the one that is under way, or NULL */
    struct pass *keeper;             /* the pass for whose sake it has stayed gathered, or NULL */
    bool owes_reduction;
};

/* A collective that is under way. It is all NULL if there is none. */
struct transfer {
    struct unit *unit;
    tn_work *work;
    tn_tensor *result;
};

struct fsdp {
    atomic_int references;
    struct fsdp *next; /* in the process's list */
    tn_process_group *group;
    int rank, world_size;
    tn_fsdp_options options; /* with a real device, and without its pointers */
    struct unit *units;      /* the first is the model itself */
    struct parameter *parameters, **by_shard_id;
    int64_t unit_count, parameter_count;

    bool sync_gradients, in_backward;
    struct transfer prefetch, reduction;      /* one of each at most, which bounds the memory in flight */
    struct unit *last_begun, *last_resharded; /* within the model's forward pass */
};

/* ---- fsdp.c ---- */

struct fsdp *fsdp_retain(struct fsdp *fsdp);
void fsdp_release(struct fsdp *fsdp);
/* The parameter that this is a shard of; or NULL, with no error. */
struct parameter *find_shard(tn_tensor *tensor);
/* The model that the first shard in the list belongs to; or NULL, with no error. */
struct fsdp *find_fsdp(tn_list *tensors);
/* The same with an error. */
struct fsdp *require_fsdp(tn_list *tensors, const char *caller);
/* A view of this rank's rows. */
tn_tensor *own_rows(const struct fsdp *fsdp, tn_tensor *whole);
/* Registers a tensor as a parameter, without thawing it. */
void register_as_it_is(tn_module *module, const char *name, tn_tensor *tensor);

/* ---- plan.c: which modules are units, and which parameters are theirs ---- */

struct plan {
    tn_module **units; /* the model first; the handles belong to the caller's scope */
    int64_t unit_count, unit_capacity;
    tn_list *parameters; /* all the model's, by name */
    int64_t *ids;        /* of each */
    int64_t *owners;     /* each one's unit */
};

/* Free it even after an error. */
struct plan plan_units(tn_module *model, const tn_fsdp_options *options);
/* The index of a parameter, or -1. */
int64_t plan_find(const struct plan *plan, tn_tensor *parameter);
void plan_free(struct plan *plan);

/* ---- exchange.c: a unit's collectives, on the current stream ---- */

/* Begins to gather it, in place of any other that was being prefetched. NULL only ends that one. */
void unit_prefetch(struct fsdp *fsdp, struct unit *unit);
/* Fills each `whole`, or empties it. */
void unit_gather(struct unit *unit);
void unit_reshard(struct unit *unit);
/* Takes the gradients of a pass's leaves. */
void unit_collect_gradients(struct unit *unit, tn_list *leaves);
/* Begins to average what it has collected, once the last reduction has reached its shards. NULL only ends that one. */
void unit_reduce(struct fsdp *fsdp, struct unit *unit);
/* Forgets a transfer without waiting for it. */
void transfer_drop(struct transfer *transfer);

/* ---- passes.c ---- */

/* Makes the module run as this unit. */
void hook_unit(tn_module *module, struct unit *unit);
/* Makes it an error to run the module outside this unit, which owns some of its parameters. */
void hook_guard(tn_module *module, struct unit *unit);

/* ---- full_state.c ---- */

/* A state dict, and in step with it the parameter whose rows each entry has, or NULL for one that is whole. */
struct sharded_state {
    tn_list *entries;
    tn_list *shards;
    uint64_t digest;
};

struct sharded_state model_state(tn_module *model, tn_list *entries);
struct sharded_state optimizer_state(tn_optimizer *optimizer, tn_list *entries);
/* A collective call. Only `destination`, a rank of each shard's group, gets any entries. */
tn_list *gather_state(struct sharded_state state, bool is_destination, int destination);
/* These give what this rank's object loads in place of a whole state dict. */
tn_list *model_share(tn_module *model, tn_list *whole);
tn_list *optimizer_share(tn_optimizer *optimizer, tn_list *whole);

#endif
