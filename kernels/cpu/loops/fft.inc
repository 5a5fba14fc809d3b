/* The loops of cpu/fft.h. The includer defines SCALAR, the integer LANE_INDEX of the same size, and TABLE. */
#include "cpu/loops/fft_points.inc"
#include "cpu/loops/fft_stages.inc"

/* The chip's prefetcher does not follow rows that lie pages apart. This many cover the latency of memory. */
#define ROWS_AHEAD 12
/* The next line of this size fits in the cache beside the work on the present one. */
#define SHORT_LINE_BYTES 32768

/* Terms k and length - k of a halved line depend on the same two of its complex transform, and the reverse. */
static ALWAYS_INLINE void untangle_pair(point *low, point *high, point tangle, bool backward) {
    point even = add(*low, conjugate(*high));
    point odd = times(subtract(*low, conjugate(*high)), backward ? conjugate(tangle) : tangle);
    *low = add(even, odd);
    *high = conjugate(subtract(even, odd));
}

/* ---- Split lines ---- */

/* How far ahead to fetch: a few rows of a long line, or the same place in the next of many short ones. */
static int64_t bytes_ahead(const fft_end *end, int64_t row_length) {
    int64_t number_bytes = 2 * sizeof(SCALAR);
    return number_bytes * (end->count * number_bytes <= SHORT_LINE_BYTES ? end->count : ROWS_AHEAD * row_length);
}

static ALWAYS_INLINE point read_input(const fft_end *input, int64_t at, int64_t count, SCALAR sign) {
    point value = load_point((const SCALAR *)input->data + 2 * at, count);
    value.imag *= sign;
    return input->factors ? times(value, load_point((const SCALAR *)input->factors + 2 * at, count)) : value;
}

static void read_columns(const fft_split *split, int64_t first, point *column) {
    const fft_end input = split->input;
    int64_t height = split->plan->columns.length, width = split->plan->rows.length, ahead = bytes_ahead(&input, width);
    int64_t lanes = smaller(LANES, width - first), j = 0, at = first;
    SCALAR sign = input.conjugated ? -1 : 1;
    for (; lanes == LANES && at + LANES <= input.count; j++, at += width) {
        prefetch_ahead((const SCALAR *)input.data + 2 * at, sizeof(point), ahead);
        column[j] = read_input(&input, at, LANES, sign);
    }
    for (; at < input.count; j++, at += width)
        column[j] = read_input(&input, at, smaller(lanes, input.count - at), sign);
    for (; j < height; j++)
        column[j] = (point){{0}, {0}};
}

/* Leaves the middle as [vector of rows, column], so that each transform of rows has a contiguous piece of it. */
static void turn_columns(const fft_split *split, int64_t block, const point *column) {
    const fft_plan *plan = split->plan;
    int64_t height = plan->columns.length, pitch = round_up(plan->rows.length, LANES);
    const SCALAR *coarse = (const SCALAR *)plan->coarse + 2 * block * height;
    const point *fine = plan->fine;
    const int32_t *places = plan->columns.places;
    point *to = (point *)split->middle + block * LANES;
    for (int64_t first = 0; first < height; first += LANES, to += pitch) {
        point tile[LANES];
        if (first + LANES < height)
            prefetch_ahead(to, sizeof tile, pitch * (int64_t)sizeof *to);
        int64_t count = smaller(LANES, height - first);
        for (int64_t i = 0, k = first; i < count; i++, k++)
            tile[i] = times(column[places[k]], times(fine[k], entry_of(coarse, k)));
        for (int64_t i = count; i < LANES; i++)
            tile[i] = (point){{0}, {0}};
        transpose((vector *)to, (vector *)tile, 2);
        transpose((vector *)to + 1, (vector *)tile + 1, 2);
    }
}

static void transform_columns(int64_t part, int64_t begin, int64_t end, void *data) {
    const fft_split *split = data;
    point *column = (point *)split->columns + part * split->plan->columns.length;
    for (int64_t block = begin; block < end; block++) {
        read_columns(split, block * LANES, column);
        run_stages(&split->plan->columns, column);
        turn_columns(split, block, column);
    }
}

static ALWAYS_INLINE point finish_output(const fft_end *output, point value, int64_t at, int64_t count, point scale) {
    if (output->factors)
        value = times(conjugate(value), load_point((const SCALAR *)output->factors + 2 * at, count));
    return (point){value.real * scale.real, value.imag * scale.imag};
}

static void write_rows(const fft_split *split, int64_t first, const point *row) {
    const fft_end output = split->output;
    const int32_t *places = split->plan->rows.places;
    int64_t height = split->plan->columns.length, lanes = smaller(LANES, height - first);
    int64_t ahead = bytes_ahead(&output, height);
    point scale =
        entry_of((SCALAR[]){(SCALAR)split->scale, (SCALAR)(output.conjugated ? -split->scale : split->scale)}, 0);
    bool streams = output.streamed && sizeof(point) >= CACHE_LINE &&
                   ((uintptr_t)output.data | (uintptr_t)height * 2 * sizeof(SCALAR)) % CACHE_LINE == 0;
    SCALAR *to = output.data;
    int64_t k = 0, at = first;
    for (; lanes == LANES && at + LANES <= output.count; k++, at += height) {
        point value = finish_output(&output, row[places[k]], at, LANES, scale);
        if (streams) {
            stream_point(to + 2 * at, value);
        } else {
            prefetch_ahead(to + 2 * at, sizeof(point), ahead);
            store_point(to + 2 * at, value, LANES);
        }
    }
    for (; at < output.count; k++, at += height) {
        int64_t count = smaller(lanes, output.count - at);
        store_point(to + 2 * at, finish_output(&output, row[places[k]], at, count, scale), count);
    }
}

