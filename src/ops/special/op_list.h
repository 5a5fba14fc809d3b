/* The special functions. */

/* bessel.c */
OP(i0_op)
OP(i1_op)
OP(i0e_op)
OP(i1e_op)
OP(k0_op)
OP(k1_op)
OP(k0e_op)
OP(k1e_op)
OP(j0_op)
OP(j1_op)
OP(y0_op)
OP(y1_op)
OP(spherical_j0_op)
OP(airy_ai_op)

/* gamma.c */
OP(lgamma_op)
OP(digamma_op)
OP(polygamma_primitive_op)
OP(polygamma_op)
OP(mvlgamma_op)
OP(igamma_op)
OP(igammac_op)
OP(zeta_op)

/* polynomials.c */
OP(chebyshev_t_op)
OP(chebyshev_u_op)
OP(chebyshev_v_op)
OP(chebyshev_w_op)
OP(shifted_chebyshev_t_op)
OP(shifted_chebyshev_u_op)
OP(shifted_chebyshev_v_op)
OP(shifted_chebyshev_w_op)
OP(hermite_h_op)
OP(hermite_he_op)
OP(laguerre_l_op)
OP(legendre_p_op)

/* probability.c */
OP(erfcx_op)
OP(ndtr_op)
OP(log_ndtr_op)
OP(ndtri_op)
OP(entr_op)
OP(xlog1py_op)
