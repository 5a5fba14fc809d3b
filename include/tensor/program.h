/* Programs: a list of ops in order, with the tensors that they start from. Capture one from a function or a module,
   import one from PyTorch, or build one; then run, train, print or rewrite it. <tensor/runner.h> runs it faster.

   Many threads may run or read one program at once, but none while it is being edited. */
#ifndef TENSOR_PROGRAM_H
#define TENSOR_PROGRAM_H

#include <stdio.h>
#include <tensor/autograd.h>
#include <tensor/call.h>
#include <tensor/nn.h>

typedef struct tn_program tn_program;

/* ---- Capture ----

   The function runs once, with all its effects, and the ops that it calls are recorded. Sizes and branches are fixed as
   they were then. So reading a tensor's values meanwhile is an error, as is an op whose shape depends on them. The
   tensors that it finds outside its inputs become the program's state, which is shared and not copied. */

typedef struct tn_program_capture_options {
    size_t size;
    /* NULL: named tensors that the function may find. Others get made-up names. */
    tn_list *parameters, *buffers;
    /* false. With true, the function may run a backward pass and an optimizer, which are recorded too. It must start
       without gradients, and have run once before, so that the optimizer has made its state. */
    bool training_step;
    uint8_t reserved[7];
} tn_program_capture_options;

TN_API void tn_program_capture_options_init(tn_program_capture_options *options, size_t size);
static inline tn_program_capture_options tn_program_capture_defaults(void) {
    tn_program_capture_options options;
    tn_program_capture_options_init(&options, sizeof options);
    return options;
}

TN_API tn_program *tn_program_capture(tn_list_function function, tn_list *inputs, void *data,
                                      const tn_program_capture_options *options);
/* The module's forward pass, in its present mode, with its parameters and buffers under their own names. */
TN_API tn_program *tn_program_capture_module(tn_module *module, tn_list *inputs);
/* The same for any batch size: that is dimension 0 of the first input, and of each other that has the same size there.
   The module runs twice, the second time on twice the batch. It is a TN_ERROR_UNSUPPORTED if that fails, or if more
   differs than sizes in proportion to the batch. The module's buffers keep their values. */
TN_API tn_program *tn_program_capture_batched(tn_module *module, tn_list *inputs);

/* ---- Running ---- */

/* Checks the inputs against the signature, and calls each op in turn. Inputs are taken in order, or by name if all have
   names. In grad mode the tape records the ops, so gradients reach the inputs and the parameters. */
TN_API tn_list *tn_program_run(tn_program *program, tn_list *inputs);
/* A module that runs it, and has its parameters and buffers at their paths. Train and eval mode change nothing. */
TN_API tn_module *tn_program_module(tn_program *program);

/* By name, each tensor once. The tensors are the program's own. */
TN_API tn_list *tn_program_parameters(tn_program *program);
TN_API tn_list *tn_program_buffers(tn_program *program);

/* A program to edit, which shares the tensors of the state. Ids stay the same. */
TN_API tn_program *tn_program_copy(tn_program *program);
/* The same with its state, its inputs and every tensor that it makes on `device`. */
TN_API tn_program *tn_program_to(tn_program *program, tn_device device);

/* ---- Reading ---- */

/* One result of a node. Ids start at 1, and are never used again, so all zeros is no variable. */
typedef struct tn_variable {
    int32_t node, result;
} tn_variable;

/* An op's argument. With no variables it is `value`, which holds no tensor. Otherwise the kind of `value` says what the
   variables make:
     TN_VALUE_TENSOR   one tensor, or a number for a parameter of another type, such as a size
     TN_VALUE_LIST     the items of a Tensor[], where no variable gives NULL
     TN_VALUE_DIMS     an int[] of numbers, where no variable gives the item of `value.as.dims` */
typedef struct tn_operand {
    tn_value value;
    const tn_variable *vars;
    int64_t count;
} tn_operand;

