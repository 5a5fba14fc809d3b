/* The autograd contexts that a worker has a part in, and how their ends spread.

   A worker joins a context when a call in it arrives, and passes its end on to those that it called. That news can
   overtake a call, which must not then bring the context back. So the news is a census of all the contexts that their
   maker has begun and not ended, and each worker keeps the latest census of every maker. */
#include "rpc/autograd/context.h"

/* A census is a vector of these, and then the ids of the open contexts. */
enum { CENSUS_MAKER, CENSUS_TIME, CENSUS_HEADER };

struct registry {
    tn_rpc *rpc;
    _Atomic int64_t clock; /* ids and the times of censuses are drawn from it */
    pthread_mutex_t lock;
    void **contexts; /* handles */
    int64_t count, capacity;
    tn_tensor *censuses[TN_RPC_MAX_WORKERS];
};

static const char registry_key;

static struct registry *registry_of(tn_rpc *rpc, const char *caller) {
    return tn_error() ? NULL : rpc_attachment(rpc, &registry_key, caller);
}

static int maker_of(int64_t id) {
    return (int)(id % TN_RPC_MAX_WORKERS);
}

static int64_t draw_id(struct registry *registry) {
    return ++registry->clock * TN_RPC_MAX_WORKERS + tn_rpc_rank(registry->rpc);
}

int64_t unique_id(tn_rpc *rpc) {
    struct registry *registry = registry_of(rpc, "rpc_backward");
    return registry ? draw_id(registry) : -1;
}

/* ---- A worker's part of a context ---- */

static void context_destroy(void *data) {
    struct context *context = data;
    tn_free(context->pass);
    records_free(context);
    tn_free(context->gradients);
    tn_free(context->rpc);
    pthread_mutex_destroy(&context->lock);
    pthread_mutex_destroy(&context->pass_lock);
    free(context->called);
    free(context);
}

static const tn_object_type context_type = {sizeof context_type, "a part of an autograd context", context_destroy};

static struct context *context_of(void *handle) {
    return tn_object_data(handle, &context_type, "rpc_autograd");
}

/* The next two need the registry's lock, and give a handle that the registry owns, or NULL. */
static void *registry_find(const struct registry *registry, int64_t id) {
    for (int64_t i = 0; i < registry->count; i++)
        if (context_of(registry->contexts[i])->id == id)
            return registry->contexts[i];
    return NULL;
}

static void *registry_add(struct registry *registry, int64_t id) {
    static _Atomic int64_t serials;
    void **contexts = heap_reserve(registry->contexts, &registry->capacity, registry->count + 1, sizeof *contexts);
    if (!contexts)
        return NULL;
    registry->contexts = contexts;
    struct context *context = heap_alloc(sizeof *context);
    if (!context)
        return NULL;
    *context = (struct context){.id = id,
                                .serial = ++serials,
                                .rpc = tn_keep(tn_ref(registry->rpc)),
                                .gradients = tn_keep(tn_grad_table_new()),
                                .called = heap_zeroed((size_t)tn_rpc_world_size(registry->rpc), sizeof(bool))};
    pthread_mutex_init(&context->lock, NULL);
    pthread_mutex_init(&context->pass_lock, NULL);
    void *handle = tn_keep(tn_object_new(&context_type, context));
    if (handle)
        contexts[registry->count++] = handle;
    return handle;
}

static bool census_says_ended(tn_tensor *census, int64_t id) {
    const int64_t *numbers = census ? tn_data_ptr(census) : NULL;
    if (!numbers || numbers[CENSUS_MAKER] != maker_of(id) || id > numbers[CENSUS_TIME])
        return false;
    for (int64_t i = CENSUS_HEADER; i < tn_numel(census); i++)
        if (numbers[i] == id)
            return false;
    return true;
}

struct context *context_find(tn_rpc *rpc, int64_t id, bool join, const char *caller) {
    struct registry *registry = registry_of(rpc, caller);
    if (!registry || id <= 0)
        return NULL;
    pthread_mutex_lock(&registry->lock);
    void *handle = registry_find(registry, id);
    if (!handle && join && maker_of(id) != tn_rpc_rank(rpc) && !census_says_ended(registry->censuses[maker_of(id)], id))
        handle = registry_add(registry, id);
    handle = tn_ref(handle);
    pthread_mutex_unlock(&registry->lock);
    return handle ? context_of(handle) : NULL;
}

