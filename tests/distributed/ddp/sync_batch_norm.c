/* Synchronised batch norm, against plain batch norm on the whole batch. */
#include "distributed/ddp/models.h"

static tn_tensor *rows_of(tn_tensor *whole, const int *sizes, int rank) {
    int64_t first = 0;
    for (int other = 0; other < rank; other++)
        first += sizes[other];
    return tn_narrow(whole, 0, first, sizes[rank]);
}

static const char *matches_whole_batch(tn_module *alone, tn_tensor *input, const int *sizes, double tolerance,
                                       tn_process_group *world) {
    int rank = tn_get_rank(world);
    tn_module *layer = tn_module_clone(alone);
    tn_convert_sync_batchnorm(layer, world);
    for (int step = 0; step < 2; step++) {
        tn_tensor *whole = test_leaf(tn_add(input, tn_int(step))), *weights = noise(tn_shape(input), 1);
        tn_tensor *own = test_leaf(tn_clone(tn_detach(rows_of(whole, sizes, rank))));
        tn_tensor *expected = tn_forward(alone, whole), *output = tn_forward(layer, own);
        tn_backward(tn_sum(tn_mul(expected, weights)));
        tn_backward(tn_sum(tn_mul(output, rows_of(weights, sizes, rank))));
        REQUIRE_WITHIN(output, rows_of(expected, sizes, rank), tolerance);
        REQUIRE_WITHIN(tn_grad(own), rows_of(tn_grad(whole), sizes, rank), tolerance);
        REQUIRE(tn_dim(own) != 4 || tn_is_contiguous_with(output, TN_CHANNELS_LAST));
    }
    tn_list *parameters = tn_module_parameters(layer);
    if (tn_list_size(parameters) == 0)
        return NULL;
    for (int64_t i = 0; i < tn_list_size(parameters); i++)
        tn_all_reduce(tn_grad(tn_list_get(parameters, i)), TN_COLLECTIVE_SUM, world);
    REQUIRE_NO_PROBLEM(compare_grads(layer, alone, tolerance));
    REQUIRE_NO_PROBLEM(compare_states(layer, alone, tolerance));
    return compare_replicas(tn_module_buffers(layer), world);
}

static tn_module *with_random_weights(tn_module *layer) {
    tn_list *parameters = tn_module_parameters(layer);
    for (int64_t i = 0; i < tn_list_size(parameters); i++)
        tn_normal_(tn_detach(tn_list_get(parameters, i)), 0, 1, NULL);
    return layer;
}

static const char *normalizes(tn_process_group *world, void *unused) {
    (void)unused;
    static const int sizes[][3] = {{2, 2, 2}, {1, 0, 5}, {0, 1, 1}, {0, 0, 0}};
    tn_nn_batch_norm_options averaging = tn_nn_batch_norm_defaults(), bare = averaging;
    averaging.momentum = NAN;
    averaging.eps = 0.1;
    bare.affine = bare.track_running_stats = false;
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        int64_t rows = sizes[i][0] + sizes[i][1] + sizes[i][2];
        tn_tensor *images = tn_contiguous_with(noise(TN_DIMS(rows, 3, 2, 2), 0), TN_CHANNELS_LAST);
        const struct {
            tn_module *layer;
            tn_tensor *input;
            double tolerance;
        } cases[] = {
            {in_double(tn_nn_batch_norm1d(3)), noise(TN_DIMS(rows, 3), 0), 1e-10},
            {in_double(tn_nn_batch_norm2d_with(3, &averaging)), images, 1e-10},
            {tn_nn_batch_norm1d_with(3, &bare), noise(TN_DIMS(rows, 3, 2), 0), 1e-10},
            {tn_nn_batch_norm2d(3), tn_to_dtype(images, TN_BFLOAT16), test_tolerance(TN_BFLOAT16)},
        };
        for (int k = 0; k < COUNT_OF(cases); k++)
            REQUIRE_NO_PROBLEM(matches_whole_batch(with_random_weights(cases[k].layer), cases[k].input, sizes[i],
                                                   cases[k].tolerance, world));
    }
    return NULL;
}

TEST(even_uneven_and_empty_batches_match_the_whole_batch) {
    EXPECT_NO_PROBLEM(test_on_ranks(3, normalizes, NULL));
}

static const char *trains(tn_process_group *world, void *unused) {
    (void)unused;
    tn_module *alone = in_double(TN_SEQUENTIAL(perceptron(), TN_SEQUENTIAL(tn_nn_batch_norm1d(WIDTH)), perceptron()));
    tn_module *net = tn_module_clone(alone);
    tn_convert_sync_batchnorm(net, world);
    tn_ddp_options options = small_buckets();
    tn_module *model = tn_ddp(net, world, &options);
    tn_optimizer *optimizer = momentum_sgd(model), *alone_optimizer = momentum_sgd(alone);
    for (int step = 0; step < 20; step++) {
        tn_tensor *whole = noise(TN_DIMS(BATCH, WIDTH), step);
        train_step(model, optimizer, share(whole, world));
        train_step(alone, alone_optimizer, whole);
    }
    return compare_states(net, alone, 1e-9);
}

