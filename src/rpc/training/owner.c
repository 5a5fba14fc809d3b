/* The side of remote modules and distributed optimizers that runs on the parameters' owner. */
#include "rpc/training/training.h"

#include <pthread.h>

struct locks {
    pthread_mutex_t state; /* for changing or copying the state of any module or optimizer */
    pthread_mutex_t modes; /* for changing the training mode of any module */
};

static const char locks_key;

void *owned_value(tn_rpc_values *args, int64_t index) {
    return tn_rpc_get(tn_rref_local_value(tn_rpc_get_rref(args, index)), 0);
}

/* ---- Running modules ---- */

tn_module *owned_module(tn_rpc *rpc, tn_rpc_values *args, int64_t index) {
    tn_module *module = owned_value(args, index);
    bool training = tn_rpc_get_int(args, index + 1) != 0;
    struct locks *locks = rpc_attachment(rpc, &locks_key, "remote_module");
    if (!locks || tn_error())
        return NULL;
    pthread_mutex_lock(&locks->modes);
    if (tn_module_is_training(module) != training)
        tn_module_train(module, training);
    pthread_mutex_unlock(&locks->modes);
    return module;
}

tn_list *beside_module(tn_module *module, tn_list *tensors) {
    tn_list *state = tn_module_parameters(module);
    if (tn_list_size(state) == 0)
        state = tn_module_buffers(module);
    tn_device device = tn_list_size(state) > 0 ? tn_tensor_device(tn_list_get(state, 0)) : tn_cpu();
    tn_list *moved = tn_list_copy(tensors);
    for (int64_t i = 0; moved && device.type != TN_DEVICE_CPU && i < tn_list_size(moved); i++) {
        tn_tensor *tensor = tn_list_get(moved, i);
        if (tensor && !tn_is_number(tensor))
            tn_list_set(moved, i, tn_to_device(tensor, device));
    }
    return moved;
}

/* The arguments are the module, its mode, grad mode and the inputs. */
static tn_rpc_values *run_module(tn_rpc *rpc, tn_rpc_values *args, void *unused) {
    (void)unused;
    tn_module *module = owned_module(rpc, args, 0);
    tn_set_grad_enabled(tn_rpc_get_int(args, 2) != 0);
    return TN_RPC_VALUES(tn_module_forward(module, beside_module(module, tn_rpc_get_list(args, 3))));
}

static tn_rpc_values *describe_module(tn_rpc *rpc, tn_rpc_values *args, void *unused) {
    (void)unused;
    tn_module *module = owned_value(args, 0);
    struct locks *locks = rpc_attachment(rpc, &locks_key, "remote_module");
    const char *type = tn_module_type(module);
    if (!locks || !type)
        return NULL;
    pthread_mutex_lock(&locks->modes);
    bool training = tn_module_is_training(module);
    pthread_mutex_unlock(&locks->modes);
    return TN_RPC_VALUES(tn_rpc_string(type), tn_bool(training));
}

/* ---- Actions on the state of a module or an optimizer, which is the first argument. They run one at a time. ---- */

struct action {
    const char *name;
    tn_list *(*run)(tn_rpc *rpc, void *subject, tn_rpc_values *args);
};

static tn_list *save_module(tn_rpc *rpc, void *module, tn_rpc_values *args) {
    (void)rpc;
    (void)args;
    return tn_list_clone(tn_module_state_dict(module));
}

static tn_list *load_module(tn_rpc *rpc, void *module, tn_rpc_values *args) {
    (void)rpc;
    tn_module_load_state_dict(module, tn_rpc_get_list(args, 1));
    return NULL;
}

static tn_list *save_optimizer(tn_rpc *rpc, void *optimizer, tn_rpc_values *args) {
    (void)rpc;
    (void)args;
    return tn_list_clone(tn_optimizer_state_dict(optimizer));
}

static tn_list *load_optimizer(tn_rpc *rpc, void *optimizer, tn_rpc_values *args) {
    (void)rpc;
    tn_optimizer_load_state_dict(optimizer, tn_rpc_get_list(args, 1));
    return NULL;
}

static tn_list *step(tn_rpc *rpc, void *optimizer, tn_rpc_values *args) {
    (void)args;
    tn_set_grad_table(tn_rpc_grad_table(rpc));
    tn_optimizer_step(optimizer);
    return NULL;
}

static tn_list *set_option(tn_rpc *rpc, void *optimizer, tn_rpc_values *args) {
    (void)rpc;
    for (int64_t group = 0; group < tn_optimizer_group_count(optimizer); group++)
        tn_optimizer_set_option(optimizer, group, tn_rpc_get_string(args, 1), tn_rpc_get_float(args, 2));
    return NULL;
}

