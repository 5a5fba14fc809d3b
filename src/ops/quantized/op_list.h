/* conversions.c */
OP(quantize_per_tensor_op)
OP(quantize_per_channel_op)
OP(dequantize_per_tensor_op)
OP(dequantize_per_channel_op)
OP(fake_quantize_per_tensor_op)
OP(fake_quantize_per_channel_op)
OP(choose_qparams_op)

/* elementwise.c */
OP(quantized_add_op)
OP(quantized_batch_norm_op)

/* pooling.c */
OP(quantized_pool_op)
OP(quantized_max_pool2d_op)
OP(quantized_avg_pool2d_op)
OP(quantized_adaptive_avg_pool2d_op)

/* products.c */
OP(packed_quantized_product_op)
OP(quantized_linear_op)
OP(quantized_conv_op)

/* requantize.c */
OP(requantize_op)

/* weight_only.c */
OP(weight_only_linear_op)
OP(weight_only_embedding_op)
