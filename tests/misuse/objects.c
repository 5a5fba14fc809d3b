/* Specimens of the other handles of libtensor, and how each is put to work. Most are the result of a function. */
#include "misuse/misuse.h"

static tn_tensor *matrix(void) {
    return object_for(&type_tn_tensor_p, "f[2,2]");
}

/* ---- Modules ---- */

static void *find_module(const char *specimen) {
    if (is(specimen, "other"))
        return tn_nn_linear(2, 2, true);
    tn_module *linear = object_for(&type_tn_module_p, "tn_nn_linear");
    if (is(specimen, "parent")) {
        tn_module_register_buffer(linear, "buffer", matrix());
        tn_module_append(linear, tn_nn_relu());
    } else if (is(specimen, "parametrized")) {
        tn_parametrize_spectral_norm(linear, "weight", NULL);
    } else if (is(specimen, "observer") || is(specimen, "calibrated")) {
        tn_module *observer =
            is(specimen, "observer") ? tn_nn_observer(NULL) : tn_module_prepare_static(linear, TN_LIST(matrix()), NULL);
        tn_forward(observer, matrix());
        return observer;
    }
#if HAS_DISTRIBUTED
    if (is(specimen, "sharded"))
        tn_fully_shard(linear, object_for(&type_tn_process_group_p, "tn_init_process_group"), NULL);
#endif
#if HAS_RPC
    if (is(specimen, "remote_loss"))
        return tn_remote_module(object_for(&type_tn_rref_p, "to_loss"));
#endif
    return linear;
}

static void use_module(void *module) {
    char text[64];
    tn_module_format(module, text, sizeof text);
    for (tn_dims shape = {2, {2, 2, 2, 2, 2}}; shape.count <= 5; shape.count++) {
        tn_error_clear();
        if (tn_forward(module, tn_ones(shape, TN_FLOAT32, tn_cpu())))
            break;
    }
}

const struct type type_tn_module_p = {.form = FORM_HANDLE,
                                      .size = sizeof(void *),
                                      .good = "tn_nn_linear",
                                      .odd = "NULL|tn_nn_relu|tn_nn_module_list",
                                      .bad = BAD_HANDLES,
                                      .find = find_module,
                                      .use = use_module};

/* ---- Training ---- */

/* It has two groups, since an array with a value for each group has two items. */
static void *find_optimizer(const char *specimen) {
    tn_module *model = object_for(&type_tn_module_p, is(specimen, "of_shards") ? "sharded" : "tn_nn_linear");
    tn_optimizer *optimizer = tn_adam(TN_LIST(tn_module_get_parameter(model, "weight")), NULL);
    tn_optimizer_add_group(optimizer, TN_LIST(tn_module_get_parameter(model, "bias")));
    tn_backward(tn_sum(tn_forward(model, matrix())));
    if (is(specimen, "unscaled"))
        tn_scaler_unscale_(object_for(&type_tn_scaler_p, "scaling"), optimizer);
#if HAS_DISTRIBUTED
    if (is(specimen, "zero"))
        tn_zero_shard_optimizer(optimizer, object_for(&type_tn_process_group_p, "tn_init_process_group"));
#endif
    return optimizer;
}

static tn_tensor *loss_of_first_parameter(void *optimizer) {
    tn_tensor *loss = tn_sum(tn_square(tn_list_get(tn_optimizer_parameters(optimizer), 0)));
    tn_optimizer_zero_grad(optimizer);
    tn_backward(loss);
    return loss;
}

static void use_optimizer(void *optimizer) {
    for (int step = 0; step < 2; step++)
        tn_optimizer_step_with(optimizer, loss_of_first_parameter, optimizer);
}

static void *answer_with_optimizer(void *like, const void *parameters) {
    (void)like;
    return tn_sgd(*(tn_list *const *)parameters, NULL);
}

const struct type type_tn_optimizer_p = {HANDLE("adam"), .find = find_optimizer, .use = use_optimizer,
                                         .answer = answer_with_optimizer};

