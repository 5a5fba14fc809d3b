/* Rows for moments, norms and distances. */
#include "ops/rows/reduction_model.h"

#include <string.h>

/* ---- Moments ---- */

static number mean_of(struct terms terms, double unused) {
    (void)unused;
    number sum = 0;
    for (int64_t i = 0; i < terms.count; i++)
        sum += terms.at[i];
    return sum / (double)terms.count;
}

static number variance_of(struct terms terms, double correction) {
    number mean = mean_of(terms, 0);
    double squares = 0;
    for (int64_t i = 0; i < terms.count; i++)
        squares += pow(fabs(terms.at[i] - mean), 2);
    return squares / fmax(0, (double)terms.count - correction);
}

static number deviation_of(struct terms terms, double correction) {
    return sqrt(creal(variance_of(terms, correction)));
}

/* The row's name tells the statistic, whether the mean follows it, and the arguments. */
static void moments(const struct model *model) {
    const char *name = model->row->test.name;
    bool whole = !strchr(name, '.');
    struct reduction reduction = reduction_over(model_array(model, 0), model->args[1], model_int(model, 3, false));
    summarise(model, reduction, name[0] == 's' ? deviation_of : variance_of, model_real(model, whole ? 1 : 2, 1));
    if (strstr(name, "_mean"))
        summarise(model, reduction, mean_of, 0);
}

#define WHOLE "<2,3>", "<5> False"
#define ALONG "<2,3> 1", "<2,3,4> [2,0] 0 True"

ROW("var", INEXACT, {WHOLE}, .results = {REAL_PART}, .model = moments);
ROW("std", INEXACT, {WHOLE}, .results = {REAL_PART}, .model = moments);
ROW("var_mean", INEXACT, {WHOLE}, .results = {REAL_PART}, .model = moments);
ROW("std_mean", INEXACT, {WHOLE}, .results = {REAL_PART}, .model = moments);
ROW("var.correction", INEXACT,
    {ALONG, "<7,2> [] 1.5", "<4> 0 -2", "<0,3> 1", "<>", "<2,0> 1", "real: <2>{1,2} 0 3", "real: <2,2>{1,inf,nan,2} 1",
     "<2,3> [1,-1] ! ARGUMENT var: dimension 1 is named twice"},
    .results = {REAL_PART}, .model = moments);
ROW("std.correction", INEXACT, {ALONG, "<3,2> 0 False", "<2,3>{1} 1"}, .results = {REAL_PART}, .model = moments);
ROW("var_mean.correction", INEXACT, {ALONG, "real: <2,0> 1", "real: <2>{1,inf}"}, .results = {REAL_PART},
    .model = moments);
ROW("std_mean.correction", INEXACT, {ALONG, "<19,3> 0"}, .results = {REAL_PART}, .model = moments);
ROW("_moments", REAL, {"<2,2>{1,3,0,8} 1 False 4.0 False -> <2>{0.5,8} <2>{2,4}", "<2,67> 1 True 60.0 True"},
    .results = {STATISTIC, STATISTIC});

/* NumPy's definition, for variables i and j. */
static number covariance(const struct model *model, int64_t i, int64_t j) {
    struct array x = model_array(model, 0), counts = model_array(model, 2), importances = model_array(model, 3);
    int64_t count = x.shape.count > 0 ? x.shape.at[x.shape.count - 1] : 1;
    number total = 0, lost = 0, first = 0, second = 0, products = 0;
    for (int64_t k = 0; k < count; k++) {
        number importance = importances.at ? importances.at[k] : 1,
               weight = importance * (counts.at ? counts.at[k] : 1);
        total += weight;
        lost += weight * importance;
        first += weight * x.at[i * count + k];
        second += weight * conj(x.at[j * count + k]);
        products += weight * x.at[i * count + k] * conj(x.at[j * count + k]);
    }
    return (products - first * second / total) / (total - model_real(model, 1, 1) * lost / total);
}

