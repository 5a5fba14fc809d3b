/* See mesh.h. No exception leaves this file. */
#include "distributed/group/gloo/mesh.h"

#include <tensor.h>

#include <gloo/transport/address.h>
#include <gloo/transport/context.h>
#include <gloo/transport/tcp/device.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <condition_variable>
#include <csignal>
#include <cstring>
#include <future>
#include <net/if.h>
#include <pthread.h>
#include <thread>

extern "C" double monotonic_seconds(void);

using gloo::transport::UnboundBuffer;
using std::chrono::milliseconds;

struct transfer {
    std::unique_ptr<UnboundBuffer> buffer;
    int peer;
    bool sends;
    bool interrupted = false;

    /* False if it was interrupted. At the limit, Gloo closes every connection and throws. */
    bool wait(milliseconds limit) {
        return sends ? buffer->waitSend(limit) : buffer->waitRecv(limit);
    }
};

struct mesh {
    double timeout;
    std::shared_ptr<gloo::transport::Context> context;
    std::vector<std::unique_ptr<UnboundBuffer>> sentinels; /* for each peer, a receive that nothing answers */
    std::atomic<bool> broken{false};
    std::thread watcher;

    std::mutex lock; /* over what follows */
    std::condition_variable closing;
    bool closed = false;
    std::vector<transfer *> awaited;
};

namespace {

constexpr uint64_t SENTINEL_SLOT = UINT64_MAX;
constexpr milliseconds WATCH_PERIOD{50}, INSTANT{1};
constexpr int CONNECT_PATIENCE = 5; /* Gloo waits this many of its timeouts for a connection */

milliseconds duration_of(double seconds) {
    return std::max(INSTANT, milliseconds(static_cast<int64_t>(std::ceil(seconds * 1e3))));
}

/* ---- Noticing a lost peer ----

   When a connection closes, Gloo fails the transfers that are queued on it, but not one that is half done, which would
   wait out the whole timeout. A sentinel is always queued, so the watcher learns of the loss from that. */

bool is_lost(mesh &self, int peer) {
    try {
        self.sentinels[peer]->abortWaitRecv(); /* so that the wait only looks */
        self.sentinels[peer]->waitRecv(WATCH_PERIOD);
        return false;
    } catch (const std::exception &) {
        return true;
    }
}

void watch(mesh &self) {
    std::unique_lock<std::mutex> guard(self.lock);
    while (!self.closing.wait_for(guard, WATCH_PERIOD, [&] { return self.closed; })) {
        for (transfer *awaited : self.awaited) {
            if (awaited->interrupted || !is_lost(self, awaited->peer))
                continue;
            awaited->interrupted = true;
            awaited->sends ? awaited->buffer->abortWaitSend() : awaited->buffer->abortWaitRecv();
        }
    }
}

/* Lists a transfer for the watcher while it lives. */
struct Watched {
    mesh &self;
    transfer *awaited;

