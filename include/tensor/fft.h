/* Discrete Fourier transforms, short-time transforms and windows: torch.fft, torch.stft and torch.signal.windows.

   Every length costs n log n, and those with only small prime factors are fastest. A transformed dimension has from 1
   to 2^30 points; the other dimensions are a batch. Float64 and complex128 are transformed in double precision, and
   every other dtype in single. Results are new, contiguous tensors, and have derivatives of every order. */
#ifndef TENSOR_FFT_H
#define TENSOR_FFT_H

#include <tensor/base.h>
#include <tensor/shape.h>

/* Which direction is divided by the number of points. Give a transform and its inverse the same value. */
typedef enum tn_fft_norm {
    TN_FFT_NORM_BACKWARD = 0, /* the inverse; the plain forms use this */
    TN_FFT_NORM_FORWARD = 1,
    TN_FFT_NORM_ORTHO = 2 /* both, by its square root */
} tn_fft_norm;

/* ---- Along one dimension ----

   The plain forms take the last. `n` is the length of the signal, for which the input is cut or padded with zeros;
   TN_NONE takes it from the input. */

/* y[k] = the sum of x[j] exp(-2 pi i j k / n), and its inverse. The result is complex. */
TN_API tn_tensor *tn_fft_fft(tn_tensor *input);
TN_API tn_tensor *tn_fft_fft_with(tn_tensor *input, int64_t n, int64_t dim, tn_fft_norm norm);
TN_API tn_tensor *tn_fft_ifft(tn_tensor *input);
TN_API tn_tensor *tn_fft_ifft_with(tn_tensor *input, int64_t n, int64_t dim, tn_fft_norm norm);

/* The first n / 2 + 1 terms of a real signal's transform. The others are their conjugates. */
TN_API tn_tensor *tn_fft_rfft(tn_tensor *input);
TN_API tn_tensor *tn_fft_rfft_with(tn_tensor *input, int64_t n, int64_t dim, tn_fft_norm norm);
/* The real signal that has those terms. With TN_NONE its length is even, so give `n` to get an odd one back. The
   imaginary parts that no real signal can have, of term 0 and of an even length's term n / 2, are ignored. */
TN_API tn_tensor *tn_fft_irfft(tn_tensor *input, int64_t n);
TN_API tn_tensor *tn_fft_irfft_with(tn_tensor *input, int64_t n, int64_t dim, tn_fft_norm norm);

/* The same pair the other way round: the signal is Hermitian and is given by its first half, and its transform is
   real. */
TN_API tn_tensor *tn_fft_hfft(tn_tensor *input, int64_t n);
TN_API tn_tensor *tn_fft_hfft_with(tn_tensor *input, int64_t n, int64_t dim, tn_fft_norm norm);
TN_API tn_tensor *tn_fft_ihfft(tn_tensor *input);
TN_API tn_tensor *tn_fft_ihfft_with(tn_tensor *input, int64_t n, int64_t dim, tn_fft_norm norm);

/* ---- Along several dimensions ----

   `s` has a length for each of `dims`, where -1 takes it from the input; TN_NO_DIMS takes them all from there. The
   last of `dims` is the one that a real or Hermitian transform halves. */

/* Along the last two dimensions. For others, use the forms below. */
TN_API tn_tensor *tn_fft_fft2(tn_tensor *input);
TN_API tn_tensor *tn_fft_ifft2(tn_tensor *input);
TN_API tn_tensor *tn_fft_rfft2(tn_tensor *input);
TN_API tn_tensor *tn_fft_irfft2(tn_tensor *input, tn_dims s);
TN_API tn_tensor *tn_fft_hfft2(tn_tensor *input, tn_dims s);
TN_API tn_tensor *tn_fft_ihfft2(tn_tensor *input);

/* Without `dims`, these take as many last dimensions as `s` has lengths; and without either, all. */
TN_API tn_tensor *tn_fft_fftn(tn_tensor *input);
TN_API tn_tensor *tn_fft_fftn_with(tn_tensor *input, tn_dims s, tn_dims dims, tn_fft_norm norm);
TN_API tn_tensor *tn_fft_ifftn(tn_tensor *input);
TN_API tn_tensor *tn_fft_ifftn_with(tn_tensor *input, tn_dims s, tn_dims dims, tn_fft_norm norm);
TN_API tn_tensor *tn_fft_rfftn(tn_tensor *input);
TN_API tn_tensor *tn_fft_rfftn_with(tn_tensor *input, tn_dims s, tn_dims dims, tn_fft_norm norm);
TN_API tn_tensor *tn_fft_irfftn(tn_tensor *input, tn_dims s);
TN_API tn_tensor *tn_fft_irfftn_with(tn_tensor *input, tn_dims s, tn_dims dims, tn_fft_norm norm);
TN_API tn_tensor *tn_fft_hfftn(tn_tensor *input, tn_dims s);
TN_API tn_tensor *tn_fft_hfftn_with(tn_tensor *input, tn_dims s, tn_dims dims, tn_fft_norm norm);
TN_API tn_tensor *tn_fft_ihfftn(tn_tensor *input);
TN_API tn_tensor *tn_fft_ihfftn_with(tn_tensor *input, tn_dims s, tn_dims dims, tn_fft_norm norm);

/* ---- Frequencies ---- */

/* The frequency of each term of tn_fft_fft and of tn_fft_rfft, for `n` samples that lie `d` apart, in cycles for each
   unit of `d`. TN_DTYPE_AUTO means float32. */
