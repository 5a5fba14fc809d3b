/* A module as text. */
#include "nn/fixtures.h"

#include <string.h>

static void expect_summary(tn_module *module, const char *expected) {
    char text[600];
    EXPECT(tn_module_format(module, text, sizeof text) == (int64_t)strlen(text));
    ck_assert_str_eq(text, expected);
}

TEST(a_tree_shows_its_counts_and_merges_a_lists_repeats) {
    tn_module *blocks = tn_nn_module_list(), *tables = tn_nn_parameter_dict(), *model = tn_nn_module_dict();
    for (int i = 0; i < 3; i++)
        tn_module_append(blocks, scaler(i, 0));
    tn_module_append(blocks, tn_nn_relu());
    tn_module_register_parameter(tables, "positions", MATRIX(50, 20, 0));
    tn_module_requires_grad_(tables, false);
    tn_module_add_module(model, "blocks", blocks);
    tn_module_add_module(model, "tables", tables);
    expect_summary(model, "ModuleDict(  # 1,003 parameters, 1,000 frozen\n"
                          "  (blocks): ModuleList(  # 3 parameters\n"
                          "    (0-2): 3 x Scale()  # 1 parameter\n"
                          "    (3): ReLU()\n"
                          "  )\n"
                          "  (tables): ParameterDict(  # 1,000 parameters, 1,000 frozen\n"
                          "    (positions): float32 [50, 20]\n"
                          "  )\n"
                          ")");
}

TEST(a_description_of_several_lines_is_indented) {
    tn_module *module = tn_module_new("Mine", scale_forward, NULL, NULL);
    tn_module_set_description(module, "share=%d%%", 5);
    expect_summary(tn_module_clone(module), "Mine(share=5%)");
    tn_module_set_description(module, "a=1\nb=2");
    expect_summary(TN_SEQUENTIAL(module), "Sequential(\n  (0): Mine(\n    a=1\n    b=2\n  )\n)");
}

TEST(a_short_buffer_gets_the_start_and_the_whole_length) {
    char text[5];
    EXPECT(tn_module_format(tn_nn_sequential(), text, sizeof text) == 12);
    ck_assert_str_eq(text, "Sequ");
    EXPECT(tn_module_format(tn_nn_sequential(), NULL, 0) == 12);
    EXPECT_FAILURE(tn_module_format(NULL, text, sizeof text), -1, TN_ERROR_HANDLE, "module_format");
}

TEST(printing_adds_a_newline_and_reports_a_failed_write) {
    char text[20] = "";
    FILE *file = fmemopen(text, sizeof text, "w");
    EXPECT_OK(tn_module_fprint(file, tn_nn_relu()));
    fclose(file);
    ck_assert_str_eq(text, "ReLU()\n");
    file = fmemopen(text, sizeof text, "r");
    EXPECT_ERROR(tn_module_fprint(file, tn_nn_relu()), TN_ERROR_IO, "cannot write");
    fclose(file);
}
