/* Matrix products through cuBLASLt, with the algorithm for each problem cached.

   cuBLASLt's matrices are column-major, and a row-major matrix is its own transpose read that way. So it is asked for
   b^T a^T: our `b` is its A, our `a` is its B, and our bias for each column is its bias for each row. */
#include "cuda/families.h"
#include "cuda/matmul.h"

#include <cstring>
#include <cublasLt.h>
#include <map>
#include <memory>
#include <mutex>

namespace tensor_cuda {
namespace {

constexpr uint64_t workspace_limit = uint64_t{32} << 20; /* what NVIDIA recommends for Hopper */
constexpr uint32_t best_alignment = 256;                 /* what the heuristic assumes unless told otherwise */
constexpr size_t most_plans = 4096;

/* A column-major matrix as it lies in memory. */
struct Layout {
    int64_t transposed, rows, columns, leading, batch_stride, alignment;
};

/* All that the choice of an algorithm depends on. It has no padding, so it is compared as bytes. */
struct Problem {
    Layout a, b, d;
    int64_t batch, dtype, tf32, bias_alignment; /* 0 without a bias */

    bool operator<(const Problem &other) const {
        return memcmp(this, &other, sizeof other) < 0;
    }
};

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cublasStatus_t (*)(Handle)>;

struct Plan {
    Owned<cublasLtMatmulDesc_t> product{nullptr, cublasLtMatmulDescDestroy};
    Owned<cublasLtMatrixLayout_t> a{nullptr, cublasLtMatrixLayoutDestroy}, b{nullptr, cublasLtMatrixLayoutDestroy},
        d{nullptr, cublasLtMatrixLayoutDestroy};
    cublasLtMatmulHeuristicResult_t choice = {};
    bool found = false;
};

/* The handle is safe to share, but a plan's descriptor holds the bias pointer of the call that is using it. */
struct Library {
    std::mutex lock;
    cublasLtHandle_t handle = nullptr;
    std::map<Problem, Plan> plans;
};

/* Never destroyed, since cuBLASLt may be unloaded first. */
Library &library_of(int device) {
    static Library *const libraries = new Library[max_devices];
    return libraries[device];
}

tn_kernel_result fail(const tn_kernel_call *call, cublasStatus_t status) {
    return tn_kernel_fail(call, status == CUBLAS_STATUS_ALLOC_FAILED ? TN_ERROR_MEMORY : TN_ERROR_DEVICE,
                          "cuBLASLt error %d: %s", static_cast<int>(status), cublasLtGetStatusString(status));
}

/* ---- Layouts ---- */

/* Describes the transposes of `batch` matrices of [rows, columns], if one stride is 1 and the other clears a line.
   The alignment holds for every matrix of the batch. */
bool find_layout(const tn_kernel_call *call, const Matrices &matrices, int64_t batch, int64_t rows, int64_t columns,
                 Layout *layout) {
    int64_t batch_stride = batch == 1 ? 0 : matrices.batch_stride;
    const char *second = static_cast<const char *>(matrices.data) + batch_stride * element_bytes(call->results);
    uint32_t alignment = alignment_of(second, alignment_of(matrices.data, best_alignment));
    auto fits = [&](bool transposed, int64_t length, int64_t stride, int64_t lines, int64_t line_stride) {
        int64_t leading = lines == 1 ? length : line_stride;
        *layout = {transposed, length, lines, leading, batch_stride, alignment};
        return (stride == 1 || length == 1) && leading >= length && leading <= INT32_MAX;
    };
    return fits(false, columns, matrices.column_stride, rows, matrices.row_stride) ||
           fits(true, rows, matrices.row_stride, columns, matrices.column_stride);
}

/* Matrices that have no layout are replaced by a contiguous copy. */
tn_kernel_result lay_out(const tn_kernel_call *call, Matrices *matrices, int64_t batch, int64_t rows, int64_t columns,
                         Layout *layout) {
    if (find_layout(call, *matrices, batch, rows, columns, layout))
        return TN_KERNEL_DONE;
    int64_t distinct = matrices->batch_stride == 0 ? 1 : batch;
    int64_t shape[] = {distinct, rows, columns}, packed[] = {rows * columns, columns, 1};
    int64_t strides[] = {matrices->batch_stride, matrices->row_stride, matrices->column_stride};
    tn_array from = {matrices->data,         shape,       strides, distinct * rows * columns, 3,
                     call->results[0].dtype, call->device};
    tn_array to = from;
    to.strides = packed;
    if (!(to.data = scratch<char>(call, to.numel * element_bytes(&to))))
        return TN_KERNEL_FAILED;
    *matrices = {to.data, distinct == 1 ? 0 : packed[0], columns, 1};
    find_layout(call, *matrices, batch, rows, columns, layout);
    return copy_array(call, &to, &from);
}

/* ---- Plans ---- */

cudaDataType type_of(int64_t dtype) {
    return dtype == TN_FLOAT32    ? CUDA_R_32F
           : dtype == TN_BFLOAT16 ? CUDA_R_16BF
           : dtype == TN_FLOAT16  ? CUDA_R_16F
                                  : CUDA_R_64F;
}

/* Whether cuBLASLt took the value, whose type must be the one that its header gives for the attribute. */
template <class Setter, class Object, class Name, class Value>
bool set(Setter setter, const Object &object, Name name, Value value) {
    return setter(object.get(), name, &value, sizeof value) == CUBLAS_STATUS_SUCCESS;
}

template <class Object, class Creator, class... Arguments>
bool create(Object &object, Creator creator, Arguments... arguments) {
    typename Object::pointer made = nullptr;
    if (creator(&made, arguments...) != CUBLAS_STATUS_SUCCESS)
        return false;
    object.reset(made);
    return true;
}

bool describe_layout(Owned<cublasLtMatrixLayout_t> &made, const Problem &problem, const Layout &layout) {
    auto setter = cublasLtMatrixLayoutSetAttribute;
    return create(made, cublasLtMatrixLayoutCreate, type_of(problem.dtype), layout.rows, layout.columns,
                  layout.leading) &&
           set(setter, made, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<int32_t>(problem.batch)) &&
           set(setter, made, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, layout.batch_stride);
}

/* The heuristic reads the bias's alignment from its pointer. */
bool describe_product(Owned<cublasLtMatmulDesc_t> &made, const Problem &problem, const void *bias) {
    auto setter = cublasLtMatmulDescSetAttribute;
    auto operation = [](const Layout &layout) { return int32_t{layout.transposed ? CUBLAS_OP_T : CUBLAS_OP_N}; };
    bool wide = problem.dtype == TN_FLOAT64;
    cublasComputeType_t compute = wide           ? CUBLAS_COMPUTE_64F
                                  : problem.tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                 : CUBLAS_COMPUTE_32F;
    return create(made, cublasLtMatmulDescCreate, compute, wide ? CUDA_R_64F : CUDA_R_32F) &&
           set(setter, made, CUBLASLT_MATMUL_DESC_TRANSA, operation(problem.a)) &&
           set(setter, made, CUBLASLT_MATMUL_DESC_TRANSB, operation(problem.b)) &&
           (!bias || (set(setter, made, CUBLASLT_MATMUL_DESC_EPILOGUE, uint32_t{CUBLASLT_EPILOGUE_BIAS}) &&
                      set(setter, made, CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias)));
}

/* An algorithm that splits the depth may add its parts only in the compute type, and in a fixed order. */
bool describe_wishes(Owned<cublasLtMatmulPreference_t> &made, const Problem &problem) {
    auto setter = cublasLtMatmulPreferenceSetAttribute;
    auto promise = [&](cublasLtMatmulPreferenceAttributes_t name, const Layout &layout) {
        return set(setter, made, name, static_cast<uint32_t>(layout.alignment));
    };
    return create(made, cublasLtMatmulPreferenceCreate) &&
           set(setter, made, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, workspace_limit) &&
           set(setter, made, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
               uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE}) &&
           promise(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, problem.a) &&
           promise(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, problem.b) &&
           promise(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, problem.d) &&
           promise(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, problem.d);
}

Plan make_plan(cublasLtHandle_t handle, const Problem &problem, const void *bias) {
    Plan plan;
    Owned<cublasLtMatmulPreference_t> wishes{nullptr, cublasLtMatmulPreferenceDestroy};
    int count = 0;
    plan.found =
        describe_product(plan.product, problem, bias) && describe_layout(plan.a, problem, problem.a) &&
        describe_layout(plan.b, problem, problem.b) && describe_layout(plan.d, problem, problem.d) &&
        describe_wishes(wishes, problem) &&
        cublasLtMatmulAlgoGetHeuristic(handle, plan.product.get(), plan.a.get(), plan.b.get(), plan.d.get(),
                                       plan.d.get(), wishes.get(), 1, &plan.choice, &count) == CUBLAS_STATUS_SUCCESS &&
        count > 0 && plan.choice.state == CUBLAS_STATUS_SUCCESS;
    return plan;
}

/* Queued work does not refer to a plan, so a full cache can simply be emptied. */
const Plan &plan_for(Library &library, const Problem &problem, const void *bias) {
    auto known = library.plans.find(problem);
    if (known != library.plans.end())
        return known->second;
    if (library.plans.size() == most_plans)
        library.plans.clear();
    return library.plans.emplace(problem, make_plan(library.handle, problem, bias)).first->second;
}

/* ---- Running ---- */

/* With beta at 0, C is not read, and may be D. */
template <class Scale>
cublasStatus_t queue(cublasLtHandle_t handle, const Plan &plan, const Product &product, void *workspace,
                     cudaStream_t stream) {
    Scale alpha = 1, beta = 0;
    if (product.bias &&
        !set(cublasLtMatmulDescSetAttribute, plan.product, CUBLASLT_MATMUL_DESC_BIAS_POINTER, product.bias))
        return CUBLAS_STATUS_INVALID_VALUE;
    return cublasLtMatmul(handle, plan.product.get(), &alpha, product.b.data, plan.a.get(), product.a.data,
                          plan.b.get(), &beta, product.result, plan.d.get(), product.result, plan.d.get(),
                          &plan.choice.algo, workspace, plan.choice.workspaceSize, stream);
}

tn_kernel_result run(const tn_kernel_call *call, Problem problem, const Product &product) {
    problem.bias_alignment = product.bias ? alignment_of(product.bias, best_alignment) : 0;
    Library &library = library_of(call->device.index);
    std::lock_guard<std::mutex> guard(library.lock);
    if (!library.handle) {
        cublasLtHandle_t handle = nullptr;
        if (cublasStatus_t status = cublasLtCreate(&handle))
            return fail(call, status);
        library.handle = handle;
    }
    const Plan &plan = plan_for(library, problem, product.bias);
    if (!plan.found)
        return TN_KERNEL_DECLINED;
    void *workspace = nullptr;
    if (plan.choice.workspaceSize > 0 && !(workspace = tn_kernel_scratch(call, plan.choice.workspaceSize)))
        return TN_KERNEL_FAILED;
    auto queue_scaled = problem.dtype == TN_FLOAT64 ? queue<double> : queue<float>;
    cublasStatus_t status = queue_scaled(library.handle, plan, product, workspace, stream_of(call));
    if (status == CUBLAS_STATUS_NOT_SUPPORTED)
        return TN_KERNEL_DECLINED;
    return status == CUBLAS_STATUS_SUCCESS ? TN_KERNEL_DONE : fail(call, status);
}

} // namespace

