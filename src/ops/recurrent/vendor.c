/* A whole stack of layers in one call of a device's own library, which is cuDNN.

   Such a library keeps what its backward pass needs in an opaque reserve, and only it knows the size. So there are
   three ops: one asks for the size, one runs the layers, and one their gradients. Wherever a kernel declines, or a
   higher derivative is wanted, the portable layers stand in. */
#include "autograd/node.h"
#include "ops/recurrent/recurrent.h"

/* The arguments that the three ops share, and then each one's own. */
enum { INPUT, BATCH_SIZES, HX, CX, PARAMS, CELL, HAS_BIASES, LAYERS, BIDIRECTIONAL, TF32, SHARED };
enum { RESERVE_BYTES = SHARED };
enum { OUTPUT = SHARED, RESERVE, GRAD_OUTPUT, GRAD_HY, GRAD_CY, FOR_PARAMS };

#define STACK                                                                                                          \
    "Tensor input, Tensor(cpu)? batch_sizes, Tensor hx, Tensor? cx, Tensor[] params, str cell, bool has_biases, "      \
    "int num_layers, bool bidirectional, bool tf32"

#define STACK_VALUES(stack, tf32)                                                                                      \
    TENSOR((stack)->input), TENSOR((stack)->batch_sizes), TENSOR((stack)->hx), TENSOR((stack)->cx),                    \
        LIST((stack)->params), STRING(cell_names[(stack)->cell]), BOOL((stack)->has_biases), INT((stack)->layers),     \
        BOOL((stack)->directions == 2), BOOL(tf32)

static struct stack arg_stack(tn_op_call *call) {
    return (struct stack){
        .cell = arg_choice(call, CELL, cell_names),
        .has_biases = tn_arg_int(call, HAS_BIASES),
        .layers = tn_arg_int(call, LAYERS),
        .directions = 1 + tn_arg_int(call, BIDIRECTIONAL),
        .input = tn_arg_tensor(call, INPUT),
        .batch_sizes = tn_arg_tensor(call, BATCH_SIZES),
        .hx = tn_arg_tensor(call, HX),
        .cx = tn_arg_tensor(call, CX),
        .params = tn_arg_list(call, PARAMS),
    };
}

/* ---- Shape rules ---- */

static bool check_arg_stack(tn_op_call *call) {
    struct stack stack = arg_stack(call);
    tn_dtype dtype = tn_arg_array(call, INPUT)->dtype;
    tn_require_arg(call, BATCH_SIZES, TN_INT64, TN_CONTIGUOUS_FORMAT);
    return !tn_error() && check_dtype(call, dtype, REALS) &&
           check_presence(call, CX, "a cell state", stack.cell == CELL_LSTM) && check_stack(call, &stack);
}

static tn_dims output_shape(const tn_op_call *call) {
    int64_t directions = 1 + tn_arg_int(call, BIDIRECTIONAL);
    return TN_DIMS(tn_arg_array(call, INPUT)->shape[0], directions * tn_arg_array(call, HX)->shape[2]);
}

/* That of an argument, or [0] for None. */
static tn_dims state_shape(const tn_op_call *call, int arg) {
    return arg_is_none(call, arg) ? TN_DIMS(0) : tn_array_shape(tn_arg_array(call, arg));
}

/* Defines results 0 to 2, of which the last two are like the states. */
static void define_with_states(tn_op_call *call, tn_dims first) {
    static const int states[] = {INPUT, HX, CX};
    tn_dtype dtype = tn_arg_array(call, INPUT)->dtype;
    for (int i = 0; i < 3; i++) {
        tn_require_arg(call, states[i], dtype, TN_CONTIGUOUS_FORMAT);
        tn_define_result(call, i, dtype, i == 0 ? first : state_shape(call, states[i]), TN_CONTIGUOUS_FORMAT);
    }
}

static void reserve_shape(tn_op_call *call) {
    if (check_arg_stack(call) && check_shape(call, RESERVE_BYTES, "`bytes`", TN_NO_DIMS) &&
        tn_arg_array(call, RESERVE_BYTES)->dtype != TN_INT64)
        tn_call_fail(call, TN_ERROR_DTYPE, "`bytes` must be int64");
}

static void forward_shape(tn_op_call *call) {
    if (!check_arg_stack(call))
        return;
    define_with_states(call, output_shape(call));
    tn_define_result(call, 3, TN_UINT8, TN_DIMS(tn_arg_int(call, RESERVE_BYTES)), TN_CONTIGUOUS_FORMAT);
}

