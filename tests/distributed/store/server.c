/* The TCP store's server under clients that misbehave, its limits and its lifetime. */
#include "support.h"
#include "support/caps.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>

/* Requests, spelled out so that they do not depend on the library's own encoding. */
#define VALIDATE "\0\xCE\xF7\x85\x3C"
#define PING "\15ping"
#define U64(low) low "\0\0\0\0\0\0\0"
#define BYTES(literal) literal, sizeof(literal) - 1

static char large[TN_STORE_MAX_VALUE_BYTES];

static tn_store *serve(void) {
    return tn_tcp_store(LOOPBACK, 0, true, PATIENT);
}

static int connect_to(const char *host, int port) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons((uint16_t)port)};
    inet_pton(AF_INET, host, &address.sin_addr);
    int client = socket(AF_INET, SOCK_STREAM, 0);
    setsockopt(client, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = (time_t)PATIENT}, sizeof(struct timeval));
    setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (connect(client, (struct sockaddr *)&address, sizeof address) == 0)
        return client;
    close(client);
    return -1;
}

static bool sends(int client, const char *bytes, size_t size) {
    return send(client, bytes, size, MSG_NOSIGNAL) == (ssize_t)size;
}

static bool receives(int client, const char *bytes, size_t size) {
    char reply[32];
    return recv(client, reply, size, MSG_WAITALL) == (ssize_t)size && memcmp(reply, bytes, size) == 0;
}

static bool is_dropped(int client) {
    char byte;
    ssize_t count = recv(client, &byte, 1, 0);
    return count == 0 || (count < 0 && errno == ECONNRESET);
}

static bool is_greeted(int client) {
    return sends(client, BYTES(VALIDATE PING)) && receives(client, BYTES("ping"));
}

static int greeted_client(int port) {
    int client = connect_to(LOOPBACK, port);
    EXPECT(is_greeted(client));
    return client;
}

/* ---- Addresses ---- */

TEST(it_listens_on_the_given_address_alone) {
    int port, holder = reserve_port(&port);
    tn_store *store = tn_tcp_store("127.0.0.2", port, true, PATIENT);
    EXPECT(tn_store_port(store) == port && connect_to(LOOPBACK, port) == -1);
    EXPECT_FAILURE(tn_tcp_store(LOOPBACK, port, false, 0.3), NULL, TN_ERROR_TIMEOUT, "Connection refused");
    close(holder);
}