static void covariances(const struct model *model) {
    tn_dims shape = model_array(model, 0).shape;
    int64_t rows = shape.count == 2 ? shape.at[0] : 1;
    number *next = model_result(model, rows == 1 ? TN_NO_DIMS : TN_DIMS(rows, rows)).at;
    bool scaled = strcmp(model->row->test.name, "corrcoef") == 0;
    for (int64_t i = 0; i < rows; i++)
        for (int64_t j = 0; j < rows; j++)
            *next++ = covariance(model, i, j) / (scaled ? sqrt(covariance(model, i, i) * covariance(model, j, j)) : 1);
}

ROW("cov", NUMBERS,
    {"<3,4>", "<5> 0", "<0,3>", "<2,3> 2 int64<3>{1,3,2}", "real: <2,4> 1 int32<4>{2,0,1,1} +<4>", "real: <>",
     "real: <2,0>", "real: <2>{1,2} 3 -> <>{inf}", "<2,2,2> ! SHAPE expected at most 2 dimensions",
     "<2,3> 1 int64<2> ! SHAPE expected `fweights` of shape [3]",
     "<2,3> 1 float32<3> ! DTYPE cov: cannot take float32"},
    .results = {FLOATING}, .model = covariances);
ROW("corrcoef", NUMBERS, {"<3,6>", "<5>", "<0,3>", "real: <2,3>{1,2,4,7,7,7}"}, .results = {FLOATING},
    .model = covariances);

/* ---- Norms ---- */

static void vector_norm(const struct model *model) {
    summarise(model, reduction_over(model_array(model, 0), model->args[2], model_int(model, 3, false)), p_norm,
              model_real(model, 1, 2));
}

static void private_norm(const struct model *model) {
    summarise(model, reduction_of(model), p_norm, model_real(model, 3, 2));
}

/* Norms with `keepdim`, which are not among the model's results. */
static struct array norms_over(struct array input, tn_value dims, double p) {
    return summarise(&(struct model){.results = tn_list_new()}, reduction_over(input, dims, true), p_norm, p);
}

static void normalize(const struct model *model) {
    struct array x = model_array(model, 0), result = model_result(model, x.shape);
    tn_value dims = model->args[2].kind == TN_VALUE_DEFAULT ? tn_value_int(1) : model->args[2];
    struct array norms = norms_over(x, dims, model_real(model, 1, 2));
    for (int64_t i = 0; i < x.count; i++)
        result.at[i] =
            x.at[i] / fmax(creal(*element_at(norms, coordinates_of(x.shape, i))), model_real(model, 3, 1e-12));
}

static void renorm(const struct model *model) {
    struct array x = model_array(model, 0), result = model_result(model, x.shape);
    tn_dims others = TN_NO_DIMS;
    for (int64_t dim = 0; dim < x.shape.count; dim++)
        if (!is_reduced(model->args[2], dim, x.shape.count))
            others.at[others.count++] = dim;
    struct array norms = norms_over(x, tn_value_dims(&others), model_real(model, 1, 0));
    for (int64_t i = 0; i < x.count; i++) {
        double norm = creal(*element_at(norms, coordinates_of(x.shape, i))), limit = model_real(model, 3, 0);
        result.at[i] = norm > limit ? x.at[i] * limit / (norm + 1e-7) : x.at[i];
    }
}

ROW("linalg_vector_norm", INEXACT,
    {"<2,3>", "<2,3,4> 1 [2,0] True", "<3,5> 3 0", "+<2,3> 0.5 1", "+<2,3> -1.5 1", "<2,3>{1,-4,2,7,0,3} inf 1",
     "+<4> -inf", "<2,3>{0,1,2,0,0,0} 0 1", "<> None", "<2,0> 2 1", "<0,3> inf 1", "<2,1> -3 1",
     "real: <2,2>{nan,1,inf,0} inf 1", "real: <3> 2 0 False float64 -> float64<>",
     "<2,0> -1 1 ! SHAPE dimensions [1] of shape [2, 0] hold nothing, which has no norm of order -1",
     "<2> nan ! ARGUMENT cannot be NaN", "<2> 2 0 False int64 ! DTYPE or a wider one of its kind, but is int64"},
    .results = {REAL_PART}, .model = vector_norm);
ROW("norm.ScalarOpt_dtype", REAL, {"<2>{3,4} None float64 -> float64<>{5}", "<2,3> 1 float64 -> float64<>"});
ROW("_vector_norm", REAL, {"<3,67> 1 False 2.0", "<67,3> 0 True 2.5", "<4>{1,-3,2,0} 0 False inf", "<3> 0 False 0.0"},
    .results = {STATISTIC}, .model = private_norm);
