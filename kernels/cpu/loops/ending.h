/* Takes a vector of real values through a cpu_ending. Files that include this are built without fused multiply-adds,
   which not every chip has, so each step rounds as the op of the composed form does. */
#ifndef KERNELS_CPU_LOOPS_ENDING_H
#define KERNELS_CPU_LOOPS_ENDING_H

#include "cpu/loops/bytes.h"
#include "cpu/quantized/quantized.h"

/* Adding 1.5 * 2^23 rounds a small float to a whole number, and leaves that in the low bits. */
#define ROUNDER 12582912.0f

/* A local copy, whose members stay in registers although a store of bytes may alias anything. */
typedef struct ending_lanes {
    cpu_coded result, residual;
    float_vector floor, ceiling, inverse, least, most;
} ending_lanes;

static ALWAYS_INLINE ending_lanes spread_ending(const cpu_ending *ending) {
    return (ending_lanes){
        .result = ending->result,
        .residual = ending->residual,
        .floor = splat_float(ending->floor),
        .ceiling = splat_float(ending->ceiling),
        .inverse = splat_float(1 / ending->result.scale),
        .least = splat_float((float)(ending->least - ending->result.zero_point)),
        .most = splat_float((float)(ending->most - ending->result.zero_point)),
    };
}

/* Values less their zero point. */
static ALWAYS_INLINE float_vector load_centred(const cpu_coded *array, int64_t index, int64_t count) {
    if (array->dtype == TN_FLOAT32)
        return load_some_floats((const float *)array->data + index, count);
    int32_t flip = array->dtype == TN_INT8 ? 128 : 0;
    int_vector values = load_some_bytes((const uint8_t *)array->data + index, false, count);
    return ints_to_floats((values ^ flip) - (array->zero_point + flip));
}

static ALWAYS_INLINE float_vector load_factors(const cpu_affine *affine, int64_t index, int64_t count) {
    return affine->scales ? load_some_floats(affine->scales + index, count) * affine->scale
                          : splat_float(affine->scale);
}

static ALWAYS_INLINE float_vector load_biases(const cpu_affine *affine, int64_t index, int64_t count) {
    return affine->biases ? load_some_floats(affine->biases + index, count) : splat_float(0);
}

static ALWAYS_INLINE void end_values(const ending_lanes *ending, float_vector values, int64_t index, int64_t count) {
    if (ending->residual.data)
        values += load_centred(&ending->residual, index, count) * ending->residual.scale;
    values = smaller_floats(ending->ceiling, larger_floats(ending->floor, values));
    if (ending->result.dtype == TN_FLOAT32) {
        store_some_floats((float *)ending->result.data + index, values, count);
        return;
    }
    values = smaller_floats(larger_floats(values * ending->inverse, ending->least), ending->most);
    store_some_bytes((uint8_t *)ending->result.data + index, (int_vector)(values + ROUNDER) + ending->result.zero_point,
                     count);
}

#endif
