/* Updates of parameters of every layout, dtype and place. The long decimals are PyTorch 2.13's, in float64. */
#include "support/test.h"

#define EXPECT_PYTORCHS(actual, values)                                                                                \
    EXPECT_WITHIN(actual, test_tensor(TN_FLOAT64, TN_DIMS(COUNT_OF(values)), values, COUNT_OF(values)), 1e-11)

static tn_tensor *start(void) {
    return test_leaf(VECTOR_OF(TN_FLOAT64, 1, -2, 0.5));
}

static void take_steps(tn_optimizer *optimizer, tn_list *parameters, int first, int end) {
    for (int step = first; step < end; step++) {
        tn_optimizer_zero_grad(optimizer);
        for (int64_t i = 0; i < tn_list_size(parameters); i++) {
            tn_tensor *waves = tn_sin(tn_mul(tn_list_get(parameters, i), VECTOR_OF(TN_FLOAT64, 1, 2, 3)));
            tn_backward(tn_sum(tn_div(waves, tn_int(step + 1))));
        }
        EXPECT_OK(tn_optimizer_step(optimizer));
    }
}

static const tn_sgd_options dampened = {
    .size = sizeof dampened, .lr = 0.1, .momentum = 0.8, .dampening = 0.3, .weight_decay = 0.05};
static const double by_dampened[] = {-0.0369222220533859, -0.424165966028508, -0.637667357494785};
static const tn_adamw_options undecayed = {
    .size = sizeof undecayed, .lr = 0.1, .beta1 = 0.9, .beta2 = 0.999, .eps = 1e-8};
static const double by_undecayed[] = {-0.447440388311869, -0.698970517038115, -0.865593539134505};

TEST_LOOP(a_parameter_starts_its_own_count_with_its_first_gradient, 2) {
    tn_tensor *early = start(), *late = start();
    tn_list *both = TN_LIST(early, late);
    tn_optimizer *optimizer = _i ? tn_adamw(both, &undecayed) : tn_sgd(both, &dampened);
    take_steps(optimizer, TN_LIST(early), 0, 3);
    EXPECT_EQUAL(late, start());
    take_steps(optimizer, both, 0, 20);
    if (_i)
        EXPECT_PYTORCHS(late, by_undecayed);
    else
        EXPECT_PYTORCHS(late, by_dampened);
}

TEST(a_parameter_with_gaps_is_updated_where_it_lies) {
    tn_tensor *whole = VECTOR_OF(TN_FLOAT64, 1, 7, -2, 7, 0.5, 7);
    tn_list *parameters = TN_LIST(test_leaf(tn_detach(tn_slice(whole, 0, 0, 6, 2))));
    take_steps(tn_adamw(parameters, &undecayed), parameters, 0, 20);
    EXPECT_PYTORCHS(tn_slice(whole, 0, 0, 6, 2), by_undecayed);
    EXPECT_EQUAL(tn_slice(whole, 0, 1, 6, 2), VECTOR_OF(TN_FLOAT64, 7, 7, 7));
}

TEST(a_complex_number_counts_as_two_reals) {
    const tn_complex128 values[][2] = {{{1, 2}, {-1, 0.5}},
                                       {{1, -2}, {3, 1}},
                                       {{-0.5, 1}, {1, 4}},
                                       {{0.871467297369903, 2.12253570329807}, {-1.1850073943498, 0.310662852244673}}};
    tn_tensor *rows = tn_from_data(values, TN_DIMS(4, 2), TN_COMPLEX128, test_device());
    tn_tensor *parameter = test_leaf(tn_clone(tn_select(rows, 0, 0)));
    tn_optimizer *optimizer = tn_adamw(TN_LIST(parameter), NULL);
    tn_optimizer_set_lr(optimizer, 0, 0.1);
    for (int step = 1; step <= 2; step++) {
        tn_set_grad(parameter, tn_select(rows, 0, step));
        tn_optimizer_step(optimizer);
    }
    EXPECT_WITHIN(parameter, tn_select(rows, 0, 3), 1e-11);
}

TEST_LOOP(a_gradient_may_have_other_strides_than_its_parameter, 4) {
    tn_tensor *parameter = test_leaf(_i % 2 ? tn_detach(tn_t(MATRIX(2, 2, 0))) : MATRIX(2, 2, 0));
    tn_set_grad(parameter, _i % 2 ? MATRIX(2, 2, 1, 1, -1, 1) : tn_t(MATRIX(2, 2, 1, -1, 1, 1)));
    tn_optimizer *optimizer = _i / 2 ? tn_adam(TN_LIST(parameter), NULL) : tn_adamw(TN_LIST(parameter), &undecayed);
    tn_optimizer_set_lr(optimizer, 0, 0.1);
    tn_optimizer_step(optimizer);
    EXPECT_CLOSE(parameter, MATRIX(2, 2, -0.1, -0.1, 0.1, -0.1));
}

