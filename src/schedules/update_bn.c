/* Measuring the statistics of batch-norm layers anew. */
#include "core/handle.h"
#include "core/heap.h"

#include <math.h>
#include <tensor/autograd.h>
#include <tensor/averaging.h>
#include <tensor/core.h>
#include <tensor/creation.h>
#include <tensor/layers.h>
#include <tensor/list.h>
#include <tensor/scope.h>

/* A module as it was found. */
struct note {
    struct object *module;
    bool training;
    double momentum; /* for a batch-norm layer */
};

struct survey {
    struct note *notes; /* parents first */
    int64_t count, capacity;
    tn_list *statistics;
};

static void take_note(tn_module *module, const char *path, void *data) {
    (void)path;
    struct survey *survey = data;
    struct note *notes = heap_reserve(survey->notes, &survey->capacity, survey->count + 1, sizeof *notes);
    if (!notes)
        return;
    survey->notes = notes;
    bool is_norm = tn_nn_is_batch_norm(module);
    notes[survey->count++] =
        (struct note){object_retain(handle_get(module, KIND_MODULE, "update_bn")), tn_module_is_training(module),
                      is_norm ? tn_nn_batch_norm_get_momentum(module) : NAN};
    if (is_norm)
        tn_list_extend(survey->statistics, tn_module_own_buffers(module));
}

static void start_afresh(tn_module *module, const char *path, void *data) {
    (void)path;
    (void)data;
    if (tn_nn_is_batch_norm(module)) {
        tn_nn_batch_norm_reset_running_stats(module);
        tn_nn_batch_norm_set_momentum(module, NAN);
    }
}

/* `old_statistics` is only used after a failure. */
static void put_back(const struct survey *survey, tn_list *old_statistics) {
    tn_saved_error failure;
    tn_error_take(&failure);
    for (int64_t i = 0; i < survey->count; i++) {
        tn_module *module = handle_share(survey->notes[i].module);
        if (tn_module_is_training(module) != survey->notes[i].training)
            tn_module_train(module, survey->notes[i].training);
        if (tn_nn_is_batch_norm(module))
            tn_nn_batch_norm_set_momentum(module, survey->notes[i].momentum);
    }
    for (int64_t i = 0; failure.code && i < tn_list_size(old_statistics); i++)
        tn_copy_(tn_list_get(survey->statistics, i), tn_list_get(old_statistics, i));
    tn_error_restore(&failure);
}

/* `device` may be NULL; otherwise it gets that of the statistics before `run` is called. */
static tn_status update(tn_module *model, tn_model_runner run, void *data, tn_device *device) {
    tn_scope scope = tn_scope_begin();
    tn_no_grad();
    struct survey survey = {.statistics = tn_list_new()};
    tn_module_visit(model, take_note, &survey);
    tn_list *old_statistics = tn_list_clone(survey.statistics);
    if (old_statistics && tn_list_size(old_statistics) > 0) {
        if (device)
            *device = tn_tensor_device(tn_list_get(old_statistics, 0));
        tn_module_visit(model, start_afresh, NULL);
        tn_scope inner = tn_scope_begin();
        if (!tn_module_train(model, true))
            run(model, data);
        tn_scope_end(inner);
        put_back(&survey, old_statistics);
    }
    for (int64_t i = 0; i < survey.count; i++)
        object_release(survey.notes[i].module);
    free(survey.notes);
    tn_scope_end(scope);
    return pending_error();
}

tn_status tn_update_bn_with(tn_module *model, tn_model_runner run, void *data) {
    if (!run)
        tn_error_set(TN_ERROR_ARGUMENT, "update_bn_with: `run` is NULL");
    if (!run || !handle_use(model, KIND_MODULE, "update_bn_with"))
        return pending_error();
    return update(model, run, data, NULL);
}

struct feed {
    tn_loader *loader;
    tn_device device;
};

static void run_epoch(tn_module *model, void *data) {
    const struct feed *feed = data;
    if (tn_loader_position(feed->loader) > 0)
        tn_loader_seek(feed->loader, tn_loader_epoch(feed->loader), 0);
    if (tn_loader_batch_count(feed->loader) == 0)
        tn_error_set(TN_ERROR_ARGUMENT, "update_bn: the loader has no batches");
    for (tn_list *batch; (batch = tn_loader_next(feed->loader)); tn_free(batch)) {
        tn_scope scope = tn_scope_begin();
        tn_module_forward(model, TN_LIST(tn_to_device(tn_list_get(batch, 0), feed->device)));
        tn_scope_end(scope);
    }
}

tn_status tn_update_bn(tn_loader *loader, tn_module *model) {
    if (!handle_use(loader, KIND_LOADER, "update_bn") || !handle_use(model, KIND_MODULE, "update_bn"))
        return pending_error();
    struct feed feed = {.loader = loader};
    return update(model, run_epoch, &feed, &feed.device);
}
