/* Stages: the callbacks inside which a function is called, if it takes an address that lasts only for one. */
#include "misuse/misuse.h"

#include <stdlib.h>

/* The ops have an argument of each type, so that every function which reads one finds an index that suits it. */
#define ARGUMENTS "(Tensor self, Tensor[] list, int dim, int[] dims, float x, float[] xs, str s, Device device)"

enum { INTERCEPTOR_LEVEL = 41 };

static struct {
    char name[SPECIMEN_ROOM];
    void (*body)(void *data);
    void *data;
    void *address;
} stage;

static void reach(const char *name, const void *address) {
    void (*body)(void *data) = stage.body;
    if (!body || !is(stage.name, name))
        return;
    stage.body = NULL;
    stage.address = (void *)address;
    body(stage.data);
}

static void *find_address(const char *specimen) {
    (void)specimen;
    return stage.address;
}

const struct type type_tn_op_call_p = {ADDRESS("given"), .find = find_address, .stage = "shape"};
const struct type type_tn_kernel_call_p = {ADDRESS("given"), .find = find_address, .stage = "kernel"};
const struct type type_tn_backward_step_p = {ADDRESS("given"), .find = find_address, .stage = "derivative"};
const struct type type_tn_function_context_p = {ADDRESS("given"), .find = find_address, .stage = "forward"};
const struct type type_tn_grad_bucket_p = {ADDRESS("given"), .find = find_address, .stage = "bucket"};

/* ---- Ops. Each callback does its job before it reaches the stage, so what the function changes there counts. ---- */

static void shape(tn_op_call *call) {
    tn_define_result_like(call, 0, TN_FLOAT32, 0);
    reach("shape", call);
}

static void view_shape(tn_op_call *call) {
    tn_define_view(call, TN_DIMS(4), TN_DIMS(1), 0);
    reach("view", call);
}

static void compose(tn_op_call *call) {
    tn_set_result(call, 0, tn_clone(tn_arg_tensor(call, 0)));
    reach("compose", call);
}

static void compose_list(tn_op_call *call) {
    tn_set_list_result(call, tn_list_clone(tn_arg_list(call, 1)));
    reach("list", call);
}

static tn_kernel_result kernel(const tn_kernel_call *call) {
    reach("kernel", call);
    return tn_error() ? TN_KERNEL_FAILED : TN_KERNEL_DECLINED;
}

static void derivative(tn_backward_step *step) {
    tn_set_arg_grad(step, 0, NULL);
    tn_set_item_grad(step, 1, 0, NULL);
    reach("derivative", step);
}

static void intercept(tn_op_call *call, void *data) {
    (void)data;
    if (stage.body)
        reach("interceptor", call);
    else
        tn_call_next(call);
}

static const tn_op ops[] = {
    {.size = sizeof(tn_op),
     .schema = "stage" ARGUMENTS " -> Tensor",
     .tags = TN_OP_RANDOM,
     .shape = shape,
     .compose = compose,
     .derivative = derivative,
     .saves = {TN_SAVE_ARG(0) | TN_SAVE_ARG(1) | TN_SAVE_RESULT(0)}},
    {.size = sizeof(tn_op), .schema = "stage.view" ARGUMENTS " -> Tensor", .tags = TN_OP_VIEW, .shape = view_shape},
    {.size = sizeof(tn_op), .schema = "stage.list" ARGUMENTS " -> Tensor[]", .compose = compose_list},
    {.size = sizeof(tn_op), .schema = "uncalled(Tensor self) -> Tensor", .shape = shape}};

void register_stages(void) {
    for (int i = 0; i < COUNT_OF(ops); i++)
        tn_register_op(&ops[i]);
    tn_register_kernel("stage", TN_DEVICE_CPU, kernel, NULL);
}

