/* The window kernels. */
#include "cpu/cpu.h"

const cpu_kernel cpu_window_kernels[] = {
    {0},
};
