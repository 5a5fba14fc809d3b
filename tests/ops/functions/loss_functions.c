/* The typed functions of losses. */
#include "ops/functions/functions.h"

TEST(regression_losses) {
    tn_tensor *x = VECTOR(1, 2), *t = VECTOR(3, 5), *variance = VECTOR(1, 0);
    EXPECT_EQUAL(tn_mse_loss(x, t, TN_REDUCE_SUM), SCALAR(13));
    EXPECT_EQUAL(tn_l1_loss(x, t, TN_REDUCE_SUM), SCALAR(5));
    EXPECT_EQUAL(tn_huber_loss(x, t, TN_REDUCE_NONE, 2), VECTOR(2, 4));
    EXPECT_EQUAL(tn_smooth_l1_loss(x, t, TN_REDUCE_NONE, 2), VECTOR(1, 2));
    EXPECT_CLOSE(tn_poisson_nll_loss(x, t, TN_REDUCE_NONE), VECTOR(M_E - 3, exp(2) - 10));
    tn_poisson_nll_options options = {sizeof options, 1, false, true, {0}};
    EXPECT_CLOSE(tn_poisson_nll_loss_with(SCALAR(1), SCALAR(2), TN_REDUCE_SUM, &options),
                 SCALAR(log(4 * M_PI) / 2 - 1));
    EXPECT_CLOSE(tn_gaussian_nll_loss(x, t, VECTOR(1), TN_REDUCE_NONE), VECTOR(2, 4.5));
    EXPECT_CLOSE(tn_gaussian_nll_loss_with(x, t, variance, TN_REDUCE_SUM, true, 1), SCALAR(6.5 + log(2 * M_PI)));
}

TEST(a_floored_variance_keeps_its_gradient) {
    tn_tensor *variance = test_leaf(VECTOR(0));
    tn_backward(tn_gaussian_nll_loss_with(VECTOR(3), VECTOR(1), variance, TN_REDUCE_SUM, false, 1));
    EXPECT_EQUAL(tn_grad(variance), VECTOR(-1.5));
}

TEST(class_losses) {
    tn_tensor *logits = MATRIX(2, 2, 0, log(3)), *x = block(), *target = VECTOR_OF(TN_INT64, 0, 1),
              *weight = VECTOR(2, 4, 8);
    tn_cross_entropy_options options = tn_cross_entropy_defaults();
    options.weight = VECTOR(2, 4);
    options.ignore_index = 1;
    options.label_smoothing = 0.5;
    EXPECT_CLOSE(tn_cross_entropy_with(logits, VECTOR_OF(TN_INT64, 0, 1), TN_REDUCE_NONE, &options),
                 VECTOR(-1.5 * log(0.25) - log(0.75), 0));
    EXPECT_EQUAL(tn_nll_loss(x, target, TN_REDUCE_NONE), VECTOR(-1, -3));
    EXPECT_EQUAL(tn_nll_loss_with(x, target, TN_REDUCE_NONE, weight, 0), VECTOR(0, -12));
    EXPECT_EQUAL(tn_kl_div(x, tn_zeros_like(x), TN_REDUCE_BATCH_MEAN, true), SCALAR(-10.5));
    EXPECT_CLOSE(tn_multi_margin_loss(x, target, TN_REDUCE_NONE), VECTOR(7 / 3.0, 2));
    tn_multi_margin_options multi = {sizeof multi, 2, -1, weight};
    EXPECT_CLOSE(tn_multi_margin_loss_with(x, target, TN_REDUCE_NONE, &multi), VECTOR(6, 16 / 3.0));
    EXPECT_CLOSE(tn_multilabel_margin_loss(x, TENSOR(TN_INT64, TN_DIMS(2, 3), 0, 2, -1), TN_REDUCE_NONE), VECTOR(3, 0));
}

