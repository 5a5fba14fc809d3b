/* A stand-in for cuBLASLt's product of column-major matrices.

   Its one algorithm is as demanding as the caller allows: it needs all the alignment that the heuristic was promised,
   and a workspace if one is offered, and serves only the problem that it was chosen for. */
#include <emulator/elements.h>
#include <emulator/emulator.h>

#include <algorithm>
#include <array>
#include <cublasLt.h>

using namespace emulator;

struct cublasLtContext {
    int device;
};

namespace {

constexpr uint64_t WORKSPACE_BYTES = 4096, WORKSPACE_ALIGNMENT = 256;
constexpr uint32_t MAX_BIAS_ALIGNMENT = 16;
enum { A, B, C, D, MATRICES };
constexpr const char *NAMES[MATRICES] = {"A", "B", "C", "D"};

struct Layout {
    cudaDataType type;
    int64_t rows, columns, leading;
    int32_t batch_count = 1;
    int64_t batch_stride = 0;
};

struct Product {
    cublasComputeType_t compute;
    cudaDataType scale;
    int32_t operation[2] = {CUBLAS_OP_N, CUBLAS_OP_N};
    uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
    void *bias = nullptr;
};

struct Preference {
    uint64_t workspace_bytes = 0;
    uint32_t alignment[MATRICES] = {256, 256, 256, 256};
    uint32_t reduction_schemes = CUBLASLT_REDUCTION_SCHEME_MASK;
};

struct Algorithm {
    uint64_t problem;
    uint64_t workspace_bytes;
    uint32_t alignment[MATRICES], bias_alignment;
};

static_assert(sizeof(Algorithm) <= sizeof(cublasLtMatmulAlgo_t));

template <class Object>
Object &open(void *handle) {
    REQUIRE(handle, "cuBLASLt: a descriptor is null");
    return *static_cast<Object *>(handle);
}

template <class Handle, class Object>
cublasStatus_t create(Handle *handle, const Object &object) {
    *handle = reinterpret_cast<Handle>(new Object(object));
    return CUBLAS_STATUS_SUCCESS;
}

template <class Object>
cublasStatus_t destroy(void *handle) {
    delete static_cast<Object *>(handle);
    return CUBLAS_STATUS_SUCCESS;
}

template <class Value>
cublasStatus_t set(Value &attribute, const void *value, size_t bytes) {
    REQUIRE(value && bytes == sizeof attribute, "cuBLASLt: an attribute of %zu bytes is given %zu", sizeof attribute,
            bytes);
    memcpy(&attribute, value, bytes);
    return CUBLAS_STATUS_SUCCESS;
}

tn_dtype dtype_of(cudaDataType type) {
    switch (type) {
    case CUDA_R_16F:
        return TN_FLOAT16;
    case CUDA_R_16BF:
        return TN_BFLOAT16;
    case CUDA_R_32F:
        return TN_FLOAT32;
    case CUDA_R_64F:
        return TN_FLOAT64;
    default:
        fault("cuBLASLt: data type %d is not modelled", type);
    }
}

struct Problem {
    Product product;
    std::array<Layout, MATRICES> layouts;

    /* The sizes of a matrix, and the place of an element, after its transposition. */
    bool is_transposed(int matrix) const {
        return matrix <= B && product.operation[matrix] != CUBLAS_OP_N;
    }

    int64_t rows(int matrix) const {
        return is_transposed(matrix) ? layouts[matrix].columns : layouts[matrix].rows;
    }

    int64_t columns(int matrix) const {
        return is_transposed(matrix) ? layouts[matrix].rows : layouts[matrix].columns;
    }

    int64_t offset(int matrix, int64_t batch, int64_t row, int64_t column) const {
        const Layout &layout = layouts[matrix];
        int64_t within = is_transposed(matrix) ? column + row * layout.leading : row + column * layout.leading;
        return batch * layout.batch_stride + within;
    }

    int64_t extent(int matrix) const {
        return offset(matrix, layouts[D].batch_count - 1, rows(matrix) - 1, columns(matrix) - 1) + 1;
    }

