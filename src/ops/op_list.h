/* The built-in ops, by the names of their descriptors. The includer defines OP. */

/* activations.c */
OP(relu_op)
OP(threshold_backward_op)
OP(leaky_relu_op)
OP(leaky_relu_backward_op)
OP(elu_op)
OP(silu_op)
OP(silu_backward_op)
OP(softplus_op)
OP(gelu_op)
OP(gelu_erf_op)
OP(gelu_erf_backward_op)
OP(gelu_tanh_op)
OP(gelu_tanh_backward_op)

/* arithmetic.c */
OP(add_op)
OP(sub_op)
OP(mul_op)
OP(div_op)
OP(floor_divide_op)
OP(remainder_op)
OP(pow_op)
OP(general_pow_op)
OP(neg_op)
OP(abs_op)
OP(sgn_op)
OP(conj_op)
OP(complex_conj_op)

/* axes.c */
OP(movedim_op)
OP(reverse_dims_op)
OP(mt_op)
OP(adjoint_op)
OP(expand_as_op)
OP(broadcast_tensors_op)
OP(meshgrid_op)

/* compare.c */
OP(eq_op)
OP(ne_op)
OP(lt_op)
OP(le_op)
OP(gt_op)
OP(ge_op)
OP(maximum_op)
OP(minimum_op)
OP(clamp_op)
OP(where_op)

/* contractions.c */
OP(tensordot_op)
OP(einsum_op)

/* convolution.c */
OP(conv2d_op)
OP(conv2d_forward_op)
OP(conv2d_backward_input_op)
OP(conv2d_backward_weight_op)

/* copy.c */
OP(copy_op)
OP(fill_op)
OP(zero_op)
OP(clone_op)
OP(to_copy_op)
OP(contiguous_op)
OP(to_dtype_op)

/* creation.c */
OP(empty_op)
OP(empty_strided_op)
OP(empty_like_op)
OP(full_op)
OP(zeros_op)
OP(ones_op)
OP(full_like_op)
OP(zeros_like_op)
OP(ones_like_op)
OP(arange_op)

/* diagonals.c */
OP(diagonal_op)
OP(trace_op)
OP(diag_embed_op)
OP(diag_op)
OP(diagflat_op)
OP(eye_op)
OP(tril_op)
OP(triu_op)

/* dropout.c */
OP(dropout_op)
OP(native_dropout_op)
OP(native_dropout_backward_op)

/* extremes.c */
OP(amax_op)
OP(amin_op)
OP(max_op)
OP(min_op)
OP(max_dim_op)
OP(min_dim_op)
OP(argmax_op)
OP(argmin_op)

/* functions.c */
OP(reciprocal_op)
OP(sqrt_op)
OP(rsqrt_op)
OP(exp_op)
OP(log_op)
OP(sin_op)
OP(cos_op)
OP(tanh_op)
OP(tanh_backward_op)
OP(sigmoid_op)
OP(sigmoid_backward_op)
OP(erf_op)

/* indexing.c */
OP(index_select_op)
OP(index_add_op)
OP(index_add_in_place_op)

/* joins.c */
OP(cat_op)
OP(stack_op)
OP(hstack_op)
OP(vstack_op)
OP(dstack_op)
OP(column_stack_op)

/* losses.c */
OP(mse_loss_op)
OP(cross_entropy_op)
OP(cross_entropy_rows_op)
OP(cross_entropy_backward_op)

/* optimizer_steps.c */
OP(sgd_step_op)
OP(adamw_step_op)

/* padding.c */
OP(constant_pad_op)
OP(pad_op)

/* pooling.c */
OP(max_pool2d_op)
OP(max_pool2d_with_indices_op)
OP(max_pool2d_forward_op)
OP(max_pool2d_backward_op)

/* products.c */
OP(product_op)
OP(mm_op)
OP(bmm_op)
OP(matmul_op)
OP(linear_op)

/* random.c */
OP(uniform_op)
OP(normal_op)
OP(random_op)
OP(bernoulli_op)
OP(rand_op)
OP(randn_op)
OP(randint_op)
OP(rand_like_op)
OP(randn_like_op)

/* rearrange.c */
OP(repeat_op)
OP(tile_op)
OP(flip_op)
OP(rot90_op)
OP(roll_op)
OP(unfold_op)

/* reshape.c */
OP(view_op)
OP(unsafe_view_op)
OP(reshape_op)
OP(flatten_op)
OP(squeeze_op)
OP(squeeze_dim_op)
OP(unsqueeze_op)
OP(squeeze_dims_op)
OP(atleast_1d_op)
OP(atleast_2d_op)
OP(atleast_3d_op)
OP(unflatten_op)
OP(ravel_op)
OP(view_as_op)
OP(reshape_as_op)

/* softmax.c */
OP(softmax_op)
OP(softmax_forward_op)
OP(softmax_backward_op)
OP(log_softmax_op)
OP(log_softmax_forward_op)
OP(log_softmax_backward_op)

/* splits.c */
OP(split_op)
OP(unbind_op)
OP(chunk_op)
OP(split_with_sizes_op)
OP(tensor_split_op)
OP(tensor_split_indices_op)

/* strided.c */
OP(as_strided_op)
OP(as_strided_scatter_op)

/* sums.c */
OP(sum_op)
OP(sum_dim_op)
OP(sum_to_size_op)
OP(mean_op)
OP(mean_dim_op)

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

/* views.c */
OP(detach_op)
OP(permute_op)
OP(transpose_op)
OP(t_op)
OP(expand_op)
OP(slice_op)
OP(narrow_op)
OP(select_op)
