/* The indexing ops. */

/* gather.c */
OP(check_index_op)
OP(gather_op)
OP(take_along_dim_op)

/* masks.c */
OP(list_nonzero_op)
OP(nonzero_op)
OP(nonzero_numpy_op)
OP(nonzero_static_op)
OP(masked_fill_op)
OP(masked_select_op)
OP(masked_scatter_op)

/* scatter.c */
OP(scatter_in_place_op)
OP(scatter_op)
OP(scatter_add_op)
OP(scatter_reduce_op)
OP(scatter_by_operator_op)

/* slices.c */
OP(index_select_op)
OP(index_copy_op)
OP(index_add_op)
OP(index_reduce_op)
OP(index_fill_op)
