/* Makes one call with fresh arguments, judges what it did, and puts the process back as it was. */
#include "misuse/misuse.h"

#include <ctype.h>
#include <stdlib.h>
#include <unistd.h>

enum { MEMORY_LIMIT = 16 << 20, OVERSIZE = 200 << 20, LARGEST_RESULT = 512 };

static const char earlier_error[] = "an earlier error";

/* ---- The process ---- */

static struct {
    int64_t handles, bytes;
    off_t output;
} seen;

/* Undoes what a call has set for the whole process, where that bears on later calls. */
static void reset_process(const char *function) {
    static const char *engine;
    engine = engine ? engine : tn_get_quantized_engine();
    tn_error_clear();
    if (strstr(function, "_set_")) {
        tn_set_error_handler(NULL, NULL, NULL);
        tn_set_warning_handler(NULL, NULL, NULL);
        tn_memory_set_limit(tn_cpu(), MEMORY_LIMIT);
        tn_memory_set_oversize(tn_cpu(), OVERSIZE);
        tn_set_num_threads(1);
        tn_set_quantized_engine(engine);
        tn_set_distribution_validation_enabled(true);
    }
    for (int level = 1; level < TN_INTERCEPTOR_LEVELS && (strstr(function, "interceptor") || strstr(function, "next"));
         level++) {
        if (level % 4)
            tn_unregister_interceptor(level);
        tn_error_clear();
    }
}

/* Without these, nothing but an argument can name a place to meet or to listen. */
static void clear_environment(void) {
    static const char *const names[] = {"MASTER_ADDR",        "MASTER_PORT",   "RANK",
                                        "WORLD_SIZE",         "TN_RPC_SECRET", "TN_RPC_TRUSTED_NETWORK",
                                        "GLOO_SOCKET_IFNAME", "TN_ON_ERROR",   "TORCHELASTIC_USE_AGENT_STORE"};
    for (int i = 0; i < COUNT_OF(names); i++)
        unsetenv(names[i]);
}

static bool has_written(void) {
    fflush(stdout);
    off_t before = seen.output;
    seen.output = lseek(STDOUT_FILENO, 0, SEEK_END);
    return seen.output != before;
}

const char *find_leak(void) {
    int64_t handles = tn_live_handles(), bytes = tn_memory_allocated(tn_cpu());
    int owed = atomic_exchange(&destructors_owed, 0);
    const char *leak = handles != seen.handles ? "leaks a handle"
                       : bytes != seen.bytes   ? "leaks a tensor's memory"
                       : owed > 0              ? "does not call the destructor"
                       : owed < 0              ? "calls the destructor twice"
                                               : NULL;
    seen.handles = handles;
    seen.bytes = bytes;
    return leak;
}

/* Files for the functions that load one. */
static void save_files(void) {
    tn_list *tensors = object_for(&type_tn_list_p, "weight:f[2,2]");
    tn_save_safetensors(tensors, object_for(&type_const_char_p, "@saved.safetensors"), NULL);
    tn_save_npy(tn_list_get(tensors, 0), object_for(&type_const_char_p, "@saved.npy"));
    tn_program_save(object_for(&type_tn_program_p, "linear"), object_for(&type_const_char_p, "@saved.program"), NULL);
    tn_training_state state = tn_training_state_defaults();
    tn_save_training_state(&state, object_for(&type_const_char_p, "@saved.state"));
}

void attempt_begin_process(void) {
    clear_environment();
    reset_process("tn_set_anything");
    register_stages();
    tn_scope scope = tn_scope_begin();
    save_files();
    if (tn_error()) {
        fprintf(stderr, "%s\n", tn_error());
        abort();
    }
    tn_scope_end(scope);
    forget_arguments();
    find_leak();
    has_written();
}

/* ---- Judging ---- */

/* The name before a message's colon, without any overload; or a function's. Case and underscores are dropped. */
static bool read_name(const char *text, char name[SPECIMEN_ROOM]) {
    int length = 0;
    for (const char *letter = text; (isalnum(*letter) || *letter == '_') && length < SPECIMEN_ROOM - 1; letter++)
        if (*letter != '_')
            name[length++] = (char)tolower(*letter);
    name[length] = '\0';
    return length > 0 && text[strcspn(text, ": ")] == ':';
}

/* A form of a function may go by the plain one's name, and a layer by its type. */
static bool is_own_name(const char *label, const struct plan *plan) {
    char name[SPECIMEN_ROOM];
    read_name(plan->function->name + strlen("tn_"), name);
    return strstr(name, label) || strstr(label, name) || (plan->stage && is(label, "stage"));
}

