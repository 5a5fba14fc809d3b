/* Operands of bfloat16 as pairs: 32-bit words of two neighbours along the depth, which the code for float32 can move
   and pack. An operand that lies along the depth is as a rule such words already. Another is copied, in its own order.
 */
#include <string.h>

#include "cpu/product.h"

typedef struct pairing {
    cpu_operand from, to;
} pairing;

/* A missing `odd` gives zeros, which end an odd depth. */
static void pair_run(uint32_t *restrict to, const uint16_t *even, const uint16_t *odd, int64_t step, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        to[i] = even[i * step] | (odd ? (uint32_t)odd[i * step] << 16 : 0);
}

/* An item is one pair of every line of a matrix. */
static void pair_across_lines(int64_t begin, int64_t end, void *data) {
    const cpu_operand *from = &((const pairing *)data)->from, *to = &((const pairing *)data)->to;
    for (int64_t item = begin; item < end; item++) {
        int64_t k = item % to->depth * 2;
        const uint16_t *even =
            (const uint16_t *)from->data + item / to->depth * from->batch_step + k * from->depth_step;
        pair_run((uint32_t *)to->data + item * to->lines, even, k + 1 < from->depth ? even + from->depth_step : NULL, 1,
                 to->lines);
    }
}

/* An item is a line. */
static void pair_along_lines(int64_t begin, int64_t end, void *data) {
    const cpu_operand *from = &((const pairing *)data)->from, *to = &((const pairing *)data)->to;
    int64_t whole = from->depth / 2, step = from->depth_step;
    for (int64_t item = begin; item < end; item++) {
        const uint16_t *line =
            (const uint16_t *)from->data + item / to->lines * from->batch_step + item % to->lines * from->line_step;
        uint32_t *pairs = (uint32_t *)to->data + item * to->depth;
        if (step == 1)
            memcpy(pairs, line, (size_t)whole * sizeof *pairs);
        else
            pair_run(pairs, line, line + step, 2 * step, whole);
        if (whole < to->depth)
            pairs[whole] = line[2 * whole * step];
    }
}

static bool is_paired(const cpu_operand *operand) {
    return operand->depth_step == 1 && operand->depth % 2 == 0 && (uintptr_t)operand->data % sizeof(uint32_t) == 0 &&
           (operand->lines == 1 || operand->line_step % 2 == 0) && operand->batch_step % 2 == 0;
}

bool pair_operand(const tn_kernel_call *call, cpu_operand *operand) {
    pairing job = {*operand, *operand};
    operand->depth = divide_up(operand->depth, 2);
    if (is_paired(&job.from)) {
        operand->batch_step /= 2;
        operand->line_step = operand->lines == 1 ? 1 : operand->line_step / 2;
        return true;
    }
    bool across = job.from.line_step == 1 && operand->lines > 1;
    int64_t matrices = operand->batch_step == 0 ? 1 : operand->batch, words = operand->lines * operand->depth;
    size_t bytes;
    if (__builtin_mul_overflow(matrices * words, sizeof(uint32_t), &bytes))
        bytes = SIZE_MAX;
    operand->data = tn_kernel_scratch(call, bytes);
    if (!operand->data)
        return false;
    operand->batch_step = matrices == 1 ? 0 : words;
    operand->line_step = across || operand->lines == 1 ? 1 : operand->depth;
    operand->depth_step = across ? operand->lines : 1;
    job.to = *operand;
    int64_t length = across ? operand->lines : operand->depth;
    tn_parallel_for(matrices * words / length, grain_for(length), across ? pair_across_lines : pair_along_lines, &job);
    return true;
}
