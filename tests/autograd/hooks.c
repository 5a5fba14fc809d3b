/* Hooks on gradients and on saved tensors, and the modes that watch a pass. */
#include "support/test.h"

#include <stdlib.h>

static tn_tensor *times_ten(tn_tensor *grad, void *unused) {
    (void)unused;
    return tn_mul(grad, tn_int(10));
}

static tn_tensor *plus_one(tn_tensor *grad, void *unused) {
    (void)unused;
    return tn_add(grad, tn_int(1));
}

static tn_tensor *count_grad(tn_tensor *grad, void *counter) {
    (void)grad;
    test_count_call(counter);
    return NULL;
}

TEST(hooks_see_the_whole_gradient_in_order) {
    tn_tensor *x = test_leaf(SCALAR(1)), *y = tn_mul(x, tn_int(2));
    tn_register_hook(y, times_ten, NULL, NULL);
    tn_free(tn_register_hook(y, plus_one, NULL, NULL));
    tn_register_hook(x, plus_one, NULL, NULL);
    tn_backward(tn_add(y, tn_mul(y, tn_int(2))));
    EXPECT_EQUAL(tn_grad(x), SCALAR((3 * 10 + 1) * 2 + 1));
}

TEST(a_hook_applies_to_a_returned_gradient) {
    tn_tensor *y = tn_exp(test_leaf(SCALAR(0)));
    tn_register_hook(y, times_ten, NULL, NULL);
    EXPECT_EQUAL(tn_list_get(tn_autograd_grad(TN_LIST(tn_neg(y)), TN_LIST(y), NULL, NULL), 0), SCALAR(-10));
}

TEST(a_hook_releases_its_data_once) {
    int calls = 0;
    tn_tensor *x = test_leaf(SCALAR(1));
    tn_hook *hook = tn_register_hook(x, count_grad, &calls, test_count_call);
    tn_backward(tn_neg(x));
    EXPECT(calls == 1);
    EXPECT(tn_hook_remove(hook) == TN_OK && tn_hook_remove(hook) == TN_OK && calls == 2);
    hook = tn_register_hook(x, plus_one, &calls, test_count_call);
    tn_backward(tn_neg(x));
    EXPECT(calls == 2);
    tn_free(tn_register_hook(tn_neg(x), plus_one, NULL, NULL));
    EXPECT_ERROR(tn_register_hook(SCALAR(1), plus_one, &calls, test_count_call), TN_ERROR_AUTOGRAD, "does not require");
    EXPECT(calls == 3);
    tn_hook_remove(tn_register_hook(x, plus_one, &calls, test_count_call));
    EXPECT(calls == 4);
    EXPECT(tn_hook_remove(hook) == TN_OK && calls == 5);
}

struct once {
    tn_hook *hook;
    int calls;
};

static tn_tensor *remove_self(tn_tensor *grad, void *data) {
    (void)grad;
    struct once *once = data;
    tn_hook_remove(once->hook);
    once->calls++;
    return NULL;
}

TEST(a_hook_can_remove_itself) {
    tn_tensor *x = test_leaf(SCALAR(1));
    struct once *once = calloc(1, sizeof *once);
    once->hook = tn_register_hook(x, remove_self, once, free);
    tn_register_hook(x, plus_one, NULL, NULL);
    tn_backward(x);
    tn_backward(x);
    EXPECT_EQUAL(tn_grad(x), SCALAR(4));
}

static tn_tensor *wrong_shape(tn_tensor *grad, void *unused) {
    (void)unused;
    return tn_sum(grad);
}

TEST(a_hook_cannot_change_the_shape) {
    tn_tensor *x = test_leaf(VECTOR(1, 2)), *y = tn_neg(x);
    tn_register_hook(y, wrong_shape, NULL, NULL);
    EXPECT_ERROR(tn_backward(tn_sum(y)), TN_ERROR_AUTOGRAD, "a hook got a gradient of [2] float32");
    EXPECT(!tn_grad_is_complete(x));
}

static void note_total(tn_tensor *grad, void *total) {
    *(double *)total = tn_item(grad);
}

