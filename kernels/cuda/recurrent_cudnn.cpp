/* Stacks of recurrent layers through cuDNN's RNN API.

   Every batch is described as a packed one, of which equal lengths are a special case. cuDNN wants the parameters in
   one buffer with a layout of its own, so each call copies them there, which is little beside a sequence's products.
   Its layers never drop anything: dropout comes between calls, from our own generator. */
#include "cuda/cudnn_graph.h"
#include "cuda/families.h"
#include "cuda/recurrent.h"

namespace tensor_cuda {
namespace {

enum { INPUT, BATCH_SIZES, HX, CX, PARAMS, CELL, HAS_BIASES, LAYERS, BIDIRECTIONAL, TF32, SHARED };
enum { RESERVE_BYTES = SHARED };
enum { OUTPUT = SHARED, RESERVE, GRAD_OUTPUT, GRAD_HY, GRAD_CY, FOR_PARAMS };

/* A descriptor, which is NULL if it could not be made. cuDNN refuses that wherever it is passed. */
template <class Handle, cudnnStatus_t (*create)(Handle *), cudnnStatus_t (*destroy)(Handle)>
class Owned {
  public:
    Owned() {
        if (create(&handle_) != CUDNN_STATUS_SUCCESS)
            handle_ = nullptr;
    }
    ~Owned() {
        if (handle_)
            destroy(handle_);
    }
    Owned(const Owned &) = delete;
    Owned &operator=(const Owned &) = delete;

    operator Handle() const {
        return handle_;
    }

  private:
    Handle handle_ = nullptr;
};

using TensorDescriptor = Owned<cudnnTensorDescriptor_t, cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor>;
using DataDescriptor = Owned<cudnnRNNDataDescriptor_t, cudnnCreateRNNDataDescriptor, cudnnDestroyRNNDataDescriptor>;

struct Plan {
    Owned<cudnnDropoutDescriptor_t, cudnnCreateDropoutDescriptor, cudnnDestroyDropoutDescriptor> dropout;
    Owned<cudnnRNNDescriptor_t, cudnnCreateRNNDescriptor, cudnnDestroyRNNDescriptor> layers;
    DataDescriptor input, output;
    TensorDescriptor hidden, cell;
    size_t weight_bytes = 0, work_bytes = 0, reserve_bytes = 0;
};

/* A call's sizes. `width` is that of the hidden state, after any projection. */
struct Sizes {
    explicit Sizes(const tn_kernel_call *call);

