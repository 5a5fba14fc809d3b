/* Batched matrix products: the choice of method, and the blocks that threads take. */
#include <string.h>

#include "cpu/product.h"

/* The multiplications that are worth a thread. */
#define PRODUCT_GRAIN (1 << 18)
/* Blocks start at a multiple of this many columns, so that threads share no cache line. */
#define COLUMN_ALIGNMENT 16
#define TINY_PRODUCT 48 /* multiplications */

typedef void (*product_method)(const cpu_product *product);

typedef struct matmul_job {
    cpu_product product; /* of the first matrices of the batch */
    int64_t batch, a_step, b_step;
    product_method multiply;
    int64_t row_blocks, column_blocks, strip;
} matmul_job;

typedef struct span {
    int64_t begin, end;
} span;

/* A row-major copy of an array of two or three dimensions. */
typedef struct packed_array {
    tn_array array;
    int64_t shape[3], strides[3];
} packed_array;

void product_start(const cpu_product *product) {
    int64_t size = element_size(product->dtype);
    for (int64_t i = 0; i < product->rows; i++) {
        char *row = product->c.data + i * product->c.row_stride * size;
        if (product->bias)
            memcpy(row, product->bias, (size_t)(product->columns * size));
        else
            memset(row, 0, (size_t)(product->columns * size));
    }
}

static void plain_multiply(const cpu_product *product) {
    const cpu_loops *loops = loops_for(product->dtype);
    int64_t size = loops->size;
    cpu_patch a = {product->a.data, product->depth, 1, product->a.column_stride * size, 0, product->dtype};
    cpu_patch b = {product->b.data,
                   product->columns,
                   product->depth,
                   product->b.column_stride * size,
                   product->b.row_stride * size,
                   product->dtype};
    product_start(product);
    for (int64_t i = 0; i < product->rows; i++) {
        a.data = product->a.data + i * product->a.row_stride * size;
        loops->plain_product(product->c.data + i * product->c.row_stride * size, &a, &b);
    }
}

/* Matrices so small that setting up a tile would take longer than the plain sums. */
static void multiply_tiny_matrices(int64_t begin, int64_t end, void *data) {
    const matmul_job *job = data;
    const cpu_product product = job->product;
    const float *bias = (const float *)product.bias;
    float *c = (float *)product.c.data + begin * product.rows * product.columns;
    for (int64_t matrix = begin; matrix < end; matrix++) {
        for (int64_t i = 0; i < product.rows; i++) {
            const float *a = (const float *)product.a.data + matrix * job->a_step + i * product.a.row_stride;
            for (int64_t j = 0; j < product.columns; j++) {
                const float *b = (const float *)product.b.data + matrix * job->b_step + j * product.b.column_stride;
                float sum = 0;
#pragma GCC unroll 4
                for (int64_t k = 0; k < product.depth; k++)
                    sum += a[k * product.a.column_stride] * b[k * product.b.row_stride];
                *c++ = bias ? sum + bias[j] : sum;
            }
        }
    }
}

static void multiply_block(const matmul_job *job, int64_t part, int64_t matrix, span rows, span columns) {
    const cpu_product *whole = &job->product;
    int64_t size = element_size(whole->dtype);
    cpu_product block = *whole;
    block.rows = rows.end - rows.begin;
    block.columns = columns.end - columns.begin;
    block.columns_beyond = whole->columns - columns.end;
    block.a.data += (matrix * job->a_step + rows.begin * block.a.row_stride) * size;
    block.b.data += (matrix * job->b_step + columns.begin * block.b.column_stride) * size;
    block.c.data += ((matrix * whole->rows + rows.begin) * whole->columns + columns.begin) * size;
    block.bias = block.bias ? block.bias + columns.begin * size : NULL;
    block.buffer = block.buffer ? block.buffer + part * large_buffer_floats() : NULL;
    if (block.rows > 0 && block.columns > 0)
        job->multiply(&block);
}

static int64_t block_start(int64_t block, int64_t blocks, int64_t count, int64_t alignment) {
    if (block == 0 || block == blocks)
        return block == 0 ? 0 : count;
    return smaller(count, round_up(count / blocks * block, alignment));
}

static span block_span(int64_t block, int64_t blocks, int64_t count, int64_t alignment) {
    return (span){block_start(block, blocks, count, alignment), block_start(block + 1, blocks, count, alignment)};
}

