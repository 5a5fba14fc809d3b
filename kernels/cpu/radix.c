/* Radix sort and selection.

   The sort packs each position, and above it the leading bits in which the keys differ, into one 64-bit word. Words
   too many for the L2 cache are split by their highest digit, and the rest are sorted from the lowest digit up. Runs
   that those bits leave tied, which are rare, are then sorted in the same way by the bits that follow. */
#include <stdatomic.h>
#include <string.h>

#include "cpu/few.h"
#include "cpu/radix.h"

enum {
    IN_CACHE = 1 << 15,   /* words that fit the L2 cache twice over */
    BUCKET_AIM = 1 << 12, /* the size of bucket that a split aims at */
    SPLIT_BITS = 10,
    DIGIT_BITS = 11,
    SPARE_BITS = 16 /* with this many more bits than a count has, few keys tie that are not equal */
};
_Static_assert(1 << SPLIT_BITS == RADIX_BUCKETS, "a split's digit names a bucket");

typedef struct key_range {
    uint64_t least, most;
} key_range;

static ALWAYS_INLINE key_range widen_range(key_range range, uint64_t key) {
    return (key_range){key < range.least ? key : range.least, key > range.most ? key : range.most};
}

static key_range read_keys(const order_line *source, const uint64_t *positions, uint64_t *keys, int64_t count) {
    order_line line = *source;
    key_range range = {UINT64_MAX, 0};
    for (int64_t i = 0; i < count; i++) {
        keys[i] = line_key(&line, positions[i]);
        range = widen_range(range, keys[i]);
    }
    return range;
}

/* ---- Sorting words ---- */

/* Words that differ only below bit `high`, and are in order wherever they agree from bit `low` up. */
typedef struct word_run {
    uint64_t *words, *spare;
    int64_t count;
    int low, high;
} word_run;

static void sort_in_cache(word_run run) {
    int64_t widest = smaller(DIGIT_BITS, order_width((uint64_t)run.count) + 1);
    int bits = (int)even_piece(run.high - run.low, widest);
    uint64_t mask = (UINT64_C(1) << bits) - 1, *from = run.words, *to = run.spare;
    uint32_t places[1 << DIGIT_BITS];
    for (int shift = run.low; shift < run.high; shift += bits) {
        memset(places, 0, sizeof *places << bits);
        for (int64_t i = 0; i < run.count; i++)
            places[from[i] >> shift & mask]++;
        for (uint32_t digit = 0, place = 0; digit <= mask; digit++) {
            uint32_t tally = places[digit];
            places[digit] = place;
            place += tally;
        }
        for (int64_t i = 0; i < run.count; i++)
            to[places[from[i] >> shift & mask]++] = from[i];
        to = from;
        from = from == run.words ? run.spare : run.words;
    }
    if (from != run.words)
        memcpy(run.words, from, (size_t)run.count * sizeof *from);
}

typedef struct split {
    word_run run;
    int shift;
    int64_t buckets;
    int64_t (*tallies)[RADIX_BUCKETS];
    int64_t starts[RADIX_BUCKETS + 1];
    int64_t too_large; /* for one thread: it would keep the others waiting */
} split;

static void tally_part(int64_t part, int64_t begin, int64_t end, void *data) {
    const split *job = data;
    int64_t *restrict tallies = memset(job->tallies[part], 0, sizeof job->tallies[part]);
    uint64_t mask = (uint64_t)job->buckets - 1;
    for (int64_t i = begin; i < end; i++)
        tallies[job->run.words[i] >> job->shift & mask]++;
}

static void scatter_part(int64_t part, int64_t begin, int64_t end, void *data) {
    const split *job = data;
    int64_t *restrict places = job->tallies[part];
    uint64_t mask = (uint64_t)job->buckets - 1, *restrict to = job->run.spare;
    for (int64_t i = begin; i < end; i++)
        to[places[job->run.words[i] >> job->shift & mask]++] = job->run.words[i];
}

/* Turns each part's tallies into the places where its words go. */
static void place_buckets(split *job, int64_t parts) {
    int64_t place = 0;
    for (int64_t bucket = 0; bucket < job->buckets; bucket++) {
        job->starts[bucket] = place;
        for (int64_t part = 0; part < parts; part++) {
            int64_t tally = job->tallies[part][bucket];
            job->tallies[part][bucket] = place;
            place += tally;
        }
    }
    job->starts[job->buckets] = place;
}

static void sort_words(word_run run, const radix_team *team);

static int64_t bucket_size(const split *job, int64_t bucket) {
    return job->starts[bucket + 1] - job->starts[bucket];
}

static void sort_bucket(const split *job, int64_t bucket, const radix_team *team) {
    uint64_t *words = job->run.spare + job->starts[bucket], *home = job->run.words + job->starts[bucket];
    sort_words((word_run){words, home, bucket_size(job, bucket), job->run.low, job->shift}, team);
    memcpy(home, words, (size_t)bucket_size(job, bucket) * sizeof *words);
}

static void sort_small_buckets(int64_t part, int64_t begin, int64_t end, void *data) {
    (void)part;
    const split *job = data;
    for (int64_t bucket = begin; bucket < end; bucket++)
        if (bucket_size(job, bucket) <= job->too_large)
            sort_bucket(job, bucket, NULL);
}

static int64_t parts_of(const radix_team *team, int64_t count) {
    return team ? smaller(team->parts, cpu_part_count(count, CPU_GRAIN)) : 1;
}

