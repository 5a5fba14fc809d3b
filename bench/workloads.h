/* The workloads that tensor-bench times. twins.py holds the same ones in PyTorch. */
#ifndef BENCH_WORKLOADS_H
#define BENCH_WORKLOADS_H

#include <tensor.h>

/* What a workload is prepared for. */
struct variant {
    tn_device device;
    tn_dtype dtype; /* training keeps float32 parameters for a 16-bit one, and runs under autocast */
    int64_t batch;  /* samples, or the rows of a single op's input */
};

/* What a workload's steps work on. Its handles belong to the scope that it was prepared in. */
struct job {
    void (*step)(const struct job *job);
    struct variant variant;
    tn_tensor *input;
    tn_tensor *other; /* a second operand, the targets, or the caches */
    tn_module *model;
    tn_optimizer *optimizer;
    tn_runner *runner;
    double bytes; /* the least that a step must read and write, if memory is what bounds it; or 0 */
};

struct workload {
    const char *name;
    const char *summary;
    struct job (*prepare)(struct variant variant);
    int64_t batch;
    bool for_gpus; /* it is in bfloat16 unless told otherwise, and a CPU runs it only if it is named */
};

enum { WORKLOAD_COUNT = 41 };
extern const struct workload workloads[WORKLOAD_COUNT];

/* AdamW steps that teach a model random classes: one for each sample of a real `input`, or for each token. */
struct job training(tn_module *model, tn_tensor *input, int64_t classes, struct variant variant);
double bytes_of(tn_tensor *tensor);
/* In per_sample.c. */
struct job per_sample(struct variant variant);
struct job per_sample_loop(struct variant variant);
/* In ten_ops.c. */
struct job ten_ops(struct variant variant);
struct job ten_ops_eager(struct variant variant);
/* False for those that may wait for the device. With --graph, they run only if they are named. */
bool can_be_captured(const struct workload *workload);
/* One step, in a scope of its own. */
void take_step(const struct job *job);

#endif
