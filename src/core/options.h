/* Structs that start with their own size, so that a program built against older or newer headers still works. */
#ifndef CORE_OPTIONS_H
#define CORE_OPTIONS_H

#include "core/caller.h"

#include <stdbool.h>
#include <stddef.h>

/* The size of a struct when `member` was its last. Unlike sizeof, it stays when the struct grows. */
#define SIZE_THROUGH(type, member) (offsetof(type, member) + sizeof(((type *)NULL)->member))

/* Fills the `size` bytes of a caller's struct from ours, with zeros for members that we do not know. */
bool options_write_as(const char *caller, void *theirs, size_t size, const void *ours, size_t our_size);
#define options_write(...) options_write_as(THIS_FUNCTION, __VA_ARGS__)

/* Overlays a caller's struct, which may be NULL, on ours, which holds the defaults. */
bool options_read(void *ours, size_t our_size, const void *theirs, const char *caller);

#endif
