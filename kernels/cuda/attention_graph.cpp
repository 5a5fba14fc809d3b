/* Describes attention to cuDNN. It has no one operation for this: it recognises these very graphs, by their operations,
   their order and the types of what lies between them, and compiles a fused kernel. */
#include "cuda/attention.h"
#include "cuda/cudnn_graph.h"

#include <cmath>

namespace tensor_cuda {
namespace {

using Role = AttentionGraph::Role;

/* Before this, the backward pass mishandles keys that do not fill its tiles. */
constexpr size_t first_sound_version = 91600;

/* The numbers that a graph takes by value have the roles after its arrays. */
enum Number { scale_number = Role::roles, hidden_number, one_number, all_roles };

struct Layout {
    cudnnDataType_t type;
    GraphDims shape, strides;
};

struct Value {
    Descriptor descriptor;
    Layout layout;
};

Layout dense(const GraphDims &shape, cudnnDataType_t type = CUDNN_DATA_FLOAT) {
    return {type, shape, dense_strides(shape)};
}

Layout transposed(Layout layout) {
    std::swap(layout.shape[2], layout.shape[3]);
    std::swap(layout.strides[2], layout.strides[3]);
    return layout;
}

GraphDims with_size(GraphDims shape, int dim, int64_t size) {
    shape[dim] = size;
    return shape;
}

/* ---- Operations. Each returns its result. ---- */

class Builder {
  public:
    /* `ids` has an entry for each role. */
    Builder(const AttentionGraph &attention, const int64_t *ids) : attention_(attention), ids_(ids) {
    }

    Value array(Role role, bool transpose = false) const {
        const GraphArray &array = attention_.arrays[role];
        Layout layout = {cudnn_type(array.dtype), array.shape, array.strides};
        return tensor(transpose ? transposed(layout) : layout, ids_[role], false, false);
    }

    Value number(Number role) const {
        return tensor(dense({1, 1, 1, 1}), ids_[role], false, true);
    }

    /* One that exists only inside the kernel. */
    Value inner(const Layout &layout) {
        return tensor(layout, next_id_++, true, false);
    }

    Value matmul(const Value &a, const Value &b, const Value &result) {
        Descriptor matmul(CUDNN_BACKEND_MATMUL_DESCRIPTOR);
        matmul.set(CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &float_type).finalize();
        return add(result, Descriptor(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR)
                               .set(CUDNN_ATTR_OPERATION_MATMUL_DESC, matmul)
                               .set(CUDNN_ATTR_OPERATION_MATMUL_ADESC, a.descriptor)
                               .set(CUDNN_ATTR_OPERATION_MATMUL_BDESC, b.descriptor)
                               .set(CUDNN_ATTR_OPERATION_MATMUL_CDESC, result.descriptor));
    }

    Value matmul(const Value &a, const Value &b, cudnnDataType_t type = CUDNN_DATA_FLOAT) {
        return matmul(a, b, inner(dense(with_size(a.layout.shape, 3, b.layout.shape[3]), type)));
    }

