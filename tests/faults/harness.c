/* The sweep finds faults that are planted for it, and reaches the allocations that caches would hide. */
#include "faults/refusals.h"
#include "faults/sweep.h"
#include "support/test.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static tn_tensor *state, *result;
static void *volatile block;

static void make_state(void) {
    state = VECTOR(1, 2);
}

static void note_state(void) {
    note_tensor(state);
}

static void note_result(void) {
    note_tensor(result);
}

static bool sound(void) {
    result = tn_exp(state);
    return result != NULL;
}

static bool leak_a_block(void) {
    if (!sound())
        block = malloc(1);
    return result != NULL;
}

static bool leak_a_handle(void) {
    if (!sound())
        (void)tn_keep(tn_ref(state));
    return result != NULL;
}

static bool leak_a_descriptor(void) {
    return sound() || open("/dev/null", O_RDONLY) < 0;
}

static bool miss_a_check(void) {
    block = malloc(1);
    /* As a write through the null pointer would, but without a sanitizer's report. */
    if (!block)
        _exit(EXIT_FAILURE);
    free(block);
    return sound();
}

static bool swallow_the_error(void) {
    if (!sound()) {
        tn_error_clear();
        result = state;
    }
    return true;
}

static bool give_another_code(void) {
    if (sound())
        return true;
    tn_error_clear();
    return tn_error_set(TN_ERROR_IO, "the file is damaged") == TN_OK;
}

static bool write_too_early(void) {
    return tn_neg_(state) == TN_OK && sound();
}

static bool leave_a_mode_on(void) {
    if (!sound())
        tn_no_grad();
    return result != NULL;
}

static const struct {
    bool (*run)(void);
    const char *finding;
} planted[] = {
    {leak_a_block, "it leaked memory"},
    {leak_a_handle, "it leaked bytes of tensors"},
    {leak_a_descriptor, "it leaked file descriptors"},
    {miss_a_check, "it ended the process"},
    {swallow_the_error, "it succeeded, but gave other bits"},
    {give_another_code, "the file is damaged"},
    {write_too_early, "it failed, and changed the state"},
    {leave_a_mode_on, "it changed the modes"},
};

static const char *sweep_stage(const char *name, bool (*run)(void)) {
    return sweep(&(struct scenario){name, make_state, {{"exp", run}}, note_state, note_result});
}

TEST(sound_code_passes) {
    EXPECT_NO_PROBLEM(sweep_stage("one op", sound));
}

TEST_LOOP(a_planted_fault_is_found, COUNT_OF(planted)) {
    const char *report = sweep_stage("a planted fault", planted[_i].run);
    EXPECT(report && strstr(report, planted[_i].finding));
}

TEST(no_cache_hides_a_block_or_a_record) {
    tn_context *context = tn_context_new();
    tn_context_swap(context);
    tn_scope scope = tn_scope_begin();
    int64_t asked[2], refusals = 0;
    for (int i = 0; i < 2; i++) {
        tn_free(tn_empty(TN_DIMS(3), TN_FLOAT32, tn_cpu()));
        refusals_begin((struct refusal_plan){.first = -1, .last = -1});
        tn_free(tn_empty(TN_DIMS(3), TN_FLOAT32, tn_cpu()));
        asked[i] = refusals_end().asked;
    }
    for (int64_t i = 0; i < asked[0]; i++) {
        refusals_begin((struct refusal_plan){.first = i, .last = i});
        tn_free(tn_empty(TN_DIMS(3), TN_FLOAT32, tn_cpu()));
        refusals_end();
        refusals += tn_error_code() == TN_ERROR_MEMORY;
        tn_error_clear();
    }
    tn_scope_end(scope);
    tn_context_swap(NULL);
    /* The tensor, its storage and its block. */
    EXPECT(asked[1] == asked[0] && refusals == 3);
}

/* ---- Scopes, whose array grows too seldom for a sweep ---- */

TEST(a_scope_opens_without_memory_and_restores_its_modes) {
    enum { DEEPEST = 150, NESTED = 12 };
    tn_context_swap(tn_context_new());
    bool restored = true;
    for (int depth = 0; depth < DEEPEST; depth++) {
        refusals_begin((struct refusal_plan){.last = INT64_MAX});
        tn_scope outer = tn_scope_begin();
        for (int i = 0; i < NESTED; i++)
            tn_scope_begin();
        tn_no_grad();
        tn_scope_end(outer);
        refusals_end();
        restored &= tn_is_grad_enabled() && !tn_error();
        tn_scope_begin();
    }
    refusals_begin((struct refusal_plan){.last = INT64_MAX});
    for (int i = 0; i < 10 * DEEPEST; i++)
        tn_scope_begin();
    refusals_end();
    tn_status code = tn_error_code();
    tn_context_swap(NULL);
    EXPECT(restored && code == TN_ERROR_MEMORY);
}
