/* The caching allocator. Each device has one, the CPU included; docs/memory.md says how it works. */
#ifndef TENSOR_MEMORY_H
#define TENSOR_MEMORY_H

#include <tensor/base.h>

typedef struct tn_memory_stats {
    size_t size;            /* set by you to sizeof(tn_memory_stats) */
    int64_t allocated;      /* bytes in blocks that are in use */
    int64_t peak_allocated; /* on the CPU this can count up to 2 MiB of each thread's cached small blocks */
    int64_t reserved;       /* bytes held from the system: in use and cached */
    int64_t peak_reserved;
    int64_t segments;           /* pieces held from the system now */
    int64_t system_allocations; /* pieces ever asked of the system; a steady training loop adds none */
    int64_t retries;            /* times that cached memory was released to serve a request */
    int64_t refusals;           /* out-of-memory errors */
} tn_memory_stats;

/* tn_memory_stats stats = {.size = sizeof stats}; tn_memory_get_stats(device, &stats); */
TN_API tn_status tn_memory_get_stats(tn_device device, tn_memory_stats *stats);
TN_API int64_t tn_memory_allocated(tn_device device);
TN_API int64_t tn_memory_reserved(tn_device device);
TN_API tn_status tn_memory_reset_peaks(tn_device device);

/* The device's own count of its free and total bytes. Either pointer may be NULL. */
TN_API tn_status tn_memory_info(tn_device device, int64_t *free_bytes, int64_t *total_bytes);

/* Gives back to the system every cached segment that is wholly unused. For the CPU, that covers pinned memory too. */
TN_API tn_status tn_memory_trim(tn_device device);
/* Refuses requests that would take the reserved bytes past `bytes`. TN_NONE lifts the limit. */
TN_API tn_status tn_memory_set_limit(tn_device device, int64_t bytes);
/* Blocks of this size and above are never split, serve only a request within 20 MiB of their size, and are released
   first under pressure. The default is 200 MiB, the least is over 20 MiB, and TN_NONE turns the rule off. */
TN_API tn_status tn_memory_set_oversize(tn_device device, int64_t bytes);

/* A copy of a CPU tensor in page-locked memory, which a GPU can read and write while the host goes on. */
TN_API tn_tensor *tn_pin_memory(tn_tensor *tensor);
TN_API bool tn_is_pinned(tn_tensor *tensor);

/* ---- Giving up a storage's bytes for a while, from under its views and the tape ---- */

/* Frees the bytes that the tensor shares with its views. They keep their shapes, and to use one is an error until the
   storage is refilled. Addresses taken before, as by DLPack or a CUDA graph, become invalid. Numbers and borrowed
   memory are refused. To release a storage again does nothing. */
TN_API tn_status tn_storage_release(tn_tensor *tensor);
/* Moves the bytes of `source`'s storage, which is left released, into the released storage of `tensor`. The two have
   the same size and device. It does not count as a write, so the tape takes the bytes for those that it saved. */
TN_API tn_status tn_storage_refill(tn_tensor *tensor, tn_tensor *source);
TN_API bool tn_storage_is_released(tn_tensor *tensor);

#endif
