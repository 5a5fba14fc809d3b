/* Rows for sorting, and for the elements that have a given place in the order. */
#include "ops/table/model.h"

/* One line along a dimension, and the positions of its elements in stable order. */
struct line {
    const number *at;
    int64_t stride, length;
    int64_t order[300];
};

static double value_at(const struct line *line, int64_t rank) {
    return creal(line->at[line->order[rank] * line->stride]);
}

static bool is_below(double a, double b) {
    return a < b || (isnan(b) && !isnan(a));
}

static void sort_line(struct line *line, bool descending) {
    for (int64_t position = 0; position < line->length; position++) {
        double value = creal(line->at[position * line->stride]);
        int64_t rank = position;
        for (; rank > 0; rank--) {
            if (!(descending ? is_below(value_at(line, rank - 1), value) : is_below(value, value_at(line, rank - 1))))
                break;
            line->order[rank] = line->order[rank - 1];
        }
        line->order[rank] = position;
    }
}

enum { VALUES = 1, INDICES = 2, BOTH = 3, EVERY_RANK = -1 };

/* What to take from each sorted line: `count` elements, from the rank that `first` gives, or else from 0. */
struct request {
    int64_t dim, count;
    bool descending, drops_dim, flattens;
    int results;
    int64_t (*first)(const struct model *model, const struct line *line);
};

static void take_ranks(const struct model *model, struct request request) {
    struct array input = model_array(model, 0);
    tn_dims shape = request.flattens ? TN_DIMS(input.count) : input.shape, taken = TN_NO_DIMS;
    int64_t dim = request.dim < 0 ? request.dim + shape.count : request.dim;
    struct line line = {.stride = 1, .length = shape.count > 0 ? shape.at[dim] : 1};
    int64_t count = request.count == EVERY_RANK ? line.length : request.count;
    for (int64_t d = 0; d < shape.count; d++) {
        line.stride *= d > dim ? shape.at[d] : 1;
        if (d != dim || !request.drops_dim)
            taken.at[taken.count++] = d == dim ? count : shape.at[d];
    }
    struct model unwanted = {.results = tn_list_new()};
    struct array values = model_result(request.results & VALUES ? model : &unwanted, taken);
    struct array indices = model_result(request.results & INDICES ? model : &unwanted, taken);
    for (int64_t number_of_line = 0; number_of_line * count < values.count; number_of_line++) {
        int64_t outer = number_of_line / line.stride, inner = number_of_line % line.stride;
        line.at = input.at + outer * line.length * line.stride + inner;
        sort_line(&line, request.descending);
        int64_t first = request.first ? request.first(model, &line) : 0;
        for (int64_t i = 0; i < count; i++) {
            values.at[(outer * count + i) * line.stride + inner] = value_at(&line, first + i);
            indices.at[(outer * count + i) * line.stride + inner] = (double)line.order[first + i];
        }
    }
}

/* ---- Sorting ---- */

#define SORT_MODEL(name, dim_arg, usual_dim, wanted)                                                                   \
    static void name(const struct model *model) {                                                                      \
        take_ranks(model, (struct request){model_int(model, dim_arg, usual_dim), EVERY_RANK,                           \
                                           model_int(model, (dim_arg) + 1, false), .results = (wanted)});              \
    }
SORT_MODEL(sort, 1, -1, BOTH)
SORT_MODEL(sort_stable, 2, -1, BOTH)
SORT_MODEL(argsort, 1, -1, INDICES)
SORT_MODEL(argsort_stable, 2, -1, INDICES)
SORT_MODEL(msort, 1, 0, VALUES)

static void topk(const struct model *model) {
    take_ranks(model, (struct request){model_int(model, 2, -1), model_int(model, 1, 0), model_int(model, 3, true),
                                       .results = BOTH});
}

ROW("sort", BOOL | ORDERED,
    {"<2,5>", "<3,4,2> 1 True", "<> 0", "<0,3> 0", "<2,6>{1,0,1,1,0} 1 True", "const <67>",
     "real: <2,7>{1,nan,-inf,0,inf,-nan,-0,2,1}", "real: <2,7>{1,nan,-inf,0,inf,-nan,-0,2,1} 1 True",
     "<2,3> 2 ! INDEX sort: dimension 2 is out of range"},
    .results = {SAME, INDEX}, .model = sort);
ROW("sort.stable", BOOL | ORDERED, {"<2,5> None", "<4,2> True 0 True"}, .results = {SAME, INDEX}, .model = sort_stable);
ROW("argsort", BOOL | ORDERED, {"<2,5>", "<4,2> 0 True"}, .results = {INDEX}, .model = argsort);
ROW("argsort.stable", BOOL | ORDERED, {"<2,5> True", "<4,2> False 0 True"}, .results = {INDEX},
    .model = argsort_stable);
ROW("msort", BOOL | ORDERED, {"<4,2>", "<>"}, .model = msort);
ROW("topk", ORDERED,
    {"<2,5> 2", "<3,4,2> 4 1 False", "<> 1", "<2,3> 0", "const <200> 2", "real: <2,7>{1,nan,-inf,0,inf,-nan,-0,2,1} 4",
     "real: <2,7>{1,nan,-inf,0,inf,-nan,-0,2,1} 6 1 False",
     "<2,3> 4 ! ARGUMENT topk: cannot take 4 elements from dimension 1 of shape [2, 3]"},
    .results = {SAME, INDEX}, .model = topk);

/* ---- One element of each line ---- */

static int64_t count_numbers(const struct line *line) {
    int64_t count = 0;
    while (count < line->length && !isnan(value_at(line, count)))
        count++;
    return count;
}

