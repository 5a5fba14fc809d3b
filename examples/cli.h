/* The command lines of the examples. One table gives each option's default, limits and help. */
#ifndef EXAMPLES_CLI_H
#define EXAMPLES_CLI_H

#include <tensor.h>

enum { CLI_MOST_OPTIONS = 64, CLI_MANY = 1000000000 };

/* The type of the member that an option sets. */
enum cli_kind {
    CLI_FLAG,   /* bool */
    CLI_TEXT,   /* const char * */
    CLI_WHOLE,  /* int64_t */
    CLI_REAL,   /* double */
    CLI_DEVICE, /* tn_device; a GPU by default, if there is one */
    CLI_DTYPE,  /* tn_dtype: float32, bfloat16 or float16 */
};

struct cli_option {
    const char *name;
    unsigned commands; /* bit i if command i takes it, or 0 if all do */
    enum cli_kind kind;
    size_t offset;      /* of its member in the program's settings */
    const char *usual;  /* the default, as it would be typed; NULL leaves the member as it is */
    double least, most; /* of a number */
    const char *help;
};

struct cli_program {
    const char *usage;
    const char *commands[4];                     /* the choices for the first argument, if there are any */
    struct cli_option options[CLI_MOST_OPTIONS]; /* as many as have a name */
};

/* What the user typed, other than the options' values. */
struct cli_call {
    const struct cli_program *program;
    unsigned command; /* its bit */
    char **arguments; /* those that are not options, and then NULL */
    int argument_count;
    bool given[CLI_MOST_OPTIONS];
};

/* Fills `settings`. A bad value records an error. --help, or an unknown command or option, ends the program. */
struct cli_call cli_parse(const struct cli_program *program, int argc, char **argv, void *settings);
bool cli_given(const struct cli_call *call, const char *option);
/* Records an error unless the count of arguments is in that range. `wanted` names those that must be there. */
void cli_expect_arguments(const struct cli_call *call, int least, int most, const char *wanted);
/* Records an error if training under this autocast would need a gradient scaler. */
void cli_expect_no_scaling(tn_dtype autocast);

/* Flushes standard output, and returns whether no error is pending. */
bool flush_output(void);
/* Flushes it too, prints the pending error if there is one, and gives the status for main to return. */
int cli_finish(const char *program_name);

double seconds_now(void);

#endif
