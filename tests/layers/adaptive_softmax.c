/* The adaptive softmax: its three calls against each other, and against probabilities worked out by hand. */
#include "layers/helpers.h"

enum { FEATURES = 8, CLASSES = 7 };

static tn_module *two_clusters(void) {
    return tn_nn_adaptive_log_softmax_with_loss(FEATURES, CLASSES, TN_DIMS(2, 4), 2, true);
}

TEST(each_cluster_is_narrower_than_the_last) {
    tn_module *layer = two_clusters();
    EXPECT_NAMES(layer, "head.weight head.bias tail.0.0.weight tail.0.1.weight tail.1.0.weight tail.1.1.weight");
    EXPECT_DIMS(tn_shape(tn_module_get_parameter(layer, "head.weight")), TN_DIMS(4, FEATURES));
    EXPECT_DIMS(tn_shape(tn_module_get_parameter(layer, "tail.0.1.weight")), TN_DIMS(2, 4));
    EXPECT_DIMS(tn_shape(tn_module_get_parameter(layer, "tail.1.1.weight")), TN_DIMS(3, 2));
    layer = tn_nn_adaptive_log_softmax_with_loss(1, 2, TN_DIMS(1), 0.1, false);
    EXPECT_DIMS(tn_shape(tn_module_get_parameter(layer, "tail.0.0.weight")), TN_DIMS(9, 1));
}

TEST(a_cluster_shares_its_probability_among_its_classes) {
    tn_module *layer = placed(two_clusters());
    set_parameter(layer, "head.bias", tn_log(VECTOR(0.1, 0.2, 0.1, 0.6)));
    tn_tensor *found = tn_nn_adaptive_log_softmax_log_prob(layer, MATRIX(1, FEATURES, 0));
    EXPECT_CLOSE(tn_exp(found), MATRIX(1, CLASSES, 0.1, 0.2, 0.05, 0.05, 0.2, 0.2, 0.2));
}

TEST(the_loss_and_the_prediction_agree_with_all_the_probabilities) {
    tn_module *layer = scrambled(two_clusters());
    tn_tensor *x = noise(TN_DIMS(28, FEATURES)), *target = TENSOR(TN_INT64, TN_DIMS(28), 6, 0, 3, 1, 4, 2, 5);
    tn_tensor *all = tn_nn_adaptive_log_softmax_log_prob(layer, x), *output = NULL, *loss = NULL;
    tn_nn_adaptive_log_softmax_forward(layer, x, target, &output, &loss);
    EXPECT_CLOSE(tn_neg(output), tn_nll_loss(all, target, TN_REDUCE_NONE));
    EXPECT_CLOSE(loss, tn_nll_loss(all, target, TN_REDUCE_MEAN));
    tn_tensor *best = tn_argmax(all, 1, false);
    EXPECT(tn_item_int(tn_min(best)) < 2 && tn_item_int(tn_max(best)) >= 2);
    EXPECT_EQUAL(tn_nn_adaptive_log_softmax_predict(layer, x), best);
    tn_nn_adaptive_log_softmax_forward(layer, tn_select(x, 0, 2), tn_select(target, 0, 2), &output, NULL);
    EXPECT_CLOSE(output, tn_select(tn_select(all, 0, 2), 0, 3));
}

TEST(a_cluster_without_a_target_does_not_run) {
    tn_module *layer = placed(two_clusters());
    tn_tensor *loss = NULL;
    tn_nn_adaptive_log_softmax_forward(layer, noise(TN_DIMS(2, FEATURES)), VECTOR_OF(TN_INT64, 0, 4), NULL, &loss);
    EXPECT_OK(tn_backward(loss));
    EXPECT(!tn_grad(tn_module_get_parameter(layer, "tail.0.0.weight")));
    EXPECT(tn_grad(tn_module_get_parameter(layer, "tail.1.0.weight")));
}

TEST(bad_adaptive_calls_name_their_fault) {
    tn_module *layer = placed(two_clusters());
    tn_tensor *x = noise(TN_DIMS(2, FEATURES));
    EXPECT_ERROR(tn_module_forward(layer, TN_LIST(x, VECTOR_OF(TN_INT64, 0, 7))), TN_ERROR_INDEX,
                 "`target` holds 7, but there are 7 classes");
    EXPECT_ERROR(tn_module_forward(layer, TN_LIST(x, VECTOR_OF(TN_INT64, -1, 0))), TN_ERROR_INDEX, "holds -1");
    EXPECT_ERROR(tn_module_forward(layer, TN_LIST(x, VECTOR_OF(TN_INT64, 0))), TN_ERROR_SHAPE, "`target` must be [2]");
    EXPECT_ERROR(tn_module_forward(layer, TN_LIST(x, VECTOR(0, 1))), TN_ERROR_DTYPE, "`target` must be int64");
    EXPECT_ERROR(tn_nn_adaptive_log_softmax_predict(layer, VECTOR(1)), TN_ERROR_SHAPE, "2 dimensions");
    EXPECT_ERROR(tn_nn_adaptive_log_softmax_log_prob(tn_nn_relu(), x), TN_ERROR_ARGUMENT, "not an adaptive softmax");
    EXPECT_ERROR(tn_nn_adaptive_log_softmax_log_prob(NULL, x), TN_ERROR_HANDLE, "NULL");
}

TEST(bad_clusters_are_refused) {
    EXPECT_REFUSED(tn_nn_adaptive_log_softmax_with_loss(4, 5, TN_NO_DIMS, 4, false), "from 1 to 16");
    EXPECT_REFUSED(tn_nn_adaptive_log_softmax_with_loss(4, 5, TN_DIMS(2, 2), 4, false), "must increase");
    EXPECT_REFUSED(tn_nn_adaptive_log_softmax_with_loss(4, 5, TN_DIMS(0), 4, false), "above 0");
    EXPECT_REFUSED(tn_nn_adaptive_log_softmax_with_loss(4, 5, TN_DIMS(5), 4, false), "below 5, but is [5]");
    EXPECT_REFUSED(tn_nn_adaptive_log_softmax_with_loss(4, 5, TN_DIMS(2), NAN, false), "`div_value` must be above 0");
    EXPECT_REFUSED(tn_nn_adaptive_log_softmax_with_loss(4, 5, TN_DIMS(2), 1e-300, false), "so small");
}
