/* The upsample ops, under ATen's names, and interpolate, which chooses among their filters. */
#include "core/options.h"
#include "ops/resample/resize.h"

#include <string.h>

/* ---- ATen's ops. Each has its rank in its name, and a form that takes lists, whose name ends with ".vec". ---- */

static void upsample(tn_op_call *call, enum filter filter) {
    const char *name = tn_op_name(tn_call_op(call));
    int rank = *strpbrk(name, "123") - '0', scales = filter > NEAREST_EXACT ? 3 : 2;
    struct resizing resizing = {
        filter, filter > NEAREST_EXACT && tn_arg_int(call, 2), tn_arg_dims(call, 1), {rank, {0}}};
    if (!check_spatial_rank(call, rank))
        return;
    if (strstr(name, ".vec")) {
        read_size_or_scales(call, scales, false, &resizing);
    } else {
        if (resizing.size.count == 0)
            tn_call_fail(call, TN_ERROR_ARGUMENT, "`output_size` is empty");
        else if (resizing.size.count != rank)
            tn_call_fail(call, TN_ERROR_ARGUMENT, "`output_size` must hold one value, but is %s",
                         tn_dims_text(resizing.size).text);
        for (int d = 0; d < rank; d++)
            resizing.scales.at[d] = tn_arg_float(call, scales + d);
    }
    if (!tn_error())
        resize(call, &resizing);
}

static void nearest_compose(tn_op_call *call) {
    upsample(call, NEAREST);
}

static void nearest_exact_compose(tn_op_call *call) {
    upsample(call, NEAREST_EXACT);
}

static void linear_compose(tn_op_call *call) {
    upsample(call, LINEAR);
}

static void cubic_compose(tn_op_call *call) {
    upsample(call, CUBIC);
}

static void antialiased_linear_compose(tn_op_call *call) {
    upsample(call, ANTIALIASED_LINEAR);
}

static void antialiased_cubic_compose(tn_op_call *call) {
    upsample(call, ANTIALIASED_CUBIC);
}

