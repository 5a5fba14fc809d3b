/* The loops of cpu/fft.h, for double. */
#define SCALAR double
#define LANE_INDEX int64_t
#define TABLE ISA(double_fft_loops)
#include "cpu/loops/fft.inc"
