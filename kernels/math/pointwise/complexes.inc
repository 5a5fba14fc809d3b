/* Formulas for complex numbers, with the branch cuts of C's. See reals.inc. */

FORMULA SCALAR NAME(sum)(SCALAR a, SCALAR b) {
    return NAME(make)(a.real + b.real, a.imag + b.imag);
}

FORMULA SCALAR NAME(shifted)(SCALAR z, double by) {
    return NAME(make)(z.real + by, z.imag);
}

FORMULA SCALAR NAME(scaled)(SCALAR z, double by) {
    return NAME(make)(z.real * by, z.imag * by);
}

FORMULA SCALAR NAME(times_i)(SCALAR z) {
    return NAME(make)(-z.imag, z.real);
}

FORMULA SCALAR NAME(over_i)(SCALAR z) {
    return NAME(make)(z.imag, -z.real);
}

FORMULA SCALAR NAME(truth)(bool holds) {
    return NAME(make)(holds ? 1 : 0, 0);
}

FORMULA bool NAME(is_nonzero)(SCALAR z) {
    return z.real != 0 || z.imag != 0;
}

/* ---- Parts and tests ---- */

FORMULA SCALAR NAME(rectangular)(SCALAR real, SCALAR imag) {
    return NAME(make)(real.real, imag.real);
}

FORMULA SCALAR NAME(polar)(SCALAR length, SCALAR angle) {
    return NAME(scaled)(NAME(exp)(NAME(make)(0, angle.real)), length.real);
}

FORMULA SCALAR NAME(angle)(SCALAR z) {
    return NAME(make)(atan2(z.imag, z.real), 0);
}

FORMULA SCALAR NAME(is_real)(SCALAR z) {
    return NAME(truth)(z.imag == 0);
}

FORMULA SCALAR NAME(is_infinite)(SCALAR z) {
    return NAME(truth)(fabs(z.real) == (double)INFINITY || fabs(z.imag) == (double)INFINITY);
}

FORMULA SCALAR NAME(is_finite)(SCALAR z) {
    return NAME(truth)(fabs(z.real) < (double)INFINITY && fabs(z.imag) < (double)INFINITY);
}

FORMULA SCALAR NAME(is_close)(SCALAR a, SCALAR b, SCALAR relative, SCALAR absolute) {
    double gap = NAME(abs)(NAME(sum)(a, NAME(neg)(b))).real,
           allowed = absolute.real + relative.real * NAME(abs)(b).real;
    return NAME(truth)(NAME(eq)(a, b).real != 0 || (gap < (double)INFINITY && gap <= allowed));
}

FORMULA double NAME(finite_part)(double x, double for_nan, double for_highest, double for_lowest) {
    return x != x ? for_nan : x == (double)INFINITY ? for_highest : x == -(double)INFINITY ? for_lowest : x;
}

FORMULA SCALAR NAME(nan_to_num)(SCALAR z, SCALAR for_nan, SCALAR for_highest, SCALAR for_lowest) {
    return NAME(make)(NAME(finite_part)(z.real, for_nan.real, for_highest.real, for_lowest.real),
                      NAME(finite_part)(z.imag, for_nan.real, for_highest.real, for_lowest.real));
}

FORMULA SCALAR NAME(logical_and)(SCALAR a, SCALAR b) {
    return NAME(truth)(NAME(is_nonzero)(a) && NAME(is_nonzero)(b));
}

FORMULA SCALAR NAME(logical_or)(SCALAR a, SCALAR b) {
    return NAME(truth)(NAME(is_nonzero)(a) || NAME(is_nonzero)(b));
}

FORMULA SCALAR NAME(logical_xor)(SCALAR a, SCALAR b) {
    return NAME(truth)(NAME(is_nonzero)(a) != NAME(is_nonzero)(b));
}

/* ---- Arithmetic ---- */

FORMULA SCALAR NAME(addcmul)(SCALAR z, SCALAR a, SCALAR b, SCALAR value) {
    return NAME(add)(z, NAME(mul)(a, b), value);
}

FORMULA SCALAR NAME(addcdiv)(SCALAR z, SCALAR a, SCALAR b, SCALAR value) {
    return NAME(add)(z, NAME(div)(a, b), value);
}

FORMULA SCALAR NAME(lerp)(SCALAR start, SCALAR end, SCALAR weight) {
    bool near_start = weight.real * weight.real + weight.imag * weight.imag < 0.25;
    return NAME(add)(near_start ? start : end, NAME(sum)(end, NAME(neg)(start)),
                     near_start ? weight : NAME(shifted)(weight, -1));
}

