/* _requantize: quantizing, dequantizing, sums and batch norm, each in one pass. */
#include "cpu/quantized/quantized.h"

enum { SCALE = 1, ZERO_POINT, BIAS, AXIS, QUANT_MIN = 12, QUANT_MAX };

typedef struct requantizing {
    cpu_coded input;
    cpu_affine affine;
    cpu_ending ending;
    int64_t channels, inner; /* the size and the stride of the axis */
} requantizing;

static void run_range(int64_t begin, int64_t end, void *data) {
    const requantizing *job = data;
    bool spread = job->inner > 1;
    int64_t length = spread ? job->inner : job->channels;
    while (begin < end) {
        int64_t count = smaller(end - begin, length - begin % length);
        cpu_affine affine = affine_from(job->affine, begin / job->inner % job->channels);
        requantize_loops()->run(&job->input, &affine, spread, &job->ending, begin, count);
        begin += count;
    }
}

static bool is_per_channel(const tn_kernel_call *call, int arg) {
    return call->args[arg].array && call->args[arg].array->numel != 1;
}

static tn_kernel_result requantize(const tn_kernel_call *call) {
    if (is_per_channel(call, ZERO_POINT) || is_per_channel(call, CODED_RESULT) ||
        is_per_channel(call, CODED_RESULT + 1))
        return TN_KERNEL_DECLINED;
    const tn_array *input = call->args[CODED_INPUT].array, *result = &call->results[0];
    requantizing job = {.input = {.data = laid_like_result(call, input), .dtype = input->dtype},
                        .affine = affine_of(1, call->args[SCALE].array, call->args[BIAS].array),
                        .channels = 1,
                        .inner = result->numel};
    if (!job.input.data || !read_zero_point(call, ZERO_POINT, input->dtype, &job.input.zero_point) ||
        !read_ending(call, &job.ending))
        return TN_KERNEL_FAILED;
    if (call->args[QUANT_MIN].integer != TN_NONE) {
        job.ending.least = (int32_t)call->args[QUANT_MIN].integer;
        job.ending.most = (int32_t)call->args[QUANT_MAX].integer;
    }
    if (is_per_channel(call, SCALE) || is_per_channel(call, BIAS)) {
        job.channels = result->shape[call->args[AXIS].integer];
        job.inner = result->strides[call->args[AXIS].integer];
    }
    tn_parallel_for(result->numel, 2 * CPU_GRAIN, run_range, &job);
    return TN_KERNEL_DONE;
}

const cpu_kernel cpu_requantize_kernels[] = {{"_requantize", requantize, NULL}, {0}};
