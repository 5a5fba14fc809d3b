/* The special functions of reals. */

/* pi x would round, so x is first taken, exactly, to the point in [-1/2, 1/2] that has the same sine. */
FORMULA SCALAR NAME(sinc)(SCALAR x) {
    SCALAR pi = (SCALAR)3.14159265358979323846, turn = x - 2 * math_rint(x / 2);
    SCALAR folded = math_abs(turn) > (SCALAR)0.5 ? math_copysign((SCALAR)1, turn) - turn : turn;
    SCALAR ratio = math_sin(pi * folded) / (pi * x);
    return x == 0 ? 1 : ratio;
}

FORMULA SCALAR NAME(erfc)(SCALAR x) {
    return LIBRARY(erfc)(x);
}

/* erfinv(y) / y to float precision, from w = -log(1 - y^2). These are least-squares fits for relative error, in w up to
   6 and in its root beyond, as far as a double below 1 can take it. */
FORMULA SCALAR NAME(erfinv_ratio)(SCALAR w) {
    SCALAR t = w - 3, u = math_sqrt(w) - 4;
    SCALAR body = (SCALAR)-5.89238247e-9 * t - (SCALAR)4.29796353e-9,
           tail = (SCALAR)-4.17292574e-6 * u + (SCALAR)2.46305044e-5;
    body = (body * t + (SCALAR)4.56933293e-7) * t - (SCALAR)1.88599902e-6;
    tail = (tail * u - (SCALAR)5.15035819e-5) * u + (SCALAR)5.33402487e-5;
    body = (body * t - (SCALAR)1.2766548e-5) * t + (SCALAR)1.95480081e-4;
    tail = (tail * u - (SCALAR)9.12513664e-5) * u + (SCALAR)3.18367561e-4;
    body = (body * t - (SCALAR)8.36047482e-4) * t - (SCALAR)5.73858739e-3;
    tail = (tail * u - (SCALAR)8.83842074e-4) * u + (SCALAR)1.26130415e-3;
    body = (body * t + (SCALAR)0.241630308) * t + (SCALAR)1.62354208;
    tail = (tail * u + (SCALAR)1.00949562) * u + (SCALAR)3.83978373;
    return w < 6 ? body : tail;
}

/* One step of Halley's method takes the fit on to double precision. */
FORMULA SCALAR NAME(erfinv)(SCALAR y) {
    SCALAR size = math_abs(y), x = size * NAME(erfinv_ratio)(-math_log((1 - size) * (1 + size)));
    if (sizeof x > 4) {
        SCALAR near_zero = math_erf(x) - size, near_one = (1 - size) - NAME(erfc)(x);
        SCALAR step = (size < (SCALAR)0.5 ? near_zero : near_one) * (SCALAR)0.88622692545275801365 * math_exp(x * x);
        x -= step / (1 + x * step);
    }
    return math_copysign(size == 1 ? (SCALAR)INFINITY : x, y);
}
