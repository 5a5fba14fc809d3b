/* See cases.h. Every rank can make every other's input, so each works out what it should get. */
#include "distributed/group/cases.h"

tn_device trial_device(const struct trial *trial, tn_process_group *group) {
    int gpus = trial->device_type == TN_DEVICE_CUDA ? tn_device_count(TN_DEVICE_CUDA) : 0;
    return trial->device_type == TN_DEVICE_CUDA ? tn_cuda(gpus ? tn_get_rank(group) % gpus : 0) : tn_cpu();
}

tn_tensor *values_of(int rank, int64_t count, tn_dtype dtype, tn_device device) {
    tn_tensor *values = tn_empty(TN_DIMS(count), TN_FLOAT32, tn_cpu());
    float *data = tn_data_ptr(values);
    for (int64_t i = 0; data && i < count; i++)
        data[i] = (float)((((uint32_t)i + 77777u * (uint32_t)rank) * 2654435761u >> 20) % 4);
    if (tn_dtype_is_complex(dtype))
        values = tn_mul(values, tn_complex_number(1, -2));
    return tn_to_device(tn_to_dtype(values, dtype), device);
}

struct place {
    tn_process_group *world;
    int rank, size;
    tn_device device;
    int64_t count;
};

static struct place place_in(tn_process_group *world, const struct trial *trial, int64_t count) {
    return (struct place){world, tn_get_rank(world), tn_get_world_size(world), trial_device(trial, world), count};
}

static tn_tensor *floats_of(const struct place *at, int rank, int64_t count) {
    return values_of(rank, count, TN_FLOAT32, at->device);
}

static tn_tensor *blank(const struct place *at, tn_dims shape) {
    return tn_full(shape, tn_float(-1), TN_FLOAT32, at->device);
}

static tn_tensor *sum_of_all(const struct place *at, int64_t count) {
    tn_tensor *sum = floats_of(at, 0, count);
    for (int rank = 1; rank < at->size; rank++)
        tn_add_(sum, floats_of(at, rank, count));
    return sum;
}

static tn_tensor *all_in_a_row(const struct place *at) {
    tn_tensor *row = blank(at, TN_DIMS(at->size * at->count));
    for (int rank = 0; rank < at->size; rank++)
        tn_copy_(tn_narrow(row, 0, rank * at->count, at->count), floats_of(at, rank, at->count));
    return row;
}

static tn_tensor *own_part(const struct place *at, tn_tensor *whole) {
    return tn_narrow(whole, 0, at->rank * at->count, at->count);
}

/* Nothing but a NaN or a difference is worth the slow comparison, which says where. */
#define REQUIRE_SAME(actual, expected)                                                                                 \
    do {                                                                                                               \
        tn_tensor *left = (actual), *right = (expected);                                                               \
        REQUIRE_NO_PROBLEM(tn_equal(left, right) ? NULL : test_compare(left, right, 0));                               \
    } while (0)

static const char *unrooted(const struct place *at) {
    tn_tensor *x = floats_of(at, at->rank, at->count), *all = blank(at, TN_DIMS(at->size * at->count));
    tn_all_gather(all, x, at->world);
    REQUIRE_SAME(all, all_in_a_row(at));
    tn_all_reduce(x, TN_COLLECTIVE_SUM, at->world);
    REQUIRE_SAME(x, sum_of_all(at, at->count));

    tn_tensor *whole = floats_of(at, at->rank, at->size * at->count), *before = tn_clone(whole);
    tn_reduce_scatter(x, whole, TN_COLLECTIVE_SUM, at->world);
    REQUIRE_SAME(x, own_part(at, sum_of_all(at, at->size * at->count)));
    tn_all_to_all(all, whole, NULL, NULL, at->world);
    for (int rank = 0; rank < at->size; rank++)
        REQUIRE_SAME(tn_narrow(all, 0, rank * at->count, at->count),
                     own_part(at, floats_of(at, rank, at->size * at->count)));
    REQUIRE_SAME(whole, before);
    REQUIRE_OK(tn_barrier(at->world));
    return NULL;
}

