/* Ranges and random numbers. Each is made a chunk at a time, in a compute type, and then stored. */
#include "cpu/formulas.h"
#include "cpu/loops.h"
#include "math/philox.h"

/* The 64-bit values of a chunk fill a tile. */
#define CHUNK ((int64_t)(CPU_TILE_BYTES / sizeof(int64_t)))

typedef struct chunk {
    const tn_kernel_call *call;
    int64_t first, count;
    cpu_patch out;
    cpu_tile words, values;
} chunk;

typedef struct creation_job {
    const tn_kernel_call *call;
    void (*make)(chunk *part);
    int64_t words_each; /* 0 if nothing is drawn */
    tn_random_state random;
} creation_job;

static void make_chunks(int64_t begin, int64_t end, void *data) {
    const creation_job *job = data;
    const tn_array *out = &job->call->results[0];
    chunk part;
    part.call = job->call;
    for (part.first = begin * CHUNK; part.first < end * CHUNK; part.first += CHUNK) {
        part.count = smaller(CHUNK, out->numel - part.first);
        part.out = patch_run(out->data, out->dtype, part.first, part.count);
        uint64_t counter = job->random.offset + (uint64_t)(part.first / 4 * job->words_each);
        cpu_active->philox(part.words.words, job->random.seed, counter, round_up(part.count * job->words_each, 64) / 4);
        job->make(&part);
    }
}

static tn_kernel_result create(const tn_kernel_call *call, void (*make)(chunk *part), int64_t words_each) {
    int64_t numel = call->results[0].numel;
    creation_job job = {.call = call, .make = make, .words_each = words_each};
    if (words_each > 0 && tn_kernel_random(call, (uint64_t)divide_up(numel * words_each, 4), &job.random) != TN_OK)
        return TN_KERNEL_FAILED;
    tn_parallel_for(divide_up(numel, CHUNK), grain_for(CHUNK * (1 + 2 * words_each)), make_chunks, &job);
    return TN_KERNEL_DONE;
}

static int64_t words_for_real(const tn_kernel_call *call) {
    return call->results[0].dtype == TN_FLOAT64 ? 2 : 1;
}

static void make_range(chunk *part) {
    const tn_array *start = part->call->args[0].array, *step = part->call->args[2].array;
    if (part->call->results[0].dtype <= TN_INT64 || (start->dtype <= TN_INT64 && step->dtype <= TN_INT64)) {
        int64_t from = tn_array_int(start), by = tn_array_int(step);
        for (int64_t i = 0; i < part->count; i++)
            part->values.integers[i] = (int64_t)((uint64_t)from + (uint64_t)(part->first + i) * (uint64_t)by);
        cpu_active->integers->store(&part->out, &part->values);
        return;
    }
    double from = tn_array_float(start), by = tn_array_float(step);
    for (int64_t i = 0; i < part->count; i++)
        part->values.doubles[i] = from + (double)(part->first + i) * by;
    cpu_active->doubles->store(&part->out, &part->values);
}

static void make_uniform(chunk *part) {
    const cpu_loops *loops = loops_for(part->out.dtype);
    double from = part->call->args[1].real, to = part->call->args[2].real;
    void *values = patch_target(loops, &part->out, &part->values);
    loops->uniform(values, part->words.words, part->count, from, to);
    if (values == part->out.data)
        return;
    /* Rounding to 16 bits can reach `to` again. */
    float *rounded = part->values.floats;
    loops->store(&part->out, rounded);
    loops->load(rounded, &part->out);
    for (int64_t i = 0; i < part->count; i++)
        rounded[i] = rounded[i] >= (float)to ? (float)from : rounded[i];
    loops->store(&part->out, rounded);
}

static void make_normal(chunk *part) {
    const cpu_loops *loops = loops_for(part->out.dtype);
    const tn_kernel_arg *args = part->call->args;
    loops->normal(&part->values, part->words.words, round_up(part->count, 2 * loops->lanes), args[1].real,
                  args[2].real);
    loops->store(&part->out, &part->values);
}

static void make_integers(chunk *part) {
    const uint32_t *words = part->words.words;
    int64_t from = part->call->args[1].integer, to = part->call->args[2].integer;
    for (int64_t i = 0; i < part->count; i++)
        part->values.integers[i] = philox_integer(philox_wide(words[2 * i], words[2 * i + 1]), from, to);
    cpu_active->integers->store(&part->out, &part->values);
}

static void draw_chances(bool *restrict drawn, const chunk *part, double chance) {
    uint64_t threshold = philox_threshold(chance);
    bool certain = threshold > UINT32_MAX; /* apart, so that the comparison is of 32 bits and becomes vector code */
    for (int64_t i = 0, count = part->count; i < count; i++)
        drawn[i] = certain | philox_chance(part->words.words[i], (uint32_t)threshold);
}

static void make_bernoulli(chunk *part) {
    bool drawn[CHUNK];
    draw_chances(drawn, part, part->call->args[1].real);
    cpu_patch chances = patch_run(drawn, TN_BOOL, 0, part->count);
    cpu_active->floats->load(&part->values, &chances);
    cpu_active->floats->store(&part->out, &part->values);
}

static void make_dropout(chunk *part) {
    const cpu_loops *loops = loops_for(part->out.dtype);
    const tn_array *input = part->call->args[0].array;
    double p = part->call->args[1].real, scale = p == 1 ? 0 : 1 / (1 - p);
    cpu_patch x = patch_run(input->data, input->dtype, part->first, part->count);
    cpu_patch mask = patch_run(part->call->results[1].data, TN_BOOL, part->first, part->count);
    draw_chances((bool *)mask.data, part, 1 - p);
    cpu_tile kept, scales;
    loops->load(&kept, &mask);
    loops->fill(&scales, &scale, TN_FLOAT64, part->count);
    const void *inputs[CPU_MAX_INPUTS] = {patch_values(loops, &x, &part->values), &kept, &scales};
    void *values = patch_target(loops, &part->out, &part->values);
    loops->apply(loops->spans[CPU_FORMULA_dropout_backward], values, inputs, 3, part->count, CPU_NEAR);
    patch_commit(loops, &part->out, values);
}

static tn_kernel_result arange(const tn_kernel_call *call) {
    return create(call, make_range, 0);
}

static tn_kernel_result uniform(const tn_kernel_call *call) {
    return create(call, make_uniform, words_for_real(call));
}

static tn_kernel_result normal(const tn_kernel_call *call) {
    return create(call, make_normal, words_for_real(call));
}

static tn_kernel_result random_integers(const tn_kernel_call *call) {
    return create(call, make_integers, 2);
}

static tn_kernel_result bernoulli(const tn_kernel_call *call) {
    return create(call, make_bernoulli, 1);
}

static tn_kernel_result dropout(const tn_kernel_call *call) {
    return create(call, make_dropout, 1);
}

const cpu_kernel cpu_creation_kernels[] = {
    {"arange.start_step", arange, NULL},
    {"uniform", uniform, NULL},
    {"normal_functional", normal, NULL},
    {"random.from", random_integers, NULL},
    {"bernoulli.p", bernoulli, NULL},
    {"native_dropout", dropout, NULL},
    {0},
};
