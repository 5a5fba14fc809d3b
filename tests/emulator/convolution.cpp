/* The rules and the arithmetic of cuDNN's convolutions, in two and three dimensions. */
#include <emulator/descriptor.h>

#include <algorithm>

namespace emulator {
namespace {

struct OperationNames {
    cudnnBackendDescriptorType_t kind;
    int result;
    cudnnBackendAttributeName_t tensors[Convolution::TENSORS], convolution, alpha, beta;
};

#define FORWARD(name) CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_##name
#define DATA(name) CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_##name
#define FILTER(name) CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_##name
constexpr OperationNames OPERATIONS[] = {
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
     Convolution::Y,
     {FORWARD(X), FORWARD(W), FORWARD(Y)},
     FORWARD(CONV_DESC),
     FORWARD(ALPHA),
     FORWARD(BETA)},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
     Convolution::X,
     {DATA(DX), DATA(W), DATA(DY)},
     DATA(CONV_DESC),
     DATA(ALPHA),
     DATA(BETA)},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
     Convolution::W,
     {FILTER(X), FILTER(DW), FILTER(DY)},
     FILTER(CONV_DESC),
     FILTER(ALPHA),
     FILTER(BETA)},
};

const OperationNames &names_of(const Descriptor &operation) {
    for (const OperationNames &names : OPERATIONS)
        if (names.kind == operation.kind)
            return names;
    fault("cuDNN: a descriptor of kind %d is no convolution", operation.kind);
}

tn_dtype dtype_of(cudnnDataType_t type) {
    switch (type) {
    case CUDNN_DATA_HALF:
        return TN_FLOAT16;
    case CUDNN_DATA_BFLOAT16:
        return TN_BFLOAT16;
    case CUDNN_DATA_FLOAT:
        return TN_FLOAT32;
    case CUDNN_DATA_DOUBLE:
        return TN_FLOAT64;
    default:
        fault("cuDNN: data type %d is not modelled", type);
    }
}

/* The values of an attribute that has so many axes, with the depth moved to the end; without one, that is `flat`. */
template <size_t COUNT>
std::array<int64_t, COUNT> integers(const Descriptor &descriptor, cudnnBackendAttributeName_t name, int64_t axes,
                                    int64_t flat) {
    size_t count = COUNT - 3 + axes;
    REQUIRE((axes == 2 || axes == 3) && descriptor.attribute(name).count == static_cast<int64_t>(count),
            "cuDNN: attribute %d needs values for two axes or three, as the others have", name);
    std::array<int64_t, COUNT> values;
    values.fill(flat);
    for (size_t i = 0; i < count; i++) {
        values[i] = descriptor.value<int64_t>(name, i);
        REQUIRE(values[i] >= flat, "cuDNN: attribute %d holds %ld, which is less than %ld", name, values[i], flat);
    }
    if (axes == 3)
        std::rotate(values.end() - 3, values.end() - 2, values.end());
    return values;
}

int64_t axes_of(const Descriptor &tensor) {
    return tensor.attribute(CUDNN_ATTR_TENSOR_DIMENSIONS).count - 2;
}

double scaling_factor(const Descriptor &operation, cudnnBackendAttributeName_t name, tn_dtype compute) {
    bool is_double = operation.attribute(name).type == CUDNN_TYPE_DOUBLE;
    REQUIRE(is_double == (compute == TN_FLOAT64), "cuDNN: alpha and beta must be of the compute type");
    return is_double ? operation.value<double>(name) : operation.value<float>(name);
}

void check_shapes(const Convolution &convolution, const std::array<int64_t, 3> &padding_after) {
    const auto &x = convolution.tensors[Convolution::X].size, &w = convolution.tensors[Convolution::W].size,
               &y = convolution.tensors[Convolution::Y].size;
    REQUIRE(x[0] == y[0] && w[0] == y[1] && x[1] % w[1] == 0 && w[0] % (x[1] / w[1]) == 0,
            "cuDNN: a convolution's batch or channels do not fit together");
    for (int axis = 0; axis < 3; axis++) {
        int64_t padded = x[2 + axis] + convolution.padding[axis] + padding_after[axis];
        int64_t window = (w[2 + axis] - 1) * convolution.dilation[axis] + 1;
        REQUIRE(padded >= window && y[2 + axis] == (padded - window) / convolution.stride[axis] + 1,
                "cuDNN: a convolution's output has the wrong size");
    }
}

