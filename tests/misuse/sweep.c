/* Calls every exported function wrongly, one argument at a time.

   For each function it first searches the good specimens for a call that succeeds, so that the bad argument is all
   that is wrong with the calls that follow. Each argument, member of a struct and item of an array then takes each odd
   and bad specimen of its type. The good call is also made with an error pending, and then with NULL for each handle.

   The calls run in a child process. If that crashes, hangs or swells, another goes on from the next argument, so one
   run lists every fault. TN_TEST_FUNCTIONS is a shell pattern that picks the functions to call. */
#include "misuse/misuse.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <ftw.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* One call, which should take well under a second, is stopped at these. */
enum { MOST_PROCESSOR_SECONDS = 3, MOST_SECONDS = 30, MOST_RESIDENT_BYTES = 1 << 30, LOOKS_PER_SECOND = 10 };
enum { SEARCHING = -1, REPORT_LINES = 12 };

char scratch_folder[] = "/tmp/tensor-misuse-XXXXXX";

/* What the child shares with its parent. */
static struct progress {
    int function, slot;
    char call[1024];
    atomic_int calls;
    int called, succeeded, faults;
} * progress;

static int report_file;

static void report(const char *fault, const char *detail) {
    dprintf(report_file, "%s %s%s%.300s\n", progress->call, fault, *detail ? " -- " : "", detail);
    progress->faults++;
}

/* ---- The child ---- */

static void describe(const struct attempt *attempt) {
    const struct plan *plan = attempt->plan;
    char *text = stpcpy(stpcpy(progress->call, plan->function->name), "(");
    for (int i = 0; i < plan->count; i++) {
        const struct slot *slot = &plan->slots[i];
        if (i == attempt->change.slot)
            text = stpcpy(stpcpy(stpcpy(stpcpy(text, slot->path), "=<"), attempt->change.specimen), "> ");
        else if (slot->parent < 0)
            text = stpcpy(stpcpy(text, slot->specimen), " ");
    }
    stpcpy(text - (plan->count > 0), attempt->with_error_pending ? "), with an error pending," : ")");
}

static void run(struct attempt *attempt) {
    describe(attempt);
    progress->calls++;
    attempt_run(attempt);
    if (attempt->fault)
        report(attempt->fault, attempt->error.message);
}

/* Tries the specimens as they are, and then each other good one of each slot. */
static bool search_near(struct plan *plan, bool far, tn_saved_error *first_error) {
    struct attempt attempt = {.plan = plan, .change = {-1, NULL}};
    if (!far)
        run(&attempt);
    if (!first_error->code)
        *first_error = attempt.error;
    for (int i = 0; far && i < plan->count && !attempt.succeeded && !attempt.fault; i++) {
        struct slot *slot = &plan->slots[i];
        char before[SPECIMEN_ROOM];
        memcpy(before, slot->specimen, sizeof before);
        const char *rest = slot->has_default || slot->traits & ONLY_GOOD ? NULL : slot->good;
        while (!attempt.succeeded && (rest = next_specimen(rest, slot->specimen)))
            if (!is(slot->specimen, before))
                run(&attempt);
        if (!attempt.succeeded)
            memcpy(slot->specimen, before, sizeof before);
    }
    return attempt.succeeded;
}

/* Gives one specimen to all the tensors that no rule speaks of. False if there are none. */
static bool set_tensors(struct plan *plan, const char *specimen) {
    bool any = false;
    for (struct slot *slot = plan->slots; slot < plan->slots + plan->count; slot++) {
        if (slot->good == type_tn_tensor_p.good && !slot->has_default) {
            memcpy(slot->specimen, specimen, SPECIMEN_ROOM);
            any = true;
        }
    }
    return any;
}

/* Leaves the plan with specimens that succeed, if it finds some. */
static bool search(struct plan *plan, tn_saved_error *first_error) {
    char tensor[SPECIMEN_ROOM];
    for (int far = 0; far < 2; far++) {
        for (const char *rest = type_tn_tensor_p.good; (rest = next_specimen(rest, tensor));) {
            bool has_tensors = set_tensors(plan, tensor);
            if (search_near(plan, far, first_error))
                return true;
            if (!has_tensors)
                break;
        }
    }
    next_specimen(type_tn_tensor_p.good, tensor);
    set_tensors(plan, tensor);
    return false;
}

/* It stops at the first fault, since the next would most likely be the same. */
static bool try_specimens(const struct plan *plan, int slot, const char *list, bool must_fail) {
    char specimen[SPECIMEN_ROOM];
    while ((list = next_specimen(list, specimen))) {
        struct attempt attempt = {.plan = plan, .change = {slot, specimen}, .must_fail = must_fail};
        run(&attempt);
        if (attempt.fault)
            return false;
    }
    return true;
}

static void sweep_slot(const struct plan *plan, int index) {
    const struct slot *slot = &plan->slots[index];
    /* This is what a call gets from one that failed inside its brackets. */
    if (slot->type->form == FORM_HANDLE || slot->type->form == FORM_ADDRESS)
        run(&(struct attempt){.plan = plan, .change = {index, "NULL"}, .with_error_pending = true});
    bool was_left_out = slot->has_default && slot->type->form > FORM_INTEGER && !(slot->traits & ONLY_NULL);
    if (try_specimens(plan, index, slot->bad, true) && try_specimens(plan, index, slot->odd, false) && was_left_out)
        try_specimens(plan, index, slot->specimen, false);
}

