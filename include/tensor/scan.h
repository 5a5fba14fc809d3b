/* Scans. */
#ifndef TENSOR_SCAN_H
#define TENSOR_SCAN_H

#include <tensor/base.h>

#endif
