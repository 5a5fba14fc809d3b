/* See jobs.h. */
#include "jobs.h"

#include <getopt.h>
#include <stdlib.h>

enum { MOST_STEPS = 1000000 };

static int64_t parse_steps(const char *text) {
    char *end;
    int64_t steps = strtoll(text, &end, 10);
    if (*end || steps < 1 || steps > MOST_STEPS)
        tn_error_set(TN_ERROR_USER, "--steps takes a whole number from 1 to %d, not \"%s\"", MOST_STEPS, text);
    return steps;
}

struct settings parse_settings(int argc, char **argv, const char *usage, int64_t steps) {
    static const struct option options[] = {{"steps", required_argument, NULL, 's'},
                                            {"json", no_argument, NULL, 'j'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    struct settings settings = {.method = {.warm_up = 3, .steps = steps}};
    for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        if (option == 'h') {
            puts(usage);
            exit(EXIT_SUCCESS);
        }
        if (option == 's')
            settings.method.steps = parse_steps(optarg);
        else if (option == 'j')
            settings.json = true;
        else
            tn_error_set(TN_ERROR_USER, "--help lists the options");
    }
    return settings;
}

void begin_report(const struct settings *settings) {
    if (!settings->json && !tn_error())
        print_heading(&(struct report){.device = tn_cpu()});
}

void report_result(const struct settings *settings, const struct result *result) {
    struct report report = {.device = tn_cpu()};
    if (tn_error())
        return;
    if (settings->json)
        print_json(&report, result, (struct rates){0});
    else
        print_row(&report, result);
}
