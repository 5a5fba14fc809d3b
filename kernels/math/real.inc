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

/* The result has the sign of the divisor. */
FORMULA SCALAR NAME(remainder)(SCALAR a, SCALAR b) {
    SCALAR rest = math_fmod(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

FORMULA SCALAR NAME(nearest_whole)(SCALAR x) {
    SCALAR below = math_floor(x);
    return x - below > (SCALAR)0.5 ? below + 1 : below;
}

/* Goes through the exact remainder, since floor(a / b) is one too high where the quotient rounds up to a whole. */
FORMULA SCALAR NAME(floor_divide)(SCALAR a, SCALAR b) {
    if (b == 0)
        return a / b;
    SCALAR rest = math_fmod(a, b);
    SCALAR quotient = (a - rest) / b;
    if (rest != 0 && (rest < 0) != (b < 0))
        quotient -= 1;
    return quotient == 0 ? math_copysign((SCALAR)0, a / b) : NAME(nearest_whole)(quotient);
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

/* log(1 + e^z) is max(z, 0) + log(1 + e^-|z|), which cannot overflow whatever the threshold. */
FORMULA SCALAR NAME(softplus)(SCALAR x, SCALAR beta, SCALAR threshold) {
    SCALAR z = x * beta;
    SCALAR smooth = (NAME(relu)(z) + math_log1p(math_exp(-math_abs(z)))) / beta;
    return z > threshold ? x : smooth;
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
