/* Rows for resizing, grid sampling and the shuffles. */
#include "ops/table/model.h"

#include <string.h>

enum { WIDE_REAL = 1 << TN_FLOAT32 | 1 << TN_FLOAT64, PIXELS = REAL | 1 << TN_UINT8 };

static double keys_cubic(double x, double a) {
    x = fabs(x);
    return x >= 2 ? 0 : x <= 1 ? (a + 2) * pow(x, 3) - (a + 3) * x * x + 1 : a * (pow(x, 3) - 5 * x * x + 8 * x - 4);
}

static double tent(double x) {
    return fmax(0, 1 - fabs(x));
}

/* ---- Resizing. The filter is read from a name, such as "upsample_bicubic2d" or "linear-aa". ---- */

struct axis {
    const char *filter;
    int64_t sources;
    double step;
    bool align_corners;
};

static double antialiased_share(const struct axis *axis, int64_t target, int64_t source) {
    double total = 0, own = 0;
    for (int64_t i = 0; i < axis->sources; i++) {
        double x = ((double)i + 0.5 - axis->step * ((double)target + 0.5)) / fmax(axis->step, 1);
        double weight = strstr(axis->filter, "cubic") ? keys_cubic(x, -0.5) : tent(x);
        total += weight;
        own += i == source ? weight : 0;
    }
    return own / total;
}

/* How much of a source a target takes. */
static double share(const struct axis *axis, int64_t target, int64_t source) {
    double last = (double)(axis->sources - 1), t = (double)target, sum = 0;
    if (strstr(axis->filter, "nearest"))
        return fmin(floor((strstr(axis->filter, "exact") ? t + 0.5 : t) * axis->step), last) == (double)source;
    if (strstr(axis->filter, "aa"))
        return antialiased_share(axis, target, source);
    double position = axis->align_corners ? t * axis->step : (t + 0.5) * axis->step - 0.5;
    for (int64_t i = -3; i < axis->sources + 3; i++) {
        double x = (double)i - position;
        if (fmin(fmax((double)i, 0), last) == (double)source)
            sum += strstr(axis->filter, "cubic") ? keys_cubic(x, -0.75) : tent(x);
    }
    return sum;
}

static struct array resampled(struct array x, int64_t dim, int64_t size, const struct axis *axis, bool transposed) {
    tn_dims shape = x.shape;
    shape.at[dim] = size;
    struct array y = array_of(tn_zeros(shape, TN_FLOAT64, tn_cpu()));
    for (int64_t i = 0; i < y.count; i++) {
        tn_dims at = coordinates_of(shape, i);
        int64_t own = at.at[dim];
        for (at.at[dim] = 0; at.at[dim] < x.shape.at[dim]; at.at[dim]++)
            y.at[i] += *element_at(x, at) * (transposed ? share(axis, at.at[dim], own) : share(axis, own, at.at[dim]));
    }
    return y;
}

static void give(const struct model *model, struct array values) {
    memcpy(model_result(model, values.shape).at, values.at, (size_t)values.count * sizeof *values.at);
}

static void resample(const struct model *model) {
    struct array x = model_array(model, 0);
    int64_t dim = model_int(model, 1, 0), size = model_int(model, 2, 0);
    bool transposed = model_int(model, 6, false);
    struct axis axis = {model->args[3].as.string, transposed ? size : x.shape.at[dim], model_real(model, 4, 0),
                        model_int(model, 5, false)};
    give(model, resampled(x, dim, size, &axis, transposed));
}

static void resample_planes(const struct model *model) {
    struct array x = model_array(model, 0);
    bool transposed = model_int(model, 6, false);
    for (int i = 0; i < 2; i++) {
        int64_t dim = model_int(model, 1, 0) + i, size = model_item(model, 2, i, 0);
        struct axis axis = {model->args[3].as.string, transposed ? size : x.shape.at[dim],
                            model->args[4].as.floats->at[i], model_int(model, 5, false)};
        x = resampled(x, dim, size, &axis, transposed);
    }
    give(model, x);
}

/* The scale of spatial dimension `d`, from a list or from an argument of its own; or 0. */
static double scale_of(const struct model *model, int arg, int d) {
    tn_value list = model->args[arg];
    return list.kind == TN_VALUE_FLOATS ? list.as.floats->at[d] : model_real(model, arg + d, 0);
}

