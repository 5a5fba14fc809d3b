/* The functions that a worker has, and running them for others. */
#include "rpc/message.h"
#include "rpc/rref.h"
#include "rpc/values.h"

#include <inttypes.h>
#include <search.h>
#include <string.h>

/* ---- The registry ---- */

/* It starts with its name, so that a name serves as a key. */
struct function {
    char name[NAME_ROOM];
    tn_rpc_function immediate;
    tn_rpc_deferred_function deferred;
    void *data;
    tn_destructor destroy;
};

static int compare_names(const void *a, const void *b) {
    return strcmp(a, b);
}

static bool begins_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static void function_free(void *data) {
    struct function *function = data;
    destroy_data(function->data, function->destroy);
    free(function);
}

void functions_destroy(struct worker *worker) {
    worker_lock(worker);
    void *all = worker->functions;
    worker->functions = NULL;
    worker_unlock(worker);
    tdestroy(all, function_free);
}

static bool function_add(struct worker *worker, struct function *function) {
    worker_lock(worker);
    bool stopped = worker->phase == PHASE_STOPPED;
    struct function **node = stopped ? NULL : tsearch(function, &worker->functions, compare_names);
    bool added = node && *node == function;
    worker_unlock(worker);
    if (stopped)
        worker_refuse_phase(worker, "rpc_register");
    else if (!node)
        tn_error_set(TN_ERROR_MEMORY, "rpc_register: out of memory");
    else if (!added)
        tn_error_set(TN_ERROR_ARGUMENT, "rpc_register: a function is named \"%s\" already", function->name);
    return added;
}

static tn_status register_function(tn_rpc *rpc, const char *name, bool builtin, struct function plan) {
    struct worker *worker = tn_error() ? NULL : worker_of(rpc, "rpc_register");
    if (!name || !*name || strlen(name) > TN_RPC_MAX_NAME_BYTES)
        tn_error_set(TN_ERROR_ARGUMENT, "rpc_register: a function needs a name, of at most %d bytes",
                     TN_RPC_MAX_NAME_BYTES);
    else if (!builtin && begins_with(name, "tensor."))
        tn_error_set(TN_ERROR_ARGUMENT, "rpc_register: names such as \"%s\" are the library's own", name);
    else if (!plan.immediate && !plan.deferred)
        tn_error_set(TN_ERROR_ARGUMENT, "rpc_register: the function \"%s\" is NULL", name);
    else
        snprintf(plan.name, sizeof plan.name, "%s", name);
    struct function *function = worker && !tn_error() ? heap_alloc(sizeof plan) : NULL;
    if (!function || !function_add(worker, memcpy(function, &plan, sizeof plan))) {
        free(function);
        destroy_data(plan.data, plan.destroy);
    }
    return tn_error_code();
}

tn_status rpc_register_builtin(tn_rpc *rpc, const char *name, tn_rpc_function function,
                               tn_rpc_deferred_function deferred, void *data, tn_destructor destroy) {
    return register_function(rpc, name, true, (struct function){"", function, deferred, data, destroy});
}

tn_status tn_rpc_register(tn_rpc *rpc, const char *name, tn_rpc_function function, void *data, tn_destructor destroy) {
    return register_function(rpc, name, false, (struct function){"", function, NULL, data, destroy});
}

tn_status tn_rpc_register_deferred(tn_rpc *rpc, const char *name, tn_rpc_deferred_function function, void *data,
                                   tn_destructor destroy) {
    return register_function(rpc, name, false, (struct function){"", NULL, function, data, destroy});
}

/* ---- Answering ---- */

/* What a worker owes to a caller. */
struct debt {
    struct step step;
    struct worker *worker; /* counted */
    struct wire_header request;
    char function[NAME_ROOM];
    tn_rref *keep;   /* kept; or NULL */
    tn_list *events; /* the same */
};

static struct debt debt_of(struct message *message) {
    struct debt debt = {.worker = worker_retain(message->worker), .request = message->reader.header};
    snprintf(debt.function, sizeof debt.function, "%s", message->reader.text);
    if (debt.request.flags & WIRE_KEEP)
        debt.keep = tn_keep(message_take_annex(message));
    return debt;
}

/* An error that has come through many calls goes on as it is once it has no more room, since its cause is at its end.
 */
static void say_where_it_failed(const struct debt *debt) {
    if (!tn_error())
        return;
    tn_saved_error error, placed = {.code = tn_error_code()};
    tn_error_take(&error);
    int start = snprintf(placed.message, sizeof placed.message, "rpc: \"%s\" failed on %s: ", debt->function,
                         debt->worker->card.name);
    size_t room = sizeof placed.message - (size_t)start - 1;
    strncat(placed.message, error.message, room);
    tn_error_restore(strlen(error.message) > room && begins_with(error.message, "rpc: ") ? &error : &placed);
}

