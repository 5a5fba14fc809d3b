/* tensor-run's command line, and its messages. */
#include "distributed/launcher/job.h"

#include <getopt.h>
#include <limits.h>
#include <stdarg.h>
#include <string.h>

enum { MAX_LOCAL_RANKS = 1024, MAX_NODES = 8192, DEFAULT_PORT = 29500 };

static const char usage[] =
    "usage: tensor-run -n N [OPTION...] PROGRAM [ARGUMENT...]\n"
    "Starts N ranks of PROGRAM, with torchrun's variables, and ends them all when one fails.\n"
    "\n"
    "  -n, --nproc-per-node N  ranks on this machine (1)\n"
    "  --max-restarts N        how often to start all ranks again after a failure (0)\n"
    "  --grace SECONDS         how long a rank that is told to stop has before it is killed (30)\n"
    "  --nnodes N              machines, each with its own tensor-run (1)\n"
    "  --node-rank N           which of them this is (0)\n"
    "  --master-addr HOST      the address of machine 0, on which its store listens (127.0.0.1)\n"
    "  --master-port PORT      the store's port (a free one; with several machines, 29500)\n"
    "  --timeout SECONDS       how long to wait for other machines to start or to finish (600)\n"
    "  -h, --help\n"
    "  --version\n";

void say(const char *format, ...) {
    char line[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    fprintf(stderr, "tensor-run: %s\n", line);
}

static _Noreturn void refuse(const char *problem) {
    if (problem)
        say("%s", problem);
    fputs("Try 'tensor-run --help'.\n", stderr);
    exit(STATUS_USAGE);
}

static int number(const char *flag, int lowest, int highest) {
    char *end;
    long value = strtol(optarg, &end, 10);
    if (end == optarg || *end || value < lowest || value > highest) {
        say("%s takes a whole number from %d to %d, not '%s'", flag, lowest, highest, optarg);
        refuse(NULL);
    }
    return (int)value;
}

static const struct option flags[] = {
    {"nproc-per-node", required_argument, NULL, 'n'},
    {"max-restarts", required_argument, NULL, 'r'},
    {"grace", required_argument, NULL, 'g'},
    {"nnodes", required_argument, NULL, 'N'},
    {"node-rank", required_argument, NULL, 'R'},
    {"master-addr", required_argument, NULL, 'a'},
    {"master-port", required_argument, NULL, 'p'},
    {"timeout", required_argument, NULL, 't'},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'v'},
    {0},
};

static void apply_flag(struct job *job, int flag) {
    switch (flag) {
    case 'n':
        job->local_ranks = number("-n", 1, MAX_LOCAL_RANKS);
        break;
    case 'r':
        job->max_restarts = number("--max-restarts", 0, INT_MAX);
        break;
    case 'g':
        job->grace_seconds = number("--grace", 0, INT_MAX);
        break;
    case 'N':
        job->nodes = number("--nnodes", 1, MAX_NODES);
        break;
    case 'R':
        job->node_rank = number("--node-rank", 0, MAX_NODES - 1);
        break;
    case 'a':
        job->master_address = optarg;
        break;
    case 'p':
        job->master_port = number("--master-port", 1, UINT16_MAX);
        break;
    case 't':
        job->timeout_seconds = number("--timeout", 1, INT_MAX);
        break;
    case 'h':
        fputs(usage, stdout);
        exit(EXIT_SUCCESS);
    case 'v':
        printf("tensor-run %s\n", tn_version());
        exit(EXIT_SUCCESS);
    default:
        refuse(NULL);
    }
}

struct job job_from_flags(int argc, char **argv) {
    struct job job = {
        .local_ranks = 1, .nodes = 1, .master_address = "127.0.0.1", .grace_seconds = 30, .timeout_seconds = 600};
    /* The plus stops it at the program, whose own flags follow. */
    for (int flag; (flag = getopt_long(argc, argv, "+n:h", flags, NULL)) != -1;)
        apply_flag(&job, flag);
    if (optind == argc)
        refuse("no program was given");
    if (job.node_rank >= job.nodes)
        refuse("--node-rank must be less than --nnodes");
    if (job.nodes > 1 && job.master_port == 0)
        job.master_port = DEFAULT_PORT;
    job.command = argv + optind;
    return job;
}
