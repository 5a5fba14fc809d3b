/* From a worker's options and the environment to its store, its keys and its port. */
#include "rpc/worker.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <string.h>

#define CALLER "rpc_new"

/* The smallest limit on a message still has room for the longest error. */
enum { SHORTEST_SECRET = 16, SMALLEST_MESSAGE_LIMIT = 4096, MOST_THREADS = 4096 };

static const tn_rpc_options defaults = {.size = sizeof defaults,
                                        .rank = -1,
                                        .world_size = -1,
                                        .timeout = 60,
                                        .start_timeout = 300,
                                        .peer_timeout = 30,
                                        .max_message_bytes = INT64_C(1) << 30,
                                        .max_queued_calls = 65536,
                                        .max_queued_bytes = INT64_C(4) << 30,
                                        .threads = 16};

void tn_rpc_options_init(tn_rpc_options *options, size_t size) {
    options_write(options, size, &defaults, sizeof defaults);
}

static void require_time(const char *name, double seconds) {
    if (!(seconds > 0))
        tn_error_set(TN_ERROR_ARGUMENT, CALLER ": `%s` must be positive, but is %g", name, seconds);
}

static void require_range(const char *name, int64_t value, int64_t least, int64_t most) {
    if (value < least || value > most)
        tn_error_set(TN_ERROR_ARGUMENT, CALLER ": `%s` must be at %s %" PRId64 ", but is %" PRId64, name,
                     value < least ? "least" : "most", value < least ? least : most, value);
}

static void check_numbers(const tn_rpc_options *options) {
    require_time("timeout", options->timeout);
    require_time("start_timeout", options->start_timeout);
    require_time("peer_timeout", options->peer_timeout);
    require_range("max_message_bytes", options->max_message_bytes, SMALLEST_MESSAGE_LIMIT, INT64_MAX);
    require_range("max_queued_calls", options->max_queued_calls, 1, INT64_MAX);
    require_range("max_queued_bytes", options->max_queued_bytes, 1, INT64_MAX);
    require_range("port", options->port, 0, UINT16_MAX);
    require_range("threads", options->threads, 1, MOST_THREADS);
    if (options->device.type == TN_DEVICE_META)
        tn_error_set(TN_ERROR_DEVICE, CALLER ": tensors cannot arrive on the meta device");
    tn_free(tn_default_stream(options->device));
}

/* ---- Where it may listen ---- */

enum reach { REACH_INVALID, REACH_LOOPBACK, REACH_ONE_NETWORK, REACH_EVERYWHERE };

static enum reach reach_of(const char *address) {
    struct in_addr four;
    struct in6_addr six;
    if (inet_pton(AF_INET, address, &four) == 1) {
        if (ntohl(four.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET)
            return REACH_LOOPBACK;
        return four.s_addr == INADDR_ANY ? REACH_EVERYWHERE : REACH_ONE_NETWORK;
    }
    if (inet_pton(AF_INET6, address, &six) != 1)
        return REACH_INVALID;
    if (IN6_IS_ADDR_LOOPBACK(&six))
        return REACH_LOOPBACK;
    return IN6_IS_ADDR_UNSPECIFIED(&six) ? REACH_EVERYWHERE : REACH_ONE_NETWORK;
}

static void read_environment(tn_rpc_options *options) {
    const char *trusted = getenv("TN_RPC_TRUSTED_NETWORK");
    options->trusted_network |= trusted && strcmp(trusted, "1") == 0;
    options->secret = options->secret ? options->secret : getenv("TN_RPC_SECRET");
}

static void check_exposure(const tn_rpc_options *options) {
    enum reach reach = options->address ? reach_of(options->address) : REACH_LOOPBACK;
    const char *endpoint = options->public_endpoint;
    if (options->secret && strlen(options->secret) < SHORTEST_SECRET)
        tn_error_set(TN_ERROR_ARGUMENT, CALLER ": a secret needs at least %d bytes, but this one has %zu",
                     SHORTEST_SECRET, strlen(options->secret));
    else if (reach == REACH_INVALID)
        tn_error_set(TN_ERROR_ARGUMENT, CALLER ": \"%.200s\" is not a numeric address", options->address);
    else if (reach != REACH_LOOPBACK && !options->secret && !options->trusted_network)
        tn_error_set(TN_ERROR_ARGUMENT,
                     CALLER ": anyone could call a worker that listens on %s; give it a secret, or set trusted_network",
                     options->address);
    else if (reach == REACH_EVERYWHERE && !endpoint)
        tn_error_set(TN_ERROR_ARGUMENT, CALLER ": a worker that listens on %s needs a public_endpoint to be found at",
                     options->address);
    else if (endpoint && (!strchr(endpoint, ':') || strlen(endpoint) >= ENDPOINT_ROOM))
        tn_error_set(TN_ERROR_ARGUMENT, CALLER ": the public_endpoint must be HOST:PORT, not \"%.200s\"", endpoint);
}

static const char *choose_address(const tn_rpc_options *options, tn_store *store) {
    const char *address = options->address;
    if (!address && (options->secret || options->trusted_network))
        address = tn_store_local_address(store);
    return address ? address : "127.0.0.1";
}

/* ---- The whole ---- */

static tn_store *find_store(tn_rpc_options *options) {
    if (options->store && options->init_method)
        tn_error_set(TN_ERROR_ARGUMENT, CALLER ": give a store or an init_method, not both");
    if (options->store)
        tn_store_port(options->store);
    tn_store *store = options->store ? tn_ref(options->store)
                                     : tn_rendezvous(options->init_method, &options->rank, &options->world_size,
                                                     options->start_timeout);
    require_range("world_size", options->world_size, 1, TN_RPC_MAX_WORKERS);
    require_range("rank", options->rank, 0, (int64_t)options->world_size - 1);
    return store;
}

bool worker_configure(struct worker *worker, const tn_rpc_options *given) {
    tn_rpc_options options = defaults;
    if (!options_read(&options, sizeof options, given, CALLER))
        return false;
    read_environment(&options);
    check_numbers(&options);
    check_exposure(&options);
    worker->store = tn_keep(find_store(&options));
    if (options.secret)
        keys_make(worker, options.secret);
    if (tn_error())
        return false;
    worker->options = options;
    worker->options.init_method = worker->options.secret = worker->options.address = NULL;
    worker->options.public_endpoint = NULL;
    worker->options.store = NULL;
    return sockets_listen(worker, choose_address(&options, worker->store), options.public_endpoint);
}