static const char *judge_result(const struct attempt *attempt, const void *result) {
    const struct function *function = attempt->plan->function;
    if (!function->result || attempt->plan->traits & CHANGES_ERROR)
        return NULL;
    if (function->result == plan_for("tn_error_code")->function->result &&
        *(const tn_status *)result != attempt->error.code)
        return "returns another status than it records";
    if (function->result->form == FORM_HANDLE && attempt->error.code && *(void *const *)result)
        return "fails, and yet returns a handle";
    return NULL;
}

static const char *judge_error(const struct attempt *attempt) {
    const struct plan *plan = attempt->plan;
    const tn_saved_error *error = &attempt->error;
    const struct slot *slot = attempt->change.slot < 0 ? NULL : &plan->slots[attempt->change.slot];
    unsigned traits = plan->traits | (slot ? slot->traits : 0);
    bool must_fail = attempt->must_fail && !(traits & ACCEPTS);
    if (!error->code)
        return must_fail ? "takes a bad argument" : NULL;
    if (must_fail && slot && slot->type->form == FORM_HANDLE && error->code != TN_ERROR_HANDLE)
        return "gives another error than TN_ERROR_HANDLE";
    char label[SPECIMEN_ROOM];
    /* These are not about an argument, and speak of the device or the peer. */
    bool is_about_surroundings =
        error->code == TN_ERROR_MEMORY || error->code == TN_ERROR_TIMEOUT || error->code == TN_ERROR_PEER;
    if (traits & UNNAMED || is_about_surroundings)
        return NULL;
    if (!read_name(error->message, label))
        return "has no name in its error";
    /* Any other error may be found by an op or a function that this one calls, which the message then names. */
    return error->code == TN_ERROR_HANDLE && !is_own_name(label, plan) ? "is not named by its error" : NULL;
}

static const char *judge(const struct attempt *attempt, const void *result) {
    if (attempt->with_error_pending) {
        bool kept = attempt->error.code == TN_ERROR_USER && is(attempt->error.message, earlier_error);
        return kept || attempt->plan->traits & CHANGES_ERROR ? NULL : "changes a pending error";
    }
    const char *fault = judge_result(attempt, result);
    return fault ? fault : judge_error(attempt);
}

/* ---- Calling ---- */

static void use(const struct type *type, const void *value) {
    void *object = type && type->use ? *(void *const *)value : NULL;
    if (object)
        type->use(object);
    tn_error_clear();
}

/* What was made, or else the first argument, which the call may have changed. */
static void use_outcome(const struct attempt *attempt, void *const *arguments, void *result) {
    const struct function *function = attempt->plan->function;
    bool makes = function->result && function->result->form == FORM_HANDLE;
    if (makes || (function->result && function->result->use))
        use(function->result, result);
    else if (attempt->change.slot > 0 && function->parameters->type->form == FORM_HANDLE)
        use(function->parameters->type, arguments[0]);
}

static void call(void *data) {
    struct attempt *attempt = data;
    const struct plan *plan = attempt->plan;
    void *arguments[MOST_PARAMETERS];
    _Alignas(max_align_t) char result[LARGEST_RESULT] = {0};
    make_arguments(plan, attempt->change, arguments);
    if (tn_error()) {
        tn_error_take(&attempt->error);
        attempt->fault = "cannot be given its arguments";
        return;
    }
    if (attempt->with_error_pending)
        tn_error_set(TN_ERROR_USER, "%s", earlier_error);
    plan->function->call(plan->address, arguments, result);
    tn_context_swap(NULL);
    tn_error_take(&attempt->error);
    attempt->succeeded = !attempt->error.code;
    attempt->fault = judge(attempt, result);
    if (attempt->succeeded && plan->traits & KEEPS_DATA)
        destructors_owed = 0;
    if (attempt->succeeded && !plan->stage)
        use_outcome(attempt, arguments, result);
    /* The library goes on from a callback with the error that was left there. */
    tn_error_restore(&attempt->error);
    if (is(plan->function->name, "tn_keep"))
        tn_free(*(void **)result);
}

void attempt_run(struct attempt *attempt) {
    const struct plan *plan = attempt->plan;
    tn_scope scope = tn_scope_begin();
    if (plan->stage)
        run_in_stage(plan->stage, call, attempt);
    else
        call(attempt);
    tn_error_clear();
    tn_scope_end(scope);
    reset_process(plan->function->name);
    forget_arguments();

    const char *leak = worker_is_running() ? NULL : find_leak();
    if (has_written() && !(plan->traits & PRINTS))
        attempt->fault = "prints";
    else if (leak)
        attempt->fault = leak;
}
