/* Ties the layers together when the library is loaded, before any constructor of a program that uses it. */
#include "amp/autocast.h"
#include "autograd/node.h"
#include "graph/program.h"
#include "ops/ops.h"
#include "profiler/profiler.h"
#include "transforms/lowering.h"

__attribute__((constructor(101))) static void open_library(void) {
    ops_open();
    tape_open();
    transforms_open();
    autocast_open();
    profiler_open();
    capture_open();
}
