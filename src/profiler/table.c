/* A profile as a table, with a row for each name. The name comes last, so that no text can upset the columns. */
#include "core/c_locale.h"
#include "core/error.h"
#include "core/heap.h"
#include "core/options.h"
#include "profiler/profiler.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#define CALLER "profiler_fprint"

enum { COLUMNS = TN_PROFILER_BY_CALLS + 1 };

struct row {
    const tn_profiler_event *example;
    int64_t values[COLUMNS]; /* by tn_profiler_order */
};

static const tn_profiler_table_options defaults = {.size = sizeof defaults, .row_limit = 100};

void tn_profiler_table_options_init(tn_profiler_table_options *options, size_t size) {
    options_write(options, size, &defaults, sizeof defaults);
}

/* ---- Grouping ---- */

static int compare_numbers(int64_t a, int64_t b) {
    return (a > b) - (a < b);
}

static int compare_inputs(const tn_profiler_input *a, const tn_profiler_input *b) {
    int order = a->ndim != b->ndim ? a->ndim - b->ndim : (int)a->dtype - (int)b->dtype;
    for (int d = 0; order == 0 && d < a->ndim; d++)
        order = compare_numbers(a->shape[d], b->shape[d]);
    return order;
}

static int compare_groups(const tn_profiler_event *a, const tn_profiler_event *b, bool by_shape) {
    int order = strcmp(a->name, b->name);
    if (order == 0)
        order = strcmp(a->process ? a->process : "", b->process ? b->process : "");
    if (order == 0)
        order = (int)a->kind - (int)b->kind;
    if (order == 0 && by_shape)
        order = a->input_count - b->input_count;
    for (int i = 0; order == 0 && by_shape && i < a->input_count; i++)
        order = compare_inputs(&a->inputs[i], &b->inputs[i]);
    return order;
}

/* Within a group, each thread's events come together, and an event before those inside it. */
static int compare_events(const void *first, const void *second, void *by_shape) {
    const tn_profiler_event *a = *(const tn_profiler_event *const *)first;
    const tn_profiler_event *b = *(const tn_profiler_event *const *)second;
    int order = compare_groups(a, b, *(const bool *)by_shape);
    if (order == 0)
        order = compare_numbers(a->thread, b->thread);
    if (order == 0)
        order = compare_numbers(a->start, b->start);
    return order ? order : compare_numbers(b->total.cpu_time, a->total.cpu_time);
}

/* Each total's column follows that of the self cost. */
static void add_cost(struct row *row, const tn_profiler_cost *cost, bool total) {
    row->values[TN_PROFILER_BY_SELF_CPU_TIME + total] += cost->cpu_time;
    row->values[TN_PROFILER_BY_SELF_GPU_TIME + total] += cost->gpu_time;
    row->values[TN_PROFILER_BY_SELF_CPU_MEMORY + total] += cost->cpu_memory;
    row->values[TN_PROFILER_BY_SELF_GPU_MEMORY + total] += cost->gpu_memory;
}

/* An event inside another of its row is already part of that row's totals. */
static struct row sum_group(const tn_profiler_event *const *events, int64_t count) {
    struct row row = {.example = events[0], .values[TN_PROFILER_BY_CALLS] = count};
    const tn_profiler_event *outer = NULL;
    for (int64_t i = 0; i < count; i++) {
        const tn_profiler_event *event = events[i];
        add_cost(&row, &event->self, false);
        if (outer && outer->thread == event->thread && event->start < outer->start + outer->total.cpu_time)
            continue;
        add_cost(&row, &event->total, true);
        outer = event;
    }
    return row;
}

struct table {
    struct row *rows;
    int64_t count, capacity;
};

static bool add_rows(struct table *table, const struct profiler *profiler, bool by_shape) {
    const tn_profiler_event **events = heap_zeroed((size_t)profiler->count + 1, sizeof *events);
    if (!events)
        return false;
    for (int64_t i = 0; i < profiler->count; i++)
        events[i] = &profiler->records[i]->event;
    qsort_r(events, (size_t)profiler->count, sizeof *events, compare_events, &by_shape);
    for (int64_t first = 0, end = 0; first < profiler->count; first = end) {
        while (end < profiler->count && compare_groups(events[first], events[end], by_shape) == 0)
            end++;
        struct row *rows = heap_reserve(table->rows, &table->capacity, table->count + 1, sizeof *rows);
        if (!rows)
            break;
        table->rows = rows;
        rows[table->count++] = sum_group(events + first, end - first);
    }
    free(events);
    return !pending_error();
}

static int compare_rows(const void *first, const void *second, void *column) {
    const struct row *a = first, *b = second;
    tn_profiler_order by = *(const tn_profiler_order *)column;
    int order = compare_numbers(b->values[by], a->values[by]);
    return order ? order : compare_groups(a->example, b->example, true);
}

/* ---- Printing ---- */

/* In the largest of the units that it reaches. Each is `step` times the last, and the list ends with NULL. */
static void print_quantity(FILE *file, int64_t value, double step, const char *const *units) {
    double scaled = (double)value;
    const char *const *unit = units;
    for (; unit[1] && (scaled >= step || scaled <= -step); unit++)
        scaled /= step;
    fprintf(file, " %8.*f %-3s", unit == units ? 0 : 2, scaled, *unit);
}

