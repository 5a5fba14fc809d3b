/* Datasets made of others: subsets, random splits and concatenations. They gather whenever their parts do. */
#include "core/caller.h"
#include "core/error.h"
#include "core/handle.h"
#include "core/heap.h"
#include "data/dataset.h"
#include "data/support.h"

#include <inttypes.h>
#include <math.h>
#include <tensor/core.h>
#include <tensor/creation.h>
#include <tensor/list.h>
#include <tensor/random.h>
#include <tensor/shape.h>

/* Room for indices, which lasts until the scope ends; or NULL, with an error. */
static int64_t *scoped_indices(int64_t count) {
    return tn_data_ptr(tn_empty(TN_DIMS(count), TN_INT64, tn_cpu()));
}

/* ---- Subsets ---- */

struct subset {
    struct dataset *whole;
    tn_tensor *kept;
    const int64_t *indices; /* the data of `kept` */
};

static tn_list *subset_item(int64_t index, void *data) {
    const struct subset *subset = data;
    return subset->whole->item(subset->indices[index], subset->whole->data);
}

static tn_list *subset_gather(const int64_t *indices, int64_t count, void *data) {
    const struct subset *subset = data;
    int64_t *mapped = scoped_indices(count);
    if (!mapped)
        return NULL;
    for (int64_t i = 0; i < count; i++)
        mapped[i] = subset->indices[indices[i]];
    return subset->whole->gather(mapped, count, subset->whole->data);
}

static void subset_destroy(void *data) {
    struct subset *subset = data;
    object_release(subset->whole);
    tn_free(subset->kept);
    free(subset);
}

tn_dataset *tn_subset(tn_dataset *handle, tn_tensor *indices) {
    struct dataset *whole = handle_use(handle, KIND_DATASET, "subset");
    tn_tensor *copy = tn_keep(copy_indices(indices, "subset"));
    bool valid = whole && check_indices_below(copy, whole->length, "subset");
    struct subset *subset = valid ? heap_alloc(sizeof *subset) : NULL;
    if (!subset) {
        tn_free(copy);
        return NULL;
    }
    *subset = (struct subset){object_retain(whole), copy, tn_data_ptr(copy)};
    struct dataset dataset = {
        .length = tn_numel(copy),
        .depth = whole->depth + 1,
        .item = subset_item,
        .gather = whole->gather ? subset_gather : NULL,
        .data = subset,
        .destroy = subset_destroy,
    };
    return dataset_new(dataset, "subset");
}

/* ---- Random splits ---- */

/* Turns lengths or fractions into counts that add up to `total`. */
static bool split_counts(tn_floats lengths, int64_t total, int64_t *counts) {
    double sum = 0;
    bool whole = true, negative = false;
    for (int64_t i = 0; i < lengths.count; i++) {
        sum += lengths.at[i];
        whole &= lengths.at[i] == floor(lengths.at[i]);
        negative |= lengths.at[i] < 0;
    }
    bool fractions = fabs(sum - 1) <= 1e-9;
    if (negative || !(fractions || (whole && sum == (double)total))) {
        tn_error_set(TN_ERROR_ARGUMENT,
                     "random_split: expected whole lengths that add up to %" PRId64 ", or fractions that add up to 1, "
                     "none of them negative; these add up to %.17g",
                     total, sum);
        return false;
    }
    int64_t left = total;
    for (int64_t i = 0; i < lengths.count; i++) {
        double share = fractions ? lengths.at[i] * (double)total : lengths.at[i];
        counts[i] = share < (double)left ? (int64_t)share : left;
        left -= counts[i];
    }
    for (int64_t i = 0; i < lengths.count; i++)
        counts[i] += left / lengths.count + (i < left % lengths.count);
    return true;
}

static void deal(tn_dataset *dataset, tn_floats lengths, tn_generator *generator, tn_dataset **parts) {
    int64_t total = tn_dataset_size(dataset), counts[TN_MAX_DIMS];
    if (!split_counts(lengths, total, counts))
        return;
    tn_tensor *order = tn_randperm(total, TN_INT64, tn_cpu(), generator);
    for (int64_t i = 0, start = 0; i < lengths.count; start += counts[i++]) {
        tn_tensor *indices = tn_narrow(order, 0, start, counts[i]);
        parts[i] = tn_subset(dataset, indices);
        tn_free(indices);
    }
    tn_free(order);
}

