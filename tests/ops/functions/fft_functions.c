/* The typed functions of <tensor/fft.h>. */
#include "ops/functions/functions.h"

#define T tn_value_tensor
#define N tn_value_int

static tn_tensor *signals(void) {
    return test_uniform(TN_FLOAT32, TN_DIMS(2, 3, 4), -1, 1);
}

static const struct transform {
    const char *names[3];
    tn_tensor *(*one_with)(tn_tensor *, int64_t, int64_t, tn_fft_norm);
    tn_tensor *(*any_with)(tn_tensor *, tn_dims, tn_dims, tn_fft_norm);
    tn_tensor *(*plain[3])(tn_tensor *);
} transforms[] = {
    {{"fft_fft", "fft_fft2", "fft_fftn"}, tn_fft_fft_with, tn_fft_fftn_with, {tn_fft_fft, tn_fft_fft2, tn_fft_fftn}},
    {{"fft_ifft", "fft_ifft2", "fft_ifftn"},
     tn_fft_ifft_with,
     tn_fft_ifftn_with,
     {tn_fft_ifft, tn_fft_ifft2, tn_fft_ifftn}},
    {{"fft_rfft", "fft_rfft2", "fft_rfftn"},
     tn_fft_rfft_with,
     tn_fft_rfftn_with,
     {tn_fft_rfft, tn_fft_rfft2, tn_fft_rfftn}},
    {{"fft_ihfft", "fft_ihfft2", "fft_ihfftn"},
     tn_fft_ihfft_with,
     tn_fft_ihfftn_with,
     {tn_fft_ihfft, tn_fft_ihfft2, tn_fft_ihfftn}},
    {{"fft_irfft", NULL, "fft_irfftn"}, tn_fft_irfft_with, tn_fft_irfftn_with, {NULL}},
    {{"fft_hfft", NULL, "fft_hfftn"}, tn_fft_hfft_with, tn_fft_hfftn_with, {NULL}},
};

TEST_LOOP(fourier_transforms, COUNT_OF(transforms)) {
    const struct transform *t = &transforms[_i];
    tn_tensor *x = signals();
    tn_dims s = TN_DIMS(5, 3), dims = TN_DIMS(2, 0);
    for (int i = 0; i < 3 && t->plain[i]; i++)
        EXPECT_EQUAL(t->plain[i](x), call(t->names[i], TN_ARGS(T(x))));
    EXPECT_EQUAL(t->one_with(x, 5, 1, TN_FFT_NORM_ORTHO),
                 call(t->names[0], TN_ARGS(T(x), N(5), N(1), tn_value_string("ortho"))));
    EXPECT_EQUAL(t->any_with(x, s, dims, TN_FFT_NORM_FORWARD),
                 call(t->names[2], TN_ARGS(T(x), tn_value_dims(&s), tn_value_dims(&dims), tn_value_string("forward"))));
    EXPECT_EQUAL(t->any_with(x, TN_NO_DIMS, TN_NO_DIMS, TN_FFT_NORM_BACKWARD), call(t->names[2], TN_ARGS(T(x))));
    EXPECT_ERROR(t->one_with(x, TN_NONE, 0, (tn_fft_norm)3), TN_ERROR_ARGUMENT, "3 is not a tn_fft_norm");
    EXPECT_ERROR(t->one_with(NULL, TN_NONE, 0, TN_FFT_NORM_ORTHO), TN_ERROR_HANDLE, t->names[0]);
}

TEST(real_signals_come_back) {
    tn_tensor *x = signals(), *odd = tn_mt(x);
    EXPECT_CLOSE(tn_fft_irfft(tn_fft_rfft(x), TN_NONE), x);
    EXPECT_CLOSE(tn_fft_irfft(tn_fft_rfft(odd), 3), odd);
    EXPECT_CLOSE(tn_fft_hfft(tn_fft_ihfft(odd), 3), odd);
    EXPECT_CLOSE(tn_fft_irfft2(tn_fft_rfft2(x), TN_NO_DIMS), x);
    EXPECT_CLOSE(tn_fft_irfft2(tn_fft_rfft2(odd), TN_DIMS(4, 3)), odd);
    EXPECT_CLOSE(tn_fft_hfft2(tn_fft_ihfft2(odd), TN_DIMS(4, 3)), odd);
    EXPECT_CLOSE(tn_fft_irfftn(tn_fft_rfftn(odd), tn_shape(odd)), odd);
    EXPECT_CLOSE(tn_fft_hfftn(tn_fft_ihfftn(odd), tn_shape(odd)), odd);
}