ROW("normalize", INEXACT, {"<2,3>", "<2,3,2> 1.0 [0,2]", "<2,2>{0,0,3,4}", "<3> 2.0 0 9.0", "<0,3>"},
    .model = normalize);
ROW("renorm", INEXACT,
    {"<3,4> 2 0 1", "<2,3,2> 1 -2 4.5", "<2,2>{0,0,3,4} 2 0 1", "<2,3> 3 1 inf", "<0,3> 2 0 1",
     "<3> 2 0 1 ! SHAPE expected at least 2 dimensions", "<2,3> 0 0 1 ! ARGUMENT `p` must be above 0"},
    .model = renorm);

/* ---- Vectors in pairs ---- */

/* Argument `arg`, broadcast with the other of the first two. */
static struct array paired(const struct model *model, int arg) {
    tn_dims shape = broadcast_shape(model_array(model, 0).shape, model_array(model, 1).shape);
    struct array own = model_array(model, arg), spread = model_result(&(struct model){.results = tn_list_new()}, shape);
    for (int64_t i = 0; i < spread.count; i++)
        spread.at[i] = *element_at(own, coordinates_of(shape, i));
    return spread;
}

static struct array differences(const struct model *model, double eps) {
    struct array a = paired(model, 0), b = paired(model, 1);
    for (int64_t i = 0; i < a.count; i++)
        a.at[i] += eps - b.at[i];
    return a;
}

static void dist(const struct model *model) {
    summarise(model, reduction_over(differences(model, 0), (tn_value){0}, false), p_norm, model_real(model, 2, 2));
}

static void pairwise_distance(const struct model *model) {
    struct array input = differences(model, model_real(model, 3, 1e-6));
    summarise(model, reduction_over(input, tn_value_int(-1), model_int(model, 4, false)), p_norm,
              model_real(model, 2, 2));
}

static struct array dot_along(const struct model *model, tn_value dim) {
    struct array a = paired(model, 0), b = paired(model, 1),
                 sums = reduced_result(model, reduction_over(a, dim, false));
    for (int64_t i = 0; i < a.count; i++)
        *element_at(sums, coordinates_of(a.shape, i)) += conj(a.at[i]) * b.at[i];
    return sums;
}

static void vecdot(const struct model *model) {
    dot_along(model, tn_value_int(model_int(model, 2, -1)));
}

static void cosine_similarity(const struct model *model) {
    tn_value dim = tn_value_int(model_int(model, 2, 1));
    struct array cosines = dot_along(model, dim);
    for (int arg = 0; arg < 2; arg++) {
        struct array lengths = norms_over(paired(model, arg), dim, 2);
        for (int64_t i = 0; i < cosines.count; i++)
            cosines.at[i] /= fmax(creal(lengths.at[i]), model_real(model, 3, 1e-8));
    }
}

ROW("dist", INEXACT, {"<2,3> <3>", "<2,1> <3> 1", "<> <> 3", "<0> <0>", "<2> <3> ! SHAPE dist: "},
    .results = {REAL_PART}, .model = dist);
ROW("pairwise_distance", NUMBERS,
    {"real: <2,3> <3>", "real: <2,3> <2,1> 1.0 0.5 True", "real: <> <> 3.0", "ordered: <2>{4,6} <2>{1,2}",
     "ordered: <2,0> <0>", "complex: <2>{3,0} complex128<2>{0,4} 2.0 0.0 -> float64<>{5}"},
    .results = {FLOATING}, .model = pairwise_distance);
ROW("linalg_vecdot", INEXACT,
    {"<3> <3>", "<2,3> <2,1> 0", "<> <>", "<2,0> <0>", "<2> int64<2> ! DTYPE expected tensors of one dtype"},
    .model = vecdot);
ROW("cosine_similarity", REAL,
    {"<2,3> <2,3>", "<2,1,3> <4,3> -1", "+<2,1> <3>", "<2,2>{0,0,0.25,0} <2>{3,4} 1 0.5", "+<> +<> 0", "<2,0> <0>",
     "<2> <2> 0 -1.0 ! ARGUMENT `eps` must be at least 0"},
    .model = cosine_similarity);

