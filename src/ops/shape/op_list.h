/* The ops that make, view and rearrange tensors. */

/* axes.c */
OP(movedim_op)
OP(reverse_dims_op)
OP(mt_op)
OP(adjoint_op)
OP(expand_as_op)
OP(broadcast_tensors_op)
OP(meshgrid_op)

/* copy.c */
OP(copy_op)
OP(fill_op)
OP(zero_op)
OP(clone_op)
OP(to_copy_op)
OP(contiguous_op)
OP(to_dtype_op)
OP(to_device_op)
OP(to_dtype_layout_op)
OP(to_other_op)
OP(type_as_op)

/* creation.c */
OP(empty_op)
OP(empty_strided_op)
OP(new_empty_strided_op)
OP(empty_permuted_op)
OP(empty_like_op)
OP(full_op)
OP(full_like_op)
OP(zeros_op)
OP(zeros_like_op)
OP(ones_op)
OP(ones_like_op)
OP(scalar_tensor_op)
OP(new_empty_op)
OP(new_zeros_op)
OP(new_ones_op)
OP(new_full_op)

/* diagonals.c */
OP(diagonal_op)
OP(linalg_diagonal_op)
OP(trace_op)
OP(diag_embed_op)
OP(diag_op)
OP(diagflat_op)
OP(eye_op)
OP(square_eye_op)
OP(block_diag_op)
OP(tril_op)
OP(triu_op)

/* joins.c */
OP(cat_op)
OP(stack_op)
OP(all_atleast_1d_op)
OP(all_atleast_2d_op)
OP(all_atleast_3d_op)
OP(hstack_op)
OP(vstack_op)
OP(dstack_op)
OP(column_stack_op)

/* padding.c */
OP(constant_pad_op)
OP(pad_op)
OP(resize_op)

/* ranges.c */
OP(arange_op)
OP(arange_from_op)
OP(arange_to_op)
OP(linspace_op)
OP(logspace_op)

/* rearrange.c */
OP(repeat_op)
OP(tile_op)
OP(flip_op)
OP(flipud_op)
OP(fliplr_op)
OP(rot90_op)
OP(roll_op)
OP(unfold_op)

/* reinterpret.c */
OP(view_as_real_op)
OP(view_as_complex_op)
OP(real_op)
OP(imag_op)
OP(view_dtype_op)

/* replacements.c */
OP(select_scatter_op)
OP(slice_scatter_op)
OP(diagonal_scatter_op)
OP(fill_diagonal_op)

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

/* splits.c */
OP(split_op)
OP(unbind_op)
OP(chunk_op)
OP(split_with_sizes_op)
OP(tensor_split_op)
OP(tensor_split_indices_op)
OP(tensor_split_tensor_op)
OP(hsplit_op)
OP(hsplit_array_op)
OP(vsplit_op)
OP(vsplit_array_op)
OP(dsplit_op)
OP(dsplit_array_op)

/* strided.c */
OP(as_strided_op)
OP(as_strided_scatter_op)

/* views.c */
OP(detach_op)
OP(detach_in_place_op)
OP(alias_op)
OP(permute_op)
OP(transpose_op)
OP(t_op)
OP(expand_op)
OP(slice_op)
OP(narrow_op)
OP(narrow_tensor_op)
OP(select_op)

/* sizes.c */
OP(sym_size_op)
OP(sym_stride_op)
OP(sym_numel_op)
OP(sym_storage_offset_op)
OP(sym_is_contiguous_op)
OP(sym_int_op)
OP(item_op)
