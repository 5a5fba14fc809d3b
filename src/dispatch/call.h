/* One call of an op, from its checked arguments to its results. It lives on the caller's stack. */
#ifndef DISPATCH_CALL_H
#define DISPATCH_CALL_H

#include "core/error.h"
#include "core/list.h"
#include "dispatch/registry.h"

struct arg {
    tn_value value; /* with any default filled in */
    union {
        struct tensor *tensor; /* NULL for None, and for a literal number, whose array points into `value` */
        struct list *list;
        struct generator *generator;
    };
    union {
        tn_array array;
        tn_array_list arrays;
        tn_dims dims;
        tn_floats floats;
    };
    /* What tn_require_arg asked for. */
    tn_dtype required_dtype;
    tn_memory_format required_format;
    struct tensor *staged; /* the copy that a kernel gets; set only while `array` has other data than `tensor` */
};

struct tn_op_call {
    const struct op_entry *entry;
    struct context *context;
    int64_t outer_scopes;      /* the scopes that were open before the call's own */
    int64_t outer_list_arrays; /* how much of the reserve for lists was taken before */
    struct device *device;
    tn_dtype dtype;
    int level;         /* the lowest interceptor that has yet to see the call */
    bool must_compose; /* kernels will not do: the devices are mixed, or the tape needs the ops inside */
    bool gives_number;
    bool has_wrapped;  /* some argument or output has a wrapped storage */
    uint32_t lists;    /* a bit for each list argument whose arrays are to be freed */
    uint32_t replaced; /* for each argument whose tensor the call owns, in place of the one in `value` */
    uint32_t required; /* for each argument named in tn_require_arg */
    uint32_t defined;  /* for each result that the shape rule has defined */
    int64_t view_offset;

    bool has_outputs;
    tn_tensor *const *output_handles;
    struct tensor *outputs[TN_MAX_RESULTS];
    struct tensor *results[TN_MAX_RESULTS]; /* owned, as is `list_result` */
    struct list *list_result;

    tn_kernel_arg kernel_args[TN_MAX_ARGS];
    struct arg args[TN_MAX_ARGS];
    struct layout layouts[TN_MAX_RESULTS];
};

/* Opens the call's scope, checks its arguments and finds its device. `outputs` is NULL, or has one for each result.
   Whether or not it succeeds, call_end follows. */
bool call_begin(tn_op_call *call, const struct op_entry *entry, const tn_value *args, int arg_count,
                tn_tensor *const *outputs);
/* Ends the scope. On failure it also drops the results; otherwise they are the caller's to take or drop. */
tn_status call_end(tn_op_call *call);
void call_drop_results(tn_op_call *call);
/* Puts another tensor in an argument's place, and takes over one reference to it. NULL means failure. */
bool call_replace_arg(tn_op_call *call, int index, struct tensor *tensor);
/* Gives an argument another value, on the same device. Its handles must last to the end of the call's scope. */
bool call_rebind_arg(tn_op_call *call, int index, tn_value value);
/* The tensor of an argument that is not None; one is made for a literal. NULL means failure. */
struct tensor *call_arg_tensor(tn_op_call *call, int index);

/* Applies the op's shape rule, which fills in `layouts`. */
bool call_apply_shape_rule(tn_op_call *call);
/* Runs the op itself, after the last interceptor. */
void call_execute(tn_op_call *call);
/* Tries the kernels in turn, on results that have been allocated. */
tn_kernel_result call_run_kernels(tn_op_call *call);
/* Records that none of them took the call. */
void call_lacks_kernel(const tn_op_call *call);
/* Whether a result of this shape and dtype can be written to an output; otherwise it records an error. */
bool call_output_fits(const tn_op_call *call, const tn_array *output, const tn_array *result);
/* Checks that every result was set, and copies to its output any that lies elsewhere. */
void call_settle(tn_op_call *call);

/* The op `copy`, out of sight of the interceptors. */
tn_status tensor_copy(struct tensor *to, struct tensor *from);
/* A dense copy, made in the same way. */
struct tensor *tensor_clone(struct tensor *source, tn_dtype dtype, tn_memory_format format);

static inline bool arg_is_number(const struct arg *arg) {
    return !arg->tensor || arg->tensor->is_number;
}

/* The dtype of a bool, int or float that stands for a number. */
static inline tn_dtype literal_dtype(tn_value_kind kind) {
    return kind == TN_VALUE_FLOAT ? TN_FLOAT64 : kind == TN_VALUE_INT ? TN_INT64 : TN_BOOL;
}

/* These two see a finished call's results, or the items of its list, as one sequence. An item may be NULL. */
static inline int64_t call_result_count(const tn_op_call *call) {
    return call->list_result ? call->list_result->count : call->entry->schema.result_count;
}

static inline struct tensor **call_result(tn_op_call *call, int64_t index) {
    return call->list_result ? &call->list_result->items[index].tensor : &call->results[index];
}

/* For the public functions, whose caller may have lost the address that its callback was given. */
static inline bool call_is_given(const tn_op_call *call) {
    return require_pointer(call, "op_call", "call");
}

static inline const char *call_label(const tn_op_call *call) {
    return call->entry->schema.label;
}

static inline bool call_failed(const tn_op_call *call) {
    return call->context->error.code != TN_OK;
}

/* ---- Interceptors ---- */

/* A wrapped tensor switches these on for any call that it is in. */
#define WRAPPER_INTERCEPTORS (UINT64_C(1) << TN_LEVEL_WRAP | UINT64_C(1) << TN_LEVEL_UNWRAP)

extern _Atomic uint64_t registered_interceptors, default_interceptors;

static inline uint64_t active_interceptors(const struct modes *modes) {
    uint64_t wanted = atomic_load_explicit(&default_interceptors, memory_order_relaxed) | modes->interceptors_on;
    return wanted & ~modes->interceptors_off & atomic_load_explicit(&registered_interceptors, memory_order_acquire);
}

static inline void set_interceptor(struct modes *modes, int level, bool enabled) {
    uint64_t bit = UINT64_C(1) << level;
    modes->interceptors_on = enabled ? modes->interceptors_on | bit : modes->interceptors_on & ~bit;
    modes->interceptors_off = enabled ? modes->interceptors_off & ~bit : modes->interceptors_off | bit;
}

#endif