static void split_and_sort(word_run run, const radix_team *team) {
    int64_t own_tallies[1][RADIX_BUCKETS], parts = parts_of(team, run.count);
    int bits = (int)smaller(smaller(SPLIT_BITS, run.high - run.low), order_width((uint64_t)run.count / BUCKET_AIM));
    split job = {.run = run,
                 .shift = run.high - bits,
                 .buckets = INT64_C(1) << bits,
                 .tallies = team ? team->tallies : own_tallies,
                 .too_large = parts > 1 ? larger(IN_CACHE, run.count / parts / 2) : run.count};
    cpu_run_parts(parts, run.count, tally_part, &job);
    place_buckets(&job, parts);
    cpu_run_parts(parts, run.count, scatter_part, &job);
    cpu_run_balanced(parts, job.buckets, 1, sort_small_buckets, &job);
    for (int64_t bucket = 0; bucket < job.buckets; bucket++)
        if (bucket_size(&job, bucket) > job.too_large)
            sort_bucket(&job, bucket, team);
}

static void sort_words(word_run run, const radix_team *team) {
    if (run.low == run.high)
        return;
    if (run.count <= few_loops()->limit)
        few_loops()->sort(run.words, run.words, run.count);
    else if (run.count <= IN_CACHE)
        sort_in_cache(run);
    else
        split_and_sort(run, team);
}

/* ---- Sorting positions ---- */

typedef struct packing {
    const order_line *line;
    uint64_t *positions, *keys;
    _Atomic uint64_t least, most;
    int dropped_bits, position_bits;
} packing;

static void read_part(int64_t part, int64_t begin, int64_t end, void *data) {
    (void)part;
    packing *job = data;
    key_range range = read_keys(job->line, job->positions + begin, job->keys + begin, end - begin);
    for (uint64_t seen = job->least; range.least < seen;)
        if (atomic_compare_exchange_weak(&job->least, &seen, range.least))
            break;
    for (uint64_t seen = job->most; range.most > seen;)
        if (atomic_compare_exchange_weak(&job->most, &seen, range.most))
            break;
}

static void pack_part(int64_t part, int64_t begin, int64_t end, void *data) {
    (void)part;
    const packing *job = data;
    uint64_t least = job->least;
    for (int64_t i = begin; i < end; i++)
        job->positions[i] |= (job->keys[i] - least) >> job->dropped_bits << job->position_bits;
}

void radix_sort(const order_line *line, int64_t length, uint64_t *positions, uint64_t *spare, int64_t count,
                const radix_team *team) {
    if (count <= few_loops()->limit) {
        read_keys(line, positions, spare, count);
        few_loops()->sort(positions, spare, count);
        return;
    }
    int64_t parts = parts_of(team, count);
    packing job = {line, positions, spare, UINT64_MAX, 0, 0, order_width((uint64_t)length - 1)};
    cpu_run_parts(parts, count, read_part, &job);
    int differing = order_width(job.most - job.least), low = job.position_bits;
    int kept = (int)smaller(differing, smaller(64 - low, order_width((uint64_t)count) + SPARE_BITS));
    job.dropped_bits = differing - kept;
    cpu_run_parts(parts, count, pack_part, &job);
    sort_words((word_run){positions, spare, count, low, low + kept}, team);

    uint64_t mask = (UINT64_C(1) << low) - 1;
    for (int64_t first = 0, end; first < count; first = end) {
        uint64_t leader = positions[first];
        positions[first] &= mask;
        for (end = first + 1; end < count && (kept == differing || (positions[end] ^ leader) <= mask); end++)
            positions[end] &= mask;
        if (kept < differing && end - first > 1)
            radix_sort(line, length, positions + first, spare, end - first, team);
    }
}

/* ---- Selection ---- */

/* The digit of the key at `rank`. The number of keys with a lower digit is taken from `rank`. */
static uint64_t digit_at(const uint64_t *keys, int64_t count, uint64_t least, int shift, int bits, int64_t *rank) {
    int64_t tallies[1 << DIGIT_BITS];
    memset(tallies, 0, sizeof *tallies << bits);
    for (int64_t i = 0; i < count; i++)
        tallies[(keys[i] - least) >> shift]++;
    uint64_t digit = 0;
    for (; *rank >= tallies[digit]; digit++)
        *rank -= tallies[digit];
    return digit;
}

/* Each round keeps the keys that share their leading digit with the one sought, until those left are few or equal. */
uint64_t radix_select(const order_line *line, uint64_t *positions, uint64_t *spare, int64_t count, int64_t rank,
                      uint64_t *earlier) {
    uint64_t *keys = spare;
    for (key_range range = read_keys(line, positions, keys, count); range.least < range.most;) {
        if (count <= few_loops()->limit / 2) {
            few_loops()->sort(positions, keys, count);
            break;
        }
        int bits = (int)smaller(DIGIT_BITS, order_width((uint64_t)count));
        int shift = (int)larger(order_width(range.most - range.least) - bits, 0);
        uint64_t least = range.least, wanted = digit_at(keys, count, least, shift, bits, &rank);
        int64_t kept = 0;
        for (int64_t i = 0; i < count; i++) {
            uint64_t key = keys[i], position = positions[i], digit = (key - least) >> shift;
            if (earlier) {
                *earlier = position;
                earlier += digit < wanted;
            }
            keys[kept] = key;
            positions[kept] = position;
            kept += digit == wanted;
        }
        count = kept;
        range = (key_range){UINT64_MAX, 0};
        for (int64_t i = 0; i < count; i++)
            range = widen_range(range, keys[i]);
    }
    if (earlier)
        memcpy(earlier, positions, (size_t)rank * sizeof *positions);
    return positions[rank];
}
