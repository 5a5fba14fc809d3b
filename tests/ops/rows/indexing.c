/* Rows for gathers, scatters and masks. */
#include "ops/table/model.h"

#include <string.h>

/* ---- Models. Arguments 0 to 3 are (self, dim, index, source). ---- */

static int64_t dim_of(const struct model *model) {
    int64_t dim = model_int(model, 1, 0), ndim = model_array(model, 0).shape.count;
    return dim < 0 ? dim + (ndim > 0 ? ndim : 1) : dim;
}

static void gather(const struct model *model) {
    struct array self = model_array(model, 0), index = model_array(model, 2), result = model_result(model, index.shape);
    for (int64_t i = 0; i < index.count; i++) {
        tn_dims at = coordinates_of(index.shape, i);
        at.at[dim_of(model)] = (int64_t)creal(index.at[i]);
        at.count = self.shape.count;
        result.at[i] = *element_at(self, at);
    }
}

static number combine(const char *rule, number total, number term) {
    if (strcmp(rule, "sum") == 0 || strcmp(rule, "add") == 0 || strcmp(rule, "mean") == 0)
        return total + term;
    if (strcmp(rule, "prod") == 0 || strcmp(rule, "multiply") == 0)
        return total * term;
    if (strcmp(rule, "assign") == 0)
        return term;
    return (creal(term) > creal(total)) == (strcmp(rule, "amax") == 0) ? term : total;
}

/* Visits each element of the index; or if it names slices, of the source. */
static void scatter_by(const struct model *model, const char *rule, bool names_slices) {
    struct array self = model_array(model, 0), index = model_array(model, 2), source = model_array(model, 3);
    struct array result = model_result(model, self.shape), visited = names_slices ? source : index;
    struct array counts = array_of(tn_zeros(self.shape, TN_INT64, tn_cpu()));
    bool include_self = model_int(model, 5, true);
    int64_t dim = dim_of(model);
    for (int64_t i = 0; i < self.count; i++)
        result.at[i] = self.at[i];
    for (int64_t i = 0; i < visited.count; i++) {
        tn_dims at = coordinates_of(visited.shape, i);
        number term = *element_at(source, at);
        at.at[dim] = (int64_t)creal(index.at[names_slices ? at.at[dim] : i]);
        at.count = self.shape.count;
        number *total = element_at(result, at), *count = element_at(counts, at);
        *total = *count == 0 && !include_self ? term : combine(rule, *total, term);
        *count += 1;
    }
    for (int64_t i = 0; i < self.count && strcmp(rule, "mean") == 0; i++)
        result.at[i] /= fmax(1, creal(counts.at[i]) + include_self);
}

static void scatter(const struct model *model) {
    scatter_by(model, "assign", false);
}

static void scatter_add(const struct model *model) {
    scatter_by(model, "sum", false);
}

static void scatter_reduce(const struct model *model) {
    scatter_by(model, model->args[4].as.string, false);
}

static void index_copy(const struct model *model) {
    scatter_by(model, "assign", true);
}

static void index_add(const struct model *model) {
    tn_value args[TN_MAX_ARGS] = {model->args[0], model->args[1], model->args[2]};
    tn_tensor *source = tn_to_dtype(model->args[3].as.tensor, TN_COMPLEX128);
    args[3] = tn_value_tensor(tn_mul(source, tn_float(model_real(model, 4, 1))));
    scatter_by(&(struct model){model->row, args, model->dtype, model->results}, "sum", true);
}

static void index_reduce(const struct model *model) {
    scatter_by(model, model->args[4].as.string, true);
}

/* ---- Slices ---- */

ROW("_check_index", ALL,
    {"int64<3>{0,-1,2} 3 True 'take' -> int64<3>{0,2,2}",
     "int32<2>{1,2} 3 False 'take' 10 int64<2>{1,4} -> int64<2>{11,24}",
     "int64<1>{-1} 3 False 'take' ! INDEX take: index -1 is out of range for size 3",
     "int64<2>{0,-4} 3 True 'put' ! INDEX put: index -4 is out of range for size 3"},
    .flags = CUTS_GRADIENT);

ROW("index_select", ALL,
    {"<2,3>{..} 1 int64<3>{2,2,0} -> <2,3>{2,2,0,5,5,3}", "<3,2>{..} 0 int32<2>{2,0} -> <2,2>{4,5,0,1}",
     "<2,3,19> 1 int64<4>{1,1,0,1} -> <2,4,19>", "<3,2> -2 int64<>{1} -> <1,2>", "<> 0 int64<1>{0} -> <>",
     "<2,3> 1 int64<0> -> <2,0>", "<2,0> 0 int64<1>{1} -> <1,0>", "<2,3> 1 int64<1>{-1} ! INDEX ",
     "<2,3> 1 int64<1>{3} ! INDEX index_select: index 3 is out of range for size 3",
     "<2,0> 0 int64<1>{2} ! INDEX index_select: index 2 is out of range for size 2", "<0,2> 0 int64<1>{0} ! INDEX ",
     "<3> 0 float32<1> ! DTYPE index_select: `index` must be int64 or int32, but is float32",
     "<3> 0 int64<1,1> ! SHAPE index_select: an index of shape [1, 1]"});

