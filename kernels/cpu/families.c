/* The list of all kernels. It has a file to itself, so that a selective build can drop it. */
#include "cpu/cpu.h"

#define FAMILY(kernels) extern const cpu_kernel kernels[];
#include "cpu/family_list.h"
#undef FAMILY

const cpu_kernel *const cpu_families[] = {
#define FAMILY(kernels) kernels,
#include "cpu/family_list.h"
#undef FAMILY
    NULL,
};
