/* Ranges and random numbers. A thread takes one Philox counter, and makes the elements that its words are for. */
#include "cuda/element.cuh"
#include "cuda/families.h"
#include "math/philox.h"

namespace tensor_cuda {

/* ---- Ranges ---- */

template <class C>
static __global__ void __launch_bounds__(block_threads) fill_range(Elements result, int64_t count, C start, C step) {
    if (global_thread() < count)
        result.store(global_thread(), start + static_cast<C>(global_thread()) * step);
}

static tn_kernel_result arange(const tn_kernel_call *call) {
    const tn_array *result = &call->results[0], *start = call->args[0].array, *step = call->args[2].array;
    auto run = [&](auto first, auto stride) {
        return launch(call, fill_range<decltype(first)>, divide_up(result->numel, block_threads), block_threads,
                      elements_of(result), result->numel, first, stride);
    };
    if (result->dtype <= TN_INT64 || (start->dtype <= TN_INT64 && step->dtype <= TN_INT64))
        return run(tn_array_int(start), tn_array_int(step));
    return run(tn_array_float(start), tn_array_float(step));
}

/* ---- Draws ---- */

/* A draw makes `width` elements from the words of one counter: those from `first` on, of which `count` exist. */
template <class Draw>
static __global__ void __launch_bounds__(block_threads)
    run_draw(const Draw draw, int64_t numel, tn_random_state state) {
    int64_t first = global_thread() * Draw::width;
    if (first >= numel)
        return;
    uint64_t seed = state.replay ? state.replay[0] : state.seed;
    uint64_t counter = state.offset + (state.replay ? state.replay[1] : 0) + static_cast<uint64_t>(global_thread());
    draw(philox(seed, counter), first, numel - first < Draw::width ? static_cast<int>(numel - first) : Draw::width);
}

template <class Draw>
static tn_kernel_result launch_draw(const tn_kernel_call *call, const Draw &draw) {
    int64_t numel = call->results[0].numel, counters = divide_up(numel, Draw::width);
    tn_random_state state = {};
    if (tn_kernel_random(call, static_cast<uint64_t>(counters), &state) != TN_OK)
        return TN_KERNEL_FAILED;
    return launch(call, run_draw<Draw>, divide_up(counters, block_threads), block_threads, draw, numel, state);
}

/* These two move `count` elements, as one pack if they can. */
template <int WIDTH, class T>
static DEVICE Pack<T, WIDTH> load_some(const T *first, int count) {
    if (count == WIDTH && is_aligned(first, alignof(Pack<T, WIDTH>)))
        return load_pack<WIDTH>(first);
    Pack<T, WIDTH> pack = {};
#pragma unroll
    for (int e = 0; e < WIDTH; e++)
        if (e < count)
            pack.at[e] = first[e];
    return pack;
}

template <class T, int WIDTH>
static DEVICE void store_some(T *first, Pack<T, WIDTH> pack, int count) {
    if (count == WIDTH && is_aligned(first, alignof(Pack<T, WIDTH>)))
        return store_pack(first, pack);
#pragma unroll
    for (int e = 0; e < WIDTH; e++)
        if (e < count)
            first[e] = pack.at[e];
}

static DEVICE uint64_t wide_word(const philox_words &words, int e) {
    return philox_wide(words.at[2 * e], words.at[2 * e + 1]);
}

template <class C>
constexpr int uniforms_per_counter = sizeof(philox_words) / sizeof(C);

template <class C>
static DEVICE C unit_uniform(const philox_words &words, int e) {
    if constexpr (std::is_same_v<C, double>)
        return philox_double(wide_word(words, e));
    else
        return philox_float(words.at[e]);
}

template <class T, class C = Compute<T>>
struct Uniform {
    static constexpr int width = uniforms_per_counter<C>;
    T *result;
    C from, to;

