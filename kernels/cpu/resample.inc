/* The loops of resample.c, for SCALAR. NAME keeps the two types apart. */

/* ---- Along one dimension ---- */

/* An item is LINES lines along the dimension, which share each load of a weight. The last line stands in for those
   past the end. */
static void NAME(resample_lines)(int64_t begin, int64_t end, void *data) {
    const resample_job *job = data;
    const resample_table table = job->table;
    int64_t inner = job->inner, last = job->outer * inner - 1;
    for (int64_t item = begin; item < end; item++) {
        const SCALAR *from[LINES], *weight = (const SCALAR *)table.weights.data + table.starts[0];
        SCALAR *to[LINES];
        UNROLLED for (int i = 0; i < LINES; i++) {
            int64_t line = smaller(item * LINES + i, last), outer = inner == 1 ? line : line / inner;
            from[i] = (const SCALAR *)job->input + outer * (table.sources - 1) * inner + line;
            to[i] = (SCALAR *)job->output + outer * (table.size - 1) * inner + line;
        }
        for (int64_t place = 0; place < table.size && table.copies; place++) {
            int64_t at = (table.spans[place].begin - table.origin) * inner;
            UNROLLED for (int i = 0; i < LINES; i++) to[i][place * inner] = from[i][at];
        }
        for (int64_t place = 0; place < table.size && !table.copies; place++) {
            SCALAR sums[LINES] = {0};
            for (int64_t k = table.spans[place].begin; k < table.spans[place].end; k++, weight++) {
                UNROLLED for (int i = 0; i < LINES; i++) sums[i] += *weight * from[i][(k - table.origin) * inner];
            }
            UNROLLED for (int i = 0; i < LINES; i++) to[i][place * inner] = sums[i];
        }
    }
}

/* ---- At a grid's points. Their taps are found a batch at a time, and then serve every plane. ---- */

#include "math/grid.inc"

/* Moves `count` points' values from or to `planes` planes, a constant number, which share each load of a tap. */
static ALWAYS_INLINE void NAME(visit_planes)(const grid_job *job, const NAME(taps) * taps, int64_t first, int64_t count,
                                             int64_t plane, int planes, bool splats) {
    int64_t size = job->shape.pixels, points = job->shape.points;
    SCALAR *image = (SCALAR *)job->image + plane * size, *values = (SCALAR *)job->values + plane * points + first;
    for (int64_t i = 0; i < count; i++) {
        SCALAR held[LINES];
        UNROLLED for (int p = 0; p < planes; p++) held[p] = splats ? values[p * points + i] : taps[i].start;
        for (int k = 0; k < taps[i].count; k++) {
            SCALAR weight = taps[i].weights[k], *pixel = image + taps[i].pixels[k];
            UNROLLED for (int p = 0; p < planes; p++) {
                if (splats)
                    pixel[p * size] += weight * held[p];
                else
                    held[p] += weight * pixel[p * size];
            }
        }
        if (!splats) {
            UNROLLED for (int p = 0; p < planes; p++) values[p * points + i] = held[p];
        }
    }
}

/* Visits the batch from point `first`, in the planes from `begin` up to `end`, which belong to one sample. */
static ALWAYS_INLINE void NAME(visit_batch)(const grid_job *job, int64_t first, int64_t begin, int64_t end,
                                            bool splats) {
    const grid_shape *shape = &job->shape;
    const SCALAR *points = (const SCALAR *)job->grid + (begin / shape->channels * shape->points + first) * shape->rank;
    int64_t count = smaller(POINT_BATCH, shape->points - first);
    NAME(taps) taps[POINT_BATCH];
    for (int64_t i = 0; i < count; i++)
        NAME(point_taps)(shape, points + i * shape->rank, &taps[i]);
    for (; begin + LINES <= end; begin += LINES)
        NAME(visit_planes)(job, taps, first, count, begin, LINES, splats);
    for (; begin < end; begin++)
        NAME(visit_planes)(job, taps, first, count, begin, 1, splats);
}

/* An item is a batch of one sample's points. */
static void NAME(sample_batches)(int64_t begin, int64_t end, void *data) {
    const grid_job *job = data;
    int64_t batches = divide_up(job->shape.points, POINT_BATCH), channels = job->shape.channels;
    for (int64_t batch = begin; batch < end; batch++) {
        int64_t plane = batch / batches * channels;
        NAME(visit_batch)(job, batch % batches * POINT_BATCH, plane, plane + channels, false);
    }
}

/* An item is a plane, so no two threads add to one pixel. */
static void NAME(splat_planes)(int64_t begin, int64_t end, void *data) {
    const grid_job *job = data;
    int64_t channels = job->shape.channels, pixels = job->shape.pixels;
    for (int64_t next; begin < end; begin = next) {
        next = smaller(end, round_up(begin + 1, channels));
        memset((SCALAR *)job->image + begin * pixels, 0, (size_t)((next - begin) * pixels) * sizeof(SCALAR));
        for (int64_t first = 0; first < job->shape.points; first += POINT_BATCH)
            NAME(visit_batch)(job, first, begin, next, true);
    }
}

#undef SCALAR
#undef NAME
#undef math_abs
#undef math_floor
#undef math_fmod
