/* Rows for the losses that compare whole rows, and for CTC. */
#include "ops/rows/losses.h"

/* ---- Margins ---- */

static void multi_margin_loss(const struct model *model) {
    struct array x = model_array(model, 0), target = model_array(model, 1), weight = model_array(model, 4);
    struct array losses = zero_losses(target.shape);
    int64_t classes = x.shape.at[x.shape.count - 1];
    for (int64_t i = 0; i < x.count; i++) {
        int64_t row = i / classes, right = (int64_t)creal(target.at[row]);
        double term = fmax(0, model_real(model, 3, 1) + creal(x.at[i] - x.at[row * classes + right]));
        if (i % classes != right)
            losses.at[row] += pow(term, model_real(model, 2, 1)) * (weight.at ? weight.at[right] : 1) / (double)classes;
    }
    reduce_losses(model, losses, model_int(model, 5, TN_REDUCE_MEAN), (double)losses.count);
}

static void multilabel_margin_loss(const struct model *model) {
    struct array x = model_array(model, 0), target = model_array(model, 1);
    struct array losses = zero_losses(tn_dims_from(x.shape.at, x.shape.count - 1));
    int64_t classes = x.shape.at[x.shape.count - 1];
    for (int64_t i = 0; i < x.count; i++) {
        int64_t row = i / classes, first = row * classes;
        double sum = 0;
        bool wrong = true;
        for (int64_t j = first; j < first + classes && target.at[j] != -1; j++) {
            int64_t right = first + (int64_t)creal(target.at[j]);
            wrong = wrong && right != i;
            sum += fmax(0, 1 + creal(x.at[i] - x.at[right]));
        }
        losses.at[row] += wrong ? sum / (double)classes : 0;
    }
    reduce_losses(model, losses, model_int(model, 2, TN_REDUCE_MEAN), (double)losses.count);
}

ROW("multi_margin_loss", REAL,
    {"<3,4> int64<3>{1,0,3}", "<3,4> int64<3>{1,0,3} 2 0.5 +<4> 0", "<4> int64<>{2} 1 1 None 0",
     "<0,4> int64<0> 1 1 None 2", "<2,3> int64<2>{0,3} ! INDEX ",
     "<2,3> int64<2>{0} 3 ! ARGUMENT multi_margin_loss: `p` must be 1 or 2, but is 3"},
    .model = multi_margin_loss);
ROW("multilabel_margin_loss", REAL,
    {"<3,4> int64<3,4>{3,0,-1,1,-1,0,0,0,1,1,2,-1}", "<2,3> int64<2,3>{0,1,2,2,-1,7} 0", "<19> int64<19>{4,7,1,-1} 0",
     "<1,2> int64<1,2>{2,-1} ! INDEX ",
     "<2,3> int64<3> ! SHAPE multilabel_margin_loss: expected a target of shape [2, 3]"},
    .model = multilabel_margin_loss);
ROW("cosine_embedding_loss", ORDERED,
    {"<3,2>{3,4} <3,2>{1,0} int64<3>{1,-1,0} 0.5 0 -> <3>{0.4,0.1,0}", "real: <2,3> <2,3> <2>{1,-1} -0.9",
     "real: <3> <3> <>{1}", "<2>{0} <2>{1} <>{1} -> <>{1}",
     "<2,3> <2,3> <>{1} ! SHAPE cosine_embedding_loss: expected inputs of [N, D] or [D]"},
    .results = {FLOATING});
ROW("triplet_margin_loss", NUMBERS,
    {"real: <2,2>{0} <2,2>{3,4} <2,2>{0,2,9,0} 1.0 2.0 0.0 False 0 -> <2>{4,0}",
     "real: <2>{0} <2>{3,4} <2>{3,5} 0.5 1.0 0.0 True -> <>{6.5}", "real: <2,3> <2,3> <2,3> 3.0",
     "real: <3> <3> <3> 2.0 3.0 1e-6 True 2", "integer: <1>{0} <1>{3} <1>{1} 1.0 2.0 0.0 -> float32<>{3}",
     "<2> <2> <2> 0.0 ! ARGUMENT triplet_margin_loss: `margin` must be positive"});

/* ---- CTC, by listing every path ---- */

/* Whether a path, whose classes are the digits of `code`, spells the target once repeats and blanks are dropped. */
static bool spells(int64_t code, int64_t times, int64_t classes, int64_t blank, const number *target, int64_t length) {
    int64_t found = 0;
    for (int64_t t = 0, last = blank; t < times; t++, last = code % classes, code /= classes)
        if (code % classes != blank && code % classes != last &&
            (found == length || target[found++] != (double)(code % classes)))
            return false;
    return found == length;
}

