/* The norm kernels. */
#include "cpu/cpu.h"

const cpu_kernel cpu_norm_kernels[] = {
    {0},
};
