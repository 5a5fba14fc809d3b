/* What the CUDA tests share. Run their programs through with-gpu, which makes test_device() a GPU or the emulator. */
#ifndef TESTS_CUDA_GPU_H
#define TESTS_CUDA_GPU_H

#include "emulator/control.h"
#include "support/test.h"

#define MIB (INT64_C(1) << 20)

/* Smaller problems go to the plug-in's own kernels, even with the vendor's switched on. */
enum { CUBLAS_DEPTH = 1104, CUDNN_CHANNELS = 8 };

enum { REAL_COUNT = 4, ORDERED_COUNT = 10, DTYPE_COUNT = 12 };
/* The reals, then bool and the integers, then the complex types. */
extern const tn_dtype dtypes[DTYPE_COUNT];

/* ---- The device ---- */

bool is_emulated(void);
/* A function of the plug-in, or of a library that it links. */
void *plugin_function(const char *name);
/* Only for the emulator. */
int64_t emulator_count(emulator_counter counter);

/* Ends the test, with a message, unless the condition holds. */
#define SKIP_UNLESS(condition, needed)                                                                                 \
    do {                                                                                                               \
        if (!(condition)) {                                                                                            \
            printf("skipped %s: it needs %s\n", __func__, needed);                                                     \
            return;                                                                                                    \
        }                                                                                                              \
    } while (0)

/* Holds the stream's later work back, so that whatever fails to wait for it comes too early. The emulator holds all
   work back anyway. A real GPU is held only for a while, so no test may count on it. */
void hold_back(tn_stream *stream);
/* Whether the stream has work left, which on the emulator it must have. */
bool is_still_busy(tn_stream *stream);

/* Both give x @ weight^T, for contiguous matrices with CUBLAS_DEPTH columns. `x` has a multiple of 8 rows. */
tn_tensor *linear_by_cublas(tn_tensor *x, tn_tensor *weight);
tn_tensor *linear_by_cudnn(tn_tensor *x, tn_tensor *weight);

/* ---- Comparing with the CPU ---- */

/* A copy without history, or NULL for NULL. */
tn_tensor *on_cpu(tn_tensor *tensor);
/* Whole numbers in [-bound, bound] that the dtype can hold. Their sums and products are exact in any order. */
tn_tensor *whole_numbers(tn_dtype dtype, tn_dims shape, int bound);
/* The same values, starting one element past an aligned address. */
tn_tensor *misaligned(tn_tensor *tensor);
/* The same values, with a gap after each. */
tn_tensor *with_gaps(tn_tensor *tensor);
/* The gradients of `inputs`, for the given gradient of `output`, which may lie on any device. */
tn_list *gradients(tn_tensor *output, tn_list *inputs, tn_tensor *upstream);

/* As test_compare, but `actual` must be on the device, and the text has the dtype and the shape. */
const char *compare_with_cpu(tn_tensor *actual, tn_tensor *expected, double tolerance);
#define EXPECT_LIKE_CPU(actual, expected) EXPECT_NO_PROBLEM(compare_with_cpu(actual, expected, -1))
#define EXPECT_SAME_AS_CPU(actual, expected) EXPECT_NO_PROBLEM(compare_with_cpu(actual, expected, 0))

#endif
