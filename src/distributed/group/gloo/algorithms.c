/* The collectives, over Gloo's transport.

   Gloo has algorithms of its own, but they cannot be interrupted when a peer dies in mid-transfer, they overwrite the
   inputs of a reduce, and they lack a reduce-scatter. Large reductions here go round a ring, which moves the fewest
   bytes; small ones ride on the check that the ranks agree. */
#include "distributed/group/gloo/combine.h"
#include "distributed/group/gloo/plan.h"

#include <inttypes.h>
#include <string.h>

static size_t least(size_t a, size_t b) {
    return a < b ? a : b;
}

/* An empty tensor has no address. */
static void copy_bytes(void *to, const void *from, size_t bytes) {
    if (to && from && to != from)
        memcpy(to, from, bytes);
}

static struct fold fold_after(const struct plan *plan, int done) {
    return (struct fold){plan->call->dtype, plan->call->op, done, plan->size};
}

/* Both ends know a size, so neither starts a transfer of nothing. */
static struct transfer *send_to(const struct plan *plan, int peer, const void *data, size_t bytes) {
    return bytes > 0 ? wire_send(&plan->wire, peer, COLLECTIVE_SLOT, data, bytes) : NULL;
}

static struct transfer *receive_from(const struct plan *plan, int peer, void *data, size_t bytes) {
    return bytes > 0 ? wire_receive(&plan->wire, peer, COLLECTIVE_SLOT, data, bytes) : NULL;
}

struct swap {
    struct transfer *in, *out;
};

static void swap_finish(const struct plan *plan, struct swap swap) {
    wire_finish(&plan->wire, swap.in);
    wire_finish(&plan->wire, swap.out);
}

/* ---- The ring ----

   A vector is cut into a chunk for each rank. In each of the first size - 1 steps, a rank gets a chunk's partial result
   from the rank before it, adds its own values, and passes that on; it ends with the result of its own chunk. In the
   next size - 1 steps the finished chunks go round. One segment of every chunk takes all the steps before the next
   segment starts, so that it stays in cache, and LANES segments take turns, so that one moves while another is added.
 */

struct ring {
    const char *input; /* the whole vector; or NULL, to skip the reducing steps */
    char *own;         /* where this rank's finished chunk is, or goes */
    char *output;      /* the whole vector, with `own` in it; or NULL, to skip the steps that hand chunks round */
    size_t bytes, chunk_bytes;
};

struct move {
    int lane, step;
    size_t offset; /* of the segment in its chunk */
};

struct span {
    size_t start, bytes;
};

static struct span chunk_of(const struct ring *ring, int rank) {
    size_t start = least(ring->bytes, ring->chunk_bytes * (size_t)rank);
    return (struct span){start, least(ring->chunk_bytes, ring->bytes - start)};
}

/* What a rank sends in a step, which is what it received in the step before. */
static struct span segment_of(const struct plan *plan, const struct ring *ring, int step, size_t offset) {
    struct span chunk = chunk_of(ring, rank_at(plan, -1 - step));
    size_t skipped = least(offset, chunk.bytes);
    return (struct span){chunk.start + skipped, least(SEGMENT_BYTES, chunk.bytes - skipped)};
}

static char *partial_of(const struct plan *plan, int lane, int step) {
    return plan->scratch + (size_t)(2 * lane + step % 2) * SEGMENT_BYTES;
}

static struct swap move_begin(const struct plan *plan, const struct ring *ring, struct move move) {
    struct span out = segment_of(plan, ring, move.step, move.offset);
    struct span in = segment_of(plan, ring, move.step + 1, move.offset);
    bool reduces = move.step < plan->size - 1;
    const char *from = !reduces         ? ring->output + out.start
                       : move.step == 0 ? ring->input + out.start
                                        : partial_of(plan, move.lane, move.step - 1);
    char *to = reduces ? partial_of(plan, move.lane, move.step) : ring->output + in.start;
    struct transfer *received = receive_from(plan, rank_at(plan, -1), to, in.bytes);
    return (struct swap){received, send_to(plan, rank_at(plan, 1), from, out.bytes)};
}

static void move_finish(const struct plan *plan, const struct ring *ring, struct move move, struct swap swap) {
    struct span in = segment_of(plan, ring, move.step + 1, move.offset);
    wire_finish(&plan->wire, swap.in);
    if (move.step < plan->size - 1 && in.bytes > 0 && !tn_error()) {
        char *partial = partial_of(plan, move.lane, move.step);
        char *result = move.step == plan->size - 2 ? ring->own + move.offset : partial;
        combine(fold_after(plan, move.step + 1), result, partial, ring->input + in.start, in.bytes);
    }
    wire_finish(&plan->wire, swap.out);
}