TEST(a_leaf_reports_its_accumulated_gradient) {
    double total = 0;
    tn_tensor *x = test_leaf(SCALAR(1));
    tn_register_post_accumulate_grad_hook(x, note_total, &total, NULL);
    tn_backward(tn_mul(x, tn_int(3)));
    tn_backward(tn_mul(x, tn_int(4)));
    EXPECT(total == 7);
    EXPECT_ERROR(tn_register_post_accumulate_grad_hook(tn_neg(x), note_total, NULL, NULL), TN_ERROR_AUTOGRAD,
                 "not a leaf");
}

TEST(a_retained_gradient_follows_writes_and_accumulates) {
    tn_tensor *y = tn_neg(test_leaf(SCALAR(1))), *other = tn_neg(y);
    tn_retain_grad(y);
    tn_retain_grad(y);
    tn_mul_(y, tn_int(5));
    EXPECT(!tn_grad(y));
    tn_backward_options options = tn_backward_defaults();
    options.retain_graph = true;
    tn_backward_with(TN_LIST(tn_mul(y, tn_int(3))), NULL, &options);
    tn_backward(tn_add(y, other));
    EXPECT_EQUAL(tn_grad(y), SCALAR(4));
    EXPECT(!tn_grad(other));
}

struct watch {
    tn_tensor *leaf;
    double seen;
};

static void read_leaf(void *data) {
    struct watch *watch = data;
    watch->seen = tn_item(tn_grad(watch->leaf));
}

static tn_tensor *queue_read(tn_tensor *grad, void *watch) {
    (void)grad;
    tn_queue_backward_callback(read_leaf, watch, NULL);
    return NULL;
}

TEST(a_queued_callback_runs_after_the_pass) {
    struct watch watch = {test_leaf(SCALAR(1)), 0};
    tn_tensor *loss = tn_mul(watch.leaf, tn_int(6));
    tn_register_hook(loss, queue_read, &watch, NULL);
    tn_backward(loss);
    EXPECT(watch.seen == 6);
    EXPECT_ERROR(tn_queue_backward_callback(read_leaf, NULL, NULL), TN_ERROR_STATE, "no backward pass");
}

struct reach {
    tn_tensor *tensors[4];
    bool accumulates, into[4];
};

static tn_tensor *note_reach(tn_tensor *grad, void *data) {
    (void)grad;
    struct reach *reach = data;
    reach->accumulates = tn_backward_accumulates();
    for (int i = 0; i < COUNT_OF(reach->tensors); i++)
        reach->into[i] = tn_backward_accumulates_into(reach->tensors[i]);
    return NULL;
}

TEST(a_hook_learns_which_leaves_the_pass_adds_to) {
    tn_tensor *used = test_leaf(SCALAR(1)), *constant = SCALAR(2), *loss = tn_add(used, constant);
    struct reach reach = {.tensors = {used, test_leaf(SCALAR(3)), constant, loss}};
    tn_register_hook(loss, note_reach, &reach, NULL);
    tn_backward(loss);
    EXPECT(reach.accumulates && reach.into[0] && !reach.into[1] && !reach.into[2] && !reach.into[3]);
    tn_autograd_grad(TN_LIST(loss), TN_LIST(used), NULL, NULL);
    EXPECT(!reach.accumulates && !reach.into[0]);
    EXPECT(!tn_backward_accumulates() && !tn_backward_accumulates_into(used));
    EXPECT_FAILURE(tn_backward_accumulates_into(NULL), false, TN_ERROR_HANDLE, "backward_accumulates_into");
}

/* ---- Saved tensors ---- */

static void *pack_wide(tn_tensor *tensor, void *held) {
    ++*(int *)held;
    return tn_keep(tn_to_dtype(tensor, TN_FLOAT64));
}

static tn_tensor *unpack_narrow(void *packed, void *unused) {
    (void)unused;
    return tn_to_dtype(packed, TN_FLOAT32);
}

static tn_tensor *unpack_as_it_is(void *packed, void *unused) {
    (void)unused;
    return packed;
}

