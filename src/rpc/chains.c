/* Futures that follow others. */
#include "rpc/future.h"
#include "rpc/values.h"

#include <inttypes.h>
#include <stdatomic.h>

/* ---- Callbacks ---- */

struct link {
    struct step step;
    struct future *target;
    tn_future_callback callback;
    tn_future_deferred_callback deferred;
    void *data;
    tn_destructor destroy;
    tn_modes modes;
};

static struct step *link_finish(struct link *link, tn_rpc_values *values) {
    struct step *ready = future_settle(link->target, values);
    future_release(link->target);
    free(link);
    return ready;
}

static struct step *pass_on(struct step *step, struct future *done) {
    return link_finish((struct link *)step, future_outcome(done));
}

static struct step *call_back(struct step *step, struct future *done) {
    struct link *link = (struct link *)step;
    tn_set_modes(&link->modes);
    tn_future *handle = future_handle(future_retain(done));
    tn_rpc_values *values = link->callback ? tn_ref(link->callback(handle, link->data)) : NULL;
    tn_future *followed = link->deferred ? tn_ref(link->deferred(handle, link->data)) : NULL;
    destroy_data(link->data, link->destroy);
    struct future *source = link->deferred && !tn_error() ? future_of(followed, "the result of a callback") : NULL;
    if (!source)
        return link_finish(link, values);
    step->run = pass_on;
    return future_chain(source, step);
}

static tn_future *chain(tn_future *handle, struct link plan, const char *caller) {
    if (!plan.callback && !plan.deferred)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: the callback is NULL", caller);
    struct future *source = tn_error() ? NULL : future_of(handle, caller);
    struct link *link = source ? heap_alloc(sizeof *link) : NULL;
    tn_future *target = link ? tn_future_new() : NULL;
    if (!target) {
        free(link);
        destroy_data(plan.data, plan.destroy);
        return NULL;
    }
    *link = plan;
    link->step.run = call_back;
    link->target = future_retain(future_of(target, caller));
    tn_get_modes(&link->modes);
    steps_run(future_chain(source, &link->step));
    return target;
}

tn_future *tn_future_then(tn_future *future, tn_future_callback callback, void *data, tn_destructor destroy) {
    return chain(future, (struct link){.callback = callback, .data = data, .destroy = destroy}, "future_then");
}

tn_future *tn_future_then_deferred(tn_future *future, tn_future_deferred_callback callback, void *data,
                                   tn_destructor destroy) {
    return chain(future, (struct link){.deferred = callback, .data = data, .destroy = destroy}, "future_then_deferred");
}

/* ---- Collecting ---- */

struct collection {
    struct future *target;
    int64_t count;
    atomic_llong missing; /* with one more while the members are being chained */
    struct member {
        struct step step;
        struct collection *collection;
        struct future *done;
    } members[];
};

static struct step *collection_count_down(struct collection *collection) {
    if (atomic_fetch_sub(&collection->missing, 1) > 1)
        return NULL;
    tn_rpc_values *all = tn_rpc_values_new();
    for (int64_t i = 0; i < collection->count; i++) {
        const struct values *values = values_of(future_outcome(collection->members[i].done), "future_collect_all");
        for (int64_t item = 0; item < values->count; item++)
            tn_rpc_values_append(all, values->handles[item]);
        future_release(collection->members[i].done);
    }
    struct step *ready = future_settle(collection->target, all);
    tn_error_clear();
    tn_free(all);
    future_release(collection->target);
    free(collection);
    return ready;
}

static struct step *collect(struct step *step, struct future *done) {
    struct member *member = (struct member *)step;
    member->done = future_retain(done);
    return collection_count_down(member->collection);
}

tn_future *tn_future_collect_all(tn_future *const *futures, int64_t count) {
    const char *caller = "future_collect_all";
    if (count < 0 || (count > 0 && !futures)) {
        tn_error_set(TN_ERROR_ARGUMENT, "%s: cannot take %" PRId64 " futures from %p", caller, count,
                     (const void *)futures);
        return NULL;
    }
    for (int64_t i = 0; i < count && !tn_error(); i++)
        future_of(futures[i], caller);
    struct collection *collection =
        tn_error() ? NULL : heap_alloc(sizeof *collection + (size_t)count * sizeof *collection->members);
    tn_future *target = collection ? tn_future_new() : NULL;
    if (!target) {
        free(collection);
        return NULL;
    }
    collection->target = future_retain(future_of(target, caller));
    collection->count = count;
    atomic_init(&collection->missing, count + 1);
    for (int64_t i = 0; i < count; i++) {
        collection->members[i] = (struct member){.step.run = collect, .collection = collection};
        steps_run(future_chain(future_of(futures[i], caller), &collection->members[i].step));
    }
    steps_run(collection_count_down(collection));
    return target;
}
