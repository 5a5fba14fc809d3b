/* The indexing ops. */

/* advanced.c */
OP(select_at_indices_op)
OP(put_at_indices_op)
OP(take_op)
OP(put_op)

/* embedding.c */
OP(embedding_op)
OP(embedding_backward_op)
OP(embedding_renorm_op)

/* embedding_bag.c */
OP(reduce_bags_op)
OP(embedding_bag_op)
OP(core_embedding_bag_op)

/* enumerations.c */
OP(repeat_positions_op)
OP(repeat_interleave_op)
OP(one_hot_op)
OP(unravel_index_op)
OP(tril_indices_op)
OP(triu_indices_op)
OP(combinations_op)
OP(cartesian_prod_op)

/* gather.c */
OP(check_index_op)
OP(gather_op)
OP(take_along_dim_op)

/* keys.c */
OP(index_op)
OP(index_put_op)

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