static void use_scheduler(void *scheduler) {
    for (int step = 0; step < 4; step++) {
        tn_scheduler_step(scheduler);
        tn_error_clear();
        tn_scheduler_step_metric(scheduler, step);
        tn_error_clear();
    }
    tn_scheduler_load_state_dict(scheduler, tn_scheduler_state_dict(scheduler));
}

const struct type type_tn_scheduler_p = {HANDLE("tn_step_lr"), .use = use_scheduler};

static void *find_scaler(const char *specimen) {
    tn_scaler *scaler = tn_grad_scaler(tn_cpu(), NULL);
    tn_scaler_scale(scaler, matrix());
    if (is(specimen, "stepped"))
        tn_scaler_step(scaler, object_for(&type_tn_optimizer_p, "adam"));
    return scaler;
}

static void use_scaler(void *scaler) {
    tn_scaler_scale(scaler, matrix());
    tn_scaler_step(scaler, object_for(&type_tn_optimizer_p, "adam"));
    tn_scaler_update(scaler);
}

const struct type type_tn_scaler_p = {HANDLE("scaling"), .find = find_scaler, .use = use_scaler};

static void use_average(void *average) {
    for (int step = 0; step < 2; step++)
        tn_average_update_parameters(average, object_for(&type_tn_module_p, "tn_nn_linear"));
}

const struct type type_tn_average_p = {HANDLE("tn_ema_model"), .use = use_average};

static void *find_backward_pass(const char *specimen) {
    tn_backward_pass *pass = tn_backward_pass_new(NULL);
    tn_backward_pass_add_output(pass, object_for(&type_tn_tensor_p, "h[2,2]"));
    (void)specimen;
    return pass;
}

const struct type type_tn_backward_pass_p = {HANDLE("with_output"), .find = find_backward_pass};
const struct type type_tn_grad_table_p = {HANDLE("tn_grad_table_new")};
const struct type type_tn_hook_p = {HANDLE("tn_module_register_forward_hook")};

/* ---- Data ---- */

static void use_dataset(void *dataset) {
    tn_dataset_get(dataset, -1);
}

static void use_sampler(void *sampler) {
    tn_sampler_indices(sampler, 0);
}

static void use_loader(void *loader) {
    tn_loader_batch_count(loader);
    for (int batch = 0; batch < 4; batch++)
        tn_loader_next(loader);
}

static void *find_metadata(const char *specimen) {
    tn_metadata *metadata = tn_metadata_new();
    tn_metadata_set(metadata, "text", specimen);
    return metadata;
}

const struct type type_tn_dataset_p = {HANDLE("tn_tensor_dataset"), .use = use_dataset};
const struct type type_tn_sampler_p = {HANDLE("tn_sequential_sampler"), .use = use_sampler};
const struct type type_tn_loader_p = {HANDLE("tn_loader_new"), .use = use_loader};
const struct type type_tn_metadata_p = {HANDLE("one_entry"), .find = find_metadata};

/* ---- Functions, programs and distributions ---- */

static tn_list *sum_of_squares(tn_list *inputs, void *data) {
    (void)data;
    tn_tensor *first = tn_list_get(inputs, 0);
    return first ? TN_LIST(tn_sum(tn_square(first))) : inputs;
}

static void *find_func(const char *specimen) {
    (void)specimen;
    return tn_func_new(sum_of_squares, NULL, NULL);
}

static void use_func(void *func) {
    tn_func_call(func, TN_LIST(matrix(), matrix()));
}

const struct type type_tn_func_p = {HANDLE("sum_of_squares"), .find = find_func, .use = use_func};

