/* Prepares an image as timm does: it scales the shorter side to side / crop, and takes the middle square.

   timm resizes with Pillow, which rounds its weights to 22 bits and each of two passes to bytes. tn_interpolate's
   levels would differ by one here and there, which is enough to move a logit, so the filter is written out. It also
   computes only the pixels that the crop keeps. */
#include "resnet.h"

#include <math.h>

enum { WEIGHT_BITS = 22 };

static double tent(double x) {
    return fmax(1 - fabs(x), 0);
}

/* Keys' cubic, with a = -0.5. */
static double cubic(double x) {
    x = fabs(x);
    if (x < 1)
        return (1.5 * x - 2.5) * x * x + 1;
    return x < 2 ? (((x - 5) * x + 8) * x - 4) * -0.5 : 0;
}

/* The input pixels that make one output pixel. */
struct taps {
    int64_t first, count;
    int32_t *weights;
};

/* `centre` is in input pixels, and the filter widens by `scale` when it shrinks the image. */
static void place_taps(struct taps *taps, double centre, double scale, int64_t length, tn_interpolate_mode mode) {
    double (*filter)(double) = mode == TN_INTERPOLATE_BICUBIC ? cubic : tent;
    double stretch = fmax(scale, 1), reach = (mode == TN_INTERPOLATE_BICUBIC ? 2 : 1) * stretch, total = 0;
    taps->first = (int64_t)fmax(centre - reach + 0.5, 0);
    taps->count = (int64_t)fmin(centre + reach + 0.5, (double)length) - taps->first;
    double start = (double)taps->first + 0.5 - centre;
    for (int64_t i = 0; i < taps->count; i++)
        total += filter((start + (double)i) / stretch);
    for (int64_t i = 0; i < taps->count; i++)
        taps->weights[i] = (int32_t)lround(ldexp(filter((start + (double)i) / stretch) / total, WEIGHT_BITS));
}

static void mix_pixel(const uint8_t *row, const struct taps *taps, uint8_t *pixel) {
    for (int colour = 0; colour < COLOURS; colour++) {
        int64_t sum = 1 << (WEIGHT_BITS - 1);
        for (int64_t i = 0; i < taps->count; i++)
            sum += (int64_t)row[(taps->first + i) * COLOURS + colour] * taps->weights[i];
        int64_t level = sum < 0 ? 0 : sum >> WEIGHT_BITS;
        pixel[colour] = level > UINT8_MAX ? UINT8_MAX : (uint8_t)level;
    }
}

/* Scales each row to `scaled` pixels, and keeps the middle ones. The result is transposed, for the second pass. */
static tn_tensor *resize_rows(tn_tensor *image, int64_t scaled, const struct config *config) {
    int64_t height = tn_size(image, 0), width = tn_size(image, 1);
    tn_tensor *result = tn_empty(TN_DIMS(config->side, height, COLOURS), TN_UINT8, tn_cpu());
    struct taps taps = {.weights = tn_data_ptr(tn_empty(TN_DIMS(width), TN_INT32, tn_cpu()))};
    if (tn_error())
        return NULL;
    const uint8_t *from = tn_data_ptr(image);
    uint8_t *to = tn_data_ptr(result);
    double scale = (double)width / (double)scaled, margin = nearbyint((double)(scaled - config->side) / 2);
    for (int64_t x = 0; x < config->side; x++) {
        place_taps(&taps, (margin + (double)x + 0.5) * scale, scale, width, config->mode);
        for (int64_t y = 0; y < height; y++)
            mix_pixel(from + y * width * COLOURS, &taps, to + (x * height + y) * COLOURS);
    }
    return result;
}

tn_tensor *resize_and_crop(tn_tensor *image, const struct config *config) {
    if (tn_error())
        return NULL;
    int64_t height = tn_size(image, 0), width = tn_size(image, 1), shorter = height < width ? height : width;
    int64_t scaled = (int64_t)((double)config->side / config->crop);
    int64_t new_width = scaled * width / shorter, new_height = scaled * height / shorter;
    /* The order of the passes shows in the rounding. Pillow 13 starts with the columns if they lose far more. */
    if (height > new_height && height - new_height > 2 * (width - new_width)) {
        image = resize_rows(tn_contiguous(tn_transpose(image, 0, 1)), new_height, config);
        return tn_permute(tn_unsqueeze(resize_rows(image, new_width, config), 0), TN_DIMS(0, 3, 2, 1));
    }
    image = resize_rows(resize_rows(image, new_width, config), new_height, config);
    return tn_permute(tn_unsqueeze(image, 0), TN_DIMS(0, 3, 1, 2));
}

static tn_tensor *per_colour(const double *values) {
    return tn_to_dtype(tn_from_data(values, TN_DIMS(COLOURS, 1, 1), TN_FLOAT64, tn_cpu()), TN_FLOAT32);
}

tn_tensor *normalise(tn_tensor *images, const struct config *config) {
    tn_tensor *centred = tn_sub(tn_div(images, tn_float(UINT8_MAX)), per_colour(config->mean));
    return tn_contiguous_with(tn_div(centred, per_colour(config->std)), TN_CHANNELS_LAST);
}
