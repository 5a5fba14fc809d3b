/* Rows for the norms. */
#include "ops/table/model.h"

#include <float.h>

/* ---- The model that they share ---- */

struct norm {
    struct array x, weight, bias, given_mean, given_variance;
    int64_t trailing, groups; /* as _standardize has them */
    bool uncentered;
    double eps;
};

struct normalized {
    struct array output, mean, rstd, variance;
    double count;
};

static struct array zeros(tn_dims shape) {
    return array_of(tn_zeros(shape, TN_FLOAT64, tn_cpu()));
}

static int64_t channel_count(const struct norm *norm) {
    int64_t count = norm->trailing > 0 ? 1 : norm->x.shape.at[1];
    for (int64_t back = 1; back <= norm->trailing; back++)
        count *= norm->x.shape.at[norm->x.shape.count - back];
    return count;
}

static int64_t channel_of(const struct norm *norm, int64_t i) {
    return norm->trailing > 0 ? i % channel_count(norm) : coordinates_of(norm->x.shape, i).at[1];
}

static int64_t statistic_of(const struct norm *norm, int64_t i) {
    if (norm->trailing > 0)
        return i / channel_count(norm);
    tn_dims at = coordinates_of(norm->x.shape, i);
    return norm->groups == 0 ? at.at[1] : at.at[0] * norm->groups + at.at[1] * norm->groups / channel_count(norm);
}

static tn_dims statistic_shape(const struct norm *norm) {
    int64_t samples = norm->trailing > 0 ? 1 : norm->x.shape.at[0];
    for (int64_t d = 0; norm->trailing > 0 && d < norm->x.shape.count - norm->trailing; d++)
        samples *= norm->x.shape.at[d];
    return norm->groups == 0 ? TN_DIMS(channel_count(norm)) : TN_DIMS(samples, norm->groups);
}

static number parameter(const struct norm *norm, struct array values, int64_t i, number otherwise) {
    return values.at ? values.at[channel_of(norm, i)] : otherwise;
}

static struct normalized normalize(const struct norm *norm) {
    tn_dims shape = statistic_shape(norm);
    struct normalized n = {zeros(norm->x.shape), zeros(shape), zeros(shape), zeros(shape), 0};
    n.count = (double)norm->x.count / (double)n.mean.count;
    for (int64_t i = 0; i < norm->x.count && !norm->uncentered; i++)
        n.mean.at[statistic_of(norm, i)] += norm->x.at[i] / n.count;
    for (int64_t i = 0; i < norm->x.count; i++) {
        number deviation = norm->x.at[i] - n.mean.at[statistic_of(norm, i)];
        n.variance.at[statistic_of(norm, i)] += deviation * deviation / n.count;
    }
    if (norm->given_mean.at) {
        n.mean = norm->given_mean;
        n.variance = norm->given_variance;
    }
    for (int64_t s = 0; s < n.rstd.count; s++)
        n.rstd.at[s] = n.count > 0 ? 1 / sqrt(n.variance.at[s] + norm->eps) : NAN;
    for (int64_t i = 0; i < norm->x.count; i++) {
        number z = (norm->x.at[i] - n.mean.at[statistic_of(norm, i)]) * n.rstd.at[statistic_of(norm, i)];
        n.output.at[i] = z * parameter(norm, norm->weight, i, 1) + parameter(norm, norm->bias, i, 0);
    }
    return n;
}

static void give_as(const struct model *model, struct array values, tn_dims shape) {
    struct array result = model_result(model, shape);
    for (int64_t i = 0; i < result.count; i++)
        result.at[i] = values.at[i];
}

static void give(const struct model *model, struct array values) {
    give_as(model, values, values.shape);
}

static int result_count(const struct model *model) {
    return tn_op_result_count(tn_op_find(model->row->test.name));
}

static void give_results(const struct model *model, struct normalized n, tn_dims shape) {
    give(model, n.output);
    if (result_count(model) == 1)
        return;
    give_as(model, n.mean, shape);
    give_as(model, n.rstd, shape);
}

/* With the weight in argument `weight`, and the bias after it. */
static struct norm norm_of(const struct model *model, int weight, int eps) {
    return (struct norm){model_array(model, 0), model_array(model, weight), model_array(model, weight + 1),
                         .eps = model_real(model, eps, 1e-5)};
}

/* ---- The primitives ---- */

