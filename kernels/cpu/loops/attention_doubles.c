/* Attention's loops that compute in double. */
#define SCALAR double
#define DTYPE TN_FLOAT64
#define TABLE ISA(cpu_attention_doubles)
#define math_decay cpu_exp
#define math_log cpu_log

#include "cpu/loops/attention.inc"
