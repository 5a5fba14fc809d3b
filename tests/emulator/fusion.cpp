/* Runs a graph one operation at a time, in double. A virtual tensor is a buffer that rounds to its type. */
#include <emulator/fusion.h>

#include <algorithm>
#include <cmath>
#include <set>

namespace emulator {
namespace {

using Index = std::array<int64_t, 4>;

struct Operand {
    explicit Operand(const Descriptor &tensor)
        : id(tensor.value<int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID)),
          alignment(tensor.value<int64_t>(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT)),
          is_virtual(tensor.value<bool>(CUDNN_ATTR_TENSOR_IS_VIRTUAL)),
          by_value(tensor.value<bool>(CUDNN_ATTR_TENSOR_IS_BY_VALUE)) {
        cudnnDataType_t type = tensor.value<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE);
        bool is_real = type == CUDNN_DATA_FLOAT || type == CUDNN_DATA_HALF || type == CUDNN_DATA_BFLOAT16;
        REQUIRE(is_real || is_virtual, "cuDNN: data type %d is not modelled in memory", type);
        dtype = !is_real                   ? TN_FLOAT64
                : type == CUDNN_DATA_FLOAT ? TN_FLOAT32
                : type == CUDNN_DATA_HALF  ? TN_FLOAT16
                                           : TN_BFLOAT16;
        for (int d = 0; d < 4; d++) {
            size[d] = tensor.value<int64_t>(CUDNN_ATTR_TENSOR_DIMENSIONS, d);
            stride[d] = tensor.value<int64_t>(CUDNN_ATTR_TENSOR_STRIDES, d);
            REQUIRE(size[d] > 0 && stride[d] >= 0, "cuDNN: tensor %ld has a bad size or stride", id);
        }
    }

    int64_t offset(const Index &at) const {
        return at[0] * stride[0] + at[1] * stride[1] + at[2] * stride[2] + at[3] * stride[3];
    }

    int64_t extent() const {
        return offset({size[0] - 1, size[1] - 1, size[2] - 1, size[3] - 1}) + 1;
    }

    /* The index that one of a larger shape falls on: neighbours share an element, as in a broadcast or a group. */
    Index shared_by(Index at, const Index &larger, int dims = 4) const {
        for (int d = 0; d < dims; d++)
            at[d] = size[d] == larger[d] ? at[d] : at[d] / (larger[d] / size[d]);
        return at;
    }

    bool divides(const Index &larger, int dims = 4) const {
        for (int d = 0; d < dims; d++)
            if (size[d] != larger[d] && size[d] != 1 && (d != 1 || larger[d] % size[d] != 0))
                return false;
        return true;
    }

    double get(const Index &at) const {
        return Elements{data, dtype}.get(offset(at));
    }

    void set(const Index &at, double value) const {
        Elements{data, dtype}.set(offset(at), value);
    }

    int64_t id, alignment;
    bool is_virtual, by_value;
    tn_dtype dtype;
    Index size, stride;
    void *data = nullptr;
};

struct Operation {
    cudnnBackendDescriptorType_t kind;
    std::vector<Operand> operands; /* the result is the last */
    int mode = 0;
    int64_t axis = 0;
};

template <class Visit>
void for_each_index(const Index &size, Visit visit) {
    for (int64_t b = 0; b < size[0]; b++)
        for (int64_t h = 0; h < size[1]; h++)
            for (int64_t i = 0; i < size[2]; i++)
                for (int64_t j = 0; j < size[3]; j++)
                    visit(Index{b, h, i, j});
}

/* ---- Reading a graph ---- */

