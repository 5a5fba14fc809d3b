/* What surrounds cuFFT: moving dimensions, alignment, the cache of plans, and capture. */
#include "cuda/gpu.h"

TEST_LOOP(any_dimensions_in_any_order, 5) {
    tn_dims dims = (tn_dims[]){TN_DIMS(4), TN_DIMS(1), TN_DIMS(3, 4), TN_DIMS(4, 0), TN_DIMS(2, 0, 4, 1, 3)}[_i];
    for (int wide = 0; wide < 2; wide++) {
        tn_tensor *z = test_uniform(wide ? TN_COMPLEX128 : TN_COMPLEX64, TN_DIMS(2, 3, 4, 5, 6), -1, 1);
        tn_tensor *x = misaligned(tn_real(z)), *copy = on_cpu(z);
        tn_fft_norm norm = TN_FFT_NORM_ORTHO;
        EXPECT_LIKE_CPU(tn_fft_ifftn_with(z, TN_NO_DIMS, dims, norm), tn_fft_ifftn_with(copy, TN_NO_DIMS, dims, norm));
        EXPECT_LIKE_CPU(tn_fft_rfftn_with(x, TN_NO_DIMS, dims, norm),
                        tn_fft_rfftn_with(on_cpu(x), TN_NO_DIMS, dims, norm));
        EXPECT_LIKE_CPU(tn_fft_irfftn_with(z, TN_NO_DIMS, dims, norm),
                        tn_fft_irfftn_with(copy, TN_NO_DIMS, dims, norm));
        EXPECT_SAME_AS_CPU(z, copy);
    }
}

TEST(plans_outlast_their_queued_work_and_their_graphs) {
    tn_tensor *x = test_uniform(TN_COMPLEX64, TN_DIMS(3, 101), -1, 1), *expected = tn_fft_fft(x);
    tn_cuda_graph *graph = tn_cuda_graph_begin(test_device());
    tn_tensor *replayed = tn_fft_fft(x);
    EXPECT_OK(tn_cuda_graph_end(graph));
    tn_tensor *queued = tn_fft_fft_with(x, 102, 1, TN_FFT_NORM_BACKWARD);
    for (int64_t n = 1; n <= 70; n++)
        tn_fft_fft_with(x, n, 1, TN_FFT_NORM_BACKWARD);
    tn_cuda_graph_replay(graph);
    EXPECT_EQUAL(replayed, expected);
    EXPECT_LIKE_CPU(queued, tn_fft_fft_with(on_cpu(x), 102, 1, TN_FFT_NORM_BACKWARD));
}

TEST(a_new_shape_is_refused_during_a_capture) {
    tn_tensor *x = test_uniform(TN_COMPLEX64, TN_DIMS(7, 103), -1, 1);
    tn_cuda_graph *graph = tn_cuda_graph_begin(test_device());
    EXPECT_ERROR(tn_fft_fft(x), TN_ERROR_STATE, "run this shape once before");
    tn_free(graph);
    EXPECT_LIKE_CPU(tn_fft_fft(x), tn_fft_fft(on_cpu(x)));
}