    /* A comparison computes in bool, and an index in int32. `axis` is for an index. */
    Value pointwise(cudnnPointwiseMode_t mode, const std::vector<Value> &operands, const Value &result,
                    int64_t axis = -1) {
        constexpr cudnnBackendAttributeName_t names[] = {CUDNN_ATTR_OPERATION_POINTWISE_XDESC,
                                                         CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
                                                         CUDNN_ATTR_OPERATION_POINTWISE_TDESC};
        bool whole = result.layout.type == CUDNN_DATA_BOOLEAN || result.layout.type == CUDNN_DATA_INT32;
        Descriptor formula(CUDNN_BACKEND_POINTWISE_DESCRIPTOR), operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
        formula.set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, 1, &mode)
            .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, 1, whole ? &result.layout.type : &float_type);
        if (axis >= 0)
            formula.set(CUDNN_ATTR_POINTWISE_AXIS, {axis});
        for (size_t i = 0; i < operands.size(); i++)
            operation.set(names[i], operands[i].descriptor);
        return add(result, operation.set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, formula.finalize())
                               .set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, result.descriptor));
    }

    Value pointwise(cudnnPointwiseMode_t mode, const std::vector<Value> &operands,
                    cudnnDataType_t type = CUDNN_DATA_FLOAT, int64_t axis = -1) {
        return pointwise(mode, operands, inner(dense(operands[0].layout.shape, type)), axis);
    }

    Value reduce(cudnnReduceTensorOp_t kind, const Value &x, const Value &result) {
        Descriptor reduction(CUDNN_BACKEND_REDUCTION_DESCRIPTOR);
        reduction.set(CUDNN_ATTR_REDUCTION_OPERATOR, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE, 1, &kind)
            .set(CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &float_type)
            .finalize();
        return add(result, Descriptor(CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR)
                               .set(CUDNN_ATTR_OPERATION_REDUCTION_DESC, reduction)
                               .set(CUDNN_ATTR_OPERATION_REDUCTION_XDESC, x.descriptor)
                               .set(CUDNN_ATTR_OPERATION_REDUCTION_YDESC, result.descriptor));
    }

    Value reduce_rows(cudnnReduceTensorOp_t kind, const Value &x) {
        return reduce(kind, x, inner(dense(with_size(x.layout.shape, 3, 1))));
    }

    Value transpose(const Value &x, cudnnDataType_t type) {
        Value result = inner(transposed({type, x.layout.shape, x.layout.strides}));
        return add(result, Descriptor(CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR)
                               .set(CUDNN_ATTR_OPERATION_RESHAPE_XDESC, x.descriptor)
                               .set(CUDNN_ATTR_OPERATION_RESHAPE_YDESC, result.descriptor));
    }

    Operations operations;

  private:
    static constexpr cudnnDataType_t float_type = CUDNN_DATA_FLOAT;

    static Value tensor(const Layout &layout, int64_t id, bool is_virtual, bool by_value) {
        return {Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
                    .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &layout.type)
                    .set(CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, 4, layout.shape.data())
                    .set(CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, 4, layout.strides.data())
                    .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, {id})
                    .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {graph_alignment})
                    .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, 1, &is_virtual)
                    .set(CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, 1, &by_value)
                    .finalize(),
                layout};
    }

    Value add(const Value &result, Descriptor &operation) {
        operations.list.push_back(operation.finalize());
        return result;
    }

    const AttentionGraph &attention_;
    const int64_t *ids_;
    int64_t next_id_ = all_roles + 1;
};

/* ---- The two graphs ---- */

Value biased_scores(Builder &graph, const AttentionGraph &attention) {
    Value products = graph.matmul(graph.array(Role::query), graph.array(Role::key, true));
    Value scores = graph.pointwise(CUDNN_POINTWISE_MUL, {products, graph.number(scale_number)});
    if (!attention.arrays[Role::bias].data)
        return scores;
    return graph.pointwise(CUDNN_POINTWISE_ADD, {scores, graph.array(Role::bias)});
}

Value hide_later_keys(Builder &graph, const AttentionGraph &attention, const Value &scores) {
    if (!attention.causal)
        return scores;
    Value row = graph.pointwise(CUDNN_POINTWISE_GEN_INDEX, {scores}, CUDNN_DATA_INT32, 2);
    Value column = graph.pointwise(CUDNN_POINTWISE_GEN_INDEX, {scores}, CUDNN_DATA_INT32, 3);
    Value seen = graph.pointwise(CUDNN_POINTWISE_CMP_GE, {row, column}, CUDNN_DATA_BOOLEAN);
    return graph.pointwise(CUDNN_POINTWISE_BINARY_SELECT, {scores, graph.number(hidden_number), seen});
}

void describe_forward(Builder &graph, const AttentionGraph &attention) {
    Value value = graph.array(Role::value);
    Value scores = hide_later_keys(graph, attention, biased_scores(graph, attention));
    Value peaks = graph.reduce_rows(CUDNN_REDUCE_TENSOR_MAX, scores);
    Value powers = graph.pointwise(CUDNN_POINTWISE_EXP, {graph.pointwise(CUDNN_POINTWISE_SUB, {scores, peaks})});
    Value sums = graph.reduce_rows(CUDNN_REDUCE_TENSOR_ADD, powers);
    graph.pointwise(CUDNN_POINTWISE_ADD, {peaks, graph.pointwise(CUDNN_POINTWISE_LOG, {sums})},
                    graph.array(Role::log_sums));
    Value weights = graph.pointwise(CUDNN_POINTWISE_DIV, {powers, sums}, value.layout.type);
    graph.matmul(weights, value, graph.array(Role::output));
}

