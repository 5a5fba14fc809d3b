/* A stand-in for cuDNN's RNN API: packed sequences, the standard algorithm and no dropout.

   The reserve holds doubles: the pass that last wrote it, the math type, the input, and the weights' gradients. So it
   is a fault to run the passes out of order, or one of them twice on the same reserve. */
#include <emulator/descriptor.h>
#include <emulator/recurrent.h>

#include <algorithm>
#include <numeric>

using namespace emulator;

struct cudnnDropoutStruct {
    bool is_set = false;
};

struct cudnnTensorStruct {
    tn_dtype dtype = TN_DTYPE_AUTO;
    std::vector<int> shape;
};

struct cudnnRNNStruct {
    tn_dtype dtype = TN_DTYPE_AUTO;
    cudnnMathType_t math;
    RecurrentLayers net;
};

struct cudnnRNNDataStruct {
    tn_dtype dtype = TN_DTYPE_AUTO;
    int width;
    std::vector<int> lengths;

    int64_t numel() const {
        return std::accumulate(lengths.begin(), lengths.end(), int64_t{0}) * width;
    }
};

namespace {

constexpr int MOST_STEPS = 65535;
constexpr size_t WORK_BYTES = 2048;
enum Pass { FORWARD = 1, BACKWARD_DATA };
enum { PASS, MATH, HEADER };

tn_dtype real_dtype(cudnnDataType_t type) {
    REQUIRE(type == CUDNN_DATA_FLOAT || type == CUDNN_DATA_DOUBLE || type == CUDNN_DATA_HALF ||
                type == CUDNN_DATA_BFLOAT16,
            "cuDNN: recurrent layers do not take data type %d", type);
    return type == CUDNN_DATA_FLOAT    ? TN_FLOAT32
           : type == CUDNN_DATA_DOUBLE ? TN_FLOAT64
           : type == CUDNN_DATA_HALF   ? TN_FLOAT16
                                       : TN_BFLOAT16;
}

template <class Descriptor>
const Descriptor &described(const Descriptor *descriptor) {
    REQUIRE(descriptor && descriptor->dtype != TN_DTYPE_AUTO, "cuDNN: a descriptor is null, or has not been set");
    return *descriptor;
}

template <class Descriptor>
cudnnStatus_t create(Descriptor **descriptor) {
    *descriptor = new Descriptor();
    return CUDNN_STATUS_SUCCESS;
}

template <class Descriptor>
cudnnStatus_t destroy(Descriptor *descriptor) {
    delete descriptor;
    return CUDNN_STATUS_SUCCESS;
}

size_t weight_bytes_of(const cudnnRNNStruct &rnn) {
    return Elements{nullptr, rnn.dtype}.bytes(rnn.net.weight_count());
}

size_t reserve_bytes_of(const cudnnRNNStruct &rnn, const cudnnRNNDataStruct &x) {
    return size_t(HEADER + x.numel() + rnn.net.weight_count()) * sizeof(double);
}

/* An array that a pass reads or writes. NULL reads as zeros, and is not written. */
struct Buffer {
    Elements elements;
    int64_t numel;

    Numbers read() const {
        Numbers values(numel);
        for (int64_t i = 0; i < numel && elements.data; i++)
            values[i] = elements.get(i);
        return values;
    }

    void write(const Numbers &values) const {
        for (int64_t i = 0; i < numel && elements.data; i++)
            elements.set(i, values[i]);
    }
};

/* Checks what the three passes have in common, and claims their memory. Queued work keeps no descriptor. */
class Call {
  public:
    Call(const char *name, cudnnHandle_t handle, const cudnnRNNStruct *layers, const int32_t *device_lengths,
         const cudnnRNNDataStruct *x, const cudnnRNNDataStruct *y)
        : rnn(described(layers)), input(described(x)), output(described(y)), handle_(handle), work_{name, {}} {
        check_handle(handle);
        REQUIRE(!device_lengths, "%s: the lengths on the device must be NULL", name);
        REQUIRE(input.dtype == rnn.dtype && output.dtype == rnn.dtype && input.lengths == output.lengths &&
                    input.width == rnn.net.features && output.width == rnn.net.directions * rnn.net.width,
                "%s: the sequences do not fit the layers or each other", name);
    }

