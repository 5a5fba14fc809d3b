/* A C face for Gloo's TCP transport: a connection to each other rank, and transfers that run in the background.

   A receive takes the oldest send from its peer in the same slot. Gloo ends the process if that send is the longer, so
   callers must know the size first. Failures are sticky errors, and break the whole mesh. */
#ifndef DISTRIBUTED_GROUP_GLOO_MESH_H
#define DISTRIBUTED_GROUP_GLOO_MESH_H

#include <tensor/distributed/backend.h>

#ifdef __cplusplus
extern "C" {
#endif

struct mesh;
struct transfer;

/* One call's use of a mesh. */
struct wire {
    struct mesh *mesh;
    const char *caller;
    double deadline; /* by monotonic_seconds */
};

/* This, and starting a transfer, may raise SIGPIPE on the calling thread. */
struct mesh *mesh_open(const tn_group_setup *setup);
void mesh_close(struct mesh *mesh);
/* Closes the connections, which fails every transfer here and at their other ends. Any thread may call it. */
void mesh_break(struct mesh *mesh);

/* They give NULL if an error is pending afterwards. */
struct transfer *wire_send(const struct wire *wire, int peer, uint64_t slot, const void *data, size_t bytes);
struct transfer *wire_receive(const struct wire *wire, int peer, uint64_t slot, void *data, size_t bytes);
/* Waits for a transfer, which may be NULL, and frees it. If an error is pending, it breaks the mesh instead of waiting.
   Either way, the transfer's memory is no longer touched. */
void wire_finish(const struct wire *wire, struct transfer *transfer);

#ifdef __cplusplus
}
#endif

#endif
