/* A stand-in for NCCL, between processes that each have an emulator. TN_NCCL_LIBRARY must name the emulator's file.

   A call becomes two pieces of work on its stream: one writes what the rank sends to files in the communicator's
   folder, and one waits for the files of its peers and reads them. Communicators must be non-blocking, and are as slow
   as that allows: a call reaches its stream only after ncclCommGetAsyncError has been asked twice. */
#include <emulator/elements.h>
#include <emulator/emulator.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <utility>

#pragma GCC visibility push(default)
#include <nccl.h>
#pragma GCC visibility pop

using namespace emulator;
namespace fs = std::filesystem;

namespace {

constexpr int POLLS_UNTIL_QUEUED = 2;

struct Mailbox {
    fs::path folder;
    int rank, size, device;
    std::vector<uint64_t> sent, received; /* for each peer */
    bool aborted = false;

    fs::path letter(int from, int to, uint64_t number) const {
        return folder / (std::to_string(from) + "-" + std::to_string(to) + "-" + std::to_string(number));
    }
    void mark(const std::string &state) const {
        std::ofstream(folder / (state + std::to_string(rank)));
    }
    int count_marked(const std::string &state) const {
        int marked = 0;
        for (int peer = 0; peer < size; peer++)
            marked += fs::exists(folder / (state + std::to_string(peer)));
        return marked;
    }
};

struct Send {
    int peer;
    const void *data;
    size_t bytes;
};

struct Receive {
    int peer;
    void *data;
    size_t bytes;
    std::function<void(const void *letter)> absorb = {}; /* in place of a copy */
};

struct Call {
    cudaStream_t stream;
    std::vector<Send> sends = {};
    std::vector<Receive> receives = {}; /* at most one from each peer */
};

} // namespace

struct ncclComm {
    std::shared_ptr<Mailbox> box;
    enum { CONNECTING, READY, LAUNCHING, FINALIZING, FINALIZED } state = CONNECTING;
    Call call = {nullptr};
    int polls = 0;
};

