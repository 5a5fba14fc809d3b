/* The resample kernels. */
#include "cpu/cpu.h"

const cpu_kernel cpu_resample_kernels[] = {
    {0},
};
