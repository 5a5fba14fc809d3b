/* See models.h. */
#include "rpc/training/models.h"

tn_tensor *seeded(int64_t seed, tn_dims shape) {
    tn_tensor *tensor = tn_empty(shape, TN_FLOAT32, tn_cpu());
    tn_uniform_(tensor, -1, 1, tn_generator_new((uint64_t)seed));
    return tensor;
}

tn_module *block(int64_t seed) {
    tn_scope scope = tn_scope_begin();
    tn_set_default_generator(tn_generator_new((uint64_t)seed));
    return tn_scope_end_with(scope, TN_SEQUENTIAL(tn_nn_linear(WIDTH, WIDTH, true), tn_nn_tanh()));
}

tn_optimizer *adam(tn_list *parameters) {
    tn_adam_options options = tn_adam_defaults();
    options.lr = 0.05;
    return tn_adam(parameters, &options);
}

static tn_optimizer *make_adam(tn_list *parameters, tn_rpc_values *args, void *unused) {
    (void)args, (void)unused;
    return adam(parameters);
}

static tn_rpc_values *make_block(tn_rpc *rpc, tn_rpc_values *args, void *unused) {
    (void)rpc, (void)unused;
    return TN_RPC_VALUES(block(tn_rpc_get_int(args, 0)));
}

static tn_list *gradients_of(tn_module *module) {
    tn_list *grads = tn_module_parameters(module);
    for (int64_t i = 0; i < tn_list_size(grads); i++)
        tn_list_set(grads, i, tn_grad(tn_list_get(grads, i)));
    return grads;
}

static tn_rpc_values *give_gradients(tn_rpc *rpc, tn_rpc_values *args, void *unused) {
    (void)unused;
    tn_set_grad_table(tn_rpc_grad_table(rpc));
    return TN_RPC_VALUES(gradients_of(tn_rpc_get(tn_rref_local_value(tn_rpc_get_rref(args, 0)), 0)));
}

static tn_rpc_values *count_contexts(tn_rpc *rpc, tn_rpc_values *args, void *unused) {
    (void)args, (void)unused;
    return TN_RPC_VALUES(tn_int(tn_rpc_autograd_context_count(rpc)));
}

void register_models(tn_rpc *rpc, void *unused) {
    (void)unused;
    tn_rpc_register(rpc, "block", make_block, NULL, NULL);
    tn_rpc_register(rpc, "gradients", give_gradients, NULL, NULL);
    tn_rpc_register(rpc, "contexts", count_contexts, NULL, NULL);
    tn_rpc_register_optimizer(rpc, "adam", make_adam, NULL, NULL);
}

tn_module *remote_block(tn_rpc *rpc, const char *owner, int64_t seed) {
    return tn_remote_module(tn_rpc_remote(rpc, owner, "block", TN_RPC_VALUES(tn_int(seed))));
}

static const char *compare_lists(tn_list *actual, tn_list *expected) {
    REQUIRE_OK(0);
    REQUIRE(tn_list_size(actual) == tn_list_size(expected) && tn_list_size(actual) > 0);
    for (int64_t i = 0; i < tn_list_size(actual); i++) {
        tn_tensor *got = tn_list_get(actual, i), *wanted = tn_list_get(expected, i);
        REQUIRE((got != NULL) == (wanted != NULL));
        if (got)
            REQUIRE_CLOSE(got, wanted);
    }
    return NULL;
}

const char *compare_gradients(tn_module *remote, tn_module *local) {
    tn_rref *module = tn_remote_module_rref(remote);
    tn_rpc_values *grads = tn_rpc_sync(tn_rref_rpc(module), tn_rref_owner(module), "gradients", TN_RPC_VALUES(module));
    return compare_lists(tn_rpc_get_list(grads, 0), gradients_of(local));
}

const char *compare_states(tn_module *remote, tn_module *local) {
    return compare_lists(tn_remote_module_state_dict(remote), tn_module_state_dict(local));
}

int64_t context_total(tn_rpc *rpc) {
    int64_t total = 0;
    for (int rank = 0; rank < tn_rpc_world_size(rpc); rank++)
        total += tn_rpc_get_int(tn_rpc_sync(rpc, tn_rpc_worker_name(rpc, rank), "contexts", NULL), 0);
    return total;
}
