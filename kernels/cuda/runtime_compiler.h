/* Compiling kernels at run time. NVRTC is opened on first use, and nothing depends on its being there. */
#ifndef KERNELS_CUDA_RUNTIME_COMPILER_H
#define KERNELS_CUDA_RUNTIME_COMPILER_H

#include <string>

namespace tensor_cuda {

/* Compiles a source for a device and loads it, for good. It may include the files that runtime_compiler.cpp embeds.
   Gives NULL, with no error, if NVRTC is absent or fails. */
void *compile_module(int device, const std::string &source);
/* An extern "C" kernel, which `launch` takes once it is cast to its type; or NULL, also for a NULL module. */
void *find_kernel(void *module, const char *name);

} // namespace tensor_cuda

#endif
