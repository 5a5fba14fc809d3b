/* Rows for random numbers. */
#include "ops/table/row.h"

ROW("rand", INEXACT, {"[2,67] dtype device -> <2,67>"}, .flags = RANDOM);
ROW("randn", INEXACT, {"[2,67] dtype device -> <2,67>"}, .flags = RANDOM);
ROW("rand_like", INEXACT, {"<2,67> -> <2,67>"}, .flags = RANDOM);
ROW("randn_like", INEXACT, {"<2,67> -> <2,67>"}, .flags = RANDOM);
ROW("randint.low", BOOL | ORDERED, {"0 2 [2,67] dtype device -> <2,67>", "-5 5 [3] None device -> int64<3>"},
    .flags = RANDOM);
ROW("uniform", INEXACT, {"x", "x -3 5", "<2> 1 0 ! ARGUMENT uniform: `from` must not exceed `to`"},
    .flags = RANDOM | FINITE);
ROW("normal_functional", INEXACT, {"x", "x 3 0.5", "<2> 0 -1 ! ARGUMENT `std` must not be negative, but is -1"},
    .flags = RANDOM | FINITE);
ROW("random.from", BOOL | ORDERED,
    {"x 0 2", "ordered: x 3 100", "<2> 1 1 ! ARGUMENT random: there are no whole numbers in [1, 1)",
     "float32: <2> 0 20000000 ! ARGUMENT float32 cannot hold every whole number"},
    .flags = RANDOM | FINITE);
ROW("bernoulli.p", BOOL | ORDERED, {"x 0.3", "<2> 1.5 ! ARGUMENT bernoulli: `p` must be from 0 to 1, but is 1.5"},
    .flags = RANDOM | FINITE);
