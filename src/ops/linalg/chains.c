/* Repeated products: powers of a matrix, chains of matrices, and powers of numbers. */
#include "core/heap.h"
#include "ops/linalg/linalg.h"

#include <math.h>

/* ---- Powers of a matrix ---- */

static tn_tensor *positive_power(tn_tensor *A, uint64_t exponent) {
    if (exponent == 1)
        return A;
    tn_scope scope = tn_scope_begin();
    tn_tensor *root = positive_power(A, exponent / 2), *square = tn_matmul(root, root);
    return tn_scope_end_with(scope, exponent % 2 ? tn_matmul(square, A) : square);
}

static void matrix_power_compose(tn_op_call *call) {
    const tn_array *a = tn_arg_array(call, 0);
    int64_t n = tn_arg_int(call, 1);
    if (!check_dtype(call, a->dtype, NUMERIC) || !check_square_shape(call, 0, "A"))
        return;
    tn_tensor *A = tn_arg_tensor(call, 0);
    if (n < 0)
        tn_set_result(call, 0, positive_power(tn_linalg_inv(A), -(uint64_t)n));
    else if (n == 0) /* it keeps A's history, with a gradient of zero */
        tn_set_result(call, 0, tn_where(tn_bool(true), identity_for(A, rows_of(a)), A));
    else
        tn_set_result(call, 0, n == 1 ? tn_clone(A) : positive_power(A, (uint64_t)n));
}

const tn_op matrix_power_op = {
    SCHEMA("linalg_matrix_power(Tensor self, int n) -> Tensor"),
    .aliases = "matrix_power",
    .compose = matrix_power_compose,
    AUTOCAST(INSIDE, INSIDE),
};

tn_tensor *tn_linalg_matrix_power(tn_tensor *A, int64_t n) {
    return CALL(matrix_power_op, TENSOR(A), INT(n));
}

/* ---- Chains ---- */

/* The search for the best order takes count^3 / 6 steps. */
enum { LONGEST_CHAIN = 1024 };

/* The cheapest way to multiply a run of matrices: the part up to `cut` times the part after it. */
struct run {
    double cost;
    int64_t cut;
};

struct chain {
    tn_list *matrices;
    int64_t count;
    double sizes[LONGEST_CHAIN + 1]; /* matrix i is sizes[i] by sizes[i + 1] */
    struct run runs[];               /* from `first` to `last` at first * count + last */
};

static struct run *run_of(struct chain *chain, int64_t first, int64_t last) {
    return &chain->runs[first * chain->count + last];
}

static void plan_chain(struct chain *chain) {
    for (int64_t last = 0; last < chain->count; last++) {
        *run_of(chain, last, last) = (struct run){0, last};
        for (int64_t first = last - 1; first >= 0; first--) {
            struct run best = {INFINITY, first};
            for (int64_t cut = first; cut < last; cut++) {
                double cost = run_of(chain, first, cut)->cost + run_of(chain, cut + 1, last)->cost +
                              chain->sizes[first] * chain->sizes[cut + 1] * chain->sizes[last + 1];
                best = cost <= best.cost ? (struct run){cost, cut} : best;
            }
            *run_of(chain, first, last) = best;
        }
    }
}

/* Each partial product is freed as soon as it has been used. */
static tn_tensor *multiply_run(struct chain *chain, int64_t first, int64_t last) {
    if (first == last)
        return tn_list_get(chain->matrices, first);
    int64_t cut = run_of(chain, first, last)->cut;
    tn_tensor *left = multiply_run(chain, first, cut), *right = multiply_run(chain, cut + 1, last);
    tn_tensor *product = tn_matmul(left, right);
    tn_free(left);
    tn_free(right);
    return product;
}

/* Checks the shapes, and notes the sizes. */
static bool measure_chain(const tn_op_call *call, struct chain *chain, bool takes_vectors) {
    const tn_array *items = tn_arg_arrays(call, 0)->at;
    for (int64_t i = 0; i < chain->count; i++) {
        const tn_array *item = &items[i];
        bool is_vector = takes_vectors && item->ndim == 1 && (i == 0 || i == chain->count - 1);
        if (!is_vector && item->ndim != 2) {
            tn_call_fail(call, TN_ERROR_SHAPE, "tensor %lld must be a matrix, but has shape %s", (long long)i,
                         array_shape_text(item).text);
            return false;
        }
        if (i > 0 && item->shape[0] != items[i - 1].shape[items[i - 1].ndim - 1]) {
            tn_call_fail(call, TN_ERROR_SHAPE, "cannot multiply tensor %lld of shape %s by tensor %lld of shape %s",
                         (long long)i - 1, array_shape_text(&items[i - 1]).text, (long long)i,
                         array_shape_text(item).text);
            return false;
        }
        chain->sizes[i] = is_vector && i == 0 ? 1 : (double)item->shape[0];
        chain->sizes[i + 1] = is_vector && i > 0 ? 1 : (double)item->shape[item->ndim - 1];
    }
    return true;
}

