/* What optimizers refuse, and that a refusal changes no parameter. */
#include "support/test.h"

TEST(bad_parameters_are_refused) {
    tn_tensor *leaf = test_leaf(VECTOR(1));
    EXPECT_ERROR(tn_sgd(NULL, NULL), TN_ERROR_HANDLE, "sgd: expected a list");
    EXPECT_ERROR(tn_sgd(tn_list_new(), NULL), TN_ERROR_ARGUMENT, "empty");
    EXPECT_ERROR(tn_adamw(TN_LIST(leaf, NULL), NULL), TN_ERROR_ARGUMENT, "parameter 1 is NULL");
    EXPECT_ERROR(tn_adamw(TN_LIST(tn_exp(leaf)), NULL), TN_ERROR_AUTOGRAD, "not a leaf");
    EXPECT_ERROR(tn_muon(TN_LIST(leaf), NULL), TN_ERROR_SHAPE, "must be a matrix");
    EXPECT_ERROR(tn_adafactor(TN_LIST(VECTOR_OF(TN_COMPLEX64, 1)), NULL), TN_ERROR_DTYPE, "must be real");
    EXPECT_ERROR(tn_adamw(TN_LIST(leaf, VECTOR(2), tn_ref(leaf)), NULL), TN_ERROR_ARGUMENT, "given twice");

    tn_optimizer *optimizer = tn_sgd(TN_LIST(leaf), NULL);
    EXPECT_ERROR(tn_optimizer_add_group(optimizer, TN_LIST(leaf)), TN_ERROR_ARGUMENT, "given twice");
    EXPECT(tn_optimizer_group_count(optimizer) == 1);
}