/* The sizes that one dimension of an input may have. Dimensions with the same `symbol`, if it is not 0, must agree. */
typedef struct tn_size_range {
    int64_t least, most, symbol;
} tn_size_range;

typedef struct tn_input_spec {
    size_t size;                 /* sizeof(tn_input_spec) */
    tn_dims shape;               /* of the example that the program was made from */
    const tn_size_range *ranges; /* one for each dimension; NULL if the shape is fixed */
    tn_device device;
    tn_dtype dtype;
    uint8_t reserved[4];
} tn_input_spec;

typedef enum tn_node_kind {
    TN_NODE_CALL = 0,
    TN_NODE_INPUT = 1,
    TN_NODE_PARAMETER = 2,
    TN_NODE_BUFFER = 3,
    TN_NODE_CONSTANT = 4 /* state that no module shows, and that nothing writes */
} tn_node_kind;

/* The library makes this, and may append members. It lasts until the node is removed, and shows every edit. */
typedef struct tn_node {
    int32_t id;
    int32_t previous, next; /* in order; 0 at the ends */
    tn_node_kind kind;
    const char *name; /* an input's, or the path of some state; never NULL for those. For a call, its module's */
    const tn_input_spec *input; /* or NULL */
    const tn_op *op;            /* or NULL */
    const tn_operand *args;     /* one for each of the op's parameters, with defaults filled in */
    const tn_variable *into;    /* NULL, or the tensors that the results are written to, and then are */
    int32_t arg_count;
    int32_t result_count; /* for an op that returns a list, its items */
    bool no_grad;         /* the tape does not record it */
} tn_node;

/* A missing id is an error. An id of 0 gives NULL with none, which ends a walk:
       for (const tn_node *node = tn_program_first(p); node; node = tn_program_node(p, node->next)) */
TN_API const tn_node *tn_program_node(tn_program *program, int32_t id);
TN_API const tn_node *tn_program_first(tn_program *program);
TN_API const tn_node *tn_program_last(tn_program *program);
/* The tensor of a parameter, buffer or constant; or NULL, with no error, for any other variable. */
TN_API tn_tensor *tn_program_tensor(tn_program *program, tn_variable var);
/* The value of an argument by its name in the op's schema. A missing name is an error. */
TN_API const tn_operand *tn_node_arg(const tn_node *node, const char *name);
/* How many operands, writes and outputs name a variable. */
TN_API int64_t tn_program_use_count(tn_program *program, tn_variable var);

TN_API int64_t tn_program_input_count(tn_program *program);
TN_API const tn_node *tn_program_input(tn_program *program, int64_t index);
/* Zeros that fit the signature, at the examples' sizes. */
TN_API tn_list *tn_program_example_inputs(tn_program *program);
TN_API int64_t tn_program_output_count(tn_program *program);
TN_API tn_variable tn_program_output(tn_program *program, int64_t index);
/* NULL if it has none. */
TN_API const char *tn_program_output_name(tn_program *program, int64_t index);

/* Its ops, sorted and each once, as "aten::add.Tensor" or "aten::relu": a list of names with no tensors. */
TN_API tn_list *tn_program_op_names(tn_program *program);
/* A line for each node. */
TN_API tn_status tn_program_fprint(FILE *file, tn_program *program);

/* tn_program_run, which shows `visit` each node's results as they are made. It may put others in their place with
   tn_list_set, or record an error to stop the run. */
typedef void (*tn_node_visitor)(const tn_node *node, tn_list *results, void *data);
TN_API tn_list *tn_program_run_with(tn_program *program, tn_list *inputs, tn_node_visitor visit, void *data);

/* ---- Building and editing ----

   Everything given is copied. A variable must be made before it is used; an edit that would break that is an error, and
   changes nothing. The functions that add a node give its first result, or on failure no variable. */

