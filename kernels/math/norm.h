/* The geometry and the formulas of _standardize and its gradient, for every device.

   Both passes sum two terms over each statistic's elements, about a centre c: forwards x - c and its square, and
   backwards dy and dy * (x - c), where c is the mean. Forwards, c is the median of three of the elements. That lies
   close enough to the mean for one pass to lose no digits, is exact for equal elements, and ignores one outlier. */
#ifndef KERNELS_MATH_NORM_H
#define KERNELS_MATH_NORM_H

#include "math/formula.h"

/* The arguments of the two ops. */
enum {
    NORM_INPUT,
    NORM_WEIGHT,
    NORM_BIAS,
    NORM_MEAN,
    NORM_VARIANCE,
    NORM_TRAILING,
    NORM_GROUPS,
    NORM_CENTERED,
    NORM_EPS
};
enum { NORM_GRAD = 1, NORM_GRAD_WEIGHT, NORM_RSTD = 4, NORM_FIXED = 8 };

/* The input is [samples, channels, positions], or has its channels last. A section is a run of samples that share
   their statistics: one sample, or the whole batch. Each group of a section has one statistic. */
typedef struct norm_shape {
    int64_t samples, channels, positions;
    int64_t sections, groups, members; /* `members` counts the channels in a group */
    int64_t count;                     /* of the elements in a statistic */
    int64_t probes[3];                 /* the offsets of the three elements, from a statistic's first */
    bool channels_last;                /* true also where there is one position */
    bool is_rows;                      /* each statistic is one sample, with one element in each channel */
} norm_shape;

/* Where one of a statistic's elements lies. */
static inline int64_t norm_offset(const norm_shape *shape, int64_t element) {
    int64_t position = element % shape->positions, plane = element / shape->positions;
    int64_t sample_start = plane / shape->members * shape->channels * shape->positions, member = plane % shape->members;
    return sample_start +
           (shape->channels_last ? position * shape->channels + member : member * shape->positions + position);
}

static inline norm_shape norm_shape_of(const tn_kernel_call *call) {
    const tn_array *input = call->args[NORM_INPUT].array;
    int64_t trailing = call->args[NORM_TRAILING].integer, groups = call->args[NORM_GROUPS].integer;
    int64_t first = trailing > 0 ? input->ndim - trailing : 1, end = trailing > 0 ? input->ndim : 2;
    norm_shape shape = {1, 1, 1, 0, 0, 0, 0, {0, 0, 0}, false, false};
    for (int d = 0; d < input->ndim; d++)
        *(d < first ? &shape.samples : d < end ? &shape.channels : &shape.positions) *= input->shape[d];
    shape.sections = groups > 0 ? shape.samples : 1;
    shape.groups = groups > 0 ? groups : shape.channels;
    shape.members = shape.channels / shape.groups;
    shape.count = input->numel / (shape.sections * shape.groups);
    shape.channels_last = shape.positions == 1 || !tn_array_is_contiguous(input);
    shape.is_rows = groups == 1 && shape.positions == 1;
    /* Multiples of the golden ratio do not fall on the same position in each sample. */
    const double fractions[] = {0.236068, 0.618034, 0.854102};
    for (int i = 0; i < 3; i++)
        shape.probes[i] = norm_offset(&shape, (int64_t)(fractions[i] * (double)shape.count));
    return shape;
}

/* The offset of a statistic's first element. */
FORMULA int64_t norm_start(const norm_shape *shape, int64_t section, int64_t group) {
    int64_t channel_step = shape->channels_last ? 1 : shape->positions;
    return section * shape->channels * shape->positions + group * shape->members * channel_step;
}

FORMULA double norm_median(double a, double b, double c) {
    double low = a < b ? a : b, high = b < a ? a : b, capped = high < c ? high : c;
    return low > capped ? low : capped;
}

typedef struct norm_sums {
    double first, second;
} norm_sums;

typedef struct norm_moments {
    double mean, variance;
} norm_moments;

FORMULA norm_moments norm_moments_of(norm_sums sums, double centre, int64_t count) {
    double share = 1 / (double)count, offset = sums.first * share, variance = sums.second * share - offset * offset;
    norm_moments moments = {centre + offset, variance < 0 ? 0 : variance};
    return moments;
}

/* dx = dy * weight * rstd + (x - mean) * slope + shift, where the sums are weighted too. */
typedef struct norm_line {
    double slope, shift;
} norm_line;

FORMULA norm_line norm_gradient_line(norm_sums sums, double rstd, int64_t count) {
    double share = -rstd / (double)count;
    norm_line line = {sums.second * rstd * rstd * share, sums.first * share};
    return line;
}

#endif
