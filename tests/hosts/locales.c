/* In the Turkish locale, whose decimal mark is a comma, and where "i" and "I" are not one letter's two cases. */
#include "graph/archives.h"
#include "hosts/training.h"

#include <ctype.h>
#include <jansson.h>
#include <locale.h>
#include <tensor/op.h>

/* The tests would mean nothing in another locale, and the library must leave this one as it was. */
static void expect_turkish(void) {
    char text[10];
    snprintf(text, sizeof text, "%g", 0.5);
    EXPECT(strcmp(text, "0,5") == 0 && toupper('i') != 'I' && tolower('I') != 'i');
}

static FILE *open_page(void) {
    expect_turkish();
    scratch_begin();
    return fopen("page", "we");
}

static void expect_on_page(FILE *page, const char *expected) {
    EXPECT_OK(0);
    EXPECT(fclose(page) == 0);
    struct bytes text = read_file("page");
    ck_assert_msg(strstr(text.at, expected), "expected %s in: %s", expected, text.at);
    expect_turkish();
}

TEST(tensors_are_printed_as_in_pytorch) {
    FILE *page = open_page();
    tn_fprint(page, tn_index_select(test_leaf(VECTOR(0.5, 2)), 0, VECTOR_OF(TN_INT64, 0)));
    expect_on_page(page, "tensor([0.5000], grad_fn=<IndexSelectBackward0>)");
}

TEST(messages_have_decimal_points) {
    EXPECT_ERROR(tn_nn_dropout(1.5), TN_ERROR_ARGUMENT, "but is 1.5");
    EXPECT_ERROR(tn_cdist(random_inputs(1), random_inputs(1), -0.5), TN_ERROR_ARGUMENT, "but is -0.5");
    EXPECT_ERROR(tn_error_set(TN_ERROR_USER, "%g", 2.5), TN_ERROR_USER, "2.5");
    expect_turkish();
}

TEST(descriptions_of_modules_have_decimal_points) {
    FILE *page = open_page();
    tn_module *model = classifier_new();
    tn_module_fprint(page, model);
    expect_on_page(page, "eps=1e-05, momentum=0.1,");
    page = open_page();
    tn_module_set_description(model, "gain=%g", 0.25);
    tn_module_fprint(page, model);
    expect_on_page(page, "gain=0.25");
}

static void scale(tn_op_call *call) {
    tn_set_result(call, 0, tn_mul(tn_arg_tensor(call, 0), tn_float(tn_arg_float(call, 1) + tn_arg_float(call, 2))));
}

TEST(defaults_in_a_schema_have_decimal_points) {
    static const tn_op op = {
        .size = sizeof op, .schema = "hosts::scale(Tensor self, float a=2.5,float b=0.25) -> Tensor", .compose = scale};
    EXPECT_OK(tn_register_op(&op));
    EXPECT_EQUAL(tn_call_tensor(&op, TN_ARGS(tn_value_tensor(VECTOR(4)))), VECTOR(11));
    expect_turkish();
}

static tn_list *leak(tn_list *inputs, void *unused) {
    (void)unused;
    return TN_LIST(tn_leaky_relu(tn_list_get(inputs, 0), 0.125));
}

TEST(programs_and_packages_have_decimal_points) {
    FILE *page = open_page();
    tn_program_save(CAPTURE(leak, NULL, VECTOR(1)), "package.zip", NULL);
    EXPECT_OK(0);
    char *json = read_member("package.zip", "package.json");
    EXPECT(strstr(json, "0.125"));
    free(json);
    tn_program *program = tn_program_load("package.zip");
    EXPECT_EQUAL(RUN(program, VECTOR(-8)), VECTOR(-1));
    tn_program_fprint(page, program);
    expect_on_page(page, "0.125");
}

TEST(files_from_elsewhere_give_the_same_results) {
    expect_turkish();
    expect_sample_results(load_for_test(SAMPLE), 3, 4, 0);
    expect_sample_results(load_for_test(VERSION_1), 3, 4, 0);
}

/* The exporter names the input at L['I'] "i". */
TEST(a_guard_finds_an_input_by_the_case_rules_of_english) {
    expect_turkish();
    scratch_begin();
    const char *path = with_edit(with_edit(SAMPLE, "model.json", "'y'", "'i'"), "model.json", "L[`y`]", "L[`I`]");
    tn_tensor *x = tn_ones(TN_DIMS(2, 2), TN_FLOAT32, tn_cpu()), *odd = tn_ones(TN_DIMS(4, 3), TN_FLOAT32, tn_cpu());
    EXPECT_ERROR(RUN(tn_program_load(path), x, odd), TN_ERROR_ARGUMENT, ".size()[1] % 2) == 0");
}

TEST(a_run_is_saved_and_loaded) {
    expect_turkish();
    scratch_begin();
    tn_training_state run = training_new(1);
    train(&run, 2);
    EXPECT_NO_PROBLEM(save_and_load(&run, "run"));
    tn_list *state = tn_module_state_dict(run.model);
    tn_save_safetensors_sharded(state, "model.safetensors.index.json", NULL, 64);
    EXPECT(tn_list_size(tn_load("model.safetensors.index.json")) == tn_list_size(state));
}

TEST(profiles_have_decimal_points) {
    FILE *page = open_page();
    tn_profiler *profiler = tn_profiler_start(NULL);
    tn_zeros(TN_DIMS(1), TN_FLOAT32, tn_cpu());
    tn_profiler_stop(profiler);
    tn_profiler_fprint(page, profiler, NULL);
    expect_on_page(page, "%");
    struct bytes table = read_file("page");
    for (const char *comma = strchr(table.at, ','); comma; comma = strchr(comma + 1, ','))
        ck_assert_msg(comma[1] == ' ', "a decimal comma in: %s", table.at);
    EXPECT_OK(tn_profiler_export_chrome_trace(profiler, "trace.json"));
    json_t *trace = json_load_file("trace.json", 0, NULL), *events = json_object_get(trace, "traceEvents");
    EXPECT(json_real_value(json_object_get(json_array_get(events, json_array_size(events) - 1), "ts")) > 0);
    json_decref(trace);
}

/* If this fails, so does every test. */
__attribute__((constructor)) static void enter_locale(void) {
    setenv("LOCPATH", LOCALES, true);
    setlocale(LC_ALL, "tr_TR");
    unsetenv("LOCPATH");
}
