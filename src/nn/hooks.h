/* The hooks on a module. */
#ifndef NN_HOOKS_H
#define NN_HOOKS_H

#include "nn/module.h"

enum hook_kind { HOOK_FORWARD_PRE, HOOK_FORWARD, HOOK_FORWARD_FAILURE, HOOK_BACKWARD_PRE, HOOK_BACKWARD };

/* Whether any has not been removed. */
bool hooks_are_active(const struct hook_set *hooks);
void hooks_remove_all(struct hook_set *hooks);

/* The active hooks of one kind, in a set that stays as it is while they add and remove others. */
struct hook_set hooks_of_kind(const struct hook_set *hooks, enum hook_kind kind);
void hooks_release(struct hook_set *hooks);

/* Passes `subject` through each hook that is still active, and returns what the last one leaves, or NULL with an error.
   `other` is the list that a hook with two of them cannot replace. */
tn_list *hooks_apply(const struct hook_set *hooks, tn_module *module, tn_list *subject, tn_list *other);
/* Calls the module's failure hooks. It allocates nothing, since memory may be what ran out. */
void hooks_report_failure(const struct hook_set *hooks, tn_module *module);

/* ---- Backward hooks ---- */

/* What the tape keeps of one run of a module, for its backward hooks. */
struct hooked_run;

/* Before the module runs: replaces `*inputs` with the ones to give it. NULL if no hook would ever be called. */
struct hooked_run *hooked_run_begin(struct module *module, tn_list **inputs);
/* Afterwards, also on failure: returns the outputs to pass on, and releases the run, which may be NULL. */
tn_list *hooked_run_end(struct hooked_run *run, tn_list *outputs);

#endif
