/* The handle table: making, freeing and rebinding handles. */
#include "core/handle.h"
#include "core/heap.h"

#include <pthread.h>

_Static_assert(sizeof(uintptr_t) == 8, "a handle needs 64 bits");

enum { CHUNK_SIZE = 1 << CHUNK_BITS, MAX_CHUNKS = 1 << (INDEX_BITS - CHUNK_BITS) };
/* Slots move between the table and a context in batches, so that the lock is seldom taken. */
enum { BATCH = 256, MOST_FREE_SLOTS = 32 * BATCH };

struct slot *_Atomic slot_chunks[MAX_CHUNKS];
static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static uint32_t chunk_count;
static struct slot *spare_slots;

static const char *const kind_names[KIND_COUNT] = {
    [KIND_TENSOR] = "a tensor",
    [KIND_LIST] = "a list",
    [KIND_GENERATOR] = "a generator",
    [KIND_CONTEXT] = "a context",
    [KIND_STREAM] = "a stream",
    [KIND_EVENT] = "an event",
    [KIND_CUDA_GRAPH] = "a CUDA graph",
    [KIND_MODULE] = "a module",
    [KIND_OPTIMIZER] = "an optimizer",
    [KIND_SCHEDULER] = "a scheduler",
    [KIND_RUNNER] = "a runner",
    [KIND_HOOK] = "a hook",
    [KIND_FUNC] = "a function",
    [KIND_PROGRAM] = "a program",
    [KIND_MODE] = "a mode",
    [KIND_AVERAGE] = "a weight average",
    [KIND_SCALER] = "a gradient scaler",
    [KIND_DATASET] = "a dataset",
    [KIND_SAMPLER] = "a sampler",
    [KIND_LOADER] = "a loader",
    [KIND_PROFILER] = "a profiler",
    [KIND_METADATA] = "metadata",
    [KIND_FOREIGN] = "another library's object",
};

const char *kind_name(enum object_kind kind) {
    return kind_names[kind];
}

static void lock_table(void) {
    pthread_mutex_lock(&table_lock);
}

static void unlock_table(void) {
    pthread_mutex_unlock(&table_lock);
}

__attribute__((constructor)) static void survive_fork(void) {
    pthread_atfork(lock_table, unlock_table, unlock_table);
}

static void move_slots(struct slot **to, struct slot **from, int64_t count, int64_t *moved) {
    for (*moved = 0; *moved < count && *from; ++*moved) {
        struct slot *slot = *from;
        *from = slot->next_free;
        slot->next_free = *to;
        *to = slot;
    }
}

static void add_chunk(void) {
    struct slot *chunk = chunk_count < MAX_CHUNKS ? calloc(CHUNK_SIZE, sizeof *chunk) : NULL;
    if (!chunk)
        return;
    for (uint32_t i = 0; i < CHUNK_SIZE; i++) {
        chunk[i].index = chunk_count * CHUNK_SIZE + i;
        chunk[i].next_free = spare_slots;
        spare_slots = &chunk[i];
    }
    atomic_store_explicit(&slot_chunks[chunk_count++], chunk, memory_order_release);
}

bool slots_take(struct context *context, int64_t least) {
    while (context->free_slot_count < least) {
        int64_t moved;
        lock_table();
        if (!spare_slots)
            add_chunk();
        move_slots(&context->free_slots, &spare_slots, BATCH, &moved);
        bool full = chunk_count == MAX_CHUNKS;
        long long capacity = (long long)chunk_count * CHUNK_SIZE;
        unlock_table();
        context->free_slot_count += moved;
        if (moved == 0) {
            tn_error_set(TN_ERROR_MEMORY, "out of %s, with %lld in use: does a loop lack a scope?",
                         full ? "handles" : "memory for handles", capacity);
            return false;
        }
    }
    return true;
}

