/* Turns at OpenBLAS, and its matrix product.

   A product always runs on one thread here, and our own pool shares out its blocks. So every variant of OpenBLAS gives
   the same results, its threads never compete with ours, and concurrent callers do not queue for its workers. Only a
   large factorization asks for more threads, and gets them from the OpenMP variant, whose pool is ours. */
#include <cblas.h>
#include <limits.h>
#include <omp.h>
#include <pthread.h>

#include "cpu/blas.h"
#include "cpu/product.h"

typedef struct blas_matrix {
    enum CBLAS_TRANSPOSE order;
    int64_t leading; /* 0 if BLAS cannot read the matrix */
} blas_matrix;

/* The variant without threads shares its buffers between callers, and takes no lock of its own. */
static pthread_mutex_t turn_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_once_t prepared = PTHREAD_ONCE_INIT;
static bool needs_lock;

/* Each turn is a reader, and a fork the writer: OpenBLAS has locks of its own, which a child could find taken. */
static pthread_rwlock_t gate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

static void close_gate(void) {
    pthread_rwlock_wrlock(&gate);
}

static void leave_gate(void) {
    pthread_rwlock_unlock(&gate);
}

/* It counts the readers that were waiting, and they are gone. */
static void renew_gate(void) {
    leave_gate();
    gate = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
}

__attribute__((constructor)) static void survive_fork(void) {
    pthread_atfork(close_gate, leave_gate, renew_gate);
}

static void prepare(void) {
    needs_lock = openblas_get_parallel() == OPENBLAS_SEQUENTIAL;
    if (openblas_get_parallel() == OPENBLAS_THREAD)
        openblas_set_num_threads(1);
}

bool blas_has_threads(void) {
    return openblas_get_parallel() == OPENBLAS_OPENMP && !omp_in_parallel();
}

blas_turn blas_begin(int threads) {
    pthread_rwlock_rdlock(&gate);
    pthread_once(&prepared, prepare);
    blas_turn turn = {omp_get_max_threads(), needs_lock || threads > 1};
    omp_set_num_threads(threads); /* which the OpenMP variant reads at each call */
    if (turn.locked)
        pthread_mutex_lock(&turn_lock);
    return turn;
}

void blas_end(blas_turn turn) {
    if (turn.locked)
        pthread_mutex_unlock(&turn_lock);
    omp_set_num_threads(turn.outer_threads);
    leave_gate();
}

static blas_matrix describe(const cpu_matrix *matrix, int64_t rows, int64_t columns) {
    if (matrix->column_stride == 1 && (rows == 1 || matrix->row_stride >= columns))
        return (blas_matrix){CblasNoTrans, rows == 1 ? columns : matrix->row_stride};
    if (matrix->row_stride == 1 && (columns == 1 || matrix->column_stride >= rows))
        return (blas_matrix){CblasTrans, columns == 1 ? rows : matrix->column_stride};
    return (blas_matrix){CblasNoTrans, 0};
}

bool blas_accepts_matrix(const cpu_matrix *matrix, int64_t rows, int64_t columns) {
    int64_t leading = describe(matrix, rows, columns).leading;
    return leading > 0 && larger(leading, larger(rows, columns)) <= INT_MAX;
}

bool blas_accepts(const cpu_product *product) {
    return product->dtype != TN_INT64 && blas_accepts_matrix(&product->a, product->rows, product->depth) &&
           blas_accepts_matrix(&product->b, product->depth, product->columns) &&
           blas_accepts_matrix(&product->c, product->rows, product->columns);
}

static void call_gemm(const cpu_product *product) {
    blas_matrix a = describe(&product->a, product->rows, product->depth);
    blas_matrix b = describe(&product->b, product->depth, product->columns);
    blas_matrix c = describe(&product->c, product->rows, product->columns);
    float beta = product->bias ? 1 : 0;
#define GEMM(function, one, kept)                                                                                      \
    function(CblasRowMajor, a.order, b.order, (blasint)product->rows, (blasint)product->columns,                       \
             (blasint)product->depth, one, (const void *)product->a.data, (blasint)a.leading,                          \
             (const void *)product->b.data, (blasint)b.leading, kept, (void *)product->c.data, (blasint)c.leading)
    if (product->dtype == TN_FLOAT32)
        GEMM(cblas_sgemm, 1, beta);
    else if (product->dtype == TN_FLOAT64)
        GEMM(cblas_dgemm, 1, beta);
    else
        GEMM(cblas_zgemm, (&(tn_complex128){1, 0}), (&(tn_complex128){beta, 0}));
#undef GEMM
}

void blas_multiply(const cpu_product *product) {
    if (product->bias)
        product_start(product);
    blas_turn turn = blas_begin(1);
    call_gemm(product);
    blas_end(turn);
}
