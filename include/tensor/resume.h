/* Saving a training run to one file, and resuming it.

       tn_training_state run = tn_training_state_defaults();
       run.model = model;
       run.optimizer = optimizer;
       run.loader = loader;
       if (access(path, F_OK) == 0)
           tn_load_training_state(&run, path);
       while (run.step < steps && !tn_error()) {
           train_step();
           if (++run.step % 1000 == 0)
               tn_save_training_state(&run, path);
       }

   With the same build, device and thread count, a resumed run gives the same bits as an unbroken one. Gradients and
   modes, such as a module's training mode, are not saved, so save between steps. The file is safetensors, and every
   later release opens it; docs/checkpoints.md has the format. */
#ifndef TENSOR_RESUME_H
#define TENSOR_RESUME_H

#include <tensor/amp.h>
#include <tensor/averaging.h>
#include <tensor/data.h>
#include <tensor/nn.h>
#include <tensor/scheduler.h>

/* One more object to save, such as a second model or optimizer. */
typedef struct tn_training_part {
    /* Letters, digits and underscores, at most 64. It is unique, and is neither "random" nor a member's name below. */
    const char *name;
    /* A module, optimizer, scheduler, scaler, loader, weight average, generator, or list like `extra`. */
    void *object;
} tn_training_part;

/* The objects of a run. They are borrowed, and any may be NULL, which is the default. The state of the default
   generator, which serves the CPU and every GPU, is always included. */
typedef struct tn_training_state {
    size_t size;
    int64_t step; /* 0; yours to count with: a save writes it, and a load sets it */
    tn_module *model;
    tn_optimizer *optimizer;
    tn_scheduler *scheduler;
    tn_scaler *scaler;
    tn_loader *loader;
    tn_average *average;
    /* Your own tensors, with distinct names. A load copies into them, so their shapes must be the saved ones. */
    tn_list *extra;
    const tn_training_part *others;
    int64_t other_count; /* at most 1024 */
} tn_training_state;

TN_API void tn_training_state_init(tn_training_state *state, size_t size);
static inline tn_training_state tn_training_state_defaults(void) {
    tn_training_state state;
    tn_training_state_init(&state, sizeof state);
    return state;
}

/* Replaces the file atomically: whenever the process is killed, and if the save fails, `path` holds either the whole
   old checkpoint or the whole new one. It waits for the device. */
TN_API tn_status tn_save_training_state(const tn_training_state *state, const char *path);

/* Loads into objects that were made as the saved ones were, on any device. The file must hold each that `state` names,
   and may hold more. A file that is damaged, of a later format, or made for other objects is an error that names it and
   the fault; then no object, nor `step`, nor the random state has changed. */
TN_API tn_status tn_load_training_state(tn_training_state *state, const char *path);

/* ---- Changing parts on their way to or from the file, as to rename entries or to divide them among processes ---- */

/* Returns the entries to use in place of a part's state dict, or NULL to keep them. It must not write to their tensors.
   `kind` is as in the file, such as "module". It runs in a scope of its own, and fails by recording an error. Parts
   come in the same order each time, with those of the kind "tensors" first. */
typedef tn_list *(*tn_part_converter)(const tn_training_part *part, const char *kind, tn_list *entries, void *data);

/* With a NULL path, it only calls the converter. */
TN_API tn_status tn_save_training_state_with(const tn_training_state *state, const char *path,
                                             tn_part_converter convert, void *data);
/* Each part is checked against its checksum and then converted, all before any object changes. */
TN_API tn_status tn_load_training_state_with(tn_training_state *state, const char *path, tn_part_converter convert,
                                             void *data);

#endif
