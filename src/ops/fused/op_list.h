/* The products that tn_program_optimize makes. */

/* fused.c */
OP(fused_linear_op)
OP(fused_conv_op)

/* packed.c */
OP(packed_linear_op)
OP(packed_conv_op)