    bool has_bias() const {
        return product.epilogue == CUBLASLT_EPILOGUE_BIAS;
    }

    uint64_t hash() const {
        uint64_t sum = 0;
        auto add = [&](std::initializer_list<int64_t> values) {
            for (int64_t value : values)
                sum = (sum + uint64_t(value) + 1) * 0x9e3779b97f4a7c15u;
        };
        add({current_device(), product.compute, product.operation[A], product.operation[B], product.epilogue});
        for (const Layout &layout : layouts)
            add({layout.type, layout.rows, layout.columns, layout.leading, layout.batch_count, layout.batch_stride});
        return sum;
    }
};

void check_types(const Problem &problem) {
    const Product &product = problem.product;
    cudaDataType type = problem.layouts[D].type;
    for (const Layout &layout : problem.layouts)
        REQUIRE(layout.type == type, "cuBLASLt: matrices of mixed types are not modelled");
    bool valid = type == CUDA_R_64F ? product.compute == CUBLAS_COMPUTE_64F && product.scale == CUDA_R_64F
                                    : product.scale == CUDA_R_32F &&
                                          (product.compute == CUBLAS_COMPUTE_32F ||
                                           (product.compute == CUBLAS_COMPUTE_32F_FAST_TF32 && type == CUDA_R_32F));
    REQUIRE(valid, "cuBLASLt: compute type %d and scale type %d do not go with data type %d", product.compute,
            product.scale, type);
}

void check_shapes(const Problem &problem) {
    const Layout &result = problem.layouts[D];
    for (int matrix = A; matrix < MATRICES; matrix++) {
        const Layout &layout = problem.layouts[matrix];
        REQUIRE(layout.rows > 0 && layout.columns > 0, "cuBLASLt: %s is empty", NAMES[matrix]);
        REQUIRE(layout.leading >= layout.rows, "cuBLASLt: %s has %ld rows, but a leading dimension of %ld",
                NAMES[matrix], layout.rows, layout.leading);
        REQUIRE(layout.batch_count > 0 && layout.batch_count == result.batch_count && layout.batch_stride >= 0,
                "cuBLASLt: the batch of %s does not match", NAMES[matrix]);
    }
    REQUIRE(problem.columns(A) == problem.rows(B) && problem.rows(A) == result.rows &&
                problem.columns(B) == result.columns && problem.rows(C) == result.rows &&
                problem.columns(C) == result.columns,
            "cuBLASLt: the matrices' shapes do not fit together");
    REQUIRE(result.batch_count == 1 || result.batch_stride > problem.offset(D, 0, result.rows - 1, result.columns - 1),
            "cuBLASLt: the matrices of D's batch overlap");
}

Problem describe(cublasLtHandle_t handle, void *product, const std::array<void *, MATRICES> &layouts) {
    REQUIRE(handle && handle->device == current_device(), "cuBLASLt: the handle is not the current device's");
    Problem problem{open<Product>(product), {}};
    for (int matrix = A; matrix < MATRICES; matrix++)
        problem.layouts[matrix] = open<Layout>(layouts[matrix]);
    REQUIRE(problem.has_bias() || problem.product.epilogue == CUBLASLT_EPILOGUE_DEFAULT,
            "cuBLASLt: epilogue %u is not modelled", problem.product.epilogue);
    check_types(problem);
    check_shapes(problem);
    return problem;
}

using Operands = std::array<Elements, MATRICES>;

void multiply(const Problem &problem, const Operands &operands, const Elements &bias, double alpha, double beta) {
    int64_t rows = problem.rows(D), columns = problem.columns(D), depth = problem.columns(A);
    for (int64_t batch = 0; batch < problem.layouts[D].batch_count; batch++)
        for (int64_t index = 0; index < rows * columns; index++) {
            int64_t row = index % rows, column = index / rows;
            double sum = 0;
            for (int64_t k = 0; k < depth; k++)
                sum += operands[A].get(problem.offset(A, batch, row, k)) *
                       operands[B].get(problem.offset(B, batch, k, column));
            sum *= alpha;
            if (beta != 0)
                sum += beta * operands[C].get(problem.offset(C, batch, row, column));
            if (problem.has_bias())
                sum += bias.get(row);
            operands[D].set(problem.offset(D, batch, row, column), sum);
        }
}

Algorithm check_algorithm(const cublasLtMatmulAlgo_t *opaque, const Problem &problem, const Operands &operands) {
    REQUIRE(opaque, "cublasLtMatmul: a call without an algorithm is not modelled");
    Algorithm algorithm;
    memcpy(&algorithm, opaque, sizeof algorithm);
    REQUIRE(algorithm.problem == problem.hash(), "cublasLtMatmul: the algorithm was chosen for another problem");
    for (int matrix = A; matrix < MATRICES; matrix++)
        REQUIRE(is_aligned(operands[matrix].data, algorithm.alignment[matrix]),
                "cublasLtMatmul: %s lacks the alignment of %u that the heuristic was promised", NAMES[matrix],
                algorithm.alignment[matrix]);
    REQUIRE(!problem.has_bias() || is_aligned(problem.product.bias, algorithm.bias_alignment),
            "cublasLtMatmul: the bias is less aligned than the one that the heuristic saw");
    REQUIRE(operands[C].data != operands[D].data ||
                (problem.layouts[C].leading == problem.layouts[D].leading && problem.extent(C) == problem.extent(D)),
            "cublasLtMatmul: C and D share their memory but not their layout");
    return algorithm;
}

} // namespace