ROW("index_add", ALL,
    {"<2,3>{1} 1 int64<3>{2,2,0} <2,3>{..} -> <2,3>{3,1,2,6,1,8}", "<2,3,19> 1 int64<4>{1,1,0,1} <2,4,19>",
     "<3,2> -2 int32<2>{2,0} <2,2>", "<> 0 int64<1>{0} <>", "<2,3> 1 int64<0> <2,0>",
     "<3> 0 int64<1>{3} <1> ! INDEX index_add: index 3", "<2,0> 0 int64<1>{2} <1,0> ! INDEX index_add: index 2",
     "numbers: <2>{1} 0 int64<1>{1} <1>{2} 3 -> <2>{1,7}", "inexact: <3> 0 int64<2>{1,1} <2> 0.5",
     "<3> 0 int64<2>{1} <3> ! SHAPE index_add: expected a source of shape [2], but got [3]"},
    .model = index_add);

ROW("index_copy", ALL,
    {"<3,17> 0 int64<2>{2,0} <2,17>", "<2,3> -1 int32<2>{1,2} <2,2>", "<> 0 int64<>{0} <>", "<3> 0 int64<1>{2} <>",
     "<3> 0 int64<1>{-1} <1> ! INDEX index_copy: index -1", "<3,2> 0 int64<1>{0} <1,3> ! SHAPE expected a source"},
    .model = index_copy);

ROW("index_fill.int_Tensor", ALL,
    {"<2,3>{..} 1 int64<3>{-1,0,2} 1 -> <2,3>{1,1,1,1,4,1}", "<3,9> 0 int32<3>{1,1,-3} <>", "<> 0 int64<2>{0,-1} <>",
     "<3> 0 int64<1>{-4} 0 ! INDEX index_fill: index -4", "<3> 0 int64<1>{0} <1> ! SHAPE must have no dimensions"});

ROW("index_reduce", ALL,
    {"<3,2> 0 int64<3>{2,0,2} <3,2> 'prod' False", "inexact: <2,3> 1 int32<4>{2,0,2,2} <2,4> 'mean'",
     "inexact: <4,17> 0 int64<2>{1,1} <2,17> 'mean' False", "ordered: <3,2> 0 int64<3>{2,0,2} <3,2> 'amax' False",
     "ordered: <> 0 int64<1>{0} <> 'amin'", "<2> 0 int64<1>{0} <1> 'max' ! ARGUMENT `reduce` must be"},
    .model = index_reduce);

/* ---- Elements along a dimension ---- */

ROW("gather", ALL,
    {"<3,4> 1 int64<2,5>{3,0,3,1}", "<2,3,2> -2 int32<2,1,2>{2,0,1}", "<> 0 int64<3>{0}", "<3> 0 int64<>{2}",
     "<2,3> 0 int64<0>", "<3> 0 int64<1>{3} ! INDEX gather: index 3 is out of range for size 3",
     "<0> 0 int64<1>{0} ! INDEX ",
     "<2,3> 0 int64<1,4>{0} ! SHAPE gather: an index of shape [1, 4] does not fit in [2, 3]",
     "<2,3> 0 int64<1>{0} ! SHAPE does not fit", "<3> 0 bool<1> ! DTYPE must be int64 or int32"},
    .model = gather);

ROW("take_along_dim", ALL,
    {"<2,3>{..} int64<1,2>{2,-3} 1 -> <2,2>{2,0,5,3}", "<2,3>{..} int64<2,1>{4,1} -> <2>{4,1}",
     "<1,3> int64<2,2>{2,2,0,1} -1 -> <2,2>", "<2,3> int64<3,1>{0} 1 ! SHAPE take_along_dim: cannot broadcast",
     "<3> int64<1>{3} 0 ! INDEX take_along_dim: index 3"});

ROW("_scatter.in_place", ALL,
    {"<3,4> 1 int64<2,2>{3,0,1,2} <2,2> 'assign'", "<3,2> 0 int32<3,2>{2,0,2} <3,2> 'sum'",
     "<2> 0 int64<3>{1,0,1} <3> 'prod'", "ordered: <2> 0 int64<3>{1,0,1} <3> 'amin'",
     "complex: <2> 0 int64<1>{0} <1> 'amax' ! DTYPE cannot take", "<> 0 int64<>{0} <> 'sum' ! SHAPE one dimension",
     "<0> 0 int64<1>{0} <1> 'sum' ! INDEX "},
    .model = scatter_reduce, .flags = NO_DERIVATIVE);