tn_kernel_result multiply_with_cublas(const tn_kernel_call *call, Product product) {
    if (std::max({product.batch, product.rows, product.columns, product.depth}) > INT32_MAX)
        return TN_KERNEL_DECLINED;
    Problem problem = {};
    problem.batch = product.batch;
    problem.dtype = call->results[0].dtype;
    problem.tf32 = problem.dtype == TN_FLOAT32 && is_on(TN_SETTING_MATMUL_TF32);
    Matrices results = {product.result, product.rows * product.columns, product.columns, 1};
    find_layout(call, results, product.batch, product.rows, product.columns, &problem.d);
    if (lay_out(call, &product.b, product.batch, product.depth, product.columns, &problem.a) != TN_KERNEL_DONE ||
        lay_out(call, &product.a, product.batch, product.rows, product.depth, &problem.b) != TN_KERNEL_DONE)
        return TN_KERNEL_FAILED;

    /* The epilogue loads the bias in packs, and not every layout has an algorithm with one. */
    tn_kernel_result outcome = is_aligned(product.bias, 16) ? run(call, problem, product) : TN_KERNEL_DECLINED;
    if (outcome != TN_KERNEL_DECLINED || !product.bias)
        return outcome;
    product.bias = nullptr;
    outcome = run(call, problem, product);
    return outcome == TN_KERNEL_DONE ? add_to_array(call, call->results, call->args[2].array) : outcome;
}

} // namespace tensor_cuda