static void ring_run(const struct plan *plan, const struct ring *ring) {
    int first = ring->input ? 0 : plan->size - 1, end = (ring->output ? 2 : 1) * (plan->size - 1);
    struct move moves[LANES];
    struct swap swaps[LANES];
    bool moving[LANES] = {false};
    for (size_t offset = 0; offset < ring->chunk_bytes && !tn_error(); offset += (size_t)LANES * SEGMENT_BYTES) {
        for (int step = first; step < end; step++) {
            for (int lane = 0; lane < LANES; lane++) {
                if (moving[lane])
                    move_finish(plan, ring, moves[lane], swaps[lane]);
                moves[lane] = (struct move){lane, step, offset + (size_t)lane * SEGMENT_BYTES};
                swaps[lane] = move_begin(plan, ring, moves[lane]);
                moving[lane] = true;
            }
        }
    }
    for (int lane = 0; lane < LANES; lane++)
        if (moving[lane])
            move_finish(plan, ring, moves[lane], swaps[lane]);
}

/* For a vector that need not divide evenly. */
static struct ring ring_over_input(const struct plan *plan) {
    size_t count = ((size_t)plan->call->count + (size_t)plan->size - 1) / (size_t)plan->size;
    return (struct ring){plan->input, .bytes = plan->bytes, .chunk_bytes = count * tn_dtype_size(plan->call->dtype)};
}

/* For a vector with a part for each rank. */
static struct ring ring_over_parts(const struct plan *plan) {
    return (struct ring){.bytes = plan->bytes * (size_t)plan->size, .chunk_bytes = plan->bytes};
}

/* ---- Large collectives ---- */

static void all_reduce(const struct plan *plan) {
    struct ring ring = ring_over_input(plan);
    ring.output = plan->output;
    ring.own = plan->output + chunk_of(&ring, plan->rank).start;
    ring_run(plan, &ring);
}

static void all_gather(const struct plan *plan) {
    struct ring ring = ring_over_parts(plan);
    ring.output = plan->output;
    copy_bytes(plan->output + chunk_of(&ring, plan->rank).start, plan->input, plan->bytes);
    ring_run(plan, &ring);
}

static void reduce_scatter(const struct plan *plan) {
    struct ring ring = ring_over_parts(plan);
    ring.input = plan->input;
    ring.own = plan->output;
    if (plan->size == 1)
        copy_bytes(plan->output, plan->input, plan->bytes);
    ring_run(plan, &ring);
}

/* The root's own link is the limit, so it takes the others in turn. */
static void gather_chunks(const struct plan *plan, const struct ring *ring, const char *own) {
    int root = plan->call->peer;
    if (plan->rank != root)
        wire_finish(&plan->wire, send_to(plan, root, own, chunk_of(ring, plan->rank).bytes));
    for (int rank = 0; plan->rank == root && rank < plan->size; rank++) {
        struct span chunk = chunk_of(ring, rank);
        if (rank == root)
            copy_bytes(plan->output + chunk.start, own, chunk.bytes);
        else
            wire_finish(&plan->wire, receive_from(plan, rank, plan->output + chunk.start, chunk.bytes));
    }
}

static void gather(const struct plan *plan) {
    struct ring ring = ring_over_parts(plan);
    gather_chunks(plan, &ring, plan->input);
}

static void reduce(const struct plan *plan) {
    struct ring ring = ring_over_input(plan);
    char *spare = plan->output ? NULL : heap_alloc(ring.chunk_bytes);
    ring.own = plan->output ? plan->output + chunk_of(&ring, plan->rank).start : spare;
    if (ring.own) {
        ring_run(plan, &ring);
        gather_chunks(plan, &ring, ring.own);
    }
    free(spare);
}

static void scatter(const struct plan *plan) {
    int root = plan->call->peer;
    if (plan->rank != root)
        wire_finish(&plan->wire, receive_from(plan, root, plan->output, plan->bytes));
    for (int rank = 0; plan->rank == root && rank < plan->size; rank++) {
        const char *part = plan->input + plan->bytes * (size_t)rank;
        if (rank == root)
            copy_bytes(plan->output, part, plan->bytes);
        else
            wire_finish(&plan->wire, send_to(plan, rank, part, plan->bytes));
    }
}

/* A chain from the root round the ring. A rank passes one segment on while it receives the next. */
static void broadcast(const struct plan *plan) {
    bool first = plan->rank == plan->call->peer, last = rank_at(plan, 1) == plan->call->peer;
    struct transfer *out = NULL;
    for (size_t offset = 0; offset < plan->bytes && !tn_error(); offset += SEGMENT_BYTES) {
        size_t bytes = least(SEGMENT_BYTES, plan->bytes - offset);
        if (!first)
            wire_finish(&plan->wire, receive_from(plan, rank_at(plan, -1), plan->output + offset, bytes));
        struct transfer *earlier = out;
        out = last ? NULL : send_to(plan, rank_at(plan, 1), (first ? plan->input : plan->output) + offset, bytes);
        wire_finish(&plan->wire, earlier);
    }
    wire_finish(&plan->wire, out);
}

/* ---- All to all ---- */

