/* What the kernels of embedding bags share on every device. */
#ifndef KERNELS_MATH_BAGS_H
#define KERNELS_MATH_BAGS_H

/* The values of tn_bag_mode. */
enum { BAG_SUM, BAG_MEAN, BAG_MAX };

/* Rows are added in blocks of this many, and the blocks in double precision, so a long bag does not drift. */
#define BAG_BLOCK 128

#endif
