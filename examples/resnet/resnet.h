/* The parts of the ResNet example. Each function records an error when it fails, and leaves its handles to the scope
   that is open. */
#ifndef EXAMPLES_RESNET_H
#define EXAMPLES_RESNET_H

#include <jansson.h>
#include <tensor.h>

enum { COLOURS = 3, LARGEST_SIDE = 4096 };

struct options {
    const char *folder;
    tn_device device;
    /* classify */
    const char *labels;
    int64_t top;
    /* train */
    const char *data, *output;
    int64_t epochs, side, limit, seed, save_every;
    tn_dtype autocast;
    bool scratch, resume;
};

void classify(const struct options *options, const char *image_path);
void train(const struct options *options);

/* ---- config.c: the config.json of a model from timm ---- */

struct config {
    int64_t classes;
    json_t *names;            /* an array, or NULL; release it with json_decref */
    int64_t side;             /* of the square that the model sees */
    double crop;              /* how much of an image's shorter side that square takes */
    tn_interpolate_mode mode; /* bilinear or bicubic */
    double mean[COLOURS], std[COLOURS];
};

struct config config_read(const char *folder);
void config_write(const char *folder, const struct config *config);

/* ---- model.c ---- */

/* With timm's names, so that its state dict loads. */
tn_module *resnet18(int64_t classes);
void load_weights(tn_module *model, const char *folder);
/* Replaces the last layer with a new one. */
void set_classes(tn_module *model, int64_t classes);

/* ---- image.c ---- */

/* A JPEG or PNG file as uint8 of [height, width, 3]. Alpha, colour profiles and EXIF rotation are ignored. */
tn_tensor *image_read(const char *path);

/* ---- preprocess.c ---- */

/* The middle square of an image from image_read, as uint8 of [1, 3, side, side]. */
tn_tensor *resize_and_crop(tn_tensor *image, const struct config *config);
/* From levels of 0 to 255, in [N, 3, H, W] or [N, 1, H, W] on the CPU, to what the model takes. */
tn_tensor *normalise(tn_tensor *images, const struct config *config);

/* ---- batches.c ---- */

/* Fashion-MNIST's training or test set, as batches of inputs and labels on the CPU. */
tn_loader *fashion_loader(const struct options *options, const struct config *config, bool training);

#endif
