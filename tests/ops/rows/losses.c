/* Rows for softmax, cross-entropy and the likelihood of classes. */
#include "ops/rows/losses.h"

/* ---- Softmax ---- */

/* An array that has the shape of `like`, but 1 along `dim`. */
static struct array one_for_each_line(struct array like, int64_t dim) {
    if (like.shape.count > 0)
        like.shape.at[(dim + like.shape.count) % like.shape.count] = 1;
    return array_of(tn_zeros(like.shape, TN_FLOAT64, tn_cpu()));
}

static number *line_of(struct array lines, struct array array, int64_t index) {
    return element_at(lines, coordinates_of(array.shape, index));
}

static void normalise(struct array x, int64_t dim, struct array logs) {
    struct array sums = one_for_each_line(x, dim);
    for (int64_t i = 0; i < x.count; i++)
        *line_of(sums, x, i) += exp(creal(x.at[i]));
    for (int64_t i = 0; i < x.count; i++)
        logs.at[i] = creal(x.at[i]) - log(creal(*line_of(sums, x, i)));
}

static void log_softmax(const struct model *model) {
    struct array x = model_array(model, 0);
    normalise(x, model_int(model, 1, 0), model_result(model, x.shape));
}

static void softmax(const struct model *model) {
    struct array x = model_array(model, 0), y = model_result(model, x.shape);
    normalise(x, model_int(model, 1, 0), y);
    for (int64_t i = 0; i < y.count; i++)
        y.at[i] = exp(creal(y.at[i]));
}

static void pull_back(const struct model *model, bool logarithm) {
    struct array grad = model_array(model, 0), y = model_array(model, 1), result = model_result(model, y.shape);
    struct array sums = one_for_each_line(y, model_int(model, 2, 0));
    for (int64_t i = 0; i < y.count; i++)
        *line_of(sums, y, i) += logarithm ? grad.at[i] : grad.at[i] * y.at[i];
    for (int64_t i = 0; i < y.count; i++) {
        number sum = *line_of(sums, y, i);
        result.at[i] = logarithm ? grad.at[i] - exp(y.at[i]) * sum : y.at[i] * (grad.at[i] - sum);
    }
}

static void softmax_backward(const struct model *model) {
    pull_back(model, false);
}

static void log_softmax_backward(const struct model *model) {
    pull_back(model, true);
}

#define SOFTMAX_SAMPLES(rest)                                                                                          \
    "<2,3> 1" rest, "<3,67> -1" rest, "<5,19> 0" rest, "<2,3,4> 1" rest, "<2,300> 1" rest, "<> 0" rest,                \
        "<3,0> 1" rest, "<0,3> 1" rest, "<3,2>{-inf,1,nan,1,-inf,-inf} 1" rest, "<2,3> 2" rest " ! INDEX out of range"
#define BACKWARD_SAMPLES                                                                                               \
    "<2,3> <2,3> 1 dtype", "<3,67> <3,67> -1 dtype", "<2,3,19> <2,3,19> 1 dtype", "<> <> 0 dtype", "<3,0> <3,0> 1 dtype"

ROW("softmax.int", REAL, {SOFTMAX_SAMPLES(""), "<2,3> 1 float64 -> float64<2,3>"}, .model = softmax);
ROW("log_softmax.int", REAL, {SOFTMAX_SAMPLES(""), "<2,3> 1 float64 -> float64<2,3>"}, .model = log_softmax);
ROW("_softmax", REAL, {SOFTMAX_SAMPLES(" False")}, .model = softmax);
ROW("_log_softmax", REAL, {SOFTMAX_SAMPLES(" False")}, .model = log_softmax);
ROW("_softmax_backward_data", REAL, {BACKWARD_SAMPLES}, .model = softmax_backward);
ROW("_log_softmax_backward_data", REAL, {BACKWARD_SAMPLES}, .model = log_softmax_backward);

/* ---- Losses ---- */

/* For (input, target, weight, reduction, ignore_index, label_smoothing). It gives the divisor of the mean. */
static double add_cross_entropy(const struct model *model, bool takes_logits) {
    struct array logs = model_array(model, 0), target = model_array(model, 1), weight = model_array(model, 2);
    int64_t dim = logs.shape.count > 1 ? 1 : 0;
    if (takes_logits)
        normalise(model_array(model, 0), dim, logs);
    struct array losses = one_for_each_line(logs, dim);
    bool soft = target.shape.count == logs.shape.count;
    double smoothing = model_real(model, 5, 0), divisor = soft ? (double)losses.count : 0;
    for (int64_t i = 0; i < logs.count; i++) {
        int64_t line = line_of(losses, logs, i) - losses.at, label = coordinates_of(logs.shape, i).at[dim];
        if (!soft && target.at[line] == (double)model_int(model, 4, -100))
            continue;
        double share = soft ? creal(target.at[i]) : target.at[line] == (double)label;
        double scale = weight.at ? creal(weight.at[label]) : 1;
        divisor += soft ? 0 : share * scale;
        losses.at[line] -= scale * ((1 - smoothing) * share + smoothing / (double)logs.shape.at[dim]) * logs.at[i];
    }
    losses.shape.count--;
    for (int64_t later = dim; later < losses.shape.count; later++)
        losses.shape.at[later] = losses.shape.at[later + 1];
    reduce_losses(model, losses, model_int(model, 3, TN_REDUCE_MEAN), divisor);
    return divisor;
}

