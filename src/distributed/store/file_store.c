/* A store in a file, in the format of PyTorch's FileStore: a log that only grows, of records that are a key and a
   value, each after its length in 32 bits. A key with a minus in front is a deletion.

   Each call opens and locks the file, reads the records that are new to it, and may append one. The lock belongs to
   that opening, so it keeps out other threads and forked children too. Waits poll, since network file systems tell
   nobody of changes. */
#include "distributed/store/medium.h"
#include "distributed/store/protocol.h"
#include "distributed/store/table.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* These count the stores that are open, and those that have closed. */
static const char open_key[] = "refcount/", closed_key[] = "cleanup/";
static const double poll_seconds = 0.01;
/* How long a closing store, or a wait at its deadline, may take to get the lock. */
static const double brief_lock_seconds = 2;

struct file_store {
    struct medium medium;
    char *path;
    int world_size;
    pid_t process; /* which counted it as open, or 0 */
    struct table table;
    off_t offset; /* how much of the file the table reflects */
};

/* A call's hold on the locked file. */
struct log {
    struct file_store *store;
    const char *caller;
    int file;
};

static bool log_fail(const struct log *log, const char *problem) {
    tn_error_set(TN_ERROR_IO, "%s: cannot use %s: %s", log->caller, log->store->path, problem);
    return false;
}

/* ---- Records ---- */

static bool log_fail_system(const struct log *log, int number) {
    if (number == ENOMEM)
        tn_error_set(TN_ERROR_MEMORY, "%s: out of memory for the contents of %s", log->caller, log->store->path);
    return log_fail(log, strerror(number));
}

static bool log_fail_format(const struct log *log) {
    return log_fail(log, "it is not a store's file, or it is damaged");
}

static bool read_exactly(const struct log *log, off_t *offset, void *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t count = pread(log->file, (char *)bytes + done, size - done, *offset + (off_t)done);
        if (count > 0)
            done += (size_t)count;
        else if (count == 0)
            return log_fail_format(log);
        else if (errno != EINTR)
            return log_fail_system(log, errno);
    }
    *offset += (off_t)size;
    return true;
}

static bool read_field(const struct log *log, off_t *offset, size_t limit, struct buffer *field) {
    uint32_t size;
    if (!read_exactly(log, offset, &size, sizeof size))
        return false;
    if (size > limit)
        return log_fail_format(log);
    char *room = buffer_extend(field, size);
    return store_require_allocated(field) && read_exactly(log, offset, room, size);
}

static bool apply_record(const struct log *log, struct span key, struct span value) {
    if (key.size > 1 && memcmp(key.data, "-/", 2) == 0) {
        span_take(&key, 1);
        table_delete(&log->store->table, key);
        return true;
    }
    bool known = (key.size && key.data[0] == '/') || span_compare(key, span_of_text(open_key)) == 0 ||
                 span_compare(key, span_of_text(closed_key)) == 0;
    if (!known)
        return log_fail_format(log);
    if (table_set(&log->store->table, key, value, SIZE_MAX))
        return true;
    return log_fail_system(log, ENOMEM);
}

static bool read_record(const struct log *log) {
    struct buffer key = {0}, value = {0};
    off_t offset = log->store->offset;
    bool done = read_field(log, &offset, MAX_WIRE_KEY_BYTES + 1, &key) &&
                read_field(log, &offset, MAX_MESSAGE_BYTES, &value) &&
                apply_record(log, buffer_span(&key), buffer_span(&value));
    if (done)
        log->store->offset = offset;
    buffer_clear(&key);
    buffer_clear(&value);
    return done;
}

/* Half a record would spoil the file for everyone, so a failed write is taken back. */
static bool write_record(const struct log *log, struct span record) {
    off_t start = log->store->offset;
    for (size_t done = 0; done < record.size;) {
        ssize_t count = pwrite(log->file, record.data + done, record.size - done, start + (off_t)done);
        if (count >= 0) {
            done += (size_t)count;
        } else if (errno != EINTR) {
            const char *problem = strerror(errno);
            return log_fail(log, ftruncate(log->file, start) == 0 ? problem : "a failed write has damaged it");
        }
    }
    return true;
}