static void discard(void *packed, void *held) {
    --*(int *)held;
    tn_free(packed);
}

TEST(the_tape_keeps_what_the_hooks_pack) {
    static const tn_saved_tensor_hooks hooks = {sizeof hooks, pack_wide, unpack_narrow, discard};
    int held = 0;
    tn_tensor *x = test_leaf(VECTOR(1, 2)), *other = VECTOR(3, 4);
    tn_scope scope = tn_scope_begin();
    tn_set_saved_tensor_hooks(&hooks, &held, NULL);
    tn_tensor *y = tn_scope_end_with(scope, tn_mul(tn_mul(x, other), tn_int(2)));
    tn_tensor *loss = tn_sum(tn_mul(y, y));
    EXPECT(held == 1);
    tn_zero_(other);
    tn_backward(loss);
    EXPECT_EQUAL(tn_grad(x), VECTOR(8 * 9, 16 * 16));
    EXPECT(held == 0);
}

TEST(an_unpacked_tensor_must_be_like_the_saved_one) {
    static const tn_saved_tensor_hooks hooks = {sizeof hooks, pack_wide, unpack_as_it_is, discard};
    int held = 0;
    tn_scope scope = tn_scope_begin();
    tn_set_saved_tensor_hooks(&hooks, &held, NULL);
    EXPECT_ERROR(tn_backward(tn_sin(test_leaf(SCALAR(1)))), TN_ERROR_AUTOGRAD, "sin saved `self` as [] float32");
    tn_set_saved_tensor_hooks(NULL, NULL, NULL);
    EXPECT_OK(tn_backward(tn_sin(test_leaf(SCALAR(1)))));
    tn_scope_end(scope);
    EXPECT(held == 0);
}

/* ---- Modes ---- */

TEST(inference_mode_outranks_grad_mode) {
    tn_tensor *x = test_leaf(SCALAR(1));
    tn_scope scope = tn_scope_begin();
    tn_set_inference_mode(true);
    tn_set_grad_enabled(true);
    EXPECT(tn_is_inference_mode_enabled() && !tn_requires_grad(tn_neg(x)));
    tn_scope_end(scope);
    EXPECT(!tn_is_inference_mode_enabled() && tn_requires_grad(tn_neg(x)));
}

TEST(anomaly_mode_names_the_op_behind_a_nan) {
    tn_tensor *x = test_leaf(VECTOR(0, 1));
    EXPECT_OK(tn_backward(tn_sum(tn_mul(tn_pow(x, tn_float(0.5)), tn_int(0)))));
    tn_set_detect_anomaly(true);
    EXPECT(tn_is_anomaly_enabled());
    EXPECT_OK(tn_backward(tn_sum(tn_exp(x))));
    EXPECT_ERROR(tn_backward(tn_sum(tn_mul(tn_pow(x, tn_float(0.5)), tn_int(0)))), TN_ERROR_AUTOGRAD,
                 "has NaN; the forward op was sqrt, inside pow");
}

TEST(the_tape_prints_as_graphviz) {
    tn_tensor *x = test_leaf(tn_ones(TN_DIMS(2), TN_FLOAT32, tn_cpu()));
    char text[512] = "";
    FILE *file = fmemopen(text, sizeof text, "w");
    EXPECT_OK(tn_tape_fprint(file, TN_LIST(tn_mul(x, tn_exp(x)))));
    fclose(file);
    ck_assert_str_eq(text, "digraph tape {\n"
                           "  node [shape=box];\n"
                           "  output0 [shape=ellipse];\n"
                           "  n0 -> output0 [label=\"[2] float32 on cpu\"];\n"
                           "  n0 [label=\"mul\"];\n"
                           "  n1 -> n0 [label=\"self: [2] float32 on cpu\"];\n"
                           "  n2 -> n0 [label=\"other: [2] float32 on cpu\"];\n"
                           "  n1 [label=\"leaf\" style=filled];\n"
                           "  n2 [label=\"exp\"];\n"
                           "  n1 -> n2 [label=\"self: [2] float32 on cpu\"];\n"
                           "}\n");
}
