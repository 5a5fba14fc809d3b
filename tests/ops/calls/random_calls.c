/* Calls every registered op by name, with seeded random arguments, under limits on memory and time.

   TN_CALL_SEED is the first seed and TN_CALL_COUNT the calls of each op. TN_CALL_OPS keeps to the ops that a pattern
   matches, as in "linalg_*". The calls run in a child, and after a crash a new child goes on from the next one, so one
   run lists every fault. */
#include "ops/calls/recipe.h"

#include <fnmatch.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

enum { DEFAULT_COUNT = 40, MEMORY_LIMIT = 8 << 20, CPU_SECONDS_FOR_A_CALL = 10, MOST_FAULTS_OF_AN_OP = 4 };

/* It lies in memory that the test shares with its children. */
struct search {
    const char *pattern;
    int64_t first_seed, count;
    int64_t op, turn; /* the call in progress */
    int64_t op_faults, op_successes;
    int64_t ops, calls, successes, faults;
    struct verdict verdict;
    bool drawn;
};

static int64_t from_environment(const char *name, int64_t otherwise) {
    const char *text = getenv(name);
    return text ? strtoll(text, NULL, 10) : otherwise;
}

static void report(struct search *search, const char *fault) {
    struct subject subject;
    struct recipe recipe;
    int64_t seed = search->first_seed + search->turn;
    subject_init(&subject, tn_op_at(search->op));
    fprintf(stderr, "TN_CALL_OPS=%s TN_CALL_SEED=%lld TN_CALL_COUNT=1: %s: %s\n", subject.name, (long long)seed,
            search->verdict.stage, fault);
    search->faults++;
    search->op_faults++;
    if (!search->drawn)
        return;
    tn_scope scope = tn_scope_begin();
    recipe_draw(&recipe, &subject, seed);
    fputs("    ", stderr);
    recipe_print(&recipe, stderr);
    fputs("\n", stderr);
    tn_error_clear();
    tn_scope_end(scope);
}

static void make_call(struct search *search, const struct subject *subject) {
    struct verdict *verdict = &search->verdict;
    struct recipe recipe;
    int64_t handles = tn_live_handles(), bytes = tn_memory_allocated(tn_cpu());
    *verdict = (struct verdict){.op = subject->name, .stage = "drawing arguments"};
    search->drawn = false;
    search->calls++;
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_sec = CPU_SECONDS_FOR_A_CALL}, NULL);
    tn_scope scope = tn_scope_begin();
    recipe_draw(&recipe, subject, search->first_seed + search->turn);
    search->drawn = true;
    recipe_check(&recipe, verdict);
    tn_scope_end(scope);
    search->successes += verdict->succeeded;
    search->op_successes += verdict->succeeded;
    if (*verdict->fault)
        report(search, verdict->fault);
    else if (tn_error())
        report(search, tn_error());
    else if (tn_live_handles() != handles || tn_memory_allocated(tn_cpu()) != bytes)
        report(search, "it leaked");
    tn_error_clear();
}

static void call_op(struct search *search) {
    struct subject subject;
    subject_init(&subject, tn_op_at(search->op));
    for (; search->turn < search->count && search->op_faults < MOST_FAULTS_OF_AN_OP; search->turn++)
        make_call(search, &subject);
    search->ops++;
    if (search->op_successes == 0 && search->count >= DEFAULT_COUNT) {
        fprintf(stderr, "no call of %s succeeded\n", subject.name);
        search->faults++;
    }
}

static void stop_slow_call(int signal_number) {
#ifdef __SANITIZE_ADDRESS__
    __sanitizer_print_stack_trace();
#endif
    raise(signal_number);
}

static void go_on_in_child(struct search *search) {
    tn_memory_trim(tn_cpu());
    tn_memory_set_limit(tn_cpu(), tn_memory_reserved(tn_cpu()) + MEMORY_LIMIT);
    alarm(0); /* each call has a timer of its own */
    sigaction(SIGPROF, &(struct sigaction){.sa_handler = stop_slow_call, .sa_flags = SA_RESETHAND}, NULL);
    for (; search->op < tn_op_count(); search->op++) {
        if (fnmatch(search->pattern, tn_op_name(tn_op_at(search->op)), FNM_EXTMATCH) == 0)
            call_op(search);
        search->turn = search->op_faults = search->op_successes = 0;
    }
#ifdef __SANITIZE_ADDRESS__
    search->faults += __lsan_do_recoverable_leak_check();
#endif
    _exit(EXIT_SUCCESS);
}

TEST(every_op_takes_random_arguments) {
    if (test_device().type != TN_DEVICE_CPU)
        return; /* a forked child cannot use a GPU */
    struct search *shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    const char *pattern = getenv("TN_CALL_OPS");
    EXPECT(shared != MAP_FAILED);
    *shared = (struct search){.pattern = pattern ? pattern : "*",
                              .first_seed = from_environment("TN_CALL_SEED", 0),
                              .count = from_environment("TN_CALL_COUNT", DEFAULT_COUNT)};
    while (shared->op < tn_op_count()) {
        int status;
        pid_t child = test_fork();
        if (child == 0)
            go_on_in_child(shared);
        EXPECT(child > 0 && waitpid(child, &status, 0) == child);
        if (status == 0)
            continue;
        EXPECT(shared->op < tn_op_count());
        report(shared, WIFSIGNALED(status) && WTERMSIG(status) == SIGPROF ? "it ran out of time" : "it crashed");
        shared->turn++;
    }
    struct search search = *shared;
    munmap(shared, sizeof *shared);
    printf("%lld calls of %lld ops, of which %lld succeeded\n", (long long)search.calls, (long long)search.ops,
           (long long)search.successes);
    if (search.faults > 0)
        ck_abort_msg("%lld faults; each is listed above, with the variables that repeat it", (long long)search.faults);
    EXPECT(search.calls > 0 && search.calls == search.ops * search.count);
    EXPECT(pattern || search.ops == tn_op_count());
}
