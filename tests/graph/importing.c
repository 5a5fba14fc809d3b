/* Importing a .pt2 file. tests/conformance has many more, straight from PyTorch. */
#include "graph/archives.h"

#define MODEL "model.json"
#define WEIGHTS "weights_config.json"

static tn_list *ones_for(int64_t rows, int64_t other_rows, int64_t columns) {
    return TN_LIST(tn_ones(TN_DIMS(rows, 2), TN_FLOAT32, tn_cpu()),
                   tn_ones(TN_DIMS(other_rows, columns), TN_FLOAT32, tn_cpu()));
}

TEST(one_file_runs_at_several_sizes_and_keeps_its_buffer) {
    tn_program *program = load_for_test(SAMPLE);
    expect_sample_results(program, 3, 4, 0);
    expect_sample_results(program, 1, 2, 1);
    expect_sample_results(program, 8, 6, 2);
    EXPECT_EQUAL(tn_list_find(tn_program_buffers(program), "steps"), SCALAR(3));
    expect_sample_results(tn_program_optimize(program, NULL), 5, 2, 3);
}

TEST(it_loads_from_memory_with_its_extra_files) {
    struct bytes file = read_file(SAMPLE);
    tn_list *files;
    tn_program *program = tn_program_load_from_memory(file.at, file.size, NULL, &files);
    memset(file.at, 0, file.size);
    expect_sample_results(tn_program_to(program, test_device()), 2, 2, 0);
    EXPECT(tn_list_size(files) == 1);
    EXPECT_EQUAL(tn_list_find(files, "labels.txt"), tn_from_data("cat\ndog\n", TN_DIMS(8), TN_UINT8, tn_cpu()));
    EXPECT_FAILURE(tn_program_load_from_memory(file.at, file.size, NULL, &files), NULL, TN_ERROR_IO, "not a .pt2 file");
    EXPECT(files == NULL);
    EXPECT_ERROR(tn_program_load_from_memory(NULL, 9, NULL, NULL), TN_ERROR_ARGUMENT, "`data` is NULL");
}

TEST(tied_weights_train_as_one_and_a_no_grad_block_passes_nothing_back) {
    tn_program *program = load_for_test(SAMPLE);
    tn_list *parameters = tn_program_parameters(program);
    EXPECT(tn_list_size(parameters) == 2);
    tn_tensor *x = MATRIX(2, 2, 1, 0.5, 2, -1), *weight = test_leaf(MATRIX(2, 2, 1, 2, 3, -4));
    tn_backward(tn_sum(RUN(program, x, MATRIX(4, 2, 0))));
    tn_backward(tn_sum(tn_mul(tn_linear(tn_relu(tn_linear(x, weight, VECTOR(0.5, -1))), weight, NULL), tn_int(2))));
    EXPECT_CLOSE(tn_grad(tn_list_find(parameters, "first.weight")), tn_grad(weight));
}

TEST(inputs_are_checked_against_the_export) {
    tn_program *program = tn_program_load(SAMPLE);
    EXPECT_ERROR(tn_program_run(program, ones_for(9, 18, 2)), TN_ERROR_SHAPE, "from 0 to 8, but is 9");
    EXPECT_ERROR(tn_program_run(program, ones_for(2, 5, 2)), TN_ERROR_ARGUMENT,
                 "dimension 0 of input `y` must be 2n, where");
    EXPECT_ERROR(tn_program_run(program, ones_for(2, 4, 3)), TN_ERROR_ARGUMENT, "(L['y'].size()[1] % 2) == 0");
    EXPECT_EQUAL(tn_list_find(tn_program_buffers(program), "steps"), SCALAR(0));
}

