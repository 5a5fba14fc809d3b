/* Which calls of attention go to cuDNN, and the small kernels that fit its conventions to ours.

   cuDNN keeps one statistic for a row, and promises nothing for scores that are infinite or huge. So it gets a bias in
   place of the mask: a copy whose elements are finite, and in which each row has a moderate peak. What was subtracted
   from a row to that end is its shift, which is -inf if the row hides every key. */
#include "cuda/attention.h"
#include "cuda/group.cuh"
#include "cuda/indexer.cuh"

namespace tensor_cuda {
namespace {

using Role = AttentionGraph::Role;

/* cuDNN compiles a kernel for each new shape, and a cache that grows by so few queries has a new one at every call. */
constexpr int64_t fewest_queries = 9;
constexpr int64_t largest_head = 256;
constexpr int64_t aligned_elements = graph_alignment / 2;

constexpr float largest_unshifted = 1024;
constexpr float lowest_bias = -32768;
/* As a row's statistic, this makes all its weights 0. */
constexpr float blinding_log_sum = 1e30f;

/* For each row of the output: the offset of its shift, and its own. */
struct Rows {
    int64_t count;
    const float *shifts; /* NULL without a mask */
    Indexer<2> offsets;
};

} // namespace

/* A group of threads takes a row. */
static __global__ void __launch_bounds__(max_block_threads)
    make_bias(Groups groups, Elements mask, const __grid_constant__ Indexer<1> mask_rows, int64_t rows, int64_t keys,
              int64_t column_stride, Elements bias, int64_t pitch, float *shifts) {
    int64_t row = groups.group(blockIdx.x), first = row < rows ? mask_rows.offsets(row).at[0] : 0;
    auto added = [&](int64_t key) {
        float element = mask.load<float>(first + key * column_stride);
        return mask.dtype != TN_BOOL ? element : element != 0 ? 0 : -INFINITY;
    };
    float peak = -INFINITY;
    for (int64_t key = groups.lane(); row < rows && key < keys; key += groups.lanes)
        peak = fmaxf(peak, added(key));
    peak = combine_group(groups, peak, [](float a, float b) { return fmaxf(a, b); });
    if (row >= rows)
        return;
    float shift = fabsf(peak) > largest_unshifted ? peak : 0;
    for (int64_t key = groups.lane(); key < pitch; key += groups.lanes) {
        float element = key < keys && shift != -INFINITY ? added(key) - shift : 0;
        bias.store(row * pitch + key, element < lowest_bias ? lowest_bias : element);
    }
    if (groups.lane() == 0)
        shifts[row] = shift;
}

/* cuDNN has left its statistic in place of the peak. It serves as one, and rounding it leaves the logarithm. */
static __global__ void __launch_bounds__(block_threads)
    split_statistics(const __grid_constant__ Rows rows, float *statistics, uint16_t *output, int64_t value_size) {
    int64_t row = global_thread();
    if (row >= rows.count)
        return;
    Offsets<2> offsets = rows.offsets.offsets(row);
    float shift = rows.shifts ? rows.shifts[offsets.at[0]] : 0, log_sum = statistics[row], peak = shift + log_sum;
    bool blind = shift == -INFINITY;
    statistics[row] = blind ? 0 : peak;
    statistics[rows.count + row] = blind ? 0 : log_sum - (peak - shift);
    for (int64_t column = 0; blind && column < value_size; column++)
        output[offsets.at[1] + column] = 0;
}

static __global__ void __launch_bounds__(block_threads)
    join_statistics(const __grid_constant__ Rows rows, const float *statistics, float *log_sums) {
    int64_t row = global_thread();
    if (row >= rows.count)
        return;
    float shift = rows.shifts ? rows.shifts[rows.offsets.offsets(row).at[0]] : 0;
    log_sums[row] = shift == -INFINITY ? blinding_log_sum : statistics[row] - shift + statistics[rows.count + row];
}

namespace {

/* ---- What cuDNN takes ---- */

/* A dimension of size 1 gets the stride that it would have outside all the others. */
GraphArray graph_array(const tn_array *array) {
    GraphArray result = {array->data, array->dtype, {}, {}};
    for (int d = 0; d < 4; d++) {
        result.shape[d] = attention_size(array, d - 4);
        result.strides[d] = attention_stride(array, d - 4);
    }
    int64_t span = result.span();
    for (int d = 0; d < 3; d++)
        if (result.shape[d] == 1)
            result.strides[d] = span;
    return result;
}

bool is_acceptable(const GraphArray &array) {
    return array.strides[3] == 1 && array.shape[3] % aligned_elements == 0 && array.shape[3] <= largest_head &&
           is_aligned(array.data, graph_alignment) && array.span() <= INT32_MAX &&
           std::all_of(array.strides.begin(), array.strides.end() - 1,
                       [](int64_t stride) { return stride > 0 && stride % aligned_elements == 0; });
}

/* cuDNN's dropout draws other numbers than ours. Under a causal mask, a shift would differ from query to query. */
bool suits_cudnn(const tn_kernel_call *call, const attention_problem &problem) {
    const tn_array *query = call->args[ATTENTION_QUERY].array, *mask = call->args[ATTENTION_MASK].array;
    bool mask_suits = !mask || (!problem.causal && mask->dtype != TN_FLOAT32 && attention_size(mask, -1) > 1);
    return is_on(TN_SETTING_VENDOR_KERNELS) && element_bytes(query) == 2 && query->ndim <= 4 && query->numel > 0 &&
           attention_size(query, -2) >= fewest_queries && problem.keys > 1 && problem.value_size > 0 && mask_suits &&
           !problem.dropout.seed && problem.scale > 0 && has_attention_graphs();
}

/* Fills in the arrays that the call has. False means that cuDNN is not to run it. */
bool describe(AttentionGraph &graph, const tn_kernel_call *call, int result) {
    attention_problem problem;
    attention_read(&problem, call, result);
    if (!suits_cudnn(call, problem))
        return false;
    graph = {{}, static_cast<float>(problem.scale), problem.causal};
    for (int i = 0; i < 3; i++)
        graph.arrays[Role::query + i] = graph_array(call->args[ATTENTION_QUERY + i].array);
    if (result == ATTENTION_OUTPUT) {
        graph.arrays[Role::output] = graph_array(&call->results[0]);
    } else {
        graph.arrays[Role::grad] = graph_array(call->args[ATTENTION_GRAD_ARG].array);
        graph.arrays[Role::output] = graph_array(call->args[ATTENTION_OUTPUT_ARG].array);
        for (int i = 0; i < 3; i++)
            graph.arrays[Role::query_grad + i] = graph_array(&call->results[i]);
    }
    return std::all_of(std::begin(graph.arrays), std::end(graph.arrays),
                       [](const GraphArray &array) { return !array.data || is_acceptable(array); });
}

/* ---- The arrays that only cuDNN needs ---- */

GraphArray floats_for_rows(const AttentionGraph &graph, float *data, int64_t columns) {
    GraphDims shape = graph.arrays[Role::query].shape;
    shape[3] = columns;
    return {data, TN_FLOAT32, shape, dense_strides(shape)};
}

/* The bias has only the rows that differ in the mask. Their strides, counted in rows, come back in `steps`.
   The result is the shifts, or NULL if an error has been recorded. */
const float *add_bias(const tn_kernel_call *call, AttentionGraph &graph, GraphDims &steps) {
    const tn_array *mask = call->args[ATTENTION_MASK].array;
    const GraphArray &query = graph.arrays[Role::query];
    int64_t keys = attention_size(mask, -1), pitch = divide_up(keys, aligned_elements) * aligned_elements, rows = 1;
    GraphArray bias = {nullptr, query.dtype, {1, 1, query.shape[2], keys}, {0, 0, 0, 1}};
    Indexer<1> mask_rows = {};
    for (int d = 2; d >= 0; d--) {
        int64_t stride = attention_stride(mask, d - 4), size = stride != 0 ? query.shape[d] : 1;
        steps[d] = stride != 0 ? rows : 0;
        bias.shape[d] = std::max(bias.shape[d], size);
        bias.strides[d] = (bias.shape[d] == 1 ? rows : steps[d]) * pitch;
        mask_rows.append(size, {{stride}});
        rows *= size;
    }
    bias.data = scratch<uint16_t>(call, rows * pitch);
    float *shifts = scratch<float>(call, rows);
    Groups groups = groups_along(divide_up(keys, 8));
    if (!bias.data || !shifts ||
        launch(call, make_bias, divide_up(rows, groups.per_block()), groups.threads, groups, elements_of(mask),
               mask_rows, rows, keys, attention_stride(mask, -1), Elements{bias.data, bias.dtype}, pitch,
               shifts) != TN_KERNEL_DONE)
        return nullptr;
    graph.arrays[Role::bias] = bias;
    return shifts;
}

/* Also makes the bias, if there is a mask. False means that an error has been recorded. */
bool find_rows(const tn_kernel_call *call, AttentionGraph &graph, Rows &rows) {
    const GraphArray &output = graph.arrays[Role::output];
    GraphDims steps = {};
    rows = {};
    rows.count = output.shape[0] * output.shape[1] * output.shape[2];
    if (call->args[ATTENTION_MASK].array && !(rows.shifts = add_bias(call, graph, steps)))
        return false;
    for (int d = 2; d >= 0; d--)
        rows.offsets.append(output.shape[d], {{steps[d], output.strides[d]}});
    return true;
}

} // namespace

tn_kernel_result attention_by_cudnn(const tn_kernel_call *call) {
    AttentionGraph graph;
    Rows rows;
    float *statistics = data_of<float>(&call->results[1]);
    if (!is_aligned(statistics, graph_alignment) || !describe(graph, call, ATTENTION_OUTPUT))
        return TN_KERNEL_DECLINED;
    if (!find_rows(call, graph, rows))
        return TN_KERNEL_FAILED;
    graph.arrays[Role::log_sums] = floats_for_rows(graph, statistics, 1);
    tn_kernel_result outcome = run_attention_graph(call, graph);
    if (outcome != TN_KERNEL_DONE)
        return outcome;
    return launch(call, split_statistics, divide_up(rows.count, block_threads), block_threads, rows, statistics,
                  data_of<uint16_t>(&call->results[0]), graph.arrays[Role::output].shape[3]);
}

/* Its kernel adds to the queries' gradient with atomics. */
tn_kernel_result attention_backward_by_cudnn(const tn_kernel_call *call) {
    AttentionGraph graph;
    Rows rows;
    if (is_on(TN_SETTING_DETERMINISTIC) || !describe(graph, call, ATTENTION_QUERY_GRAD))
        return TN_KERNEL_DECLINED;
    if (!find_rows(call, graph, rows))
        return TN_KERNEL_FAILED;
    for (Role role : {Role::log_sums, Role::deltas, Role::query_sums}) {
        int64_t columns = role == Role::query_sums ? graph.arrays[Role::query].shape[3] : 1;
        graph.arrays[role] = floats_for_rows(graph, scratch<float>(call, rows.count * columns), columns);
        if (!graph.arrays[role].data)
            return TN_KERNEL_FAILED;
    }
    tn_kernel_result outcome = launch(call, join_statistics, divide_up(rows.count, block_threads), block_threads, rows,
                                      data_of<const float>(call->args[ATTENTION_STATISTICS_ARG].array),
                                      static_cast<float *>(graph.arrays[Role::log_sums].data));
    return outcome == TN_KERNEL_DONE ? run_attention_graph(call, graph) : outcome;
}

} // namespace tensor_cuda