static void upsample(const struct model *model) {
    const char *name = model->row->test.name;
    bool blends = !strstr(name, "nearest");
    struct array x = model_array(model, 0);
    for (int d = (int)x.shape.count - 3; d >= 0; d--) {
        struct axis axis = {name, x.shape.at[2 + d], 0, blends && model_int(model, 2, false)};
        double scale = scale_of(model, blends ? 3 : 2, d), from = (double)axis.sources;
        int64_t size = model_item(model, 1, d, (int64_t)(from * scale));
        axis.step = axis.align_corners ? (from - 1) / fmax((double)size - 1, 1)
                    : scale > 0        ? 1 / scale
                                       : from / (double)size;
        x = resampled(x, 2 + d, size, &axis, false);
    }
    give(model, x);
}

ROW("_resample", REAL,
    {"<2,3,16> 1 5 'nearest' 0.625 False False", "<5,7> 1 3 'nearest-exact' 0.375 False True",
     "<3,5> 1 3 'linear' 2 True False", "<7,24> 0 3 'linear' 0.4 False True", "<2,2,3> 1 5 'cubic' 0.4 False False",
     "<3,16> 0 9 'cubic' 3 False True", "<1,17> 0 2 'cubic' 0.5 False False", "<9,16> 0 4 'linear-aa' 2.25 False False",
     "<2,3> 1 8 'cubic-aa' 2.6 False True", "<3> 0 2 'box' 1 False False ! ARGUMENT `filter` must be",
     "<3> 0 2 'linear' -1 False False ! ARGUMENT cannot go from 3 elements to 2 in steps of -1"},
    .model = resample);
ROW("_resample_planes", REAL,
    {"<2,3,4> 1 [5,6] 'nearest' [0.6,0.7] False False", "<4,3,17> 0 [2,5] 'linear' [2.0,0.6] False False",
     "<2,5,4> 1 [3,2] 'cubic' [0.6,0.5] False True", "<2,2> 0 [7,3] 'linear-aa' [3.5,1.5] False True",
     "<3,3> 1 [2,2] 'linear' [1.0,1.0] False False ! ARGUMENT needs two dimensions"},
    .model = resample_planes);

ROW("upsample_nearest1d", PIXELS,
    {"<2,2,3> [7]", "<1,2,5> [3] 0.5", "<1,2,3> [3]", "<0,2,3> [4]", "<1,1,3>{1,2,3} [3] 1.3 -> <1,1,3>{1,1,2}",
     "<2,3> [4] ! SHAPE upsample_nearest1d: expected an input of [N, C, L], where only N may be 0, but got [2, 3]",
     "<2,0,3> [4] ! SHAPE only N may be 0", "<1,1,3> [0] ! SHAPE the output's size must be positive, but is [0]",
     "<1,1,3> [] ! ARGUMENT `output_size` is empty"},
    .model = upsample);
ROW("upsample_nearest1d.vec", PIXELS,
    {"<1,2,3> None [2.5]", "<1,1,3> None None ! ARGUMENT needs either the output's size or scale factors",
     "<1,1,3> [2] [2.0] ! ARGUMENT and not both",
     "<1,1,3> [2,2] None ! ARGUMENT needs 1 sizes or scale factors, but got 2",
     "<1,1,3> None [0.2] ! ARGUMENT cannot scale a size of 3 by 0.2", "<1,1,3> None [1.0e30] ! ARGUMENT cannot scale"},
    .model = upsample);
ROW("upsample_nearest2d", PIXELS, {"<1,2,3,4> [5,3]"}, .model = upsample);
ROW("upsample_nearest2d.vec", PIXELS, {"<1,2,2,3> None [2.0,1.7]"}, .model = upsample);
ROW("upsample_nearest3d", PIXELS, {"<1,2,2,3,2> [3,2,5] 1.6 None 2.9"}, .model = upsample);
ROW("upsample_nearest3d.vec", PIXELS, {"<1,2,2,3,2> [3,2,5] None"}, .model = upsample);
ROW("_upsample_nearest_exact1d", PIXELS, {"<1,2,3> [8]"}, .model = upsample);
ROW("_upsample_nearest_exact1d.vec", PIXELS, {"<1,2,5> None [0.7]"}, .model = upsample);
ROW("_upsample_nearest_exact2d", PIXELS, {"<1,2,3,5> [4,2]"}, .model = upsample);
ROW("_upsample_nearest_exact2d.vec", PIXELS, {"<1,2,3,5> [4,2] None"}, .model = upsample);
ROW("_upsample_nearest_exact3d", PIXELS, {"<1,1,3,1,3> [4,2,2]"}, .model = upsample);
ROW("_upsample_nearest_exact3d.vec", PIXELS, {"<1,1,3,1,3> [4,2,2] None"}, .model = upsample);