static void sweep_function(const char *name) {
    /* The search changes a copy, since other functions' specimens are made from the plan. */
    struct slot slots[MOST_SLOTS];
    struct plan copy = *plan_for(name), *plan = &copy;
    copy.slots = memcpy(slots, copy.slots, (size_t)copy.count * sizeof *slots);
    /* The parent watches for hangs. This is in case it has gone. */
    alarm(10 * MOST_SECONDS);
    int first_slot = progress->slot;
    progress->slot = SEARCHING;
    tn_saved_error error = {0};
    bool succeeds = !(plan->traits & CANNOT_SUCCEED) && search(plan, &error);
    if (first_slot == SEARCHING) {
        progress->called++;
        progress->succeeded += succeeds;
        if (!succeeds && !(plan->traits & CANNOT_SUCCEED)) {
            describe(&(struct attempt){.plan = plan, .change = {-1, NULL}});
            report("never succeeds: give it specimens in rules.c", error.message);
        }
        run(&(struct attempt){.plan = plan, .change = {-1, NULL}, .with_error_pending = true});
    }
    for (progress->slot = first_slot < 0 ? 0 : first_slot; progress->slot < plan->count; progress->slot++)
        sweep_slot(plan, progress->slot);
    stop_worker();
    const char *leak = find_leak();
    if (leak)
        report(leak, "in this call or an earlier one of the function");
}

static void run_child(int output) {
    const char *pattern = getenv("TN_TEST_FUNCTIONS");
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    attempt_begin_process();
    for (; progress->function < function_count; progress->function++, progress->slot = SEARCHING)
        if (!pattern || fnmatch(pattern, functions[progress->function].name, FNM_EXTMATCH) == 0)
            sweep_function(functions[progress->function].name);
    strcpy(progress->call, "the process's exit");
    progress->calls++;
    if (ftruncate(output, 0) != 0)
        abort();
    /* LeakSanitizer looks now. */
    exit(EXIT_SUCCESS);
}

/* ---- The parent ---- */

static double seconds_on(clockid_t clock) {
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static int64_t resident_bytes(pid_t child) {
    char text[64] = "";
    snprintf(text, sizeof text, "/proc/%d/statm", (int)child);
    FILE *file = fopen(text, "r");
    const char *pages = file && fgets(text, sizeof text, file) ? strchr(text, ' ') : NULL;
    if (file)
        fclose(file);
    return pages ? strtoll(pages, NULL, 10) * sysconf(_SC_PAGESIZE) : 0;
}

/* Returns NULL once the child has closed `alive`; or the reason to stop it. */
static const char *watch(pid_t child, int alive) {
    clockid_t processor = CLOCK_MONOTONIC;
    clock_getcpuclockid(child, &processor);
    double began = 0, began_on_processor = 0;
    for (int calls = -1; poll(&(struct pollfd){.fd = alive, .events = POLLIN}, 1, 1000 / LOOKS_PER_SECOND) <= 0;) {
        if (calls != progress->calls) {
            calls = progress->calls;
            began = seconds_on(CLOCK_MONOTONIC);
            began_on_processor = seconds_on(processor);
        }
        if (resident_bytes(child) > MOST_RESIDENT_BYTES)
            return "takes memory without end";
        if (seconds_on(CLOCK_MONOTONIC) - began > MOST_SECONDS ||
            seconds_on(processor) - began_on_processor > MOST_PROCESSOR_SECONDS)
            return "hangs";
    }
    return NULL;
}

static void show_output(const char *path) {
    char line[512];
    FILE *file = fopen(path, "r");
    for (int i = 0; file && i < REPORT_LINES && fgets(line, sizeof line, file); i++)
        dprintf(report_file, "    %s", line);
    if (file)
        fclose(file);
}

/* Runs a child from where the last one stopped. */
static void supervise_child(void) {
    char path[sizeof scratch_folder + 16];
    snprintf(path, sizeof path, "%s/output", scratch_folder);
    int output = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND, 0600), alive[2], status;
    EXPECT(output >= 0 && pipe2(alive, O_CLOEXEC) == 0);
    fflush(NULL);
    pid_t child = test_fork();
    EXPECT(child >= 0);
    if (child == 0)
        run_child(output);
    close(alive[1]);
    const char *fault = watch(child, alive[0]);
    if (fault)
        kill(child, SIGKILL);
    EXPECT(waitpid(child, &status, 0) == child);
    close(alive[0]);
    close(output);
    if (!fault && status == 0)
        return;

    report(fault ? fault : "crashes", !fault && WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "");
    show_output(path);
    if (progress->slot == SEARCHING)
        progress->function++;
    else
        progress->slot++;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status;
    (void)kind;
    (void)place;
    return remove(path);
}

TEST(every_function_survives_every_bad_argument) {
    progress = mmap(NULL, sizeof *progress, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    report_file = dup(STDOUT_FILENO);
    EXPECT(progress != MAP_FAILED && report_file >= 0 && mkdtemp(scratch_folder));
    progress->slot = SEARCHING;
    while (progress->function < function_count)
        supervise_child();
    EXPECT(nftw(scratch_folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS) == 0);
    printf("%d calls of %d functions, of which %d succeed with good arguments\n", progress->calls, progress->called,
           progress->succeeded);
    ck_assert_msg(progress->faults == 0, "the %d faults are listed above", progress->faults);
    EXPECT(progress->called > 0);
}
