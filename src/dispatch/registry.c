/* The op registry: a table by descriptor, a table by name, and each op's chain of kernels. */
#include "dispatch/registry.h"
#include "core/error.h"
#include "core/fork.h"
#include "core/heap.h"
#include "core/options.h"

#include <string.h>

enum { MAX_OPS = 4096, DESCRIPTOR_BITS = 13, DESCRIPTOR_SLOTS = 1 << DESCRIPTOR_BITS, NAME_BUCKETS = 2048 };

struct name {
    const char *text; /* not terminated, since it may lie in a list of aliases */
    size_t length;
    struct op_entry *entry;
    struct name *next;
};

/* Changes are made under process_lock. Readers take no lock. */
static struct op_entry *entries[MAX_OPS];
static atomic_int entry_count;
static struct op_entry *_Atomic by_descriptor[DESCRIPTOR_SLOTS];
static struct name *_Atomic by_name[NAME_BUCKETS];
static const char *left_out, *left_out_end;

static void report_left_out(const char *name) {
    tn_error_set(TN_ERROR_NOT_FOUND,
                 "the op \"%s\" was left out of this build of libtensor; add it to the list in TN_OPS", name);
}

/* The slot that holds this descriptor's entry, or the empty one that would. */
static struct op_entry *_Atomic *descriptor_slot(const tn_op *op) {
    for (uint64_t at = (uintptr_t)op * UINT64_C(0x9e3779b97f4a7c15) >> (64 - DESCRIPTOR_BITS);; at++) {
        struct op_entry *_Atomic *slot = &by_descriptor[at % DESCRIPTOR_SLOTS];
        const struct op_entry *entry = atomic_load_explicit(slot, memory_order_acquire);
        if (!entry || entry->descriptor == op)
            return slot;
    }
}

const struct op_entry *op_entry_get(const tn_op *op, const char *caller) {
    const struct op_entry *entry = atomic_load_explicit(descriptor_slot(op), memory_order_acquire);
    if (entry && entry->descriptor == op)
        return entry;
    if ((uintptr_t)op >= (uintptr_t)left_out && (uintptr_t)op < (uintptr_t)left_out_end)
        report_left_out((const char *)op);
    else
        tn_error_set(TN_ERROR_NOT_FOUND, "%s: the op is %s", caller, op ? "not registered" : "NULL");
    return NULL;
}

static struct name *_Atomic *name_bucket(const char *text, size_t length) {
    uint32_t hash = 0;
    for (size_t i = 0; i < length; i++)
        hash = hash * 31 + (unsigned char)text[i];
    return &by_name[hash % NAME_BUCKETS];
}

/* Drops the parts of a name that say nothing: "aten::" before it, and ".default" after it. */
static struct name trimmed(const char *text, size_t length) {
    static const char prefix[] = "aten::", suffix[] = ".default";
    if (length >= strlen(prefix) && strncmp(text, prefix, strlen(prefix)) == 0) {
        text += strlen(prefix);
        length -= strlen(prefix);
    }
    if (length >= strlen(suffix) && strncmp(text + length - strlen(suffix), suffix, strlen(suffix)) == 0)
        length -= strlen(suffix);
    return (struct name){text, length, NULL, NULL};
}

static struct op_entry *find(struct name wanted) {
    for (const struct name *name = *name_bucket(wanted.text, wanted.length); name; name = name->next)
        if (name->length == wanted.length && memcmp(name->text, wanted.text, wanted.length) == 0)
            return name->entry;
    return NULL;
}

const struct op_entry *op_entry_named(const char *name) {
    return find(trimmed(name, strlen(name)));
}

void registry_set_left_out(const char *first, const char *end) {
    left_out = first;
    left_out_end = end;
}

bool op_is_left_out(const char *name) {
    struct name wanted = trimmed(name, strlen(name));
    for (const char *at = left_out; wanted.length > 0 && at != left_out_end; at += strlen(at) + 1) {
        size_t stem = strcspn(at, "."), length = strlen(at);
        if (stem == 0 || wanted.length < length || memcmp(wanted.text, at, stem) != 0)
            continue;
        size_t underscores = wanted.text[stem] == '_';
        if (wanted.length == length + underscores &&
            memcmp(wanted.text + stem + underscores, at + stem, length - stem) == 0)
            return true;
    }
    return false;
}

void op_not_found(const char *name, const char *caller) {
    if (op_is_left_out(name))
        report_left_out(name);
    else
        tn_error_set(TN_ERROR_NOT_FOUND, "%s: no op is named \"%s\"", caller, name);
}

static struct op_entry *require_named(const char *name, const char *caller) {
    if (!require_pointer(name, caller, "name"))
        return NULL;
    struct op_entry *entry = find(trimmed(name, strlen(name)));
    if (!entry)
        op_not_found(name, caller);
    return entry;
}

/* What is wrong with the form of an op, or NULL. */
static const char *form_fault(const tn_op *op, const struct schema *schema) {
    if (!op->shape && !op->compose)
        return "has neither `shape` nor `compose`";
    if ((unsigned)op->autocast.cpu > TN_AUTOCAST_REFUSE || (unsigned)op->autocast.gpu > TN_AUTOCAST_REFUSE)
        return "has an autocast policy that is not a tn_autocast_policy";
    if (schema->returns_list && op->shape)
        return "returns a list, so it can only be composed";
    if (schema->returns_bool && op->shape)
        return "returns a bool, so it can only be composed";
    FOR_EACH_BIT (i, schema->lists)
        if (schema->parameters[i].optional_items && (op->shape || op->derivative || (op->tags & TN_OP_NO_GRADIENT)))
            return "takes a Tensor?[], so it can have `compose` alone";
    if ((op->tags & TN_OP_MIXES_DEVICES) && !op->compose)
        return "mixes devices, so it needs `compose`";
    if ((op->tags & TN_OP_VIEW) && (!(schema->tensors & 1) || schema->parameters[0].optional))
        return "is a view, so its first argument must be a Tensor";
    if ((op->tags & TN_OP_VIEW) && op->shape && schema->result_count != 1)
        return "is a view, so it must have one result";
    return NULL;
}

