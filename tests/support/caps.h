/* Caps on the CPU time and the memory that a part of a test takes, in all the process's threads.

       caps_begin(1, 20 << 20);
       EXPECT_ERROR(tn_load("vast"), TN_ERROR_IO, "the limit is");
       caps_end();

   They tell a refusal from an attempt, and linear from quadratic. They do not measure speed, so choose sizes at which
   the right behaviour takes a small part of the cap, and the wrong one more than all of it. */
#ifndef TESTS_SUPPORT_CAPS_H
#define TESTS_SUPPORT_CAPS_H

#include <stdint.h>

/* From now on, the program says why and aborts if it goes past either. A sanitized build gets more of both. */
void caps_begin(double cpu_seconds, int64_t more_resident_bytes);
void caps_end(void);

#endif
