/* The rules and the arithmetic of cuDNN's convolutions, in two dimensions. */
#include <emulator/descriptor.h>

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

template <size_t COUNT>
std::array<int64_t, COUNT> integers(const Descriptor &descriptor, cudnnBackendAttributeName_t name, int64_t least) {
    REQUIRE(descriptor.attribute(name).count == COUNT, "cuDNN: attribute %d needs %zu values", name, COUNT);
    std::array<int64_t, COUNT> values;
    for (size_t i = 0; i < COUNT; i++) {
        values[i] = descriptor.value<int64_t>(name, i);
        REQUIRE(values[i] >= least, "cuDNN: attribute %d holds %ld, which is less than %ld", name, values[i], least);
    }
    return values;
}

double scaling_factor(const Descriptor &operation, cudnnBackendAttributeName_t name, tn_dtype compute) {
    bool is_double = operation.attribute(name).type == CUDNN_TYPE_DOUBLE;
    REQUIRE(is_double == (compute == TN_FLOAT64), "cuDNN: alpha and beta must be of the compute type");
    return is_double ? operation.value<double>(name) : operation.value<float>(name);
}

void check_shapes(const Convolution &convolution, const std::array<int64_t, 2> &padding_after) {
    const auto &x = convolution.tensors[Convolution::X].size, &w = convolution.tensors[Convolution::W].size,
               &y = convolution.tensors[Convolution::Y].size;
    REQUIRE(x[0] == y[0] && w[0] == y[1] && x[1] % w[1] == 0 && w[0] % (x[1] / w[1]) == 0,
            "cuDNN: a convolution's batch or channels do not fit together");
    for (int axis = 0; axis < 2; axis++) {
        int64_t padded = x[2 + axis] + convolution.padding[axis] + padding_after[axis];
        int64_t window = (w[2 + axis] - 1) * convolution.dilation[axis] + 1;
        REQUIRE(padded >= window && y[2 + axis] == (padded - window) / convolution.stride[axis] + 1,
                "cuDNN: a convolution's output has the wrong size");
    }
}

/* Calls `visit` with the offsets in x, w and y of each term of one element of y. */
template <class Visit>
void visit_terms(const Convolution &convolution, int64_t image, int64_t output, int64_t row, int64_t column,
                 Visit visit) {
    const Tensor &x = convolution.tensors[Convolution::X], &w = convolution.tensors[Convolution::W];
    int64_t y_offset = convolution.tensors[Convolution::Y].offset(image, output, row, column);
    int64_t groups = x.size[1] / w.size[1], first_input = output / (w.size[0] / groups) * w.size[1];
    for (int64_t i = 0; i < w.size[2]; i++)
        for (int64_t j = 0; j < w.size[3]; j++) {
            int64_t x_row = row * convolution.stride[0] - convolution.padding[0] + i * convolution.dilation[0];
            int64_t x_column = column * convolution.stride[1] - convolution.padding[1] + j * convolution.dilation[1];
            if (x_row < 0 || x_row >= x.size[2] || x_column < 0 || x_column >= x.size[3])
                continue;
            int64_t w_row = convolution.flips_filter ? w.size[2] - 1 - i : i;
            int64_t w_column = convolution.flips_filter ? w.size[3] - 1 - j : j;
            for (int64_t input = 0; input < w.size[1]; input++)
                visit({x.offset(image, first_input + input, x_row, x_column), w.offset(output, input, w_row, w_column),
                       y_offset});
        }
}

template <class Visit>
void visit_elements(const Tensor &tensor, Visit visit) {
    for (int64_t image = 0; image < tensor.size[0]; image++)
        for (int64_t channel = 0; channel < tensor.size[1]; channel++)
            for (int64_t row = 0; row < tensor.size[2]; row++)
                for (int64_t column = 0; column < tensor.size[3]; column++)
                    visit(image, channel, row, column);
}

} // namespace

Tensor::Tensor(const Descriptor &descriptor)
    : dtype(dtype_of(descriptor.value<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE))),
      id(descriptor.value<int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID)),
      alignment(descriptor.value<int64_t>(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT)),
      size(integers<4>(descriptor, CUDNN_ATTR_TENSOR_DIMENSIONS, 1)),
      stride(integers<4>(descriptor, CUDNN_ATTR_TENSOR_STRIDES, 1)) {
    REQUIRE(alignment > 0 && alignment % Elements({nullptr, dtype}).bytes(1) == 0,
            "cuDNN: a tensor's alignment of %ld is no multiple of its element's size", alignment);
}

int64_t Tensor::offset(int64_t image, int64_t channel, int64_t row, int64_t column) const {
    return image * stride[0] + channel * stride[1] + row * stride[2] + column * stride[3];
}

int64_t Tensor::extent() const {
    return offset(size[0] - 1, size[1] - 1, size[2] - 1, size[3] - 1) + 1;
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
    REQUIRE(settings.value<int64_t>(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS) == 2,
            "cuDNN: only two dimensions are modelled");
    stride = integers<2>(settings, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, 1);
    padding = integers<2>(settings, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, 0);
    dilation = integers<2>(settings, CUDNN_ATTR_CONVOLUTION_DILATIONS, 1);
    flips_filter = settings.value<cudnnConvolutionMode_t>(CUDNN_ATTR_CONVOLUTION_CONV_MODE) == CUDNN_CONVOLUTION;
    check_shapes(*this, integers<2>(settings, CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, 0));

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
