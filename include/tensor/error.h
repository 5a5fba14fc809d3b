/* Sticky errors.

   A call that fails returns NULL, a status, NaN or -1, and records a code and a message in the calling thread's
   context. The first error stays until tn_error_clear(). Until then, calls that compute, create or mutate do nothing
   and fail, while freeing and inspecting still work. So calls nest, and one check covers a whole training step:

       tn_tensor *y = tn_relu(tn_matmul(x, w));
       if (tn_error())
           fprintf(stderr, "%s\n", tn_error());   // matmul: cannot multiply [2, 3] by [4, 5]

   The library never aborts, exits or prints because of bad input. To stop a debugger at the first error, set
   TN_ON_ERROR=abort in the environment. */
#ifndef TENSOR_ERROR_H
#define TENSOR_ERROR_H

#include <tensor/base.h>

/* The pending error's message, or NULL. It is valid until the error is cleared or taken. */
TN_API const char *tn_error(void);
/* The pending error's code, or TN_OK. */
TN_API tn_status tn_error_code(void);
TN_API void tn_error_clear(void);

/* Records an error, unless one is pending. Returns the code that is pending afterwards.
   Pass text that you did not write as an argument of "%s". */
TN_API tn_status tn_error_set(tn_status code, const char *format, ...) TN_PRINTF(2, 3);

#define TN_ERROR_MESSAGE_SIZE 1020

typedef struct tn_saved_error {
    tn_status code;
    char message[TN_ERROR_MESSAGE_SIZE]; /* a longer message is cut */
} tn_saved_error;

/* Moves the pending error, if any, into `saved`, so that clean-up code can run. */
TN_API void tn_error_take(tn_saved_error *saved);
/* Makes a taken error pending again, in this or another thread, in place of any later one.
   If nothing was taken, it changes nothing. */
TN_API void tn_error_restore(const tn_saved_error *saved);

typedef void (*tn_error_handler)(tn_status code, const char *message, void *data);
typedef void (*tn_warning_handler)(const char *message, void *data);

/* Calls `handler` whenever an error becomes pending, on the thread that failed. The handler must return.
   It serves the whole process, so set it before other threads use the library. NULL removes it. */
TN_API void tn_set_error_handler(tn_error_handler handler, void *data, tn_destructor destroy);
/* Receives the warnings that a debug setting asked for. With NULL, they go to standard error. */
TN_API void tn_set_warning_handler(tn_warning_handler handler, void *data, tn_destructor destroy);

#endif
