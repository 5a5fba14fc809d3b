/* The parts that every worker has. */
#include "rpc/rref.h"

void rpc_install_parts(tn_rpc *rpc) {
    rrefs_install(rpc);
}
