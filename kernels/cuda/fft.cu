/* The Fourier kernels. They move the transformed dimensions innermost for cuFFT, up to three at a time. */
#include "cuda/families.h"
#include "cuda/fft.h"

#include <vector>

namespace tensor_cuda {

template <class T>
static __global__ void __launch_bounds__(block_threads) scale_reals(T *reals, int64_t count, T factor) {
    int64_t i = static_cast<int64_t>(blockIdx.x) * block_threads + threadIdx.x;
    if (i < count)
        reals[i] *= factor;
}

/* cuFFT's result is undefined unless term 0, and an even length's last term, are real. */
template <class T>
static __global__ void __launch_bounds__(block_threads) make_ends_real(T *terms, int64_t lines, int64_t length) {
    int64_t line = static_cast<int64_t>(blockIdx.x) * block_threads + threadIdx.x, reals = 2 * (length / 2 + 1);
    if (line >= lines)
        return;
    terms[line * reals + 1] = 0;
    if (length % 2 == 0)
        terms[line * reals + reals - 1] = 0;
}

namespace {

using Dims = std::vector<int64_t>;

/* An array with some dimensions last, and a contiguous one of that shape for cuFFT to work on. */
class Lines {
  public:
    Lines(const tn_array *array, const Dims &last) : moved(*array) {
        int count = 0;
        auto append = [&](int64_t dim) {
            shape[count] = array->shape[dim];
            strides[count++] = array->strides[dim];
        };
        for (int64_t dim = 0; dim < array->ndim; dim++) {
            if (std::find(last.begin(), last.end(), dim) == last.end())
                append(dim);
        }
        std::for_each(last.begin(), last.end(), append);
        for (int64_t dim = count - 1, stride = 1; dim >= 0; stride *= shape[dim--])
            packed_strides[dim] = stride;
        moved.shape = shape;
        moved.strides = strides;
        packed = moved;
        packed.strides = packed_strides;
    }
    Lines(const Lines &) = delete;

    /* `packed` is the array's own memory if that serves, and otherwise scratch. */
    bool place(const tn_kernel_call *call, size_t alignment, bool needs_copy) {
        if (needs_copy || !tn_array_is_contiguous(&moved) || !is_aligned(moved.data, alignment))
            packed.data = scratch<char>(call, moved.numel * element_bytes(&moved));
        return packed.data != nullptr;
    }

    bool pack(const tn_kernel_call *call) const {
        return packed.data == moved.data || copy_array(call, &packed, &moved) == TN_KERNEL_DONE;
    }

    bool unpack(const tn_kernel_call *call) const {
        return packed.data == moved.data || copy_array(call, &moved, &packed) == TN_KERNEL_DONE;
    }

    tn_array moved, packed;

  private:
    int64_t shape[TN_MAX_DIMS], strides[TN_MAX_DIMS], packed_strides[TN_MAX_DIMS];
};

template <class T>
bool transform_group(const tn_kernel_call *call, fft_kind kind, const tn_array *to, const tn_array *from,
                     const Dims &dims) {
    const tn_array *signal = kind == FFT_TO_REAL ? to : from;
    FftBatch batch = {kind, std::is_same_v<T, double>, static_cast<int>(dims.size()), {}, signal->numel};
    for (size_t i = 0; i < dims.size(); i++) {
        batch.lengths[i] = signal->shape[dims[i]];
        batch.count /= batch.lengths[i];
    }
    Lines input(from, dims), output(to, dims);
    if (!input.place(call, 2 * sizeof(T), kind == FFT_TO_REAL) || !output.place(call, 2 * sizeof(T), false) ||
        !input.pack(call))
        return false;
    if (kind == FFT_TO_REAL &&
        launch(call, make_ends_real<T>, divide_up(batch.count, block_threads), block_threads,
               static_cast<T *>(input.packed.data), batch.count, batch.lengths[0]) != TN_KERNEL_DONE)
        return false;
    return run_cufft(call, batch, output.packed.data, input.packed.data) && output.unpack(call);
}

/* Takes the next dimensions from the end of `dims`. */
Dims take_group(Dims &dims, size_t most) {
    Dims group(dims.end() - static_cast<ptrdiff_t>(std::min(most, dims.size())), dims.end());
    dims.resize(dims.size() - group.size());
    return group;
}

/* The first group has this kind, and the others are complex and in place. */
template <class T>
bool transform_groups(const tn_kernel_call *call, fft_kind kind, const tn_array *to, const tn_array *from, Dims dims) {
    for (; !dims.empty(); from = to, kind = kind == FFT_FROM_REAL ? FFT_FORWARD : kind) {
        if (!transform_group<T>(call, kind, to, from, take_group(dims, max_fft_rank)))
            return false;
    }
    return true;
}

/* The halved dimension goes last and alone, since only then is it known what to ignore of an input that is not
   Hermitian. */
template <class T>
bool transform_to_real(const tn_kernel_call *call, Dims dims) {
    Dims halved = take_group(dims, 1);
    tn_array half = *call->args[0].array;
    if (!dims.empty())
        half.data = scratch<T>(call, 2 * half.numel);
    return half.data && transform_groups<T>(call, FFT_BACKWARD, &half, call->args[0].array, dims) &&
           transform_group<T>(call, FFT_TO_REAL, call->results, &half, halved);
}

template <class T>
tn_kernel_result transform_as(const tn_kernel_call *call, fft_kind kind) {
    const tn_array *from = call->args[0].array, *to = call->results;
    Dims dims(call->args[1].dims->at, call->args[1].dims->at + call->args[1].dims->count);
    int64_t points = 1, reals = kind == FFT_TO_REAL ? to->numel : 2 * to->numel;
    for (int64_t dim : dims)
        points *= (kind == FFT_TO_REAL ? to : from)->shape[dim];
    /* In the order of memory, fewer need a copy. */
    std::sort(dims.begin(), dims.end() - (kind == FFT_FROM_REAL || kind == FFT_TO_REAL));
    if (!(kind == FFT_TO_REAL ? transform_to_real<T>(call, dims) : transform_groups<T>(call, kind, to, from, dims)))
        return TN_KERNEL_FAILED;
    double factor = fft_scale(call->args[2].integer, points);
    return factor == 1 ? TN_KERNEL_DONE
                       : launch(call, scale_reals<T>, divide_up(reals, block_threads), block_threads,
                                static_cast<T *>(to->data), reals, static_cast<T>(factor));
}

tn_kernel_result transform(const tn_kernel_call *call, fft_kind kind) {
    bool is_double = call->dtype == TN_FLOAT64 || call->dtype == TN_COMPLEX128;
    return is_double ? transform_as<double>(call, kind) : transform_as<float>(call, kind);
}

tn_kernel_result complex_to_complex(const tn_kernel_call *call) {
    return transform(call, call->args[3].integer ? FFT_FORWARD : FFT_BACKWARD);
}

tn_kernel_result real_to_complex(const tn_kernel_call *call) {
    return transform(call, FFT_FROM_REAL);
}

tn_kernel_result complex_to_real(const tn_kernel_call *call) {
    return transform(call, FFT_TO_REAL);
}

} // namespace

tn_status register_fft() {
    return register_kernels(
        {{"_fft_c2c", complex_to_complex}, {"_fft_r2c", real_to_complex}, {"_fft_c2r", complex_to_real}});
}

} // namespace tensor_cuda
