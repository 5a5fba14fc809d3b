/* Running a program on the meta device, as far as it goes. */
#include "graph/examples.h"
#include "core/error.h"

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

static void try_call(struct frame *examples, struct program_node *node) {
    struct readiness readiness = {examples, true};
    visit_vars(node, check_ready, &readiness);
    if (!readiness.is_ready)
        return;
    tn_saved_error outer;
    error_probe_begin(&outer);
    frame_call(examples, node, true);
    error_probe_passed(&outer);
}

bool find_examples(tn_program *program, struct frame *examples) {
    tn_program *copy = tn_program_to(program, tn_meta());
    tn_list *inputs = tn_program_example_inputs(copy);
    if (!frame_begin(examples, program_use(copy, "program_optimize")))
        return false;
    int64_t next_input = 0;
    for (struct program_node *node = examples->program->nodes[examples->program->first]; node && !pending_error();
         node = examples->program->nodes[node->public.next]) {
        if (node->entry)
            try_call(examples, node);
        else
            examples->values[node->first_slot] =
                node->tensor ? handle_share(node->tensor) : tn_list_get(inputs, next_input++);
    }
    return !pending_error();
}