cublasStatus_t cublasLtCreate(cublasLtHandle_t *handle) {
    Lock lock;
    if (check_unsafe_call())
        return CUBLAS_STATUS_NOT_INITIALIZED;
    return create(handle, cublasLtContext{current_device()});
}

const char *cublasLtGetStatusString(cublasStatus_t status) {
    return status == CUBLAS_STATUS_SUCCESS ? "success" : "the emulated cuBLASLt could not queue its work";
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *product, cublasComputeType_t compute,
                                        cudaDataType scale) {
    return create(product, Product{compute, scale});
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t product) {
    return destroy<Product>(product);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t handle, cublasLtMatmulDescAttributes_t attribute,
                                              const void *value, size_t bytes) {
    Product &product = open<Product>(handle);
    switch (attribute) {
    case CUBLASLT_MATMUL_DESC_TRANSA:
        return set(product.operation[A], value, bytes);
    case CUBLASLT_MATMUL_DESC_TRANSB:
        return set(product.operation[B], value, bytes);
    case CUBLASLT_MATMUL_DESC_EPILOGUE:
        return set(product.epilogue, value, bytes);
    case CUBLASLT_MATMUL_DESC_BIAS_POINTER:
        return set(product.bias, value, bytes);
    default:
        fault("%s: attribute %d is not modelled", __func__, attribute);
    }
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *layout, cudaDataType type, uint64_t rows,
                                          uint64_t columns, int64_t leading) {
    return create(layout, Layout{type, int64_t(rows), int64_t(columns), leading});
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
    return destroy<Layout>(layout);
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t attribute, const void *value,
                                                size_t bytes) {
    if (attribute == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT)
        return set(open<Layout>(layout).batch_count, value, bytes);
    REQUIRE(attribute == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, "%s: attribute %d is not modelled", __func__,
            attribute);
    return set(open<Layout>(layout).batch_stride, value, bytes);
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *preference) {
    return create(preference, Preference{});
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
    return destroy<Preference>(preference);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t handle,
                                                    cublasLtMatmulPreferenceAttributes_t attribute, const void *value,
                                                    size_t bytes) {
    Preference &preference = open<Preference>(handle);
    if (attribute == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES)
        return set(preference.workspace_bytes, value, bytes);
    if (attribute == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK)
        return set(preference.reduction_schemes, value, bytes);
    int matrix = attribute - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES;
    REQUIRE(matrix >= A && matrix <= D, "%s: attribute %d is not modelled", __func__, attribute);
    return set(preference.alignment[matrix], value, bytes);
}

