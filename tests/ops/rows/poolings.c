/* Rows for pooling. */
#include "ops/rows/window.h"

/* The window whose size is argument `first`, with the stride after it. */
static struct window pool_of(const struct model *model, int first, int padding, int dilation) {
    int64_t size[3] = {0};
    for (int axis = 0; axis < axes_of(model); axis++)
        size[axis] = model_item(model, first, axis, 0);
    return window_of(model, axes_of(model), size, first + 1, padding, dilation);
}

/* The input's shape, with the sizes in argument 1. */
static tn_dims resized(const struct model *model, tn_dims shape) {
    for (int axis = 0; axis < shape.count - 2; axis++)
        shape.at[2 + axis] = model_item(model, 1, axis, 0);
    return shape;
}

/* An adaptive window, as a sliding one that stays in place. */
static struct window adapted(tn_dims input, tn_dims output, tn_dims at) {
    struct window window = {.axes = (int)input.count - 2, .taps = 1, .dilation = {1, 1, 1}};
    for (int i = 0; i < window.axes; i++) {
        double size = (double)input.at[2 + i], count = (double)output.at[2 + i], place = (double)at.at[2 + i];
        window.padding[i] = -(int64_t)floor(place * size / count);
        window.size[i] = (int64_t)ceil((place + 1) * size / count) + window.padding[i];
        window.taps *= window.size[i];
    }
    return window;
}

/* ---- Maxima. For these two, a NULL window means adaptive ones. ---- */

static void find_maxima(const struct model *model, const struct window *sliding, struct array input, tn_dims shape) {
    struct model unused = {.args = model->args, .results = tn_list_new()};
    struct array output = result_batch(model, axes_of(model), shape);
    struct array indices = result_batch(model->row->results[1] == INDEX ? model : &unused, axes_of(model), shape);
    for (int64_t i = 0; i < output.count; i++) {
        tn_dims at = coordinates_of(shape, i);
        struct window window = sliding ? *sliding : adapted(input.shape, shape, at);
        const number *plane = plane_of(input, at.at[0], at.at[1]);
        int64_t best = -1;
        for (int64_t tap = 0; tap < window.taps; tap++) {
            int64_t source = source_of(&window, input.shape, at, tap);
            if (source >= 0 && (best < 0 || isnan(creal(plane[source])) || creal(plane[source]) > creal(plane[best])))
                best = source;
        }
        output.at[i] = plane[best];
        indices.at[i] = (double)best;
    }
}

static void max_pool(const struct model *model) {
    struct array input = input_batch(model, axes_of(model));
    struct window window = pool_of(model, 1, 3, 4);
    find_maxima(model, &window, input, windows_shape(&window, input.shape, model_int(model, 5, false)));
}

static void adaptive_max_pool(const struct model *model) {
    struct array input = input_batch(model, axes_of(model));
    find_maxima(model, NULL, input, resized(model, input.shape));
}

static void max_primitive(const struct model *model) {
    struct window window = pool_of(model, 3, 5, 6);
    find_maxima(model, window.taps > 0 ? &window : NULL, model_array(model, 0), *model->args[1].as.dims);
}

#define PAIR .results = {SAME, INDEX}

ROW("max_pool1d", ORDERED,
    {"real: <2,2,5> 2", "<1,4> [2,2] ! ARGUMENT max_pool1d: the kernel's size must be one value"}, .model = max_pool);
ROW("max_pool2d", ORDERED,
    {"<2,3,4,4> 2", "real: <0,2,4,4> 2", "<1,4,4> 2 2 2 ! ARGUMENT max_pool2d: the padding [2, 2] is more than half",
     "<1,4,4> 5 ! SHAPE max_pool2d: a window of [5, 5]",
     "<1,0,4,4> 2 ! SHAPE max_pool2d: expected an input with channels",
     "<1,4,4> [2,2,2] ! ARGUMENT max_pool2d: `kernel_size` must hold 1 or 2 values",
     "<1,1,1> 2 1 1 2 ! SHAPE a window holds only padding"},
    .model = max_pool);
