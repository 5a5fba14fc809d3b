/* A back end of one's own: collectives that pass through the group's store.

       tensor-run -n 3 build/bin/custom_backend

   It is slow, but needs nothing else that every rank can reach, so a shared file will do. Each call is done on return,
   which leaves only `open`, `close` and `start` to write. */
#include <stdlib.h>
#include <tensor/distributed.h>
#include <tensor/distributed/backend.h>

struct board {
    tn_store *store;
    int rank, world_size;
    long long calls;
};

static tn_text key_of(long long call, int rank) {
    tn_text key;
    snprintf(key.text, sizeof key.text, "%lld/%d", call, rank);
    return key;
}

static void post(struct board *board, tn_tensor *values) {
    size_t bytes = values ? (size_t)tn_numel(values) * tn_dtype_size(tn_tensor_dtype(values)) : 0;
    tn_store_set(board->store, key_of(board->calls, board->rank).text, bytes ? tn_data_ptr(values) : "", bytes);
}

/* Waits for what a rank posted, which should be `count` elements. */
static tn_tensor *fetch(const struct board *board, const tn_collective *call, int rank, int64_t count) {
    tn_tensor *bytes = tn_store_get(board->store, key_of(board->calls, rank).text);
    if (bytes && tn_numel(bytes) != count * (int64_t)tn_dtype_size(call->dtype))
        tn_error_set(TN_ERROR_PEER, "%s: rank %d has a tensor of another size", call->name, rank);
    return tn_error() ? NULL : tn_from_data(tn_data_ptr(bytes), TN_DIMS(count), call->dtype, tn_cpu());
}

static tn_status board_start(void *state, const tn_collective *call, void **work) {
    (void)work;
    struct board *board = state;
    bool sums = call->kind == TN_COLLECTIVE_KIND_ALL_REDUCE && call->op <= TN_COLLECTIVE_AVG;
    if (!sums && call->kind != TN_COLLECTIVE_KIND_BROADCAST && call->kind != TN_COLLECTIVE_KIND_ALL_GATHER &&
        call->kind != TN_COLLECTIVE_KIND_BARRIER)
        return tn_error_set(TN_ERROR_UNSUPPORTED, "%s: the back end \"store\" cannot do that", call->name);

    post(board, call->input);
    tn_list *inputs = tn_list_new();
    for (int rank = 0; rank < board->world_size; rank++)
        tn_list_append(inputs,
                       fetch(board, call, rank,
                             call->kind == TN_COLLECTIVE_KIND_BROADCAST && rank != call->peer ? 0 : call->count));
    /* Every rank has posted for this call, so none still reads the last one. */
    tn_store_delete_key(board->store, key_of(board->calls++ - 1, board->rank).text);

    if (sums) {
        tn_tensor *sum = tn_sum_dim(tn_stack(inputs, 0), TN_DIMS(0), false);
        tn_copy_(call->output, call->op == TN_COLLECTIVE_AVG ? tn_div(sum, tn_int(board->world_size)) : sum);
    } else if (call->output) {
        tn_copy_(call->output, tn_cat(inputs, 0));
    }
    return tn_error_code();
}

static void *board_open(const tn_group_setup *setup, void *data) {
    (void)data;
    struct board *board = malloc(sizeof *board);
    if (board)
        *board = (struct board){tn_keep(tn_ref(setup->store)), setup->rank, setup->world_size, 0};
    return board;
}

/* Rank 0 may be the store's server, so it is the last to go. */
static void board_close(void *state) {
    struct board *board = state;
    post(board, NULL);
    for (int rank = 1; board->rank == 0 && rank < board->world_size; rank++)
        tn_store_get(board->store, key_of(board->calls, rank).text);
    tn_free(board->store);
    free(board);
}

int main(void) {
    tn_collective_backend backend = {
        .size = sizeof backend, .name = "store", .open = board_open, .close = board_close, .start = board_start};
    tn_register_collective_backend(&backend, NULL, NULL);

    tn_scope scope = tn_scope_begin();
    tn_process_group_options options = tn_process_group_defaults();
    options.backend = "store";
    tn_process_group *world = tn_init_process_group(&options);
    int rank = tn_get_rank(world), size = tn_get_world_size(world);

    tn_tensor *own = tn_full(TN_DIMS(1), tn_int(rank + 1), TN_FLOAT32, tn_cpu());
    tn_tensor *sum = tn_clone(own), *last = tn_clone(own), *all = tn_empty(TN_DIMS(size), TN_FLOAT32, tn_cpu());
    tn_all_reduce(sum, TN_COLLECTIVE_SUM, world);
    tn_broadcast(last, size - 1, world);
    tn_work_wait(tn_all_gather_async(all, own, world));
    if (tn_barrier(world) == TN_OK && rank == 0) {
        printf("sum %g, last %g, all ", tn_item(sum), tn_item(last));
        tn_print(all);
    }
    tn_scope_end(scope);
    if (tn_error())
        fprintf(stderr, "custom_backend: %s\n", tn_error());
    return tn_error() ? EXIT_FAILURE : EXIT_SUCCESS;
}
