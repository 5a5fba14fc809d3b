/* A user's own optimizer. The tests that run over every case cover its saved state and skipped steps. */
#include "support/optimizers.h"

#include <string.h>

static tn_optimizer *updating_by(void (*update)(const tn_parameter_update *, void *), void *data) {
    tn_optimizer_rule rule = signum_rule();
    rule.update = update;
    tn_optimizer *optimizer = tn_optimizer_new(&rule, two_matrices(), data, NULL);
    set_batch_gradients(optimizer, 0);
    return optimizer;
}

static tn_tensor *first_average(tn_optimizer *optimizer) {
    return tn_list_find(tn_optimizer_state_dict(optimizer), "state.0.average");
}

TEST(a_rule_gets_its_state_and_the_options_of_each_group) {
    tn_tensor *first = test_leaf(VECTOR(0, 0)), *second = test_leaf(VECTOR(0));
    tn_optimizer *optimizer = default_signum(TN_LIST(first));
    tn_optimizer_set_lr(optimizer, tn_optimizer_add_group(optimizer, TN_LIST(second)), 2);
    tn_set_grad(first, VECTOR(4, 4));
    tn_optimizer_step(optimizer);
    tn_set_grad(first, VECTOR(-1, -3));
    tn_set_grad(second, VECTOR(-5));
    tn_optimizer_step(optimizer);
    EXPECT_EQUAL(first, VECTOR(-0.25, 0));
    EXPECT_EQUAL(second, VECTOR(2));
    EXPECT_EQUAL(first_average(optimizer), VECTOR(1, -1));
}

TEST(the_rule_is_copied_and_its_data_is_destroyed_once) {
    int destroyed = 0;
    char name[] = "lr";
    tn_optimizer_rule rule = signum_rule();
    rule.options = &(tn_optimizer_option){name, 0.5};
    rule.option_count = 1;
    tn_optimizer *optimizer = tn_optimizer_new(&rule, two_matrices(), &destroyed, test_count_call);
    name[0] = 'x';
    EXPECT(tn_optimizer_get_lr(optimizer, 0) == 0.5 && destroyed == 0);
    tn_free(optimizer);
    EXPECT(destroyed == 1);
    EXPECT_ERROR(tn_optimizer_new(&rule, two_matrices(), &destroyed, test_count_call), TN_ERROR_ARGUMENT, "\"lr\"");
    EXPECT(destroyed == 2);
}

#define EXPECT_REFUSED(change, fragment)                                                                               \
    do {                                                                                                               \
        tn_optimizer_option options[] = {{"lr", 1}, {"other", 1}};                                                     \
        tn_optimizer_rule rule = signum_rule();                                                                        \
        rule.options = options;                                                                                        \
        (void)(change);                                                                                                \
        EXPECT_ERROR(tn_optimizer_new(&rule, two_matrices(), NULL, NULL), TN_ERROR_ARGUMENT, fragment);                \
    } while (0)

TEST(bad_rules_are_refused) {
    char long_name[257] = {0};
    memset(long_name, 'x', 256);
    EXPECT_ERROR(tn_optimizer_new(NULL, two_matrices(), NULL, NULL), TN_ERROR_ARGUMENT, "rule");
    EXPECT_REFUSED(rule.size = 0, "size");
    EXPECT_REFUSED(rule.name = NULL, "name");
    EXPECT_REFUSED(rule.name = "state", "cannot be \"state\"");
    EXPECT_REFUSED(rule.name = "a.b", "a dot");
    EXPECT_REFUSED(rule.update = NULL, "`update`");
    EXPECT_REFUSED(rule.option_count = 257, "`option_count`");
    EXPECT_REFUSED(options[0].value = -1, "`lr`");
    EXPECT_REFUSED(options[1].value = NAN, "`other`");
    EXPECT_REFUSED(options[1].name = "lr", "is taken");
    EXPECT_REFUSED(options[1].name = "initial_lr", "is taken");
    EXPECT_REFUSED(options[1].name = long_name, "longer than 255");
}

static void make_unnamed_state(tn_list *state, tn_tensor *parameter, void *data) {
    (void)data;
    tn_list_append(state, tn_zeros_like(parameter));
}

TEST(state_needs_names) {
    tn_optimizer_rule rule = signum_rule();
    rule.make_state = make_unnamed_state;
    tn_optimizer *optimizer = tn_optimizer_new(&rule, two_matrices(), NULL, NULL);
    set_batch_gradients(optimizer, 0);
    EXPECT_ERROR(tn_optimizer_step(optimizer), TN_ERROR_ARGUMENT, "a name of its own");
}

static void replace_average(const tn_parameter_update *update, void *data) {
    tn_list_set_named(update->state, data, update->index == 0 ? MATRIX(2, 3, 7) : MATRIX(3, 2, 7));
}

static void reshape_average(const tn_parameter_update *update, void *data) {
    (void)data;
    tn_list_set(update->state, 0, SCALAR(0));
}

TEST(an_update_may_replace_an_item_of_its_state_with_one_of_that_shape) {
    tn_optimizer *optimizer = updating_by(replace_average, "average");
    tn_optimizer_step(optimizer);
    EXPECT_EQUAL(first_average(optimizer), MATRIX(2, 3, 7));
    EXPECT_ERROR(tn_optimizer_step(updating_by(replace_average, "new")), TN_ERROR_ARGUMENT, "number of items");
    EXPECT_ERROR(tn_optimizer_step(updating_by(reshape_average, NULL)), TN_ERROR_SHAPE, "changed the shapes");
}

static void step_again(const tn_parameter_update *update, void *data) {
    test_count_call(data);
    tn_optimizer_step(update->optimizer);
}

TEST(an_error_in_an_update_ends_the_step) {
    int calls = 0;
    tn_optimizer *optimizer = updating_by(step_again, &calls);
    EXPECT_ERROR(tn_optimizer_step(optimizer), TN_ERROR_STATE, "own closure or callback");
    EXPECT(calls == 1);
    EXPECT_EQUAL(first_average(optimizer), MATRIX(2, 3, 0));
}

static void free_the_optimizer(const tn_parameter_update *update, void *data) {
    if (update->index == 0)
        tn_free(*(tn_optimizer **)data);
    tn_zero_(update->parameter);
}

TEST(an_optimizer_outlives_its_step) {
    tn_optimizer *optimizer = NULL;
    optimizer = updating_by(free_the_optimizer, (void *)&optimizer);
    tn_tensor *last = tn_list_get(tn_optimizer_parameters(optimizer), 1);
    EXPECT_OK(tn_optimizer_step(optimizer));
    EXPECT_EQUAL(last, MATRIX(3, 2, 0));
}