namespace {

thread_local bool grouping;
thread_local ncclComm_t grouped;

/* ---- The work on a stream ---- */

void write_letters(Mailbox &box, const Call &call) {
    for (const Send &send : call.sends) {
        fs::path path = box.letter(box.rank, send.peer, box.sent[send.peer]++), draft = path.string() + ".draft";
        std::ofstream(draft).write(static_cast<const char *>(send.data), std::streamsize(send.bytes));
        std::error_code folder_is_gone;
        fs::rename(draft, path, folder_is_gone);
    }
}

bool letters_have_come(const Mailbox &box, const Call &call) {
    return std::all_of(call.receives.begin(), call.receives.end(), [&](const Receive &receive) {
        return fs::exists(box.letter(receive.peer, box.rank, box.received[receive.peer]));
    });
}

void read_letters(Mailbox &box, const Call &call) {
    for (const Receive &receive : call.receives) {
        fs::path path = box.letter(receive.peer, box.rank, box.received[receive.peer]++);
        REQUIRE(fs::file_size(path) == receive.bytes, "NCCL: ranks %d and %d disagree on a size", receive.peer,
                box.rank);
        std::vector<char> letter(receive.bytes);
        std::ifstream(path).read(letter.data(), std::streamsize(letter.size()));
        fs::remove(path);
        if (receive.absorb)
            receive.absorb(letter.data());
        else
            memcpy(receive.data, letter.data(), letter.size());
    }
}

void queue(std::shared_ptr<Mailbox> box, const Call &call) {
    REQUIRE(device_of(call.stream, "NCCL") == box->device, "NCCL: the stream is not on the communicator's device");
    Work write = {"NCCL's sending", [=] { box->aborted ? void() : write_letters(*box, call); }};
    Work read = {"NCCL's receiving", [=] { box->aborted ? void() : read_letters(*box, call); }};
    read.ready = [=] { return box->aborted || letters_have_come(*box, call); };
    read.awaits_peer = true;
    for (const Send &send : call.sends)
        write.claim(send.data, send.bytes, box->device, "the input");
    for (const Receive &receive : call.receives)
        read.claim(receive.data, receive.bytes, box->device, "the output");
    enqueue(call.stream, std::move(write));
    enqueue(call.stream, std::move(read));
}

/* ---- Describing calls ---- */

Call &begin_call(ncclComm_t comm, cudaStream_t stream) {
    if (grouping && grouped == comm)
        return comm->call;
    REQUIRE(comm->state == ncclComm::READY, "NCCL: a call is made before the last one has settled");
    REQUIRE(!grouped, "NCCL: a group of several communicators is not modelled");
    grouped = grouping ? comm : nullptr;
    comm->state = ncclComm::LAUNCHING;
    comm->polls = 0;
    return comm->call = {stream};
}

size_t width_of(ncclDataType_t type) {
    switch (type) {
    case ncclInt8:
    case ncclUint8:
        return 1;
    case ncclFloat16:
    case ncclBfloat16:
        return 2;
    case ncclInt32:
    case ncclFloat32:
        return 4;
    case ncclInt64:
    case ncclFloat64:
        return 8;
    default:
        fault("NCCL: the data type %d is not modelled", type);
    }
}

template <class Number>
Number apply(ncclRedOp_t op, Number a, Number b) {
    return Number(op == ncclProd ? a * b : op == ncclMin ? std::min(a, b) : op == ncclMax ? std::max(a, b) : a + b);
}

template <class Integer>
void fold_integers(ncclRedOp_t op, void *total, const void *next, size_t count) {
    REQUIRE(op != ncclAvg, "NCCL: the average of integers is not modelled");
    auto totals = static_cast<Integer *>(total);
    for (size_t i = 0; i < count; i++)
        totals[i] = apply(op, totals[i], static_cast<const Integer *>(next)[i]);
}

void fold(ncclDataType_t type, ncclRedOp_t op, void *total, const void *next, size_t count, int divisor) {
    if (type == ncclInt8)
        return fold_integers<int8_t>(op, total, next, count);
    if (type == ncclUint8)
        return fold_integers<uint8_t>(op, total, next, count);
    if (type == ncclInt32)
        return fold_integers<int32_t>(op, total, next, count);
    if (type == ncclInt64)
        return fold_integers<int64_t>(op, total, next, count);
    tn_dtype dtype = type == ncclFloat16    ? TN_FLOAT16
                     : type == ncclBfloat16 ? TN_BFLOAT16
                     : type == ncclFloat32  ? TN_FLOAT32
                                            : TN_FLOAT64;
    Elements totals{total, dtype}, values{const_cast<void *>(next), dtype};
    for (int64_t i = 0; i < int64_t(count); i++)
        totals.set(i, apply(op, totals.get(i), values.get(i)) / divisor);
}

void receive_reduced(Call &call, int size, void *output, size_t count, ncclDataType_t type, ncclRedOp_t op) {
    call.receives.push_back({0, output, count * width_of(type)});
    for (int peer = 1; peer < size; peer++) {
        int divisor = op == ncclAvg && peer == size - 1 ? size : 1;
        call.receives.push_back({peer, output, count * width_of(type),
                                 [=](const void *letter) { fold(type, op, output, letter, count, divisor); }});
    }
}

/* Each peer's bytes start `stride` after the last one's. */
void send_to_all(Call &call, int size, const void *input, size_t bytes, size_t stride) {
    for (int peer = 0; peer < size; peer++)
        call.sends.push_back({peer, static_cast<const char *>(input) + stride * size_t(peer), bytes});
}

void leave(ncclComm_t comm) {
    comm->box->mark("left");
    std::error_code another_was_first;
    if (comm->box->count_marked("left") == comm->box->count_marked("joined"))
        fs::remove_all(comm->box->folder, another_was_first);
    delete comm;
}

} // namespace

/* ---- Communicators ---- */

const char *ncclGetErrorString(ncclResult_t result) {
    return result == ncclRemoteError ? "a remote process has gone" : "an error";
}

