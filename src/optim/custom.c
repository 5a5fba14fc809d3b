/* A user's own optimizer, as a method whose options are an array of doubles. */
#include "core/error.h"
#include "core/heap.h"
#include "core/options.h"
#include "optim/step.h"

#include <string.h>

#define CALLER "optimizer_new"

enum { MOST_OPTIONS = 256, LONGEST_NAME = 255 };

struct custom {
    struct method method;
    tn_optimizer_rule rule; /* only its callbacks stay valid */
    void *data;
    tn_destructor destroy;

    /* What the method points to. */
    char *name;
    struct option *options;
    double *defaults;
};

/* ---- The callbacks ---- */

static void make_state(tn_list *state, const struct state_request *request) {
    const struct custom *custom = request->optimizer->data;
    tn_list *made = tn_list_new();
    if (made && custom->rule.make_state)
        custom->rule.make_state(made, request->parameter, custom->data);
    for (int64_t i = 0; !pending_error() && i < tn_list_size(made); i++) {
        const char *name = tn_list_name(made, i);
        tn_tensor *tensor = tn_list_get(made, i);
        if (!name || !tensor || tn_list_index(made, name) != i)
            tn_error_set(TN_ERROR_ARGUMENT, "%s: item %lld of the state must be a tensor with a name of its own",
                         custom->name, (long long)i);
        /* A copy shares no memory with the parameter or another item. */
        tn_list_append_named(state, name, tn_clone(tensor));
    }
}

/* What the callback worked on is either the original, or takes its place. */
static void keep(struct step *step, tn_tensor *original, tn_tensor *worked_on) {
    if (worked_on && tn_dims_equal(tn_shape(worked_on), tn_shape(original))) {
        if (tn_tensor_id(worked_on) != tn_tensor_id(original))
            step_assign(step, original, step->skip ? worked_on : tn_clone(worked_on));
        return;
    }
    tn_error_set(TN_ERROR_SHAPE, "%s: `update` changed the shapes in the state", step->optimizer->method->name);
}

static void take_turn(struct step *step, const struct turn *turn, tn_list *options) {
    const struct custom *custom = step->optimizer->data;
    tn_parameter_update update = {.optimizer = handle_share(step->optimizer),
                                  .group = turn->group,
                                  .index = turn->index,
                                  .parameter = step->skip ? tn_clone(turn->parameter) : turn->parameter,
                                  .grad = turn->grad,
                                  .state = step->skip ? tn_list_clone(turn->state) : tn_list_copy(turn->state),
                                  .options = tn_list_copy(options)};
    tn_scope scope = tn_scope_begin();
    if (!pending_error())
        custom->rule.update(&update, custom->data);
    tn_scope_end(scope);
    if (!pending_error() && tn_list_size(update.state) != tn_list_size(turn->state))
        tn_error_set(TN_ERROR_ARGUMENT, "%s: `update` changed the number of items in the state", custom->name);
    for (int64_t i = 0; !pending_error() && i < tn_list_size(turn->state); i++)
        keep(step, tn_list_get(turn->state, i), tn_list_get(update.state, i));
    if (!pending_error())
        keep(step, turn->parameter, update.parameter);
}

static void update(struct step *step) {
    step_take_turns(step, take_turn);
}

/* ---- Making one ---- */

static void custom_destroy(void *data) {
    struct custom *custom = data;
    destroy_data(custom->data, custom->destroy);
    for (int64_t i = 0; i < custom->method.options.count; i++)
        free((char *)custom->options[i].name);
    free(custom->options);
    free(custom->defaults);
    free(custom->name);
    free(custom);
}

static char *copy_name(const char *name) {
    if (strlen(name) > LONGEST_NAME)
        tn_error_set(TN_ERROR_ARGUMENT, CALLER ": the name \"%.20s...\" is longer than %d bytes", name, LONGEST_NAME);
    return heap_string(name);
}

static void add_option(struct custom *custom, const tn_optimizer_option *option) {
    struct option_table *table = &custom->method.options;
    if (!require_pointer(option->name, CALLER, "options[].name"))
        return;
    if (option_index(table, option->name) >= 0 || strcmp(option->name, INITIAL_LR) == 0 ||
        strcmp(option->name, PARAMETER_COUNT) == 0)
        tn_error_set(TN_ERROR_ARGUMENT, CALLER ": the name \"%s\" of an option is taken", option->name);
    char *name = copy_name(option->name);
    if (!name)
        return;
    const struct range *range = strcmp(name, "lr") == 0 ? &not_negative : &not_nan;
    custom->options[table->count] = (struct option){name, table->size, OPTION_DOUBLE, range};
    custom->defaults[table->count++] = option->value;
    table->size += sizeof(double);
}

static void read_rule(struct custom *custom, const tn_optimizer_rule *given) {
    const tn_optimizer_rule *rule = &custom->rule;
    if (!require_pointer(given, CALLER, "rule") || !options_read(&custom->rule, sizeof *rule, given, CALLER) ||
        !require_pointer(rule->name, CALLER, "name") || !require_pointer(rule->options, CALLER, "options"))
        return;
    if (!rule->update)
        tn_error_set(TN_ERROR_ARGUMENT, CALLER ": `update` is NULL");
    if (rule->option_count < 1 || rule->option_count > MOST_OPTIONS)
        tn_error_set(TN_ERROR_ARGUMENT, CALLER ": `option_count` must be from 1 to %d, but is %lld", MOST_OPTIONS,
                     (long long)rule->option_count);
    if (pending_error())
        return;
    custom->name = copy_name(rule->name);
    if (strcmp(rule->name, "state") == 0 || strchr(rule->name, '.'))
        tn_error_set(TN_ERROR_ARGUMENT, CALLER ": `name` cannot be \"state\", or hold a dot");
    custom->options = heap_zeroed((size_t)rule->option_count, sizeof *custom->options);
    custom->defaults = heap_zeroed((size_t)rule->option_count, sizeof *custom->defaults);
    if (!custom->name || !custom->options || !custom->defaults)
        return;
    custom->method = (struct method){.name = custom->name,
                                     .options = {.at = custom->options, .defaults = custom->defaults},
                                     .any_integers = true,
                                     .make_state = make_state,
                                     .update = update};
    for (int64_t i = 0; i < rule->option_count && !pending_error(); i++)
        add_option(custom, &rule->options[i]);
    if (option_index(&custom->method.options, "lr") < 0)
        tn_error_set(TN_ERROR_ARGUMENT, CALLER ": none of the options is named \"lr\"");
}

tn_optimizer *tn_optimizer_new(const tn_optimizer_rule *rule, tn_list *parameters, void *data, tn_destructor destroy) {
    struct custom *custom = pending_error() ? NULL : heap_zeroed(1, sizeof *custom);
    if (!custom) {
        destroy_data(data, destroy);
        return NULL;
    }
    custom->data = data;
    custom->destroy = destroy;
    read_rule(custom, rule);
    return optimizer_new_with(&custom->method, parameters, NULL, custom, custom_destroy);
}
