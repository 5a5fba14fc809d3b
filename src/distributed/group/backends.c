/* The registry of back ends, and what the built-in ones share. */
#include "distributed/group/group.h"

#include <signal.h>
#include <string.h>

struct entry {
    tn_collective_backend backend;
    void *data;
    struct entry *next;
    char name[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct entry *entries;

static void lock_entries(void) {
    pthread_mutex_lock(&lock);
}

static void unlock_entries(void) {
    pthread_mutex_unlock(&lock);
}

__attribute__((constructor)) static void survive_fork(void) {
    pthread_atfork(lock_entries, unlock_entries, unlock_entries);
}

static const tn_collective_backend *look_up(const char *name, void **data) {
    *data = NULL;
    if (strcmp(name, gloo_backend.name) == 0)
        return &gloo_backend;
    if (strcmp(name, nccl_backend.name) == 0)
        return &nccl_backend;
    const struct entry *entry = entries;
    while (entry && strcmp(name, entry->name) != 0)
        entry = entry->next;
    if (!entry)
        return NULL;
    *data = entry->data;
    return &entry->backend;
}

const tn_collective_backend *backend_find(const char *name, void **data, const char *caller) {
    lock_entries();
    const tn_collective_backend *backend = look_up(name, data);
    unlock_entries();
    if (!backend)
        tn_error_set(TN_ERROR_NOT_FOUND, "%s: the back end \"%s\" is not \"gloo\", \"nccl\" or a registered one",
                     caller, name);
    return backend;
}

static const char *table_fault(const tn_collective_backend *table) {
    if (!table->name || !*table->name || !table->open || !table->start)
        return "a back end needs a name, `open` and `start`";
    if (!table->wait != !table->is_completed || !table->wait != !table->release)
        return "a back end needs all of `wait`, `is_completed` and `release`, or none";
    if (table->device_type != TN_DEVICE_CPU && table->device_type != TN_DEVICE_CUDA)
        return "a back end takes tensors on the CPU or on a GPU";
    return NULL;
}

static void add_entry(const tn_collective_backend *table, void *data) {
    size_t name_size = strlen(table->name) + 1;
    struct entry *entry = heap_alloc(sizeof *entry + name_size);
    if (!entry)
        return;
    entry->backend = *table;
    entry->backend.name = memcpy(entry->name, table->name, name_size);
    entry->data = data;
    lock_entries();
    void *others_data;
    bool taken = look_up(table->name, &others_data) != NULL;
    if (!taken) {
        entry->next = entries;
        entries = entry;
    }
    unlock_entries();
    if (taken) {
        free(entry);
        tn_error_set(TN_ERROR_STATE, "register_collective_backend: there already is a \"%s\"", table->name);
    }
}

tn_status tn_register_collective_backend(const tn_collective_backend *backend, void *data, tn_destructor destroy) {
    const char *caller = "register_collective_backend";
    tn_collective_backend table = {0};
    const char *fault = options_read(&table, sizeof table, backend, caller) ? table_fault(&table) : NULL;
    if (fault)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: %s", caller, fault);
    else if (!tn_error())
        add_entry(&table, data);
    if (tn_error())
        destroy_data(data, destroy);
    return tn_error_code();
}

bool thread_start(pthread_t *thread, void *(*function)(void *), void *data, const char *caller) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = pthread_create(thread, NULL, function, data);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (failure)
        tn_error_set(TN_ERROR_MEMORY, "%s: cannot start a thread: %s", caller, strerror(failure));
    return !failure;
}
