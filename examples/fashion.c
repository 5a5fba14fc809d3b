/* Reads the Fashion-MNIST data set. */
#include "fashion.h"
#include "idx.h"

const char *const fashion_class_names[FASHION_CLASSES] = {
    "T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot",
};

tn_list *fashion_read(const char *folder, const char *part) {
    char images_name[32], labels_name[32];
    snprintf(images_name, sizeof images_name, "%s-images-idx3-ubyte", part);
    snprintf(labels_name, sizeof labels_name, "%s-labels-idx1-ubyte", part);
    tn_scope scope = tn_scope_begin();
    tn_tensor *images = idx_read(folder, images_name, TN_DIMS(FASHION_SIDE, FASHION_SIDE));
    tn_tensor *labels = idx_read(folder, labels_name, TN_NO_DIMS);
    if (tn_size(labels, 0) != tn_size(images, 0) || tn_item_int(tn_max(labels)) >= FASHION_CLASSES)
        tn_error_set(TN_ERROR_IO, "%s/%s must hold a label from 0 to %d for each image of %s", folder, labels_name,
                     FASHION_CLASSES - 1, images_name);
    tn_list *tensors = tn_list_new();
    tn_list_append_named(tensors, "images", tn_unsqueeze(images, 1));
    tn_list_append_named(tensors, "labels", tn_to_dtype(labels, TN_INT64));
    return tn_scope_end_with(scope, tn_error() ? NULL : tensors);
}
