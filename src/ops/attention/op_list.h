/* The attention ops. */

/* attention.c */
OP(scaled_dot_product_attention_op)

/* primitives.c */
OP(attention_op)
OP(attention_backward_op)
OP(attention_mask_backward_op)
OP(attention_keep_op)