ROW("upsample_linear1d", REAL,
    {"<2,2,3> [7] False", "<1,2,5> [3] True", "<1,1,4> [1] True", "<1,1,2>{0,4} [4] False -> <1,1,4>{0,1,3,4}"},
    .model = upsample);
ROW("upsample_linear1d.vec", REAL, {"<1,2,3> None False [1.7]"}, .model = upsample);
ROW("upsample_trilinear3d", REAL, {"<1,2,2,3,2> [3,2,4] False"}, .model = upsample);
ROW("upsample_trilinear3d.vec", REAL, {"<1,1,2,3,2> None True [1.5,0.7,2.0]"}, .model = upsample);

/* Every filter keeps an image flat. The rounding of uint8 has a test of its own. */
#define FLAT(rest) ("<1,1,2,3>{7} [3,2] False" rest " -> <1,1,3,2>{7}")

ROW("upsample_bilinear2d", PIXELS, {FLAT(""), "real: <2,2,3,4> [5,3] False", "real: <1,2,3,2> [4,5] False 1.5 2.6"},
    .model = upsample);
ROW("upsample_bilinear2d.vec", PIXELS, {FLAT(" None"), "real: <1,2,3,4> None True [1.7,0.6]"}, .model = upsample);
ROW("upsample_bicubic2d", PIXELS, {FLAT(""), "real: <1,2,3,5> [7,3] False", "real: <1,1,2,3> [3,3] True"},
    .model = upsample);
ROW("upsample_bicubic2d.vec", PIXELS, {FLAT(" None"), "real: <1,2,3,3> None False [1.3,1.7]"}, .model = upsample);
ROW("_upsample_bilinear2d_aa", PIXELS, {FLAT(""), "real: <1,2,7,3> [2,5] False"}, .model = upsample);
ROW("_upsample_bilinear2d_aa.vec", PIXELS, {FLAT(" None"), "real: <1,1,5,6> None True [0.6,0.4]"}, .model = upsample);
ROW("_upsample_bicubic2d_aa", PIXELS, {FLAT(""), "real: <1,2,3,9> [5,2] False"}, .model = upsample);
ROW("_upsample_bicubic2d_aa.vec", PIXELS, {FLAT(" None"), "real: <1,1,5,6> None False [0.6,0.4]"}, .model = upsample);

ROW("interpolate", PIXELS,
    {"<1,1,2>{1,2} [5] -> <1,1,5>{1,1,1,2,2}", "<1,1,3>{1,2,3} [2] None 'nearest-exact' -> <1,1,2>{1,3}",
     "real: <1,1,2>{0,3} [4] None 'linear' True -> <1,1,4>{0,1,2,3}",
     "<1,1,1,2>{0,4} None [2.0] 'bilinear' -> <1,1,2,4>{0,1,3,4}",
     "<1,1,3>{1,2,3} None [1.3] 'nearest' False True -> <1,1,3>{1,2,3}",
     "<1,1,1,4>{0,7,0,14} [1,2] None 'bilinear' False False True -> <1,1,1,2>{3,7}",
     "real: <1,1,4>{1,3,5,9} [2] None 'area' -> <1,1,2>{2,7}", "real: <1,2,2,3> [3] None 'bicubic'",
     "real: <1,1,2,2,2> [3] None 'trilinear'",
     "<2,3> [2] ! SHAPE interpolate: expected an input of 3, 4 or 5 dimensions",
     "<1,2,3> [2] None 'bilinear' ! SHAPE expected an input of [N, C, H, W]",
     "<1,2,3> [2] None 'nearest' True ! ARGUMENT cannot align corners",
     "<1,2,3> [2] None 'linear' False False True ! ARGUMENT can antialias"});

/* ---- Grids ---- */

