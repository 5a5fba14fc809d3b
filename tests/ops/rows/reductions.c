/* Rows for reductions. */
#include "ops/rows/reduction_model.h"

static struct array add_up(struct array input, struct array sums) {
    for (int64_t i = 0; i < input.count; i++)
        *element_at(sums, coordinates_of(input.shape, i)) += input.at[i];
    return sums;
}

static void sum(const struct model *model) {
    struct reduction reduction = reduction_of(model);
    add_up(reduction.input, reduced_result(model, reduction));
}

static void sum_to_size(const struct model *model) {
    add_up(model_array(model, 0), model_result(model, *model->args[1].as.dims));
}

static void mean(const struct model *model) {
    struct reduction reduction = reduction_of(model);
    struct array sums = add_up(reduction.input, reduced_result(model, reduction));
    for (int64_t i = 0; i < sums.count; i++)
        sums.at[i] /= (double)reduction.input.count / (double)sums.count;
}

enum wanted { VALUES = 1, INDICES = 2, BOTH = 3 };

/* The first NaN, or else the first extreme. `sign` is 1 for the largest, and -1 for the smallest. */
static void find_extremes(const struct model *model, double sign, enum wanted wanted) {
    struct reduction reduction = reduction_of(model);
    struct model unwanted = {.results = tn_list_new()};
    struct array values = reduced_result(wanted & VALUES ? model : &unwanted, reduction);
    struct array indices = reduced_result(wanted & INDICES ? model : &unwanted, reduction);
    struct array seen = reduced_result(&unwanted, reduction);
    for (int64_t i = 0; i < reduction.input.count; i++) {
        int64_t slot = element_at(values, coordinates_of(reduction.input.shape, i)) - values.at;
        double value = creal(reduction.input.at[i]), best = creal(values.at[slot]);
        if (seen.at[slot] == 0 || (!isnan(best) && (isnan(value) || sign * value > sign * best))) {
            values.at[slot] = value;
            indices.at[slot] = seen.at[slot];
        }
        seen.at[slot] += 1;
    }
}

#define EXTREME_MODEL(name, sign, wanted)                                                                              \
    static void name(const struct model *model) {                                                                      \
        find_extremes(model, sign, wanted);                                                                            \
    }
EXTREME_MODEL(largest, 1, VALUES)
EXTREME_MODEL(smallest, -1, VALUES)
EXTREME_MODEL(index_of_largest, 1, INDICES)
EXTREME_MODEL(index_of_smallest, -1, INDICES)
EXTREME_MODEL(largest_with_index, 1, BOTH)
EXTREME_MODEL(smallest_with_index, -1, BOTH)

static void both_extremes(const struct model *model) {
    smallest(model);
    largest(model);
}

