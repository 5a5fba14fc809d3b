/* Loading shared libraries of custom ops. */
#include "core/error.h"
#include "core/heap.h"
#include "core/plugin.h"

#include <dlfcn.h>
#include <pthread.h>
#include <tensor/op.h>

struct library {
    void *handle;
    struct library *next;
};

/* Recursive, since one library may load another that it builds on. */
static pthread_mutex_t loading_lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static struct library *loaded;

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
    pthread_mutex_lock(&loading_lock);
    open_once(handle, open, path);
    pthread_mutex_unlock(&loading_lock);
    return pending_error();
}
