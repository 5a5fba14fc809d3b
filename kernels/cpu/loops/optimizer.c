/* The loops of the fused optimizers, in both precisions. */
#include "cpu/optimizer.h"
#include "cpu/loops/vector.h"

#define SCALAR float
#define NAME(name) float_##name
#define TABLE ISA(float_update_loops)
#define math_abs fabsf
#define math_sqrt sqrtf
#include "cpu/loops/optimizer.inc"

#define SCALAR double
#define NAME(name) double_##name
#define TABLE ISA(double_update_loops)
#define math_abs fabs
#define math_sqrt sqrt
#include "cpu/loops/optimizer.inc"
