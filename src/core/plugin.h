/* Opening shared libraries that call back into this one. */
#ifndef CORE_PLUGIN_H
#define CORE_PLUGIN_H

#include <dlfcn.h>
#include <stddef.h>

/* Gives dlopen's handle; or NULL, and the reason. */
static inline void *plugin_open(const char *path, const char **reason) {
    /* The plug-in would bring in libtensor.so, and register its kernels with that second copy. */
    if (!dlsym(RTLD_DEFAULT, "tn_version")) {
        *reason = "this program has libtensor.a, which a plug-in cannot call unless it is linked with -rdynamic";
        return NULL;
    }
    void *plugin = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    *reason = plugin ? NULL : dlerror();
    return plugin;
}

#endif