TN_API tn_tensor *tn_fft_fftfreq(int64_t n, double d, tn_dtype dtype, tn_device device);
TN_API tn_tensor *tn_fft_rfftfreq(int64_t n, double d, tn_dtype dtype, tn_device device);
/* Rolls the term of frequency 0 to the middle of each of `dims`, and back. TN_NO_DIMS means all. */
TN_API tn_tensor *tn_fft_fftshift(tn_tensor *input, tn_dims dims);
TN_API tn_tensor *tn_fft_ifftshift(tn_tensor *input, tn_dims dims);

/* ---- Short-time transforms ---- */

typedef enum tn_stft_sides {
    TN_STFT_SIDES_AUTO = 0, /* one for a real signal and window; tn_istft tells by the number of frequencies */
    TN_STFT_ONE_SIDED = 1,  /* n_fft / 2 + 1 frequencies */
    TN_STFT_TWO_SIDED = 2   /* all n_fft */
} tn_stft_sides;

/* One struct serves both directions, so that the inverse can be given what the transform was. */
typedef struct tn_stft_options {
    size_t size;
    int64_t hop_length;   /* TN_NONE, for n_fft / 4; from the start of one frame to the next */
    int64_t win_length;   /* TN_NONE, for n_fft; a shorter window lies in the middle of its frame */
    tn_tensor *window;    /* NULL, for ones; a vector of `win_length` */
    int64_t length;       /* TN_NONE; tn_istft cuts its result to this, or pads it with zeros */
    tn_pad_mode pad_mode; /* TN_PAD_REFLECT; how tn_stft extends the signal */
    tn_stft_sides sides;  /* TN_STFT_SIDES_AUTO */
    bool center;          /* true; frame t is centred on sample t * hop_length, and with false it starts there */
    bool normalized;      /* false; with true, the transforms are TN_FFT_NORM_ORTHO */
    bool align_to_window; /* false; with true and no `center`, tn_stft starts the window there, and not the frame */
    bool complex_signal;  /* false; with true, tn_istft gives a complex signal, from a two-sided transform */
    uint8_t reserved[4];
} tn_stft_options;

TN_API void tn_stft_options_init(tn_stft_options *options, size_t size);
static inline tn_stft_options tn_stft_defaults(void) {
    tn_stft_options options;
    tn_stft_options_init(&options, sizeof options);
    return options;
}

/* From real or complex signals of [..., samples] to the complex [..., frequencies, frames]: the transforms of
   overlapping frames of `n_fft` samples, each multiplied by the window. In memory, the frequencies are innermost. */
TN_API tn_tensor *tn_stft(tn_tensor *input, int64_t n_fft, const tn_stft_options *options);
/* The signal whose frames are nearest to these, by least squares. It is an error if some sample of the result lies
   where every window is 0; a GPU reports that at the next call that waits for it. */
TN_API tn_tensor *tn_istft(tn_tensor *input, int64_t n_fft, const tn_stft_options *options);

/* ---- Windows ----

   A symmetric window suits the design of filters. A `periodic` one suits tn_stft: it is the symmetric one of
   length + 1, without its last point. That is the opposite of `sym` in torch.signal.windows. They are computed in
   double precision and rounded to `dtype`, which is real; TN_DTYPE_AUTO means float32. */

/* a[0] - a[1] cos(x) + a[2] cos(2x) - ..., as x goes from 0 to 2 pi. */
TN_API tn_tensor *tn_general_cosine_window(int64_t length, bool periodic, tn_floats a, tn_dtype dtype,
                                           tn_device device);
/* That, with a = (0.5, 0.5), (0.54, 0.46), (alpha, beta), (0.42, 0.5, 0.08), and Nuttall's four terms. */
TN_API tn_tensor *tn_hann_window(int64_t length, bool periodic, tn_dtype dtype, tn_device device);
TN_API tn_tensor *tn_hamming_window(int64_t length, bool periodic, tn_dtype dtype, tn_device device);
TN_API tn_tensor *tn_hamming_window_with(int64_t length, bool periodic, double alpha, double beta, tn_dtype dtype,
                                         tn_device device);
TN_API tn_tensor *tn_blackman_window(int64_t length, bool periodic, tn_dtype dtype, tn_device device);
TN_API tn_tensor *tn_nuttall_window(int64_t length, bool periodic, tn_dtype dtype, tn_device device);

/* A triangle whose ends are 0. */
TN_API tn_tensor *tn_bartlett_window(int64_t length, bool periodic, tn_dtype dtype, tn_device device);
/* Half a period of a sine, which reaches 0 half a step past each end. */
TN_API tn_tensor *tn_cosine_window(int64_t length, bool periodic, tn_dtype dtype, tn_device device);
/* i0(beta sqrt(1 - x^2)) / i0(beta), as x goes from -1 to 1. PyTorch's default `beta` is 12. */
TN_API tn_tensor *tn_kaiser_window(int64_t length, bool periodic, double beta, tn_dtype dtype, tn_device device);
/* exp(-(j - middle)^2 / (2 std^2)) and exp(-|j - center| / tau), for point j. A `center` of NaN means the middle. */
TN_API tn_tensor *tn_gaussian_window(int64_t length, bool periodic, double std, tn_dtype dtype, tn_device device);
TN_API tn_tensor *tn_exponential_window(int64_t length, bool periodic, double center, double tau, tn_dtype dtype,
                                        tn_device device);

#endif
