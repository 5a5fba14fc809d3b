/* FSDP against one process that trains on the whole batch. */
#include "distributed/sharding/net.h"

static tn_training_state plain_run(int64_t steps) {
    tn_training_state run = net_run(net_new(0, KEEP_ALL));
    net_train(&run, steps, NULL);
    return run;
}

/* ---- Ways to divide and run the net ---- */

static const char *matches_with(tn_process_group *world, const tn_training_state *plain, tn_module *net,
                                tn_fsdp_options options) {
    tn_training_state run = net_run(net_sharded(net, world, &options));
    net_train(&run, plain->step, world);
    REQUIRE_NO_PROBLEM(compare_sharded(net, plain->model, world, 1e-9));
    tn_list *state = tn_fsdp_full_optimizer_state_dict(run.optimizer, 0);
    return tn_get_rank(world) == 0 ? compare_states(state, tn_optimizer_state_dict(plain->optimizer), 1e-9) : NULL;
}

/* Each rank starts from other weights, and must take those of rank 0. */
static tn_module *own_net(tn_process_group *world, enum recomputation recomputation) {
    return net_new((uint64_t)tn_get_rank(world), recomputation);
}

static const char *trains(tn_process_group *world, void *data) {
    (void)data;
    tn_training_state plain = plain_run(NET_STEPS);
    REQUIRE(tn_item(net_loss(plain.model, 0, 0, 1)) < tn_item(net_loss(net_new(0, KEEP_ALL), 0, 0, 1)));
    return matches_with(world, &plain, own_net(world, KEEP_ALL), tn_fsdp_defaults());
}

TEST_LOOP(fsdp_matches_one_process, 3) {
    EXPECT_NO_PROBLEM(on_ranks(1 + _i, trains, NULL));
}

static const char *trains_with_any_options(tn_process_group *world, void *data) {
    (void)data;
    tn_training_state plain = plain_run(4);
    tn_fsdp_options options[6];
    for (int i = 0; i < COUNT_OF(options); i++)
        options[i] = tn_fsdp_defaults();
    options[0].min_num_params = 1; /* the tied layers become units, and their weight goes to the net */
    options[1].min_num_params = 1000;
    options[2].reshard_after_forward = false;
    options[3].forward_prefetch = options[3].backward_prefetch = false;
    options[4].cpu_offload = true;
    for (int i = 0; i < COUNT_OF(options); i++) {
        tn_module *net = own_net(world, KEEP_ALL);
        tn_module *nested[] = {tn_module_get_submodule(net, "blocks.1"), tn_module_get_submodule(net, "blocks.1.up")};
        options[5].units = nested;
        options[5].unit_count = COUNT_OF(nested);
        REQUIRE_NO_PROBLEM(matches_with(world, &plain, net, options[i]));
    }
    return NULL;
}

TEST(options_do_not_change_the_result) {
    EXPECT_NO_PROBLEM(on_ranks(3, trains_with_any_options, NULL));
}

static const char *recomputes(tn_process_group *world, void *data) {
    (void)data;
    tn_training_state plain = plain_run(3);
    tn_fsdp_options options[3] = {tn_fsdp_defaults(), tn_fsdp_defaults(), tn_fsdp_defaults()};
    options[1].min_num_params = 1;
    options[2].reshard_after_forward = false;
    for (enum recomputation way = INSIDE_BLOCKS; way <= AROUND_BOTH_BLOCKS; way++)
        for (int i = 0; i < COUNT_OF(options); i++)
            REQUIRE_NO_PROBLEM(matches_with(world, &plain, own_net(world, way), options[i]));
    return NULL;
}

TEST(checkpointing_works_inside_and_around_units) {
    EXPECT_NO_PROBLEM(on_ranks(2, recomputes, NULL));
}