/* Mirrors at the edges until the position is inside. */
static double padded(const struct model *model, double position, int64_t size) {
    int64_t padding = model_int(model, 3, 0);
    double last = (double)(size - 1), low = model_int(model, 4, false) ? 0 : -0.5, high = last - low;
    while (padding == TN_GRID_PAD_REFLECTION && size > 1 && (position < low || position > high))
        position = 2 * (position < low ? low : high) - position;
    return padding == TN_GRID_PAD_ZEROS ? position : fmin(fmax(position, 0), last);
}

/* How much of one pixel along an axis a coordinate reads. */
static double grid_share(const struct model *model, double coordinate, int64_t pixel, int64_t size) {
    double position = model_int(model, 4, false) ? (coordinate + 1) / 2 * (double)(size - 1)
                                                 : ((coordinate + 1) * (double)size - 1) / 2;
    if (model_int(model, 2, 0) == TN_GRID_NEAREST)
        return nearbyint(padded(model, position, size)) == (double)pixel;
    if (model_int(model, 2, 0) == TN_GRID_BILINEAR)
        return tent(padded(model, position, size) - (double)pixel);
    double sum = 0;
    for (int i = -1; i <= 2; i++)
        sum += padded(model, floor(position) + i, size) == (double)pixel
                   ? keys_cubic(floor(position) + i - position, -0.75)
                   : 0;
    return sum;
}

static void visit_grid(const struct model *model, struct array image, struct array values, bool splats) {
    struct array grid = model_array(model, 1);
    int64_t rank = image.shape.count - 2, channels = image.shape.at[1], planes = image.shape.at[0] * channels;
    for (int64_t i = 0; i < values.count; i++) {
        int64_t points = values.count / planes, pixels = image.count / planes, plane = i / points;
        const number *point = grid.at + (plane / channels * points + i % points) * rank;
        for (int64_t j = plane * pixels; j < (plane + 1) * pixels; j++) {
            tn_dims at = coordinates_of(image.shape, j);
            double weight = 1;
            for (int64_t d = 2; d < at.count; d++)
                weight *= grid_share(model, creal(point[at.count - 1 - d]), at.at[d], image.shape.at[d]);
            *(splats ? &image.at[j] : &values.at[i]) += weight * (splats ? values.at[i] : image.at[j]);
        }
    }
}

static void grid_sample(const struct model *model) {
    struct array image = model_array(model, 0);
    tn_dims shape = image.shape;
    for (int64_t d = 2; d < shape.count; d++)
        shape.at[d] = tn_size(model->args[1].as.tensor, d - 1);
    visit_grid(model, image, model_result(model, shape), false);
}

static void grid_splat(const struct model *model) {
    visit_grid(model, model_result(model, *model->args[6].as.dims), model_array(model, 0), true);
}

ROW("_grid_sample", WIDE_REAL,
    {"<2,2,3,4> <2,2,3,2> 0 0 False [0,0]", "<1,2,3,4> <1,3,4,2> 0 1 True [0,0]", "<1,1,3,4> <1,3,4,2> 0 2 False [0,0]",
     "<1,2,3,4> <1,3,4,2> 1 2 True [0,0]", "<1,2,3,4> <1,3,4,2> 2 0 True [0,0]", "<1,1,3,4> <1,3,4,2> 2 1 False [0,0]",
     "<1,1,1,4> <1,3,4,2> 2 2 True [0,0]", "<1,1,2,2>{1,2,3,7} <1,1,1,2>{0,0} 0 0 True [1,1] -> <1,1,1,1>{0.75}",
     "<1,1,2,2> <1,1,1,2> 0 0 True [2,0] ! ARGUMENT the filter has no derivative of orders [2, 0]"},
    .model = grid_sample);
ROW("_grid_splat", WIDE_REAL,
    {"<2,2,2,3> <2,2,3,2> 0 0 False [0,0] [2,2,3,4]", "<1,2,2,3> <1,2,3,2> 2 2 False [0,0] [1,2,3,2]",
     "<1,1,0,2> <1,0,2,2> 0 0 False [0,0] [1,1,2,2]",
     "<1,1,2,2> <1,2,3,2> 0 0 False [0,0] [1,1,2,2] ! SHAPE expected values of shape [1, 1, 2, 3]"},
    .model = grid_splat);
