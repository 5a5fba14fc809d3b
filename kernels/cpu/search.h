/* The kernels of search.c, which order.c registers. */
#ifndef KERNELS_CPU_SEARCH_H
#define KERNELS_CPU_SEARCH_H

#include "cpu/cpu.h"

tn_kernel_result cpu_search(const tn_kernel_call *call);
tn_kernel_result cpu_count_bins(const tn_kernel_call *call);

#endif
