/* The losses. */

/* losses.c */
OP(mse_loss_op)
OP(cross_entropy_op)
OP(cross_entropy_rows_op)
OP(cross_entropy_backward_op)
