/* Ties the layers together when the library is loaded, before any constructor of a program that uses it. */
#include "amp/autocast.h"
#include "autograd/node.h"
#include "graph/program.h"
#include "ops/ops.h"
#include "profiler/profiler.h"
#include "transforms/lowering.h"

#ifdef TN_SELECTIVE
#include <selection.h>
#else
#define HAS_TRANSFORMS
#define HAS_AMP
#define HAS_PROFILER
#define HAS_GRAPH
#endif

__attribute__((constructor(101))) static void open_library(void) {
    ops_open();
    tape_open();
#ifdef HAS_TRANSFORMS
    transforms_open();
#endif
#ifdef HAS_AMP
    autocast_open();
#endif
#ifdef HAS_PROFILER
    profiler_open();
#endif
#ifdef HAS_GRAPH
    capture_open();
#endif
}
