/* The parts that every worker has. */
#include "rpc/autograd/context.h"
#include "rpc/pipeline/stage.h"
#include "rpc/rref.h"

void rpc_install_parts(tn_rpc *rpc) {
    rrefs_install(rpc);
    autograd_install(rpc);
    training_install(rpc);
    pipeline_install(rpc);
}
