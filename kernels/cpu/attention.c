/* The attention kernels. */
#include "cpu/cpu.h"

const cpu_kernel cpu_attention_kernels[] = {
    {0},
};
