/* The calls that all stores share: they check their arguments, put prefixes on keys, and ask the medium. */
#include "distributed/store/medium.h"

#include <math.h>
#include <string.h>
#include <time.h>

/* Half of what a request may hold, which leaves room for the keys' lengths. */
enum { MAX_KEY_BYTES_PER_CALL = 16 << 20 };

struct store {
    struct medium *medium;
    char prefix[]; /* starts and ends with a slash */
};

bool store_require_timeout(double timeout, const char *caller) {
    if (!(timeout > 0))
        tn_error_set(TN_ERROR_ARGUMENT, "%s: the timeout must be positive, but is %g", caller, timeout);
    return timeout > 0;
}

bool store_require_allocated(const struct buffer *buffer) {
    if (buffer->failed)
        tn_error_set(TN_ERROR_MEMORY, "out of memory: the C heap refused a store's keys or values");
    return !buffer->failed;
}

bool pacer_sleep(struct pacer *pacer) {
    double left = pacer->deadline - monotonic_seconds();
    if (left <= 0)
        return false;
    pacer->pause = fmin(pacer->longest, 1.5 * pacer->pause + 2e-4);
    nanosleep(&(struct timespec){.tv_nsec = (long)(1e9 * fmin(pacer->pause, left))}, NULL);
    return true;
}

/* ---- Handles ---- */

static void medium_release(struct medium *medium) {
    if (atomic_fetch_sub(&medium->references, 1) == 1)
        medium->methods->destroy(medium);
}

static void store_destroy(void *data) {
    struct store *store = data;
    medium_release(store->medium);
    free(store);
}

static const tn_object_type store_type = {sizeof store_type, "a store", store_destroy};

static tn_store *store_with_prefix(struct medium *medium, const char *outer, const char *inner) {
    atomic_fetch_add(&medium->references, 1);
    size_t size = strlen(outer) + strlen(inner) + sizeof "/";
    struct store *store = heap_alloc(sizeof *store + size);
    if (!store) {
        medium_release(medium);
        return NULL;
    }
    store->medium = medium;
    snprintf(store->prefix, size, "%s%s/", outer, inner);
    return tn_object_new(&store_type, store);
}

tn_store *store_new(struct medium *medium) {
    return store_with_prefix(medium, "", "");
}

static bool require_key(const struct store *store, const char *key, const char *what, const char *caller) {
    if (!key) {
        tn_error_set(TN_ERROR_ARGUMENT, "%s: %s is NULL", caller, what);
        return false;
    }
    size_t size = strlen(store->prefix + 1) + strlen(key);
    if (size > TN_STORE_MAX_KEY_BYTES)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: %s has %zu bytes with its prefixes, and the limit is %d", caller, what,
                     size, TN_STORE_MAX_KEY_BYTES);
    return size <= TN_STORE_MAX_KEY_BYTES;
}

tn_store *tn_prefix_store(const char *prefix, tn_store *store) {
    struct store *parent = tn_error() ? NULL : tn_object_data(store, &store_type, "prefix_store");
    if (!parent || !require_key(parent, prefix, "the prefix", "prefix_store"))
        return NULL;
    return store_with_prefix(parent->medium, parent->prefix, prefix);
}

int tn_store_port(tn_store *store) {
    struct store *found = tn_object_data(store, &store_type, "store_port");
    return found ? found->medium->port : -1;
}

const char *tn_store_local_address(tn_store *store) {
    struct store *found = tn_object_data(store, &store_type, "store_local_address");
    return found ? found->medium->local_address : NULL;
}

/* ---- Calls ---- */

/* One block holds the spans and then their text, which ends in a NUL for messages. */
static struct span *whole_keys(const struct store *store, const char *const *keys, int64_t count, const char *caller) {
    size_t bytes = 0;
    for (int64_t i = 0; i < count; i++) {
        if (!require_key(store, keys[i], "a key", caller))
            return NULL;
        bytes += strlen(store->prefix) + strlen(keys[i]) + 1;
    }
    if (bytes > MAX_KEY_BYTES_PER_CALL) {
        tn_error_set(TN_ERROR_ARGUMENT, "%s: the keys have %zu bytes in all, and the limit is %d", caller, bytes,
                     MAX_KEY_BYTES_PER_CALL);
        return NULL;
    }
    struct span *whole = heap_alloc((size_t)count * sizeof *whole + bytes);
    if (!whole)
        return NULL;
    char *text = (char *)(whole + count);
    for (int64_t i = 0; i < count; i++) {
        stpcpy(stpcpy(text, store->prefix), keys[i]);
        whole[i] = span_of_text(text);
        text += whole[i].size + 1;
    }
    return whole;
}

