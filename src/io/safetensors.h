/* The safetensors format: the header's length in 8 bytes, the header in JSON, and the tensors' bytes with no gaps.

       {"__metadata__": {"key": "value"}, "bias": {"dtype": "F32", "shape": [3], "data_offsets": [0, 12]}} */
#ifndef IO_SAFETENSORS_H
#define IO_SAFETENSORS_H

#include <tensor/files.h>

#define SAFETENSORS_METADATA "__metadata__"

/* The format's name for a dtype, or NULL if it has none. */
const char *safetensors_dtype_name(tn_dtype dtype);

/* Whether every item can be saved, under a name of its own. */
bool safetensors_check(tn_list *tensors);
/* Saves the items from `begin` up to `end` of a list that has passed that check. */
bool safetensors_write(tn_list *tensors, int64_t begin, int64_t end, const char *path, tn_metadata *metadata);

#endif
