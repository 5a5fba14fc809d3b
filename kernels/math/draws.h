/* One draw from a gamma, a binomial or a von Mises distribution, in double precision, from the attempts of one Philox
   counter. Each gives NaN for parameters out of range, so that no input can keep a rejection loop from ending. */
#ifndef KERNELS_MATH_DRAWS_H
#define KERNELS_MATH_DRAWS_H

#include "math/poisson.h"

#include <float.h>

#define DRAWS_PI 3.14159265358979323846

/* Uniform in (0, 1), from words 2 * pair and 2 * pair + 1. */
FORMULA double open_uniform(philox_words words, int pair) {
    return fmax(philox_double(philox_wide(words.at[2 * pair], words.at[2 * pair + 1])), 0x1p-54);
}

/* ---- Gamma ---- */

/* For a concentration of at least 1 (Marsaglia and Tsang, "A simple method for generating gamma variables", 2000). The
   draw is d (1 + t)^3 for a normal t. Attempt 0 is left to the caller. */
FORMULA double gamma_by_rejection(double concentration, uint64_t seed, uint64_t counter) {
    double d = concentration - 1.0 / 3, spread = 1 / (3 * sqrt(d));
    for (uint32_t attempt = 1;; attempt++) {
        philox_words words = philox_attempt(seed, counter, attempt);
        double normal = sqrt(-2 * log(open_uniform(words, 0))) * cos(words.at[2] * (DRAWS_PI * 0x1p-31));
        double t = spread * normal, square = normal * normal, u = (words.at[3] + 0.5) * 0x1p-32;
        if (t > -1 &&
            (u < 1 - 0.0331 * square * square || log(u) < square / 2 + d * (3 * (log1p(t) - t) - t * t * (3 + t))))
            return d * ((1 + t) * (1 + t) * (1 + t));
    }
}

/* It is at least the smallest normal number of `dtype`, so that its logarithm is finite. */
FORMULA double gamma_draw(double concentration, tn_dtype dtype, uint64_t seed, uint64_t counter) {
    if (!(concentration > 0 && concentration <= DBL_MAX))
        return NAN;
    double draw = gamma_by_rejection(concentration < 1 ? concentration + 1 : concentration, seed, counter);
    if (concentration < 1)
        draw *= pow(open_uniform(philox(seed, counter), 0), 1 / concentration);
    return fmax(draw, dtype == TN_FLOAT64 ? DBL_MIN : dtype == TN_FLOAT16 ? 0x1p-14 : FLT_MIN);
}

/* ---- Binomial. The two methods take a chance `p` of at most 1/2. ---- */

FORMULA double binomial_by_inversion(double trials, double p, double uniform) {
    double count = 0, odds = p / (1 - p), chance = exp(trials * log1p(-p));
    while (count < trials && uniform >= chance && chance > 0x1p-60) {
        uniform -= chance;
        chance *= odds * (trials - count) / (count + 1);
        count += 1;
    }
    return count;
}

/* The logarithm of a count's chance, up to a constant: successes and failures are Poisson counts, given their sum. */
FORMULA double binomial_log_weight(double trials, double p, double count) {
    return poisson_log_chance(trials * p, count) + poisson_log_chance(trials * (1 - p), trials - count);
}

/* Transformed rejection with a squeeze (Hoermann, "The generation of binomial random variates", 1993), whose constants
   these are. It needs a mean of POISSON_LARGE or more. */
FORMULA double binomial_by_rejection(double trials, double p, uint64_t seed, uint64_t counter) {
    double deviation = sqrt(trials * p * (1 - p)), b = 1.15 + 2.53 * deviation, a = 0.0248 * b + 0.01 * p - 0.0873;
    double hat_scale = (2.83 + 5.1 / b) * deviation, squeeze = 0.92 - 4.2 / b, mode = floor((trials + 1) * p);
    for (uint32_t attempt = 0;; attempt++) {
        philox_words words = philox_attempt(seed, counter, attempt);
        double u = open_uniform(words, 0) - 0.5, v = open_uniform(words, 1);
        double margin = 0.5 - fabs(u), count = floor((2 * a / margin + b) * u + trials * p + 0.5);
        if (count < 0 || count > trials)
            continue;
        if ((margin >= 0.07 && v <= squeeze) ||
            log(v * hat_scale / (a / (margin * margin) + b)) <=
                binomial_log_weight(trials, p, count) - binomial_log_weight(trials, p, mode))
            return count;
    }
}

FORMULA double binomial_draw(double trials, double p, uint64_t seed, uint64_t counter) {
    if (!(trials >= 0 && trials <= DBL_MAX && trials == floor(trials) && p >= 0 && p <= 1))
        return NAN;
    double rarer = p > 0.5 ? 1 - p : p;
    double count = trials * rarer >= POISSON_LARGE
                       ? binomial_by_rejection(trials, rarer, seed, counter)
                       : binomial_by_inversion(trials, rarer, open_uniform(philox(seed, counter), 0));
    return p > 0.5 ? trials - count : count;
}

/* ---- Von Mises, around 0 ----

   Rejection from a wrapped Cauchy distribution, whose density goes as 1 / (r - cos(angle)) (Best and Fisher, "Efficient
   simulation of the von Mises distribution", 1979). Their formulas cancel for a small concentration k, and acos loses
   the small angles of a large one. These work with gap = k (r - 1) and with half angles, and hold for any k. */
FORMULA double von_mises_draw(double k, uint64_t seed, uint64_t counter) {
    if (!(k >= 0 && k <= DBL_MAX))
        return NAN;
    double gap = 0.5 + 0.25 / (hypot(0.5, k) + k), width = sqrt(gap / 2) / sqrt(gap / 2 + k);
    for (uint32_t attempt = 0;; attempt++) {
        philox_words words = philox_attempt(seed, counter, attempt);
        double tangent = width * tan(DRAWS_PI * (open_uniform(words, 0) - 0.5)), square = tangent * tangent;
        double c = gap + k * (2 * square / (1 + square)), u = open_uniform(words, 1);
        if (u < c * (2 - c) || log(c / u) + 1 >= c)
            return 2 * atan(tangent);
    }
}

#endif
