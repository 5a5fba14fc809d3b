/* Optimizer kernels, over more tensors than one launch holds, of every awkward size. */
#include "cuda/gpu.h"

enum { PARAMETERS = 150, STEPS = 3 };
enum variant { SGD, SGD_MOMENTUM, SGD_NESTEROV, ADAMW, AMSGRAD, VARIANT_COUNT };

static tn_optimizer *make_optimizer(enum variant variant, tn_list *parameters) {
    if (variant >= ADAMW) {
        tn_adamw_options options = tn_adamw_defaults();
        options.lr = 0.125;
        options.beta2 = 0.75;
        options.amsgrad = options.maximize = variant == AMSGRAD;
        return tn_adamw(parameters, &options);
    }
    tn_sgd_options options = tn_sgd_defaults();
    options.lr = 0.125;
    options.momentum = variant == SGD ? 0 : 0.5;
    options.dampening = variant == SGD_MOMENTUM ? 0.25 : 0;
    options.weight_decay = variant == SGD ? 0 : 0.125;
    options.nesterov = options.maximize = variant == SGD_NESTEROV;
    return tn_sgd(parameters, &options);
}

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

static void expect_steps(enum variant variant, tn_dtype dtype, int count) {
    tn_list *parameters = tn_list_new(), *cpu_parameters = tn_list_new();
    for (int i = 0; i < count; i++) {
        tn_tensor *parameter = make_parameter(dtype, i);
        tn_list_append(parameters, parameter);
        tn_list_append(cpu_parameters, test_leaf(on_cpu(parameter)));
    }
    tn_optimizer *optimizer = make_optimizer(variant, parameters);
    tn_optimizer *cpu_optimizer = make_optimizer(variant, cpu_parameters);
    for (int step = 0; step < STEPS; step++) {
        set_gradients(parameters, cpu_parameters, step);
        tn_optimizer_step(optimizer);
        tn_optimizer_step(cpu_optimizer);
    }
    for (int i = 0; i < count; i++)
        EXPECT_LIKE_CPU(tn_list_get(parameters, i), tn_list_get(cpu_parameters, i));
}

TEST_LOOP(many_tensors, VARIANT_COUNT) {
    expect_steps((enum variant)_i, TN_FLOAT32, PARAMETERS);
}

TEST_LOOP(other_dtypes, VARIANT_COUNT) {
    const tn_dtype others[] = {TN_BFLOAT16, TN_FLOAT16, TN_FLOAT64, TN_COMPLEX64, TN_COMPLEX128};
    for (int i = 0; i < COUNT_OF(others); i++)
        expect_steps((enum variant)_i, others[i], 12);
}

TEST_LOOP(a_launch_serves_many_tensors, VARIANT_COUNT) {
    SKIP_UNLESS(is_emulated(), "the emulator's count of launches");
    tn_list *parameters = tn_list_new();
    for (int i = 0; i < PARAMETERS; i++) {
        tn_tensor *parameter = test_leaf(VECTOR(1, 2, 3));
        tn_set_grad(parameter, VECTOR(1, 1, 1));
        tn_list_append(parameters, parameter);
    }
    tn_optimizer *optimizer = make_optimizer((enum variant)_i, parameters);
    tn_optimizer_step(optimizer);
    int64_t before = emulator_count(EMULATOR_LAUNCHES);
    EXPECT_OK(tn_optimizer_step(optimizer));
    ck_assert_int_le(emulator_count(EMULATOR_LAUNCHES) - before, PARAMETERS / 10);
}
