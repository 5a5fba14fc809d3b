/* Running a program on the meta device, as far as it goes. */
#include "graph/examples.h"

tn_tensor *example_of(const struct frame *examples, tn_variable var) {
    const struct program *program = examples->program;
    return var.node && var.node < program->id_count && program->nodes[var.node]
               ? examples->values[var_slot(program, var)]
               : NULL;
}

struct readiness {
    const struct frame *examples;
    bool is_ready;
};

static void check_ready(tn_variable *var, void *data) {
    struct readiness *readiness = data;
    readiness->is_ready &= example_of(readiness->examples, *var) != NULL;
}

static bool try_call(struct frame *examples, struct program_node *node, bool writes) {
    struct readiness readiness = {examples, true};
    visit_vars(node, check_ready, &readiness);
    return readiness.is_ready && frame_try_call(examples, node, writes);
}

bool find_examples_for(tn_program *program, input_example input_for, struct frame *examples, const char *caller) {
    if (!frame_begin(examples, program_use(tn_program_to(program, tn_meta()), caller)))
        return false;
    FOR_EACH_NODE(node, examples->program) {
        if (pending_error())
            break;
        if (node->entry)
            try_call(examples, node, true);
        else
            examples->values[node->first_slot] = node->tensor ? handle_share(node->tensor) : input_for(&node->spec);
    }
    return !pending_error();
}

static tn_tensor *as_specified(const tn_input_spec *spec) {
    return tn_zeros(spec->shape, spec->dtype, spec->device);
}

bool find_examples(tn_program *program, struct frame *examples) {
    return find_examples_for(program, as_specified, examples, "program_optimize");
}

tn_tensor *example_if_not_written(struct frame *examples, int32_t id) {
    struct program_node *node = examples->program->nodes[id];
    tn_tensor **result = &examples->values[node->first_slot], *written = *result;
    tn_tensor *fresh = node->public.result_count == 1 && try_call(examples, node, false) ? *result : NULL;
    *result = written;
    return fresh;
}
