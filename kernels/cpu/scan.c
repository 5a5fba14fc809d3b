/* The scan kernels. */
#include "cpu/cpu.h"

const cpu_kernel cpu_scan_kernels[] = {
    {0},
};
