/* Parses the examples' command lines with getopt, and reports how they ended. */
#include "cli.h"

#include <errno.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static double parse_number(const struct cli_option *option, const char *text) {
    char *end;
    double value = option->kind == CLI_WHOLE ? (double)strtoll(text, &end, 10) : strtod(text, &end);
    if (*text && !*end && value >= option->least && value <= option->most)
        return value;
    tn_error_set(TN_ERROR_USER, "--%s takes a %snumber from %.16g to %.16g, not \"%s\"", option->name,
                 option->kind == CLI_WHOLE ? "whole " : "", option->least, option->most, text);
    return option->least;
}

static tn_dtype parse_dtype(const struct cli_option *option, const char *text) {
    for (tn_dtype dtype = TN_FLOAT16; dtype <= TN_FLOAT32; dtype++)
        if (strcmp(text, tn_dtype_name(dtype)) == 0)
            return dtype;
    tn_error_set(TN_ERROR_USER, "--%s takes float32, bfloat16 or float16, not \"%s\"", option->name, text);
    return TN_FLOAT32;
}

static void set(void *settings, const struct cli_option *option, const char *text) {
    void *member = (char *)settings + option->offset;
    switch (option->kind) {
    case CLI_FLAG:
        *(bool *)member = true;
        break;
    case CLI_TEXT:
        *(const char **)member = text;
        break;
    case CLI_WHOLE:
        *(int64_t *)member = (int64_t)parse_number(option, text);
        break;
    case CLI_REAL:
        *(double *)member = parse_number(option, text);
        break;
    case CLI_DEVICE:
        *(tn_device *)member = text ? tn_device_parse(text) : tn_best_device();
        break;
    case CLI_DTYPE:
        *(tn_dtype *)member = parse_dtype(option, text);
        break;
    }
}

static bool takes(unsigned command, const struct cli_option *option) {
    return option->name && (!option->commands || option->commands & command);
}

static _Noreturn void help(const struct cli_program *program, unsigned command) {
    puts(program->usage);
    for (const struct cli_option *option = program->options; option < program->options + CLI_MOST_OPTIONS; option++) {
        if (takes(command, option) && option->usual)
            printf("  --%-13s %s (%s)\n", option->name, option->help, option->usual);
        else if (takes(command, option))
            printf("  --%-13s %s\n", option->name, option->help);
    }
    if (program->commands[0] && !command)
        puts("After a command, --help lists its options.");
    exit(EXIT_SUCCESS);
}

static _Noreturn void refuse(const struct cli_program *program) {
    fputs(program->usage, stderr);
    exit(EXIT_FAILURE);
}

static unsigned parse_command(const struct cli_program *program, const char *name) {
    for (size_t i = 0; i < sizeof program->commands / sizeof *program->commands; i++)
        if (program->commands[i] && strcmp(name, program->commands[i]) == 0)
            return 1U << i;
    if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0)
        help(program, 0);
    refuse(program);
}

struct cli_call cli_parse(const struct cli_program *program, int argc, char **argv, void *settings) {
    struct cli_call call = {.program = program};
    if (program->commands[0]) {
        call.command = parse_command(program, argc > 1 ? argv[1] : "");
        optind = 2;
    }
    enum { FIRST_OPTION = 256 }; /* past the letters that getopt returns */
    struct option known[CLI_MOST_OPTIONS + 2] = {{"help", no_argument, NULL, 'h'}};
    for (int i = 0, count = 1; i < CLI_MOST_OPTIONS; i++) {
        const struct cli_option *option = &program->options[i];
        if (takes(call.command, option))
            known[count++] = (struct option){option->name, option->kind != CLI_FLAG, NULL, FIRST_OPTION + i};
        if (option->usual || option->kind == CLI_DEVICE)
            set(settings, option, option->usual);
    }
    for (int found; (found = getopt_long(argc, argv, "h", known, NULL)) != -1;) {
        if (found == 'h')
            help(program, call.command);
        if (found < FIRST_OPTION)
            refuse(program);
        set(settings, &program->options[found - FIRST_OPTION], optarg);
        call.given[found - FIRST_OPTION] = true;
    }
    call.arguments = argv + optind;
    call.argument_count = argc - optind;
    return call;
}

bool cli_given(const struct cli_call *call, const char *option) {
    for (int i = 0; i < CLI_MOST_OPTIONS; i++)
        if (call->given[i] && strcmp(call->program->options[i].name, option) == 0)
            return true;
    return false;
}

void cli_expect_arguments(const struct cli_call *call, int least, int most, const char *wanted) {
    if (call->argument_count < least)
        tn_error_set(TN_ERROR_USER, "expected %s; --help says more", wanted);
    if (call->argument_count > most)
        tn_error_set(TN_ERROR_USER, "unexpected argument \"%s\"; --help lists the options", call->arguments[most]);
}

void cli_expect_no_scaling(tn_dtype autocast) {
    if (autocast == TN_FLOAT16)
        tn_error_set(TN_ERROR_USER, "float16 needs a gradient scaler, which this example lacks; use bfloat16");
}

bool flush_output(void) {
    if (fflush(stdout) != 0 || ferror(stdout))
        tn_error_set(TN_ERROR_IO, "cannot write to standard output: %s", strerror(errno));
    return !tn_error();
}

int cli_finish(const char *program_name) {
    if (flush_output())
        return EXIT_SUCCESS;
    fprintf(stderr, "%s: %s\n", program_name, tn_error());
    return EXIT_FAILURE;
}

double seconds_now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}
