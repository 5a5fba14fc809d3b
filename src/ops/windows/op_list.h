/* The convolutions and poolings. */

/* convolution.c */
OP(conv2d_op)
OP(conv2d_forward_op)
OP(conv2d_backward_input_op)
OP(conv2d_backward_weight_op)

/* pooling.c */
OP(max_pool2d_op)
OP(max_pool2d_with_indices_op)
OP(max_pool2d_forward_op)
OP(max_pool2d_backward_op)
