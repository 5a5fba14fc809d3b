/* NumPy's files. An input is an .npy file, an .npz file, or the listing of one. */
#include "fuzz/files.h"

void try_input(const char *input, size_t size) {
    tn_list *loaded = try_archive(input, size);
    if (!loaded || tn_list_size(loaded) == 0)
        return;
    /* The input may have turned into a file of another format. */
    tn_tensor *last = tn_list_get(loaded, -1);
    if (!is_small(tn_shape(last)) || tn_tensor_dtype(last) == TN_BFLOAT16)
        return;
    EXPECT_OK(tn_save_npy(last, "saved"));
    expect_identical(TN_LIST(tn_load_npy("saved")), TN_LIST(last));
}

void make_seeds(void) {
    scratch_begin();
    tn_list *tensors = sample_tensors(TN_BFLOAT16);
    for (int64_t i = 0; i < tn_list_size(tensors); i++) {
        tn_save_npy(tn_list_get(tensors, i), "seed");
        add_file_seed("seed");
    }
    tn_list *pair = NAMED("a", MATRIX(2, 2, 1, 2), "b", VECTOR_OF(TN_BOOL, 1, 0));
    tn_save_npz(pair, "seed");
    add_file_seed("seed");
    tn_save_npz_compressed(pair, "seed");
    add_file_seed("seed");
    add_archive_seed("seed");

    /* What NumPy can write, and we do not. */
    ADD_SEED("\x93NUMPY\2\0\x39\0\0\0{'descr': '>i2', 'fortran_order': True, 'shape': (2L, 2)}abcdefgh"
             "\x93NUMPY\3\0\x30\0\0\0{\"shape\":(),\"descr\":\"|b1\",\"fortran_order\":False}x");
    ADD_LISTING_SEED(MEMBER("folder/", ""), MEMBER("folder/x.npy", "\x93NUMPY\1\0\x19\0{'descr': [('a', '<U1')]}"));
}