static const char *rooted(const struct place *at, int root) {
    bool is_root = at->rank == root;
    tn_tensor *own = floats_of(at, at->rank, at->count), *x = tn_clone(own), *y = tn_clone(own);
    tn_tensor *all = is_root ? blank(at, TN_DIMS(at->size * at->count)) : NULL, *part = blank(at, TN_DIMS(at->count));
    tn_work *works[4];
    works[0] = tn_broadcast_async(x, root, at->world);
    works[1] = tn_reduce_async(y, root, TN_COLLECTIVE_SUM, at->world);
    works[2] = tn_gather_to_rank_async(all, own, root, at->world);
    works[3] = tn_scatter_from_rank_async(part, is_root ? all_in_a_row(at) : NULL, root, at->world);
    for (int i = COUNT_OF(works) - 1; i >= 0; i--)
        REQUIRE_OK(tn_work_wait(works[i]));
    REQUIRE_SAME(x, floats_of(at, root, at->count));
    REQUIRE_SAME(y, is_root ? sum_of_all(at, at->count) : own);
    REQUIRE_SAME(part, own);
    if (is_root)
        REQUIRE_SAME(all, all_in_a_row(at));
    return NULL;
}

/* Rank r sends (r + 2 s) % 3 rows to rank s, each filled with 10 r + s. */
static const char *uneven_all_to_all(const struct place *at) {
    int64_t sent[MAX_TEST_RANKS], received[MAX_TEST_RANKS];
    tn_list *inputs = tn_list_new(), *expected = tn_list_new();
    for (int rank = 0; rank < at->size; rank++) {
        sent[rank] = (at->rank + 2 * rank) % 3;
        received[rank] = (rank + 2 * at->rank) % 3;
        tn_list_append(inputs, tn_full(TN_DIMS(sent[rank], 5), tn_int(10 * at->rank + rank), TN_INT16, at->device));
        tn_list_append(expected,
                       tn_full(TN_DIMS(received[rank], 5), tn_int(10 * rank + at->rank), TN_INT16, at->device));
    }
    tn_tensor *output = tn_zeros_like(tn_cat(expected, 0));
    tn_all_to_all(output, tn_cat(inputs, 0), received, sent, at->world);
    REQUIRE_EQUAL(output, tn_cat(expected, 0));
    return NULL;
}

const char *every_collective(tn_process_group *world, void *data) {
    const struct trial *trial = data;
    for (int i = 0; i < COUNT_OF(trial->counts) && trial->counts[i] >= 0; i++) {
        tn_scope scope = tn_scope_begin();
        struct place at = place_in(world, trial, trial->counts[i]);
        REQUIRE_NO_PROBLEM(unrooted(&at));
        REQUIRE_NO_PROBLEM(rooted(&at, (i + 1) % at.size));
        tn_scope_end(scope);
    }
    struct place at = place_in(world, trial, 0);
    return uneven_all_to_all(&at);
}

static bool suits(const struct trial *trial, tn_collective_op op, tn_dtype dtype) {
    if (trial->like_nccl && (op >= TN_COLLECTIVE_BAND || dtype == TN_INT16))
        return false;
    if (tn_dtype_is_complex(dtype))
        return op <= TN_COLLECTIVE_AVG;
    return tn_dtype_is_floating_point(dtype) ? op < TN_COLLECTIVE_BAND : op != TN_COLLECTIVE_AVG;
}

/* With negative values, where the dtype has them. */
static tn_tensor *operand_of(int rank, int64_t count, tn_dtype dtype) {
    tn_tensor *values = values_of(rank, count, dtype, tn_cpu());
    return dtype == TN_BOOL || dtype == TN_UINT8 ? values : tn_sub(values, tn_int(1));
}

static const char *reduction(const struct place *at, tn_collective_op op, tn_dtype dtype) {
    static tn_tensor *(*const functions[])(tn_tensor *, tn_tensor *) = {
        tn_add, tn_add, tn_mul, tn_minimum, tn_maximum, tn_bitwise_and, tn_bitwise_or, tn_bitwise_xor};
    tn_tensor *expected = operand_of(0, at->count, dtype);
    for (int rank = 1; rank < at->size; rank++)
        expected = functions[op](expected, operand_of(rank, at->count, dtype));
    tn_tensor *x = tn_to_device(operand_of(at->rank, at->count, dtype), at->device);
    tn_all_reduce(x, op, at->world);
    if (op == TN_COLLECTIVE_AVG)
        REQUIRE_NO_PROBLEM(test_compare(x, tn_div(expected, tn_int(at->size)), -1));
    else
        REQUIRE_SAME(tn_to_device(x, tn_cpu()), expected);
    return NULL;
}

