/* Saving programs as packages, and loading them. */
#include "graph/archives.h"

static tn_program *saved_and_loaded(tn_program *program) {
    scratch_begin();
    tn_program_save(program, "package", NULL);
    return load_for_test("package");
}

static tn_tensor *bytes_of(const char *text, int64_t size) {
    return tn_from_data(text, TN_DIMS(size), TN_UINT8, tn_cpu());
}

static char *printed(tn_program *program) {
    char *text;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    tn_program_fprint(stream, program);
    fclose(stream);
    return text;
}

static void expect_same_text(tn_program *actual, tn_program *expected) {
    char *ours = printed(actual), *theirs = printed(expected);
    ck_assert_str_eq(ours, theirs);
    free(ours);
    free(theirs);
}

TEST(a_package_of_version_1_loads) {
    tn_list *files;
    tn_program *program = tn_program_to(tn_program_load_with(VERSION_1, NULL, &files), test_device());
    expect_sample_results(program, 3, 4, 0);
    expect_sample_results(program, 7, 2, 1);
    EXPECT(tn_list_size(tn_program_parameters(program)) == 2);
    EXPECT_EQUAL(tn_list_find(files, "labels.txt"), bytes_of("cat\ndog\n", 8));
}

TEST(a_package_keeps_every_node_and_the_present_state) {
    tn_program *program = load_for_test(SAMPLE);
    expect_sample_results(program, 2, 2, 0);
    tn_program *loaded = saved_and_loaded(program);
    expect_same_text(loaded, program);
    expect_sample_results(loaded, 4, 6, 1);
    tn_list *parameters = tn_program_parameters(loaded);
    EXPECT(tn_list_size(parameters) == 2 && tn_requires_grad(tn_list_get(parameters, 0)));
    tn_program_optimize_options options = tn_program_optimize_defaults();
    options.pack = false;
    expect_sample_results(saved_and_loaded(tn_program_optimize(loaded, &options)), 3, 2, 2);
}

TEST(the_bytes_depend_on_neither_the_device_nor_the_run) {
    tn_program *loaded = saved_and_loaded(tn_program_load(SAMPLE));
    tn_program_save(loaded, "again", NULL);
    char *first = read_member("package", "package.json"), *second = read_member("again", "package.json");
    ck_assert_str_eq(first, second);
    free(first);
    free(second);
    struct bytes a = read_file("package"), b = read_file("again");
    EXPECT(a.size == b.size && memcmp(a.at, b.at, a.size) == 0);
}

static tn_list *with_every_kind_of_argument(tn_list *inputs, void *unused) {
    (void)unused;
    tn_tensor *x = tn_list_get(inputs, 0), *rows = tn_arange(0, 2, 1, TN_INT64, test_device());
    tn_value picked, resized;
    tn_call_by_name("index.Tensor", TN_ARGS(tn_value_tensor(x), tn_value_list(TN_LIST(NULL, rows))), &picked, 1);
    tn_call_by_name("upsample_nearest1d.vec",
                    TN_ARGS(tn_value_tensor(tn_unsqueeze(x, 0)), tn_value_dims(NULL), tn_value_floats(&TN_FLOATS(1.5))),
                    &resized, 1);
    return TN_LIST(picked.as.tensor, resized.as.tensor, tn_masked_fill(x, tn_gt(x, tn_float(0.1)), tn_float(-INFINITY)),
                   tn_mul(x, tn_complex_number(0.5, -2)), tn_add(x, tn_float(NAN)),
                   tn_reciprocal(tn_mul(x, tn_float(-0.0))), tn_pad(x, TN_DIMS(1, 2), TN_PAD_REFLECT, 0),
                   tn_add(rows, tn_int(INT64_MAX - 1)), tn_mul(rows, tn_bool(true)), tn_list_get(tn_unbind(x, 0), 1),
                   tn_mul(tn_to_dtype(x, TN_FLOAT64), tn_float(1.0 / 3)));
}

TEST(every_kind_of_argument_comes_back_exactly) {
    tn_tensor *x = MATRIX(2, 3, 1, -2, 0.1, 4, 5, -6);
    tn_program *program = CAPTURE(with_every_kind_of_argument, NULL, x), *loaded = saved_and_loaded(program);
    tn_list *actual = tn_program_run(loaded, TN_LIST(x)), *expected = with_every_kind_of_argument(TN_LIST(x), NULL);
    EXPECT(tn_list_size(actual) == tn_list_size(expected));
    for (int64_t i = 0; i < tn_list_size(expected); i++)
        EXPECT_EQUAL(tn_list_get(actual, i), tn_list_get(expected, i));
}