static size_t bytes_before(const int64_t *counts, int rank, size_t width) {
    size_t bytes = 0;
    for (int earlier = 0; earlier < rank; earlier++)
        bytes += (size_t)counts[earlier] * width;
    return bytes;
}

/* Both ends of a pair learn that their splits differ, before either moves data. */
static void check_splits(const struct plan *plan, int to, int from) {
    const tn_collective *call = plan->call;
    int64_t offered = 0, expected = 0;
    struct swap forth, back;
    forth.in = receive_from(plan, from, &offered, sizeof offered);
    forth.out = send_to(plan, to, &call->input_counts[to], sizeof offered);
    back.in = receive_from(plan, to, &expected, sizeof expected);
    back.out = send_to(plan, from, &call->output_counts[from], sizeof expected);
    swap_finish(plan, forth);
    swap_finish(plan, back);
    bool ours = expected != call->input_counts[to];
    if (ours || offered != call->output_counts[from])
        tn_error_set(TN_ERROR_PEER,
                     "all_to_all: the ranks disagree: rank %d sends %" PRId64
                     " elements to rank %d, which expects %" PRId64,
                     ours ? plan->rank : from, ours ? call->input_counts[to] : offered, ours ? to : plan->rank,
                     ours ? expected : call->output_counts[from]);
}

static void all_to_all(const struct plan *plan) {
    const int64_t *sent = plan->call->input_counts, *received = plan->call->output_counts;
    size_t width = tn_dtype_size(plan->call->dtype);
    for (int distance = 0; distance < plan->size && !tn_error(); distance++) {
        int to = rank_at(plan, distance), from = rank_at(plan, -distance);
        const char *source = sent[to] ? plan->input + bytes_before(sent, to, width) : NULL;
        char *target = received[from] ? plan->output + bytes_before(received, from, width) : NULL;
        if (distance == 0) {
            copy_bytes(target, source, (size_t)sent[to] * width);
            continue;
        }
        check_splits(plan, to, from);
        struct transfer *in = receive_from(plan, from, target, (size_t)received[from] * width);
        swap_finish(plan, (struct swap){in, send_to(plan, to, source, (size_t)sent[to] * width)});
    }
}

/* ---- Small collectives. Every rank has every rank's input, and takes what it needs in the order of the ranks. ---- */

static void finish_inline(const struct plan *plan, const char *inputs, size_t input_bytes) {
    tn_collective_kind kind = plan->call->kind;
    size_t own_part = input_bytes > plan->bytes ? plan->bytes * (size_t)plan->rank : 0;
    for (int rank = 0; rank < plan->size; rank++) {
        const char *theirs = inputs + input_bytes * (size_t)((rank - plan->rank + plan->size) % plan->size) + own_part;
        if (kind == TN_COLLECTIVE_KIND_ALL_GATHER || kind == TN_COLLECTIVE_KIND_GATHER_TO_RANK)
            memcpy(plan->output + plan->bytes * (size_t)rank, theirs, plan->bytes);
        else if (kind == TN_COLLECTIVE_KIND_BROADCAST || kind == TN_COLLECTIVE_KIND_SCATTER_FROM_RANK)
            copy_bytes(plan->output, theirs, rank == plan->call->peer ? plan->bytes : 0);
        else if (rank == 0)
            memcpy(plan->output, theirs, plan->bytes);
        else
            combine(fold_after(plan, rank), plan->output, plan->output, theirs, plan->bytes);
    }
}

void collective_run(const struct plan *plan) {
    static void (*const large[])(const struct plan *) = {
        [TN_COLLECTIVE_KIND_ALL_REDUCE] = all_reduce,
        [TN_COLLECTIVE_KIND_BROADCAST] = broadcast,
        [TN_COLLECTIVE_KIND_REDUCE] = reduce,
        [TN_COLLECTIVE_KIND_ALL_GATHER] = all_gather,
        [TN_COLLECTIVE_KIND_REDUCE_SCATTER] = reduce_scatter,
        [TN_COLLECTIVE_KIND_GATHER_TO_RANK] = gather,
        [TN_COLLECTIVE_KIND_SCATTER_FROM_RANK] = scatter,
        [TN_COLLECTIVE_KIND_ALL_TO_ALL] = all_to_all,
    };
    tn_collective_kind kind = plan->call->kind;
    bool in_parts = kind == TN_COLLECTIVE_KIND_REDUCE_SCATTER || kind == TN_COLLECTIVE_KIND_SCATTER_FROM_RANK;
    size_t input_bytes = plan->bytes * (in_parts ? (size_t)plan->size : 1);
    if (kind == TN_COLLECTIVE_KIND_ALL_TO_ALL || input_bytes > INLINE_BYTES / (size_t)plan->size) {
        if (agree(plan, NULL, 0))
            large[kind](plan);
        return;
    }
    const char *inputs = agree(plan, plan->input, input_bytes);
    if (inputs && plan->output && plan->bytes > 0)
        finish_inline(plan, inputs, input_bytes);
}
