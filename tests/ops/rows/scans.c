/* Rows for scans. */
#include "ops/table/model.h"

/* For the arguments (self, dim): an element's step along `dim`, and how far apart the steps lie. */
struct place {
    int64_t step, size, stride;
};

static struct place place_of(const struct model *model, tn_dims shape, int64_t index) {
    if (shape.count == 0)
        return (struct place){0, 1, 1};
    int64_t dim = (model_int(model, 1, 0) + shape.count) % shape.count, stride = 1;
    for (int64_t d = dim + 1; d < shape.count; d++)
        stride *= shape.at[d];
    return (struct place){index / stride % shape.at[dim], shape.at[dim], stride};
}

/* Defines a model in which each result but the first of its line is `join`, of the result `before` and the element. */
#define SCAN_MODEL(name, join)                                                                                         \
    static void name(const struct model *model) {                                                                      \
        struct array input = model_array(model, 0), result = model_result(model, input.shape);                         \
        for (int64_t i = 0; i < input.count; i++) {                                                                    \
            struct place place = place_of(model, input.shape, i);                                                      \
            number x = input.at[i], before = place.step > 0 ? result.at[i - place.stride] : 0;                         \
            result.at[i] = place.step > 0 ? (join) : x;                                                                \
        }                                                                                                              \
    }
SCAN_MODEL(cumsum, before + x)
SCAN_MODEL(cumprod, before *x)
SCAN_MODEL(logcumsumexp, log(exp(before) + exp(x)))

static void running_extremes(const struct model *model, double sign) {
    struct array input = model_array(model, 0), values = model_result(model, input.shape);
    struct array indices = model_result(model, input.shape);
    for (int64_t i = 0; i < input.count; i++) {
        struct place place = place_of(model, input.shape, i);
        double x = creal(input.at[i]);
        bool record = place.step == 0 || isnan(x) || sign * x >= sign * creal(values.at[i - place.stride]);
        values.at[i] = record ? x : values.at[i - place.stride];
        indices.at[i] = record ? (double)place.step : indices.at[i - place.stride];
    }
}

static void cummax(const struct model *model) {
    running_extremes(model, 1);
}

static void cummin(const struct model *model) {
    running_extremes(model, -1);
}

static void linear_scan(const struct model *model) {
    struct array input = model_array(model, 0), factors = model_array(model, 2),
                 result = model_result(model, input.shape);
    bool reverse = model_int(model, 3, false);
    for (int64_t n = 0; n < input.count; n++) {
        int64_t i = reverse ? input.count - 1 - n : n;
        struct place place = place_of(model, input.shape, i);
        result.at[i] = input.at[i];
        if (place.step != (reverse ? place.size - 1 : 0))
            result.at[i] += (factors.at ? factors.at[i] : 1) * result.at[reverse ? i + place.stride : i - place.stride];
    }
}

#define LINES "<2,5> 1", "<2,3,2> -2", "<> 0", "<0,3> 0", "<2,3> 2 ! INDEX dimension 2 is out of range"
#define RECORDS LINES, "<37> 0", "<6>{1,1,0,3,3,2} 0", "real: <2,4>{-inf,nan,inf,nan,inf,inf,1,-inf} 1"

ROW("cumsum", ALL,
    {LINES, "<37> 0", "real: <4>{1,inf,2,nan} 0", "ordered: <2,3> 0 float64 -> float64<2,3>",
     "real: <2>{1.5,2.5} 0 int8 -> int8<2>{1,3}", "<2> 0 bool ! DTYPE cumsum: cannot take bool"},
    .results = {SUMMED}, .model = cumsum);
ROW("cumprod", ALL,
    {LINES, "<37>{1,2,1,1,1,1,-1} 0", "real: <3>{2,inf,0} 0 -> <3>{2,inf,nan}",
     "ordered: <2,3> 0 float64 -> float64<2,3>"},
    .results = {SUMMED}, .model = cumprod);
ROW("logcumsumexp", INEXACT,
    {"+<2,5> 1", "+<2,3,2> -2", "+<> 0", "<0,3> 0", "real: <37> 0",
     "real: <7>{-inf,-inf,1000,1000,inf,inf,nan} 0 -> <7>{-inf,-inf,1000,1000.693147,inf,inf,nan}"},
    .model = logcumsumexp);
ROW("cummax", BOOL | ORDERED, {RECORDS}, .results = {SAME, INDEX}, .model = cummax);
ROW("cummin", BOOL | ORDERED, {RECORDS}, .results = {SAME, INDEX}, .model = cummin);
ROW("_linear_scan", INEXACT,
    {"<2,3> 1 <2,3> False", "<3,2> 0 <3,2> True", "<5> 0 None True", "<> 0 <> False",
     "real: <3>{1,inf,2} 0 <3>{nan,1,0} False -> <3>{1,inf,2}",
     "<3> 0 <2> False ! SHAPE expected factors of shape [3]"},
    .model = linear_scan);
