/* Joining items into a batch. */
#include "core/error.h"
#include "core/handle.h"
#include "data/dataset.h"
#include "data/support.h"

#include <inttypes.h>
#include <string.h>
#include <tensor/list.h>
#include <tensor/shape.h>

static bool same_name(const char *a, const char *b) {
    return a && b ? strcmp(a, b) == 0 : a == b;
}

/* The lists' tensors at `entry`; or NULL, with no error, if all are NULL. */
static tn_list *column_of(tn_list *const *lists, int64_t count, int64_t entry) {
    const char *name = tn_list_name(lists[0], entry);
    tn_list *column = tn_list_new();
    for (int64_t i = 0; i < count && !tn_error(); i++) {
        if (!same_name(tn_list_name(lists[i], entry), name))
            tn_error_set(TN_ERROR_ARGUMENT, "its name differs between items 0 and %" PRId64, i);
        tn_tensor *tensor = tn_list_get(lists[i], entry);
        if (tensor)
            tn_list_append(column, tensor);
        tn_free(tensor);
    }
    int64_t present = tn_list_size(column);
    if (present > 0 && present < count)
        tn_error_set(TN_ERROR_ARGUMENT, "it is NULL in some items, but not in all");
    return present > 0 ? column : NULL;
}

tn_list *join_entries(tn_list *const *lists, int64_t count, tn_tensor *(*join)(tn_list *tensors, int64_t dim),
                      const char *caller) {
    for (int64_t i = 0; i < count && handle_use(lists[i], KIND_LIST, caller); i++)
        if (tn_list_size(lists[i]) != tn_list_size(lists[0]))
            tn_error_set(TN_ERROR_ARGUMENT, "%s: one item has %" PRId64 " entries, but another has %" PRId64, caller,
                         tn_list_size(lists[0]), tn_list_size(lists[i]));
    tn_scope scope = tn_scope_begin();
    tn_list *joined = tn_list_new();
    for (int64_t entry = 0; !tn_error() && entry < tn_list_size(lists[0]); entry++) {
        tn_list *column = column_of(lists, count, entry);
        tn_list_append_named(joined, tn_list_name(lists[0], entry), column ? join(column, 0) : NULL);
        prefix_error("%s: entry %" PRId64, caller, entry);
    }
    return tn_scope_end_with(scope, tn_error() ? NULL : joined);
}

tn_list *tn_default_collate(tn_list *const *items, int64_t count) {
    const char *caller = "default_collate";
    if (!check_at_least(count, 1, "count", caller) || !require_pointer(items, caller, "items"))
        return NULL;
    return join_entries(items, count, tn_stack, caller);
}