static void standardize(const struct model *model) {
    struct norm norm = norm_of(model, 1, 8);
    norm.given_mean = model_array(model, 3);
    norm.given_variance = model_array(model, 4);
    norm.trailing = model_int(model, 5, 0);
    norm.groups = model_int(model, 6, 0);
    norm.uncentered = !model_int(model, 7, true);
    struct normalized n = normalize(&norm);
    give_results(model, n, n.mean.shape);
    give(model, n.variance);
}

static void standardize_backward(const struct model *model) {
    struct norm norm = {model_array(model, 0), model_array(model, 2), .trailing = model_int(model, 5, 0),
                        .groups = model_int(model, 6, 0)};
    struct array dy = model_array(model, 1), mean = model_array(model, 3), rstd = model_array(model, 4);
    struct array z = zeros(dy.shape), dx = zeros(dy.shape), mean_g = zeros(mean.shape), mean_gz = zeros(mean.shape);
    struct array dweight = zeros(TN_DIMS(channel_count(&norm))), dbias = zeros(dweight.shape);
    double share = model_int(model, 8, false) ? 0 : (double)mean.count / (double)dy.count;
    for (int64_t i = 0; i < dy.count; i++) {
        int64_t s = statistic_of(&norm, i);
        z.at[i] = (norm.x.at[i] - mean.at[s]) * rstd.at[s];
        dx.at[i] = dy.at[i] * parameter(&norm, norm.weight, i, 1);
        mean_g.at[s] += model_int(model, 7, true) ? dx.at[i] * share : 0;
        mean_gz.at[s] += dx.at[i] * z.at[i] * share;
        dweight.at[channel_of(&norm, i)] += dy.at[i] * z.at[i];
        dbias.at[channel_of(&norm, i)] += dy.at[i];
    }
    for (int64_t i = 0; i < dy.count; i++) {
        int64_t s = statistic_of(&norm, i);
        dx.at[i] = (dx.at[i] - mean_g.at[s] - z.at[i] * mean_gz.at[s]) * rstd.at[s];
    }
    give_as(model, dx, model_int(model, 9, true) ? dx.shape : TN_DIMS(0));
    give_as(model, dweight, model_int(model, 10, true) ? dweight.shape : TN_DIMS(0));
    give_as(model, dbias, model_int(model, 10, true) ? dbias.shape : TN_DIMS(0));
}

ROW("_standardize", REAL,
    {"<3,19> <19> <19> None None 1 1 True 0.1", "<2,8> <8> None None None 1 1 False 0.1",
     "<2,6,2,4> <6> <6> None None 0 2 True 0.1", "<2,8,3,1> <8> None None None 0 0 True 0.1",
     "<2,3,2,2> <3> <3> const <3> const +<3> 0 0 True 0.1",
     "<2,3> None None None None 3 1 True 0.1 ! SHAPE 1 groups and 3 trailing dimensions",
     "<2,3> None None None None 0 2 True 0.1 ! SHAPE 2 groups and 0 trailing dimensions",
     "<2,3> None None <3> None 0 0 True 0.1 ! ARGUMENT a mean and a variance are given together"},
    .results = {SAME, STATISTIC, STATISTIC, STATISTIC}, .model = standardize);
ROW("_standardize_backward", REAL,
    {"<3,19> <3,19> <19> <3,1> +<3,1> 1 1 True False True True",
     "<2,8> <2,8> None <2,1> +<2,1> 1 1 False False True False",
     "<2,4,2,2> <2,4,2,2> <4> <2,2> +<2,2> 0 2 True False True True",
     "<2,3,2,2> <2,3,2,2> <3> <3> +<3> 0 0 True True True False", "<5,3> <5,3> None <3> +<3> 0 0 True False False True",
     "<2,3> <2,3> None <2> <2> 0 0 True False True True ! SHAPE expected a statistic of shape [3], but got [2]"},
    .results = {SAME, STATISTIC, STATISTIC}, .model = standardize_backward);

/* ---- Norms of one sample ---- */

static void layer_norm(const struct model *model) {
    struct norm norm = norm_of(model, 2, 4);
    norm.trailing = model->args[1].as.dims->count;
    norm.groups = 1;
    tn_dims shape = norm.x.shape;
    for (int64_t d = shape.count - norm.trailing; d < shape.count; d++)
        shape.at[d] = 1;
    give_results(model, normalize(&norm), shape);
}