const char *ncclGetLastError(ncclComm_t) {
    return "";
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *id) {
    snprintf(id->internal, sizeof id->internal, "%s/tensor-nccl-XXXXXX", P_tmpdir);
    return mkdtemp(id->internal) ? ncclSuccess : ncclSystemError;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int size, ncclUniqueId id, int rank, ncclConfig_t *config) {
    REQUIRE(config && config->blocking == 0, "NCCL: a blocking communicator cannot be given a timeout");
    std::vector<uint64_t> none(size);
    *comm = new ncclComm{std::make_shared<Mailbox>(Mailbox{id.internal, rank, size, current_device(), none, none})};
    (*comm)->box->mark("joined");
    return ncclInProgress;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *error) {
    if (comm->state == ncclComm::CONNECTING && comm->box->count_marked("joined") == comm->box->size)
        comm->state = ncclComm::READY;
    if (comm->state == ncclComm::LAUNCHING && ++comm->polls == POLLS_UNTIL_QUEUED) {
        Lock lock;
        queue(comm->box, comm->call);
        comm->state = ncclComm::READY;
    }
    if (comm->state == ncclComm::FINALIZING &&
        (!comm->call.stream || cudaStreamQuery(comm->call.stream) == cudaSuccess))
        comm->state = ncclComm::FINALIZED;
    bool settled = comm->state == ncclComm::READY || comm->state == ncclComm::FINALIZED;
    *error = comm->box->count_marked("aborted") ? ncclRemoteError : settled ? ncclSuccess : ncclInProgress;
    return ncclSuccess;
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
    REQUIRE(comm->state == ncclComm::READY, "NCCL: a communicator is finalized before it has settled");
    comm->state = ncclComm::FINALIZING;
    return ncclInProgress;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
    REQUIRE(comm->state == ncclComm::FINALIZED, "NCCL: destroying a communicator that is not finalized would block");
    leave(comm);
    return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
    Lock lock;
    comm->box->aborted = true;
    comm->box->mark("aborted");
    leave(comm);
    return ncclSuccess;
}

/* ---- Calls ---- */

ncclResult_t ncclGroupStart() {
    REQUIRE(!std::exchange(grouping, true), "NCCL: nested groups are not modelled");
    return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
    grouping = false;
    return std::exchange(grouped, nullptr) ? ncclInProgress : ncclSuccess;
}

ncclResult_t ncclSend(const void *input, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
    begin_call(comm, stream).sends.push_back({peer, input, count * width_of(type)});
    return grouping ? ncclSuccess : ncclInProgress;
}

ncclResult_t ncclRecv(void *output, size_t count, ncclDataType_t type, int peer, ncclComm_t comm, cudaStream_t stream) {
    begin_call(comm, stream).receives.push_back({peer, output, count * width_of(type)});
    return grouping ? ncclSuccess : ncclInProgress;
}

ncclResult_t ncclAllReduce(const void *input, void *output, size_t count, ncclDataType_t type, ncclRedOp_t op,
                           ncclComm_t comm, cudaStream_t stream) {
    Call &call = begin_call(comm, stream);
    send_to_all(call, comm->box->size, input, count * width_of(type), 0);
    receive_reduced(call, comm->box->size, output, count, type, op);
    return ncclInProgress;
}

ncclResult_t ncclReduce(const void *input, void *output, size_t count, ncclDataType_t type, ncclRedOp_t op, int root,
                        ncclComm_t comm, cudaStream_t stream) {
    Call &call = begin_call(comm, stream);
    call.sends.push_back({root, input, count * width_of(type)});
    if (comm->box->rank == root)
        receive_reduced(call, comm->box->size, output, count, type, op);
    return ncclInProgress;
}

ncclResult_t ncclReduceScatter(const void *input, void *output, size_t count, ncclDataType_t type, ncclRedOp_t op,
                               ncclComm_t comm, cudaStream_t stream) {
    Call &call = begin_call(comm, stream);
    send_to_all(call, comm->box->size, input, count * width_of(type), count * width_of(type));
    receive_reduced(call, comm->box->size, output, count, type, op);
    return ncclInProgress;
}

ncclResult_t ncclBroadcast(const void *input, void *output, size_t count, ncclDataType_t type, int root,
                           ncclComm_t comm, cudaStream_t stream) {
    Call &call = begin_call(comm, stream);
    if (comm->box->rank == root)
        send_to_all(call, comm->box->size, input, count * width_of(type), 0);
    call.receives.push_back({root, output, count * width_of(type)});
    return ncclInProgress;
}

ncclResult_t ncclAllGather(const void *input, void *output, size_t count, ncclDataType_t type, ncclComm_t comm,
                           cudaStream_t stream) {
    Call &call = begin_call(comm, stream);
    size_t bytes = count * width_of(type);
    send_to_all(call, comm->box->size, input, bytes, 0);
    for (int peer = 0; peer < comm->box->size; peer++)
        call.receives.push_back({peer, static_cast<char *>(output) + bytes * size_t(peer), bytes});
    return ncclInProgress;
}
