/* A stand-in for cuDNN's graph API, for graphs of one convolution and for those of fusion.h.

   The heuristic lists the engines that a caller must be able to pass over before the one that always serves. */
#include <emulator/fusion.h>

#include <algorithm>

using namespace emulator;

namespace {

struct AttributeRule {
    cudnnBackendAttributeName_t name;
    cudnnBackendDescriptorType_t kind;
    cudnnBackendAttributeType_t type; /* FLOAT admits DOUBLE too */
    bool optional = false;
};

#define RULE(kind, name, type)                                                                                         \
    { CUDNN_ATTR_##kind##_##name, CUDNN_BACKEND_##kind##_DESCRIPTOR, CUDNN_TYPE_##type }
#define OPTIONAL_RULE(kind, name, type)                                                                                \
    { CUDNN_ATTR_##kind##_##name, CUDNN_BACKEND_##kind##_DESCRIPTOR, CUDNN_TYPE_##type, true }
#define OPERATION_RULE(kind, prefix, name, type)                                                                       \
    {                                                                                                                  \
        CUDNN_ATTR_OPERATION_CONVOLUTION_##prefix##_##name, CUDNN_BACKEND_OPERATION_CONVOLUTION_##kind##_DESCRIPTOR,   \
            CUDNN_TYPE_##type                                                                                          \
    }
#define OPERATION_RULES(kind, prefix, x, w, y)                                                                         \
    OPERATION_RULE(kind, prefix, x, BACKEND_DESCRIPTOR), OPERATION_RULE(kind, prefix, w, BACKEND_DESCRIPTOR),          \
        OPERATION_RULE(kind, prefix, y, BACKEND_DESCRIPTOR),                                                           \
        OPERATION_RULE(kind, prefix, CONV_DESC, BACKEND_DESCRIPTOR), OPERATION_RULE(kind, prefix, ALPHA, FLOAT),       \
        OPERATION_RULE(kind, prefix, BETA, FLOAT)

/* What may be set. All of a kind's attributes are needed to finalise it, but for the optional ones. */
constexpr AttributeRule RULES[] = {
    RULE(TENSOR, DATA_TYPE, DATA_TYPE),
    RULE(TENSOR, DIMENSIONS, INT64),
    RULE(TENSOR, STRIDES, INT64),
    RULE(TENSOR, UNIQUE_ID, INT64),
    RULE(TENSOR, BYTE_ALIGNMENT, INT64),
    OPTIONAL_RULE(TENSOR, IS_VIRTUAL, BOOLEAN),
    OPTIONAL_RULE(TENSOR, IS_BY_VALUE, BOOLEAN),
    RULE(CONVOLUTION, COMP_TYPE, DATA_TYPE),
    RULE(CONVOLUTION, CONV_MODE, CONVOLUTION_MODE),
    RULE(CONVOLUTION, SPATIAL_DIMS, INT64),
    RULE(CONVOLUTION, DILATIONS, INT64),
    RULE(CONVOLUTION, FILTER_STRIDES, INT64),
    RULE(CONVOLUTION, PRE_PADDINGS, INT64),
    RULE(CONVOLUTION, POST_PADDINGS, INT64),
    OPERATION_RULES(FORWARD, FORWARD, X, W, Y),
    OPERATION_RULES(BACKWARD_DATA, BWD_DATA, DX, W, DY),
    OPERATION_RULES(BACKWARD_FILTER, BWD_FILTER, X, DW, DY),
    RULE(MATMUL, COMP_TYPE, DATA_TYPE),
    RULE(OPERATION_MATMUL, DESC, BACKEND_DESCRIPTOR),
    RULE(OPERATION_MATMUL, ADESC, BACKEND_DESCRIPTOR),
    RULE(OPERATION_MATMUL, BDESC, BACKEND_DESCRIPTOR),
    RULE(OPERATION_MATMUL, CDESC, BACKEND_DESCRIPTOR),
    RULE(POINTWISE, MODE, POINTWISE_MODE),
    RULE(POINTWISE, MATH_PREC, DATA_TYPE),
    OPTIONAL_RULE(POINTWISE, AXIS, INT64),
    RULE(OPERATION_POINTWISE, PW_DESCRIPTOR, BACKEND_DESCRIPTOR),
    RULE(OPERATION_POINTWISE, XDESC, BACKEND_DESCRIPTOR),
    OPTIONAL_RULE(OPERATION_POINTWISE, BDESC, BACKEND_DESCRIPTOR),
    OPTIONAL_RULE(OPERATION_POINTWISE, TDESC, BACKEND_DESCRIPTOR),
    RULE(OPERATION_POINTWISE, YDESC, BACKEND_DESCRIPTOR),
    RULE(REDUCTION, OPERATOR, REDUCTION_OPERATOR_TYPE),
    RULE(REDUCTION, COMP_TYPE, DATA_TYPE),
    RULE(OPERATION_REDUCTION, DESC, BACKEND_DESCRIPTOR),
    RULE(OPERATION_REDUCTION, XDESC, BACKEND_DESCRIPTOR),
    RULE(OPERATION_REDUCTION, YDESC, BACKEND_DESCRIPTOR),
    RULE(OPERATION_RESHAPE, XDESC, BACKEND_DESCRIPTOR),
    RULE(OPERATION_RESHAPE, YDESC, BACKEND_DESCRIPTOR),
    RULE(OPERATIONGRAPH, HANDLE, HANDLE),
    RULE(OPERATIONGRAPH, OPS, BACKEND_DESCRIPTOR),
    RULE(ENGINEHEUR, OPERATION_GRAPH, BACKEND_DESCRIPTOR),
    RULE(ENGINEHEUR, MODE, HEUR_MODE),
    RULE(EXECUTION_PLAN, HANDLE, HANDLE),
    RULE(EXECUTION_PLAN, ENGINE_CONFIG, BACKEND_DESCRIPTOR),
    RULE(VARIANT_PACK, UNIQUE_IDS, INT64),
    RULE(VARIANT_PACK, DATA_POINTERS, VOID_PTR),
    OPTIONAL_RULE(VARIANT_PACK, WORKSPACE, VOID_PTR),
};

enum Engine : int64_t { UNBUILDABLE, TENSOR_CORES, ATOMIC_ADDS, PLAIN };
constexpr int64_t WORKSPACE_BYTES[] = {0, 8192, 1024, 0};
constexpr uint64_t WORKSPACE_ALIGNMENT = 16;

size_t value_bytes(cudnnBackendAttributeType_t type) {
    bool is_wide = type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_DOUBLE || type == CUDNN_TYPE_HANDLE ||
                   type == CUDNN_TYPE_VOID_PTR || type == CUDNN_TYPE_BACKEND_DESCRIPTOR;
    return is_wide ? 8 : type == CUDNN_TYPE_BOOLEAN ? sizeof(bool) : 4;
}

Attribute make_attribute(cudnnBackendAttributeType_t type, int64_t value_count, const void *values) {
    const char *bytes = static_cast<const char *>(values);
    return {type, value_count, {bytes, bytes + value_count * value_bytes(type)}, {}};
}

Attribute holding(std::vector<Descriptor> descriptors) {
    return {CUDNN_TYPE_BACKEND_DESCRIPTOR, int64_t(descriptors.size()), {}, std::move(descriptors)};
}

Descriptor &open(cudnnBackendDescriptor_t handle, bool finalized, const char *caller) {
    REQUIRE(handle, "%s: a descriptor is null", caller);
    Descriptor &descriptor = *static_cast<Descriptor *>(handle);
    REQUIRE(descriptor.finalized == finalized, "%s: a descriptor of kind %d is %s finalised", caller, descriptor.kind,
            finalized ? "not yet" : "already");
    return descriptor;
}

Convolution convolution_of(const Descriptor &graph) {
    return Convolution(graph.attribute(CUDNN_ATTR_OPERATIONGRAPH_OPS).descriptors[0]);
}

Descriptor configuration_of(const Descriptor &graph, Engine engine) {
    std::vector<cudnnBackendNumericalNote_t> notes;
    if (engine == TENSOR_CORES)
        notes = {CUDNN_NUMERICAL_NOTE_TENSOR_CORE};
    if (engine == ATOMIC_ADDS)
        notes = {CUDNN_NUMERICAL_NOTE_WINOGRAD, CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC};
    Descriptor described{CUDNN_BACKEND_ENGINE_DESCRIPTOR, true};
    described.attributes = {
        {CUDNN_ATTR_ENGINE_OPERATION_GRAPH, holding({graph})},
        {CUDNN_ATTR_ENGINE_GLOBAL_INDEX, make_attribute(CUDNN_TYPE_INT64, 1, &engine)},
        {CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, make_attribute(CUDNN_TYPE_NUMERICAL_NOTE, notes.size(), notes.data())}};
    return {CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, true, {{CUDNN_ATTR_ENGINECFG_ENGINE, holding({described})}}};
}

void list_engines(Descriptor &heuristic) {
    const Descriptor &graph =
        heuristic.child(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    bool fallback = heuristic.value<cudnnBackendHeurMode_t>(CUDNN_ATTR_ENGINEHEUR_MODE) == CUDNN_HEUR_MODE_FALLBACK;
    std::vector<Descriptor> results;
    auto offer = [&](Engine engine, bool serves) {
        if (serves)
            results.push_back(configuration_of(graph, engine));
    };
    offer(UNBUILDABLE, !fallback);
    if (is_fusion(graph)) {
        offer(TENSOR_CORES, !fallback);
    } else {
        Convolution convolution = convolution_of(graph);
        bool is_double = convolution.tensors[Convolution::X].dtype == TN_FLOAT64;
        offer(ATOMIC_ADDS, !fallback && convolution.result == Convolution::W);
        offer(TENSOR_CORES, !fallback && !is_double);
        offer(PLAIN, fallback || !is_double);
    }
    heuristic.attributes[CUDNN_ATTR_ENGINEHEUR_RESULTS] = holding(std::move(results));
}

const Descriptor &engine_of(const Descriptor &plan) {
    return plan.child(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR)
        .child(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR);
}

cudnnStatus_t build_plan(Descriptor &plan) {
    check_handle(plan.value<cudnnHandle_t>(CUDNN_ATTR_EXECUTION_PLAN_HANDLE));
    Engine engine = engine_of(plan).value<Engine>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX);
    if (engine == UNBUILDABLE)
        return CUDNN_STATUS_NOT_SUPPORTED;
    plan.attributes[CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE] =
        make_attribute(CUDNN_TYPE_INT64, 1, &WORKSPACE_BYTES[engine]);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t finalize(Descriptor &descriptor) {
    switch (descriptor.kind) {
    case CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR:
        check_handle(descriptor.value<cudnnHandle_t>(CUDNN_ATTR_OPERATIONGRAPH_HANDLE));
        if (is_fusion(descriptor))
            check_fusion(descriptor);
        else
            convolution_of(descriptor);
        ask_real_cudnn(descriptor);
        return CUDNN_STATUS_SUCCESS;
    case CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR:
        list_engines(descriptor);
        return CUDNN_STATUS_SUCCESS;
    case CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR:
        return build_plan(descriptor);
    case CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR:
        REQUIRE(descriptor.attribute(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS).count ==
                    descriptor.attribute(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS).count,
                "cuDNN: a variant pack needs as many pointers as ids");
        return CUDNN_STATUS_SUCCESS;
    default: /* the parts of a graph are checked with it */
        REQUIRE(!descriptor.attributes.empty(), "cuDNN: finalising a descriptor of kind %d is not modelled",
                descriptor.kind);
        return CUDNN_STATUS_SUCCESS;
    }
}

std::function<void()> prepare_convolution(const Convolution &convolution, Engine engine, const Descriptor &pack,
                                          Work &work, int device) {
    bool tf32 = engine == TENSOR_CORES && convolution.tensors[Convolution::X].dtype == TN_FLOAT32;
    Convolution::Data data;
    for (int i = 0; i < Convolution::TENSORS; i++) {
        const Tensor &tensor = convolution.tensors[i];
        data[i] = {pointer_in(pack, tensor.id, tensor.alignment), tensor.dtype, tf32};
        work.claim(data[i].data, data[i].bytes(tensor.extent()), device, "a tensor");
    }
    return [=] { convolution.compute(data); };
}

Work prepare(const Descriptor &graph, Engine engine, const Descriptor &pack, int device) {
    Work work{"cudnnBackendExecute", nullptr};
    std::function<void()> compute = is_fusion(graph)
                                        ? prepare_fusion(graph, pack, work, device)
                                        : prepare_convolution(convolution_of(graph), engine, pack, work, device);
    char *workspace = nullptr;
    if (WORKSPACE_BYTES[engine]) {
        workspace = pack.value<char *>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE);
        REQUIRE(is_aligned(workspace, WORKSPACE_ALIGNMENT), "cuDNN: the workspace is not aligned");
        work.claim(workspace, WORKSPACE_BYTES[engine], device, "the workspace");
    }
    work.run = [=] {
        std::fill_n(workspace, WORKSPACE_BYTES[engine], '\xff');
        compute();
    };
    if (engine == ATOMIC_ADDS)
        count(EMULATOR_UNREPEATABLE_RUNS);
    return work;
}

} // namespace

void *emulator::pointer_in(const Descriptor &pack, int64_t id, int64_t alignment) {
    for (int64_t i = 0; i < pack.attribute(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS).count; i++) {
        if (pack.value<int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, i) != id)
            continue;
        void *pointer = pack.value<void *>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, i);
        REQUIRE(is_aligned(pointer, alignment), "cuDNN: tensor %ld lacks the alignment of %ld in its descriptor", id,
                alignment);
        return pointer;
    }
    fault("cuDNN: the variant pack has no pointer for tensor %ld", id);
}

