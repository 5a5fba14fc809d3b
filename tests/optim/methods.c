/* What each optimizer computes. The long decimals are PyTorch 2.13's, from the same steps in float64. */
#include "support/optimizers.h"

/* After ten batches: for each parameter, the sum of its elements times 1, 2, 3... */
static const double weighted_sums[EXACT_CASES][2] = {
    {-1.49208495327059, 25.2530835052094},  /* sgd */
    {-3.83973525896995, 25.4247842478238},  /* sgd */
    {-0.978936728741356, 20.5535553834153}, /* sgd */
    {-2.78507645801775, 15.9039881348112},  /* sgd */
    {-1.4964929795539, 25.2623507153502},   /* adam */
    {-3.1318827682007, 22.4067653528635},   /* adam */
    {-2.39814395038102, 20.1037202006839},  /* adam */
    {-1.49634272793746, 25.2598247468015},  /* adamw */
    {-2.90738966110747, 22.3037856115538},  /* adamw */
    {-2.18017636690623, 23.2768720339978},  /* adamw */
    {-1.49626991425456, 25.2625556236627},  /* adamax */
    {-3.60112253958658, 18.1684052306094},  /* adamax */
    {-1.4826657598044, 25.2575677215719},   /* nadam */
    {-3.00250130038559, 21.618384296195},   /* nadam */
    {-2.48715978600741, 19.9613682044819},  /* nadam */
    {-1.50352530695847, 25.2586217207204},  /* radam */
    {-2.99413351708717, 22.7889373251615},  /* radam */
    {-1.27289803151995, 21.7160951543905},  /* radam */
    {-1.455504253486, 25.2739791018077},    /* adagrad */
    {-2.01968400566647, 23.1185496792536},  /* adagrad */
    {-1.46600590961657, 25.2522381388722},  /* adadelta */
    {-3.18144861853866, 16.3380480291711},  /* adadelta */
    {-1.61784366334759, 24.6757049761991},  /* rmsprop */
    {-2.1647741153457, 22.7696057642217},   /* rmsprop */
    {-1.39482144, 25.14585397888},          /* rprop */
    {-3.5606425, 21.9998925},               /* rprop */
    {-1.43849705563139, 25.2450473982401},  /* asgd */
    {-2.56922891535541, 17.146124541792},   /* asgd */
    {-1.38642246643341, 25.2472773523567},  /* adafactor */
    {0.571623421362826, 3.76243176646155},  /* adafactor */
};

static tn_tensor *vector_in(tn_dtype dtype) {
    return test_leaf(VECTOR_OF(dtype, 1, -2, 0.5));
}

static tn_tensor *matrix_in(tn_dtype dtype) {
    return test_leaf(TENSOR(dtype, TN_DIMS(3, 2), 0.25, 3, -1, 0.75, 2, 1.5));
}

static void expect_pytorchs(tn_list *parameters, int number) {
    for (int i = 0; i < 2; i++) {
        tn_tensor *values = tn_reshape(tn_list_get(parameters, i), TN_DIMS(-1));
        tn_tensor *sum = tn_dot(values, tn_arange(1, tn_numel(values) + 1, 1, TN_FLOAT64, test_device()));
        EXPECT_WITHIN(sum, TENSOR(TN_FLOAT64, TN_NO_DIMS, weighted_sums[number][i]), 1e-11);
    }
}

TEST_LOOP(each_follows_pytorch, EXACT_CASES) {
    tn_list *parameters = TN_LIST(vector_in(TN_FLOAT64), matrix_in(TN_FLOAT64));
    train_on_batches(optimizer_for_case(_i, parameters), 0, 10);
    expect_pytorchs(parameters, _i);
}

