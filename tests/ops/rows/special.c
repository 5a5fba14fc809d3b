/* Rows for the special functions. Their formulas here are the integrals, sums and closed forms that define them, which
   hold for moderate arguments; traps/special_traps.c has the tails and the poles. */
#include "ops/table/row.h"

#define TAKEN (BOOL | ORDERED)
#define FLOATS .results = {FLOATING}
#define CUT_FLOATS FLOATS, .flags = CUTS_GRADIENT

/* ---- The gamma function and its relatives ---- */

/* The first terms, and for the rest their integral, with the midpoint rule's first correction. At s = 1 the integral
   is taken less its infinite part, which gives -digamma(q). */
static double hurwitz_sum(double s, double q) {
    double end = q + 499.5, sum = (s == 1 ? -log(end) : pow(end, 1 - s) / (s - 1)) - s * pow(end, -s - 1) / 24;
    for (int k = 499; k >= 0; k--)
        sum += pow(q + k, -s);
    return sum;
}

static double polygamma(double n, double x) {
    return pow(-1, n + 1) * tgamma(n + 1) * hurwitz_sum(n + 1, x);
}

static double lower_gamma(double a, double x) {
    double sum = 0;
    for (int k = 0; k < 80; k++)
        sum += exp((a + k) * log(x) - x - lgamma(a + k + 1));
    return sum;
}

REAL_POINTWISE("lgamma", TAKEN, lgamma(a), {"+<19>", "float32: x"}, FLOATS);
REAL_POINTWISE("digamma", TAKEN, polygamma(0, a), {"+<5>", "real: <2>{-0.5,-2.25}"}, FLOATS);
REAL_POINTWISE("_polygamma", TAKEN, polygamma(b, a), {"+<5> 1", "real: <2>{-0.5,-2.25} 2", "<2> 0.5 ! DTYPE float"},
               FLOATS);
REAL_POINTWISE("polygamma", TAKEN, polygamma(a, b),
               {"0 +<3>", "real: 3 +<3>", "-1 <2> ! ARGUMENT must not be negative"}, FLOATS);
REAL_POINTWISE("mvlgamma", ORDERED, log(M_PI) / 2 + lgamma(a) + lgamma(a - 0.5),
               {"<2,2>{1,2,3,9} 2", "real: <>{0.75} 2", "<0> 2", "real: <2> 0 ! ARGUMENT at least 1"}, FLOATS);
REAL_POINTWISE("igamma", REAL, lower_gamma(a, b), {"const +<2,1> +<5>", "const +<3> 2.5"});
REAL_POINTWISE("igammac", REAL, 1 - lower_gamma(a, b), {"const +<2,1> +<5>", "3 +<3>"});
REAL_POINTWISE("special_zeta", TAKEN, hurwitz_sum(a, b), {"real: <2,1>{1.5,3} +<3>", "2 +<3>"}, FLOATS);

/* ---- The normal distribution, and entropy ---- */

static double normal_below(double x) {
    return erfc(-x / M_SQRT2) / 2;
}

static double normal_quantile(double p) {
    double low = -9, high = 9;
    for (int step = 0; step < 60; step++)
        *(normal_below((low + high) / 2) < p ? &low : &high) = (low + high) / 2;
    return p > 0 && p < 1 ? low : p == 0 || p == 1 ? (p - 0.5) * INFINITY : NAN;
}

/* A positive sample then lies in the domain, and has its derivatives checked. */
static void take_quarter(tn_value *args) {
    if (tn_dtype_is_floating_point(tn_tensor_dtype(args[0].as.tensor)))
        args[0].as.tensor = tn_div(args[0].as.tensor, tn_int(4));
}

REAL_POINTWISE("special_erfcx", TAKEN, exp(a *a) * erfc(a), {"real: <19>", "+<3>"}, FLOATS);
REAL_POINTWISE("special_ndtr", TAKEN, normal_below(a), {"x"}, FLOATS);
REAL_POINTWISE("special_log_ndtr", TAKEN, log(normal_below(a)), {"real: <19>", "+<3>"}, FLOATS);
REAL_POINTWISE("special_ndtri", TAKEN, normal_quantile(a), {"<19>", "real: +<19>"}, FLOATS, .prepare = take_quarter);
REAL_POINTWISE("special_entr", TAKEN, a < 0 ? -INFINITY : a == 0 ? 0 : -a * log(a), {"+<19>", "<4>{0,1,0,1}"}, FLOATS);
REAL_POINTWISE("special_xlog1py", TAKEN, a == 0 && !isnan(b) ? 0 : a * log1p(b),
               {"<2,19> +<19>", "float32: x x", "2 +<5>"}, FLOATS);

/* ---- Bessel functions. The trapezoid rule converges geometrically on these integrals. ---- */

static double integral_i(int order, double x) {
    double sum = 0;
    for (int k = 0; k < 32; k++)
        sum += exp(x * cos(M_PI * (k + 0.5) / 32)) * cos(order * M_PI * (k + 0.5) / 32);
    return sum / 32;
}