static const char *trains_on_another_stream(tn_process_group *world, void *data) {
    (void)data;
    tn_training_state plain = plain_run(3), run = net_run(net_sharded(net_new(0, KEEP_ALL), world, NULL));
    tn_stream *side = tn_stream_new(test_device(), 0), *usual = tn_current_stream(test_device());
    for (int step = 0; step < plain.step; step++) {
        tn_stream_wait_stream(side, usual);
        tn_scope forward = tn_scope_begin();
        tn_set_stream(side);
        tn_tensor *loss = tn_scope_end_with(forward, net_loss(run.model, step, tn_get_rank(world), 2));
        tn_stream_wait_stream(usual, side);
        tn_backward(loss);
        tn_optimizer_step(run.optimizer);
        tn_scheduler_step(run.scheduler);
        tn_optimizer_zero_grad(run.optimizer);
    }
    return compare_sharded(run.model, plain.model, world, 1e-9);
}

TEST(the_forward_pass_may_use_another_stream) {
    EXPECT_NO_PROBLEM(on_ranks(2, trains_on_another_stream, NULL));
}

/* ---- Gradients ---- */

/* That each shard's gradient is this rank's rows of the plain one's, or that both have none. */
static const char *compare_grads(tn_module *sharded, tn_module *plain, tn_process_group *world, double tolerance) {
    tn_list *shards = tn_module_parameters(sharded), *wholes = tn_module_parameters(plain);
    int rank = tn_get_rank(world), size = tn_get_world_size(world);
    for (int64_t i = 0; i < tn_list_size(wholes); i++) {
        tn_tensor *shard = tn_list_get(shards, i), *whole = tn_list_get(wholes, i), *expected = tn_grad(whole);
        REQUIRE(tn_dims_equal(tn_fsdp_full_shape(shard), tn_shape(whole)));
        REQUIRE(tn_requires_grad(shard) == tn_requires_grad(whole) && !tn_grad(shard) == !expected);
        int64_t rows = tn_dim(whole) > 0 ? (tn_size(whole, 0) + size - 1) / size : 0;
        if (expected && rows > 0)
            expected = tn_slice(expected, 0, rank * rows, (rank + 1) * rows, 1);
        if (expected)
            REQUIRE_NO_PROBLEM(test_compare(tn_grad(shard), expected, tolerance));
    }
    return NULL;
}

static const char *accumulates(tn_process_group *world, void *data) {
    (void)data;
    int rank = tn_get_rank(world), size = tn_get_world_size(world);
    tn_module *plain = net_new(0, KEEP_ALL), *net = net_sharded(net_new(0, KEEP_ALL), world, NULL);
    for (int step = 0; step < 2; step++)
        tn_backward(net_loss(plain, step, 0, 1));

    for (int step = 0; step < 2; step++)
        tn_backward(net_loss(net, step, rank, size));
    REQUIRE_NO_PROBLEM(compare_grads(net, plain, world, 1e-12));

    tn_module_zero_grad(net);
    for (int step = 0; step < 2; step++) {
        REQUIRE(!tn_grad(tn_module_get_parameter(net, "head.bias")));
        tn_fsdp_set_gradient_sync(net, step == 1);
        tn_backward(net_loss(net, step, rank, size));
    }
    REQUIRE_NO_PROBLEM(compare_grads(net, plain, world, 1e-12));

    /* Two forward passes, and two backward passes through both. */
    tn_module_zero_grad(net);
    tn_tensor *first = net_loss(net, 0, rank, size),
              *half = tn_div(tn_add(first, net_loss(net, 1, rank, size)), tn_int(2));
    tn_backward_options options = tn_backward_defaults();
    options.retain_graph = true;
    tn_backward_with(TN_LIST(half), NULL, &options);
    tn_backward(half);
    return compare_grads(net, plain, world, 1e-12);
}

TEST(gradients_accumulate_with_and_without_sync) {
    EXPECT_NO_PROBLEM(on_ranks(3, accumulates, NULL));
}