TEST(frequencies) {
    tn_tensor *all = tn_fft_fftfreq(5, 0.1, TN_DTYPE_AUTO, test_device()), *sorted = VECTOR(-4, -2, 0, 2, 4);
    EXPECT_CLOSE(tn_fft_fftshift(all, TN_NO_DIMS), sorted);
    EXPECT_CLOSE(tn_fft_ifftshift(sorted, TN_NO_DIMS), all);
    EXPECT_EQUAL(tn_fft_fftshift(block(), TN_DIMS(1)), MATRIX(2, 3, 2, 1, 5, 4, 6, 3));
    EXPECT_EQUAL(tn_fft_ifftshift(block(), TN_DIMS(1)), MATRIX(2, 3, 5, 2, 1, 3, 4, 6));
    EXPECT_CLOSE(tn_fft_rfftfreq(5, 0.1, TN_FLOAT64, test_device()), VECTOR_OF(TN_FLOAT64, 0, 2, 4));
}

TEST_LOOP(short_time_transforms_come_back, 3) {
    tn_tensor *x = test_uniform(_i == 2 ? TN_COMPLEX128 : TN_FLOAT64, TN_DIMS(2, 1, 50), -1, 1);
    tn_stft_options options = tn_stft_defaults();
    options.hop_length = 3;
    options.win_length = 9;
    options.window = tn_hann_window(9, true, TN_FLOAT64, test_device());
    options.length = 50;
    options.normalized = _i == 1;
    options.sides = _i == 1 ? TN_STFT_TWO_SIDED : TN_STFT_SIDES_AUTO;
    options.complex_signal = _i == 2;
    tn_tensor *terms = tn_stft(x, 12, &options);
    EXPECT_DIMS(tn_shape(terms), TN_DIMS(2, 1, _i == 0 ? 7 : 12, 17));
    EXPECT_CLOSE(tn_istft(terms, 12, &options), x);
}

TEST(short_time_options) {
    tn_tensor *x = VECTOR(1, 2, 4, 8);
    EXPECT_CLOSE(tn_istft(tn_stft(x, 4, NULL), 4, NULL), x);
    tn_stft_options options = tn_stft_defaults();
    options.pad_mode = TN_PAD_REPLICATE;
    EXPECT_CLOSE(tn_real(tn_select(tn_stft(x, 4, &options), 0, 0)), VECTOR(5, 8, 15, 22, 28));
    options.center = false;
    options.win_length = 2;
    EXPECT_CLOSE(tn_real(tn_select(tn_stft(x, 4, &options), 0, 0)), VECTOR(6));
    EXPECT_ERROR(tn_item(tn_sum(tn_istft(tn_stft(x, 4, &options), 4, &options))), TN_ERROR_ARGUMENT,
                 "istft: the windows are all 0 at some sample");
    options.align_to_window = true;
    EXPECT_CLOSE(tn_real(tn_select(tn_stft(x, 4, &options), 0, 0)), VECTOR(3, 6, 12));
    EXPECT_ERROR(tn_istft(tn_stft(x, 4, &options), 4, &options), TN_ERROR_UNSUPPORTED, "align_to_window");
    options.sides = (tn_stft_sides)3;
    EXPECT_ERROR(tn_stft(x, 4, &options), TN_ERROR_ARGUMENT, "3 is not a tn_stft_sides");
}

TEST(signal_windows) {
    tn_device device = test_device();
    EXPECT_CLOSE(tn_hann_window(4, true, TN_DTYPE_AUTO, device), VECTOR(0, 0.5, 1, 0.5));
    EXPECT_CLOSE(tn_hamming_window(3, false, TN_FLOAT32, device), VECTOR(0.08, 1, 0.08));
    EXPECT_CLOSE(tn_hamming_window_with(2, true, 3, 1, TN_FLOAT32, device), VECTOR(2, 4));
    EXPECT_CLOSE(tn_blackman_window(4, true, TN_FLOAT32, device), VECTOR(0, 0.34, 1, 0.34));
    EXPECT_CLOSE(tn_nuttall_window(2, true, TN_FLOAT32, device), VECTOR(0.0003628, 1));
    EXPECT_CLOSE(tn_general_cosine_window(2, true, TN_FLOATS(4, 2, 1), TN_FLOAT32, device), VECTOR(3, 7));
    EXPECT_CLOSE(tn_bartlett_window(3, true, TN_FLOAT32, device), VECTOR(0, 2.0 / 3, 2.0 / 3));
    EXPECT_CLOSE(tn_cosine_window(3, false, TN_FLOAT32, device), VECTOR(0.5, 1, 0.5));
    EXPECT_CLOSE(tn_kaiser_window(2, true, 1, TN_FLOAT32, device), VECTOR(1 / 1.2660658778, 1));
    EXPECT_CLOSE(tn_gaussian_window(2, true, 0.5, TN_FLOAT32, device), VECTOR(exp(-2), 1));
    EXPECT_CLOSE(tn_exponential_window(2, true, NAN, 2, TN_FLOAT32, device), VECTOR(exp(-0.5), 1));
    EXPECT_CLOSE(tn_exponential_window(2, true, 0, 2, TN_FLOAT32, device), VECTOR(1, exp(-0.5)));
}
