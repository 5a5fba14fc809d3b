/* The profiler's table and trace. */
#include "profiler/profile.h"

#include <jansson.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

/* ---- The table ---- */

/* It lasts until the next call. */
static const char *table_of(tn_profiler *profiler, const tn_profiler_table_options *options) {
    static char text[1 << 14];
    FILE *file = fmemopen(text, sizeof text, "w");
    tn_profiler_fprint(file, profiler, options);
    fclose(file);
    EXPECT(!tn_error());
    return text;
}

static int count_lines(const char *text) {
    int lines = 0;
    for (; *text; text++)
        lines += *text == '\n';
    return lines;
}

static tn_profiler *profile_negations(void) {
    tn_tensor *small = MATRIX(1, 2, 1), *large = MATRIX(16, 32, 1);
    tn_profiler *profiler = tn_profiler_start(NULL);
    tn_exp(MATRIX(64, 64, 1));
    for (int i = 0; i < 30; i++)
        tn_neg(i < 20 ? small : large);
    tn_profiler_stop(profiler);
    return profiler;
}

TEST(rows_are_grouped_sorted_and_limited) {
    tn_profiler *profiler = profile_negations();
    tn_profiler_table_options options = tn_profiler_table_defaults();
    options.sort_by = TN_PROFILER_BY_CALLS;
    options.row_limit = 1;
    const char *table = table_of(profiler, &options);
    EXPECT(count_lines(table) == 3 && strstr(table, "Calls  Name\n") && strstr(table, "30.00 KiB           30  neg\n"));
    EXPECT((strstr(table, "Self GPU") != NULL) == (test_device().type == TN_DEVICE_CUDA));
    options.group_by_input_shape = true;
    options.row_limit = TN_NONE;
    options.sort_by = test_device().type == TN_DEVICE_CUDA ? TN_PROFILER_BY_GPU_MEMORY : TN_PROFILER_BY_CPU_MEMORY;
    table = table_of(profiler, &options);
    const char *large = strstr(table, " 10  neg  float32[16, 32]\n"),
               *small = strstr(table, " 20  neg  float32[1, 2]\n");
    const char *between = strstr(table, " 1  exp  float32[64, 64]\n");
    EXPECT(large && between && small && large < between && between < small);
}

TEST(a_range_inside_its_namesake_counts_once_in_the_total) {
    tn_tensor *x = MATRIX(16, 32, 1);
    tn_profiler *profiler = tn_profiler_start(NULL);
    tn_record_function("nested");
    tn_record_function("nested");
    tn_neg(x);
    tn_profiler_stop(profiler);
    EXPECT(strstr(table_of(profiler, NULL), " 2.00 KiB            2  nested\n"));
}

TEST(the_table_shows_control_characters_and_dropped_events) {
    tn_profiler_options options = tn_profiler_defaults();
    options.max_bytes = 3000;
    const char *table = table_of(profile_step("two\nlines \x1b %s", &options), NULL);
    EXPECT(strstr(table, "  two\\x0alines \\x1b %s\n") && strstr(table, "later events were dropped"));
    options.max_bytes = 0;
    EXPECT(strstr(table_of(profile_step("step", &options), NULL), "\n0 events in 0 rows"));
}

TEST(bad_tables_are_errors) {
    tn_profiler *profiler = profile_step("step", NULL);
    char text[16];
    FILE *small = fmemopen(text, sizeof text, "w");
    tn_profiler_table_options options = tn_profiler_table_defaults();
    EXPECT_ERROR(tn_profiler_fprint(small, profiler, &options), TN_ERROR_IO, "cannot write the table");
    options.row_limit = -1;
    EXPECT_ERROR(tn_profiler_fprint(small, profiler, &options), TN_ERROR_ARGUMENT, "`row_limit` cannot be -1");
    options.sort_by = (tn_profiler_order)9;
    EXPECT_ERROR(tn_profiler_fprint(small, profiler, &options), TN_ERROR_ARGUMENT, "9 is not a tn_profiler_order");
    EXPECT_ERROR(tn_profiler_fprint(NULL, profiler, NULL), TN_ERROR_ARGUMENT, "`file` is NULL");
    fclose(small);
}

/* ---- The trace ---- */

static json_t *trace_of(tn_profiler *profiler) {
    char path[] = P_tmpdir "/tensor-trace-XXXXXX";
    close(mkstemp(path));
    tn_profiler_export_chrome_trace(profiler, path);
    json_t *trace = json_load_file(path, 0, NULL);
    unlink(path);
    EXPECT(trace && !tn_error());
    return trace;
}

static bool has_text(json_t *object, const char *key, const char *text) {
    const char *value = json_string_value(json_object_get(object, key));
    return value && strcmp(value, text) == 0;
}