static const char *clips(tn_process_group *world, void *data) {
    (void)data;
    const double norm_types[] = {2, 1, INFINITY};
    for (int i = 0; i < COUNT_OF(norm_types); i++) {
        tn_module *plain = net_new(0, KEEP_ALL), *net = net_sharded(net_new(0, KEEP_ALL), world, NULL);
        tn_backward(net_loss(plain, 0, 0, 1));
        tn_backward(net_loss(net, 0, tn_get_rank(world), tn_get_world_size(world)));
        tn_tensor *expected = tn_clip_grad_norm_with_(tn_module_parameters(plain), 0.01, norm_types[i], false);
        REQUIRE(tn_item(expected) > 0.01);
        tn_tensor *norm = tn_fsdp_clip_grad_norm_(tn_module_parameters(net), 0.01, norm_types[i]);
        REQUIRE_NO_PROBLEM(test_compare(norm, expected, 1e-12));
        REQUIRE_NO_PROBLEM(compare_grads(net, plain, world, 1e-12));
    }
    return NULL;
}

TEST(clipping_takes_the_norm_over_all_ranks) {
    EXPECT_NO_PROBLEM(on_ranks(3, clips, NULL));
}

static const char *follows_freezing(tn_process_group *world, void *data) {
    (void)data;
    tn_module *nets[] = {net_new(0, KEEP_ALL), net_sharded(net_new(0, KEEP_ALL), world, NULL)};
    for (int i = 0; i < 2; i++) {
        /* No input of the first block requires a gradient, and the second block only passes one on. */
        tn_module_requires_grad_(nets[i], false);
        tn_module_requires_grad_(tn_module_get_submodule(nets[i], "blocks.0"), true);
        tn_backward(net_loss(nets[i], 1, i * tn_get_rank(world), 1 + i));
    }
    return compare_grads(nets[1], nets[0], world, 1e-12);
}

TEST(parameters_can_be_frozen_and_thawed_later) {
    EXPECT_NO_PROBLEM(on_ranks(2, follows_freezing, NULL));
}

/* ---- Precision ---- */

static tn_list *note_dtype(tn_module *module, tn_list *inputs, void *dtype) {
    (void)inputs;
    *(tn_dtype *)dtype = tn_tensor_dtype(tn_module_get_parameter(module, "weight"));
    return NULL;
}

static const char *mixes_precision(tn_process_group *world, void *data) {
    (void)data;
    tn_fsdp_options options = tn_fsdp_defaults();
    options.param_dtype = TN_BFLOAT16;
    options.reduce_dtype = TN_FLOAT32;
    tn_module *net = net_sharded(net_new(0, KEEP_ALL), world, &options);
    static tn_dtype seen;
    tn_module_register_forward_pre_hook(tn_module_get_submodule(net, "blocks.0.up"), note_dtype, &seen, NULL);
    tn_backward(net_loss(net, 1, tn_get_rank(world), 2));
    REQUIRE(seen == TN_BFLOAT16);

    /* Each rank's gradient is that of a bfloat16 copy, and their average is not rounded to bfloat16 again. */
    tn_tensor *sum = tn_int(0);
    for (int part = 0; part < 2; part++) {
        tn_module *copy = net_new(0, KEEP_ALL);
        tn_module_to_dtype(copy, TN_BFLOAT16);
        tn_backward(net_loss(copy, 1, part, 2));
        sum = tn_add(sum, tn_to_dtype(tn_grad(tn_module_get_parameter(copy, "blocks.0.up.weight")), TN_FLOAT64));
    }
    tn_tensor *expected = tn_list_get(tn_chunk(tn_div(sum, tn_int(2)), 2, 0), tn_get_rank(world));
    REQUIRE_NO_PROBLEM(test_compare(tn_grad(tn_module_get_parameter(net, "blocks.0.up.weight")), expected, 1e-7));

    tn_module *layer = tn_nn_linear(2, 3, true);
    options.device = test_device();
    tn_fully_shard(layer, world, &options);
    REQUIRE(tn_tensor_dtype(tn_forward(layer, VECTOR(1, 2))) == TN_BFLOAT16);
    return NULL;
}

