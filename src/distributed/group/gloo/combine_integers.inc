/* Defines NAME for elements of TYPE. Sums and products are taken unsigned, so they wrap. */
static void NAME(tn_collective_op op, TYPE *result, const TYPE *a, const TYPE *b, size_t count) {
    switch (op) {
    case TN_COLLECTIVE_PRODUCT:
        EACH((TYPE)((uint64_t)a[i] * (uint64_t)b[i]));
        break;
    case TN_COLLECTIVE_MIN:
        EACH((TYPE)(a[i] < b[i] ? a[i] : b[i]));
        break;
    case TN_COLLECTIVE_MAX:
        EACH((TYPE)(a[i] > b[i] ? a[i] : b[i]));
        break;
    case TN_COLLECTIVE_BAND:
        EACH((TYPE)(a[i] & b[i]));
        break;
    case TN_COLLECTIVE_BOR:
        EACH((TYPE)(a[i] | b[i]));
        break;
    case TN_COLLECTIVE_BXOR:
        EACH((TYPE)(a[i] ^ b[i]));
        break;
    default:
        EACH((TYPE)((uint64_t)a[i] + (uint64_t)b[i]));
    }
}
#undef NAME
#undef TYPE
