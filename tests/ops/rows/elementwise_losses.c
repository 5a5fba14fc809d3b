/* Rows for the losses that have a term for each element. */
#include "ops/rows/losses.h"

/* A term, from the elements of the first four arguments; one that is no tensor counts as 1. */
typedef double (*term)(const struct model *model, double x, double t, double c, double d);

static void reduce_terms(const struct model *model, term formula, int reduction_arg) {
    struct array operands[MAX_OPERANDS] = {0};
    tn_dims shape = TN_NO_DIMS;
    for (int arg = 0; arg < MAX_OPERANDS; arg++) {
        if (model->args[arg].kind == TN_VALUE_TENSOR) {
            operands[arg] = model_array(model, arg);
            shape = broadcast_shape(shape, operands[arg].shape);
        }
    }
    struct array losses = zero_losses(shape);
    for (int64_t i = 0; i < losses.count; i++) {
        double at[MAX_OPERANDS];
        for (int arg = 0; arg < MAX_OPERANDS; arg++)
            at[arg] = operands[arg].at ? creal(*element_at(operands[arg], coordinates_of(shape, i))) : 1;
        losses.at[i] = formula(model, at[0], at[1], at[2], at[3]);
    }
    reduce_losses(model, losses, model_int(model, reduction_arg, TN_REDUCE_MEAN), (double)losses.count);
}

