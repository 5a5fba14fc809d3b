/* The stand-in for loading what NVRTC has compiled. */
#ifndef TESTS_EMULATOR_MODULES_H
#define TESTS_EMULATOR_MODULES_H

#include <string>

namespace emulator {

/* Machine code for a GPU cannot run here, so the host's compiler builds the same source. Gives a handle for dlsym. */
void *load_source(const std::string &source);

} // namespace emulator

#endif
