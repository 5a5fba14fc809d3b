/* The normalisations. */

/* backward.c */
OP(native_layer_norm_backward_op)
OP(native_group_norm_backward_op)

/* batch_norm.c */
OP(batch_norm_op)
OP(native_batch_norm_op)
OP(batch_norm_no_stats_op)
OP(batch_norm_no_training_op)
OP(batch_norm_functional_op)
OP(batch_norm_no_update_op)
OP(batch_norm_with_update_op)
OP(instance_norm_op)

/* sample_norms.c */
OP(layer_norm_op)
OP(native_layer_norm_op)
OP(rms_norm_op)
OP(group_norm_op)
OP(native_group_norm_op)
OP(local_response_norm_op)

/* standardize.c */
OP(standardize_op)
OP(standardize_backward_op)

/* weight_norm.c */
OP(weight_norm_op)