/* ---- Powers and logarithms ---- */

FORMULA SCALAR NAME(exp2)(SCALAR z) {
    return NAME(exp)(NAME(scaled)(z, 0.69314718055994530942));
}

/* The cosine is taken as 1 - 2 sin(y / 2)^2, so that its 1 cancels exactly. */
FORMULA SCALAR NAME(expm1)(SCALAR z) {
    SCALAR half = NAME(exp)(NAME(make)(0, z.imag / 2));
    double length = exp(z.real), real = expm1(z.real) * (1 - 2 * half.imag * half.imag) - 2 * half.imag * half.imag;
    return NAME(make)(real, z.imag == 0 ? z.imag : 2 * length * half.imag * half.real);
}

FORMULA SCALAR NAME(log2)(SCALAR z) {
    return NAME(scaled)(NAME(log)(z), 1.44269504088896340736);
}

FORMULA SCALAR NAME(log10)(SCALAR z) {
    return NAME(scaled)(NAME(log)(z), 0.43429448190325182765);
}

FORMULA SCALAR NAME(log1p)(SCALAR z) {
    SCALAR plain = NAME(log)(NAME(shifted)(z, 1));
    bool small = fabs(z.real) < 0.5 && fabs(z.imag) < 0.5;
    return small ? NAME(make)(log1p(z.real * (2 + z.real) + z.imag * z.imag) / 2, plain.imag) : plain;
}

FORMULA SCALAR NAME(logaddexp)(SCALAR a, SCALAR b) {
    SCALAR high = a.real < b.real ? b : a, low = a.real < b.real ? a : b;
    SCALAR gap = NAME(make)(low.real == high.real ? 0 : low.real - high.real, low.imag - high.imag);
    return NAME(sum)(high, NAME(log1p)(NAME(exp)(gap)));
}

/* ---- Trigonometry ---- */

FORMULA SCALAR NAME(tan)(SCALAR z) {
    return NAME(over_i)(NAME(tanh)(NAME(times_i)(z)));
}

FORMULA SCALAR NAME(sinh)(SCALAR z) {
    return NAME(over_i)(NAME(sin)(NAME(times_i)(z)));
}

FORMULA SCALAR NAME(cosh)(SCALAR z) {
    return NAME(cos)(NAME(times_i)(z));
}

FORMULA SCALAR NAME(sinc)(SCALAR z) {
    SCALAR angle = NAME(scaled)(z, 3.14159265358979323846);
    return NAME(is_nonzero)(z) ? NAME(div)(NAME(sin)(angle), angle) : NAME(make)(1, 0);
}

/* Kahan's forms in the roots of 1 - z and 1 + z, which neither cancel nor overflow. The arcsine and the arccosine
   share their imaginary part, but for its sign. */
FORMULA SCALAR NAME(arc)(SCALAR z, bool cosine) {
    SCALAR a = NAME(sqrt)(NAME(shifted)(NAME(neg)(z), 1)), b = NAME(sqrt)(NAME(shifted)(z, 1));
    double imag = asinh(a.real * b.imag - a.imag * b.real);
    return cosine ? NAME(make)(2 * atan2(a.real, b.real), -imag)
                  : NAME(make)(atan2(z.real, a.real * b.real - a.imag * b.imag), imag);
}

FORMULA SCALAR NAME(asin)(SCALAR z) {
    return NAME(arc)(z, false);
}

FORMULA SCALAR NAME(acos)(SCALAR z) {
    return NAME(arc)(z, true);
}

FORMULA SCALAR NAME(asinh)(SCALAR z) {
    return NAME(over_i)(NAME(asin)(NAME(times_i)(z)));
}

FORMULA SCALAR NAME(acosh)(SCALAR z) {
    SCALAR angle = NAME(acos)(z);
    return NAME(make)(fabs(angle.imag), copysign(angle.real, z.imag));
}

FORMULA SCALAR NAME(atanh)(SCALAR z) {
    return NAME(scaled)(NAME(sum)(NAME(log1p)(z), NAME(neg)(NAME(log1p)(NAME(neg)(z)))), 0.5);
}

FORMULA SCALAR NAME(atan)(SCALAR z) {
    return NAME(over_i)(NAME(atanh)(NAME(times_i)(z)));
}