Operation operation_of(const Descriptor &descriptor) {
    Operation operation = {descriptor.kind, {}};
    auto take = [&](std::initializer_list<cudnnBackendAttributeName_t> names) {
        for (cudnnBackendAttributeName_t name : names)
            if (descriptor.attributes.count(name))
                operation.operands.emplace_back(descriptor.child(name, CUDNN_BACKEND_TENSOR_DESCRIPTOR));
    };
    take({CUDNN_ATTR_OPERATION_MATMUL_ADESC, CUDNN_ATTR_OPERATION_MATMUL_BDESC, CUDNN_ATTR_OPERATION_MATMUL_CDESC,
          CUDNN_ATTR_OPERATION_POINTWISE_XDESC, CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
          CUDNN_ATTR_OPERATION_POINTWISE_TDESC, CUDNN_ATTR_OPERATION_POINTWISE_YDESC,
          CUDNN_ATTR_OPERATION_REDUCTION_XDESC, CUDNN_ATTR_OPERATION_REDUCTION_YDESC,
          CUDNN_ATTR_OPERATION_RESHAPE_XDESC, CUDNN_ATTR_OPERATION_RESHAPE_YDESC});
    REQUIRE(!operation.operands.empty(), "cuDNN: fusing an operation of kind %d is not modelled", descriptor.kind);
    if (descriptor.kind == CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR) {
        const Descriptor &formula =
            descriptor.child(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
        operation.mode = formula.value<int>(CUDNN_ATTR_POINTWISE_MODE);
        if (operation.mode == CUDNN_POINTWISE_GEN_INDEX)
            operation.axis = formula.value<int64_t>(CUDNN_ATTR_POINTWISE_AXIS);
    } else if (descriptor.kind == CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR) {
        operation.mode = descriptor.child(CUDNN_ATTR_OPERATION_REDUCTION_DESC, CUDNN_BACKEND_REDUCTION_DESCRIPTOR)
                             .value<int>(CUDNN_ATTR_REDUCTION_OPERATOR);
    }
    return operation;
}

std::vector<Operation> operations_of(const Descriptor &graph) {
    std::vector<Operation> operations;
    for (const Descriptor &descriptor : graph.attribute(CUDNN_ATTR_OPERATIONGRAPH_OPS).descriptors)
        operations.push_back(operation_of(descriptor));
    return operations;
}

bool shapes_agree(const Operation &operation) {
    const Operand &x = operation.operands[0], &second = operation.operands[1], &y = operation.operands.back();
    switch (operation.kind) {
    case CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR:
        return x.divides(y.size, 2) && second.divides(y.size, 2) && x.size[2] == y.size[2] &&
               x.size[3] == second.size[2] && second.size[3] == y.size[3];
    case CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR:
        return y.divides(x.size);
    case CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR:
        return y.is_virtual && x.extent() == y.extent();
    default:
        return std::all_of(operation.operands.begin(), operation.operands.end(),
                           [&](const Operand &operand) { return operand.divides(y.size); });
    }
}

/* ---- Arithmetic ---- */

void multiply(const Operand &a, const Operand &b, const Operand &c) {
    for_each_index(c.size, [&](const Index &at) {
        Index left = a.shared_by(at, c.size, 2), right = b.shared_by(at, c.size, 2);
        double sum = 0;
        for (left[3] = right[2] = 0; left[3] < a.size[3]; left[3]++, right[2]++)
            sum += a.get(left) * b.get(right);
        c.set(at, sum);
    });
}

double formula(int mode, const double *x) {
    switch (mode) {
    case CUDNN_POINTWISE_IDENTITY:
        return x[0];
    case CUDNN_POINTWISE_EXP:
        return exp(x[0]);
    case CUDNN_POINTWISE_LOG:
        return log(x[0]);
    case CUDNN_POINTWISE_ADD:
        return x[0] + x[1];
    case CUDNN_POINTWISE_SUB:
        return x[0] - x[1];
    case CUDNN_POINTWISE_MUL:
        return x[0] * x[1];
    case CUDNN_POINTWISE_DIV:
        return x[0] / x[1];
    case CUDNN_POINTWISE_CMP_GE:
        return x[0] >= x[1];
    case CUDNN_POINTWISE_BINARY_SELECT:
        return x[2] != 0 ? x[0] : x[1];
    default:
        fault("cuDNN: pointwise mode %d is not modelled", mode);
    }
}

void apply(const Operation &operation) {
    const Operand &y = operation.operands.back();
    for_each_index(y.size, [&](const Index &at) {
        double x[3] = {};
        for (size_t i = 0; i + 1 < operation.operands.size(); i++)
            x[i] = operation.operands[i].get(operation.operands[i].shared_by(at, y.size));
        y.set(at,
              operation.mode == CUDNN_POINTWISE_GEN_INDEX ? double(at.at(operation.axis)) : formula(operation.mode, x));
    });
}

void reduce(int mode, const Operand &x, const Operand &y) {
    bool adds = mode == CUDNN_REDUCE_TENSOR_ADD;
    REQUIRE(adds || mode == CUDNN_REDUCE_TENSOR_MAX, "cuDNN: reduction %d is not modelled", mode);
    std::vector<double> totals(y.extent(), adds ? 0 : -INFINITY);
    for_each_index(x.size, [&](const Index &at) {
        double &total = totals[y.offset(y.shared_by(at, x.size))];
        total = adds ? total + x.get(at) : fmax(total, x.get(at));
    });
    for_each_index(y.size, [&](const Index &at) { y.set(at, totals[y.offset(at)]); });
}

void run(const Operation &operation) {
    const Operand &x = operation.operands[0], &y = operation.operands.back();
    switch (operation.kind) {
    case CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR:
        return multiply(x, operation.operands[1], y);
    case CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR:
        return reduce(operation.mode, x, y);
    case CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR: /* each element keeps its offset */
        return for_each_index(x.size, [&](const Index &at) { Elements{y.data, y.dtype}.set(x.offset(at), x.get(at)); });
    default:
        return apply(operation);
    }
}

} // namespace

