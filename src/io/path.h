/* The names of files, and of members of archives. */
#ifndef IO_PATH_H
#define IO_PATH_H

#include <stdbool.h>

/* What follows the last slash. */
const char *path_last_part(const char *path);
/* The path of `name` in the folder that holds `path`, for the caller to free. */
char *path_beside(const char *path, const char *name);
bool path_ends_with(const char *path, const char *end);

#endif