TEST_LOOP(a_converted_model_under_ddp_matches_one_process, 2) {
    EXPECT_NO_PROBLEM(test_on_ranks(_i + 2, trains, NULL));
}

/* Rank 0 has no use for "b", so its first bucket is complete before the norm's all-reduce, and that of rank 1 after. */
static tn_tensor *norm_between(tn_module *self, tn_tensor *input, void *world) {
    tn_tensor *scaled = tn_mul(input, tn_module_get_parameter(self, tn_get_rank(world) ? "b" : "a"));
    return tn_forward(tn_module_child(self, 0), scaled);
}

static const char *keeps_order(tn_process_group *world, void *unused) {
    (void)unused;
    tn_nn_batch_norm_options bare = tn_nn_batch_norm_defaults();
    bare.affine = false;
    tn_module *net = tn_module_new("NormBetween", norm_between, world, NULL);
    tn_module_register_parameter(net, "a", VECTOR(1));
    tn_module_register_parameter(net, "b", VECTOR(1));
    tn_module_append(net, tn_nn_batch_norm1d_with(1, &bare));
    tn_convert_sync_batchnorm(net, world);
    tn_ddp_options options = tn_ddp_defaults();
    options.bucket_cap_mb = 0;
    options.find_unused_parameters = true;
    tn_backward(tn_sum(tn_exp(tn_forward(tn_ddp(net, world, &options), MATRIX(2, 1, 1, 2 + tn_get_rank(world))))));
    return compare_replicas(TN_LIST(grad_of(net, "a"), grad_of(net, "b")), world);
}

TEST(buckets_keep_their_place_among_the_norms_when_ranks_use_different_parameters) {
    EXPECT_NO_PROBLEM(test_on_ranks(2, keeps_order, NULL));
}

static const char *meets_edges(tn_process_group *world, void *unused) {
    (void)unused;
    int rank = tn_get_rank(world);
    tn_module *layer = tn_nn_batch_norm1d(1);
    tn_convert_sync_batchnorm(layer, world);
    REQUIRE_ERROR(tn_forward(layer, tn_ones(TN_DIMS(rank, 1), TN_FLOAT32, tn_cpu())), TN_ERROR_SHAPE, "more than one");
    REQUIRE_EQUAL(tn_module_get_buffer(layer, "running_mean"), VECTOR(0));
    REQUIRE_EQUAL(tn_forward(layer, TENSOR(TN_FLOAT32, TN_DIMS(1, 1, 25), 123456792)),
                  TENSOR(TN_FLOAT32, TN_DIMS(1, 1, 25), 0));
    REQUIRE_WITHIN(tn_forward(layer, MATRIX(2, 1, 30000 + 4 * rank, 30002 + 4 * rank)),
                   rank ? MATRIX(2, 1, 0.4472, 1.3416) : MATRIX(2, 1, -1.3416, -0.4472), 1e-4);

    tn_module *copy = tn_module_clone(layer);
    REQUIRE(tn_nn_is_sync_batch_norm(copy) && !tn_nn_is_sync_batch_norm(tn_nn_tanh()));
    tn_module_eval(layer);
    tn_convert_sync_batchnorm(copy, NULL);
    if (rank == 0)
        REQUIRE(tn_forward(layer, MATRIX(1, 1, 0)) && tn_forward(copy, MATRIX(2, 1, 0, 1)));
    return NULL;
}

TEST(cancellation_too_few_values_and_layers_that_stay_local) {
    EXPECT_NO_PROBLEM(test_on_ranks(2, meets_edges, NULL));
}

static const char *refuses(tn_process_group *world, void *unused) {
    (void)unused;
    tn_tensor *x = test_leaf(MATRIX(2, 1, 0, 1)), *y = tn_sync_batch_norm(x, NULL, NULL, NULL, NULL, 0.1, 1e-5, world);
    tn_backward_options options = tn_backward_defaults();
    options.create_graph = true;
    REQUIRE_ERROR(tn_autograd_grad(TN_LIST(tn_sum(y)), TN_LIST(x), NULL, &options), TN_ERROR_AUTOGRAD, "create_graph");
    REQUIRE_ERROR(tn_sync_batch_norm(x, NULL, NULL, VECTOR(1, 2), NULL, 0.1, 1e-5, world), TN_ERROR_SHAPE,
                  "`weight` is [2], but the input is [2, 1]");
    REQUIRE_ERROR(tn_sync_batch_norm(VECTOR(1), NULL, NULL, NULL, NULL, 0.1, 1e-5, world), TN_ERROR_SHAPE,
                  "[N, C, ...]");
    return NULL;
}

TEST(second_derivatives_and_bad_arguments_are_refused) {
    EXPECT_NO_PROBLEM(test_on_ranks(1, refuses, NULL));
}
