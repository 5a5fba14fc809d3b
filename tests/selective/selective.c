/* A library with the ops of one CNN. models.c wrote the files that these tests read. */
#include "support/test.h"

#include <dlfcn.h>
#include <string.h>

static const struct { const char *package, *data; } cnns[] = {{"cnn.zip", "cnn.npz"}, {"cnn64.zip", "cnn64.npz"}};

/* The data has the input, and then the outputs. */
static void expect_outputs(tn_list *outputs, tn_list *data) {
    EXPECT(tn_list_size(outputs) == 2);
    for (int i = 0; i < 2; i++)
        EXPECT_WITHIN(tn_list_get(outputs, i), tn_list_get(data, 1 + i), 1e-5);
}

TEST_LOOP(runs_the_cnn, 2 * COUNT_OF(cnns)) {
    tn_list *data = tn_load(cnns[_i / 2].data);
    tn_set_setting(TN_SETTING_VENDOR_KERNELS, _i % 2);
    expect_outputs(tn_program_run(tn_program_load(cnns[_i / 2].package), TN_LIST(tn_list_get(data, 0))), data);
}

TEST_LOOP(optimises_and_replays_the_cnn, 3 * COUNT_OF(cnns)) {
    tn_list *data = tn_load(cnns[_i / 3].data), *inputs = TN_LIST(tn_list_get(data, 0));
    tn_program_optimize_options options = tn_program_optimize_defaults();
    options.fuse = _i % 3 > 0;
    options.pack = _i % 3 > 1;
    tn_program *program = tn_program_optimize(tn_program_load(cnns[_i / 3].package), &options);
    expect_outputs(tn_program_run(program, inputs), data);
    EXPECT((tn_list_index(tn_program_op_names(program), "aten::batch_norm") < 0) == options.fuse);

    tn_runner *runner = tn_runner_new(program, NULL);
    for (int run = 0; run < 3; run++)
        expect_outputs(tn_runner_run(runner, inputs), data);
    tn_runner_stats stats = {.size = sizeof stats};
    EXPECT_OK(tn_runner_get_stats(runner, &stats));
    EXPECT(stats.replayed == 2 && stats.chains > 0);
}

TEST(a_typed_function_says_that_its_op_was_left_out) {
    tn_tensor *x = MATRIX(2, 2, 1, 2, 3, 4), *values = x;
    EXPECT_FAILURE(tn_sin(x), NULL, TN_ERROR_NOT_FOUND, "\"sin\" was left out");
    EXPECT_FAILURE(tn_sin_(x), TN_ERROR_NOT_FOUND, TN_ERROR_NOT_FOUND, "\"sin\" was left out");
    EXPECT_FAILURE(tn_einsum("ii", TN_LIST(x)), NULL, TN_ERROR_NOT_FOUND, "\"einsum\" was left out");
    EXPECT_ERROR(tn_linalg_svd(x, false, NULL, &values, NULL), TN_ERROR_NOT_FOUND, "left out");
    EXPECT(values == NULL);
    /* This one asks for its op's name before it calls it. */
    EXPECT_ERROR(tn_lstm(x, NULL, NULL, TN_LIST(x), NULL, NULL, NULL, NULL), TN_ERROR_NOT_FOUND, "left out");
    EXPECT_EQUAL(x, MATRIX(2, 2, 1, 2, 3, 4));
}

TEST(so_does_a_call_by_any_name) {
    const char *const names[] = {"asin", "aten::asin.default", "arcsin", "asin_", "aten::fmod_.Tensor", "max.dim"};
    tn_tensor *x = VECTOR(1);
    for (int i = 0; i < COUNT_OF(names); i++) {
        EXPECT_ERROR(tn_call_by_name(names[i], TN_ARGS(tn_value_tensor(x)), NULL, 0), TN_ERROR_NOT_FOUND, "left out");
        EXPECT_FAILURE(tn_op_find(names[i]), NULL, TN_ERROR_NOT_FOUND, "left out");
    }
    const char *const nothing[] = {"", "_", "asi", "asinx", "asin__", "max.di", "max.dims", "Tensor"};
    for (int i = 0; i < COUNT_OF(nothing); i++)
        EXPECT_ERROR(tn_op_find(nothing[i]), TN_ERROR_NOT_FOUND, "no op is named");
}

TEST(so_does_loading_a_program) {
    EXPECT_FAILURE(tn_program_load("waves.zip"), NULL, TN_ERROR_NOT_FOUND,
                   "2 ops that TN_OPS left out of this build: aten::cos, aten::sin");
}

TEST(so_does_a_backward_pass) {
    tn_tensor *y = tn_relu(test_leaf(SCALAR(2)));
    EXPECT_EQUAL(y, SCALAR(2));
    EXPECT_ERROR(tn_backward(y), TN_ERROR_NOT_FOUND, "left out");
}

TEST(the_tape_records_a_write_to_a_view) {
    tn_tensor *y = tn_relu(test_leaf(VECTOR(1, 2, 3)));
    EXPECT_OK(tn_add_(tn_narrow(y, 0, 1, 2), tn_float(10)));
    EXPECT_EQUAL(y, VECTOR(1, 12, 13));
}

TEST(the_ops_that_are_called_work_by_themselves) {
    tn_tensor *x = MATRIX(2, 2, 1, 2, 3, 4);
    EXPECT_EQUAL(tn_matmul(x, x), MATRIX(2, 2, 7, 10, 15, 22));
    EXPECT_EQUAL(tn_add(VECTOR_OF(TN_INT64, 1, 2), tn_int(3)), VECTOR_OF(TN_INT64, 4, 5));
    EXPECT(tn_op_count() < 200);
}

TEST(only_the_chosen_layers_are_exported) {
    EXPECT(dlsym(RTLD_DEFAULT, "tn_program_load") != NULL);
    /* The first is linked, for tn_program_module. */
    EXPECT(dlsym(RTLD_DEFAULT, "tn_module_new_with_lists") == NULL);
    EXPECT(dlsym(RTLD_DEFAULT, "tn_nn_linear") == NULL);
}
