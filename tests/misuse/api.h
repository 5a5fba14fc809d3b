/* The public functions and their types, as data. list-functions writes the table from the headers included here.

   An argument is made from a short text, its specimen, such as "max" for a number or "f[2,3]" for a tensor. The name of
   a function stands for what that gives with its own good specimens. A list of specimens has | between them. */
#ifndef TESTS_MISUSE_API_H
#define TESTS_MISUSE_API_H

#include <tensor.h>
#include <tensor/object.h>
#include <tensor/op.h>
#if HAS_DISTRIBUTED
#include <tensor/distributed.h>
#include <tensor/distributed/backend.h>
#endif
#if HAS_RPC
#include <tensor/rpc.h>
#endif

enum form {
    FORM_VALUE,   /* `make` writes it, over the good specimen if there was one */
    FORM_INTEGER, /* the same */
    FORM_ADDRESS, /* `find` gives it */
    FORM_HANDLE,  /* the same */
    FORM_STRUCT,
    FORM_POINTER, /* to one struct that starts with its size, or to an array */
    FORM_CALLBACK
};

/* A struct's member or a function's parameter. A list of them ends with a row of zeros. */
struct member {
    const char *name;
    const struct type *type;
    size_t offset;
};

struct type {
    enum form form;
    size_t size;
    const char *good; /* of which one should suit a function */
    const char *odd;  /* which a function may take or refuse */
    const char *bad;  /* which every function must refuse */
    void (*make)(const char *specimen, void *value);
    void *(*find)(const char *specimen);
    /* Puts an object to work, since a bad setting may do its harm only then. Errors are no fault here. */
    void (*use)(void *handle);
    /* What a callback returns, on any thread, given NULL or an argument of this type, and the address of its first. */
    void *(*answer)(void *like, const void *first);
    /* For an address that lasts for one callback: the stage of stages.c in which to call a function that takes it. */
    const char *stage;

    const struct member *members;
    const char *init; /* the function that fills a struct with its defaults */
    const struct type *target;
    bool writable;
    void (*stub)(void);
};

struct function {
    const char *name;
    void (*call)(void (*function)(void), void *const *arguments, void *result);
    const struct type *result;
    const struct member *parameters;
};

extern const struct function functions[];
extern const int function_count;

/* ---- The types that are described by hand. In a name, _p stands for *. ---- */

extern const struct type type_bool, type_int, type_int32_t, type_int64_t, type_uint64_t, type_size_t, type_double,
    type_tn_dims, type_tn_floats, type_tn_device, type_tn_scope, type_tn_value, type_tn_destructor, type_const_char_p,
    type_char_p, type_void_p, type_FILE_p;
extern const struct type type_tn_tensor_p, type_tn_list_p, type_tn_array_p, type_DLManagedTensor_p,
    type_DLManagedTensorVersioned_p;
extern const struct type type_tn_average_p, type_tn_backward_pass_p, type_tn_bijector_p, type_tn_context_p,
    type_tn_cuda_graph_p, type_tn_dataset_p, type_tn_distribution_p, type_tn_event_p, type_tn_func_p,
    type_tn_generator_p, type_tn_grad_table_p, type_tn_hook_p, type_tn_loader_p, type_tn_metadata_p, type_tn_module_p,
    type_tn_node_p, type_tn_object_type_p, type_tn_optimizer_p, type_tn_profiler_p, type_tn_program_p, type_tn_runner_p,
    type_tn_sampler_p, type_tn_scaler_p, type_tn_scheduler_p, type_tn_stream_p;
extern const struct type type_tn_op_p, type_tn_op_call_p, type_tn_backward_step_p, type_tn_kernel_call_p,
    type_tn_function_context_p, type_tn_grad_bucket_p;
extern const struct type type_tn_store_p, type_tn_process_group_p, type_tn_work_p, type_tn_join_p,
    type_tn_join_member_p;
extern const struct type type_tn_rpc_p, type_tn_rpc_values_p, type_tn_rpc_text_p, type_tn_rref_p, type_tn_future_p,
    type_tn_rpc_autograd_context_p, type_tn_rpc_optimizer_p, type_tn_pipeline_p;

/* ---- For the table, which describes all other types ---- */

#define ENUM(name, values, neighbours)                                                                                 \
    .form = FORM_VALUE, .size = sizeof(name), .good = (values), .odd = (values), .bad = "min|max|" neighbours,         \
    .make = make_int32
#define STRUCT(name, defaults)                                                                                         \
    .form = FORM_STRUCT, .size = sizeof(name), .members = members_of_##name, .init = (defaults)
#define POINTER(to, is_writable)                                                                                       \
    .form = FORM_POINTER, .size = sizeof(void *), .odd = "NULL", .target = (to), .writable = (is_writable)
#define CALLBACK(function)                                                                                             \
    .form = FORM_CALLBACK, .size = sizeof(void *), .odd = "NULL", .stub = (void (*)(void))(function)

void make_int32(const char *specimen, void *value);
/* Writes a callback's result. `like` is NULL, or the address of an argument that has this type. */
void answer(const struct type *type, const void *like, const void *first, void *result);

#endif
