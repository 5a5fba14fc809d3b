/* The plans of Fourier transforms: how a length is factored, its tables, and the cache of recent ones. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "cpu/fft.h"

/* ---- Choosing lengths ---- */

static bool is_smooth(int64_t length) {
    length >>= __builtin_ctzll((uint64_t)length);
    for (int64_t factor = 3; factor <= FFT_LARGEST_RADIX && length > 1; factor += 2) {
        while (length % factor == 0)
            length /= factor;
    }
    return length == 1;
}

/* A convolution takes the least product of 2, 3 and 5 that is long enough. A long one is also a multiple of lanes^2,
   so that both sides of its matrix are whole vectors. */
static int64_t padded_length(int64_t length, int64_t lanes) {
    if (is_smooth(length))
        return length;
    int64_t least = 2 * length - 1, best = INT64_MAX;
    int64_t unit = least > 4 * lanes * lanes ? lanes * lanes : 4;
    for (int64_t fives = unit; fives < 5 * least; fives *= 5) {
        for (int64_t threes = fives; threes < 3 * least; threes *= 3) {
            int64_t candidate = threes;
            while (candidate < least)
                candidate *= 2;
            best = smaller(best, candidate);
        }
    }
    return best;
}

/* The points that a split line transforms, idle lanes included. Long sides count for more, as they leave the cache. */
static double split_cost(int64_t height, int64_t width, int64_t lanes) {
    return (double)(divide_up(width, lanes) * height) * (1 + (double)height / 8192) +
           (double)(divide_up(height, lanes) * width) * (1 + (double)width / 8192);
}

static int64_t best_height(int64_t length, int64_t lanes) {
    int64_t best = 1;
    for (int64_t height = 2; height * height <= length; height++) {
        if (length % height == 0 && split_cost(height, length / height, lanes) < split_cost(best, length / best, lanes))
            best = height;
    }
    return best;
}

/* A bundle of longer lines would overflow the L2 cache. */
#define LONGEST_CHOSEN_BUNDLE 2048

/* Where both fill their lanes, a bundle is the slower by about this much, since it works in a larger piece of memory.
   A split pays a fixed price for each line, which is worth some points. */
#define BUNDLE_PENALTY 1.25
#define SPLIT_OVERHEAD 16

bool fft_prefers_bundles(int64_t length, int64_t lines, int64_t lanes) {
    int64_t padded = padded_length(length, lanes);
    if (padded > LONGEST_CHOSEN_BUNDLE)
        return false;
    int64_t height = best_height(padded, lanes);
    double split = (split_cost(height, padded / height, lanes) + SPLIT_OVERHEAD) * (double)lines;
    return BUNDLE_PENALTY * 2 * (double)padded * (double)divide_up(lines, lanes) < split;
}

/* Odd radices come first. Twos go in eights, with one or two fours for what is left. */
static int64_t next_radix(int64_t length) {
    int twos = __builtin_ctzll((uint64_t)length);
    for (int64_t factor = 3; factor <= length >> twos; factor += 2) {
        if (length % factor == 0)
            return factor;
    }
    return twos == 1 ? 2 : twos % 3 == 0 ? 8 : 4;
}

/* ---- Tables ---- */

/* A plan, with what owns its memory. */
typedef struct entry {
    fft_plan plan;
    struct table *tables;
    int64_t bytes;
    int64_t users; /* the cache is one of them */
    struct entry *older;
} entry;

typedef struct table {
    struct table *next;
    _Alignas(CACHE_LINE) char data[];
} table;

static void *new_table(entry *owner, int64_t bytes) {
    table *made = aligned_alloc(CACHE_LINE, sizeof *made + (size_t)round_up(bytes, CACHE_LINE));
    if (!made)
        return NULL;
    made->next = owner->tables;
    owner->tables = made;
    owner->bytes += bytes;
    return made->data;
}

static void *new_numbers(entry *owner, int64_t count) {
    return new_table(owner, 2 * count * element_size(owner->plan.problem.dtype));
}

static void free_entry(entry *unused) {
    for (table *each = unused->tables, *next; each; each = next) {
        next = each->next;
        free(each);
    }
    free(unused);
}

static void put_real(const entry *owner, void *reals, int64_t index, double value) {
    if (owner->plan.problem.dtype == TN_FLOAT32)
        ((float *)reals)[index] = (float)value;
    else
        ((double *)reals)[index] = value;
}