TEST(yes_or_no_losses) {
    tn_tensor *logits = VECTOR(0, log(3)), *p = tn_sigmoid(logits), *t = VECTOR(1, 0), *weight = VECTOR(2, 3);
    EXPECT_CLOSE(tn_binary_cross_entropy(p, t, TN_REDUCE_NONE), VECTOR(M_LN2, 2 * M_LN2));
    EXPECT_CLOSE(tn_binary_cross_entropy_with(p, t, TN_REDUCE_SUM, weight), SCALAR(8 * M_LN2));
    EXPECT_CLOSE(tn_binary_cross_entropy_with_logits(logits, t, TN_REDUCE_SUM), SCALAR(3 * M_LN2));
    EXPECT_CLOSE(tn_binary_cross_entropy_with_logits_with(logits, t, TN_REDUCE_SUM, weight, VECTOR(5)),
                 SCALAR(16 * M_LN2));
    EXPECT_CLOSE(tn_multilabel_soft_margin_loss(logits, t, TN_REDUCE_SUM), SCALAR(1.5 * M_LN2));
    EXPECT_CLOSE(tn_multilabel_soft_margin_loss_with(logits, t, TN_REDUCE_SUM, weight), SCALAR(4 * M_LN2));
    EXPECT_CLOSE(tn_soft_margin_loss(logits, VECTOR(1, -1), TN_REDUCE_SUM), SCALAR(3 * M_LN2));
}

static tn_tensor *scaled_gap(tn_tensor *a, tn_tensor *b, void *scale) {
    return tn_mul(tn_abs(tn_sub(a, b)), scale);
}

TEST(pair_and_triplet_losses) {
    tn_tensor *a = VECTOR(0, 0), *b = VECTOR(3, 4), *c = VECTOR(3, 0), *t = VECTOR(1, -1);
    EXPECT_EQUAL(tn_margin_ranking_loss(a, b, t, TN_REDUCE_NONE, 1), VECTOR(4, 0));
    EXPECT_EQUAL(tn_hinge_embedding_loss(b, t, TN_REDUCE_NONE, 6), VECTOR(3, 2));
    EXPECT_CLOSE(tn_cosine_embedding_loss(b, c, SCALAR(-1), TN_REDUCE_NONE, 0.5), SCALAR(0.1));
    EXPECT_CLOSE(tn_triplet_margin_loss(a, b, c, TN_REDUCE_NONE), SCALAR(3));
    tn_triplet_margin_options options = tn_triplet_margin_defaults();
    options.margin = 2;
    options.p = 1;
    options.eps = 0;
    EXPECT_EQUAL(tn_triplet_margin_loss_with(a, b, c, TN_REDUCE_NONE, &options), SCALAR(6));
    options.distance = scaled_gap;
    options.data = tn_int(10);
    options.swap = true;
    EXPECT_EQUAL(tn_triplet_margin_loss_with(a, b, c, TN_REDUCE_NONE, &options), VECTOR(32, 42));
}

TEST(ctc_takes_lengths_from_the_host) {
    tn_tensor *logs = test_leaf(TENSOR(TN_FLOAT32, TN_DIMS(2, 2, 2), -M_LN2)), *labels = VECTOR_OF(TN_INT64, 1, 1, 1);
    tn_tensor *times = tn_to_device(VECTOR_OF(TN_INT64, 2, 2), tn_cpu()),
              *lengths = tn_to_device(VECTOR_OF(TN_INT64, 1, 2), tn_cpu());
    EXPECT_CLOSE(tn_ctc_loss(logs, labels, times, lengths, TN_REDUCE_NONE), VECTOR(-log(0.75), INFINITY));
    tn_tensor *loss = tn_ctc_loss_with(logs, tn_zeros_like(labels), times, lengths, TN_REDUCE_SUM, 1, true);
    EXPECT_CLOSE(loss, SCALAR(-log(0.75)));
    tn_backward(loss);
    EXPECT_CLOSE(tn_grad(logs), TENSOR(TN_FLOAT32, TN_DIMS(2, 2, 2), -1 / 6.0, 1 / 6.0, 0, 0));
}