#define MODEL(name, reduction_arg, formula)                                                                            \
    static double name##_term(const struct model *model, double x, double t, double c, double d) {                     \
        (void)model, (void)c, (void)d;                                                                                 \
        return (formula);                                                                                              \
    }                                                                                                                  \
    static void name(const struct model *model) {                                                                      \
        reduce_terms(model, name##_term, reduction_arg);                                                               \
    }

static double huber(double error, double width) {
    return fabs(error) < width ? error * error / 2 : width * (fabs(error) - width / 2);
}

static double poisson(const struct model *model, double x, double t) {
    double loss = model_int(model, 2, 0) ? exp(x) - t * x : x - t * log(x + model_real(model, 4, 0));
    return model_int(model, 3, 0) && t > 1 ? loss + t * log(t) - t + log(2 * M_PI * t) / 2 : loss;
}

static double gaussian(const struct model *model, double error, double variance) {
    return (log(variance * (model_int(model, 3, 0) ? 2 * M_PI : 1)) + error * error / variance) / 2;
}

MODEL(mse_loss, 2, (x - t) * (x - t))
MODEL(huber_loss, 2, huber(x - t, model_real(model, 3, 1)))
MODEL(smooth_l1_loss, 2, huber(x - t, model_real(model, 3, 1)) / model_real(model, 3, 1))
MODEL(poisson_nll_loss, 5, poisson(model, x, t))
MODEL(gaussian_nll_loss, 5, gaussian(model, x - t, model->args[2].kind == TN_VALUE_FLOAT ? model_real(model, 2, 0) : c))
MODEL(with_logits, 4, c *(d *t *log1p(exp(-x)) + (1 - t) * log1p(exp(x))))
MODEL(soft_margin_loss, 2, log1p(exp(-t *x)))
MODEL(kl_div, 2, model_int(model, 3, 0) ? exp(t) * (t - x) : t *(log(t) - x))
MODEL(margin_ranking_loss, 4, fmax(0, model_real(model, 3, 0) - c * (x - t)))
MODEL(hinge_embedding_loss, 3, t == 1 ? x : fmax(0, model_real(model, 2, 1) - x))
MODEL(binary_cross_entropy, 3, -c *(t *log(x) + (1 - t) * log(1 - x)))

/* Turns positive inputs and targets, which are below 2, into probabilities with no rounding. */
static void make_probabilities(tn_value *args) {
    for (int arg = 0; arg < 2; arg++)
        if (tn_dtype_is_floating_point(tn_tensor_dtype(args[arg].as.tensor)))
            args[arg].as.tensor = tn_mul(args[arg].as.tensor, tn_float(0.25));
}

ROW("mse_loss", REAL,
    {"x x", "x x 0", "<2,3> <2,3> 2", "<2> <3> ! SHAPE mse_loss: cannot broadcast [2] with [3]",
     "<2> <2> 4 ! ARGUMENT mse_loss: 4 is not a tn_reduction", "<2> <2> 3 ! ARGUMENT only kl_div takes"},
    .flags = FINITE, .model = mse_loss);
ROW("l1_loss", INEXACT, {"<2>{1,5} <>{2} -> <>{2}", "<2,3> <3> 0", "<2,3> <2,3> 2"}, .results = {REAL_PART});
ROW("huber_loss", REAL,
    {"<2,3> <2,3>", "<67> <67> 0 0.5", "<2,3> <3> 2 2.0",
     "<2> <2> 1 0.0 ! ARGUMENT huber_loss: `delta` must be positive"},
    .model = huber_loss);
ROW("smooth_l1_loss", REAL,
    {"<2,3> <2,3>", "<67> <67> 0 0.5", "<2>{1,5} <>{2} 0 0.0 -> <2>{1,3}",
     "<2> <2> 1 -1.0 ! ARGUMENT smooth_l1_loss: `beta` must not be negative"},
    .model = smooth_l1_loss, .flags = FINITE);
ROW("poisson_nll_loss", SIGNED | REAL | 1 << TN_UINT8,
    {"real: <2,3> +<2,3> True False 1e-8 1", "+<2,3> +<3> False True 0.125 0", "real: <2> +<2> True True 1e-8 2"},
    .results = {FLOATING}, .model = poisson_nll_loss);
ROW("gaussian_nll_loss", REAL,
    {"<2,3> <2,3> +<2,3>", "<2,3> <3> +<2,1> True 1e-6 0", "<2,3> <2,3> 0.5 False 1e-6 2 -> <>",
     "<2,2>{1,3} <>{1} <2>{1,4} False 1e-6 0 -> <2,2>{0,2,0.693147,1.193147}",
     "<1>{2} <1>{0} <1>{0} False 1.0 0 -> <1>{2}",
     "<2,3> <2,3> +<3,1> ! SHAPE gaussian_nll_loss: a variance of shape [3, 1] does not fit",
     "<2> <2> <2>{1,-1} ! ARGUMENT a variance is negative"},
    .model = gaussian_nll_loss);
ROW("binary_cross_entropy", REAL,
    {"+<2,3> +<2,3>", "+<2,3> +<2,3> +<3> 0", "+<> +<> None 2", "<2>{0,4} <2>{4} None 0 -> <2>{100,0}",
     "<2>{1,5} <2>{0} ! ARGUMENT from 0 to 1", "<2>{1} <2>{-1} ! ARGUMENT from 0 to 1",
     "+<2> +<3> ! SHAPE binary_cross_entropy: expected a target of shape [2], but got [3]"},
    .model = binary_cross_entropy, .prepare = make_probabilities);
ROW("binary_cross_entropy_with_logits", REAL,
    {"<2,3> +<2,3>", "<2,3> +<2,3> +<2,1> +<3> 0", "<> +<> None +<> 2",
     "<4>{200,200,-200,-200} <4>{0,1} None None 0 -> <4>{200,0,0,200}",
     "<2> <2> <3> ! SHAPE cannot broadcast a weight of shape [3] to [2]"},
    .model = with_logits);
ROW("multilabel_soft_margin_loss", REAL,
    {"<2,2>{0} <2,2>{0,1} <2>{1,3} 0 -> <2>{1.386294}", "<2,3> +<2,3>", "<3> +<3> +<3> 2"});
ROW("soft_margin_loss", REAL, {"<2,3> <2,3>", "<2,3> <3>{1,-1} 0", "<2>{200} <2>{1,-1} 0 -> <2>{0,200}"},
    .model = soft_margin_loss);
ROW("kl_div", REAL, {"<2,3> +<2,3>", "<2,3> <2,3> 0 True", "<2,2>{-1} <2,2>{0,1} 3 -> <>{1}", "<3> +<> 2"},
    .model = kl_div);
ROW("margin_ranking_loss", SIGNED | REAL | 1 << TN_UINT8,
    {"<2,3> <2,3> <2,3>{1}", "real: <3> <1> <3>{1,-1} 0.5 0",
     "<2> <2> <1,2>{1} ! SHAPE margin_ranking_loss: expected tensors with as many dimensions"},
    .results = {FLOATING}, .model = margin_ranking_loss);
ROW("hinge_embedding_loss", REAL, {"<2,3> <2,3>{1,-1}", "<67> int64<67>{-1,1} 0.5 0"}, .model = hinge_embedding_loss);
