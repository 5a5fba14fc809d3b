/* Puts a graph before the real cuDNN, which can list engines without a GPU if it is given a description of one. */
#include <emulator/descriptor.h>

#include <algorithm>
#include <cstdlib>
#include <dlfcn.h>

namespace emulator {
namespace {

constexpr char H100[] = R"({"deviceName": "NVIDIA H100 80GB HBM3", "deviceVer": 900, "driverVer": 13000,
    "cudaDeviceId": 0, "pciDeviceId": 0, "isTccDriver": 0, "supportCoopLaunch": 1,
    "multiProcessorCount": 132, "warpSize": 32, "maxCtasPerSM": 32, "maxThreadsPerSM": 2048, "maxThreadsPerBlock": 1024,
    "maxGridSize": [2147483647, 65535, 65535], "maxBlockSize": [1024, 1024, 64],
    "maxRegistersPerSM": 65536, "regsPerBlock": 65536, "maxSharedMemoryPerBlock": 49152,
    "maxSharedMemoryPerBlockOptin": 232448, "reservedSharedMemoryPerBlock": 1024, "l2CacheSize": 52428800,
    "totalGlobalMem": 85000000000, "smClockRateKHz": 1980000, "memClockRateKHz": 2619000})";

constexpr int64_t LISTED_ENGINES = 64;

void *library;

#define REAL(function) reinterpret_cast<decltype(&function)>(dlsym(library, #function))

void check(cudnnStatus_t status) {
    if (status == CUDNN_STATUS_SUCCESS)
        return;
    char reason[2048];
    REAL(cudnnGetLastErrorString)(reason, sizeof reason);
    fault("the real cuDNN refuses a graph with status %d: %s", status, reason);
}

/* The real descriptors of one question. */
class Question {
  public:
    ~Question() {
        for (auto descriptor = made_.rbegin(); descriptor != made_.rend(); ++descriptor)
            REAL(cudnnBackendDestroyDescriptor)(*descriptor);
    }

    cudnnBackendDescriptor_t create(cudnnBackendDescriptorType_t kind) {
        check(REAL(cudnnBackendCreateDescriptor)(kind, &made_.emplace_back()));
        return made_.back();
    }

    /* Repeats the calls that made the descriptor, but for the handle, which cannot exist without a GPU. */
    cudnnBackendDescriptor_t translate(const Descriptor &descriptor) {
        cudnnBackendDescriptor_t real = create(descriptor.kind);
        for (const auto &[name, attribute] : descriptor.attributes) {
            std::vector<cudnnBackendDescriptor_t> children;
            for (const Descriptor &child : attribute.descriptors)
                children.push_back(translate(child));
            const void *values = children.empty() ? static_cast<const void *>(attribute.bytes.data()) : children.data();
            if (attribute.type != CUDNN_TYPE_HANDLE)
                check(REAL(cudnnBackendSetAttribute)(real, name, attribute.type, attribute.count, values));
        }
        check(REAL(cudnnBackendFinalize)(real));
        return real;
    }

    int64_t count_engines(const Descriptor &graph, cudnnBackendHeurMode_t mode) {
        auto set = REAL(cudnnBackendSetAttribute);
        cudnnBackendDescriptor_t device = create(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR), real_graph = translate(graph);
        check(set(device, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, sizeof H100 - 1, H100));
        check(REAL(cudnnBackendFinalize)(device));

        cudnnBackendDescriptor_t heuristic = create(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
        check(set(heuristic, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &real_graph));
        check(set(heuristic, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &device));
        check(set(heuristic, CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, 1, &mode));
        check(REAL(cudnnBackendFinalize)(heuristic));
        std::vector<cudnnBackendDescriptor_t> best(LISTED_ENGINES);
        std::generate(best.begin(), best.end(), [&] { return create(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR); });
        int64_t found = 0;
        check(REAL(cudnnBackendGetAttribute)(heuristic, CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                                             LISTED_ENGINES, &found, best.data()));
        return std::count_if(best.begin(), best.begin() + found, [&](auto each) { return keeps_its_inputs(each); });
    }

  private:
    /* The plug-in passes over any engine that does not. */
    bool keeps_its_inputs(cudnnBackendDescriptor_t configuration) {
        auto get = REAL(cudnnBackendGetAttribute);
        cudnnBackendDescriptor_t engine = create(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
        cudnnBackendNumericalNote_t notes[CUDNN_NUMERICAL_NOTE_TYPE_COUNT];
        int64_t found = 0;
        check(get(configuration, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &found, &engine));
        check(get(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, CUDNN_NUMERICAL_NOTE_TYPE_COUNT,
                  &found, notes));
        return std::count(notes, notes + found, CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS) == 0;
    }

    std::vector<cudnnBackendDescriptor_t> made_;
};

} // namespace

void ask_real_cudnn(const Descriptor &graph) {
    const char *path = getenv("TN_EMULATOR_CUDNN");
    if (!path)
        return;
    library = library ? library : dlopen(path, RTLD_NOW);
    REQUIRE(library, "cannot open the real cuDNN: %s", dlerror());
    Question question;
    REQUIRE(question.count_engines(graph, CUDNN_HEUR_MODE_A) || question.count_engines(graph, CUDNN_HEUR_MODE_FALLBACK),
            "the real cuDNN has no engine for a graph");
}

} // namespace emulator