static void run_op(void) {
    bool differentiates = is(stage.name, "derivative");
    tn_tensor *input = object_for(&type_tn_tensor_p, differentiates ? "g[2,2]" : "f[2,2]");
    tn_value args[] = {
        tn_value_tensor(input), tn_value_list(TN_LIST(input)),  tn_value_int(0),         tn_value_dims(&TN_DIMS(2)),
        tn_value_float(1),      tn_value_floats(&TN_FLOATS(1)), tn_value_string("text"), tn_value_device(tn_cpu())};
    if (is(stage.name, "interceptor"))
        tn_register_interceptor(INTERCEPTOR_LEVEL, true, intercept, NULL, NULL);
    tn_value result;
    tn_call(&ops[is(stage.name, "view") ? 1 : is(stage.name, "list") ? 2 : 0], args, COUNT_OF(args), &result, 1);
    tn_tensor *sum = result.kind == TN_VALUE_TENSOR ? tn_sum(result.as.tensor) : NULL;
    if (differentiates)
        tn_backward(sum);
}

/* An op's name; or a new descriptor, which may be flawed. */
static void *find_op(const char *specimen) {
    static struct {
        tn_op op;
        char schema[48];
    } descriptors[32];
    static int count;
    if (!strchr(specimen, ':'))
        return (void *)tn_op_find(specimen);
    enum { LAST = COUNT_OF(descriptors) - 1 };
    /* One that may be registered lasts for good, and the last serves the functions that only look. */
    int i = is(specimen, "new:") && count < LAST ? count++ : LAST;
    snprintf(descriptors[i].schema, sizeof descriptors[i].schema, "new%d(Tensor self) -> Tensor", i);
    descriptors[i].op = (tn_op){.size = is(specimen, "size:0") ? 0 : sizeof(tn_op),
                                .schema = is(specimen, "schema:NULL") ? NULL : descriptors[i].schema,
                                .compose = is(specimen, "compose:NULL") ? NULL : compose};
    return &descriptors[i].op;
}

const struct type type_tn_op_p = {.form = FORM_ADDRESS,
                                  .size = sizeof(void *),
                                  .good = "add.Tensor",
                                  .odd = "NULL|size:0|schema:NULL|compose:NULL",
                                  .find = find_op};

/* ---- Custom functions ---- */

static tn_list *forward(tn_function_context *context, tn_list *inputs, void *data) {
    (void)data;
    tn_save_for_backward(context, inputs);
    reach("forward", context);
    return inputs;
}

static tn_list *backward(tn_function_context *context, tn_list *grads, void *data) {
    (void)data;
    reach("backward", context);
    return grads;
}

static void run_function(void) {
    static const tn_function function = {sizeof function, "stage", forward, backward};
    tn_list *outputs = tn_function_apply(&function, TN_LIST(object_for(&type_tn_tensor_p, "tn_clone")), NULL, NULL);
    tn_backward(tn_sum(tn_list_get(outputs, 0)));
}

/* ---- A profiler that is recording ---- */

static void run_profiler(void) {
    tn_profiler *profiler = tn_profiler_start(NULL);
    reach("profiler", NULL);
    tn_profiler_stop(profiler);
    tn_profiler_fprint(object_for(&type_FILE_p, "@printed"), profiler, NULL);
    tn_profiler_export_chrome_trace(profiler, object_for(&type_const_char_p, "@trace"));
}

/* ---- Buckets of gradients ---- */

#if HAS_DISTRIBUTED
static void hook(tn_grad_bucket *bucket, void *data) {
    (void)data;
    reach("bucket", bucket);
}

static void run_ddp(void) {
    tn_module *ddp = object_for(&type_tn_module_p, "tn_ddp");
    tn_ddp_register_comm_hook(ddp, hook, NULL, NULL);
    tn_backward(tn_sum(tn_forward(ddp, object_for(&type_tn_tensor_p, "f[2,2]"))));
}
#endif

void run_in_stage(const char *name, void (*body)(void *data), void *data) {
    next_specimen(name, stage.name);
    stage.body = body;
    stage.data = data;
    if (is(stage.name, "forward") || is(stage.name, "backward"))
        run_function();
    else if (is(stage.name, "profiler"))
        run_profiler();
#if HAS_DISTRIBUTED
    else if (is(stage.name, "bucket"))
        run_ddp();
#endif
    else
        run_op();
    if (stage.body)
        abort();
}
