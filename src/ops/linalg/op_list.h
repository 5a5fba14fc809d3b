/* Linear algebra. */

/* chains.c */
OP(matrix_power_op)
OP(multi_dot_op)
OP(chain_matmul_op)
OP(linalg_vander_op)
OP(vander_op)

/* cholesky.c */
OP(cholesky_factor_op)
OP(cholesky_ex_op)
OP(cholesky_op)
OP(cholesky_solve_op)
OP(cholesky_inverse_op)

/* determinants.c */
OP(det_factored_op)
OP(det_op)
OP(slogdet_factored_op)
OP(slogdet_op)
OP(logdet_op)

/* exponential.c */
OP(matrix_exp_op)

/* ldl.c */
OP(ldl_packed_op)
OP(ldl_factor_ex_op)
OP(ldl_factor_op)
OP(ldl_solve_op)

/* lu.c */
OP(exchange_rows_op)
OP(lu_packed_op)
OP(lu_factor_ex_op)
OP(lu_with_info_op)
OP(lu_factor_op)
OP(lu_unpack_op)
OP(lu_op)
OP(linalg_lu_solve_op)
OP(lu_solve_op)

/* solve.c */
OP(solve_factored_op)
OP(solve_ex_op)
OP(linalg_solve_op)
OP(linalg_inv_ex_op)
OP(linalg_inv_op)
OP(tensorinv_op)
OP(tensorsolve_op)

/* triangular.c */
OP(substitute_op)
OP(solve_triangular_op)
OP(triangular_solve_op)

/* linalg.c */
OP(check_info_op)

/* eigen.c */
OP(raw_eigh_op)
OP(eigh_op)
OP(eigvalsh_op)
OP(raw_eig_op)
OP(eig_op)
OP(eigvals_op)

/* householder.c */
OP(geqrf_op)
OP(householder_product_op)
OP(ormqr_op)

/* least_squares.c */
OP(raw_lstsq_op)
OP(lstsq_op)

/* matrix_norms.c */
OP(matrix_norm_op)
OP(named_matrix_norm_op)
OP(linalg_norm_op)
OP(named_linalg_norm_op)
OP(frobenius_norm_op)
OP(nuclear_norm_dim_op)
OP(nuclear_norm_op)
OP(cond_op)
OP(named_cond_op)

/* qr.c */
OP(linalg_qr_op)
OP(qr_op)

/* rank.c */
OP(matrix_rank_op)
OP(matrix_rank_tol_op)
OP(pinv_op)
OP(pinv_rcond_op)
OP(pinverse_op)

/* svd.c */
OP(raw_svd_op)
OP(linalg_svd_op)
OP(svdvals_op)
OP(svd_op)
