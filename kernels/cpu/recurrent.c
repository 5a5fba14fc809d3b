/* The recurrent kernels. */
#include "cpu/cpu.h"

const cpu_kernel cpu_recurrent_kernels[] = {
    {0},
};
