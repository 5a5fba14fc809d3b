/* The ranks of test-sharding, which use the CPU. */
#include "distributed/sharding/net.h"

const char *on_ranks(int world_size, const char *(*body)(tn_process_group *world, void *data), void *data) {
    return test_on_ranks(world_size, body, data);
}