    Watched(mesh &owner, transfer *started) : self(owner), awaited(started) {
        std::lock_guard<std::mutex> guard(self.lock);
        self.awaited.push_back(awaited);
    }
    ~Watched() {
        std::lock_guard<std::mutex> guard(self.lock);
        self.awaited.erase(std::find(self.awaited.begin(), self.awaited.end(), awaited));
    }
};

/* ---- Connecting ---- */

gloo::transport::tcp::attr place_to_listen(tn_store *store) {
    gloo::transport::tcp::attr place;
    const char *interface = getenv("GLOO_SOCKET_IFNAME"), *address = tn_store_local_address(store);
    if (!interface || !*interface) {
        place.hostname = address ? address : "127.0.0.1";
        return place;
    }
    place.iface.assign(interface, strcspn(interface, ","));
    if (!if_nametoindex(place.iface.c_str()))
        throw std::runtime_error("no interface is named \"" + place.iface + "\"");
    return place;
}

/* Gloo's thread inherits the signal mask and the policy of the thread that makes the device. It writes to sockets that
   may have closed, so it must not take SIGPIPE. It also spins on a lock that the thread it preempted may hold, which on
   few cores makes an all-reduce several times slower; SCHED_BATCH keeps it from preempting. */
void start_threads(mesh &self, const tn_group_setup &setup) {
    gloo::transport::tcp::attr place = place_to_listen(setup.store);
    std::async(std::launch::async, [&] {
        sigset_t all;
        sigfillset(&all);
        pthread_sigmask(SIG_BLOCK, &all, nullptr);
        sched_param priority{};
        pthread_setschedparam(pthread_self(), SCHED_BATCH, &priority);
        self.context = gloo::transport::tcp::CreateDevice(place)->createContext(setup.rank, setup.world_size);
        self.watcher = std::thread(watch, std::ref(self));
    }).get();
}

std::string address_key(int owner, int peer) {
    return std::to_string(owner) + "/" + std::to_string(peer);
}

void connect(mesh &self, const tn_group_setup &setup) {
    self.context->setTimeout(duration_of(setup.timeout / CONNECT_PATIENCE));
    self.sentinels.resize(setup.world_size);
    for (int peer = 0; peer < setup.world_size; peer++) {
        if (peer == setup.rank)
            continue;
        std::vector<char> address = self.context->createPair(peer)->address().bytes();
        tn_store_set(setup.store, address_key(setup.rank, peer).c_str(), address.data(), address.size());
    }
    for (int peer = 0; peer < setup.world_size; peer++) {
        if (peer == setup.rank)
            continue;
        std::string key = address_key(peer, setup.rank);
        const char *keys[] = {key.c_str()};
        tn_store_wait(setup.store, keys, 1, setup.timeout);
        tn_tensor *address = tn_store_get(setup.store, key.c_str());
        if (!address)
            return;
        const char *bytes = static_cast<const char *>(tn_data_ptr(address));
        self.context->getPair(peer)->connect(std::vector<char>(bytes, bytes + tn_numel(address)));
        self.sentinels[peer] = self.context->createUnboundBuffer(nullptr, 0);
        self.sentinels[peer]->recv(peer, SENTINEL_SLOT, 0, 0);
    }
}

/* ---- Transfers ---- */

/* Call it while an exception is being handled. */
void report(const wire &use, int peer) {
    try {
        throw;
    } catch (const std::bad_alloc &) {
        tn_error_set(TN_ERROR_MEMORY, "%s: out of memory in Gloo", use.caller);
    } catch (const std::exception &) {
        if (monotonic_seconds() >= use.deadline)
            tn_error_set(TN_ERROR_TIMEOUT, "%s: rank %d did not answer within %g s", use.caller, peer,
                         use.mesh->timeout);
        else if (use.mesh->broken)
            tn_error_set(TN_ERROR_PEER, "%s: the group was aborted while it waited for rank %d", use.caller, peer);
        else
            tn_error_set(TN_ERROR_PEER, "%s: the connection to rank %d closed: it has ended, or aborted the group",
                         use.caller, peer);
    }
}

transfer *begin(const wire &use, int peer, bool sends, uint64_t slot, void *data, size_t bytes) {
    if (tn_error())
        return nullptr;
    std::unique_ptr<transfer> started;
    try {
        started.reset(new transfer{use.mesh->context->createUnboundBuffer(data, bytes), peer, sends});
        sends ? started->buffer->send(peer, slot, 0, bytes) : started->buffer->recv(peer, slot, 0, bytes);
        return started.release();
    } catch (const std::exception &) {
        report(use, peer);
        mesh_break(use.mesh);
        return nullptr;
    }
}

} // namespace

mesh *mesh_open(const tn_group_setup *setup) {
    mesh *self = nullptr;
    try {
        self = new mesh;
        self->timeout = setup->timeout;
        start_threads(*self, *setup);
        connect(*self, *setup);
    } catch (const std::exception &failure) {
        if (self && self->context)
            tn_error_set(TN_ERROR_PEER, "Gloo cannot connect the ranks: %s", failure.what());
        else
            tn_error_set(TN_ERROR_IO, "Gloo cannot start; check GLOO_SOCKET_IFNAME: %s", failure.what());
    }
    if (!tn_error())
        return self;
    if (self)
        mesh_close(self);
    return nullptr;
}

void mesh_close(mesh *self) {
    {
        std::lock_guard<std::mutex> guard(self->lock);
        self->closed = true;
    }
    self->closing.notify_one();
    if (self->watcher.joinable())
        self->watcher.join();
    delete self;
}

/* Gloo's own close wakes nobody, and resets connections that may hold data. Letting a wait run out does neither. */
void mesh_break(mesh *self) {
    self->broken = true;
    try {
        self->context->createUnboundBuffer(nullptr, 0)->waitRecv(INSTANT);
    } catch (const std::exception &) {
        return;
    }
}

transfer *wire_send(const wire *use, int peer, uint64_t slot, const void *data, size_t bytes) {
    return begin(*use, peer, true, slot, const_cast<void *>(data), bytes);
}

transfer *wire_receive(const wire *use, int peer, uint64_t slot, void *data, size_t bytes) {
    return begin(*use, peer, false, slot, data, bytes);
}

void wire_finish(const wire *use, transfer *started) {
    if (!started)
        return;
    try {
        if (!tn_error()) {
            Watched watched(*use->mesh, started);
            /* The transfer may have ended just before its connection did, so an interruption gets a second look. */
            if (!started->wait(duration_of(use->deadline - monotonic_seconds())))
                started->wait(INSTANT);
        }
    } catch (const std::exception &) {
        report(*use, started->peer);
    }
    if (tn_error())
        mesh_break(use->mesh);
    delete started;
}
