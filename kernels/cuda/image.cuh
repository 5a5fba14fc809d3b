/* The geometry of a convolution: images in one of two layouts, or contiguous volumes; and sliding windows. */
#ifndef KERNELS_CUDA_IMAGE_CUH
#define KERNELS_CUDA_IMAGE_CUH

#include "cuda/indexer.cuh"

namespace tensor_cuda {

/* Strides or coordinates. For a weight, `image` is the output channel. Only a volume has more than one slice. */
struct Place {
    int64_t image, channel, row, column, slice;
};

/* A dense array. The strides follow from the layout, since those given for sizes of 1 mean nothing. */
struct Images {
    int64_t numel;
    Divider channels, slices, rows, columns;
    Place strides;
    bool channels_last;

    /* The coordinates of the element at an offset. */
    DEVICE Place place(int64_t offset) const {
        Place at = {};
        if (channels_last)
            at.channel = channels.peel(offset);
        at.column = columns.peel(offset);
        at.row = rows.peel(offset);
        if (!channels_last) {
            at.slice = slices.peel(offset);
            at.channel = channels.peel(offset);
        }
        at.image = offset;
        return at;
    }

    DEVICE int64_t offset(Place at) const {
        return at.image * strides.image + at.channel * strides.channel + at.row * strides.row +
               at.column * strides.column + at.slice * strides.slice;
    }

    /* A divider takes a size of 0 as 1, so emptiness is asked for on its own. */
    DEVICE bool contains(int64_t row, int64_t column, int64_t slice = 0) const {
        return numel > 0 && row >= 0 && row < rows.divisor && column >= 0 && column < columns.divisor && slice >= 0 &&
               slice < slices.divisor;
    }
};

inline Images images_of(const tn_array *array, bool channels_last) {
    int64_t channels = array->shape[1], slices = array->ndim == 5 ? array->shape[2] : 1;
    int64_t rows = array->shape[array->ndim - 2], columns = array->shape[array->ndim - 1], area = rows * columns;
    Images images = {};
    images.numel = array->numel;
    images.channels = divider(channels);
    images.slices = divider(slices);
    images.rows = divider(rows);
    images.columns = divider(columns);
    images.strides = channels_last ? Place{channels * area, 1, columns * channels, channels, 0}
                                   : Place{channels * slices * area, slices * area, columns, 1, area};
    images.channels_last = channels_last;
    return images;
}

/* How a window of `size` taps slides along one axis. */
struct Slide {
    int64_t size, padding, dilation;
    Divider stride;

    /* The input position under a tap of an output's window. It may lie in the padding. */
    DEVICE int64_t input(int64_t output, int64_t tap) const {
        return output * stride.divisor - padding + tap * dilation;
    }

    /* The output whose window has that tap over an input position. It is negative if there is none. */
    DEVICE int64_t output(int64_t input, int64_t tap) const {
        int64_t steps = input + padding - tap * dilation;
        return steps >= 0 && stride.peel(steps) == 0 ? steps : -1;
    }
};

struct Window {
    Slide deep, down, across;
};

/* `geometry` points to the stride, padding and dilation among a call's arguments. A negative axis is one that the
   weight lacks. */
inline Slide slide_of(const tn_array *weight, const tn_kernel_arg *geometry, int axis) {
    if (axis < 0)
        return {1, 0, 1, divider(1)};
    return {weight->shape[2 + axis], geometry[1].dims->at[axis], geometry[2].dims->at[axis],
            divider(geometry[0].dims->at[axis])};
}

inline Window window_of(const tn_array *weight, const tn_kernel_arg *geometry) {
    int last = weight->ndim - 3;
    return {slide_of(weight, geometry, last - 2), slide_of(weight, geometry, last - 1),
            slide_of(weight, geometry, last)};
}

} // namespace tensor_cuda

#endif