static int64_t kth_rank(const struct model *model, const struct line *line) {
    (void)line;
    return model_int(model, 1, 0) - 1;
}

static int64_t median_rank(const struct model *model, const struct line *line) {
    (void)model;
    return count_numbers(line) < line->length ? count_numbers(line) : (line->length - 1) / 2;
}

static int64_t nanmedian_rank(const struct model *model, const struct line *line) {
    (void)model;
    return ((count_numbers(line) > 0 ? count_numbers(line) : line->length) - 1) / 2;
}

static int64_t mode_rank(const struct model *model, const struct line *line) {
    (void)model;
    int64_t best = 0, best_count = 0;
    for (int64_t rank = 0, count = 0; rank < line->length; rank++) {
        count = rank > 0 && value_at(line, rank) == value_at(line, rank - 1) ? count + 1 : 1;
        best = count > best_count ? rank : best;
        best_count = count > best_count ? count : best_count;
    }
    return best;
}

#define RANK_MODEL(name, dim_arg, rank)                                                                                \
    static void name(const struct model *model) {                                                                      \
        take_ranks(model, (struct request){model_int(model, dim_arg, -1), 1, .results = BOTH, .first = (rank),         \
                                           .drops_dim = !model_int(model, (dim_arg) + 1, false)});                     \
    }
RANK_MODEL(kthvalue, 2, kth_rank)
RANK_MODEL(median_dim, 1, median_rank)
RANK_MODEL(nanmedian_dim, 1, nanmedian_rank)
RANK_MODEL(mode, 1, mode_rank)

static void median(const struct model *model) {
    take_ranks(model,
               (struct request){0, 1, .drops_dim = true, .flattens = true, .results = VALUES, .first = median_rank});
}

static void nanmedian(const struct model *model) {
    take_ranks(model,
               (struct request){0, 1, .drops_dim = true, .flattens = true, .results = VALUES, .first = nanmedian_rank});
}

#define ALONG_ONE                                                                                                      \
    "<2,5> 1", "<4,3> 0 True", "<> 0", "<0,3> 1", "real: <3,4>{3,nan,1,nan,nan,nan,nan,nan,2,2,2,inf} 1",              \
        "<0,3> 0 ! SHAPE dimension 0 of shape [0, 3] is empty"

ROW("_position_of_rank", BOOL | ORDERED,
    {"<4,3>{1,1,0,0,1} int64<4,1>{0,2,-7,9} 1 -> int64<4,1>{2,2,1,2}", "<5,2> int64<1,2>{3,1} 0",
     "<2,3> int64<2>{0} 1 ! SHAPE expected ranks of shape [2, 1]"},
    .results = {INDEX});
ROW("kthvalue", ORDERED,
    {"<2,5> 2", "<4,3> 4 0 True", "<> 1", "<0,3> 1", "real: <3,4>{3,nan,1,nan,nan,nan,nan,nan,2,2,2,inf} 3",
     "<2,3> 0 ! ARGUMENT kthvalue: `k` must be from 1 to 3, but is 0"},
    .results = {SAME, INDEX}, .model = kthvalue);
ROW("median.dim", ORDERED, {ALONG_ONE}, .results = {SAME, INDEX}, .model = median_dim);
ROW("nanmedian.dim", ORDERED, {ALONG_ONE}, .results = {SAME, INDEX}, .model = nanmedian_dim);
ROW("mode", BOOL | ORDERED, {ALONG_ONE, "<2,7>{1,2,1,2,3,0,3,3}"}, .results = {SAME, INDEX}, .model = mode);
ROW("median", ORDERED,
    {"<2,3>", "<>", "real: <3,4>{3,nan,1,nan,nan,nan,nan,nan,2,2,2,inf}", "real: <0> -> <>{nan}",
     "integer: <0> ! SHAPE median: the median of nothing is NaN"},
    .model = median);
ROW("nanmedian", ORDERED, {"<2,3>", "<>", "real: <3,4>{3,nan,1,nan,nan,nan,nan,nan,2,2,2,inf}", "real: <2>{nan}"},
    .model = nanmedian);

/* ---- Quantiles ---- */

#define FIVE "<5>{8,0,4,1,2} <3>{0.125,0.375,0.6875} None False "

ROW("quantile", REAL,
    {"<2,3>{1,5,2,6,3,4} 0.5 -> <>{3.5}", "<2,3>{1,5,2,6,3,4} <2>{0.25,1} 1 True -> <2,2,1>{1.5,3.5,5,6}",
     FIVE "'lower' -> <3>{0,1,2}", FIVE "'higher' -> <3>{1,2,4}", FIVE "'midpoint' -> <3>{0.5,1.5,3}",
     FIVE "'nearest' -> <3>{0,2,4}", "<2,3>{1,nan,2,6,3,4} 0 -1 -> <2>{nan,3}", "<2,5,2> <2>{0.375,0.8125} 1",
     "<> 0.5 0 True", "<3> 1.5 ! ARGUMENT quantile: `q` must be from 0 to 1",
     "<3> <2>{0,nan} ! ARGUMENT quantile: `q` must be from 0 to 1", "<0> 0.5 ! SHAPE is empty",
     "<3> 0.5 0 False 'cubic' ! ARGUMENT `interpolation` must be"});
ROW("nanquantile", REAL,
    {"<3,3>{1,nan,2,nan,nan,nan,6,3,4} <2>{0.5,1} 1 -> <2,3>{1.5,nan,4,2,nan,6}", "<2,5> 0.3125 None True"});
