/* Where the windows of a pooling lie along one axis. They slide, or else they adapt: they share out the input evenly,
   and overlap where a boundary falls inside an element.

   The includer defines a type `window_divider` with an int64_t `divisor`, the functions divider(divisor) and
   window_divide(number, divider) for numbers that are not negative, and the qualifiers WINDOW_FUNCTION. */

enum { WINDOW_Z, WINDOW_Y, WINDOW_X, WINDOW_AXES };

typedef struct window_axis {
    int64_t size, places; /* of the input, and of the output */
    int64_t taps;         /* 0 if the windows adapt */
    int64_t padding;
    window_divider stride, dilation, by_size, by_places;
} window_axis;

typedef struct window_span {
    int64_t first, count;
} window_span;

/* An axis of a pooling primitive. An image has a depth of 1. `settings` points to the
   kernel's size, the stride and the padding; `dilation` may be NULL. */
static inline window_axis window_axis_of(const tn_array *input, const tn_array *output, const tn_kernel_arg *settings,
                                         const tn_dims *dilation, int axis) {
    int at = axis + input->ndim - 5;
    bool slides = at >= 0 && settings[0].dims->count > 0;
    int64_t size = at >= 0 ? input->shape[2 + at] : 1, places = at >= 0 ? output->shape[2 + at] : 1;
    window_axis result = {size,
                          places,
                          slides ? settings[0].dims->at[at] : at < 0,
                          slides ? settings[2].dims->at[at] : 0,
                          divider(slides ? settings[1].dims->at[at] : 1),
                          divider(slides && dilation ? dilation->at[at] : 1),
                          divider(size),
                          divider(places)};
    return result;
}

/* With `total` items cut evenly into so many parts, those that a part touches. */
WINDOW_FUNCTION window_span window_share(int64_t part, int64_t total, window_divider parts) {
    int64_t first = window_divide(part * total, parts);
    window_span span = {first, window_divide((part + 1) * total + parts.divisor - 1, parts) - first};
    return span;
}

/* The taps of a window that lie within the input. They are `dilation` apart. */
WINDOW_FUNCTION window_span window_taps(const window_axis *axis, int64_t place) {
    if (axis->taps == 0)
        return window_share(place, axis->size, axis->by_places);
    int64_t step = axis->dilation.divisor;
    window_span span = {place * axis->stride.divisor - axis->padding, axis->taps};
    if (span.first < 0) {
        int64_t skipped = window_divide(step - 1 - span.first, axis->dilation);
        span.first += skipped * step;
        span.count -= skipped;
    }
    if (span.first + (span.count - 1) * step >= axis->size)
        span.count = window_divide(axis->size - span.first + step - 1, axis->dilation);
    return span;
}

/* The same if a plane's windows may have been told where to start. `end` is NULL, or points past those starts: the
   slices', the rows' and then the columns'. One that would leave the input is moved back in. */
WINDOW_FUNCTION window_span window_taps_from(const window_axis axes[WINDOW_AXES], int axis, int64_t place,
                                             const int64_t *end) {
    if (!end || axes[axis].size == 1)
        return window_taps(&axes[axis], place);
    for (int later = axis; later < WINDOW_AXES; later++)
        end -= axes[later].places;
    int64_t start = end[place], last = axes[axis].size - axes[axis].taps;
    window_span span = {start < 0 ? 0 : start > last ? last : start, axes[axis].taps};
    return span;
}

/* The windows that span a position of the input. There may be none. */
WINDOW_FUNCTION window_span window_covering(const window_axis *axis, int64_t position) {
    if (axis->taps == 0)
        return window_share(position, axis->places, axis->by_size);
    int64_t latest = position + axis->padding, earliest = latest - (axis->taps - 1) * axis->dilation.divisor;
    int64_t first = earliest > 0 ? window_divide(earliest - 1, axis->stride) + 1 : 0;
    int64_t end = window_divide(latest, axis->stride) + 1;
    end = end < axis->places ? end : axis->places;
    window_span span = {first, end > first ? end - first : 0};
    return span;
}

/* What an average divides by along this axis. What hangs over the far end of the padding never counts. */
WINDOW_FUNCTION int64_t window_length(const window_axis *axis, int64_t place, bool counts_padding) {
    if (axis->taps == 0 || !counts_padding)
        return window_taps(axis, place).count;
    int64_t room = axis->size + 2 * axis->padding - place * axis->stride.divisor;
    return room < axis->taps ? room : axis->taps;
}