static void multiply_blocks(int64_t part, int64_t begin, int64_t end, void *data) {
    const matmul_job *job = data;
    for (int64_t index = begin; index < end; index++) {
        int64_t across = index % job->column_blocks, down = index / job->column_blocks % job->row_blocks;
        multiply_block(job, part, index / job->column_blocks / job->row_blocks,
                       block_span(down, job->row_blocks, job->product.rows, 1),
                       block_span(across, job->column_blocks, job->product.columns, COLUMN_ALIGNMENT));
    }
}

/* Cuts each matrix into enough blocks to go round evenly. Square blocks read the least of A and B. */
static void share_blocks(matmul_job *job, int64_t parts) {
    const cpu_product *product = &job->product;
    int64_t blocks = parts == 1 || job->batch >= 8 * parts ? 1 : parts / common_divisor(parts, job->batch);
    int64_t least_edge = INT64_MAX;
    job->row_blocks = job->column_blocks = 1;
    for (int64_t down = 1; down <= blocks && blocks > 1; down++) {
        int64_t edge = divide_up(product->rows, down) + divide_up(product->columns, blocks / down);
        if (blocks % down == 0 && edge <= least_edge) {
            least_edge = edge;
            job->row_blocks = down;
            job->column_blocks = blocks / down;
        }
    }
    if (blocks == 1)
        cpu_run_balanced(parts, job->batch, job->batch, multiply_blocks, job);
    else
        cpu_run_parts(parts, job->batch * blocks, multiply_blocks, job);
}

/* Strips cross the longer side. The last takes the remainder, so none is thin enough for another method. */
static void multiply_strips(int64_t part, int64_t begin, int64_t end, void *data) {
    const matmul_job *job = data;
    span rows = {0, job->product.rows}, columns = {0, job->product.columns};
    span *cut = rows.end > columns.end ? &rows : &columns;
    *cut = (span){begin * job->strip, end == cut->end / job->strip ? cut->end : end * job->strip};
    multiply_block(job, part, 0, rows, columns);
}

/* Our own tiles sum each element alike however the work is cut, so their threads can help one another. */
static bool run(const tn_kernel_call *call, matmul_job *job) {
    cpu_product *product = &job->product;
    int64_t area = product->rows * product->columns;
    if (job->multiply == tiled_multiply && product->loops != cpu_pair_loops && area <= TINY_PRODUCT / product->depth) {
        tn_parallel_for(job->batch, grain_for(area * product->depth), multiply_tiny_matrices, job);
        return true;
    }
    int64_t parts = cpu_part_count(job->batch * area, divide_up(PRODUCT_GRAIN, product->depth));
    if (job->multiply == large_multiply) {
        product->buffer = tn_kernel_scratch(call, (size_t)(parts * large_buffer_floats()) * sizeof(float));
        if (!product->buffer)
            return false;
    }
    bool is_ours = job->multiply == large_multiply || job->multiply == tiled_multiply;
    bool by_panels = job->multiply == tiled_multiply && product->rows <= product->columns;
    job->strip = by_panels ? product->loops->panel_columns : CPU_BLOCK_TILE_COLUMNS;
    int64_t strips = larger(product->rows, product->columns) / job->strip;
    if (is_ours && job->batch == 1 && parts > 1 && strips >= 10 * parts)
        cpu_run_balanced(parts, strips, strips, multiply_strips, job);
    else
        share_blocks(job, parts);
    return true;
}

static cpu_matrix matrix_of(const tn_array *array, bool transposed) {
    int row = array->ndim - 2 + transposed, column = array->ndim - 1 - transposed;
    return (cpu_matrix){array->data, array->shape[row] == 1 ? 1 : array->strides[row],
                        array->shape[column] == 1 ? 1 : array->strides[column]};
}

/* The array itself if it has this dtype and lies in rows or columns, and otherwise a copy. NULL after an error. */
static const tn_array *readable(const tn_kernel_call *call, const tn_array *array, tn_dtype dtype, packed_array *copy) {
    int ndim = array->ndim;
    cpu_matrix matrix = matrix_of(array, false);
    if (array->dtype == dtype && blas_accepts_matrix(&matrix, array->shape[ndim - 2], array->shape[ndim - 1]))
        return array;
    tn_array source = *array;
    source.shape = copy->shape;
    source.numel = 1;
    for (int d = ndim - 1; d >= 0; d--) {
        bool is_repeated = d == ndim - 3 && array->strides[d] == 0; /* then one matrix serves the whole batch */
        copy->shape[d] = is_repeated ? 1 : array->shape[d];
        copy->strides[d] = is_repeated ? 0 : source.numel;
        source.numel *= copy->shape[d];
    }
    copy->array = source;
    copy->array.strides = copy->strides;
    copy->array.dtype = dtype;
    size_t bytes;
    if (__builtin_mul_overflow(source.numel, element_size(dtype), &bytes))
        bytes = SIZE_MAX;
    copy->array.data = tn_kernel_scratch(call, bytes);
    if (!copy->array.data)
        return NULL;
    cpu_copy(&copy->array, &source);
    return &copy->array;
}

