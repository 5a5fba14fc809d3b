/* The filters of _resample, for every device. Each target is a weighted sum of a span of neighbouring sources. */
#ifndef KERNELS_MATH_RESAMPLE_H
#define KERNELS_MATH_RESAMPLE_H

#include "math/formula.h"

#include <string.h>

typedef enum resample_filter {
    RESAMPLE_NEAREST,
    RESAMPLE_NEAREST_EXACT,
    RESAMPLE_LINEAR,
    RESAMPLE_CUBIC,
    RESAMPLE_LINEAR_AA,
    RESAMPLE_CUBIC_AA
} resample_filter;

typedef struct resample_axis {
    int64_t sources, targets;
    int64_t taps;          /* the longest span */
    double step;           /* between targets, in sources */
    double stretch, reach; /* of an antialiased filter: how much it widens, and half its width then */
    resample_filter filter;
    bool align_corners, transposed;
} resample_axis;

/* From `begin` up to `end`. Neither falls from one target to the next. */
typedef struct resample_span {
    int64_t begin, end;
} resample_span;

/* For a call of _resample or _resample_planes. */
static inline resample_axis resample_axis_along(const tn_kernel_call *call, int64_t dim, int64_t made, double step) {
    static const char *const names[] = {"nearest", "nearest-exact", "linear", "cubic", "linear-aa", "cubic-aa"};
    static const double widths[] = {1, 1, 2, 4, 2, 4};
    const tn_kernel_arg *args = call->args;
    int filter = RESAMPLE_NEAREST;
    while (filter < RESAMPLE_CUBIC_AA && strcmp(args[3].string, names[filter]) != 0)
        filter++;
    bool transposed = args[6].integer, antialiased = filter >= RESAMPLE_LINEAR_AA;
    int64_t given = args[0].array->shape[dim], sources = transposed ? made : given;
    double stretch = antialiased && step > 1 ? step : 1, width = widths[filter] * stretch;
    double taps = antialiased ? width + 1 : width;
    resample_axis axis = {sources,
                          transposed ? given : made,
                          taps < (double)sources ? (int64_t)taps : sources,
                          step,
                          stretch,
                          width / 2,
                          (resample_filter)filter,
                          args[5].integer != 0,
                          transposed};
    return axis;
}

static inline resample_axis resample_axis_of(const tn_kernel_call *call) {
    return resample_axis_along(call, call->args[1].integer, call->args[2].integer, call->args[4].real);
}

/* Rounds down into [0, limit]. */
FORMULA int64_t resample_index(double position, int64_t limit) {
    return position < 0 ? 0 : position < (double)limit ? (int64_t)position : limit;
}

/* The nearest filters round as float32 does, which decides some ties in PyTorch, while that can count the elements. */
FORMULA int64_t resample_nearest(const resample_axis *axis, int64_t target) {
    double start = (double)target + (axis->filter == RESAMPLE_NEAREST_EXACT ? 0.5 : 0);
    bool is_short = (axis->sources | axis->targets) < (1 << 22);
    return resample_index(is_short ? (double)((float)start * (float)axis->step) : start * axis->step,
                          axis->sources - 1);
}

/* Where a target lies, if source i lies at i. */
FORMULA double resample_position(const resample_axis *axis, int64_t target) {
    bool aligned = axis->align_corners && axis->filter <= RESAMPLE_CUBIC;
    double position = aligned ? axis->step * (double)target : axis->step * ((double)target + 0.5) - 0.5;
    if (axis->filter >= RESAMPLE_LINEAR_AA)
        return position;
    return axis->filter == RESAMPLE_LINEAR ? fmin(fmax(position, 0.0), (double)(axis->sources - 1))
                                           : fmin(position, (double)axis->sources);
}

FORMULA resample_span resample_span_of(const resample_axis *axis, int64_t target) {
    resample_span span;
    if (axis->filter <= RESAMPLE_NEAREST_EXACT) {
        span.begin = resample_nearest(axis, target);
        span.end = span.begin + 1;
        return span;
    }
    double position = resample_position(axis, target) + 1;
    span.begin = resample_index(position - axis->reach, axis->sources);
    span.end = resample_index(position + axis->reach, axis->sources);
    span.end = span.end < span.begin + axis->taps ? span.end : span.begin + axis->taps;
    return span;
}

/* Keys's cubic, with the slope `a` at a distance of 1. */
FORMULA double resample_cubic(double distance, double a) {
    if (distance < 1)
        return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
    return distance < 2 ? (((distance - 5) * distance + 8) * distance - 4) * a : 0;
}

/* A source's weight in a target whose span holds it, before the weights are scaled to a sum of 1. The plain cubic
   filter repeats the sources at the ends, and the others stop there. */
FORMULA double resample_weight(const resample_axis *axis, int64_t target, int64_t source) {
    if (axis->filter <= RESAMPLE_NEAREST_EXACT)
        return 1;
    double offset = (double)source - resample_position(axis, target), distance = fabs(offset) / axis->stretch;
    if (axis->filter == RESAMPLE_CUBIC_AA)
        return resample_cubic(distance, -0.5);
    if (axis->filter != RESAMPLE_CUBIC)
        return distance < 1 ? 1 - distance : 0;
    double weight = 0;
    for (int copy = source == 0 ? -2 : 0; copy <= (source == axis->sources - 1 ? 3 : 0); copy++)
        weight += resample_cubic(fabs(offset + copy), -0.75);
    return weight;
}

/* What scales a target's weights to a sum of 1. */
FORMULA double resample_scale(const resample_axis *axis, int64_t target, resample_span span) {
    double total = 0;
    for (int64_t source = span.begin; source < span.end && axis->filter >= RESAMPLE_LINEAR_AA; source++)
        total += resample_weight(axis, target, source);
    return total != 0 ? 1 / total : 1;
}

/* The number of targets whose spans begin, or else end, at or before `source`. */
FORMULA int64_t resample_count_up_to(const resample_span *spans, int64_t targets, int64_t source, bool by_begin) {
    int64_t low = 0, high = targets;
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if ((by_begin ? spans[middle].begin : spans[middle].end) <= source)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* The targets whose spans hold a source. */
FORMULA resample_span resample_readers(const resample_span *spans, int64_t targets, int64_t source) {
    resample_span readers = {resample_count_up_to(spans, targets, source, false),
                             resample_count_up_to(spans, targets, source, true)};
    return readers;
}

#endif
