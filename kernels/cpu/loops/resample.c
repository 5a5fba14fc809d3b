/* The loops of cpu/resample.h. */
#include "cpu/resample.h"
#include "cpu/loops/vector.h"

#define SCALAR float
#define NAME(name) float_##name
#include "cpu/loops/resample.inc"

#define SCALAR double
#define NAME(name) double_##name
#include "cpu/loops/resample.inc"

const resample_loops ISA(cpu_resample_loops) = {float_rows, double_rows};
