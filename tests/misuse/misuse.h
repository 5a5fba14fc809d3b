/* What the parts of this test share. sweep.c says what it does. */
#ifndef TESTS_MISUSE_MISUSE_H
#define TESTS_MISUSE_MISUSE_H

#include "misuse/api.h"
#include "support/test.h"

#include <stdatomic.h>
#include <string.h>

#define HANDLE(specimens)                                                                                              \
    .form = FORM_HANDLE, .size = sizeof(void *), .good = (specimens), .odd = "NULL", .bad = BAD_HANDLES
#define BAD_HANDLES "stale|wrong|foreign"
#define ADDRESS(specimens) .form = FORM_ADDRESS, .size = sizeof(void *), .good = (specimens), .odd = "NULL"

static inline bool is(const char *text, const char *other) {
    return strcmp(text, other) == 0;
}

/* ---- rules.c: what is known of particular functions ---- */

enum trait {
    ACCEPTS = 1 << 0,   /* a bad specimen gives no error */
    ONLY_GOOD = 1 << 1, /* no other specimen is tried */
    ONLY_NULL = 1 << 2, /* no other, but for NULL */
    CANNOT_SUCCEED = 1 << 3,
    PRINTS = 1 << 4,
    CHANGES_ERROR = 1 << 5,
    KEEPS_DATA = 1 << 6, /* a call that succeeds never calls the destructor */
    UNNAMED = 1 << 7     /* the message need not name the function */
};

/* In these, `path` names an argument or a part of one, such as "options.lr" or "modules.0". */
const char *specimens_for_function(const char *function, const char *path);
const char *specimens_for_name(const struct type *type, const char *name);
/* With "" as the path, those of the function itself. */
unsigned traits_of(const char *function, const char *path);

/* ---- arguments.c: a function's arguments, and their parts ---- */

enum { MOST_SLOTS = 160, MOST_PARAMETERS = 16, SPECIMEN_ROOM = 160 };

struct slot {
    char path[64];
    const struct type *type;
    int parent; /* or -1 */
    int end;    /* the slot after its last part */
    size_t offset;
    const char *good, *odd, *bad;
    char specimen[SPECIMEN_ROOM]; /* the good one in use */
    bool has_default;             /* it keeps that unless it is woken */
    bool counts_buffer;
    unsigned traits;
};

struct plan {
    const struct function *function;
    void (*address)(void);
    const char *stage;
    unsigned traits;
    int count;
    struct slot *slots;
};

/* One slot's specimen in place of the good one. */
struct change {
    int slot; /* or -1 */
    const char *specimen;
};

/* Copies the first of a list of specimens, and returns the rest; or NULL at the end. */
const char *next_specimen(const char *list, char specimen[SPECIMEN_ROOM]);
/* Each slot starts with its first good specimen. NULL if no function has this name. */
struct plan *plan_for(const char *name);
/* Fills `arguments` with the address of each. */
void make_arguments(const struct plan *plan, struct change change, void **arguments);
/* The object for a specimen. It is the same each time until forget_arguments, unless it is a tensor or a list. */
void *object_for(const struct type *type, const char *specimen);
/* Zeroed memory that lasts until forget_arguments. */
void *argument_memory(size_t bytes);
void forget_arguments(void);

/* ---- attempt.c: one call ---- */

struct attempt {
    const struct plan *plan;
    struct change change;
    bool must_fail, with_error_pending;
    bool succeeded;
    tn_saved_error error;
    const char *fault; /* or NULL */
};

void attempt_begin_process(void);
void attempt_run(struct attempt *attempt);
/* NULL, or what has been left behind since the last call of this. */
const char *find_leak(void);

/* ---- The specimens ---- */

/* Where files go. */
extern char scratch_folder[];
/* The destructors that were given to the library, less those that it has called. */
extern atomic_int destructors_owed;
/* A `void *` that is a handle of any kind, and the first member of a struct that starts with its size. */
extern const struct type type_any_handle, type_struct_size;

/* Calls `body` once, from inside a callback of the library's. */
void run_in_stage(const char *stage, void (*body)(void *data), void *data);
void register_stages(void);
/* An RPC worker serves all the calls of one function, since it is slow to start. */
bool worker_is_running(void);
void stop_worker(void);

#endif