TEST(parameters_and_gradients_take_their_own_dtypes) {
    EXPECT_NO_PROBLEM(on_ranks(2, mixes_precision, NULL));
}

static const char *skips_together(tn_process_group *world, void *data) {
    (void)data;
    tn_training_state run = net_run(net_sharded(net_new(0, KEEP_ALL), world, NULL));
    tn_scaler *scaler = tn_sharded_grad_scaler(test_device(), world, NULL);
    for (int attempt = 0; attempt < 2; attempt++) {
        tn_backward(tn_scaler_scale(scaler, net_loss(run.model, 0, tn_get_rank(world), 2)));
        if (attempt == 0 && tn_get_rank(world) == 1)
            tn_fill_(tn_grad(tn_module_get_parameter(run.model, "head.bias")), tn_float(INFINITY));
        tn_scaler_step(scaler, run.optimizer);
        tn_scaler_update(scaler);
        tn_optimizer_zero_grad(run.optimizer);
        REQUIRE(tn_scaler_get_scale(scaler) == 32768);
        REQUIRE_NO_PROBLEM(compare_sharded(run.model, plain_run(attempt).model, world, 1e-9));
    }
    return NULL;
}

TEST(an_overflow_on_one_rank_skips_the_step_on_all) {
    EXPECT_NO_PROBLEM(on_ranks(2, skips_together, NULL));
}

/* ---- Other models ---- */

static tn_tensor *give_row(tn_module *self, tn_tensor *x, void *data) {
    (void)x, (void)data;
    return tn_select(tn_module_get_parameter(self, "again"), 0, 2);
}

static const char *returns_its_parameter(tn_process_group *world, void *data) {
    (void)data;
    tn_module *table = tn_module_new("Table", give_row, NULL, NULL), *model = TN_SEQUENTIAL(table);
    tn_module_register_parameter(table, "rows", MATRIX(3, 2, 1, 2, 3, 4, 5, 6));
    tn_module_register_parameter(table, "again", tn_module_get_parameter(table, "rows"));
    tn_module *plain = tn_module_clone(model);
    tn_fsdp_options options = tn_fsdp_defaults();
    options.unit_type = "Table";
    tn_fully_shard(model, world, &options);
    tn_tensor *row = tn_forward(model, SCALAR(0));
    REQUIRE_EQUAL(row, VECTOR(5, 6));
    tn_backward(tn_sum(row));
    tn_backward(tn_sum(tn_forward(plain, SCALAR(0))));
    REQUIRE_NO_PROBLEM(compare_grads(model, plain, world, 0));
    return compare_sharded(model, plain, world, 0);
}

TEST(an_output_may_be_a_view_of_a_parameter_with_two_names) {
    EXPECT_NO_PROBLEM(on_ranks(2, returns_its_parameter, NULL));
}

static const char *starts_on_meta(tn_process_group *world, void *data) {
    (void)data;
    tn_module *plain = net_new(0, KEEP_ALL), *net = net_new(1, KEEP_ALL);
    tn_module_to_empty(net, tn_meta());
    tn_fsdp_options options = tn_fsdp_defaults();
    options.device = test_device();
    tn_fsdp_load_full_state_dict(net_sharded(net, world, &options), tn_module_state_dict(plain));
    tn_no_grad();
    REQUIRE_EQUAL(net_loss(net, 0, 0, 1), net_loss(plain, 0, 0, 1));
    return NULL;
}

TEST(a_model_on_the_meta_device_is_sharded_and_then_loaded) {
    EXPECT_NO_PROBLEM(on_ranks(2, starts_on_meta, NULL));
}
