/* Contexts: each thread's own, and those that a program swaps in. */
#include "core/context.h"
#include "core/allocator.h"
#include "core/handle.h"
#include "core/record.h"

#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <tensor/object.h>

_Static_assert(sizeof(struct modes) <= sizeof(tn_modes), "the public value holds the modes");

/* After dlopen, glibc allocates a thread's TLS on first use. On x86-64 before 2.40, doing so through a TLS descriptor
   overwrites the vector registers, and with them the reals that the thread's first call was given. One initial-exec
   variable puts all of the library's TLS in the space that each thread starts with. Little of that is spare, so
   contexts lie on the heap. */
#if defined(__x86_64__) && defined(__GLIBC__)
#define IN_STATIC_TLS __attribute__((tls_model("initial-exec")))
#else
#define IN_STATIC_TLS
#endif

enum { RESERVE_SIZE = 64 };

_Thread_local struct context *current_context;
static _Thread_local struct context *own_context IN_STATIC_TLS;
static pthread_key_t thread_exit;

/* A thread needs a context even to be told that memory has run out. With these all taken, it has to wait for one. */
static struct context reserve[RESERVE_SIZE];
static atomic_bool reserve_taken[RESERVE_SIZE];

static struct context *own_context_new(void) {
    for (;; sched_yield()) {
        for (int i = 0; i < RESERVE_SIZE; i++)
            if (!atomic_exchange(&reserve_taken[i], true))
                return memset(&reserve[i], 0, sizeof *reserve);
        struct context *context = calloc(1, sizeof *context);
        if (context)
            return context;
    }
}

static void own_context_free(struct context *context) {
    size_t index = ((uintptr_t)context - (uintptr_t)reserve) / sizeof *reserve;
    if (index < RESERVE_SIZE)
        atomic_store(&reserve_taken[index], false);
    else
        free(context);
}

/* Lists of spare records that count as full keep none. */
static void context_init(struct context *context) {
    context->spare_bytes = memory_is_cached() ? 0 : MOST_SPARE_BYTES;
}

static void context_clean(struct context *context) {
    scopes_unwind(context, 0);
    slots_give_back(context, context->free_slot_count);
    for (int units = 0; units < RECORD_SIZES; units++) {
        for (struct spare_record *record = context->spare_records[units], *next; record; record = next) {
            next = record->next;
            free(record);
        }
    }
    if (context->scopes != context->first_scopes)
        free(context->scopes);
    free(context->list_arrays);
    free(context->handles);
}

static void uninstall(struct context *context) {
    if (context == own_context)
        return;
    atomic_store(&context->installed, false);
    object_release(context);
}

static void end_thread(void *unused) {
    (void)unused;
    struct context *last = current_context;
    current_context = own_context;
    uninstall(last);
    context_clean(own_context);
    own_context_free(own_context);
    current_context = own_context = NULL;
}

static void create_key(void) {
    pthread_key_create(&thread_exit, end_thread);
}

struct context *context_start_thread(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_key);
    own_context = own_context_new();
    pthread_setspecific(thread_exit, own_context);
    context_init(own_context);
    current_context = own_context;
    return current_context;
}

static void context_destroy(struct object *object) {
    context_clean((struct context *)object);
    free(object);
}

tn_context *tn_context_new(void) {
    struct context *context = heap_zeroed(1, sizeof *context);
    if (!context)
        return NULL;
    object_init(&context->object, KIND_CONTEXT, context_destroy);
    context_init(context);
    return handle_new(context);
}

tn_context *tn_context_swap(tn_context *handle) {
    struct context *before = context_get();
    tn_context *before_as = before->installed_as;
    struct context *next = handle ? handle_get(handle, KIND_CONTEXT, "context_swap") : own_context;
    if (!next || next == before)
        return before_as;
    if (handle) {
        if (atomic_exchange(&next->installed, true)) {
            tn_error_set(TN_ERROR_STATE, "context_swap: another thread is using this context");
            return before_as;
        }
        object_retain(next);
        next->installed_as = handle;
    }
    current_context = next;
    uninstall(before);
    return before_as;
}

void tn_get_modes(tn_modes *modes) {
    if (!modes)
        return;
    memset(modes, 0, sizeof *modes);
    memcpy(modes, &context_get()->modes, sizeof(struct modes));
}

void tn_set_modes(const tn_modes *modes) {
    if (modes)
        memcpy(&context_get()->modes, modes, sizeof(struct modes));
}

int64_t tn_get_mode_tag(void) {
    return context_get()->modes.tag;
}

void tn_set_mode_tag(int64_t tag) {
    context_get()->modes.tag = tag;
}
