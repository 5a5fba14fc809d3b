/* What the parts of the Gloo back end share. */
#ifndef DISTRIBUTED_GROUP_GLOO_PLAN_H
#define DISTRIBUTED_GROUP_GLOO_PLAN_H

#include "distributed/group/gloo/mesh.h"
#include "distributed/support.h"

/* A message's slots add its tag, or its sender's number for it, to these. */
#define COLLECTIVE_SLOT UINT64_C(0)
#define OFFER_SLOTS (UINT64_C(1) << 60)
#define ANSWER_SLOTS (UINT64_C(2) << 60)
#define PAYLOAD_SLOTS (UINT64_C(3) << 60)

/* Segments are large enough to hide a round trip, and small enough to stay in cache between arriving and leaving. */
enum { SEGMENT_BYTES = 512 << 10, LANES = 2, SCRATCH_BYTES = 2 * LANES * SEGMENT_BYTES };
/* If all the ranks' values together are no more than this, they travel with the check that the ranks agree. */
enum { INLINE_BYTES = 64 << 10 };

/* A call, as this rank carries it out. */
struct plan {
    const tn_collective *call;
    struct wire wire;
    int rank, size;
    const char *input;
    char *output;
    size_t bytes;  /* of `count` elements */
    char *scratch; /* SCRATCH_BYTES, for one collective at a time */
};

/* The rank that is `distance` further round the ring, which may be negative. */
static inline int rank_at(const struct plan *plan, int distance) {
    return ((plan->rank + distance) % plan->size + plan->size) % plan->size;
}

/* ---- agreement.c ---- */

/* What ranks tell each other of a call. */
struct signature {
    int32_t rank, kind, op, dtype, peer, tag;
    int64_t count;
};

/* Fails on every rank unless all make the same call. Each may add `bytes` of its own, or zeros if `own` is NULL. They
   come back in the scratch, as the bytes of this rank, of the next round the ring, and so on. */
const char *agree(const struct plan *plan, const void *own, size_t bytes);

/* A send or a receive. Its two ends compare signatures before any data moves. */
struct message {
    struct header {
        struct signature signature;
        uint64_t number;
    } own, theirs;
    struct transfer *told, *heard, *payload;
};

/* Messages pair up in the order in which they begin. No two of a rank's have the same `number`. */
void message_begin(const struct plan *plan, struct message *message, uint64_t number);
void message_finish(const struct plan *plan, struct message *message);

/* ---- algorithms.c ---- */

void collective_run(const struct plan *plan);

#endif
