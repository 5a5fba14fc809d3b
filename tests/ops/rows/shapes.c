/* Rows for the composed ways to reshape, move, split and stack. */
#include "ops/table/row.h"

ROW("squeeze.dims", ALL,
    {"<1,3,1,1>{..} [0,1,-1] -> <3,1>{..}", "<1,2> [] -> <1,2>", "<> [0] -> <>", "<1,2> [0,0] ! ARGUMENT named twice"},
    .flags = VIEW);
ROW("atleast_1d", ALL, {"<>{3} -> <1>{3}", "<2,3> -> <2,3>"}, .flags = VIEW);
ROW("atleast_2d", ALL, {"<3>{..} -> <1,3>{..}", "<> -> <1,1>", "<2,0,3> -> <2,0,3>"}, .flags = VIEW);
ROW("atleast_3d", ALL, {"<3>{..} -> <1,3,1>{..}", "<> -> <1,1,1>", "<2,3> -> <2,3,1>", "<2,1,2> -> <2,1,2>"},
    .flags = VIEW);
ROW("unflatten.int", ALL,
    {"<2,6>{..} 1 [-1,2] -> <2,3,2>{..}", "<4,3> 0 [2,1,2] -> <2,1,2,3>", "<0,4> 1 [2,-1] -> <0,2,2>",
     "<2,6> 1 [4,-1] ! SHAPE unflatten: cannot arrange the 6 elements",
     "<1> 0 [] ! ARGUMENT unflatten: `sizes` is empty"},
    .flags = VIEW);
ROW("ravel", ALL, {"<2,3>{..} -> <6>{..}", "<> -> <1>", "<2,0> -> <0>"}, .flags = VIEW);
ROW("view_as", ALL, {"<2,3>{..} const <3,2> -> <3,2>{..}", "<2,3> const <6>"}, .flags = VIEW | CONTIGUOUS);
ROW("reshape_as", ALL, {"<2,3>{..} const <3,2> -> <3,2>{..}", "<2,3> const <6>"}, .flags = VIEW);
ROW("expand_as", ALL, {"<2>{..} const <2,2> -> <2,2>{0,1}", "<2,1> const <2,3>"}, .flags = VIEW);
ROW("contiguous", ALL, {"<2,3>{..} -> <2,3>{..}", "<2,3,2,2> channels_last"}, .flags = MAY_ALIAS);
ROW("to.dtype", ALL, {"<2,3>{..} dtype -> <2,3>{..}", "<2,3> dtype False True"}, .flags = MAY_ALIAS);

ROW("movedim.intlist", ALL,
    {"<2,1,3>{..} [2] [0] -> <3,2,1>{0,3,1,4,2,5}", "<2,3,4,1> [0,-1] [2,0] -> <1,3,2,4>", "<> 0 -1 -> <>",
     "<2,3> [0,1] [0] ! ARGUMENT movedim: cannot move dimensions [0, 1] to [0]"},
    .flags = VIEW);
ROW("numpy_T", ALL, {"<2,1,3>{..} -> <3,1,2>{0,3,1,4,2,5}", "<2,3> -> <3,2>", "<> -> <>"}, .flags = VIEW);
ROW("mT", ALL, {"<1,2,3>{..} -> <1,3,2>{0,3,1,4,2,5}", "<2,3> -> <3,2>", "<3> ! SHAPE mT: expected matrices"},
    .flags = VIEW);
ROW("adjoint", ALL, {"<1,2,3>{..} -> <1,3,2>{0,3,1,4,2,5}", "<2,3> -> <3,2>", "<> -> <>"}, .flags = MAY_ALIAS);
ROW("broadcast_tensors", ALL,
    {"(<2,1>{0,1} <2>{2,3}) -> <2,2>{0,0,1,1} <2,2>{2,3}", "(<> <2,3> <3>) -> <2,3> <2,3> <2,3>",
     "(<2> <3>) ! SHAPE broadcast_tensors: cannot broadcast [2] with [3]"},
    .flags = MAY_ALIAS);
ROW("meshgrid.indexing", ALL,
    {"(<2>{0,1} <3>{2,3,4}) -> <2,3>{0,0,0,1,1,1} <2,3>{2,3,4}", "(<2> <3> <>) 'xy' -> <3,2,1> <3,2,1> <3,2,1>",
     "(<2>) 'xy' -> <2>", "(<2,2>) ! SHAPE meshgrid: expected vectors",
     "(<2>) 'yx' ! ARGUMENT meshgrid: `indexing` must be"},
    .flags = MAY_ALIAS);

