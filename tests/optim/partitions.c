/* Optimizers that own only some of their parameters. */
#include "support/optimizers.h"

struct share {
    int64_t index;
    int begun, ended;
};

static bool owns_one(tn_optimizer *optimizer, int64_t index, void *share) {
    (void)optimizer;
    return index == ((struct share *)share)->index;
}

static void count_begun(tn_optimizer *optimizer, tn_tensor *skip, void *share) {
    (void)optimizer, (void)skip;
    ((struct share *)share)->begun++;
}

static void count_ended(tn_optimizer *optimizer, void *share) {
    (void)optimizer;
    ((struct share *)share)->ended++;
}

static const tn_optimizer_partition partition = {sizeof partition, owns_one, count_begun, count_ended};

static tn_optimizer *owner_of(struct share *share) {
    tn_optimizer *optimizer = tn_adam(two_matrices(), NULL);
    EXPECT_OK(tn_optimizer_set_partition(optimizer, &partition, share, NULL));
    return optimizer;
}

static void take_step(tn_optimizer *optimizer) {
    set_batch_gradients(optimizer, 0);
    EXPECT_OK(tn_optimizer_step(optimizer));
}

TEST(only_owned_parameters_are_updated) {
    struct share second = {.index = 1};
    tn_optimizer *part = owner_of(&second), *whole = tn_adam(two_matrices(), NULL);
    take_step(part);
    take_step(whole);
    EXPECT_EQUAL(tn_list_get(tn_optimizer_parameters(part), 0), tn_list_get(two_matrices(), 0));
    EXPECT_EQUAL(tn_list_get(tn_optimizer_parameters(part), 1), tn_list_get(tn_optimizer_parameters(whole), 1));
    EXPECT(tn_optimizer_partition_data(part, &partition) == &second && !tn_optimizer_partition_data(whole, &partition));

    tn_error_set(TN_ERROR_USER, "earlier");
    EXPECT_ERROR(tn_optimizer_step(part), TN_ERROR_USER, "earlier");
    EXPECT(second.begun == 1 && second.ended == 2);
}

TEST(partial_state_loads_only_where_it_is_complete) {
    struct share first = {.index = 0}, second = {.index = 1};
    tn_optimizer *part = owner_of(&second), *whole = tn_adam(two_matrices(), NULL);
    take_step(whole);
    EXPECT_OK(tn_optimizer_load_state_dict(part, tn_optimizer_state_dict(whole)));
    tn_list *state = tn_optimizer_state_dict(part);
    EXPECT(tn_list_index(state, "state.0.exp_avg") < 0 && tn_list_index(state, "state.1.exp_avg") >= 0);
    EXPECT_OK(tn_optimizer_load_state_dict(owner_of(&second), state));
    EXPECT_ERROR(tn_optimizer_load_state_dict(owner_of(&first), state), TN_ERROR_NOT_FOUND, "state.0.elsewhere");
    EXPECT_ERROR(tn_optimizer_load_state_dict(whole, state), TN_ERROR_NOT_FOUND, "state.0.elsewhere");
}

TEST(a_partition_can_be_refused) {
    struct share first = {.index = 0};
    int destroyed = 0;
    EXPECT_ERROR(tn_optimizer_set_partition(owner_of(&first), &partition, &destroyed, test_count_call), TN_ERROR_STATE,
                 "already");
    EXPECT_ERROR(tn_optimizer_set_partition(tn_lbfgs(two_matrices(), NULL), &partition, &destroyed, test_count_call),
                 TN_ERROR_UNSUPPORTED, "lbfgs keeps one state");
    EXPECT(destroyed == 2);
}
