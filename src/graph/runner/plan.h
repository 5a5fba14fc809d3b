/* A plan: the kernels that a program reaches for one signature of inputs, and where their memory lies.

   It is made in this order: record.c notes a run, constants.c does once what depends on no input, chains.c joins
   pointwise steps, and placement.c lays out the arena. */
#ifndef GRAPH_RUNNER_PLAN_H
#define GRAPH_RUNNER_PLAN_H

#include "dispatch/kernel.h"
#include "graph/runner/signature.h"

enum { NO_BUFFER = -1, NOWHERE = -1 };

/* A plan has memory on the CPU, and on at most one GPU. */
enum side { ON_HOST, ON_GPU, SIDES };

static inline enum side side_of(const struct device *device) {
    return device_is_async(device->id) ? ON_GPU : ON_HOST;
}

enum origin {
    FROM_INPUT,   /* the stretch of a storage that some inputs span */
    FROM_OUTSIDE, /* a storage that was there before: the program's state, or one that a custom op keeps */
    FROM_RUN      /* a storage that the run made, or a kernel's scratch memory */
};

struct buffer {
    enum origin origin;
    bool varies; /* it can hold other values in the next run */
    bool met;    /* the recording has seen it used */
    bool written;
    bool is_output;
    bool relied_on; /* it is from outside, and the plan holds something made from its values */
    struct device *device;
    int64_t bytes;
    int64_t input;                 /* the first of the inputs that lie in it */
    struct storage *storage;       /* counted: one from outside, or a constant that the plan has made */
    int64_t version;               /* of that storage, when it was recorded */
    int64_t first_step, last_step; /* NOWHERE if none uses it */
    int64_t arena_offset;          /* or NOWHERE */
};

/* Where an array's data lies. With NO_BUFFER it is a literal, or has none. */
struct use {
    int64_t buffer;
    int64_t offset, bytes;
    bool reads, writes;
};

/* A call of an op's kernels; or with no `entry`, a transfer to array 0 from array 1. */
struct step {
    const struct op_entry *entry;
    struct device *device;
    tn_kernel_call call;
    struct generator *generator; /* counted; or NULL */
    /* The results, then the arrays of the arguments in order. `call` points to these. */
    tn_array *arrays;
    struct use *uses;
    int64_t array_count;
    int64_t scratch; /* a buffer, or NO_BUFFER */
    bool varies;
    bool draws;
    bool non_blocking;
    bool is_chain;
    bool may_overwrite; /* its one result, array 0, may be exactly one of its operands */
};

struct output {
    struct layout layout;
    struct use use;
    struct device *device; /* NULL if the output is */
    bool is_number;
};

struct plan {
    struct plan *next; /* the one that was used before it */
    int64_t *key;
    int64_t key_length;
    char refusal[120]; /* why there are no steps; or empty */

    struct step *steps;
    int64_t step_count, step_capacity;
    struct buffer *buffers;
    struct place *places; /* where each buffer is in this replay */
    int64_t buffer_count, buffer_capacity;
    struct output *outputs;
    int64_t output_count;
    int64_t *foreign; /* the buffers from inputs and from outside that the plan uses */
    int64_t foreign_count;
    bool writes_foreign;

    struct device *devices[SIDES]; /* NULL for a side that it does not use */
    int64_t arena_bytes[SIDES];
    uint64_t arena_serial; /* of the arenas that `places` points into */
    struct stream *stream; /* the GPU's, when it was last used */

    bool suits_graph;
    bool draws;
    struct object *graph;              /* a CUDA graph over the present arena, or NULL */
    struct generator *graph_generator; /* the default one when that was captured; counted */

    struct piece *pieces; /* the memory of all that steps point to */
};

/* A tensor of the program's state. */
struct state {
    struct tensor *tensor; /* counted, as is the next */
    struct tensor *seen;   /* an alias of it, as the plans know it */
    bool is_constant;
};

/* ---- plan.c ---- */

struct plan *plan_new(const struct signature *signature);
void plan_free(struct plan *plan);
/* Zeroed memory that lasts as long as the plan, and a copy in such memory. */
void *plan_alloc(struct plan *plan, size_t bytes);
void *plan_keep(struct plan *plan, const void *data, size_t bytes);
/* Gives the new buffer's number, or NO_BUFFER with an error. Pointers to the others are then stale. */
int64_t plan_add_buffer(struct plan *plan, enum origin origin, struct device *device, int64_t bytes);
/* Sets `first_step` and `last_step`. */
void plan_find_lifetimes(struct plan *plan);
/* Only the first reason is kept. */
void plan_refuse(struct plan *plan, const char *format, ...) TN_PRINTF(2, 3);

static inline bool plan_is_refused(const struct plan *plan) {
    return plan->refusal[0] != '\0';
}

/* Makes a step with its own copy of all that `call` points to, but for the arrays' data. No array has a buffer yet. */
bool step_init(struct step *step, struct plan *plan, const struct op_entry *entry, struct device *device,
               const tn_kernel_call *call);
/* The use of one of the arrays that the step's call points to. */
static inline struct use *step_use(const struct step *step, const tn_array *array) {
    return &step->uses[array - step->arrays];
}
/* Calls the kernels on the buffers at `places`. Scratch memory that has no place comes from the allocator. */
tn_kernel_result step_try(const struct plan *plan, struct step *step, struct context *context);
/* The same, where it is an error if they all decline. */
bool step_replay(const struct plan *plan, struct step *step, struct context *context);

/* ---- The stages. Each records an error when it gives false. ---- */

/* Runs the program, gives its outputs, and fills in a new plan or refuses it. */
tn_list *plan_record(struct plan *plan, tn_program *program, tn_list *inputs, const struct signature *signature,
                     const struct state *states, int64_t state_count);
bool plan_fold_constants(struct plan *plan, const struct signature *signature);
bool plan_join_chains(struct plan *plan);
bool plan_place_buffers(struct plan *plan);

#endif
