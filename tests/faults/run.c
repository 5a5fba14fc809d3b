/* See run.h, and sweep.h for what is checked. */
#include "faults/run.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <poll.h>
#include <stdarg.h>
#include <string.h>

static char problem[TN_ERROR_MESSAGE_SIZE + 100];

/* Keeps the first. */
TN_PRINTF(1, 2) static void report(const char *format, ...) {
    va_list values;
    va_start(values, format);
    if (!*problem)
        vsnprintf(problem, sizeof problem, format, values);
    va_end(values);
}

static void expect_no_error(const char *when) {
    if (tn_error())
        report("%s: %s", when, tn_error());
    tn_error_clear();
}

int stage_count(const struct scenario *scenario) {
    int count = 0;
    while (count < MOST_STAGES && scenario->stages[count].run)
        count++;
    return count;
}

/* ---- A run's beginning and end ---- */

struct holdings {
    int64_t handles, tensor_bytes, pieces, descriptors;
};

static int64_t open_descriptors(void) {
    struct pollfd descriptors[128];
    const int count = sizeof descriptors / sizeof *descriptors;
    for (int i = 0; i < count; i++)
        descriptors[i] = (struct pollfd){.fd = i};
    poll(descriptors, count, 0);
    int64_t open = 0;
    for (int i = 0; i < count; i++)
        open += !(descriptors[i].revents & POLLNVAL);
    return open;
}

static struct holdings holdings(void) {
    return (struct holdings){tn_live_handles(), tn_memory_allocated(tn_cpu()), pieces_held(), open_descriptors()};
}

static void expect_no_leak(const char *what, int64_t before, int64_t after) {
    if (after > before)
        report("it leaked %s: %lld", what, (long long)(after - before));
}

static struct {
    stage_watcher watch;
    int stage;
    struct holdings before;
    /* What the run's context holds is freed in another, which keeps spare slots and records, and so must go too. */
    tn_context *context, *cleaner;
    bool uses_libzip;
    void *frames[16]; /* of the first refusal, if it does */
    int frame_count;
} run;

/* libzip 1.7 drops a member's decoder or encoder, of two blocks at most, when it has no memory for the record that
   would hold it. */
static int64_t blocks_lost_by_libzip(void) {
    Dl_info place, library;
    dladdr((void *)tn_version(), &library);
    for (int i = 0; i < run.frame_count && dladdr(run.frames[i], &place) && place.dli_fbase != library.dli_fbase; i++)
        if (place.dli_sname && (strcmp(place.dli_sname, "zip_close") == 0 || strstr(place.dli_sname, "zip_fopen")))
            return 2;
    return 0;
}

static void run_begin(const struct scenario *scenario, stage_watcher watch) {
    *problem = '\0';
    run.watch = watch;
    run.uses_libzip = scenario->uses_libzip;
    run.frame_count = 0;
    if (!scenario->first_use)
        run.before = holdings();
    run.context = tn_context_new();
    run.cleaner = tn_context_new();
    tn_context_swap(run.context);
    tn_scope_begin();
    tn_seed(0);
    if (scenario->prepare)
        scenario->prepare();
    expect_no_error("preparing");
}

static void run_end(void) {
    expect_no_error("noting");
    tn_context_swap(run.cleaner);
    tn_free(run.context);
    tn_context_swap(NULL);
    tn_free(run.cleaner);
}

static void expect_no_leaks(const struct scenario *scenario) {
    struct holdings after = holdings();
    expect_no_leak("bytes of tensors", run.before.tensor_bytes, after.tensor_bytes);
    if (scenario->first_use)
        return;
    expect_no_leak("handles", run.before.handles, after.handles);
    if (after.pieces > run.before.pieces)
        after.pieces -= blocks_lost_by_libzip();
    expect_no_leak("memory, in blocks and pages", run.before.pieces, after.pieces);
    if (!scenario->has_peers)
        expect_no_leak("file descriptors", run.before.descriptors, after.descriptors);
}

static void run_stages(const struct scenario *scenario, int first, int end, const char *when) {
    for (int i = first; i < end && !*problem; i++) {
        bool succeeded = scenario->stages[i].run();
        expect_no_error(when);
        if (!succeeded)
            report("%s, %s failed with no error", when, scenario->stages[i].name);
    }
}

static void watch_stage(int64_t number, bool refused) {
    if (refused && run.uses_libzip && run.frame_count == 0)
        run.frame_count = backtrace(run.frames, sizeof run.frames / sizeof *run.frames);
    run.watch(run.stage, number, refused);
}