    Buffer array(const void *data, int64_t numel, bool multiplied = false) {
        Elements elements = {const_cast<void *>(data), rnn.dtype, multiplied && rnn.math != CUDNN_FMA_MATH};
        if (data)
            claim(data, elements.bytes(numel), elements.bytes(1));
        return {elements, numel};
    }

    Buffer sequences(const cudnnRNNDataStruct &descriptor, const void *data) {
        REQUIRE(data, "%s: sequences are NULL", work_.name);
        return array(data, descriptor.numel());
    }

    Buffer hidden(const cudnnTensorStruct *descriptor, const void *data) {
        return state(descriptor, data, rnn.net.width);
    }

    Buffer cell(const cudnnTensorStruct *descriptor, const void *data) {
        return state(descriptor, rnn.net.cell == CUDNN_LSTM ? data : nullptr, rnn.net.units);
    }

    Buffer weights(const void *data, size_t bytes, bool multiplied) {
        REQUIRE(data && bytes >= weight_bytes_of(rnn), "%s: the weight space is too small", work_.name);
        return array(data, rnn.net.weight_count(), multiplied);
    }

    double *reserve(void *data, size_t bytes) {
        REQUIRE(data && bytes >= reserve_bytes_of(rnn, input), "%s: the reserve is too small", work_.name);
        claim(data, bytes, 16);
        return static_cast<double *>(data);
    }

    cudnnStatus_t queue(void *workspace, size_t bytes, const std::function<void()> &run) {
        REQUIRE(workspace && bytes >= WORK_BYTES, "%s: the workspace is too small", work_.name);
        claim(workspace, bytes, 16);
        work_.run = [=] {
            memset(workspace, 0xff, bytes);
            run();
        };
        return enqueue(handle_->stream, std::move(work_)) ? CUDNN_STATUS_EXECUTION_FAILED : CUDNN_STATUS_SUCCESS;
    }

    const cudnnRNNStruct rnn;
    const cudnnRNNDataStruct input, output;

  private:
    void claim(const void *data, size_t bytes, size_t alignment) {
        REQUIRE(is_aligned(data, alignment), "%s: a buffer is not aligned", work_.name);
        work_.claim(data, bytes, device_of(handle_->stream, work_.name), "a buffer");
    }

    Buffer state(const cudnnTensorStruct *descriptor, const void *data, int width) {
        std::vector<int> shape = {rnn.net.layers * rnn.net.directions, int(input.lengths.size()), width};
        REQUIRE(!data || (described(descriptor).shape == shape && descriptor->dtype == rnn.dtype),
                "%s: a state does not fit the layers", work_.name);
        return array(data, int64_t{shape[0]} * shape[1] * width);
    }

    cudnnHandle_t handle_;
    Work work_;
};

RecurrentArrays arguments(Numbers x, Buffer weights, Buffer hx, Buffer cx, Buffer y) {
    return {weights.read(), std::move(x), hx.read(), cx.read(), Numbers(y.numel), Numbers(hx.numel), Numbers(cx.numel)};
}

void expect_pass(const double *reserve, Pass pass, cudnnMathType_t math) {
    REQUIRE(reserve[PASS] == pass && reserve[MATH] == math,
            "cuDNN: the reserve was not last written by the pass before this one, with the same descriptor");
}

} // namespace

/* ---- Descriptors ---- */

cudnnStatus_t cudnnCreateDropoutDescriptor(cudnnDropoutDescriptor_t *descriptor) {
    return create(descriptor);
}

cudnnStatus_t cudnnCreateTensorDescriptor(cudnnTensorDescriptor_t *descriptor) {
    return create(descriptor);
}

cudnnStatus_t cudnnCreateRNNDescriptor(cudnnRNNDescriptor_t *descriptor) {
    return create(descriptor);
}

cudnnStatus_t cudnnCreateRNNDataDescriptor(cudnnRNNDataDescriptor_t *descriptor) {
    return create(descriptor);
}

