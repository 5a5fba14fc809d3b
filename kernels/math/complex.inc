/* Formulas for complex numbers. A derivative multiplies by the conjugate, as in PyTorch. See formula.h. */

FORMULA SCALAR NAME(make)(double real, double imag) {
    SCALAR z = {real, imag};
    return z;
}

FORMULA SCALAR NAME(conj)(SCALAR z) {
    return NAME(make)(z.real, -z.imag);
}

FORMULA SCALAR NAME(neg)(SCALAR z) {
    return NAME(make)(-z.real, -z.imag);
}

FORMULA SCALAR NAME(mul)(SCALAR a, SCALAR b) {
    return NAME(make)(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real);
}

FORMULA SCALAR NAME(add)(SCALAR a, SCALAR b, SCALAR alpha) {
    SCALAR scaled = alpha.real == 1 && alpha.imag == 0 ? b : NAME(mul)(alpha, b);
    return NAME(make)(a.real + scaled.real, a.imag + scaled.imag);
}

FORMULA SCALAR NAME(sub)(SCALAR a, SCALAR b, SCALAR alpha) {
    return NAME(add)(a, NAME(neg)(b), alpha);
}

/* Smith's method: dividing through by the larger part keeps |b|^2 from overflowing. */
FORMULA SCALAR NAME(div)(SCALAR a, SCALAR b) {
    if (b.real == 0 && b.imag == 0)
        return NAME(make)(a.real / fabs(b.real), a.imag / fabs(b.real));
    if (fabs(b.real) >= fabs(b.imag)) {
        double ratio = b.imag / b.real, scale = b.real + b.imag * ratio;
        return NAME(make)((a.real + a.imag * ratio) / scale, (a.imag - a.real * ratio) / scale);
    }
    double ratio = b.real / b.imag, scale = b.imag + b.real * ratio;
    return NAME(make)((a.real * ratio + a.imag) / scale, (a.imag * ratio - a.real) / scale);
}

FORMULA SCALAR NAME(reciprocal)(SCALAR z) {
    return NAME(div)(NAME(make)(1, 0), z);
}

FORMULA SCALAR NAME(abs)(SCALAR z) {
    return NAME(make)(hypot(z.real, z.imag), 0);
}

FORMULA SCALAR NAME(sgn)(SCALAR z) {
    double length = hypot(z.real, z.imag);
    return length == 0 ? NAME(make)(0, 0) : NAME(make)(z.real / length, z.imag / length);
}

FORMULA SCALAR NAME(eq)(SCALAR a, SCALAR b) {
    return NAME(make)(a.real == b.real && a.imag == b.imag ? 1 : 0, 0);
}

FORMULA SCALAR NAME(ne)(SCALAR a, SCALAR b) {
    return NAME(make)(1 - NAME(eq)(a, b).real, 0);
}

FORMULA SCALAR NAME(where)(SCALAR condition, SCALAR a, SCALAR b) {
    return condition.real != 0 ? a : b;
}

FORMULA SCALAR NAME(exp)(SCALAR z) {
    double length = exp(z.real);
    return NAME(make)(length * cos(z.imag), z.imag == 0 ? z.imag : length * sin(z.imag));
}

FORMULA SCALAR NAME(log)(SCALAR z) {
    return NAME(make)(log(hypot(z.real, z.imag)), atan2(z.imag, z.real));
}

FORMULA SCALAR NAME(sin)(SCALAR z) {
    return NAME(make)(sin(z.real) * cosh(z.imag), cos(z.real) * sinh(z.imag));
}

FORMULA SCALAR NAME(cos)(SCALAR z) {
    return NAME(make)(cos(z.real) * cosh(z.imag), -sin(z.real) * sinh(z.imag));
}

/* The larger part comes from a sum that cannot cancel, and the smaller from 2 * real * imag = z.imag. */
FORMULA SCALAR NAME(sqrt)(SCALAR z) {
    if (z.real == 0 && z.imag == 0)
        return NAME(make)(0, z.imag);
    double larger = sqrt(0.5 * fabs(z.real) + 0.5 * hypot(z.real, z.imag));
    double smaller = fabs(z.imag) / (2 * larger);
    return z.real >= 0 ? NAME(make)(larger, copysign(smaller, z.imag)) : NAME(make)(smaller, copysign(larger, z.imag));
}

FORMULA SCALAR NAME(rsqrt)(SCALAR z) {
    return NAME(reciprocal)(NAME(sqrt)(z));
}

FORMULA SCALAR NAME(pow)(SCALAR base, SCALAR exponent) {
    if (exponent.real == 0 && exponent.imag == 0)
        return NAME(make)(1, 0);
    if (base.real == 0 && base.imag == 0 && exponent.real > 0)
        return NAME(make)(0, 0);
    return NAME(exp)(NAME(mul)(exponent, NAME(log)(base)));
}

/* Past |real| = 20 the real part is 1 to double precision, and sinh would soon overflow. */
FORMULA SCALAR NAME(tanh)(SCALAR z) {
    if (fabs(z.real) > 20)
        return NAME(make)(copysign(1.0, z.real), 2 * sin(2 * z.imag) * exp(-2 * fabs(z.real)));
    double grow = sinh(z.real), turn = cos(z.imag), scale = grow * grow + turn * turn;
    return NAME(make)(grow * cosh(z.real) / scale, sin(z.imag) * turn / scale);
}

FORMULA SCALAR NAME(tanh_backward)(SCALAR grad, SCALAR y) {
    SCALAR square = NAME(mul)(y, y);
    return NAME(mul)(grad, NAME(make)(1 - square.real, square.imag));
}

FORMULA SCALAR NAME(sigmoid)(SCALAR z) {
    SCALAR decay = NAME(exp)(NAME(neg)(z));
    return NAME(reciprocal)(NAME(make)(1 + decay.real, decay.imag));
}

FORMULA SCALAR NAME(sigmoid_backward)(SCALAR grad, SCALAR y) {
    return NAME(mul)(grad, NAME(conj)(NAME(mul)(y, NAME(make)(1 - y.real, -y.imag))));
}