/* An operand in the type that it is computed in, or in pairs. Its lines are its columns if `transposed`. */
static bool read_operand(const tn_kernel_call *call, const tn_array *array, bool transposed, bool in_pairs,
                         cpu_operand *operand) {
    packed_array copy;
    array = in_pairs ? array : readable(call, array, loops_for(array->dtype)->dtype, &copy);
    if (!array)
        return false;
    cpu_matrix matrix = matrix_of(array, transposed);
    *operand = (cpu_operand){.data = matrix.data,
                             .batch = call->results[0].ndim == 3 ? call->results[0].shape[0] : 1,
                             .lines = array->shape[array->ndim - 2 + transposed],
                             .depth = array->shape[array->ndim - 1 - transposed],
                             .batch_step = array->ndim == 3 ? array->strides[0] : 0,
                             .line_step = matrix.row_stride,
                             .depth_step = matrix.column_stride};
    return !in_pairs || pair_operand(call, operand);
}

/* Whether an operand comes from beyond the L2 cache, and is used often enough for the wait to be hidden; or a
   transposed A has rows that would evict one another. */
static bool is_large(const cpu_product *product) {
    int64_t rows = product->rows, columns = product->columns, depth = product->depth;
    if (product->a.column_stride != 1)
        return smaller(rows, columns) >= 128 && depth >= 64 && (depth > 128 || rows >= 512);
    if (rows > 128 && smaller(columns, depth) > 256)
        return true;
    return product->loops->multiply_block && smaller(rows, columns) >= 64 && depth >= 256 &&
           larger(rows, columns) >= CPU_FAR_BYTES / 4 / depth;
}

static product_method choose_method(const cpu_product *product) {
    if (!tuned_kernels_allowed())
        return plain_multiply;
    if (product->dtype == TN_FLOAT32 && !is_large(product))
        return tiled_multiply;
    if (product->dtype == TN_FLOAT32 && product->loops->multiply_block)
        return large_multiply;
    return blas_accepts(product) ? blas_multiply : plain_multiply;
}

static tn_kernel_result matmul(const tn_kernel_call *call) {
    const tn_kernel_arg *args = call->args;
    const tn_array *result = &call->results[0];
    bool transpose_a = args[3].integer, transpose_b = args[4].integer;
    int ndim = result->ndim;
    int64_t depth = args[0].array->shape[ndim - 1 - transpose_a];
    if (depth == 0) {
        int64_t zero = 0;
        cpu_copy(result, args[2].array ? args[2].array : &(tn_array){.data = &zero, .numel = 1, .dtype = TN_INT64});
        return TN_KERNEL_DONE;
    }
    tn_array c, bias = {0};
    if (!cpu_widen(call, result, false, &c) || (args[2].array && !cpu_widen(call, args[2].array, true, &bias)))
        return TN_KERNEL_FAILED;
    /* A shallow product would spend more on making the pairs than they save. */
    bool in_pairs = result->dtype == TN_BFLOAT16 && cpu_pair_loops && depth >= 8 && tuned_kernels_allowed();
    cpu_operand a, b;
    if (!read_operand(call, args[0].array, transpose_a, in_pairs, &a) ||
        !read_operand(call, args[1].array, !transpose_b, in_pairs, &b))
        return TN_KERNEL_FAILED;
    matmul_job job = {
        .product = {.a = {a.data, a.line_step, a.depth_step},
                    .b = {b.data, b.depth_step, b.line_step},
                    .c = matrix_of(&c, false),
                    .bias = bias.data,
                    .rows = a.lines,
                    .columns = b.lines,
                    .depth = a.depth,
                    .dtype = c.dtype,
                    .loops = in_pairs ? cpu_pair_loops : cpu_active->product},
        .batch = a.batch,
        .a_step = a.batch_step,
        .b_step = b.batch_step,
    };
    job.multiply = choose_method(&job.product);
    if (!run(call, &job))
        return TN_KERNEL_FAILED;
    cpu_narrow(result, &c);
    return TN_KERNEL_DONE;
}

const cpu_kernel cpu_matmul_kernels[] = {{"_matmul", matmul, NULL}, {0}};
