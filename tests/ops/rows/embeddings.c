/* Rows for embeddings. Padding and frequencies change gradients on purpose, and so are tested with the functions. */
#include "ops/table/model.h"

ROW("embedding", ALL,
    {"<3,2>{..} int64<2,2>{2,0,2,1} -> <2,2,2>{4,5,0,1,4,5,2,3}", "<3,19> int32<4>{2,0,2,2} -> <4,19>",
     "<3,2> int64<>{1} -> <2>", "<3,2> int64<0> -> <0,2>", "<3,0> int64<1>{2} -> <1,0>",
     "<3,2> int64<1>{3} ! INDEX embedding: index 3 is out of range for size 3",
     "<3,0> int64<1>{-1} ! INDEX embedding: ", "<3> int64<1>{0} ! SHAPE the weight must be a matrix",
     "<3,2> float32<1> ! DTYPE `indices` must be int64 or int32"});

ROW("embedding_dense_backward", INEXACT,
    {"<3,2>{..} int64<3>{2,0,2} 3 -1 False -> <3,2>{2,3,0,0,4,6}",
     "<3,2>{..} int64<3>{2,0,2} 3 0 True -> <3,2>{0,0,0,0,2,3}", "<2,2,17> int32<2,2>{1,0,1,1} 3 0 True -> <3,17>",
     "<3,2> int64<2>{0} 3 -1 False ! SHAPE expected a gradient"});

ROW("embedding_renorm", INEXACT,
    {"<3,2>{3,4,6,8,0.5,0} int64<3>{0,-1,0} 1 2 -> <3,2>{0.6,0.8,6,8,0.5,0}", "+<3,4> int32<2,1>{2,0} 1 1",
     "<3,2> int64<1>{3} 1 2 ! INDEX embedding_renorm: index 3"});

/* ---- Bags ---- */

static void reduce_bags(const struct model *model) {
    struct array weight = model_array(model, 0), indices = model_array(model, 1), offsets = model_array(model, 2);
    struct array scales = model_array(model, 4);
    int64_t count = offsets.count - model_int(model, 5, 0), width = weight.shape.at[1];
    int64_t mode = model_int(model, 3, TN_BAG_SUM), padding = model_int(model, 6, -1);
    struct array output = model_result(model, TN_DIMS(count, width)), sizes = model_result(model, TN_DIMS(count));
    struct array chosen = model_result(model, TN_DIMS(count, mode == TN_BAG_MAX ? width : 0));
    for (int64_t i = 0, bag = 0; i < indices.count; i++) {
        while (bag + 1 < offsets.count && creal(offsets.at[bag + 1]) <= (double)i)
            bag++;
        int64_t index = (int64_t)creal(indices.at[i]);
        if (bag == count || index == padding)
            continue;
        sizes.at[bag] += 1;
        for (int64_t j = 0; j < width; j++) {
            number term = weight.at[index * width + j] * (scales.at ? scales.at[i] : 1);
            number *total = &output.at[bag * width + j];
            if (mode != TN_BAG_MAX) {
                *total += mode == TN_BAG_SUM ? term : (term - *total) / sizes.at[bag];
            } else if (sizes.at[bag] == 1 || creal(term) > creal(*total)) {
                *total = term;
                chosen.at[bag * width + j] = (double)index;
            }
        }
    }
}

#define BAGS "<4,3> int64<6>{1,3,1,0,2,3} int64<4>{0,3,3,4} "

ROW("_embedding_bag.reduce", REAL,
    {BAGS "0",
     BAGS "1",
     BAGS "2",
     BAGS "0 <6>",
     BAGS "0 <6> True 1",
     BAGS "1 None True 0",
     BAGS "2 None False 1",
     "<2,19> int32<3>{1,7,0} int32<1>{0} 0 <3> False 7",
     "<2,3> int64<0> int64<2>{0} 1",
     "<2,0> int64<1>{1} int64<1>{0} 2",
     "<2,3> int64<1>{0} int64<0> 0",
     "<0,3> int64<0> int64<1>{0} 2",
     "<2,3> int64<1>{2} int64<1>{0} 0 ! INDEX embedding_bag: index 2 is out of range for size 2",
     "<2,3> int64<2>{0} int64<1>{1} 0 ! INDEX embedding_bag: ",
     "<2,3> int64<2>{0} int64<3>{0,2,1} 0 ! INDEX embedding_bag: ",
     "<2,3> int64<2>{0} int64<2>{0,3} 0 ! INDEX embedding_bag: ",
     BAGS "3 ! ARGUMENT 3 is not a tn_bag_mode",
     BAGS "1 <6> ! ARGUMENT only a sum can take per-sample weights",
     BAGS "0 <5> ! SHAPE expected per-sample weights",
     "<2,3> int64<0> int64<0> 0 None True ! SHAPE needs at least one offset"},
    .results = {SAME, INDEX, INDEX}, .model = reduce_bags);

#define ATEN_BAGS "int64<4>{1,2,1,0} int64<3>{0,2,2} False "
#define ATEN_SAMPLES                                                                                                   \
    "<3,2>{..} " ATEN_BAGS "1 -> <3,2>{3,4,0,0,1,2} int64<4>{0,0,2,2} int64<3>{2,0,2} int64<3>{2,0,2}",                \
        "<3,2>{..} " ATEN_BAGS                                                                                         \
        "2 False None True -> <2,2>{4,5,0,0} int64<4>{0,0,2,2} int64<2>{2,0} int64<2,2>{2,2,0,0}",                     \
        "<3,2> " ATEN_BAGS "0 False <4> False 1 -> <3,2> int64<4> int64<3> int64<3>",                                  \
        "<3,2> int64<1>{0} int64<1>{0} True 2 ! ARGUMENT cannot be scaled by frequency",                               \
        "<3,2> " ATEN_BAGS "0 False int64<4> ! DTYPE expected tensors of one dtype"

ROW("embedding_bag.padding_idx", REAL,
    {ATEN_SAMPLES,
     "<3,2>{..} " ATEN_BAGS "0 False None False -1 -> <3,2>{2,3,0,0,2,4} int64<4>{0,0,2,2} int64<3>{0} int64<3>{0}",
     "<3,2> " ATEN_BAGS "0 False None False 3 ! INDEX `padding_idx` 3 is out of range for size 3"});
ROW("_embedding_bag", REAL, {ATEN_SAMPLES});
