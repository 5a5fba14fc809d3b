/* The norms' loops that compute in double. */
#define SCALAR double
#define TABLE ISA(cpu_norm_doubles)

#include "cpu/loops/norm.inc"
