/* The loops over the gates of a recurrent step. */
#include "cpu/recurrent.h"
#include "cpu/loops/float_math.h"
#include "cpu/loops/library_math.h"

#define SCALAR float
#define NAME(name) float_##name
#define TABLE ISA(float_step_loops)
#define math_exp float_exp
#define math_tanh float_tanh
#include "cpu/loops/recurrent.inc"

#define SCALAR double
#define NAME(name) double_##name
#define TABLE ISA(double_step_loops)
#define math_exp cpu_exp
#define math_tanh cpu_tanh
#include "cpu/loops/recurrent.inc"
