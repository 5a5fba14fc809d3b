/* CTC, with fewer states than a warp has threads, and with more than a block has. */
#include "cuda/gpu.h"

static tn_tensor *loss_of(tn_tensor *logits, tn_tensor *targets, int64_t length) {
    int64_t times = tn_size(logits, 0);
    return tn_ctc_loss(tn_log_softmax(logits, 2), targets, VECTOR_OF(TN_INT64, times, times - 3),
                       VECTOR_OF(TN_INT64, length - 1, length), TN_REDUCE_NONE);
}

TEST_LOOP(losses_and_gradients, 2) {
    int64_t length = _i == 0 ? 5 : 140;
    tn_tensor *logits = test_leaf(test_uniform(TN_FLOAT32, TN_DIMS(2 * length + 3, 2, 7), -2, 2)),
              *cpu_logits = test_leaf(on_cpu(logits));
    tn_tensor *targets = tn_randint(1, 7, TN_DIMS(2, length), TN_INT64, test_device()), *upstream = VECTOR(1, 2);
    tn_tensor *loss = loss_of(logits, targets, length), *cpu_loss = loss_of(cpu_logits, targets, length);
    EXPECT(isfinite(tn_item(tn_sum(cpu_loss))));
    EXPECT_LIKE_CPU(loss, cpu_loss);
    EXPECT_LIKE_CPU(tn_list_get(gradients(loss, TN_LIST(logits), upstream), 0),
                    tn_list_get(gradients(cpu_loss, TN_LIST(cpu_logits), upstream), 0));
}