/* With the pending error, which it clears, or else with the results. If they cannot go, that is the new error. */
static void send_answer(const struct debt *debt, tn_rpc_values *results) {
    tn_saved_error error;
    tn_error_take(&error);
    struct wire_header header = header_of(debt->worker, WIRE_ANSWER, debt->request.id);
    header.code = error.code;
    header.flags = debt->events ? WIRE_PROFILE : 0;
    header.tag = debt->request.tag;
    struct parcel *parcel = parcel_pack(debt->worker, debt->request.sender, header, error.message, debt->events,
                                        error.code ? NULL : results);
    if (parcel)
        parcel_send(parcel);
}

static void debt_pay(struct debt *debt, tn_rpc_values *results) {
    if (worker_enter(debt->worker)) {
        values_of(results, "the function's result");
        if (!begins_with(debt->function, RREF_FUNCTIONS))
            say_where_it_failed(debt);
        if (debt->keep)
            rref_fulfil(rref_of(debt->keep, "rpc"), results);
        send_answer(debt, debt->keep ? NULL : results);
        say_where_it_failed(debt);
        if (tn_error())
            send_answer(debt, NULL);
        worker_leave(debt->worker);
    }
    tn_free(debt->keep);
    tn_free(debt->events);
    worker_release(debt->worker);
}

static struct step *pay_later(struct step *step, struct future *done) {
    struct debt *debt = (struct debt *)step;
    tn_set_modes(&(tn_modes){0});
    tn_set_mode_tag(debt->request.tag);
    debt->worker->deferred_calls--;
    debt_pay(debt, future_outcome(done));
    free(debt);
    return NULL;
}

/* Takes over the debt, unless there is an error. */
static bool pay_when_done(const struct debt *debt, tn_future *promise) {
    struct future *future = tn_error() ? NULL : future_of(promise, "the function's result");
    struct debt *kept = future ? heap_alloc(sizeof *kept) : NULL;
    if (!kept)
        return false;
    *kept = *debt;
    kept->step.run = pay_later;
    kept->worker->deferred_calls++;
    steps_run(future_chain(future, &kept->step));
    return true;
}

/* ---- Running ---- */

/* Gives values or a future. */
static void *run_function(const struct function *function, struct debt *debt, tn_rpc_values *args) {
    struct worker *worker = debt->worker;
    tn_profiler *profiler = debt->request.flags & WIRE_PROFILE ? profile_begin(worker, debt->request.sender) : NULL;
    tn_scope scope = tn_scope_begin();
    tn_record_function(function->name);
    void *result = function->immediate ? (void *)function->immediate(worker->self, args, function->data)
                                       : (void *)function->deferred(worker->self, args, function->data);
    result = tn_scope_end_with(scope, result);
    debt->events = profiler ? profile_end(worker, profiler) : NULL;
    return result;
}

static void run_request(struct task *task) {
    struct message *message = (struct message *)task;
    struct worker *worker = message->worker;
    worker_lock(worker);
    worker->queued_calls--;
    worker->queued_bytes -= message->bytes;
    const struct function *function =
        *(struct function **)tfind(message->reader.text, &worker->functions, compare_names);
    worker_unlock(worker);
    if (worker->phase == PHASE_STOPPED) {
        message_free(message);
        return;
    }
    tn_set_mode_tag(message->reader.header.tag);
    struct debt debt = debt_of(message);
    tn_rpc_values *args = message_take_values(message, true);
    message_free(message);
    void *result = args ? run_function(function, &debt, args) : NULL;
    if (function->immediate)
        debt_pay(&debt, result);
    else if (!pay_when_done(&debt, result))
        debt_pay(&debt, NULL);
}

/* A refusal is answered by the receiver, as the pool may be what is full. */
static void refuse(struct message *message, tn_status code, const char *reason) {
    message->worker->refused_calls++;
    struct debt debt = debt_of(message);
    /* With the error pending, no tensor is made only to be dropped. */
    tn_error_set(code, "%s", reason);
    message_take_values(message, false);
    message_free(message);
    debt_pay(&debt, NULL);
}

void serve_request(struct worker *worker, struct message *message) {
    char full[128] = "";
    message->task.run = run_request;
    worker_lock(worker);
    struct function *const *known = tfind(message->reader.text, &worker->functions, compare_names);
    if (worker->queued_calls >= worker->options.max_queued_calls ||
        worker->queued_bytes >= worker->options.max_queued_bytes) {
        snprintf(full, sizeof full, "its queue is full, with %" PRId64 " calls of %" PRId64 " bytes",
                 worker->queued_calls, worker->queued_bytes);
    } else if (known && (*known)->deferred && worker->deferred_calls >= worker->options.max_queued_calls) {
        snprintf(full, sizeof full, "it has %lld deferred calls yet to answer", (long long)worker->deferred_calls);
    } else if (known) {
        worker->queued_calls++;
        worker->queued_bytes += message->bytes;
        pool_post(worker, &message->task, false);
    }
    worker_unlock(worker);
    if (!known)
        refuse(message, TN_ERROR_NOT_FOUND, "it has no function of that name");
    else if (*full)
        refuse(message, TN_ERROR_STATE, full);
}
