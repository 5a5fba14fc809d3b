/* 100,000 steps of training, with nothing that grows. */
#include "hosts/training.h"
#include "io/scratch.h"

#include <glob.h>
#include <malloc.h>

enum { STEPS = 100000, WARM_UP = 10000, BETWEEN_ERRORS = 4 * STEPS_IN_EPOCH, BETWEEN_SAVES = 5000 };
/* Less than a byte for each step. */
enum { HEAP_SLACK = 64 << 10 };
/* How the workers and the caller take turns decides whether their caches need another segment or two. */
enum { RESERVED_SLACK = 4 << 20 };

struct usage {
    int64_t handles, allocated, peak_reserved, heap, descriptors;
};

/* It is taken between epochs, when no worker holds a batch. */
static struct usage usage_of(tn_training_state *run) {
    EXPECT(!tn_loader_next(run->loader) && tn_memory_trim(tn_cpu()) == TN_OK);
    tn_memory_stats stats = {.size = sizeof stats};
    tn_memory_get_stats(tn_cpu(), &stats);
    glob_t descriptors;
    EXPECT(glob("/proc/self/fd/*", 0, NULL, &descriptors) == 0);
    struct mallinfo2 heap = mallinfo2();
    struct usage usage = {tn_live_handles(), stats.allocated, stats.peak_reserved,
                          (int64_t)(heap.uordblks + heap.hblkhd), (int64_t)descriptors.gl_pathc};
    globfree(&descriptors);
    return usage;
}

static void make_mistakes(tn_training_state *run) {
    tn_scope scope = tn_scope_begin();
    EXPECT_ERROR(tn_forward(run->model, tn_t(random_inputs(3))), TN_ERROR_SHAPE, "3");
    tn_tensor *scores = tn_forward(run->model, random_inputs(2));
    EXPECT_ERROR(tn_cross_entropy(scores, VECTOR_OF(TN_INT64, 0, 99), TN_REDUCE_MEAN), TN_ERROR_INDEX, "99");
    tn_tensor *loss = tn_sum(scores);
    EXPECT_OK(tn_backward(loss));
    EXPECT_ERROR(tn_backward(loss), TN_ERROR_AUTOGRAD, "");
    EXPECT_ERROR(tn_load("absent.npz"), TN_ERROR_IO, "absent.npz");
    tn_scope_end(scope);
}

static void train_until(tn_training_state *run, int64_t end) {
    while (run->step < end) {
        if (run->step % BETWEEN_SAVES == 0)
            EXPECT_NO_PROBLEM(save_and_load(run, "run"));
        make_mistakes(run);
        EXPECT(isfinite(train(run, BETWEEN_ERRORS)));
    }
}

TEST(memory_stays_flat_for_100000_steps) {
    scratch_begin();
    tn_training_state run = training_new(2);
    train_until(&run, WARM_UP);
    struct usage early = usage_of(&run);
    train_until(&run, STEPS);
    struct usage late = usage_of(&run);
    printf("from step %d to %d, the C heap went from %lld to %lld bytes, and the most reserved from %lld to %lld\n",
           WARM_UP, STEPS, (long long)early.heap, (long long)late.heap, (long long)early.peak_reserved,
           (long long)late.peak_reserved);
    ck_assert_int_eq(late.handles, early.handles);
    ck_assert_int_eq(late.allocated, early.allocated);
    ck_assert_int_eq(late.descriptors, early.descriptors);
    ck_assert_int_le(late.peak_reserved, early.peak_reserved + RESERVED_SLACK);
    ck_assert_int_le(late.heap, early.heap + HEAP_SLACK);
}
