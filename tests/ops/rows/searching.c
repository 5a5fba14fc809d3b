/* Rows for distinct values, searches and histograms. */
#include "ops/table/row.h"

/* ---- Distinct values ---- */

ROW("_unique2", BOOL | ORDERED,
    {"<2,3>{1,0,1,1,0,1} True True True -> <2>{0,1} int64<2,3>{1,0,1,1,0,1} int64<2>{2,4}",
     "ordered: <5>{7,3,7,9,3} -> <3>{3,7,9} int64<0> int64<0>", "<>{1} True True True -> <1>{1} int64<>{0} int64<1>{1}",
     "real: <5>{nan,0,nan,-0,-2} False True True -> <4>{-2,0,nan,nan} int64<5>{2,1,3,1,0} int64<4>{1,2,1,1}",
     "<0,2> True True True -> <0> int64<0,2> int64<0>", "<2,3>"},
    .results = {SAME, INDEX, INDEX}, .flags = READS_VALUES);
ROW("_unique", BOOL | ORDERED, {"<3>{1,0,1} True True -> <2>{0,1} int64<3>{1,0,1}", "<4>"}, .results = {SAME, INDEX},
    .flags = READS_VALUES);
ROW("unique_dim", BOOL | ORDERED,
    {"<4,3>{1,0,1,0,1,1,1,0,0,1,0,1} 0 -> <3,3>{0,1,1,1,0,0,1,0,1} int64<4>{2,0,1,2} int64<3>{1,1,2}",
     "ordered: <2,3,1>{5,2,5,1,9,1} -2 -> <2,2,1>{2,5,9,1} int64<3>{1,0,1} int64<2>{1,2}",
     "<0,3> 0 -> <0,3> int64<0> int64<0>", "<3,2> 0", "<0,3> 1 ! SHAPE unique_dim: the slices along dimension 1"},
    .results = {SAME, INDEX, INDEX}, .flags = READS_VALUES);
ROW("unique_consecutive", BOOL | ORDERED,
    {"<2,3>{1,1,0,0,0,1} True True -> <3>{1,0,1} int64<2,3>{0,0,1,1,1,2} int64<3>{2,3,1}",
     "<2,3>{1,1,1,0,0,1} True True 1 -> <2,2>{1,1,0,1} int64<3>{0,0,1} int64<2>{2,1}", "<2,3>",
     "<3>{1,1,0} False False 0 -> <2>{1,0} int64<0> int64<0>"},
    .results = {SAME, INDEX, INDEX}, .flags = READS_VALUES);
ROW("unique_dim_consecutive", BOOL | ORDERED,
    {"<4,2>{1,0,1,0,1,1,1,0} 0 -> <3,2>{1,0,1,1,1,0} int64<4>{0,0,1,2} int64<3>{2,1,1}", "<3,2> 1"},
    .results = {SAME, INDEX, INDEX}, .flags = READS_VALUES);

/* ---- Searching ---- */

#define STEPS "<5>{1,3,3,5,9}"
#define PROBES "<2,3>{0,3,4,9,10,1}"

ROW("_search", ORDERED,
    {STEPS " " PROBES " False False -> int64<2,3>{0,1,3,4,5,0}",
     STEPS " " PROBES " True True -> int32<2,3>{0,3,3,5,5,1}", "<1> <2> False False",
     "<2,3> <3,3> False False ! SHAPE cannot search [2, 3] for [3, 3]"},
    .results = {INDEX});
ROW("searchsorted.Tensor", ORDERED,
    {"<2,3>{1,3,5,2,4,6} <2,2>{3,6} -> int64<2,2>{1,3,1,2}", STEPS " 3 False False 'right' -> int64<>{3}",
     STEPS " 3.5 -> int64<>{3}", "<0> <2> -> int64<2>{0}",
     "<3>{5,1,3} <2>{2,4} False False None int64<3>{1,2,0} -> int64<2>{1,2}",
     "real: <3>{-inf,-0,inf} <4>{nan,0,inf,-inf} -> int64<4>{3,1,2,0}",
     "<3> <2> False True 'left' ! ARGUMENT `right` is set, but `side` is \"left\"",
     "<3> <2> False False None int64<3>{0,1,3} ! INDEX index 3 is out of range"},
    .results = {INDEX});