TEST(an_empty_list_of_tensors_comes_back) {
    tn_program *program = tn_program_new();
    tn_operand none = tn_operand_list(NULL, 0);
    tn_program_add_output(program, NULL, tn_program_add_call(program, tn_op_find("block_diag"), &none, 1, NULL));
    tn_program *loaded = saved_and_loaded(program);
    EXPECT(loaded);
    expect_same_text(loaded, program);
}

/* A program that returns these as its buffers. */
static tn_program *holding(tn_list *tensors) {
    tn_program *program = tn_program_new();
    for (int64_t i = 0; i < tn_list_size(tensors); i++) {
        const char *name = tn_list_name(tensors, i);
        tn_program_add_output(program, name,
                              tn_program_add_state(program, TN_NODE_BUFFER, name, tn_list_get(tensors, i)));
    }
    return program;
}

TEST(state_of_every_dtype_and_layout_comes_back) {
    tn_list *state =
        NAMED("empty", sample_of(TN_FLOAT32, TN_DIMS(0, 3)), "expanded", tn_expand(VECTOR(1, 2), TN_DIMS(3, 2)),
              "größe \"1\"", tn_contiguous_with(sample_of(TN_INT8, TN_DIMS(2, 3, 2, 2)), TN_CHANNELS_LAST));
    for (tn_dtype dtype = TN_BOOL; dtype <= TN_COMPLEX128; dtype++)
        tn_list_append_named(state, tn_dtype_name(dtype), tn_transpose(sample_of(dtype, TN_DIMS(2, 3)), 0, 1));
    scratch_begin();
    tn_program_save(holding(state), "package", NULL);
    tn_list *loaded = tn_program_run(tn_program_load("package"), tn_list_new());
    EXPECT_SAME_LIST(loaded, state);
    for (int64_t i = 1; i < tn_list_size(state); i++)
        EXPECT_DIMS(tn_strides(tn_list_get(loaded, i)), tn_strides(tn_list_get(state, i)));
}

TEST(views_share_again_and_the_rest_of_a_storage_is_left_out) {
    tn_tensor *block = tn_reshape(tn_arange(0, 40000, 1, TN_FLOAT32, test_device()), TN_DIMS(200, 200)),
              *other = tn_clone(block);
    tn_list *state = NAMED("rows", tn_narrow(block, 0, 7, 2), "part", tn_narrow(tn_select(block, 0, 8), 0, 3, 2),
                           "column", tn_select(other, 1, 5));
    scratch_begin();
    tn_program_save(holding(state), "package", NULL);
    EXPECT(read_file("package").size < 4000);
    tn_list *loaded = tn_program_buffers(tn_program_load("package"));
    EXPECT_SAME_LIST(loaded, state);
    tn_fill_(tn_list_find(loaded, "rows"), tn_int(-1));
    EXPECT_EQUAL(tn_list_find(loaded, "part"), VECTOR(-1, -1));
}

TEST(extra_files_hold_any_bytes) {
    scratch_begin();
    tn_list *files =
                NAMED("a/b.bin", bytes_of("\0\xff\n", 3), "empty", bytes_of("", 0), "package.json", bytes_of("{", 1)),
            *loaded;
    tn_program_save(tn_program_new(), "package", files);
    EXPECT(tn_program_load_with("package", NULL, &loaded));
    EXPECT_SAME_LIST(loaded, files);
}

static tn_list *dense_layer(tn_list *inputs, void *weight) {
    return TN_LIST(tn_relu(tn_linear(tn_list_get(inputs, 0), weight, NULL)));
}

static tn_list *quantized_layer(tn_list *inputs, void *weight) {
    tn_value result, none = tn_value_tensor(NULL);
    tn_call_by_name(
        "quantized_linear",
        TN_ARGS(tn_value_tensor(tn_list_get(inputs, 0)), none, none, tn_value_tensor(weight), tn_value_float(0.25)),
        &result, 1);
    return TN_LIST(result.as.tensor);
}

TEST_LOOP(a_program_is_saved_before_it_is_packed, 2) {
    tn_tensor *x = tn_randn(TN_DIMS(8, 64), TN_FLOAT32, tn_cpu()),
              *weight = tn_randn(TN_DIMS(64, 64), TN_FLOAT32, tn_cpu());
    tn_program *program =
        _i == 0 ? CAPTURE(dense_layer, weight, x) : CAPTURE(quantized_layer, tn_to_dtype(weight, TN_INT8), x);
    tn_program_optimize_options options = tn_program_optimize_defaults();
    options.pack = false;
    scratch_begin();
    tn_program_save(tn_program_optimize(program, &options), "package", NULL);
    tn_program *packed = tn_program_optimize(tn_program_load("package"), NULL);
    EXPECT_WITHIN(RUN(packed, x), RUN(program, x), 1e-4);
    EXPECT_ERROR(tn_program_save(packed, "package", NULL), TN_ERROR_UNSUPPORTED, "packed for this machine");
    const char *path = with_edit(VERSION_1, "package.json", "'op':'linear'", "'op':'_packed_linear'");
    EXPECT_ERROR(tn_program_load(path), TN_ERROR_IO, "packed for one machine");
}

