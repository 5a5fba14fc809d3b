/* Runs that are killed, or that fill the disk, end on the same bits as an unbroken one. Each life of a run is a child
   process, on the CPU, which starts from a seed of its own and from whatever checkpoint there is. */
#include "resume/disk.h"
#include "resume/run.h"

#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { FIRST_SEED = 1, WORKERS = 2, SAVE_EVERY = 2, FINISHED = 0, FAILED = 1, DISK_FULL = 2 };

/* How a life ends. Members that are 0 play no part. */
struct fate {
    int fatal_item;    /* it is killed as it loads this item, counting from 1 */
    int64_t step;      /* the rest apply to the save after this step */
    rlim_t file_limit; /* files can grow this far */
    enum disk_call failing_call;
    bool killed;     /* at that limit or that call; otherwise the save fails */
    int signal_pipe; /* it writes a byte here before the save, and at its end saves for ever */
};

static atomic_int items_left;

static void count_item(void) {
    if (atomic_fetch_sub(&items_left, 1) == 1)
        kill(getpid(), SIGKILL);
}

static void die(int signal_number) {
    (void)signal_number;
    kill(getpid(), SIGKILL);
}

static tn_training_state resumed(uint64_t seed, int64_t workers, void (*on_item)(void)) {
    bool saved = access(CHECKPOINT, F_OK) == 0;
    tn_training_state run = run_new(saved ? seed : FIRST_SEED, tn_cpu(), workers, on_item);
    if (saved)
        tn_load_training_state(&run, CHECKPOINT);
    return run;
}

static void arrange(const struct fate *fate) {
    if (fate->file_limit) {
        signal(SIGXFSZ, fate->killed ? die : SIG_IGN);
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){fate->file_limit, fate->file_limit});
    }
    disk_fail_at(fate->failing_call, fate->killed);
    if (fate->signal_pipe && write(fate->signal_pipe, "", 1) != 1)
        _exit(FAILED);
}

static int live(const struct fate *fate) {
    atomic_store(&items_left, fate->fatal_item);
    tn_training_state run = resumed((uint64_t)getpid(), WORKERS, count_item);
    while (run.step < RUN_STEPS && !tn_error()) {
        run_until(&run, run.step + SAVE_EVERY);
        if (run.step == fate->step)
            arrange(fate);
        if (!tn_error() && tn_save_training_state(&run, CHECKPOINT) == TN_ERROR_IO && strstr(tn_error(), CHECKPOINT))
            return DISK_FULL;
    }
    while (fate->signal_pipe && !tn_error())
        tn_save_training_state(&run, CHECKPOINT);
    return tn_error() ? FAILED : FINISHED;
}

static pid_t begin_life(struct fate fate) {
    pid_t child = test_fork();
    if (child == 0)
        _exit(live(&fate));
    EXPECT(child > 0);
    return child;
}

/* The exit status, or minus the signal. */
static int end_of(pid_t child) {
    int status = 0;
    EXPECT(waitpid(child, &status, 0) == child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

/* On one thread, as a forked child is. */
static tn_list *unbroken(void) {
    tn_set_num_threads(1);
    tn_training_state run = run_new(FIRST_SEED, tn_cpu(), 0, NULL);
    run_until(&run, RUN_STEPS);
    return run_snapshot(&run);
}

/* Finishes the run here. Gives the step that it resumed from. */
static int64_t expect_same_ending(tn_list *ending) {
    tn_scope scope = tn_scope_begin();
    tn_training_state run = resumed(99, 1, NULL);
    int64_t start = run.step;
    run_until(&run, RUN_STEPS);
    expect_same_bits(run_snapshot(&run), ending);
    tn_scope_end(scope);
    return start;
}

TEST(a_run_that_is_killed_again_and_again_as_it_loads_data) {
    tn_list *ending = unbroken();
    scratch_begin();
    int lives = 0, end = -SIGKILL;
    while (end == -SIGKILL) {
        end = end_of(begin_life((struct fate){.fatal_item = 1 + 3 * lives++}));
        expect_same_ending(ending);
    }
    EXPECT(end == FINISHED && lives > 3);
    EXPECT(expect_same_ending(ending) == RUN_STEPS);
}

/* The size of the checkpoint after a step; it is the same after every later one. */
static rlim_t size_of_a_checkpoint(void) {
    tn_training_state run = run_new(FIRST_SEED, tn_cpu(), 0, NULL);
    run_until(&run, SAVE_EVERY);
    struct stat status;
    EXPECT(tn_save_training_state(&run, CHECKPOINT) == TN_OK && stat(CHECKPOINT, &status) == 0 &&
           unlink(CHECKPOINT) == 0);
    return (rlim_t)status.st_size;
}

/* Each of the five saves, the first included, stops further into the file: from its first byte to its last. */
TEST_LOOP(a_save_that_is_killed_or_fills_the_disk_leaves_the_last_checkpoint, 2) {
    bool killed = _i == 1;
    tn_list *ending = unbroken();
    scratch_begin();
    rlim_t size = size_of_a_checkpoint();
    for (int64_t step = SAVE_EVERY; step <= RUN_STEPS; step += SAVE_EVERY) {
        rlim_t limit = 1 + (size - 2) * (rlim_t)(step - SAVE_EVERY) / (RUN_STEPS - SAVE_EVERY);
        struct fate fate = {.step = step, .file_limit = limit, .killed = killed};
        EXPECT(end_of(begin_life(fate)) == (killed ? -SIGKILL : DISK_FULL));
        EXPECT(expect_same_ending(ending) == step - SAVE_EVERY);
    }
    EXPECT(end_of(begin_life((struct fate){0})) == FINISHED);
    EXPECT(expect_same_ending(ending) == RUN_STEPS);
    EXPECT(killed || strcmp(scratch_names(), CHECKPOINT " ") == 0);
}

/* Many file systems report a full disk only when the file is synced. */
TEST_LOOP(a_save_that_is_killed_or_fails_after_its_last_byte_leaves_a_whole_checkpoint, 2) {
    bool killed = _i == 1;
    tn_list *ending = unbroken();
    for (enum disk_call call = SYNC_FILE; call <= SYNC_FOLDER; call++) {
        scratch_begin();
        struct fate fate = {.step = 2 * SAVE_EVERY, .failing_call = call, .killed = killed};
        EXPECT(end_of(begin_life(fate)) == (killed ? -SIGKILL : DISK_FULL));
        EXPECT(expect_same_ending(ending) == (call == SYNC_FOLDER ? 2 * SAVE_EVERY : SAVE_EVERY));
        EXPECT(killed || strcmp(scratch_names(), CHECKPOINT " ") == 0);
    }
}

/* The delays only spread the kills over saves, renames and steps. Wherever one lands, the run must resume. */
TEST(a_run_that_is_killed_from_outside_at_any_moment) {
    tn_list *ending = unbroken();
    for (useconds_t delay = 0; delay < 20000; delay += 50 + delay / 2) {
        scratch_begin();
        int ends[2];
        char byte;
        EXPECT(pipe(ends) == 0);
        pid_t child = begin_life((struct fate){.step = 2 * SAVE_EVERY, .signal_pipe = ends[1]});
        close(ends[1]);
        bool saving = read(ends[0], &byte, 1) == 1;
        close(ends[0]);
        usleep(delay);
        kill(child, SIGKILL);
        EXPECT(end_of(child) == -SIGKILL && saving);
        EXPECT(expect_same_ending(ending) >= SAVE_EVERY);
    }
}
