/* The products. */

/* bilinear.c */
OP(bilinear_op)
OP(linalg_cross_op)
OP(cross_op)
OP(trilinear_op)

/* contractions.c */
OP(tensordot_op)
OP(einsum_op)

/* grouped.c */
OP(grouped_mm_op)

/* products.c */
OP(product_op)
OP(mm_op)
OP(bmm_op)
OP(matmul_op)
OP(linear_op)

/* vectors.c */
OP(dot_op)
OP(vdot_op)
OP(mv_op)
OP(outer_op)
OP(inner_op)
OP(kron_op)
OP(addmm_op)
OP(addmv_op)
OP(addr_op)
OP(baddbmm_op)
OP(addbmm_op)
