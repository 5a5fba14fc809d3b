/* The statistics kernels. */
#include "cpu/cpu.h"

const cpu_kernel cpu_statistics_kernels[] = {
    {0},
};