TEST(it_serves_by_name_and_over_ipv6) {
    EXPECT_OK(set_text(tn_tcp_store("localhost", 0, true, PATIENT), "k", "v"));
    struct sockaddr_in6 address = {.sin6_family = AF_INET6, .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    int probe = socket(AF_INET6, SOCK_STREAM, 0);
    bool has_ipv6 = bind(probe, (struct sockaddr *)&address, sizeof address) == 0;
    close(probe);
    int rank = 0, world_size = 1;
    tn_store *store = tn_rendezvous("tcp://[::1]:0", &rank, &world_size, PATIENT);
    if (has_ipv6)
        EXPECT(store && strcmp(tn_store_local_address(store), "::1") == 0);
    else
        EXPECT_NO_PROBLEM(test_take_error(TN_ERROR_IO, "cannot serve on ::1"));
}

TEST(a_port_that_another_program_has_is_an_error) {
    int port, holder = reserve_port(&port);
    EXPECT(listen(holder, 4) == 0);
    EXPECT_FAILURE(tn_tcp_store(LOOPBACK, port, true, PATIENT), NULL, TN_ERROR_IO, "in use");
    EXPECT_FAILURE(tn_tcp_store(LOOPBACK, port, false, BRIEF), NULL, TN_ERROR_TIMEOUT, "did not answer");
    close(holder);
}

TEST(its_descriptors_close_on_exec_and_with_the_store) {
    enum { RANGE = 64 };
    int before[RANGE], opened = 0;
    for (int file = 0; file < RANGE; file++)
        before[file] = fcntl(file, F_GETFD);
    tn_store *store = serve();
    for (int file = 0; file < RANGE; file++) {
        if (fcntl(file, F_GETFD) != before[file]) {
            EXPECT(fcntl(file, F_GETFD) == FD_CLOEXEC);
            opened++;
        }
    }
    tn_free(store);
    for (int file = 0; file < RANGE; file++)
        EXPECT(fcntl(file, F_GETFD) == before[file]);
    EXPECT(opened >= 3);
}

/* ---- Clients that misbehave ---- */

TEST(malformed_requests_end_only_their_own_connection) {
    static const struct {
        const char *bytes;
        size_t size;
    } requests[] = {
        {BYTES("GET / HTTP/1.1\r\n\r\n")},
        {BYTES(PING)},                                           /* before validating */
        {BYTES("\0\xCE\xF7\x85\x3D")},                           /* the wrong magic */
        {BYTES(VALIDATE "\xFF")},                                /* no such opcode */
        {BYTES(VALIDATE "\16")},                                 /* a queue's */
        {BYTES(VALIDATE "\1\1\x20\0\0\0\0\0\0")},                /* a key one byte too long */
        {BYTES(VALIDATE "\1" U64("\2") "/k\1\0\x80\0\0\0\0\0")}, /* and such a value */
        {BYTES(VALIDATE "\3\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF")},  /* a length that wraps */
        {BYTES(VALIDATE "\6\1\0\1\0\0\0\0\0")},                  /* one key too many */
    };
    tn_store *store = serve();
    set_text(store, "k", "kept");
    for (int i = 0; i < COUNT_OF(requests); i++) {
        int client = connect_to(LOOPBACK, tn_store_port(store));
        EXPECT(sends(client, requests[i].bytes, requests[i].size) && is_dropped(client));
        close(client);
        EXPECT(is_text(tn_store_get(store, "k"), "kept"));
    }
}

TEST(slow_silent_and_deaf_clients_delay_nobody) {
    tn_store *store = serve();
    int port = tn_store_port(store);
    int silent = connect_to(LOOPBACK, port), slow = connect_to(LOOPBACK, port), deaf = greeted_client(port);
    tn_store_set(store, "l", large, sizeof large);
    for (int i = 0; i < 100; i++)
        EXPECT(sends(deaf, BYTES("\3" U64("\2") "/l")));

    static const char request[] = VALIDATE "\4" U64("\2") "/n" U64("\7");
    for (size_t i = 0; i < sizeof request - 1; i++)
        EXPECT(!tn_store_check(store, KEYS("n")) && !tn_error() && sends(slow, &request[i], 1));
    EXPECT(receives(slow, BYTES(U64("\7"))));

    /* The server is left writing to a connection that has gone. */
    close(deaf);
    close(slow);
    close(silent);
    EXPECT(is_text(tn_store_get(store, "n"), "7"));
}

/* ---- Limits ---- */

TEST(a_full_table_refuses_more_and_keeps_what_it_has) {
    tn_store *store = serve();
    char key[2] = "";
    for (key[0] = 1; key[0] < 32; key[0]++)
        EXPECT_OK(tn_store_set(store, key, large, sizeof large));
    EXPECT_ERROR(tn_store_set(store, "last", large, sizeof large), TN_ERROR_PEER, "is full");
    EXPECT(tn_store_delete_key(store, "\1") && tn_store_check(store, KEYS("\2", "\37")));
    EXPECT_OK(tn_store_set(store, "last", large, sizeof large));
}

TEST(a_reply_or_a_value_cannot_be_grown_past_its_limit) {
    tn_store *store = serve();
    tn_store_set(store, "l", large, sizeof large);
    int getter = greeted_client(tn_store_port(store)), appender = greeted_client(tn_store_port(store));
    EXPECT(sends(getter, BYTES("\12" U64("\5"))));
    for (int i = 0; i < 5; i++)
        EXPECT(sends(getter, BYTES(U64("\2") "/l")));
    EXPECT(sends(appender, BYTES("\11" U64("\2") "/l" U64("\1") "x")));
    EXPECT(is_dropped(getter) && is_dropped(appender) && tn_numel(tn_store_get(store, "l")) == sizeof large);
    close(getter);
    close(appender);
}

TEST(appending_costs_what_is_added_and_not_what_is_there) {
    enum { APPENDS = 20000, START = sizeof large - 2 * (size_t)APPENDS };
    tn_store *store = serve();
    tn_store_set(store, "l", large, START);
    int client = greeted_client(tn_store_port(store));
    caps_begin(2, 100 << 20);
    bool sent = true;
    for (int i = 0; i < APPENDS && sent; i++)
        sent = sends(client, BYTES("\11" U64("\2") "/l" U64("\2") "xy\11" U64("\2") "/m" U64("\1") "z"));
    EXPECT(sent && sends(client, BYTES(PING)) && receives(client, BYTES("ping")));
    caps_end();
    close(client);

    tn_tensor *grown = tn_store_get(store, "l"), *made = tn_store_get(store, "m");
    EXPECT(tn_numel(grown) == sizeof large && tn_numel(made) == APPENDS);
    const char *bytes = tn_data_ptr(grown);
    EXPECT(memcmp(bytes, large, START) == 0 && tn_item(tn_all(tn_eq(made, tn_int('z')))) == 1);
    for (size_t i = START; i < sizeof large; i += 2)
        EXPECT(memcmp(bytes + i, "xy", 2) == 0);
}

TEST(a_request_past_a_limit_is_refused_before_it_has_all_come) {
    tn_store *store = serve();
    int client = greeted_client(tn_store_port(store));
    caps_begin(1, 100 << 20);
    EXPECT(sends(client, BYTES("\13" U64("\4"))));
    for (int i = 0; i < 4; i++)
        EXPECT(sends(client, BYTES(U64("\2") "/l\0\0\x80\0\0\0\0\0")) &&
               (i == 3 || sends(client, large, sizeof large)));
    EXPECT(is_dropped(client) && !tn_store_check(store, KEYS("l")));
    caps_end();
    close(client);
}

TEST(a_call_may_have_only_so_many_keys_of_so_many_bytes) {
    static const char *keys[TN_STORE_MAX_KEYS_PER_CALL + 1];
    static char long_key[TN_STORE_MAX_KEY_BYTES + 1];
    memset(long_key, 'k', TN_STORE_MAX_KEY_BYTES);
    tn_store *store = serve();
    set_text(store, "k", "v");
    caps_begin(1, 50 << 20);
    for (int i = 0; i < COUNT_OF(keys); i++)
        keys[i] = "k";
    EXPECT(tn_store_check(store, keys, TN_STORE_MAX_KEYS_PER_CALL));
    EXPECT_ERROR(tn_store_check(store, keys, COUNT_OF(keys)), TN_ERROR_ARGUMENT, "65536");
    for (int i = 0; i < COUNT_OF(keys); i++)
        keys[i] = long_key;
    EXPECT_ERROR(tn_store_check(store, keys, TN_STORE_MAX_KEYS_PER_CALL), TN_ERROR_ARGUMENT, "bytes");
    caps_end();
}

/* Another client's ping between the bytes makes the server take them one at a time. */
TEST(a_long_request_that_trickles_in_is_not_read_again_for_each_byte) {
    enum { EMPTY_PAIRS = TN_STORE_MAX_KEYS_PER_CALL - 1, TRICKLED = 0x2000 };
    tn_store *store = serve();
    int slow = greeted_client(tn_store_port(store)), other = greeted_client(tn_store_port(store));
    /* The time goes on system calls, which a sanitizer does not slow. */
    caps_begin(TEST_SANITIZED ? 1 : 4, 20 << 20);
    EXPECT(sends(slow, BYTES("\13\0\0\1\0\0\0\0\0")) && sends(slow, large, 2 * sizeof(int64_t) * EMPTY_PAIRS));
    EXPECT(sends(slow, BYTES(U64("\2") "/t\0\x20\0\0\0\0\0\0")));
    for (int i = 0; i < TRICKLED; i++)
        EXPECT(sends(slow, BYTES("x")) && is_greeted(other));
    EXPECT(tn_numel(tn_store_get(store, "t")) == TRICKLED);
    caps_end();
    close(slow);
    close(other);
}

TEST(when_buffers_run_short_the_longest_stuck_client_goes) {
    tn_store *store = serve();
    tn_store_set(store, "l", large, sizeof large);
    int stuck = greeted_client(tn_store_port(store)), idle = greeted_client(tn_store_port(store)), deaf[11];
    EXPECT(sends(stuck, BYTES("\1" U64("\2") "/s\0\0\x80\0\0\0\0\0")) && sends(stuck, large, 20000));
    EXPECT(is_greeted(idle));
    /* Each leaves a reply of 24 MiB unread. */
    for (int i = 0; i < COUNT_OF(deaf); i++) {
        deaf[i] = greeted_client(tn_store_port(store));
        EXPECT(sends(deaf[i], BYTES("\12" U64("\3") U64("\2") "/l" U64("\2") "/l" U64("\2") "/l")));
        EXPECT(receives(deaf[i], BYTES("\0\0\x80\0\0\0\0\0")));
    }
    EXPECT(is_dropped(stuck) && is_greeted(idle));
    for (int i = 0; i < COUNT_OF(deaf); i++)
        close(deaf[i]);
    close(stuck);
    close(idle);
}

TEST(when_connections_run_short_strangers_go_and_then_newcomers_are_refused) {
    enum { FILES = 32, LIMIT = 24 };
    struct rlimit before;
    getrlimit(RLIMIT_NOFILE, &before);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){FILES, before.rlim_max});
    tn_store *store = serve();
    setrlimit(RLIMIT_NOFILE, &before);

    int port = tn_store_port(store), stranger = connect_to(LOOPBACK, port), clients[LIMIT - 1];
    for (int i = 0; i < COUNT_OF(clients); i++)
        clients[i] = greeted_client(port);
    int newcomer = connect_to(LOOPBACK, port);
    EXPECT(is_dropped(stranger) && is_dropped(newcomer));
    EXPECT_OK(set_text(store, "k", "v"));
    for (int i = 0; i < COUNT_OF(clients); i++)
        close(clients[i]);
    close(stranger);
    close(newcomer);
    EXPECT(is_text(tn_store_get(tn_tcp_store(LOOPBACK, port, false, PATIENT), "k"), "v"));
}