struct context *context_current(tn_rpc *rpc, const char *caller) {
    struct context *context = context_find(rpc, tn_get_mode_tag(), false, caller);
    if (!context)
        tn_error_set(TN_ERROR_STATE, "%s: %s", caller,
                     tn_get_mode_tag() ? "the current autograd context has ended"
                                       : "no autograd context is current; see tn_rpc_autograd_begin");
    return context;
}

struct context *context_sound(tn_rpc *rpc, const char *caller) {
    struct context *context = context_current(rpc, caller);
    if (context && context->failed)
        tn_error_set(TN_ERROR_AUTOGRAD, "%s: a backward pass failed, so the context's gradients are incomplete",
                     caller);
    return tn_error() ? NULL : context;
}

/* ---- Ending ---- */

/* Takes one context that has ended out of the registry; or gives NULL. */
static void *take_ended(struct registry *registry, tn_tensor *census) {
    void *handle = NULL;
    pthread_mutex_lock(&registry->lock);
    for (int64_t i = 0; i < registry->count && !handle; i++) {
        if (census_says_ended(census, context_of(registry->contexts[i])->id)) {
            handle = registry->contexts[i];
            registry->contexts[i] = registry->contexts[--registry->count];
        }
    }
    pthread_mutex_unlock(&registry->lock);
    return handle;
}

/* Frees the handle. Nobody waits for these calls, and one that fails only leaves the context to a later census. */
static void spread_end(void *handle, tn_tensor *census) {
    struct context *context = context_of(handle);
    tn_rpc *rpc = context->rpc;
    pthread_mutex_lock(&context->lock);
    bool *called = context->called;
    context->called = NULL;
    pthread_mutex_unlock(&context->lock);
    for (int rank = 0; rank < tn_rpc_world_size(rpc); rank++) {
        if (called[rank] && rank != tn_rpc_rank(rpc) && rank != maker_of(context->id))
            tn_rpc_async(rpc, tn_rpc_worker_name(rpc, rank), "tensor.autograd.end", TN_RPC_VALUES(census));
        tn_error_clear();
    }
    free(called);
    tn_free(handle);
}

static tn_rpc_values *hear_census(tn_rpc *rpc, tn_rpc_values *args, void *unused) {
    (void)unused;
    struct registry *registry = registry_of(rpc, "rpc_autograd");
    tn_tensor *census = tn_to_device(tn_rpc_get_tensor(args, 0), tn_cpu());
    bool fits = census && tn_tensor_dtype(census) == TN_INT64 && tn_numel(census) >= CENSUS_HEADER;
    const int64_t *numbers = fits ? tn_data_ptr(census) : NULL;
    if (!registry || !numbers || numbers[CENSUS_MAKER] < 0 || numbers[CENSUS_MAKER] >= tn_rpc_world_size(rpc) ||
        numbers[CENSUS_MAKER] == tn_rpc_rank(rpc)) {
        tn_error_set(TN_ERROR_ARGUMENT, "rpc_autograd: the census of contexts is malformed");
        return NULL;
    }
    pthread_mutex_lock(&registry->lock);
    tn_tensor **known = &registry->censuses[numbers[CENSUS_MAKER]];
    if (!*known)
        *known = tn_keep(tn_ref(census));
    else if (((const int64_t *)tn_data_ptr(*known))[CENSUS_TIME] < numbers[CENSUS_TIME])
        tn_assign(*known, census);
    pthread_mutex_unlock(&registry->lock);
    for (void *ended; (ended = take_ended(registry, census));)
        spread_end(ended, census);
    return NULL;
}

/* Ends a context of this worker's own making. */
static void end_own(struct registry *registry, int64_t id) {
    void *ended = NULL;
    pthread_mutex_lock(&registry->lock);
    int64_t *numbers = heap_zeroed((size_t)(CENSUS_HEADER + registry->count), sizeof *numbers), count = CENSUS_HEADER;
    for (int64_t i = registry->count - 1; i >= 0; i--) {
        int64_t other = context_of(registry->contexts[i])->id;
        if (other == id) {
            ended = registry->contexts[i];
            registry->contexts[i] = registry->contexts[--registry->count];
        } else if (numbers && maker_of(other) == maker_of(id)) {
            numbers[count++] = other;
        }
    }
    if (numbers) {
        numbers[CENSUS_MAKER] = maker_of(id);
        numbers[CENSUS_TIME] = draw_id(registry);
    }
    pthread_mutex_unlock(&registry->lock);
    if (ended)
        spread_end(ended, tn_from_data(numbers, TN_DIMS(count), TN_INT64, tn_cpu()));
    free(numbers);
}

