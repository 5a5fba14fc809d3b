/* Describes a convolution, or one of its gradients, to cuDNN. */
#include "cuda/conv.h"
#include "cuda/cudnn_graph.h"
#include "cuda/families.h"

namespace tensor_cuda {
namespace {

struct OperationNames {
    cudnnBackendDescriptorType_t kind;
    cudnnBackendAttributeName_t arrays[Convolution::roles], geometry, alpha, beta;
};

/* In the order of the roles that they compute. */
constexpr OperationNames operations[Convolution::roles] = {
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
     {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY},
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
     {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY},
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
     {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
      CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y},
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA},
};

/* Sizes come in the order N, C, (D,) H, W in either layout. cuDNN reads the number of groups from the channel counts.
 */
Descriptor describe_array(const Convolution &convolution, Convolution::Role role) {
    const tn_array *array = convolution.arrays[role];
    Place strides = convolution.images(role).strides;
    int64_t of_images[] = {strides.image, strides.channel, strides.row, strides.column};
    int64_t of_volumes[] = {strides.image, strides.channel, strides.slice, strides.row, strides.column};
    cudnnDataType_t type = cudnn_type(array->dtype);
    return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
        .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &type)
        .set(CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, array->ndim, array->shape)
        .set(CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, array->ndim, array->ndim == 5 ? of_volumes : of_images)
        .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, {role + 1})
        .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {cudnn_alignment(array)})
        .finalize();
}

Descriptor describe_geometry(const Convolution &convolution, cudnnDataType_t compute) {
    cudnnConvolutionMode_t mode = CUDNN_CROSS_CORRELATION;
    const auto &[deep, down, across] = convolution.window;
    int64_t axes = convolution.arrays[0]->ndim - 2, first = 3 - axes;
    int64_t paddings[] = {deep.padding, down.padding, across.padding};
    int64_t dilations[] = {deep.dilation, down.dilation, across.dilation};
    int64_t strides[] = {deep.stride.divisor, down.stride.divisor, across.stride.divisor};
    return Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
        .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &compute)
        .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, 1, &mode)
        .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, {axes})
        .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, axes, paddings + first)
        .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, axes, paddings + first)
        .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, axes, dilations + first)
        .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, axes, strides + first)
        .finalize();
}

/* Alpha and beta have the type that the sums are computed in. */
template <class C>
Descriptor describe_operation(const Convolution &convolution) {
    const OperationNames &names = operations[convolution.result];
    Descriptor operation(names.kind);
    for (Convolution::Role role : {Convolution::input, Convolution::weight, Convolution::output})
        operation.set(names.arrays[role], describe_array(convolution, role));
    C one = 1, zero = 0;
    cudnnBackendAttributeType_t type = std::is_same_v<C, double> ? CUDNN_TYPE_DOUBLE : CUDNN_TYPE_FLOAT;
    return operation.set(names.geometry, describe_geometry(convolution, cudnn_type(dtype_of<C>)))
        .set(names.alpha, type, 1, &one)
        .set(names.beta, type, 1, &zero)
        .finalize();
}

std::vector<int64_t> key_of(const Convolution &convolution) {
    std::vector<int64_t> key;
    key.reserve(40);
    key.insert(key.end(), {convolution.result, convolution.arrays[0]->dtype, convolution.channels_last});
    for (const tn_array *array : convolution.arrays) {
        key.insert(key.end(), array->shape, array->shape + array->ndim);
        key.push_back(cudnn_alignment(array));
    }
    for (const Slide &slide : {convolution.window.deep, convolution.window.down, convolution.window.across})
        key.insert(key.end(), {slide.padding, slide.dilation, slide.stride.divisor});
    return key;
}

tn_kernel_result add_bias(const tn_kernel_call *call, const tn_array *result, const tn_array *bias) {
    int64_t shape[] = {bias->numel, 1, 1, 1}, strides[] = {1, 0, 0, 0};
    tn_array planes = {bias->data, shape, strides, bias->numel, result->ndim - 1, bias->dtype, bias->device};
    return add_to_array(call, result, &planes);
}

} // namespace

tn_kernel_result convolve_with_cudnn(const tn_kernel_call *call, const Convolution &convolution) {
    tn_dtype dtype = call->results[0].dtype;
    auto describe = dtype == TN_FLOAT64 ? describe_operation<double> : describe_operation<float>;
    tn_kernel_result outcome = run_graph(call, {key_of(convolution),
                                                {std::begin(convolution.arrays), std::end(convolution.arrays)},
                                                dtype != TN_FLOAT32 || is_on(TN_SETTING_CONV_TF32),
                                                [&] { return describe(convolution); }});
    return outcome == TN_KERNEL_DONE && convolution.bias ? add_bias(call, call->results, convolution.bias) : outcome;
}

} // namespace tensor_cuda
