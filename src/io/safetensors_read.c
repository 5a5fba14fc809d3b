/* Reading a safetensors file. The whole header is checked before any tensor is made. */
#include "core/heap.h"
#include "core/object.h"
#include "io/fault.h"
#include "io/json.h"
#include "io/load.h"
#include "io/safetensors.h"

#include <string.h>
#include <sys/mman.h>
#include <tensor/core.h>

/* A member of the header. Offsets count from the header's end. */
struct entry {
    const char *name;
    const json_t *shape;
    tn_dtype dtype; /* TN_DTYPE_AUTO if the entry is skipped */
    int64_t begin, end;
    int64_t place; /* in the header */
};

/* ---- The header ---- */

static bool parse_dtype(const json_t *name, tn_dtype *dtype) {
    if (!json_is_string(name))
        return fault("\"dtype\" is missing, or is not a string");
    for (tn_dtype each = TN_BOOL; tn_dtype_size(each); each++) {
        const char *known = safetensors_dtype_name(each);
        if (known && strcmp(known, json_string_value(name)) == 0) {
            *dtype = each;
            return true;
        }
    }
    tn_error_set(TN_ERROR_DTYPE, "the dtype %.40s is not supported", json_string_value(name));
    return false;
}

static bool parse_shape(const json_t *sizes, tn_dims *shape) {
    *shape = TN_NO_DIMS;
    if (!json_is_array(sizes))
        return fault("\"shape\" is missing, or is not an array");
    for (size_t d = 0; d < json_array_size(sizes); d++) {
        const json_t *size = json_array_get(sizes, d);
        if (!json_is_integer(size))
            return fault("a size in \"shape\" is not an integer");
        if (!shape_append(shape, json_integer_value(size)))
            return false;
    }
    return true;
}

static bool parse_entry(const struct load *load, json_t *description, struct entry *entry) {
    tn_dims shape;
    entry->shape = json_object_get(description, "shape");
    parse_dtype(json_object_get(description, "dtype"), &entry->dtype);
    if (!load_skip(load, entry->name) || !parse_shape(entry->shape, &shape))
        return false;
    json_t *offsets = json_object_get(description, "data_offsets");
    json_int_t begin, end;
    /* To unpack an object would allocate. */
    if (json_unpack(offsets, "[II!]", &begin, &end) != 0 || begin < 0 || end < begin)
        return fault("\"data_offsets\" is not a start and an end");
    entry->begin = begin;
    entry->end = end;
    int64_t bytes = shape_bytes(shape, entry->dtype);
    return !entry->dtype || bytes == end - begin ||
           fault("%s of shape %s takes %lld bytes, but its offsets span %lld", tn_dtype_name(entry->dtype),
                 tn_dims_text(shape).text, (long long)bytes, (long long)(end - begin));
}

static bool parse_metadata(json_t *strings, tn_metadata *metadata) {
    if (!json_is_object(strings))
        return json_is_null(strings) || fault("it is not an object");
    for (void *at = json_object_iter(strings); at && !tn_error(); at = json_object_iter_next(strings, at)) {
        const char *key = json_object_iter_key(at), *value = json_string_value(json_object_iter_value(at));
        if (!value)
            return fault("the value of \"%.100s\" is not a string", key);
        tn_metadata_set(metadata, key, value);
    }
    return !tn_error();
}

/* Returns the number of entries. */
static size_t parse_header(const struct load *load, json_t *header, struct entry *entries) {
    size_t count = 0;
    for (void *at = json_object_iter(header); at && !tn_error(); at = json_object_iter_next(header, at)) {
        const char *name = json_object_iter_key(at);
        if (strcmp(name, SAFETENSORS_METADATA) == 0) {
            parse_metadata(json_object_iter_value(at), load->metadata);
        } else {
            entries[count] = (struct entry){.name = name, .place = (int64_t)count};
            parse_entry(load, json_object_iter_value(at), &entries[count++]);
        }
        fault_within(name);
    }
    return count;
}

static int compare_numbers(int64_t a, int64_t b) {
    return (a > b) - (a < b);
}

static int by_offsets(const void *left, const void *right) {
    const struct entry *a = left, *b = right;
    return a->begin != b->begin ? compare_numbers(a->begin, b->begin) : compare_numbers(a->end, b->end);
}

