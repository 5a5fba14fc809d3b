/* Plans a pointwise op: the packed kernel where the operands' dtypes and layouts allow, and otherwise the strided. */
#include "cuda/families.h"
#include "cuda/pointwise.h"

namespace tensor_cuda {
namespace {

/* An op's arrays as a loop over those on the device, of which the result is number 0. */
struct Plan {
    const tn_array *result;
    const tn_array *const *operands;
    int arity;
    int slots[max_arity]; /* each operand's number in the loop, or 0 for a number from the host */
    tn_loop loop;
};

Number number_of(const tn_array *array, tn_dtype dtype) {
    Number number = {};
    if (dtype <= TN_INT64)
        number.integer = tn_array_int(array);
    else if (dtype <= TN_FLOAT32)
        number.single = static_cast<float>(tn_array_float(array));
    else if (dtype == TN_FLOAT64)
        number.real = tn_array_float(array);
    else
        number.complex = tn_array_complex(array);
    return number;
}

/* An operand that lies without gaps along a run of neighbouring loops, and is broadcast along the rest. `inner`
   counts the iterations inside that run, and `count` those of the run. */
struct Run {
    int64_t inner, count;
};

bool find_run(const tn_loop &loop, int slot, int64_t bytes, Run *run) {
    *run = {1, 1};
    int64_t inside = 1;
    for (int d = 0; d < loop.ndim; inside *= loop.shape[d++]) {
        if (loop.strides[d][slot] == 0)
            continue;
        if (run->count == 1)
            run->inner = inside;
        if (loop.strides[d][slot] != run->count * bytes || inside != run->inner * run->count)
            return false;
        run->count *= loop.shape[d];
    }
    return true;
}

bool is_dense(const tn_loop &loop, int slot, int64_t bytes, int64_t width) {
    Run run;
    return find_run(loop, slot, bytes, &run) && run.count == loop.numel &&
           is_aligned(loop.data[slot], static_cast<size_t>(bytes * width));
}

bool describe_operand(const tn_loop &loop, int slot, const tn_array *array, tn_dtype dtype, int64_t width,
                      PackedOperand *operand) {
    int64_t bytes = element_bytes(array);
    operand->data = array->data;
    if (is_dense(loop, slot, bytes, width)) {
        operand->source = array->dtype == dtype ? Source::dense : Source::mask;
        return array->dtype == dtype || array->dtype == TN_BOOL;
    }
    Run run;
    if (array->dtype != dtype || !find_run(loop, slot, bytes, &run))
        return false;
    if (run.count == 1 || run.inner % width == 0) {
        operand->source = Source::repeated;
        operand->inner = divider(run.inner / width);
        operand->count = divider(run.count);
        return true;
    }
    operand->source = Source::cycled;
    operand->inner = divider(1);
    operand->count = divider(run.count / width);
    return run.inner == 1 && run.count % width == 0 && is_aligned(array->data, pack_bytes);
}

template <class T>
tn_kernel_result run_packed(const tn_kernel_call *call, Formula formula, tn_dtype dtype, const Plan &plan) {
    constexpr int64_t width = pack_width<T>;
    PackedLoop packed = {};
    packed.result = plan.result->data;
    packed.result_is_mask = plan.result->dtype == TN_BOOL;
    packed.formula = formula;
    if (plan.loop.numel / width >= INT32_MAX || (plan.result->dtype != dtype && !packed.result_is_mask) ||
        !is_dense(plan.loop, 0, element_bytes(plan.result), width))
        return TN_KERNEL_DECLINED;
    packed.packs = static_cast<uint32_t>(plan.loop.numel / width);
    packed.tail = static_cast<int>(plan.loop.numel % width);
    for (int k = 0; k < plan.arity; k++) {
        if (plan.slots[k] == 0)
            packed.operands[k].number = number_of(plan.operands[k], dtype);
        else if (!describe_operand(plan.loop, plan.slots[k], plan.operands[k], dtype, width, &packed.operands[k]))
            return TN_KERNEL_DECLINED;
    }
    PackedKernel kernel = packed_kernel<T>(formula, packed.result_is_mask);
    int64_t blocks = std::max<int64_t>(divide_up(packed.packs, packs_per_thread<T> * block_threads), 1);
    return kernel ? launch(call, kernel, blocks, block_threads, packed) : TN_KERNEL_DECLINED;
}

tn_kernel_result run_strided(const tn_kernel_call *call, Formula formula, tn_dtype dtype, const Plan &plan) {
    StridedLoop strided = {};
    strided.numel = plan.loop.numel;
    strided.formula = formula;
    strided.arrays[0] = elements_of(plan.result);
    for (int k = 0; k < plan.arity; k++) {
        if (plan.slots[k] == 0)
            strided.numbers[k] = number_of(plan.operands[k], dtype);
        else
            strided.arrays[k + 1] = elements_of(plan.operands[k]);
    }
    for (int d = 0; d < plan.loop.ndim; d++) {
        Offsets<1 + max_arity> strides = {{plan.loop.strides[d][0] / element_bytes(plan.result)}};
        for (int k = 0; k < plan.arity; k++)
            if (plan.slots[k] != 0)
                strides.at[k + 1] = plan.loop.strides[d][plan.slots[k]] / element_bytes(plan.operands[k]);
        strided.indexer.append(plan.loop.shape[d], strides);
    }
    StridedKernel kernel = with_compute(dtype, [&](auto zero) { return strided_kernel<decltype(zero)>(formula); });
    if (!kernel)
        return TN_KERNEL_DECLINED;
    return launch(call, kernel, divide_up(strided.numel, block_threads), block_threads, strided);
}

tn_kernel_result run_op(const tn_kernel_call *call, Formula formula, int arity) {
    const tn_array *operands[max_arity];
    for (int k = 0; k < arity; k++)
        operands[k] = call->args[k].array;
    return run_pointwise(call, formula, call->dtype, &call->results[0], operands, arity);
}

} // namespace

tn_kernel_result run_pointwise(const tn_kernel_call *call, Formula formula, tn_dtype dtype, const tn_array *result,
                               const tn_array *const *operands, int arity) {
    Plan plan;
    plan.result = result;
    plan.operands = operands;
    plan.arity = arity;
    const tn_array *on_device[1 + max_arity] = {result};
    int count = 1;
    for (int k = 0; k < arity; k++) {
        plan.slots[k] = operands[k]->device.type == TN_DEVICE_CPU ? 0 : count;
        if (plan.slots[k] != 0)
            on_device[count++] = operands[k];
    }
    tn_loop_plan(&plan.loop, on_device, count);

    auto packed = [&](auto zero) { return run_packed<decltype(zero)>(call, formula, dtype, plan); };
    tn_kernel_result outcome = dtype == TN_INT64                   ? packed(int64_t{})
                               : tn_dtype_is_floating_point(dtype) ? with_real(dtype, packed)
                                                                   : TN_KERNEL_DECLINED;
    return outcome == TN_KERNEL_DECLINED ? run_strided(call, formula, dtype, plan) : outcome;
}

tn_kernel_result add_to_array(const tn_kernel_call *call, const tn_array *to, const tn_array *addend) {
    int64_t one = 1;
    tn_array alpha = {&one, nullptr, nullptr, 1, 0, TN_INT64, tn_cpu()};
    const tn_array *operands[] = {to, addend, &alpha};
    return run_pointwise(call, Formula::add, to->dtype, to, operands, 3);
}

tn_status register_pointwise() {
#define POINTWISE(op, name, arity, types, tier)                                                                        \
    {op, [](const tn_kernel_call *call) { return run_op(call, Formula::name, arity); }},
    return register_kernels({
#include "math/pointwise_list.h"
    });
}

} // namespace tensor_cuda