ROW("bucketize.Tensor", ORDERED,
    {PROBES " " STEPS " -> int64<2,3>{0,1,3,4,5,0}", "3 " STEPS " True True -> int32<>{3}", "<2> <1>",
     "<2> <2,2> ! SHAPE bucketize: `boundaries` must be a vector"},
    .results = {INDEX});
ROW("isin.Tensor_Tensor", ORDERED,
    {PROBES " <2,2>{9,1,3,9} -> bool<2,3>{0,1,0,1,0,1}", PROBES " 4 False True -> bool<2,3>{1,1,0,1,1,1}",
     "5 " STEPS " -> bool<>{1}", "<2> <0> False True -> bool<2>{1}",
     "real: <4>{nan,inf,2,1} <6>{nan,nan,2,nan,inf,nan} -> bool<4>{0,1,1,0}"},
    .results = {TRUTH});

/* ---- Counting ---- */

ROW("_count_bins", INTEGER,
    {"<2,3>{1,3,1,0,7,1} 4 -> int64<4>{1,3,0,1}", "int64<2>{-1,1} 2 -> int64<2>{0,1}", "<0> 2 -> int64<2>{0}"},
    .results = {INDEX});
ROW("bincount", INTEGER,
    {"<4>{1,3,1,0} -> int64<4>{1,2,0,1}", "<3>{1,0,1} float32<3>{0.5,1,2} 3 -> float32<3>{1,2.5,0}",
     "<2>{1,1} <2>{2,3} -> float64<2>{0,5}", "<0> None 2 -> int64<2>{0}",
     "int8<2>{1,-1} ! ARGUMENT bincount: there is no bin for -1", "<2,2> ! SHAPE expected a vector"},
    .results = {INDEX}, .flags = READS_VALUES);
ROW("histc", REAL,
    {"<2,3>{1,2,1,5,3,4} 4 -> <4>{2,1,1,2}", "<6>{nan,0,3,4,-1,inf} 2 0 4 -> <2>{1,2}", "<2>{7} 3 -> <3>{0,2,0}",
     "<0> 2 -> <2>{0}", "<5> 3", "<2>{1,inf} ! ARGUMENT histc: the elements are not all finite",
     "<2> 0 ! ARGUMENT cannot make 0 bins", "<2> 2 3 1 ! ARGUMENT cannot make bins from 3 to 1"},
    .flags = CUTS_GRADIENT);
ROW("histogram.bin_ct", REAL,
    {"<2,3>{1,2,1,5,3,4} 4 -> <4>{2,1,1,2} <5>{1,2,3,4,5}", "<0> 2 -> <2>{0} <3>{0,0.5,1}",
     "<>{2} 1 -> <1>{1} <2>{1.5,2.5}", "<4>{0,3,4,9} 2 [0,4] <4>{1,1,2,5} True -> <2>{0.125,0.375} <3>{0,2,4}",
     "<5>{0,3,4,1,2} 2 None +<5> True", "<2> 2 [0,1,2] ! ARGUMENT `range` must hold 2 numbers",
     "<2> 2 None <3> ! SHAPE expected a weight of shape [2]"});
ROW("histogram.bins_tensor", REAL,
    {"<6>{0,1,2,4,nan,5} <3>{0,1,4} -> <2>{1,3} <3>{0,1,4}", "<4>{0,1,2,3} <3>{0,1,4} +<4> True",
     "<2> <1> ! SHAPE edges must be a vector of at least 2"});

#define POINTS "<4,2>{0,0,2,4,2,1,0.5,4}"

ROW("histogramdd", REAL,
    {POINTS " [2,1] -> <2,1>{2,2} <3>{0,1,2} <2>{0,4}", POINTS " 2 [0,2,0,2] -> <2,2>{1,0,0,1} <3>{0,1,2} <3>{0,1,2}",
     POINTS " [2,2] None +<4> True", "<3> 2 ! SHAPE histogramdd: expected points",
     POINTS " [2,2,2] ! ARGUMENT `bins` must hold 1 or 2 counts"});
ROW("histogramdd.TensorList_bins", REAL,
    {POINTS " (<3>{0,1,2} <3>{0,1,5}) None None True -> <2,2>{0.25,0.0625,0,0.125} <3>{0,1,2} <3>{0,1,5}",
     POINTS " (<2>{0,2} <3>{0,1,5}) None <4>", POINTS " (<2>{0,2}) ! ARGUMENT expected edges for 2 coordinates"});
