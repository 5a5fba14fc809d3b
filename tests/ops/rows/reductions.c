/* Rows for reductions. */
#include "ops/table/model.h"

/* The input's shape with 1 for each reduced dimension, and the result's own shape. */
struct reduction {
    struct array input;
    tn_dims kept, shape;
};

static bool is_reduced(const struct model *model, int64_t dim, int64_t ndim) {
    tn_value value = model->args[1];
    tn_dims dims = value.kind == TN_VALUE_DIMS ? *value.as.dims : TN_NO_DIMS;
    dims = value.kind == TN_VALUE_INT ? TN_DIMS(value.as.integer) : dims;
    for (int64_t i = 0; i < dims.count; i++)
        if ((dims.at[i] + ndim) % ndim == dim)
            return true;
    return dims.count == 0;
}

/* For the arguments (self, dim, keepdim). */
static struct reduction reduction_of(const struct model *model) {
    struct array input = model_array(model, 0);
    struct reduction reduction = {input, input.shape, TN_NO_DIMS};
    for (int64_t dim = 0; dim < input.shape.count; dim++) {
        bool reduced = is_reduced(model, dim, input.shape.count);
        reduction.kept.at[dim] = reduced ? 1 : input.shape.at[dim];
        if (!reduced || model_int(model, 2, false))
            reduction.shape.at[reduction.shape.count++] = reduction.kept.at[dim];
    }
    return reduction;
}

static struct array reduced_result(const struct model *model, struct reduction reduction) {
    struct array result = model_result(model, reduction.shape);
    result.shape = reduction.kept;
    return result;
}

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
