/* The arguments and results of remote calls: a sequence of handles.

   Tensors, numbers, lists, strings, remote references and NULL can be sent. Any other handle, such as a module, can be
   the value of a remote reference, but stays on its worker. Wherever values are taken, NULL means none at all.

   A tensor arrives as a new leaf with the same dtype, shape and requires_grad. It is contiguous, or channels-last if it
   was. One of up to TN_RPC_COPIED_BYTES is copied when it is sent. A larger contiguous CPU tensor is read in place
   afterwards: do not write to an argument until its call is answered, and return a tn_clone of a tensor that your
   worker goes on writing to. On a GPU, arguments are read on the current stream, and results on the default one. */
#ifndef TENSOR_RPC_VALUES_H
#define TENSOR_RPC_VALUES_H

#include <tensor/base.h>

typedef struct tn_rpc_values tn_rpc_values;
typedef struct tn_rpc_text tn_rpc_text;
typedef struct tn_rref tn_rref;

#define TN_RPC_COPIED_BYTES 65536
#define TN_RPC_MAX_VALUES 1048576 /* in one message, counting the items of its lists */

typedef enum tn_rpc_kind {
    TN_RPC_NONE = 0,
    TN_RPC_TENSOR = 1, /* or a number, such as tn_int(3) */
    TN_RPC_LIST = 2,
    TN_RPC_STRING = 3,
    TN_RPC_RREF = 4,
    TN_RPC_OBJECT = 5 /* any other handle */
} tn_rpc_kind;

/* A copy of the text, as a handle that can go among values. */
TN_API tn_rpc_text *tn_rpc_string(const char *text);

TN_API tn_rpc_values *tn_rpc_values_new(void);
TN_API tn_rpc_values *tn_rpc_values_from(void *const *handles, int64_t count);
/* Values that a future or a reference holds are shared by all who read them: do not append to those. */
TN_API tn_status tn_rpc_values_append(tn_rpc_values *values, void *handle);

/* TN_RPC_VALUES(x, tn_float(0.5), tn_rpc_string("mean"), rref) takes one or more handles. */
#ifdef __cplusplus
template <class... Handles>
tn_rpc_values *tn_rpc_values_of(Handles... handles) {
    void *const items[] = {handles...};
    return tn_rpc_values_from(items, sizeof...(handles));
}
#define TN_RPC_VALUES(...) tn_rpc_values_of(__VA_ARGS__)
#else
#define TN_RPC_VALUES(...) tn_rpc_values_from((void *[]){__VA_ARGS__}, sizeof((void *[]){__VA_ARGS__}) / sizeof(void *))
#endif

TN_API int64_t tn_rpc_values_size(tn_rpc_values *values);
TN_API tn_rpc_kind tn_rpc_get_kind(tn_rpc_values *values, int64_t index);

/* A negative index counts from the end. One that is out of range, or a value of another kind, is an error, so a
   function needs no other check of what it was sent. Handles are new. */
TN_API tn_tensor *tn_rpc_get_tensor(tn_rpc_values *values, int64_t index);
TN_API tn_list *tn_rpc_get_list(tn_rpc_values *values, int64_t index);
TN_API tn_rref *tn_rpc_get_rref(tn_rpc_values *values, int64_t index);
/* The text lasts as long as the values. */
TN_API const char *tn_rpc_get_string(tn_rpc_values *values, int64_t index);
/* Of a number, or a tensor with one element. On failure they give -1 and NaN. */
TN_API int64_t tn_rpc_get_int(tn_rpc_values *values, int64_t index);
TN_API double tn_rpc_get_float(tn_rpc_values *values, int64_t index);
/* The value, whatever its kind; or NULL, with no error, if it is NULL. */
TN_API void *tn_rpc_get(tn_rpc_values *values, int64_t index);

#endif
