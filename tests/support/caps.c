/* See caps.h. A thread keeps watch, since AddressSanitizer and OpenBLAS cannot live with a limit on address space. */
#include "support/caps.h"
#include "support/test.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { MICROSECONDS_BETWEEN_LOOKS = 2000 };
/* AddressSanitizer pads each block, and holds back this much that has been freed. */
enum { SANITIZED_FACTOR = 4, QUARANTINE_BYTES = 256 << 20 };

static struct {
    pthread_t thread;
    atomic_bool watching;
    double most_seconds;
    int64_t most_bytes;
} caps;

static double cpu_seconds_so_far(void) {
    return (double)clock() / CLOCKS_PER_SEC;
}

static int64_t resident_bytes(void) {
    char line[128] = "", *second_field;
    FILE *file = fopen("/proc/self/statm", "r");
    if (!file || !fgets(line, sizeof line, file))
        abort();
    fclose(file);
    strtoll(line, &second_field, 10);
    return strtoll(second_field, NULL, 10) * sysconf(_SC_PAGESIZE);
}

static void look(void) {
    const char *spent = cpu_seconds_so_far() > caps.most_seconds ? "CPU time"
                        : resident_bytes() > caps.most_bytes     ? "memory"
                                                                 : NULL;
    if (!spent)
        return;
    fprintf(stderr, "the test %s went past its cap on %s\n", tcase_name(), spent);
    abort();
}

static void *watch(void *unused) {
    for (; caps.watching; usleep(MICROSECONDS_BETWEEN_LOOKS))
        look();
    return unused;
}

void caps_begin(double cpu_seconds, int64_t more_resident_bytes) {
    int factor = TEST_SANITIZED ? SANITIZED_FACTOR : 1;
    EXPECT(!caps.watching);
    caps.most_seconds = cpu_seconds_so_far() + factor * cpu_seconds;
    caps.most_bytes = resident_bytes() + factor * more_resident_bytes + (TEST_SANITIZED ? QUARANTINE_BYTES : 0);
    caps.watching = true;
    EXPECT(pthread_create(&caps.thread, NULL, watch, NULL) == 0);
}

void caps_end(void) {
    caps.watching = false;
    pthread_join(caps.thread, NULL);
    look();
}
