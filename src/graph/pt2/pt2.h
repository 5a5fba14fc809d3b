/* Importing the .pt2 files of torch.export.save. The graph is JSON, whose nodes call ATen's ops on named values.

   It is walked twice. The rehearsal builds nothing and reads no weights, and finds every op that is missing. Subgraphs
   are inlined. Sizes need no algebra, since the graph has nodes that compute those that it uses. */
#ifndef GRAPH_PT2_PT2_H
#define GRAPH_PT2_PT2_H

#include "graph/package/argument.h"
#include "graph/package/bundle.h"

struct import {
    const struct bundle *bundle;
    tn_program *program; /* NULL in the rehearsal, where all variables are one stand-in */
    const char *model_name;
    json_t *model;
    json_t *written;     /* as keys, the values whose memory some node may write */
    int64_t *node_count; /* so far; the rehearsal counts too, so a graph past the limit takes no memory */
};

/* One graph or subgraph, as it is walked. */
struct walk {
    const struct import *import;
    json_t *graph;
    json_t *vars;       /* by the names of the values so far */
    const char *module; /* the path of the present node's; or NULL */
    int depth;
    bool no_grad;
    tn_dtype autocast; /* TN_DTYPE_AUTO while it is off */
    const char *autocast_device;
};

#define NO_VAR ((tn_variable){0, 0})
#define STAND_IN ((tn_variable){1, 0})

/* Counts a node against the limit, and gives whether to add it to the program. */
static inline bool admit_node(const struct import *import) {
    return check_node_count(++*import->node_count) && import->program;
}

/* ---- Values, in values.c ---- */

/* The name in any form of argument that refers to one value; or NULL. */
const char *value_name(json_t *argument);
tn_variable find_value(const struct walk *walk, const char *name);
/* These do nothing for a NULL name, or a result that has none. */
void define_value(const struct walk *walk, const char *name, tn_variable var);
void define_result(const struct walk *walk, json_t *node, size_t index, tn_variable var);
/* What the export recorded of a tensor; or NULL, with no error. */
json_t *tensor_record(const struct walk *walk, const char *name);
tn_dtype dtype_from_code(int64_t code);
/* SymPy's text for a dynamic size; or NULL. */
const char *expression_of(json_t *size);
/* A size or a stride, which if it is dynamic is the example's; or `otherwise`, if it has none. */
int64_t example_size(json_t *size, int64_t otherwise);
/* The same for the "sizes" or the "strides" of a record. */
tn_dims example_sizes(json_t *record, const char *key);

/* Unless `cast` is TN_DTYPE_AUTO, the tensors that autocast would convert take that dtype. */
void read_argument(const struct walk *walk, json_t *value, tn_dtype cast, struct argument *argument);
/* A variable for a tensor or for any number, even a literal. None and strings give no variable. */
tn_variable read_as_var(const struct walk *walk, json_t *value);

/* ---- Adding nodes, in calls.c ---- */

#define VAR(var) tn_operand_variable((const tn_variable[]){var})
#define LITERAL(kind, value) tn_operand_value(tn_value_##kind(value))
#define OPERANDS(...) (const tn_operand[]){__VA_ARGS__}, sizeof((const tn_operand[]){__VA_ARGS__}) / sizeof(tn_operand)
#define EMIT(walk, op, ...) emit(walk, op, OPERANDS(__VA_ARGS__), NULL)

/* Calls an op that does not return a list. `into` may be NULL. */
tn_variable emit(const struct walk *walk, const char *op, const tn_operand *args, size_t count,
                 const tn_variable *into);

/* How one of ATen's calls becomes one of ours. */
struct rendering {
    const char *op;
    const char *ignored; /* NULL, or the names of arguments to leave out, each with a space on both sides */
    const char *results; /* NULL, or a 1 for each of the node's results that the op has, and a 0 for any between */
    const char *then;    /* NULL, or an op to apply to each result */
    struct {
        int index;
        tn_value value;
    } fallback;       /* for an argument that the node does not give */
    tn_variable self; /* none, or what replaces the first argument */
    tn_variable into; /* none, or what the result is written to */
};

/* Adds the call, and defines the node's results. */
void render(const struct walk *walk, json_t *node, const struct rendering *rendering);
/* The names of a node's results, with null for one that has none, for the caller to release. */
json_t *result_names(json_t *node);

/* Arguments that are missing give NULL, with no error. */
static inline json_t *argument_at(json_t *node, size_t index) {
    return json_object_get(json_array_get(json_object_get(node, "inputs"), index), "arg");
}
json_t *argument_named(json_t *node, const char *name);

/* ---- The parts of a model ---- */

/* In renamings.c; or NULL. */
const struct rendering *find_renaming(const char *name);

/* In nodes.c. The first fills `written` from a graph and its subgraphs. */
void find_written_values(json_t *graph, json_t *written);
void add_nodes(struct walk *walk);

/* In encoder.c. */
void add_encoder_layer(const struct walk *walk, json_t *node);

/* In subgraphs.c. */
void inline_grad_mode(const struct walk *walk, json_t *node);
void inline_autocast(const struct walk *walk, json_t *node);
void inline_branches(const struct walk *walk, json_t *node);
/* The dtype that autocast gives to the arguments of this call; or TN_DTYPE_AUTO. */
tn_dtype autocast_dtype(const struct walk *walk, json_t *node, const struct op_entry *entry);

/* In trees.c. The caller releases each. The first maps a path such as "['pair'][0]" to its place among the flat inputs.
   The second has, for each output, its path if it lies in a dict, and otherwise null. */
json_t *input_places(const struct import *import);
json_t *output_names(const struct import *import);

/* In state.c, inputs.c, guards.c and outputs.c. The first two take the signature's "input_specs". */
void add_state(const struct walk *walk, json_t *specs);
void add_inputs(const struct walk *walk, json_t *specs);
void add_guards(const struct walk *walk, json_t *specs);
void add_outputs(const struct walk *walk, json_t *signature);

#endif
