/* How ops check and pass on the names of dimensions. */
#ifndef NAMES_RULES_H
#define NAMES_RULES_H

#include "dispatch/call.h"
#include "names/labels.h"

/* Checks the names of a call that has yet to run, and gives those of its results, aligned from the right. It leaves any
   other fault in the arguments for the op to report. */
typedef struct labels (*name_rule)(const tn_op_call *call);

/* NULL if the op has none. */
name_rule name_rule_for(const struct op_entry *entry);

/* Registers the interceptor, if this is the first time. False with an error. */
bool names_open(void);
/* A new view of the whole tensor. The interceptor must be off. */
tn_tensor *whole_view(tn_tensor *tensor);

#endif
