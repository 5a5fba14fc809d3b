/* See accord.h. */
#include "distributed/sharding/accord.h"

uint64_t digest_number(uint64_t digest, int64_t number) {
    digest = (digest + 1 + (uint64_t)number) * UINT64_C(0x9e3779b97f4a7c15);
    return digest ^ digest >> 29;
}

uint64_t digest_text(uint64_t digest, const char *text) {
    for (; text && *text; text++)
        digest = digest_number(digest, *text);
    return digest_number(digest, 0);
}

uint64_t digest_shape_and_dtype(uint64_t digest, tn_tensor *tensor) {
    tn_dims shape = tn_shape(tensor);
    for (int64_t d = 0; d < shape.count; d++)
        digest = digest_number(digest, shape.at[d]);
    return digest_number(digest_number(digest, shape.count), tn_tensor_dtype(tensor));
}

bool ranks_concur(tn_process_group *group, tn_device device, uint64_t digest, const char *subject, const char *caller) {
    tn_saved_error own;
    tn_error_take(&own);
    tn_scope scope = plain_scope();
    /* The largest of a number and of its negative tell whether all are equal. */
    int64_t half = (int64_t)(digest >> 1), largest[] = {own.code ? tn_get_rank(group) : -1, half, -half};
    tn_tensor *votes = tn_from_data(largest, TN_DIMS(3), TN_INT64, device);
    tn_all_reduce(votes, TN_COLLECTIVE_MAX, group);
    tn_read(votes, TN_INT64, largest, 3);
    tn_scope_end(scope);
    tn_error_restore(&own);
    if (largest[0] >= 0)
        tn_error_set(TN_ERROR_PEER, "%s: it failed on rank %d", caller, (int)largest[0]);
    if (largest[1] != -largest[2])
        tn_error_set(TN_ERROR_PEER, "%s: the ranks' %s differ", caller, subject);
    return !tn_error();
}

void check_destination(tn_process_group *group, int destination, const char *caller) {
    if (destination < 0 || destination >= tn_get_world_size(group))
        tn_error_set(TN_ERROR_ARGUMENT, "%s: there is no rank %d in a group of %d", caller, destination,
                     tn_get_world_size(group));
}

tn_scope plain_scope(void) {
    tn_scope scope = tn_scope_begin();
    tn_no_grad();
    tn_no_autocast();
    return scope;
}
