/* Naming devices, and opening their back ends on first use. */
#include "core/device.h"
#include "core/error.h"
#include "core/fork.h"
#include "core/heap.h"
#include "core/plugin.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

struct backend {
    atomic_bool tried;      /* set last, so that a child that was forked meanwhile starts again */
    tn_saved_error failure; /* why it cannot be used, if so */
    tn_backend table;
};

struct device *_Atomic open_devices[DEVICE_TYPES][TN_MAX_DEVICES];
static struct backend backends[DEVICE_TYPES];
static struct long_lock opening_lock;
static _Thread_local bool opening;
static struct allocator pinned;
static atomic_bool pinned_ready;

static const char *const type_names[DEVICE_TYPES] = {"cpu", "meta", "cuda"};

tn_device tn_cpu(void) {
    return (tn_device){TN_DEVICE_CPU, 0};
}

tn_device tn_meta(void) {
    return (tn_device){TN_DEVICE_META, 0};
}

tn_device tn_cuda(int index) {
    return (tn_device){TN_DEVICE_CUDA, index};
}

bool tn_device_equal(tn_device a, tn_device b) {
    return device_equal(a, b);
}

tn_text tn_device_text(tn_device device) {
    tn_text out;
    const char *name = (unsigned)device.type < DEVICE_TYPES ? type_names[device.type] : "invalid";
    if (device.index == 0 && !device_is_async(device))
        snprintf(out.text, sizeof out.text, "%s", name);
    else
        snprintf(out.text, sizeof out.text, "%s:%d", name, device.index);
    return out;
}

static const char *meta_name(int device) {
    (void)device;
    return "meta";
}

static tn_status meta_backend_open(tn_backend *backend) {
    backend->device_count = 1;
    backend->device_name = meta_name;
    return TN_OK;
}

/* The plug-in lies beside this library, unless the environment names another. */
static char *plugin_path(void) {
    const char *chosen = secure_getenv("TN_CUDA_PLUGIN");
    if (chosen && *chosen)
        return heap_string(chosen);
    Dl_info self;
    const char *slash = dladdr(backends, &self) ? strrchr(self.dli_fname, '/') : NULL;
    char *path = NULL;
    if (asprintf(&path, "%.*slibtensor_cuda.so", slash ? (int)(slash + 1 - self.dli_fname) : 0,
                 slash ? self.dli_fname : "") >= 0)
        return path;
    tn_error_set(TN_ERROR_MEMORY, "out of memory while looking for the CUDA plug-in");
    return NULL;
}

static tn_status cuda_backend_open(tn_backend *backend) {
    char *path = plugin_path();
    if (!path)
        return pending_error();
    const char *reason;
    void *plugin = plugin_open(path, &reason);
    free(path);
    tn_status (*open)(tn_backend *) = NULL;
    if (plugin)
        *(void **)&open = dlsym(plugin, "tn_backend_open");
    if (!open)
        return tn_error_set(TN_ERROR_DEVICE, "the CUDA plug-in cannot be loaded: %s", plugin ? dlerror() : reason);
    return open(backend);
}

/* Call it with the opening lock held. It records no error. */
static const struct backend *backend_get(tn_device_type type) {
    static tn_status (*const openers[DEVICE_TYPES])(tn_backend *) = {cpu_backend_open, meta_backend_open,
                                                                     cuda_backend_open};
    struct backend *backend = &backends[type];
    if (backend->tried)
        return backend;
    backend->table.size = sizeof backend->table;
    tn_saved_error outer;
    error_probe_begin(&outer);
    opening = true;
    if (openers[type](&backend->table) != TN_OK)
        tn_error_set(TN_ERROR_DEVICE, "its back end failed to open");
    opening = false;
    error_probe_end(&outer, &backend->failure);
    if (backend->failure.code)
        backend->table.device_count = 0;
    if (backend->table.device_count > TN_MAX_DEVICES)
        backend->table.device_count = TN_MAX_DEVICES;
    /* Memory may be found next time. A kernel that is then registered again is harmless. */
    backend->tried = backend->failure.code != TN_ERROR_MEMORY;
    return backend;
}

bool backend_is_opening(void) {
    return opening;
}

static struct device *device_new(tn_device id, const tn_backend *backend) {
    struct device *device = heap_zeroed(1, sizeof *device);
    if (!device)
        return NULL;
    if (backend->stream_create && backend->stream_create(id.index, 0, &device->streams[0].native) != TN_OK) {
        free(device);
        return NULL;
    }
    device->id = id;
    device->backend = backend;
    device->streams[0].device = device;
    atomic_init(&device->stream_count, 1);
    pthread_mutex_init(&device->stream_lock, NULL);
    allocator_init(&device->allocator, device, false);
    if (backend->allocate_pinned && !atomic_load(&pinned_ready)) {
        allocator_init(&pinned, device, true);
        atomic_store(&pinned_ready, true);
    }
    atomic_store_explicit(&open_devices[id.type][id.index], device, memory_order_release);
    return device;
}

struct device *device_open(tn_device id, const char *caller) {
    if ((unsigned)id.type >= DEVICE_TYPES) {
        tn_error_set(TN_ERROR_DEVICE, "%s: %d is not a device type", caller, (int)id.type);
        return NULL;
    }
    /* Any error waits until the lock is free, since its handler may call the library. */
    tn_saved_error outer, found;
    error_probe_begin(&outer);
    long_lock_take(&opening_lock);
    const struct backend *backend = backend_get(id.type);
    struct device *device = NULL;
    if (backend->failure.code)
        tn_error_restore(&backend->failure);
    else if (id.index < 0 || id.index >= backend->table.device_count)
        tn_error_set(TN_ERROR_DEVICE, "this machine has %lld such devices", (long long)backend->table.device_count);
    else if (!(device = open_devices[id.type][id.index]))
        device = device_new(id, &backend->table);
    long_lock_drop(&opening_lock);
    error_probe_end(&outer, &found);
    if (!device)
        tn_error_set(found.code, "%s: cannot use %s: %s", caller, tn_device_text(id).text, found.message);
    return device;
}

struct allocator *pinned_allocator(void) {
    return atomic_load(&pinned_ready) ? &pinned : NULL;
}

int tn_device_count(tn_device_type type) {
    if ((unsigned)type >= DEVICE_TYPES)
        return 0;
    long_lock_take(&opening_lock);
    int count = (int)backend_get(type)->table.device_count;
    long_lock_drop(&opening_lock);
    return count;
}

tn_device tn_best_device(void) {
    return tn_device_count(TN_DEVICE_CUDA) > 0 ? tn_cuda(0) : tn_cpu();
}

tn_device tn_device_parse(const char *text) {
    if (!require_pointer(text, "device_parse", "text"))
        return tn_cpu();
    size_t length = strcspn(text, ":");
    const char *index = text[length] ? text + length + 1 : "0";
    size_t digits = strspn(index, "0123456789");
    for (int type = 0; type < DEVICE_TYPES && digits > 0 && digits < 9 && !index[digits]; type++) {
        if (strlen(type_names[type]) == length && strncmp(text, type_names[type], length) == 0) {
            tn_device id = {(tn_device_type)type, (int32_t)strtol(index, NULL, 10)};
            return device_get(id, "device_parse") ? id : tn_cpu();
        }
    }
    tn_error_set(TN_ERROR_DEVICE, "device_parse: \"%s\" is not a device; expected cpu, meta, cuda or cuda:N", text);
    return tn_cpu();
}

const char *tn_device_name(tn_device id) {
    struct device *device = device_get(id, "device_name");
    return device ? device->backend->device_name(id.index) : NULL;
}