ROW("max_pool3d", ORDERED, {"real: <1,2,3,4> 2"}, .model = max_pool);
ROW("max_pool1d_with_indices", ORDERED, {"<2,8> 3 2 1 2 True"}, PAIR, .model = max_pool);
ROW("max_pool2d_with_indices", ORDERED,
    {"<3,5,4> [3,2] 1", "real: <1,2,7,6> [3,2] [2,3] 1 [1,2]", "real: <1,2,5,5> 2 2 1 1 True",
     "real: <1,2,6,5> 3 2 0 1 True"},
    PAIR, .model = max_pool);
ROW("max_pool3d_with_indices", ORDERED, {"<2,1,4,3,3> [2,2,3] [2,1,2] [1,0,1] [2,1,1] True"}, PAIR, .model = max_pool);

ROW("adaptive_max_pool1d", REAL,
    {"<2,7> 3", "<1,7> -1 ! SHAPE adaptive_max_pool1d: cannot pool an input of [1, 1, 7] to [1, 1, -1]",
     "<1,7> [1,2] ! ARGUMENT adaptive_max_pool1d: `output_size` must have a value for each axis"},
    PAIR, .model = adaptive_max_pool);
ROW("adaptive_max_pool2d", REAL, {"<2,2,5,2> 3", "<1,2,2> [0,2]"}, PAIR, .model = adaptive_max_pool);
ROW("adaptive_max_pool3d", REAL, {"<1,2,3,2,4> [2,1,3]"}, PAIR, .model = adaptive_max_pool);

ROW("fractional_max_pool2d", REAL,
    {"<1,2,6,6>{..} 1 3 <1,2,2>{0,0.25,0.25,0} -> <1,2,3,3>{0,2,5,18,20,23,30,32,35,36,39,41,48,51,53,66,69,71} "
     "<1,2,3,3>{0,2,5,18,20,23,30,32,35,0,3,5,12,15,17,30,33,35}",
     "<2,4,5> 2 [1,3] <2,2,2>{0.25,0.5,0.75}",
     "<1,4,4> 2 4 <1,1,2> ! SHAPE fractional_max_pool2d: a window of [2, 2] has only [3, 3] places",
     "<1,4,4> 2 2 <1,2,2> ! SHAPE fractional_max_pool2d: expected random samples of shape [1, 1, 2]"},
    PAIR);
ROW("fractional_max_pool3d", REAL,
    {"<1,6,2,6>{..} [1,2,1] [3,1,3] <1,1,3>{0.25,0,0} -> <1,3,1,3>{6,8,11,42,44,47,66,68,71} "
     "<1,3,1,3>{6,8,11,42,44,47,66,68,71}",
     "<2,1,4,2,3> 2 [2,1,2] <2,1,3>{0.5,0.25}"},
    PAIR);

ROW("_max_pool", ORDERED,
    {"<2,19,2,5> [2,19,1,2] True [2,2] [2,2] [0,0] [1,1]", "real: <1,2,7,6> [1,2,4,6] True [3,2] [2,1] [1,1] [1,2]",
     "real: <1,2,3,3> [1,2,2,4] True [] [] [] []",
     "real: <1,3,2,2>{nan,1,nan,2,-inf,-inf,-inf,-inf,1,3,3,0} [1,3,1,1] False [2,2] [2,2] [0,0] [1,1]",
     "real: <1,3,2,2>{nan,1,nan,2,-inf,-inf,-inf,-inf,1,3,3,0} [1,3,1,1] True [2,2] [2,2] [0,0] [1,1]",
     "<1,1,1,2>{1,4} [1,1,1,2] False [1,1] [1,1] [0,0] [1,1] int64<1,1,3>{7,9,-5} -> <1,1,1,2>{4,1} <1,1,1,2>{1,0}",
     "<1,1,4,4> [1,1,2,2] False [2,2] [2,2] [0,0] [1,1] int64<1,1,4> ! ARGUMENT `starts` takes the place of a stride",
     "<1,1,4,4> [1,1,3,2] False [2,2] [2,2] [0,0] [1,1] ! SHAPE an output of shape [1, 1, 3, 2] does not fit"},
    PAIR, .model = max_primitive);
