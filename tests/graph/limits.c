/* The limits of docs/deployment.md. A file past one is refused at little cost, and below them the cost is linear. */
#include "graph/archives.h"
#include "io/documents.h"
#include "io/zips.h"
#include "support/caps.h"

enum { MIB = 1 << 20, MANY = 20000 };

#define MODEL "model.json"

static const char *const files[] = {SAMPLE, VERSION_1};

static void expect_refusal_within(double seconds, int64_t bytes, const char *path, const char *fault) {
    caps_begin(seconds, bytes);
    tn_program_load(path);
    caps_end();
    EXPECT_ERROR(0, TN_ERROR_IO, fault);
}

static void expect_quick_refusal(const char *path, const char *fault) {
    expect_refusal_within(0.5, 16 * MIB, path, fault);
}

/* with_edit, which frees the new text. */
static const char *with_long_edit(const char *path, const char *member, const char *from, char *to) {
    path = with_edit(path, member, from, to);
    free(to);
    return path;
}

/* ---- Bytes ---- */

TEST_LOOP(a_file_over_the_callers_limit_is_refused, COUNT_OF(files)) {
    tn_program_load_options options = tn_program_load_defaults();
    options.max_bytes = 1000;
    EXPECT_FAILURE(tn_program_load_with(files[_i], &options, NULL), NULL, TN_ERROR_IO, "bytes, and the limit is 1000");
    options.max_bytes = 100000;
    EXPECT(tn_program_load_with(files[_i], &options, NULL));
}

TEST(a_member_that_claims_to_be_vast_is_refused) {
    scratch_begin();
    enum { SIZE_IN_DIRECTORY = 24 };
    WRITE_ZIP("package", true, MEMBER("package.json", "{}"));
    patch_file("package", "PK\1\2", SIZE_IN_DIRECTORY, "\0\0\0\x7f", 4);
    expect_quick_refusal("package", "cannot expand");
}

TEST_LOOP(a_graph_past_its_size_is_not_read, 2) {
    scratch_begin();
    struct zip_member format = MEMBER("a/archive_format", "pt2");
    write_zip_with_vast_member("file", format, _i ? "package.json" : "a/models/" MODEL);
    expect_quick_refusal("file", "has 100000001 bytes, and the limit is 100000000");
}

TEST(weights_that_do_not_fit_in_memory_are_an_error) {
    scratch_begin();
    enum { BYTES = 8 << 20 };
    char *zeros = calloc(BYTES, 1);
    const char *path = with_member(SAMPLE, "weight_0", zeros, BYTES);
    free(zeros);
    tn_memory_trim(tn_cpu());
    tn_memory_set_limit(tn_cpu(), BYTES / 2);
    EXPECT_FAILURE(tn_program_load(path), NULL, TN_ERROR_MEMORY, "weight_0");
}

/* ---- Counts ---- */

TEST(subgraphs_nest_only_so_deep) {
    scratch_begin();
    char *closings = repeated("'nodes': [", "]}}}}]}", 40, ", ");
    char *nested =
        repeated("",
                 "'nodes': [{'target': 'torch.ops.higher_order.wrap_with_set_grad_enabled', 'outputs': [], "
                 "'inputs': [{'arg': {'as_bool': true}}, {'arg': {'as_graph': {'graph': {'inputs': [], 'outputs': [], ",
                 40, closings);
    free(closings);
    expect_quick_refusal(with_long_edit(SAMPLE, MODEL, "'nodes': [", nested), "subgraphs nest more than 32 deep");
}

TEST(a_package_of_too_many_nodes_is_refused_before_any_is_made) {
    scratch_begin();
    char *document = requote(repeated("{'version':1,'tensors':[],'outputs':[],'nodes':[", "null,", 1 << 20, "null]}"));
    WRITE_ZIP("package", false, {"package.json", document, strlen(document)});
    free(document);
    expect_refusal_within(2, 50 * MIB, "package", "more than 1048576 nodes");
}

/* Each operator of a guard is a node. */
TEST(an_export_of_too_many_nodes_is_refused_before_any_is_made) {
    scratch_begin();
    char *guard = repeated("'", "1*", 1900, "#', "), *guards = repeated("'guards_code': [", guard, 560, "");
    free(guard);
    const char *path = with_long_edit(SAMPLE, MODEL, "'guards_code': [", guards);
    expect_refusal_within(5, 50 * MIB, path, "more than 1048576 nodes");
}

TEST(a_name_is_only_so_long) {
    scratch_begin();
    const char *path = with_long_edit(SAMPLE, MODEL, "'b_steps'", repeated("'", "b", 1024, "'"));
    expect_sample_results(load_for_test(path), 2, 2, 0);
    expect_quick_refusal(with_long_edit(SAMPLE, MODEL, "'b_steps'", repeated("'", "b", 1025, "'")),
                         "the limit is 1024");
}

/* ---- Below the limits. Anything quadratic in MANY goes past the cap. ---- */

static tn_program *load_in_linear_time(const char *path) {
    caps_begin(2, 300 * MIB);
    tn_program *program = tn_program_load(path);
    caps_end();
    EXPECT(program);
    return program;
}

