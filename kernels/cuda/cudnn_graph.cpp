/* Chooses, caches and runs cuDNN's plans. */
#include "cuda/cudnn_graph.h"

#include <cmath>
#include <map>
#include <mutex>
#include <numeric>
#include <optional>
#include <tuple>

namespace tensor_cuda {

/* ---- Descriptors ---- */

struct Descriptor::State {
    cudnnBackendDescriptor_t descriptor = nullptr;
    cudnnStatus_t status = CUDNN_STATUS_SUCCESS;
    std::vector<Descriptor> kept;

    ~State() {
        if (descriptor)
            cudnnBackendDestroyDescriptor(descriptor);
    }
};

Descriptor::Descriptor(cudnnBackendDescriptorType_t kind) : state_(std::make_shared<State>()) {
    state_->status = cudnnBackendCreateDescriptor(kind, &state_->descriptor);
}

Descriptor &Descriptor::set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, int64_t count,
                            const void *values) {
    if (status() == CUDNN_STATUS_SUCCESS)
        state_->status = cudnnBackendSetAttribute(get(), name, type, count, values);
    return *this;
}

Descriptor &Descriptor::set(cudnnBackendAttributeName_t name, std::initializer_list<int64_t> values) {
    return set(name, CUDNN_TYPE_INT64, static_cast<int64_t>(values.size()), values.begin());
}

Descriptor &Descriptor::set(cudnnBackendAttributeName_t name, const Descriptor &child) {
    return keep(child).set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &child.state_->descriptor);
}

Descriptor &Descriptor::set(cudnnBackendAttributeName_t name, const std::vector<Descriptor> &children) {
    std::vector<cudnnBackendDescriptor_t> handles;
    for (const Descriptor &child : children) {
        keep(child);
        handles.push_back(child.get());
    }
    return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, static_cast<int64_t>(handles.size()), handles.data());
}

Descriptor &Descriptor::keep(const Descriptor &other) {
    state_->kept.push_back(other);
    if (status() == CUDNN_STATUS_SUCCESS)
        state_->status = other.status();
    return *this;
}

Descriptor &Descriptor::finalize() {
    if (status() == CUDNN_STATUS_SUCCESS)
        state_->status = cudnnBackendFinalize(get());
    return *this;
}

cudnnStatus_t Descriptor::status() const {
    return state_->status;
}

cudnnBackendDescriptor_t Descriptor::get() const {
    return state_->descriptor;
}

namespace {

constexpr size_t timed_plans = 10;
constexpr int timed_runs = 3;
constexpr size_t cached_plans = 1024; /* on each device, besides those of captured graphs */

struct Plan {
    Descriptor descriptor;
    int64_t workspace_bytes;
};

struct CachedPlan {
    std::optional<Plan> plan; /* none for a graph that cuDNN cannot run */
    uint64_t last_use = 0;
    bool captured = false; /* a CUDA graph may replay its kernels at any time, so it is kept for good */
};

/* A handle serves one thread at a time, and the device that was current when it was made. */
struct Library {
    std::mutex lock;
    cudnnHandle_t handle = nullptr;
    cudaStream_t stream = nullptr;
    std::map<std::vector<int64_t>, CachedPlan> plans;
    uint64_t uses = 0;
};

/* Never destroyed, since cuDNN may be unloaded first. */
Library &library_of(int device) {
    static Library *const libraries = new Library[max_devices];
    return libraries[device];
}

cudnnStatus_t bind_stream(Library &library, cudaStream_t stream) {
    cudnnStatus_t status = library.handle ? CUDNN_STATUS_SUCCESS : cudnnCreate(&library.handle);
    if (status != CUDNN_STATUS_SUCCESS) {
        library.handle = nullptr;
    } else if (library.stream != stream) {
        status = cudnnSetStream(library.handle, stream);
        library.stream = status == CUDNN_STATUS_SUCCESS ? stream : nullptr;
    }
    return status;
}

/* ---- Finding plans ---- */

/* The ways to run a graph, with the likely fastest first. cuDNN writes them into descriptors that we create. */
std::vector<Descriptor> list_configurations(const Descriptor &graph, cudnnBackendHeurMode_t mode) {
    Descriptor heuristic(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    heuristic.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
        .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, 1, &mode)
        .finalize();
    int64_t count = 0;
    auto ask = [&](cudnnBackendDescriptor_t *results) {
        return cudnnBackendGetAttribute(heuristic.get(), CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                                        count, &count, results) == CUDNN_STATUS_SUCCESS;
    };
    if (heuristic.status() != CUDNN_STATUS_SUCCESS || !ask(nullptr) || count == 0)
        return {};
    std::vector<Descriptor> configurations;
    std::vector<cudnnBackendDescriptor_t> results;
    for (int64_t i = 0; i < count; i++)
        results.push_back(configurations.emplace_back(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR).keep(heuristic).get());
    if (!ask(results.data()))
        return {};
    configurations.erase(configurations.begin() + std::min<int64_t>(count, results.size()), configurations.end());
    return configurations;
}

/* Whether a configuration's engine keeps to the precision and the repeatability that were asked for. */
bool is_allowed(const Descriptor &configuration, bool tensor_cores, bool deterministic) {
    Descriptor engine(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    cudnnBackendDescriptor_t target = engine.get();
    cudnnBackendNumericalNote_t notes[CUDNN_NUMERICAL_NOTE_TYPE_COUNT];
    int64_t count = 0;
    if (cudnnBackendGetAttribute(configuration.get(), CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
                                 &count, &target) != CUDNN_STATUS_SUCCESS ||
        cudnnBackendGetAttribute(target, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                                 CUDNN_NUMERICAL_NOTE_TYPE_COUNT, &count, notes) != CUDNN_STATUS_SUCCESS)
        return false;
    return std::none_of(notes, notes + count, [&](cudnnBackendNumericalNote_t note) {
        return note == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS ||
               (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && !tensor_cores) ||
               (note == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC && deterministic);
    });
}

/* A listed configuration may still turn out to be unsupported. */
std::optional<Plan> build_plan(cudnnHandle_t handle, const Descriptor &configuration) {
    Plan plan = {Descriptor(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR), 0};
    plan.descriptor.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, 1, &handle)
        .set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration)
        .finalize();
    int64_t count = 0;
    if (plan.descriptor.status() != CUDNN_STATUS_SUCCESS ||
        cudnnBackendGetAttribute(plan.descriptor.get(), CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1,
                                 &count, &plan.workspace_bytes) != CUDNN_STATUS_SUCCESS)
        return std::nullopt;
    return plan;
}