/* With 2 rows of x, and 6 columns of y. */
static const struct {
    const char *text;
    bool refuses;
} guards[] = {
    {"L[`y`].size()[1] - 2 * L[`x`].size()[0] - 1 == 1", false},
    {"L[`y`].size()[1] - 2 * L[`x`].size()[0] - 1 == 3", true},
    {"(-L[`y`].size()[1]) // 4 == -2 and -7 % 3 == 2", false},
    {"max(1, L[`flat_args`][1].size()[1], 3) < min(6, 9)", true},
    {"1 == 1 or 1 == 2 and 1 == 2", false},
    {"not L[`x`].size()[0] <= 2 or L[`x`].size()[1] > 2", true},
    {"L[`x`].size()[0] >= 3 or L[`x`].size()[1] != 2", true},
    {"(L[`y`].size()[1] % 5) != 1", true},
    {"L[`y`].size()[1] % 4 != 1", false},
    /* A field of a named tuple is a part of the input's name, which here makes "flat_args". */
    {"L[`flat`].args[1].size()[1] == 7", true},
    /* This only rules out a size of 1. */
    {"(L[`y`].size()[1] // 4) != 1", false},
    /* These are not understood, and so are left out. */
    {"L[`x`].stride()[0] == 7", false},
    {"L[`z`].size()[0] == 7", false},
    {"L[`x`].size()[2] == 7", false},
    {"L[`x`].size()[0] ** 2 == 7", false},
    {"0 < 3 == 3", false},
    {"__import__(`os`).abort()", false},
    {"((((((((((((((((((((((((((((((((((((((((((0))))))))))))))))))))))))))))))))))))))))))", false},
};

TEST_LOOP(guards_follow_pythons_rules, COUNT_OF(guards)) {
    scratch_begin();
    tn_program *program = tn_program_load(with_edit(SAMPLE, MODEL, "(L[`y`].size()[1] % 2) == 0", guards[_i].text));
    EXPECT(program);
    tn_program_run(program, ones_for(2, 4, 6));
    if (guards[_i].refuses)
        EXPECT_ERROR(0, TN_ERROR_ARGUMENT, "the model was exported for inputs where");
}

/* The two inputs as arguments named x and X, in a dict under the keys "a.b" and "a_b", and as a list given by keyword.
 */
#define LEAF "{\\'type\\': null}"
#define BRANCH(type, keys, children)                                                                                   \
    "{\\'type\\': \\'builtins." type "\\', \\'context\\': \\'" keys "\\', \\'children_spec\\': [" children "]}"
#define KEY(text) "\\\\\\'" text "\\\\\\'"
static const struct {
    const char *arguments, *keywords, *first, *second;
} namesakes[] = {
    {BRANCH("tuple", "", LEAF "," LEAF), BRANCH("dict", "[]", ""), "L[`x`]", "L[`X`]"},
    {BRANCH("tuple", "", BRANCH("dict", "[" KEY("a.b") "," KEY("a_b") "]", LEAF "," LEAF)), BRANCH("dict", "[]", ""),
     "L[`x`][`a.b`]", "L[`x`][`a_b`]"},
    {BRANCH("tuple", "", ""), BRANCH("dict", "[" KEY("k") "]", BRANCH("list", "", LEAF "," LEAF)), "L[`k`][0]",
     "L[`k`][1]"},
};

TEST_LOOP(a_guard_finds_its_input_by_path_and_not_by_name, COUNT_OF(namesakes)) {
    scratch_begin();
    char tree[1000];
    snprintf(tree, sizeof tree,
             "'in_spec': '[1, " BRANCH("tuple", "", "%s,%s") "]', 'unused':", namesakes[_i].arguments,
             namesakes[_i].keywords);
    const char *path = with_edit(SAMPLE, MODEL, "'in_spec':", tree);
    path = with_edit(path, MODEL, "['x', 'y']", "['x', 'X']");
    path = with_edit(path, MODEL, "'y'", "'x_1'");
    path = with_edit(path, MODEL, "L[`x`]", namesakes[_i].first);
    tn_program *program = tn_program_load(with_edit(path, MODEL, "L[`y`]", namesakes[_i].second));
    EXPECT(tn_program_run(program, ones_for(2, 4, 6)));
    EXPECT_ERROR(tn_program_run(program, ones_for(2, 4, 3)), TN_ERROR_ARGUMENT, ".size()[1] % 2) == 0");
}

