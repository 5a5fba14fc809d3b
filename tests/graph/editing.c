/* Building, reading, printing and editing programs. */
#include "graph/programs.h"

#define VARIABLE(variable) tn_operand_variable(&(variable))
#define OPERANDS(...) (const tn_operand[]){__VA_ARGS__}, COUNT_OF(((const tn_operand[]){__VA_ARGS__}))

static tn_variable add_call(tn_program *program, const char *op, const tn_operand *args, int count) {
    return tn_program_add_call(program, tn_op_find(op), args, count, NULL);
}

static tn_variable add_rows(tn_program *program, const char *name) {
    static const tn_size_range ranges[] = {{1, 8, 1}, {2, 2, 0}};
    tn_input_spec spec = {
        .size = sizeof spec, .shape = TN_DIMS(3, 2), .ranges = ranges, .device = test_device(), .dtype = TN_FLOAT32};
    return tn_program_add_input(program, name, &spec);
}

/* view(a + 0.5 b, [2 * rows]) * scale */
static tn_program *flattening(void) {
    tn_program *program = tn_program_new();
    tn_variable a = add_rows(program, "a"), b = add_rows(program, "b\n");
    tn_variable sum =
        add_call(program, "add.Tensor", OPERANDS(VARIABLE(a), VARIABLE(b), tn_operand_value(tn_value_float(0.5))));
    tn_variable rows = add_call(program, "sym_size.int", OPERANDS(VARIABLE(a), tn_operand_value(tn_value_int(0))));
    tn_variable count = add_call(program, "mul.Tensor", OPERANDS(VARIABLE(rows), tn_operand_value(tn_value_int(2))));
    tn_dims one = TN_DIMS(0);
    tn_variable flat = add_call(program, "view", OPERANDS(VARIABLE(sum), {tn_value_dims(&one), &count, 1}));
    tn_variable scale = tn_program_add_state(program, TN_NODE_BUFFER, "head.scale", SCALAR(2));
    tn_program_add_output(program, "flat", add_call(program, "mul.Tensor", OPERANDS(VARIABLE(flat), VARIABLE(scale))));
    return program;
}

TEST(sizes_may_vary_within_their_ranges) {
    tn_program *program = flattening();
    EXPECT_EQUAL(RUN(program, MATRIX(1, 2, 1, 2), MATRIX(1, 2, 2)), VECTOR(4, 6));
    EXPECT_EQUAL(RUN(program, MATRIX(2, 2, 1), MATRIX(2, 2, 0)), VECTOR(2, 2, 2, 2));
    EXPECT_ERROR(RUN(program, MATRIX(9, 2, 1), MATRIX(9, 2, 1)), TN_ERROR_SHAPE, "must be from 1 to 8, but is 9");
    EXPECT_ERROR(RUN(program, MATRIX(2, 2, 1), MATRIX(1, 2, 1)), TN_ERROR_SHAPE, "must be 2, as in `a`, but is 1");
    EXPECT_DIMS(tn_shape(tn_list_find(tn_program_run(program, tn_program_example_inputs(program)), "flat")),
                TN_DIMS(6));
}

TEST(prints_a_line_for_each_node) {
    char *text, expected[1400];
    size_t size;
    FILE *file = open_memstream(&text, &size);
    tn_program_fprint(file, tn_program_copy(flattening()));
    fclose(file);
    tn_text device = tn_device_text(test_device());
    snprintf(expected, sizeof expected,
             "%%1 = input \"a\" [s1=1..8, 2] float32 on %s\n"
             "%%2 = input \"b\\n\" [s1=1..8, 2] float32 on %s\n"
             "%%7 = buffer \"head.scale\" [] float32 on %s\n"
             "%%3 = add.Tensor(%%1, %%2, alpha=0.5)\n"
             "%%4 = sym_size.int(%%1, 0)\n"
             "%%5 = mul.Tensor(%%4, 2)\n"
             "%%6 = view(%%3, [%%5])\n"
             "%%8 = mul.Tensor(%%6, %%7)\n"
             "return \"flat\": %%8\n",
             device.text, device.text, device.text);
    ck_assert_str_eq(text, expected);
    free(text);
}

