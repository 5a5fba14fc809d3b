/* Structs that start with their own size. */
#include "core/options.h"

#include <string.h>
#include <tensor/error.h>

/* No struct will grow this far; a larger size is memory that was never initialised. */
enum { LARGEST_STRUCT = 1 << 14 };

bool options_write_as(const char *caller, void *theirs, size_t size, const void *ours, size_t our_size) {
    if (!theirs || size < sizeof size || size > LARGEST_STRUCT) {
        tn_error_set(TN_ERROR_ARGUMENT,
                     "%s: cannot fill in a struct of %zu bytes at %p: pass its address and its sizeof", caller, size,
                     theirs);
        return false;
    }
    memset(theirs, 0, size);
    memcpy(theirs, ours, size < our_size ? size : our_size);
    memcpy(theirs, &size, sizeof size);
    return true;
}

bool options_read(void *ours, size_t our_size, const void *theirs, const char *caller) {
    if (!theirs)
        return true;
    size_t size = *(const size_t *)theirs;
    if (size < sizeof size || size > LARGEST_STRUCT) {
        tn_error_set(TN_ERROR_ARGUMENT, "%s: the struct's size is %zu; start from its _defaults function", caller,
                     size);
        return false;
    }
    for (size_t i = our_size; i < size; i++) {
        if (((const char *)theirs)[i]) {
            tn_error_set(TN_ERROR_UNSUPPORTED, "%s: an option is set that version %s does not know", caller,
                         tn_version());
            return false;
        }
    }
    memcpy(ours, theirs, size < our_size ? size : our_size);
    return true;
}
