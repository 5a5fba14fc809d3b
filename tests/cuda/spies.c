/* The program exports these functions, so the dynamic linker gives them to the plug-in in place of the vendor's. */
#include "cuda/spies.h"
#include "cuda/gpu.h"

#pragma GCC visibility push(default)
#include <cublasLt.h>
#include <cudnn.h>
#pragma GCC visibility pop

#define ORIGINAL(function) ((__typeof__(&(function)))plugin_function(#function))

struct spy cublas_spy, cudnn_spy;

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t product,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int capacity,
                                              cublasLtMatmulHeuristicResult_t results[], int *found) {
    if (++cublas_spy.searches <= cublas_spy.refusals)
        return CUBLAS_STATUS_NOT_SUPPORTED;
    return ORIGINAL(cublasLtMatmulAlgoGetHeuristic)(handle, product, a, b, c, d, preference, capacity, results, found);
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t product, const void *alpha, const void *a,
                              cublasLtMatrixLayout_t a_layout, const void *b, cublasLtMatrixLayout_t b_layout,
                              const void *beta, const void *c, cublasLtMatrixLayout_t c_layout, void *d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t *algorithm, void *workspace,
                              size_t workspace_bytes, cudaStream_t stream) {
    cublasStatus_t status =
        ORIGINAL(cublasLtMatmul)(handle, product, alpha, a, a_layout, b, b_layout, beta, c, c_layout, d, d_layout,
                                 algorithm, workspace, workspace_bytes, stream);
    cublas_spy.runs += status == CUBLAS_STATUS_SUCCESS;
    return status;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t const descriptor, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t capacity, int64_t *count,
                                       void *values) {
    if (name != CUDNN_ATTR_ENGINEHEUR_RESULTS || ++cudnn_spy.searches > cudnn_spy.refusals)
        return ORIGINAL(cudnnBackendGetAttribute)(descriptor, name, type, capacity, count, values);
    *count = 0;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan, cudnnBackendDescriptor_t pack) {
    cudnnStatus_t status = ORIGINAL(cudnnBackendExecute)(handle, plan, pack);
    cudnn_spy.runs += status == CUDNN_STATUS_SUCCESS;
    return status;
}
