/* NumPy's .npy format: a magic string, a version, a header that is a Python dict, and the elements.

       {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), } */
#ifndef IO_NPY_H
#define IO_NPY_H

#include "io/input.h"

#define NPY_MAGIC "\x93NUMPY"

/* How NumPy describes an array, in an .npy header or in a pickle. */
struct numpy_layout {
    tn_dims shape;
    tn_dtype dtype;
    bool big_endian, fortran_order;
};

/* The dtype of a code such as "f4", or TN_DTYPE_AUTO. */
tn_dtype numpy_dtype(const char *code);
/* Records that we have no dtype for this code, and returns false. */
bool numpy_refuse_dtype(const char *code);
/* An array in Fortran order keeps its strides. */
tn_tensor *numpy_take_array(struct reader *reader, const struct numpy_layout *layout);

tn_tensor *npy_take(struct reader *reader);

/* All that comes before the elements. Sixteen sizes of 19 digits fit. */
struct npy_header {
    int64_t length;
    char bytes[512];
};

/* Fails for a tensor that cannot be saved. */
bool npy_describe(tn_tensor *tensor, struct npy_header *header);

#endif