/* "relu" has the input 1, the call 2 that gives its output, and the unused call 3. */
static void *find_program(const char *specimen) {
    if (is(specimen, "linear"))
        return tn_program_capture_module(tn_nn_linear(2, 2, true), TN_LIST(matrix()));
    tn_program *program = tn_program_new();
    tn_input_spec spec = {.size = sizeof spec, .shape = TN_DIMS(2, 2), .dtype = TN_FLOAT32};
    tn_variable input = tn_program_add_input(program, "input", &spec);
    tn_operand operand = tn_operand_variable(&input);
    tn_program_add_output(program, "output", tn_program_add_call(program, tn_op_find("relu"), &operand, 1, NULL));
    if (is(specimen, "relu"))
        tn_program_add_call(program, tn_op_find("tanh"), &operand, 1, NULL);
    return program;
}

static void use_program(void *program) {
    tn_program_fprint(object_for(&type_FILE_p, "@printed"), program);
    tn_program_run(program, tn_program_example_inputs(program));
}

static void *find_runner(const char *specimen) {
    tn_runner *runner = tn_runner_new(object_for(&type_tn_program_p, "linear"), NULL);
    tn_runner_run(runner, TN_LIST(matrix()));
    (void)specimen;
    return runner;
}

static void use_runner(void *runner) {
    for (int run = 0; run < 2; run++)
        tn_runner_run(runner, TN_LIST(matrix()));
}

const struct type type_tn_program_p = {HANDLE("linear"), .find = find_program, .use = use_program};
const struct type type_tn_node_p = {ADDRESS("tn_program_last")};
const struct type type_tn_runner_p = {HANDLE("planned"), .find = find_runner, .use = use_runner};

static void use_distribution(void *distribution) {
    tn_distribution_log_prob(distribution, tn_distribution_sample(distribution, TN_NO_DIMS, NULL));
}

static void use_bijector(void *bijector) {
    tn_bijector_log_abs_det_jacobian(bijector, matrix());
}

const struct type type_tn_distribution_p = {HANDLE("tn_normal_distribution"), .use = use_distribution};
const struct type type_tn_bijector_p = {HANDLE("tn_exp_bijector"), .use = use_bijector};

/* ---- The core ---- */

static void *find_profiler(const char *specimen) {
    tn_profiler *profiler = tn_profiler_start(NULL);
    tn_relu(matrix());
    tn_profiler_stop(profiler);
    (void)specimen;
    return profiler;
}

static void use_profiler(void *profiler) {
    tn_relu(matrix());
    tn_profiler_stop(profiler);
}

const struct type type_tn_profiler_p = {HANDLE("stopped"), .find = find_profiler, .use = use_profiler};

static void *find_event(const char *specimen) {
    tn_event *event = tn_event_new(tn_cpu(), true);
    tn_event_record(event, NULL);
    (void)specimen;
    return event;
}

static void use_generator(void *generator) {
    tn_uniform_(matrix(), 0, 1, generator);
}

const struct type type_tn_event_p = {HANDLE("recorded"), .find = find_event};
const struct type type_tn_stream_p = {HANDLE("tn_stream_new")};
const struct type type_tn_generator_p = {HANDLE("tn_generator_new"), .use = use_generator};
const struct type type_tn_context_p = {HANDLE("tn_context_new")};
const struct type type_tn_cuda_graph_p = {HANDLE("NULL")};

static void *find_object_type(const char *specimen) {
    static const tn_object_type whole = {sizeof whole, "a specimen", NULL};
    static const tn_object_type without_size = {0, "a specimen", NULL}, without_name = {sizeof whole, NULL, NULL};
    return (void *)(is(specimen, "whole") ? &whole : is(specimen, "size:0") ? &without_size : &without_name);
}

const struct type type_tn_object_type_p = {.form = FORM_ADDRESS,
                                           .size = sizeof(void *),
                                           .good = "whole",
                                           .odd = "NULL|size:0|name:NULL",
                                           .find = find_object_type};
const struct type type_any_handle = {
    .form = FORM_HANDLE, .size = sizeof(void *), .good = "tn_list_new", .odd = "NULL|wrong|foreign", .bad = "stale"};
