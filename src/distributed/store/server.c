/* The server's connections. One thread polls them all and blocks on none, so a slow or silent client delays nobody.
   A client's next request is not served until it has taken the last reply. When connections or buffer space run short,
   the client that has been stuck for longest is dropped. */
#include "distributed/store/server.h"
#include "distributed/store/requests.h"
#include "distributed/store/sockets.h"
#include "distributed/support.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

enum { MAX_CLIENTS = 16384, MAX_BUFFERED_BYTES = 256 << 20, READ_BYTES = 256 << 10, ACCEPTS_PER_ROUND = 256 };
/* A server that is asked to stop serves on while requests keep coming this often, up to a limit. */
enum { LINGER_SILENCE_SECONDS = 2, LINGER_LIMIT_SECONDS = 10 };
static const double accept_retry_seconds = 0.1;

struct client {
    int socket; /* -1 once dropped */
    struct session session;
    struct buffer input;
    size_t sent;      /* of the session's reply */
    size_t buffered;  /* its share of the server's count */
    double active_at; /* when it last sent or took a byte */
};

enum { POLL_STOP, POLL_LISTENER, POLL_CLIENTS };

struct server {
    /* These three are under `servers_lock`. */
    struct server *next;
    int references;
    pid_t process;

    char *given_host, host[NI_MAXHOST];
    int port, listener, stop_event, max_clients;
    pthread_t thread;

    /* The rest is the thread's. */
    struct table table;
    struct client *clients;
    struct pollfd *polls;
    int client_count;
    size_t buffered;
    double now, active_at, accepts_at, stops_at;
    char scratch[READ_BYTES];
};

static pthread_mutex_t servers_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t server_gone = PTHREAD_COND_INITIALIZER;
static struct server *servers;

/* ---- One client ---- */

static void recount(struct server *server, struct client *client) {
    server->buffered -= client->buffered;
    client->buffered = client->input.size + client->session.reply.size + client->session.awaited.size;
    server->buffered += client->buffered;
}

static void drop(struct server *server, struct client *client) {
    socket_close(client->socket);
    client->socket = -1;
    buffer_clear(&client->input);
    session_clear(&client->session);
    recount(server, client);
}

/* These three give false if the client must be dropped. */
static bool receive(struct server *server, struct client *client) {
    ssize_t received = recv(client->socket, server->scratch, sizeof server->scratch, 0);
    if (received <= 0)
        return received < 0 && errno == EAGAIN;
    buffer_append(&client->input, server->scratch, (size_t)received);
    return !client->input.failed;
}

static bool flush(struct client *client) {
    struct buffer *reply = &client->session.reply;
    if (reply->failed || reply->size == 0)
        return !reply->failed;
    ssize_t sent = send(client->socket, reply->data + client->sent, reply->size - client->sent, MSG_NOSIGNAL);
    if (sent < 0)
        return errno == EAGAIN;
    client->sent += (size_t)sent;
    if (client->sent == reply->size) {
        buffer_clear(reply);
        client->sent = 0;
    }
    return true;
}

static bool serve_requests(struct server *server, struct client *client) {
    struct span input = buffer_span(&client->input);
    enum request_result result = REQUEST_SERVED;
    while (result == REQUEST_SERVED) {
        if (!flush(client))
            return false;
        if (client->session.reply.size)
            break;
        result = request_serve(&server->table, &client->session, &input);
    }
    buffer_drop_front(&client->input, client->input.size - input.size);
    return result != REQUEST_REFUSED && !client->input.failed;
}

static void serve(struct server *server, struct client *client) {
    client->active_at = server->active_at = server->now;
    if ((client->session.reply.size || receive(server, client)) && serve_requests(server, client))
        recount(server, client);
    else
        drop(server, client);
}

/* ---- All clients ---- */

static bool is_stranger(const struct client *client) {
    return !client->session.validated;
}

/* Whenever the buffers are over their limit, some client holds more than an equal share. */
static bool is_hoarding(const struct client *client) {
    return client->buffered > MAX_BUFFERED_BYTES / MAX_CLIENTS;
}