#define EXPECT_REFUSED(method, option, value)                                                                          \
    do {                                                                                                               \
        tn_##method##_options options = tn_##method##_defaults();                                                      \
        options.option = (value);                                                                                      \
        EXPECT_ERROR(tn_##method(TN_LIST(VECTOR(1)), &options), TN_ERROR_ARGUMENT, #option);                           \
    } while (0)

TEST(bad_options_are_refused) {
    EXPECT_REFUSED(sgd, size, 0);
    EXPECT_REFUSED(sgd, lr, -1);
    EXPECT_REFUSED(sgd, momentum, -0.5);
    EXPECT_REFUSED(sgd, dampening, NAN);
    EXPECT_REFUSED(sgd, weight_decay, -1);
    EXPECT_REFUSED(sgd, nesterov, true);
    EXPECT_REFUSED(adamw, lr, INFINITY);
    EXPECT_REFUSED(adamw, beta1, 1);
    EXPECT_REFUSED(adamw, beta2, NAN);
    EXPECT_REFUSED(adamw, eps, -1e-8);
    EXPECT_REFUSED(adamw, weight_decay, -1);
    EXPECT_REFUSED(adam, beta1, -0.1);
    EXPECT_REFUSED(adamax, beta2, 1);
    EXPECT_REFUSED(nadam, momentum_decay, -1);
    EXPECT_REFUSED(radam, beta2, 1);
    EXPECT_REFUSED(adagrad, initial_accumulator_value, -1);
    EXPECT_REFUSED(adadelta, rho, 1.5);
    EXPECT_REFUSED(adafactor, beta2_decay, 0.5);
    EXPECT_REFUSED(adafactor, d, 0.5);
    EXPECT_REFUSED(rmsprop, alpha, -1);
    EXPECT_REFUSED(rprop, etaminus, 1);
    EXPECT_REFUSED(rprop, etaplus, 1);
    EXPECT_REFUSED(asgd, t0, INFINITY);
    EXPECT_REFUSED(muon, ns_steps, 100);
    EXPECT_REFUSED(lbfgs, history_size, 0);
    EXPECT_REFUSED(lbfgs, max_iter, -1);
    EXPECT_REFUSED(lbfgs, line_search_fn, (tn_line_search)2);
}

TEST(bad_rates_and_groups_are_refused) {
    tn_optimizer *optimizer = tn_sgd(TN_LIST(VECTOR(1)), NULL);
    EXPECT_ERROR(tn_optimizer_set_lr(optimizer, 0, NAN), TN_ERROR_ARGUMENT, "`lr`");
    EXPECT_ERROR(tn_optimizer_set_lr(optimizer, 1, 0.5), TN_ERROR_INDEX, "group 1");
    EXPECT_ERROR(tn_optimizer_get_lr(optimizer, -1), TN_ERROR_INDEX, "group -1");
    EXPECT(tn_optimizer_get_lr(optimizer, 0) == 0.001);
}

static tn_tensor *with_gradient_one(tn_tensor *tensor) {
    tn_set_grad(test_leaf(tensor), tn_ones_like(tensor));
    return tensor;
}

static tn_optimizer *sgd_at_rate_one(tn_list *parameters) {
    tn_sgd_options options = {.size = sizeof options, .lr = 1, .momentum = 0.5, .dampening = 0.5};
    return tn_sgd(parameters, &options);
}

TEST(nothing_happens_while_an_error_is_pending) {
    tn_tensor *parameter = with_gradient_one(VECTOR(3));
    tn_optimizer *optimizer = sgd_at_rate_one(TN_LIST(parameter));
    tn_error_set(TN_ERROR_USER, "earlier");
    EXPECT(tn_optimizer_step(optimizer) == TN_ERROR_USER && tn_optimizer_zero_grad(optimizer) == TN_ERROR_USER);
    EXPECT_ERROR(tn_optimizer_set_lr(optimizer, 0, 2), TN_ERROR_USER, "earlier");
    EXPECT_EQUAL(parameter, VECTOR(3));
    tn_optimizer_step(optimizer);
    EXPECT_EQUAL(parameter, VECTOR(2));
}

TEST(the_gradients_of_a_failed_backward_pass_are_refused_until_zeroed) {
    tn_tensor *first = test_leaf(VECTOR(3)), *second = test_leaf(VECTOR(4)), *factor = VECTOR(2);
    tn_optimizer *optimizer = sgd_at_rate_one(TN_LIST(first, second));
    tn_tensor *loss = tn_add(tn_mul(second, factor), first);
    tn_zero_(factor);
    EXPECT_ERROR(tn_backward(loss), TN_ERROR_AUTOGRAD, "mul");
    EXPECT_ERROR(tn_optimizer_step(optimizer), TN_ERROR_AUTOGRAD, "a backward pass failed");
    EXPECT_EQUAL(first, VECTOR(3));
    tn_optimizer_zero_grad(optimizer);
    tn_backward(tn_add(first, second));
    tn_optimizer_step(optimizer);
    EXPECT_EQUAL(second, VECTOR(3));
}

TEST(a_step_counts_as_a_write_to_saved_parameters) {
    tn_tensor *parameter = with_gradient_one(VECTOR(3)), *loss = tn_mul(parameter, parameter);
    tn_optimizer_step(tn_adamw(TN_LIST(parameter), NULL));
    EXPECT_ERROR(tn_backward(loss), TN_ERROR_AUTOGRAD, "mul");
}

TEST(running_out_of_memory_changes_no_parameter_and_loses_no_step) {
    tn_tensor *small = with_gradient_one(VECTOR(3));
    tn_tensor *large = with_gradient_one(tn_zeros(TN_DIMS(3 << 20), TN_FLOAT64, test_device()));
    tn_optimizer *optimizer = sgd_at_rate_one(TN_LIST(small, large));
    tn_memory_trim(test_device());
    tn_memory_set_limit(test_device(), tn_memory_reserved(test_device()));
    EXPECT_ERROR(tn_optimizer_step(optimizer), TN_ERROR_MEMORY, "out of memory");
    tn_memory_set_limit(test_device(), TN_NONE);
    EXPECT_EQUAL(small, VECTOR(3));
    /* Only a first step is not dampened. */
    tn_optimizer_step(optimizer);
    EXPECT_EQUAL(small, VECTOR(2));
}

TEST(an_update_made_of_ops_also_changes_nothing_without_memory) {
    tn_tensor *small = with_gradient_one(VECTOR(3));
    /* Its state is only a row and a column, so memory runs out in the middle of its update. */
    tn_tensor *large = with_gradient_one(tn_zeros(TN_DIMS(3 << 10, 1 << 10), TN_FLOAT64, test_device()));
    tn_optimizer *optimizer = tn_adafactor(TN_LIST(small, large), NULL);
    tn_memory_trim(test_device());
    tn_memory_set_limit(test_device(), tn_memory_reserved(test_device()) + (22 << 20));
    EXPECT_ERROR(tn_optimizer_step(optimizer), TN_ERROR_MEMORY, "out of memory");
    tn_memory_set_limit(test_device(), TN_NONE);
    EXPECT_EQUAL(small, VECTOR(3));
    EXPECT(tn_item_int(tn_list_find(tn_optimizer_state_dict(optimizer), "state.0.step")) == 0);
}

TEST(an_expanded_parameter_is_refused) {
    tn_tensor *plain = with_gradient_one(VECTOR(3)), *element = VECTOR(5);
    tn_tensor *expanded = with_gradient_one(tn_detach(tn_expand(element, TN_DIMS(4))));
    EXPECT_ERROR(tn_optimizer_step(sgd_at_rate_one(TN_LIST(plain, expanded))), TN_ERROR_ARGUMENT, "share their memory");
    EXPECT_EQUAL(plain, VECTOR(3));
    EXPECT_EQUAL(element, VECTOR(5));
}