/* ---- Its lifetime ---- */

TEST(a_process_shares_its_server_until_the_last_store_goes) {
    int port, holder = reserve_port(&port);
    tn_store *first = tn_tcp_store(LOOPBACK, port, true, PATIENT);
    tn_store *second = tn_tcp_store(LOOPBACK, port, true, PATIENT);
    set_text(first, "k", "v");
    tn_free(first);
    EXPECT(is_text(tn_store_get(second, "k"), "v"));
    tn_free(second);
    EXPECT(connect_to(LOOPBACK, port) == -1);
    EXPECT(!tn_store_check(tn_tcp_store(LOOPBACK, port, true, PATIENT), KEYS("k")));
    close(holder);
}

static void *free_store(void *store) {
    tn_free(store);
    return NULL;
}

TEST(a_closing_server_lets_a_peer_finish_but_does_not_keep_it_waiting) {
    tn_store *store = tn_keep(serve());
    set_text(store, "k", "v");
    int peer = greeted_client(tn_store_port(store));
    pthread_t closer;
    EXPECT(pthread_create(&closer, NULL, free_store, store) == 0);
    poll(NULL, 0, 100);
    EXPECT(sends(peer, BYTES("\3" U64("\2") "/k")) && receives(peer, BYTES(U64("\1") "v")));
    EXPECT(sends(peer, BYTES("\6" U64("\1") U64("\2") "/x")) && is_dropped(peer));
    pthread_join(closer, NULL);
    close(peer);
}

TEST(a_frozen_or_killed_server_gives_an_error_and_no_signal) {
    int port, holder = reserve_port(&port), status;
    pid_t server = test_fork();
    if (server == 0) {
        tn_tcp_store(LOOPBACK, port, true, PATIENT);
        _exit(poll(NULL, 0, 1000 * (int)PATIENT));
    }
    tn_store *patient = tn_tcp_store(LOOPBACK, port, false, PATIENT), *hasty = tn_tcp_store(LOOPBACK, port, false, 1);
    EXPECT(hasty && kill(server, SIGSTOP) == 0 && waitpid(server, &status, WUNTRACED) == server);
    set_text(hasty, "k", "v");
    EXPECT(kill(server, SIGKILL) == 0 && waitpid(server, &status, 0) == server);
    EXPECT_NO_PROBLEM(test_take_error(TN_ERROR_TIMEOUT, "did not answer"));
    EXPECT_ERROR(tn_store_set(patient, "k", large, sizeof large), TN_ERROR_PEER, "hung up");
    EXPECT_ERROR(tn_store_get(patient, "k"), TN_ERROR_PEER, "Connection refused");
    close(holder);
}
