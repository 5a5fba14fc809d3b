/* libFuzzer's way into a target, and the fixture around each input. A target also takes three flags of its own:

       --write-seeds=FOLDER   writes its seeds there, and ends
       --cpu-seconds=N        ends the search after this much CPU time, however busy the machine is
       --show-errors          prints each error that the library records, which shows how far an input gets */
#include "fuzz/fuzz.h"
#include "fuzz/libfuzzer.h"

#include <fcntl.h>
#include <sanitizer/lsan_interface.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

enum { TENSOR_BYTES = 64 << 20, SMALL_ELEMENTS = 1 << 12 };

bool keeps_objects;

static int first_folder, seed_folder;
static double cpu_seconds = INFINITY;

tn_device test_device(void) {
    return tn_cpu();
}

/* Most of a save's time would go on waiting for the disk. */
__attribute__((visibility("default"))) int fsync(int descriptor) {
    (void)descriptor;
    return 0;
}

/* ---- For the targets ---- */

void add_seed(const void *input, size_t size) {
    static int count;
    char name[32];
    snprintf(name, sizeof name, "seed-%03d", count++);
    int file = openat(seed_folder, name, O_WRONLY | O_CREAT | O_TRUNC, 0666);
    EXPECT(!tn_error() && write(file, input, size) == (ssize_t)size && close(file) == 0);
}

tn_status expect_outcome(bool succeeded, const char *fragment) {
    tn_status code = tn_error_code();
    EXPECT(succeeded == (code == TN_OK));
    EXPECT(succeeded || (*tn_error() && strstr(tn_error(), fragment)));
    tn_error_clear();
    return code;
}

bool is_small(tn_dims shape) {
    double elements = 1;
    for (int d = 0; d < shape.count; d++)
        elements *= fmax((double)shape.at[d], 1);
    return elements <= SMALL_ELEMENTS;
}

FILE *nowhere(void) {
    static FILE *file;
    file = file ? file : fopen("/dev/null", "w");
    return file;
}

/* ---- For libFuzzer ---- */

static void drop_warning(const char *message, void *data) {
    (void)message, (void)data;
}

static void show_error(tn_status code, const char *message, void *data) {
    (void)code, (void)data;
    fprintf(stderr, "%s\n", message);
}

static const char *flag_value(char **arguments, const char *flag) {
    for (; *arguments; arguments++)
        if (strncmp(*arguments, flag, strlen(flag)) == 0)
            return *arguments + strlen(flag);
    return NULL;
}

int LLVMFuzzerInitialize(int *count, char ***arguments) {
    (void)count;
    const char *seeds = flag_value(*arguments, "--write-seeds="), *seconds = flag_value(*arguments, "--cpu-seconds=");
    cpu_seconds = seconds ? strtod(seconds, NULL) : INFINITY;
    first_folder = open(".", O_PATH);
    tn_set_num_threads(1);
    tn_set_warning_handler(drop_warning, NULL, NULL);
    if (flag_value(*arguments, "--show-errors"))
        tn_set_error_handler(show_error, NULL, NULL);
    EXPECT_OK(tn_memory_set_limit(tn_cpu(), TENSOR_BYTES));
    if (!seeds)
        return 0;
    seed_folder = open(seeds, O_PATH);
    tn_scope scope = tn_scope_begin();
    tn_seed(0);
    make_seeds();
    EXPECT_OK(tn_scope_end(scope));
    exit(EXIT_SUCCESS);
}

/* On this signal libFuzzer prints its figures and ends, but without LeakSanitizer's last look. */
static void end_if_time_is_up(void) {
    if ((double)clock() / CLOCKS_PER_SEC < cpu_seconds)
        return;
    __lsan_do_leak_check();
    raise(SIGUSR1);
}

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size) {
    static int64_t handles, bytes;
    if (!keeps_objects) {
        handles = tn_live_handles();
        bytes = tn_memory_allocated(tn_cpu());
    }
    tn_scope scope = tn_scope_begin();
    tn_seed(0);
    try_input((const char *)input, size);
    EXPECT_OK(tn_scope_end(scope));
    EXPECT(keeps_objects || tn_live_handles() == handles);
    EXPECT(keeps_objects || tn_memory_allocated(tn_cpu()) == bytes);
    /* A target may have moved to its scratch folder. */
    EXPECT(fchdir(first_folder) == 0);
    end_if_time_is_up();
    return 0;
}
