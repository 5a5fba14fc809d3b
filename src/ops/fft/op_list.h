/* The Fourier ops. */

/* frequencies.c */
OP(fftfreq_op)
OP(rfftfreq_op)
OP(fftshift_op)
OP(ifftshift_op)

/* primitives.c */
OP(fft_c2c_op)
OP(fft_r2c_op)
OP(fft_c2r_op)

/* stft.c */
OP(stft_op)
OP(uncentred_stft_op)
OP(istft_op)

/* transforms.c */
OP(fft_op)
OP(ifft_op)
OP(rfft_op)
OP(irfft_op)
OP(hfft_op)
OP(ihfft_op)
OP(fft2_op)
OP(ifft2_op)
OP(rfft2_op)
OP(irfft2_op)
OP(hfft2_op)
OP(ihfft2_op)
OP(fftn_op)
OP(ifftn_op)
OP(rfftn_op)
OP(irfftn_op)
OP(hfftn_op)
OP(ihfftn_op)

/* windows.c */
OP(hann_window_default_op)
OP(hann_window_op)
OP(hamming_window_default_op)
OP(hamming_window_op)
OP(hamming_window_alpha_op)
OP(hamming_window_alpha_beta_op)
OP(blackman_window_default_op)
OP(blackman_window_op)
OP(bartlett_window_default_op)
OP(bartlett_window_op)
OP(kaiser_window_default_op)
OP(kaiser_window_op)
OP(kaiser_window_beta_op)
OP(general_cosine_window_op)
OP(nuttall_window_op)
OP(cosine_window_op)
OP(gaussian_window_op)
OP(exponential_window_op)
