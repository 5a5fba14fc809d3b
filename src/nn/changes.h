/* Changes that are made all together, or not at all. Whatever can fail, by a bad value or for lack of memory, is done
   first, and what is left to do is noted here. */
#ifndef NN_CHANGES_H
#define NN_CHANGES_H

#include <tensor/nn.h>

struct changes {
    tn_list *targets, *values;
    struct deferred *first, *last;
};

/* Its lists belong to the innermost scope, which must last until changes_end, and in which grad mode must be off. */
struct changes changes_begin(void);
/* A copy to make. On a GPU, the value must be on the target's device, or dense and laid out like it. */
void changes_copy(struct changes *changes, tn_tensor *target, tn_tensor *value);
/* Gives `size` zeroed bytes for `settle`; or NULL, with an error. `settle` changes `object`, which is kept alive for
   it, or if an error is pending only releases what `data` holds. It runs in a scope of its own, and must not allocate.
 */
void *changes_defer(struct changes *changes, void *object, void (*settle)(void *object, void *data), size_t size);
/* Makes the copies, unless an error is pending, and then settles the rest in order. */
tn_status changes_end(struct changes *changes);

/* tn_copy_ for each pair. After context_reserve, it allocates nothing. */
void copy_each(tn_list *targets, tn_list *values);

/* ---- Loading state dicts, so that a checkpoint can load several objects as one change ---- */

/* A load_state_dict function that leaves its writes in `changes`. The caller gives it a scope of its own. */
typedef void (*state_stager)(struct changes *changes, void *handle, tn_list *state);
/* The whole function. */
tn_status load_staged(state_stager stage, void *handle, tn_list *state);

/* Each lies in the folder of its kind. */
void module_stage_state(struct changes *changes, void *handle, tn_list *state);
void optimizer_stage_state(struct changes *changes, void *handle, tn_list *state);
void scheduler_stage_state(struct changes *changes, void *handle, tn_list *state);
void average_stage_state(struct changes *changes, void *handle, tn_list *state);
void scaler_stage_state(struct changes *changes, void *handle, tn_list *state);
void loader_stage_state(struct changes *changes, void *handle, tn_list *state);

#endif