const char *run_undisturbed(const struct scenario *scenario, stage_watcher watch, struct expected *expected) {
    int count = stage_count(scenario);
    run_begin(scenario, watch);
    for (run.stage = 0; run.stage < count; run.stage++) {
        expected->states[run.stage] = hash_of(scenario->note_state);
        refusals_begin((struct refusal_plan){-1, -1, NULL, watch ? watch_stage : NULL});
        run_stages(scenario, run.stage, run.stage + 1, "undisturbed");
        refusals_end();
    }
    expected->states[count] = hash_of(scenario->note_state);
    expected->results = hash_of(scenario->note_results);
    run_end();
    return *problem ? problem : NULL;
}

static void add_handles(int64_t count) {
    for (int64_t i = 0; i < count; i++)
        tn_default_generator();
}

void warm_up(const struct scenario *scenario) {
    enum { MOST_HANDLES = 4096 };
    /* A context gives its slots back to the table when it goes. */
    run_begin(&(struct scenario){0}, NULL);
    add_handles(MOST_HANDLES);
    run_end();
    run_undisturbed(scenario, NULL, &(struct expected){0});
}

/* ---- Disturbing a stage ---- */

/* How many more handles fit without an allocation. `list` gets the block that would have had to grow. */
static int64_t room_for_handles(const void **list) {
    int64_t room = 0;
    tn_scope scope = tn_scope_begin();
    refusals_begin((struct refusal_plan){.last = INT64_MAX});
    while (tn_ref(run.context))
        room++;
    *list = refusals_end().resized;
    tn_error_clear();
    tn_scope_end(scope);
    return room;
}

/* Fills the context's list of handles but for `room` of them, and gives its block. */
static const void *leave_room_for_handles(int64_t room) {
    tn_scope scope = tn_scope_begin();
    add_handles(room + 1);
    tn_scope_end(scope);
    const void *list;
    /* The first count clears out the entries of freed handles. */
    room_for_handles(&list);
    add_handles(room_for_handles(&list) - room);
    if (!list)
        report("the table of handles filled before the scope's list");
    return list;
}

static struct refusal_plan plan_for(struct point point) {
    if (point.mode == REFUSE_HANDLES)
        return (struct refusal_plan){-1, -1, leave_room_for_handles(point.number), watch_stage};
    return (struct refusal_plan){point.number, point.mode == REFUSE_ONE ? point.number : INT64_MAX, NULL, watch_stage};
}

static bool is_fitting_error(const struct scenario *scenario) {
    tn_status code = tn_error_code();
    if (code == TN_ERROR_MEMORY)
        return strcasestr(tn_error(), "memory") != NULL;
    return scenario->has_peers && (code == TN_ERROR_PEER || code == TN_ERROR_TIMEOUT);
}

/* Runs the stage under the plan, and returns whether it failed. The error is then cleared. */
static bool disturb(const struct scenario *scenario, struct point point) {
    struct refusal_plan plan = plan_for(point);
    tn_modes before, after;
    tn_get_modes(&before);
    tn_scope scope = tn_scope_begin();
    refusals_begin(plan);
    bool succeeded = scenario->stages[point.stage].run(), failed = tn_error() != NULL;
    for (int i = point.stage + 1; failed && i < stage_count(scenario); i++)
        if (scenario->stages[i].run())
            report("%s succeeded with an error pending", scenario->stages[i].name);
    refusals_end();
    tn_get_modes(&after);
    if (memcmp(&before, &after, sizeof before) != 0)
        report("it changed the modes");
    if (succeeded == failed)
        report("its result says that it %s, and the error is: %s", succeeded ? "succeeded" : "failed",
               failed ? tn_error() : "none");
    if (!failed)
        return false;
    if (!is_fitting_error(scenario))
        report("the error has code %d: %s", (int)tn_error_code(), tn_error());
    tn_error_clear();
    int64_t handles = tn_live_handles();
    tn_scope_end(scope);
    if (!scenario->threaded && tn_live_handles() != handles)
        report("it failed, and left handles in the caller's scope");
    return true;
}

const char *run_disturbed(const struct scenario *scenario, stage_watcher watch, const struct expected *expected,
                          struct point point) {
    int count = stage_count(scenario);
    const struct stage *stage = &scenario->stages[point.stage];
    run_begin(scenario, watch);
    run.stage = point.stage;
    run_stages(scenario, 0, point.stage, "beforehand");
    bool failed = disturb(scenario, point);
    if (failed && hash_of(scenario->note_state) != expected->states[point.stage])
        report("it failed, and changed the state");
    if (failed && stage->recover)
        stage->recover();
    run_stages(scenario, point.stage + !failed, count, "afterwards");
    if (!*problem && (hash_of(scenario->note_state) != expected->states[count] ||
                      hash_of(scenario->note_results) != expected->results))
        report(failed ? "trying again gave other bits" : "it succeeded, but gave other bits");
    run_end();
    expect_no_leaks(scenario);
    return *problem ? problem : NULL;
}