static void cross_entropy(const struct model *model) {
    add_cross_entropy(model, true);
}

static void nll_loss(const struct model *model) {
    add_cross_entropy(model, false);
}

static void fused_cross_entropy(const struct model *model) {
    double total_weight = add_cross_entropy(model, true);
    struct array x = model_array(model, 0), logs = model_array(model, 0);
    struct array stats = model_result(model, TN_DIMS(x.shape.at[0], 2));
    normalise(x, 1, logs);
    for (int64_t i = 0; i < x.count; i++) {
        number *row = stats.at + i / x.shape.at[1] * 2;
        if (i % x.shape.at[1] == 0 || creal(x.at[i]) > creal(row[0])) {
            row[0] = x.at[i];
            row[1] = -logs.at[i];
        }
    }
    model_result(model, TN_NO_DIMS).at[0] = total_weight;
}

static void fused_cross_entropy_backward(const struct model *model) {
    struct array grad = model_array(model, 0), logs = model_array(model, 1), target = model_array(model, 2);
    struct array weight = model_array(model, 3), result = model_result(model, logs.shape);
    number divisor = model_int(model, 6, 0) == TN_REDUCE_MEAN ? model_array(model, 5).at[0] : 1;
    normalise(model_array(model, 1), 1, logs);
    for (int64_t i = 0; i < logs.count; i++) {
        int64_t row = i / logs.shape.at[1], label = (int64_t)creal(target.at[row]);
        if (label != model_int(model, 7, 0))
            result.at[i] = *element_at(grad, TN_DIMS(row)) / divisor * (weight.at ? weight.at[label] : 1) *
                           (exp(logs.at[i]) - (i % logs.shape.at[1] == label));
    }
}

/* Fills in `stats` and `total_weight` from the forward op. */
static void add_statistics(tn_value *args) {
    tn_value results[3];
    tn_value logits = tn_value_tensor(tn_detach(args[1].as.tensor));
    tn_call_by_name("_cross_entropy", TN_ARGS(logits, args[2], args[3], args[6], args[7]), results, 3);
    args[4] = results[1];
    args[5] = results[2];
}

ROW("cross_entropy_loss", REAL,
    {"<3,4> int64<3>{1,0,3}", "<3,4> uint8<3>{1,0,3} None 2", "<3,4> int64<3>{1,-100,3} const +<4> 0",
     "<3,4> int64<3>{1,2,3} const +<4> 1 2", "<4> int64<>{2}", "<4> int64<>{2} None 0", "<0,4> int64<0>",
     "<2,3,4> int64<2,4>{0,2,1} None 0", "<2,3,2,2> int64<2,2,2>{0,2,1} const +<3> 1 1",
     "<3,4> int64<3>{1,2,3} None 1 -100 0.2", "<3,4> int64<3>{1,2,3} const +<4> 1 2 0.2",
     "<2,3,2> int64<2,2>{0,2,1} const +<3> 0 1 0.3", "<3,4> +<3,4>", "<4> +<4> None 0",
     "<2,3,2> +<2,3,2> const +<3> 1 -100 0.1", "<3,4> int64<2> ! SHAPE expected a target of shape [3], but got [2]",
     "<3,4> int32<3> ! DTYPE a target of classes must be int64 or uint8, but is int32",
     "<3,4> int64<3>{0} <3> ! SHAPE expected a weight of shape [4], but got [3]",
     "<3,4> int64<3>{0} None 1 -100 2 ! ARGUMENT `label_smoothing` must be from 0 to 1"},
    .model = cross_entropy);
ROW("_cross_entropy", REAL,
    {"<3,4> int64<3>{1,0,3} None 1 -100", "<5,67> int64<5>{66,2,0} const +<67> 0 2", "<0,4> int64<0> None 1 -100",
     "<70,3> int64<70>{0,1,2} const +<3> 2 1", "<2,300> int64<2>{299,7} const +<300> 1 -100",
     "<2,3> int64<2>{1} None 1 1", "<2,3> int64<2>{0,3} None 1 -100 ! INDEX "},
    .results = {SAME, STATISTIC, STATISTIC}, .flags = ONE_GRADIENT, .model = fused_cross_entropy);
ROW("_cross_entropy_backward", REAL,
    {"<> <3,4> int64<3>{1,0,3} None None None 1 -100", "<5> <5,67> int64<5>{66,2,0} const +<67> None None 0 2",
     "<> <4,3> int64<4>{0,1,2} const +<3> None None 1 1", "<> <2,300> int64<2>{299,7} None None None 2 -100"},
    .model = fused_cross_entropy_backward, .prepare = add_statistics);
ROW("nll_loss_nd", REAL,
    {"<3,4> int64<3>{1,0,3}", "<3,4> uint8<3>{1,0,3} None 2", "<3,4> int64<3>{1,-100,3} +<4> 0",
     "<3,4> int64<3>{1,2,3} +<4> 1 2", "<4> int64<>{2} None 0", "<0,4> int64<0>",
     "<2,3,2,2> int64<2,2,2>{0,2,1} const +<3> 1 1", "<2,3> int64<2>{0,3} ! INDEX ", "<2,3> int64<2>{0,-1} ! INDEX ",
     "<3,4> int64<2> ! SHAPE nll_loss_nd: expected a target of shape [3], but got [2]"},
    .model = nll_loss);