static void print_value(FILE *file, int column, int64_t value) {
    static const char *const times[] = {"ns", "us", "ms", "s", NULL}, *const sizes[] = {"B", "KiB", "MiB", "GiB", NULL};
    if (column == TN_PROFILER_BY_CALLS)
        fprintf(file, " %12" PRId64, value);
    else if (column < TN_PROFILER_BY_SELF_CPU_MEMORY)
        print_quantity(file, value, 1000, times);
    else
        print_quantity(file, value, 1024, sizes);
}

static void print_escaped(FILE *file, const char *text) {
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        fprintf(file, *at < ' ' || *at == 0x7f ? "\\x%02x" : "%c", *at);
}

static void print_name(FILE *file, const tn_profiler_event *event, bool with_shapes) {
    fputs("  ", file);
    if (event->process) {
        print_escaped(file, event->process);
        fputs(": ", file);
    }
    print_escaped(file, event->name);
    for (int i = 0; with_shapes && i < event->input_count; i++) {
        const tn_profiler_input *input = &event->inputs[i];
        fprintf(file, "%s%s%s", i ? ", " : "  ", tn_dtype_name(input->dtype),
                tn_dims_text(tn_dims_from(input->shape, input->ndim)).text);
    }
    fputc('\n', file);
}

/* Columns with nothing but zeros are left out. */
static void print_rows(FILE *file, const struct table *table, const tn_profiler_table_options *options) {
    static const char *const titles[COLUMNS] = {"Self CPU", "CPU total",    "Self GPU", "GPU total", "Self CPU mem",
                                                "CPU mem",  "Self GPU mem", "GPU mem",  "Calls"};
    bool shown[COLUMNS] = {
        [TN_PROFILER_BY_SELF_CPU_TIME] = true, [TN_PROFILER_BY_CPU_TIME] = true, [TN_PROFILER_BY_CALLS] = true};
    int64_t all_time = 0;
    for (int64_t i = 0; i < table->count; i++) {
        all_time += table->rows[i].values[TN_PROFILER_BY_SELF_CPU_TIME];
        for (int column = 0; column < COLUMNS; column++)
            shown[column] |= table->rows[i].values[column] != 0;
    }
    fputs("Self CPU %", file);
    for (int column = 0; column < COLUMNS; column++)
        if (shown[column])
            fprintf(file, " %12s", titles[column]);
    fputs("  Name\n", file);
    for (int64_t i = 0; i < table->count && (options->row_limit == TN_NONE || i < options->row_limit); i++) {
        const struct row *row = &table->rows[i];
        fprintf(file, "%9.2f%%",
                all_time ? 100 * (double)row->values[TN_PROFILER_BY_SELF_CPU_TIME] / (double)all_time : 0);
        for (int column = 0; column < COLUMNS; column++)
            if (shown[column])
                print_value(file, column, row->values[column]);
        print_name(file, row->example, options->group_by_input_shape);
    }
}

static void print_summary(FILE *file, const struct table *table, const struct profiler *profiler) {
    int64_t cpu_time = 0, gpu_time = 0;
    for (int64_t i = 0; i < table->count; i++) {
        cpu_time += table->rows[i].values[TN_PROFILER_BY_SELF_CPU_TIME];
        gpu_time += table->rows[i].values[TN_PROFILER_BY_SELF_GPU_TIME];
    }
    fprintf(file, "%" PRId64 " events in %" PRId64 " rows: %.3f ms on the CPU", profiler->count, table->count,
            (double)cpu_time * 1e-6);
    if (gpu_time > 0)
        fprintf(file, ", %.3f ms on GPUs", (double)gpu_time * 1e-6);
    fputc('\n', file);
    if (profiler->dropped > 0)
        fprintf(file, "%" PRId64 " later events were dropped; raise `max_bytes` to keep them\n", profiler->dropped);
}

static bool read_options(tn_profiler_table_options *options, const tn_profiler_table_options *given) {
    *options = defaults;
    if (!options_read(options, sizeof *options, given, CALLER))
        return false;
    if ((unsigned)options->sort_by >= COLUMNS)
        tn_error_set(TN_ERROR_ARGUMENT, CALLER ": %d is not a tn_profiler_order", (int)options->sort_by);
    if (options->row_limit < 0 && options->row_limit != TN_NONE)
        tn_error_set(TN_ERROR_ARGUMENT, CALLER ": `row_limit` cannot be %" PRId64, options->row_limit);
    return !pending_error();
}

tn_status tn_profiler_fprint(FILE *file, tn_profiler *handle, const tn_profiler_table_options *given) {
    const struct profiler *profiler = stopped_profiler(handle, CALLER);
    tn_profiler_table_options options;
    struct table table = {0};
    table.rows = heap_reserve(NULL, &table.capacity, 1, sizeof *table.rows);
    if (profiler && table.rows && require_pointer(file, CALLER, "file") && read_options(&options, given) &&
        add_rows(&table, profiler, options.group_by_input_shape)) {
        qsort_r(table.rows, (size_t)table.count, sizeof *table.rows, compare_rows, &options.sort_by);
        locale_t before = c_locale_begin();
        print_rows(file, &table, &options);
        print_summary(file, &table, profiler);
        c_locale_end(before);
        if (fflush(file) != 0 || ferror(file))
            tn_error_set(TN_ERROR_IO, CALLER ": cannot write the table: %s", strerror(errno));
    }
    free(table.rows);
    return pending_error();
}
