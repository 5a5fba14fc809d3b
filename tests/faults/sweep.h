/* Failing each allocation of a piece of work in turn.

   For each stage of a scenario and each allocation that it makes, a run starts afresh, in a new context and from seed
   0, and that allocation is refused: once alone, and once with all that follow it. Then:

     - the stage fails with TN_ERROR_MEMORY and a message, and gives no handle; or it succeeds;
     - if it fails, the later stages do nothing, and the modes and the noted state are as they were before it;
     - once the error is cleared, the work goes on from that stage to the same bits as in an undisturbed run;
     - no handle, tensor, block of the heap, mapping or file descriptor is left over.

   A scope's list of handles grows seldom, so further runs leave it room for 0, 1, 2... handles, and refuse it more.

   That takes minutes, so it needs TN_TEST_EVERY_ALLOCATION. Otherwise the runs are a fixed sample, with no call stack
   twice. TN_TEST_FAULT_STACKS prints the stack of each refusal that went wrong. */
#ifndef TESTS_FAULTS_SWEEP_H
#define TESTS_FAULTS_SWEEP_H

#include <tensor.h>

enum { MOST_STAGES = 8 };

struct stage {
    const char *name;
    /* Returns whether the library's result said that it succeeded. */
    bool (*run)(void);
    /* NULL, or what the documentation tells a program to do before it tries again. */
    void (*recover)(void);
};

/* The handles that `prepare` and the stages make last until the run ends. Any of the three functions may be NULL. */
struct scenario {
    const char *name;
    void (*prepare)(void);
    struct stage stages[MOST_STAGES];
    void (*note_state)(void);   /* what a failed stage must not change */
    void (*note_results)(void); /* what the stages made */
    /* Each run is in a new process, in which the library has done nothing yet. What that keeps is no leak. */
    bool first_use;
    /* Other threads allocate too, in no fixed order. */
    bool threaded;
    /* Those threads serve a socket, so their failure may show as TN_ERROR_PEER or TN_ERROR_TIMEOUT. Sockets may close
     * late. */
    bool has_peers;
    /* The blocks that libzip itself is known to lose are forgiven. */
    bool uses_libzip;
};

/* Prints how many allocations it refused. Gives NULL, or a line for each of the first runs that went wrong. */
const char *sweep(const struct scenario *scenario);
#define EXPECT_SURVIVES(...) EXPECT_NO_PROBLEM(sweep(&(struct scenario){__VA_ARGS__}))

/* ---- For the two functions that note. Each adds to a hash. ---- */

void note_bytes(const void *bytes, size_t size);
void note_text(const char *text);
/* Its dtype, shape and bits. It may be NULL. */
void note_tensor(tn_tensor *tensor);
void note_list(tn_list *list);
/* The names and contents of the files in the working directory. */
void note_files(void);
/* The hash of what a function notes, which runs in a scope of its own without gradients. */
uint64_t hash_of(void (*note)(void));

#endif
