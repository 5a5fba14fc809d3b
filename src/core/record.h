/* Memory for the small records that every op makes and frees: tensors, storages and the tape's nodes. Each context
   keeps freed ones by size, since malloc's own cache holds only seven of a size and a tape frees thousands at once. */
#ifndef CORE_RECORD_H
#define CORE_RECORD_H

#include "core/context.h"
#include "core/heap.h"

#ifdef __SANITIZE_ADDRESS__
enum { MOST_SPARE_BYTES = 0 }; /* so that it sees every free */
#else
enum { MOST_SPARE_BYTES = 2 << 20 };
#endif

static inline size_t record_units(size_t bytes) {
    return (bytes + RECORD_UNIT - 1) / RECORD_UNIT;
}

/* NULL means that an error has been recorded. */
static inline void *record_alloc(size_t bytes) {
    struct context *context = context_get();
    size_t units = record_units(bytes);
    struct spare_record *record = units < RECORD_SIZES ? context->spare_records[units] : NULL;
    if (!record)
        return heap_alloc(MOST_SPARE_BYTES ? units * RECORD_UNIT : bytes);
    context->spare_records[units] = record->next;
    context->spare_bytes -= units * RECORD_UNIT;
    return record;
}

/* `bytes` is what record_alloc was asked for, on this thread or another. */
static inline void record_free(void *memory, size_t bytes) {
    struct context *context = context_get();
    size_t units = record_units(bytes);
    if (units >= RECORD_SIZES || context->spare_bytes + units * RECORD_UNIT > MOST_SPARE_BYTES) {
        free(memory);
        return;
    }
    struct spare_record *record = memory;
    record->next = context->spare_records[units];
    context->spare_records[units] = record;
    context->spare_bytes += units * RECORD_UNIT;
}

#endif
