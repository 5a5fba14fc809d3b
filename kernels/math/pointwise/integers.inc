/* Formulas for integers. None raises a signal: results wrap, and a division by zero gives 0. See reals.inc. */
#include "math/pointwise/ordered.inc"

FORMULA SCALAR NAME(trunc_divide)(SCALAR a, SCALAR b) {
    return b == 0 || b == -1 ? a * b : a / b;
}

FORMULA SCALAR NAME(fmod)(SCALAR a, SCALAR b) {
    return b == 0 || b == -1 ? 0 : a % b;
}

FORMULA SCALAR NAME(bitwise_and)(SCALAR a, SCALAR b) {
    return a & b;
}

FORMULA SCALAR NAME(bitwise_or)(SCALAR a, SCALAR b) {
    return a | b;
}

FORMULA SCALAR NAME(bitwise_xor)(SCALAR a, SCALAR b) {
    return a ^ b;
}

/* A negative count, like one that is too large, shifts every bit out. */
FORMULA SCALAR NAME(left_shift)(SCALAR x, SCALAR count) {
    return (uint64_t)count < 64 ? (SCALAR)((uint64_t)x << (count & 63)) : 0;
}

FORMULA SCALAR NAME(right_shift)(SCALAR x, SCALAR count) {
    return x >> ((uint64_t)count < 64 ? count : 63);
}

FORMULA SCALAR NAME(gcd)(SCALAR a, SCALAR b) {
    while (b != 0) {
        SCALAR rest = NAME(fmod)(a, b);
        a = b;
        b = rest;
    }
    return NAME(abs)(a);
}

FORMULA SCALAR NAME(lcm)(SCALAR a, SCALAR b) {
    return NAME(abs)(NAME(trunc_divide)(a, NAME(gcd)(a, b)) * b);
}