    recurrent_cell cell;
    bool has_biases, is_projected;
    int64_t rows, features, steps, batch, units, width, directions, states, params_each;
};

Sizes::Sizes(const tn_kernel_call *call) {
    const tn_kernel_arg *args = call->args;
    const tn_array *hx = args[HX].array, *batch_sizes = args[BATCH_SIZES].array;
    cell = cell_named(args[CELL].string);
    has_biases = args[HAS_BIASES].integer != 0;
    rows = args[INPUT].array->shape[0];
    features = args[INPUT].array->shape[1];
    states = hx->shape[0];
    batch = hx->shape[1];
    width = hx->shape[2];
    units = args[CX].array ? args[CX].array->shape[2] : width;
    steps = batch_sizes ? batch_sizes->numel : rows / std::max<int64_t>(batch, 1);
    directions = 1 + args[BIDIRECTIONAL].integer;
    params_each = args[PARAMS].list->count / states;
    is_projected = params_each % 2 == 1;
}

bool succeeds(cudnnStatus_t status) {
    return status == CUDNN_STATUS_SUCCESS;
}

/* cuDNN may find only as it runs that it lacks something. */
tn_kernel_result outcome_of(const tn_kernel_call *call, cudnnStatus_t status) {
    return CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED ? TN_KERNEL_DECLINED
                                                                       : cudnn_result(call, status);
}

void *data_or_null(const tn_array *array) {
    return array && array->numel > 0 ? array->data : nullptr;
}

/* ---- Plans ---- */

/* Its products may take a different algorithm from run to run. It counts in 32 bits, and takes a projection that is as
   wide as the layer to mean that there is none. */
bool suits_cudnn(const tn_kernel_call *call, const Sizes &sizes) {
    if (!is_on(TN_SETTING_VENDOR_KERNELS) || is_on(TN_SETTING_DETERMINISTIC) ||
        std::min({sizes.rows, sizes.features, sizes.width}) == 0 || (sizes.is_projected && sizes.width >= sizes.units))
        return false;
    int64_t widest = std::max(sizes.features, sizes.directions * gate_count(sizes.cell) * sizes.units);
    return call->args[PARAMS].list->count <= INT32_MAX &&
           widest <= INT32_MAX / std::max({sizes.rows, sizes.states * sizes.batch, sizes.units});
}

bool are_aligned(std::initializer_list<const tn_array *> arrays) {
    return std::all_of(arrays.begin(), arrays.end(), [](auto *array) { return is_aligned(data_or_null(array), 16); });
}

std::vector<int> lengths_of(const tn_kernel_call *call, const Sizes &sizes) {
    const tn_array *batch_sizes = call->args[BATCH_SIZES].array;
    std::vector<int> lengths(static_cast<size_t>(sizes.batch));
    int64_t length = sizes.steps;
    for (int64_t i = 0; i < sizes.batch; i++) {
        while (batch_sizes && static_cast<const int64_t *>(batch_sizes->data)[length - 1] <= i)
            length--;
        lengths[i] = static_cast<int>(length);
    }
    return lengths;
}

/* For float32, cuDNN's default math allows TF32. */
bool describe_layers(const tn_kernel_call *call, cudnnHandle_t handle, const Sizes &sizes, const Plan &plan) {
    constexpr cudnnRNNMode_t modes[] = {CUDNN_LSTM, CUDNN_GRU, CUDNN_RNN_TANH, CUDNN_RNN_RELU}; /* by recurrent_cell */
    tn_dtype dtype = call->args[INPUT].array->dtype;
    cudnnMathType_t math = dtype == TN_FLOAT16 || dtype == TN_BFLOAT16       ? CUDNN_TENSOR_OP_MATH
                           : dtype == TN_FLOAT64 || call->args[TF32].integer ? CUDNN_DEFAULT_MATH
                                                                             : CUDNN_FMA_MATH;
    return succeeds(cudnnSetDropoutDescriptor(plan.dropout, handle, 0, nullptr, 0, 0)) &&
           succeeds(cudnnSetRNNDescriptor_v8(
               plan.layers, CUDNN_RNN_ALGO_STANDARD, modes[sizes.cell],
               sizes.has_biases ? CUDNN_RNN_DOUBLE_BIAS : CUDNN_RNN_NO_BIAS,
               sizes.directions == 2 ? CUDNN_BIDIRECTIONAL : CUDNN_UNIDIRECTIONAL, CUDNN_LINEAR_INPUT,
               cudnn_type(dtype), dtype == TN_FLOAT64 ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT, math,
               static_cast<int32_t>(sizes.features), static_cast<int32_t>(sizes.units),
               static_cast<int32_t>(sizes.width), static_cast<int32_t>(call->args[LAYERS].integer), plan.dropout,
               CUDNN_RNN_PADDED_IO_DISABLED));
}

bool describe_arrays(const tn_kernel_call *call, const Sizes &sizes, const Plan &plan) {
    cudnnDataType_t type = cudnn_type(call->args[INPUT].array->dtype);
    std::vector<int> lengths = lengths_of(call, sizes);
    int batch = static_cast<int>(sizes.batch);
    auto describe_sequences = [&](cudnnRNNDataDescriptor_t descriptor, int64_t width) {
        return succeeds(cudnnSetRNNDataDescriptor(descriptor, type, CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED, lengths[0],
                                                  batch, static_cast<int>(width), lengths.data(), nullptr));
    };
    auto describe_state = [&](cudnnTensorDescriptor_t descriptor, int64_t width) {
        int shape[] = {static_cast<int>(sizes.states), batch, static_cast<int>(width)};
        int strides[] = {batch * shape[2], shape[2], 1};
        return succeeds(cudnnSetTensorNdDescriptor(descriptor, type, 3, shape, strides));
    };
    return describe_sequences(plan.input, sizes.features) &&
           describe_sequences(plan.output, sizes.directions * sizes.width) &&
           describe_state(plan.hidden, sizes.width) && describe_state(plan.cell, sizes.units);
}

/* Calls `work(handle, plan)`, or declines. */
template <class Work>
tn_kernel_result with_plan(const tn_kernel_call *call, cudnnForwardMode_t mode, Work work) {
    Sizes sizes(call);
    if (!suits_cudnn(call, sizes) ||
        !are_aligned({call->args[INPUT].array, call->args[HX].array, call->args[CX].array}))
        return TN_KERNEL_DECLINED;
    return with_cudnn(call, [&](cudnnHandle_t handle) {
        Plan plan;
        bool found = describe_layers(call, handle, sizes, plan) && describe_arrays(call, sizes, plan) &&
                     succeeds(cudnnGetRNNWeightSpaceSize(handle, plan.layers, &plan.weight_bytes)) &&
                     succeeds(cudnnGetRNNTempSpaceSizes(handle, plan.layers, mode, plan.input, &plan.work_bytes,
                                                        &plan.reserve_bytes));
        return found ? work(handle, plan) : TN_KERNEL_DECLINED;
    });
}

/* ---- The weight space ---- */

/* Some rows of a parameter, which lie together in the weight space. A bias counts as a column. */
struct Piece {
    int64_t param, first_row, rows, columns;
    int64_t offset; /* in bytes */
};

class WeightSpace {
  public:
    /* Takes scratch memory for the weight space and the workspace, and fills the first. */
    tn_kernel_result fill(const tn_kernel_call *call, cudnnHandle_t handle, const Plan &plan);
    /* Copies a buffer with the weight space's layout to a vector that has the parameters in their own order. */
    tn_kernel_result flatten(const tn_kernel_call *call, char *space, const tn_array *flat) const;

