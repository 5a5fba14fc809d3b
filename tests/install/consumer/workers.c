/* A user's RPC program, built against an installed copy. The first worker has the second add to a tensor. */
#include <tensor/rpc.h>

static tn_rpc_values *add(tn_rpc *rpc, tn_rpc_values *args, void *data) {
    (void)rpc;
    (void)data;
    return TN_RPC_VALUES(tn_add(tn_rpc_get_tensor(args, 0), tn_rpc_get_tensor(args, 1)));
}

int main(void) {
    tn_scope program = tn_scope_begin();
    tn_rpc *rpc = tn_rpc_new(NULL);
    tn_rpc_register(rpc, "add", add, NULL, NULL);
    tn_rpc_start(rpc, NULL);
    if (tn_rpc_rank(rpc) == 0) {
        tn_tensor *x = tn_arange(0, 3, 1, TN_FLOAT32, tn_cpu());
        tn_print(tn_rpc_get_tensor(tn_rpc_sync(rpc, "worker1", "add", TN_RPC_VALUES(x, tn_int(3))), 0));
    }
    tn_rpc_shutdown(rpc);
    tn_scope_end(program);
    if (tn_error())
        fprintf(stderr, "%s\n", tn_error());
    return tn_error() || tn_live_handles() != 0;
}
