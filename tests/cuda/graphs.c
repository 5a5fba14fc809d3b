/* CUDA graphs: a replay does what the captured calls would have done, in memory that is the graph's own. */
#include "cuda/trainer.h"

enum { STEPS = 12 };

TEST(a_capture_runs_nothing_and_each_replay_runs_it_all) {
    tn_tensor *x = VECTOR(1, 2);
    tn_cuda_graph *graph = tn_cuda_graph_begin(test_device());
    tn_add_(x, tn_int(1));
    tn_tensor *square = tn_mul(x, x);
    EXPECT_OK(tn_cuda_graph_end(graph));
    EXPECT_EQUAL(x, VECTOR(1, 2));
    tn_cuda_graph_replay(graph);
    tn_cuda_graph_replay(graph);
    EXPECT_EQUAL(square, VECTOR(9, 16));
    tn_copy_(x, VECTOR(9, 19));
    tn_cuda_graph_replay(graph);
    EXPECT_EQUAL(square, VECTOR(100, 400));
}

/* The first step is always eager, so that the optimizer makes its state. */
static struct trainer train(tn_dtype dtype, bool with_graph, double *losses) {
    struct trainer trainer = trainer_new(test_device(), dtype, TN_CHANNELS_LAST);
    tn_cuda_graph *graph = NULL;
    tn_tensor *loss = NULL;
    for (int step = 0; step < STEPS; step++) {
        if (with_graph && step == 1) {
            graph = tn_cuda_graph_begin(test_device());
            loss = trainer_step(&trainer);
            EXPECT_OK(tn_cuda_graph_end(graph));
        }
        trainer_load(&trainer, step);
        if (graph)
            tn_cuda_graph_replay(graph);
        else
            loss = trainer_step(&trainer);
        EXPECT_OK(tn_scheduler_step(trainer.scheduler));
        losses[step] = tn_item(loss);
    }
    return trainer;
}

/* Equal bits show that each replay has its own dropout mask, step count and learning rate. */
TEST_LOOP(a_whole_training_step_replays_as_it_runs_eagerly, 2) {
    tn_set_setting(TN_SETTING_DETERMINISTIC, 1);
    double expected[STEPS], losses[STEPS];
    struct trainer eager = train(dtypes[_i], false, expected), replayed = train(dtypes[_i], true, losses);
    for (int step = 0; step < STEPS; step++)
        ck_assert_double_eq(losses[step], expected[step]);
    expect_same_weights(&replayed, &eager, 0);
}

static tn_tensor *draw(tn_device device) {
    return tn_randint(0, 1000000, TN_DIMS(50), TN_INT64, device);
}

TEST(replays_and_eager_calls_share_the_generator) {
    tn_cuda_graph *graph = tn_cuda_graph_begin(test_device());
    tn_tensor *first = draw(test_device()), *second = draw(test_device());
    tn_cuda_graph_end(graph);
    tn_list *drawn = tn_list_new();
    tn_seed(3);
    hold_back(tn_current_stream(test_device()));
    for (int round = 0; round < 3; round++) {
        tn_cuda_graph_replay(graph);
        tn_list_append(drawn, tn_clone(first));
        tn_list_append(drawn, tn_clone(second));
        tn_list_append(drawn, draw(test_device()));
    }
    tn_seed(3);
    for (int i = 0; i < 9; i++)
        EXPECT_SAME_AS_CPU(tn_list_get(drawn, i), draw(tn_cpu()));
}

TEST(no_other_tensor_gets_the_memory_of_a_graph) {
    tn_tensor *x = MATRIX(10, 100, 3);
    tn_memory_trim(test_device());
    int64_t reserved = tn_memory_reserved(test_device());
    tn_scope whole = tn_scope_begin();
    tn_cuda_graph *graph = tn_cuda_graph_begin(test_device());
    tn_scope step = tn_scope_begin();
    tn_tensor *total = tn_scope_end_with(step, tn_sum(tn_mul(tn_neg(x), x)));
    tn_cuda_graph_end(graph);

    tn_memory_trim(test_device());
    tn_tensor *bystanders[] = {tn_zeros_like(x), tn_zeros_like(x), tn_zeros_like(x)};
    tn_cuda_graph_replay(graph);
    EXPECT(tn_item(total) == -9000);
    for (int i = 0; i < COUNT_OF(bystanders); i++)
        EXPECT_EQUAL(bystanders[i], MATRIX(10, 100, 0));
    tn_scope_end(whole);
    tn_memory_trim(test_device());
    EXPECT(tn_memory_reserved(test_device()) == reserved);
}

TEST(a_result_outlives_its_graph_even_while_the_replay_is_queued) {
    tn_tensor *x = VECTOR(1, 2);
    tn_cuda_graph *graph = tn_cuda_graph_begin(test_device());
    tn_tensor *y = tn_add(tn_mul(x, x), tn_floor_divide(tn_rand_like(x), tn_int(1)));
    tn_cuda_graph_end(graph);
    hold_back(tn_current_stream(test_device()));
    tn_cuda_graph_replay(graph);
    tn_free(graph);
    tn_memory_trim(test_device());
    EXPECT_EQUAL(y, VECTOR(1, 4));
}

