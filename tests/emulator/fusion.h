/* cuDNN's graphs of products, pointwise operations, reductions and reshapes, such as attention's. */
#ifndef TESTS_EMULATOR_FUSION_H
#define TESTS_EMULATOR_FUSION_H

#include <emulator/descriptor.h>

namespace emulator {

bool is_fusion(const Descriptor &graph);
/* It is a fault if an operation's shapes disagree, or if it reads a virtual tensor that none before it wrote. Whether
   cuDNN has an engine for the whole is a question for the real one. */
void check_fusion(const Descriptor &graph);
/* Claims the graph's tensors, reads those that are passed by value, and returns what runs its operations in turn. */
std::function<void()> prepare_fusion(const Descriptor &graph, const Descriptor &pack, Work &work, int device);

} // namespace emulator

#endif
