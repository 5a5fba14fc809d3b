/* The loops of cpu/fft.h, for float. */
#define SCALAR float
#define LANE_INDEX int32_t
#define TABLE ISA(float_fft_loops)
#include "cpu/loops/fft.inc"