/* ---- The maker's handle ---- */

struct lease {
    tn_rpc *rpc;
    int64_t id;
};

static void lease_destroy(void *data) {
    struct lease *lease = data;
    tn_saved_error saved;
    tn_error_take(&saved);
    tn_scope scope = tn_scope_begin();
    tn_set_mode_tag(0);
    struct registry *registry = registry_of(lease->rpc, "rpc_autograd");
    if (registry)
        end_own(registry, lease->id);
    tn_scope_end(scope);
    tn_error_clear();
    tn_error_restore(&saved);
    tn_free(lease->rpc);
    free(lease);
}

static const tn_object_type lease_type = {sizeof lease_type, "an autograd context", lease_destroy};

tn_rpc_autograd_context *tn_rpc_autograd_begin(tn_rpc *rpc) {
    struct registry *registry = registry_of(rpc, "rpc_autograd_begin");
    struct lease *lease = registry ? heap_alloc(sizeof *lease) : NULL;
    if (!lease)
        return NULL;
    pthread_mutex_lock(&registry->lock);
    *lease = (struct lease){tn_keep(tn_ref(registry->rpc)), draw_id(registry)};
    registry_add(registry, lease->id);
    pthread_mutex_unlock(&registry->lock);
    tn_rpc_autograd_context *context = tn_object_new(&lease_type, lease);
    tn_rpc_autograd_enter(context);
    return context;
}

tn_status tn_rpc_autograd_enter(tn_rpc_autograd_context *context) {
    const struct lease *lease = context ? tn_object_data(context, &lease_type, "rpc_autograd_enter") : NULL;
    if (!tn_error())
        tn_set_mode_tag(lease ? lease->id : 0);
    return tn_error_code();
}

int64_t tn_rpc_autograd_context_count(tn_rpc *rpc) {
    struct registry *registry = rpc_attachment(rpc, &registry_key, "rpc_autograd_context_count");
    if (!registry)
        return -1;
    pthread_mutex_lock(&registry->lock);
    int64_t count = registry->count;
    pthread_mutex_unlock(&registry->lock);
    return count;
}

tn_grad_table *tn_rpc_grad_table(tn_rpc *rpc) {
    tn_scope scope = tn_scope_begin();
    const struct context *context = context_current(rpc, "rpc_grad_table");
    return tn_scope_end_with(scope, context ? tn_ref(context->gradients) : NULL);
}

tn_tensor *tn_rpc_grad(tn_rpc *rpc, tn_tensor *leaf) {
    tn_scope scope = tn_scope_begin();
    const struct context *context = context_current(rpc, "rpc_grad");
    tn_tensor *grad = context && tn_set_grad_table(context->gradients) == TN_OK ? tn_grad(leaf) : NULL;
    return tn_scope_end_with(scope, grad);
}

/* ---- Installing ---- */

static void registry_destroy(void *data) {
    struct registry *registry = data;
    for (int64_t i = 0; i < registry->count; i++)
        tn_free(registry->contexts[i]);
    for (int rank = 0; rank < TN_RPC_MAX_WORKERS; rank++)
        tn_free(registry->censuses[rank]);
    tn_free(registry->rpc);
    pthread_mutex_destroy(&registry->lock);
    free(registry->contexts);
    free(registry);
}

void autograd_install(tn_rpc *rpc) {
    struct registry *registry = heap_zeroed(1, sizeof *registry);
    if (!registry)
        return;
    registry->rpc = tn_keep(tn_ref(rpc));
    pthread_mutex_init(&registry->lock, NULL);
    rpc_attach(rpc, &registry_key, registry, registry_destroy);
    rpc_register_builtin(rpc, "tensor.autograd.end", hear_census, NULL, NULL, NULL);
    rpc_set_rider(rpc, &autograd_rider);
    backward_install(rpc);
}
