/* The elementary functions of reals. */

FORMULA SCALAR NAME(addcdiv)(SCALAR x, SCALAR a, SCALAR b, SCALAR value) {
    return x + value * a / b;
}

/* It starts from the nearer end, so that both are met exactly. */
FORMULA SCALAR NAME(lerp)(SCALAR start, SCALAR end, SCALAR weight) {
    bool near_start = math_abs(weight) < (SCALAR)0.5;
    return (near_start ? start : end) + (near_start ? weight : weight - 1) * (end - start);
}

/* ---- Powers and logarithms ---- */

FORMULA SCALAR NAME(exp2)(SCALAR x) {
    return LIBRARY(exp2)(x);
}

FORMULA SCALAR NAME(expm1)(SCALAR x) {
    return math_expm1(x);
}

FORMULA SCALAR NAME(log2)(SCALAR x) {
    return LIBRARY(log2)(x);
}

FORMULA SCALAR NAME(log10)(SCALAR x) {
    return LIBRARY(log10)(x);
}

/* The second term is what rounding the sum lost, times the slope. Where the logarithm is infinite, it is NaN. */
FORMULA SCALAR NAME(log1p)(SCALAR x) {
    SCALAR sum = 1 + x, lost = (x - (sum - 1)) / sum;
    return math_copysign(math_log(sum) + (lost == lost ? lost : 0), x);
}

/* -|a - b|, which is 0 for equal infinities too. */
FORMULA SCALAR NAME(shortfall)(SCALAR a, SCALAR b) {
    return a == b ? 0 : -math_abs(a - b);
}

FORMULA SCALAR NAME(logaddexp)(SCALAR a, SCALAR b) {
    return NAME(maximum)(a, b) + NAME(log1p)(math_exp(NAME(shortfall)(a, b)));
}

FORMULA SCALAR NAME(logaddexp2)(SCALAR a, SCALAR b) {
    return NAME(maximum)(a, b) + NAME(log1p)(NAME(exp2)(NAME(shortfall)(a, b))) * (SCALAR)1.44269504088896340736;
}

FORMULA SCALAR NAME(xlogy)(SCALAR x, SCALAR y) {
    SCALAR product = x * math_log(y);
    return ((x == 0) & (y == y)) ? 0 : product;
}

/* x is first kept within `margin` of 0 and 1, unless that is negative. */
FORMULA SCALAR NAME(logit)(SCALAR x, SCALAR margin) {
    SCALAR kept = x < margin ? margin : x > 1 - margin ? 1 - margin : x;
    SCALAR p = margin < 0 ? x : kept;
    SCALAR odds = p / (1 - p), excess = (2 * p - 1) / (1 - p);
    /* As in log1p. Odds near 1 have lost digits that `excess` still has. */
    SCALAR lost = (excess - (odds - 1)) / odds;
    return math_log(odds) + (math_abs(excess) < (SCALAR)0.5 ? lost : 0);
}

/* ---- Trigonometry ---- */

FORMULA SCALAR NAME(tan)(SCALAR x) {
    return LIBRARY(tan)(x);
}

FORMULA SCALAR NAME(asin)(SCALAR x) {
    return LIBRARY(asin)(x);
}

FORMULA SCALAR NAME(acos)(SCALAR x) {
    return LIBRARY(acos)(x);
}

FORMULA SCALAR NAME(atan)(SCALAR x) {
    return LIBRARY(atan)(x);
}

FORMULA SCALAR NAME(atan2)(SCALAR y, SCALAR x) {
    return LIBRARY(atan2)(y, x);
}

FORMULA SCALAR NAME(hypot)(SCALAR a, SCALAR b) {
    return LIBRARY(hypot)(a, b);
}

FORMULA SCALAR NAME(angle)(SCALAR x) {
    return x != x ? x : x < 0 ? (SCALAR)3.14159265358979323846 : 0;
}

FORMULA SCALAR NAME(sinh)(SCALAR x) {
    return LIBRARY(sinh)(x);
}

FORMULA SCALAR NAME(cosh)(SCALAR x) {
    return LIBRARY(cosh)(x);
}

FORMULA SCALAR NAME(asinh)(SCALAR x) {
    return LIBRARY(asinh)(x);
}

FORMULA SCALAR NAME(acosh)(SCALAR x) {
    return LIBRARY(acosh)(x);
}

FORMULA SCALAR NAME(atanh)(SCALAR x) {
    return LIBRARY(atanh)(x);
}