static void put(const entry *owner, void *numbers, int64_t index, tn_complex128 value) {
    put_real(owner, numbers, 2 * index, value.real);
    put_real(owner, numbers, 2 * index + 1, value.imag);
}

/* w(n)^power. The nearest quarter turn is taken out in integers, so the error does not grow with the angle. */
static tn_complex128 root(int64_t power, int64_t n) {
    power %= n;
    int64_t quarters = (8 * power + n) / (2 * n);
    double angle = M_PI_2 * (double)(4 * power - quarters * n) / (double)n;
    tn_complex128 value = {cos(angle), -sin(angle)};
    for (; quarters > 0; quarters--)
        value = (tn_complex128){value.imag, -value.real};
    return value;
}

static bool plan_stage(entry *owner, fft_stage *stage, int64_t length) {
    int64_t radix = next_radix(length), span = length / radix;
    void *twiddles = new_numbers(owner, span * (radix - 1)), *roots = new_numbers(owner, radix);
    if (!twiddles || !roots)
        return false;
    for (int64_t q = 0; q < radix; q++)
        put(owner, roots, q, root(q, radix));
    for (int64_t j = 0; j < span; j++) {
        for (int64_t q = 1; q < radix; q++)
            put(owner, twiddles, j * (radix - 1) + q - 1, root(j * q, length));
    }
    *stage = (fft_stage){radix, span, twiddles, roots};
    return true;
}

static bool plan_stages(entry *owner, fft_stages *stages, int64_t length) {
    int32_t *places = new_table(owner, length * (int64_t)sizeof *places);
    if (!places)
        return false;
    stages->length = length;
    stages->places = places;
    places[0] = 0;
    for (int64_t done = 1; done < length;) {
        fft_stage *stage = &stages->at[stages->count++];
        if (!plan_stage(owner, stage, length / done))
            return false;
        for (int64_t k = done; k < done * stage->radix; k++)
            places[k] = places[k - done] + (int32_t)stage->span;
        done *= stage->radix;
    }
    return true;
}

/* Two factors for each root keep the tables to a fraction of the line, and so out of its way in the cache. */
static bool plan_split(entry *owner, int64_t lanes) {
    fft_plan *plan = &owner->plan;
    int64_t height = best_height(plan->padded, lanes), width = plan->padded / height, blocks = divide_up(width, lanes);
    void *coarse = new_numbers(owner, blocks * height), *fine = new_numbers(owner, height * lanes);
    if (!coarse || !fine)
        return false;
    for (int64_t k = 0; k < height; k++) {
        for (int64_t block = 0; block < blocks; block++)
            put(owner, coarse, block * height + k, root(k * block * lanes, plan->padded));
        for (int64_t lane = 0; lane < lanes; lane++) {
            tn_complex128 value = root(k * lane, plan->padded);
            put_real(owner, fine, 2 * k * lanes + lane, value.real);
            put_real(owner, fine, (2 * k + 1) * lanes + lane, value.imag);
        }
    }
    plan->coarse = coarse;
    plan->fine = fine;
    return plan_stages(owner, &plan->columns, height) && plan_stages(owner, &plan->rows, width);
}

static entry *new_entry(fft_problem problem, int64_t padded) {
    entry *made = calloc(1, sizeof *made);
    if (made)
        made->plan = (fft_plan){.problem = problem, .padded = padded};
    return made;
}

/* The conjugate transform of a line of `helper`'s length, divided by that, in place. */
static bool transform_filter(entry *helper, tn_complex128 *line) {
    const fft_loops *loops = double_fft_loops();
    const fft_plan *plan = &helper->plan;
    if (!plan_split(helper, loops->lanes))
        return false;
    fft_split split = {
        .plan = plan,
        .input = {.data = line, .count = plan->padded},
        .output = {.data = line, .count = plan->padded, .conjugated = true},
        .scale = 1 / (double)plan->padded,
        .middle = new_numbers(helper, fft_middle_points(plan, loops->lanes) * loops->lanes),
        .columns = new_numbers(helper, plan->columns.length * loops->lanes),
    };
    if (!split.middle || !split.columns)
        return false;
    loops->columns(0, 0, divide_up(plan->rows.length, loops->lanes), &split);
    loops->rows(0, 0, divide_up(plan->columns.length, loops->lanes), &split);
    return true;
}