static tn_list *with_a_generator(tn_list *inputs, void *generator) {
    tn_tensor *noise = tn_clone(tn_list_get(inputs, 0));
    tn_uniform_(noise, 0, 1, generator);
    return TN_LIST(noise);
}

TEST(a_failed_save_leaves_the_old_file) {
    scratch_begin();
    write_text("package", "old");
    tn_program *program = tn_program_load(SAMPLE);
    tn_tensor *byte = bytes_of("x", 1);
    static const char *const bad_names[] = {"", "/a", "a/", "../a", "a/./b", "a\\..\\b"};
    for (int i = 0; i < COUNT_OF(bad_names); i++)
        EXPECT_ERROR(tn_program_save(program, "package", NAMED(bad_names[i], byte)), TN_ERROR_ARGUMENT,
                     "relative path");
    EXPECT_ERROR(tn_program_save(program, "package", NAMED("a", byte, "a", byte)), TN_ERROR_ARGUMENT, "used twice");
    EXPECT_ERROR(tn_program_save(program, "package", NAMED("\xff", byte)), TN_ERROR_ARGUMENT, "not UTF-8");
    EXPECT_ERROR(tn_program_save(program, "package", NAMED("a", VECTOR(1))), TN_ERROR_ARGUMENT, "vector of uint8");
    EXPECT_ERROR(tn_program_save(holding(NAMED("\xff", byte)), "package", NULL), TN_ERROR_ARGUMENT, "not UTF-8");
    EXPECT_ERROR(tn_program_save(tn_program_to(program, tn_meta()), "package", NULL), TN_ERROR_DEVICE, "meta");
    EXPECT_ERROR(tn_program_save(NULL, "package", NULL), TN_ERROR_HANDLE, "program_save");
    EXPECT_ERROR(tn_program_save(CAPTURE(with_a_generator, tn_generator_new(1), VECTOR(1)), "package", NULL),
                 TN_ERROR_UNSUPPORTED, "generator");
    EXPECT(read_file("package").size == 3);
    ck_assert_str_eq(scratch_names(), "package ");
}

static const struct {
    const char *from, *to;
    tn_status code;
    const char *message;
} faults[] = {
    {"'version':1", "'version':2", TN_ERROR_UNSUPPORTED, "version 2, and this library reads version 1"},
    {"'op':'su", "'op':'no_su", TN_ERROR_NOT_FOUND,
     "2 ops that this library lacks: aten::no_sum, aten::no_sum.dim_IntList"},
    {"'keepdim':", "'later':", TN_ERROR_UNSUPPORTED, "an argument that this library's does not take"},
    {"{'var':[5,0]}", "{'var':[500,0]}", TN_ERROR_IO, "node 500, which is not made before it"},
    {"{'var':[5,0]}", "{'var':[5,1]}", TN_ERROR_IO, "no result 1"},
    {"'into':[[3,0]]", "'into':[]", TN_ERROR_IO, "writes to 0 tensors"},
    {"'items':2", "'items':4000000000", TN_ERROR_IO, "4000000000 results"},
    {"'tensor':1", "'tensor':-1", TN_ERROR_IO, "no tensor -1"},
    {"'storage':1", "'storage':9", TN_ERROR_IO, "\"tensor 1\": the archive has no \"storages/9\""},
    {"'shape':[2,2]", "'shape':[2000000000,2000000000]", TN_ERROR_IO, "\"tensor 0\""},
    {"'shape':[2,2]", "'shape':[3,2]", TN_ERROR_IO, "\"tensor 0\""},
    {"'float32'", "'float8'", TN_ERROR_DTYPE, "\"float8\""},
    {"'kind':'buffer'", "'kind':'script'", TN_ERROR_IO, "\"script\" is not a kind of node"},
};

TEST_LOOP(an_inconsistent_package_is_an_error_that_says_where, COUNT_OF(faults)) {
    scratch_begin();
    const char *path = with_edit(VERSION_1, "package.json", faults[_i].from, faults[_i].to);
    EXPECT_FAILURE(tn_program_load(path), NULL, faults[_i].code, faults[_i].message);
}

TEST(loading_a_package_as_tensors_names_the_right_function) {
    EXPECT_ERROR(tn_load(VERSION_1), TN_ERROR_IO, "open it with tn_program_load");
}
