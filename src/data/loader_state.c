/* A loader's state dict: seven int64 numbers. */
#include "core/handle.h"
#include "data/loader.h"
#include "data/support.h"
#include "nn/changes.h"
#include "nn/state.h"

#include <inttypes.h>
#include <tensor/core.h>
#include <tensor/creation.h>
#include <tensor/list.h>

/* Raise it if the entries change their meaning, or if a seed comes to give other batches. */
enum { FORMAT_VERSION = 1 };

/* Those from DATASET_LENGTH on only serve to check that a position means the same to the loader that reads it. */
enum entry { VERSION, SEED, EPOCH, POSITION, DATASET_LENGTH, BATCH_SIZE, EPOCH_LENGTH, ENTRY_COUNT };

static const char *const entry_names[ENTRY_COUNT] = {
    "version", "seed", "epoch", "position", "dataset_length", "batch_size", "epoch_length",
};

static void describe(const struct recipe *recipe, const struct epoch *epoch, int64_t position, int64_t *values) {
    values[VERSION] = FORMAT_VERSION;
    values[SEED] = epoch->seed;
    values[EPOCH] = epoch->number;
    values[POSITION] = position;
    values[DATASET_LENGTH] = recipe->dataset->length;
    values[BATCH_SIZE] = recipe->batch_size;
    values[EPOCH_LENGTH] = position > 0 ? epoch->length : 0;
}

tn_list *tn_loader_state_dict(tn_loader *handle) {
    struct loader *loader = handle_use(handle, KIND_LOADER, "loader_state_dict");
    if (!loader)
        return NULL;
    int64_t values[ENTRY_COUNT];
    describe(&loader->recipe, &loader->epoch, loader->position, values);
    tn_scope scope = tn_scope_begin();
    tn_list *state = tn_list_new();
    for (int i = 0; i < ENTRY_COUNT; i++)
        tn_list_append_named(state, entry_names[i], tn_from_data(&values[i], TN_NO_DIMS, TN_INT64, tn_cpu()));
    return tn_scope_end_with(scope, tn_error() ? NULL : state);
}

static bool read_state(tn_loader *loader, tn_list *state, int64_t *values, const char *caller) {
    tn_scope scope = tn_scope_begin();
    bool fits = handle_use(state, KIND_LIST, caller) && state_fits(tn_loader_state_dict(loader), state, caller);
    for (int i = 0; fits && i < ENTRY_COUNT; i++) {
        tn_tensor *tensor = tn_list_find(state, entry_names[i]);
        if (tn_tensor_dtype(tensor) != TN_INT64)
            tn_error_set(TN_ERROR_DTYPE, "%s: \"%s\" must be int64, but is %s", caller, entry_names[i],
                         tn_dtype_name(tn_tensor_dtype(tensor)));
        values[i] = tn_item_int(tensor);
    }
    if (fits && values[VERSION] != FORMAT_VERSION)
        tn_error_set(TN_ERROR_UNSUPPORTED, "%s: the state is of version %" PRId64 ", but this release reads %d", caller,
                     values[VERSION], FORMAT_VERSION);
    tn_scope_end(scope);
    return fits && !tn_error();
}

static void check_same_batches(const struct recipe *recipe, struct epoch *epoch, const int64_t *saved,
                               const char *caller) {
    if (!epoch_plan(epoch, recipe)) {
        prefix_error("%s", caller);
        return;
    }
    int64_t ours[ENTRY_COUNT];
    describe(recipe, epoch, saved[POSITION], ours);
    for (int i = DATASET_LENGTH; i < ENTRY_COUNT; i++)
        if (saved[i] != ours[i])
            tn_error_set(TN_ERROR_ARGUMENT,
                         "%s: saved in mid-epoch with a \"%s\" of %" PRId64 ", but this loader's is %" PRId64, caller,
                         entry_names[i], saved[i], ours[i]);
}

struct place {
    struct epoch epoch;
    int64_t position;
};

static void settle(void *loader, void *data) {
    struct place *place = data;
    if (pending_error())
        epoch_release(&place->epoch);
    else
        loader_move(loader, place->epoch, place->position);
}

void loader_stage_state(struct changes *changes, void *handle, tn_list *state) {
    const char *caller = "loader_load_state_dict";
    struct loader *loader = handle_use(handle, KIND_LOADER, caller);
    int64_t saved[ENTRY_COUNT];
    if (!loader || !read_state(handle, state, saved, caller))
        return;
    struct place *place = changes_defer(changes, loader, settle, sizeof *place);
    if (!place)
        return;
    *place = (struct place){{.seed = saved[SEED], .number = saved[EPOCH]}, saved[POSITION]};
    if (loader_check_place(loader, &place->epoch, 0, caller) && place->position > 0)
        check_same_batches(&loader->recipe, &place->epoch, saved, caller);
    loader_check_place(loader, &place->epoch, place->position, caller);
}

tn_status tn_loader_load_state_dict(tn_loader *loader, tn_list *state) {
    return load_staged(loader_stage_state, loader, state);
}
