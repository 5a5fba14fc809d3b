/* Timing a workload, counting its arithmetic, and finding what the machine can do at best. */
#ifndef BENCH_MEASURE_H
#define BENCH_MEASURE_H

#include "workloads.h"

struct method {
    int64_t warm_up; /* steps that are not timed; at least one */
    double seconds;  /* it takes at least five samples, unless this is 0 */
    int64_t steps;   /* with `seconds` at 0, how many samples it takes; at least one */
    bool graph;
    bool profile; /* prints the profiler's table for one more step */
};

/* A rate is 0 where it does not apply. */
struct rates {
    double gflops, gbps;
};

struct result {
    const struct workload *workload;
    struct variant variant;
    int64_t samples;
    double ms;     /* the median step */
    double spread; /* the distance between the quartiles, over the median */
    struct rates rates;
    double peak_mb;   /* the process's peak resident memory so far */
    double tensor_mb; /* the most that the allocator held on the device */
};

double seconds_now(void);
void sort_times(double *times, size_t count);
struct result measure(const struct workload *workload, struct variant variant, struct method method);
/* Takes a step, and counts the multiplications and additions in its products, convolutions and attention. */
double count_operations(const struct job *job);
/* The best rates that the machine reaches in the dtype. With `seconds` at 0, each is from one try. */
struct rates measure_ceilings(tn_device device, tn_dtype dtype, double seconds);

#endif
