/* The scatter kernels. */
#include "cpu/cpu.h"

const cpu_kernel cpu_scatter_kernels[] = {
    {0},
};