bool is_fusion(const Descriptor &graph) {
    return graph.attribute(CUDNN_ATTR_OPERATIONGRAPH_OPS).count > 1;
}

void check_fusion(const Descriptor &graph) {
    std::set<int64_t> written;
    for (const Operation &operation : operations_of(graph)) {
        int64_t result = operation.operands.back().id;
        REQUIRE(shapes_agree(operation), "cuDNN: the shapes disagree in the operation that gives tensor %ld", result);
        REQUIRE(written.insert(result).second, "cuDNN: tensor %ld is written twice", result);
        for (const Operand &operand : operation.operands)
            REQUIRE(!operand.is_virtual || written.count(operand.id), "cuDNN: nothing gives tensor %ld", operand.id);
    }
}

std::function<void()> prepare_fusion(const Descriptor &graph, const Descriptor &pack, Work &work, int device) {
    std::vector<Operation> operations = operations_of(graph);
    std::map<int64_t, std::vector<double>> numbers;
    std::set<int64_t> given;
    for (Operation &operation : operations) {
        for (Operand &operand : operation.operands) {
            if (operand.is_virtual)
                continue;
            given.insert(operand.id);
            operand.data = pointer_in(pack, operand.id, operand.alignment);
            size_t bytes = Elements{nullptr, operand.dtype}.bytes(operand.extent());
            if (operand.by_value)
                memcpy((numbers[operand.id] = std::vector<double>(operand.extent())).data(), operand.data, bytes);
            else
                work.claim(operand.data, bytes, device, "a tensor");
        }
    }
    REQUIRE(int64_t(given.size()) == pack.attribute(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS).count,
            "cuDNN: the variant pack has a tensor that the graph lacks");
    return [=] {
        std::map<int64_t, std::vector<double>> buffers = numbers;
        for (Operation operation : operations) {
            for (Operand &operand : operation.operands)
                if (operand.is_virtual || operand.by_value)
                    operand.data = buffers.try_emplace(operand.id, operand.extent()).first->second.data();
            run(operation);
        }
    };
}

} // namespace emulator