const Attribute &Descriptor::attribute(cudnnBackendAttributeName_t name) const {
    auto found = attributes.find(name);
    REQUIRE(found != attributes.end(), "cuDNN: a descriptor of kind %d lacks attribute %d", kind, name);
    return found->second;
}

const Descriptor &Descriptor::child(cudnnBackendAttributeName_t name, cudnnBackendDescriptorType_t expected) const {
    const Descriptor &found = attribute(name).descriptors.at(0);
    REQUIRE(found.kind == expected, "cuDNN: attribute %d needs a descriptor of kind %d", name, expected);
    return found;
}

size_t cudnnGetVersion() {
    return CUDNN_VERSION;
}

cudnnStatus_t cudnnCreate(cudnnHandle_t *handle) {
    Lock lock;
    if (check_unsafe_call())
        return CUDNN_STATUS_NOT_INITIALIZED;
    *handle = new cudnnContext{current_device(), nullptr};
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
    Lock lock;
    check_handle(handle);
    REQUIRE(device_of(stream, __func__) == handle->device, "%s: the stream is another device's", __func__);
    handle->stream = stream;
    return CUDNN_STATUS_SUCCESS;
}

const char *cudnnGetErrorString(cudnnStatus_t status) {
    return status == CUDNN_STATUS_SUCCESS ? "success" : "the emulated cuDNN could not queue its work";
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t kind, cudnnBackendDescriptor_t *descriptor) {
    *descriptor = new Descriptor{kind};
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
    delete static_cast<Descriptor *>(descriptor);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t handle, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t value_count, const void *values) {
    Descriptor &descriptor = open(handle, false, __func__);
    auto rule =
        std::find_if(std::begin(RULES), std::end(RULES), [&](const AttributeRule &r) { return r.name == name; });
    REQUIRE(rule != std::end(RULES), "%s: attribute %d is not modelled", __func__, name);
    REQUIRE(rule->kind == descriptor.kind, "%s: attribute %d is not for kind %d", __func__, name, descriptor.kind);
    REQUIRE(rule->type == (type == CUDNN_TYPE_DOUBLE ? CUDNN_TYPE_FLOAT : type) && value_count > 0 && values,
            "%s: attribute %d needs values of type %d", __func__, name, rule->type);
    Attribute &attribute = descriptor.attributes[name] = make_attribute(type, value_count, values);
    for (int64_t i = 0; type == CUDNN_TYPE_BACKEND_DESCRIPTOR && i < value_count; i++)
        attribute.descriptors.push_back(open(descriptor.value<void *>(name, i), true, __func__));
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t handle) {
    Lock lock;
    Descriptor &descriptor = open(handle, false, __func__);
    for (const AttributeRule &rule : RULES)
        if (rule.kind == descriptor.kind && !rule.optional)
            descriptor.attribute(rule.name);
    cudnnStatus_t status = finalize(descriptor);
    descriptor.finalized = status == CUDNN_STATUS_SUCCESS;
    return status;
}

