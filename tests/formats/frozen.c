/* The files in files/ come from release 1.0, and every release must read them. Never write them again; a new version of
   a format gets a new file. docs/install.md lists the frozen files of the other formats. */
#include "io/scratch.h"

#include <stdio.h>
#include <string.h>

/* ---- Files of tensors. Each holds a sample of every dtype that its format has, under the dtype's name. ---- */

static tn_tensor *sample(tn_dtype dtype) {
    return tn_to_dtype(MATRIX(2, 3, 0, 1.5, 2, 3, 100, 127), dtype);
}

static const struct {
    const char *path;
    tn_dtype lacks;
} tensor_files[] = {
    {FILES "tensors.safetensors", TN_COMPLEX128},
    {FILES "shards.safetensors.index.json", TN_COMPLEX128},
    {FILES "stored.npz", TN_BFLOAT16},
    {FILES "deflated.npz", TN_BFLOAT16},
    {FILES "tensors.pt", TN_DTYPE_AUTO}, /* from torch.save */
};

TEST_LOOP(a_frozen_file_of_tensors_loads, COUNT_OF(tensor_files)) {
    tn_list *loaded = tn_load(tensor_files[_i].path);
    int64_t count = 0;
    for (tn_dtype dtype = TN_BOOL; dtype <= TN_COMPLEX128; dtype++) {
        if (dtype != tensor_files[_i].lacks) {
            EXPECT_EQUAL(tn_list_find(loaded, tn_dtype_name(dtype)), sample(dtype));
            count++;
        }
    }
    EXPECT(tn_list_size(loaded) == count);
}

TEST_LOOP(frozen_safetensors_keep_their_metadata, 2) {
    tn_metadata *metadata;
    EXPECT_OK(tn_load_with(tensor_files[_i].path, NULL, &metadata));
    ck_assert_str_eq(tn_metadata_get(metadata, "note"), "caf\xc3\xa9");
}

/* The library writes version 1. The other two come from NumPy. */
TEST_LOOP(each_version_of_npy_loads, 3) {
    static const char *const paths[] = {FILES "version_1.npy", FILES "version_2.npy", FILES "version_3.npy"};
    EXPECT(read_file(paths[_i]).at[6] == _i + 1);
    EXPECT_EQUAL(tn_load_npy(paths[_i]), sample(TN_FLOAT32));
}

/* ---- Packages with the ops that only passes make. Each is of one CNN, and has an input and its output beside it. ----
 */

static const struct {
    const char *name, *op;
} packages[] = {
    {"optimized", "aten::_fused_conv"},
    {"int8_weights", "aten::weight_only_linear"},
    {"int8_dynamic", "aten::quantized_linear"},
    {"int8_static", "aten::quantized_max_pool2d"},
};

TEST_LOOP(a_frozen_package_gives_its_first_results, COUNT_OF(packages)) {
    char path[sizeof FILES + 32];
    snprintf(path, sizeof path, FILES "%s.zip", packages[_i].name);
    tn_program *program = tn_program_load(path);
    tn_list *ops = tn_program_op_names(program), *results = tn_load(FILES "results.safetensors");
    EXPECT_OK(tn_list_find(ops, packages[_i].op));
    tn_list *inputs = TN_LIST(tn_list_find(results, "input"));
    tn_tensor *expected = tn_list_find(results, packages[_i].name);
    EXPECT_CLOSE(tn_list_get(tn_program_run(program, inputs), 0), expected);
    EXPECT_CLOSE(tn_list_get(tn_program_run(tn_program_optimize(program, NULL), inputs), 0), expected);
}
