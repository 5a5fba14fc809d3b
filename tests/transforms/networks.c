/* Modules under transforms: per-sample gradients and ensembles, against loops. */
#include "transforms/funcs.h"

enum { SAMPLES = 3, CLASSES = 4 };

/* The inputs are the named parameters, and then a sample and its class. */
static tn_list *sample_loss(tn_list *inputs, void *model) {
    tn_tensor *output =
        tn_list_get(tn_functional_call(model, inputs, TN_LIST(tn_unsqueeze(tn_list_get(inputs, -2), 0))), 0);
    tn_tensor *logits = tn_narrow(tn_flatten(output, 1, -1), 1, 0, CLASSES);
    return TN_LIST(tn_cross_entropy(logits, tn_unsqueeze(tn_list_get(inputs, -1), 0), TN_REDUCE_MEAN));
}

static void check_per_sample_gradients(tn_module *model, tn_tensor *samples) {
    tn_module_to(model, test_device(), TN_FLOAT64, TN_PRESERVE_FORMAT);
    tn_tensor *classes = VECTOR_OF(TN_INT64, 3, 0, 1);
    tn_list *parameters = tn_module_parameters(model), *inputs = tn_list_copy(parameters);
    int64_t count = tn_list_size(parameters);
    tn_list_extend(inputs, TN_LIST(samples, classes));
    tn_list *gradients =
        tn_func_call(tn_func_vmap(tn_func_grad(tn_func_new(sample_loss, model, NULL), count), count), inputs);
    EXPECT(gradients);
    for (int sample = 0; sample < SAMPLES; sample++) {
        tn_list *loss = sample_loss(TN_LIST(tn_select(samples, 0, sample), tn_select(classes, 0, sample)), model);
        tn_list *expected = tn_autograd_grad(loss, parameters, NULL, NULL);
        for (int64_t i = 0; i < count; i++)
            EXPECT_CLOSE(tn_select(tn_list_find(gradients, tn_list_name(parameters, i)), 0, sample),
                         tn_list_get(expected, i));
    }
}

TEST(per_sample_gradients_of_a_cnn) {
    tn_module *frozen = tn_nn_batch_norm2d(4);
    tn_module_eval(frozen);
    check_per_sample_gradients(TN_SEQUENTIAL(tn_nn_conv2d(2, 4, 3, 1, 0, true), tn_nn_group_norm(2, 4), tn_nn_relu(),
                                             frozen, tn_nn_max_pool2d(2), tn_nn_flatten(),
                                             tn_nn_linear(16, CLASSES, true)),
                               doubles(TN_DIMS(SAMPLES, 2, 6, 6)));
}

TEST(per_sample_gradients_of_a_transformer) {
    tn_module *model = TN_SEQUENTIAL(tn_nn_embedding(5, 8), tn_nn_transformer_encoder_layer(8, 2, NULL));
    tn_module_eval(model);
    check_per_sample_gradients(model, TENSOR(TN_INT64, TN_DIMS(SAMPLES, 4), 0, 1, 1, 4, 2));
}

TEST(per_sample_gradients_of_an_lstm) {
    check_per_sample_gradients(tn_nn_lstm(3, CLASSES, NULL), doubles(TN_DIMS(SAMPLES, 2, 3)));
}

static tn_list *run_member(tn_list *inputs, void *model) {
    return tn_functional_call(model, inputs, TN_LIST(tn_list_get(inputs, 0)));
}

TEST(an_ensemble_trains_as_its_members_do) {
    tn_module *members[2];
    for (int i = 0; i < 2; i++) {
        members[i] = TN_SEQUENTIAL(tn_nn_conv2d(2, 3, 3, 1, 0, true), tn_nn_batch_norm2d(3), tn_nn_flatten(),
                                   tn_nn_linear(12, 2, true));
        tn_module_to(members[i], test_device(), TN_FLOAT64, TN_PRESERVE_FORMAT);
    }
    tn_tensor *images = doubles(TN_DIMS(5, 2, 4, 4));
    tn_list *parameters, *buffers, *inputs = TN_LIST(images);
    tn_stack_module_state(members, 2, &parameters, &buffers);
    tn_list_extend(inputs, parameters);
    tn_list_extend(inputs, buffers);
    tn_tensor *outputs =
        tn_list_get(tn_func_call(tn_func_vmap(tn_func_new(run_member, members[0], NULL), 1), inputs), 0);
    EXPECT_OK(tn_backward(tn_sum(tn_square(outputs))));
    for (int i = 0; i < 2; i++) {
        tn_backward(tn_sum(tn_square(tn_forward(members[i], images))));
        tn_list *own = tn_module_parameters(members[i]);
        for (int64_t p = 0; p < tn_list_size(own); p++)
            EXPECT_CLOSE(tn_select(tn_grad(tn_list_get(parameters, p)), 0, i), tn_grad(tn_list_get(own, p)));
        EXPECT_CLOSE(tn_select(tn_list_find(buffers, "1.running_var"), 0, i),
                     tn_list_find(tn_module_buffers(members[i]), "1.running_var"));
    }
}
