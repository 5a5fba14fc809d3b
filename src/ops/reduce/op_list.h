/* The reductions and scans. */

/* calculus.c */
OP(diff_op)
OP(trapezoid_op)
OP(trapezoid_dx_op)
OP(cumulative_trapezoid_op)
OP(cumulative_trapezoid_dx_op)
OP(gradient_op)
OP(gradient_unit_op)
OP(gradient_spacings_op)
OP(gradient_coordinates_op)

/* covariance.c */
OP(cov_op)
OP(corrcoef_op)

/* distances.c */
OP(row_distances_backward_op)
OP(row_distances_op)
OP(euclidean_op)
OP(cdist_op)
OP(pair_distances_op)
OP(pdist_op)

/* extremes.c */
OP(amax_op)
OP(max_op)
OP(amin_op)
OP(min_op)
OP(aminmax_op)
OP(max_dim_op)
OP(argmax_op)
OP(min_dim_op)
OP(argmin_op)

/* logsumexp.c */
OP(real_logsumexp_op)
OP(logsumexp_op)

/* moments.c */
OP(moments_op)
OP(var_op)
OP(var_dim_op)
OP(std_op)
OP(std_dim_op)
OP(var_mean_op)
OP(var_mean_dim_op)
OP(std_mean_op)
OP(std_mean_dim_op)

/* prod.c */
OP(prod_dim_op)
OP(prod_op)

/* scans.c */
OP(linear_scan_op)
OP(cumsum_op)
OP(cumprod_op)
OP(logcumsumexp_op)
OP(cummax_op)
OP(cummin_op)

/* softmax.c */
OP(softmax_backward_op)
OP(softmax_forward_op)
OP(softmax_op)
OP(safe_softmax_op)
OP(log_softmax_backward_op)
OP(log_softmax_forward_op)
OP(log_softmax_op)

/* sums.c */
OP(sum_dim_op)
OP(sum_op)
OP(sum_to_size_op)
OP(mean_dim_op)
OP(mean_op)
OP(nansum_op)
OP(nanmean_op)

/* truth.c */
OP(all_op)
OP(any_op)
OP(count_nonzero_op)

/* vector_norms.c */
OP(real_norm_op)
OP(vector_norm_op)
OP(norm_in_dtype_op)
OP(normalize_op)
OP(renorm_op)
OP(dist_op)
OP(pairwise_distance_op)
OP(cosine_similarity_op)
OP(vecdot_op)
