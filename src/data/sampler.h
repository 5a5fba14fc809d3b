/* The sampler behind a handle. */
#ifndef DATA_SAMPLER_H
#define DATA_SAMPLER_H

#include "core/object.h"

#include <tensor/data.h>

struct sampler {
    struct object object;
    int depth;
    tn_sampler_function sample; /* one of these two */
    tn_batch_sampler_function sample_batches;
    void *data;
    tn_destructor destroy;
};

/* What a sampler drew: contiguous int64 vectors on the CPU, which nothing else refers to. */
struct order {
    tn_tensor *indices;
    tn_tensor *bounds; /* from a batch sampler, where each batch starts, and the last ends; otherwise NULL */
};

/* Draws from the default generator. It needs an open scope, which will own the order. */
struct order sampler_draw(const struct sampler *sampler, int64_t epoch);

#endif
