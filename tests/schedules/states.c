/* Saving and loading schedulers. */
#include "schedules/every_kind.h"

TEST_LOOP(optimizer_and_scheduler_load_in_any_order, 3) {
    tn_optimizer *optimizer = at_rate(1);
    tn_scheduler *schedule = tn_cosine_annealing_lr(optimizer, 4, 0);
    tn_scheduler_step(schedule);
    tn_scheduler_step(schedule);
    tn_list *optimizer_state = tn_optimizer_state_dict(optimizer), *state = tn_scheduler_state_dict(schedule);

    optimizer = at_rate(1);
    if (_i == 0)
        tn_optimizer_load_state_dict(optimizer, optimizer_state);
    schedule = tn_cosine_annealing_lr(optimizer, 4, 0);
    if (_i == 1)
        tn_optimizer_load_state_dict(optimizer, optimizer_state);
    tn_scheduler_load_state_dict(schedule, state);
    if (_i == 2)
        tn_optimizer_load_state_dict(optimizer, optimizer_state);
    EXPECT_RATES(schedule, 0.5, 0.146446609406726);
}

static tn_optimizer *two_groups(double lr) {
    tn_optimizer *optimizer = at_rate(lr);
    add_group_at_rate(optimizer, lr / 2);
    return optimizer;
}

TEST_LOOP(a_loaded_scheduler_goes_on_as_the_saved_one_does, SCHEDULER_KINDS) {
    tn_optimizer *saved_optimizer = two_groups(1), *optimizer = two_groups(3);
    tn_scheduler *saved = scheduler_of_kind(_i, saved_optimizer, 2), *loaded = scheduler_of_kind(_i, optimizer, 3);
    step_kind(_i, saved, 3);
    step_kind(_i, loaded, 7);
    EXPECT_OK(tn_scheduler_load_state_dict(loaded, tn_scheduler_state_dict(saved)));
    EXPECT(tn_scheduler_last_epoch(loaded) == 3);
    for (int step = 0; step < 10; step++) {
        for (int group = 0; group < 2; group++) {
            EXPECT(tn_optimizer_get_lr(optimizer, group) == tn_optimizer_get_lr(saved_optimizer, group));
            EXPECT(tn_optimizer_get_option(optimizer, group, "momentum") ==
                   tn_optimizer_get_option(saved_optimizer, group, "momentum"));
        }
        step_kind(_i, saved, 1);
        step_kind(_i, loaded, 1);
    }
}

static tn_list *with_entry(tn_list *state, const char *name, tn_tensor *tensor) {
    tn_list *changed = tn_list_copy(state);
    tn_list_set_named(changed, name, tensor);
    return changed;
}

static tn_scheduler *warm_up_then(tn_optimizer *optimizer, tn_scheduler *second) {
    return tn_sequential_lr(optimizer, SCHEDULERS(tn_linear_lr(optimizer, 0.5, 1, 2), second), STEPS(2), 2);
}

TEST(a_failed_load_names_the_entry_and_changes_nothing) {
    tn_optimizer *optimizer = at_rate(1), *other = at_rate(7), *wider = two_groups(1);
    tn_scheduler *schedule = warm_up_then(optimizer, tn_step_lr(optimizer, 1, 0.5));
    tn_scheduler *saved = warm_up_then(other, tn_step_lr(other, 5, 0.1));
    tn_scheduler_step(saved);
    tn_list *state = tn_scheduler_state_dict(saved);
    const struct {
        tn_list *state;
        tn_status code;
        const char *fragment;
    } cases[] = {
        {NULL, TN_ERROR_HANDLE, "expected a list"},
        {tn_list_exclude_prefix(state, "schedulers.1.gamma"), TN_ERROR_NOT_FOUND, "schedulers.1.gamma"},
        {with_entry(state, "surplus", tn_int(1)), TN_ERROR_NOT_FOUND, "surplus"},
        {with_entry(state, "milestones", VECTOR(1, 2)), TN_ERROR_SHAPE, "milestones"},
        {with_entry(state, "schedulers.1.step_size", tn_int(0)), TN_ERROR_ARGUMENT, "`schedulers.1.step_size` must be"},
        {with_entry(state, "last_epoch", tn_int(INT64_MAX)), TN_ERROR_ARGUMENT, "`last_epoch`"},
        {with_entry(state, "lr", VECTOR(NAN)), TN_ERROR_ARGUMENT, "learning rate"},
        {with_entry(state, "kind", tn_zeros(TN_DIMS(13), TN_UINT8, tn_cpu())), TN_ERROR_ARGUMENT, "`kind`"},
        {tn_scheduler_state_dict(warm_up_then(wider, tn_step_lr(wider, 1, 1))), TN_ERROR_SHAPE, "base_lr"},
        {tn_scheduler_state_dict(warm_up_then(other, tn_exponential_lr(other, 1))), TN_ERROR_ARGUMENT,
         "`schedulers.1.kind` should be \"step_lr\", but is \"exponential_lr\""},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        EXPECT_ERROR(tn_scheduler_load_state_dict(schedule, cases[i].state), cases[i].code, cases[i].fragment);
    EXPECT_RATES(schedule, 0.5, 0.75, 1, 0.5);
}

TEST(a_scheduler_with_two_places_loads) {
    tn_optimizer *optimizer = at_rate(1);
    tn_scheduler *part = tn_exponential_lr(optimizer, 0.5);
    tn_scheduler *sequence = tn_sequential_lr(optimizer, SCHEDULERS(part, part), STEPS(2), 2);
    tn_list *state = tn_scheduler_state_dict(sequence);
    EXPECT_RATES(sequence, 1, 0.5, 1, 0.5, 0.25);
    tn_scheduler_load_state_dict(sequence, state);
    EXPECT_RATES(sequence, 1, 0.5, 1, 0.5, 0.25);
}
