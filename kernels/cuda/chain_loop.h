/* The parameter of a chain's kernel. NVRTC reads this too, and has no standard headers. */
#ifndef KERNELS_CUDA_CHAIN_LOOP_H
#define KERNELS_CUDA_CHAIN_LOOP_H

/* Where the arrays allow it, a thread takes this many neighbouring elements in one load. */
constexpr int chain_pack_width = 4;

/* Nested loops over the results and then the operands. Dimension 0 is the innermost; its size counts packs. */
struct ChainLoop {
    long long threads, ndim;
    void *data[8];
    double numbers[24];
    long long shape[16];
    long long strides[16][8]; /* in elements */
};

#endif
