/* Specimens of the handles of libtensor_distributed and libtensor_rpc. A job has one rank, which meets itself at a
   store that it serves on loopback. */
#include "misuse/misuse.h"

#if HAS_DISTRIBUTED

static void *find_store(const char *specimen) {
    tn_store *store = object_for(&type_tn_store_p, "tn_tcp_store");
    tn_store_set(store, "key", "1", 1);
    (void)specimen;
    return store;
}

static void use_store(void *store) {
    tn_store_add(store, "key", 1, NULL);
}

static void use_group(void *group) {
    tn_barrier(group);
}

static void use_work(void *work) {
    tn_work_wait(work);
}

static void use_join(void *join) {
    tn_join_end(join);
}

const struct type type_tn_store_p = {HANDLE("with_key"), .find = find_store, .use = use_store};
const struct type type_tn_process_group_p = {HANDLE("tn_init_process_group"), .use = use_group};
const struct type type_tn_work_p = {HANDLE("tn_all_reduce_async"), .use = use_work};
const struct type type_tn_join_p = {HANDLE("tn_join_begin"), .use = use_join};
const struct type type_tn_join_member_p = {HANDLE("tn_join_add")};

#endif

#if HAS_RPC

static tn_rpc *worker;

static void *answer_with_values(void *like, const void *first) {
    (void)first;
    return like ? tn_ref(like) : tn_rpc_values_new();
}

static void *answer_with_future(void *like, const void *first) {
    tn_future *future = tn_future_new();
    tn_future_set_result(future, answer_with_values(NULL, first));
    (void)like;
    return future;
}

static tn_rpc_values *echo(tn_rpc *rpc, tn_rpc_values *args, void *data) {
    (void)data;
    return answer_with_values(args, rpc);
}

static tn_optimizer *make_sgd(tn_list *parameters, tn_rpc_values *args, void *data) {
    (void)args;
    (void)data;
    return tn_sgd(parameters, NULL);
}

bool worker_is_running(void) {
    return worker;
}

void stop_worker(void) {
    tn_free(worker);
    worker = NULL;
}

/* A call to it is in an autograd context of its own. */
static void *find_rpc(const char *specimen) {
    if (worker && !tn_rpc_is_connected(worker, "worker"))
        stop_worker();
    if (!worker) {
        worker = tn_keep(tn_ref(object_for(&type_tn_rpc_p, "tn_rpc_new")));
        tn_rpc_register(worker, "echo", echo, NULL, NULL);
        tn_rpc_register_optimizer(worker, "sgd", make_sgd, NULL, NULL);
        tn_rpc_start(worker, "worker");
    }
    tn_rpc_autograd_begin(worker);
    (void)specimen;
    return tn_ref(worker);
}

static void use_rpc(void *rpc) {
    if (!worker)
        tn_rpc_start(rpc, "worker");
}

static tn_list *sum_first(tn_module *self, tn_list *inputs, void *data) {
    (void)self;
    (void)data;
    return TN_LIST(tn_sum(tn_list_get(inputs, 0)));
}

static void *find_rref(const char *specimen) {
    tn_module *module =
        is(specimen, "to_loss") ? tn_module_new_with_lists("Loss", sum_first, NULL, NULL) : tn_nn_linear(2, 2, true);
    return tn_rref_new(object_for(&type_tn_rpc_p, "started"), TN_RPC_VALUES(module));
}

/* Each kind of value, at the index of its tn_rpc_kind. */
static void *find_values(const char *specimen) {
    tn_rref *rref = is(specimen, "with_rref") ? object_for(&type_tn_rref_p, "to_module") : NULL;
    return TN_RPC_VALUES(NULL, tn_int(1), TN_LIST(tn_int(1)), tn_rpc_string("text"), rref);
}

static void *find_future(const char *specimen) {
    return answer_with_future(NULL, specimen);
}

static void use_future(void *future) {
    if (worker || tn_future_done(future))
        tn_future_wait(future);
}

static void use_pipeline(void *pipeline) {
    tn_pipeline_forward(pipeline, object_for(&type_tn_list_p, "f[2,2]"));
}

const struct type type_tn_rpc_p = {HANDLE("started"), .find = find_rpc, .use = use_rpc};
const struct type type_tn_rpc_values_p = {HANDLE("mixed"), .find = find_values, .answer = answer_with_values};
const struct type type_tn_rpc_text_p = {HANDLE("tn_rpc_string")};
const struct type type_tn_rref_p = {HANDLE("to_module"), .find = find_rref};
const struct type type_tn_future_p = {HANDLE("completed"), .find = find_future, .use = use_future,
                                      .answer = answer_with_future};
const struct type type_tn_rpc_autograd_context_p = {HANDLE("tn_rpc_autograd_begin")};
const struct type type_tn_rpc_optimizer_p = {HANDLE("tn_rpc_optimizer_new")};
const struct type type_tn_pipeline_p = {HANDLE("tn_pipeline_new"), .use = use_pipeline};

#else

bool worker_is_running(void) {
    return false;
}

void stop_worker(void) {
}

#endif
