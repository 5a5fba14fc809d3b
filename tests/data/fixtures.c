/* Datasets and loops that the tests of loaders share. */
#include "data/fixtures.h"

tn_dataset *numbers(int64_t first, int64_t length) {
    return tn_tensor_dataset(TN_LIST(tn_arange(first, first + length, 1, TN_INT64, test_device())));
}

tn_list *noisy_item(int64_t index, void *unused) {
    (void)unused;
    return TN_LIST(tn_int(index), tn_rand(TN_NO_DIMS, TN_FLOAT64, tn_cpu()));
}

tn_dataset *noisy_numbers(int64_t length) {
    return tn_dataset_new(length, noisy_item, NULL, NULL);
}

tn_tensor *next_entry(tn_loader *loader, int64_t entry) {
    return tn_list_get(tn_loader_next(loader), entry);
}

tn_tensor *rest_of_epoch(tn_loader *loader, int64_t entry) {
    tn_list *pieces = tn_list_new();
    for (tn_list *batch; (batch = tn_loader_next(loader)); tn_free(batch))
        tn_list_append(pieces, tn_list_get(batch, entry));
    return tn_cat(pieces, 0);
}

tn_tensor *all_items(tn_dataset *dataset) {
    tn_list *items = tn_list_new();
    for (int64_t i = 0; i < tn_dataset_size(dataset); i++)
        tn_list_append(items, tn_list_get(tn_dataset_get(dataset, i), 0));
    return tn_stack(items, 0);
}

tn_tensor *sorted(tn_tensor *vector) {
    tn_tensor *values = NULL;
    tn_topk(vector, tn_numel(vector), 0, false, &values, NULL);
    return values;
}

int64_t equal_pairs(tn_tensor *a, tn_tensor *b) {
    return tn_item_int(tn_sum(tn_eq(tn_unsqueeze(a, 1), b)));
}