static int by_place(const void *left, const void *right) {
    return compare_numbers(((const struct entry *)left)->place, ((const struct entry *)right)->place);
}

/* The format has each byte of the data belong to exactly one tensor. */
static bool check_coverage(struct entry *entries, size_t count, int64_t data_bytes) {
    qsort(entries, count, sizeof *entries, by_offsets);
    int64_t covered = 0;
    for (size_t i = 0; i < count; i++) {
        if (entries[i].begin != covered)
            fault("its data %s: it starts at %lld, and what comes before ends at %lld",
                  entries[i].begin < covered ? "overlaps another's" : "follows a gap", (long long)entries[i].begin,
                  (long long)covered);
        else if (entries[i].end > data_bytes)
            fault("the data is cut short: it should reach %lld bytes, and has %lld", (long long)entries[i].end,
                  (long long)data_bytes);
        if (!fault_within(entries[i].name))
            return false;
        covered = entries[i].end;
    }
    qsort(entries, count, sizeof *entries, by_place);
    return covered == data_bytes || fault("%lld bytes follow the last tensor", (long long)(data_bytes - covered));
}

/* ---- The data ---- */

/* Each tensor has a storage of its own, and so its own version, which holds a reference to this. */
struct mapping {
    struct object object;
    char *address;
    size_t bytes;
};

static void mapping_destroy(struct object *object) {
    struct mapping *mapping = (struct mapping *)object;
    munmap(mapping->address, mapping->bytes);
    free(mapping);
}

/* NULL, with no error, on a file system that cannot map. The tensors are then read. */
static struct mapping *map_privately(const struct input *input) {
    size_t bytes = (size_t)input->size;
    char *address = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, input->descriptor, 0);
    if (address == MAP_FAILED)
        return NULL;
    struct mapping *mapping = heap_alloc(sizeof *mapping);
    if (!mapping) {
        munmap(address, bytes);
        return NULL;
    }
    *mapping = (struct mapping){.address = address, .bytes = bytes};
    object_init(&mapping->object, KIND_INTERNAL, mapping_destroy);
    return mapping;
}

static tn_tensor *make_tensor(const struct entry *entry, struct reader data, struct mapping *mapping) {
    tn_dims shape;
    parse_shape(entry->shape, &shape);
    /* Bools are read, since each must be made 0 or 1. */
    bool usable_in_place = entry->end > entry->begin && entry->dtype != TN_BOOL &&
                           (size_t)data.position % tn_dtype_size(entry->dtype) == 0;
    if (!mapping || !usable_in_place)
        return reader_take_tensor(&data, shape, entry->dtype, false);
    return tn_from_buffer(mapping->address + data.position, shape, entry->dtype, tn_cpu(), object_retain(mapping),
                          object_release);
}

static void add_tensors(const struct load *load, const struct input *input, int64_t data_start,
                        const struct entry *entries, size_t count) {
    struct mapping *mapping = load->options.mmap ? map_privately(input) : NULL;
    for (size_t i = 0; i < count && !tn_error(); i++) {
        if (!entries[i].dtype)
            continue;
        tn_scope scope = tn_scope_begin();
        struct reader data = reader_of_input(input, data_start + entries[i].begin);
        load_add(load, entries[i].name, make_tensor(&entries[i], data, mapping));
        fault_within(entries[i].name);
        tn_scope_end(scope);
    }
    object_release(mapping);
}

bool read_safetensors(const struct load *load, const struct input *input) {
    struct reader reader = reader_of_input(input, 0);
    uint64_t header_bytes;
    if (!reader_take(&reader, &header_bytes, sizeof header_bytes, "the safetensors header"))
        return false;
    json_t *header = read_json_object(&reader, header_bytes, "the safetensors header");
    struct entry *entries = header ? heap_zeroed(json_object_size(header), sizeof *entries) : NULL;
    if (entries) {
        size_t count = parse_header(load, header, entries);
        if (!tn_error() && check_coverage(entries, count, reader.left))
            add_tensors(load, input, reader.position, entries, count);
    }
    free(entries);
    json_decref(header);
    return !tn_error();
}
