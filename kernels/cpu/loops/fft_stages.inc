/* The forward transform of an array of points, in place, by decimation in frequency. */

static ALWAYS_INLINE void butterfly_2(point *x) {
    point a = x[0], b = x[1];
    x[0] = add(a, b);
    x[1] = subtract(a, b);
}

/* Writes its terms `step` apart. */
static ALWAYS_INLINE void butterfly_4(point *y, int64_t step, point a, point b, point c, point d) {
    point even_sum = add(a, c), even_difference = subtract(a, c);
    point odd_sum = add(b, d), odd_difference = times_minus_i(subtract(b, d));
    y[0] = add(even_sum, odd_sum);
    y[step] = add(even_difference, odd_difference);
    y[2 * step] = subtract(even_sum, odd_sum);
    y[3 * step] = subtract(even_difference, odd_difference);
}

static ALWAYS_INLINE point times_eighth_root(point a) {
    return times_real(add(a, times_minus_i(a)), (SCALAR)M_SQRT1_2);
}

static ALWAYS_INLINE void butterfly_8(point *x) {
    point sums[4], differences[4];
    UNROLLED for (int64_t i = 0; i < 4; i++) {
        sums[i] = add(x[i], x[i + 4]);
        differences[i] = subtract(x[i], x[i + 4]);
    }
    butterfly_4(x, 2, sums[0], sums[1], sums[2], sums[3]);
    butterfly_4(x + 1, 2, differences[0], times_eighth_root(differences[1]), times_minus_i(differences[2]),
                times_minus_i(times_eighth_root(differences[3])));
}

/* The unrolling of loops over a radix that may not be a constant. */
#ifdef __SANITIZE_ADDRESS__
#define PAIRED
#else
#define PAIRED _Pragma("GCC unroll 2")
#endif

/* Terms k and radix - k share their products with the cosines and the sines. */
static ALWAYS_INLINE void butterfly_odd(point *x, int64_t radix, const SCALAR *roots) {
    point first = x[0], sums[FFT_LARGEST_RADIX / 2], differences[FFT_LARGEST_RADIX / 2];
    PAIRED for (int64_t j = 0; j < radix / 2; j++) {
        sums[j] = add(x[j + 1], x[radix - 1 - j]);
        differences[j] = subtract(x[j + 1], x[radix - 1 - j]);
        x[0] = add(x[0], sums[j]);
    }
    PAIRED for (int64_t k = 1; k <= radix / 2; k++) {
        point even = first, odd = {{0}, {0}};
        int64_t power = 0;
        PAIRED for (int64_t j = 0; j < radix / 2; j++) {
            power += power + k < radix ? k : k - radix;
            even = add(even, times_real(sums[j], roots[2 * power]));
            odd = add(odd, times_real(differences[j], roots[2 * power + 1]));
        }
        x[k] = subtract(even, times_minus_i(odd));
        x[radix - k] = add(even, times_minus_i(odd));
    }
}

/* `radix` is a constant, so the points stay in registers. */
static ALWAYS_INLINE void run_small_radix(const fft_stage *stage, point *data, const point *end, int64_t radix,
                                          int64_t span) {
    const SCALAR *twiddles = stage->twiddles, *roots = stage->roots;
    for (; data < end; data += radix * span) {
        for (int64_t j = 0; j < span; j++) {
            point x[8];
            UNROLLED for (int64_t q = 0; q < radix; q++) {
                x[q].real = data[j + q * span].real;
                x[q].imag = data[j + q * span].imag;
            }
            if (radix == 2)
                butterfly_2(x);
            else if (radix == 4)
                butterfly_4(x, 1, x[0], x[1], x[2], x[3]);
            else if (radix == 8)
                butterfly_8(x);
            else
                butterfly_odd(x, radix, roots);
            if (j > 0) {
                UNROLLED for (int64_t q = 1; q < radix; q++) {
                    x[q] = times(x[q], entry_of(twiddles, j * (radix - 1) + q - 1));
                }
            }
            UNROLLED for (int64_t q = 0; q < radix; q++) {
                data[j + q * span].real = x[q].real;
                data[j + q * span].imag = x[q].imag;
            }
        }
    }
}

static void run_large_radix(const fft_stage *stage, point *data, const point *end) {
    for (int64_t radix = stage->radix, span = stage->span; data < end; data += radix * span) {
        for (int64_t j = 0; j < span; j++) {
            point x[FFT_LARGEST_RADIX];
            x[0] = data[j];
            for (int64_t q = 1; q < radix; q++)
                x[q] = data[j + q * span];
            butterfly_odd(x, radix, stage->roots);
            data[j] = x[0];
            for (int64_t q = 1; q < radix; q++)
                data[j + q * span] = times(x[q], entry_of(stage->twiddles, j * (radix - 1) + q - 1));
        }
    }
}

/* The last stage has no twiddles, and its loop is short enough to gain from a constant span. */
static void run_stage(const fft_stage *stage, point *data, const point *end) {
    switch (stage->radix) {
    case 2:
        run_small_radix(stage, data, end, 2, stage->span);
        break;
    case 3:
        run_small_radix(stage, data, end, 3, stage->span);
        break;
    case 4:
        if (stage->span == 1)
            run_small_radix(stage, data, end, 4, 1);
        else
            run_small_radix(stage, data, end, 4, stage->span);
        break;
    case 5:
        run_small_radix(stage, data, end, 5, stage->span);
        break;
    case 8:
        if (stage->span == 1)
            run_small_radix(stage, data, end, 8, 1);
        else
            run_small_radix(stage, data, end, 8, stage->span);
        break;
    default:
        run_large_radix(stage, data, end);
    }
}

#define L1_POINTS ((int64_t)(32768 / sizeof(point)))

/* A stage leaves `radix` independent blocks. Those too large for the L1 cache are finished one after another. */
static void run_stages_from(const fft_stages *stages, int64_t first, point *data, int64_t length) {
    for (int64_t i = first; i < stages->count; i++) {
        const fft_stage *stage = &stages->at[i];
        run_stage(stage, data, data + length);
        if (length > L1_POINTS) {
            for (int64_t q = 0; q < stage->radix; q++)
                run_stages_from(stages, i + 1, data + q * stage->span, stage->span);
            return;
        }
    }
}

static void run_stages(const fft_stages *stages, point *data) {
    run_stages_from(stages, 0, data, stages->length);
}
