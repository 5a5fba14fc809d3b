/* Files of more than 2^32 bytes. They take too long for every run, so `.ci/run large_files` asks for them. */
#include "hosts/large.h"
#include "io/scratch.h"

static void expect_marks_in(const char *path, int64_t count) {
    tn_list *loaded = tn_load(path);
    EXPECT(tn_list_size(loaded) == count);
    for (int64_t i = 0; i < count; i++) {
        tn_tensor *tensor = tn_list_get(loaded, i);
        EXPECT_EQUAL(tn_numel(tensor) == COUNT ? at_marks(tensor) : tensor, MARKS);
        tn_free(tensor);
    }
    tn_free(loaded);
    scratch_begin();
}

/* The last tensor starts past 2^32 bytes, where a zip archive needs its 64-bit records. */
TEST_LOOP(files_hold_more_than_4_gigabytes, 2) {
    scratch_begin();
    tn_scope scope = tn_scope_begin();
    tn_tensor *x = marked_vector();
    tn_list *tensors = NAMED("a", x, "b", x, "c", MARKS);
    EXPECT_OK(_i ? tn_save_npz(tensors, "large") : tn_save_safetensors(tensors, "large", NULL));
    tn_scope_end(scope);
    expect_marks_in("large", 3);
}

/* So does the end of this member. */
TEST_LOOP(one_tensor_in_a_file_has_more_than_4_gigabytes, 2) {
    scratch_begin();
    reserve_room();
    tn_scope scope = tn_scope_begin();
    tn_tensor *x = tn_zeros(TN_DIMS(COUNT), TN_INT16, tn_cpu());
    tn_index_copy_(x, 0, MARKED, tn_to_dtype(MARKS, TN_INT16));
    EXPECT_OK(_i ? tn_save_npz(NAMED("a", x), "large") : tn_save_npy(x, "large"));
    tn_scope_end(scope);
    EXPECT_EQUAL(at_marks(tn_list_get(tn_load("large"), 0)), tn_to_dtype(MARKS, TN_INT16));
}
