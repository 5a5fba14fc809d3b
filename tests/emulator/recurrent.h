/* A stack of recurrent layers as cuDNN's manual defines it, for the stand-in of its RNN API. */
#ifndef TESTS_EMULATOR_RECURRENT_H
#define TESTS_EMULATOR_RECURRENT_H

#include <cstdint>
#include <cudnn.h>
#include <vector>

namespace emulator {

using Numbers = std::vector<double>;

/* A matrix and its bias among the elements of the weight space. An offset is -1 if there is no such thing. */
struct WeightPlace {
    int64_t matrix, bias, rows, columns;
};

/* The arguments and results of a forward pass, or their gradients. Sequences are packed. */
struct RecurrentArrays {
    Numbers weights, x, hx, cx, y, hy, cy;
};

struct RecurrentLayers {
    cudnnRNNMode_t cell;
    bool has_biases;
    int directions, layers, features, units, width;

    int gates() const;
    /* By cuDNN's pseudo-layer and linear layer. One past the last pseudo-layer gives the end of the weight space. */
    WeightPlace place(int pseudo_layer, int linear_layer) const;
    int64_t weight_count() const;

    /* Fills in the results among `values`, whose sizes are right already. If `grads` is not NULL, it then fills in the
       arguments' gradients there from those of the results. */
    void compute(const std::vector<int> &lengths, RecurrentArrays &values, RecurrentArrays *grads) const;
};

} // namespace emulator

#endif
