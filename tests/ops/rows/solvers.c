/* Linear systems, and the factorizations that solve them. */
#include "ops/table/model.h"

static void no_results(const struct model *model) {
    (void)model;
}

ROW("_linalg_check_info", 1 << TN_INT32,
    {"<2,3>{0} 'inv' 'fails'", "<0> 'inv' 'fails'", "<>{3} 'inv' 'fails' ! ARGUMENT inv: the matrix fails 3",
     "<2,2>{0,0,5,6} 'inv' 'fails' ! ARGUMENT matrix [1, 0] of the batch fails 5",
     "<2>{0,-1} 'inv' 'fails' ! ARGUMENT matrix [1] of the batch holds NaN"},
    .model = no_results, .flags = READS_VALUES);