ROW("chunk", ALL,
    {"<5>{..} 4 -> <2>{0,1} <2>{2,3} <1>{4}", "<2,5> 2 -1 -> <2,3> <2,2>", "<0> 2 -> <0> <0>",
     "<5> 0 ! ARGUMENT chunk: cannot make 0 pieces"},
    .flags = VIEW);
ROW("split_with_sizes", ALL,
    {"<5>{..} [1,0,4] -> <1>{0} <0> <4>{1,2,3,4}", "<2,5> [3,2] 1 -> <2,3> <2,2>",
     "<5> [2,2] ! SHAPE split_with_sizes: cannot cut 5 slices into pieces of [2, 2]", "<5> [6,-1] ! SHAPE cannot cut"},
    .flags = VIEW);
ROW("tensor_split.sections", ALL, {"<5>{..} 4 -> <2>{0,1} <1>{2} <1>{3} <1>{4}", "<2,2> 3 1 -> <2,1> <2,1> <2,0>"},
    .flags = VIEW);
ROW("tensor_split.indices", ALL, {"<5>{..} [1,-1] -> <1>{0} <3>{1,2,3} <1>{4}", "<2,4> [3,1] 1 -> <2,3> <2,0> <2,3>"},
    .flags = VIEW);

ROW("hstack", ALL,
    {"(<>{0} <2>{1,2}) -> <3>{..}", "(<2,1> <2,3>) -> <2,4>", "() ! ARGUMENT hstack: the list of tensors is empty"});
ROW("vstack", ALL, {"(<2>{0,1} <2,2>{2,3,4,5}) -> <3,2>{..}", "(<> <1>) -> <2,1>"});
ROW("dstack", ALL, {"(<2>{0,2} <1,2>{1,3}) -> <1,2,2>{..}", "(<2,3> <2,3,2>) -> <2,3,3>"});
ROW("column_stack", ALL, {"(<2>{0,3} <2,2>{1,2,4,5}) -> <2,3>{..}", "(<> <1>) -> <1,2>", "(<3> <3,2>) -> <3,3>"});

ROW("tensor_split.tensor_indices_or_sections", ALL,
    {"<5>{..} int64<2>{1,-1} -> <1>{0} <3>{1,2,3} <1>{4}", "<2,3> int64<>{2} 1 -> <2,2> <2,1>",
     "<5> int32<1>{1} ! DTYPE tensor_split: the positions must be int64"},
    .flags = VIEW | READS_VALUES);
ROW("hsplit.int", ALL,
    {"<4>{..} 2 -> <2>{0,1} <2>{2,3}", "<2,2> 2 -> <2,1> <2,1>",
     "<5> 2 ! SHAPE hsplit: cannot cut 5 slices into 2 equal pieces"},
    .flags = VIEW);
ROW("vsplit.int", ALL,
    {"<2,2>{..} 2 -> <1,2>{0,1} <1,2>{2,3}", "<2,2> 1", "<2> 2 ! SHAPE vsplit: needs at least 2 dimensions"},
    .flags = VIEW);
ROW("dsplit.int", ALL, {"<1,2,2>{..} 2 -> <1,2,1>{0,2} <1,2,1>{1,3}", "<2,1,2> 2"}, .flags = VIEW);
ROW("hsplit.array", ALL, {"<1,3>{..} [1] -> <1,1>{0} <1,2>{1,2}", "<3> [2]"}, .flags = VIEW);
ROW("vsplit.array", ALL, {"<3,1>{..} [1] -> <1,1>{0} <2,1>{1,2}", "<3,2> [2]"}, .flags = VIEW);
ROW("dsplit.array", ALL, {"<1,1,3>{..} [1] -> <1,1,1>{0} <1,1,2>{1,2}", "<2,1,3> [2]"}, .flags = VIEW);
ROW("atleast_1d.Sequence", ALL, {"(<>{1} <2>{0,1}) -> <1>{1} <2>{0,1}", "(<> <2,1>)"}, .flags = VIEW);
ROW("atleast_2d.Sequence", ALL, {"(<>{1} <2>{0,1}) -> <1,1>{1} <1,2>{0,1}", "(<> <2,1>)"}, .flags = VIEW);
ROW("atleast_3d.Sequence", ALL, {"(<>{1} <2>{0,1}) -> <1,1,1>{1} <1,2,1>{0,1}", "(<> <2,1>)"}, .flags = VIEW);
ROW("sym_size.int", ALL, {"<2,3> -1 -> int64<>{3}", "<2,3> 2 ! INDEX 2"}, .results = {HOST_INDEX},
    .flags = CUTS_GRADIENT);
