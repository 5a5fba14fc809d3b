/* Formulas for integers. None raises a signal: results wrap, and a division by zero gives 0. See formula.h. */

FORMULA SCALAR NAME(abs)(SCALAR x) {
    return x < 0 ? -x : x;
}

FORMULA SCALAR NAME(maximum)(SCALAR a, SCALAR b) {
    return a > b ? a : b;
}

FORMULA SCALAR NAME(minimum)(SCALAR a, SCALAR b) {
    return a < b ? a : b;
}

FORMULA SCALAR NAME(floor_divide)(SCALAR a, SCALAR b) {
    if (b == 0 || b == -1)
        return a * b;
    SCALAR quotient = a / b;
    return quotient * b != a && (a < 0) != (b < 0) ? quotient - 1 : quotient;
}

/* The result has the sign of the divisor. */
FORMULA SCALAR NAME(remainder)(SCALAR a, SCALAR b) {
    if (b == 0 || b == -1)
        return 0;
    SCALAR rest = a % b;
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

FORMULA SCALAR NAME(pow)(SCALAR base, SCALAR exponent) {
    if (exponent < 0 && base != 1 && base != -1)
        return 0;
    SCALAR result = 1;
    for (uint64_t bits = (uint64_t)exponent; bits; bits >>= 1) {
        if (bits & 1)
            result *= base;
        base *= base;
    }
    return result;
}
