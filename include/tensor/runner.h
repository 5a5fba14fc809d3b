/* Runners, which run a program again and again with no dispatch and no allocation. docs/runner.md says how.

       tn_runner *runner = tn_runner_new(tn_program_optimize(program, NULL), NULL);
       tn_list *outputs = tn_runner_run(runner, inputs);   // runs the ops, and makes a plan for these shapes
       while (fill(inputs))
           tn_runner_run_into(runner, inputs, outputs);    // replays the plan

   A run has the results and the effects of tn_program_run without gradients: it writes the same state and inputs, and
   draws the same random numbers. What cannot be planned, such as an op that reads values, goes to tn_program_run. */
#ifndef TENSOR_RUNNER_H
#define TENSOR_RUNNER_H

#include <tensor/program.h>

typedef struct tn_runner tn_runner;

typedef struct tn_runner_options {
    size_t size;
    /* 16, and at least 1. Each set of input shapes and strides has a plan; the one unused for longest makes room. */
    int32_t max_plans;
    bool join_pointwise; /* true: run neighbouring pointwise ops in one pass */
    bool cuda_graphs;    /* true: replay work that is all on a GPU with one launch */
    uint8_t reserved[2];
} tn_runner_options;

TN_API void tn_runner_options_init(tn_runner_options *options, size_t size);
static inline tn_runner_options tn_runner_defaults(void) {
    tn_runner_options options;
    tn_runner_options_init(&options, sizeof options);
    return options;
}

/* It does not see later edits to the program. It shares the program's tensors, and does see writes to those. */
TN_API tn_runner *tn_runner_new(tn_program *program, const tn_runner_options *options);

/* Takes inputs as tn_program_run does. The outputs are yours to keep, and are all that a replay allocates.
   A runner replays for one thread at a time, and runs the ops one by one for any other, so give each thread its own. */
TN_API tn_list *tn_runner_run(tn_runner *runner, tn_list *inputs);
/* The same into tensors of yours, in order, with the outputs' shapes, dtypes and devices; NULL skips one. They may be
   inputs too. A replay then allocates nothing. After an error their values are undefined. */
TN_API tn_status tn_runner_run_into(tn_runner *runner, tn_list *inputs, tn_list *outputs);

/* ---- Looking inside, while no thread is running it ---- */

typedef struct tn_runner_stats {
    size_t size; /* set by you to sizeof(tn_runner_stats) */
    /* Each call so far is one of these three. */
    int64_t planned, replayed, interpreted;
    int64_t graph_launches; /* the replays that were CUDA graphs */
    int64_t plans;          /* kept now */
    int64_t arena_bytes;    /* the working memory, which all plans share */
    int64_t constant_bytes; /* results that depend on no input, in all plans */
    /* Of the plan that was used last. */
    int64_t kernels; /* that a replay calls, where a chain is one */
    int64_t chains;
} tn_runner_stats;

/* tn_runner_stats stats = {.size = sizeof stats}; tn_runner_get_stats(runner, &stats); */
TN_API tn_status tn_runner_get_stats(tn_runner *runner, tn_runner_stats *stats);
/* Why the last call went to tn_program_run and made no plan; or NULL if it did not. It lasts until the next call. */
TN_API const char *tn_runner_fallback_reason(tn_runner *runner);
/* The plan that was used last, with a line for each kernel. */
TN_API tn_status tn_runner_fprint(FILE *file, tn_runner *runner);

#endif