/* No other test has this size, so the plans are made inside the capture. */
TEST(vendor_libraries_need_no_warm_up) {
    tn_set_setting(TN_SETTING_CONV_BENCHMARK, 1);
    tn_tensor *x = whole_numbers(TN_FLOAT32, TN_DIMS(16, CUBLAS_DEPTH), 1);
    tn_cuda_graph *graph = tn_cuda_graph_begin(test_device());
    tn_tensor *product = linear_by_cublas(x, x), *convolved = linear_by_cudnn(x, x);
    tn_cuda_graph_end(graph);
    tn_cuda_graph_replay(graph);
    tn_tensor *expected = tn_linear(on_cpu(x), on_cpu(x), NULL);
    EXPECT_LIKE_CPU(product, expected);
    EXPECT_LIKE_CPU(convolved, expected);
}

/* Gives `-x`, computed on a second stream that joins the capture. */
static tn_tensor *negate_on(tn_stream *side, tn_tensor *x) {
    tn_scope scope = tn_scope_begin();
    tn_stream_wait_stream(side, tn_current_stream(test_device()));
    tn_set_stream(side);
    return tn_scope_end_with(scope, tn_neg(x));
}

TEST(a_second_stream_can_join_a_capture_and_must_be_waited_for) {
    tn_stream *side = tn_stream_new(test_device(), 0);
    tn_tensor *x = VECTOR(1, 2);
    tn_cuda_graph *graph = tn_cuda_graph_begin(test_device());
    tn_tensor *negated = negate_on(side, tn_mul(x, x));
    tn_stream_wait_stream(tn_current_stream(test_device()), side);
    tn_tensor *y = tn_add(negated, x);
    tn_cuda_graph_end(graph);
    tn_cuda_graph_replay(graph);
    EXPECT_EQUAL(y, VECTOR(0, -2));

    graph = tn_cuda_graph_begin(test_device());
    negate_on(side, x);
    EXPECT_ERROR(tn_cuda_graph_end(graph), TN_ERROR_STATE, "unjoined");
    EXPECT_EQUAL(tn_neg(x), VECTOR(-1, -2));
}

TEST(waiting_during_a_capture_is_an_error_that_leaves_the_device_usable) {
    tn_tensor *x = VECTOR(4);
    tn_cuda_graph *graph = tn_cuda_graph_begin(test_device());
    EXPECT_ERROR(tn_synchronize(test_device()), TN_ERROR_STATE, "captured");
    EXPECT_ERROR(tn_copy_(x, tn_ones(TN_DIMS(1), TN_FLOAT32, tn_cpu())), TN_ERROR_STATE, "captured");
    tn_item(tn_sqrt(x));
    EXPECT_ERROR(tn_cuda_graph_end(graph), TN_ERROR_STATE, "captured");
    EXPECT_ERROR(tn_cuda_graph_replay(graph), TN_ERROR_STATE, "replay");
    EXPECT(tn_item(tn_sqrt(x)) == 2);
}

TEST(calls_out_of_turn_are_errors) {
    tn_tensor *x = test_leaf(VECTOR(4));
    tn_optimizer *optimizer = tn_sgd(TN_LIST(x), NULL);
    tn_cuda_graph *graph = tn_cuda_graph_begin(test_device());
    EXPECT_ERROR(tn_cuda_graph_begin(test_device()), TN_ERROR_STATE, "captur");
    EXPECT_ERROR(tn_cuda_graph_replay(graph), TN_ERROR_STATE, "captur");
    EXPECT_ERROR(tn_optimizer_set_lr(optimizer, 0, 1), TN_ERROR_STATE, "between replays");
    tn_neg(x);
    EXPECT_OK(tn_cuda_graph_end(graph));
    EXPECT_ERROR(tn_cuda_graph_end(graph), TN_ERROR_STATE, "captur");
}

TEST(freeing_a_graph_ends_its_capture) {
    tn_tensor *x = VECTOR(4);
    tn_cuda_graph *graph = tn_cuda_graph_begin(test_device());
    tn_neg_(x);
    tn_free(graph);
    EXPECT(tn_item(tn_sqrt(x)) == 2);
}

TEST(a_replay_reports_a_bad_index) {
    tn_tensor *x = VECTOR(10, 20), *index = VECTOR_OF(TN_INT64, 1);
    tn_cuda_graph *graph = tn_cuda_graph_begin(test_device());
    tn_tensor *selected = tn_index_select(x, 0, index);
    tn_cuda_graph_end(graph);
    tn_cuda_graph_replay(graph);
    EXPECT(tn_item(selected) == 20);
    tn_fill_(index, tn_int(2));
    tn_cuda_graph_replay(graph);
    EXPECT_ERROR(tn_item(selected), TN_ERROR_INDEX, "index 2");
}
