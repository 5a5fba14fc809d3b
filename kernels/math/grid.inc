/* The pixels and weights of a grid's point, for SCALAR. Include grid.h first; formula.h says what else to define. */

/* A point's value is `start` plus the weighted sum of its pixels. Those outside the image are left out. */
typedef struct NAME(taps) {
    int count;
    SCALAR start; /* 0, or NaN for a position that is not finite */
    SCALAR weights[GRID_MAX_TAPS];
    int64_t pixels[GRID_MAX_TAPS];
} NAME(taps);

/* Brings a position into the image, unless it is padded with zeros, and multiplies `slope` by that map's. */
FORMULA SCALAR NAME(pad_position)(const grid_shape *shape, SCALAR position, SCALAR last, SCALAR *slope) {
    if (shape->padding == GRID_PAD_ZEROS)
        return position;
    if (shape->padding == GRID_PAD_REFLECTION && !(position > 0 && position < last)) {
        SCALAR edge = shape->align_corners ? 0 : (SCALAR)-0.5, span = last - 2 * edge;
        SCALAR folded = math_fmod(math_abs(position - edge), 2 * span);
        *slope = (position < edge) != (folded >= span) ? -*slope : *slope;
        position = edge + (folded >= span ? 2 * span - folded : folded);
    }
    if (position > 0 && position < last)
        return position;
    *slope = 0;
    return position > 0 ? last : 0;
}

/* The pixel at a whole position, or -1 outside the image. */
FORMULA int64_t NAME(pixel_at)(SCALAR position, int64_t size) {
    int64_t pixel = position >= 0 && position < (SCALAR)0x1p62 ? (int64_t)position : -1;
    return pixel < size ? pixel : -1;
}

/* The weights of neighbouring pixels, which are polynomials in the fraction t, or their derivatives along the grid's
   coordinate. Returns how many there are. */
FORMULA int NAME(filter_weights)(int mode, SCALAR t, int order, SCALAR slope, SCALAR *weights) {
    SCALAR one = 1, square = t * t, cube = square * t, a = (SCALAR)-0.75;
    for (int i = 0; i < order; i++) {
        cube = 3 * square * slope;
        square = 2 * t * slope;
        t = one * slope;
        one = 0;
    }
    if (mode != GRID_BICUBIC) {
        weights[0] = mode == GRID_NEAREST ? one : one - t;
        weights[1] = t;
        return mode == GRID_NEAREST ? 1 : 2;
    }
    weights[0] = a * (cube - 2 * square + t);
    weights[1] = (a + 2) * cube - (a + 3) * square + one;
    weights[2] = (2 * a + 3) * square - (a + 2) * cube - a * t;
    weights[3] = a * (square - cube);
    return 4;
}

/* Fills in the pixels inside the image along one axis, and returns how many. The bicubic filter pads each of its
   pixels, and the others pad the position. */
FORMULA int NAME(axis_taps)(const grid_shape *shape, int axis, SCALAR coordinate, int64_t *pixels, SCALAR *weights,
                            SCALAR *start) {
    bool cubic = shape->mode == GRID_BICUBIC;
    SCALAR last = (SCALAR)(shape->sizes[axis] - 1), slope = (shape->align_corners ? last : last + 1) / 2;
    SCALAR position = (coordinate + 1) * slope - (shape->align_corners ? 0 : (SCALAR)0.5);
    if (!cubic)
        position = NAME(pad_position)(shape, position, last, &slope);
    SCALAR first = math_floor(position), t = position - first;
    if (shape->mode != GRID_NEAREST)
        *start += t * 0;
    else if (t > (SCALAR)0.5 || (t == (SCALAR)0.5 && math_floor(first / 2) * 2 != first))
        first += 1;
    int count = NAME(filter_weights)(shape->mode, t, shape->orders[axis], slope, weights), kept = 0;
    for (int i = 0; i < count; i++) {
        SCALAR at = cubic ? NAME(pad_position)(shape, first + (SCALAR)(i - 1), last, &slope) : first + (SCALAR)i;
        pixels[kept] = NAME(pixel_at)(at, shape->sizes[axis]);
        weights[kept] = weights[i];
        kept += pixels[kept] >= 0;
    }
    return kept;
}

/* Each axis in turn multiplies the list, from its end so that nothing is overwritten before it is read. */
FORMULA void NAME(point_taps)(const grid_shape *shape, const SCALAR *point, NAME(taps) * taps) {
    taps->count = 1;
    taps->start = 0;
    taps->weights[0] = 1;
    taps->pixels[0] = 0;
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        int64_t pixels[4];
        SCALAR weights[4];
        int count = NAME(axis_taps)(shape, axis, point[axis], pixels, weights, &taps->start);
        for (int i = taps->count - 1; i >= 0; i--) {
            int64_t line = taps->pixels[i] * shape->sizes[axis];
            SCALAR weight = taps->weights[i];
            for (int j = 0; j < count; j++) {
                taps->pixels[i * count + j] = line + pixels[j];
                taps->weights[i * count + j] = weight * weights[j];
            }
        }
        taps->count *= count;
    }
}
