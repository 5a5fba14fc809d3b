/* Remote work in the caller's profile. */
#include "rpc/functions.h"

#include <jansson.h>
#include <stdlib.h>
#include <unistd.h>

/* The first with this name on that worker, or with NULL here. Its name is NULL if there is none. */
static tn_profiler_event find(tn_profiler *profiler, const char *process, const char *name) {
    for (int64_t i = 0; i < tn_profiler_event_count(profiler); i++) {
        tn_profiler_event event = {.size = sizeof event};
        tn_profiler_get_event(profiler, i, &event);
        if (strcmp(event.name, name) == 0 && strcmp(event.process ? event.process : "", process ? process : "") == 0)
            return event;
    }
    return (tn_profiler_event){0};
}

static bool lies_within(tn_profiler_event inner, tn_profiler_event outer) {
    return inner.name && outer.name && inner.start >= outer.start &&
           inner.start + inner.total.cpu_time <= outer.start + outer.total.cpu_time;
}

/* Whether the trace has this event in the process of that name. */
static bool trace_has(const json_t *events, const char *process, const char *name) {
    json_int_t wanted = -1;
    for (size_t i = 0; i < json_array_size(events); i++) {
        const char *event_name = "", *process_name = "";
        json_int_t pid = 0;
        json_unpack(json_array_get(events, i), "{s:s, s:I, s:{s?s}}", "name", &event_name, "pid", &pid, "args", "name",
                    &process_name);
        wanted = strcmp(process_name, process) == 0 ? pid : wanted;
        if (pid == wanted && strcmp(event_name, name) == 0)
            return true;
    }
    return false;
}

static const char *require_outputs(tn_profiler *profiler) {
    char path[] = "/tmp/tensor-trace-XXXXXX", table[8192] = "";
    close(mkstemp(path));
    tn_profiler_export_chrome_trace(profiler, path);
    json_t *trace = json_load_file(path, 0, NULL), *events = json_object_get(trace, "traceEvents");
    unlink(path);
    bool placed = trace_has(events, "worker1", "forward") && trace_has(events, "worker2", "add") &&
                  !trace_has(events, "cpu", "add");
    json_decref(trace);
    REQUIRE(placed);
    FILE *file = fmemopen(table, sizeof table - 1, "w");
    tn_profiler_fprint(file, profiler, NULL);
    fclose(file);
    REQUIRE(strstr(table, "  worker2: add\n") && strstr(table, "  worker1: fail\n"));
    return NULL;
}

BODY(profile_calls) {
    tn_tensor *x = MATRIX(2, 3, 1);
    tn_rpc_sync(rpc, "worker1", "echo", NULL);
    tn_profiler *profiler = tn_profiler_start(NULL);
    tn_rpc_sync(rpc, "worker1", "forward", TN_RPC_VALUES(tn_rpc_string("worker2"), tn_rpc_string("add"), x, x));
    REQUIRE_ERROR(tn_rpc_sync(rpc, "worker1", "fail", NULL), TN_ERROR_USER, "it went wrong");
    tn_future *late =
        tn_rpc_async(rpc, "worker2", "pass", TN_RPC_VALUES(tn_rpc_string("worker0"), tn_rpc_string("block")));
    tn_profiler_stop(profiler);
    test_gate_is_open = true;
    REQUIRE_OK(tn_future_wait(late));

    tn_profiler_event function = find(profiler, "worker2", "add"), op = {.size = sizeof op};
    REQUIRE(lies_within(find(profiler, "worker1", "forward"), find(profiler, NULL, "rpc_sync forward on worker1")));
    REQUIRE(lies_within(function, find(profiler, "worker1", "forward")) && function.kind == TN_PROFILER_RANGE);
    for (int64_t i = 0; op.kind != TN_PROFILER_OP || !op.process; i++)
        REQUIRE_OK(tn_profiler_get_event(profiler, i, &op));
    REQUIRE(strcmp(op.name, "add") == 0 && strcmp(op.process, "worker2") == 0 && lies_within(op, function));
    REQUIRE(op.input_count == 2 && op.inputs[1].ndim == 2 && op.inputs[1].shape[1] == 3 && op.total.cpu_memory > 0);
    REQUIRE(!find(profiler, "worker1", "echo").name && !find(profiler, "worker2", "pass").name);
    return require_outputs(profiler);
}

TEST_LOOP(remote_work_appears_under_its_workers_name, 2) {
    test_close_gate();
    EXPECT_NO_PROBLEM(test_on_workers(
        (test_workers){.count = 3, .prepare = register_usual, .first = profile_calls, .processes = _i}));
}