TEST_LOOP(each_does_so_in_a_later_group_with_any_strides, EXACT_CASES) {
    tn_tensor *with_gaps = tn_select(tn_zeros(TN_DIMS(3, 2), TN_FLOAT64, test_device()), 1, 0);
    tn_copy_(with_gaps, tn_detach(vector_in(TN_FLOAT64)));
    tn_tensor *transposed = tn_t(tn_contiguous(tn_t(matrix_in(TN_FLOAT64))));
    tn_list *parameters = TN_LIST(test_leaf(tn_detach(with_gaps)), test_leaf(tn_detach(transposed)));
    tn_optimizer *optimizer = optimizer_cases[_i].make(TN_LIST(test_leaf(MATRIX(0, 2, 0)), test_leaf(SCALAR(1))));
    apply_case(optimizer, tn_optimizer_add_group(optimizer, parameters), _i);
    train_on_batches(optimizer, 0, 10);
    expect_pytorchs(parameters, _i);
}

/* 67 elements fill some vectors and leave a tail. float16 is left out, since the usual `eps` vanishes in its state. */
TEST_LOOP(lower_precisions_stay_near_float64, EXACT_CASES) {
    const tn_dtype dtypes[] = {TN_FLOAT64, TN_FLOAT32, TN_BFLOAT16};
    tn_list *parameters = tn_list_new();
    for (int i = 0; i < COUNT_OF(dtypes); i++) {
        tn_tensor *parameter = test_leaf(TENSOR(dtypes[i], TN_DIMS(67), 0.25, -0.125, 0));
        tn_set_grad(parameter, TENSOR(dtypes[i], TN_DIMS(67), 1, -0.5, 2, -3));
        tn_list_append(parameters, parameter);
    }
    tn_optimizer *optimizer = optimizer_for_case(_i, parameters);
    tn_optimizer_step(optimizer);
    tn_optimizer_step(optimizer);
    for (int i = 1; i < COUNT_OF(dtypes); i++)
        EXPECT_CLOSE(tn_list_get(parameters, i), tn_to_dtype(tn_list_get(parameters, 0), dtypes[i]));
}

/* The elements move by up to 0.17, along directions that are rounded to bfloat16. */
TEST_LOOP(muon_follows_pytorch_for_tall_and_wide_matrices, 2) {
    tn_tensor *matrix = matrix_in(TN_FLOAT64), *parameter = _i ? test_leaf(tn_detach(tn_t(matrix))) : matrix;
    tn_optimizer *optimizer = optimizer_for_case(EXACT_CASES, TN_LIST(parameter));
    if (_i) {
        /* Only a tall matrix has its rate raised. */
        tn_optimizer_set_lr(optimizer, 0, 0.02 * sqrt(1.5));
        tn_optimizer_set_option(optimizer, 0, "weight_decay", 0.1 / sqrt(1.5));
    }
    train_on_batches(optimizer, 0, 10);
    EXPECT_WITHIN(matrix, TENSOR(TN_FLOAT64, TN_DIMS(3, 2), 0.07767, 2.97085, -0.95743, 0.71631, 1.98451, 1.49754),
                  4e-3);
}

TEST(autocast_does_not_reach_a_step) {
    tn_optimizer *plain = default_muon(two_matrices()), *covered = default_muon(two_matrices());
    train_on_batches(plain, 0, 1);
    tn_autocast(test_device().type, TN_FLOAT16);
    train_on_batches(covered, 0, 1);
    EXPECT(tn_is_autocast_enabled(test_device().type));
    expect_snapshot(covered, optimizer_snapshot(plain));
}

TEST(adam_takes_a_transposed_gradient) {
    tn_tensor *parameter = test_leaf(MATRIX(2, 2, 0));
    tn_set_grad(parameter, tn_t(MATRIX(2, 2, 1, -1, 1, 1)));
    tn_optimizer *optimizer = tn_adam(TN_LIST(parameter), NULL);
    tn_optimizer_set_lr(optimizer, 0, 0.1);
    tn_optimizer_step(optimizer);
    EXPECT_CLOSE(parameter, MATRIX(2, 2, -0.1, -0.1, 0.1, -0.1));
}