cudnnStatus_t cudnnDestroyDropoutDescriptor(cudnnDropoutDescriptor_t descriptor) {
    return destroy(descriptor);
}

cudnnStatus_t cudnnDestroyTensorDescriptor(cudnnTensorDescriptor_t descriptor) {
    return destroy(descriptor);
}

cudnnStatus_t cudnnDestroyRNNDescriptor(cudnnRNNDescriptor_t descriptor) {
    return destroy(descriptor);
}

cudnnStatus_t cudnnDestroyRNNDataDescriptor(cudnnRNNDataDescriptor_t descriptor) {
    return destroy(descriptor);
}

cudnnStatus_t cudnnSetDropoutDescriptor(cudnnDropoutDescriptor_t descriptor, cudnnHandle_t handle, float probability,
                                        void *states, size_t, unsigned long long) {
    Lock lock;
    check_handle(handle);
    REQUIRE(probability == 0 && !states, "%s: dropout is not modelled", __func__);
    descriptor->is_set = true;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetTensorNdDescriptor(cudnnTensorDescriptor_t descriptor, cudnnDataType_t type, int ndim,
                                         const int shape[], const int strides[]) {
    REQUIRE(ndim == 3 && *std::min_element(shape, shape + 3) > 0, "%s: a state has three positive sizes", __func__);
    REQUIRE(strides[2] == 1 && strides[1] == shape[2] && strides[0] == shape[1] * shape[2],
            "%s: a state must be fully packed", __func__);
    *descriptor = {real_dtype(type), {shape, shape + 3}};
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetRNNDescriptor_v8(cudnnRNNDescriptor_t descriptor, cudnnRNNAlgo_t algorithm, cudnnRNNMode_t cell,
                                       cudnnRNNBiasMode_t biases, cudnnDirectionMode_t directions,
                                       cudnnRNNInputMode_t input, cudnnDataType_t type, cudnnDataType_t precision,
                                       cudnnMathType_t math, int32_t features, int32_t units, int32_t width,
                                       int32_t layers, cudnnDropoutDescriptor_t dropout, uint32_t flags) {
    REQUIRE(algorithm == CUDNN_RNN_ALGO_STANDARD && input == CUDNN_LINEAR_INPUT && flags == 0 &&
                (biases == CUDNN_RNN_NO_BIAS || biases == CUDNN_RNN_DOUBLE_BIAS) && dropout && dropout->is_set,
            "%s: these options are not modelled", __func__);
    REQUIRE(std::min({features, width, layers}) > 0 && width <= units && (width == units || cell == CUDNN_LSTM),
            "%s: the sizes are not allowed", __func__);
    REQUIRE(precision == (type == CUDNN_DATA_DOUBLE ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT),
            "%s: the precision does not suit the data type", __func__);
    REQUIRE(math != CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION, "%s: that math type may round float32 to 16 bits", __func__);
    *descriptor = {real_dtype(type),
                   math,
                   {cell, biases == CUDNN_RNN_DOUBLE_BIAS, directions == CUDNN_BIDIRECTIONAL ? 2 : 1, layers, features,
                    units, width}};
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetRNNDataDescriptor(cudnnRNNDataDescriptor_t descriptor, cudnnDataType_t type,
                                        cudnnRNNDataLayout_t layout, int steps, int batch, int width,
                                        const int lengths[], void *) {
    REQUIRE(layout == CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED, "%s: only the packed layout is modelled", __func__);
    REQUIRE(std::min({steps, batch, width}) > 0 && lengths[0] == steps && lengths[batch - 1] > 0 &&
                std::is_sorted(lengths, lengths + batch, std::greater<>()),
            "%s: the lengths must fall from the number of steps, and stay positive", __func__);
    if (steps > MOST_STEPS)
        return CUDNN_STATUS_NOT_SUPPORTED;
    *descriptor = {real_dtype(type), width, {lengths, lengths + batch}};
    return CUDNN_STATUS_SUCCESS;
}

/* ---- Buffers ---- */

cudnnStatus_t cudnnGetRNNWeightSpaceSize(cudnnHandle_t handle, cudnnRNNDescriptor_t rnn, size_t *bytes) {
    Lock lock;
    check_handle(handle);
    *bytes = weight_bytes_of(described(rnn));
    return CUDNN_STATUS_SUCCESS;
}

INTERPOSABLE cudnnStatus_t cudnnGetRNNTempSpaceSizes(cudnnHandle_t handle, cudnnRNNDescriptor_t rnn,
                                                     cudnnForwardMode_t mode, cudnnRNNDataDescriptor_t x,
                                                     size_t *work_bytes, size_t *reserve_bytes) {
    Lock lock;
    check_handle(handle);
    *work_bytes = WORK_BYTES;
    *reserve_bytes = mode == CUDNN_FWD_MODE_TRAINING ? reserve_bytes_of(described(rnn), described(x)) : 0;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetRNNWeightParams(cudnnHandle_t handle, cudnnRNNDescriptor_t layers, int32_t pseudo_layer,
                                      size_t bytes, const void *space, int32_t linear_layer,
                                      cudnnTensorDescriptor_t matrix_descriptor, void **matrix,
                                      cudnnTensorDescriptor_t bias_descriptor, void **bias) {
    Lock lock;
    check_handle(handle);
    const cudnnRNNStruct &rnn = described(layers);
    REQUIRE(space && bytes >= weight_bytes_of(rnn), "%s: the weight space is too small", __func__);
    REQUIRE(pseudo_layer >= 0 && pseudo_layer < rnn.net.layers * rnn.net.directions && linear_layer >= 0 &&
                linear_layer <= 2 * rnn.net.gates(),
            "%s: there is no such layer", __func__);
    WeightPlace place = rnn.net.place(pseudo_layer, linear_layer);
    auto address = [&](int64_t offset) {
        return offset < 0 ? nullptr
                          : static_cast<char *>(const_cast<void *>(space)) + Elements{nullptr, rnn.dtype}.bytes(offset);
    };
    *matrix = address(place.matrix);
    *bias = address(place.bias);
    *matrix_descriptor = {rnn.dtype, {1, int(place.rows), int(place.columns)}};
    *bias_descriptor = {rnn.dtype, {1, int(place.rows), 1}};
    return CUDNN_STATUS_SUCCESS;
}

/* ---- Passes ---- */

INTERPOSABLE cudnnStatus_t cudnnRNNForward(cudnnHandle_t handle, cudnnRNNDescriptor_t layers, cudnnForwardMode_t mode,
                                           const int32_t device_lengths[], cudnnRNNDataDescriptor_t x_descriptor,
                                           const void *x, cudnnRNNDataDescriptor_t y_descriptor, void *y,
                                           cudnnTensorDescriptor_t h_descriptor, const void *hx, void *hy,
                                           cudnnTensorDescriptor_t c_descriptor, const void *cx, void *cy,
                                           size_t weight_bytes, const void *weight_space, size_t work_bytes,
                                           void *workspace, size_t reserve_bytes, void *reserve_space) {
    Lock lock;
    Call call(__func__, handle, layers, device_lengths, x_descriptor, y_descriptor);
    Buffer input = call.sequences(call.input, x), output = call.sequences(call.output, y);
    Buffer first_h = call.hidden(h_descriptor, hx), last_h = call.hidden(h_descriptor, hy);
    Buffer first_c = call.cell(c_descriptor, cx), last_c = call.cell(c_descriptor, cy);
    Buffer weights = call.weights(weight_space, weight_bytes, true);
    double *reserve = mode == CUDNN_FWD_MODE_TRAINING ? call.reserve(reserve_space, reserve_bytes) : nullptr;
    return call.queue(workspace, work_bytes, [=, rnn = call.rnn, lengths = call.input.lengths] {
        RecurrentArrays values = arguments(input.read(), weights, first_h, first_c, output);
        rnn.net.compute(lengths, values, nullptr);
        output.write(values.y);
        last_h.write(values.hy);
        last_c.write(values.cy);
        if (reserve) {
            reserve[PASS] = FORWARD;
            reserve[MATH] = rnn.math;
            std::copy(values.x.begin(), values.x.end(), reserve + HEADER);
        }
    });
}

INTERPOSABLE cudnnStatus_t cudnnRNNBackwardData_v8(
    cudnnHandle_t handle, cudnnRNNDescriptor_t layers, const int32_t device_lengths[],
    cudnnRNNDataDescriptor_t y_descriptor, const void *y, const void *dy, cudnnRNNDataDescriptor_t x_descriptor,
    void *dx, cudnnTensorDescriptor_t h_descriptor, const void *hx, const void *dhy, void *dhx,
    cudnnTensorDescriptor_t c_descriptor, const void *cx, const void *dcy, void *dcx, size_t weight_bytes,
    const void *weight_space, size_t work_bytes, void *workspace, size_t reserve_bytes, void *reserve_space) {
    Lock lock;
    Call call(__func__, handle, layers, device_lengths, x_descriptor, y_descriptor);
    Buffer output = call.sequences(call.output, y), of_output = call.sequences(call.output, dy);
    Buffer of_input = call.sequences(call.input, dx), weights = call.weights(weight_space, weight_bytes, true);
    Buffer first_h = call.hidden(h_descriptor, hx), first_c = call.cell(c_descriptor, cx);
    Buffer of_first_h = call.hidden(h_descriptor, dhx), of_first_c = call.cell(c_descriptor, dcx);
    Buffer of_last_h = call.hidden(h_descriptor, dhy), of_last_c = call.cell(c_descriptor, dcy);
    double *reserve = call.reserve(reserve_space, reserve_bytes), *kept = reserve + HEADER;
    return call.queue(workspace, work_bytes, [=, rnn = call.rnn, lengths = call.input.lengths] {
        expect_pass(reserve, FORWARD, rnn.math);
        RecurrentArrays values = arguments({kept, kept + of_input.numel}, weights, first_h, first_c, output);
        RecurrentArrays grads = {{}, {}, {}, {}, of_output.read(), of_last_h.read(), of_last_c.read()};
        rnn.net.compute(lengths, values, &grads);
        of_input.write(grads.x);
        of_first_h.write(grads.hx);
        of_first_c.write(grads.cx);
        reserve[PASS] = BACKWARD_DATA;
        std::copy(grads.weights.begin(), grads.weights.end(), kept + of_input.numel);
    });
}

INTERPOSABLE cudnnStatus_t cudnnRNNBackwardWeights_v8(cudnnHandle_t handle, cudnnRNNDescriptor_t layers,
                                                      cudnnWgradMode_t mode, const int32_t device_lengths[],
                                                      cudnnRNNDataDescriptor_t x_descriptor, const void *x,
                                                      cudnnTensorDescriptor_t h_descriptor, const void *hx,
                                                      cudnnRNNDataDescriptor_t y_descriptor, const void *y,
                                                      size_t weight_bytes, void *weight_grads, size_t work_bytes,
                                                      void *workspace, size_t reserve_bytes, void *reserve_space) {
    Lock lock;
    Call call(__func__, handle, layers, device_lengths, x_descriptor, y_descriptor);
    REQUIRE(mode == CUDNN_WGRAD_MODE_ADD, "%s: it can only add to the gradients", __func__);
    Buffer input = call.sequences(call.input, x), grads = call.weights(weight_grads, weight_bytes, false);
    call.sequences(call.output, y);
    call.hidden(h_descriptor, hx);
    double *reserve = call.reserve(reserve_space, reserve_bytes), *kept = reserve + HEADER;
    return call.queue(workspace, work_bytes, [=, math = call.rnn.math] {
        expect_pass(reserve, BACKWARD_DATA, math);
        REQUIRE(memcmp(input.read().data(), kept, input.numel * sizeof *kept) == 0,
                "cuDNN: the input is not that of the forward pass");
        Numbers sums = grads.read();
        std::transform(sums.begin(), sums.end(), kept + input.numel, sums.begin(), std::plus<>());
        grads.write(sums);
    });
}
