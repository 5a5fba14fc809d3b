/* Messages with values: packing and sending them, and unpacking those that have come.

   An annex is a value of the library's own, which goes before the others; the header's flags announce it. */
#ifndef RPC_MESSAGE_H
#define RPC_MESSAGE_H

#include "rpc/worker.h"

#include <zmq.h>

/* ---- pack.c ---- */

struct parcel;

/* Gives NULL, with an error, if the values cannot go to that peer. They must outlive the parcel. The annex may be NULL.
 */
struct parcel *parcel_pack(struct worker *worker, int to, struct wire_header header, const char *text, void *annex,
                           tn_rpc_values *values);
/* Both free it. What is sent to a lost peer vanishes, with no error. */
void parcel_send(struct parcel *parcel);
void parcel_discard(struct parcel *parcel);

/* ---- unpack.c ---- */

struct message {
    struct task task;
    struct worker *worker;
    struct wire_reader reader;
    struct wire_frame *frames;
    zmq_msg_t **parts; /* which hold the frames; NULL for one that a tensor took over */
    int64_t count, frame_capacity, part_capacity;
    int64_t bytes;
    uint32_t values_read;
};

/* These go on even with an error pending, so that the references in a message are always let go. */
void *message_take_annex(struct message *message);
tn_rpc_values *message_take_values(struct message *message, bool with_rider);

void message_free(struct message *message);

#endif
