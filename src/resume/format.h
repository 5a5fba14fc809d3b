/* How parts lie in a checkpoint's tensors and metadata. docs/checkpoints.md describes the format. */
#ifndef RESUME_FORMAT_H
#define RESUME_FORMAT_H

#include "resume/parts.h"

#include <tensor/files.h>

struct contents {
    tn_list *tensors;
    tn_metadata *metadata;
};

/* Contents of the present version, with no parts yet. */
struct contents contents_new(void);
void contents_add(const struct contents *contents, const struct part *part, tn_list *state);

/* The errors of these two name the fault alone. The caller adds the file. */
void contents_check_version(const struct contents *contents);
/* The part's state, once its kind and its checksum have been found right. */
tn_list *contents_find(const struct contents *contents, const struct part *part);

#endif
