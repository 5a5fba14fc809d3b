/* See sockets.h. */
#include "distributed/store/sockets.h"
#include "distributed/support.h"

#include <errno.h>
#include <limits.h>
#include <math.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

int address_resolve(const char *host, int port, struct address found[MAX_ADDRESSES], const char **problem) {
    char service[16];
    snprintf(service, sizeof service, "%d", port);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, *list;
    int status = getaddrinfo(host, service, &hints, &list), count = 0;
    if (status != 0) {
        *problem = status == EAI_SYSTEM ? strerror(errno) : gai_strerror(status);
        return 0;
    }
    for (struct addrinfo *each = list; each && count < MAX_ADDRESSES; each = each->ai_next) {
        memcpy(&found[count].storage, each->ai_addr, each->ai_addrlen);
        found[count++].size = each->ai_addrlen;
    }
    freeaddrinfo(list);
    return count;
}

int socket_local_address(int socket, char host[NI_MAXHOST]) {
    struct address local = {.size = sizeof local.storage};
    struct sockaddr *name = (struct sockaddr *)&local.storage;
    char service[NI_MAXSERV];
    if (getsockname(socket, name, &local.size) != 0 ||
        getnameinfo(name, local.size, host, NI_MAXHOST, service, sizeof service, NI_NUMERICHOST | NI_NUMERICSERV) != 0)
        return -1;
    return (int)strtol(service, NULL, 10);
}

int milliseconds_until(double deadline) {
    return (int)fmin(fmax(ceil(1e3 * (deadline - monotonic_seconds())), 0), INT_MAX);
}

static bool await_event(int socket, short event, double deadline) {
    for (;;) {
        int ready = poll(&(struct pollfd){.fd = socket, .events = event}, 1, milliseconds_until(deadline));
        if (ready > 0)
            return true;
        if (ready < 0 && errno != EINTR)
            return false;
        if (monotonic_seconds() >= deadline) {
            errno = ETIMEDOUT;
            return false;
        }
    }
}

void socket_close(int socket) {
    int saved = errno;
    shutdown(socket, SHUT_RDWR);
    close(socket);
    errno = saved;
}

static void enable(int socket, int level, int option) {
    setsockopt(socket, level, option, &(int){1}, sizeof(int));
}

/* Keepalives clear away the connections of a machine that has vanished. With SO_REUSEADDR on both ends, no closed
   connection keeps a restarted server from its port. */
static int configured(int socket) {
    if (socket >= 0) {
        enable(socket, IPPROTO_TCP, TCP_NODELAY);
        enable(socket, SOL_SOCKET, SO_KEEPALIVE);
        enable(socket, SOL_SOCKET, SO_REUSEADDR);
    }
    return socket;
}

static int socket_for(const struct address *address) {
    return configured(socket(address->storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

int socket_listen(const struct address *address) {
    int listener = socket_for(address);
    if (listener < 0)
        return -1;
    if (address->storage.ss_family == AF_INET6)
        enable(listener, IPPROTO_IPV6, IPV6_V6ONLY);
    if (bind(listener, (const struct sockaddr *)&address->storage, address->size) == 0 &&
        listen(listener, SOMAXCONN) == 0)
        return listener;
    socket_close(listener);
    return -1;
}

int socket_accept(int listener) {
    return configured(accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));
}

static bool finish_connecting(int socket, double deadline) {
    int problem;
    if (!await_event(socket, POLLOUT, deadline) ||
        getsockopt(socket, SOL_SOCKET, SO_ERROR, &problem, &(socklen_t){sizeof problem}) != 0)
        return false;
    errno = problem;
    return problem == 0;
}

int socket_connect(const struct address *address, double deadline) {
    int socket = socket_for(address);
    if (socket < 0)
        return -1;
    if (connect(socket, (const struct sockaddr *)&address->storage, address->size) == 0 ||
        ((errno == EINPROGRESS || errno == EINTR) && finish_connecting(socket, deadline)))
        return socket;
    socket_close(socket);
    return -1;
}

bool socket_send(int socket, struct span bytes, double deadline) {
    while (bytes.size) {
        ssize_t sent = send(socket, bytes.data, bytes.size, MSG_NOSIGNAL);
        if (sent >= 0)
            span_take(&bytes, (size_t)sent);
        else if ((errno != EAGAIN && errno != EINTR) || !await_event(socket, POLLOUT, deadline))
            return false;
    }
    return true;
}

bool socket_receive(int socket, void *bytes, size_t size, double deadline) {
    for (size_t done = 0; done < size;) {
        ssize_t received = recv(socket, (char *)bytes + done, size - done, 0);
        if (received == 0)
            errno = ECONNRESET;
        if (received > 0)
            done += (size_t)received;
        else if ((errno != EAGAIN && errno != EINTR) || !await_event(socket, POLLIN, deadline))
            return false;
    }
    return true;
}
