/* weight_only_linear. Threads share the rows of the weight, which is where the time goes. */
#include "cpu/quantized/quantized.h"

/* With this many input rows, widening the whole weight for a float32 product costs less than it gains. */
#define MANY_ROWS 64
/* So many bytes of the input stay in the L2 cache while the weight goes by. */
#define INPUT_BYTES (192 << 10)
/* Columns that fill a cache line of the result. */
#define STRIP 16

typedef struct mixed_job {
    cpu_mixed_product product;
    int64_t rows, block_rows;
} mixed_job;

static void multiply_strips(int64_t part, int64_t begin, int64_t end, void *data) {
    (void)part;
    const mixed_job *job = data;
    int64_t first = begin * STRIP, columns = smaller(end * STRIP, job->product.width) - first;
    for (int64_t row = 0; row < job->rows; row += job->block_rows)
        mixed_loops()->multiply(&job->product, row, smaller(job->block_rows, job->rows - row), first, columns);
}

static tn_kernel_result weight_only_linear(const tn_kernel_call *call) {
    const tn_array *weight = call->args[1].array, *result = &call->results[0];
    int64_t width = weight->shape[0], depth = weight->shape[1], rows = result->numel / width;
    if (rows >= MANY_ROWS || depth == 0)
        return TN_KERNEL_DECLINED;
    mixed_job job = {.product = {call->args[0].array->data, weight->data, result->data,
                                 affine_of(1, call->args[2].array, call->args[3].array), depth, width},
                     .rows = rows,
                     .block_rows = round_up(larger(INPUT_BYTES / (depth * (int64_t)sizeof(float)), 1), TILE_ROWS)};
    int64_t strips = divide_up(width, STRIP);
    cpu_run_balanced(cpu_part_count(strips, grain_for(rows * depth * STRIP / 4)), strips, strips, multiply_strips,
                     &job);
    return TN_KERNEL_DONE;
}

const cpu_kernel cpu_mixed_product_kernels[] = {{"weight_only_linear", weight_only_linear, NULL}, {0}};