static const struct action actions[] = {
    {"tensor.module.state_dict", save_module},
    {"tensor.module.load_state_dict", load_module},
    {"tensor.optimizer.state_dict", save_optimizer},
    {"tensor.optimizer.load_state_dict", load_optimizer},
    {"tensor.optimizer.step", step},
    {"tensor.optimizer.set_option", set_option},
};

static tn_rpc_values *run_action(tn_rpc *rpc, tn_rpc_values *args, void *data) {
    const struct action *action = data;
    void *subject = owned_value(args, 0);
    struct locks *locks = rpc_attachment(rpc, &locks_key, action->name);
    if (!locks)
        return NULL;
    pthread_mutex_lock(&locks->state);
    tn_list *result = action->run(rpc, subject, args);
    pthread_mutex_unlock(&locks->state);
    return TN_RPC_VALUES(result);
}

/* ---- Making optimizers ---- */

struct maker {
    tn_rpc_optimizer_maker make;
    void *data;
    tn_destructor destroy;
};

static tn_list *parameters_in(tn_rpc_values *values, int64_t index) {
    switch (tn_rpc_get_kind(values, index)) {
    case TN_RPC_TENSOR:
        return TN_LIST(tn_rpc_get_tensor(values, index));
    case TN_RPC_LIST:
        return tn_rpc_get_list(values, index);
    default:
        return tn_module_parameters(tn_rpc_get(values, index));
    }
}

static bool is_new(const char *name, tn_tensor *tensor, void *seen) {
    (void)name;
    if (!tensor)
        return false;
    char id[24];
    snprintf(id, sizeof id, "%lld", (long long)tn_tensor_id(tensor));
    return tn_list_index(seen, id) < 0 && tn_list_append_named(seen, id, NULL) == TN_OK;
}

/* The arguments are a count, that many references, and then the maker's own. */
static tn_rpc_values *make_optimizer(tn_rpc *rpc, tn_rpc_values *args, void *data) {
    (void)rpc;
    const struct maker *maker = data;
    tn_list *parameters = tn_list_new();
    tn_rpc_values *rest = tn_rpc_values_new();
    int64_t count = tn_rpc_get_int(args, 0), at = 1;
    for (; at <= count && !tn_error(); at++) {
        tn_rpc_values *values = tn_rref_local_value(tn_rpc_get_rref(args, at));
        for (int64_t i = 0; values && i < tn_rpc_values_size(values); i++)
            tn_list_extend(parameters, parameters_in(values, i));
    }
    for (; at < tn_rpc_values_size(args); at++)
        tn_rpc_values_append(rest, tn_rpc_get(args, at));
    tn_list *distinct = tn_list_filter(parameters, is_new, tn_list_new());
    tn_optimizer *optimizer = tn_error() ? NULL : maker->make(distinct, rest, maker->data);
    return tn_optimizer_group_count(optimizer) < 0 ? NULL : TN_RPC_VALUES(optimizer);
}

static void maker_destroy(void *data) {
    struct maker *maker = data;
    destroy_data(maker->data, maker->destroy);
    free(maker);
}

tn_status tn_rpc_register_optimizer(tn_rpc *rpc, const char *name, tn_rpc_optimizer_maker make, void *data,
                                    tn_destructor destroy) {
    if (!make)
        tn_error_set(TN_ERROR_ARGUMENT, "rpc_register_optimizer: `make` is NULL");
    struct maker *maker = heap_alloc(sizeof *maker);
    if (!maker) {
        destroy_data(data, destroy);
        return tn_error_code();
    }
    *maker = (struct maker){make, data, destroy};
    return tn_rpc_register(rpc, name, make_optimizer, maker, maker_destroy);
}

/* ---- Installing ---- */

static void locks_destroy(void *data) {
    struct locks *locks = data;
    pthread_mutex_destroy(&locks->state);
    pthread_mutex_destroy(&locks->modes);
    free(locks);
}

void training_install(tn_rpc *rpc) {
    struct locks *locks = heap_alloc(sizeof *locks);
    if (!locks)
        return;
    pthread_mutex_init(&locks->state, NULL);
    pthread_mutex_init(&locks->modes, NULL);
    rpc_attach(rpc, &locks_key, locks, locks_destroy);
    rpc_register_builtin(rpc, "tensor.module.describe", describe_module, NULL, NULL, NULL);
    rpc_register_builtin(rpc, "tensor.module.forward", run_module, NULL, NULL, NULL);
    for (size_t i = 0; i < sizeof actions / sizeof *actions; i++)
        rpc_register_builtin(rpc, actions[i].name, run_action, NULL, (void *)&actions[i], NULL);
}