/* Drops the client of this kind that has been silent for longest, and gives its place; or -1. */
static int evict(struct server *server, bool (*qualifies)(const struct client *)) {
    const struct client *clients = server->clients;
    int oldest = -1;
    for (int i = 0; i < server->client_count; i++)
        if (clients[i].socket >= 0 && qualifies(&clients[i]) &&
            (oldest < 0 || clients[i].active_at < clients[oldest].active_at))
            oldest = i;
    if (oldest >= 0)
        drop(server, &server->clients[oldest]);
    return oldest;
}

static void forget_dropped(struct server *server) {
    int kept = 0;
    for (int i = 0; i < server->client_count; i++)
        if (server->clients[i].socket >= 0)
            server->clients[kept++] = server->clients[i];
    server->client_count = kept;
}

static void accept_clients(struct server *server) {
    for (int i = 0; i < ACCEPTS_PER_ROUND; i++) {
        int socket = socket_accept(server->listener);
        if (socket < 0) {
            /* With no descriptor to spare the listener stays readable, and polling it would spin. */
            if (errno != EAGAIN)
                server->accepts_at = server->now + accept_retry_seconds;
            return;
        }
        bool full = server->client_count == server->max_clients;
        int place = full ? evict(server, is_stranger) : server->client_count++;
        if (place >= 0)
            server->clients[place] = (struct client){.socket = socket, .active_at = server->now};
        else
            socket_close(socket);
    }
}

/* When to stop: never, until asked to; and then at once if no client is left that could set a key or use one. */
static double stop_time(const struct server *server) {
    if (isinf(server->stops_at))
        return INFINITY;
    for (int i = 0; i < server->client_count; i++)
        if (server->clients[i].session.validated && !server->clients[i].session.waiting)
            return fmin(server->stops_at, server->active_at + LINGER_SILENCE_SECONDS);
    return 0;
}

static void await_events(struct server *server, double deadline) {
    bool accepts = server->now >= server->accepts_at;
    server->polls[POLL_STOP] = (struct pollfd){.fd = isinf(server->stops_at) ? server->stop_event : -1, POLLIN, 0};
    server->polls[POLL_LISTENER] = (struct pollfd){.fd = accepts ? server->listener : -1, POLLIN, 0};
    for (int i = 0; i < server->client_count; i++) {
        const struct client *client = &server->clients[i];
        short events = client->session.reply.size || client->session.reply.failed ? POLLOUT : POLLIN;
        server->polls[POLL_CLIENTS + i] = (struct pollfd){.fd = client->socket, .events = events};
    }
    int timeout = milliseconds_until(accepts ? deadline : fmin(deadline, server->accepts_at));
    if (poll(server->polls, (nfds_t)server->client_count + POLL_CLIENTS, timeout) < 0)
        poll(NULL, 0, 10);
    server->now = monotonic_seconds();
}

static void handle_events(struct server *server) {
    for (int i = 0; i < server->client_count; i++) {
        if (server->polls[POLL_CLIENTS + i].revents && server->clients[i].socket >= 0)
            serve(server, &server->clients[i]);
        while (server->buffered > MAX_BUFFERED_BYTES && evict(server, is_hoarding) >= 0)
            continue;
    }
    forget_dropped(server);
    for (int i = 0; i < server->client_count; i++)
        session_review_wait(&server->table, &server->clients[i].session);
    if (server->polls[POLL_LISTENER].revents)
        accept_clients(server);
    if (server->polls[POLL_STOP].revents) {
        server->active_at = server->now;
        server->stops_at = server->now + LINGER_LIMIT_SECONDS;
    }
}

static void *run(void *data) {
    struct server *server = data;
    while (server->now < stop_time(server)) {
        await_events(server, stop_time(server));
        handle_events(server);
    }
    return NULL;
}

/* ---- Starting and stopping ---- */

static void destroy(struct server *server) {
    if (server->listener >= 0)
        socket_close(server->listener);
    if (server->stop_event >= 0)
        close(server->stop_event);
    for (int i = 0; i < server->client_count; i++)
        drop(server, &server->clients[i]);
    table_clear(&server->table);
    free(server->clients);
    free(server->polls);
    free(server->given_host);
    free(server);
}

