/* Works: calls that a back end has started. */
#include "distributed/group/group.h"

#include <unistd.h>

static void write_results(const struct work *work) {
    if (!work->target)
        return;
    tn_copy_(work->target, tn_view(work->call.output, tn_shape(work->target)));
    if (work->call.device.type == TN_DEVICE_CUDA)
        tn_record_stream(work->call.output, tn_current_stream(work->call.device));
}

void work_finish(struct work *work) {
    tn_scope scope = tn_scope_begin();
    tn_no_grad();
    if (work->pending) {
        const struct engine *engine = work->engine;
        tn_saved_error outer, failure;
        tn_error_take(&outer);
        tn_status status = engine->backend->wait(engine->state, work->pending);
        if (status != TN_OK)
            tn_error_set(status, "%s: the back end \"%s\" failed", work->call.name, engine->backend->name);
        tn_error_take(&failure);
        engine->backend->release(engine->state, work->pending);
        work->pending = NULL;
        tn_error_restore(&failure);
        tn_error_restore(&outer);
    }
    write_results(work);
    tn_scope_end(scope);
    group_abort_on_error(work->group);
    tn_free(work->call.input);
    tn_free(work->call.output);
    tn_free(work->target);
    free((void *)work->call.input_counts);
    free((void *)work->call.output_counts);
}

static bool has_ended(const struct work *work) {
    if (!work->pending)
        return true;
    tn_saved_error outer;
    tn_error_take(&outer);
    tn_scope scope = tn_scope_begin();
    tn_no_grad();
    bool ended = work->engine->backend->is_completed(work->engine->state, work->pending);
    tn_scope_end(scope);
    tn_error_restore(&outer);
    return ended;
}

/* ---- Orphans. A back end may still use their tensors, so the group holds on to them. ---- */

static void orphan_keep(struct work *work) {
    struct group *group = work->group;
    pthread_mutex_lock(&group->lock);
    work->next_orphan = group->orphans;
    group->orphans = work;
    pthread_mutex_unlock(&group->lock);
}

static void orphan_collect(struct work *work, bool wait) {
    tn_saved_error outer;
    tn_error_take(&outer);
    if (wait || has_ended(work)) {
        work_finish(work);
        free(work);
    } else {
        orphan_keep(work);
    }
    tn_error_clear();
    tn_error_restore(&outer);
}

void orphans_collect(struct group *group, bool all) {
    pthread_mutex_lock(&group->lock);
    struct work *work = group->orphans;
    group->orphans = NULL;
    pthread_mutex_unlock(&group->lock);
    for (struct work *next; work; work = next) {
        next = work->next_orphan;
        orphan_collect(work, all);
    }
}

/* ---- Handles ---- */

static void work_destroy(void *data) {
    struct work *work = data;
    tn_process_group *group = work->group_handle;
    if (!group) {
        tn_free(work->done);
        free(work);
    } else if (work->group->process == getpid()) {
        tn_free(work->target);
        work->target = NULL;
        orphan_collect(work, false);
        tn_free(group);
    }
}

static const tn_object_type work_type = {sizeof(tn_object_type), "a work", work_destroy};

tn_work *work_publish(struct work *work, tn_process_group *group) {
    work->group_handle = tn_error() ? NULL : tn_keep(tn_ref(group));
    if (work->group_handle)
        return tn_object_new(&work_type, work);
    group_abort_on_error(work->group);
    work_finish(work);
    free(work);
    return NULL;
}

static struct work *work_get(tn_work *handle, const char *caller) {
    struct work *work = tn_object_data(handle, &work_type, caller);
    return work && (!work->group_handle || group_get(work->group_handle, caller)) ? work : NULL;
}

static void wait_first(struct work *work) {
    tn_device device = work->target ? tn_tensor_device(work->target) : work->call.device;
    work_finish(work);
    if (device.type == TN_DEVICE_CUDA) {
        work->done = tn_keep(tn_event_new(device, false));
        tn_event_record(work->done, NULL);
    }
    tn_error_take(&work->failure);
    tn_free(work->group_handle);
    work->group_handle = NULL;
}

tn_status tn_work_wait(tn_work *handle) {
    struct work *work = work_get(handle, "work_wait");
    if (!work)
        return tn_error_code();
    tn_saved_error outer;
    tn_error_take(&outer);
    if (work->group_handle) {
        wait_first(work);
    } else if (work->done && work->call.device.type == TN_DEVICE_CUDA) {
        tn_stream *stream = tn_current_stream(work->call.device);
        tn_stream_wait_event(stream, work->done);
        tn_free(stream);
    } else if (work->done) {
        tn_event_synchronize(work->done);
    }
    tn_error_restore(&work->failure);
    tn_error_restore(&outer);
    return tn_error_code();
}

bool tn_work_is_completed(tn_work *handle) {
    const struct work *work = work_get(handle, "work_is_completed");
    return work && (work->done ? tn_event_query(work->done) : has_ended(work));
}
