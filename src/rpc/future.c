/* Completing futures, and waiting for them. */
#include "rpc/future.h"
#include "core/c_locale.h"
#include "rpc/values.h"
#include "rpc/worker.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <string.h>

struct outcome {
    tn_status code;
    char *message;         /* NULL if there was no memory for it */
    tn_rpc_values *values; /* kept */
};

struct future {
    atomic_int references;
    pthread_mutex_t lock;
    pthread_cond_t completed;
    atomic_bool done; /* after which the outcome never changes */
    struct outcome outcome;
    struct step *first, **end;
};

struct future *future_new(void) {
    struct future *future = heap_zeroed(1, sizeof *future);
    if (!future)
        return NULL;
    atomic_init(&future->references, 1);
    pthread_mutex_init(&future->lock, NULL);
    condition_init(&future->completed);
    future->end = &future->first;
    return future;
}

struct future *future_retain(struct future *future) {
    atomic_fetch_add(&future->references, 1);
    return future;
}

void future_release(struct future *future) {
    if (!future || atomic_fetch_sub(&future->references, 1) > 1)
        return;
    if (future->first) {
        /* The steps take references of their own, and the last of those comes back here. */
        steps_run(future_fail(future, TN_ERROR_STATE, "future: it was freed before it was completed"));
        return;
    }
    tn_free(future->outcome.values);
    free(future->outcome.message);
    pthread_cond_destroy(&future->completed);
    pthread_mutex_destroy(&future->lock);
    free(future);
}

static void release_data(void *future) {
    future_release(future);
}

static const tn_object_type future_type = {sizeof future_type, "a future", release_data};

tn_future *future_handle(struct future *future) {
    return future ? tn_object_new(&future_type, future) : NULL;
}

struct future *future_of(tn_future *future, const char *caller) {
    return tn_object_data(future, &future_type, caller);
}

/* ---- Completing ---- */

/* Takes over the outcome. Gives false if the future has one already. */
static bool complete(struct future *future, struct outcome outcome, struct step **ready) {
    pthread_mutex_lock(&future->lock);
    bool first = !future->done;
    *ready = future->first;
    future->first = NULL;
    if (first) {
        future->outcome = outcome;
        future->done = true;
    }
    pthread_mutex_unlock(&future->lock);
    pthread_cond_broadcast(&future->completed);
    for (struct step *step = *ready; step; step = step->next)
        step->source = future_retain(future);
    if (!first) {
        tn_free(outcome.values);
        free(outcome.message);
    }
    return first;
}

static struct outcome failure(tn_status code, const char *message) {
    return (struct outcome){code, strndup(message, TN_ERROR_MESSAGE_SIZE), NULL};
}

static struct outcome present_outcome(tn_rpc_values *values, const char *caller) {
    tn_rpc_values *kept = NULL;
    if (!tn_error() && values_of(values, caller))
        kept = tn_keep(values ? tn_ref(values) : tn_rpc_values_new());
    return kept ? (struct outcome){.values = kept} : failure(tn_error_code(), tn_error());
}

struct step *future_settle(struct future *future, tn_rpc_values *values) {
    struct step *ready;
    complete(future, present_outcome(values, "the result of a future"), &ready);
    return ready;
}

struct step *future_fail(struct future *future, tn_status code, const char *format, ...) {
    char message[TN_ERROR_MESSAGE_SIZE];
    va_list values;
    va_start(values, format);
    c_locale_format(message, sizeof message, format, values);
    va_end(values);
    struct step *ready;
    complete(future, failure(code, message), &ready);
    return ready;
}

static tn_status set_outcome(struct future *future, struct outcome outcome, const char *caller) {
    struct step *ready;
    if (!complete(future, outcome, &ready))
        tn_error_set(TN_ERROR_STATE, "%s: the future is complete already", caller);
    steps_run(ready);
    return tn_error_code();
}

tn_future *tn_future_new(void) {
    return future_handle(future_new());
}

tn_status tn_future_set_result(tn_future *handle, tn_rpc_values *result) {
    const char *caller = "future_set_result";
    struct future *future = future_of(handle, caller);
    return future ? set_outcome(future, present_outcome(result, caller), caller) : tn_error_code();
}

tn_status tn_future_set_error(tn_future *handle, tn_status code, const char *message) {
    const char *caller = "future_set_error";
    struct future *future = future_of(handle, caller);
    if (future && (code == TN_OK || !message))
        return tn_error_set(TN_ERROR_ARGUMENT, "%s: an error needs a code and a message", caller);
    return future ? set_outcome(future, failure(code, message), caller) : tn_error_code();
}

/* ---- Reading ---- */

tn_status future_failure(struct future *future) {
    return future->done ? future->outcome.code : TN_OK;
}

tn_rpc_values *future_outcome(struct future *future) {
    const struct outcome *outcome = &future->outcome;
    if (outcome->code)
        tn_error_set(outcome->code, "%s",
                     outcome->message ? outcome->message : "future: there was no memory for its error's text");
    return outcome->values;
}

bool tn_future_done(tn_future *handle) {
    struct future *future = future_of(handle, "future_done");
    return future && future->done;
}

static void await_completion(struct future *future, double deadline) {
    pool_begin_wait();
    pthread_mutex_lock(&future->lock);
    for (bool in_time = true; in_time && !future->done;)
        in_time = condition_wait(&future->completed, &future->lock, deadline);
    pthread_mutex_unlock(&future->lock);
    pool_end_wait();
}

tn_rpc_values *tn_future_wait_for(tn_future *handle, double timeout) {
    struct future *future = tn_error() ? NULL : future_of(handle, "future_wait");
    if (!(timeout >= 0))
        tn_error_set(TN_ERROR_ARGUMENT, "future_wait: the timeout cannot be %g", timeout);
    if (!future || tn_error())
        return NULL;
    if (!future->done)
        await_completion(future, monotonic_seconds() + timeout);
    if (future->done)
        return tn_ref(future_outcome(future));
    tn_error_set(TN_ERROR_TIMEOUT, "future_wait: the values did not come within %g s", timeout);
    return NULL;
}

tn_rpc_values *tn_future_wait(tn_future *future) {
    return tn_future_wait_for(future, INFINITY);
}

/* ---- Steps ---- */

struct step *future_chain(struct future *future, struct step *step) {
    step->next = NULL;
    pthread_mutex_lock(&future->lock);
    bool ready = future->done;
    if (ready) {
        step->source = future_retain(future);
    } else {
        *future->end = step;
        future->end = &step->next;
    }
    pthread_mutex_unlock(&future->lock);
    return ready ? step : NULL;
}

static struct step *join_steps(struct step *first, struct step *then) {
    struct step **end = &first;
    while (*end)
        end = &(*end)->next;
    *end = then;
    return first;
}

void steps_run(struct step *steps) {
    if (!steps)
        return;
    tn_saved_error earlier;
    tn_error_take(&earlier);
    while (steps) {
        struct step *later = steps->next;
        struct future *source = steps->source;
        tn_scope scope = tn_scope_begin();
        steps = join_steps(steps->run(steps, source), later);
        tn_scope_end(scope);
        tn_error_clear();
        future_release(source);
    }
    tn_error_restore(&earlier);
}
