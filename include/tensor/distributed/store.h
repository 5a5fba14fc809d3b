/* Stores: tables of keys and bytes that the processes of a job share, and through which they first meet.

   They speak PyTorch's protocols, so ours can serve its clients and use its servers. Nothing is authenticated or
   encrypted: use them on a network that you trust. A store may be used from several threads, and one that waits holds
   up no other. Times are in seconds, and may be INFINITY. A call that runs out of time gives TN_ERROR_TIMEOUT, and the
   store stays usable; one that loses its server gives TN_ERROR_PEER. */
#ifndef TENSOR_DISTRIBUTED_STORE_H
#define TENSOR_DISTRIBUTED_STORE_H

#include <tensor/base.h>

typedef struct tn_store tn_store;

#define TN_STORE_MAX_KEY_BYTES 8191 /* with its prefixes */
#define TN_STORE_MAX_VALUE_BYTES 8388608
#define TN_STORE_MAX_KEYS_PER_CALL 65536

/* Connects to a server, and keeps trying until the timeout, which also bounds every later wait. With `serves`, it first
   starts that server, on this address alone; a port of 0 then picks a free one.

   A process's stores with the same host and port share its server. Freeing the last of them lets other processes
   finish: it waits until they have all left, are all waiting for keys, or have been silent for 2 seconds, and for 10
   seconds at most. */
TN_API tn_store *tn_tcp_store(const char *host, int port, bool serves, double timeout);
/* A file that every process can reach and lock. The last of `world_size` to close it removes it; with -1, it stays.
   A file that holds anything else is refused, and left as it is. */
TN_API tn_store *tn_file_store(const char *path, int world_size, double timeout);
/* The keys of `store` that start with "prefix/". */
TN_API tn_store *tn_prefix_store(const char *prefix, tn_store *store);
/* Of the TCP store underneath, or -1. */
TN_API int tn_store_port(tn_store *store);
/* The numeric address by which this process reaches its TCP store, and so one that its peers can reach. For a file
   store it is NULL. The text lasts as long as the store. */
TN_API const char *tn_store_local_address(tn_store *store);

/* Once it returns, every process sees the value. */
TN_API tn_status tn_store_set(tn_store *store, const char *key, const void *value, size_t bytes);
/* Waits for the key, and gives its value as a vector of uint8. */
TN_API tn_tensor *tn_store_get(tn_store *store, const char *key);
/* Adds to a counter, which starts at 0 and is held as decimal text. `total` may be NULL. */
TN_API tn_status tn_store_add(tn_store *store, const char *key, int64_t amount, int64_t *total);
/* Sets the key if it holds `expected`, or is missing and `expected` is empty. Gives what it holds afterwards, or
   `expected` if it is still missing. */
TN_API tn_tensor *tn_store_compare_set(tn_store *store, const char *key, const void *expected, size_t expected_bytes,
                                       const void *value, size_t bytes);
/* Whether all the keys exist now. */
TN_API bool tn_store_check(tn_store *store, const char *const *keys, int64_t count);
/* Waits until all the keys exist, with this timeout in place of the store's. */
TN_API tn_status tn_store_wait(tn_store *store, const char *const *keys, int64_t count, double timeout);
/* Whether there was such a key. */
TN_API bool tn_store_delete_key(tn_store *store, const char *key);

/* ---- Rendezvous ---- */

/* Meets the job's other processes by "env://", "tcp://HOST:PORT" or "file://PATH"; NULL means the first. A `rank` or
   `world_size` that points at -1 is filled from the URL's query ("?rank=0&world_size=2") or else from RANK and
   WORLD_SIZE. Rank 0 starts the server, unless a launcher has one on that port, and returns once all ranks have come.
   The store's keys are those of this attempt alone, so that a restarted job never reads those of the last. */
TN_API tn_store *tn_rendezvous(const char *url, int *rank, int *world_size, double timeout);
/* Whether torchrun started this process, or tensor-run, which stands in for it. */
TN_API bool tn_is_torchelastic_launched(void);
/* LOCAL_RANK, which is the usual index of this process's GPU; or 0 if no launcher set it. */
TN_API int tn_get_local_rank(void);

#endif
