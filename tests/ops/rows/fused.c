/* Rows for the fused and packed products. A panel of 8 columns suits the kernels of every instruction set but AVX-512,
   and one of 16 suits them all. */
#include "ops/table/row.h"

ROW("_fused_linear", REAL,
    {"<1,2>{1,2} <3,2>{1,0,0,1,-1,-1} <3>{1,1,1} <1,3>{0,5,1} 'relu' -> <1,3>{2,8,0}",
     "<2,2>{1,2,3,4} <1,2>{1,1} None <2>{1,-1} 'relu6' [-1] -> <2>{4,6}", "<2,3> <2,3> <2> <2,2> 'tanh'",
     "<2> <2,2> None None 'silu'", "<0,2> <3,2> <3> None 'gelu'",
     "<2> <2,2> None None 'swish' ! ARGUMENT fused_linear: `activation` must be",
     "<2> <2,2> None int64<2> 'none' ! DTYPE fused_linear: expected tensors of one dtype"});
ROW("_fused_conv", REAL,
    {"<1,1,3>{1,2,3} <1,1,2>{1,-1} <1>{2} <1,1,2>{3,-3} 'relu' [1] [0] [1] 1 -> <1,1,2>{4,0}",
     "<1,2,2,3> <2,1,2,2> <2> <2,1,1> 'sigmoid' [1,2] [0,1] [1,1] 2",
     "<1,1,2>{1,2} <1,1,1,1>{3} None None 'none' [1,1] [1,0,0,1] [1,1] 1 -> <1,2,3>{0,0,0,3,6,0}",
     "<1,1,2,1,2> <1,1,2,1,1> None None 'none' [1,1,1] [0,0,0] [1,1,1] 1",
     "<1,2> <1,2> None None 'none' [1] [0] [1] 1 ! SHAPE fused_conv: expected a weight of 3 to 5 dimensions"});

ROW("_packed_linear", REAL,
    {"<1,2>{1,2} <2,2,2>{1,0,0,1,-1,9,-1,9} <3>{1,1,1} <1,3>{0,5,1} 'relu' None 3 -> <1,3>{2,8,0}",
     "<2,2> <1,2,16> <3> <3> 'tanh' [2,1,-1] 3", "<1> <1,1,8> None <2,2> 'none' None 2",
     "<0,2> <1,2,4> <3> None 'gelu' None 3",
     "<3> <1,2,4> None None 'none' None 3 ! SHAPE an input of shape [3] does not fit panels of shape [1, 2, 4]",
     "<2> <1,2,4> None None 'none' None 5 ! SHAPE expected panels of shape [2, 2, 4], but got [1, 2, 4]",
     "<2> <1,2,4> None None 'none' None -1 ! SHAPE panels cannot hold a weight of shape [-1, 2]",
     "<2> <1,2,4> <4> None 'none' None 3 ! SHAPE expected a bias of shape [3]",
     "<2> <1,2,4> None <2> 'none' None 3 ! SHAPE cannot add a residual of shape [2] to a product of shape [3]",
     "<2> <1,2,4> None None 'none' [2,2] 3 ! SHAPE cannot arrange the 3 elements"});
ROW("_packed_conv", REAL,
    {"<1,1,3>{1,2,3} <1,2,2>{1,9,-1,9} <1>{2} <1,1,2>{3,-3} 'relu' [1] [0] [1] 1 [1,1,2] 1 -> <1,1,2>{4,0}",
     "<1,1,2,3> <1,2,16> <2> <2,1,1> 'sigmoid' [1,2] [0,1] [1,1] 1 [2,1,2,1] 1",
     "<2,3> <1,2,2> None <2,2> 'none' [1] [0] [1] 2 [2,1,2] 1",
     "<1,1,1,2>{1,2} <1,1,16>{3} None None 'none' [1,1] [0,0,1,1] [1,1] 1 [1,1,1,1] 1 -> <1,1,2,3>{3,6,0,0,0,0}",
     "<1,4>{1,2,3,4} <1,1,16>{3} None None 'none' [2] [0,1] [1] 1 [1,1,1] 1 -> <1,3>{3,9,0}",
     "<1,2> <1,1,2> None None 'none' [1] [0,-1] [1] 1 [2,1,1] 1 ! ARGUMENT each half of `padding` must be",
     "<0,1,2> <1,1,2> None None 'none' [1] [0] [1] 1 [2,1,1] 1",
     "<1,2> <1,1,2> None None 'none' [1] [0] [1] 1 [2,1] 1 ! SHAPE expected a weight of 3 or 4 dimensions",
     "<1,2> <1,3,2> None None 'none' [1] [0] [1] 1 [2,1,1] 1 ! SHAPE expected panels of shape [1, 1, 2]",
     "<1,2> <1,1,2> None None 'none' [1] [0] [1] 1 [2,1,1] 3 ! ARGUMENT `side` must be 1, 2 or 4, but is 3",
     "<1,3,3> <1,16,2> None None 'none' [2,2] [0,0] [1,1] 1 [2,1,3,3] 2 ! ARGUMENT squares need one group of 3 x 3"});