/* result = tile^T @ rows, summed over the heads of each group. */
void describe_shared_gradient(Builder &graph, const Value &tile, const Value &rows, const Value &result) {
    Value flipped = graph.transpose(tile, rows.layout.type);
    if (result.layout.shape[1] == tile.layout.shape[1])
        graph.matmul(flipped, rows, result);
    else
        graph.reduce(CUDNN_REDUCE_TENSOR_ADD, graph.matmul(flipped, rows, rows.layout.type), result);
}

/* The factor of 1 stands where dropout's would. */
void describe_backward(Builder &graph, const AttentionGraph &attention) {
    Value grad = graph.array(Role::grad), query = graph.array(Role::query);
    Value products = graph.pointwise(CUDNN_POINTWISE_MUL, {grad, graph.array(Role::output)});
    Value sums = graph.reduce_rows(CUDNN_REDUCE_TENSOR_ADD, products);
    Value deltas = graph.pointwise(CUDNN_POINTWISE_MUL, {sums, graph.number(one_number)}, graph.array(Role::deltas));

    Value logs = graph.pointwise(CUDNN_POINTWISE_SUB, {biased_scores(graph, attention), graph.array(Role::log_sums)});
    Value weights = graph.pointwise(CUDNN_POINTWISE_EXP, {hide_later_keys(graph, attention, logs)});
    describe_shared_gradient(graph, weights, grad, graph.array(Role::value_grad));

    Value slopes = graph.pointwise(CUDNN_POINTWISE_SUB, {graph.matmul(grad, graph.array(Role::value, true)), deltas});
    slopes = graph.pointwise(CUDNN_POINTWISE_MUL, {slopes, weights});
    slopes = graph.pointwise(CUDNN_POINTWISE_MUL, {slopes, graph.number(scale_number)});
    describe_shared_gradient(graph, slopes, query, graph.array(Role::key_grad));

    Value key = graph.transpose(graph.array(Role::key, true), query.layout.type);
    Value wide = graph.matmul(slopes, key, graph.array(Role::query_sums));
    graph.pointwise(CUDNN_POINTWISE_IDENTITY, {wide}, graph.array(Role::query_grad));
}

} // namespace

bool has_attention_graphs() {
    return cudnnGetVersion() >= first_sound_version;
}

tn_kernel_result run_attention_graph(const tn_kernel_call *call, const AttentionGraph &attention) {
    bool backward = attention.arrays[Role::grad].data != nullptr;
    struct alignas(graph_alignment) Aligned {
        float value;
    } numbers[] = {{attention.scale}, {-INFINITY}, {1}};
    bool is_used[] = {true, attention.causal, backward};

    GraphRun run = {{attention.causal}, {}, true, nullptr, false};
    tn_array arrays[all_roles] = {};
    int64_t ids[all_roles] = {};
    for (int role = 0; role < all_roles; role++) {
        int number = role - Role::roles;
        GraphArray array = number < 0 ? attention.arrays[role]
                                      : GraphArray{is_used[number] ? &numbers[number] : nullptr, TN_FLOAT32, {}, {}};
        if (!array.data)
            continue;
        arrays[role] = {array.data, nullptr, nullptr, array.span(), 0, array.dtype, call->device};
        run.arrays.push_back(&arrays[role]);
        ids[role] = static_cast<int64_t>(run.arrays.size());
        run.key.insert(run.key.end(), {role, array.dtype});
        for (const GraphDims &dims : {array.shape, array.strides})
            run.key.insert(run.key.end(), dims.begin(), dims.end());
    }
    run.describe = [&] {
        Builder graph(attention, ids);
        (backward ? describe_backward : describe_forward)(graph, attention);
        return graph.operations;
    };
    return run_graph(call, std::move(run));
}

} // namespace tensor_cuda