/* A decomposed graph gives the old value of what it writes by naming that very input, or a view of it. */
TEST(outputs_are_taken_before_anything_is_written_back) {
    scratch_begin();
    const char *path =
        with_edit(SAMPLE, MODEL, "'add_1'}}, {'as_tensor': {'name': 'getitem_5'}}]",
                  "'add_1'}}, {'as_tensor': {'name': 'getitem_5'}}, {'as_tensor': {'name': 'p_first_weight'}}, "
                  "{'as_tensor': {'name': 'x'}}, {'as_tensor': {'name': 'x'}}]");
    path = with_edit(path, MODEL, "{'name': 'getitem_5'}}}}]",
                     "{'name': 'getitem_5'}}}}, {'user_input_mutation': {'user_input_name': 'x'}}, "
                     "{'parameter_mutation': {'parameter_name': 'first.weight'}}, {'user_output': {}}]");
    tn_program *program = load_for_test(path);
    tn_tensor *x = MATRIX(2, 2, 5, 6, 7, 8);
    tn_no_grad();
    tn_list *outputs = tn_program_run(program, TN_LIST(x, MATRIX(4, 2, 0)));
    EXPECT_EQUAL(x, MATRIX(2, 2, 1, 2, 3, -4));
    EXPECT_EQUAL(tn_list_find(tn_program_parameters(program), "first.weight"), MATRIX(2, 2, 5, 6, 7, 8));
    EXPECT_EQUAL(tn_list_get(outputs, 2), MATRIX(2, 2, 5, 6, 7, 8));
}

TEST(one_error_lists_the_missing_ops_before_any_weight_is_read) {
    scratch_begin();
    const char *path = with_edit(SAMPLE, MODEL, "aten.linear.default", "mine.product.default");
    path = with_edit(path, MODEL, "aten.sum.default", "aten.no_such_.Tensor");
    path = with_edit(path, MODEL, "torch.ops.aten.neg.default", "os.system");
    path = with_member(path, "weight_0", NULL, 0);
    tn_program_load_options options = tn_program_load_defaults();
    options.missing_ops = tn_list_new();
    EXPECT_FAILURE(tn_program_load_with(path, &options, NULL), NULL, TN_ERROR_NOT_FOUND,
                   "3 ops that this library lacks: aten::no_such_.Tensor, mine::product, python::os.system");
    EXPECT(tn_list_size(options.missing_ops) == 3 && tn_list_index(options.missing_ops, "mine::product") == 1);
}

TEST(more_missing_ops_than_a_message_holds_are_counted) {
    scratch_begin();
    char nodes[8000] = "'nodes': [";
    for (int i = 0; i < 100; i++)
        sprintf(nodes + strlen(nodes), "{'target': 'torch.ops.mine.op_%02d.default', 'outputs': []}, ", i);
    tn_program_load_options options = tn_program_load_defaults();
    options.missing_ops = tn_list_new();
    tn_program_load_with(with_edit(SAMPLE, MODEL, "'nodes': [", nodes), &options, NULL);
    EXPECT(strstr(tn_error(), "100 ops that this library lacks: mine::op_00, mine::op_01"));
    EXPECT_ERROR(0, TN_ERROR_NOT_FOUND, " more");
    EXPECT(tn_list_size(options.missing_ops) == 100);
}

