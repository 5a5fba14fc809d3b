/* A chain of pointwise formulas as one kernel, which NVRTC compiles on first use. Its source depends on the links and
   the dtypes alone, so one compilation serves every shape and number. A thread keeps its values in registers.

   Without NVRTC the links are launched one by one, through scratch memory. */
#include "cuda/chain_loop.h"
#include "cuda/pointwise.h"
#include "cuda/runtime_compiler.h"
#include "math/chain.h"

#include <map>
#include <mutex>

namespace tensor_cuda {
namespace {

static_assert(std::extent_v<decltype(ChainLoop::data)> == CHAIN_MOST_ARRAYS &&
              std::extent_v<decltype(ChainLoop::numbers)> == CHAIN_MOST_NUMBERS &&
              std::extent_v<decltype(ChainLoop::shape)> == TN_MAX_DIMS);
static_assert(static_cast<int>(Formula::identity) == CHAIN_COPY && static_cast<int>(Formula::add) == CHAIN_FORMULA_add);

struct Chain {
    const tn_array *arrays[CHAIN_MOST_ARRAYS]; /* the results, then the operands */
    int result_count, array_count;
    const chain_link *links;
    int link_count;
    const double *numbers;
    int number_count;
};

Chain chain_of(const tn_kernel_call *call) {
    const tn_array_list *results = call->args[CHAIN_RESULTS].list, *operands = call->args[CHAIN_OPERANDS].list;
    const tn_array *links = call->args[CHAIN_LINKS].array, *numbers = call->args[CHAIN_NUMBERS].array;
    Chain chain = {{},
                   static_cast<int>(results->count),
                   static_cast<int>(results->count + operands->count),
                   data_of<chain_link>(links),
                   static_cast<int>(links->shape[0]),
                   data_of<double>(numbers),
                   static_cast<int>(numbers->numel)};
    for (int k = 0; k < chain.array_count; k++)
        chain.arrays[k] = k < chain.result_count ? &results->at[k] : &operands->at[k - chain.result_count];
    return chain;
}

/* ---- The source ---- */

std::string type_name(int dtype) {
    static const char *const names[] = {"",          "bool",    "unsigned char", "signed char", "short", "int",
                                        "long long", "Float16", "BFloat16",      "float",       "double"};
    return names[dtype];
}

std::string value_name(int value) {
    if (value >= CHAIN_FIRST_NUMBER && value < CHAIN_FIRST_LINK)
        return "static_cast<SCALAR>(loop.numbers[" + std::to_string(value - CHAIN_FIRST_NUMBER) + "])";
    return "values[" + std::to_string(value) + "][i]";
}

std::string link_source(const chain_link &link, int index) {
    const chain_formula_facts *formula = chain_formula(link.formula);
    std::string text = link.formula == CHAIN_COPY ? "(" : std::string("formula_") + formula->name + "(";
    for (int k = 0; k < formula->inputs; k++)
        text += value_name(link.inputs[k]) + (k + 1 < formula->inputs ? ", " : ")");
    return "        " + value_name(CHAIN_FIRST_LINK + index) + " = rounded<" + type_name(link.dtype) + ">(" + text +
           ");\n";
}

std::string access_source(const char *function, const Chain &chain, int array, int value) {
    return std::string("    ") + function + "<" + type_name(chain.arrays[array]->dtype) + ", WIDTH>(loop, offsets, " +
           std::to_string(array) + ", values[" + std::to_string(value) + "]);\n";
}

/* Every load comes before every store, so a result can be an operand. */
std::string source_of(const Chain &chain, tn_dtype dtype) {
    std::string text = "#define SCALAR " + type_name(dtype) + "\n#define ARRAYS " + std::to_string(chain.array_count) +
                       "\n#include \"cuda/chain_source.inc\"\n"
                       "template <int WIDTH>\n"
                       "DEVICE void run_links(const ChainLoop &loop, const long long *offsets) {\n"
                       "    SCALAR values[" +
                       std::to_string(CHAIN_VALUES) + "][WIDTH];\n";
    for (int k = chain.result_count; k < chain.array_count; k++)
        text += access_source("load", chain, k, k - chain.result_count);
    text += "#pragma unroll\n    for (int i = 0; i < WIDTH; i++) {\n";
    for (int i = 0; i < chain.link_count; i++)
        text += link_source(chain.links[i], i);
    text += "    }\n";
    for (int i = 0; i < chain.link_count; i++)
        if (chain.links[i].result != CHAIN_NOT_STORED)
            text += access_source("store", chain, chain.links[i].result, CHAIN_FIRST_LINK + i);
    return text + "}\n";
}

/* ---- Compiled chains ---- */

using ChainKernel = void (*)(ChainLoop);

/* Both are NULL if the chain could not be compiled. */
struct Compiled {
    ChainKernel of_elements, of_packs;
};

/* They are kept for the life of the process, since graphs hold them. */
Compiled compiled(const tn_kernel_call *call, const Chain &chain) {
    static std::mutex lock;
    static auto *const known = new std::map<std::string, Compiled>;
    std::string key = {static_cast<char>(call->device.index), static_cast<char>(call->dtype),
                       static_cast<char>(chain.array_count)};
    for (int k = 0; k < chain.array_count; k++)
        key += static_cast<char>(chain.arrays[k]->dtype);
    key.append(reinterpret_cast<const char *>(chain.links), static_cast<size_t>(chain.link_count) * sizeof(chain_link));
    std::lock_guard<std::mutex> guard(lock);
    auto found = known->find(key);
    if (found != known->end())
        return found->second;
    void *module = compile_module(call->device.index, source_of(chain, call->dtype));
    Compiled kernels = {reinterpret_cast<ChainKernel>(find_kernel(module, "chain_of_elements")),
                        reinterpret_cast<ChainKernel>(find_kernel(module, "chain_of_packs"))};
    return (*known)[key] = kernels.of_elements && kernels.of_packs ? kernels : Compiled{};
}

/* Whether each array is broadcast along the innermost loop, or lies along it in whole, aligned packs. */
bool suits_packs(const Chain &chain, const tn_loop &loop) {
    bool suits = loop.shape[0] % chain_pack_width == 0;
    for (int k = 0; suits && k < chain.array_count; k++) {
        int64_t bytes = element_bytes(chain.arrays[k]),
                alignment = std::min<int64_t>(chain_pack_width * bytes, pack_bytes);
        if (loop.strides[0][k] == 0)
            continue;
        suits = loop.strides[0][k] == bytes && is_aligned(loop.data[k], static_cast<size_t>(alignment));
        for (int d = 1; d < loop.ndim; d++)
            suits = suits && loop.strides[d][k] % alignment == 0;
    }
    return suits;
}

tn_kernel_result launch_compiled(const tn_kernel_call *call, const Chain &chain, Compiled kernels) {
    tn_loop loop;
    tn_loop_plan(&loop, chain.arrays, chain.array_count);
    int width = suits_packs(chain, loop) ? chain_pack_width : 1;
    ChainLoop parameter = {};
    parameter.threads = loop.numel / width;
    parameter.ndim = loop.ndim;
    std::copy_n(loop.data, chain.array_count, parameter.data);
    std::copy_n(chain.numbers, chain.number_count, parameter.numbers);
    for (int d = 0; d < loop.ndim; d++) {
        parameter.shape[d] = loop.shape[d] / (d == 0 ? width : 1);
        for (int k = 0; k < chain.array_count; k++)
            parameter.strides[d][k] = loop.strides[d][k] / element_bytes(chain.arrays[k]);
    }
    return launch(call, width > 1 ? kernels.of_packs : kernels.of_elements, divide_up(parameter.threads, block_threads),
                  block_threads, parameter);
}

/* ---- The plain way ---- */

tn_kernel_result launch_each_link(const tn_kernel_call *call, const Chain &chain) {
    tn_array values[CHAIN_VALUES] = {};
    for (int k = chain.result_count; k < chain.array_count; k++)
        values[k - chain.result_count] = *chain.arrays[k];
    for (int k = 0; k < chain.number_count; k++)
        values[CHAIN_FIRST_NUMBER + k] = {
            const_cast<double *>(&chain.numbers[k]), nullptr, nullptr, 1, 0, TN_FLOAT64, tn_cpu()};
    tn_array dense = *chain.arrays[0];
    int64_t strides[TN_MAX_DIMS];
    for (int64_t d = dense.ndim - 1, step = 1; d >= 0; step *= dense.shape[d--])
        strides[d] = step;
    dense.strides = strides;
    tn_kernel_result outcome = TN_KERNEL_DONE;
    for (int i = 0; i < chain.link_count && outcome == TN_KERNEL_DONE; i++) {
        const chain_link &link = chain.links[i];
        tn_array &value = values[CHAIN_FIRST_LINK + i] =
            link.result == CHAIN_NOT_STORED ? dense : *chain.arrays[link.result];
        value.dtype = static_cast<tn_dtype>(link.dtype);
        if (link.result == CHAIN_NOT_STORED)
            value.data = scratch<char>(call, value.numel * element_bytes(&value));
        const tn_array *inputs[max_arity];
        int arity = chain_formula(link.formula)->inputs;
        for (int k = 0; k < arity; k++)
            inputs[k] = &values[link.inputs[k]];
        outcome = value.data
                      ? run_pointwise(call, static_cast<Formula>(link.formula), call->dtype, &value, inputs, arity)
                      : TN_KERNEL_FAILED;
    }
    return outcome;
}

tn_kernel_result pointwise_chain(const tn_kernel_call *call) {
    Chain chain = chain_of(call);
    if (call->args[CHAIN_PREPARE].integer)
        return compiled(call, chain).of_packs ? TN_KERNEL_DONE : TN_KERNEL_DECLINED;
    if (chain.arrays[0]->numel == 0)
        return TN_KERNEL_DONE;
    Compiled kernels = compiled(call, chain);
    return kernels.of_packs ? launch_compiled(call, chain, kernels) : launch_each_link(call, chain);
}

} // namespace

tn_status register_chain() {
    return register_kernels({{"_pointwise_chain_", pointwise_chain}});
}

} // namespace tensor_cuda
