/* Prepared models. Each runs a program with marks, which are calls of alias: the results of those pass through an
   observer or a fake quantizer. */
#include "core/heap.h"
#include "graph/batches.h"
#include "graph/nodes.h"
#include "nn/module.h"
#include "quant/normalize.h"
#include "quant/recipe.h"

#include <inttypes.h>

/* Nothing changes it once it is made, so a module's clones share it. */
struct preparation {
    struct object object;
    struct recipe recipe;
    tn_program *plain;     /* kept: what the recipe is for */
    tn_program *marked[2]; /* kept: for eval mode and for training */
    int64_t first_mark;    /* lower ids are the model's own */
};

static void preparation_destroy(struct object *object) {
    struct preparation *preparation = (struct preparation *)object;
    recipe_free(&preparation->recipe);
    tn_free(preparation->plain);
    tn_free(preparation->marked[0]);
    tn_free(preparation->marked[1]);
    free(preparation);
}

/* ---- Marking. A mark's name is that of its observer; one for a weight has none. ---- */

static tn_variable add_mark(struct site site, tn_variable var, int32_t range) {
    char name[16];
    snprintf(name, sizeof name, "%" PRId32, range - 1);
    site.name = range == NO_RANGE ? NULL : name;
    return ADD_CALL(site, "alias", VARIABLE(var));
}

/* Batch norm will be folded into the weight before that is rounded. With a scale for each channel, that changes only
   the scales. With one in all, the weight is rounded as if it were folded. */
static tn_variable mark_folded_weight(struct site site, tn_variable weight, const tn_node *norm) {
    tn_variable gain = arg_var(norm, 1);
    tn_variable factor = ADD_CALL(site, "add.Tensor", norm->args[4], *tn_node_arg(norm, "eps"));
    factor = ADD_CALL(site, "rsqrt", VARIABLE(factor));
    if (gain.node) {
        gain = ADD_CALL(site, "detach", VARIABLE(gain));
        gain = ADD_CALL(site, "abs", VARIABLE(gain));
        gain = ADD_CALL(site, "clamp_min.Tensor", VARIABLE(gain), LITERAL(float, 1e-12));
        factor = ADD_CALL(site, "mul.Tensor", VARIABLE(factor), VARIABLE(gain));
    }
    /* With the outputs last, the factor broadcasts whatever the weight's rank. */
    weight = ADD_CALL(site, "transpose.int", VARIABLE(weight), LITERAL(int, 0), LITERAL(int, -1));
    weight = add_mark(site, ADD_CALL(site, "mul.Tensor", VARIABLE(weight), VARIABLE(factor)), NO_RANGE);
    weight = ADD_CALL(site, "div.Tensor", VARIABLE(weight), VARIABLE(factor));
    return ADD_CALL(site, "transpose.int", VARIABLE(weight), LITERAL(int, 0), LITERAL(int, -1));
}

static bool uses_only_state(tn_program *program, const tn_node *norm) {
    for (int arg = 1; arg <= 4; arg++)
        if (arg_var(norm, arg).node && tn_program_node(program, arg_var(norm, arg).node)->op)
            return false;
    return true;
}

static void mark_step(tn_program *program, const struct recipe *recipe, const struct step *step) {
    const tn_node *first = tn_program_node(program, step->first), *norm = tn_program_node(program, step->norm);
    struct site site = {program, step->first, NULL, false};
    if (step->real_input)
        tn_program_set_arg(program, step->first, 0, VARIABLE(add_mark(site, arg_var(first, 0), step->input_range)));
    if (step->path && recipe->form == FORM_AWARE) {
        tn_variable weight = arg_var(first, weight_arg(step));
        bool folded = norm && !recipe->weights.per_channel && uses_only_state(program, norm);
        weight = folded ? mark_folded_weight(site, weight, norm) : add_mark(site, weight, NO_RANGE);
        tn_program_set_arg(program, step->first, weight_arg(step), VARIABLE(weight));
    }
    if (step->output_range != NO_RANGE && step->kind != STEP_CARRY) {
        site.before = tn_program_node(program, step->last)->next;
        tn_program_replace_uses(program, result_of(step->last),
                                add_mark(site, result_of(step->last), step->output_range));
    }
}

/* ---- Running ---- */

struct pass {
    const struct preparation *preparation;
    tn_module *observers;
};

static void visit_mark(const tn_node *node, tn_list *results, void *data) {
    const struct pass *pass = data;
    if (node->id < pass->preparation->first_mark || !is_call_of(node, "alias"))
        return;
    tn_tensor *value = tn_list_get(results, 0);
    tn_list_set(results, 0,
                node->name ? tn_forward(tn_module_get_submodule(pass->observers, node->name), value)
                           : fake_quantize_weight(value, pass->preparation->recipe.weights));
}

static tn_list *prepared_forward(tn_module *self, tn_list *inputs, void *data) {
    struct pass pass = {data, tn_module_get_submodule(self, "observers")};
    tn_module *model = tn_module_get_submodule(self, "model");
    if (pass.preparation->recipe.form == FORM_STATIC)
        tn_no_grad();
    tn_program *program = pass.preparation->marked[tn_module_is_training(model)];
    return program_run(program_use(program, "forward"), inputs, model, visit_mark, &pass);
}

/* ---- Preparing ---- */

static tn_program *evaluating(tn_program *program, const char *caller) {
    tn_program *copy = tn_program_copy(program);
    return switch_to_evaluation(copy, caller) ? copy : NULL;
}

