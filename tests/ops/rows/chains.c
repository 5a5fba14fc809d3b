/* The row for the runner's primitive. In a link, formulas 1 and 3 are add and mul, values 8 and 32 are the first number
   and the first link, and a dtype of 0 stands for the one under test. */
#include "ops/table/model.h"

enum { LINKS = 2, COMPUTED_IN = 4, WORDS = 7 };

static void make_table(tn_value *args) {
    int64_t *dtype = &args[COMPUTED_IN].as.integer;
    tn_dims given = *args[LINKS].as.dims;
    int32_t words[TN_MAX_DIMS];
    for (int i = 0; i < given.count; i++)
        words[i] = (int32_t)(i % WORDS == 1 && given.at[i] == 0 ? *dtype : given.at[i]);
    tn_dims shape = given.count < WORDS ? TN_DIMS(1, given.count) : TN_DIMS(given.count / WORDS, WORDS);
    args[LINKS] = tn_value_tensor(tn_from_data(words, shape, TN_INT32, tn_cpu()));
    if (*dtype == TN_FLOAT16 || *dtype == TN_BFLOAT16)
        *dtype = TN_FLOAT32;
}

/* a * b, and a + 0.5 * a * b. */
#define TWO_LINKS "[3,0,0,0,1,0,0,1,0,1,0,32,8,0] 0.5 dtype"
#define ONE_LINK(link) "(<2>) (<2>) [" link "] 0.5 dtype ! ARGUMENT "

ROW("_pointwise_chain_", REAL,
    {"(<2,2> <2,2>) (<2,2>{1,2,3,4} <2>{10,20}) " TWO_LINKS " -> <2,2>{10,40,30,80} <2,2>{6,22,18,44}",
     "(<0> <0>) (<0> <>) " TWO_LINKS " -> <0> <0>", "(<2> <2>) (<2> <3>) " TWO_LINKS " ! SHAPE an operand of shape [3]",
     "(<2> <1>) (<2> <2>) " TWO_LINKS " ! SHAPE a result of shape [1]",
     "(<2> <2> <2>) (<2> <2>) " TWO_LINKS " ! ARGUMENT no link gives result 2",
     "(<2>) (<2> <2>) " TWO_LINKS " ! ARGUMENT link 1 does not fit the next result",
     "(<2>) (<> <> <> <> <> <> <> <>) " TWO_LINKS " ! ARGUMENT at most 8 tensors",
     "(<2>) (<2>) [0,0,0] 0.5 dtype ! ARGUMENT rows of 7 int32", ONE_LINK("999,0,0,0,0,0,0") "link 0 has no formula",
     ONE_LINK("3,0,0,0,32,0,0") "does not exist yet", ONE_LINK("3,0,0,0,9,0,0") "does not exist yet",
     ONE_LINK("3,1,0,0,0,0,0") "does not fit the next result"},
    .flags = CONTIGUOUS | NO_DERIVATIVE, .prepare = make_table);