/* Listens on the first of the host's addresses that this machine has, which is the first that clients try. Gives NULL,
   or the problem. */
static const char *listen_on(struct server *server, const char *host, int port) {
    struct address addresses[MAX_ADDRESSES];
    const char *problem = NULL;
    int count = address_resolve(host, port, addresses, &problem);
    for (int i = 0; i < count; i++) {
        server->listener = socket_listen(&addresses[i]);
        if (server->listener >= 0) {
            server->port = socket_local_address(server->listener, server->host);
            return server->port < 0 ? strerror(errno) : NULL;
        }
        bool absent = errno == EADDRNOTAVAIL || errno == EAFNOSUPPORT;
        problem = strerror(errno);
        if (!absent)
            break;
    }
    return problem;
}

/* The thread takes none of the program's signals. Gives NULL, or the problem. */
static const char *start_thread(struct server *server) {
    server->stop_event = eventfd(0, EFD_CLOEXEC);
    if (server->stop_event < 0)
        return strerror(errno);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int status = pthread_create(&server->thread, NULL, run, server);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return status ? strerror(status) : NULL;
}

/* A quarter of the process's descriptors are left for its other needs. */
static int client_limit(void) {
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) != 0 || files.rlim_cur / 4 * 3 > MAX_CLIENTS)
        return MAX_CLIENTS;
    return (int)(files.rlim_cur / 4 * 3);
}

static struct server *start(const char *host, int port, const char *caller) {
    struct server *server = heap_zeroed(1, sizeof *server);
    if (!server)
        return NULL;
    server->process = getpid();
    server->listener = server->stop_event = -1;
    server->stops_at = INFINITY;
    server->max_clients = client_limit();
    server->given_host = heap_string(host);
    server->clients = heap_zeroed((size_t)server->max_clients, sizeof *server->clients);
    server->polls = heap_zeroed((size_t)server->max_clients + POLL_CLIENTS, sizeof *server->polls);
    if (server->given_host && server->clients && server->polls) {
        errno = 0;
        const char *problem = listen_on(server, host, port);
        if (!problem)
            problem = start_thread(server);
        if (!problem)
            return server;
        tn_error_set(errno == ENOMEM ? TN_ERROR_MEMORY : TN_ERROR_IO, "%s: cannot serve on %s port %d: %s", caller,
                     host, port, problem);
    }
    destroy(server);
    return NULL;
}

/* ---- Sharing ---- */

static void lock_servers(void) {
    pthread_mutex_lock(&servers_lock);
}

static void unlock_servers(void) {
    pthread_mutex_unlock(&servers_lock);
}

__attribute__((constructor)) static void survive_forks(void) {
    pthread_atfork(lock_servers, unlock_servers, unlock_servers);
}

/* One that has no references is stopping, and still holds the port, so this waits for it to go. */
static struct server *find_running(const char *host, int port) {
    for (;;) {
        struct server *server = servers;
        while (server && (server->process != getpid() || server->port != port || strcmp(server->given_host, host) != 0))
            server = server->next;
        if (!server || server->references > 0)
            return server;
        pthread_cond_wait(&server_gone, &servers_lock);
    }
}

struct server *server_acquire(const char *host, int port, bool starts, const char *caller) {
    lock_servers();
    struct server *server = find_running(host, port);
    if (!server && starts) {
        server = start(host, port, caller);
        if (server) {
            server->next = servers;
            servers = server;
        }
    }
    if (server)
        server->references++;
    unlock_servers();
    return server;
}

void server_release(struct server *server) {
    /* A forked child has no such thread, and its copy of the thread's data may be half changed. */
    if (!server || server->process != getpid())
        return;
    lock_servers();
    bool last = --server->references == 0;
    unlock_servers();
    if (!last)
        return;
    eventfd_write(server->stop_event, 1);
    pthread_join(server->thread, NULL);

    lock_servers();
    struct server **link = &servers;
    while (*link != server)
        link = &(*link)->next;
    *link = server->next;
    destroy(server);
    pthread_cond_broadcast(&server_gone);
    unlock_servers();
}

const char *server_host(const struct server *server) {
    return server->host;
}

int server_port(const struct server *server) {
    return server->port;
}
