/* Formulas that read the same for integers and reals. */

FORMULA SCALAR NAME(addcmul)(SCALAR x, SCALAR a, SCALAR b, SCALAR value) {
    return x + value * a * b;
}

FORMULA SCALAR NAME(logical_and)(SCALAR a, SCALAR b) {
    return ((a != 0) & (b != 0)) ? 1 : 0;
}

FORMULA SCALAR NAME(logical_or)(SCALAR a, SCALAR b) {
    return ((a != 0) | (b != 0)) ? 1 : 0;
}

FORMULA SCALAR NAME(logical_xor)(SCALAR a, SCALAR b) {
    return (a != 0) != (b != 0) ? 1 : 0;
}

/* NaN loses, from either side. */
FORMULA SCALAR NAME(fmax)(SCALAR a, SCALAR b) {
    return ((a > b) | (NAME(ne)(b, b) != 0)) ? a : b;
}

FORMULA SCALAR NAME(fmin)(SCALAR a, SCALAR b) {
    return ((a < b) | (NAME(ne)(b, b) != 0)) ? a : b;
}

/* NaN wins, from any operand. */
FORMULA SCALAR NAME(clamp)(SCALAR x, SCALAR low, SCALAR high) {
    SCALAR raised = x < low ? low : x, kept = raised > high ? high : raised;
    return NAME(ne)(low, low) + NAME(ne)(high, high) != 0 ? low + high : kept;
}

FORMULA SCALAR NAME(heaviside)(SCALAR x, SCALAR at_zero) {
    return x == 0 ? at_zero : NAME(gt)(x, 0);
}

FORMULA SCALAR NAME(threshold)(SCALAR x, SCALAR threshold, SCALAR value) {
    return x <= threshold ? value : x;
}