void slots_give_back(struct context *context, int64_t count) {
    int64_t moved;
    lock_table();
    move_slots(&spare_slots, &context->free_slots, count, &moved);
    unlock_table();
    context->free_slot_count -= moved;
}

void *handle_new(void *pointer) {
    struct object *object = pointer;
    if (!object)
        return NULL;
    struct context *context = context_get();
    if (!context->free_slots)
        slots_take(context, 1);
    struct slot *slot = context->free_slots;
    uintptr_t token = slot ? (uintptr_t)++slot->generation << 32 | slot->index << KIND_BITS | object->kind : 0;
    bool scoped = context->scope_count > 0;
    if (!slot || (scoped && !scope_adopt(context, token))) {
        object_release(object);
        return NULL;
    }
    context->free_slots = slot->next_free;
    context->free_slot_count--;
    slot->object = object;
    atomic_store_explicit(&slot->scoped, scoped, memory_order_relaxed);
    atomic_store_explicit(&slot->token, token, memory_order_release);
    return (void *)token;
}

bool handle_free(struct context *context, struct slot *slot, uintptr_t token) {
    if (!atomic_compare_exchange_strong(&slot->token, &token, 0))
        return false;
    struct object *object = slot->object;
    /* A slot that has used up its generations retires, so no token is ever given out twice. */
    if (slot->generation < UINT32_MAX) {
        slot->next_free = context->free_slots;
        context->free_slots = slot;
        if (++context->free_slot_count > MOST_FREE_SLOTS)
            slots_give_back(context, BATCH);
    }
    object_release(object);
    return true;
}

void handle_fail(const void *handle, enum object_kind kind, const char *caller) {
    const char *wanted = kind == KIND_INTERNAL ? "a handle" : kind_names[kind];
    struct slot *slot = slot_find((uintptr_t)handle);
    if (slot)
        tn_error_set(TN_ERROR_HANDLE, "%s: expected %s, but got %s", caller, wanted, kind_names[slot->object->kind]);
    else if (!handle)
        tn_error_set(TN_ERROR_HANDLE, "%s: expected %s, but got NULL", caller, wanted);
    else
        tn_error_set(TN_ERROR_HANDLE, "%s: expected %s, but got a stale handle: it was freed, or its scope has ended",
                     caller, wanted);
}

static struct slot *slot_of_any_kind(void *handle, const char *caller) {
    struct slot *slot = slot_find((uintptr_t)handle);
    if (!slot)
        handle_fail(handle, KIND_INTERNAL, caller);
    return slot;
}

tn_status tn_free(void *handle) {
    if (!handle)
        return TN_OK;
    struct slot *slot = slot_find((uintptr_t)handle);
    return slot && handle_free(context_get(), slot, (uintptr_t)handle) ? TN_OK : TN_ERROR_HANDLE;
}

void *(tn_keep)(void *handle) {
    struct slot *slot = handle ? slot_of_any_kind(handle, "keep") : NULL;
    if (!slot)
        return NULL;
    atomic_store_explicit(&slot->scoped, false, memory_order_relaxed);
    return handle;
}

void *(tn_ref)(void *handle) {
    struct slot *slot = handle ? slot_of_any_kind(handle, "ref") : NULL;
    return slot ? handle_share(slot->object) : NULL;
}

tn_status tn_assign(void *to, void *from) {
    struct slot *slot = slot_of_any_kind(to, "assign");
    struct object *object = slot ? handle_get(from, slot->object->kind, "assign") : NULL;
    if (!object)
        return pending_error();
    struct object *before = slot->object;
    slot->object = object_retain(object);
    object_release(before);
    return TN_OK;
}

int64_t tn_live_handles(void) {
    int64_t live = 0;
    lock_table();
    for (uint32_t chunk = 0; chunk < chunk_count; chunk++)
        for (int i = 0; i < CHUNK_SIZE; i++)
            live += atomic_load_explicit(&slot_chunks[chunk][i].token, memory_order_relaxed) != 0;
    unlock_table();
    return live;
}
