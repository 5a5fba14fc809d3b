/* Rows that a group of threads passes over several times, as softmax and cross-entropy do.

   Each thread holds its first four packs in registers, so a row of up to 16384 floats is read from memory once. The
   rest of a longer row is read again on each pass, mostly from the L2 cache. */
#ifndef KERNELS_CUDA_ROW_CUH
#define KERNELS_CUDA_ROW_CUH

#include "cuda/group.cuh"
#include "cuda/indexer.cuh"

namespace tensor_cuda {

constexpr int held_packs = 4;

/* The rows along one dimension of a contiguous array. */
struct Rows {
    Groups groups;
    int64_t count, length;
    Divider inner; /* the distance between a row's elements, which is 1 if they are read in packs */

    int64_t blocks() const {
        return divide_up(count, groups.per_block());
    }
};

inline Rows plan_rows(Around sizes, int width) {
    int64_t holders = divide_up(sizes.length / width, held_packs);
    Groups groups = sizes.inner == 1 ? groups_along(holders) : groups_across(holders, sizes.inner);
    return {groups, sizes.outer * sizes.inner, sizes.length, divider(sizes.inner)};
}

/* A thread's share of its group's row, in COUNT arrays of one shape. A group beyond the last row gets an empty one. */
template <class T, int WIDTH, int COUNT = 1>
struct Row {
    using C = Compute<T>;
    using Packs = Pack<T, WIDTH>[COUNT];

    const T *arrays[COUNT];
    int64_t number, start, length, stride;
    int first, step; /* the positions of this thread's packs */
    Packs held[held_packs];

    template <class... Arrays>
    DEVICE Row(const Rows &rows, Arrays... sources) : arrays{sources...}, number(rows.groups.group(blockIdx.x)) {
        int64_t outer = number, within = WIDTH == 1 ? rows.inner.peel(outer) : 0;
        stride = WIDTH == 1 ? rows.inner.divisor : 1;
        start = outer * rows.length * stride + within;
        length = number < rows.count ? rows.length : 0;
        first = rows.groups.lane() * WIDTH;
        step = rows.groups.lanes * WIDTH;
#pragma unroll
        for (int i = 0; i < held_packs; i++)
            if (first + i * step < length)
                load(first + i * step, held[i]);
    }

    DEVICE void load(int64_t position, Packs &packs) const {
#pragma unroll
        for (int k = 0; k < COUNT; k++)
            packs[k] = load_pack<WIDTH>(arrays[k] + start + position * stride);
    }

    template <class Body>
    DEVICE void each_pack(Body body) const {
#pragma unroll
        for (int i = 0; i < held_packs; i++)
            if (first + i * step < length)
                body(first + i * step, held[i]);
#pragma unroll 2
        for (int64_t position = first + held_packs * step; position < length; position += step) {
            Packs packs;
            load(position, packs);
            body(position, packs);
        }
    }

    /* Calls `body` with the position of element `e` of some packs, and its value in each array. */
    template <class Body>
    static DEVICE auto visit(Body body, int64_t position, const Packs &packs, int e) {
        if constexpr (COUNT == 1)
            return body(position + e, widen(packs[0].at[e]));
        else
            return body(position + e, widen(packs[0].at[e]), widen(packs[1].at[e]));
    }

    /* Combines what `term` gives for each element of the row. All threads of the block must call it. */
    template <class Term, class Combine>
    DEVICE C fold(Groups groups, C value, Term term, Combine combine) const {
        each_pack([&](int64_t position, const Packs &packs) {
#pragma unroll
            for (int e = 0; e < WIDTH; e++)
                value = combine(value, visit(term, position, packs, e));
        });
        return combine_group(groups, value, combine);
    }

    template <class Term>
    DEVICE C sum(Groups groups, Term term) const {
        return fold(groups, C{0}, term, [](C a, C b) { return a + b; });
    }

    /* Fills this row of `result` with what `formula` gives for each element. */
    template <class Formula>
    DEVICE void write(T *result, Formula formula) const {
        each_pack([&](int64_t position, const Packs &packs) {
            Pack<T, WIDTH> values;
#pragma unroll
            for (int e = 0; e < WIDTH; e++)
                values.at[e] = convert<T>(visit(formula, position, packs, e));
            store_pack(result + start + position * stride, values);
        });
    }
};

/* A row's maximum, and the sum of exp(x - maximum). The maximum passes over a NaN, but the sum does not. */
template <class C>
struct Normalizer {
    C maximum, sum;
};

template <class T, int WIDTH>
static DEVICE Normalizer<Compute<T>> normalizer_of(const Row<T, WIDTH> &row, Groups groups) {
    using C = Compute<T>;
    C maximum = row.fold(
        groups, -INFINITY, [](int64_t, C x) { return x; }, [](C a, C b) { return ::fmax(a, b); });
    return {maximum, row.sum(groups, [&](int64_t, C x) { return math_exp(x - maximum); })};
}

} // namespace tensor_cuda

#endif
