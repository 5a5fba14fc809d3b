/* Watches the plug-in's calls to cuBLASLt and cuDNN, whether those are the real libraries or the emulator's. */
#ifndef TESTS_CUDA_SPIES_H
#define TESTS_CUDA_SPIES_H

struct spy {
    int searches; /* for an algorithm */
    int runs;     /* that succeeded */
    int refusals; /* this many searches find nothing, as they may for any problem */
};

extern struct spy cublas_spy, cudnn_spy;

#endif
