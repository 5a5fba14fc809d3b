/* The resampling ops. */

/* grid.c */
OP(grid_sample_op)
OP(grid_splat_op)
OP(grid_sampler_op)
OP(grid_sampler_2d_op)
OP(grid_sampler_3d_op)
OP(affine_grid_op)

/* resize.c */
OP(resample_op)
OP(resample_planes_op)

/* shuffle.c */
OP(pixel_shuffle_op)
OP(pixel_unshuffle_op)
OP(channel_shuffle_op)

/* upsample.c */
OP(upsample_nearest1d_op)
OP(upsample_nearest1d_vec_op)
OP(upsample_nearest2d_op)
OP(upsample_nearest2d_vec_op)
OP(upsample_nearest3d_op)
OP(upsample_nearest3d_vec_op)
OP(upsample_nearest_exact1d_op)
OP(upsample_nearest_exact1d_vec_op)
OP(upsample_nearest_exact2d_op)
OP(upsample_nearest_exact2d_vec_op)
OP(upsample_nearest_exact3d_op)
OP(upsample_nearest_exact3d_vec_op)
OP(upsample_linear1d_op)
OP(upsample_linear1d_vec_op)
OP(upsample_bilinear2d_op)
OP(upsample_bilinear2d_vec_op)
OP(upsample_trilinear3d_op)
OP(upsample_trilinear3d_vec_op)
OP(upsample_bicubic2d_op)
OP(upsample_bicubic2d_vec_op)
OP(upsample_bilinear2d_aa_op)
OP(upsample_bilinear2d_aa_vec_op)
OP(upsample_bicubic2d_aa_op)
OP(upsample_bicubic2d_aa_vec_op)
OP(interpolate_op)
