/* Fashion-MNIST for a model of colour photographs: a loader's workers mirror and enlarge the images. */
#include "fashion.h"
#include "folder.h"
#include "resnet.h"

#include <stdlib.h>

enum { BATCH = 64, WORKERS = 2 };

struct source {
    tn_list *tensors; /* kept */
    struct config config;
    bool training;
};

static tn_list *make_batch(tn_tensor *indices, void *data) {
    const struct source *source = data;
    tn_tensor *images = tn_index_select(tn_list_find(source->tensors, "images"), 0, indices);
    if (source->training) {
        tn_tensor *coins = tn_rand(TN_DIMS(tn_numel(indices), 1, 1, 1), TN_FLOAT32, tn_cpu());
        images = tn_where(tn_lt(coins, tn_float(0.5)), tn_flip(images, TN_DIMS(3)), images);
    }
    tn_interpolate_options resizing = tn_interpolate_defaults();
    resizing.output_size = TN_DIMS(source->config.side);
    resizing.antialias = true;
    images = tn_interpolate_with(images, source->config.mode, &resizing);
    tn_tensor *labels = tn_index_select(tn_list_find(source->tensors, "labels"), 0, indices);
    return TN_LIST(normalise(images, &source->config), labels);
}

static void source_free(void *data) {
    struct source *source = data;
    tn_free(source->tensors);
    free(source);
}

tn_loader *fashion_loader(const struct options *options, const struct config *config, bool training) {
    tn_list *tensors = fashion_read(options->data, training ? "train" : "t10k");
    struct source *source = allocated(malloc(sizeof *source));
    if (!source)
        return NULL;
    *source = (struct source){tn_keep(tensors), *config, training};
    int64_t count = tn_size(tn_list_find(tensors, "labels"), 0);
    count = count < options->limit ? count : options->limit;

    tn_loader_options batching = tn_loader_defaults();
    batching.batch_size = count < BATCH ? count : BATCH;
    batching.shuffle = training;
    batching.drop_last = training; /* batch norm needs more than one image */
    batching.num_workers = WORKERS;
    batching.pin_memory = options->device.type == TN_DEVICE_CUDA;
    return tn_loader_new(tn_dataset_new_batched(count, make_batch, source, source_free), &batching);
}