static void backward_shape(tn_op_call *call) {
    if (!check_arg_stack(call) || !take_operand(call, OUTPUT, "an output", output_shape(call)) ||
        !take_operand(call, GRAD_OUTPUT, "a gradient", output_shape(call)) ||
        !take_operand(call, GRAD_HY, "a gradient", state_shape(call, HX)) ||
        !take_operand(call, GRAD_CY, "a gradient", state_shape(call, CX)))
        return;
    const tn_array_list *params = tn_arg_arrays(call, PARAMS);
    int64_t elements = 0;
    for (int64_t i = 0; i < params->count && tn_arg_int(call, FOR_PARAMS); i++)
        if (__builtin_add_overflow(elements, params->at[i].numel, &elements))
            tn_call_fail(call, TN_ERROR_SHAPE, "the parameters have too many elements");
    tn_require_arg(call, RESERVE, TN_UINT8, TN_CONTIGUOUS_FORMAT);
    define_with_states(call, tn_array_shape(tn_arg_array(call, INPUT)));
    tn_define_result(call, 3, tn_arg_array(call, INPUT)->dtype, TN_DIMS(elements), TN_CONTIGUOUS_FORMAT);
}

/* ---- What stands in for the kernels ---- */

static void reserve_compose(tn_op_call *call) {
    tn_zero_(tn_arg_tensor(call, RESERVE_BYTES));
}

/* The reserve comes out empty whatever was asked for, and that makes the backward kernel decline too. */
static void forward_compose(tn_op_call *call) {
    struct stack stack = arg_stack(call);
    struct stack_results results = run_portably(&stack);
    tn_set_result(call, 0, results.output);
    tn_set_result(call, 1, results.hy);
    tn_set_result(call, 2, stack.cx ? results.cy : tn_empty_result(call, 2));
    tn_set_result(call, 3, tn_empty(TN_DIMS(0), TN_UINT8, tn_call_device(call)));
}

/* Adds a stand-in for the tensor to `variables`. Its gradient counts only what follows, even if one argument was
   computed from another. If `recorded`, it keeps the tensor's history. */
static tn_tensor *add_variable(tn_list *variables, tn_tensor *tensor, bool recorded) {
    if (!tensor)
        return NULL;
    if (wrapped_needs_derivative(tensor_use(tensor, "vendor_rnn_backward"), false))
        tn_error_set(TN_ERROR_AUTOGRAD, "vendor_rnn_backward has no derivative in forward mode");
    tn_tensor *variable = recorded && tn_requires_grad(tensor) ? tn_view_as(tensor, tensor) : tn_detach(tensor);
    if (variable && !tn_requires_grad(variable))
        tn_requires_grad_(variable, true);
    tn_list_append(variables, variable);
    return variable;
}

/* Runs the layers again, and gives the gradients of the input, the states and then each parameter. */
static tn_list *differentiate_portably(tn_op_call *call) {
    struct stack stack = arg_stack(call);
    tn_backward_options options = tn_backward_defaults();
    options.create_graph = stack_is_recorded(&stack);
    for (int arg = GRAD_OUTPUT; arg <= GRAD_CY; arg++)
        options.create_graph |=
            tn_is_grad_enabled() && !arg_is_none(call, arg) && tn_requires_grad(tn_arg_tensor(call, arg));
    tn_scope scope = tn_scope_begin();
    tn_set_inference_mode(false);
    tn_set_grad_enabled(true);
    tn_list *variables = tn_list_new(), *params = stack.params;
    stack.input = add_variable(variables, stack.input, options.create_graph);
    stack.hx = add_variable(variables, stack.hx, options.create_graph);
    stack.cx = add_variable(variables, stack.cx, options.create_graph);
    stack.params = tn_list_new();
    for (int64_t i = 0; i < tn_list_size(params); i++)
        tn_list_append(stack.params, add_variable(variables, tn_list_get(params, i), options.create_graph));

    struct stack_results results = tn_error() ? (struct stack_results){0} : run_portably(&stack);
    tn_tensor *outputs[] = {results.output, results.hy, results.cy};
    tn_list *roots = tn_list_new(), *seeds = tn_list_new();
    for (int i = 0; i < 3; i++) {
        if (outputs[i] && !arg_is_none(call, GRAD_OUTPUT + i)) {
            tn_list_append(roots, outputs[i]);
            tn_list_append(seeds, tn_arg_tensor(call, GRAD_OUTPUT + i));
        }
    }
    return tn_scope_end_with(scope, tn_autograd_grad(roots, variables, seeds, &options));
}

static void backward_compose(tn_op_call *call) {
    tn_list *grads = differentiate_portably(call), *flat = tn_list_new();
    if (!grads)
        return;
    int before_params = arg_is_none(call, CX) ? 2 : 3;
    for (int i = 0; i < 3; i++)
        tn_set_result(call, i, i < before_params ? tn_contiguous(tn_list_get(grads, i)) : tn_empty_result(call, i));
    for (int64_t i = before_params; i < tn_list_size(grads); i++)
        tn_list_append(flat, tn_ravel(tn_list_get(grads, i)));
    tn_set_result(call, 3, tn_arg_int(call, FOR_PARAMS) ? tn_cat(flat, 0) : tn_empty_result(call, 3));
}

/* ---- The ops ---- */

