/* What the tests of stores share. Their servers are all on loopback, at ports that the kernel picks. */
#ifndef TESTS_DISTRIBUTED_STORE_SUPPORT_H
#define TESTS_DISTRIBUTED_STORE_SUPPORT_H

#include "support/test.h"

#include <string.h>
#include <tensor/distributed/store.h>
#include <unistd.h>

#define LOOPBACK "127.0.0.1"
/* A timeout that should never be reached, and one that is meant to be. */
#define PATIENT 60.0
#define BRIEF 0.05
#define KEYS(...) (const char *[]){__VA_ARGS__}, COUNT_OF(((const char *[]){__VA_ARGS__}))

double seconds_now(void);
/* A new path in the temporary folder, with no file. */
tn_text fresh_path(void);
/* A socket that holds a port and does not listen, so that connections are refused until a store serves there. */
int reserve_port(int *port);

tn_status set_text(tn_store *store, const char *key, const char *text);
bool is_text(tn_tensor *value, const char *text);

#endif
