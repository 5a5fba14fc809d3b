/* Several schedules on one optimizer. The long decimals are PyTorch 2.13's. */
#include "schedules/rates.h"

TEST_LOOP(schedules_compound_alone_or_in_a_chain, 2) {
    const double rates[] = {0.853553390593274, 0.5, 0.0732233047033631, 0, 0.146446609406726, 0.25, 0.426776695296637};
    tn_optimizer *optimizer = at_rate(1);
    tn_scheduler *parts[] = {tn_cosine_annealing_lr(optimizer, 4, 0), tn_step_lr(optimizer, 3, 0.5)};
    tn_scheduler *chain = _i ? tn_chained_scheduler(parts, 2) : NULL;
    for (int step = 0; step < COUNT_OF(rates); step++) {
        tn_scheduler_step(chain ? chain : parts[0]);
        if (!chain)
            tn_scheduler_step(parts[1]);
        EXPECT_NEAR(tn_optimizer_get_lr(optimizer, 0), rates[step]);
    }
}

TEST(each_part_of_a_sequence_starts_from_the_base_rate) {
    tn_optimizer *optimizer = at_rate(8);
    tn_scheduler *parts[] = {tn_linear_lr(optimizer, 0.25, 1, 3), tn_exponential_lr(optimizer, 0.5),
                             tn_constant_lr(optimizer, 0.125, 1)};
    tn_scheduler *sequence = tn_sequential_lr(optimizer, parts, STEPS(2, 5), 3);
    for (int i = 0; i < 3; i++)
        tn_free(parts[i]);
    EXPECT_RATES(sequence, 2, 4, 8, 4, 2, 1, 8, 8);
    EXPECT(tn_scheduler_last_epoch(sequence) == 7);
}

TEST(some_parts_go_on_from_the_present_rate) {
    tn_optimizer *optimizer = at_rate(48);
    tn_swa_lr_options options = {.size = sizeof options, .anneal_epochs = 2};
    tn_scheduler *parts[] = {tn_exponential_lr(optimizer, 0.5), tn_multiplicative_lr(optimizer, reciprocal, NULL, NULL),
                             tn_swa_lr(optimizer, 2, &options)};
    EXPECT_RATES(tn_sequential_lr(optimizer, parts, STEPS(2, 4), 3), 48, 24, 12, 4, 4, 3, 2);
}

TEST(a_part_with_no_steps_is_passed_over) {
    tn_optimizer *optimizer = at_rate(8);
    tn_scheduler *unused = tn_constant_lr(optimizer, 0.125, 9), *decay = tn_exponential_lr(optimizer, 0.5);
    EXPECT_RATES(tn_sequential_lr(optimizer, SCHEDULERS(unused, decay, unused, decay), STEPS(0, 2, 2), 4), 8, 4, 8, 4);
    EXPECT_RATES(tn_sequential_lr(optimizer, &decay, NULL, 1), 8, 4);
}

TEST(sequences_and_chains_nest) {
    tn_optimizer *optimizer = at_rate(8);
    tn_scheduler *chain =
        tn_chained_scheduler(SCHEDULERS(tn_constant_lr(optimizer, 0.5, 2), tn_exponential_lr(optimizer, 0.5)), 2);
    tn_scheduler *inner =
        tn_sequential_lr(optimizer, SCHEDULERS(tn_constant_lr(optimizer, 0.75, 5), chain), STEPS(1), 2);
    EXPECT_RATES(tn_sequential_lr(optimizer, SCHEDULERS(chain, inner), STEPS(3), 2), 4, 2, 2, 6, 4, 2, 2, 1);
}

TEST(bad_parts_are_refused) {
    tn_optimizer *optimizer = at_rate(1);
    tn_scheduler *part = tn_constant_lr(optimizer, 0.5, 9), *foreign = tn_step_lr(at_rate(1), 1, 1);
    tn_scheduler *plateau = tn_reduce_lr_on_plateau(optimizer, NULL);
    EXPECT_ERROR(tn_chained_scheduler(&part, 0), TN_ERROR_ARGUMENT, "`count`");
    EXPECT_ERROR(tn_chained_scheduler(NULL, 1), TN_ERROR_ARGUMENT, "`schedulers` is NULL");
    EXPECT_ERROR(tn_chained_scheduler(SCHEDULERS(NULL), 1), TN_ERROR_HANDLE, "expected a scheduler");
    EXPECT_ERROR(tn_chained_scheduler(SCHEDULERS(part, NULL), 2), TN_ERROR_HANDLE, "expected a scheduler");
    EXPECT_ERROR(tn_chained_scheduler(SCHEDULERS(part, plateau), 2), TN_ERROR_ARGUMENT, "needs a metric");
    EXPECT_ERROR(tn_sequential_lr(optimizer, &foreign, NULL, 1), TN_ERROR_ARGUMENT, "another optimizer");
    EXPECT_ERROR(tn_sequential_lr(optimizer, SCHEDULERS(part, part), NULL, 2), TN_ERROR_ARGUMENT,
                 "`milestones` is NULL");
    EXPECT_ERROR(tn_sequential_lr(optimizer, SCHEDULERS(part, part, part), STEPS(4, 3), 3), TN_ERROR_ARGUMENT,
                 "3 follows 4");
    EXPECT(tn_optimizer_get_lr(optimizer, 0) == 0.5);
}

TEST(depth_and_size_have_limits) {
    tn_scheduler *deep = tn_exponential_lr(at_rate(1), 0.5), *wide = tn_exponential_lr(at_rate(1), 1);
    for (int depth = 1; depth < 16; depth++)
        deep = tn_chained_scheduler(&deep, 1);
    EXPECT_RATES(deep, 1, 0.5);
    EXPECT_OK(tn_scheduler_load_state_dict(deep, tn_scheduler_state_dict(deep)));
    EXPECT_ERROR(tn_chained_scheduler(&deep, 1), TN_ERROR_ARGUMENT, "16 deep");
    for (int depth = 1; depth < 12; depth++)
        EXPECT_OK(wide = tn_chained_scheduler(SCHEDULERS(wide, wide), 2));
    EXPECT_ERROR(tn_chained_scheduler(SCHEDULERS(wide, wide), 2), TN_ERROR_ARGUMENT, "4096 schedulers");
}