static json_t *find_slice(json_t *trace, const char *category, const char *name) {
    json_t *events = json_object_get(trace, "traceEvents");
    for (size_t i = 0; i < json_array_size(events); i++)
        if (has_text(json_array_get(events, i), "cat", category) && has_text(json_array_get(events, i), "name", name))
            return json_array_get(events, i);
    return NULL;
}

TEST(a_trace_lists_the_ops_of_a_step) {
    tn_profiler *profiler = profile_step("step", NULL);
    json_t *trace = trace_of(profiler), *expected = json_pack("[[i, i], [i, i]]", 2, 3, 256, 3), *shapes = NULL;
    json_int_t thread = 0;
    double start = 0, duration = 0;
    json_unpack(find_slice(trace, "cpu_op", "linear"), "{s:I, s:f, s:f, s:{s:o}}", "tid", &thread, "ts", &start, "dur",
                &duration, "args", "Input Dims", &shapes);
    tn_profiler_event linear = event_named(profiler, "linear");
    EXPECT(json_equal(shapes, expected) && thread == linear.thread);
    EXPECT(llround(start * 1e3) == linear.start && llround(duration * 1e3) == linear.total.cpu_time);
    EXPECT(find_slice(trace, "backward", "tanh backward") && !find_slice(trace, "gpu_op", "linear"));
    EXPECT((find_slice(trace, "gpu_op", "_matmul") != NULL) == (test_device().type == TN_DEVICE_CUDA));
    json_decref(expected);
    json_decref(trace);
}

#define UNKNOWN "\xef\xbf\xbd"

static const struct {
    const char *given, *read;
} names[] = {
    {"", NULL},
    {"\"}, \\ \\u0000 %n\n\t\x01\x7f", NULL},
    {"\xc3\xa9 \xe2\x80\xa8 \xf0\x9f\x94\xa5", NULL},
    {"caf\xe9 \xf0\x9f\x94\xa5", "caf" UNKNOWN " \xf0\x9f\x94\xa5"},
    {"cut \xe2\x82", "cut " UNKNOWN UNKNOWN},
    {"\xed\xa0\x80|\xc0\x80|\xf4\x90\x80\x80",
     UNKNOWN UNKNOWN UNKNOWN "|" UNKNOWN UNKNOWN "|" UNKNOWN UNKNOWN UNKNOWN UNKNOWN},
};

TEST_LOOP(a_name_may_hold_any_bytes, COUNT_OF(names)) {
    tn_profiler *profiler = profile_step(names[_i].given, NULL);
    json_t *trace = trace_of(profiler);
    EXPECT(find_slice(trace, "user_annotation", names[_i].read ? names[_i].read : names[_i].given));
    EXPECT(count_named(profiler, names[_i].given) == 1);
    json_decref(trace);
}

TEST(a_long_name_is_kept_whole) {
    static char name[100000];
    memset(name, 'n', sizeof name - 1);
    json_t *trace = trace_of(profile_step(name, NULL));
    EXPECT(find_slice(trace, "user_annotation", name));
    json_decref(trace);
}

TEST(an_empty_profile_is_a_valid_trace) {
    tn_profiler *profiler = tn_profiler_start(NULL);
    tn_profiler_stop(profiler);
    json_t *trace = trace_of(profiler), *events = json_object_get(trace, "traceEvents");
    EXPECT(json_is_array(events) && json_array_size(events) == 0);
    json_decref(trace);
}

TEST(a_trace_that_cannot_be_written_is_an_error) {
    tn_profiler *profiler = profile_step("step", NULL);
    EXPECT_ERROR(tn_profiler_export_chrome_trace(profiler, P_tmpdir "/no such folder/trace.json"), TN_ERROR_IO,
                 "no such folder/trace.json: cannot open its folder: No such file");
    EXPECT_ERROR(tn_profiler_export_chrome_trace(profiler, P_tmpdir "/"), TN_ERROR_IO, "not a regular file");
    EXPECT_ERROR(tn_profiler_export_chrome_trace(profiler, NULL), TN_ERROR_ARGUMENT, "`path` is NULL");
}

TEST(a_trace_that_fails_halfway_leaves_the_old_one) {
    tn_profiler *profiler = profile_step("step", NULL);
    char path[] = P_tmpdir "/tensor-trace-XXXXXX";
    close(mkstemp(path));
    EXPECT_OK(tn_profiler_export_chrome_trace(profiler, path));
    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    sighandler_t handler = signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){100, before.rlim_max});
    tn_profiler_export_chrome_trace(profiler, path);
    setrlimit(RLIMIT_FSIZE, &before);
    signal(SIGXFSZ, handler);
    json_t *trace = json_load_file(path, 0, NULL);
    unlink(path);
    EXPECT_NO_PROBLEM(test_take_error(TN_ERROR_IO, "too large"));
    EXPECT(find_slice(trace, "user_annotation", "step"));
    json_decref(trace);
}
