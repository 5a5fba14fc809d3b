/* Ops on more than 2^31 elements. */
#include "hosts/large.h"

TEST(indices_reach_past_the_boundary) {
    tn_tensor *x = marked_vector();
    EXPECT(byte_at(x, BOUNDARY + 7) == 9 && byte_at(x, BOUNDARY + 6) == 0 && byte_at(x, COUNT - 1) == 4);
    EXPECT_EQUAL(at_marks(x), MARKS);
    EXPECT_EQUAL(tn_gather(x, 0, MARKED), MARKS);
    EXPECT_EQUAL(tn_take(x, MARKED), MARKS);
    EXPECT_EQUAL(tn_narrow(x, 0, BOUNDARY - 1, 3), VECTOR_OF(TN_UINT8, 2, 3, 0));
    EXPECT_EQUAL(tn_clone(tn_slice(x, 0, 7, COUNT, BOUNDARY)), VECTOR_OF(TN_UINT8, 0, 9));
    tn_scatter_add_(x, 0, MARKED, MARKS);
    EXPECT(byte_at(x, BOUNDARY + 7) == 18);
    char text[100];
    tn_format(x, text, sizeof text);
    ck_assert_str_eq(text, "tensor([0, 0, 0,  ..., 0, 0, 8], dtype=torch.uint8)");
}

TEST(fills_and_pointwise_ops_reach_the_end) {
    tn_tensor *x = marked_vector(), *y = tn_add(x, tn_int(100));
    EXPECT_EQUAL(at_marks(y), tn_add(MARKS, tn_int(100)));
    EXPECT(byte_at(y, COUNT - 2) == 100);
    tn_fill_(y, tn_int(7));
    EXPECT(byte_at(y, BOUNDARY) == 7 && byte_at(y, COUNT - 1) == 7);
    tn_copy_(y, x);
    EXPECT_EQUAL(at_marks(y), MARKS);
}

TEST(reductions_count_past_the_boundary) {
    tn_tensor *x = marked_vector();
    EXPECT(tn_item_int(tn_argmax(x, 0, false)) == BOUNDARY + 7);
    tn_add_(x, tn_int(1));
    EXPECT(tn_item_int(tn_sum(x)) == COUNT + MARK_SUM);
}

TEST(nonzero_lists_positions_past_the_boundary) {
    EXPECT_EQUAL(tn_nonzero(marked_vector()), tn_view(MARKED, TN_DIMS(MARK_COUNT, 1)));
}

TEST(a_transpose_is_copied) {
    tn_tensor *transposed = tn_contiguous(tn_t(tn_view(marked_vector(), TN_DIMS(ROWS, COLUMNS))));
    EXPECT(byte_at(transposed, (BOUNDARY + 7) % COLUMNS * ROWS + (BOUNDARY + 7) / COLUMNS) == 9);
    EXPECT(byte_at(transposed, 5 * ROWS) == 1 && byte_at(transposed, COUNT - 1) == 4);
}

TEST(cat_places_a_part_past_the_boundary) {
    tn_tensor *joined = tn_cat(TN_LIST(MARKS, marked_vector(), MARKS), 0);
    EXPECT(byte_at(joined, MARK_COUNT + BOUNDARY + 7) == 9 && byte_at(joined, MARK_COUNT + COUNT + 3) == 9);
}

TEST(a_scan_carries_past_the_boundary) {
    tn_tensor *sums = tn_cumsum_with(marked_vector(), 0, TN_UINT8);
    EXPECT_EQUAL(at_marks(sums), VECTOR_OF(TN_UINT8, 1, 3, 6, 15, MARK_SUM));
}
