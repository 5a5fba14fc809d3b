/* Loading NCCL, and putting its results into words. */
#include "distributed/nccl/state.h"

#include <dlfcn.h>

struct nccl_library library;
static char load_failure[TN_ERROR_MESSAGE_SIZE / 2];

static void *find(void *file, const char *name) {
    void *function = dlsym(file, name);
    if (!function)
        snprintf(load_failure, sizeof load_failure, "it has no %s, so it is older than 2.14", name);
    return function;
}

static void load(void) {
    const char *path = secure_getenv("TN_NCCL_LIBRARY");
    void *file = dlopen(path && *path ? path : "libnccl.so.2", RTLD_NOW | RTLD_LOCAL);
    if (!file) {
        snprintf(load_failure, sizeof load_failure, "%s", dlerror());
        return;
    }
#define FIND(name) *(void **)&library.name = find(file, #name);
    NCCL_FUNCTIONS(FIND)
#undef FIND
}

bool library_load(const char *caller) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    if (*load_failure)
        tn_error_set(TN_ERROR_DEVICE, "%s: NCCL cannot be loaded; TN_NCCL_LIBRARY can name its file: %s", caller,
                     load_failure);
    return !*load_failure;
}

bool library_check(ncclResult_t result, const char *caller) {
    if (result == ncclSuccess || result == ncclInProgress)
        return true;
    const char *detail = library.ncclGetLastError(NULL);
    tn_error_set(result == ncclRemoteError || result == ncclSystemError ? TN_ERROR_PEER : TN_ERROR_DEVICE,
                 "%s: NCCL failed: %s%s%s", caller, library.ncclGetErrorString(result), detail && *detail ? ": " : "",
                 detail ? detail : "");
    return false;
}
