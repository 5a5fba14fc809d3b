/* The pointwise primitives: the op, its formula, and how many of the op's leading arguments the formula takes.
   The includer defines a macro for each set of types:

     FOR_ALL       integer, real and complex      FOR_INEXACT   real and complex
     FOR_ORDERED   integer and real               FOR_REAL      real
                                                  FOR_COMPLEX   complex

   Operands are converted to the type that serves the call's dtype, and the formula's value to the result's dtype. So
   a comparison returns 0 or 1 in its operands' type, and the absolute value of a complex number is a real part. */
FOR_ALL("add.Tensor", add, 3)
FOR_ALL("sub.Tensor", sub, 3)
FOR_ALL("mul.Tensor", mul, 2)
FOR_ALL("neg", neg, 1)
FOR_ALL("abs", abs, 1)
FOR_ALL("sgn", sgn, 1)
FOR_ALL("_pow", pow, 2)
FOR_ALL("eq.Tensor", eq, 2)
FOR_ALL("ne.Tensor", ne, 2)
FOR_ALL("where.self", where, 3)

FOR_ORDERED("lt.Tensor", lt, 2)
FOR_ORDERED("le.Tensor", le, 2)
FOR_ORDERED("gt.Tensor", gt, 2)
FOR_ORDERED("ge.Tensor", ge, 2)
FOR_ORDERED("maximum", maximum, 2)
FOR_ORDERED("minimum", minimum, 2)
FOR_ORDERED("floor_divide", floor_divide, 2)
FOR_ORDERED("remainder.Tensor", remainder, 2)
FOR_ORDERED("relu", relu, 1)
FOR_ORDERED("threshold_backward", threshold_backward, 3)

FOR_INEXACT("div.Tensor", div, 2)
FOR_INEXACT("reciprocal", reciprocal, 1)
FOR_INEXACT("exp", exp, 1)
FOR_INEXACT("log", log, 1)
FOR_INEXACT("sin", sin, 1)
FOR_INEXACT("cos", cos, 1)
FOR_INEXACT("sqrt", sqrt, 1)
FOR_INEXACT("rsqrt", rsqrt, 1)
FOR_INEXACT("tanh", tanh, 1)
FOR_INEXACT("tanh_backward", tanh_backward, 2)
FOR_INEXACT("sigmoid", sigmoid, 1)
FOR_INEXACT("sigmoid_backward", sigmoid_backward, 2)

FOR_REAL("erf", erf, 1)
FOR_REAL("_gelu_erf", gelu_erf, 1)
FOR_REAL("_gelu_erf_backward", gelu_erf_backward, 2)
FOR_REAL("_gelu_tanh", gelu_tanh, 1)
FOR_REAL("_gelu_tanh_backward", gelu_tanh_backward, 2)
FOR_REAL("silu", silu, 1)
FOR_REAL("silu_backward", silu_backward, 2)
FOR_REAL("leaky_relu", leaky_relu, 2)
FOR_REAL("_leaky_relu_backward", leaky_relu_backward, 3)
FOR_REAL("elu", elu, 4)
FOR_REAL("softplus", softplus, 3)
FOR_REAL("native_dropout_backward", dropout_backward, 3)

FOR_COMPLEX("_conj_physical", conj, 1)
