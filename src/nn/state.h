/* Comparing a state dict with the entries that an object expects. */
#ifndef NN_STATE_H
#define NN_STATE_H

#include <tensor/base.h>

/* Named lists. `missing` holds expected tensors, and the others given ones. */
struct state_faults {
    tn_list *missing, *unexpected, *misshapen;
};

/* Appends to the three lists. An item that is NULL counts as absent, and a name's second use as unexpected. One without
   a name is an error. */
void state_compare(tn_list *expected, tn_list *given, const struct state_faults *faults, const char *caller);
/* If there are any faults, records one error that counts them and names as many as fit. A list may be NULL. */
void state_report(tn_list *expected, const struct state_faults *faults, const char *caller);

/* Whether `given` has just the names and shapes of `expected`; otherwise it records that error. */
bool state_fits(tn_list *expected, tn_list *given, const char *caller);

#endif