/* If it succeeds, end_call must follow. */
static bool begin_call(struct store_call *call, const char *caller, tn_store *handle, const char *const *keys,
                       int64_t count) {
    struct store *store = tn_error() ? NULL : tn_object_data(handle, &store_type, caller);
    if (!store)
        return false;
    if (count < 0 || count > TN_STORE_MAX_KEYS_PER_CALL || (count && !keys)) {
        tn_error_set(TN_ERROR_ARGUMENT, "%s: expected an array of 0 to %d keys, but got %s%lld", caller,
                     TN_STORE_MAX_KEYS_PER_CALL, keys ? "" : "NULL for ", (long long)count);
        return false;
    }
    *call = (struct store_call){caller, store->medium, monotonic_seconds() + store->medium->timeout,
                                whole_keys(store, keys, count, caller), count};
    return call->keys;
}

static tn_status end_call(struct store_call *call) {
    free(call->keys);
    return tn_error_code();
}

/* Ends a call that gives a value. */
static tn_tensor *end_call_with(struct store_call *call, struct buffer *value) {
    tn_tensor *tensor = NULL;
    if (end_call(call) == TN_OK && store_require_allocated(value))
        tensor = tn_from_data(buffer_span(value).data, TN_DIMS((int64_t)value->size), TN_UINT8, tn_cpu());
    buffer_clear(value);
    return tensor;
}

static bool take_value(const struct store_call *call, const void *data, size_t bytes, struct span *value) {
    if (bytes > TN_STORE_MAX_VALUE_BYTES)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: a value has %zu bytes, and the limit is %d", call->caller, bytes,
                     TN_STORE_MAX_VALUE_BYTES);
    else if (bytes && !data)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: a value of %zu bytes is NULL", call->caller, bytes);
    *value = (struct span){data ? data : "", bytes};
    return !tn_error();
}

static bool await_keys(struct store_call *call, double timeout) {
    call->deadline = monotonic_seconds() + timeout;
    if (call->medium->methods->wait(call))
        return true;
    tn_error_set(TN_ERROR_TIMEOUT, "%s: timed out after %g s waiting for the key \"%.200s\"%s", call->caller, timeout,
                 call->keys[0].data + 1, call->key_count > 1 ? " or one of those after it" : "");
    return false;
}

tn_status tn_store_set(tn_store *store, const char *key, const void *value, size_t bytes) {
    struct store_call call;
    struct span taken;
    if (!begin_call(&call, "store_set", store, &key, 1))
        return tn_error_code();
    if (take_value(&call, value, bytes, &taken))
        call.medium->methods->set(&call, taken);
    return end_call(&call);
}

tn_tensor *tn_store_get(tn_store *store, const char *key) {
    struct store_call call;
    struct buffer value = {0};
    if (!begin_call(&call, "store_get", store, &key, 1))
        return NULL;
    if (await_keys(&call, call.medium->timeout)) {
        call.deadline = monotonic_seconds() + call.medium->timeout;
        call.medium->methods->get(&call, &value);
    }
    return end_call_with(&call, &value);
}

tn_status tn_store_add(tn_store *store, const char *key, int64_t amount, int64_t *total) {
    struct store_call call;
    int64_t sum = 0;
    if (!begin_call(&call, "store_add", store, &key, 1))
        return tn_error_code();
    call.medium->methods->add(&call, amount, &sum);
    if (total && !tn_error())
        *total = sum;
    return end_call(&call);
}

tn_tensor *tn_store_compare_set(tn_store *store, const char *key, const void *expected, size_t expected_bytes,
                                const void *value, size_t bytes) {
    struct store_call call;
    struct span before, after;
    struct buffer held = {0};
    if (!begin_call(&call, "store_compare_set", store, &key, 1))
        return NULL;
    if (take_value(&call, expected, expected_bytes, &before) && take_value(&call, value, bytes, &after))
        call.medium->methods->compare_set(&call, before, after, &held);
    return end_call_with(&call, &held);
}

bool tn_store_check(tn_store *store, const char *const *keys, int64_t count) {
    struct store_call call;
    if (!begin_call(&call, "store_check", store, keys, count))
        return false;
    bool present = count == 0 || call.medium->methods->check(&call);
    return end_call(&call) == TN_OK && present;
}

tn_status tn_store_wait(tn_store *store, const char *const *keys, int64_t count, double timeout) {
    struct store_call call;
    if (!begin_call(&call, "store_wait", store, keys, count))
        return tn_error_code();
    if (store_require_timeout(timeout, call.caller) && count)
        await_keys(&call, timeout);
    return end_call(&call);
}

bool tn_store_delete_key(tn_store *store, const char *key) {
    struct store_call call;
    if (!begin_call(&call, "store_delete_key", store, &key, 1))
        return false;
    bool deleted = call.medium->methods->delete_key(&call);
    return end_call(&call) == TN_OK && deleted;
}
