/* Results as a table or as JSON lines, and beside those of a saved run. */
#include "report.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* ---- A saved run ---- */

static void read_saved_line(json_t *rows, const char *line, const char *path, int number) {
    json_error_t error;
    json_t *row = json_loads(line, 0, &error);
    const char *name;
    double ms;
    if (!row || json_unpack_ex(row, &error, 0, "{s:s, s:F}", "name", &name, "ms", &ms) != 0)
        tn_error_set(TN_ERROR_USER, "%s, line %d: not a result of --json: %s", path, number, error.text);
    json_array_append_new(rows, row);
}

json_t *read_saved_run(const char *path) {
    FILE *file = fopen(path, "r");
    if (!file) {
        tn_error_set(TN_ERROR_USER, "cannot open %s: %s", path, strerror(errno));
        return NULL;
    }
    json_t *rows = json_array();
    char *line = NULL;
    size_t capacity = 0;
    for (int number = 1; !tn_error() && getline(&line, &capacity, file) >= 0; number++)
        if (line[strspn(line, " \t\r\n")])
            read_saved_line(rows, line, path, number);
    if (json_array_size(rows) == 0)
        tn_error_set(TN_ERROR_USER, "%s holds no results", path);
    free(line);
    fclose(file);
    return rows;
}

/* The saved time over this one; or 0 if the saved run lacks the workload at this batch. The last line counts. */
static double speed_up(const struct report *report, const struct result *result) {
    for (size_t i = json_array_size(report->saved); i-- > 0;) {
        json_t *row = json_array_get(report->saved, i), *batch = json_object_get(row, "batch");
        if (strcmp(json_string_value(json_object_get(row, "name")), result->workload->name) == 0 &&
            (!batch || json_integer_value(batch) == result->variant.batch))
            return json_number_value(json_object_get(row, "ms")) / result->ms;
    }
    return 0;
}

/* ---- The table ---- */

static void print_cell(double value, int decimals) {
    if (value > 0)
        printf(" %9.*f", decimals, value);
    else
        printf(" %9s", "-");
}

void print_heading(const struct report *report) {
    printf("libtensor %s on %s", tn_version(), tn_device_name(report->device));
    if (report->device.type == TN_DEVICE_CPU)
        printf(", %s, %d threads", tn_cpu_isa(), tn_get_num_threads());
    printf("%s\n%-15s %-8s %6s %10s %7s %9s %9s %9s%s\n", report->graph ? ", as CUDA graphs" : "", "workload", "dtype",
           "batch", "median ms", "spread", "GFLOP/s", "GB/s", "tensor MB", report->saved ? "  speed-up" : "");
}

void print_row(const struct report *report, const struct result *result) {
    printf("%-15s %-8s %6lld %10.4f %6.1f%%", result->workload->name, tn_dtype_name(result->variant.dtype),
           (long long)result->variant.batch, result->ms, 100 * result->spread);
    print_cell(result->rates.gflops, 1);
    print_cell(result->rates.gbps, 1);
    print_cell(result->tensor_mb, 1);
    if (report->saved)
        print_cell(speed_up(report, result), 2);
    putchar('\n');
    fflush(stdout);
}

void print_ceilings(struct rates ceilings, tn_dtype dtype) {
    printf("%-15s %-34s %9.1f %9.1f\n", "ceiling", tn_dtype_name(dtype), ceilings.gflops, ceilings.gbps);
}

/* ---- JSON ---- */

/* NULL leaves a key out. */
static json_t *if_known(double value) {
    return value > 0 ? json_real(value) : NULL;
}

void print_json(const struct report *report, const struct result *result, struct rates ceilings) {
    json_t *row = json_pack("{s:s, s:f, s:f, s:I, s:f, s:f, s:s, s:I, s:s, s:s, s:i, s:b, s:s}",        //
                            "name", result->workload->name, "ms", result->ms, "spread", result->spread, //
                            "samples", (json_int_t)result->samples,                                     //
                            "peak_mb", result->peak_mb, "tensor_mb", result->tensor_mb,                 //
                            "dtype", tn_dtype_name(result->variant.dtype),                              //
                            "batch", (json_int_t)result->variant.batch,                                 //
                            "device", tn_device_name(report->device), "isa", tn_cpu_isa(),              //
                            "threads", tn_get_num_threads(), "graph", report->graph, "version", tn_version());
    json_object_set_new(row, "gflops", if_known(result->rates.gflops));
    json_object_set_new(row, "gbps", if_known(result->rates.gbps));
    json_object_set_new(row, "ceiling_gflops", if_known(ceilings.gflops));
    json_object_set_new(row, "ceiling_gbps", if_known(ceilings.gbps));
    json_object_set_new(row, "speed_up", if_known(speed_up(report, result)));
    if (json_dumpf(row, stdout, JSON_REAL_PRECISION(6)) != 0 || putchar('\n') == EOF || fflush(stdout) != 0)
        tn_error_set(TN_ERROR_USER, "cannot write the result of %s", result->workload->name);
    json_decref(row);
}
