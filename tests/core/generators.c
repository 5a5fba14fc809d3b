/* Generators: the same seed gives the same numbers. */
#include "support/test.h"

static tn_tensor *draw(tn_generator *generator, int64_t count) {
    tn_tensor *x = tn_empty(TN_DIMS(count), TN_FLOAT32, tn_cpu());
    tn_uniform_(x, 0, 1, generator);
    return x;
}

static int64_t matches(tn_tensor *a, tn_tensor *b) {
    return tn_item_int(tn_sum(tn_eq(a, b)));
}

/* Philox4x32-10's published answer for a zero key and counter; a float32 takes a word's top 24 bits. */
TEST(the_numbers_are_philoxs) {
    tn_tensor *words = VECTOR(0x6627e8, 0xe169c5, 0xbc57ac, 0x9b00db);
    EXPECT_EQUAL(draw(tn_generator_new(0), 4), tn_mul(words, tn_float(0x1p-24)));
}

TEST(a_seed_restarts_the_sequence) {
    tn_seed(5);
    tn_tensor *first = draw(NULL, 67), *second = draw(tn_default_generator(), 67);
    tn_seed(5);
    EXPECT_EQUAL(tn_rand(TN_DIMS(67), TN_DTYPE_AUTO, tn_cpu()), first);
    EXPECT_EQUAL(draw(tn_generator_new(5), 67), first);
    EXPECT_EQUAL(draw(NULL, 67), second);
    EXPECT(matches(tn_unsqueeze(first, 1), second) == 0);
    EXPECT(matches(draw(tn_generator_new(5 + (UINT64_C(1) << 32)), 67), first) == 0);
}

TEST(another_generator_is_the_default_until_the_scope_ends) {
    tn_tensor *expected = draw(tn_generator_new(7), 67);
    tn_scope scope = tn_scope_begin();
    tn_generator *chosen = tn_generator_new(7);
    tn_set_default_generator(chosen);
    tn_free(chosen);
    EXPECT_EQUAL(draw(NULL, 67), expected);
    tn_seed(7);
    EXPECT_EQUAL(draw(tn_default_generator(), 67), expected);
    tn_scope_end(scope);
    EXPECT_EQUAL(draw(NULL, 67), draw(tn_generator_new(0), 67));
}

TEST(choosing_the_default_needs_a_generator_and_a_scope) {
    tn_generator *generator = tn_generator_new(7);
    EXPECT_ERROR(tn_set_default_generator(NULL), TN_ERROR_HANDLE, "expected a generator");
    tn_context_swap(tn_context_new());
    tn_status status = tn_set_default_generator(generator);
    tn_context_swap(NULL);
    EXPECT(status == TN_ERROR_STATE);
}

TEST(a_saved_state_resumes) {
    tn_generator *generator = tn_generator_new(9), *other = tn_generator_new(1);
    uint64_t seed = 0, offset = 0;
    draw(generator, 5);
    tn_generator_get_state(generator, &seed, &offset);
    EXPECT(seed == 9 && offset == 2);
    tn_generator_set_state(other, seed, offset);
    EXPECT_EQUAL(draw(other, 67), draw(generator, 67));
}

TEST(the_thread_count_does_not_change_the_numbers) {
    tn_tensor *draws[2];
    for (int i = 0; i < 2; i++) {
        tn_set_num_threads(1 + 2 * i);
        tn_seed(3);
        draws[i] = tn_dropout(tn_randn(TN_DIMS(300001), TN_FLOAT32, tn_cpu()), 0.5, true);
    }
    EXPECT_EQUAL(draws[0], draws[1]);
}

enum { THREADS = 4, DRAWS = 500 };

static const char *draw_into_row(int thread, void *rows) {
    tn_scope scope = tn_scope_begin();
    for (int i = 0; i < DRAWS; i++)
        tn_random_(tn_select(tn_list_get(rows, thread), 0, i), 0, INT64_MAX, NULL);
    tn_scope_end(scope);
    return NULL;
}

TEST(threads_that_share_a_generator_never_draw_the_same_counter) {
    tn_list *rows = tn_list_new();
    for (int thread = 0; thread < THREADS; thread++)
        tn_list_append(rows, tn_empty(TN_DIMS(DRAWS), TN_INT64, tn_cpu()));
    EXPECT_NO_PROBLEM(test_on_threads(THREADS, draw_into_row, rows));
    tn_tensor *all = tn_cat(rows, 0);
    EXPECT(matches(tn_unsqueeze(all, 1), all) == THREADS * DRAWS);
}