/* The op's name and then its aliases, ending with an empty one. */
static struct name *list_names(struct op_entry *entry) {
    const char *aliases = entry->op.aliases ? entry->op.aliases : "";
    size_t room = 3, count = 0;
    for (const char *at = aliases; *at; at++)
        room += *at == ' ';
    struct name *names = heap_zeroed(room, sizeof *names);
    if (!names)
        return NULL;
    names[count++] = trimmed(entry->schema.name, strlen(entry->schema.name));
    for (const char *at = aliases + strspn(aliases, " "); *at; at += strspn(at, " ")) {
        names[count++] = trimmed(at, strcspn(at, " "));
        at += strcspn(at, " ");
    }
    return names;
}

/* Call it with the lock held. It gives a name that is taken, or NULL once the entry is in the tables. */
static const struct name *publish(struct op_entry *entry, struct name *names) {
    for (const struct name *name = names; name->text; name++)
        if (find(*name))
            return name;
    entries[entry_count] = entry;
    *descriptor_slot(entry->descriptor) = entry;
    for (struct name *name = names; name->text; name++) {
        struct name *_Atomic *bucket = name_bucket(name->text, name->length);
        name->entry = entry;
        name->next = *bucket;
        *bucket = name;
    }
    entry_count++;
    return NULL;
}

static bool add_entry(struct op_entry *entry) {
    const char *fault = form_fault(&entry->op, &entry->schema);
    if (fault)
        tn_error_set(TN_ERROR_ARGUMENT, "register_op: \"%s\" %s", entry->schema.name, fault);
    struct name *names = fault ? NULL : list_names(entry);
    if (!names)
        return false;
    process_lock();
    bool full = entry_count == MAX_OPS;
    const struct name *taken = full ? NULL : publish(entry, names);
    process_unlock();
    if (!full && !taken)
        return true;
    if (full)
        tn_error_set(TN_ERROR_STATE, "register_op: there are already %d ops", MAX_OPS);
    else
        tn_error_set(TN_ERROR_ARGUMENT, "register_op: an op is already named \"%.*s\"", (int)taken->length,
                     taken->text);
    free(names);
    return false;
}

tn_status tn_register_op(const tn_op *op) {
    if (pending_error() || !require_pointer(op, "register_op", "op"))
        return pending_error();
    struct op_entry *entry = heap_zeroed(1, sizeof *entry);
    if (!entry)
        return pending_error();
    entry->descriptor = op;
    if (options_read(&entry->op, sizeof entry->op, op, "register_op") &&
        require_pointer(entry->op.schema, "register_op", "schema") && schema_parse(&entry->schema, entry->op.schema) &&
        add_entry(entry))
        return TN_OK;
    schema_free(&entry->schema);
    free(entry);
    return pending_error();
}

tn_status tn_register_kernel(const char *op, tn_device_type device, tn_kernel function, const void *data) {
    /* A back end offers kernels for all ops, whichever this build has. */
    if (op && backend_is_opening() && !op_entry_named(op) && op_is_left_out(op))
        return pending_error();
    struct op_entry *entry = pending_error() ? NULL : require_named(op, "register_kernel");
    if (!entry)
        return pending_error();
    if (!function)
        return tn_error_set(TN_ERROR_ARGUMENT, "register_kernel: `kernel` is NULL");
    if ((unsigned)device >= DEVICE_TYPES || device == TN_DEVICE_META)
        return tn_error_set(TN_ERROR_DEVICE, "register_kernel: device type %d runs no kernels", (int)device);
    if (!entry->op.shape || (entry->op.tags & TN_OP_VIEW))
        return tn_error_set(TN_ERROR_ARGUMENT, "register_kernel: \"%s\" is %s, and so runs no kernel", op,
                            entry->op.shape ? "a view" : "composed");
    struct kernel *kernel = heap_alloc(sizeof *kernel);
    if (!kernel)
        return pending_error();
    *kernel = (struct kernel){function, data, backend_is_opening(), NULL};
    /* A back end opens on first use, which may come after a user has registered a kernel to go before its own. */
    process_lock();
    struct kernel *_Atomic *link = &entry->kernels[device];
    while (kernel->built_in && *link && !(*link)->built_in)
        link = &(*link)->next;
    kernel->next = *link;
    *link = kernel;
    process_unlock();
    return TN_OK;
}

const tn_op *tn_op_find(const char *name) {
    const struct op_entry *entry = require_named(name, "op_find");
    return entry ? entry->descriptor : NULL;
}

int64_t tn_op_count(void) {
    return entry_count;
}

const tn_op *tn_op_at(int64_t index) {
    if (index >= 0 && index < entry_count)
        return entries[index]->descriptor;
    tn_error_set(TN_ERROR_INDEX, "op_at: index %lld is out of range for %d ops", (long long)index, entry_count);
    return NULL;
}

const char *tn_op_name(const tn_op *op) {
    const struct op_entry *entry = op_entry_get(op, "op_name");
    return entry ? entry->schema.name : NULL;
}

int tn_op_result_count(const tn_op *op) {
    const struct op_entry *entry = op_entry_get(op, "op_result_count");
    return entry ? entry->schema.result_count : -1;
}