TEST(the_cost_of_a_package_is_linear_in_its_nodes) {
    scratch_begin();
    char *document = requote(repeated("{'version':1,'tensors':[],'outputs':[{'var':[20000,0]}],'nodes':["
                                      "{'kind':'input','name':'x','dtype':'float32','shape':[]}",
                                      ",{'kind':'call','op':'neg','args':{'self':{'var':[#,0]}}}", MANY, "]}"));
    WRITE_ZIP("package", false, {"package.json", document, strlen(document)});
    free(document);
    tn_program *program = load_in_linear_time("package");
    caps_begin(3, 300 * MIB);
    tn_program_save(tn_program_optimize(program, NULL), "saved", NULL);
    caps_end();
    EXPECT_EQUAL(RUN(program, tn_to_device(SCALAR(2), tn_cpu())), SCALAR(2));
}

#define LAST_OUTPUT "{'as_tensor': {'name': 'getitem_5'}}], 'nodes': ["
#define LAST_SPEC "{'name': 'getitem_5'}}}}]"

/* An output is copied if it is a view of what is written back. */
TEST(many_outputs_at_the_end_of_a_long_chain_of_views_cost_their_sum) {
    scratch_begin();
    char *nodes =
        repeated("], 'nodes': [{'target': 'torch.ops.aten.t.default', 'outputs': [{'name': 'v0'}], 'inputs': [{'name': "
                 "'self', 'arg': {'name': 'x'}}]}, ",
                 "{'target':'torch.ops.aten.t','outputs':[{'name':'v@'}],'inputs':[{'name':'','arg':{'name':'v#'}}]},",
                 MANY, "");
    const char *path =
        with_long_edit(SAMPLE, MODEL, "{'as_tensor': {'name': 'add_1'}}, " LAST_OUTPUT,
                       repeated("{'name': 'x'}, {'name': 'x'}, {'name': 'x'}", ",{'name':'v20000'}", MANY, nodes));
    free(nodes);
    path = with_long_edit(path, MODEL, LAST_SPEC,
                          repeated("{'name': 'getitem_5'}}}}, {'user_input_mutation': {'user_input_name': 'x'}}",
                                   ",{'user_output':{}}", MANY, "]"));
    EXPECT(tn_program_output_count(load_in_linear_time(path)) == MANY + 2);
}

/* The sizes that the two branches give each result are compared. */
TEST(many_results_of_a_cond_with_one_long_record_cost_their_sum) {
    scratch_begin();
    char *record =
        repeated("], 'tensor_values': {'a': {'sizes': [{'as_int': 1, 'notes': [", "0,", 5 * MANY, "0]}]}}}}}}, ");
    char *branch =
        repeated("{'arg': {'as_graph': {'graph': {'nodes': [], 'inputs': [{'name': 'a'}], 'outputs': [{'name': 'a'}",
                 ",{'name':'a'}", MANY, record);
    char *call = repeated("{'name': 'r'}], 'inputs': [{'arg': {'as_bool': true}}, ", branch, 2,
                          "{'arg': {'as_tensor': {'name': 'x'}}}]}, ");
    char *node = repeated("'add_1'}}, " LAST_OUTPUT "{'target': 'torch.ops.higher_order.cond', 'outputs': [",
                          "{'name':'r'},", MANY, call);
    free(record);
    free(branch);
    free(call);
    load_in_linear_time(with_long_edit(SAMPLE, MODEL, "'add_1'}}, " LAST_OUTPUT, node));
}

#define BRANCH                                                                                                         \
    "{'arg': {'as_graph': {'graph': {'nodes': [], 'inputs': [{'name': 'a'}], 'outputs': [{'name': 'a'}], "             \
    "'tensor_values': {'a': {'sizes': [{'as_expr': {'expr_str': '"
#define BRANCH_END(size) "Integer(" #size ")', 'hint': {'as_int': " #size "}}}]}}}}}}, "
#define OPERAND "{'arg': {'as_tensor': {'name': 'x'}}}]}, "

TEST_LOOP(long_sizes_of_a_cond_that_differ_only_at_their_ends_are_told_apart, 2) {
    scratch_begin();
    char *second = repeated(BRANCH_END(2) BRANCH, "Add(", MANY, _i ? BRANCH_END(3) OPERAND : BRANCH_END(2) OPERAND);
    char *node = repeated("'add_1'}}, " LAST_OUTPUT "{'target': 'torch.ops.higher_order.cond', "
                          "'outputs': [{'name': 'r'}], 'inputs': [{'arg': {'as_bool': true}}, " BRANCH,
                          "Add(", MANY, second);
    free(second);
    tn_program *program = tn_program_load(with_long_edit(SAMPLE, MODEL, "'add_1'}}, " LAST_OUTPUT, node));
    if (_i)
        EXPECT_FAILURE(program, NULL, TN_ERROR_UNSUPPORTED, "different shapes");
    else
        EXPECT(program);
}

/* A file can name its state as the library names the numbers among its arguments. */
TEST(making_up_names_does_not_pass_over_the_same_ones_again) {
    tn_program *program = tn_program_new();
    tn_tensor *number = tn_int(1);
    char name[32];
    for (int i = 0; i < MANY; i++) {
        snprintf(name, sizeof name, "_tensor_%d", MANY + i);
        tn_program_add_state(program, TN_NODE_CONSTANT, name, number);
    }
    caps_begin(1, 100 * MIB);
    for (int i = 0; i < MANY; i++)
        tn_program_add_state(program, TN_NODE_CONSTANT, NULL, number);
    caps_end();
    EXPECT(tn_program_last(program)->id == 2 * MANY);
}
