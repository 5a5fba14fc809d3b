/* The loop between bytes and reals, in either direction or both. */
#include "cpu/loops/ending.h"

static void run(const cpu_coded *given, const cpu_affine *given_affine, bool spread, const cpu_ending *given_ending,
                int64_t first, int64_t count) {
    const cpu_coded input = *given;
    const cpu_affine affine = *given_affine;
    const ending_lanes ending = spread_ending(given_ending);
    float_vector factors = splat_float(load_factors(&affine, 0, 1)[0]);
    float_vector biases = splat_float(load_biases(&affine, 0, 1)[0]);
    for (int64_t i = 0; i < count; i += FLOAT_LANES) {
        if (!spread) {
            factors = load_factors(&affine, i, count - i);
            biases = load_biases(&affine, i, count - i);
        }
        end_values(&ending, load_centred(&input, first + i, count - i) * factors + biases, first + i, count - i);
    }
}

const cpu_requantize_loops ISA(requantize_loops) = {run};