static void multiply_chain(tn_op_call *call, int64_t shortest, bool takes_vectors) {
    int64_t count = tn_arg_arrays(call, 0)->count;
    if (count < shortest || count > LONGEST_CHAIN) {
        tn_call_fail(call, TN_ERROR_ARGUMENT, "takes %lld to %d tensors, but got %lld", (long long)shortest,
                     LONGEST_CHAIN, (long long)count);
        return;
    }
    struct chain *chain = heap_alloc(sizeof *chain + (size_t)(count * count) * sizeof(struct run));
    if (!chain)
        return;
    chain->matrices = tn_arg_list(call, 0);
    chain->count = count;
    if (measure_chain(call, chain, takes_vectors)) {
        plan_chain(chain);
        tn_tensor *product = multiply_run(chain, 0, count - 1);
        tn_set_result(call, 0, count == 1 ? tn_clone(product) : product);
    }
    free(chain);
}

static void multi_dot_compose(tn_op_call *call) {
    multiply_chain(call, 2, true);
}

const tn_op multi_dot_op = {
    SCHEMA("linalg_multi_dot(Tensor[] tensors) -> Tensor"),
    .compose = multi_dot_compose,
    AUTOCAST(INSIDE, LOWER),
};

tn_tensor *tn_linalg_multi_dot(tn_list *tensors) {
    return CALL(multi_dot_op, LIST(tensors));
}

static void chain_matmul_compose(tn_op_call *call) {
    multiply_chain(call, 1, false);
}

const tn_op chain_matmul_op = {
    SCHEMA("chain_matmul(Tensor[] matrices) -> Tensor"),
    .compose = chain_matmul_compose,
    AUTOCAST(INSIDE, LOWER),
};

/* ---- Powers of numbers ---- */

/* From the arguments (x, N); or NULL, with an error. */
static tn_tensor *increasing_powers(tn_op_call *call) {
    const tn_array *x = tn_arg_array(call, 0);
    int64_t columns = arg_is_none(call, 1) ? size_along(x, x->ndim - 1) : tn_arg_int(call, 1);
    if (columns < 0)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "the number of columns must not be negative, but is %lld",
                     (long long)columns);
    if (columns < 0 || !check_dtype(call, x->dtype, NUMERIC) || !check_ndim(call, x->ndim + 1))
        return NULL;
    tn_tensor *bases = tn_unsqueeze(tn_atleast_1d(tn_arg_tensor(call, 0)), -1);
    tn_tensor *is_first = tn_eq(tn_arange(0, columns, 1, TN_INT64, x->device), tn_int(0));
    return tn_cumprod(tn_where(is_first, tn_int(1), bases), -1);
}

static void linalg_vander_compose(tn_op_call *call) {
    tn_set_result(call, 0, increasing_powers(call));
}

const tn_op linalg_vander_op = {
    SCHEMA("linalg_vander(Tensor x, *, int? N=None) -> Tensor"),
    .compose = linalg_vander_compose,
};

tn_tensor *tn_linalg_vander(tn_tensor *x, int64_t columns) {
    return CALL(linalg_vander_op, TENSOR(x), INT(columns));
}

static void vander_compose(tn_op_call *call) {
    const tn_array *x = tn_arg_array(call, 0);
    if (x->ndim != 1) {
        tn_call_fail(call, TN_ERROR_SHAPE, "expected a vector, but got shape %s", array_shape_text(x).text);
        return;
    }
    tn_tensor *powers = increasing_powers(call);
    tn_set_result(call, 0, tn_arg_int(call, 2) ? powers : tn_fliplr(powers));
}

const tn_op vander_op = {
    SCHEMA("vander(Tensor x, int? N=None, bool increasing=False) -> Tensor"),
    .compose = vander_compose,
};
