/* Pointwise ops that are joined into one pass. */
#include "graph/runner/twins.h"

static bool is_gpu(void) {
    return test_device().type != TN_DEVICE_CPU;
}

static void expect_kernels(struct twins twins, int64_t kernels, int64_t chains) {
    tn_runner_stats stats = stats_of(twins.runner);
    if (joins_chains())
        ck_assert_msg(stats.kernels == kernels && stats.chains == chains, "%d kernels, of which %d are chains",
                      (int)stats.kernels, (int)stats.chains);
    else
        EXPECT(stats.chains == 0);
}

FUNCTION(ten_ops) {
    tn_tensor *x = INPUT(0), *y = INPUT(1);
    tn_tensor *gate = tn_sigmoid(tn_add(tn_mul(x, tn_float(1.5)), y));
    tn_tensor *mixed = tn_tanh(tn_sub(tn_mul(gate, x), tn_float(0.25)));
    return TN_LIST(tn_neg(tn_relu(tn_where(tn_lt(mixed, y), mixed, gate))));
}

static const tn_dtype real_dtypes[] = {TN_FLOAT32, TN_FLOAT64, TN_FLOAT16, TN_BFLOAT16};

/* A run, a ragged run, broadcast rows and columns, tiny rows, a single element, and enough for several threads. */
TEST_LOOP(a_chain_gives_what_its_ops_give, COUNT_OF(real_dtypes)) {
    const tn_dims shapes[][2] = {{TN_DIMS(1024), TN_DIMS(1024)},      {TN_DIMS(7, 67), TN_DIMS(7, 67)},
                                 {TN_DIMS(5, 600), TN_DIMS(600)},     {TN_DIMS(3, 5, 36), TN_DIMS(5, 1)},
                                 {TN_DIMS(300, 2, 3), TN_DIMS(2, 1)}, {TN_NO_DIMS, TN_NO_DIMS},
                                 {TN_DIMS(9001), TN_NO_DIMS}};
    for (int i = 0; i < COUNT_OF(shapes); i++) {
        tn_list *inputs = TN_LIST(test_uniform(real_dtypes[_i], shapes[i][0], -2, 2),
                                  test_uniform(real_dtypes[_i], shapes[i][1], -2, 2));
        struct twins twins = twins_of(ten_ops, inputs, NULL);
        EXPECT_REPLAYS(twins, inputs);
        expect_kernels(twins, 1, 1);
    }
}

FUNCTION(two_ops) {
    return TN_LIST(tn_tanh(tn_add(INPUT(0), INPUT(0))));
}

TEST(a_chain_too_large_for_the_cache_streams) {
    if (is_gpu())
        return;
    tn_tensor *x = tn_linspace(-3, 3, (8 << 20) + 5, TN_FLOAT32, tn_cpu());
    tn_list *inputs = TN_LIST(x);
    tn_program *program = tn_program_capture(two_ops, TN_LIST(RANDOM(1)), NULL, NULL);
    free_first_size(program);
    tn_runner *runner = tn_runner_new(program, NULL);
    tn_tensor *planned = tn_list_get(tn_runner_run(runner, inputs), 0);
    EXPECT(tn_equal(tn_list_get(tn_runner_run(runner, inputs), 0), planned) && stats_of(runner).replayed == 1 &&
           stats_of(runner).chains == 1);
}

TEST(special_values_pass_through) {
    tn_list *inputs = TN_LIST(TENSOR(TN_FLOAT32, TN_DIMS(67), NAN, INFINITY, -INFINITY, 0, 1),
                              TENSOR(TN_FLOAT32, TN_DIMS(67), 1, NAN, INFINITY, -INFINITY));
    struct twins twins = twins_of(ten_ops, inputs, NULL);
    EXPECT_TWINS(twins, inputs);
    EXPECT_TWINS(twins, inputs);
}

TEST(joining_can_be_switched_off) {
    tn_list *inputs = TN_LIST(RANDOM(9), RANDOM(9));
    tn_runner_options options = tn_runner_defaults();
    options.join_pointwise = options.cuda_graphs = false;
    tn_program *program = tn_program_capture(ten_ops, inputs, NULL, NULL);
    struct twins twins = {program, tn_runner_new(program, &options)};
    EXPECT_REPLAYS(twins, inputs);
    EXPECT(stats_of(twins.runner).kernels == 10 && stats_of(twins.runner).graph_launches == 0);
}

