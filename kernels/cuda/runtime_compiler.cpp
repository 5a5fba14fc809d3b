/* NVRTC, and the headers that it gets: the very files that nvcc compiles, embedded as they are. */
#include "cuda/runtime_compiler.h"
#include "cuda/device.h"

#include <cstdlib>
#include <dlfcn.h>
#include <iterator>
#include <vector>

/* sources.cmake lists them too, so that a change to one rebuilds this file. */
#define EMBEDDED_FILES(FILE)                                                                                           \
    FILE(embedded_chain_loop, "cuda/chain_loop.h")                                                                     \
    FILE(embedded_chain_source, "cuda/chain_source.inc")                                                               \
    FILE(embedded_ordered, "math/ordered.inc")                                                                         \
    FILE(embedded_real, "math/real.inc")                                                                               \
    FILE(embedded_activation, "math/pointwise/activation.inc")                                                         \
    FILE(embedded_elementary, "math/pointwise/elementary.inc")                                                         \
    FILE(embedded_pointwise_ordered, "math/pointwise/ordered.inc")                                                     \
    FILE(embedded_reals, "math/pointwise/reals.inc")                                                                   \
    FILE(embedded_representation, "math/pointwise/representation.inc")                                                 \
    FILE(embedded_special, "math/pointwise/special.inc")

#define EMBED(symbol, path)                                                                                            \
    asm(".pushsection .rodata\n.globl " #symbol "\n.hidden " #symbol "\n" #symbol ":\n"                                \
        ".incbin \"" KERNELS_FOLDER "/" path "\"\n.byte 0\n.popsection");                                              \
    extern "C" __attribute__((visibility("hidden"))) const char symbol[];
EMBEDDED_FILES(EMBED)

#ifdef TN_CUDA_EMULATOR
#include <emulator/modules.h>
#endif

namespace tensor_cuda {
namespace {

#define PATH_OF(symbol, path) path,
#define TEXT_OF(symbol, path) symbol,
const char *const header_paths[] = {EMBEDDED_FILES(PATH_OF)};
const char *const header_texts[] = {EMBEDDED_FILES(TEXT_OF)};

/* The part of nvrtc.h that is used, so that the plug-in builds without it. Each function gives 0 for success. */
struct Nvrtc {
    int (*create)(void **program, const char *source, const char *name, int header_count, const char *const *texts,
                  const char *const *paths);
    int (*compile)(void *program, int option_count, const char *const *options);
    int (*code_size)(void *program, size_t *bytes);
    int (*code)(void *program, char *bytes);
    int (*destroy)(void **program);
};

template <class Function>
bool bind(void *library, const char *name, Function *function) {
    *function = reinterpret_cast<Function>(dlsym(library, name));
    return *function != nullptr;
}

/* The emulator uses NVRTC only when it is told to. */
std::string library_name() {
    const char *chosen = secure_getenv("TN_NVRTC_LIBRARY");
#ifdef TN_CUDA_EMULATOR
    return chosen ? chosen : "";
#else
    return chosen ? chosen : "libnvrtc.so." + std::to_string(CUDART_VERSION / 1000);
#endif
}

Nvrtc open_nvrtc() {
    std::string name = library_name();
    void *library = name.empty() ? nullptr : dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
    Nvrtc nvrtc = {};
    bool whole = library && bind(library, "nvrtcCreateProgram", &nvrtc.create) &&
                 bind(library, "nvrtcCompileProgram", &nvrtc.compile) &&
                 bind(library, "nvrtcGetCUBINSize", &nvrtc.code_size) && bind(library, "nvrtcGetCUBIN", &nvrtc.code) &&
                 bind(library, "nvrtcDestroyProgram", &nvrtc.destroy);
    return whole ? nvrtc : Nvrtc{};
}

std::string architecture_of(int device) {
    cudaDeviceProp properties = {};
    dismiss(cudaGetDeviceProperties(&properties, device));
    return "--gpu-architecture=sm_" + std::to_string(properties.major) + std::to_string(properties.minor);
}

/* Machine code, which unlike PTX suits a driver that is older than NVRTC. Empty on failure. */
[[maybe_unused]] std::vector<char> compile(int device, const std::string &source) {
    static const Nvrtc nvrtc = open_nvrtc();
    if (!nvrtc.create)
        return {};
    std::string architecture = architecture_of(device);
    const char *const options[] = {architecture.c_str(), "--std=c++17"};
    void *program;
    if (nvrtc.create(&program, source.c_str(), "generated.cu", std::size(header_paths), header_texts, header_paths) !=
        0)
        return {};
    size_t bytes = 0;
    bool made = nvrtc.compile(program, std::size(options), options) == 0 && nvrtc.code_size(program, &bytes) == 0;
    std::vector<char> code(made ? bytes : 0);
    if (!code.empty() && nvrtc.code(program, code.data()) != 0)
        code.clear();
    nvrtc.destroy(&program);
    return code;
}

} // namespace

#ifdef TN_CUDA_EMULATOR
void *compile_module(int device, const std::string &source) {
    return compile(device, source).empty() ? nullptr : emulator::load_source(source);
}

void *find_kernel(void *module, const char *name) {
    return module ? dlsym(module, name) : nullptr;
}
#elif CUDART_VERSION >= 12080
void *compile_module(int device, const std::string &source) {
    std::vector<char> code = compile(device, source);
    cudaLibrary_t library = nullptr;
    if (code.empty())
        return nullptr;
    cudaError_t error = cudaLibraryLoadData(&library, code.data(), nullptr, nullptr, 0, nullptr, nullptr, 0);
    dismiss(error);
    return error == cudaSuccess ? library : nullptr;
}

void *find_kernel(void *module, const char *name) {
    cudaKernel_t kernel = nullptr;
    cudaError_t error = module ? cudaLibraryGetKernel(&kernel, static_cast<cudaLibrary_t>(module), name) : cudaSuccess;
    dismiss(error);
    return error == cudaSuccess ? kernel : nullptr;
}
#else /* an older runtime cannot load a module */
void *compile_module(int, const std::string &) {
    return nullptr;
}

void *find_kernel(void *, const char *) {
    return nullptr;
}
#endif

} // namespace tensor_cuda
