/* The names of files, and of members of archives. */
#include "io/path.h"
#include "io/fault.h"

#include <stdio.h>
#include <string.h>

const char *path_last_part(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

char *path_beside(const char *path, const char *name) {
    char *joined;
    if (asprintf(&joined, "%.*s%s", (int)(path_last_part(path) - path), path, name) >= 0)
        return joined;
    fault_no_memory();
    return NULL;
}

bool path_ends_with(const char *path, const char *end) {
    size_t length = strlen(path);
    return length >= strlen(end) && strcmp(path + length - strlen(end), end) == 0;
}