/* The filter is transformed in double precision, whatever the plan's. */
static bool plan_convolution(entry *owner) {
    int64_t length = owner->plan.problem.length, padded = owner->plan.padded;
    entry *helper = new_entry((fft_problem){.length = padded, .dtype = TN_FLOAT64}, padded);
    if (!helper)
        return false;
    tn_complex128 *filter = new_numbers(helper, padded);
    void *chirp = new_numbers(owner, length), *spectrum = new_numbers(owner, padded);
    bool made = filter && chirp && spectrum;
    if (made) {
        memset(filter, 0, (size_t)padded * sizeof *filter);
        for (int64_t j = 0; j < length; j++) {
            tn_complex128 value = root(j * j, 2 * length);
            put(owner, chirp, j, value);
            filter[j] = filter[j == 0 ? 0 : padded - j] = (tn_complex128){value.real, -value.imag};
        }
        made = transform_filter(helper, filter);
    }
    for (int64_t k = 0; k < padded && made; k++)
        put(owner, spectrum, k, filter[k]);
    owner->plan.chirp = chirp;
    owner->plan.spectrum = spectrum;
    free_entry(helper);
    return made;
}

static bool plan_tangles(entry *owner) {
    int64_t length = owner->plan.problem.length;
    void *tangles = new_numbers(owner, length / 2 + 1);
    for (int64_t k = 0; k <= length / 2 && tangles; k++)
        put(owner, tangles, k, root(2 * k + length, 4 * length));
    owner->plan.tangles = tangles;
    return tangles != NULL;
}

static entry *make_entry(fft_problem problem) {
    int64_t lanes = fft_loops_for(problem.dtype)->lanes, padded = padded_length(problem.length, lanes);
    entry *made = new_entry(problem, padded);
    if (!made)
        return NULL;
    if ((problem.bundled ? plan_stages(made, &made->plan.columns, padded) : plan_split(made, lanes)) &&
        (padded == problem.length || plan_convolution(made)) && (!problem.halved || plan_tangles(made)))
        return made;
    free_entry(made);
    return NULL;
}

/* ---- The cache ---- */

/* The latest plan stays, however large it is. */
#define MOST_PLANS 64
#define MOST_BYTES ((int64_t)128 << 20)

static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;
static entry *latest;

static void lock_cache(void) {
    pthread_mutex_lock(&cache_lock);
}

static void unlock_cache(void) {
    pthread_mutex_unlock(&cache_lock);
}

__attribute__((constructor)) static void survive_fork(void) {
    pthread_atfork(lock_cache, unlock_cache, unlock_cache);
}

/* The functions from here to fft_acquire_plan need the lock. */
static void drop_user(entry *used) {
    if (--used->users == 0)
        free_entry(used);
}

static void use_as_latest(entry *used) {
    used->older = latest;
    used->users++;
    latest = used;
}

static entry *use_cached(fft_problem wanted) {
    for (entry **link = &latest; *link; link = &(*link)->older) {
        entry *each = *link;
        fft_problem its = each->plan.problem;
        if (its.length == wanted.length && its.dtype == wanted.dtype && its.halved == wanted.halved &&
            its.bundled == wanted.bundled) {
            *link = each->older;
            use_as_latest(each);
            return each;
        }
    }
    return NULL;
}

static void drop_oldest_plans(void) {
    entry *last = latest;
    int64_t bytes = last->bytes;
    for (int count = 1; count < MOST_PLANS && last->older && bytes + last->older->bytes <= MOST_BYTES; count++) {
        last = last->older;
        bytes += last->bytes;
    }
    while (last->older) {
        entry *dropped = last->older;
        last->older = dropped->older;
        drop_user(dropped);
    }
}

/* A plan is made outside the lock. If two threads make the same one, the spare ages out of the cache. */
const fft_plan *fft_acquire_plan(fft_problem problem) {
    lock_cache();
    entry *found = use_cached(problem);
    unlock_cache();
    if (found)
        return &found->plan;
    entry *made = make_entry(problem);
    if (!made)
        return NULL;
    made->users = 1;
    lock_cache();
    use_as_latest(made);
    drop_oldest_plans();
    unlock_cache();
    return &made->plan;
}

void fft_release_plan(const fft_plan *plan) {
    lock_cache();
    drop_user((entry *)plan);
    unlock_cache();
}