TN_API tn_program *tn_program_new(void);
TN_API tn_variable tn_program_add_input(tn_program *program, const char *name, const tn_input_spec *spec);
/* Replaces an input's spec, as to let a captured program take other batch sizes when you know that it can. */
TN_API tn_status tn_program_set_input(tn_program *program, int64_t index, const tn_input_spec *spec);
/* It goes before all calls. NULL makes a name up; one that is taken is an error. Tied names have the same tensor. */
TN_API tn_variable tn_program_add_state(tn_program *program, tn_node_kind kind, const char *name, tn_tensor *tensor);

typedef struct tn_node_options {
    size_t size;
    const char *name;        /* NULL */
    const tn_variable *into; /* NULL, or one for each result */
    int32_t before;          /* 0, for the end: the node to go before */
    int32_t item_count;      /* 0: for an op that returns a list, how many items */
    bool no_grad;            /* false */
    uint8_t reserved[7];
} tn_node_options;

TN_API void tn_node_options_init(tn_node_options *options, size_t size);
static inline tn_node_options tn_node_defaults(void) {
    tn_node_options options;
    tn_node_options_init(&options, sizeof options);
    return options;
}

/* Arguments past the count have their defaults. */
TN_API tn_variable tn_program_add_call(tn_program *program, const tn_op *op, const tn_operand *args, int arg_count,
                                       const tn_node_options *options);
TN_API tn_status tn_program_add_output(tn_program *program, const char *name, tn_variable var);

TN_API tn_status tn_program_set_arg(tn_program *program, int32_t id, int arg, tn_operand operand);
/* Makes every use of `old` after the node of `replacement`, and every output, use that instead. */
TN_API tn_status tn_program_replace_uses(tn_program *program, tn_variable old, tn_variable replacement);
/* Nothing may use its results. */
TN_API tn_status tn_program_remove(tn_program *program, int32_t id);
/* Removes the calls and the state that no output and no effect depends on. Inputs stay. */
TN_API tn_status tn_program_prune(tn_program *program);

static inline tn_operand tn_operand_value(tn_value value) {
    tn_operand operand = {value, NULL, 0};
    return operand;
}

static inline tn_operand tn_operand_variable(const tn_variable *var) {
    tn_operand operand = {tn_value_tensor(NULL), var, 1};
    return operand;
}

static inline tn_operand tn_operand_list(const tn_variable *vars, int64_t count) {
    tn_operand operand = {tn_value_list(NULL), vars, count};
    return operand;
}

/* ---- Rewriting by pattern ---- */

/* `inputs` has what stands for each input of the pattern, and `last` made its output. */
typedef bool (*tn_match_filter)(tn_program *program, const tn_variable *inputs, const tn_node *last, void *data);

/* Replaces each part that has the ops and the literal arguments of `pattern` with the ops of `replacement`, and returns
   how many there were. The two take the same inputs, which match any variable, and have one output each. A part is left
   alone if something else uses a value inside it, if a write could change its meaning, or if `filter`, which may be
   NULL, gives false. */
TN_API int64_t tn_program_rewrite(tn_program *program, tn_program *pattern, tn_program *replacement,
                                  tn_match_filter filter, void *data);

/* ---- Optimising ---- */

typedef struct tn_program_optimize_options {
    size_t size;
    /* true: the parameters, and the buffers that the program does not write, are taken as constants. That allows all of
       the following, and the result is for inference only. With false, only dead and repeated nodes are dropped. */
    bool freeze;
    bool fuse; /* true: fold batch norm, and join a product or a convolution with its bias, sum and activation */
    bool
        pack; /* true: lay weights out for this machine's kernels. Such a program is for running, and not for saving. */
    uint8_t reserved[5];
} tn_program_optimize_options;

TN_API void tn_program_optimize_options_init(tn_program_optimize_options *options, size_t size);
static inline tn_program_optimize_options tn_program_optimize_defaults(void) {
    tn_program_optimize_options options;
    tn_program_optimize_options_init(&options, sizeof options);
    return options;
}

/* A new program with the same results, up to rounding. The given one, and its tensors, stay as they are. */
TN_API tn_program *tn_program_optimize(tn_program *program, const tn_program_optimize_options *options);

#endif
