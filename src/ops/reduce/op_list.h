/* The reductions and scans. */

/* extremes.c */
OP(amax_op)
OP(amin_op)
OP(max_op)
OP(min_op)
OP(max_dim_op)
OP(min_dim_op)
OP(argmax_op)
OP(argmin_op)

/* softmax.c */
OP(softmax_op)
OP(softmax_forward_op)
OP(softmax_backward_op)
OP(log_softmax_op)
OP(log_softmax_forward_op)
OP(log_softmax_backward_op)

/* sums.c */
OP(sum_op)
OP(sum_dim_op)
OP(sum_to_size_op)
OP(mean_op)
OP(mean_dim_op)
