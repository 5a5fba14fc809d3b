/* im2col and col2im, with a thread for each element of the result. The second gathers, so it needs no atomics. */
#include "cuda/window.cuh"

namespace tensor_cuda {

/* Along an axis, tap t of window w lies at w * stride + t * dilation - padding. */
struct PatchAxis {
    window_axis slide;
    Divider taps;
    int64_t place_stride, tap_stride; /* in the patches */

    /* That sum stays the same if windows and taps change roles. */
    void swap_roles() {
        std::swap(slide.places, slide.taps);
        std::swap(slide.by_places, taps);
        std::swap(slide.stride, slide.dilation);
        std::swap(place_stride, tap_stride);
    }

    DEVICE int64_t position(int64_t place, int64_t tap) const {
        return place * slide.stride.divisor + tap * slide.dilation.divisor - slide.padding;
    }

    /* The offset of the tap that a window has at a position which it spans; or -1, if it steps over that. */
    DEVICE int64_t offset(int64_t place, int64_t at) const {
        int64_t tap = at - position(place, 0);
        return slide.dilation.peel(tap) == 0 ? place * place_stride + tap * tap_stride : -1;
    }
};

struct PatchGeometry {
    Elements images, patches;
    PatchAxis down, across;
    int64_t results, plane_patches; /* the latter counts the elements that come from one plane */
};

template <class C>
static __global__ void __launch_bounds__(block_threads) copy_patches(const PatchGeometry g) {
    int64_t plane = global_thread();
    if (plane >= g.results)
        return;
    int64_t x = g.across.slide.by_places.peel(plane), y = g.down.slide.by_places.peel(plane);
    int64_t column = g.across.position(x, g.across.taps.peel(plane));
    int64_t row = g.down.position(y, g.down.taps.peel(plane));
    int64_t rows = g.down.slide.size, columns = g.across.slide.size;
    bool inside = row >= 0 && row < rows && column >= 0 && column < columns;
    g.patches.store(global_thread(), inside ? g.images.load<C>((plane * rows + row) * columns + column) : C{});
}

template <class C>
static __global__ void __launch_bounds__(block_threads) add_patches(const PatchGeometry g) {
    int64_t plane = global_thread();
    if (plane >= g.results)
        return;
    int64_t column = g.across.slide.by_size.peel(plane), row = g.down.slide.by_size.peel(plane);
    window_span ys = window_covering(&g.down.slide, row), xs = window_covering(&g.across.slide, column);
    C sum = {};
#pragma unroll 1
    for (int64_t y = ys.first; y < ys.first + ys.count; y++) {
        int64_t down = g.down.offset(y, row);
#pragma unroll 1
        for (int64_t x = xs.first; down >= 0 && x < xs.first + xs.count; x++) {
            int64_t across = g.across.offset(x, column);
            if (across >= 0)
                sum = plus(sum, g.patches.load<C>(plane * g.plane_patches + down + across));
        }
    }
    g.images.store(global_thread(), sum);
}

/* `settings` points to the kernel's size, the dilation, the padding and the stride. */
static PatchAxis describe_axis(const tn_array *images, const tn_kernel_arg *settings, int axis) {
    int64_t size = images->shape[images->ndim - 2 + axis], taps = settings[0].dims->at[axis];
    int64_t dilation = settings[1].dims->at[axis], padding = settings[2].dims->at[axis];
    int64_t stride = settings[3].dims->at[axis], places = (size + 2 * padding - dilation * (taps - 1) - 1) / stride + 1;
    window_axis slide = {size,          places,         taps, padding, divider(stride), divider(dilation),
                         divider(size), divider(places)};
    return {slide, divider(taps), 0, 0};
}

static PatchGeometry describe(const tn_kernel_call *call, const tn_array *images, const tn_array *patches,
                              const tn_kernel_arg *settings) {
    PatchGeometry g = {};
    g.images = elements_of(images);
    g.patches = elements_of(patches);
    g.down = describe_axis(images, settings, 0);
    g.across = describe_axis(images, settings, 1);
    g.across.place_stride = 1;
    g.down.place_stride = g.across.slide.places;
    g.across.tap_stride = g.down.place_stride * g.down.slide.places;
    g.down.tap_stride = g.across.tap_stride * g.across.slide.taps;
    g.plane_patches = g.down.tap_stride * g.down.slide.taps;
    g.results = call->results[0].numel;
    return g;
}

static tn_kernel_result im2col(const tn_kernel_call *call) {
    PatchGeometry g = describe(call, call->args[0].array, call->results, call->args + 1);
    return with_compute(g.images.dtype, [&](auto zero) {
        return launch(call, copy_patches<decltype(zero)>, divide_up(g.results, block_threads), block_threads, g);
    });
}

/* A thread steps through windows or taps, whichever lie further apart, and works out the other. */
static tn_kernel_result col2im(const tn_kernel_call *call) {
    PatchGeometry g = describe(call, call->results, call->args[0].array, call->args + 2);
    for (PatchAxis *axis : {&g.down, &g.across})
        if (axis->slide.dilation.divisor > axis->slide.stride.divisor)
            axis->swap_roles();
    return with_compute(g.images.dtype, [&](auto zero) {
        return launch(call, add_patches<decltype(zero)>, divide_up(g.results, block_threads), block_threads, g);
    });
}

tn_status register_window() {
    return register_kernels({{"im2col", im2col}, {"col2im", col2im}});
}

} // namespace tensor_cuda
