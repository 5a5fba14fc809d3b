/* _quantized_pool2d, for channels-last images. Vectors run along the channels. There is so little work beside a
   convolution that the baseline's vectors serve every chip. */
#include <math.h>
#include <string.h>

#include "cpu/quantized/quantized.h"

enum { ZERO_POINT = 1, KERNEL = 3, STRIDE, PADDING, DILATION, MAXIMUM, COUNTS_PADDING, DIVISOR };
/* Channels whose totals stay in registers, or nearly. */
enum { CHUNK = 64 };
/* The sum of so many bytes fits an int32. */
#define MOST_TAPS ((int64_t)1 << 23)

typedef struct byte_pooling {
    const tn_kernel_arg *args;
    const tn_array *input, *result;
    uint8_t flip;       /* as in cpu_byte_patch */
    int32_t zero_point; /* flipped likewise */
} byte_pooling;

/* The taps of a window along one axis that lie in the input, and how many count towards an average. */
typedef struct span {
    int64_t first, count, step, counted;
} span;

static span span_of(const byte_pooling *job, int axis, int64_t place) {
    const tn_kernel_arg *args = job->args;
    int64_t size = job->input->shape[2 + axis], places = job->result->shape[2 + axis];
    if (args[KERNEL].dims->count == 0) {
        int64_t first = place * size / places, count = divide_up((place + 1) * size, places) - first;
        return (span){first, count, 1, count};
    }
    int64_t taps = args[KERNEL].dims->at[axis], padding = args[PADDING].dims->at[axis];
    int64_t step = args[DILATION].dims->at[axis], start = place * args[STRIDE].dims->at[axis] - padding;
    int64_t skipped = start < 0 ? divide_up(-start, step) : 0;
    int64_t count = (start + (taps - 1) * step < size ? taps : divide_up(size - start, step)) - skipped;
    return (span){start + skipped * step, count, step,
                  args[COUNTS_PADDING].integer ? smaller(taps, size + padding - start) : count};
}

/* Here the steps of the spans are in bytes. */
static ALWAYS_INLINE void take_maxima(uint8_t flip, uint8_t *to, const uint8_t *from, span rows, span columns,
                                      int64_t count) {
    uint8_t best[CHUNK] = {0};
    for (int64_t y = 0; y < rows.count; y++) {
        for (int64_t x = 0; x < columns.count; x++) {
            const uint8_t *tap = from + y * rows.step + x * columns.step;
            UNROLLED for (int64_t i = 0; i < count; i++) {
                uint8_t value = tap[i] ^ flip;
                best[i] = value > best[i] ? value : best[i];
            }
        }
    }
    for (int64_t i = 0; i < count; i++)
        to[i] = best[i] ^ flip;
}

static void take_averages(const byte_pooling *job, uint8_t *to, const uint8_t *from, span rows, span columns,
                          int64_t count) {
    int32_t sums[CHUNK] = {0}, excess = (int32_t)(rows.count * columns.count) * job->zero_point;
    uint8_t flip = job->flip;
    for (int64_t y = 0; y < rows.count; y++)
        for (int64_t x = 0; x < columns.count; x++)
            for (int64_t i = 0; i < count; i++)
                sums[i] += from[y * rows.step + x * columns.step + i] ^ flip;
    int64_t given = job->args[DIVISOR].integer;
    double divisor = (double)(given != TN_NONE ? given : rows.counted * columns.counted);
    for (int64_t i = 0; i < count; i++) {
        int64_t value = lrintf((float)((sums[i] - excess) / divisor)) + job->zero_point;
        to[i] = (uint8_t)smaller(larger(value, 0), UINT8_MAX) ^ flip;
    }
}

/* An item is a row of the result. */
static void pool_rows(int64_t begin, int64_t end, void *data) {
    const byte_pooling *job = data;
    const int64_t *in = job->input->shape, *out = job->result->shape, channels = in[1];
    for (int64_t item = begin; item < end; item++) {
        span rows = span_of(job, 0, item % out[2]);
        rows.step *= in[3] * channels;
        const uint8_t *line =
            (const uint8_t *)job->input->data + (item / out[2] * in[2] + rows.first) * in[3] * channels;
        for (int64_t x = 0; x < out[3]; x++) {
            span columns = span_of(job, 1, x);
            columns.step *= channels;
            const uint8_t *from = line + columns.first * channels;
            uint8_t *to = (uint8_t *)job->result->data + (item * out[3] + x) * channels;
            for (int64_t c = 0; c < channels; c += CHUNK) {
                if (!job->args[MAXIMUM].integer)
                    take_averages(job, to + c, from + c, rows, columns, smaller(CHUNK, channels - c));
                else if (c + CHUNK <= channels)
                    take_maxima(job->flip, to + c, from + c, rows, columns, CHUNK);
                else
                    take_maxima(job->flip, to + c, from + c, rows, columns, channels - c);
            }
        }
    }
}

static tn_kernel_result pool(const tn_kernel_call *call) {
    const tn_array *input = call->args[0].array, *result = &call->results[0];
    if (!call->args[MAXIMUM].integer && input->shape[2] * input->shape[3] > MOST_TAPS)
        return TN_KERNEL_DECLINED;
    byte_pooling job = {call->args, input, result, input->dtype == TN_INT8 ? 0x80 : 0, 0};
    if (!read_zero_point(call, ZERO_POINT, input->dtype, &job.zero_point))
        return TN_KERNEL_FAILED;
    job.zero_point += job.flip;
    int64_t items = result->shape[0] * result->shape[2];
    tn_parallel_for(items, grain_for(larger(input->numel, result->numel) / items / 4), pool_rows, &job);
    return TN_KERNEL_DONE;
}

const cpu_kernel cpu_quantized_pool_kernels[] = {{"_quantized_pool2d", pool, NULL}, {0}};
