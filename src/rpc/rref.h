/* Remote references, from the inside. rref.c explains how they are counted. */
#ifndef RPC_RREF_H
#define RPC_RREF_H

#include "rpc/worker.h"

/* One reference, however many handles there are to it. */
struct rref {
    struct worker *worker; /* counted */
    struct wire_rref at;
    atomic_ullong copies;    /* that it has been sent as */
    struct future *creation; /* of the call that tn_rpc_remote made for it; or NULL */
};

extern const tn_object_type rref_type;

/* The names of the functions behind references begin with this. They pass on errors as they are. */
#define RREF_FUNCTIONS "tensor.rref."

struct rref *rref_of(tn_rref *rref, const char *caller);
/* The first reference to a value that this owner is yet to hear of. */
tn_rref *rref_first(struct worker *worker, int owner);
/* What to send for it. Add to `copies` once it has gone. */
struct wire_rref rref_copy(const struct rref *rref);
/* A handle for one that has come. If there is an error, the reference is let go. */
tn_rref *rref_adopt(struct worker *worker, struct wire_rref at);

/* On the owner: completes the value with the pending error, or else with these. */
void rref_fulfil(const struct rref *rref, tn_rpc_values *values);
void rrefs_take_release(struct worker *worker, const struct wire_header *release);

void rrefs_install(tn_rpc *rpc);
/* For a worker that has stopped: fails the values that are not made yet, and lets go of them all. */
void rrefs_destroy(struct worker *worker);

#endif