/* The table learns of it as of any other record, by reading it. */
static bool log_append(const struct log *log, const char *mark, struct span key, struct span value) {
    struct buffer record = {0};
    put_word(&record, (uint32_t)(strlen(mark) + key.size));
    buffer_append(&record, mark, strlen(mark));
    buffer_append(&record, key.data, key.size);
    put_word(&record, (uint32_t)value.size);
    buffer_append(&record, value.data, value.size);
    bool done = store_require_allocated(&record) && write_record(log, buffer_span(&record)) && read_record(log);
    buffer_clear(&record);
    return done;
}

static bool log_add(const struct log *log, struct span key, int64_t amount, int64_t *total) {
    struct counter sum;
    if (!table_sum(&log->store->table, key, amount, &sum)) {
        tn_error_set(TN_ERROR_ARGUMENT, "%s: the key \"%.200s\" holds no number, or the sum overflows", log->caller,
                     key.data + (key.data[0] == '/'));
        return false;
    }
    *total = sum.value;
    return log_append(log, "", key, span_of_text(sum.text));
}

/* ---- Holding the file ---- */

/* It unlocks first, since another thread may have forked a child with a copy of the descriptor. */
static void log_close(const struct log *log) {
    flock(log->file, LOCK_UN);
    close(log->file);
}

/* Polls, so that a frozen holder of the lock cannot keep us past the deadline. */
static bool lock(const struct log *log, double deadline) {
    struct pacer pacer = {.deadline = deadline, .longest = poll_seconds};
    while (flock(log->file, LOCK_EX | LOCK_NB) != 0) {
        if (errno != EWOULDBLOCK && errno != EINTR)
            return log_fail_system(log, errno);
        if (!pacer_sleep(&pacer)) {
            tn_error_set(TN_ERROR_TIMEOUT, "%s: timed out waiting for the lock on %s", log->caller, log->store->path);
            return false;
        }
    }
    return true;
}

static bool catch_up(const struct log *log, const struct stat *status) {
    if (!S_ISREG(status->st_mode))
        return log_fail(log, "it is not a regular file");
    if (status->st_size < log->store->offset)
        return log_fail(log, "it has been cut short or replaced");
    while (log->store->offset < status->st_size)
        if (!read_record(log))
            return false;
    return true;
}

/* Opens and locks the file, and brings the table up to date. If it succeeds, log_close must follow. */
static bool log_open(struct log *log, int flags, double deadline) {
    for (;;) {
        log->file = open(log->store->path, O_RDWR | O_CLOEXEC | O_NOCTTY | flags, 0644);
        if (log->file < 0 && errno == EINTR)
            continue;
        if (log->file < 0)
            return log_fail_system(log, errno);
        struct stat status = {0};
        bool locked = lock(log, deadline) && (fstat(log->file, &status) == 0 || log_fail_system(log, errno));
        /* The last user of an earlier store may have removed the file while we waited for its lock. */
        bool removed = locked && status.st_nlink == 0 && monotonic_seconds() < deadline;
        if (locked && !removed && catch_up(log, &status))
            return true;
        log_close(log);
        if (!removed)
            return false;
    }
}

static bool log_open_for(struct log *log, const struct store_call *call) {
    *log = (struct log){(struct file_store *)call->medium, call->caller, -1};
    return log_open(log, 0,
                    fmax(call->deadline, monotonic_seconds() + fmin(brief_lock_seconds, call->medium->timeout)));
}

/* ---- The methods ---- */

static void copy_value(const struct log *log, struct span key, struct span fallback, struct buffer *copy) {
    const struct span *found = table_find(&log->store->table, key);
    struct span value = found ? *found : fallback;
    buffer_append(copy, value.data, value.size);
}

static void file_set(const struct store_call *call, struct span value) {
    struct log log;
    if (!log_open_for(&log, call))
        return;
    log_append(&log, "", call->keys[0], value);
    log_close(&log);
}

static void file_get(const struct store_call *call, struct buffer *value) {
    struct log log;
    if (!log_open_for(&log, call))
        return;
    copy_value(&log, call->keys[0], span_of_text(""), value);
    log_close(&log);
}