/* Defines a model that starts each result at `start`, joins each element `x` to its `total`, and gives `result`. */
#define FOLD_MODEL(name, start, join, result)                                                                          \
    static number name##_of(struct terms terms, double unused) {                                                       \
        number total = (start), numbers = 0;                                                                           \
        for (int64_t i = 0; i < terms.count; i++) {                                                                    \
            number x = terms.at[i];                                                                                    \
            total = (join);                                                                                            \
            numbers += !isnan(creal(x));                                                                               \
        }                                                                                                              \
        (void)unused, (void)numbers;                                                                                   \
        return (result);                                                                                               \
    }                                                                                                                  \
    static void name(const struct model *model) {                                                                      \
        summarise(model, reduction_of(model), name##_of, 0);                                                           \
    }
FOLD_MODEL(product, 1, cimag(x) == 0 && cimag(total) == 0 ? creal(total) * creal(x) : total * x, total)
FOLD_MODEL(all, 1, total != 0 && x != 0, total)
FOLD_MODEL(any, 0, total != 0 || x != 0, total)
FOLD_MODEL(count_nonzero, 0, total + (x != 0), total)
FOLD_MODEL(nansum, 0, isnan(creal(x)) ? total : total + x, total)
FOLD_MODEL(nanmean, 0, isnan(creal(x)) ? total : total + x, creal(total) / creal(numbers))
FOLD_MODEL(logsumexp, 0, total + exp(x), log(total))

#define OVER_ALL "<2,3>", "<>", "<300>", "real: <4>{1,nan,inf,2}"
#define OVER_ONE                                                                                                       \
    "<2,3> 1", "<2,3,4> -2 True", "<> 0", "<0,3> 1", "<67> 0", "<35,19> 0", "<3,130> 1", "<2,4>{1,3,3,1} 1",           \
        "real: <3,3>{1,nan,nan,-inf,-inf,-inf,inf,inf,0} 1",                                                           \
        "<2,3> 2 ! INDEX dimension 2 is out of range; expected -2 to 1"
#define OVER_MANY                                                                                                      \
    OVER_ONE, "<2,3> []", "<2,3,4> [2,0]", "<2,3,4,5> [1,3] True", "<2,3> [1,-1] ! ARGUMENT dimension 1 is named twice"

ROW("sum", ALL, {OVER_ALL, "<0,2>"}, .results = {SUMMED}, .model = sum);
ROW("sum.dim_IntList", ALL, {OVER_MANY, "<2,0> [1]", "<2,3> None", "ordered: <2,3> [0] False float64 -> float64<3>"},
    .results = {SUMMED}, .model = sum);
ROW("sum_to_size", ALL,
    {"<2,3> [3]", "<2,3,4> [3,1]", "<2,3> []", "<0,3> [1,3]", "inexact: <2,3> [2,3]",
     "<2,3> [2] ! SHAPE sum_to_size: cannot sum [2, 3] to [2]"},
    .results = {SUMMED}, .flags = MAY_ALIAS, .model = sum_to_size);
ROW("mean", INEXACT, {OVER_ALL, "real: <0,2>"}, .model = mean);
ROW("mean.dim", INEXACT, {OVER_MANY, "real: <2,0> [1]", "real: <2,3> [0] False float64 -> float64<3>"}, .model = mean);
ROW("max", BOOL | ORDERED, {OVER_ALL, "<0,3> ! SHAPE max: a tensor of shape [0, 3] is empty"}, .model = largest);
ROW("min", BOOL | ORDERED, {OVER_ALL, "<0,3> ! SHAPE min: a tensor of shape [0, 3] is empty"}, .model = smallest);
ROW("amax", BOOL | ORDERED, {OVER_MANY, "<0,3> 0 ! SHAPE amax: dimension 0 of shape [0, 3] is empty"},
    .model = largest);
ROW("amin", BOOL | ORDERED, {OVER_MANY, "<0,3> 0 ! SHAPE amin: dimension 0 of shape [0, 3] is empty"},
    .model = smallest);
ROW("max.dim", BOOL | ORDERED, {OVER_ONE, "<0,3> 0 ! SHAPE max: dimension 0 of shape [0, 3] is empty"},
    .results = {SAME, INDEX}, .model = largest_with_index);
ROW("min.dim", BOOL | ORDERED, {OVER_ONE, "<0,3> 0 ! SHAPE min: dimension 0 of shape [0, 3] is empty"},
    .results = {SAME, INDEX}, .model = smallest_with_index);
ROW("argmax", ORDERED,
    {OVER_ONE, OVER_ALL, "<2,3> None True", "<0,3> 0 ! SHAPE argmax: dimension 0 of shape [0, 3] is empty"},
    .results = {INDEX}, .model = index_of_largest);
ROW("argmin", ORDERED,
    {OVER_ONE, OVER_ALL, "<2,3> None True", "<0,3> 0 ! SHAPE argmin: dimension 0 of shape [0, 3] is empty"},
    .results = {INDEX}, .model = index_of_smallest);
ROW("aminmax", BOOL | ORDERED,
    {"<2,3>", "<>", "<2,3,4> -2 True", "<2,3> None True", "<0,3> 1", "real: <2,2>{1,nan,inf,2} 1",
     "<0,3> 0 ! SHAPE aminmax: dimension 0 of shape [0, 3] is empty"},
    .model = both_extremes);

#define OVER_FEW                                                                                                       \
    "<2,3> 1", "<2,3,4> [2,0] True", "<> 0", "<0,3> 1", "<19,3> 0", "<2,3> 2 ! INDEX dimension 2 is out of range"

ROW("prod", ALL, {"<2,3>", "<>", "<0,2>", "ordered: <3> float64 -> float64<>"}, .results = {SUMMED}, .model = product);
ROW("prod.dim_int", ALL,
    {"<2,3> 1", "<2,3,4> -2 True", "<> 0", "<0,3> 1", "<0,3> 0", "<2,35>{1,2,1,1,1,1,1,-1} 1", "<9,17>{1,-2,1,1,3} 0",
     "real: <2,2>{inf,2,nan,0} 1", "ordered: <2,3> 0 False float64 -> float64<3>",
     "<2,3> 2 ! INDEX prod: dimension 2 is out of range"},
    .results = {SUMMED}, .model = product);

#define TRUTHS "<2,3>{0,1,0,2,3,1} 1", "<2,3>{0,0,1} [0] True", "<67>{0}", "<>{3}", "<0,3> 0", "real: <2>{nan,-0.0}"

ROW("all.dims", ALL, {TRUTHS, "<3>{0,1,1} [] -> <3>{0,1,1}", "<2> 1 ! INDEX all: dimension 1 is out of range"},
    .results = {OLD_TRUTH}, .model = all);
ROW("any.dims", ALL, {TRUTHS, "<2,3>{0,0,1} None True"}, .results = {OLD_TRUTH}, .model = any);
ROW("count_nonzero", ALL, {"<2,3>{0,1,0,2,3,1} 1", "<2,3,2>{0,0,1} [0,2]", "<2,3>{0,2} []", "<>{3}", "<0,3> 0"},
    .results = {INDEX}, .model = count_nonzero);
ROW("nansum", BOOL | ORDERED,
    {OVER_FEW, "<2,3>", "real: <2,3>{1,nan,2,nan,nan,nan} 1", "real: <2>{nan,3} None False int32 -> int32<>{3}"},
    .results = {SUMMED}, .model = nansum);
ROW("nanmean", REAL,
    {OVER_FEW, "<2,3>", "<2,0> 1", "<2,3>{1,nan,2,nan,nan,nan} 1", "<2,3> 0 False float64 -> float64<3>"},
    .model = nanmean);
ROW("logsumexp", ALL,
    {"+<2,3> 1", "+<2,3,4> [2,0] True", "+<> 0", "<0,3> 1", "real: const <2,0> 1", "ordered: <19,3> []",
     "real: <4,2>{1000,1000,-inf,-inf,inf,inf,nan,inf} 1 -> <4>{1000.693147,-inf,inf,nan}",
     "<2,3> 2 ! INDEX logsumexp: dimension 2 is out of range"},
    .results = {FLOATING}, .model = logsumexp);
ROW("_logsumexp", REAL, {"<3,67> 1 False", "<67,3> 0 True"}, .results = {STATISTIC}, .model = logsumexp);
