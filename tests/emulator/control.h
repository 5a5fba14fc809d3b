/* What the emulator exports for tests, which find it with dlsym. */
#ifndef TESTS_EMULATOR_CONTROL_H
#define TESTS_EMULATOR_CONTROL_H

#include <tensor/base.h>

/* Calls are counted when the host makes them, so replaying a graph adds nothing. */
typedef enum emulator_counter {
    EMULATOR_LAUNCHES,
    EMULATOR_HOST_WAITS,        /* calls that can block until queued work is done */
    EMULATOR_UNREPEATABLE_RUNS, /* of a cuDNN engine that is marked nondeterministic */
    EMULATOR_COUNTERS
} emulator_counter;

TN_API int64_t tn_emulator_count(emulator_counter counter);

#endif
