/* The convolutions and poolings. */

/* average_pooling.c */
OP(avg_pool1d_op)
OP(avg_pool2d_op)
OP(avg_pool3d_op)
OP(adaptive_avg_pool1d_op)
OP(adaptive_avg_pool2d_op)
OP(adaptive_avg_pool3d_op)
OP(lp_pool1d_op)
OP(lp_pool2d_op)
OP(lp_pool3d_op)

/* backward.c */
OP(convolution_backward_op)
OP(avg_pool2d_backward_op)
OP(adaptive_avg_pool2d_backward_op)
OP(max_pool2d_with_indices_backward_op)

/* conv_primitives.c */
OP(conv_forward_op)
OP(conv_backward_input_op)
OP(conv_backward_weight_op)

/* convolution.c */
OP(conv1d_op)
OP(conv2d_op)
OP(conv3d_op)
OP(conv1d_padding_op)
OP(conv2d_padding_op)
OP(conv3d_padding_op)
OP(conv_transpose1d_op)
OP(conv_transpose2d_op)
OP(conv_transpose3d_op)
OP(convolution_op)

/* max_pooling.c */
OP(max_pool1d_op)
OP(max_pool2d_op)
OP(max_pool3d_op)
OP(max_pool1d_with_indices_op)
OP(max_pool2d_with_indices_op)
OP(max_pool3d_with_indices_op)
OP(adaptive_max_pool1d_op)
OP(adaptive_max_pool2d_op)
OP(adaptive_max_pool3d_op)
OP(fractional_max_pool2d_op)
OP(fractional_max_pool3d_op)
OP(max_unpool1d_op)
OP(max_unpool2d_op)
OP(max_unpool3d_op)

/* patches.c */
OP(im2col_op)
OP(col2im_op)

/* pool_primitives.c */
OP(max_pool_forward_op)
OP(max_pool_backward_op)
OP(avg_pool_forward_op)
OP(avg_pool_backward_op)
