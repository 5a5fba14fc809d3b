/* The transforms of Winograd's F(2 x 2, 3 x 3), from Lavin and Gray, "Fast algorithms for convolutional neural
   networks".

   With g the 3 x 3 taps and d a 4 x 4 patch, 2 x 2 outputs are A'[(G g G') * (B' d B)]A: 16 multiplications, not 36.
   Each transform is one short map along the rows and then down the columns, on a vector of channels. */
#include "cpu/loops/vector.h"

#define SIDE 4

static ALWAYS_INLINE void map_line(cpu_transform kind, float_vector *y, const float_vector *x) {
    switch (kind) {
    case CPU_FROM_PATCHES: /* B' */
        y[0] = x[0] - x[2];
        y[1] = x[1] + x[2];
        y[2] = x[2] - x[1];
        y[3] = x[1] - x[3];
        break;
    case CPU_FROM_TAPS: /* G */
        y[0] = x[0];
        y[1] = 0.5f * (x[0] + x[2] + x[1]);
        y[2] = 0.5f * (x[0] + x[2] - x[1]);
        y[3] = x[2];
        break;
    case CPU_FROM_OUTPUTS: /* A */
        y[0] = x[0];
        y[1] = x[0] + x[1];
        y[2] = x[0] - x[1];
        y[3] = -x[1];
        break;
    case CPU_TO_TAPS: /* G' */
        y[0] = x[0] + 0.5f * (x[1] + x[2]);
        y[1] = 0.5f * (x[1] - x[2]);
        y[2] = x[3] + 0.5f * (x[1] + x[2]);
        break;
    default: /* A' */
        y[0] = x[0] + x[1] + x[2];
        y[1] = x[1] - x[2] - x[3];
    }
}

/* One square, for `count` channels from `channel`. Everything is read before anything is written. */
static ALWAYS_INLINE void map_square(cpu_transform kind, const cpu_squares *job, int64_t side, float *pixels,
                                     float *points, int64_t channel, int64_t count) {
    bool to_points = kind != CPU_TO_TAPS && kind != CPU_TO_OUTPUTS;
    int64_t from_side = to_points ? side : SIDE, to_side = to_points ? SIDE : side;
    float_vector half_done[SIDE][SIDE], x[SIDE], y[SIDE], bias = {0};
    if (kind == CPU_TO_OUTPUTS && job->bias)
        bias = load_some_floats(job->bias + channel, count);
    UNROLLED for (int64_t i = 0; i < from_side; i++) {
        UNROLLED for (int64_t j = 0; j < from_side; j++) {
            x[j] = to_points ? load_some_floats(pixels + i * job->row_stride + j * job->column_stride, count)
                             : load_floats(points + (i * SIDE + j) * job->point_stride);
        }
        map_line(kind, half_done[i], x);
    }
    UNROLLED for (int64_t j = 0; j < to_side; j++) {
        UNROLLED for (int64_t i = 0; i < from_side; i++) x[i] = half_done[i][j];
        map_line(kind, y, x);
        UNROLLED for (int64_t i = 0; i < to_side; i++) {
            if (to_points)
                store_floats(points + (i * SIDE + j) * job->point_stride, y[i]);
            else
                store_some_floats(pixels + i * job->row_stride + j * job->column_stride, y[i] + bias, count);
        }
    }
}

static ALWAYS_INLINE void map_squares(cpu_transform kind, cpu_squares job, int64_t side) {
    for (int64_t square = 0; square < job.count; square++) {
        float *pixels = job.pixels + job.corners[square], *points = job.points + square * job.square_stride;
        int64_t c = 0;
        for (; c + FLOAT_LANES <= job.channels; c += FLOAT_LANES)
            map_square(kind, &job, side, pixels + c, points + c, c, FLOAT_LANES);
        if (c < job.channels)
            map_square(kind, &job, side, pixels + c, points + c, c, job.channels - c);
    }
}

void ISA(cpu_transform_squares)(cpu_transform kind, const cpu_squares *job) {
    switch (kind) {
    case CPU_FROM_PATCHES:
        map_squares(CPU_FROM_PATCHES, *job, 4);
        break;
    case CPU_FROM_TAPS:
        map_squares(CPU_FROM_TAPS, *job, 3);
        break;
    case CPU_FROM_OUTPUTS:
        map_squares(CPU_FROM_OUTPUTS, *job, 2);
        break;
    case CPU_TO_TAPS:
        map_squares(CPU_TO_TAPS, *job, 3);
        break;
    default:
        map_squares(CPU_TO_OUTPUTS, *job, 2);
    }
}
