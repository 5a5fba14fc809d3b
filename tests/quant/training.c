/* Quantization-aware training. */
#include "quant/models.h"

static void train(tn_module *model, tn_tensor *input, tn_tensor *target, int steps) {
    tn_adam_options options = tn_adam_defaults();
    options.lr = 0.01;
    tn_optimizer *optimizer = tn_adam(tn_module_parameters(model), &options);
    tn_scheduler *schedule = tn_cosine_annealing_lr(optimizer, steps, 0);
    tn_module_train(model, true);
    for (int step = 0; step < steps; step++) {
        tn_scope scope = tn_scope_begin();
        tn_optimizer_zero_grad(optimizer);
        tn_backward(tn_mse_loss(tn_forward(model, input), target, TN_REDUCE_MEAN));
        tn_optimizer_step(optimizer);
        tn_scheduler_step(schedule);
        tn_scope_end(scope);
    }
    tn_module_eval(model);
}

/* With weights this coarse, a program that rounded them otherwise would be off by tens of percent. */
TEST_LOOP(the_integer_program_computes_what_training_saw, 2) {
    tn_module *model = residual_network();
    tn_tensor *input = noise(TN_DIMS(8, 3, 8, 8));
    tn_qconfig qconfig = tn_qconfig_defaults();
    qconfig.weight_max = 3;
    qconfig.per_channel = _i;
    tn_module *prepared = tn_module_prepare_qat(model, TN_LIST(input), &qconfig);
    train(prepared, input, noise(TN_DIMS(8, 5)), 2);
    tn_module_eval(model);
    tn_program *small = tn_quantization_convert(prepared);
    EXPECT_NEAR(run_program(small, input), tn_forward(prepared, input), 0.005);
    EXPECT(relative_error(tn_forward(model, input), tn_forward(prepared, input)) > 0.1);
    EXPECT(count_calls(small, "quantized_conv") == 6 && count_calls(small, "batch_norm") == 0);
    tn_list *parameters = tn_module_parameters(model);
    for (int64_t i = 0; i < tn_list_size(parameters); i++)
        EXPECT(tn_grad(tn_list_get(parameters, i)) != NULL);
}

TEST(training_wins_back_what_coarse_weights_lose) {
    tn_module *model = tn_nn_sequential();
    tn_module_append(model, tn_nn_linear(8, 48, true));
    tn_module_append(model, tn_nn_relu());
    tn_module_append(model, tn_nn_linear(48, 4, false));
    tn_module_to_device(model, test_device());
    tn_tensor *input = noise(TN_DIMS(16, 8)), *target = tn_detach(tn_forward(model, input));
    tn_qconfig qconfig = tn_qconfig_defaults();
    qconfig.weight_max = 1;
    tn_module *prepared = tn_module_prepare_qat(model, TN_LIST(input), &qconfig);
    tn_forward(prepared, input);
    tn_program *before = tn_quantization_convert(prepared);
    tn_tensor *rough = run_program(before, input);
    train(prepared, input, target, 80);
    EXPECT_NEAR(run_program(tn_quantization_convert(prepared), input), target, 0.6 * relative_error(rough, target));
    EXPECT_EQUAL(run_program(before, input), rough);
}

TEST(each_child_has_its_own_mode) {
    tn_tensor *input = noise(TN_DIMS(4, 3, 8, 8));
    tn_module *prepared = tn_module_prepare_qat(residual_network(), TN_LIST(input), NULL);
    const char *const children[] = {"model", "observers"};
    const char *const buffers[] = {"model.1.running_mean", "observers.0.max_val"};
    tn_forward(prepared, input);
    for (int frozen = 0; frozen < 2; frozen++) {
        tn_list *before = tn_list_clone(tn_module_buffers(prepared));
        tn_module_train(prepared, true);
        tn_module_eval(tn_module_get_submodule(prepared, children[frozen]));
        tn_forward(prepared, tn_mul(input, tn_int(2)));
        for (int i = 0; i < 2; i++)
            EXPECT(tn_equal(tn_module_get_buffer(prepared, buffers[i]), tn_list_find(before, buffers[i])) ==
                   (i == frozen));
    }
    EXPECT(tn_item_int(tn_module_get_buffer(prepared, "model.1.num_batches_tracked")) == 2);
}

TEST(a_prepared_model_is_cloned_and_resumed) {
    tn_tensor *input = noise(TN_DIMS(4, 3, 8, 8));
    tn_module *prepared = tn_module_prepare_qat(residual_network(), TN_LIST(input), NULL);
    tn_module *clone = tn_module_clone(prepared),
              *resumed = tn_module_prepare_qat(residual_network(), TN_LIST(input), NULL);
    tn_free(prepared);
    train(clone, input, noise(TN_DIMS(4, 5)), 1);
    tn_module_load_state_dict(resumed, tn_module_state_dict(clone));
    tn_tensor *output = run_program(tn_quantization_convert(clone), input);
    EXPECT_NEAR(output, tn_forward(clone, input), 0.005);
    EXPECT_EQUAL(run_program(tn_quantization_convert(resumed), input), output);
}