ROW("scatter.src", ALL,
    {"<3,4> 1 int64<2,2>{3,0,1,2} <2,2>", "<3,2> 0 int32<1,2>{2,0} <2,3>", "<2,3> -1 int64<2,2>{2,2,0,1} 1",
     "<> 0 int64<>{0} <>", "<2,3> 0 int64<0> <2>", "<3> 0 int64<1>{-1} <1> ! INDEX scatter: index -1",
     "<3> 0 int64<2>{0,1} <1> ! SHAPE does not fit in a source of shape [1]",
     "real: <3> 0 int64<1>{0} int64<1> ! DTYPE expected tensors of one dtype"},
    .model = scatter);

ROW("scatter_add", ALL,
    {"<3,4> 1 int64<2,3>{3,0,3,1} <3,3>", "<2,2> 0 int64<3,2>{1,0,1} <3,2>", "<> 0 int64<2>{0} <2>"},
    .model = scatter_add);

#define LANES "<2,3> 1 int64<2,4>{2,0,2,2,1} <2,4> "

ROW("scatter_reduce.two", ALL,
    {LANES "'sum' False", "inexact: " LANES "'prod'", "inexact: " LANES "'mean'", "inexact: " LANES "'mean' False",
     "inexact: <2,5> 1 int64<1,2>{3} <2,2> 'mean'", "ordered: " LANES "'amax'", "ordered: " LANES "'amin' False",
     "<3> 0 int64<2>{1} <2> 'prod' False", "inexact: <> 0 int64<>{0} <> 'mean'",
     "inexact: <2> 0 int64<0> <0> 'mean' False",
     "signed: <3>{5} 0 int64<4>{0,0,1,1} <4>{-3,0,3,0} 'mean' False -> <3>{-2,1,5}",
     "complex: <2> 0 int64<1>{0} <1> 'amin' ! DTYPE scatter_reduce: cannot take"},
    .model = scatter_reduce);

ROW("scatter.reduce", ALL,
    {LANES "'add'", "<3> 0 int64<2>{1} <2> 'multiply'", "numbers: <3> 0 int64<2>{1} 2 'multiply'",
     "<2> 0 int64<1>{0} <1> 'sum' ! ARGUMENT \"add\" or \"multiply\""},
    .model = scatter_reduce);

/* ---- Masks ---- */

ROW("masked_fill.Tensor", ALL,
    {"<2,3>{..} bool<3>{1,0,1} 0 -> <2,3>{0,1,0,0,4,0}", "<2,19> bool<2,19> <>", "<3> bool<2,1>{1,0} 1 -> <2,3>",
     "<> bool<>{1} <>", "integer: <2>{1} bool<2>{0,1} 2.5 -> <2>{1,2}",
     "integer: <2> bool<2> 1e30 ! ARGUMENT cannot hold", "<2> int64<2> 0 ! DTYPE masked_fill: `mask` must be bool",
     "<2> bool<3> 0 ! SHAPE masked_fill: cannot broadcast"});

ROW("masked_select", ALL,
    {"<2,3>{..} bool<3>{1,0,1} -> <4>{0,2,3,5}", "<3> bool<2,1>{1} -> <6>", "<> bool<>{1} -> <1>",
     "<2> bool<2>{0} -> <0>"},
    .flags = READS_VALUES);

ROW("masked_scatter", ALL,
    {"<2,3>{0} bool<3>{1,0,1} <5>{..} -> <2,3>{0,0,1,2,0,3}", "<2,3> bool<2,3>{1,0} <2,4>", "<3> bool<2,1>{0,1} <3>",
     "<> bool<>{1} <>", "<2> bool<2>{0} <0>",
     "<3> bool<3>{1} <2> ! ARGUMENT masked_scatter: the mask picks more elements"});

ROW("_nonzero", ALL, {"<2,3>{0,1,1,0} 4 7 -> int64<2,4>{0,0,1,7,1,2,2,7}"}, .flags = CUTS_GRADIENT);

ROW("nonzero", ALL,
    {"<2,3>{0,1,1,0} -> int64<3,2>{0,1,0,2,1,2}", "<>{1} -> int64<1,0>", "<>{0} -> int64<0,0>", "<2,0> -> int64<0,2>",
     "real: <3>{nan,-0.0,inf} -> int64<2,1>{0,2}"},
    .flags = READS_VALUES | CUTS_GRADIENT);

ROW("nonzero_numpy", ALL, {"<2,3>{0,1,1,0} -> int64<3>{0,0,1} int64<3>{1,2,2}", "<>{1} -> int64<1>{0}"},
    .flags = READS_VALUES | CUTS_GRADIENT);

ROW("nonzero_static", ALL,
    {"<2,3>{0,1,1,0} 2 -> int64<2,2>{0,1,0,2}", "<3>{0,1} 3 -> int64<3,1>{1,-1,-1}", "<0> 2 5 -> int64<2,1>{5}",
     "<>{1} 2 -> int64<2,0>", "<2> -1 ! ARGUMENT nonzero_static: the size -1 is negative"},
    .flags = CUTS_GRADIENT);
