/* Generators: a seed, and the number of Philox counters used. */
#include "core/generator.h"
#include "core/handle.h"
#include "core/heap.h"
#include "core/stream.h"

#include <tensor/random.h>

/* The library's own reference is never released. */
struct generator default_generator = {.object = {.references = 1, .kind = KIND_GENERATOR}};

tn_random_state generator_take(struct generator *generator, uint64_t counters) {
    return (tn_random_state){atomic_load(&generator->seed), atomic_fetch_add(&generator->offset, counters), NULL};
}

tn_status generator_take_for(struct generator *generator, struct device *device, uint64_t counters,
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

static tn_status set_state(struct generator *generator, uint64_t seed, uint64_t offset) {
    if (!generator || pending_error())
        return pending_error();
    atomic_store(&generator->seed, seed);
    atomic_store(&generator->offset, offset);
    return TN_OK;
}

tn_status tn_seed(uint64_t seed) {
    return set_state(&default_generator, seed, 0);
}

tn_generator *tn_default_generator(void) {
    return handle_share(&default_generator);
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
    return handle ? handle_get(handle, KIND_GENERATOR, caller) : &default_generator;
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
