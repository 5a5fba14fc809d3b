/* Rows for dropouts. */
#include "ops/table/row.h"

ROW("dropout", REAL,
    {"x 0.3 True", "x 0.3 False", "x 0 True", "x 1 True", "<2> nan False ! ARGUMENT dropout: `p` must be from 0 to 1"},
    .flags = RANDOM | MAY_ALIAS);
ROW("native_dropout", REAL, {"x 0.3 True", "x 1 True", "<2,3> 0.3 False"}, .results = {SAME, TRUTH}, .flags = RANDOM);
REAL_POINTWISE("native_dropout_backward", REAL, (a * b * c), {"<2,67> bool<2,67> 1.25", "<> bool<> 2"});
