/* The stand-ins for cuBLASLt and cuDNN refuse what the vendors' manuals forbid. */
#include <emulator/checks/fixture.h>

#include <cublasLt.h>
#include <cudnn.h>

namespace {

/* The product of two 4 x 4 matrices, which is valid as it stands. */
struct Product {
    cublasComputeType_t compute = CUBLAS_COMPUTE_32F;
    int64_t leading = 4;
    size_t result_floats = 16, operand_offset = 0, workspace_bytes = 4096;

    void run() const {
        Buffer operand(64), result(result_floats), workspace(1024);
        cudaStream_t stream = new_stream();
        cublasLtHandle_t handle = nullptr;
        cublasLtMatmulDesc_t product = nullptr;
        cublasLtMatrixLayout_t layout = nullptr;
        cublasLtMatmulPreference_t preference = nullptr;
        cublasLtMatmulHeuristicResult_t choice;
        const uint64_t offered = 4096;
        const float alpha = 1, beta = 0;
        int found = 0;
        cublasLtCreate(&handle);
        cublasLtMatmulDescCreate(&product, compute, CUDA_R_32F);
        cublasLtMatrixLayoutCreate(&layout, CUDA_R_32F, 4, 4, leading);
        cublasLtMatmulPreferenceCreate(&preference);
        cublasLtMatmulPreferenceSetAttribute(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &offered, 8);
        cublasLtMatmulAlgoGetHeuristic(handle, product, layout, layout, layout, layout, preference, 1, &choice, &found);
        cublasLtMatmul(handle, product, &alpha, operand.data + operand_offset, layout, operand.data, layout, &beta,
                       result.data, layout, result.data, layout, &choice.algo, workspace.data, workspace_bytes, stream);
    }
};

template <class Member, class Value>
void expect_refusal(const char *fragment, Member Product::*member, Value value) {
    Product product;
    product.*member = value;
    expect_fault(fragment, [&] { product.run(); });
}

} // namespace

TEST(cublas_checks_its_arguments) {
    expect_refusal("leading dimension of 3", &Product::leading, 3);
    expect_refusal("do not go with data type", &Product::compute, CUBLAS_COMPUTE_64F);
    expect_refusal("A lacks the alignment of 256", &Product::operand_offset, 4);
    expect_refusal("the workspace is too small", &Product::workspace_bytes, 4095);
    expect_refusal("is out of bounds", &Product::result_floats, 15);
}

TEST(cudnn_checks_its_descriptors) {
    cudnnBackendDescriptor_t tensor = nullptr;
    const int64_t one = 1;
    cudnnBackendCreateDescriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR, &tensor);
    auto set = [&](cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type) {
        return cudnnBackendSetAttribute(tensor, name, type, 1, &one);
    };
    EXPECT(set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64) == CUDNN_STATUS_SUCCESS);
    expect_fault("needs values of type", [&] { set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT32); });
    expect_fault("is not for kind", [&] { set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64); });
    expect_fault("lacks attribute", [&] { cudnnBackendFinalize(tensor); });
    expect_fault("not yet finalised", [&] {
        cudnnBackendGetAttribute(tensor, CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, 0, nullptr, nullptr);
    });
    cudnnBackendDestroyDescriptor(tensor);
}