static void transform_rows(int64_t part, int64_t begin, int64_t end, void *data) {
    (void)part;
    const fft_split *split = data;
    for (int64_t block = begin; block < end; block++) {
        point *row = (point *)split->middle + block * round_up(split->plan->rows.length, LANES);
        run_stages(&split->plan->rows, row);
        write_rows(split, block * LANES, row);
    }
    if (split->output.streamed)
        stream_fence();
}

static ALWAYS_INLINE void untangle_run(const fft_plan *plan, SCALAR *to, const SCALAR *from, int64_t k, int64_t count,
                                       bool backward) {
    int64_t mirror = plan->problem.length - k - count + 1;
    point low = load_point(from + 2 * k, count), high = reversed(load_point(from + 2 * mirror, count), count);
    untangle_pair(&low, &high, load_point((const SCALAR *)plan->tangles + 2 * k, count), backward);
    store_point(to + 2 * k, low, count);
    store_point(to + 2 * mirror, reversed(high, count), count);
}

static void untangle_line(const fft_plan *plan, void *output, const void *input, bool backward) {
    const SCALAR *from = input;
    SCALAR *to = output;
    int64_t length = plan->problem.length, k = 1;
    SCALAR a = from[0], b = from[backward ? 2 * length : 1];
    if (backward) {
        to[0] = a + b;
        to[1] = a - b;
    } else {
        to[0] = 2 * (a + b);
        to[2 * length] = 2 * (a - b);
        to[1] = to[2 * length + 1] = 0;
    }
    /* A short line is over before the chip's prefetcher has followed it from both ends, so this fetches the next. */
    const SCALAR *next = (backward ? from : to) + 2 * (length + 1);
    for (bool is_short = 2 * length * (int64_t)sizeof *to <= SHORT_LINE_BYTES; k + LANES - 1 <= length / 2;
         k += LANES) {
        if (is_short)
            prefetch_ahead(next, 2 * sizeof(point), 4 * k * (int64_t)sizeof *to);
        untangle_run(plan, to, from, k, LANES, backward);
    }
    if (k <= length / 2)
        untangle_run(plan, to, from, k, length / 2 - k + 1, backward);
}

static void widen_line(const fft_job *job, void *output, const void *input) {
    const SCALAR *restrict from = input;
    SCALAR *restrict to = output;
    int64_t length = job->length;
    if (job->kind == FFT_FROM_REAL) {
        for (int64_t j = 0; j < length; j++) {
            to[2 * j] = from[j];
            to[2 * j + 1] = 0;
        }
        return;
    }
    memcpy(to, from, (size_t)(length + 1) * sizeof *to);
    to[1] = 0;
    for (int64_t k = 1; k <= length / 2; k++) {
        to[2 * (length - k)] = from[2 * k];
        to[2 * (length - k) + 1] = -from[2 * k + 1];
    }
}

static void narrow_line(const fft_job *job, void *output, const void *input) {
    const SCALAR *restrict from = input;
    SCALAR *restrict to = output;
    if (job->kind == FFT_FROM_REAL) {
        memcpy(to, from, (size_t)(job->length + 1) * sizeof *to);
        to[1] = 0;
        return;
    }
    for (int64_t j = 0; j < job->length; j++)
        to[j] = from[2 * j];
}

/* ---- Bundles ---- */

/* Where a bundle lies in one of the job's arrays. Its buffer has a vector for each of a line's reals. */
typedef struct bundle {
    SCALAR *data;
    int64_t lines, reals;
    int64_t parts;  /* the reals in one element */
    int64_t stride; /* in reals, from one element of a line to the next */
} bundle;

static bundle find_bundle(const fft_job *job, int64_t index, const void *array, int64_t reals, int64_t parts) {
    SCALAR *data = (SCALAR *)array;
    if (job->inner == 1)
        return (bundle){data + index * LANES * reals, smaller(LANES, job->outer - index * LANES), reals, parts, parts};
    int64_t across = divide_up(job->inner, LANES), first = index % across * LANES;
    return (bundle){data + index / across * reals * job->inner + first * parts, smaller(LANES, job->inner - first),
                    reals, parts, parts * job->inner};
}

