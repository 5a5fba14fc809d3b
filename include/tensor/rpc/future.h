/* Futures: values, or an error, that come later. Any thread may use one at any time.

   A future is completed once. If its last handle goes before that, it fails, so nothing that was chained to it waits
   for ever. Freeing the future of a call does not cancel the call. */
#ifndef TENSOR_RPC_FUTURE_H
#define TENSOR_RPC_FUTURE_H

#include <tensor/rpc/values.h>

typedef struct tn_future tn_future;

/* One that you complete yourself. */
TN_API tn_future *tn_future_new(void);
/* Both run the future's callbacks before they return. If an error is pending, the first fails the future with it. */
TN_API tn_status tn_future_set_result(tn_future *future, tn_rpc_values *result);
TN_API tn_status tn_future_set_error(tn_future *future, tn_status code, const char *message);

TN_API bool tn_future_done(tn_future *future);
/* Waits, and gives the result; or NULL, with the future's error recorded. It can be called again. */
TN_API tn_rpc_values *tn_future_wait(tn_future *future);
/* The same for at most `timeout` seconds. Running out is TN_ERROR_TIMEOUT, and leaves the future as it is. */
TN_API tn_rpc_values *tn_future_wait_for(tn_future *future, double timeout);

/* A callback gets the completed future, whether it failed or not; tn_future_wait then returns at once. It runs in a
   scope of its own, in the modes that were set when it was chained. An error that it leaves pending fails the new
   future. It runs on the thread that completes the future, which for a call is one of the worker's; or at once, if that
   has happened. `destroy(data)` follows it, or comes at once if chaining fails. */
typedef tn_rpc_values *(*tn_future_callback)(tn_future *done, void *data);
typedef tn_future *(*tn_future_deferred_callback)(tn_future *done, void *data);

/* The future of what the callback returns. */
TN_API tn_future *tn_future_then(tn_future *future, tn_future_callback callback, void *data, tn_destructor destroy);
/* The same for a callback that starts more work, such as another call: the new future follows the one it returns. */
TN_API tn_future *tn_future_then_deferred(tn_future *future, tn_future_deferred_callback callback, void *data,
                                          tn_destructor destroy);
/* Completes once they all have: with their values one after another, or with the error of the first in the array that
   failed. */
TN_API tn_future *tn_future_collect_all(tn_future *const *futures, int64_t count);

#endif