static void rms_norm(const struct model *model) {
    double epsilon = model->dtype == TN_FLOAT64 || model->dtype == TN_COMPLEX128 ? DBL_EPSILON : FLT_EPSILON;
    struct norm norm = {model_array(model, 0), model_array(model, 2), .trailing = model->args[1].as.dims->count,
                        .groups = 1,           .uncentered = true,    .eps = model_real(model, 3, epsilon)};
    give(model, normalize(&norm).output);
}

static void group_norm(const struct model *model) {
    bool native = result_count(model) > 1;
    struct norm norm = norm_of(model, native ? 1 : 2, native ? 7 : 4);
    norm.groups = model_int(model, native ? 6 : 1, 0);
    give_results(model, normalize(&norm), statistic_shape(&norm));
}

static void local_response_norm(const struct model *model) {
    struct array x = model_array(model, 0), y = model_result(model, x.shape);
    int64_t size = model_int(model, 1, 0);
    for (int64_t i = 0; i < x.count; i++) {
        tn_dims at = coordinates_of(x.shape, i);
        int64_t first = at.at[1] - size / 2;
        double sum = 0;
        for (at.at[1] = first; at.at[1] < first + size; at.at[1]++)
            sum += at.at[1] >= 0 && at.at[1] < x.shape.at[1] ? pow(creal(*element_at(x, at)), 2) : 0;
        double base = model_real(model, 4, 1) + model_real(model, 2, 1e-4) * sum / (double)size;
        y.at[i] = x.at[i] / pow(base, model_real(model, 3, 0.75));
    }
}

ROW("layer_norm", REAL,
    {"<2,3,5> [5]", "<2,2,3,4> [3,4] <3,4> <3,4> 0.5", "<7> [7] None <7>", "<0,3> [3] <3> <3>", "<2,0> [0] <0>",
     "<2,3> [2] ! SHAPE layer_norm: `normalized_shape` must be the last sizes of the input's [2, 3], but is [2]",
     "<2,3> [] ! SHAPE `normalized_shape` must be", "<2,3> [3] <2> ! SHAPE expected a weight of shape [3], but got [2]",
     "<2,3> [3] None <1,3> ! SHAPE layer_norm: expected a bias of shape [3]",
     "<2,3> [3] int64<3> ! DTYPE expected a weight in"},
    .model = layer_norm);
ROW("native_layer_norm", REAL,
    {"<2,3,4> [3,4] <3,4> <3,4> 0.1", "<2,0> [0] None None 0.1 -> <2,0> <2,1>{0} <2,1>{nan}"}, .flags = ONE_GRADIENT,
    .model = layer_norm);
ROW("rms_norm", INEXACT, {"+<2,5> [5]", "real: <2,2,3,4> [3,4] <3,4> 0.5", "+<3,2> [2] <2> 9", "<0,3> [3] <3>"},
    .model = rms_norm);
ROW("group_norm", REAL,
    {"<2,6,5> 3", "<2,4,3,2> 2 <4> <4> 0.5", "<1,4,2,2,2> 1 None <4>", "<3,6> 2 <6> None 0.5", "<0,4,3> 2 <4>",
     "<2,6,5> 4 ! SHAPE group_norm: cannot divide the channels of [2, 6, 5] into 4 groups",
     "<2,6,5> 0 ! SHAPE into 0 groups", "<6> 2 ! SHAPE group_norm: expected an input of [N, C, ...], but got [6]"},
    .model = group_norm);
ROW("native_group_norm", REAL,
    {"<2,4,3> <4> <4> 2 4 3 2 0.1", "<2,4,3> None None 2 4 4 2 0.1 ! SHAPE N, C and HxW are [2, 4, 4]"},
    .model = group_norm);
ROW("local_response_norm", REAL,
    {"<2,5,3> 3", "<1,4,2,2> 2 0.5 0.6 2", "<1,2,3> 5 1", "<2,0,3> 2",
     "<2,3> 2 ! SHAPE local_response_norm: expected an input of [N, C, L, ...]",
     "<2,3,2> 0 ! ARGUMENT `size` must be positive"},
    .model = local_response_norm);

/* ---- Norms with running statistics ---- */

struct form {
    bool has_running, training, per_sample, gives_running;
    int momentum; /* its position; `eps` follows */
};

static void give_moved(const struct model *model, int arg, struct array found, double factor, double momentum) {
    struct array running = model_array(model, arg);
    for (int64_t c = 0; c < running.count; c++)
        running.at[c] *= 1 - momentum;
    for (int64_t s = 0; s < found.count; s++)
        running.at[s % running.count] += momentum * factor * found.at[s] * (double)running.count / (double)found.count;
    give(model, running);
}