/* ---- All pairs of rows ---- */

enum { MOST_COLUMNS = 40 };

static number distance(const number *a, const number *b, int64_t columns, double p) {
    number offsets[MOST_COLUMNS];
    for (int64_t k = 0; k < columns; k++)
        offsets[k] = a[k] - b[k];
    return p_norm((struct terms){columns, offsets}, p);
}

/* The row of `x` for an element of the distances, whose coordinate `dim` picks it. */
static const number *row_for(struct array x, tn_dims at, int64_t dim) {
    at.at[at.count - 2] = at.at[dim];
    at.at[at.count - 1] = 0;
    return x.count > 0 ? element_at(x, at) : NULL;
}

static void cdist(const struct model *model) {
    struct array a = model_array(model, 0), b = model_array(model, 1);
    tn_dims left = a.shape, right = b.shape;
    left.at[left.count - 1] = right.at[right.count - 2] = 1;
    right.at[right.count - 1] = b.shape.at[right.count - 2];
    struct array result = model_result(model, broadcast_shape(left, right));
    for (int64_t i = 0; i < result.count; i++) {
        tn_dims at = coordinates_of(result.shape, i);
        result.at[i] = distance(row_for(a, at, at.count - 2), row_for(b, at, at.count - 1), a.shape.at[left.count - 1],
                                model_real(model, 2, 2));
    }
}

static void pdist(const struct model *model) {
    struct array x = model_array(model, 0);
    int64_t rows = x.shape.at[0], columns = x.shape.at[1];
    number *next = model_result(model, TN_DIMS(rows * (rows - 1) / 2)).at;
    for (int64_t i = 0; i < rows; i++)
        for (int64_t j = i + 1; j < rows; j++)
            *next++ = distance(x.at + i * columns, x.at + j * columns, columns, model_real(model, 1, 2));
}

ROW("cdist", REAL,
    {"<2,3> <4,3>", "<2,1,2,3> <3,1,3> 1.0", "<2,1,2,9> <3,4,9> 2.0 1", "<26,9> <2,9>", "<2,0> <3,0> inf",
     "<2,0> <3,0> 2.0 1", "<0,2> <3,2>", "<2,2> <0,2>", "<1,2>{nan,1} <1,2>{1,5} inf",
     "<2,3> <2,4> ! SHAPE expected matrices with the same number of columns", "<2,2,3> <3,2,3> ! SHAPE cdist: ",
     "<2,3> <2,3> -1.0 ! ARGUMENT `p` must be at least 0", "<2,3> <2,3> 2.0 3 ! ARGUMENT must be 0, 1 or 2"},
    .model = cdist);
ROW("_euclidean_dist", REAL, {"<2,9> <3,9>"}, .model = cdist);
ROW("_row_distances", REAL,
    {"<2,2,3> <2,4,3> 2.0", "<2,3> <3,3> 0.0", "<2,3> <3,3> 3.0", "+<2,3> const <1,3>{-1} 0.5", "<2,2> <2,2> inf",
     "<2,2,3> <2,3> 2.0 ! SHAPE expected x2 of shape"},
    .results = {STATISTIC}, .model = cdist);
ROW("_row_distances_backward", REAL,
    {"<1,2>{1,10} <1,2>{3,4} <2,2>{0,0,3,4} 2.0 <1,2>{5,0} -> <1,2>{0.6,0.8}",
     "<1,1>{2} <1,3>{3,-3,1} <1,3>{0} inf <1,1>{3} -> <1,3>{2,-2,0}", "<2,3> <2,4> <3,4> 3.0 +<2,3>",
     "<2,2> <2,4> <3,4> 2.0 <2,3> ! SHAPE expected a gradient of shape [2, 3]"},
    .results = {STATISTIC});
ROW("pdist", REAL,
    {"<4,3>", "<3,2> 1.0", "<1,3>", "<0,3>", "<3,0>", "<3> ! SHAPE expected a matrix",
     "<2,3> -1.0 ! ARGUMENT at least 0"},
    .model = pdist);
ROW("_pair_distances", REAL, {"<5,3> 3.0", "<3,2> inf"}, .results = {STATISTIC}, .model = pdist);
