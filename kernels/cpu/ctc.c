/* The ctc kernels. */
#include "cpu/cpu.h"

const cpu_kernel cpu_ctc_kernels[] = {
    {0},
};