/* In float16 the product overflows, which a chain that kept float32 between its links would hide. */
FUNCTION(cast_and_overflow) {
    tn_tensor *large = tn_mul(tn_to_dtype(INPUT(0), TN_FLOAT16), tn_int(60000));
    return TN_LIST(tn_isinf(large), tn_to_dtype(tn_div(large, INPUT(1)), TN_FLOAT32));
}

TEST(each_link_rounds_to_its_dtype) {
    tn_list *inputs = TN_LIST(RANDOM(68), TENSOR(TN_INT32, TN_DIMS(68), 1000, -3000));
    struct twins twins = twins_of(cast_and_overflow, inputs, NULL);
    EXPECT_REPLAYS(twins, inputs);
    expect_kernels(twins, 1, 1);
}

FUNCTION(many_results) {
    tn_list *outputs = TN_LIST(INPUT(0));
    for (int i = 0; i < 10; i++)
        tn_list_append(outputs, tn_sin(tn_list_get(outputs, i)));
    return outputs;
}

FUNCTION(many_numbers) {
    tn_tensor *x = INPUT(0);
    for (int i = 0; i < 30; i++)
        x = tn_mul(x, tn_float(1 + i / 64.0));
    for (int i = 0; i < 40; i++)
        x = tn_neg(x);
    return TN_LIST(x);
}

TEST(a_chain_ends_at_its_limits) {
    if (is_gpu()) /* the limits are the same, and each chain would be compiled */
        return;
    tn_list *inputs = TN_LIST(RANDOM(700));
    struct twins twins = twins_of(many_results, inputs, NULL);
    EXPECT_REPLAYS(twins, inputs);
    expect_kernels(twins, 2, 2);
    twins = twins_of(many_numbers, inputs, NULL);
    EXPECT_REPLAYS(twins, inputs);
    expect_kernels(twins, 3, 3);
}

/* ---- Made-up programs, of ops that read and write overlapping, transposed and broadcast views ---- */

enum { SIDE = 40, LIVE = 6 };

static unsigned next_choice(uint64_t *state, unsigned count) {
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (unsigned)(*state >> 33) % count;
}

static tn_tensor *some_view(uint64_t *state, tn_tensor *const *live, tn_tensor *sheet, bool broadcast) {
    tn_tensor *x = live[next_choice(state, LIVE)];
    switch (next_choice(state, broadcast ? 12 : 10)) {
    case 0:
        return tn_t(x);
    case 1:
    case 2:
        return tn_narrow(sheet, 0, next_choice(state, 3), SIDE);
    case 10:
        return tn_select(x, 0, SIDE - 1);
    case 11:
        return tn_narrow(x, 1, 0, 1);
    default:
        return x;
    }
}

FUNCTION(made_up) {
    static tn_tensor *(*const functions[])(tn_tensor *, tn_tensor *) = {tn_add, tn_sub, tn_mul, tn_maximum};
    static tn_status (*const writers[])(tn_tensor *, tn_tensor *) = {tn_add_, tn_sub_, tn_copy_};
    uint64_t state = *(const uint64_t *)data;
    tn_tensor *live[LIVE] = {INPUT(0), INPUT(1), INPUT(0), INPUT(1), tn_eye(SIDE, SIDE, TN_FLOAT32, test_device()),
                             INPUT(1)};
    for (int step = 0; step < 30; step++) {
        tn_tensor *a = some_view(&state, live, INPUT(2), false), *b = some_view(&state, live, INPUT(2), true);
        unsigned choice = next_choice(&state, 10), at = next_choice(&state, LIVE);
        if (choice < 4)
            live[at] = functions[choice](a, b);
        else if (choice < 7)
            writers[choice - 4](a, b);
        else
            live[at] = choice == 7   ? tn_flip(a, TN_DIMS(1))
                       : choice == 8 ? tn_clone(a)
                                     : tn_clamp(a, tn_int(-1), tn_int(1));
    }
    return TN_LIST(live[0], live[2], live[4]);
}

TEST(made_up_programs_agree) {
    if (is_gpu()) /* each chain would be compiled */
        return;
    int64_t chains = 0;
    for (uint64_t seed = 0; seed < 200; seed++) {
        tn_scope scope = tn_scope_begin();
        tn_list *inputs = TN_LIST(RANDOM(SIDE, SIDE), RANDOM(SIDE, SIDE), RANDOM(SIDE + 2, SIDE));
        struct twins twins = twins_of(made_up, inputs, &seed);
        const char *problem = compare_replays(twins, inputs);
        ck_assert_msg(!problem, "program %d: %s", (int)seed, problem);
        chains += stats_of(twins.runner).chains;
        tn_scope_end(scope);
    }
    EXPECT(chains > 800);
}
