/* Defines NAME for elements of TYPE. An average is a sum until its last step, and MIN and MAX keep a NaN. */
static void NAME(struct fold fold, TYPE *result, const TYPE *a, const TYPE *b, size_t count) {
    if (fold.op == TN_COLLECTIVE_PRODUCT)
        EACH(a[i] * b[i]);
    else if (fold.op == TN_COLLECTIVE_MIN)
        EACH(a[i] < b[i] || isnan(a[i]) ? a[i] : b[i]);
    else if (fold.op == TN_COLLECTIVE_MAX)
        EACH(a[i] > b[i] || isnan(a[i]) ? a[i] : b[i]);
    else if (fold.op == TN_COLLECTIVE_AVG && fold.done + 1 == fold.total)
        EACH((a[i] + b[i]) / (TYPE)fold.total);
    else
        EACH(a[i] + b[i]);
}
#undef NAME
#undef TYPE
