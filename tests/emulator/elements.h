/* Arithmetic for the stand-ins of cuBLASLt and cuDNN, which compute in double whatever the dtype. */
#ifndef TESTS_EMULATOR_ELEMENTS_H
#define TESTS_EMULATOR_ELEMENTS_H

#include <tensor/base.h>
#include <tensor/half.h>

namespace emulator {

/* A buffer of one of the four real dtypes. */
struct Elements {
    void *data;
    tn_dtype dtype;
    bool as_tf32 = false; /* reading keeps 10 bits of the mantissa */

    size_t bytes(int64_t element_count) const {
        return size_t(element_count) * (dtype == TN_FLOAT64 ? 8 : dtype == TN_FLOAT32 ? 4 : 2);
    }

    double get(int64_t index) const {
        if (dtype == TN_FLOAT64)
            return static_cast<const double *>(data)[index];
        if (dtype == TN_FLOAT16)
            return tn_float16_to_float(static_cast<const uint16_t *>(data)[index]);
        if (dtype == TN_BFLOAT16)
            return tn_bfloat16_to_float(static_cast<const uint16_t *>(data)[index]);
        float value = static_cast<const float *>(data)[index];
        return as_tf32 && value == value ? round_to_tf32(value) : value;
    }

    void set(int64_t index, double value) const {
        if (dtype == TN_FLOAT64)
            static_cast<double *>(data)[index] = value;
        else if (dtype == TN_FLOAT32)
            static_cast<float *>(data)[index] = float(value);
        else if (dtype == TN_FLOAT16)
            static_cast<uint16_t *>(data)[index] = tn_float16_from_float(float(value));
        else
            static_cast<uint16_t *>(data)[index] = tn_bfloat16_from_float(float(value));
    }

    static float round_to_tf32(float value) {
        uint32_t bits;
        memcpy(&bits, &value, sizeof bits);
        bits = (bits + 0x1000u) & ~0x1fffu;
        memcpy(&value, &bits, sizeof value);
        return value;
    }
};

inline bool is_aligned(const void *address, uint64_t alignment) {
    return reinterpret_cast<uintptr_t>(address) % alignment == 0;
}

} // namespace emulator

#endif