TEST(one_group_takes_every_real_dtype_and_empty_parameters) {
    const tn_dtype dtypes[] = {TN_BFLOAT16, TN_FLOAT32, TN_FLOAT16, TN_FLOAT64, TN_BFLOAT16};
    tn_list *parameters = tn_list_new();
    for (int i = 0; i < COUNT_OF(dtypes); i++)
        tn_list_append(parameters, test_leaf(tn_ones(TN_DIMS(67), dtypes[i], test_device())));
    tn_list_append(parameters, test_leaf(tn_empty(TN_DIMS(0, 3), TN_FLOAT32, test_device())));
    for (int64_t i = 0; i < tn_list_size(parameters); i++)
        tn_backward(tn_sum(tn_list_get(parameters, i)));
    tn_optimizer *optimizer = tn_sgd(parameters, NULL);
    tn_optimizer_set_lr(optimizer, 0, 0.5);
    tn_optimizer_step(optimizer);
    for (int i = 0; i < COUNT_OF(dtypes); i++)
        EXPECT_EQUAL(tn_list_get(parameters, i), TENSOR(dtypes[i], TN_DIMS(67), 0.5));
}

/* ---- A whole network ---- */

static tn_tensor *wave(tn_tensor *like, double frequency) {
    tn_tensor *positions = tn_arange(0, tn_numel(like), 1, TN_FLOAT64, tn_cpu());
    return tn_view(tn_sin(tn_mul(positions, tn_float(frequency))), tn_shape(like));
}

static tn_module *small_network(void) {
    tn_module *model = tn_nn_sequential();
    tn_module_append(model, tn_nn_conv2d(1, 2, 3, 1, 1, true));
    tn_module_append(model, tn_nn_tanh());
    tn_module_append(model, tn_nn_max_pool2d(2));
    tn_module_append(model, tn_nn_flatten());
    tn_module_append(model, tn_nn_linear(8, 3, true));
    tn_module_to_dtype(model, TN_FLOAT64);
    tn_list *parameters = tn_module_parameters(model);
    for (int i = 0; i < tn_list_size(parameters); i++) {
        tn_tensor *parameter = tn_detach(tn_list_get(parameters, i));
        tn_copy_(parameter, tn_mul(wave(parameter, i + 1.5), tn_float(0.5)));
    }
    return model;
}

TEST(a_network_follows_pytorch_though_it_moves_half_way) {
    const double losses[] = {1.09335067142037,  1.00055529149233,  0.956727896132815, 0.921852184894514,
                             0.891873380882635, 0.866551489470219, 0.849099638610795, 0.840864961268013};
    tn_module *model = small_network();
    tn_tensor *input = wave(tn_empty(TN_DIMS(4, 1, 4, 4), TN_FLOAT64, tn_cpu()), 0.7);
    tn_tensor *targets = tn_to_device(VECTOR_OF(TN_INT64, 0, 2, 1, 2), tn_cpu());
    tn_optimizer *optimizer = tn_adamw(tn_module_parameters(model), NULL);
    tn_optimizer_set_lr(optimizer, 0, 0.05);
    tn_scheduler *schedule = tn_cosine_annealing_lr(optimizer, COUNT_OF(losses), 0);
    for (int step = 0; step < COUNT_OF(losses); step++) {
        if (step == 3) {
            tn_module_to_device(model, test_device());
            tn_module_to_memory_format(model, TN_CHANNELS_LAST);
            input = tn_to_device(input, test_device());
            targets = tn_to_device(targets, test_device());
        }
        tn_tensor *loss = tn_cross_entropy(tn_forward(model, input), targets, TN_REDUCE_MEAN);
        tn_optimizer_zero_grad(optimizer);
        tn_backward(loss);
        tn_optimizer_step(optimizer);
        tn_scheduler_step(schedule);
        EXPECT_WITHIN(loss, TENSOR(TN_FLOAT64, TN_NO_DIMS, losses[step]), 1e-9);
    }
}

TEST(state_follows_a_parameter_to_another_dtype_and_layout) {
    tn_tensor *parameter = test_leaf(MATRIX(2, 2, 0));
    tn_sgd_options options = {.size = sizeof options, .lr = 1, .momentum = 0.5};
    tn_optimizer *optimizer = tn_sgd(TN_LIST(parameter), &options);
    tn_set_grad(parameter, MATRIX(2, 2, 2, 4, 6, 8));
    tn_optimizer_step(optimizer);
    tn_set_data(parameter, tn_t(TENSOR(TN_FLOAT64, TN_DIMS(2, 2), 0)));
    tn_set_grad(parameter, tn_zeros_like(parameter));
    tn_optimizer_step(optimizer);
    EXPECT_EQUAL(parameter, TENSOR(TN_FLOAT64, TN_DIMS(2, 2), -1, -2, -3, -4));
}