/* Enough for an engine to copy every array into another layout, but not for the gigabytes that an FFT can ask for. */
int64_t workspace_limit(const GraphRun &run) {
    int64_t bytes = int64_t{32} << 20;
    for (const tn_array *array : run.arrays)
        bytes += 4 * array->numel * element_bytes(array);
    return bytes;
}

/* Up to `wanted` plans. The fallback heuristic is asked only if the usual one gives none. */
std::vector<Plan> find_plans(cudnnHandle_t handle, const GraphRun &run, bool deterministic, size_t wanted) {
    Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    graph.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, 1, &handle)
        .set(CUDNN_ATTR_OPERATIONGRAPH_OPS, run.describe().list)
        .finalize();
    std::vector<Plan> plans;
    for (cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
        if (!plans.empty())
            break;
        for (const Descriptor &configuration : list_configurations(graph, mode)) {
            if (plans.size() == wanted || !is_allowed(configuration, run.tensor_cores, deterministic))
                continue;
            std::optional<Plan> plan = build_plan(handle, configuration);
            if (plan && plan->workspace_bytes <= workspace_limit(run))
                plans.push_back(*plan);
        }
    }
    return plans;
}

/* ---- Running plans ---- */

cudnnStatus_t execute(cudnnHandle_t handle, const Plan &plan, const GraphRun &run, void *workspace) {
    std::vector<int64_t> ids(run.arrays.size());
    std::vector<void *> pointers(ids.size());
    std::iota(ids.begin(), ids.end(), 1);
    std::transform(run.arrays.begin(), run.arrays.end(), pointers.begin(), [](auto *array) { return array->data; });
    int64_t count = static_cast<int64_t>(ids.size());
    Descriptor pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    pack.set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, count, ids.data())
        .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, count, pointers.data())
        .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, 1, &workspace)
        .finalize();
    return pack.status() != CUDNN_STATUS_SUCCESS ? pack.status()
                                                 : cudnnBackendExecute(handle, plan.descriptor.get(), pack.get());
}

/* Whether the memory was had. No bytes give NULL. */
bool take_workspace(const tn_kernel_call *call, int64_t bytes, void **workspace) {
    *workspace = bytes > 0 ? scratch<char>(call, bytes) : nullptr;
    return bytes == 0 || *workspace;
}