static const struct {
    const char *member, *from, *to;
    tn_status code;
    const char *message;
} faults[] = {
    {MODEL, "'major': 8", "'major': 9", TN_ERROR_UNSUPPORTED,
     "schema version is 9.20, and this library reads version 8"},
    {"archive_version", "0", "7", TN_ERROR_UNSUPPORTED, "archive_version is 7"},
    {"archive_format", "pt2", "pt3", TN_ERROR_IO, "\"pt3\""},
    {"byteorder", "little", "big", TN_ERROR_UNSUPPORTED, "byte order is \"big\""},
    {WEIGHTS, "'use_pickle': false", "'use_pickle': true", TN_ERROR_UNSUPPORTED, "\"first.weight\": it is a pickled"},
    {WEIGHTS, "'dtype': 7", "'dtype': 30", TN_ERROR_DTYPE, "float8"},
    {WEIGHTS, "'dtype': 7", "'dtype': 6", TN_ERROR_IO, "stored as float16 [2, 2], but the graph takes float32 [2, 2]"},
    {WEIGHTS, "'storage_offset': {'as_int': 0}", "'storage_offset': {'as_int': 1}", TN_ERROR_IO, "\"first.weight\""},
    {WEIGHTS, "'storage_offset': {'as_int': 0}", "'storage_offset': {'as_int': -9223372036854775808}", TN_ERROR_IO,
     "negative"},
    {WEIGHTS, "'strides': [{'as_int': 2}", "'strides': [{'as_int': 9223372036854775807}", TN_ERROR_IO,
     "\"first.weight\""},
    {WEIGHTS, "'weight_1'", "'../../weight_1'", TN_ERROR_IO, "has no \"data/weights/../../weight_1\""},
    {WEIGHTS, "'steps'", "'other'", TN_ERROR_IO, "\"steps\": the graph takes it, but the file does not hold it"},
    {MODEL, "'outputs': [{'as_tensor': {'name': 'neg'}}]", "'outputs': []", TN_ERROR_IO,
     "\"cat\": it uses \"neg\", which"},
    {MODEL, "'outputs': [{'as_tensor': {'name': 'neg'}}]",
     "'outputs': [{'as_tensors': [{'name': 'a'}, {'name': 'neg'}]}]", TN_ERROR_IO, "it has 2 results, but neg has 1"},
    {MODEL, "{'as_ints': [1]}", "{'as_ints': [1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1]}", TN_ERROR_IO, "17 items"},
    {MODEL, "{'as_ints': [1]}", "{'as_string': 'one'}", TN_ERROR_IO, "`dim` is not of its type"},
    {MODEL, "{'as_ints': [1]}", "{'as_hologram': 1}", TN_ERROR_UNSUPPORTED, "\"as_hologram\""},
    {MODEL, "'name': 'keepdim'", "'name': 'dim'", TN_ERROR_IO, "gives `dim` twice"},
    {MODEL, "{'tensor_constant':", "{'custom_obj':", TN_ERROR_UNSUPPORTED, "\"custom_obj\""},
    {MODEL, "'signature': {'input_specs'", "'signature': {'inputs'", TN_ERROR_IO, "`input_specs` is missing"},
    {MODEL, "{'graph_module'", "['graph_module'", TN_ERROR_IO, "\"model.json\": it is not valid JSON"},
};

TEST_LOOP(an_inconsistent_file_is_an_error_that_says_where, COUNT_OF(faults)) {
    scratch_begin();
    const char *path = with_edit(SAMPLE, faults[_i].member, faults[_i].from, faults[_i].to);
    EXPECT_FAILURE(tn_program_load(path), NULL, faults[_i].code, faults[_i].message);
}

TEST(a_later_minor_version_loads) {
    scratch_begin();
    expect_sample_results(load_for_test(with_edit(SAMPLE, MODEL, "'minor': 20", "'minor': 99")), 2, 2, 0);
}

TEST(a_missing_or_short_member_is_an_error) {
    scratch_begin();
    EXPECT_ERROR(tn_program_load(with_member(SAMPLE, "weight_0", "12345678", 8)), TN_ERROR_IO, "\"first.weight\"");
    EXPECT_ERROR(tn_program_load(with_member(SAMPLE, "weight_0", "123456789", 9)), TN_ERROR_IO, "1 bytes follow");
    EXPECT_ERROR(tn_program_load(with_member(SAMPLE, WEIGHTS, NULL, 0)), TN_ERROR_IO, "model_weights_config.json");
    EXPECT_ERROR(tn_program_load(with_member(SAMPLE, MODEL, NULL, 0)), TN_ERROR_IO, "no exported graph");
    EXPECT_ERROR(tn_program_load(with_member(SAMPLE, "archive_format", NULL, 0)), TN_ERROR_IO,
                 "neither a .pt2 file nor");
    EXPECT_ERROR(tn_program_load("absent.pt2"), TN_ERROR_IO, "program_load: absent.pt2: cannot open");
}
