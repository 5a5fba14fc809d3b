/* Attention's loops that compute in float. */
#include "cpu/loops/float_math.h"

#define SCALAR float
#define DTYPE TN_FLOAT32
#define TABLE ISA(cpu_attention_floats)
#define math_decay float_decay
#define math_log cpu_logf

#include "cpu/loops/attention.inc"