static void gather(vector *to, bundle from) {
    if (from.stride == from.parts) {
        for (int64_t at = 0; at < from.reals; at += LANES) {
            prefetch_ahead(from.data + at * LANES, LANES * VECTOR_BYTES, from.reals * VECTOR_BYTES);
            for (int64_t line = 0; line < LANES; line++)
                to[at + line] =
                    line < from.lines ? load_reals(from.data + line * from.reals + at, from.reals - at) : (vector){0};
            transpose(to + at, to + at, 1);
        }
        return;
    }
    for (int64_t at = 0; at < from.reals; at += from.parts, from.data += from.stride) {
        prefetch_ahead(from.data, sizeof(point), ROWS_AHEAD * from.stride * (int64_t)sizeof(SCALAR));
        if (from.parts == 2)
            *(point *)(to + at) = load_point(from.data, from.lines);
        else
            to[at] = load_reals(from.data, from.lines);
    }
}

/* It spoils `from`. */
static void scatter(bundle to, vector *from) {
    if (to.stride == to.parts) {
        for (int64_t at = 0; at < to.reals; at += LANES) {
            prefetch_ahead(to.data + at * LANES, LANES * VECTOR_BYTES, to.reals * VECTOR_BYTES);
            transpose(from + at, from + at, 1);
            for (int64_t line = 0; line < to.lines; line++)
                store_reals(to.data + line * to.reals + at, from[at + line], to.reals - at);
        }
        return;
    }
    for (int64_t at = 0; at < to.reals; at += to.parts, to.data += to.stride) {
        prefetch_ahead(to.data, sizeof(point), ROWS_AHEAD * to.stride * (int64_t)sizeof(SCALAR));
        if (to.parts == 2)
            store_point(to.data, *(point *)(from + at), to.lines);
        else
            store_reals(to.data, from[at], to.lines);
    }
}

/* Leaves the transform in one of the two buffers, in order, and returns that one. Term k of the backward transform is
   term -k of the forward one. */
static point *transform_points(const fft_plan *plan, point *data, point *spare, bool backward, SCALAR scale) {
    int64_t length = plan->problem.length;
    const int32_t *places = plan->columns.places;
    const SCALAR *chirp = plan->chirp;
    point *result = spare;
    if (chirp) {
        for (int64_t j = 0; j < plan->padded; j++)
            data[j] = j < length ? times(data[j], entry_of(chirp, j)) : (point){{0}, {0}};
        run_stages(&plan->columns, data);
        for (int64_t k = 0; k < plan->padded; k++)
            spare[k] = times(conjugate(data[places[k]]), entry_of(plan->spectrum, k));
        result = data;
        data = spare;
    }
    run_stages(&plan->columns, data);
    for (int64_t k = 0; k < length; k++) {
        point term = times_real(data[places[k]], scale);
        result[backward && k > 0 ? length - k : k] = chirp ? times(conjugate(term), entry_of(chirp, k)) : term;
    }
    return result;
}

static void untangle_points(const fft_plan *plan, point *x, bool backward) {
    int64_t length = plan->problem.length;
    vector a = x[0].real, b = backward ? x[length].real : x[0].imag;
    x[0] = backward ? (point){a + b, a - b} : (point){2 * (a + b), {0}};
    x[length] = (point){2 * (a - b), {0}};
    for (int64_t k = 1; k <= length / 2; k++) {
        point low = x[k], high = x[length - k];
        untangle_pair(&low, &high, entry_of(plan->tangles, k), backward);
        x[k] = low;
        x[length - k] = high;
    }
}

/* These two are widen_line and narrow_line, in place. */
static void widen_points(const fft_job *job, point *x) {
    for (int64_t j = job->length - 1; j >= 0 && job->kind == FFT_FROM_REAL; j--) {
        vector real = ((vector *)x)[j];
        x[j] = (point){real, {0}};
    }
    for (int64_t k = 1; k <= job->length / 2 && job->kind == FFT_TO_REAL; k++)
        x[job->length - k] = conjugate(x[k]);
    x[0].imag = (vector){0};
}

static void narrow_points(const fft_job *job, point *x) {
    x[0].imag = (vector){0};
    for (int64_t j = 0; j < job->length && job->kind == FFT_TO_REAL; j++)
        ((vector *)x)[j] = x[j].real;
}

static void transform_bundle(const fft_job *job, int64_t index, void *work) {
    const fft_plan *plan = job->plan;
    bool from_real = job->kind == FFT_FROM_REAL, to_real = job->kind == FFT_TO_REAL, halved = plan->problem.halved;
    bool widened = (from_real || to_real) && !halved;
    SCALAR scale = (SCALAR)(halved && from_real ? job->scale / 2 : job->scale);
    point *x = work;
    gather(work, find_bundle(job, index, job->input, fft_input_reals(job), from_real ? 1 : 2));
    if (widened)
        widen_points(job, x);
    else if (to_real)
        untangle_points(plan, x, true);
    x = transform_points(plan, x, x + fft_bundle_points(plan, LANES), fft_is_backward(job), scale);
    if (widened)
        narrow_points(job, x);
    else if (from_real)
        untangle_points(plan, x, false);
    scatter(find_bundle(job, index, job->output, fft_output_reals(job), to_real ? 1 : 2), (vector *)x);
}

const fft_loops TABLE = {LANES,         transform_bundle, transform_columns, transform_rows,
                         untangle_line, widen_line,       narrow_line};