const char *every_op_and_dtype(tn_process_group *world, void *data) {
    const struct trial *trial = data;
    struct place at = place_in(world, trial, trial->counts[0]);
    for (tn_dtype dtype = TN_BOOL; dtype <= TN_COMPLEX128; dtype++) {
        for (tn_collective_op op = TN_COLLECTIVE_SUM; op <= TN_COLLECTIVE_BXOR; op++) {
            tn_scope scope = tn_scope_begin();
            const char *problem = suits(trial, op, dtype) ? reduction(&at, op, dtype) : NULL;
            if (problem)
                return test_place_problem(tn_dtype_name(dtype), (int)op, problem);
            tn_scope_end(scope);
        }
    }
    return NULL;
}

const char *strided_and_overlapping(tn_process_group *world, void *data) {
    struct place place = place_in(world, data, 6), *at = &place;
    tn_tensor *matrix = tn_view(floats_of(at, at->rank, 6), TN_DIMS(2, 3));
    tn_tensor *x = at->rank % 2 ? tn_t(tn_contiguous(tn_t(matrix))) : matrix;
    tn_work_wait(tn_all_reduce_async(x, TN_COLLECTIVE_SUM, world));
    REQUIRE_EQUAL(x, tn_view(sum_of_all(at, 6), TN_DIMS(2, 3)));

    tn_tensor *pairs = blank(at, TN_DIMS(at->size * 6, 2));
    tn_all_gather(tn_select(pairs, 1, 1), floats_of(at, at->rank, 6), world);
    REQUIRE_EQUAL(tn_select(pairs, 1, 1), all_in_a_row(at));
    REQUIRE_EQUAL(tn_select(pairs, 1, 0), blank(at, TN_DIMS(at->size * 6)));

    at->count = ((const struct trial *)data)->counts[0];
    for (int offset = 0; offset < 2; offset++) {
        /* First each rank's input is its own part of the output, and then it is the first part on all of them. */
        tn_tensor *all = blank(at, TN_DIMS(at->size * at->count));
        tn_tensor *part = offset ? tn_narrow(all, 0, 0, at->count) : own_part(at, all);
        tn_copy_(part, floats_of(at, at->rank, at->count));
        tn_all_gather(all, part, world);
        REQUIRE_SAME(all, all_in_a_row(at));
        tn_reduce_scatter(part, all, TN_COLLECTIVE_SUM, world);
        REQUIRE_SAME(part, tn_mul(floats_of(at, at->rank, at->count), tn_int(at->size)));
    }
    tn_tensor *both = floats_of(at, at->rank, at->size * at->count);
    tn_all_to_all(both, both, NULL, NULL, world);
    REQUIRE_SAME(tn_narrow(both, 0, 0, at->count), own_part(at, floats_of(at, 0, at->size * at->count)));
    return NULL;
}

/* Between ranks 0 and 1. Both send before they receive, with a collective in between. */
const char *messages_both_ways(tn_process_group *world, void *data) {
    const struct trial *trial = data;
    struct place place = place_in(world, trial, 0), *at = &place;
    for (int i = 0; i < COUNT_OF(trial->counts) && trial->counts[i] >= 0; i++) {
        int64_t count = trial->counts[i];
        int peer = 1 - at->rank;
        tn_work *first = at->rank < 2 ? tn_send_async(floats_of(at, at->rank, count), peer, 0, world) : NULL;
        tn_work *second = at->rank < 2 ? tn_send_async(floats_of(at, at->rank + 2, count), peer, 0, world) : NULL;
        REQUIRE_OK(tn_barrier(world));
        if (at->rank >= 2)
            continue;
        tn_tensor *received = blank(at, TN_DIMS(2, count));
        tn_recv(tn_select(received, 0, 0), peer, 0, world);
        tn_work_wait(tn_recv_async(tn_select(received, 0, 1), peer, 0, world));
        tn_work_wait(first);
        tn_work_wait(second);
        REQUIRE_SAME(received, tn_stack(TN_LIST(floats_of(at, peer, count), floats_of(at, peer + 2, count)), 0));
    }
    return NULL;
}
