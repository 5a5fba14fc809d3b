/* The transforms of Winograd's F(2 x 2, 3 x 3), from Lavin and Gray, "Fast algorithms for convolutional neural
   networks".

   With g the 3 x 3 taps and d a 4 x 4 patch, 2 x 2 outputs are A'[(G g G') * (B' d B)]A: 16 multiplications, not 36.
   Each transform is one short map along the rows and then down the columns, on a vector of channels.

   Packed weights may also use F(4 x 4, 3 x 3), whose wide squares take 36 multiplications, not 144. */
#include "cpu/loops/tile.h"

#define SIDE 4
#define WIDE_SIDE 6

/* The wide form evaluates polynomials at 0, NEAR, -NEAR, FAR, -FAR and infinity. These round less than the usual 1 and
   2, and with fused multiply-adds cost no more. The weights are packed for the same points. */
#define NEAR 0.75f
#define FAR 1.5f

static ALWAYS_INLINE void map_wide_line(cpu_transform kind, float_vector *y, const float_vector *x) {
    const float near = NEAR * NEAR, far = FAR * FAR;
    if (kind == CPU_FROM_PATCHES) {
        float_vector near_even = x[4] - far * x[2], near_odd = x[3] - far * x[1];
        float_vector far_even = x[4] - near * x[2], far_odd = x[3] - near * x[1];
        y[0] = x[4] - (near + far) * x[2] + near * far * x[0];
        y[1] = near_even + NEAR * near_odd;
        y[2] = near_even - NEAR * near_odd;
        y[3] = far_even + FAR * far_odd;
        y[4] = far_even - FAR * far_odd;
        y[5] = x[5] - (near + far) * x[3] + near * far * x[1];
        return;
    }
    float_vector near_even = x[1] + x[2], near_odd = x[1] - x[2], far_even = x[3] + x[4], far_odd = x[3] - x[4];
    y[0] = x[0] + near_even + far_even;
    y[1] = NEAR * near_odd + FAR * far_odd;
    y[2] = near * near_even + far * far_even;
    y[3] = x[5] + near * NEAR * near_odd + far * FAR * far_odd;
}

static ALWAYS_INLINE void map_line(cpu_transform kind, int64_t length, float_vector *y, const float_vector *x) {
    if (length == WIDE_SIDE) {
        map_wide_line(kind, y, x);
        return;
    }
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
static ALWAYS_INLINE void map_square(cpu_transform kind, const cpu_squares *job, int64_t side, int64_t length,
                                     float *pixels, float *points, int64_t channel, int64_t count) {
    bool to_points = kind != CPU_TO_TAPS && kind != CPU_TO_OUTPUTS;
    int64_t from_side = to_points ? side : length, to_side = to_points ? length : side;
    float_vector half_done[WIDE_SIDE][WIDE_SIDE], x[WIDE_SIDE], y[WIDE_SIDE], bias = {0};
    if (kind == CPU_TO_OUTPUTS && job->bias)
        bias = load_some_floats(job->bias + channel, count);
    UNROLLED for (int64_t i = 0; i < from_side; i++) {
        UNROLLED for (int64_t j = 0; j < from_side; j++) {
            x[j] = to_points ? load_some_floats(pixels + i * job->row_stride + j * job->column_stride, count)
                             : load_floats(points + (i * length + j) * job->point_stride);
        }
        map_line(kind, length, half_done[i], x);
    }
    UNROLLED for (int64_t j = 0; j < to_side; j++) {
        UNROLLED for (int64_t i = 0; i < from_side; i++) x[i] = half_done[i][j];
        map_line(kind, length, y, x);
        UNROLLED for (int64_t i = 0; i < to_side; i++) {
            if (to_points)
                store_floats(points + (i * length + j) * job->point_stride, y[i]);
            else
                store_some_floats(pixels + i * job->row_stride + j * job->column_stride, y[i] + bias, count);
        }
    }
}

/* A square has `side` pixels and `length` points along each edge. */
static ALWAYS_INLINE void map_squares(cpu_transform kind, cpu_squares job, int64_t side, int64_t length) {
    for (int64_t square = 0; square < job.count; square++) {
        float *pixels = job.pixels + job.corners[square], *points = job.points + square * job.square_stride;
        int64_t c = 0;
        for (; c + FLOAT_LANES <= job.channels; c += FLOAT_LANES)
            map_square(kind, &job, side, length, pixels + c, points + c, c, FLOAT_LANES);
        if (c < job.channels)
            map_square(kind, &job, side, length, pixels + c, points + c, c, job.channels - c);
    }
}

void ISA(cpu_transform_squares)(cpu_transform kind, const cpu_squares *job) {
    switch (kind) {
    case CPU_FROM_PATCHES:
        map_squares(CPU_FROM_PATCHES, *job, 4, SIDE);
        break;
    case CPU_FROM_TAPS:
        map_squares(CPU_FROM_TAPS, *job, 3, SIDE);
        break;
    case CPU_FROM_OUTPUTS:
        map_squares(CPU_FROM_OUTPUTS, *job, 2, SIDE);
        break;
    case CPU_TO_TAPS:
        map_squares(CPU_TO_TAPS, *job, 3, SIDE);
        break;
    default:
        map_squares(CPU_TO_OUTPUTS, *job, 2, SIDE);
    }
}

void ISA(cpu_transform_wide_squares)(cpu_transform kind, const cpu_squares *job) {
    if (kind == CPU_FROM_PATCHES)
        map_squares(CPU_FROM_PATCHES, *job, 6, WIDE_SIDE);
    else
        map_squares(CPU_TO_OUTPUTS, *job, 4, WIDE_SIDE);
}
