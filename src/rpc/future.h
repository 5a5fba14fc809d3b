/* Futures, from the inside. They are counted apart from their handles, which cannot be made while an error is pending.

   Completing a future runs nothing. It gives the steps that were waiting, and the caller decides on which thread they
   run. A step gives in turn those that it made ready, so a chain of any length runs without recursion. */
#ifndef RPC_FUTURE_H
#define RPC_FUTURE_H

#include "rpc/extension.h"

struct future;

struct step {
    /* Runs in a scope, with no error pending, and frees the step. `done` is borrowed. */
    struct step *(*run)(struct step *step, struct future *done);
    struct step *next;
    struct future *source; /* counted, once the step is ready */
};

struct future *future_new(void);
struct future *future_retain(struct future *future);
/* The last release of one that is not complete fails it, and runs its steps. NULL is fine. */
void future_release(struct future *future);
/* A handle that takes over one reference, even on failure. NULL gives NULL. */
tn_future *future_handle(struct future *future);
struct future *future_of(tn_future *future, const char *caller);

/* Completes it with the pending error, which stays pending, or else with the values. Only the first time counts. */
struct step *future_settle(struct future *future, tn_rpc_values *values);
/* The same with an error that is never pending. */
struct step *future_fail(struct future *future, tn_status code, const char *format, ...) TN_PRINTF(3, 4);
/* The error of one that has failed already, or TN_OK. */
tn_status future_failure(struct future *future);
/* Of a completed future: its own handle to its values; or NULL, with its error recorded. */
tn_rpc_values *future_outcome(struct future *future);

/* Gives the step back if it is ready at once. */
struct step *future_chain(struct future *future, struct step *step);
void steps_run(struct step *steps);

#endif
