/* The state that belongs to one thread of control: its pending error, its scopes and its modes. */
#ifndef CORE_CONTEXT_H
#define CORE_CONTEXT_H

#include "core/object.h"

#include <tensor/device.h>
#include <tensor/error.h>
#include <tensor/scope.h>

/* All zeros is the state of a new context. */
struct modes {
    uint64_t interceptors_on;         /* a bit for each level that is switched on, whatever its default */
    uint64_t interceptors_off;        /* and for each that is switched off */
    uint8_t streams[TN_MAX_DEVICES];  /* each GPU's current stream */
    void *saver, *random_log;         /* handles, for mode_object */
    void *generator;                  /* the same: what stands in for the default generator */
    void *stand_ins;                  /* and for the tensors of modules */
    void *grad_table;                 /* and for the gradients of leaves */
    const struct op_entry *enclosing; /* the outermost composed op that the tape is recording the inside of */
    bool inference, detect_anomaly;
    bool tape_paused; /* grad mode is off only because the tape is recording the running op as a whole */
    uint8_t autocast[TN_DEVICE_CUDA + 1]; /* each device type's dtype or 0, which counts while the interceptor is on */
    uint16_t thread_limit;
    int64_t tag;
};

struct scope {
    uint64_t token;
    int64_t first_handle;
    struct modes modes;
};

/* A scope that failed to open could not restore the modes that are set inside it, and its caller goes on regardless. So
   the first ones need no allocation, and their array grows while SPARE_SCOPES are still free. */
enum { FIRST_SCOPES = 32, SPARE_SCOPES = 16 };

enum { RECORD_UNIT = 32, RECORD_SIZES = 48 };

struct spare_record {
    struct spare_record *next;
};

struct context {
    struct object object;
    struct modes modes;
    struct capture *capture;     /* the CUDA graph that is being recorded, or NULL */
    struct engine *engine;       /* the innermost backward pass, or NULL */
    void *autocast_cache;        /* a handle, for mode_object */
    struct transform *transform; /* the innermost one that is running, or NULL */
    struct recorder *recorder;   /* the program that is being captured, or NULL */
    uint64_t recorder_serial;    /* when that began, in the order of transforms; or 0 */
    struct span *span;           /* the innermost op or range that a profiler is timing, or NULL */
    struct tracer *tracer;       /* the runner that is making a plan, or NULL */

    struct scope *scopes;
    int64_t scope_count, scope_capacity;
    uint64_t next_scope_token;

    /* The handles made inside the open scopes. Those that were freed or kept since are skipped at the end. */
    uintptr_t *handles;
    int64_t handle_count, handle_capacity;

    /* Free slots of the handle table, which only this context hands out. */
    struct slot *free_slots;
    int64_t free_slot_count;

    /* Freed records, by their size in units; see record.h. */
    struct spare_record *spare_records[RECORD_SIZES];
    size_t spare_bytes;

    /* A stack from which calls take the arrays of their list arguments, as far as it goes; see context_reserve. */
    struct tn_array *list_arrays;
    int64_t list_array_count, list_array_capacity;

    atomic_bool installed;
    tn_context *installed_as;
    tn_saved_error error;
    struct scope first_scopes[FIRST_SCOPES];
};

extern _Thread_local struct context *current_context;
struct context *context_start_thread(void);

static inline struct context *context_get(void) {
    return current_context ? current_context : context_start_thread();
}

static inline tn_status pending_error(void) {
    return context_get()->error.code;
}

/* Ends scopes until `count` are left. */
void scopes_unwind(struct context *context, int64_t count);
/* Makes room for one more scope, and a token for it. */
bool scope_prepare(struct context *context);

/* A context draws its scope tokens from a range of its own, so a scope of another context is never mistaken. */
enum { TOKENS_IN_RANGE = 1 << 20 };

static inline bool scope_push(struct context *context) {
    bool crowded = context->scope_count + SPARE_SCOPES >= context->scope_capacity;
    if ((crowded || context->next_scope_token % TOKENS_IN_RANGE == 0) && !scope_prepare(context))
        return false;
    context->scopes[context->scope_count++] =
        (struct scope){context->next_scope_token++, context->handle_count, context->modes};
    return true;
}

/* scopes_unwind, with a short cut for scopes that own no handle. */
static inline void scope_pop(struct context *context, int64_t count) {
    if (context->scope_count > count && context->scopes[count].first_handle == context->handle_count) {
        context->modes = context->scopes[count].modes;
        context->scope_count = count;
    } else {
        scopes_unwind(context, count);
    }
}

/* Hands a new handle to the innermost scope. */
bool scope_adopt(struct context *context, uintptr_t token);

/* For writes that must not stop halfway. After it, ops need no memory of their own to be called, while fewer than
   RESERVED_HANDLES new handles are alive and each op's lists hold `list_items` in all, an empty list counting as one.
   False means an error. */
enum { RESERVED_HANDLES = 32 };
bool context_reserve(int64_t list_items);

#endif
