/* tensor-bench-rpc, which times calls from the first worker to the second, and plain ZeroMQ between the same two. */
#include "jobs.h"

#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <tensor/rpc.h>
#include <zmq.h>

enum { FLOATS_IN_MIB = (1 << 20) / sizeof(float), PATIENCE_MS = 60000 };

static const char usage[] = "usage: tensor-run -n 2 tensor-bench-rpc [--steps N] [--json] [NAME...]\n"
                            "  call      sends 16 floats, and gets them back\n"
                            "  transfer  sends 25 MiB, and gets an empty answer\n"
                            "  zeromq    the same over a plain socket on loopback, with no copy and no encryption\n"
                            "The default is all three, for 200 steps each.";

/* A workload's functions take no argument for these. */
static tn_rpc *worker;
static void *zeromq, *plain_socket;

/* ---- The second worker ---- */

static tn_rpc_values *echo(tn_rpc *rpc, tn_rpc_values *args, void *unused) {
    (void)rpc;
    (void)unused;
    return args;
}

static tn_rpc_values *drop(tn_rpc *rpc, tn_rpc_values *args, void *unused) {
    (void)rpc;
    (void)args;
    (void)unused;
    return NULL;
}

static void *open_socket(int type) {
    void *socket = zmq_socket(zeromq, type);
    zmq_setsockopt(socket, ZMQ_RCVTIMEO, &(int){PATIENCE_MS}, sizeof(int));
    zmq_setsockopt(socket, ZMQ_SNDTIMEO, &(int){PATIENCE_MS}, sizeof(int));
    zmq_setsockopt(socket, ZMQ_LINGER, &(int){PATIENCE_MS}, sizeof(int));
    return socket;
}

/* Answers each message until an empty one comes. */
static tn_rpc_values *serve_plainly(tn_rpc *rpc, tn_rpc_values *args, void *unused) {
    (void)rpc;
    (void)unused;
    void *socket = open_socket(ZMQ_REP);
    const char *url = tn_rpc_get_string(args, 0);
    for (bool more = url && zmq_connect(socket, url) == 0; more;) {
        zmq_msg_t message;
        zmq_msg_init(&message);
        more = zmq_msg_recv(&message, socket, 0) > 0 && zmq_send(socket, "", 0, 0) == 0;
        zmq_msg_close(&message);
    }
    zmq_close(socket);
    return NULL;
}

/* ---- Workloads ---- */

static void call_step(const struct job *job) {
    tn_rpc_sync(worker, "worker1", "echo", TN_RPC_VALUES(job->input));
}

static void transfer_step(const struct job *job) {
    tn_rpc_sync(worker, "worker1", "drop", TN_RPC_VALUES(job->input));
}

static void zeromq_step(const struct job *job) {
    zmq_msg_t message;
    zmq_msg_init_data(&message, tn_data_ptr(job->input), (size_t)job->bytes, NULL, NULL);
    if (zmq_msg_send(&message, plain_socket, 0) < 0 || zmq_recv(plain_socket, &(char){0}, 1, 0) < 0)
        tn_error_set(TN_ERROR_IO, "the plain socket failed: %s", zmq_strerror(errno));
    zmq_msg_close(&message);
}

static struct job prepare_call(struct variant variant) {
    return (struct job){.step = call_step, .input = tn_ones(TN_DIMS(variant.batch), variant.dtype, variant.device)};
}

static struct job prepare_transfer(struct variant variant) {
    tn_tensor *input = tn_ones(TN_DIMS(variant.batch * FLOATS_IN_MIB), variant.dtype, variant.device);
    return (struct job){.step = transfer_step, .input = input, .bytes = (double)tn_numel(input) * sizeof(float)};
}

static struct job prepare_zeromq(struct variant variant) {
    char url[64] = "";
    plain_socket = open_socket(ZMQ_REQ);
    if (zmq_bind(plain_socket, "tcp://127.0.0.1:*") != 0 ||
        zmq_getsockopt(plain_socket, ZMQ_LAST_ENDPOINT, url, &(size_t){sizeof url}) != 0)
        tn_error_set(TN_ERROR_IO, "cannot open a plain socket: %s", zmq_strerror(errno));
    tn_rpc_async(worker, "worker1", "serve_plainly", TN_RPC_VALUES(tn_rpc_string(url)));
    struct job job = prepare_transfer(variant);
    job.step = zeromq_step;
    return job;
}

static void close_plain_socket(void) {
    if (!plain_socket)
        return;
    zmq_send(plain_socket, "", 0, ZMQ_DONTWAIT);
    zmq_close(plain_socket);
    plain_socket = NULL;
}

static const struct workload *find_workload(const char *name) {
    static const struct workload own[] = {{"call", "its batch counts floats", prepare_call, 16, false},
                                          {"transfer", "its batch counts MiB", prepare_transfer, 25, false},
                                          {"zeromq", "its batch counts MiB", prepare_zeromq, 25, false}};
    for (size_t i = 0; i < sizeof own / sizeof *own; i++)
        if (strcmp(name, own[i].name) == 0)
            return &own[i];
    tn_error_set(TN_ERROR_USER, "no workload is named \"%s\"; --help lists them", name);
    return own;
}

/* ---- The program ---- */

static void run_workloads(const char *const *names, const struct settings *settings) {
    begin_report(settings);
    for (; *names && !tn_error(); names++) {
        const struct workload *workload = find_workload(*names);
        struct variant variant = {tn_cpu(), TN_FLOAT32, workload->batch};
        struct result result = measure(workload, variant, settings->method);
        close_plain_socket();
        report_result(settings, &result);
    }
}

int main(int argc, char **argv) {
    static const char *const usual[] = {"call", "transfer", "zeromq", NULL};
    struct settings settings = parse_settings(argc, argv, usage, 200);
    const char *const *names = optind < argc ? (const char *const *)argv + optind : usual;
    for (const char *const *name = names; *name; name++)
        find_workload(*name);

    zeromq = zmq_ctx_new();
    worker = tn_rpc_new(NULL);
    tn_rpc_register(worker, "echo", echo, NULL, NULL);
    tn_rpc_register(worker, "drop", drop, NULL, NULL);
    tn_rpc_register(worker, "serve_plainly", serve_plainly, NULL, NULL);
    if (tn_rpc_start(worker, NULL) == TN_OK && tn_rpc_rank(worker) == 0)
        run_workloads(names, &settings);
    tn_rpc_shutdown(worker);
    tn_free(worker);
    zmq_ctx_term(zeromq);
    if (tn_error())
        fprintf(stderr, "tensor-bench-rpc: %s\n", tn_error());
    return tn_error() ? EXIT_FAILURE : EXIT_SUCCESS;
}