static double path_loss(struct array logs, int64_t sample, int64_t times, int64_t blank, const number *target,
                        int64_t length) {
    int64_t classes = logs.shape.at[logs.shape.count - 1];
    double total = 0;
    for (int64_t code = 0; code < (int64_t)pow((double)classes, (double)times); code++) {
        double score = 0;
        for (int64_t t = 0, rest = code; t < times; t++, rest /= classes)
            score += creal(logs.at[t * (logs.count / logs.shape.at[0]) + sample * classes + rest % classes]);
        total += spells(code, times, classes, blank, target, length) ? exp(score) : 0;
    }
    return -log(total);
}

static int64_t length_of(const struct model *model, int arg, int64_t sample) {
    if (model->args[arg].kind == TN_VALUE_TENSOR)
        return (int64_t)creal(model_array(model, arg).at[sample]);
    return model_item(model, arg, (int)sample, 0);
}

static void ctc_loss(const struct model *model) {
    struct array logs = model_array(model, 0), targets = model_array(model, 1);
    struct array losses = zero_losses(tn_dims_from(logs.shape.at + 1, logs.shape.count - 2));
    int64_t reduction = model_int(model, 5, TN_REDUCE_MEAN);
    for (int64_t n = 0, start = 0; n < losses.count; n++) {
        int64_t length = length_of(model, 3, n);
        double loss = path_loss(logs, n, length_of(model, 2, n), model_int(model, 4, 0), targets.at + start, length);
        loss = isinf(loss) && model_int(model, 6, 0) ? 0 : loss;
        losses.at[n] = reduction == TN_REDUCE_MEAN && length > 0 ? loss / (double)length : loss;
        start += targets.shape.count == 2 ? targets.shape.at[1] : length;
    }
    reduce_losses(model, losses, reduction, (double)losses.count);
}

/* The gradient is right only through this. */
static void normalise(tn_value *args) {
    if (tn_dtype_is_floating_point(tn_tensor_dtype(args[0].as.tensor)))
        args[0].as.tensor = tn_log_softmax(args[0].as.tensor, -1);
}

ROW("ctc_loss.Tensor", REAL,
    {"<4,2,3> int64<2,2>{1,2,2,2} int64<2>{4,3} int64<2>{2}",
     "<3,3,3> int32<3,2>{0,1,1,9,9,9} int32<3>{3,2,3} int32<3>{2,1,0} 2 0",
     "<3,2> int64<2>{1,1} int64<>{3} int64<>{1} 0 0", "<2,2,2> int64<2,2>{1} int64<2>{2} int64<2>{2,1} 0 2 True",
     "<2,1,2> int64<1,1>{2} int64<1>{2} int64<1>{1} ! INDEX ", "<2,1,2> int64<1,1>{1} int64<1>{3} int64<1>{1} ! INDEX ",
     "<2,1,2> int64<1,1>{1} int64<1>{2} int64<1>{2} ! INDEX ",
     "<2,1,2> int64<1,1>{1} int64<1>{2} int64<1>{1} 2 ! INDEX the blank 2 is not",
     ("<2,1,2> int64<1,1>{1} int64<2>{2} int64<1>{1} ! SHAPE ctc_loss: expected input lengths of shape [1], but got "
      "[2]")},
    .flags = FIRST_ORDER, .model = ctc_loss, .prepare = normalise);
ROW("ctc_loss.IntList", REAL,
    {"<4,2,3> int64<2,2>{1,2,2,2} [4,3] [2,2]", "<3,3,3> int64<3>{2,1,1} [3,0,2] [2,0,1] 0 0",
     "<3,2,3> int64<4>{1} [3,3] [2,1] ! SHAPE ctc_loss: the target lengths add up to 3, but there are 4 targets"},
    .flags = FIRST_ORDER | READS_VALUES, .model = ctc_loss, .prepare = normalise);

#define WIDE_REAL (1 << TN_FLOAT32 | 1 << TN_FLOAT64)

/* Of the four paths of two steps, three spell the label. */
ROW("_ctc_loss", WIDE_REAL,
    {"<2,1,2>{0} int64<1,1>{1} int64<1>{2} int64<1>{1} 0 -> float64<1>{0.287682} "
     "float64<1,2,3>{-0.693147,-0.693147,-inf,-1.386294,-0.693147,-1.386294}"},
    .flags = NO_DERIVATIVE, .prepare = normalise);
ROW("_ctc_loss_backward", WIDE_REAL,
    {"<2,1,2>{0} int64<1,1>{1} int64<1>{2} int64<1>{1} 0 float64<1>{0.287682} "
     "float64<1,2,3>{-0.693147,-0.693147,-inf,-1.386294,-0.693147,-1.386294} float64<1>{6} -> <2,1,2>{1,-1}"},
    .flags = NO_DERIVATIVE, .prepare = normalise);