TEST(lists_its_ops_sorted) {
    static const char *const expected[] = {"aten::add.Tensor", "aten::mul.Tensor", "aten::sym_size.int", "aten::view"};
    tn_list *names = tn_program_op_names(flattening());
    EXPECT(tn_list_size(names) == COUNT_OF(expected));
    for (int i = 0; i < COUNT_OF(expected); i++)
        ck_assert_str_eq(tn_list_name(names, i), expected[i]);
}

TEST(inserts_and_removes) {
    tn_program *program = flattening(), *copy = tn_program_copy(program);
    tn_variable sum = {3, 0}, latest = sum;
    tn_node_options options = tn_node_defaults();
    options.before = 4;
    /* So many at one place that their order has to be numbered afresh. */
    for (int i = 0; i < 70; i++) {
        tn_variable negated = tn_program_add_call(program, tn_op_find("neg"), OPERANDS(VARIABLE(sum)), &options);
        tn_program_replace_uses(program, sum, negated);
        options.before = negated.node;
        latest = negated;
    }
    EXPECT(tn_program_use_count(program, sum) == 1 && tn_program_node(program, 3)->next == latest.node);
    EXPECT_EQUAL(RUN(program, MATRIX(1, 2, 1), MATRIX(1, 2, 0)), VECTOR(2, 2));
    tn_program_set_arg(program, 6, 0, VARIABLE(latest));
    tn_program_prune(program);
    EXPECT_CALLS(program, "add neg sym_size mul view mul");
    EXPECT_EQUAL(RUN(program, MATRIX(1, 2, 1), MATRIX(1, 2, 0)), VECTOR(-2, -2));
    EXPECT_CALLS(copy, "add sym_size mul view mul");
    EXPECT(tn_node_arg(tn_program_node(copy, 3), "alpha")->value.as.real == 0.5);
}

TEST(a_bad_edit_changes_nothing) {
    tn_program *program = flattening();
    tn_variable later = {6, 0}, missing = {3, 1};
    EXPECT_ERROR(tn_program_set_arg(program, 3, 0, VARIABLE(later)), TN_ERROR_ARGUMENT, "used before it is made");
    EXPECT_ERROR(add_call(program, "neg", OPERANDS(VARIABLE(missing))), TN_ERROR_NOT_FOUND, "no result 1");
    EXPECT_ERROR(add_call(program, "neg", NULL, 0), TN_ERROR_ARGUMENT, "`self` is missing");
    EXPECT_ERROR(add_call(program, "neg", OPERANDS(tn_operand_value(tn_value_string("x")))), TN_ERROR_ARGUMENT,
                 "not of its type");
    EXPECT_ERROR(add_call(program, "neg", OPERANDS(tn_operand_value(tn_value_tensor(SCALAR(1))))), TN_ERROR_ARGUMENT,
                 "not of its type");
    EXPECT_ERROR(tn_program_remove(program, 3), TN_ERROR_STATE, "in use");
    EXPECT_ERROR(tn_program_node(program, 99), TN_ERROR_NOT_FOUND, "no node 99");
    EXPECT_ERROR(tn_program_add_state(program, TN_NODE_BUFFER, "head.scale", SCALAR(1)), TN_ERROR_ARGUMENT, "is taken");
    EXPECT_CALLS(program, "add sym_size mul view mul");
    EXPECT_EQUAL(RUN(program, MATRIX(1, 2, 1, 2), MATRIX(1, 2, 2)), VECTOR(4, 6));
}

static void note_sum(const tn_node *node, tn_list *results, void *seen) {
    if (node->id == 3)
        tn_list_extend(seen, results);
}

TEST(a_visitor_sees_each_result) {
    tn_list *seen = tn_list_new();
    EXPECT_OK(tn_program_run_with(flattening(), TN_LIST(MATRIX(1, 2, 1, 2), MATRIX(1, 2, 2)), note_sum, seen));
    EXPECT_EQUAL(tn_list_get(seen, 0), MATRIX(1, 2, 2, 3));
}