/* The milliseconds that a plan takes once it is warm, or infinity if it does not run. */
float time_plan(const Library &library, const Plan &plan, const GraphRun &run, void *workspace) {
    auto succeeds = [](cudaError_t error) {
        dismiss(error);
        return error == cudaSuccess;
    };
    auto runs = [&] { return execute(library.handle, plan, run, workspace) == CUDNN_STATUS_SUCCESS; };
    cudaEvent_t start = nullptr, end = nullptr;
    bool sound = succeeds(cudaEventCreateWithFlags(&start, cudaEventDefault)) &&
                 succeeds(cudaEventCreateWithFlags(&end, cudaEventDefault)) && runs() &&
                 succeeds(cudaEventRecord(start, library.stream));
    for (int i = 0; i < timed_runs; i++)
        sound = sound && runs();
    float milliseconds = 0;
    sound = sound && succeeds(cudaEventRecord(end, library.stream)) && succeeds(cudaEventSynchronize(end)) &&
            succeeds(cudaEventElapsedTime(&milliseconds, start, end));
    for (cudaEvent_t event : {start, end})
        if (event)
            dismiss(cudaEventDestroy(event));
    return sound ? milliseconds : INFINITY;
}

/* Moves the fastest plan to the front. It fails only for want of memory. */
bool rank_plans(const tn_kernel_call *call, const Library &library, const GraphRun &run, std::vector<Plan> &plans) {
    int64_t bytes = 0;
    for (const Plan &plan : plans)
        bytes = std::max(bytes, plan.workspace_bytes);
    void *workspace;
    if (!take_workspace(call, bytes, &workspace))
        return false;
    std::vector<float> times;
    times.reserve(plans.size());
    for (const Plan &plan : plans)
        times.push_back(time_plan(library, plan, run, workspace));
    std::swap(plans.front(), plans[std::min_element(times.begin(), times.end()) - times.begin()]);
    return true;
}

/* Drops the plans that have been idle for longest, until there is room for one more. The search costs little beside
   the making of a plan. Unloading a plan's kernels can wait for the device, which a capture must not do. */
void make_room(Library &library) {
    auto &plans = library.plans;
    auto droppable = std::count_if(plans.begin(), plans.end(), [](auto &entry) { return !entry.second.captured; });
    for (; static_cast<size_t>(droppable) >= cached_plans; droppable--)
        plans.erase(std::min_element(plans.begin(), plans.end(), [](auto &a, auto &b) {
            return std::tie(a.second.captured, a.second.last_use) < std::tie(b.second.captured, b.second.last_use);
        }));
}

/* NULL means that an error has been recorded. A choice by timing can differ from run to run, so deterministic mode
   rules it out. A capture cannot wait for a timing, but uses one that was made before it. */
CachedPlan *plan_for(const tn_kernel_call *call, Library &library, GraphRun &run) {
    bool deterministic = is_on(TN_SETTING_DETERMINISTIC);
    bool timed = run.is_convolution && is_on(TN_SETTING_CONV_BENCHMARK) && !deterministic;
    run.key.insert(run.key.end(), {run.is_convolution, run.tensor_cores, deterministic, timed});
    auto known = library.plans.find(run.key);
    if (known == library.plans.end() && timed && call->capturing) {
        run.key.back() = timed = false;
        known = library.plans.find(run.key);
    }
    if (known != library.plans.end())
        return &known->second;
    std::vector<Plan> plans = find_plans(library.handle, run, deterministic, timed ? timed_plans : 1);
    if (plans.size() > 1 && !rank_plans(call, library, run, plans))
        return nullptr;
    if (!call->capturing)
        make_room(library);
    return &(library.plans[run.key] = {plans.empty() ? std::nullopt : std::optional<Plan>(plans.front())});
}

} // namespace

tn_kernel_result cudnn_result(const tn_kernel_call *call, cudnnStatus_t status) {
    if (status == CUDNN_STATUS_SUCCESS)
        return TN_KERNEL_DONE;
    return tn_kernel_fail(call, TN_ERROR_DEVICE, "cuDNN error %d: %s", static_cast<int>(status),
                          cudnnGetErrorString(status));
}

tn_kernel_result with_cudnn(const tn_kernel_call *call, const std::function<tn_kernel_result(cudnnHandle_t)> &work) {
    Library &library = library_of(call->device.index);
    std::lock_guard<std::mutex> guard(library.lock);
    cudnnStatus_t status = bind_stream(library, stream_of(call));
    return status == CUDNN_STATUS_SUCCESS ? work(library.handle) : cudnn_result(call, status);
}

tn_kernel_result run_graph(const tn_kernel_call *call, GraphRun run) {
    return with_cudnn(call, [&](cudnnHandle_t handle) {
        Library &library = library_of(call->device.index);
        CachedPlan *cached = plan_for(call, library, run);
        if (!cached)
            return TN_KERNEL_FAILED;
        cached->last_use = ++library.uses;
        if (!cached->plan)
            return TN_KERNEL_DECLINED;
        cached->captured |= call->capturing;
        void *workspace;
        if (!take_workspace(call, cached->plan->workspace_bytes, &workspace))
            return TN_KERNEL_FAILED;
        return cudnn_result(call, execute(handle, *cached->plan, run, workspace));
    });
}

} // namespace tensor_cuda