#define SCALES_1 "float? scales=None"
#define SCALES_2 "float? scales_h=None, float? scales_w=None"
#define SCALES_3 "float? scales_d=None, " SCALES_2
#define ALIGNING "bool align_corners, "
#define SIZED(name, rank, aligning)                                                                                    \
    SCHEMA(name "(Tensor self, int[" #rank "] output_size, " aligning SCALES_##rank ") -> Tensor"),                    \
        AUTOCAST(KEEP, FLOAT32)
#define LISTED(name, aligning)                                                                                         \
    SCHEMA(name "(Tensor input, int[]? output_size, " aligning "float[]? scale_factors) -> Tensor"),                   \
        AUTOCAST(KEEP, FLOAT32)

const tn_op upsample_nearest1d_op = {SIZED("upsample_nearest1d", 1, ""), .compose = nearest_compose};
const tn_op upsample_nearest1d_vec_op = {LISTED("upsample_nearest1d.vec", ""), .compose = nearest_compose};
const tn_op upsample_nearest2d_op = {SIZED("upsample_nearest2d", 2, ""), .compose = nearest_compose};
const tn_op upsample_nearest2d_vec_op = {LISTED("upsample_nearest2d.vec", ""), .compose = nearest_compose};
const tn_op upsample_nearest3d_op = {SIZED("upsample_nearest3d", 3, ""), .compose = nearest_compose};
const tn_op upsample_nearest3d_vec_op = {LISTED("upsample_nearest3d.vec", ""), .compose = nearest_compose};
const tn_op upsample_nearest_exact1d_op = {SIZED("_upsample_nearest_exact1d", 1, ""), .compose = nearest_exact_compose};
const tn_op upsample_nearest_exact1d_vec_op = {LISTED("_upsample_nearest_exact1d.vec", ""),
                                               .compose = nearest_exact_compose};
const tn_op upsample_nearest_exact2d_op = {SIZED("_upsample_nearest_exact2d", 2, ""), .compose = nearest_exact_compose};
const tn_op upsample_nearest_exact2d_vec_op = {LISTED("_upsample_nearest_exact2d.vec", ""),
                                               .compose = nearest_exact_compose};
const tn_op upsample_nearest_exact3d_op = {SIZED("_upsample_nearest_exact3d", 3, ""), .compose = nearest_exact_compose};
const tn_op upsample_nearest_exact3d_vec_op = {LISTED("_upsample_nearest_exact3d.vec", ""),
                                               .compose = nearest_exact_compose};
const tn_op upsample_linear1d_op = {SIZED("upsample_linear1d", 1, ALIGNING), .compose = linear_compose};
const tn_op upsample_linear1d_vec_op = {LISTED("upsample_linear1d.vec", ALIGNING), .compose = linear_compose};
const tn_op upsample_bilinear2d_op = {SIZED("upsample_bilinear2d", 2, ALIGNING), .compose = linear_compose};
const tn_op upsample_bilinear2d_vec_op = {LISTED("upsample_bilinear2d.vec", ALIGNING), .compose = linear_compose};
const tn_op upsample_trilinear3d_op = {SIZED("upsample_trilinear3d", 3, ALIGNING), .compose = linear_compose};
const tn_op upsample_trilinear3d_vec_op = {LISTED("upsample_trilinear3d.vec", ALIGNING), .compose = linear_compose};
const tn_op upsample_bicubic2d_op = {SIZED("upsample_bicubic2d", 2, ALIGNING), .compose = cubic_compose};
const tn_op upsample_bicubic2d_vec_op = {LISTED("upsample_bicubic2d.vec", ALIGNING), .compose = cubic_compose};
const tn_op upsample_bilinear2d_aa_op = {SIZED("_upsample_bilinear2d_aa", 2, ALIGNING),
                                         .compose = antialiased_linear_compose};
const tn_op upsample_bilinear2d_aa_vec_op = {LISTED("_upsample_bilinear2d_aa.vec", ALIGNING),
                                             .compose = antialiased_linear_compose};
const tn_op upsample_bicubic2d_aa_op = {SIZED("_upsample_bicubic2d_aa", 2, ALIGNING),
                                        .compose = antialiased_cubic_compose};
const tn_op upsample_bicubic2d_aa_vec_op = {LISTED("_upsample_bicubic2d_aa.vec", ALIGNING),
                                            .compose = antialiased_cubic_compose};

/* ---- interpolate ---- */

enum { SCALE_FACTOR = 2, MODE, ALIGN_CORNERS, RECOMPUTE_SCALE_FACTOR, ANTIALIAS };

static const char *const mode_names[] = {"nearest", "nearest-exact", "linear", "bilinear",
                                         "bicubic", "trilinear",     "area",   NULL};

/* By tn_interpolate_mode. A rank of 0 stands for any; such a mode does not blend its inputs by their distance. */
static const struct {
    int rank;
    enum filter filter;
} modes[] = {{0, NEAREST}, {0, NEAREST_EXACT}, {1, LINEAR}, {2, LINEAR}, {2, CUBIC}, {3, LINEAR}, {0, NEAREST}};

static bool check_mode(const tn_op_call *call, int mode) {
    int rank = tn_arg_array(call, 0)->ndim - 2;
    if (rank < 1 || rank > 3)
        tn_call_fail(call, TN_ERROR_SHAPE, "expected an input of 3, 4 or 5 dimensions, but got %s",
                     array_shape_text(tn_arg_array(call, 0)).text);
    else if (modes[mode].rank == 0 && tn_arg_int(call, ALIGN_CORNERS))
        tn_call_fail(call, TN_ERROR_ARGUMENT, "the mode \"%s\" cannot align corners", mode_names[mode]);
    else if (modes[mode].rank != 2 && tn_arg_int(call, ANTIALIAS))
        tn_call_fail(call, TN_ERROR_ARGUMENT, "only \"bilinear\" and \"bicubic\" can antialias, and not \"%s\"",
                     mode_names[mode]);
    return !tn_error() && check_spatial_rank(call, modes[mode].rank > 0 ? modes[mode].rank : rank);
}

static void interpolate_compose(tn_op_call *call) {
    static const tn_op *const poolings[] = {&adaptive_avg_pool1d_op, &adaptive_avg_pool2d_op, &adaptive_avg_pool3d_op};
    int mode = arg_choice(call, MODE, mode_names);
    struct resizing resizing = {.align_corners = tn_arg_int(call, ALIGN_CORNERS)};
    if (mode < 0 || !check_mode(call, mode) || !read_size_or_scales(call, SCALE_FACTOR, true, &resizing))
        return;
    if (mode == TN_INTERPOLATE_AREA) {
        FORWARD(call, *poolings[resizing.size.count - 1], tn_arg_value(call, 0), DIMS(&resizing.size));
        return;
    }
    resizing.filter = modes[mode].filter;
    if (tn_arg_int(call, ANTIALIAS))
        resizing.filter = resizing.filter == CUBIC ? ANTIALIASED_CUBIC : ANTIALIASED_LINEAR;
    if (tn_arg_int(call, RECOMPUTE_SCALE_FACTOR))
        resizing.scales = (tn_floats){resizing.size.count, {0}};
    resize(call, &resizing);
}

const tn_op interpolate_op = {
    SCHEMA("interpolate(Tensor input, int[]? size=None, float[]? scale_factor=None, str mode='nearest', "
           "bool align_corners=False, bool recompute_scale_factor=False, bool antialias=False) -> Tensor"),
    .compose = interpolate_compose,
    AUTOCAST(KEEP, FLOAT32),
};

static const tn_interpolate_options defaults = {.size = sizeof defaults};

void tn_interpolate_options_init(tn_interpolate_options *options, size_t size) {
    options_write(options, size, &defaults, sizeof defaults);
}

tn_tensor *tn_interpolate(tn_tensor *input, tn_dims size, tn_interpolate_mode mode) {
    tn_interpolate_options options = defaults;
    options.output_size = size;
    return tn_interpolate_with(input, mode, &options);
}

tn_tensor *tn_interpolate_with(tn_tensor *input, tn_interpolate_mode mode, const tn_interpolate_options *given) {
    tn_interpolate_options options = defaults;
    options_read(&options, sizeof options, given, "interpolate");
    return CALL(interpolate_op, TENSOR(input), DIMS(&options.output_size), FLOATS(&options.scale_factor),
                choice_value(&interpolate_op, "tn_interpolate_mode", (int)mode, mode_names),
                BOOL(options.align_corners), BOOL(options.recompute_scale_factor), BOOL(options.antialias));
}
