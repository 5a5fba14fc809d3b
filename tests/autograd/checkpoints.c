/* Activation checkpointing. */
#include "support/test.h"

struct block {
    tn_tensor *weight;
    int layers, runs;
    double dropout;
};

static tn_list *run_block(tn_list *inputs, void *data) {
    struct block *block = data;
    tn_tensor *x = tn_list_get(inputs, 0);
    block->runs++;
    for (int i = 0; i < block->layers; i++)
        x = tn_dropout(tn_gelu(tn_linear(x, block->weight, NULL)), block->dropout, true);
    return TN_LIST(x);
}

static tn_list *checkpoint_block(tn_list *inputs, void *block) {
    return tn_checkpoint(run_block, inputs, block, NULL);
}

static tn_list *two_checkpoints(tn_list *inputs, void *block) {
    return checkpoint_block(TN_LIST(tn_sin(tn_list_get(checkpoint_block(inputs, block), 0))), block);
}

static tn_list *two_blocks(tn_list *inputs, void *block) {
    return run_block(TN_LIST(tn_sin(tn_list_get(run_block(inputs, block), 0))), block);
}

static tn_list *nested_checkpoints(tn_list *inputs, void *block) {
    return tn_checkpoint(two_checkpoints, inputs, block, NULL);
}

static struct block new_block(tn_dtype dtype, int width, int layers, double dropout) {
    double bound = 2 / sqrt(width);
    return (struct block){test_leaf(test_uniform(dtype, TN_DIMS(width, width), -bound, bound)), layers, 0, dropout};
}

TEST_LOOP(gradients_and_later_random_numbers_are_those_of_a_plain_run, 2) {
    struct block block = new_block(TN_FLOAT32, 8, 2, 0.3);
    tn_tensor *x = test_leaf(test_uniform(TN_FLOAT32, TN_DIMS(5, 8), -1, 1)), *later[2];
    tn_list_function ways[] = {two_blocks, _i ? nested_checkpoints : two_checkpoints};
    tn_list *grads[2];
    for (int way = 0; way < 2; way++) {
        tn_seed(7);
        tn_tensor *loss = tn_sum(tn_list_get(ways[way](TN_LIST(x), &block), 0));
        tn_rand(TN_DIMS(3), TN_FLOAT32, test_device());
        grads[way] = tn_autograd_grad(TN_LIST(loss), TN_LIST(x, block.weight), NULL, NULL);
        later[way] = tn_rand(TN_DIMS(3), TN_FLOAT32, test_device());
    }
    EXPECT(tn_item(tn_sum(tn_abs(tn_list_get(grads[0], 0)))) > 0);
    for (int i = 0; i < 2; i++)
        EXPECT_EQUAL(tn_list_get(grads[1], i), tn_list_get(grads[0], i));
    EXPECT_EQUAL(later[1], later[0]);
    EXPECT(block.runs == (_i ? 8 : 6));
}

TEST(parameters_get_gradients_although_no_input_needs_one) {
    struct block block = new_block(TN_FLOAT32, 3, 1, 0);
    tn_tensor *x = test_uniform(TN_FLOAT32, TN_DIMS(2, 3), -1, 1);
    tn_backward(tn_sum(tn_list_get(checkpoint_block(TN_LIST(x), &block), 0)));
    tn_tensor *plain = tn_sum(tn_list_get(run_block(TN_LIST(x), &block), 0));
    EXPECT_EQUAL(tn_grad(block.weight),
                 tn_list_get(tn_autograd_grad(TN_LIST(plain), TN_LIST(block.weight), NULL, NULL), 0));
}

TEST(a_checkpoint_has_a_second_derivative) {
    struct block block = new_block(TN_FLOAT64, 2, 2, 0);
    tn_list *inputs = TN_LIST(test_leaf(test_uniform(TN_FLOAT64, TN_DIMS(2, 2), -1, 1)));
    EXPECT_OK(tn_gradgradcheck(nested_checkpoints, inputs, &block, NULL));
}

TEST(a_function_that_changes_is_an_error) {
    struct block block = new_block(TN_FLOAT32, 3, 2, 0);
    tn_tensor *x = test_uniform(TN_FLOAT32, TN_DIMS(2, 3), -1, 1);
    tn_tensor *loss = tn_sum(tn_list_get(checkpoint_block(TN_LIST(x), &block), 0));
    block.layers = 3;
    EXPECT_ERROR(tn_backward(loss), TN_ERROR_AUTOGRAD, "saved 5 tensors, but 8 when it ran again");
    loss = tn_sum(tn_list_get(checkpoint_block(TN_LIST(x), &block), 0));
    tn_neg_(x);
    EXPECT_ERROR(tn_backward(loss), TN_ERROR_AUTOGRAD, "an input, of shape [2, 3], was modified");
}

/* The most memory that a pass through 32 layers adds, in groups of `block->layers`. */
static int64_t peak_of(tn_list_function run, struct block *block, tn_tensor *x) {
    tn_scope scope = tn_scope_begin();
    tn_memory_reset_peaks(test_device());
    int64_t before = tn_memory_allocated(test_device());
    tn_tensor *y = tn_ref(x);
    for (int layer = 0; layer < 32; layer += block->layers) {
        tn_scope group = tn_scope_begin();
        tn_assign(y, tn_list_get(run(TN_LIST(y), block), 0));
        tn_scope_end(group);
    }
    tn_backward(tn_sum(y));
    tn_memory_stats stats = {.size = sizeof stats};
    tn_memory_get_stats(test_device(), &stats);
    tn_scope_end(scope);
    return stats.peak_allocated - before;
}

TEST(checkpoints_at_least_halve_the_peak_of_a_deep_network) {
    struct block block = new_block(TN_FLOAT32, 16, 4, 0);
    tn_tensor *x = test_uniform(TN_FLOAT32, TN_DIMS(1024, 16), -1, 1);
    int64_t plain = peak_of(run_block, &block, x), checkpointed = peak_of(checkpoint_block, &block, x);
    ck_assert_msg(checkpointed > 0 && 2 * checkpointed <= plain, "%lld bytes against %lld", (long long)checkpointed,
                  (long long)plain);
}
