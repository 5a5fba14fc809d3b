/* TCP sockets with deadlines, which are times on monotonic_seconds' clock. The sockets never block, close on exec, and
   raise no SIGPIPE. A failure sets errno: ETIMEDOUT at the deadline, and ECONNRESET if the other end has closed. */
#ifndef DISTRIBUTED_STORE_SOCKETS_H
#define DISTRIBUTED_STORE_SOCKETS_H

#include "distributed/store/bytes.h"

#include <netdb.h>
#include <sys/socket.h>

struct address {
    struct sockaddr_storage storage;
    socklen_t size;
};

enum { MAX_ADDRESSES = 16 };

/* Fills `found`, and gives their number; with none, `*problem` says why. */
int address_resolve(const char *host, int port, struct address found[MAX_ADDRESSES], const char **problem);
/* The numeric host and the port of this end of a socket; or -1. */
int socket_local_address(int socket, char host[NI_MAXHOST]);

/* These three give a socket, or -1. */
int socket_listen(const struct address *address);
int socket_accept(int listener);
int socket_connect(const struct address *address, double deadline);

bool socket_send(int socket, struct span bytes, double deadline);
bool socket_receive(int socket, void *bytes, size_t size, double deadline);
/* Ends the connection even if a forked child holds a copy of the socket, and keeps errno. */
void socket_close(int socket);

/* The timeout for a poll that should end at the deadline. */
int milliseconds_until(double deadline);

#endif
