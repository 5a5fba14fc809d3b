/* Loading shared libraries of custom ops. */
#include "core/error.h"
#include "core/fork.h"
#include "core/heap.h"
#include "core/plugin.h"

#include <dlfcn.h>
#include <tensor/op.h>

struct library {
    void *handle;
    struct library *next;
};

static struct long_lock loading_lock;
static _Thread_local int loading_depth; /* one library may load another that it builds on */
static struct library *_Atomic loaded;

/* A library whose entry point has run stays in memory even if that failed, since it may have registered some ops. */
static void open_once(void *handle, tn_status (*open)(void), const char *path) {
    for (const struct library *library = loaded; library; library = library->next)
        if (library->handle == handle)
            return;
    struct library *library = heap_alloc(sizeof *library);
    if (library && open() != TN_OK)
        tn_error_set(TN_ERROR_STATE, "load_library: tn_library_open failed in %s", path);
    if (!library || pending_error()) {
        free(library);
        return;
    }
    *library = (struct library){handle, loaded};
    loaded = library;
}

tn_status tn_load_library(const char *path) {
    if (pending_error() || !require_pointer(path, "load_library", "path"))
        return pending_error();
    const char *reason;
    void *handle = plugin_open(path, &reason);
    if (!handle)
        return tn_error_set(TN_ERROR_IO, "load_library: %s", reason);
    tn_status (*open)(void);
    *(void **)&open = dlsym(handle, "tn_library_open");
    if (!open) {
        dlclose(handle);
        return tn_error_set(TN_ERROR_NOT_FOUND, "load_library: %s does not export tn_library_open", path);
    }
    if (loading_depth++ == 0)
        long_lock_take(&loading_lock);
    open_once(handle, open, path);
    if (--loading_depth == 0)
        long_lock_drop(&loading_lock);
    return pending_error();
}
