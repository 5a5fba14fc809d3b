/* What a server does with each request. It knows nothing of sockets. */
#ifndef DISTRIBUTED_STORE_REQUESTS_H
#define DISTRIBUTED_STORE_REQUESTS_H

#include "distributed/store/table.h"

/* What the server remembers of one client. All zeros is a new one. */
struct session {
    bool validated, waiting;
    struct buffer awaited; /* the keys of its wait, as strings */
    size_t found;          /* how many bytes of `awaited` name keys that have appeared */
    int64_t quorum;        /* in a barrier, the count that the key must reach; otherwise 0 */
    struct buffer reply;
    /* The repeats of its fields that have come whole in a request that is still coming, and their bytes. */
    uint64_t measured_repeats;
    size_t measured_bytes;
};

enum request_result { REQUEST_SERVED, REQUEST_INCOMPLETE, REQUEST_REFUSED };

/* Serves the request at the front of `input`, and moves past it. One past a limit is refused as soon as its lengths
   show that, without waiting for the rest. */
enum request_result request_serve(struct table *table, struct session *session, struct span *input);
/* Replies to the session's wait, if it has one that is over. */
void session_review_wait(const struct table *table, struct session *session);
void session_clear(struct session *session);

#endif
