/* Building a kernel's source for the host, at run time. */
#include <emulator/emulator.h>
#include <emulator/modules.h>

#include <cstdlib>
#include <dlfcn.h>
#include <fstream>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

namespace emulator {
namespace {

/* What NVRTC gives a source with no header. Kernels get the emulator's own built-in variables through pointers. */
constexpr char PRELUDE[] = R"(
#include <math.h>
#include <tensor/half.h>
#define __device__
#define __global__
#define __forceinline__ inline
struct Coordinates { unsigned x, y, z; };
const Coordinates *built_ins[3];
#define threadIdx (*built_ins[0])
#define blockIdx (*built_ins[1])
#define blockDim (*built_ins[2])
static float __uint_as_float(unsigned bits) { float value; memcpy(&value, &bits, 4); return value; }
static unsigned __float_as_uint(float value) { unsigned bits; memcpy(&bits, &value, 4); return bits; }
)";

/* A misaligned pack traps, as on a GPU. The oldest standard that serves has the smallest <math.h>. */
bool build(const std::string &source, const std::string &library) {
    const char *const arguments[] = {HOST_COMPILER,
                                     "-std=gnu++11",
                                     "-w",
                                     "-shared",
                                     "-fPIC",
                                     "-fsanitize=alignment",
                                     "-fsanitize-undefined-trap-on-error",
                                     "-I" PROJECT_FOLDER "/include",
                                     "-I" PROJECT_FOLDER "/kernels",
                                     source.c_str(),
                                     "-o",
                                     library.c_str(),
                                     nullptr};
    pid_t child;
    int status;
    return posix_spawn(&child, HOST_COMPILER, nullptr, nullptr, const_cast<char *const *>(arguments), environ) == 0 &&
           waitpid(child, &status, 0) == child && status == 0;
}

} // namespace

void *load_source(const std::string &source) {
    std::string folder = std::string(getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp") + "/tensor-emulator-XXXXXX";
    REQUIRE(mkdtemp(folder.data()), "cannot make the folder %s", folder.c_str());
    std::string text = folder + "/kernel.cpp", library = folder + "/kernel.so";
    std::ofstream(text) << PRELUDE << source;
    REQUIRE(build(text, library), "cannot compile %s", text.c_str());
    void *module = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
    REQUIRE(module, "%s", dlerror());
    unlink(text.c_str());
    unlink(library.c_str());
    rmdir(folder.c_str());
    auto built_ins = static_cast<const void **>(dlsym(module, "built_ins"));
    built_ins[0] = &threadIdx;
    built_ins[1] = &blockIdx;
    built_ins[2] = &blockDim;
    return module;
}

} // namespace emulator
