/* Rewriting by pattern. */
#include "graph/programs.h"

FUNCTION(gated) {
    return tn_mul(x, tn_sigmoid(x));
}

FUNCTION(fused) {
    return tn_silu(x);
}

static int64_t fuse(tn_program *program, tn_match_filter filter) {
    return tn_program_rewrite(program, CAPTURE(gated, NULL, SCALAR(0)), CAPTURE(fused, NULL, SCALAR(0)), filter, NULL);
}

FUNCTION(twice_gated) {
    return tn_add(gated_body(gated_body(x, NULL, NULL), NULL, NULL), tn_mul(y, tn_sigmoid(x)));
}

TEST(replaces_each_match) {
    tn_tensor *x = doubles(TN_DIMS(3)), *y = doubles(TN_DIMS(3));
    tn_program *program = CAPTURE(twice_gated, NULL, x, y);
    EXPECT(fuse(program, NULL) == 2);
    EXPECT(strstr(calls_of(program), "silu silu") && strstr(calls_of(program), "sigmoid mul"));
    EXPECT_CLOSE(RUN(program, y, x), twice_gated_body(y, x, NULL));
}

static bool is_of_an_input(tn_program *program, const tn_variable *inputs, const tn_node *last, void *data) {
    (void)last, (void)data;
    return tn_program_node(program, inputs[0].node)->kind == TN_NODE_INPUT;
}

TEST(a_filter_chooses) {
    EXPECT(fuse(CAPTURE(twice_gated, NULL, SCALAR(0), SCALAR(0)), is_of_an_input) == 1);
}

FUNCTION(shows_the_gate) {
    tn_tensor *gate = tn_sigmoid(x);
    return tn_add(tn_mul(x, gate), gate);
}

FUNCTION(writes_between) {
    tn_tensor *gate = tn_sigmoid(x);
    tn_neg_(x);
    return tn_mul(x, gate);
}

TEST(leaves_what_others_use_or_write) {
    EXPECT(fuse(CAPTURE(shows_the_gate, NULL, SCALAR(0)), NULL) == 0);
    EXPECT(fuse(CAPTURE(writes_between, NULL, SCALAR(0)), NULL) == 0);
}

FUNCTION(times_number) {
    return tn_mul(x, tn_int(*(int *)data));
}

FUNCTION(plus_state) {
    return tn_add(x, data);
}

TEST(literals_must_agree_and_state_comes_along) {
    tn_program *pattern = CAPTURE(times_number, &(int){2}, SCALAR(0)),
               *replacement = CAPTURE(plus_state, SCALAR(10), SCALAR(0));
    EXPECT(tn_program_rewrite(CAPTURE(times_number, &(int){3}, SCALAR(0)), pattern, replacement, NULL, NULL) == 0);
    tn_program *program = tn_program_copy(pattern);
    EXPECT(tn_program_rewrite(program, pattern, replacement, NULL, NULL) == 1);
    EXPECT_EQUAL(RUN(program, SCALAR(1)), SCALAR(11));
    EXPECT_FAILURE(tn_program_rewrite(program, pattern, CAPTURE(fused, NULL, SCALAR(0), SCALAR(0)), NULL, NULL), -1,
                   TN_ERROR_ARGUMENT, "the pattern has 1 inputs");
}
