/* The descriptors of cuDNN's graph API, as the files of its stand-in share them. */
#ifndef TESTS_EMULATOR_DESCRIPTOR_H
#define TESTS_EMULATOR_DESCRIPTOR_H

#include <emulator/elements.h>
#include <emulator/emulator.h>

#include <array>
#include <cudnn.h>
#include <map>

struct cudnnContext {
    int device;
    cudaStream_t stream;
};

namespace emulator {

inline void check_handle(cudnnHandle_t handle) {
    REQUIRE(handle && handle->device == current_device(), "cuDNN: the handle is not the current device's");
}

struct Descriptor;

/* One that holds descriptors holds copies of them, so the originals may be destroyed. */
struct Attribute {
    cudnnBackendAttributeType_t type;
    int64_t count;
    std::vector<char> bytes;
    std::vector<Descriptor> descriptors;
};

struct Descriptor {
    cudnnBackendDescriptorType_t kind;
    bool finalized = false;
    std::map<cudnnBackendAttributeName_t, Attribute> attributes = {};

    /* It is a fault if the attribute has not been set. */
    const Attribute &attribute(cudnnBackendAttributeName_t name) const;
    /* It is a fault if the attribute's first descriptor is of another kind. */
    const Descriptor &child(cudnnBackendAttributeName_t name, cudnnBackendDescriptorType_t expected) const;

    template <class Value>
    Value value(cudnnBackendAttributeName_t name, int64_t index = 0) const {
        const Attribute &found = attribute(name);
        REQUIRE(index < found.count, "cuDNN: attribute %d has only %ld values", name, found.count);
        Value result;
        memcpy(&result, found.bytes.data() + index * sizeof result, sizeof result);
        return result;
    }
};

/* A tensor's address in a variant pack. It is a fault if there is none, or if it lacks the alignment. */
void *pointer_in(const Descriptor &pack, int64_t id, int64_t alignment);

/* ---- convolution.cpp ---- */

struct Tensor {
    explicit Tensor(const Descriptor &descriptor);
    int64_t offset(int64_t image, int64_t channel, int64_t row, int64_t column, int64_t slice = 0) const;
    int64_t extent() const;

    tn_dtype dtype;
    int64_t id, alignment;
    std::array<int64_t, 5> size, stride; /* the depth is last, and is 1 unless there are five dimensions */
};

/* Any of the three operations on y = x * w: each computes one of those tensors from the other two. */
struct Convolution {
    enum { X, W, Y, TENSORS };
    using Data = std::array<Elements, TENSORS>;

    /* It is a fault if the descriptor breaks one of cuDNN's rules. */
    explicit Convolution(const Descriptor &operation);
    void compute(const Data &data) const;

    int result;
    std::vector<Tensor> tensors;
    std::array<int64_t, 3> stride, padding, dilation; /* in that order too */
    bool flips_filter;
    double alpha, beta;
};

/* ---- real_cudnn.cpp ---- */

/* If TN_EMULATOR_CUDNN names the real library, it is a fault unless that has an engine for the graph on an H100. */
void ask_real_cudnn(const Descriptor &graph);

} // namespace emulator

#endif
