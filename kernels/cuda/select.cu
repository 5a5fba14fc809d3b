/* Radix selection, which leaves few enough entries of a long line to sort.

   A launch settles the next 10 bits of the last wanted entry. Each block tallies a piece of a line, and the block that
   happens to finish last reads the totals, so none waits. Once the entries still in question fit the room for
   candidates, which usually takes two rounds, the remaining launches return at once. */
#include "cuda/order.cuh"

namespace tensor_cuda {

constexpr int digit_bits = 10;
constexpr int digits = 1 << digit_bits;
constexpr int thread_digits = digits / block_threads;
constexpr int piece_entries = 16 * block_threads;
constexpr int least_room = 256;

/* One line's progress. It starts as zeros. */
template <class Entry>
struct Progress {
    Entry prefix;    /* the settled bits of the last wanted entry, shifted down */
    int64_t below;   /* how many entries have a lower prefix */
    int settled;     /* bits */
    int is_narrow;   /* the candidates fit */
    Tally finished;  /* blocks, in this round */
    Tally collected; /* candidates */
    Tally tallies[digits];
};

template <class Entry>
struct Narrowing {
    Ordering ordering;
    Divider pieces; /* in a line */
    Progress<Entry> *progress;
    Entry *candidates;
    int64_t room;
    int64_t *ranks;

    /* Calls `body` with each of this thread's entries in a piece of a line. */
    template <class Body>
    DEVICE void visit(int64_t line, int64_t piece, Body body) const {
        int64_t start = ordering.starts.offsets(line).at[0], first = piece * piece_entries;
        int64_t end = first + piece_entries < ordering.length ? first + piece_entries : ordering.length;
#pragma unroll 4
        for (int64_t position = first + threadIdx.x; position < end; position += block_threads)
            body(ordering.entry<Entry>(start, position));
    }

