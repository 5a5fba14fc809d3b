/* Ownership: handles, scopes, contexts and modes.

   Every object (tensor, list, module, optimizer...) is reached through a handle. A handle that a call returns is
   new, and belongs to the innermost open scope; with no scope open, it is yours to free. Arguments are only borrowed:
   a list, a module, a view or the tape keeps its own reference, and the object lives until the last one goes.

       tn_scope step = tn_scope_begin();
       tn_tensor *y = tn_relu(tn_add(tn_matmul(x, w), b));   // three handles
       tn_scope_end(step);                                   // all three freed

   A handle is a token, not an address. Using a stale one, or one of the wrong kind, is an error and not a crash.
   Many threads may read one object at once; none may read it while another writes to it or frees that handle.
   Everything in this header works while an error is pending. */
#ifndef TENSOR_SCOPE_H
#define TENSOR_SCOPE_H

#include <tensor/base.h>

typedef struct tn_scope {
    uint64_t token;
} tn_scope;

TN_API tn_scope tn_scope_begin(void);
/* Frees the scope's handles, and restores the modes that it began with. It also ends any inner scope that an early
   return left open. */
TN_API tn_status tn_scope_end(tn_scope scope);
/* Ends the scope and passes one result to the scope around it. If the scope did not own `handle`, the result is a
   new handle to the same object. NULL gives NULL. */
TN_API void *tn_scope_end_with(tn_scope scope, void *handle);

/* Frees a handle early, from any thread. NULL is fine. A stale handle gives TN_ERROR_HANDLE and records nothing. */
TN_API tn_status tn_free(void *handle);
/* Takes a handle out of its scope, and returns it. It is then yours to free. NULL gives NULL. */
TN_API void *tn_keep(void *handle);
/* A new handle to the same object. NULL gives NULL. */
TN_API void *tn_ref(void *handle);
/* Makes `to` refer to the object of `from`, which must be of the same kind. Both keep their owners. Use it for state
   that a loop carries past the end of its scope: tn_assign(hidden, tn_tanh(...)). */
TN_API tn_status tn_assign(void *to, void *from);

/* These three return the type that they are given. */
#define TN_HANDLE_TYPE(handle) __typeof__(1 ? (handle) : NULL)
#define tn_scope_end_with(scope, handle) ((TN_HANDLE_TYPE(handle))tn_scope_end_with(scope, handle))
#define tn_keep(handle) ((TN_HANDLE_TYPE(handle))tn_keep(handle))
#define tn_ref(handle) ((TN_HANDLE_TYPE(handle))tn_ref(handle))

/* The handles alive in the whole process, for leak tests. There can be 2^26 at a time. */
TN_API int64_t tn_live_handles(void);

/* ---- Contexts ----

   Scopes, the pending error and the modes live in a context. Each thread has its own, whose open scopes end with the
   thread. Coroutines and language bindings can make more, and swap them in. */

typedef struct tn_context tn_context;

/* A context is a handle like any other; its open scopes end when it is destroyed. */
TN_API tn_context *tn_context_new(void);
/* Installs a context on this thread, or with NULL the thread's own. Returns the handle that was installed before, or
   NULL for the thread's own. Installing one that another thread is using is an error, and changes nothing. */
TN_API tn_context *tn_context_swap(tn_context *context);

/* All of a context's modes, such as no-grad and the current streams, as a value that any thread can restore.
   All zeros are the modes of a new context. */
typedef struct tn_modes {
    uint64_t opaque[32];
} tn_modes;

TN_API void tn_get_modes(tn_modes *modes);
/* Like any change of mode, it lasts until the innermost scope ends. */
TN_API void tn_set_modes(const tn_modes *modes);

/* A mode for threads that work beside the main one: the CPU kernels that this context calls use at most `count` of
   tn_get_num_threads(). A count of 0 or less lifts the limit. */
TN_API void tn_set_thread_limit(int count);

#endif
