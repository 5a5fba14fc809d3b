/* Looking into the tape: as Graphviz text, and for the op behind a NaN. */
#include "autograd/step.h"
#include "core/error.h"
#include "core/heap.h"

#include <errno.h>
#include <search.h>
#include <tensor/autograd.h>
#include <tensor/compare.h>
#include <tensor/core.h>
#include <tensor/reduce.h>

/* The name of the argument that an input belongs to. */
static const char *input_name(const struct node *node, int input) {
    int arg = 0;
    while (input >= node->args[arg].first + node->args[arg].count)
        arg++;
    return node->entry->schema.parameters[arg].name;
}

/* ---- Anomalies ---- */

void tn_set_detect_anomaly(bool enabled) {
    context_get()->modes.detect_anomaly = enabled;
}

bool tn_is_anomaly_enabled(void) {
    return context_get()->modes.detect_anomaly;
}

static bool has_nan(struct tensor *tensor) {
    if (tensor->array.device.type == TN_DEVICE_META)
        return false;
    tn_scope scope = tn_scope_begin();
    tn_tensor *handle = handle_share(tensor);
    bool found = tn_item_int(tn_sum(tn_ne(handle, handle))) > 0;
    tn_scope_end(scope);
    return found;
}

void step_check_for_nan(const tn_backward_step *step) {
    const struct node *node = step->node;
    for (int i = 0; i < node->input_count && !pending_error(); i++)
        if (step->input_grads[i].grad && has_nan(step->input_grads[i].grad))
            tn_error_set(TN_ERROR_AUTOGRAD, "backward: the gradient of `%s` (%s) has NaN; the forward op was %s%s%s",
                         input_name(node, i), array_kind_text(&node->inputs[i].array).text, node->entry->schema.label,
                         node->enclosing ? ", inside " : "", node->enclosing ? node->enclosing->schema.label : "");
}

/* ---- Graphviz. Names of ops and arguments are identifiers, so nothing needs escaping. ---- */

struct visit {
    const struct node *node;
    long long number;
    struct visit *next;
};

struct walk {
    FILE *file;
    void *seen;
    struct visit *first, **last;
    long long count;
};

static int compare_visits(const void *a, const void *b) {
    uintptr_t first = (uintptr_t)((const struct visit *)a)->node, second = (uintptr_t)((const struct visit *)b)->node;
    return (first > second) - (first < second);
}

/* A node's number. The first time, it is queued. */
static long long visit(struct walk *walk, const struct node *node) {
    struct visit *added = heap_alloc(sizeof *added);
    if (!added)
        return -1;
    *added = (struct visit){node, walk->count, NULL};
    struct visit **found = tsearch(added, &walk->seen, compare_visits);
    if (found && *found == added) {
        *walk->last = added;
        walk->last = &added->next;
        return walk->count++;
    }
    free(added);
    if (!found)
        tn_error_set(TN_ERROR_MEMORY, "tape_fprint: out of memory");
    return found ? (*found)->number : -1;
}

static void print_node(struct walk *walk, const struct visit *at) {
    const struct node *node = at->node;
    fprintf(walk->file, "  n%lld [label=\"%s\"%s];\n", at->number, node->entry ? node->entry->schema.label : "leaf",
            node->entry ? "" : " style=filled");
    for (int i = 0; node->entry && i < node->input_count; i++)
        if (node->inputs[i].edge.node)
            fprintf(walk->file, "  n%lld -> n%lld [label=\"%s: %s\"];\n", visit(walk, node->inputs[i].edge.node),
                    at->number, input_name(node, i), array_kind_text(&node->inputs[i].array).text);
}

tn_status tn_tape_fprint(FILE *file, tn_list *output_list) {
    const struct list *outputs = handle_use(output_list, KIND_LIST, "tape_fprint");
    if (!outputs || !require_pointer(file, "tape_fprint", "file"))
        return pending_error();
    struct walk walk = {.file = file, .last = &walk.first};
    fputs("digraph tape {\n  node [shape=box];\n", file);
    for (long long i = 0; i < outputs->count; i++) {
        struct tensor *output = outputs->items[i].tensor;
        fprintf(file, "  output%lld [shape=ellipse];\n", i);
        if (tensor_requires_grad(output))
            fprintf(file, "  n%lld -> output%lld [label=\"%s\"];\n", visit(&walk, output->edge.node), i,
                    array_kind_text(&output->array).text);
    }
    for (const struct visit *at = walk.first; at && !pending_error(); at = at->next)
        print_node(&walk, at);
    tdestroy(walk.seen, free);
    if (fputs("}\n", file) < 0 || ferror(file))
        tn_error_set(TN_ERROR_IO, "tape_fprint: cannot write: %s", strerror(errno));
    return pending_error();
}