    char *weights = nullptr, *work = nullptr;

  private:
    cudnnStatus_t locate(const tn_kernel_call *call, cudnnHandle_t handle, const Plan &plan);
    void add(const tn_kernel_call *call, int64_t param, int64_t first_row, int64_t rows, const void *address);

    std::vector<Piece> pieces_;
};

/* A parameter's gates usually follow each other, and then take one copy. */
void WeightSpace::add(const tn_kernel_call *call, int64_t param, int64_t first_row, int64_t rows, const void *address) {
    const tn_array *array = &call->args[PARAMS].list->at[param];
    Piece piece = {param, first_row, rows, array->numel / array->shape[0],
                   static_cast<const char *>(address) - weights};
    Piece *last = first_row > 0 ? &pieces_.back() : nullptr;
    if (last && last->offset + last->rows * last->columns * element_bytes(array) == piece.offset)
        last->rows += rows;
    else
        pieces_.push_back(piece);
}

/* cuDNN numbers a direction's matrices: the input's gates, the hidden state's, and the projection. Each is row-major,
   and the gates are in PyTorch's order. */
cudnnStatus_t WeightSpace::locate(const tn_kernel_call *call, cudnnHandle_t handle, const Plan &plan) {
    Sizes sizes(call);
    TensorDescriptor matrix, bias;
    int64_t gates = gate_count(sizes.cell);
    for (int64_t param = 0; param < call->args[PARAMS].list->count; param++) {
        int64_t role = param % sizes.params_each;
        bool is_projection = sizes.is_projected && role == sizes.params_each - 1, is_bias = role >= 2 && !is_projection;
        int64_t first = (is_projection ? 2 : role % 2) * gates, rows = is_projection ? sizes.width : sizes.units;
        for (int64_t gate = 0; gate < (is_projection ? 1 : gates); gate++) {
            void *addresses[2] = {};
            cudnnStatus_t status = cudnnGetRNNWeightParams(
                handle, plan.layers, static_cast<int32_t>(param / sizes.params_each), plan.weight_bytes, weights,
                static_cast<int32_t>(first + gate), matrix, &addresses[0], bias, &addresses[1]);
            if (!succeeds(status) || !addresses[is_bias])
                return succeeds(status) ? CUDNN_STATUS_NOT_SUPPORTED : status;
            add(call, param, gate * rows, rows, addresses[is_bias]);
        }
    }
    return CUDNN_STATUS_SUCCESS;
}

/* Copies a piece to contiguous memory. */
tn_kernel_result copy_piece(const tn_kernel_call *call, const Piece &piece, char *to, char *from, int64_t row_stride,
                            int64_t column_stride) {
    int64_t shape[] = {piece.rows, piece.columns}, packed[] = {piece.columns, 1},
            strides[] = {row_stride, column_stride};
    tn_array target = {to, shape, packed, piece.rows * piece.columns, 2, call->args[INPUT].array->dtype, call->device};
    tn_array source = target;
    source.data = from;
    source.strides = strides;
    return copy_array(call, &target, &source);
}

tn_kernel_result WeightSpace::fill(const tn_kernel_call *call, cudnnHandle_t handle, const Plan &plan) {
    weights = static_cast<char *>(tn_kernel_scratch(call, plan.weight_bytes));
    work = weights ? static_cast<char *>(tn_kernel_scratch(call, plan.work_bytes)) : nullptr;
    tn_kernel_result outcome = work ? outcome_of(call, locate(call, handle, plan)) : TN_KERNEL_FAILED;
    for (size_t i = 0; i < pieces_.size() && outcome == TN_KERNEL_DONE; i++) {
        const Piece &piece = pieces_[i];
        const tn_array *param = &call->args[PARAMS].list->at[piece.param];
        char *first = static_cast<char *>(param->data) + piece.first_row * param->strides[0] * element_bytes(param);
        outcome =
            copy_piece(call, piece, weights + piece.offset, first, param->strides[0], param->strides[param->ndim - 1]);
    }
    return outcome;
}

tn_kernel_result WeightSpace::flatten(const tn_kernel_call *call, char *space, const tn_array *flat) const {
    char *to = static_cast<char *>(flat->data);
    for (const Piece &piece : pieces_) {
        if (copy_piece(call, piece, to, space + piece.offset, piece.columns, 1) != TN_KERNEL_DONE)
            return TN_KERNEL_FAILED;
        to += piece.rows * piece.columns * element_bytes(flat);
    }
    return TN_KERNEL_DONE;
}

/* ---- The passes. Since cuDNN 8.9.1, the lengths need no copy on the device. ---- */

tn_kernel_result run_forward(const tn_kernel_call *call, cudnnHandle_t handle, const Plan &plan,
                             cudnnForwardMode_t mode) {
    const tn_kernel_arg *args = call->args;
    const tn_array *results = call->results;
    size_t reserve_bytes = static_cast<size_t>(results[3].numel);
    if (mode == CUDNN_FWD_MODE_TRAINING && reserve_bytes != plan.reserve_bytes)
        return TN_KERNEL_DECLINED;
    WeightSpace space;
    if (tn_kernel_result outcome = space.fill(call, handle, plan))
        return outcome;
    return outcome_of(call, cudnnRNNForward(handle, plan.layers, mode, nullptr, plan.input, args[INPUT].array->data,
                                            plan.output, results[0].data, plan.hidden, args[HX].array->data,
                                            results[1].data, plan.cell, data_or_null(args[CX].array),
                                            data_or_null(&results[2]), plan.weight_bytes, space.weights,
                                            plan.work_bytes, space.work, reserve_bytes, data_or_null(&results[3])));
}

/* cuDNN can only add to the gradients. */
tn_kernel_result run_backward_weights(const tn_kernel_call *call, cudnnHandle_t handle, const Plan &plan,
                                      const WeightSpace &space, void *reserve) {
    const tn_kernel_arg *args = call->args;
    char *grads = static_cast<char *>(tn_kernel_scratch(call, plan.weight_bytes));
    if (!grads || check(cudaMemsetAsync(grads, 0, plan.weight_bytes, stream_of(call)), call->op) != TN_OK)
        return TN_KERNEL_FAILED;
    tn_kernel_result outcome =
        outcome_of(call, cudnnRNNBackwardWeights_v8(handle, plan.layers, CUDNN_WGRAD_MODE_ADD, nullptr, plan.input,
                                                    args[INPUT].array->data, plan.hidden, args[HX].array->data,
                                                    plan.output, args[OUTPUT].array->data, plan.weight_bytes, grads,
                                                    plan.work_bytes, space.work, plan.reserve_bytes, reserve));
    return outcome == TN_KERNEL_DONE ? space.flatten(call, grads, &call->results[3]) : outcome;
}

/* cuDNN overwrites the reserve, which a retained graph would read again, so it gets a copy. */
tn_kernel_result run_backward(const tn_kernel_call *call, cudnnHandle_t handle, const Plan &plan) {
    const tn_kernel_arg *args = call->args;
    const tn_array *results = call->results;
    if (static_cast<size_t>(args[RESERVE].array->numel) != plan.reserve_bytes)
        return TN_KERNEL_DECLINED;
    WeightSpace space;
    if (tn_kernel_result outcome = space.fill(call, handle, plan))
        return outcome;
    tn_array reserve = *args[RESERVE].array;
    if (!(reserve.data = tn_kernel_scratch(call, plan.reserve_bytes)) ||
        copy_array(call, &reserve, args[RESERVE].array) != TN_KERNEL_DONE)
        return TN_KERNEL_FAILED;
    tn_kernel_result outcome = outcome_of(
        call, cudnnRNNBackwardData_v8(handle, plan.layers, nullptr, plan.output, args[OUTPUT].array->data,
                                      args[GRAD_OUTPUT].array->data, plan.input, results[0].data, plan.hidden,
                                      args[HX].array->data, data_or_null(args[GRAD_HY].array), results[1].data,
                                      plan.cell, data_or_null(args[CX].array), data_or_null(args[GRAD_CY].array),
                                      data_or_null(&results[2]), plan.weight_bytes, space.weights, plan.work_bytes,
                                      space.work, plan.reserve_bytes, reserve.data));
    if (outcome != TN_KERNEL_DONE || !args[FOR_PARAMS].integer)
        return outcome;
    return run_backward_weights(call, handle, plan, space, reserve.data);
}

} // namespace

tn_kernel_result cudnn_rnn_reserve(const tn_kernel_call *call) {
    return with_plan(call, CUDNN_FWD_MODE_TRAINING, [&](cudnnHandle_t, const Plan &plan) {
        *static_cast<int64_t *>(call->args[RESERVE_BYTES].array->data) = static_cast<int64_t>(plan.reserve_bytes);
        return TN_KERNEL_DONE;
    });
}

tn_kernel_result cudnn_rnn(const tn_kernel_call *call) {
    const tn_array *results = call->results;
    cudnnForwardMode_t mode = results[3].numel > 0 ? CUDNN_FWD_MODE_TRAINING : CUDNN_FWD_MODE_INFERENCE;
    if (!are_aligned({results, results + 1, results + 2, results + 3}))
        return TN_KERNEL_DECLINED;
    return with_plan(call, mode,
                     [&](cudnnHandle_t handle, const Plan &plan) { return run_forward(call, handle, plan, mode); });
}

tn_kernel_result cudnn_rnn_backward(const tn_kernel_call *call) {
    const tn_kernel_arg *args = call->args;
    const tn_array *results = call->results;
    if (args[RESERVE].array->numel == 0 ||
        !are_aligned({args[OUTPUT].array, args[GRAD_OUTPUT].array, args[GRAD_HY].array, args[GRAD_CY].array, results,
                      results + 1, results + 2}))
        return TN_KERNEL_DECLINED;
    return with_plan(call, CUDNN_FWD_MODE_TRAINING,
                     [&](cudnnHandle_t handle, const Plan &plan) { return run_backward(call, handle, plan); });
}

} // namespace tensor_cuda
