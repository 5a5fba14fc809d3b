/* Forking a process that has other threads. */
#include "support/test.h"

#include <glob.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

enum { CHILD_SECONDS = 300, MOST_LOOKS = 2000, MICROSECONDS_BETWEEN_LOOKS = 1000 };

static bool is_asleep(const char *stat_path) {
    char line[512];
    FILE *file = fopen(stat_path, "r");
    const char *name_end = file && fgets(line, sizeof line, file) ? strrchr(line, ')') : NULL;
    if (file)
        fclose(file);
    return name_end && name_end[2] == 'S';
}

static bool others_are_asleep(void) {
    glob_t threads;
    size_t awake = 0;
    EXPECT(glob("/proc/self/task/*/stat", 0, NULL, &threads) == 0);
    for (size_t i = 0; i < threads.gl_pathc; i++)
        awake += !is_asleep(threads.gl_pathv[i]);
    globfree(&threads);
    return awake == 1;
}

/* Two looks in a row, since a thread may wake another and fall asleep during one. */
static void wait_for_others_to_sleep(void) {
    for (int looks = 0, quiet = 0; looks < MOST_LOOKS && quiet < 2; looks++) {
        quiet = others_are_asleep() ? quiet + 1 : 0;
        usleep(MICROSECONDS_BETWEEN_LOOKS);
    }
}

pid_t test_fork(void) {
    if (TEST_SANITIZED)
        wait_for_others_to_sleep();
    pid_t child = fork();
    if (child == 0) {
        /* Check's handler would kill the whole process group, and its report with it. */
        signal(SIGALRM, SIG_DFL);
        alarm(CHILD_SECONDS);
    }
    return child;
}
