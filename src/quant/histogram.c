/* Merging histograms, and choosing where to cut one off. */
#include "quant/histogram.h"

#include <math.h>

static double bin_width(const struct histogram *histogram) {
    return (histogram->range.high - histogram->range.low) / histogram->bins;
}

void histogram_add(const struct histogram *to, const struct histogram *from) {
    double width = bin_width(to), last = to->bins - 1;
    double origin = width > 0 ? (from->range.low - to->range.low) / width : 0;
    double length = width > 0 ? bin_width(from) / width : 0;
    /* A bin is no wider than those that it goes to, so it meets at most two. */
    for (int32_t i = 0; i < from->bins; i++) {
        double start = origin + i * length, first = fmin(floor(start), last);
        double beyond = first < last && length > 0 ? fmax(0, start + length - first - 1) / length : 0;
        to->counts[(int32_t)first] += from->counts[i] * (1 - beyond);
        if (beyond > 0)
            to->counts[(int32_t)first + 1] += from->counts[i] * beyond;
    }
}

/* A value inside the range is off by an even share of a step, and one outside by its distance from the range. */
struct error {
    double rounding, clipping;
};

static struct error squared_error(const struct histogram *histogram, struct interval range, int64_t steps) {
    double width = bin_width(histogram), step = (range.high - range.low) / (double)steps;
    struct error error = {0, 0};
    for (int32_t i = 0; i < histogram->bins; i++) {
        double middle = histogram->range.low + (i + 0.5) * width;
        double outside = middle < range.low ? range.low - middle : middle > range.high ? middle - range.high : 0;
        error.clipping += histogram->counts[i] * outside * outside;
        error.rounding += histogram->counts[i] * step * step / 12;
    }
    return error;
}

/* Draws the chosen ends in by 2% at a time, until clipping alone costs more than the best so far, or the range is as
   narrow as a bin. */
static struct interval narrow(const struct histogram *histogram, struct interval range, int64_t steps, bool low,
                              bool high) {
    struct interval best = range;
    double least = INFINITY;
    for (int tries = (int)(log(histogram->bins) / 0.02); tries >= 0; tries--) {
        struct error error = squared_error(histogram, range, steps);
        if (error.clipping >= least)
            break;
        if (error.clipping + error.rounding < least) {
            least = error.clipping + error.rounding;
            best = range;
        }
        range = (struct interval){range.low * (low ? 0.98 : 1), range.high * (high ? 0.98 : 1)};
    }
    return best;
}

struct interval histogram_best_range(const struct histogram *histogram, int64_t steps, bool symmetric) {
    struct interval range = {fmin(histogram->range.low, 0), fmax(histogram->range.high, 0)};
    double reach = fmax(-range.low, range.high);
    if (symmetric)
        return narrow(histogram, (struct interval){-reach, reach}, steps, true, true);
    for (int round = 0; round < 2; round++) {
        if (range.high > 0)
            range = narrow(histogram, range, steps, false, true);
        if (range.low < 0)
            range = narrow(histogram, range, steps, true, false);
    }
    return range;
}
