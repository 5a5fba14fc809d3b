/* What a communication hook sees and when, and the hooks that send 16 bits. */
#include "distributed/ddp/models.h"

#include <stdio.h>
#include <string.h>

struct diary {
    char text[512];
    int destroyed;
};

static void note(struct diary *diary, const char *word) {
    size_t used = strlen(diary->text);
    snprintf(diary->text + used, sizeof diary->text - used, "%s ", word);
}

static void close_diary(void *diary) {
    ((struct diary *)diary)->destroyed++;
}

static tn_tensor *note_input(tn_tensor *grad, void *diary) {
    (void)grad;
    note(diary, "input");
    return NULL;
}

static void negate(tn_grad_bucket *bucket, void *diary) {
    note(diary, tn_grad_bucket_is_last(bucket) ? "end" : "next");
    tn_copy_(tn_grad_bucket_buffer(bucket), tn_neg(tn_list_get(tn_grad_bucket_scratch(bucket), 0)));
}

static void negated_maximum(tn_grad_bucket *bucket, void *diary) {
    tn_list *parameters = tn_grad_bucket_parameters(bucket), *gradients = tn_grad_bucket_gradients(bucket);
    char word[64];
    snprintf(word, sizeof word, "%d:%s", (int)tn_grad_bucket_index(bucket), tn_list_name(parameters, 0));
    note(diary, word);
    tn_tensor *copy = tn_clone(tn_list_get(gradients, 0));
    tn_list_append(tn_grad_bucket_scratch(bucket), copy);
    tn_grad_bucket_then(bucket, tn_all_reduce_async(copy, TN_COLLECTIVE_MAX, tn_grad_bucket_group(bucket)), negate);
}

/* Its gradients come in the order of registration, which is the opposite of the first guess. */
static tn_tensor *b_then_a(tn_module *self, tn_tensor *input, void *diary) {
    tn_register_hook(input, note_input, diary, NULL);
    return tn_mul(tn_mul(tn_neg(input), tn_module_get_parameter(self, "b")), tn_module_get_parameter(self, "a"));
}

static const char *calls_a_hook(tn_process_group *world, void *diary_in_rank) {
    struct diary *diary = diary_in_rank;
    tn_ddp_options options = tn_ddp_defaults();
    options.bucket_cap_mb = 0;
    tn_module *net = tn_module_new("Chain", b_then_a, diary, NULL);
    tn_module_register_parameter(net, "a", VECTOR(2));
    tn_module_register_parameter(net, "b", VECTOR(3));
    tn_module *model = tn_ddp(net, world, &options);
    tn_ddp_register_comm_hook(model, negated_maximum, diary, close_diary);
    for (int step = 0; step < 2; step++) {
        diary->text[0] = '\0';
        tn_module_zero_grad(model);
        tn_backward(tn_forward(model, test_leaf(VECTOR(-1 - 4 * tn_get_rank(world)))));
        REQUIRE_EQUAL(grad_of(net, "a"), VECTOR(-15));
        REQUIRE_EQUAL(grad_of(net, "b"), VECTOR(-10));
        REQUIRE(strcmp(diary->text, step == 0 ? "0:b 1:a input next end " : "0:a 1:b input next end ") == 0);
    }
    tn_ddp_register_comm_hook(model, NULL, NULL, NULL);
    REQUIRE(diary->destroyed == 1);
    tn_module_zero_grad(model);
    tn_backward(tn_forward(model, test_leaf(VECTOR(-1 - 4 * tn_get_rank(world)))));
    REQUIRE_EQUAL(grad_of(net, "a"), VECTOR(9));
    return NULL;
}

TEST(buckets_go_during_the_pass_in_the_order_that_the_first_step_showed) {
    EXPECT_NO_PROBLEM(test_on_ranks(2, calls_a_hook, &(struct diary){0}));
}

static const char *overlaps_despite_unused(tn_process_group *world, void *diary) {
    tn_ddp_options options = tn_ddp_defaults();
    options.bucket_cap_mb = 0;
    options.find_unused_parameters = true;
    tn_module *model = tn_ddp(branches(), world, &options);
    tn_ddp_register_comm_hook(model, negated_maximum, diary, NULL);
    tn_tensor *x = test_leaf(VECTOR(1));
    tn_register_hook(x, note_input, diary, NULL);
    tn_backward(tn_forward(model, tn_neg(x)));
    REQUIRE(strcmp(((struct diary *)diary)->text, "0:b 1:a input next end ") == 0);
    return NULL;
}

TEST(an_unused_parameter_holds_no_bucket_back) {
    EXPECT_NO_PROBLEM(test_on_ranks(2, overlaps_despite_unused, &(struct diary){0}));
}

static const char *compresses(tn_process_group *world, void *unused) {
    (void)unused;
    static const struct {
        tn_comm_hook hook;
        double average; /* of 1 + 2^-9 + 2^-14 on both ranks */
    } cases[] = {{tn_allreduce_hook, 0x1.0084p0}, {tn_fp16_compress_hook, 0x1.008p0}, {tn_bf16_compress_hook, 1}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        tn_module *net = branches(), *model = tn_ddp(net, world, NULL);
        tn_ddp_register_comm_hook(model, cases[i].hook, NULL, NULL);
        tn_backward(tn_forward(model, VECTOR(0x1.0084p0)));
        REQUIRE_EQUAL(grad_of(net, "a"), VECTOR(cases[i].average));
        tn_module_zero_grad(model);
        tn_backward(tn_forward(model, VECTOR(tn_get_rank(world) ? 49152 : 32768)));
        REQUIRE_EQUAL(grad_of(net, "b"), VECTOR(40960));
    }
    return NULL;
}

TEST(the_16_bit_hooks_round_as_their_dtypes_do) {
    EXPECT_NO_PROBLEM(test_on_ranks(2, compresses, NULL));
}

static const char *backs_off(tn_process_group *world, void *unused) {
    (void)unused;
    tn_module *net = branches(), *model = tn_ddp(net, world, NULL);
    tn_ddp_register_comm_hook(model, tn_fp16_compress_hook, NULL, NULL);
    tn_optimizer *optimizer = momentum_sgd(model);
    tn_scaler *scaler = tn_grad_scaler(tn_cpu(), NULL);
    /* Only rank 1 overflows float16, and only at the first two scales. */
    for (int step = 0; step < 3; step++) {
        REQUIRE_EQUAL(tn_module_get_parameter(net, "a"), VECTOR(1));
        tn_optimizer_zero_grad(optimizer);
        tn_backward(tn_scaler_scale(scaler, tn_forward(model, VECTOR(tn_get_rank(world) ? 5 : 1))));
        tn_scaler_step(scaler, optimizer);
        tn_scaler_update(scaler);
    }
    REQUIRE(tn_scaler_get_scale(scaler) == 16384);
    REQUIRE_WITHIN(tn_module_get_parameter(net, "a"), VECTOR(0.7), 1e-6);
    return NULL;
}

TEST(all_ranks_skip_a_step_that_overflows_on_the_way) {
    EXPECT_NO_PROBLEM(test_on_ranks(2, backs_off, NULL));
}