ROW("grid_sampler", REAL,
    {"<2,2,3,4> <2,2,3,2> 0 2 True", "<1,2,2,3,2> <1,2,2,2,3> 0 1 False", "<0,2,3,4> <0,2,3,2> 0 0 False",
     "<1,1,3,4> <2,2,3,2> 0 0 False ! SHAPE grid_sampler: expected [N, C, H, W] with a grid of [N, H', W', 2]",
     "<1,1,0,4> <1,2,3,2> 0 0 False ! SHAPE cannot sample an empty image",
     "<1,1,3,4> <1,2,3,2> 3 0 False ! ARGUMENT 3 is not a tn_grid_mode",
     "<1,1,3,4> <1,2,3,2> 0 -1 False ! ARGUMENT -1 is not a tn_grid_padding",
     "<1,1,2,2,2> <1,1,1,1,3> 2 0 False ! ARGUMENT the bicubic mode does not take volumes",
     "<1,1,3,4> int64<1,2,3,2> 0 0 False ! DTYPE one dtype"},
    .model = grid_sample);
ROW("grid_sampler_2d", REAL,
    {"<1,2,3,4> <1,3,3,2> 2 2 False", "<1,1,2,2,2> <1,1,1,1,3> 0 0 False ! SHAPE expected an input of 4 dimensions"},
    .model = grid_sample);
ROW("grid_sampler_3d", REAL, {"<1,2,2,3,2> <1,2,3,3,3> 0 0 True", "<1,1,2,3,2> <1,2,2,2,3> 1 1 False"},
    .model = grid_sample);

static void affine_grid(const struct model *model) {
    struct array theta = model_array(model, 0);
    tn_dims shape = *model->args[1].as.dims;
    int64_t rank = shape.count - 2;
    for (int64_t d = 1; d < shape.count; d++)
        shape.at[d] = d <= rank ? shape.at[d + 1] : rank;
    struct array grid = model_result(model, shape);
    for (int64_t i = 0; i < grid.count; i++) {
        tn_dims at = coordinates_of(shape, i);
        const number *row = element_at(theta, TN_DIMS(at.at[0], at.at[rank + 1], 0));
        grid.at[i] = row[rank];
        for (int64_t axis = 0; axis < rank; axis++) {
            double place = (double)at.at[rank - axis], size = (double)shape.at[rank - axis];
            grid.at[i] +=
                row[axis] *
                (2 * (model_int(model, 2, false) && size > 1 ? place / (size - 1) : (place + 0.5) / size) - 1);
        }
    }
}

ROW("affine_grid_generator", REAL,
    {"<2,2,3> [2,1,3,4] False", "<1,2,3> [1,5,1,3] True", "<2,3,4> [2,1,2,3,2] True",
     "<1,2,3> [1,1,0,2] True ! SHAPE `size` must be a positive [N, C, H, W]",
     "<1,2,3> [2,1,2,2] True ! SHAPE expected `theta` of shape [2, 2, 3], but got [1, 2, 3]"},
    .model = affine_grid);

/* ---- Shuffles ---- */

ROW("pixel_shuffle", ALL,
    {"<1,8,1,2>{..} 2 -> <1,2,2,4>{0,2,1,3,4,6,5,7,8,10,9,11,12,14,13,15}", "<9,2,1> 3 -> <1,6,3>",
     "<2,1,4,1,2> 2 -> <2,1,1,2,4>", "<0,2,2> 2 -> <0,4,4>",
     "<6,2,2> 2 ! SHAPE pixel_shuffle: a factor of 2 does not fit the channels of [6, 2, 2]",
     "<4,2> 2 ! SHAPE expected at least 3 dimensions", "<4,2,2> 0 ! ARGUMENT the factor must be positive"});
ROW("pixel_unshuffle", ALL,
    {"<1,2,2,4>{..} 2 -> <1,8,1,2>{0,2,1,3,4,6,5,7,8,10,9,11,12,14,13,15}", "<2,3,6> 3 -> <18,1,2>",
     "<1,4,3> 2 ! SHAPE does not fit the height and width of [1, 4, 3]"});
ROW("channel_shuffle", ALL,
    {"<1,6,1,2>{..} 2 -> <1,6,1,2>{0,1,6,7,2,3,8,9,4,5,10,11}", "<2,6,2> 3 -> <2,6,2>", "<2,0,3> 2 -> <2,0,3>",
     "<1,5,2> 2 ! SHAPE cannot divide the channels of [1, 5, 2] into 2 groups"});
