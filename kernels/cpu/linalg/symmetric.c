/* The eigenvectors of a large real symmetric matrix. The steps are syevd's: reduce to tridiagonal form, solve that, and
   apply the reflectors of the reduction. LAPACK applies 32 at a time, through transposed copies, which takes a third
   of its time. Here a panel of them is three products. */
#include "cpu/linalg/spectral.h"
#include "cpu/linalg/systems.h"

typedef void sytrd_routine(const char *uplo, const int *n, void *a, const int *lda, void *d, void *e, void *tau,
                           void *work, const int *lwork, int *info, size_t uplo_size);
typedef void stedc_routine(const char *compz, const int *n, void *d, void *e, void *z, const int *ldz, void *work,
                           const int *lwork, void *iwork, const int *liwork, int *info, size_t compz_size);
sytrd_routine ssytrd_, dsytrd_;
stedc_routine sstedc_, dstedc_;

/* A panel's products fit in what stedc has finished with, from this order on. */
enum { PANEL = 96, LEAST_ORDER = 2 * PANEL };

static void set_element(block matrix, int64_t row, int64_t column, double value) {
    char *element = block_at(matrix, row, column).data;
    if (matrix.dtype == TN_FLOAT32)
        *(float *)element = (float)value;
    else
        *(double *)element = value;
}

/* Whether the reduction can neither overflow nor underflow. For other matrices syevd scales first. */
static bool has_moderate_scale(block a, int n) {
    bool any_large_enough = false, any_too_large = false;
    for (int column = 0; column < n; column++) {
        const void *elements = block_at(a, column, column).data;
        for (int i = 0; i < n - column; i++) {
            double size = fabs(a.dtype == TN_FLOAT32 ? ((const float *)elements)[i] : ((const double *)elements)[i]);
            any_large_enough |= size >= 1e-15;
            any_too_large |= size > 1e15;
        }
    }
    return any_large_enough && !any_too_large;
}

/* The product of reflectors I - tau v v^T is I - V T V^T, where T^-1 has V^T V above its diagonal and 1 / tau on it. */
static void apply_panel(block v, block tau, block z, int rows, int count, int n, char *work) {
    int64_t size = element_size(v.dtype);
    block gram = {work, count, v.dtype, false}, w = {work + size * count * count, count, v.dtype, false};
    block transposed = {v.data, v.leading, v.dtype, true};
    memset(work, 0, (size_t)(size * count * (count + n)));
    clear_triangle(v, count, true);
    for (int i = 0; i < count; i++) {
        set_element(v, i, i, 1);
        if (real_part_at(tau, i, 0) == 0)
            memset(block_at(v, 0, i).data, 0, (size_t)(size * rows));
    }
    subtract_product(gram, transposed, v, count, count, rows);
    for (int i = 0; i < count; i++)
        set_element(gram, i, i, real_part_at(tau, i, 0) == 0 ? -1 : -1 / real_part_at(tau, i, 0));
    subtract_product(w, transposed, z, count, n, rows);
    divide_left((triangle){gram, true, false}, w, count, n);
    subtract_product(z, v, w, rows, n, count);
}

bool diagonalize_symmetric(const working_matrix *matrix, void *data, void *values, syevd_workspace space, int *info) {
    int n = matrix->rows;
    block a = {data, matrix->leading, matrix->dtype, false};
    if (n < LEAST_ORDER || is_complex_dtype(a.dtype) || !has_moderate_scale(a, n))
        return false;
    int64_t size = element_size(a.dtype);
    block beside = {space.work, n, a.dtype, false}, tau = block_at(beside, 0, 1), z = block_at(beside, 0, 2);
    char *work = block_at(z, 0, n).data;
    int lwork = space.lwork - (n + 2) * n;
    (a.dtype == TN_FLOAT32 ? ssytrd_ : dsytrd_)("L", &n, a.data, &a.leading, values, beside.data, tau.data, work,
                                                &lwork, info, 1);
    (a.dtype == TN_FLOAT32 ? sstedc_ : dstedc_)("I", &n, values, beside.data, z.data, &n, work, &lwork, space.iwork,
                                                &space.liwork, info, 1);
    for (int first = (n - 2) / PANEL * PANEL; first >= 0; first -= PANEL) {
        int rows = n - 1 - first;
        apply_panel(block_at(a, first + 1, first), block_at(tau, first, 0), block_at(z, first + 1, 0), rows,
                    rows < PANEL ? rows : PANEL, n, work);
    }
    copy_columns(a.data, a.leading * size, z.data, n * size, n * size, n);
    return true;
}
