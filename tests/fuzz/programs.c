/* See programs.h. A valid program may ask for any amount of work, so an interceptor refuses ops on large tensors. */
#include "fuzz/programs.h"

#include <tensor/op.h>

enum { GUARD_LEVEL = TN_LEVEL_PROFILER + 1 };

static bool has_small_tensors(tn_op_call *call, int arg) {
    tn_value value = tn_arg_value(call, arg);
    if (value.kind == TN_VALUE_TENSOR && value.as.tensor)
        return is_small(tn_shape(value.as.tensor));
    const tn_array_list *items = value.kind == TN_VALUE_LIST ? tn_arg_arrays(call, arg) : NULL;
    for (int64_t i = 0; items && i < items->count; i++)
        if (!is_small(tn_array_shape(&items->at[i])))
            return false;
    return true;
}

static void refuse_large_tensors(tn_op_call *call, void *unused) {
    (void)unused;
    for (int arg = 0; arg < tn_arg_count(call); arg++)
        if (!has_small_tensors(call, arg))
            tn_call_fail(call, TN_ERROR_MEMORY, "the tensor is too large to be worth the time");
    if (!tn_error())
        tn_call_next(call);
}

static bool has_small_state(tn_program *program) {
    for (const tn_node *node = tn_program_first(program); node; node = tn_program_node(program, node->next)) {
        tn_tensor *state = tn_program_tensor(program, (tn_variable){node->id, 0});
        if ((state && !is_small(tn_shape(state))) || (node->input && !is_small(node->input->shape)))
            return false;
    }
    return true;
}

static void expect_to_come_back(tn_program *program, tn_list *extra_files) {
    scratch_begin();
    if (expect_outcome(tn_program_save(program, "saved", extra_files) == TN_OK, "program_save: saved: ") != TN_OK)
        return;
    tn_program *saved = tn_program_load("saved");
    EXPECT(saved && tn_program_output_count(saved) == tn_program_output_count(program));
    EXPECT(tn_list_size(tn_program_op_names(saved)) == tn_list_size(tn_program_op_names(program)));
}

static tn_list *run(tn_program *program) {
    tn_list *outputs = tn_program_run(program, tn_program_example_inputs(program));
    expect_outcome(outputs != NULL, "");
    EXPECT(!outputs || tn_list_size(outputs) == tn_program_output_count(program));
    return outputs;
}

static void train(tn_program *program) {
    tn_list *outputs = run(program);
    tn_tensor *first = outputs && tn_list_size(outputs) > 0 ? tn_list_get(outputs, 0) : NULL;
    if (first && tn_requires_grad(first))
        expect_outcome(tn_backward(tn_sum(first)) == TN_OK, "");
}

/* A runner records its first run, and replays the second. It would only call the ops in turn under an interceptor. */
static void replay(tn_program *program) {
    tn_set_interceptor_enabled(GUARD_LEVEL, false);
    tn_runner *runner = tn_runner_new(program, NULL);
    for (int i = 0; i < 2; i++)
        expect_outcome(tn_runner_run(runner, tn_program_example_inputs(program)) != NULL, "");
}

static void use(tn_program *program) {
    tn_set_interceptor_enabled(GUARD_LEVEL, true);
    train(program);
    tn_no_grad();
    tn_program *optimized = tn_program_optimize(program, NULL);
    if (expect_outcome(optimized != NULL, "") == TN_OK && run(optimized))
        replay(optimized);
}

void try_program(const char *input, size_t size) {
    struct blob archive = archive_of(input, size);
    tn_list *extra_files;
    tn_program *program = tn_program_load_from_memory(archive.data, archive.size, NULL, &extra_files);
    free(archive.data);
    EXPECT(!program == !extra_files && tn_error_code() != TN_ERROR_MEMORY);
    if (expect_outcome(program != NULL, "program_load: memory: ") != TN_OK)
        return;
    EXPECT_OK(tn_program_fprint(nowhere(), program));
    expect_outcome(tn_program_module(program) != NULL, "");
    if (!has_small_state(program))
        return;
    expect_to_come_back(program, extra_files);
    EXPECT_OK(tn_register_interceptor(GUARD_LEVEL, false, refuse_large_tensors, NULL, NULL));
    use(program);
    tn_unregister_interceptor(GUARD_LEVEL);
}