INTERPOSABLE cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t product,
                                                           cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                                           cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                                           cublasLtMatmulPreference_t wishes, int capacity,
                                                           cublasLtMatmulHeuristicResult_t results[], int *found) {
    Lock lock;
    Problem problem = describe(handle, product, {a, b, c, d});
    const Preference &preference = open<Preference>(wishes);
    REQUIRE(capacity > 0, "%s: no result is asked for", __func__);
    Algorithm algorithm{problem.hash(), std::min(preference.workspace_bytes, WORKSPACE_BYTES), {}, MAX_BIAS_ALIGNMENT};
    for (int matrix = A; matrix < MATRICES; matrix++) {
        uint32_t alignment = algorithm.alignment[matrix] = preference.alignment[matrix];
        REQUIRE(__builtin_popcount(alignment) == 1, "%s: an alignment of %u is no power of two", __func__, alignment);
    }
    while (!is_aligned(problem.product.bias, algorithm.bias_alignment))
        algorithm.bias_alignment /= 2;
    results[0] = {{}, algorithm.workspace_bytes, CUBLAS_STATUS_SUCCESS, 1, {}};
    memcpy(&results[0].algo, &algorithm, sizeof algorithm);
    *found = 1;
    return CUBLAS_STATUS_SUCCESS;
}

INTERPOSABLE cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t product, const void *alpha,
                                           const void *a, cublasLtMatrixLayout_t a_layout, const void *b,
                                           cublasLtMatrixLayout_t b_layout, const void *beta, const void *c,
                                           cublasLtMatrixLayout_t c_layout, void *d, cublasLtMatrixLayout_t d_layout,
                                           const cublasLtMatmulAlgo_t *chosen, void *workspace, size_t workspace_bytes,
                                           cudaStream_t stream) {
    Lock lock;
    Problem problem = describe(handle, product, {a_layout, b_layout, c_layout, d_layout});
    REQUIRE(device_of(stream, __func__) == handle->device, "%s: the stream is another device's", __func__);
    tn_dtype dtype = dtype_of(problem.layouts[D].type), scale = dtype_of(problem.product.scale);
    bool tf32 = problem.product.compute == CUBLAS_COMPUTE_32F_FAST_TF32;
    Operands operands = {{{const_cast<void *>(a), dtype, tf32},
                          {const_cast<void *>(b), dtype, tf32},
                          {const_cast<void *>(c), dtype},
                          {d, dtype}}};
    Elements bias{problem.product.bias, dtype};
    Algorithm algorithm = check_algorithm(chosen, problem, operands);
    REQUIRE(workspace_bytes >= algorithm.workspace_bytes && is_aligned(workspace, WORKSPACE_ALIGNMENT),
            "%s: the workspace is too small, or not aligned to %lu bytes", __func__, WORKSPACE_ALIGNMENT);

    double factors[] = {Elements{const_cast<void *>(alpha), scale}.get(0),
                        Elements{const_cast<void *>(beta), scale}.get(0)};
    Work work{__func__, [=] {
                  std::fill_n(static_cast<char *>(workspace), algorithm.workspace_bytes, '\xff');
                  multiply(problem, operands, bias, factors[0], factors[1]);
              }};
    for (int matrix = A; matrix < MATRICES; matrix++)
        work.claim(operands[matrix].data, operands[matrix].bytes(problem.extent(matrix)), handle->device,
                   NAMES[matrix]);
    if (problem.has_bias())
        work.claim(bias.data, bias.bytes(problem.rows(D)), handle->device, "the bias");
    if (workspace_bytes)
        work.claim(workspace, workspace_bytes, handle->device, "the workspace");
    return enqueue(stream, std::move(work)) ? CUBLAS_STATUS_EXECUTION_FAILED : CUBLAS_STATUS_SUCCESS;
}
