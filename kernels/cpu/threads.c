/* The thread pool, which is OpenMP's. */
#include <omp.h>
#include <stdatomic.h>

#include "cpu/cpu.h"

int64_t cpu_part_count(int64_t count, int64_t grain) {
    if (count / 2 < grain || omp_in_parallel())
        return 1;
    return smaller(tn_get_num_threads(), count / grain);
}

static int64_t share_start(int64_t part, int64_t parts, int64_t count) {
    return count / parts * part + smaller(part, count % parts);
}

void cpu_run_parts(int64_t parts, int64_t count, cpu_part_function function, void *data) {
    if (parts == 1) {
        function(0, 0, count, data);
        return;
    }
    /* Always the whole team, since OpenMP ends the threads that a smaller one leaves out. */
#pragma omp parallel for schedule(static, 1) num_threads(tn_get_num_threads())
    for (int64_t part = 0; part < parts; part++)
        function(part, share_start(part, parts, count), share_start(part + 1, parts, count), data);
}

/* With more parts than this, some start on the same share. */
#define MOST_SHARES 64

typedef struct balanced_call {
    int64_t share_count, most;
    cpu_part_function function;
    void *data;
    struct share {
        _Alignas(CACHE_LINE) _Atomic int64_t next;
        int64_t end;
    } shares[MOST_SHARES];
} balanced_call;

/* A claim leaves a quarter of the share for others, which is enough until one core is 1.6 times slower than the rest.
 */
static void claim_ranges(int64_t part, int64_t unused_begin, int64_t unused_end, void *data) {
    (void)unused_begin, (void)unused_end;
    balanced_call *call = data;
    for (int64_t turn = 0; turn < call->share_count; turn++) {
        struct share *share = &call->shares[(part + turn) % call->share_count];
        for (int64_t begin = share->next; begin < share->end; begin = share->next) {
            int64_t left = share->end - begin;
            int64_t end = begin + smaller(call->most, turn == 0 ? left - (left + 2) / 4 : divide_up(left, 2));
            if (atomic_compare_exchange_weak(&share->next, &begin, end))
                call->function(part, begin, end, call->data);
        }
    }
}

void cpu_run_balanced(int64_t parts, int64_t count, int64_t most, cpu_part_function function, void *data) {
    if (parts == 1) {
        function(0, 0, count, data);
        return;
    }
    balanced_call call;
    call.share_count = smaller(parts, MOST_SHARES);
    call.most = most;
    call.function = function;
    call.data = data;
    for (int64_t i = 0; i < call.share_count; i++) {
        atomic_init(&call.shares[i].next, share_start(i, call.share_count, count));
        call.shares[i].end = share_start(i + 1, call.share_count, count);
    }
    cpu_run_parts(parts, parts, claim_ranges, &call);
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