/* Calls `visit` with the offsets in x, w and y of each term of one element of y. */
template <class Visit>
void visit_terms(const Convolution &convolution, int64_t image, int64_t output, int64_t row, int64_t column,
                 int64_t slice, Visit visit) {
    const Tensor &x = convolution.tensors[Convolution::X], &w = convolution.tensors[Convolution::W];
    int64_t y_offset = convolution.tensors[Convolution::Y].offset(image, output, row, column, slice);
    int64_t groups = x.size[1] / w.size[1], first_input = output / (w.size[0] / groups) * w.size[1];
    auto visit_tap = [&](std::array<int64_t, 3> tap) {
        std::array<int64_t, 3> at = {row, column, slice};
        for (int axis = 0; axis < 3; axis++) {
            at[axis] = at[axis] * convolution.stride[axis] - convolution.padding[axis] +
                       tap[axis] * convolution.dilation[axis];
            if (at[axis] < 0 || at[axis] >= x.size[2 + axis])
                return;
            tap[axis] = convolution.flips_filter ? w.size[2 + axis] - 1 - tap[axis] : tap[axis];
        }
        int64_t x_offset = x.offset(image, first_input, at[0], at[1], at[2]);
        int64_t w_offset = w.offset(output, 0, tap[0], tap[1], tap[2]);
        for (int64_t input = 0; input < w.size[1]; input++)
            visit({x_offset + input * x.stride[1], w_offset + input * w.stride[1], y_offset});
    };
    for (int64_t i = 0; i < w.size[2]; i++)
        for (int64_t j = 0; j < w.size[3]; j++)
            for (int64_t k = 0; k < w.size[4]; k++)
                visit_tap({i, j, k});
}

template <class Visit>
void visit_elements(const Tensor &tensor, Visit visit) {
    for (int64_t image = 0; image < tensor.size[0]; image++)
        for (int64_t channel = 0; channel < tensor.size[1]; channel++)
            for (int64_t row = 0; row < tensor.size[2]; row++)
                for (int64_t column = 0; column < tensor.size[3]; column++)
                    for (int64_t slice = 0; slice < tensor.size[4]; slice++)
                        visit(image, channel, row, column, slice);
}

} // namespace

Tensor::Tensor(const Descriptor &descriptor)
    : dtype(dtype_of(descriptor.value<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE))),
      id(descriptor.value<int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID)),
      alignment(descriptor.value<int64_t>(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT)),
      size(integers<5>(descriptor, CUDNN_ATTR_TENSOR_DIMENSIONS, axes_of(descriptor), 1)),
      stride(integers<5>(descriptor, CUDNN_ATTR_TENSOR_STRIDES, axes_of(descriptor), 1)) {
    REQUIRE(alignment > 0 && alignment % Elements({nullptr, dtype}).bytes(1) == 0,
            "cuDNN: a tensor's alignment of %ld is no multiple of its element's size", alignment);
}

int64_t Tensor::offset(int64_t image, int64_t channel, int64_t row, int64_t column, int64_t slice) const {
    return image * stride[0] + channel * stride[1] + row * stride[2] + column * stride[3] + slice * stride[4];
}

int64_t Tensor::extent() const {
    return offset(size[0] - 1, size[1] - 1, size[2] - 1, size[3] - 1, size[4] - 1) + 1;
}

Convolution::Convolution(const Descriptor &operation) {
    const OperationNames &names = names_of(operation);
    result = names.result;
    for (cudnnBackendAttributeName_t name : names.tensors)
        tensors.emplace_back(operation.child(name, CUDNN_BACKEND_TENSOR_DESCRIPTOR));
    for (int i = 0; i < TENSORS; i++) {
        REQUIRE(tensors[i].dtype == tensors[X].dtype, "cuDNN: tensors of mixed types are not modelled");
        REQUIRE(tensors[i].id != tensors[(i + 1) % TENSORS].id, "cuDNN: two tensors have the same id");
    }

    const Descriptor &settings = operation.child(names.convolution, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
    int64_t axes = settings.value<int64_t>(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS);
    for (cudnnBackendAttributeName_t name : names.tensors)
        REQUIRE(axes_of(operation.child(name, CUDNN_BACKEND_TENSOR_DESCRIPTOR)) == axes,
                "cuDNN: a tensor does not have the convolution's %ld axes", axes);
    stride = integers<3>(settings, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, axes, 1);
    padding = integers<3>(settings, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, axes, 0);
    dilation = integers<3>(settings, CUDNN_ATTR_CONVOLUTION_DILATIONS, axes, 1);
    flips_filter = settings.value<cudnnConvolutionMode_t>(CUDNN_ATTR_CONVOLUTION_CONV_MODE) == CUDNN_CONVOLUTION;
    check_shapes(*this, integers<3>(settings, CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, axes, 0));

    tn_dtype precision = dtype_of(settings.value<cudnnDataType_t>(CUDNN_ATTR_CONVOLUTION_COMP_TYPE));
    REQUIRE(precision == (tensors[X].dtype == TN_FLOAT64 ? TN_FLOAT64 : TN_FLOAT32),
            "cuDNN: the compute type must be double for double, and float for the rest");
    alpha = scaling_factor(operation, names.alpha, precision);
    beta = scaling_factor(operation, names.beta, precision);
}

void Convolution::compute(const Data &data) const {
    int first = (result + 1) % TENSORS, second = (result + 2) % TENSORS;
    std::vector<double> sums(tensors[result].extent());
    visit_elements(tensors[Y], [&](auto... element) {
        visit_terms(*this, element..., [&](const std::array<int64_t, TENSORS> &offsets) {
            sums[offsets[result]] += data[first].get(offsets[first]) * data[second].get(offsets[second]);
        });
    });
    visit_elements(tensors[result], [&](auto... element) {
        int64_t offset = tensors[result].offset(element...);
        data[result].set(offset, alpha * sums[offset] + (beta != 0 ? beta * data[result].get(offset) : 0));
    });
}

} // namespace emulator
