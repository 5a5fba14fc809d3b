/* The metadata behind a handle. */
#ifndef IO_METADATA_H
#define IO_METADATA_H

#include <jansson.h>
#include <tensor/files.h>

/* Its JSON object, borrowed, and only for reading. */
json_t *metadata_strings(tn_metadata *metadata, const char *caller);

#endif
