/* Activations, and their gradients. */

/* x * P(X <= x), for a standard normal X. */
FORMULA SCALAR NAME(gelu_erf)(SCALAR x) {
    return (SCALAR)0.5 * x * (1 + math_erf(x * (SCALAR)0.70710678118654752440));
}

FORMULA SCALAR NAME(gelu_erf_backward)(SCALAR grad, SCALAR x) {
    SCALAR below = (SCALAR)0.5 * (1 + math_erf(x * (SCALAR)0.70710678118654752440));
    SCALAR density = math_exp((SCALAR)-0.5 * x * x) * (SCALAR)0.39894228040143267794;
    return grad * (below + x * density);
}

/* (1 + tanh(u)) / 2 with u = sqrt(2 / pi) * (x + 0.044715 x^3), written as the cheaper sigmoid(2u). */
FORMULA SCALAR NAME(gelu_tanh_gate)(SCALAR x) {
    return NAME(sigmoid)((SCALAR)1.59576912160573071176 * x * (1 + (SCALAR)0.044715 * x * x));
}

FORMULA SCALAR NAME(gelu_tanh)(SCALAR x) {
    return x * NAME(gelu_tanh_gate)(x);
}

FORMULA SCALAR NAME(gelu_tanh_backward)(SCALAR grad, SCALAR x) {
    SCALAR gate = NAME(gelu_tanh_gate)(x);
    SCALAR slope = (SCALAR)1.59576912160573071176 * (1 + (SCALAR)(3 * 0.044715) * x * x);
    return grad * (gate + x * gate * (1 - gate) * slope);
}

FORMULA SCALAR NAME(silu)(SCALAR x) {
    return x / (1 + math_exp(-x));
}

FORMULA SCALAR NAME(silu_backward)(SCALAR grad, SCALAR x) {
    SCALAR gate = NAME(sigmoid)(x);
    return grad * gate * (1 + x * (1 - gate));
}

FORMULA SCALAR NAME(leaky_relu)(SCALAR x, SCALAR slope) {
    return x > 0 ? x : x * slope;
}

FORMULA SCALAR NAME(leaky_relu_backward)(SCALAR grad, SCALAR x, SCALAR slope) {
    return x > 0 ? grad : grad * slope;
}

FORMULA SCALAR NAME(elu)(SCALAR x, SCALAR alpha, SCALAR scale, SCALAR input_scale) {
    SCALAR below = alpha * math_expm1(x * input_scale);
    return scale * (x > 0 ? x : below);
}

FORMULA SCALAR NAME(elu_backward)(SCALAR grad, SCALAR x, SCALAR slope, SCALAR input_scale) {
    SCALAR below = grad * slope * math_exp(x * input_scale);
    return x > 0 ? grad : below;
}

/* log(1 + e^z) is max(z, 0) + log(1 + e^-|z|), which cannot overflow whatever the threshold. */
FORMULA SCALAR NAME(softplus)(SCALAR x, SCALAR beta, SCALAR threshold) {
    SCALAR z = x * beta;
    SCALAR smooth = (NAME(relu)(z) + NAME(log1p)(math_exp(-math_abs(z)))) / beta;
    return z > threshold ? x : smooth;
}

FORMULA SCALAR NAME(softplus_backward)(SCALAR grad, SCALAR x, SCALAR beta, SCALAR threshold) {
    SCALAR z = x * beta, smooth = grad * NAME(sigmoid)(z);
    return z > threshold ? grad : smooth;
}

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

/* With e = exp(x), tanh(softplus(x)) is n / (n + 2) for n = e * (e + 2). From x = 21 on, that rounds to 1. */
FORMULA SCALAR NAME(mish)(SCALAR x) {
    SCALAR e = math_exp(x > 21 ? 21 : x), n = e * (e + 2);
    return x * (n / (n + 2));
}

FORMULA SCALAR NAME(mish_backward)(SCALAR grad, SCALAR x) {
    SCALAR bounded = x > 21 ? 21 : x, e = math_exp(bounded), n = e * (e + 2), share = 1 / (n + 2);
    return grad * (n * share + 4 * bounded * (e * share) * ((e + 1) * share));
}

FORMULA SCALAR NAME(log_sigmoid)(SCALAR x) {
    return (x < 0 ? x : 0) - NAME(log1p)(math_exp(-math_abs(x)));
}