static void file_add(const struct store_call *call, int64_t amount, int64_t *total) {
    struct log log;
    if (!log_open_for(&log, call))
        return;
    log_add(&log, call->keys[0], amount, total);
    log_close(&log);
}

static void file_compare_set(const struct store_call *call, struct span expected, struct span value,
                             struct buffer *held) {
    struct log log;
    if (!log_open_for(&log, call))
        return;
    if (table_holds(&log.store->table, call->keys[0], expected))
        log_append(&log, "", call->keys[0], value);
    copy_value(&log, call->keys[0], expected, held);
    log_close(&log);
}

static bool file_check(const struct store_call *call) {
    struct log log;
    if (!log_open_for(&log, call))
        return false;
    bool present = true;
    for (int64_t i = 0; present && i < call->key_count; i++)
        present = table_find(&log.store->table, call->keys[i]);
    log_close(&log);
    return present;
}

static bool file_wait(const struct store_call *call) {
    struct pacer pacer = {.deadline = call->deadline, .longest = poll_seconds};
    while (!file_check(call))
        if (tn_error() || !pacer_sleep(&pacer))
            return false;
    return true;
}

static bool file_delete_key(const struct store_call *call) {
    struct log log;
    if (!log_open_for(&log, call))
        return false;
    bool deleted =
        table_find(&log.store->table, call->keys[0]) && log_append(&log, "-", call->keys[0], span_of_text(""));
    log_close(&log);
    return deleted;
}

/* ---- Opening and closing ---- */

/* Removes the file if nobody needs it any more. A failure only leaves it behind. */
static void sign_out(struct file_store *store) {
    struct log log = {store, "file_store", -1};
    tn_saved_error pending;
    tn_error_take(&pending);
    if (access(store->path, F_OK) == 0 && log_open(&log, 0, monotonic_seconds() + brief_lock_seconds)) {
        int64_t closed, open;
        if (log_add(&log, span_of_text(closed_key), 1, &closed) && log_add(&log, span_of_text(open_key), -1, &open) &&
            open == 0 && store->world_size > 0 && closed >= store->world_size)
            unlink(store->path);
        log_close(&log);
    }
    tn_error_clear();
    tn_error_restore(&pending);
}

static void file_destroy(struct medium *medium) {
    struct file_store *store = (struct file_store *)medium;
    if (store->path && store->process == getpid())
        sign_out(store);
    table_clear(&store->table);
    free(store->path);
    free(store);
}

static const struct medium_methods file_methods = {file_set,   file_get,  file_add,        file_compare_set,
                                                   file_check, file_wait, file_delete_key, file_destroy};

/* Creates the file if need be, and makes the path one that holds in any working folder. */
static bool sign_in(struct file_store *store, const char *caller) {
    struct log log = {store, caller, -1};
    if (!log_open(&log, O_CREAT, monotonic_seconds() + store->medium.timeout))
        return false;
    char *absolute = realpath(store->path, NULL);
    int64_t open;
    if (absolute) {
        free(store->path);
        store->path = absolute;
    }
    bool done = absolute ? log_add(&log, span_of_text(open_key), 1, &open) : log_fail_system(&log, errno);
    log_close(&log);
    store->process = done ? getpid() : 0;
    return done;
}

tn_store *file_store_open(const char *path, int world_size, double timeout, const char *caller) {
    if (tn_error() || !store_require_timeout(timeout, caller))
        return NULL;
    if (!path || !*path) {
        tn_error_set(TN_ERROR_ARGUMENT, "%s: the path is missing", caller);
        return NULL;
    }
    if (world_size < 1 && world_size != -1) {
        tn_error_set(TN_ERROR_ARGUMENT, "%s: the world size must be positive or -1, but is %d", caller, world_size);
        return NULL;
    }
    struct file_store *store = heap_zeroed(1, sizeof *store);
    if (!store)
        return NULL;
    store->medium = (struct medium){.methods = &file_methods, .timeout = timeout, .port = -1};
    store->world_size = world_size;
    store->path = heap_string(path);
    if (store->path && sign_in(store, caller))
        return store_new(&store->medium);
    file_destroy(&store->medium);
    return NULL;
}

tn_store *tn_file_store(const char *path, int world_size, double timeout) {
    return file_store_open(path, world_size, timeout, "file_store");
}
