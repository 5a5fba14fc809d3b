/* The sampling kernels. */
#include "cpu/cpu.h"

const cpu_kernel cpu_sampling_kernels[] = {
    {0},
};
