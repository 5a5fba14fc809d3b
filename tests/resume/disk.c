/* The program's own fsync and renameat, which the library finds before the system's. */
#include "resume/disk.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define SEEN_BY_LIBRARIES __attribute__((visibility("default")))

static enum disk_call failing_call;
static bool failure_kills;

void disk_fail_at(enum disk_call call, bool kills) {
    failing_call = call;
    failure_kills = kills;
}

static int go_wrong(void) {
    if (failure_kills)
        kill(getpid(), SIGKILL);
    errno = ENOSPC;
    return -1;
}

/* Only processes die here, never the machine, so there is no need to wait for the disk. */
SEEN_BY_LIBRARIES int fsync(int descriptor) {
    struct stat status;
    if (fstat(descriptor, &status) != 0)
        return -1;
    return failing_call == (S_ISDIR(status.st_mode) ? SYNC_FOLDER : SYNC_FILE) ? go_wrong() : 0;
}

SEEN_BY_LIBRARIES int renameat(int old_folder, const char *old_name, int new_folder, const char *new_name) {
    return failing_call == RENAME_FILE ? go_wrong() : renameat2(old_folder, old_name, new_folder, new_name, 0);
}
