/* Rows for dropouts. */
#include "ops/table/row.h"

ROW("dropout", REAL,
    {"x 0.3 True", "x 0.3 False", "x 0 True", "x 1 True", "<2> nan False ! ARGUMENT dropout: `p` must be from 0 to 1"},
    .flags = RANDOM | MAY_ALIAS);
ROW("native_dropout", REAL, {"x 0.3 True", "x 1 True", "<2,3> 0.3 False"}, .results = {SAME, TRUTH}, .flags = RANDOM);
REAL_POINTWISE("native_dropout_backward", REAL, (a * b * c), {"<2,67> bool<2,67> 1.25", "<> bool<> 2"});

#define CHANNELS                                                                                                       \
    "<2,5,2,3> 0.3 True", "<3> 0.3 False", "<2,3> 1 True", "<0,3> 0.5 True",                                           \
        "<3> 0.5 True ! SHAPE needs a batch and channels"

ROW("alpha_dropout", REAL,
    {"<2,19> 0.3 True", "<3> 0.3 False", "<3> 1 True", "<2> 1.5 True ! ARGUMENT `p` must be from 0 to 1"},
    .flags = RANDOM | MAY_ALIAS);
ROW("feature_dropout", REAL, {CHANNELS}, .flags = RANDOM | MAY_ALIAS);
ROW("feature_alpha_dropout", REAL, {CHANNELS}, .flags = RANDOM | MAY_ALIAS);
