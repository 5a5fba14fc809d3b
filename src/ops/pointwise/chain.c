/* The primitive that runs several pointwise formulas in one pass. Only runners call it, but any table is safe. */
#include "math/chain.h"
#include "ops/ops.h"

static bool check_arrays(const tn_op_call *call) {
    const tn_array_list *results = tn_arg_arrays(call, CHAIN_RESULTS), *operands = tn_arg_arrays(call, CHAIN_OPERANDS);
    if (results->count == 0 || results->count + operands->count > CHAIN_MOST_ARRAYS) {
        tn_call_fail(call, TN_ERROR_ARGUMENT,
                     "takes a result, and at most %d tensors in all, but got %lld and %lld more", CHAIN_MOST_ARRAYS,
                     (long long)results->count, (long long)operands->count);
        return false;
    }
    for (int64_t i = 0; i < results->count + operands->count; i++) {
        bool is_result = i < results->count;
        const tn_array *array = is_result ? &results->at[i] : &operands->at[i - results->count];
        if (!(is_result ? array_same_shape : array_broadcasts_to)(array, results->at))
            tn_call_fail(call, TN_ERROR_SHAPE, "%s of shape %s does not fit a chain of shape %s",
                         is_result ? "a result" : "an operand", array_shape_text(array).text,
                         array_shape_text(results->at).text);
        check_dtype(call, array->dtype, is_result ? BOOLS | REALS : ORDERED);
    }
    return !tn_error();
}

static bool check_tables(const tn_op_call *call) {
    const tn_array *links = tn_arg_array(call, CHAIN_LINKS), *numbers = tn_arg_array(call, CHAIN_NUMBERS);
    if (links->dtype != TN_INT32 || links->ndim != 2 || links->shape[0] > CHAIN_MOST_LINKS ||
        links->shape[1] != CHAIN_LINK_WORDS || !tn_array_is_contiguous(links))
        tn_call_fail(call, TN_ERROR_ARGUMENT, "`links` must be at most %d contiguous rows of %d int32, but is %s",
                     CHAIN_MOST_LINKS, CHAIN_LINK_WORDS, array_kind_text(links).text);
    else if (numbers->dtype != TN_FLOAT64 || numbers->numel > CHAIN_MOST_NUMBERS || !tn_array_is_contiguous(numbers))
        tn_call_fail(call, TN_ERROR_ARGUMENT, "`numbers` must be at most %d contiguous float64, but is %s",
                     CHAIN_MOST_NUMBERS, array_kind_text(numbers).text);
    return !tn_error();
}

static bool is_value(const tn_op_call *call, int64_t value, int64_t links_before) {
    if (value >= CHAIN_FIRST_LINK)
        return value - CHAIN_FIRST_LINK < links_before;
    if (value >= CHAIN_FIRST_NUMBER)
        return value - CHAIN_FIRST_NUMBER < tn_arg_array(call, CHAIN_NUMBERS)->numel;
    return value >= 0 && value < tn_arg_arrays(call, CHAIN_OPERANDS)->count;
}

/* NULL, or what is wrong with a link. `stored` counts the results so far. */
static const char *link_problem(const tn_op_call *call, const chain_link *link, int64_t index, int64_t stored) {
    const tn_array_list *results = tn_arg_arrays(call, CHAIN_RESULTS);
    if (link->formula < 0 || link->formula >= CHAIN_FORMULAS || !chain_formula(link->formula)->takes_reals)
        return "has no formula for reals";
    for (int i = 0; i < chain_formula(link->formula)->inputs; i++)
        if (!is_value(call, link->inputs[i], index))
            return "takes a value that does not exist yet";
    if (!chain_stores(link->dtype))
        return "is neither bool nor real";
    if (link->result != CHAIN_NOT_STORED &&
        (link->result != stored || stored == results->count || (int32_t)results->at[stored].dtype != link->dtype))
        return "does not fit the next result";
    return NULL;
}

static void chain_shape(tn_op_call *call) {
    tn_dtype dtype = (tn_dtype)tn_arg_int(call, CHAIN_DTYPE);
    if (!check_arrays(call) || !check_tables(call))
        return;
    if (dtype != TN_FLOAT32 && dtype != TN_FLOAT64)
        tn_call_fail(call, TN_ERROR_DTYPE, "computes in float32 or float64, and not in %s", tn_dtype_name(dtype));
    const tn_array *table = tn_arg_array(call, CHAIN_LINKS);
    const chain_link *links = table->data;
    int64_t stored = 0;
    for (int64_t i = 0; i < table->shape[0] && !tn_error(); i++) {
        const char *problem = link_problem(call, &links[i], i, stored);
        if (problem)
            tn_call_fail(call, TN_ERROR_ARGUMENT, "link %lld %s", (long long)i, problem);
        stored += links[i].result != CHAIN_NOT_STORED;
    }
    if (stored < tn_arg_arrays(call, CHAIN_RESULTS)->count)
        tn_call_fail(call, TN_ERROR_ARGUMENT, "no link gives result %lld", (long long)stored);
    tn_set_call_dtype(call, dtype);
}

const tn_op pointwise_chain_op = {
    SCHEMA("_pointwise_chain_(Tensor(a!)[] results, Tensor[] operands, Tensor(cpu) links, Tensor(cpu) numbers, "
           "ScalarType dtype, bool prepare=False) -> ()"),
    .shape = chain_shape,
};