ROW("_max_pool_backward", REAL,
    {"<1,2,1,2>{1,2,3,4} [1,2,2,3] False [2,2] [1,1] [0,0] [1,1] int64<1,2,1,2>{1,1,3,5} -> "
     "<1,2,2,3>{0,3,0,0,0,0,0,0,0,3,0,4}",
     "<1,2,1,2>{1,2,3,4} [1,2,2,3] True [2,2] [1,1] [0,0] [1,1] int64<1,2,1,2>{1,1,3,5} -> "
     "<1,2,2,3>{0,3,0,0,0,0,0,0,0,3,0,4}",
     "<2,19,1,2> [2,19,2,4] True [2,2] [2,2] [0,0] [1,1] int64<2,19,1,2>{0,2,5,7,4,3}"});

/* ---- Unpooling ---- */

static void unpool(const struct model *model) {
    struct array input = input_batch(model, axes_of(model)), indices = model_array(model, 1);
    tn_dims shape = input.shape;
    for (int axis = 0; axis < axes_of(model); axis++)
        shape.at[2 + axis] = model_item(model, 2, axis, 0);
    struct array output = result_batch(model, axes_of(model), shape);
    for (int64_t i = 0; i < input.count; i++) {
        tn_dims at = coordinates_of(input.shape, i);
        plane_of(output, at.at[0], at.at[1])[(int64_t)creal(indices.at[i])] = input.at[i];
    }
}

ROW("max_unpool1d", ORDERED,
    {"<2,2> int64<2,2>{1,2,4,0} 5", "<1,2> int64<1,2>{0,4} 4 ! INDEX max_unpool1d: index 4",
     "<1,2> int32<1,2>{0,1} 4 ! DTYPE max_unpool1d: expected int64 indices",
     "<1,2> int64<1,3> 4 ! SHAPE max_unpool1d: expected indices of shape [1, 2]",
     "<1,2> int64<1,2> -4 ! ARGUMENT max_unpool1d: `output_size` must have a size for each axis"},
    .model = unpool);
ROW("max_unpool2d", ORDERED, {"real: <2,3,1,2> int64<2,3,1,2>{0,7,3,5,2} [2,4]", "real: <0,1,1,1> int64<0,1,1,1> 2"},
    .model = unpool);
ROW("max_unpool3d", ORDERED, {"real: <2,1,1,2> int64<2,1,1,2>{1,11,4} [2,2,3] 2 0"}, .model = unpool);

/* ---- Averages ---- */

struct averaging {
    const struct window *sliding;
    bool counts_padding;
    int64_t divisor; /* or 0 */
    double power;
};

static double divisor_of(struct averaging how, struct window window, tn_dims input, tn_dims at) {
    for (int axis = 0; axis < window.axes && how.counts_padding && how.sliding; axis++) {
        input.at[2 + axis] += 2 * window.padding[axis];
        window.padding[axis] = 0;
    }
    int64_t count = 0;
    for (int64_t tap = 0; tap < window.taps; tap++)
        count += source_of(&window, input, at, tap) >= 0;
    return (double)(how.divisor ? how.divisor : count);
}

/* With a power of 0, it goes backward: from the output to the input. */
static void average(struct averaging how, struct array input, struct array output) {
    for (int64_t i = 0; i < output.count; i++) {
        tn_dims at = coordinates_of(output.shape, i);
        struct window window = how.sliding ? *how.sliding : adapted(input.shape, output.shape, at);
        number *plane = plane_of(input, at.at[0], at.at[1]);
        double divisor = divisor_of(how, window, input.shape, at), sum = 0;
        for (int64_t tap = 0; tap < window.taps; tap++) {
            int64_t source = source_of(&window, input.shape, at, tap);
            if (source >= 0 && how.power == 0)
                plane[source] += output.at[i] / divisor;
            else if (source >= 0)
                sum += pow(creal(plane[source]), how.power);
        }
        output.at[i] += sum / divisor;
    }
}

static void avg_pool(const struct model *model) {
    struct array input = input_batch(model, axes_of(model));
    struct window window = pool_of(model, 1, 3, -1);
    tn_dims shape = windows_shape(&window, input.shape, model_int(model, 4, false));
    average((struct averaging){&window, model_int(model, 5, true), model_int(model, 6, 0), 1}, input,
            result_batch(model, window.axes, shape));
}

static void adaptive_avg_pool(const struct model *model) {
    struct array input = input_batch(model, axes_of(model));
    average((struct averaging){.power = 1}, input, result_batch(model, axes_of(model), resized(model, input.shape)));
}

