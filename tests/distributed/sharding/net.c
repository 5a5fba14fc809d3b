/* See net.h. */
#include "distributed/sharding/net.h"

enum { TOKENS = 11, WIDTH = 5, HIDDEN = 7 };

static tn_tensor *run_child(tn_module *self, const char *name, tn_tensor *x) {
    return tn_forward(tn_module_get_submodule(self, name), x);
}

static void free_handle(void *handle) {
    tn_free(handle);
}

static tn_tensor *checkpointed(tn_list_function function, tn_module *module, tn_tensor *x) {
    return tn_list_get(tn_checkpoint(function, TN_LIST(x), tn_keep(tn_ref(module)), free_handle), 0);
}

/* ---- Blocks ---- */

static tn_list *branch(tn_list *inputs, void *block) {
    tn_tensor *hidden = run_child(block, "up", run_child(block, "norm", tn_list_get(inputs, 0)));
    return TN_LIST(run_child(block, "down", tn_tanh(hidden)));
}

static tn_tensor *block_forward(tn_module *self, tn_tensor *x, void *recomputation) {
    bool recompute = *(enum recomputation *)recomputation == INSIDE_BLOCKS;
    return tn_add(x, recompute ? checkpointed(branch, self, x) : tn_list_get(branch(TN_LIST(x), self), 0));
}

static tn_module *block_new(enum recomputation recomputation) {
    tn_module *block = tn_module_new("Block", block_forward, NULL, NULL);
    tn_module_set_settings(block, &recomputation, sizeof recomputation);
    tn_module_add_module(block, "norm", tn_nn_layer_norm(TN_DIMS(WIDTH)));
    tn_module_add_module(block, "up", tn_nn_linear(WIDTH, HIDDEN, true));
    tn_module_add_module(block, "down", tn_nn_linear(HIDDEN, WIDTH, true));
    return block;
}

/* ---- The net ---- */

static tn_list *one_block(tn_list *inputs, void *block) {
    return tn_module_forward(block, inputs);
}

/* The last block runs twice, as one with shared weights does. */
static tn_list *all_blocks(tn_list *inputs, void *net) {
    bool recompute = *(enum recomputation *)tn_module_data(net) == AROUND_BLOCKS;
    tn_tensor *x = tn_list_get(inputs, 0);
    for (int i = 0; i < 3; i++) {
        tn_module *block = tn_module_get_submodule(net, i == 0 ? "blocks.0" : "blocks.1");
        x = recompute ? checkpointed(one_block, block, x) : tn_forward(block, x);
    }
    return TN_LIST(tn_sin(x));
}

static tn_tensor *net_forward(tn_module *self, tn_tensor *tokens, void *recomputation) {
    tn_tensor *x = run_child(self, "table", tokens), *is_zero = tn_unsqueeze(tn_eq(tokens, tn_int(0)), 1);
    if (tn_is_nonzero(tn_any(is_zero)))
        x = tn_add(x, tn_mul(is_zero, tn_module_get_parameter(self, "rare")));
    bool recompute = *(enum recomputation *)recomputation == AROUND_BOTH_BLOCKS;
    x = recompute ? checkpointed(all_blocks, self, x) : tn_list_get(all_blocks(TN_LIST(x), self), 0);
    return tn_mul(run_child(self, "head", x), tn_module_get_parameter(self, "gain"));
}

tn_module *net_new(uint64_t seed, enum recomputation recomputation) {
    tn_scope scope = tn_scope_begin();
    tn_set_default_generator(tn_generator_new(seed));
    tn_module *net = tn_module_new("Net", net_forward, NULL, NULL), *blocks = tn_nn_module_list();
    tn_module_set_settings(net, &recomputation, sizeof recomputation);
    tn_module_register_parameter(net, "gain", tn_ones(TN_NO_DIMS, TN_FLOAT32, tn_cpu()));
    tn_module_register_parameter(net, "rare", tn_randn(TN_DIMS(1, WIDTH), TN_FLOAT32, tn_cpu()));
    tn_module_register_parameter(net, "spare", tn_randn(TN_DIMS(WIDTH), TN_FLOAT32, tn_cpu()));
    tn_module_register_buffer(net, "note", tn_randn(TN_DIMS(2), TN_FLOAT32, tn_cpu()));
    tn_module_add_module(net, "table", tn_nn_embedding(TOKENS, WIDTH));
    tn_module_append(blocks, block_new(recomputation));
    tn_module_append(blocks, block_new(recomputation));
    tn_module_add_module(net, "blocks", blocks);
    tn_module *head = tn_nn_linear(WIDTH, TOKENS, true);
    tn_module_register_parameter(head, "weight", tn_module_get_parameter(net, "table.weight"));
    tn_module_add_module(net, "head", head);
    tn_requires_grad_(tn_module_get_parameter(net, "blocks.0.up.bias"), false);
    tn_module_to(net, test_device(), TN_FLOAT64, TN_PRESERVE_FORMAT);
    return tn_scope_end_with(scope, net);
}