/* Descriptors are written into ones that the caller has created. Asking for no values gives their number. */
INTERPOSABLE cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t const handle,
                                                    cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                                                    int64_t capacity, int64_t *value_count, void *values) {
    const Attribute &attribute = open(handle, true, __func__).attribute(name);
    REQUIRE(type == attribute.type, "%s: attribute %d has type %d", __func__, name, attribute.type);
    int64_t written = std::min(capacity, attribute.count);
    if (value_count)
        *value_count = capacity ? written : attribute.count;
    if (type != CUDNN_TYPE_BACKEND_DESCRIPTOR) {
        std::copy_n(attribute.bytes.begin(), written * value_bytes(type), static_cast<char *>(values));
        return CUDNN_STATUS_SUCCESS;
    }
    for (int64_t i = 0; i < written; i++) {
        Descriptor &target = open(static_cast<cudnnBackendDescriptor_t *>(values)[i], false, __func__);
        REQUIRE(target.kind == attribute.descriptors[i].kind, "%s: a target is of the wrong kind", __func__);
        target = attribute.descriptors[i];
    }
    return CUDNN_STATUS_SUCCESS;
}

INTERPOSABLE cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan_handle,
                                               cudnnBackendDescriptor_t pack_handle) {
    Lock lock;
    check_handle(handle);
    const Descriptor &plan = open(plan_handle, true, __func__), &engine = engine_of(plan);
    check_handle(plan.value<cudnnHandle_t>(CUDNN_ATTR_EXECUTION_PLAN_HANDLE));
    const Descriptor &graph = engine.child(CUDNN_ATTR_ENGINE_OPERATION_GRAPH, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    Work work = prepare(graph, engine.value<Engine>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX), open(pack_handle, true, __func__),
                        device_of(handle->stream, __func__));
    return enqueue(handle->stream, std::move(work)) ? CUDNN_STATUS_EXECUTION_FAILED : CUDNN_STATUS_SUCCESS;
}
