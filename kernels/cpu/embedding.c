/* The embedding kernels. */
#include "cpu/cpu.h"

const cpu_kernel cpu_embedding_kernels[] = {
    {0},
};
