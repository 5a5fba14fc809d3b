/* The state of a Philox generator. The numbers themselves are made by kernels. */
#ifndef CORE_GENERATOR_H
#define CORE_GENERATOR_H

#include "core/device.h"

struct generator {
    struct object object;
    _Atomic uint64_t seed, offset;
};

/* This context's, borrowed. */
struct generator *default_generator(void);

/* Takes counters for work that runs once. */
tn_random_state generator_take(struct generator *generator, uint64_t counters);
/* The same for a kernel on `device`, which may be under capture and then takes them on every replay. */
tn_status generator_take_for(struct generator *generator, struct device *device, uint64_t counters,
                             tn_random_state *state);

/* The counters that a stretch of code took, from whatever generators, so that it can run again with the same numbers
   while other threads go on drawing. */
struct random_log {
    struct object object;
    tn_random_state *states;
    int64_t count, capacity;
};

/* Both are modes, and need an open scope. The first returns a reference. */
struct random_log *random_log_begin(void);
void random_log_replay(struct random_log *log);

#endif
