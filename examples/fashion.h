/* The Fashion-MNIST data set: small grey pictures of ten kinds of clothing. */
#ifndef EXAMPLES_FASHION_H
#define EXAMPLES_FASHION_H

#include <tensor.h>

/* Where Debian's dataset-fashion-mnist puts it. */
#define FASHION_FOLDER "/usr/share/datasets/fashion-mnist"

enum { FASHION_SIDE = 28, FASHION_CLASSES = 10 };

extern const char *const fashion_class_names[FASHION_CLASSES];

/* The part "train" or "t10k" on the CPU: "images", uint8 of [count, 1, 28, 28], and "labels", int64 of [count].
   Or NULL, with an error that names the file at fault. */
tn_list *fashion_read(const char *folder, const char *part);

#endif
