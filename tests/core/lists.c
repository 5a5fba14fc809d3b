/* Lists of tensors, and their names. */
#include "support/names.h"

/* Item i holds the number i. */
static tn_list *model_state(void) {
    static const char *const names[] = {"body.weight", "head.weight", NULL, "body.bias", "head.weight"};
    tn_list *list = tn_list_new();
    for (int i = 0; i < COUNT_OF(names); i++)
        tn_list_append_named(list, names[i], SCALAR(i));
    return list;
}

TEST(items_are_found_by_position_and_by_their_first_name) {
    tn_list *list = model_state();
    EXPECT_EQUAL(tn_list_get(list, -2), SCALAR(3));
    EXPECT_EQUAL(tn_list_find(list, "head.weight"), SCALAR(1));
    EXPECT(tn_list_index(list, "head") == -1 && !tn_list_name(list, 2) && !tn_error());
    EXPECT_ERROR(tn_list_find(list, "head"), TN_ERROR_NOT_FOUND, "\"head\"");
    EXPECT_ERROR(tn_list_get(list, 5), TN_ERROR_INDEX, "index 5");
    EXPECT_ERROR(tn_list_remove(list, -6), TN_ERROR_INDEX, "index -6");
}

TEST(names_follow_their_items_through_removals) {
    tn_list *list = model_state();
    tn_list_remove(list, 1);
    EXPECT_EQUAL(tn_list_find(list, "head.weight"), SCALAR(4));
    EXPECT(tn_list_index(list, "body.bias") == 2);
    tn_list_remove(list, 0);
    EXPECT(tn_list_index(list, "body.weight") == -1);
    tn_list_set_named(list, "body.weight", SCALAR(7));
    tn_list_set_named(list, "body.bias", SCALAR(8));
    EXPECT_LIST_NAMES(list, "- body.bias head.weight body.weight");
    EXPECT_EQUAL(tn_stack(list, 0), VECTOR(2, 8, 4, 7));
}

TEST(a_prefix_is_added_selected_and_excluded) {
    tn_list *list = tn_list_select_prefix(model_state(), "body.");
    EXPECT_LIST_NAMES(list, "weight bias");
    EXPECT_LIST_NAMES(tn_list_exclude_prefix(model_state(), "body."), "head.weight - head.weight");
    tn_list_append(list, SCALAR(5));
    tn_list_extend_with_prefix(list, "again.", list);
    EXPECT_LIST_NAMES(list, "weight bias - again.weight again.bias -");
    EXPECT_EQUAL(tn_stack(list, 0), VECTOR(0, 3, 5, 0, 3, 5));
}

TEST(a_copy_shares_its_tensors_and_a_clone_does_not) {
    tn_list *list = TN_LIST(NULL);
    tn_list_append_named(list, "weight", VECTOR(1));
    tn_list *copy = tn_list_copy(list), *clone = tn_list_clone(list);
    tn_zero_(tn_list_get(list, 1));
    tn_list_remove(list, 1);
    EXPECT_EQUAL(tn_list_find(copy, "weight"), VECTOR(0));
    EXPECT_EQUAL(tn_list_find(clone, "weight"), VECTOR(1));
    EXPECT(!tn_list_get(clone, 0) && !tn_error());
}

static bool is_above(const char *name, tn_tensor *tensor, void *bound) {
    (void)name;
    return tn_item(tn_gt(tensor, bound)) == 1;
}

TEST(a_filter_keeps_the_order_and_passes_on_its_error) {
    EXPECT_LIST_NAMES(tn_list_filter(model_state(), is_above, tn_int(1)), "- body.bias head.weight");
    EXPECT_FAILURE(tn_list_filter(model_state(), is_above, VECTOR(1, 2)), NULL, TN_ERROR_SHAPE, "item");
    EXPECT_FAILURE(tn_list_filter(model_state(), NULL, NULL), NULL, TN_ERROR_ARGUMENT, "`keep`");
}
