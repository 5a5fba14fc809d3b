/* The textbook factorizations, on vectors that hold one element from each of several matrices.

   LAPACK spends most of its time on a small matrix in calls and branches. Here nothing branches on a value: rows are
   exchanged by selecting, and a matrix that fails runs on beside the others.

   The includer defines SCALAR, WORD as the signed integer of that size, SQRT, and TABLE. */
#include "cpu/linalg/small.h"
#include "cpu/loops/vector.h"

#include <math.h>

enum { LANES = VECTOR_BYTES / sizeof(SCALAR) };
typedef SCALAR vector __attribute__((vector_size(VECTOR_BYTES)));
typedef WORD words __attribute__((vector_size(VECTOR_BYTES)));

static ALWAYS_INLINE words select_words(words mask, words chosen, words other) {
    return (mask & chosen) | (~mask & other);
}

static ALWAYS_INLINE vector select_values(words mask, vector chosen, vector other) {
    return (vector)select_words(mask, (words)chosen, (words)other);
}

/* As integers, among which NaN is the largest. So it is taken as a pivot, and spreads. */
static ALWAYS_INLINE words magnitude(vector values) {
    return (words)values & ~(words)(-(vector){0});
}

/* Keeps the first failure of each lane. */
static ALWAYS_INLINE words note_failures(words codes, words failed, int64_t step) {
    return select_words(failed & (codes == 0), (words){0} + (WORD)(step + 1), codes);
}

static void store_codes(int32_t *info, words codes) {
    for (int lane = 0; lane < LANES; lane++)
        info[lane] = (int32_t)codes[lane];
}

/* ---- Between matrices and vectors ---- */

/* The rows of column j from `first` up to `end`. */
static void load_column(vector *column, const lane_matrices *from, int64_t j, int64_t first, int64_t end) {
    for (int64_t i = first; i < end; i++) {
        int64_t offset = i * from->down + j * from->across;
        vector values = {0};
        UNROLLED for (int lane = 0; lane < LANES; lane++) values[lane] = ((const SCALAR *)from->at[lane])[offset];
        column[i] = values;
    }
}

static void store_column(const lane_matrices *to, int64_t j, const vector *column, int64_t rows) {
    for (int lane = 0; lane < LANES; lane++) {
        SCALAR *elements = (SCALAR *)to->at[lane] + j * to->across;
        for (int64_t i = 0; i < rows; i++)
            elements[i * to->down] = column[i][lane];
    }
}

/* ---- The methods ---- */

static void cholesky(const lane_matrices *factor, const lane_matrices *a, int64_t order, int32_t *info) {
    vector L[SMALL_ORDER][SMALL_ORDER]; /* by columns */
    words codes = {0};
    for (int64_t j = 0; j < order; j++) {
        load_column(L[j], a, j, j, order);
        for (int64_t k = 0; k < j; k++) {
            vector weight = L[k][j];
            for (int64_t i = j; i < order; i++)
                L[j][i] -= L[k][i] * weight;
            L[j][k] = (vector){0};
        }
        vector square = L[j][j], root;
        codes = note_failures(codes, ~((square > 0) & (square < INFINITY)), j);
        KEPT_ROLLED for (int lane = 0; lane < LANES; lane++) root[lane] = SQRT(square[lane]);
        L[j][j] = root;
        for (int64_t i = j + 1; i < order; i++)
            L[j][i] /= root;
        store_column(factor, j, L[j], order);
    }
    store_codes(info, codes);
}

/* The first row from `first` on whose element is the largest. */
static words largest_row(const vector *column, int64_t first, int64_t rows) {
    words found = (words){0} + (WORD)first;
    words largest = magnitude(column[first]);
    for (int64_t i = first + 1; i < rows; i++) {
        words better = magnitude(column[i]) > largest;
        largest = select_words(better, magnitude(column[i]), largest);
        found = select_words(better, (words){0} + (WORD)i, found);
    }
    return found;
}

static void exchange(vector *column, int64_t row, words others, int64_t rows) {
    vector leaving = column[row], arriving = leaving;
    for (int64_t i = row + 1; i < rows; i++) {
        words chosen = others == (WORD)i;
        arriving = select_values(chosen, column[i], arriving);
        column[i] = select_values(chosen, leaving, column[i]);
    }
    column[row] = arriving;
}

static void lu(const lane_matrices *factors, const lane_matrices *a, int64_t rows, int64_t columns, bool pivot,
               int32_t (*pivots)[SMALL_ORDER], int32_t *info) {
    vector LU[SMALL_ORDER][SMALL_ORDER]; /* by columns */
    words codes = {0};
    for (int64_t j = 0; j < columns; j++)
        load_column(LU[j], a, j, 0, rows);
    for (int64_t k = 0; k < rows && k < columns; k++) {
        words others = pivot ? largest_row(LU[k], k, rows) : (words){0} + (WORD)k;
        for (int64_t j = 0; j < columns && pivot; j++)
            exchange(LU[j], k, others, rows);
        for (int lane = 0; lane < LANES; lane++)
            pivots[lane][k] = (int32_t)others[lane] + 1;
        words is_zero = LU[k][k] == 0;
        codes = note_failures(codes, is_zero, k);
        vector divisor = select_values(is_zero, (vector){0} + 1, LU[k][k]);
        for (int64_t i = k + 1; i < rows; i++) {
            vector weight = LU[k][i] /= divisor;
            for (int64_t j = k + 1; j < columns; j++)
                LU[j][i] -= weight * LU[j][k];
        }
    }
    for (int64_t j = 0; j < columns; j++)
        store_column(factors, j, LU[j], rows);
    store_codes(info, codes);
}

/* Each step of a column waits for a division, so this many columns take turns. */
#define INTERLEAVED 4

static void substitute(const lane_matrices *x, const lane_matrices *a, const lane_matrices *b, int64_t order,
                       int64_t columns, bool unit) {
    vector L[SMALL_ORDER][SMALL_ORDER], X[INTERLEAVED][SMALL_ORDER]; /* by columns */
    for (int64_t k = 0; k < order; k++)
        load_column(L[k], a, k, k, order);
    for (int64_t first = 0; first < columns; first += INTERLEAVED) {
        int64_t width = smaller(INTERLEAVED, columns - first);
        for (int64_t j = 0; j < width; j++)
            load_column(X[j], b, first + j, 0, order);
        for (int64_t i = 0; i < order; i++) {
            for (int64_t j = 0; j < width; j++) {
                vector rest = X[j][i];
                for (int64_t k = 0; k < i; k++)
                    rest -= L[k][i] * X[j][k];
                X[j][i] = unit ? rest : rest / L[i][i];
            }
        }
        for (int64_t j = 0; j < width; j++)
            store_column(x, first + j, X[j], order);
    }
}

const small_loops TABLE = {.lanes = LANES, .cholesky = cholesky, .lu = lu, .substitute = substitute};
