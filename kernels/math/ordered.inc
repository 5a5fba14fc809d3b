/* Formulas that read the same for integers and reals. See formula.h. */

FORMULA SCALAR NAME(add)(SCALAR a, SCALAR b, SCALAR alpha) {
    return a + alpha * b;
}

FORMULA SCALAR NAME(sub)(SCALAR a, SCALAR b, SCALAR alpha) {
    return a - alpha * b;
}

FORMULA SCALAR NAME(mul)(SCALAR a, SCALAR b) {
    return a * b;
}

FORMULA SCALAR NAME(neg)(SCALAR x) {
    return -x;
}

FORMULA SCALAR NAME(sgn)(SCALAR x) {
    return (SCALAR)(x > 0 ? 1 : 0) - (SCALAR)(x < 0 ? 1 : 0);
}

FORMULA SCALAR NAME(eq)(SCALAR a, SCALAR b) {
    return a == b ? 1 : 0;
}

FORMULA SCALAR NAME(ne)(SCALAR a, SCALAR b) {
    return a != b ? 1 : 0;
}

FORMULA SCALAR NAME(lt)(SCALAR a, SCALAR b) {
    return a < b ? 1 : 0;
}

FORMULA SCALAR NAME(le)(SCALAR a, SCALAR b) {
    return a <= b ? 1 : 0;
}

FORMULA SCALAR NAME(gt)(SCALAR a, SCALAR b) {
    return a > b ? 1 : 0;
}

FORMULA SCALAR NAME(ge)(SCALAR a, SCALAR b) {
    return a >= b ? 1 : 0;
}

FORMULA SCALAR NAME(where)(SCALAR condition, SCALAR a, SCALAR b) {
    return condition != 0 ? a : b;
}

/* NaN fails the comparison, and so passes through. */
FORMULA SCALAR NAME(relu)(SCALAR x) {
    return x < 0 ? 0 : x;
}

FORMULA SCALAR NAME(threshold_backward)(SCALAR grad, SCALAR x, SCALAR threshold) {
    return x <= threshold ? 0 : grad;
}
