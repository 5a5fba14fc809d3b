/* What the files of Fourier ops share. */
#ifndef OPS_FFT_FFT_H
#define OPS_FFT_FFT_H

#include "ops/ops.h"

#include <tensor/fft.h>

/* What a primitive divides by: ATen's `normalization`. */
enum fft_divisor { BY_NOTHING, BY_ROOT_OF_POINTS, BY_POINTS };

/* Whether a transformed dimension can have this many points. */
bool check_fft_length(const tn_op_call *call, int64_t length);

/* In float64 or complex128 if it is one of those, and otherwise in single precision. */
tn_tensor *fft_real_input(tn_tensor *tensor);
tn_tensor *fft_complex_input(tn_tensor *tensor);

/* Cut at the end of a dimension, or padded there with zeros, to this size. */
tn_tensor *fitted_to(tn_tensor *tensor, int64_t dim, int64_t size);

#endif
