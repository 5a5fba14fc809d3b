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
ROW("random.to", BOOL | ORDERED, {"<2,5> 2"}, .flags = RANDOM);
ROW("random", BOOL | ORDERED, {"<2,5>"}, .flags = RANDOM);

/* ---- Other ways to give the size, the range or a generator ---- */

ROW("rand.generator", INEXACT, {"[2,5] None dtype device -> <2,5>"}, .flags = RANDOM);
ROW("randn.generator", INEXACT, {"[2,5] None dtype device -> <2,5>"}, .flags = RANDOM);
ROW("rand_like.generator", INEXACT, {"<2,5> None -> <2,5>"}, .flags = RANDOM);
ROW("randn_like.generator", INEXACT, {"<2,5> None -> <2,5>"}, .flags = RANDOM);
ROW("normal.float_float", INEXACT, {"3 0.5 [2,5] None dtype device -> <2,5>"}, .flags = RANDOM);
ROW("randint.low_generator", BOOL | ORDERED, {"1 2 [3] None dtype device -> <3>{1}"});
ROW("randint", BOOL | ORDERED, {"1 [3] dtype device -> <3>{0}"});
ROW("randint.generator", BOOL | ORDERED, {"1 [3] None dtype device -> <3>{0}"});
ROW("randint_like.low_dtype", BOOL | ORDERED, {"<3> 1 2 -> <3>{1}"}, .flags = CUTS_GRADIENT);
ROW("randint_like.low_generator_dtype", BOOL | ORDERED, {"<3> 1 2 None -> <3>{1}"}, .flags = CUTS_GRADIENT);
ROW("randint_like", BOOL | ORDERED, {"<3> 1 -> <3>{0}"}, .flags = CUTS_GRADIENT);
ROW("randint_like.generator", BOOL | ORDERED, {"<3> 1 None -> <3>{0}"}, .flags = CUTS_GRADIENT);
ROW("randperm", ORDERED,
    {"67 dtype device -> <67>", "0 None device -> int64<0>",
     "130 int8 device ! ARGUMENT cannot permute 130 numbers of dtype int8"},
    .flags = RANDOM);
ROW("randperm.generator", ORDERED, {"5 None dtype device -> <5>"}, .flags = RANDOM);

/* ---- Distributions ---- */

ROW("exponential", REAL, {"<2,9>", "<> 3", "<0>", "<2> 0 ! ARGUMENT exponential: `lambd` must be positive, but is 0"},
    .flags = RANDOM);
ROW("cauchy", REAL, {"<2,9>", "<3> 1 0.5", "<2> 0 -1 ! ARGUMENT `sigma` must be positive"}, .flags = RANDOM);
ROW("log_normal", REAL, {"<2,9> 0 0.5", "<2> 0 0 ! ARGUMENT `std` must be positive"}, .flags = RANDOM);
ROW("geometric", ORDERED, {"<2,9> 0.25", "<2> 1 ! ARGUMENT `p` must be above 0 and below 1, but is 1"},
    .flags = RANDOM);
ROW("bernoulli", REAL, {"<2,9>{0.25,0.5,1}", "<0>", "<2>{0,1.5} ! ARGUMENT bernoulli: `p` must be from 0 to 1"},
    .flags = RANDOM);
ROW("bernoulli.Tensor", BOOL | ORDERED,
    {"<2,3> float32<3>{0.25,0.5,1}", "real: <2,3> <3>{0.25,0.5,1}",
     "<3> float32<2,3>{0.5} ! SHAPE probabilities of shape [2, 3] do not broadcast to [3]"},
    .flags = RANDOM);
/* As in PyTorch, its gradient is zero although a draw moves with its parameters, so differences cannot check it. */
ROW("normal.Tensor_Tensor", INEXACT,
    {"const <2,3>", "<0>", "real: const <2,1> const +<3> -> <2,3>", "real: 5 const +<3> -> <3>",
     "real: <2> <2>{1,-1} ! ARGUMENT normal: `std` must not be negative"},
    .flags = RANDOM);
ROW("_poisson", REAL, {"+<2,9>", "<2,4>{0,9.5,10,3000,inf,nan,-1,40}"}, .flags = RANDOM);
ROW("poisson", REAL, {"+<2,3>", "<0>", "<2>{1,nan} ! ARGUMENT poisson: a rate is negative or NaN"}, .flags = RANDOM);
ROW("_binomial", REAL,
    {"<2,4>{0,5,40,200} <2,4>{0.5,0.25,0.75,0.5,1}", "<0> <0>", "<4>{7,7,-1,2.5} <4>{0,1,0.5,0.5} -> <4>{0,7,nan,nan}",
     "<2> <3> ! SHAPE expected two tensors of one shape, but got [2] and [3]"},
    .flags = RANDOM);
ROW("binomial", REAL,
    {"<2,1>{3,50} <3>{0.25,0.5,1} -> <2,3>", "<0> <0>",
     "<2>{1,1.5} <2>{0.5} ! ARGUMENT binomial: `count` must be a whole number",
     "<2>{1,inf} <2>{0.5} ! ARGUMENT `count` must be a whole number",
     "<2>{4} <2>{0.5,1.5} ! ARGUMENT binomial: `prob` must be from 0 to 1"},
    .flags = RANDOM);
ROW("_von_mises", REAL, {"+<2,9>", "<3>{-1,inf,nan} -> <3>{nan}"}, .flags = RANDOM | CUTS_GRADIENT);
/* A draw by rejection does not keep its quantile, so differences cannot check the derivative. The tests of
   distributions do. */
ROW("_standard_gamma", REAL, {"const +<2,9>", "<0>", "<4>{0,-1,inf,nan} -> <4>{nan}"}, .flags = RANDOM | FIRST_ORDER);
ROW("_standard_gamma_grad", REAL,
    {"+<2,9> +<2,9>", "<5>{0.5,2,1,256,2} <5>{0.25,3,8,240,0} -> <5>{0.908014492,1.32179852,2.76893685,0.968708226,0}"},
    .flags = NO_DERIVATIVE);
ROW("multinomial", REAL,
    {"+<2,9> 4 -> int64<2,4>", "+<5> 9 True -> int64<9>", "+<0,3> 2 -> int64<0,2>",
     "<2,2>{1,1,0,0} 1 ! ARGUMENT multinomial: weights must be finite", "<2>{1,-1} 2 ! ARGUMENT weights must be finite",
     "<2>{1,nan} 2 True ! ARGUMENT weights must be finite", "<2>{1,inf} 1 ! ARGUMENT weights must be finite",
     "+<2> 3 ! ARGUMENT cannot draw 3 of 2 categories without replacement", "+<2> 0 ! ARGUMENT must be positive"},
    .results = {INDEX}, .flags = RANDOM);
ROW("_assert_async.msg", ALL,
    {"<1>{1}", "<>{0} 'no_luck' ! ARGUMENT no_luck", "<2> ! SHAPE expected one element, but got shape [2]"},
    .flags = UNINITIALISED);