static void average_primitive(const struct model *model) {
    struct array given = model_array(model, 0), result = model_result(model, *model->args[1].as.dims);
    struct window window = pool_of(model, 3, 5, -1);
    bool forward = !strstr(model->row->test.name, "backward");
    struct averaging how = {window.taps > 0 ? &window : NULL, model_int(model, 6, true), model_int(model, 7, 0),
                            forward};
    average(how, forward ? given : result, forward ? result : given);
}

static void lp_pool(const struct model *model) {
    struct array input = input_batch(model, axes_of(model));
    struct window window = pool_of(model, 2, -1, -1);
    struct array output = result_batch(model, window.axes, windows_shape(&window, input.shape, model_int(model, 4, 0)));
    double p = model_real(model, 1, 0);
    average((struct averaging){&window, .power = p}, input, output);
    for (int64_t i = 0; i < output.count; i++)
        output.at[i] = pow(creal(output.at[i]) * (double)window.taps, 1 / p);
}

ROW("avg_pool1d", ORDERED,
    {"<2,7> 3 2 1", "real: <1,2,6> 3 2 1 True False",
     "<1,4> 2 2 2 ! ARGUMENT avg_pool1d: the padding [2] is more than"},
    .model = avg_pool);
ROW("avg_pool2d", ORDERED,
    {"real: <2,3,4,4> 2", "real: <1,2,4,5> [3,2] [2,1] 1 True", "real: <2,3,3> 3 1 1 False False",
     "real: <1,3,4> 2 [] 0 True True -3", "real: <0,2,2,2> 2", "<2,2,2,3> [2,3]",
     "<1,2,2> 2 2 0 False True 0 ! ARGUMENT avg_pool2d: `divisor_override` must not be 0"},
    .model = avg_pool);
ROW("avg_pool3d", ORDERED, {"<1,2,4,2,3> [3,1,2] [2,1,2] [1,0,1] True False", "real: <1,2,3,2> 2 1 0 False True 5"},
    .model = avg_pool);

ROW("adaptive_avg_pool1d", REAL, {"<2,7> 3", "<2,2,3> 1", "<1,0> 1 ! SHAPE adaptive_avg_pool1d: cannot pool an input"},
    .model = adaptive_avg_pool);
ROW("adaptive_avg_pool2d", REAL, {"<2,2,5,2> 3", "<2,3,2,3> 1", "<1,2,2> [2,0]", "<1,0,2,2> 3"},
    .model = adaptive_avg_pool);
ROW("adaptive_avg_pool3d", REAL, {"<1,2,3,2,4> [2,1,3]", "<2,2,1,2> 1"}, .model = adaptive_avg_pool);

ROW("lp_pool1d", BOOL | ORDERED,
    {"+<2,5> 1.5 2 2 True", "real: <1,4>{1,-3,2,0} inf 2 -> <1,2>{3,2}", "real: <1,4>{1,-3,-2,4} -inf 2 -> <1,2>{1,2}",
     "<1,4> 0 2 ! ARGUMENT lp_pool1d: `norm_type` must not be 0"},
    .results = {FLOATING}, .model = lp_pool);
ROW("lp_pool2d", BOOL | ORDERED, {"real: <1,2,3,4> 2 2 [1,2]"}, .results = {FLOATING}, .model = lp_pool);
ROW("lp_pool3d", BOOL | ORDERED, {"real: +<1,2,2,3> -1 [2,1,2]"}, .results = {FLOATING}, .model = lp_pool);

ROW("_avg_pool", REAL | 1 << TN_INT64,
    {"<1,19,3,3> [1,19,2,2] True [2,2] [2,2] [1,0] False None", "real: <1,2,3,2> [1,2,2,3] True [] [] [] True None",
     "<1,1,2,2> [1,1,1,1] False [2,2] [2,2] [0,0] True -1 ! ARGUMENT `divisor` must be positive",
     "<1,1,2,2> [1,2,1,1] False [] [] [] True None ! SHAPE an output of shape [1, 2, 1, 1] does not fit"},
    .model = average_primitive);
ROW("_avg_pool_backward", REAL,
    {"<1,19,2,2> [1,19,3,3] True [2,2] [2,2] [1,0] False None",
     "<1,1,2,1,2> [1,1,5,2,4] False [1,1,1] [3,2,2] [0,0,0] True 2"},
    .model = average_primitive);
