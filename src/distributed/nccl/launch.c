/* Turning a call into NCCL's. What only moves data goes as bytes, so every dtype can. */
#include "distributed/nccl/state.h"

static bool reduces(const tn_collective *call) {
    return call->kind == TN_COLLECTIVE_KIND_ALL_REDUCE || call->kind == TN_COLLECTIVE_KIND_REDUCE ||
           call->kind == TN_COLLECTIVE_KIND_REDUCE_SCATTER;
}

bool launch_check(const tn_collective *call) {
    if (reduces(call) && call->op >= TN_COLLECTIVE_BAND)
        tn_error_set(TN_ERROR_UNSUPPORTED, "%s: NCCL has no bitwise ops", call->name);
    else if (reduces(call) && call->dtype == TN_INT16)
        tn_error_set(TN_ERROR_UNSUPPORTED, "%s: NCCL cannot reduce int16", call->name);
    else if (call->tag != 0)
        tn_error_set(TN_ERROR_UNSUPPORTED, "%s: NCCL has no tags, so the tag must be 0, but is %d", call->name,
                     call->tag);
    return !tn_error();
}

/* A call's operands in NCCL's terms. */
struct operands {
    char *input, *output;
    size_t bytes;
    ncclComm_t communicator;
    cudaStream_t stream;
};

static ncclResult_t launch_reduction(const tn_collective *call, const struct operands *with) {
    static const ncclDataType_t types[] = {
        [TN_BOOL] = ncclUint8,        [TN_UINT8] = ncclUint8,        [TN_INT8] = ncclInt8,
        [TN_INT32] = ncclInt32,       [TN_INT64] = ncclInt64,        [TN_FLOAT16] = ncclFloat16,
        [TN_BFLOAT16] = ncclBfloat16, [TN_FLOAT32] = ncclFloat32,    [TN_FLOAT64] = ncclFloat64,
        [TN_COMPLEX64] = ncclFloat32, [TN_COMPLEX128] = ncclFloat64,
    };
    static const ncclRedOp_t ops[] = {
        [TN_COLLECTIVE_SUM] = ncclSum, [TN_COLLECTIVE_AVG] = ncclAvg, [TN_COLLECTIVE_PRODUCT] = ncclProd,
        [TN_COLLECTIVE_MIN] = ncclMin, [TN_COLLECTIVE_MAX] = ncclMax,
    };
    size_t count = (size_t)call->count * (tn_dtype_is_complex(call->dtype) ? 2 : 1);
    ncclDataType_t type = types[call->dtype];
    ncclRedOp_t op = ops[call->op];
    if (call->kind == TN_COLLECTIVE_KIND_ALL_REDUCE)
        return library.ncclAllReduce(with->input, with->output, count, type, op, with->communicator, with->stream);
    if (call->kind == TN_COLLECTIVE_KIND_REDUCE)
        return library.ncclReduce(with->input, with->output, count, type, op, call->peer, with->communicator,
                                  with->stream);
    return library.ncclReduceScatter(with->input, with->output, count, type, op, with->communicator, with->stream);
}

/* How many elements a gather, scatter or all-to-all moves to or from one rank. */
static int64_t count_to(const tn_collective *call, int rank) {
    if (call->kind == TN_COLLECTIVE_KIND_ALL_TO_ALL)
        return call->input_counts[rank];
    return call->input && (call->kind == TN_COLLECTIVE_KIND_SCATTER_FROM_RANK || rank == call->peer) ? call->count : 0;
}

static int64_t count_from(const tn_collective *call, int rank) {
    if (call->kind == TN_COLLECTIVE_KIND_ALL_TO_ALL)
        return call->output_counts[rank];
    return call->output && (call->kind == TN_COLLECTIVE_KIND_GATHER_TO_RANK || rank == call->peer) ? call->count : 0;
}

static void launch_exchange(const tn_collective *call, const struct operands *with, int size) {
    size_t width = tn_dtype_size(call->dtype), sent = 0, received = 0;
    if (!library_check(library.ncclGroupStart(), call->name))
        return;
    for (int rank = 0; rank < size; rank++) {
        size_t out = (size_t)count_to(call, rank) * width, in = (size_t)count_from(call, rank) * width;
        if (out > 0)
            library_check(library.ncclSend(with->input + sent, out, ncclUint8, rank, with->communicator, with->stream),
                          call->name);
        if (in > 0)
            library_check(
                library.ncclRecv(with->output + received, in, ncclUint8, rank, with->communicator, with->stream),
                call->name);
        sent += out;
        received += in;
    }
    library_check(library.ncclGroupEnd(), call->name);
}

/* On a channel for messages the sender is rank 0, and the receiver rank 1. */
static ncclResult_t launch_single(const tn_collective *call, const struct operands *with) {
    switch (call->kind) {
    case TN_COLLECTIVE_KIND_BROADCAST: {
        char *data = with->input ? with->input : with->output;
        return library.ncclBroadcast(data, data, with->bytes, ncclUint8, call->peer, with->communicator, with->stream);
    }
    case TN_COLLECTIVE_KIND_ALL_GATHER:
        return library.ncclAllGather(with->input, with->output, with->bytes, ncclUint8, with->communicator,
                                     with->stream);
    case TN_COLLECTIVE_KIND_SEND:
        return library.ncclSend(with->input, with->bytes, ncclUint8, 1, with->communicator, with->stream);
    case TN_COLLECTIVE_KIND_RECV:
        return library.ncclRecv(with->output, with->bytes, ncclUint8, 0, with->communicator, with->stream);
    default:
        return launch_reduction(call, with);
    }
}

void launch(struct nccl *nccl, struct channel *channel, const tn_collective *call) {
    struct operands with = {
        .input = call->input ? tn_data_ptr(call->input) : NULL,
        .output = call->output ? tn_data_ptr(call->output) : NULL,
        .bytes = (size_t)call->count * tn_dtype_size(call->dtype),
        .stream = tn_stream_native(channel->stream),
    };
    if (!lock_if_sound(nccl))
        return;
    with.communicator = channel->communicator;
    if (call->kind == TN_COLLECTIVE_KIND_GATHER_TO_RANK || call->kind == TN_COLLECTIVE_KIND_SCATTER_FROM_RANK ||
        call->kind == TN_COLLECTIVE_KIND_ALL_TO_ALL)
        launch_exchange(call, &with, nccl->size);
    else if (with.bytes > 0)
        library_check(launch_single(call, &with), call->name);
    pthread_mutex_unlock(&nccl->lock);
    channel_settle(nccl, channel, call->name);
}
