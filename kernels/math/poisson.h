/* One draw from a Poisson distribution, in double precision, from the attempts of one Philox counter. */
#ifndef KERNELS_MATH_POISSON_H
#define KERNELS_MATH_POISSON_H

#include "math/philox.h"

/* The least rate for which the rejection method holds, and the least count for which Stirling's series is used. */
#define POISSON_LARGE 10

/* Takes away the chance of 0, 1, 2... until the uniform number is spent, or rounding has left no chance to take. */
FORMULA double poisson_by_inversion(double rate, double uniform) {
    double count = 0;
    for (double chance = exp(-rate); uniform >= chance && chance > 0x1p-60; chance *= rate / count) {
        uniform -= chance;
        count += 1;
    }
    return count;
}

/* The logarithm of a count's chance. The large terms of Stirling's series are cancelled beforehand, so it stays
   accurate for any rate. */
FORMULA double poisson_log_chance(double rate, double count) {
    if (count < POISSON_LARGE) {
        double factorial = 1;
        for (int factor = 2; factor <= count; factor++)
            factorial *= factor;
        return count * log(rate) - rate - log(factorial);
    }
    double excess = count - rate, square = count * count;
    double series = (1.0 / 12 - (1.0 / 360 - 1 / (1260 * square)) / square) / count;
    return excess - count * log1p(excess / rate) - 0.5 * log(6.28318530717958647693 * count) - series;
}

/* Transformed rejection with a squeeze (Hoermann, "The transformed rejection method for generating Poisson random
   variables", 1993), whose constants these are. Three attempts in four succeed, or more. */
FORMULA double poisson_by_rejection(double rate, uint64_t seed, uint64_t counter) {
    double b = 0.931 + 2.53 * sqrt(rate), a = 0.02483 * b - 0.059;
    double hat_scale = 1.1239 + 1.1328 / (b - 3.4), squeeze = 0.9277 - 3.6224 / (b - 2);
    for (uint32_t attempt = 0;; attempt++) {
        philox_words words = philox_attempt(seed, counter, attempt);
        double u = philox_double(philox_wide(words.at[0], words.at[1])) - 0.5;
        double v = philox_double(philox_wide(words.at[2], words.at[3]));
        double margin = 0.5 - fabs(u), count = floor((2 * a / margin + b) * u + rate + 0.43);
        if (margin >= 0.07 && v <= squeeze)
            return count;
        if (count >= 0 && (margin >= 0.013 || v <= margin) &&
            log(v * hat_scale / (a / (margin * margin) + b)) <= poisson_log_chance(rate, count))
            return count;
    }
}

/* An infinite rate gives itself, and a negative or NaN one gives 0. */
FORMULA double poisson_draw(double rate, uint64_t seed, uint64_t counter) {
    if (rate >= POISSON_LARGE)
        return rate < (double)INFINITY ? poisson_by_rejection(rate, seed, counter) : rate;
    philox_words words = philox(seed, counter);
    return poisson_by_inversion(rate, philox_double(philox_wide(words.at[0], words.at[1])));
}

#endif