    /* The leading bits of an entry. */
    DEVICE Entry prefix_of(Entry entry, int bits) const {
        return entry >> (ordering.entry_bits() - bits);
    }
};

/* The sum of `value` over the threads before this one. */
static DEVICE int64_t sum_before(int64_t value) {
    __shared__ int64_t warp_sums[block_threads / warp_threads];
    unsigned lane = threadIdx.x % warp_threads, warp = threadIdx.x / warp_threads;
    int64_t sum = value;
    for (unsigned distance = 1; distance < warp_threads; distance *= 2) {
        int64_t other = __shfl_up_sync(0xffffffffu, sum, distance);
        sum += lane >= distance ? other : 0;
    }
    if (lane == warp_threads - 1)
        warp_sums[warp] = sum;
    __syncthreads();
    for (unsigned earlier = 0; earlier < warp; earlier++)
        sum += warp_sums[earlier];
    return sum - value;
}

/* Finds the digit of the last wanted entry in a line's complete tallies, and clears them for the next round. */
template <class Entry>
static DEVICE void settle_digit(const Narrowing<Entry> &job, int64_t line, int bits) {
    Progress<Entry> &progress = job.progress[line];
    int64_t rank = job.ordering.first_rank(line) + job.ordering.wanted - 1, below = progress.below;
    int64_t tallies[thread_digits], total = 0;
    unsigned first_digit = threadIdx.x * thread_digits;
#pragma unroll
    for (int i = 0; i < thread_digits; i++) {
        tallies[i] = static_cast<int64_t>(atomicExch(&progress.tallies[first_digit + i], Tally{0}));
        total += tallies[i];
    }
    below += sum_before(total);
#pragma unroll
    for (int i = 0; i < thread_digits; i++) {
        if (below <= rank && rank < below + tallies[i]) {
            progress.prefix = progress.prefix << bits | (first_digit + i);
            progress.below = below;
            progress.settled += bits;
            progress.is_narrow = (job.ranks ? 0 : below) + tallies[i] <= job.room;
            progress.finished = 0;
            if (job.ranks)
                job.ranks[line] = rank - below;
        }
        below += tallies[i];
    }
}

template <class Entry>
static __global__ void __launch_bounds__(block_threads)
    tally_digits(EarlyStart start, const Narrowing<Entry> job, int settled, int bits) {
    __shared__ unsigned tallies[digits];
    await_predecessor(start);
    int64_t line = blockIdx.x, piece = job.pieces.peel(line);
    Progress<Entry> &progress = job.progress[line];
    if (progress.is_narrow)
        return;
    for (unsigned digit = threadIdx.x; digit < digits; digit += block_threads)
        tallies[digit] = 0;
    __syncthreads();
    Entry prefix = progress.prefix;
    job.visit(line, piece, [&](Entry entry) {
        Entry longer = job.prefix_of(entry, settled + bits);
        if (longer >> bits == prefix)
            atomicAdd(&tallies[static_cast<unsigned>(longer) & ((1u << bits) - 1)], 1u);
    });
    __syncthreads();
    for (unsigned digit = threadIdx.x; digit < digits; digit += block_threads)
        if (tallies[digit] > 0)
            atomicAdd(&progress.tallies[digit], Tally{tallies[digit]});

    /* A block's additions are visible before it counts as finished. */
    __threadfence();
    __syncthreads();
    Tally others = static_cast<Tally>(job.pieces.divisor - 1);
    if (!__syncthreads_or(threadIdx.x == 0 && atomicAdd(&progress.finished, Tally{1}) == others))
        return;
    __threadfence();
    settle_digit(job, line, bits);
}

/* Candidates arrive in any order. They are distinct, so the sort gives the same result for each. */
template <class Entry>
static __global__ void __launch_bounds__(block_threads) collect(EarlyStart start, const Narrowing<Entry> job) {
    await_predecessor(start);
    int64_t line = blockIdx.x, piece = job.pieces.peel(line);
    Progress<Entry> &progress = job.progress[line];
    Entry prefix = progress.prefix;
    int settled = progress.settled;
    job.visit(line, piece, [&](Entry entry) {
        Entry own = job.prefix_of(entry, settled);
        if (own > prefix || (own < prefix && job.ranks))
            return;
        int64_t place = static_cast<int64_t>(atomicAdd(&progress.collected, Tally{1}));
        if (place < job.room) /* as it is, unless another stream is writing to the source */
            job.candidates[line * job.room + place] = entry;
    });
}

template <class Entry>
bool select_candidates(const tn_kernel_call *call, const Ordering &ordering, Candidates<Entry> *candidates) {
    Narrowing<Entry> job = {};
    job.ordering = ordering;
    job.pieces = divider(divide_up(ordering.length, piece_entries));
    job.room = std::max<int64_t>(least_room, 2 * ordering.wanted);
    job.progress = scratch<Progress<Entry>>(call, ordering.lines);
    job.candidates = scratch<Entry>(call, ordering.lines * job.room);
    job.ranks = ordering.ranks ? scratch<int64_t>(call, ordering.lines) : nullptr;
    if (tn_error() || !fill_bytes(call, job.progress, ordering.lines, 0) ||
        !fill_bytes(call, job.candidates, ordering.lines * job.room, 0xff))
        return false;
    *candidates = {job.candidates, job.room, job.ranks};

    /* The last few bits need no round, since there is room for every entry that differs only in those. */
    int64_t blocks = ordering.lines * job.pieces.divisor;
    int needed = ordering.entry_bits() - order_width(least_room / 2 - 1);
    for (int settled = 0; settled < needed; settled += digit_bits)
        if (launch(call, tally_digits<Entry>, blocks, block_threads, job, settled,
                   std::min(digit_bits, ordering.entry_bits() - settled)) != TN_KERNEL_DONE)
            return false;
    return launch(call, collect<Entry>, blocks, block_threads, job) == TN_KERNEL_DONE;
}

template bool select_candidates(const tn_kernel_call *, const Ordering &, Candidates<uint64_t> *);
template bool select_candidates(const tn_kernel_call *, const Ordering &, Candidates<WideEntry> *);

} // namespace tensor_cuda
