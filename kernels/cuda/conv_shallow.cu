/* Channels-last convolutions whose window holds at most 32 numbers over all input channels, as a first layer's often
   does. They are bound by the output's traffic, and too shallow for cuDNN's tiles, which also leave the bias to a
   second pass.

   A block takes 256 pixels and 32 output channels. Each thread first copies the window of one pixel to shared memory.
   Then each warp serves its own 32 pixels with a lane for each channel, so it moves whole lines of the output. */
#include "cuda/conv.h"
#include "cuda/families.h"

namespace tensor_cuda {

constexpr int most_taps = 32;

struct Shallow {
    Images input, weight, output;
    Window window;
    int taps;
    int64_t pixels, channels;
    Divider channel_blocks;
};

struct Patches {
    alignas(pack_bytes) float at[most_taps][block_threads];
};

/* What a thread serves once the windows are in place: a channel of `count` pixels, from `offset` in the output. */
struct PixelShare {
    int64_t pixel_block, channel, offset;
    int first, count; /* `first` counts within the block */

    DEVICE explicit PixelShare(const Shallow &s) : pixel_block(blockIdx.x) {
        channel = s.channel_blocks.peel(pixel_block) * warp_threads + threadIdx.x % warp_threads;
        first = static_cast<int>(threadIdx.x) & -warp_threads;
        int64_t pixel = pixel_block * block_threads + first, left = channel < s.channels ? s.pixels - pixel : 0;
        offset = pixel * s.channels + channel;
        count = left < warp_threads ? static_cast<int>(left) : warp_threads;
    }
};

template <class T>
static DEVICE void copy_window(Patches &patches, const T *input, const Shallow &s, int64_t pixel_block) {
    constexpr int together = 4; /* loads in flight */
    int64_t pixel = pixel_block * block_threads + threadIdx.x;
    Place at = s.output.place(pixel * s.channels);
    for (int first = 0; first < s.taps; first += together) {
        T values[together];
#pragma unroll
        for (int i = 0; i < together; i++) {
            Place tap = s.weight.place(first + i);
            int64_t row = s.window.down.input(at.row, tap.row), column = s.window.across.input(at.column, tap.column);
            bool inside = pixel < s.pixels && s.input.contains(row, column);
            values[i] = inside ? input[s.input.offset({at.image, tap.channel, row, column, 0})] : T{};
        }
#pragma unroll
        for (int i = 0; i < together; i++)
            patches.at[first + i][threadIdx.x] = widen(values[i]);
    }
    __syncwarp();
}

template <class T>
static __global__ void __launch_bounds__(block_threads)
    convolve_shallow(T *output, const T *input, const T *weight, const T *bias, const Shallow s) {
    __shared__ Patches patches;
    PixelShare share(s);
    copy_window(patches, input, s, share.pixel_block);
    if (share.count <= 0)
        return;
    float sums[warp_threads] = {};
    for (int tap = 0; tap < s.taps; tap++) {
        float factor = widen(weight[share.channel * s.taps + tap]);
        auto inputs = load_pack<warp_threads>(&patches.at[tap][share.first]);
#pragma unroll
        for (int i = 0; i < warp_threads; i++)
            sums[i] += factor * inputs.at[i];
    }
    float shift = bias ? widen(bias[share.channel]) : 0;
#pragma unroll
    for (int i = 0; i < warp_threads; i++)
        if (i < share.count)
            output[share.offset + i * s.channels] = convert<T>(sums[i] + shift);
}

/* Leaves each block of pixels' part of the gradient in `parts`. A warp's sums take the place of its windows. */
template <class T>
static __global__ void __launch_bounds__(block_threads)
    convolve_shallow_to_weight(float *parts, const T *input, const T *grad, const Shallow s) {
    __shared__ Patches patches;
    PixelShare share(s);
    T grads[warp_threads];
#pragma unroll
    for (int i = 0; i < warp_threads; i++)
        grads[i] = i < share.count ? grad[share.offset + i * s.channels] : T{};
    copy_window(patches, input, s, share.pixel_block);
    for (int tap = 0; tap < s.taps; tap++) {
        auto inputs = load_pack<warp_threads>(&patches.at[tap][share.first]);
        float sum = 0;
#pragma unroll
        for (int i = 0; i < warp_threads; i++)
            sum += widen(grads[i]) * inputs.at[i];
        __syncwarp();
        patches.at[tap][threadIdx.x] = sum;
    }
    __syncthreads();
    int lane = static_cast<int>(threadIdx.x) - share.first;
    for (int tap = share.first / warp_threads; tap < s.taps && share.channel < s.channels;
         tap += block_threads / warp_threads) {
        float sum = 0;
        for (int first = 0; first < block_threads; first += warp_threads)
            sum += patches.at[tap][first + lane];
        parts[(share.pixel_block * s.channels + share.channel) * s.taps + tap] = sum;
    }
}

template <class T>
static tn_kernel_result run_shallow(const tn_kernel_call *call, const Convolution &convolution, const Shallow &s) {
    const tn_array *weight = convolution.arrays[Convolution::weight];
    T *input = data_of<T>(convolution.arrays[Convolution::input]);
    T *output = data_of<T>(convolution.arrays[Convolution::output]);
    int64_t pixel_blocks = divide_up(s.pixels, block_threads), blocks = pixel_blocks * s.channel_blocks.divisor;
    if (convolution.result == Convolution::output)
        return launch(call, convolve_shallow<T>, blocks, block_threads, output, input, data_of<T>(weight),
                      data_of<T>(convolution.bias), s);
    int64_t shape[] = {pixel_blocks, weight->numel}, strides[] = {weight->numel, 1};
    tn_array parts = {nullptr, shape, strides, pixel_blocks * weight->numel, 2, TN_FLOAT32, call->device};
    if (!(parts.data = scratch<float>(call, parts.numel)) ||
        launch(call, convolve_shallow_to_weight<T>, blocks, block_threads, data_of<float>(&parts), input, output, s) !=
            TN_KERNEL_DONE)
        return TN_KERNEL_FAILED;
    return sum_first_dim(call, weight, &parts);
}

tn_kernel_result convolve_if_shallow(const tn_kernel_call *call, const Convolution &convolution) {
    const tn_array *weight = convolution.arrays[Convolution::weight];
    int64_t channels = weight->shape[0], taps = weight->numel / channels;
    if (!convolution.channels_last || convolution.groups != 1 || convolution.result == Convolution::input ||
        taps > most_taps || weight->dtype == TN_FLOAT64)
        return TN_KERNEL_DECLINED;
    Shallow s = {};
    s.input = convolution.images(Convolution::input);
    s.weight = convolution.images(Convolution::weight);
    s.output = convolution.images(Convolution::output);
    s.window = convolution.window;
    s.taps = static_cast<int>(taps);
    s.pixels = s.output.numel / channels;
    s.channels = channels;
    s.channel_blocks = divider(divide_up(channels, warp_threads));
    return with_narrow_real(weight->dtype,
                            [&](auto zero) { return run_shallow<decltype(zero)>(call, convolution, s); });
}

} // namespace tensor_cuda
