/* Results as a table or as JSON lines, and beside those of a saved run. */
#ifndef BENCH_REPORT_H
#define BENCH_REPORT_H

#include "measure.h"

#include <jansson.h>

struct report {
    tn_device device;
    bool graph;
    json_t *saved; /* the objects of an earlier run, or NULL */
};

/* Reads what --json printed. The caller releases the array. */
json_t *read_saved_run(const char *path);

void print_heading(const struct report *report);
void print_row(const struct report *report, const struct result *result);
void print_ceilings(struct rates ceilings, tn_dtype dtype);
/* `ceilings` is all 0 if they were not measured. */
void print_json(const struct report *report, const struct result *result, struct rates ceilings);

#endif