tn_status tn_random_split(tn_dataset *dataset, tn_floats lengths, tn_generator *generator, tn_dataset **parts) {
    NAME_HANDLE_ERRORS();
    const char *caller = "random_split";
    check_range(lengths.count, 1, TN_MAX_DIMS, "lengths.count", caller);
    if (!require_pointer(parts, caller, "parts") || lengths.count > TN_MAX_DIMS)
        return pending_error();
    for (int64_t i = 0; i < lengths.count; i++)
        parts[i] = NULL;
    if (handle_use(dataset, KIND_DATASET, caller))
        deal(dataset, lengths, generator, parts);
    for (int64_t i = 0; i < lengths.count && pending_error(); i++) {
        tn_free(parts[i]);
        parts[i] = NULL;
    }
    return pending_error();
}

/* ---- Concatenations ---- */

struct part {
    struct dataset *dataset;
    int64_t start;
};

struct concat {
    int64_t count;
    struct part parts[];
};

/* The last part that starts at or before `index`, which passes over empty ones. */
static const struct part *part_of(const struct concat *concat, int64_t index) {
    int64_t low = 0, high = concat->count;
    while (high - low > 1) {
        int64_t middle = low + (high - low) / 2;
        if (concat->parts[middle].start <= index)
            low = middle;
        else
            high = middle;
    }
    return &concat->parts[low];
}

static tn_list *concat_item(int64_t index, void *data) {
    const struct part *part = part_of(data, index);
    return part->dataset->item(index - part->start, part->dataset->data);
}

struct request {
    int64_t index, row;
};

static int compare_requests(const void *left, const void *right) {
    const struct request *a = left, *b = right;
    return a->index != b->index ? (a->index > b->index) - (a->index < b->index) : (a->row > b->row) - (a->row < b->row);
}

/* Sorts the indices so that each part is asked once, joins the answers, and puts the rows back in order. */
static tn_list *concat_gather(const int64_t *indices, int64_t count, void *data) {
    struct request *requests = (struct request *)scoped_indices(2 * count);
    int64_t *local = scoped_indices(count);
    tn_tensor *sources = tn_empty(TN_DIMS(count), TN_INT64, tn_cpu());
    tn_list **pieces = sources ? heap_zeroed((size_t)count, sizeof *pieces) : NULL;
    if (!pieces)
        return NULL;
    for (int64_t i = 0; i < count; i++)
        requests[i] = (struct request){indices[i], i};
    qsort(requests, (size_t)count, sizeof *requests, compare_requests);
    int64_t *source_of_row = tn_data_ptr(sources), piece_count = 0;
    for (int64_t first = 0, end = 0; first < count && !tn_error(); first = end) {
        const struct part *part = part_of(data, requests[first].index);
        for (; end < count && requests[end].index - part->start < part->dataset->length; end++) {
            local[end] = requests[end].index - part->start;
            source_of_row[requests[end].row] = end;
        }
        pieces[piece_count++] = part->dataset->gather(local + first, end - first, part->dataset->data);
    }
    tn_list *joined = join_entries(pieces, piece_count, tn_cat, "concat_dataset");
    free(pieces);
    return gather_rows(joined, sources);
}

static void concat_destroy(void *data) {
    struct concat *concat = data;
    for (int64_t i = 0; i < concat->count; i++)
        object_release(concat->parts[i].dataset);
    free(concat);
}

tn_dataset *tn_concat_dataset(tn_dataset *const *parts, int64_t count) {
    const char *caller = "concat_dataset";
    bool valid = check_range(count, 1, INT32_MAX, "count", caller) && require_pointer(parts, caller, "parts");
    struct concat *concat = valid ? heap_zeroed(1, sizeof *concat + (size_t)count * sizeof *concat->parts) : NULL;
    if (!concat)
        return NULL;
    struct dataset dataset = {.item = concat_item, .gather = concat_gather, .data = concat, .destroy = concat_destroy};
    for (int64_t i = 0; i < count; i++) {
        struct dataset *part = handle_use(parts[i], KIND_DATASET, caller);
        if (!part)
            break;
        concat->parts[concat->count++] = (struct part){object_retain(part), dataset.length};
        if (__builtin_add_overflow(dataset.length, part->length, &dataset.length))
            tn_error_set(TN_ERROR_SHAPE, "%s: the total length overflows", caller);
        if (dataset.depth <= part->depth)
            dataset.depth = part->depth + 1;
        if (!part->gather)
            dataset.gather = NULL;
    }
    return dataset_new(dataset, caller);
}
