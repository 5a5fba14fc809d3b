/* Choosing the allocations to refuse, and collecting what goes wrong. The runs happen in a child, so that a crash or a
   hang is one more line of the report, after which a new child goes on. */
#include "faults/run.h"
#include "support/test.h"

#include <execinfo.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_ALLOCATIONS = 1 << 15, STACK_DEPTH = 48, SHOWN_FRAMES = 14, MOST_PROBLEMS = 8, SECONDS_FOR_A_RUN = 120 };

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>

/* A run frees far less than this, and the default would make every allocation miss the processor's caches. */
__attribute__((visibility("default"))) const char *__asan_default_options(void) {
    return "quarantine_size_mb=8";
}
#endif

__attribute__((constructor)) static void set_environment(void) {
    /* Without its caches, the library asks the C library for every block and record. */
    setenv("TN_NO_MEMORY_CACHE", "1", true);
    /* With no zone, mktime replaces a string of its own in each call, and one that it gets back would look leaked. */
    setenv("TZ", "UTC0", true);
}

/* The parent and its children share this. */
static struct progress {
    bool surveyed, finished;
    struct expected expected;
    int64_t allocations[MOST_STAGES];
    uint64_t stacks[MOST_STAGES][MOST_ALLOCATIONS]; /* a hash of each allocation's */

    struct point point;
    _Atomic int64_t refusals; /* in the present run */
    void *frames[SHOWN_FRAMES];
    int frame_count; /* of its first refusal */

    int64_t runs[MODE_COUNT]; /* in which something was refused */
    int problem_count;
    char report[4000];
} * progress;

/* ---- Reporting ---- */

static void add_problem(const struct scenario *scenario, const char *problem) {
    static const char *const modes[] = {"refusing allocation", "refusing all from", "with room for handles:"};
    struct point point = progress->point;
    char *end = progress->report + strlen(progress->report);
    snprintf(end, sizeof progress->report - (size_t)(end - progress->report), "%s, %s, %s %lld: %s\n", scenario->name,
             scenario->stages[point.stage].name, modes[point.mode], (long long)point.number, problem);
    progress->problem_count++;
    if (getenv("TN_TEST_FAULT_STACKS")) {
        fputs(end, stderr);
        backtrace_symbols_fd(progress->frames, progress->frame_count, STDERR_FILENO);
    }
}

/* ---- The undisturbed run ---- */

static void survey_allocation(int stage, int64_t number, bool refused) {
    (void)refused;
    void *frames[STACK_DEPTH];
    uint64_t hash = 0;
    for (int i = backtrace(frames, STACK_DEPTH) - 1; i >= 0; i--)
        hash = (hash + (uintptr_t)frames[i]) * UINT64_C(0x9e3779b97f4a7c15);
    if (number < MOST_ALLOCATIONS)
        progress->stacks[stage][number] = hash;
    if (progress->allocations[stage] <= number)
        progress->allocations[stage] = number + 1;
}

static void survey(const struct scenario *scenario) {
    const char *problem = run_undisturbed(scenario, survey_allocation, &progress->expected);
    for (int i = 0; !problem && i < stage_count(scenario); i++)
        if (progress->allocations[i] > MOST_ALLOCATIONS)
            problem = "a stage allocates too often for one sweep";
    if (problem)
        add_problem(scenario, problem);
    progress->surveyed = true;
    progress->finished = problem != NULL;
}

/* ---- The disturbed runs ---- */

static bool has_a_new_stack(struct point point) {
    const uint64_t *stacks = progress->stacks[point.stage];
    int64_t first = 0;
    while (stacks[first] != stacks[point.number])
        first++;
    return first == point.number;
}

static bool is_chosen(const struct scenario *scenario, struct point point) {
    enum { ALWAYS_CHOSEN = 5, STRIDE = TEST_SANITIZED ? 11 : 3 };
    if (point.number < ALWAYS_CHOSEN || getenv("TN_TEST_EVERY_ALLOCATION"))
        return true;
    if (point.number % STRIDE != point.mode)
        return false;
    return point.mode == REFUSE_HANDLES || scenario->threaded || has_a_new_stack(point);
}

/* Whether the point lies past the last of its stage and mode. */
static bool is_past_the_end(const struct scenario *scenario, struct point point) {
    if (point.mode == REFUSE_HANDLES)
        return scenario->first_use || (point.number > 0 && progress->refusals == 0);
    return point.number >= progress->allocations[point.stage];
}

/* Moves on from the present point, if need be, to one that is to be run. */
static void settle(const struct scenario *scenario) {
    struct point *point = &progress->point;
    while (point->stage < stage_count(scenario)) {
        bool past = is_past_the_end(scenario, *point);
        if (past && point->mode + 1 < MODE_COUNT)
            *point = (struct point){point->stage, point->mode + 1, 0};
        else if (past)
            *point = (struct point){point->stage + 1, REFUSE_ONE, 0};
        else if (!is_chosen(scenario, *point))
            point->number++;
        else
            break;
    }
    progress->finished |= point->stage == stage_count(scenario) || progress->problem_count >= MOST_PROBLEMS;
}

static void end_run(const struct scenario *scenario, const char *problem) {
    if (problem)
        add_problem(scenario, problem);
    progress->runs[progress->point.mode] += progress->refusals > 0;
    progress->point.number++;
    settle(scenario);
}

static void watch_refusals(int stage, int64_t number, bool refused) {
    (void)stage, (void)number;
    if (refused && progress->refusals++ == 0 && getenv("TN_TEST_FAULT_STACKS"))
        progress->frame_count = backtrace(progress->frames, SHOWN_FRAMES);
}

static void run_points(const struct scenario *scenario) {
    /* The first call loads the unwinder. */
    void *frame;
    backtrace(&frame, 1);
    if (!scenario->first_use)
        warm_up(scenario);
    if (!progress->surveyed) {
        survey(scenario);
        settle(scenario);
        if (scenario->first_use)
            return;
    }
    while (!progress->finished) {
        alarm(SECONDS_FOR_A_RUN);
        progress->refusals = progress->frame_count = 0;
        end_run(scenario, run_disturbed(scenario, watch_refusals, &progress->expected, progress->point));
        if (scenario->first_use)
            return;
    }
}

static void run_child(const struct scenario *scenario) {
    fflush(NULL);
    pid_t child = test_fork();
    if (child == 0) {
        run_points(scenario);
        _exit(EXIT_SUCCESS);
    }
    int status = -1;
    if (child > 0 && waitpid(child, &status, 0) == child && status == 0)
        return;
    progress->finished = !progress->surveyed;
    end_run(scenario, WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM ? "it hung" : "it ended the process");
}

const char *sweep(const struct scenario *scenario) {
    static char report[sizeof progress->report];
    progress = mmap(NULL, sizeof *progress, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (progress == MAP_FAILED)
        return "there is no memory to share with a child";
    while (!progress->finished)
        run_child(scenario);
    int64_t allocations = 0;
    for (int i = 0; i < stage_count(scenario); i++)
        allocations += progress->allocations[i];
    printf("%s: of %lld allocations, refused %lld alone and %lld with the rest; refused %lld handles\n", scenario->name,
           (long long)allocations, (long long)progress->runs[REFUSE_ONE], (long long)progress->runs[REFUSE_THE_REST],
           (long long)progress->runs[REFUSE_HANDLES]);
    snprintf(report, sizeof report, "%s", progress->report);
    if (!*report && progress->runs[REFUSE_ONE] == 0)
        snprintf(report, sizeof report, "%s: nothing was refused", scenario->name);
    munmap(progress, sizeof *progress);
    return *report ? report : NULL;
}