static void normalize_in_form(const struct model *model, struct form form) {
    struct norm norm = norm_of(model, 1, form.momentum + 1);
    norm.groups = form.training && form.per_sample ? norm.x.shape.at[1] : 0;
    if (!form.training) {
        norm.given_mean = model_array(model, 3);
        norm.given_variance = model_array(model, 4);
    }
    struct normalized n = normalize(&norm);
    give_results(model, n, form.training ? n.mean.shape : TN_DIMS(0));
    if (result_count(model) == 4)
        model_result(model, TN_DIMS(0));
    if (!form.has_running || !form.gives_running)
        return;
    double momentum = form.training && norm.x.count > 0 ? model_real(model, form.momentum, 0) : 0;
    give_moved(model, 3, n.mean, 1, momentum);
    give_moved(model, 4, n.variance, n.count / (n.count - 1), momentum);
}

static void with_mode_argument(const struct model *model, bool per_sample) {
    bool has_running = model->args[3].kind == TN_VALUE_TENSOR;
    normalize_in_form(model, (struct form){has_running, model_int(model, 5, true), per_sample, true, 6});
}

static void batch_norm(const struct model *model) {
    with_mode_argument(model, false);
}

static void instance_norm(const struct model *model) {
    with_mode_argument(model, true);
}

static void without_statistics(const struct model *model) {
    normalize_in_form(model, (struct form){.training = true, .momentum = 4});
}

static void without_update(const struct model *model) {
    normalize_in_form(model, (struct form){.has_running = true, .momentum = 5});
}

static void with_update(const struct model *model) {
    normalize_in_form(model,
                      (struct form){.has_running = true, .training = true, .gives_running = true, .momentum = 5});
}

#define TRACKED(rest) ("<2,3,2,2> <3> <3> const <3> const +<3> " rest)

ROW("batch_norm", REAL,
    {TRACKED("True 0.3 0.01"), TRACKED("False 0.3 0.01"), "<5,3> None None None None True 0.1 0.01",
     "<2,2,2,1,3> <2> None None None True 0.1 0.01", "<0,3> <3> <3> const <3> const +<3> True 0.1 0.01",
     "<0,2,3> None None None None True 0.1 0.01",
     "<1,3> None None None None True 0.1 0.01 ! SHAPE batch_norm: needs more than one value for each statistic",
     "<2,3> None None None None False 0.1 0.01 ! ARGUMENT batch_norm: needs running statistics",
     "<2,3> None None <3> None True 0.1 0.01 ! ARGUMENT must be given together",
     "<2,3> None None <3> <2> True 0.1 0.01 ! SHAPE expected a running variance of shape [3], but got [2]",
     "<2,3> None None None None True 0.1 0 ! ARGUMENT `eps` must be positive"},
    .flags = ONE_GRADIENT, .model = batch_norm);
ROW("native_batch_norm", REAL,
    {TRACKED("True 0.3 0.01"), "<2,3> None None const <3> const +<3> False 0.3 0.01",
     "<0,3> None None None None True 0.1 0.01 ! SHAPE cannot train on an empty input"},
    .flags = ONE_GRADIENT, .model = batch_norm);
ROW("_native_batch_norm_legit.no_stats", REAL, {"<4,3> <3> <3> True 0.3 0.01"}, .flags = ONE_GRADIENT,
    .model = without_statistics);
ROW("_native_batch_norm_legit_functional", REAL, {TRACKED("True 0.3 0.01")}, .flags = ONE_GRADIENT,
    .model = batch_norm);
ROW("_native_batch_norm_legit_no_training", REAL, {TRACKED("0.3 0.01")}, .model = without_update);
ROW("_batch_norm_no_update", REAL, {TRACKED("0.3 0.01 -> <2,3,2,2> <0> <0> uint8<0>")}, .model = without_update);
ROW("_batch_norm_with_update", REAL, {TRACKED("0.3 0.01 -> <2,3,2,2> <3> <3> uint8<0> <3> <3>")}, .flags = ONE_GRADIENT,
    .model = with_update);
ROW("instance_norm", REAL,
    {TRACKED("True 0.3 0.1"), TRACKED("False 0.3 0.01"), "<2,3,5> None None None None True 0.1 0.01",
     "<2,3,1> None None None None True 0.1 0.01 ! SHAPE instance_norm: needs more than one value"},
    .flags = ONE_GRADIENT, .model = instance_norm);
