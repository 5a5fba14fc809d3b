/* Programs that write their state or their inputs, or draw random numbers, and state that changes under a runner. */
#include "graph/runner/twins.h"

FUNCTION(accumulate) {
    tn_add_(data, tn_cumsum(INPUT(0), 0));
    tn_mul_(INPUT(1), tn_softmax(data, 0));
    return TN_LIST(tn_sum(INPUT(1)));
}

TEST(a_replay_writes_state_and_inputs) {
    tn_tensor *total = RANDOM(5);
    tn_runner *runner = twins_of(accumulate, TN_LIST(RANDOM(5), RANDOM(5)), total).runner;
    tn_tensor *eager_total = tn_clone(total);
    for (int step = 0; step < 4; step++) {
        tn_list *inputs = TN_LIST(RANDOM(5), step < 2 ? RANDOM(5) : tn_narrow(RANDOM(9), 0, step, 5));
        tn_list *copies = tn_list_clone(inputs);
        int64_t versions[] = {tn_tensor_version(total), tn_tensor_version(INPUT(0)), tn_tensor_version(INPUT(1))};
        EXPECT_NO_PROBLEM(compare_lists(tn_runner_run(runner, inputs), accumulate(copies, eager_total)));
        EXPECT_NO_PROBLEM(compare_lists(TN_LIST(total, INPUT(1)), TN_LIST(eager_total, tn_list_get(copies, 1))));
        EXPECT(tn_tensor_version(total) > versions[0] && tn_tensor_version(INPUT(0)) == versions[1] &&
               tn_tensor_version(INPUT(1)) > versions[2]);
    }
    EXPECT(stats_of(runner).replayed == 2);
}

FUNCTION(draw) {
    tn_tensor *noise = tn_randn(TN_DIMS(70), TN_FLOAT32, test_device());
    tn_rand_like(noise); /* unused, but it moves the generator on */
    return TN_LIST(tn_add(tn_dropout(INPUT(0), 0.5, true), noise), tn_rand(TN_DIMS(3), TN_FLOAT32, test_device()));
}

TEST(each_replay_draws_what_the_ops_would) {
    tn_list *inputs = TN_LIST(RANDOM(70));
    struct twins twins = twins_of(draw, inputs, NULL);
    EXPECT_REPLAYS(twins, inputs);
    tn_seed(5);
    EXPECT_TWINS(twins, inputs);
    EXPECT(stats_of(twins.runner).graph_launches == (test_device().type == TN_DEVICE_CUDA ? 3 : 0));
    tn_set_default_generator(tn_generator_new(9));
    EXPECT_REPLAYS(twins, inputs);
}

FUNCTION(draw_from_own) {
    tn_normal_(INPUT(0), 0, 1, data);
    return TN_LIST(INPUT(0));
}

TEST(a_replay_draws_from_the_generator_that_the_op_was_given) {
    tn_generator *generator = tn_generator_new(3), *twin = tn_generator_new(3);
    tn_list *inputs = TN_LIST(RANDOM(9)), *eager = tn_list_clone(inputs);
    tn_runner *runner = twins_of(draw_from_own, inputs, generator).runner;
    draw_from_own(eager, twin);
    for (int step = 0; step < 3; step++)
        EXPECT_NO_PROBLEM(compare_lists(tn_runner_run(runner, inputs), draw_from_own(eager, twin)));
    EXPECT(stats_of(runner).replayed == 2);
}

/* ---- Training ---- */

struct trainer {
    tn_module *model;
    tn_optimizer *optimizer;
};

static struct trainer trainer_new(void) {
    tn_seed(1);
    tn_module *model =
        tn_nn_sequential_from((tn_module *[]){tn_nn_conv2d(1, 3, 3, 1, 1, false), tn_nn_batch_norm2d(3), tn_nn_relu(),
                                              tn_nn_flatten(), tn_nn_dropout(0.25), tn_nn_linear(48, 4, true)},
                              6);
    tn_module_to_device(model, test_device());
    return (struct trainer){model, tn_adamw(tn_module_parameters(model), NULL)};
}

FUNCTION(train) {
    const struct trainer *trainer = data;
    tn_tensor *loss = tn_cross_entropy(tn_forward(trainer->model, INPUT(0)), INPUT(1), TN_REDUCE_MEAN);
    tn_backward(loss);
    tn_optimizer_step(trainer->optimizer);
    tn_optimizer_zero_grad(trainer->optimizer);
    return TN_LIST(tn_detach(loss));
}

static tn_list *batch_for(int step) {
    tn_seed((uint64_t)step + 10);
    return TN_LIST(RANDOM(4, 1, 4, 4), VECTOR_OF(TN_INT64, step % 4, 1, 2, 3));
}

TEST(a_captured_training_step_follows_the_eager_one) {
    struct trainer eager = trainer_new(), captured = trainer_new();
    tn_program_capture_options options = tn_program_capture_defaults();
    options.training_step = true;
    train(batch_for(0), &eager);
    train(batch_for(1), &eager);
    train(batch_for(0), &captured);
    tn_runner *runner = tn_runner_new(tn_program_capture(train, batch_for(1), &captured, &options), NULL);
    for (int step = 2; step < 7; step++) {
        tn_optimizer_set_lr(eager.optimizer, 0, 0.1 / step);
        tn_optimizer_set_lr(captured.optimizer, 0, 0.1 / step);
        tn_list *expected = train(batch_for(step), &eager);
        EXPECT_NO_PROBLEM(compare_lists(tn_runner_run(runner, batch_for(step)), expected));
    }
    EXPECT_NO_PROBLEM(compare_lists(tn_module_state_dict(captured.model), tn_module_state_dict(eager.model)));
    EXPECT(stats_of(runner).replayed == 4);
    EXPECT(stats_of(runner).graph_launches == (test_device().type == TN_DEVICE_CUDA ? 4 : 0));
}

