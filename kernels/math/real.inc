/* Formulas for float and double. See formula.h. */

FORMULA SCALAR NAME(abs)(SCALAR x) {
    return math_abs(x);
}

FORMULA SCALAR NAME(exp)(SCALAR x) {
    return math_exp(x);
}

FORMULA SCALAR NAME(log)(SCALAR x) {
    return math_log(x);
}

FORMULA SCALAR NAME(sin)(SCALAR x) {
    return math_sin(x);
}

FORMULA SCALAR NAME(cos)(SCALAR x) {
    return math_cos(x);
}

FORMULA SCALAR NAME(sqrt)(SCALAR x) {
    return math_sqrt(x);
}

FORMULA SCALAR NAME(tanh)(SCALAR x) {
    return math_tanh(x);
}

FORMULA SCALAR NAME(erf)(SCALAR x) {
    return math_erf(x);
}

FORMULA SCALAR NAME(pow)(SCALAR base, SCALAR exponent) {
    return math_pow(base, exponent);
}

FORMULA SCALAR NAME(div)(SCALAR a, SCALAR b) {
    return a / b;
}

FORMULA SCALAR NAME(reciprocal)(SCALAR x) {
    return 1 / x;
}

FORMULA SCALAR NAME(rsqrt)(SCALAR x) {
    return 1 / math_sqrt(x);
}

/* NaN wins, from either side. */
FORMULA SCALAR NAME(maximum)(SCALAR a, SCALAR b) {
    return ((a > b) | (a != a)) ? a : b;
}

FORMULA SCALAR NAME(minimum)(SCALAR a, SCALAR b) {
    return ((a < b) | (a != a)) ? a : b;
}

FORMULA SCALAR NAME(tanh_backward)(SCALAR grad, SCALAR y) {
    return grad * (1 - y * y);
}

FORMULA SCALAR NAME(sigmoid)(SCALAR x) {
    return 1 / (1 + math_exp(-x));
}

FORMULA SCALAR NAME(sigmoid_backward)(SCALAR grad, SCALAR y) {
    return grad * (1 - y) * y;
}

FORMULA SCALAR NAME(dropout_backward)(SCALAR grad, SCALAR kept, SCALAR scale) {
    return grad * kept * scale;
}

/* Box and Muller's method: two uniform numbers in [0, 1) give two independent standard normal ones. */
FORMULA void NAME(normal_pair)(SCALAR u, SCALAR v, SCALAR *first, SCALAR *second) {
    SCALAR radius = math_sqrt(-2 * math_log(1 - u)), angle = (SCALAR)6.28318530717958647693 * v;
    *first = radius * math_cos(angle);
    *second = radius * math_sin(angle);
}
