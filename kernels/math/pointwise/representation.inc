/* Formulas that round reals, take them apart, or tell their kinds. */

FORMULA SCALAR NAME(floor)(SCALAR x) {
    return math_floor(x);
}

FORMULA SCALAR NAME(ceil)(SCALAR x) {
    return -math_floor(-x);
}

FORMULA SCALAR NAME(trunc)(SCALAR x) {
    return math_copysign(math_floor(math_abs(x)), x);
}

FORMULA SCALAR NAME(round)(SCALAR x) {
    return math_rint(x);
}

FORMULA SCALAR NAME(frac)(SCALAR x) {
    return x - NAME(trunc)(x);
}

FORMULA SCALAR NAME(trunc_divide)(SCALAR a, SCALAR b) {
    return NAME(trunc)(a / b);
}

FORMULA SCALAR NAME(fmod)(SCALAR a, SCALAR b) {
    return math_fmod(a, b);
}

/* The result has the sign of the divisor. */
FORMULA SCALAR NAME(remainder)(SCALAR a, SCALAR b) {
    SCALAR rest = math_fmod(a, b);
    return ((rest != 0) & ((rest < 0) != (b < 0))) ? rest + b : rest;
}

/* Goes through the exact remainder, since floor(a / b) is one too high where the quotient rounds up to a whole. */
FORMULA SCALAR NAME(floor_divide)(SCALAR a, SCALAR b) {
    SCALAR rest = math_fmod(a, b), plain = a / b;
    SCALAR quotient = (a - rest) / b - (((rest != 0) & ((rest < 0) != (b < 0))) ? (SCALAR)1 : 0);
    SCALAR below = math_floor(quotient), nearest = quotient - below > (SCALAR)0.5 ? below + 1 : below;
    return b == 0 ? plain : math_copysign(nearest, plain);
}

FORMULA SCALAR NAME(is_infinite)(SCALAR x) {
    return NAME(eq)(math_abs(x), (SCALAR)INFINITY);
}

FORMULA SCALAR NAME(is_finite)(SCALAR x) {
    return NAME(lt)(math_abs(x), (SCALAR)INFINITY);
}

FORMULA SCALAR NAME(sign_bit)(SCALAR x) {
    return NAME(lt)(math_copysign((SCALAR)1, x), 0);
}

FORMULA SCALAR NAME(copysign)(SCALAR size, SCALAR sign) {
    return math_copysign(size, sign);
}

FORMULA SCALAR NAME(is_close)(SCALAR a, SCALAR b, SCALAR relative, SCALAR absolute) {
    SCALAR gap = math_abs(a - b);
    return ((a == b) | ((gap < (SCALAR)INFINITY) & (gap <= absolute + math_abs(relative * b)))) ? 1 : 0;
}

FORMULA SCALAR NAME(nan_to_num)(SCALAR x, SCALAR for_nan, SCALAR for_highest, SCALAR for_lowest) {
    SCALAR bounded = x == (SCALAR)INFINITY ? for_highest : x == -(SCALAR)INFINITY ? for_lowest : x;
    return x != x ? for_nan : bounded;
}

/* The neighbour in a dtype with this many digits. Float16 has 11 and bfloat16 has 8, and for those a step of just over
   half the spacing is rounded to the neighbour when it is stored. */
FORMULA SCALAR NAME(next_after)(SCALAR x, SCALAR toward, SCALAR digits) {
    if (digits > 11 || !(x < toward || x > toward))
        return math_nextafter(x, toward);
    bool half = digits == 11;
    if (math_abs(x) == (SCALAR)INFINITY)
        return math_copysign(half ? (SCALAR)65504 : (SCALAR)0x1.fep127, x);
    SCALAR step = NAME(maximum)(math_abs(x) * (half ? (SCALAR)0x1.004p-11 : (SCALAR)0x1.02p-8),
                                half ? (SCALAR)0x1p-24 : (SCALAR)0x1p-133);
    SCALAR next = x < toward ? x + step : x - step;
    return next == 0 ? math_copysign(next, x) : next;
}

/* For a whole power. 2^power alone can overflow where the product does not, so it is applied in three parts. */
FORMULA SCALAR NAME(ldexp)(SCALAR x, SCALAR power) {
    SCALAR most = sizeof x == 4 ? 300 : 2200, bounded = NAME(clamp)(power, -most, most);
    SCALAR third = NAME(trunc)(bounded / 3), scale = LIBRARY(exp2)(third);
    return x * scale * scale * LIBRARY(exp2)(bounded - 2 * third);
}

/* As frexp gives it. */
FORMULA SCALAR NAME(exponent)(SCALAR x) {
    return x != 0 && NAME(is_finite)(x) != 0 ? math_logb(x) + 1 : 0;
}
