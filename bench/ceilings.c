/* What the machine can do at best. On the CPU these are loops of our own, which share nothing with the library's
   kernels. On a GPU they are the vendor's large product, and a large copy. */
#include "measure.h"

#include <math.h>
#include <string.h>

/* Twelve sums are enough to hide the latency of two FMA units, and fit 16 registers. */
enum { SUMS = 12, ROUNDS = 1 << 21, STREAMS = 4, MEMORY_BYTES = 1 << 29, GPU_SIDE = 8192 };

/* ---- The CPU's loops, once for each width of vector ---- */

struct loops {
    int lanes;
    float (*multiply_add)(float seed);
    float (*read)(const float *data, int64_t count);
};

#define LANES 4
#define NAME(name) name##_128
#define TARGET
#include "ceiling_loops.h"

#ifdef __x86_64__
#define LANES 8
#define NAME(name) name##_256
#define TARGET __attribute__((target("avx2,fma")))
#include "ceiling_loops.h"

#define LANES 16
#define NAME(name) name##_512
#define TARGET __attribute__((target("avx512f")))
#include "ceiling_loops.h"
#endif

static const struct loops *active_loops(void) {
#ifdef __x86_64__
    if (strcmp(tn_cpu_isa(), "baseline") != 0)
        return strcmp(tn_cpu_isa(), "avx2") == 0 ? &loops_256 : &loops_512;
#endif
    return &loops_128;
}

/* ---- Tries. Each returns how much work it did. ---- */

static volatile float sink;

static double cpu_arithmetic(tn_tensor *like) {
    const struct loops *loops = active_loops();
    int threads = tn_get_num_threads();
    float total = 0, seed = sink;
#pragma omp parallel for num_threads(threads) reduction(+ : total)
    for (int i = 0; i < threads; i++)
        total += loops->multiply_add(seed + (float)i);
    sink = total;
    return 2.0 * threads * ROUNDS * SUMS * loops->lanes / (tn_tensor_dtype(like) == TN_FLOAT64 ? 2 : 1);
}

static double cpu_reading(tn_tensor *memory) {
    const struct loops *loops = active_loops();
    const float *data = tn_data_ptr(memory);
    int threads = tn_get_num_threads();
    int64_t share = data ? tn_numel(memory) / threads / 1024 * 1024 : 0;
    float total = 0;
#pragma omp parallel for num_threads(threads) reduction(+ : total)
    for (int i = 0; i < threads; i++)
        total += loops->read(data + i * share, share);
    sink = total;
    return (double)share * threads * sizeof(float);
}

static double copying(tn_tensor *memory) {
    int64_t half = tn_numel(memory) / 2;
    tn_copy_(tn_narrow(memory, 0, 0, half), tn_narrow(memory, 0, half, half));
    return MEMORY_BYTES;
}

static double gpu_arithmetic(tn_tensor *matrix) {
    tn_matmul(matrix, matrix);
    return 2.0 * GPU_SIDE * GPU_SIDE * GPU_SIDE;
}

/* In billions a second. */
static double best_rate(double (*try)(tn_tensor *), tn_tensor *operand, double seconds) {
    double best = 0, end = seconds_now() + seconds;
    do {
        tn_scope scope = tn_scope_begin();
        tn_synchronize(tn_tensor_device(operand));
        double start = seconds_now(), work = try(operand);
        tn_synchronize(tn_tensor_device(operand));
        best = fmax(best, work / (seconds_now() - start) * 1e-9);
        tn_scope_end(scope);
    } while (seconds_now() < end && !tn_error());
    return best;
}

struct rates measure_ceilings(tn_device device, tn_dtype dtype, double seconds) {
    tn_scope scope = tn_scope_begin();
    tn_tensor *memory = tn_ones(TN_DIMS(MEMORY_BYTES / sizeof(float)), TN_FLOAT32, device);
    struct rates rates = {.gbps = best_rate(copying, memory, seconds)};
    if (device.type == TN_DEVICE_CPU) {
        rates.gbps = fmax(rates.gbps, best_rate(cpu_reading, memory, seconds));
        rates.gflops = best_rate(cpu_arithmetic, tn_empty(TN_NO_DIMS, dtype, device), seconds);
    } else {
        rates.gflops = best_rate(gpu_arithmetic, tn_randn(TN_DIMS(GPU_SIDE, GPU_SIDE), dtype, device), seconds);
    }
    tn_scope_end(scope);
    return rates;
}