tn_tensor *net_loss(tn_module *net, int step, int part, int parts) {
    int64_t tokens[NET_BATCH], targets[NET_BATCH], count = NET_BATCH / parts;
    for (int i = 0; i < NET_BATCH; i++) {
        tokens[i] = i == 0 && step % 2 == 0 ? 0 : 1 + (3 * step + 7 * i) % (TOKENS - 1);
        targets[i] = (tokens[i] * tokens[i] + step % 3) % TOKENS;
    }
    tn_tensor *logits = tn_forward(net, tn_from_data(tokens + part * count, TN_DIMS(count), TN_INT64, test_device()));
    tn_tensor *wanted = tn_from_data(targets + part * count, TN_DIMS(count), TN_INT64, test_device());
    return tn_cross_entropy(tn_to_dtype(logits, TN_FLOAT64), wanted, TN_REDUCE_MEAN);
}

/* ---- Training ---- */

static bool has_dims(const char *name, tn_tensor *parameter, void *two) {
    (void)name;
    return (tn_dim(parameter) == 2) == *(bool *)two;
}

tn_training_state net_run(tn_module *net) {
    tn_training_state run = tn_training_state_defaults();
    tn_list *parameters = tn_module_parameters(net);
    run.model = net;
    run.optimizer = tn_adamw(tn_list_filter(parameters, has_dims, &(bool){true}), NULL);
    tn_optimizer_add_group(run.optimizer, tn_list_filter(parameters, has_dims, &(bool){false}));
    tn_optimizer_set_lr(run.optimizer, 0, 0.02);
    tn_optimizer_set_lr(run.optimizer, 1, 0.05);
    run.scheduler = tn_exponential_lr(run.optimizer, 0.95);
    return run;
}

void net_train(tn_training_state *run, int64_t step, tn_process_group *group) {
    for (; run->step < step && !tn_error(); run->step++) {
        tn_scope scope = tn_scope_begin();
        tn_backward(
            net_loss(run->model, (int)run->step, group ? tn_get_rank(group) : 0, group ? tn_get_world_size(group) : 1));
        tn_optimizer_step(run->optimizer);
        tn_scheduler_step(run->scheduler);
        tn_optimizer_zero_grad(run->optimizer);
        tn_scope_end(scope);
    }
}

tn_module *net_sharded(tn_module *net, tn_process_group *group, const tn_fsdp_options *given) {
    tn_fsdp_options options = given ? *given : tn_fsdp_defaults();
    if (!options.unit_type && !options.units && options.min_num_params == TN_NONE)
        options.unit_type = "Block";
    tn_fully_shard(net, group, &options);
    return net;
}

/* ---- Comparing ---- */

const char *compare_states(tn_list *actual, tn_list *expected, double bound) {
    REQUIRE_OK(actual);
    REQUIRE(tn_list_size(expected) > 0 && tn_list_size(actual) == tn_list_size(expected));
    for (int64_t i = 0; i < tn_list_size(expected); i++) {
        const char *name = tn_list_name(expected, i);
        tn_tensor *found = tn_to_device(tn_list_find(actual, name), tn_cpu());
        tn_tensor *wanted = tn_to_device(tn_list_get(expected, i), tn_cpu());
        /* The comparison's tolerance grows with the values, and the bound does not. */
        double largest = tn_item(tn_max(tn_abs(tn_to_dtype(wanted, TN_FLOAT64))));
        const char *problem = test_compare(found, wanted, isnan(largest) ? 0 : bound / (1 + largest));
        if (problem)
            return test_place_problem(name, 0, problem);
    }
    return NULL;
}

const char *compare_sharded(tn_module *sharded, tn_module *plain, tn_process_group *group, double bound) {
    int last = tn_get_world_size(group) - 1;
    tn_list *whole = tn_fsdp_full_state_dict(sharded, last);
    if (tn_get_rank(group) == last)
        return compare_states(whole, tn_module_state_dict(plain), bound);
    REQUIRE_OK(whole);
    REQUIRE(tn_list_size(whole) == 0);
    return NULL;
}