static struct stack saved_stack(tn_backward_step *step) {
    tn_list *params = tn_list_new();
    for (int64_t i = 0; i < tn_saved_item_count(step, PARAMS); i++)
        tn_list_append(params, tn_saved_item(step, PARAMS, i));
    return (struct stack){
        .cell = saved_choice(step, CELL, cell_names),
        .has_biases = tn_saved_int(step, HAS_BIASES),
        .layers = tn_saved_int(step, LAYERS),
        .directions = 1 + tn_saved_int(step, BIDIRECTIONAL),
        .input = tn_saved_arg(step, INPUT),
        .batch_sizes = tn_saved_arg(step, BATCH_SIZES),
        .hx = tn_saved_arg(step, HX),
        .cx = tn_saved_arg(step, CX),
        .params = params,
    };
}

static void forward_derivative(tn_backward_step *step) {
    struct stack stack = saved_stack(step);
    int64_t count = tn_saved_item_count(step, PARAMS);
    bool for_params = false;
    for (int64_t i = 0; i < count; i++)
        for_params |= tn_item_needs_grad(step, PARAMS, i);
    tn_tensor *output = tn_saved_result(step, 0), *grad = tn_result_grad(step, 0), *input, *hx, *cx, *flat;
    call_for_tensors(&vendor_rnn_backward_op,
                     TN_ARGS(STACK_VALUES(&stack, tn_saved_int(step, TF32)), TENSOR(output),
                             TENSOR(tn_saved_result(step, 3)), TENSOR(grad ? grad : tn_zeros_like(output)),
                             TENSOR(tn_result_grad(step, 1)), TENSOR(tn_result_grad(step, 2)), BOOL(for_params)),
                     (tn_tensor * *const[]){&input, &hx, &cx, &flat}, 4);
    tn_set_arg_grad(step, INPUT, input);
    tn_set_arg_grad(step, HX, hx);
    tn_set_arg_grad(step, CX, cx);
    for (int64_t i = 0, start = 0; i < count && for_params; i++) {
        const tn_array *param = tn_saved_item_array(step, PARAMS, i);
        tn_set_item_grad(step, PARAMS, i, tn_view(tn_narrow(flat, 0, start, param->numel), tn_array_shape(param)));
        start += param->numel;
    }
}

#define READS                                                                                                          \
    (TN_SAVE_ARG(INPUT) | TN_SAVE_ARG(BATCH_SIZES) | TN_SAVE_ARG(HX) | TN_SAVE_ARG(CX) | TN_SAVE_ARG(PARAMS) |         \
     TN_SAVE_RESULT(0) | TN_SAVE_RESULT(3))

const tn_op vendor_rnn_reserve_op = {
    SCHEMA("_vendor_rnn_reserve(" STACK ", Tensor(cpu!) bytes) -> ()"),
    .tags = TN_OP_NO_GRADIENT,
    .shape = reserve_shape,
    .compose = reserve_compose,
};

const tn_op vendor_rnn_op = {
    SCHEMA("_vendor_rnn(" STACK ", int reserve_bytes) -> (Tensor output, Tensor hy, Tensor cy, Tensor reserve)"),
    .shape = forward_shape,
    .compose = forward_compose,
    .derivative = forward_derivative,
    .saves = {[INPUT] = READS, [HX] = READS, [CX] = READS, [PARAMS] = READS},
};

const tn_op vendor_rnn_backward_op = {
    SCHEMA(
        "_vendor_rnn_backward(" STACK ", Tensor output, Tensor reserve, Tensor grad_output, Tensor? grad_hy, "
        "Tensor? grad_cy, bool for_params) -> (Tensor grad_input, Tensor grad_hx, Tensor grad_cx, Tensor grad_params)"),
    .shape = backward_shape,
    .compose = backward_compose,
    .batch = batch_by_loop,
};

struct stack_results run_fastest(const struct stack *stack) {
    /* A transform cannot follow the reserve, nor the tape that stands in for the vendor's backward pass. */
    if (tn_tensor_device(stack->input).type != TN_DEVICE_CUDA || tn_dtype_is_complex(tn_tensor_dtype(stack->input)) ||
        context_get()->transform)
        return run_portably(stack);
    /* The setting is an argument, so that the backward pass reads the reserve under the plan that wrote it. */
    bool tf32 = tn_get_setting(TN_SETTING_CONV_TF32) != 0;
    int64_t bytes = 0;
    if (stack_is_recorded(stack)) {
        tn_tensor *answer = tn_empty(TN_NO_DIMS, TN_INT64, tn_cpu());
        tn_call(&vendor_rnn_reserve_op, TN_ARGS(STACK_VALUES(stack, tf32), TENSOR(answer)), NULL, 0);
        bytes = tn_item_int(answer);
        if (bytes <= 0)
            return run_portably(stack);
    }
    struct stack_results results;
    call_for_tensors(&vendor_rnn_op, TN_ARGS(STACK_VALUES(stack, tf32), INT(bytes)),
                     (tn_tensor * *const[]){&results.output, &results.hy, &results.cy}, 3);
    results.cy = stack->cx ? results.cy : NULL;
    return results;
}
