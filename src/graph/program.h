/* The program behind a handle. */
#ifndef GRAPH_PROGRAM_H
#define GRAPH_PROGRAM_H

#include "core/names.h"
#include "dispatch/call.h"

#include <tensor.h>

enum { MAX_NODE_RESULTS = 1 << 16, MAX_PROGRAM_VARS = 1 << 26 };

/* An operand's own copies of what it points to. */
struct operand_room {
    tn_variable *vars;
    void *content; /* a tn_dims, a tn_floats or a string */
    tn_generator *generator;
};

struct program_node {
    tn_node public;
    const struct op_entry *entry;
    int64_t position;   /* rises along the program */
    int64_t first_slot; /* its results' numbers among all variables */
    struct tensor *tensor;
    tn_input_spec spec;
    tn_size_range ranges[TN_MAX_DIMS];
    tn_variable into[TN_MAX_RESULTS];
    /* An id for each time that another node names one of its results, and 0 for each output that does. */
    int32_t *users;
    int64_t user_count, user_capacity;
    struct operand_room *rooms;
    tn_operand args[];
};

struct program_output {
    tn_variable var;
    char *name;
};

struct program {
    struct object object;
    struct program_node **nodes; /* by id; NULL for 0 and for those that were removed */
    int64_t id_count, id_capacity, slot_count;
    int32_t first, last, last_source; /* the inputs and the state come first, up to `last_source` */
    int32_t next_id;                  /* if not 0, an unused id for the next node, so that a copy keeps its ids */
    int32_t *inputs;
    int64_t input_count, input_capacity;
    struct program_output *outputs;
    int64_t output_count, output_capacity;
    struct names names;   /* of the state, with their ids */
    int64_t last_made_up; /* the number in the latest name that was made up for some state */
};

static inline struct program *program_get(tn_program *handle, const char *caller) {
    return handle_get(handle, KIND_PROGRAM, caller);
}

static inline struct program *program_use(tn_program *handle, const char *caller) {
    return handle_use(handle, KIND_PROGRAM, caller);
}

#define FOR_EACH_NODE(node, program)                                                                                   \
    for (struct program_node * (node) = (program)->nodes[(program)->first]; (node);                                    \
         (node) = (program)->nodes[(node)->public.next])

static inline int64_t var_slot(const struct program *program, tn_variable var) {
    return program->nodes[var.node]->first_slot + var.result;
}

static inline bool same_var(tn_variable a, tn_variable b) {
    return a.node == b.node && a.result == b.result;
}

/* The variables that a node names lie in runs: one for each argument, and then one for its writes. */
static inline int run_count(const struct program_node *node) {
    return node->public.arg_count + (node->public.into != NULL);
}

static inline tn_variable *run_vars(struct program_node *node, int run, int64_t *count) {
    *count = run < node->public.arg_count ? node->args[run].count : node->public.result_count;
    return run < node->public.arg_count ? node->rooms[run].vars : node->into;
}

/* Calls `visit` with each variable that the node names. */
void visit_vars(struct program_node *node, void (*visit)(tn_variable *var, void *data), void *data);

void node_free(struct program_node *node);
/* Makes a call give new tensors, and not write them `into` others. */
void node_stop_writing(struct program *program, struct program_node *node);
/* Orders operands by their literal parts, and by how many variables they have. */
int compare_literals(const tn_operand *a, const tn_operand *b);

static inline int compare_numbers(int64_t a, int64_t b) {
    return (a > b) - (a < b);
}

/* ---- What a call does, in effects.c ---- */

/* A bit for each argument that it writes. Batch norm writes none outside training. */
uint32_t written_args(const struct program_node *node);
/* Whether it matters even if nothing uses its results. */
bool has_effects(const struct program_node *node);
bool is_random(const struct program_node *node);
/* Whether a result of the call may share memory with an argument. */
bool may_alias(const struct program_node *node);
/* Whether its op is outside any namespace, so that the names of the op and its arguments mean what they do in ATen. */
bool is_aten_call(const struct program_node *node);

/* ---- Running, in interpret.c ---- */

/* The values of a program's variables, as handles of the scope that it began in. */
struct frame {
    struct program *program;
    tn_tensor **values; /* by slot */
};

bool frame_begin(struct frame *frame, struct program *program);
void frame_end(struct frame *frame);
/* Calls a node on the frame's values, and puts its results there. Without `writes`, it ignores `into`. */
bool frame_call(struct frame *frame, const struct program_node *node, bool writes);
/* The same, where failure is an answer: only an out-of-memory error is kept. */
bool frame_try_call(struct frame *frame, const struct program_node *node, bool writes);

/* `module` may be NULL, and otherwise stands in for the parameters and buffers. */
tn_list *program_run(struct program *program, tn_list *inputs, tn_module *module, tn_node_visitor visit, void *data);
/* The tensor of a parameter, buffer or constant, by the same rule. */
tn_tensor *state_value(const struct program_node *node, tn_module *module);
/* Programs take their inputs contiguous, from the start of a storage. The first function gives a list of such tensors,
   and the second copies back any that were written. `versions` has room for a number for each. */
tn_list *conform_inputs(tn_list *inputs, int64_t *versions);
void return_inputs(tn_list *inputs, tn_list *conformed, const int64_t *versions);

static inline bool fills_storage(const struct tensor *tensor) {
    return tensor->array.numel * dtype_size(tensor->array.dtype) == tensor->storage->bytes &&
           array_is_dense(&tensor->array);
}

/* Registers the interceptor that captures. */
void capture_open(void);

#endif
