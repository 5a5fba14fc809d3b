/* Histograms on the host, with bins of equal width. */
#ifndef QUANT_HISTOGRAM_H
#define QUANT_HISTOGRAM_H

#include <stdbool.h>
#include <stdint.h>

struct interval {
    double low, high;
};

struct histogram {
    struct interval range;
    int32_t bins;
    double *counts;
};

/* Adds the counts of `from` to `to`, whose range holds its own. Each is taken to be spread evenly over its bin. */
void histogram_add(const struct histogram *to, const struct histogram *from);
/* The range around 0 in which a grid of `steps` steps stands for the values with the least squared error. */
struct interval histogram_best_range(const struct histogram *histogram, int64_t steps, bool symmetric);

#endif