/* ---- State that changes between runs ---- */

TEST(a_runner_follows_parameters_that_are_written_or_moved) {
    tn_module *model = trainer_new().model;
    tn_module_eval(model);
    tn_list *inputs = TN_LIST(RANDOM(2, 1, 4, 4));
    tn_program *program = tn_program_capture_module(model, inputs);
    struct twins twins = {program, tn_runner_new(program, NULL)};
    EXPECT_REPLAYS(twins, inputs);
    EXPECT(!tn_requires_grad(tn_list_get(tn_runner_run(twins.runner, inputs), 0)));
    tn_no_grad();
    tn_tensor *weight = tn_list_get(tn_module_parameters(model), 0);
    tn_neg_(weight);
    EXPECT_TWINS(twins, inputs);
    EXPECT(stats_of(twins.runner).planned == 1);

    tn_tensor *other = tn_mul(weight, tn_int(3));
    tn_storage_release(weight);
    EXPECT_ERROR(tn_runner_run(twins.runner, inputs), TN_ERROR_STATE, "released");
    tn_storage_refill(weight, other);
    EXPECT_REPLAYS(twins, inputs);
    tn_module_to_dtype(model, TN_FLOAT64);
    tn_module_to_dtype(model, TN_FLOAT32);
    tn_neg_(weight);
    EXPECT_REPLAYS(twins, inputs);
}

TEST(a_constant_that_is_written_after_all_costs_one_more_plan) {
    tn_program *program = tn_program_new();
    tn_tensor *constant = RANDOM(4);
    tn_input_spec spec = {sizeof spec, TN_DIMS(4), NULL, test_device(), TN_FLOAT32, {0}};
    tn_variable x = tn_program_add_input(program, "x", &spec);
    tn_variable state = tn_program_add_state(program, TN_NODE_CONSTANT, NULL, constant);
    tn_variable grown =
        tn_program_add_call(program, tn_op_find("exp"), (tn_operand[]){tn_operand_variable(&state)}, 1, NULL);
    tn_operand both[] = {tn_operand_variable(&x), tn_operand_variable(&grown)};
    tn_program_add_output(program, NULL, tn_program_add_call(program, tn_op_find("mul.Tensor"), both, 2, NULL));
    struct twins twins = {program, tn_runner_new(program, NULL)};
    EXPECT_REPLAYS(twins, TN_LIST(RANDOM(4)));
    EXPECT(stats_of(twins.runner).constant_bytes == 16);
    for (int step = 0; step < 3; step++) {
        tn_add_(constant, tn_float(0.5));
        EXPECT_TWINS(twins, TN_LIST(RANDOM(4)));
    }
    EXPECT(stats_of(twins.runner).planned == 2);
}

/* ---- Devices and streams ---- */

FUNCTION(round_trip) {
    tn_tensor *scaled = tn_mul(tn_to_device(tn_cumsum(INPUT(0), 0), test_device()), INPUT(1));
    return TN_LIST(tn_exp(tn_to_device(tn_softmax(tn_neg(scaled), 0), tn_cpu())));
}

FUNCTION(scale_from_host) {
    return TN_LIST(tn_cumsum(tn_softmax(tn_neg(tn_mul(tn_cumsum(INPUT(0), 0), INPUT(1))), 0), 0));
}

TEST(values_on_the_host_are_read_in_each_replay) {
    tn_tensor *factor = tn_rand(TN_NO_DIMS, TN_FLOAT32, tn_cpu());
    tn_list *inputs = TN_LIST(tn_to_device(RANDOM(6), tn_cpu()), factor);
    EXPECT_REPLAYS(twins_of(round_trip, inputs, NULL), inputs);
    inputs = TN_LIST(RANDOM(6), factor);
    EXPECT_REPLAYS(twins_of(scale_from_host, inputs, NULL), inputs);
}

TEST(replays_on_two_streams_do_not_meet_in_the_arena) {
    tn_list *inputs[] = {TN_LIST(RANDOM(6), SCALAR(2)), TN_LIST(RANDOM(6), SCALAR(3))}, *outputs[2];
    struct twins twins = twins_of(scale_from_host, inputs[0], NULL);
    tn_runner_run(twins.runner, inputs[0]);
    tn_synchronize(test_device());
    tn_stream *streams[] = {tn_stream_new(test_device(), 0), tn_stream_new(test_device(), 0)};
    for (int i = 0; i < 2; i++) {
        tn_scope scope = tn_scope_begin();
        tn_set_stream(streams[i]);
        outputs[i] = tn_scope_end_with(scope, tn_runner_run(twins.runner, inputs[i]));
    }
    tn_stream_synchronize(streams[1]);
    EXPECT(tn_stream_query(streams[0]));
    for (int i = 0; i < 2; i++)
        EXPECT_NO_PROBLEM(compare_lists(outputs[i], tn_program_run(twins.program, inputs[i])));
}
