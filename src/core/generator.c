/* Generators: a seed, and the number of Philox counters used. */
#include "core/generator.h"
#include "core/handle.h"
#include "core/heap.h"
#include "core/stream.h"

#include <tensor/random.h>

/* The library's own reference is never released. */
static struct generator process_generator = {.object = {.references = 1, .kind = KIND_GENERATOR}};

struct generator *default_generator(void) {
    struct generator *chosen = mode_object(context_get()->modes.generator);
    return chosen ? chosen : &process_generator;
}

tn_random_state generator_take(struct generator *generator, uint64_t counters) {
    return (tn_random_state){atomic_load(&generator->seed), atomic_fetch_add(&generator->offset, counters), NULL};
}

static tn_status take_on(struct generator *generator, struct device *device, uint64_t counters,
                         tn_random_state *state) {
    struct capture *capture = capture_on(context_get(), device);
    if (!capture) {
        *state = generator_take(generator, counters);
        return TN_OK;
    }
    int index = 0;
    while (index < capture->generator_count && capture->generators[index] != generator)
        index++;
    if (index == MAX_CAPTURED_GENERATORS)
        return tn_error_set(TN_ERROR_STATE, "a CUDA graph can draw from at most %d generators",
                            MAX_CAPTURED_GENERATORS);
    if (index == capture->generator_count)
        capture->generators[capture->generator_count++] = object_retain(generator);
    *state = (tn_random_state){0, capture->counters[index], capture->random_words + 2 * index};
    capture->counters[index] += counters;
    return TN_OK;
}

/* ---- Logs. The mode's object is a cursor, which either adds to a log or reads it. ---- */

struct log_cursor {
    struct object object;
    struct random_log *log;
    void *outer;      /* the mode that this one replaced */
    int64_t position; /* -1 while adding */
};

static void log_destroy(struct object *object) {
    free(((struct random_log *)object)->states);
    free(object);
}

static void cursor_destroy(struct object *object) {
    object_release(((struct log_cursor *)object)->log);
    free(object);
}

static void set_cursor(struct random_log *log, int64_t position) {
    struct modes *modes = &context_get()->modes;
    struct log_cursor *cursor = heap_alloc(sizeof *cursor);
    if (!cursor)
        return;
    *cursor = (struct log_cursor){.log = object_retain(log), .outer = modes->random_log, .position = position};
    object_init(&cursor->object, KIND_MODE, cursor_destroy);
    modes->random_log = handle_new(cursor);
}

struct random_log *random_log_begin(void) {
    struct random_log *log = heap_zeroed(1, sizeof *log);
    if (log) {
        object_init(&log->object, KIND_INTERNAL, log_destroy);
        set_cursor(log, -1);
    }
    return log;
}

void random_log_replay(struct random_log *log) {
    set_cursor(log, 0);
}

static void log_append(struct random_log *log, tn_random_state state) {
    tn_random_state *states = heap_reserve(log->states, &log->capacity, log->count + 1, sizeof *states);
    if (states) {
        log->states = states;
        states[log->count++] = state;
    }
}

/* The innermost replay, if there is one, stands in for the generator. Every log that began inside it takes note. */
tn_status generator_take_for(struct generator *generator, struct device *device, uint64_t counters,
                             tn_random_state *state) {
    struct log_cursor *innermost = mode_object(context_get()->modes.random_log), *replay = innermost;
    while (replay && replay->position < 0)
        replay = mode_object(replay->outer);
    if (!replay)
        take_on(generator, device, counters, state);
    else if (replay->position < replay->log->count)
        *state = replay->log->states[replay->position++];
    else
        tn_error_set(TN_ERROR_AUTOGRAD, "checkpoint: the function drew more random numbers when it ran again");
    for (struct log_cursor *cursor = innermost; cursor != replay && !pending_error();
         cursor = mode_object(cursor->outer))
        log_append(cursor->log, *state);
    return pending_error();
}

/* ---- The public functions ---- */

static tn_status set_state(struct generator *generator, uint64_t seed, uint64_t offset) {
    if (!generator || pending_error())
        return pending_error();
    atomic_store(&generator->seed, seed);
    atomic_store(&generator->offset, offset);
    return TN_OK;
}

tn_status tn_seed(uint64_t seed) {
    return set_state(default_generator(), seed, 0);
}

tn_generator *tn_default_generator(void) {
    return handle_share(default_generator());
}

tn_status tn_set_default_generator(tn_generator *handle) {
    struct generator *generator = handle_use(handle, KIND_GENERATOR, "set_default_generator");
    if (generator && context_get()->scope_count == 0)
        tn_error_set(TN_ERROR_STATE, "set_default_generator: it lasts until its scope ends, but no scope is open");
    if (!pending_error())
        context_get()->modes.generator = handle_share(generator);
    return pending_error();
}

static void generator_destroy(struct object *object) {
    free(object);
}

tn_generator *tn_generator_new(uint64_t seed) {
    struct generator *generator = pending_error() ? NULL : heap_alloc(sizeof *generator);
    if (!generator)
        return NULL;
    object_init(&generator->object, KIND_GENERATOR, generator_destroy);
    set_state(generator, seed, 0);
    return handle_new(generator);
}

static struct generator *generator_get(tn_generator *handle, const char *caller) {
    return handle ? handle_get(handle, KIND_GENERATOR, caller) : default_generator();
}

tn_status tn_generator_get_state(tn_generator *handle, uint64_t *seed, uint64_t *offset) {
    struct generator *generator = generator_get(handle, "generator_get_state");
    if (!generator)
        return pending_error();
    if (seed)
        *seed = atomic_load(&generator->seed);
    if (offset)
        *offset = atomic_load(&generator->offset);
    return TN_OK;
}

tn_status tn_generator_set_state(tn_generator *handle, uint64_t seed, uint64_t offset) {
    return set_state(generator_get(handle, "generator_set_state"), seed, offset);
}
