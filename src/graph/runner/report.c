/* What a runner tells of itself. */
#include "core/error.h"
#include "core/options.h"
#include "graph/runner/runner.h"
#include "math/chain.h"

static int64_t constant_bytes(const struct plan *plan) {
    int64_t bytes = 0;
    for (int64_t i = 0; i < plan->buffer_count; i++)
        if (plan->buffers[i].origin == FROM_RUN && plan->buffers[i].storage)
            bytes += plan->buffers[i].bytes;
    return bytes;
}

tn_status tn_runner_get_stats(tn_runner *handle, tn_runner_stats *stats) {
    const struct runner *runner = handle_get(handle, KIND_RUNNER, "runner_get_stats");
    if (!runner || !require_pointer(stats, "runner_get_stats", "stats"))
        return pending_error();
    tn_runner_stats found = {.planned = runner->planned,
                             .replayed = runner->replayed,
                             .interpreted = runner->interpreted,
                             .graph_launches = runner->graph_launches};
    for (enum side side = ON_HOST; side < SIDES; side++)
        found.arena_bytes += runner->arenas[side] ? runner->arenas[side]->bytes : 0;
    for (const struct plan *plan = runner->plans; plan; plan = plan->next) {
        found.plans += !plan_is_refused(plan);
        found.constant_bytes += constant_bytes(plan);
    }
    found.kernels = runner->plans ? runner->plans->step_count : 0;
    for (int64_t i = 0; i < found.kernels; i++)
        found.chains += runner->plans->steps[i].is_chain;
    options_write(stats, stats->size, &found, sizeof found);
    return pending_error();
}

const char *tn_runner_fallback_reason(tn_runner *handle) {
    const struct runner *runner = handle_get(handle, KIND_RUNNER, "runner_fallback_reason");
    return runner ? runner->fallback_reason : NULL;
}

/* ---- Printing, as in "_matmul: [4, 8] float32 arena+512 <- [4, 3] float32 input0, [8, 3] float32 state" ---- */

static void print_array(FILE *file, const struct plan *plan, const struct step *step, int64_t index) {
    const struct use *use = &step->uses[index];
    const struct buffer *buffer = &plan->buffers[use->buffer];
    fprintf(file, "%s %s ", array_shape_text(&step->arrays[index]).text, tn_dtype_name(step->arrays[index].dtype));
    if (buffer->origin == FROM_INPUT)
        fprintf(file, "input%lld", (long long)buffer->input);
    else if (buffer->origin == FROM_OUTSIDE)
        fputs("state", file);
    else if (buffer->storage || buffer->is_output)
        fputs(buffer->is_output ? "output" : "constant", file);
    else
        fprintf(file, "arena+%lld", (long long)buffer->arena_offset + use->offset);
}

static void print_arrays(FILE *file, const struct plan *plan, const struct step *step, bool written) {
    const char *separator = written ? " " : " <- ";
    for (int64_t k = 0; k < step->array_count; k++) {
        if (written ? step->uses[k].writes : step->uses[k].reads && !step->uses[k].writes) {
            fputs(separator, file);
            print_array(file, plan, step, k);
            separator = ", ";
        }
    }
}

static void print_step(FILE *file, const struct plan *plan, const struct step *step) {
    fputs(step->is_chain ? "chain(" : step->entry ? step->entry->schema.name : step->call.op, file);
    const tn_array *table = step->is_chain ? step->call.args[CHAIN_LINKS].array : NULL;
    for (int64_t i = 0; table && i < table->shape[0]; i++)
        fprintf(file, "%s%s", chain_formula(((const chain_link *)table->data)[i].formula)->op,
                i + 1 < table->shape[0] ? " " : ")");
    fputc(':', file);
    print_arrays(file, plan, step, true);
    print_arrays(file, plan, step, false);
    if (step->scratch != NO_BUFFER)
        fprintf(file, "; %lld bytes of scratch", (long long)plan->buffers[step->scratch].bytes);
    fputc('\n', file);
}

tn_status tn_runner_fprint(FILE *file, tn_runner *handle) {
    const struct runner *runner = handle_get(handle, KIND_RUNNER, "runner_fprint");
    if (!runner || !require_pointer(file, "runner_fprint", "file"))
        return pending_error();
    const struct plan *plan = runner->plans;
    if (!plan || plan_is_refused(plan))
        fprintf(file, "no plan: %s\n", plan ? plan->refusal : "none has been made");
    for (int64_t i = 0; plan && i < plan->step_count; i++)
        print_step(file, plan, &plan->steps[i]);
    if (ferror(file))
        tn_error_set(TN_ERROR_IO, "runner_fprint: cannot write to the file");
    return pending_error();
}
