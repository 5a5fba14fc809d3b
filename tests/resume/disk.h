/* Stands in for the calls with which a save makes its file durable and puts it in place, so that one can go wrong. */
#ifndef TESTS_RESUME_DISK_H
#define TESTS_RESUME_DISK_H

#include <stdbool.h>

/* In the order of a save. */
enum disk_call { NO_CALL, SYNC_FILE, RENAME_FILE, SYNC_FOLDER };

/* From now on this call kills the process, or else fails as on a full disk. */
void disk_fail_at(enum disk_call call, bool kills);

#endif
