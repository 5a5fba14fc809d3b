/* The workloads that tensor-bench times. peer.py holds the same ones in PyTorch. */
#ifndef BENCH_WORKLOADS_H
#define BENCH_WORKLOADS_H

#include <tensor.h>

/* What a workload's steps work on. Its handles belong to the scope that it was prepared in. */
struct job {
    void (*step)(const struct job *job);
    tn_tensor *input;
    tn_tensor *other; /* a second operand, or the targets */
    tn_module *model;
    tn_optimizer *optimizer;
};

struct workload {
    const char *name;
    const char *summary;
    struct job (*prepare)(tn_device device);
};

extern const struct workload workloads[];
extern const int workload_count;

#endif
