/* What the benchmarks that run under tensor-run share: their options, and their output. */
#ifndef BENCH_JOBS_H
#define BENCH_JOBS_H

#include "report.h"

struct settings {
    struct method method;
    bool json;
};

/* Reads --steps, whose default is `steps`, --json and --help. The names start at optind. */
struct settings parse_settings(int argc, char **argv, const char *usage, int64_t steps);
/* With an error pending, these print nothing. */
void begin_report(const struct settings *settings);
void report_result(const struct settings *settings, const struct result *result);

#endif
