/* A user's distributed program, built against an installed copy. Its ranks add up their numbers, counting from 1. */
#include <tensor.h>
#include <tensor/distributed.h>

int main(void) {
    tn_scope program = tn_scope_begin();
    tn_process_group *world = tn_init_process_group(NULL);
    int rank = tn_get_rank(world);
    tn_tensor *sum = tn_mul(tn_ones(TN_DIMS(1), TN_FLOAT32, tn_cpu()), tn_int(rank + 1));
    tn_all_reduce(sum, TN_COLLECTIVE_SUM, world);
    printf("rank %d has %g\n", rank, tn_item(sum));
    tn_scope_end(program);
    if (tn_error())
        fprintf(stderr, "%s\n", tn_error());
    return tn_error() || tn_live_handles() != 0;
}
