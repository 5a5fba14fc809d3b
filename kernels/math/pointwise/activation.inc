/* Activations, and their gradients. */

FORMULA SCALAR NAME(prelu)(SCALAR x, SCALAR slope) {
    return NAME(leaky_relu)(x, slope);
}

FORMULA SCALAR NAME(hardtanh_backward)(SCALAR grad, SCALAR x, SCALAR low, SCALAR high) {
    return ((x <= low) | (x >= high)) ? 0 : grad;
}

/* NaN fails both comparisons, and so passes through. */
FORMULA SCALAR NAME(hardsigmoid)(SCALAR x) {
    SCALAR ramp = NAME(relu)((x + 3) * (SCALAR)(1.0 / 6));
    return ramp > 1 ? 1 : ramp;
}

FORMULA SCALAR NAME(hardsigmoid_backward)(SCALAR grad, SCALAR x) {
    return math_abs(x) < 3 ? grad * (SCALAR)(1.0 / 6) : 0;
}

FORMULA SCALAR NAME(hardswish)(SCALAR x) {
    return x * NAME(hardsigmoid)(x);
}

FORMULA SCALAR NAME(hardswish_backward)(SCALAR grad, SCALAR x) {
    SCALAR within = grad * (x * (SCALAR)(1.0 / 3) + (SCALAR)0.5);
    return x <= -3 ? 0 : x < 3 ? within : grad;
}

FORMULA SCALAR NAME(hardshrink_backward)(SCALAR grad, SCALAR x, SCALAR reach) {
    return math_abs(x) <= reach ? 0 : grad;
}

FORMULA SCALAR NAME(softshrink)(SCALAR x, SCALAR reach) {
    return NAME(hardshrink_backward)(x - math_copysign(reach, x), x, reach);
}

/* With e = exp(x), tanh(softplus(x)) is n / (n + 2) for n = e * (e + 2). From x = 20 on, that rounds to 1. */
FORMULA SCALAR NAME(mish_growth)(SCALAR x) {
    return math_exp(x > 20 ? 20 : x);
}

FORMULA SCALAR NAME(mish)(SCALAR x) {
    SCALAR e = NAME(mish_growth)(x), n = e * (e + 2);
    return x * (n / (n + 2));
}

FORMULA SCALAR NAME(mish_backward)(SCALAR grad, SCALAR x) {
    SCALAR e = NAME(mish_growth)(x), n = e * (e + 2), share = 1 / (n + 2);
    SCALAR bend = x * 4 * (e * share) * ((e + 1) * share);
    return grad * (n * share + (x > 20 ? 0 : bend));
}

FORMULA SCALAR NAME(log_sigmoid)(SCALAR x) {
    return (x < 0 ? x : 0) - math_log1p(math_exp(-math_abs(x)));
}
