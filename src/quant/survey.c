/* Finding shapes by a run on the meta device, and following what depends on the inputs. */
#include "quant/survey.h"
#include "core/heap.h"
#include "graph/examples.h"
#include "graph/packed_op.h"
#include "graph/passes.h"

const struct fact *fact_of(const struct survey *survey, tn_variable var) {
    static const struct fact unknown;
    int64_t slot = var.node ? var_slot(survey->program, var) : INT64_MAX;
    return slot < survey->slot_count ? &survey->facts[slot] : &unknown;
}

struct operands {
    const struct survey *survey;
    bool fixed;
};

static void note_operand(tn_variable *var, void *data) {
    struct operands *operands = data;
    operands->fixed &= fact_of(operands->survey, *var)->fixed;
}

/* A size that can vary is not left at 1, where a broadcast would look like a match. */
static tn_tensor *example_for(const tn_input_spec *spec) {
    tn_dims shape = spec->shape;
    for (int d = 0; spec->ranges && d < shape.count; d++)
        if (shape.at[d] < 2 && spec->ranges[d].most >= 2)
            shape.at[d] = 2;
    return tn_empty(shape, spec->dtype, tn_meta());
}

static bool makes_output(const struct program_node *node) {
    for (int64_t i = 0; i < node->user_count; i++)
        if (node->users[i] == 0)
            return true;
    return false;
}

static void survey_node(const struct survey *survey, const struct writes *writes, const struct frame *examples,
                        struct program_node *node) {
    struct operands operands = {survey, node->public.kind != TN_NODE_INPUT};
    visit_vars(node, note_operand, &operands);
    if (node->entry)
        operands.fixed &= !has_effects(node) && !is_random(node) && !makes_output(node);
    for (int32_t i = 0; i < node->public.result_count; i++)
        operands.fixed &= !is_written(writes, (tn_variable){node->public.id, i});
    for (int32_t i = 0; i < node->public.result_count; i++) {
        tn_variable result = {node->public.id, i};
        tn_tensor *example = example_of(examples, result);
        struct fact *fact = &survey->facts[node->first_slot + i];
        if (example)
            *fact = (struct fact){tn_shape(example), tn_tensor_dtype(example), .contiguous = tn_is_contiguous(example)};
        fact->written = is_written(writes, result);
        fact->fixed = operands.fixed;
    }
}

/* A packed weight would stay real, and the program would only seem to be quantized. */
static bool is_unpacked(const struct program *program, const char *caller) {
    FOR_EACH_NODE(node, program) {
        if (node->entry && is_packed_op(node->entry)) {
            tn_error_set(TN_ERROR_UNSUPPORTED, "%s: the program's weights are packed; quantize it before optimising it",
                         caller);
            return false;
        }
    }
    return true;
}

struct survey take_survey(tn_program *handle, const char *caller) {
    const struct program *program = program_use(handle, caller);
    if (!program || !is_unpacked(program, caller))
        return (struct survey){0};
    struct survey survey = {program, heap_zeroed((size_t)program->slot_count + 1, sizeof *survey.facts),
                            program->slot_count};
    tn_scope scope = tn_scope_begin();
    tn_no_grad();
    struct writes *writes = find_writes(handle);
    struct frame examples;
    if (find_examples_for(handle, example_for, &examples, caller) && survey.facts)
        FOR_EACH_NODE(node, program) {
            survey_node(&survey, writes, &examples, node);
        }
    frame_end(&examples);
    writes_free(writes);
    tn_scope_end(scope);
    if (!pending_error())
        return survey;
    free(survey.facts);
    return (struct survey){0};
}
