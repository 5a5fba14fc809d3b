/* The thread pool, which is OpenMP's. */
#include <omp.h>
#include <stdatomic.h>

#include "cpu/cpu.h"

int64_t cpu_part_count(int64_t count, int64_t grain) {
    if (count / 2 < grain || omp_in_parallel())
        return 1;
    return smaller(tn_get_num_threads(), count / grain);
}

void cpu_run_parts(int64_t parts, int64_t count, cpu_part_function function, void *data) {
    if (parts == 1) {
        function(0, 0, count, data);
        return;
    }
    int64_t share = count / parts, extra = count % parts;
    /* Always the whole team, since OpenMP ends the threads that a smaller one leaves out. */
#pragma omp parallel for schedule(static, 1) num_threads(tn_get_num_threads())
    for (int64_t part = 0; part < parts; part++) {
        int64_t begin = part * share + smaller(part, extra);
        function(part, begin, begin + share + (part < extra), data);
    }
}

typedef struct balanced_call {
    int64_t parts, count, most;
    cpu_part_function function;
    void *data;
    _Atomic int64_t claimed;
} balanced_call;

static void claim_ranges(int64_t part, int64_t unused_begin, int64_t unused_end, void *data) {
    (void)unused_begin, (void)unused_end;
    balanced_call *call = data;
    for (int64_t begin = call->claimed; begin < call->count; begin = call->claimed) {
        int64_t left = call->count - begin;
        int64_t end = begin + smaller(call->most, divide_up(left, 2 * call->parts - 1));
        if (atomic_compare_exchange_weak(&call->claimed, &begin, end))
            call->function(part, begin, end, call->data);
    }
}

void cpu_run_balanced(int64_t parts, int64_t count, int64_t most, cpu_part_function function, void *data) {
    cpu_run_parts(parts, parts, claim_ranges, &(balanced_call){parts, count, most, function, data, 0});
}

typedef struct range_call {
    tn_range_function function;
    void *data;
} range_call;

static void run_range(int64_t part, int64_t begin, int64_t end, void *data) {
    (void)part;
    const range_call *call = data;
    call->function(begin, end, call->data);
}

void tn_parallel_for(int64_t count, int64_t grain, tn_range_function function, void *data) {
    if (!function)
        tn_error_set(TN_ERROR_ARGUMENT, "parallel_for: the function is NULL");
    else if (count > 0)
        cpu_run_parts(cpu_part_count(count, larger(grain, 1)), count, run_range, &(range_call){function, data});
}
