/* Switches that hold for the whole process. Any thread may read or change them. */
#ifndef TENSOR_SETTINGS_H
#define TENSOR_SETTINGS_H

#include <tensor/base.h>

typedef enum tn_setting {
    /* 0 or 1, default 0. Float32 matrix products on a GPU may round their inputs to TF32. */
    TN_SETTING_MATMUL_TF32 = 0,
    /* 0 or 1, default 1, as in PyTorch. The same for float32 convolutions, and for cuDNN's recurrent layers. */
    TN_SETTING_CONV_TF32 = 1,
    /* 0 or 1, default 0. Time cuDNN's plans for each new convolution, and keep the fastest. */
    TN_SETTING_CONV_BENCHMARK = 2,
    /* 0 or 1, default 0. On a GPU, use only kernels that give the same bits on every run. The CPU always does. */
    TN_SETTING_DETERMINISTIC = 3,
    /* 0 or 1, default 1. With 0, plain kernels stand in for cuBLAS, cuDNN, cuSOLVER's Cholesky and LU, and the CPU's
       tuned products and convolutions. */
    TN_SETTING_VENDOR_KERNELS = 4,
    /* A tn_sync_debug, default off. What happens when a call makes the host wait for a GPU, as tn_item does.
       The calls with "synchronize" in their names are exempt. */
    TN_SETTING_SYNC_DEBUG = 5,
    /* 0 or 1, default 1. The CPU's float32 convolutions may use Winograd's method, which is faster and rounds more.
       A program keeps the choice that it was optimised with. */
    TN_SETTING_CONV_WINOGRAD = 6
} tn_setting;

typedef enum tn_sync_debug { TN_SYNC_DEBUG_OFF = 0, TN_SYNC_DEBUG_WARN = 1, TN_SYNC_DEBUG_ERROR = 2 } tn_sync_debug;

TN_API tn_status tn_set_setting(tn_setting setting, int64_t value);
TN_API int64_t tn_get_setting(tn_setting setting);

/* The threads that CPU kernels use. The default is OpenMP's: OMP_NUM_THREADS, or one for each core. */
TN_API tn_status tn_set_num_threads(int count);
TN_API int tn_get_num_threads(void);

/* The instruction set that the CPU kernels use: "baseline", "avx2" or "avx512", and on Arm "neon". It is the best that
   the chip has, unless TN_CPU_ISA in the environment names another that it can run. */
TN_API const char *tn_cpu_isa(void);

#endif
