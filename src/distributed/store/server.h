/* The TCP store's server. A process has one for each host and port, which its stores share. */
#ifndef DISTRIBUTED_STORE_SERVER_H
#define DISTRIBUTED_STORE_SERVER_H

#include <stdbool.h>

struct server;

/* A reference to this process's server. If there is none, it starts one if `starts`, and otherwise gives NULL with no
   error. */
struct server *server_acquire(const char *host, int port, bool starts, const char *caller);
/* The last release stops it, once its clients have had time to finish. NULL is fine. */
void server_release(struct server *server);
/* Where it listens; the host is numeric. */
const char *server_host(const struct server *server);
int server_port(const struct server *server);

#endif
