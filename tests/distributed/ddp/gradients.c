/* Which passes DDP synchronises, and what each leaves in the gradients. */
#include "distributed/ddp/models.h"

static const char *accumulates(tn_process_group *world, void *unused) {
    (void)unused;
    tn_ddp_options options = small_buckets();
    tn_module *net = perceptron(), *model = tn_ddp(net, world, &options);
    tn_module *alone = tn_module_clone(net), *local = tn_module_clone(net);
    for (int step = 0; step < 4; step++) {
        tn_tensor *whole = noise(TN_DIMS(BATCH, WIDTH), step);
        tn_ddp_set_gradient_sync(model, step >= 2);
        tn_backward(loss_of(model, share(whole, world)));
        tn_backward(loss_of(local, share(whole, world)));
        tn_backward(loss_of(alone, whole));
        REQUIRE_NO_PROBLEM(compare_grads(net, step >= 2 ? alone : local, 1e-12));
    }
    return NULL;
}

TEST(gradients_accumulate_with_and_without_synchronising) {
    EXPECT_NO_PROBLEM(test_on_ranks(3, accumulates, NULL));
}

/* Two forward passes, then a gradient penalty, then two backward passes through one tape. */
static void tangled_step(tn_module *model, tn_tensor *input) {
    tn_tensor *x = test_leaf(tn_clone(input)), *output = tn_sum(tn_forward(model, x));
    tn_tensor *other = loss_of(model, tn_neg(input));
    tn_backward_options options = tn_backward_defaults();
    options.create_graph = true;
    tn_tensor *slope = tn_list_get(tn_autograd_grad(TN_LIST(output), TN_LIST(x), NULL, &options), 0);
    options = tn_backward_defaults();
    options.retain_graph = true;
    tn_backward_with(TN_LIST(tn_add(tn_mean(tn_square(slope)), other)), NULL, &options);
    tn_backward(other);
}

static const char *follows_tangled_steps(tn_process_group *world, void *unused) {
    (void)unused;
    tn_module *net = perceptron(), *model = tn_ddp(net, world, NULL), *alone = tn_module_clone(net);
    tn_tensor *whole = noise(TN_DIMS(BATCH, WIDTH), 0);
    tangled_step(model, share(whole, world));
    tangled_step(alone, whole);
    return compare_grads(net, alone, 1e-12);
}

TEST(penalties_and_retained_tapes_are_averaged) {
    EXPECT_NO_PROBLEM(test_on_ranks(2, follows_tangled_steps, NULL));
}

static tn_tensor *sum_of_parameters(tn_module *self, tn_tensor *input, void *unused) {
    (void)unused;
    tn_list *parameters = tn_module_parameters(self);
    tn_tensor *sum = tn_float(0);
    for (int64_t i = 0; i < tn_list_size(parameters); i++)
        sum = tn_add(sum, tn_to_dtype(tn_sum(tn_real(tn_list_get(parameters, i))), TN_FLOAT64));
    return tn_mul(sum, input);
}

static const char *mixes_dtypes(tn_process_group *world, void *unused) {
    (void)unused;
    static const tn_dtype dtypes[] = {TN_FLOAT32, TN_BFLOAT16, TN_FLOAT64, TN_FLOAT32, TN_COMPLEX64, TN_FLOAT16};
    tn_module *net = tn_module_new("Sum", sum_of_parameters, NULL, NULL);
    for (int i = 0; i < COUNT_OF(dtypes); i++)
        tn_module_append_parameter(net, tn_full(TN_DIMS(i + 1), tn_int(tn_get_rank(world)), dtypes[i], tn_cpu()));
    tn_module_append_parameter(net, tn_zeros(TN_DIMS(0, 3), TN_FLOAT32, tn_cpu()));
    tn_module_append_parameter(net, tn_slice(tn_zeros(TN_DIMS(6), TN_FLOAT32, tn_cpu()), 0, 0, 6, 2));
    tn_module *model = tn_ddp(net, world, NULL);
    tn_list *parameters = tn_module_parameters(net);
    for (int step = 0; step < 2; step++) {
        /* The sum of the two would overflow float16. */
        tn_module_zero_grad(model);
        tn_backward(tn_forward(model, tn_float(tn_get_rank(world) ? 49152 : 32768)));
        for (int64_t i = 0; i < tn_list_size(parameters); i++) {
            tn_tensor *parameter = tn_list_get(parameters, i);
            REQUIRE_EQUAL(parameter, tn_zeros_like(parameter));
            REQUIRE_EQUAL(tn_grad(parameter), tn_full_like(parameter, tn_int(40960)));
        }
    }
    return NULL;
}

TEST(parameters_may_be_of_any_dtype_empty_or_strided) {
    EXPECT_NO_PROBLEM(test_on_ranks(2, mixes_dtypes, NULL));
}