static bool fill_preparation(struct preparation *preparation, tn_program *given, const struct settings *settings) {
    const char *caller = settings->caller;
    tn_program *program = settings->form == FORM_STATIC ? evaluating(given, caller) : tn_program_copy(given);
    if (!normalize_program(program, caller))
        return false;
    preparation->plain = tn_keep(evaluating(program, caller));
    if (!make_recipe(&preparation->recipe, preparation->plain, settings))
        return false;
    preparation->first_mark = program_get(program, caller)->id_count;
    for (int64_t i = 0; i < preparation->recipe.count && !pending_error(); i++)
        mark_step(program, &preparation->recipe, &preparation->recipe.steps[i]);
    preparation->marked[0] = tn_keep(evaluating(program, caller));
    preparation->marked[1] = tn_keep(program);
    return !pending_error();
}

static tn_module *observer_list(const struct recipe *recipe, const struct settings *settings, tn_device device) {
    tn_module *observers = tn_nn_module_list();
    for (int32_t i = 0; i < recipe->range_count; i++)
        tn_module_append(observers,
                         (recipe->form == FORM_AWARE ? tn_nn_fake_quantize : tn_nn_observer)(&settings->activation));
    /* Backwards, so that the first step to use a range describes it. */
    for (int64_t i = recipe->count - 1; i >= 0 && !pending_error(); i--) {
        const struct step *step = &recipe->steps[i];
        if (step->path && step->input_range != NO_RANGE)
            tn_module_set_description(tn_module_child(observers, step->input_range - 1), "the input of %s", step->path);
    }
    tn_module_to_device(observers, device);
    return observers;
}

/* That of the first weight. */
static tn_device device_of(const struct program *program) {
    FOR_EACH_NODE(node, program) {
        if (node->tensor && node->tensor->array.ndim >= 2)
            return node->tensor->array.device;
    }
    return tn_cpu();
}

static tn_module *prepare(tn_program *program, const struct settings *settings) {
    struct preparation *preparation =
        program_use(program, settings->caller) ? heap_zeroed(1, sizeof *preparation) : NULL;
    if (!preparation)
        return NULL;
    object_init(&preparation->object, KIND_INTERNAL, preparation_destroy);
    tn_module *self = tn_module_new_with_lists("Prepared", prepared_forward, preparation, object_release);
    if (!self || !fill_preparation(preparation, program, settings))
        return NULL;
    tn_module_set_data_copier(self, object_retain);
    tn_module_set_description(self, "%s", settings->form == FORM_AWARE ? "qat" : "static");
    tn_device device = device_of(program_get(program, settings->caller));
    tn_module_add_module(self, "model", tn_program_module(preparation->marked[1]));
    tn_module_add_module(self, "observers", observer_list(&preparation->recipe, settings, device));
    return pending_error() ? NULL : self;
}

static tn_module *prepare_program(tn_program *program, enum form form, const tn_qconfig *qconfig, const char *caller) {
    struct settings settings;
    tn_scope scope = tn_scope_begin();
    tn_no_autocast();
    tn_module *prepared = settings_begin(&settings, form, qconfig, caller) ? prepare(program, &settings) : NULL;
    settings_end(&settings);
    return tn_scope_end_with(scope, prepared);
}

static tn_module *prepare_module(tn_module *module, tn_list *inputs, enum form form, const tn_qconfig *qconfig,
                                 const char *caller) {
    tn_scope scope = tn_scope_begin();
    tn_set_grad_enabled(form == FORM_AWARE);
    tn_no_autocast();
    return tn_scope_end_with(scope,
                             prepare_program(capture_for_any_batch(module, inputs, caller), form, qconfig, caller));
}

tn_module *tn_program_prepare_static(tn_program *program, const tn_qconfig *qconfig) {
    return prepare_program(program, FORM_STATIC, qconfig, "program_prepare_static");
}

tn_module *tn_program_prepare_qat(tn_program *program, const tn_qconfig *qconfig) {
    return prepare_program(program, FORM_AWARE, qconfig, "program_prepare_qat");
}

tn_module *tn_module_prepare_static(tn_module *module, tn_list *inputs, const tn_qconfig *qconfig) {
    return prepare_module(module, inputs, FORM_STATIC, qconfig, "module_prepare_static");
}

tn_module *tn_module_prepare_qat(tn_module *module, tn_list *inputs, const tn_qconfig *qconfig) {
    return prepare_module(module, inputs, FORM_AWARE, qconfig, "module_prepare_qat");
}

/* ---- Converting ---- */

/* The module's tensors differ from the program's in a clone. */
static void take_state(const struct program *program, tn_module *model, const char *caller) {
    FOR_EACH_NODE(node, program) {
        struct tensor *tensor = node->tensor ? tensor_use(state_value(node, model), caller) : NULL;
        if (tensor) {
            object_retain(tensor);
            object_release(node->tensor);
            node->tensor = tensor;
        }
    }
}

tn_program *tn_quantization_convert(tn_module *prepared) {
    const char *caller = "quantization_convert";
    const struct module *module = handle_use(prepared, KIND_MODULE, caller);
    if (module && module->behaviour.list_forward != prepared_forward)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: takes a prepared model, not a %s", caller, module->type);
    if (!module || pending_error())
        return NULL;
    const struct preparation *preparation = module->behaviour.data;
    tn_scope scope = tn_scope_begin();
    tn_no_grad();
    tn_no_autocast();
    tn_module *model = tn_module_get_submodule(prepared, "model");
    tn_program *program = tn_program_copy(preparation->plain);
    /* Further training must not reach the biases of the result. */
    if (program)
        take_state(program_get(program, caller),
                   preparation->recipe.form == FORM_AWARE ? tn_module_clone(model) : model, caller);
    tn_module *observers = tn_module_get_submodule(prepared, "observers");
    return tn_scope_end_with(scope, apply_recipe(program, &preparation->recipe, observers, caller));
}