    DEVICE void operator()(const philox_words &words, int64_t first, int count) const {
        Pack<T, width> values;
#pragma unroll
        for (int e = 0; e < width; e++) {
            T value = convert<T>(from + unit_uniform<C>(words, e) * (to - from));
            values.at[e] = widen(value) >= to ? convert<T>(from) : value;
        }
        store_some(result + first, values, count);
    }
};

template <class T, class C = Compute<T>>
struct Normal {
    static constexpr int width = uniforms_per_counter<C>;
    T *result;
    C mean, deviation;

    DEVICE void operator()(const philox_words &words, int64_t first, int count) const {
        Pack<T, width> values;
#pragma unroll
        for (int e = 0; e < width; e += 2) {
            C even, odd;
            Math<C>::formula_normal_pair(unit_uniform<C>(words, e), unit_uniform<C>(words, e + 1), &even, &odd);
            values.at[e] = convert<T>(mean + deviation * even);
            values.at[e + 1] = convert<T>(mean + deviation * odd);
        }
        store_some(result + first, values, count);
    }
};

struct Integers {
    static constexpr int width = 2;
    Elements result;
    int64_t from, to;

    DEVICE void operator()(const philox_words &words, int64_t first, int count) const {
#pragma unroll
        for (int e = 0; e < width; e++)
            if (e < count)
                result.store(first + e, philox_integer(wide_word(words, e), from, to));
    }
};

struct Bernoulli {
    static constexpr int width = 4;
    Elements result;
    uint64_t threshold;

    DEVICE void operator()(const philox_words &words, int64_t first, int count) const {
#pragma unroll
        for (int e = 0; e < width; e++)
            if (e < count)
                result.store(first + e, philox_chance(words.at[e], threshold) ? 1.0f : 0.0f);
    }
};

template <class T>
struct Dropout {
    static constexpr int width = 4;
    T *result;
    bool *mask;
    const T *input;
    uint64_t threshold;
    Compute<T> scale;

    DEVICE void operator()(const philox_words &words, int64_t first, int count) const {
        Pack<T, width> values = load_some<width>(input + first, count);
        Pack<bool, width> kept;
#pragma unroll
        for (int e = 0; e < width; e++) {
            kept.at[e] = philox_chance(words.at[e], threshold);
            values.at[e] = convert<T>(widen(values.at[e]) * (kept.at[e] ? 1 : 0) * scale);
        }
        store_some(result + first, values, count);
        store_some(mask + first, kept, count);
    }
};

/* For a distribution of reals with two parameters. */
template <template <class, class> class Draw>
static tn_kernel_result draw_reals(const tn_kernel_call *call) {
    return with_real(call->results[0].dtype, [&](auto zero) {
        using T = decltype(zero);
        using C = Compute<T>;
        return launch_draw(call, Draw<T, C>{data_of<T>(&call->results[0]), static_cast<C>(call->args[1].real),
                                            static_cast<C>(call->args[2].real)});
    });
}

static tn_kernel_result draw_integers(const tn_kernel_call *call) {
    return launch_draw(call, Integers{elements_of(&call->results[0]), call->args[1].integer, call->args[2].integer});
}

static tn_kernel_result draw_bernoulli(const tn_kernel_call *call) {
    return launch_draw(call, Bernoulli{elements_of(&call->results[0]), philox_threshold(call->args[1].real)});
}

static tn_kernel_result dropout(const tn_kernel_call *call) {
    double keep = 1 - call->args[1].real;
    return with_real(call->results[0].dtype, [&](auto zero) {
        using T = decltype(zero);
        return launch_draw(call, Dropout<T>{data_of<T>(&call->results[0]), data_of<bool>(&call->results[1]),
                                            data_of<T>(call->args[0].array), philox_threshold(keep),
                                            static_cast<Compute<T>>(keep == 0 ? 0 : 1 / keep)});
    });
}

tn_status register_random() {
    return register_kernels({{"arange.start_step", arange},
                             {"uniform", draw_reals<Uniform>},
                             {"normal_functional", draw_reals<Normal>},
                             {"random.from", draw_integers},
                             {"bernoulli.p", draw_bernoulli},
                             {"native_dropout", dropout}});
}

} // namespace tensor_cuda