static const char *finds_unused(tn_process_group *world, void *unused) {
    (void)unused;
    int rank = tn_get_rank(world);
    tn_ddp_options options = tn_ddp_defaults();
    options.bucket_cap_mb = 0;
    options.find_unused_parameters = true;
    tn_module *net = branches(), *model = tn_ddp(net, world, &options);

    tn_backward(tn_forward(model, VECTOR(-2 - 2 * rank)));
    REQUIRE_EQUAL(grad_of(net, "a"), VECTOR(-3));
    REQUIRE(!grad_of(net, "b"));

    tn_module_zero_grad(model);
    tn_backward(tn_forward(model, VECTOR(rank ? 6 : -2)));
    REQUIRE_EQUAL(grad_of(net, "a"), VECTOR(2));
    REQUIRE_EQUAL(grad_of(net, "b"), VECTOR(3));

    tn_set_grad(tn_module_get_parameter(net, "b"), VECTOR(rank));
    tn_backward(tn_forward(model, VECTOR(-1)));
    REQUIRE_EQUAL(grad_of(net, "b"), VECTOR(rank));

    /* A use in a pass that was not synchronised counts. */
    tn_module_zero_grad(model);
    tn_ddp_set_gradient_sync(model, false);
    tn_backward(tn_forward(model, VECTOR(rank ? -1 : 8)));
    tn_ddp_set_gradient_sync(model, true);
    tn_backward(tn_forward(model, VECTOR(-1)));
    REQUIRE_EQUAL(grad_of(net, "b"), VECTOR(4));
    return NULL;
}

TEST(unused_parameters_count_as_zeros_or_keep_their_gradients) {
    EXPECT_NO_PROBLEM(test_on_ranks(2, finds_unused, NULL));
}

static tn_tensor *maybe_skip(tn_module *self, tn_tensor *input, void *unused) {
    (void)unused;
    return tn_item(input) > 0 ? tn_forward(tn_module_child(self, 0), input) : tn_neg(input);
}

static const char *uses_nothing(tn_process_group *world, void *unused) {
    (void)unused;
    tn_ddp_options options = tn_ddp_defaults();
    options.find_unused_parameters = true;
    tn_module *net = tn_module_new("Skip", maybe_skip, NULL, NULL);
    tn_module_append(net, branches());
    tn_backward(tn_forward(tn_ddp(net, world, &options), test_leaf(VECTOR(tn_get_rank(world) ? 4 : -1))));
    REQUIRE_EQUAL(grad_of(net, "0.a"), VECTOR(2));
    return NULL;
}

TEST(a_rank_may_use_no_parameter_at_all) {
    EXPECT_NO_PROBLEM(test_on_ranks(2, uses_nothing, NULL));
}

static void clamp_to_3(tn_tensor *grad, void *unused) {
    (void)unused;
    tn_clamp_max_(grad, tn_int(3));
}

static const char *follows_changes(tn_process_group *world, void *unused) {
    (void)unused;
    tn_tensor *x = VECTOR(1 + 4 * tn_get_rank(world));
    tn_module *net = branches();
    tn_tensor *b = tn_module_get_parameter(net, "b");
    tn_requires_grad_(b, false);
    tn_module *model = tn_ddp(net, world, NULL);
    tn_backward(tn_forward(model, x));
    tn_tensor *kept = grad_of(net, "a");
    REQUIRE(!tn_grad(b));

    tn_module_zero_grad(model);
    tn_requires_grad_(b, true);
    tn_module_to_dtype(model, TN_FLOAT64);
    tn_register_post_accumulate_grad_hook(tn_module_get_parameter(net, "a"), clamp_to_3, NULL, NULL);
    tn_backward(tn_forward(model, x));
    REQUIRE_EQUAL(tn_grad(b), VECTOR_OF(TN_FLOAT64, 3));
    REQUIRE_EQUAL(grad_of(net, "a"), VECTOR_OF(TN_FLOAT64, 2));
    REQUIRE_EQUAL(kept, VECTOR(3));

    /* The tape keeps the wrapper's work going, and without either the module is a plain one again. */
    tn_module_zero_grad(model);
    tn_tensor *output = tn_forward(model, x);
    tn_free(model);
    tn_backward(output);
    REQUIRE_EQUAL(tn_grad(b), VECTOR_OF(TN_FLOAT64, 3));
    tn_module_zero_grad(net);
    tn_backward(tn_forward(net, x));
    REQUIRE_EQUAL(tn_grad(b), tn_to_dtype(x, TN_FLOAT64));
    return NULL;
}

TEST(parameters_can_be_thawed_converted_and_hooked_after_wrapping) {
    EXPECT_NO_PROBLEM(test_on_ranks(2, follows_changes, NULL));
}
