/* Checking that ranks make the same call, before they trust each other's sizes. */
#include "distributed/group/gloo/plan.h"

#include <inttypes.h>
#include <string.h>

static struct signature signature_of(const struct plan *plan) {
    const tn_collective *call = plan->call;
    return (struct signature){plan->rank, call->kind, call->op, call->dtype, call->peer, call->tag, call->count};
}

static tn_text describe(const struct signature *signature) {
    static const char *const kinds[] = {
        "all_reduce", "broadcast", "reduce", "all_gather", "reduce_scatter", "gather_to_rank", "scatter_from_rank",
        "all_to_all", "barrier",   "send",   "recv"};
    static const char *const ops[] = {"sum", "avg", "product", "min", "max", "band", "bor", "bxor"};
    uint32_t kind = (uint32_t)signature->kind, op = (uint32_t)signature->op;
    if (kind > TN_COLLECTIVE_KIND_RECV || op > TN_COLLECTIVE_BXOR)
        return (tn_text){"a rank makes a call that this version does not know"};
    char reduction[16] = "", values[64] = "", root[32] = "";
    const char *dtype = tn_dtype_name((tn_dtype)signature->dtype);
    if (kind == TN_COLLECTIVE_KIND_ALL_REDUCE || kind == TN_COLLECTIVE_KIND_REDUCE ||
        kind == TN_COLLECTIVE_KIND_REDUCE_SCATTER)
        snprintf(reduction, sizeof reduction, " (%s)", ops[op]);
    if (kind == TN_COLLECTIVE_KIND_ALL_TO_ALL)
        snprintf(values, sizeof values, " of %s", dtype);
    else if (kind != TN_COLLECTIVE_KIND_BARRIER)
        snprintf(values, sizeof values, " of %" PRId64 " %s", signature->count, dtype);
    if (kind == TN_COLLECTIVE_KIND_BROADCAST || kind == TN_COLLECTIVE_KIND_REDUCE ||
        kind == TN_COLLECTIVE_KIND_GATHER_TO_RANK || kind == TN_COLLECTIVE_KIND_SCATTER_FROM_RANK)
        snprintf(root, sizeof root, " with root %d", signature->peer);
    tn_text text;
    snprintf(text.text, sizeof text.text, "rank %d calls %s%s%s%s", signature->rank, kinds[kind], reduction, values,
             root);
    return text;
}

static void report_disagreement(const struct plan *plan, const struct signature *own, const struct signature *other) {
    tn_error_set(TN_ERROR_PEER, "%s: the ranks disagree: %s, but %s", plan->call->name, describe(own).text,
                 describe(other).text);
}

/* ---- Collectives ----

   This is Bruck's all-gather. In each round a rank passes on all that it has heard, to a rank twice as far back as
   before, so after log2(size) rounds it has heard from all. A packet is a preface and then the ranks' own bytes; it may
   be shorter than the receiver expects, but never longer than the room that the receiver gives it. */

struct preface {
    struct signature sender;
    struct signature dissenter; /* one that differs from the sender's; or else the sender's again */
};

enum { PACKET_BYTES = sizeof(struct preface) + INLINE_BYTES };
_Static_assert(2 * PACKET_BYTES <= SCRATCH_BYTES, "the scratch holds two packets");

static bool same_call(const struct signature *a, const struct signature *b) {
    return a->kind == b->kind && a->op == b->op && a->dtype == b->dtype && a->peer == b->peer && a->count == b->count;
}

const char *agree(const struct plan *plan, const void *own, size_t bytes) {
    struct preface *known = (struct preface *)plan->scratch, *heard = (struct preface *)(plan->scratch + PACKET_BYTES);
    char *gathered = (char *)(known + 1);
    known->sender = known->dissenter = signature_of(plan);
    if (own)
        memcpy(gathered, own, bytes);
    else
        memset(gathered, 0, bytes);

    for (int distance = 1; distance < plan->size; distance *= 2) {
        size_t fresh = bytes * (size_t)(distance < plan->size - distance ? distance : plan->size - distance);
        bool agreed = same_call(&known->dissenter, &known->sender);
        struct transfer *in = wire_receive(&plan->wire, rank_at(plan, distance), COLLECTIVE_SLOT, heard, PACKET_BYTES);
        struct transfer *out = wire_send(&plan->wire, rank_at(plan, -distance), COLLECTIVE_SLOT, known,
                                         sizeof *known + (agreed ? fresh : 0));
        wire_finish(&plan->wire, in);
        wire_finish(&plan->wire, out);
        if (tn_error())
            return NULL;
        if (!same_call(&heard->sender, &known->sender))
            known->dissenter = heard->sender;
        else if (!same_call(&heard->dissenter, &known->sender))
            known->dissenter = heard->dissenter;
        else
            memcpy(gathered + bytes * (size_t)distance, heard + 1, fresh);
    }
    if (same_call(&known->dissenter, &known->sender))
        return gathered;
    report_disagreement(plan, &known->sender, &known->dissenter);
    return NULL;
}

/* ---- Messages ---- */

void message_begin(const struct plan *plan, struct message *message, uint64_t number) {
    const struct wire *wire = &plan->wire;
    bool sends = plan->call->kind == TN_COLLECTIVE_KIND_SEND;
    int peer = plan->call->peer;
    uint64_t offer = OFFER_SLOTS + (uint64_t)plan->call->tag, answer = ANSWER_SLOTS + (uint64_t)plan->call->tag;
    message->own = (struct header){signature_of(plan), number};
    message->heard = wire_receive(wire, peer, sends ? answer : offer, &message->theirs, sizeof message->theirs);
    message->told = wire_send(wire, peer, sends ? offer : answer, &message->own, sizeof message->own);
    /* Gloo holds this back until the peer asks for it. */
    message->payload = sends ? wire_send(wire, peer, PAYLOAD_SLOTS + number, plan->input, plan->bytes) : NULL;
}

void message_finish(const struct plan *plan, struct message *message) {
    const struct wire *wire = &plan->wire;
    const struct signature *own = &message->own.signature, *theirs = &message->theirs.signature;
    wire_finish(wire, message->heard);
    wire_finish(wire, message->told);
    if (!tn_error() && (own->dtype != theirs->dtype || own->count != theirs->count))
        report_disagreement(plan, own, theirs);
    if (!tn_error() && plan->call->kind == TN_COLLECTIVE_KIND_RECV)
        message->payload =
            wire_receive(wire, plan->call->peer, PAYLOAD_SLOTS + message->theirs.number, plan->output, plan->bytes);
    wire_finish(wire, message->payload);
}
