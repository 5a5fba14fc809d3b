/* The order kernels. */
#include "cpu/cpu.h"

const cpu_kernel cpu_order_kernels[] = {
    {0},
};
