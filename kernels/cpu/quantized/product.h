/* An integer product or convolution, as its two methods see it. */
#ifndef KERNELS_CPU_QUANTIZED_PRODUCT_H
#define KERNELS_CPU_QUANTIZED_PRODUCT_H

#include "cpu/quantized/quantized.h"

enum { DEPTH, HEIGHT, WIDTH, AXES };

typedef struct byte_axis {
    int64_t size, input_stride, places, taps, stride, before, dilation;
    int64_t staged; /* the size with padding */
} byte_axis;

typedef struct byte_product {
    const cpu_engine *engine;
    bool depthwise;            /* which is staged and packed as one group */
    int64_t batch, groups;     /* of the input */
    int64_t channels, columns; /* of a group */
    byte_axis axes[AXES];
    cpu_byte_patch input; /* its first pixel */
    int64_t image_stride; /* of the input */
    char *staged;
    int64_t line_bytes, group_bytes;   /* staged */
    int64_t rows, chunk_tiles, blocks; /* pixels of the result; and how tiles are ordered */
    int64_t panel_words, group_words;  /* of the weight */
    cpu_ending ending;
    cpu_byte_tile tile; /* the first */
} byte_product;

/* Whether Winograd's method is the faster. If so, it widens the padding to whole squares. */
bool prepare_squares(byte_product *p);
/* From the staged input. False means that an error has been recorded. */
bool multiply_squares(const tn_kernel_call *call, const byte_product *p);

#endif