static double integral_k(int order, double x) {
    double sum = 0;
    for (int k = 0; k < 48; k++)
        sum += exp(-x * cosh((k + 0.5) / 8)) * cosh(order * (k + 0.5) / 8);
    return sum / 8;
}

/* The Taylor series that y'' = x y gives. */
static double series_ai(double x) {
    double even = pow(3, -2.0 / 3) / tgamma(2.0 / 3), odd = -x * pow(3, -1.0 / 3) / tgamma(1.0 / 3), sum = 0;
    for (int k = 3; k < 150; k += 3) {
        sum += even + odd;
        even *= x * x * x / (k * (k - 1));
        odd *= x * x * x / (k * (k + 1));
    }
    return sum;
}

REAL_POINTWISE("i0", TAKEN, integral_i(0, a), {"real: <19>", "+<3>"}, FLOATS);
REAL_POINTWISE("special_i1", TAKEN, integral_i(1, a), {"real: <19>", "+<3>"}, FLOATS);
REAL_POINTWISE("special_i0e", TAKEN, integral_i(0, a) * exp(-fabs(a)), {"real: <19>", "+<3>"}, FLOATS);
REAL_POINTWISE("special_i1e", TAKEN, integral_i(1, a) * exp(-fabs(a)), {"real: <19>", "+<3>"}, FLOATS);
REAL_POINTWISE("special_modified_bessel_i0", TAKEN, integral_i(0, a), {"+<7>"}, CUT_FLOATS);
REAL_POINTWISE("special_modified_bessel_i1", TAKEN, integral_i(1, a), {"+<7>"}, CUT_FLOATS);
REAL_POINTWISE("special_modified_bessel_k0", TAKEN, integral_k(0, a), {"+<7>"}, CUT_FLOATS);
REAL_POINTWISE("special_modified_bessel_k1", TAKEN, integral_k(1, a), {"+<7>"}, CUT_FLOATS);
REAL_POINTWISE("special_scaled_modified_bessel_k0", TAKEN, integral_k(0, a) * exp(a), {"+<7>"}, CUT_FLOATS);
REAL_POINTWISE("special_scaled_modified_bessel_k1", TAKEN, integral_k(1, a) * exp(a), {"+<7>"}, CUT_FLOATS);
REAL_POINTWISE("special_bessel_j0", TAKEN, j0(a), {"<19>", "float32: x"}, CUT_FLOATS);
REAL_POINTWISE("special_bessel_j1", TAKEN, j1(a), {"<19>", "float32: x"}, CUT_FLOATS);
REAL_POINTWISE("special_bessel_y0", TAKEN, y0(a), {"+<7>"}, CUT_FLOATS);
REAL_POINTWISE("special_bessel_y1", TAKEN, y1(a), {"+<7>"}, CUT_FLOATS);
REAL_POINTWISE("special_spherical_bessel_j0", TAKEN, a == 0 ? 1 : sin(a) / a, {"<19>"}, CUT_FLOATS);
REAL_POINTWISE("special_airy_ai", TAKEN, series_ai(a), {"real: <19>", "+<3>"}, CUT_FLOATS);

/* ---- Polynomials, whose degrees here are written out ---- */

static double of_degree(double n, double first, double third) {
    return n < 0 ? 0 : n < 1 ? 1 : n < 2 ? first : third;
}

#define POLYNOMIAL(op, first, third)                                                                                   \
    REAL_POINTWISE(op, TAKEN, of_degree(b, first, third), {"real: <5> <5,1>{-1,0,1,3,3.5}", "+<3> 3"}, CUT_FLOATS)

POLYNOMIAL("special_chebyshev_polynomial_t", a, (4 * a * a - 3) * a);
POLYNOMIAL("special_chebyshev_polynomial_u", 2 * a, (8 * a * a - 4) * a);
POLYNOMIAL("special_chebyshev_polynomial_v", 2 * a - 1, ((8 * a - 4) * a - 4) * a + 1);
POLYNOMIAL("special_chebyshev_polynomial_w", 2 * a + 1, ((8 * a + 4) * a - 4) * a - 1);
POLYNOMIAL("special_shifted_chebyshev_polynomial_t", 2 * a - 1, ((32 * a - 48) * a + 18) * a - 1);
POLYNOMIAL("special_shifted_chebyshev_polynomial_u", 4 * a - 2, ((64 * a - 96) * a + 40) * a - 4);
POLYNOMIAL("special_shifted_chebyshev_polynomial_v", 4 * a - 3, ((64 * a - 112) * a + 56) * a - 7);
POLYNOMIAL("special_shifted_chebyshev_polynomial_w", 4 * a - 1, ((64 * a - 80) * a + 24) * a - 1);
POLYNOMIAL("special_hermite_polynomial_h", 2 * a, (8 * a * a - 12) * a);
POLYNOMIAL("special_hermite_polynomial_he", a, (a * a - 3) * a);
POLYNOMIAL("special_laguerre_polynomial_l", 1 - a, (((9 - a) * a - 18) * a + 6) / 6);
POLYNOMIAL("special_legendre_polynomial_p", a, (5 * a * a - 3) * a / 2);
