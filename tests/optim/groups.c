/* Groups of parameters, and their options by name. */
#include "support/optimizers.h"

static tn_tensor *with_gradient(double value, double grad) {
    tn_tensor *parameter = test_leaf(VECTOR(value));
    tn_set_grad(parameter, VECTOR(grad));
    return parameter;
}

TEST(a_new_group_starts_from_the_options_that_the_optimizer_was_made_with) {
    tn_tensor *weight = with_gradient(4, 1), *bias = with_gradient(4, 1), *gain = with_gradient(4, 1);
    tn_sgd_options options = {.size = sizeof options, .lr = 0.5, .weight_decay = 0.25};
    tn_optimizer *optimizer = tn_sgd(TN_LIST(weight), &options);
    tn_optimizer_set_lr(optimizer, 0, 1);
    tn_optimizer_set_option(optimizer, tn_optimizer_add_group(optimizer, TN_LIST(bias)), "weight_decay", 0);
    EXPECT(tn_optimizer_add_group(optimizer, tn_list_new()) == 2);
    EXPECT(tn_optimizer_add_group(optimizer, TN_LIST(gain)) == 3 && tn_optimizer_group_count(optimizer) == 4);
    tn_optimizer_step(optimizer);
    EXPECT_EQUAL(tn_cat(tn_optimizer_parameters(optimizer), 0), VECTOR(2, 3.5, 3));
    EXPECT(tn_tensor_id(tn_list_get(tn_optimizer_group_parameters(optimizer, 1), 0)) == tn_tensor_id(bias));
    EXPECT(tn_list_size(tn_optimizer_group_parameters(optimizer, 2)) == 0);
    EXPECT_ERROR(tn_optimizer_group_parameters(optimizer, 4), TN_ERROR_INDEX, "group 4");
}

TEST(a_refused_group_leaves_none_of_its_parameters) {
    tn_tensor *first = VECTOR(1), *second = VECTOR(2);
    tn_optimizer *optimizer = tn_sgd(TN_LIST(first), NULL);
    EXPECT_FAILURE(tn_optimizer_add_group(optimizer, TN_LIST(second, first)), -1, TN_ERROR_ARGUMENT, "given twice");
    EXPECT_FAILURE(tn_optimizer_add_group(optimizer, TN_LIST(second, NULL)), -1, TN_ERROR_ARGUMENT, "is NULL");
    EXPECT(tn_optimizer_add_group(optimizer, TN_LIST(second)) == 1);
    EXPECT(tn_list_size(tn_optimizer_parameters(optimizer)) == 2);
}

TEST(options_go_by_the_names_of_their_members) {
    tn_muon_options options = tn_muon_defaults();
    options.ns_steps = 7;
    options.adjust_lr_fn = TN_MUON_MATCH_RMS_ADAMW;
    tn_optimizer *optimizer = tn_muon(two_matrices(), &options);
    EXPECT(tn_optimizer_get_option(optimizer, 0, "ns_steps") == 7);
    EXPECT(tn_optimizer_get_option(optimizer, 0, "adjust_lr_fn") == TN_MUON_MATCH_RMS_ADAMW);
    EXPECT(tn_optimizer_get_option(optimizer, 0, "nesterov") == 1);
    EXPECT(tn_optimizer_has_option(optimizer, 0, "momentum") && !tn_optimizer_has_option(optimizer, 0, "beta1"));
    EXPECT_ERROR(tn_optimizer_get_option(optimizer, 0, "beta1"), TN_ERROR_NOT_FOUND, "muon has no option \"beta1\"");
    EXPECT_ERROR(tn_optimizer_set_option(optimizer, 0, "size", 1), TN_ERROR_NOT_FOUND, "\"size\"");
    EXPECT_ERROR(tn_optimizer_set_option(optimizer, 0, NULL, 1), TN_ERROR_ARGUMENT, "name");
    EXPECT_ERROR(tn_optimizer_set_option(optimizer, 0, "ns_steps", 2.5), TN_ERROR_ARGUMENT, "whole number");
    EXPECT_ERROR(tn_optimizer_set_option(optimizer, 0, "adjust_lr_fn", 2), TN_ERROR_ARGUMENT, "tn_muon_adjustment");
    EXPECT(tn_optimizer_get_option(optimizer, 0, "ns_steps") == 7);
}

TEST(a_group_has_no_initial_rate_until_it_is_set) {
    tn_optimizer *optimizer = tn_rprop(two_matrices(), NULL);
    EXPECT(!tn_optimizer_has_option(optimizer, 0, "initial_lr"));
    EXPECT(isnan(tn_optimizer_get_option(optimizer, 0, "initial_lr")) && !tn_error());
    tn_optimizer_set_option(optimizer, 0, "initial_lr", 0.5);
    EXPECT(tn_optimizer_has_option(optimizer, 0, "initial_lr"));
    EXPECT(tn_optimizer_get_option(optimizer, 0, "initial_lr") == 0.5 && tn_optimizer_get_lr(optimizer, 0) == 0.01);
}

TEST(options_that_do_not_go_together_are_refused) {
    tn_optimizer *optimizer = optimizer_for_case(2, two_matrices());
    EXPECT_ERROR(tn_optimizer_set_option(optimizer, 0, "momentum", 0), TN_ERROR_ARGUMENT, "`nesterov` needs momentum");
    EXPECT(tn_optimizer_get_option(optimizer, 0, "momentum") == 0.9);
}

TEST(momentum_can_start_pause_and_go_on) {
    const double momenta[] = {0, 0.5, 0.5, 0, 0.5}, moves[] = {1, 1, 1.5, 1, 1.75};
    tn_tensor *parameter = with_gradient(0, -1);
    tn_optimizer *optimizer = tn_sgd(TN_LIST(parameter), NULL);
    tn_optimizer_set_lr(optimizer, 0, 1);
    for (int i = 0; i < COUNT_OF(momenta); i++) {
        tn_zero_(tn_detach(parameter));
        tn_optimizer_set_option(optimizer, 0, "momentum", momenta[i]);
        tn_optimizer_step(optimizer);
        EXPECT_EQUAL(parameter, VECTOR(moves[i]));
    }
}

TEST(a_program_built_with_a_shorter_struct_gets_defaults_for_the_rest) {
    tn_adam_options options = {.size = offsetof(tn_adam_options, beta2), .lr = 0.5, .beta1 = 0.25, .beta2 = 7};
    tn_optimizer *optimizer = tn_adam(two_matrices(), &options);
    EXPECT(tn_optimizer_get_option(optimizer, 0, "beta1") == 0.25);
    EXPECT(tn_optimizer_get_option(optimizer, 0, "beta2") == 0.999);
}
