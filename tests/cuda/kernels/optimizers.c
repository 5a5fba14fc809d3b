/* Optimizer kernels, over more tensors than one launch holds, of every awkward size. */
#include "support/optimizers.h"
#include "cuda/gpu.h"

enum { PARAMETERS = 150, STEPS = 3 };

/* Among the shared cases: SGD with no state, with counted steps and without, then AdamW, and AMSGrad. */
static const int variants[] = {0, 1, 2, 8, 9};

static tn_tensor *make_parameter(tn_dtype dtype, int number) {
    static const int64_t lengths[] = {70001, 0, 1, 7, 8, 1024, 4099};
    int64_t length = number < COUNT_OF(lengths) ? lengths[number] : number;
    tn_tensor *values = test_uniform(dtype, TN_DIMS(length), -1, 1);
    return test_leaf(number % 5 == 4 ? misaligned(values) : values);
}

/* Gradients stay clear of 0, where Adam's step has no bound on its sensitivity. Some are missing at each step, so step
   counts differ within a launch. */
static void set_gradients(tn_list *parameters, tn_list *cpu_parameters, int step) {
    for (int64_t i = 0; i < tn_list_size(parameters); i++) {
        tn_scope scope = tn_scope_begin();
        tn_tensor *parameter = tn_list_get(parameters, i);
        tn_tensor *grad = test_uniform(tn_tensor_dtype(parameter), tn_shape(parameter), 0.25, 1);
        grad = (i + step) % 11 == 10 ? NULL : i % 7 == 6 ? misaligned(grad) : grad;
        tn_set_grad(parameter, grad);
        tn_set_grad(tn_list_get(cpu_parameters, i), on_cpu(grad));
        tn_scope_end(scope);
    }
}

static void expect_steps(int variant, tn_dtype dtype, int count) {
    tn_list *parameters = tn_list_new(), *cpu_parameters = tn_list_new();
    for (int i = 0; i < count; i++) {
        tn_tensor *parameter = make_parameter(dtype, i);
        tn_list_append(parameters, parameter);
        tn_list_append(cpu_parameters, test_leaf(on_cpu(parameter)));
    }
    tn_optimizer *optimizer = optimizer_for_case(variant, parameters);
    tn_optimizer *cpu_optimizer = optimizer_for_case(variant, cpu_parameters);
    for (int step = 0; step < STEPS; step++) {
        set_gradients(parameters, cpu_parameters, step);
        tn_optimizer_step(optimizer);
        tn_optimizer_step(cpu_optimizer);
    }
    for (int i = 0; i < count; i++)
        EXPECT_LIKE_CPU(tn_list_get(parameters, i), tn_list_get(cpu_parameters, i));
}

TEST_LOOP(many_tensors, COUNT_OF(variants)) {
    expect_steps(variants[_i], TN_FLOAT32, PARAMETERS);
}

TEST_LOOP(other_dtypes, COUNT_OF(variants)) {
    const tn_dtype others[] = {TN_BFLOAT16, TN_FLOAT16, TN_FLOAT64, TN_COMPLEX64, TN_COMPLEX128};
    for (int i = 0; i < COUNT_OF(others); i++)
        expect_steps(variants[_i], others[i], 12);
}

TEST_LOOP(every_rule, FUSED_CASES) {
    expect_steps(_i, TN_FLOAT32, 5);
}

TEST_LOOP(a_launch_serves_many_tensors, COUNT_OF(variants)) {
    SKIP_UNLESS(is_emulated(), "the emulator's count of launches");
    tn_list *parameters = tn_list_new();
    for (int i = 0; i < PARAMETERS; i++) {
        tn_tensor *parameter = test_leaf(VECTOR(1, 2, 3));
        tn_set_grad(parameter, VECTOR(1, 1, 1));
        tn_list_append(parameters, parameter);
    }
    tn_optimizer *optimizer = optimizer_for_case(variants[_i], parameters);
    tn_optimizer_step(optimizer);
    int64_t before = emulator_count(EMULATOR_LAUNCHES);
    EXPECT_OK(tn_optimizer_step(optimizer));
    ck_assert_int_le(emulator_count(EMULATOR_LAUNCHES) - before, PARAMETERS / 10);
}
