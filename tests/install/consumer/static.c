/* A user's program for libtensor.a. It defines names that the library uses inside, and calls it before main. */
#include <tensor.h>

int heap_alloc = 1, ops_open = 2, cpu_active = 3;

static const char *early_isa;
static int early_threads;
static double early_sum;

__attribute__((constructor)) static void before_main(void) {
    tn_scope scope = tn_scope_begin();
    early_isa = tn_cpu_isa();
    early_threads = tn_get_num_threads();
    tn_tensor *ones = tn_ones(TN_DIMS(200, 200), TN_FLOAT32, tn_cpu());
    early_sum = tn_item(tn_sum(tn_matmul(ones, ones)));
    tn_scope_end(scope);
}

int main(void) {
    if (tn_error())
        fprintf(stderr, "%s\n", tn_error());
    return early_sum != 200 * 200 * 200 || early_isa != tn_cpu_isa() || early_threads != tn_get_num_threads() ||
           heap_alloc + ops_open + cpu_active != 6;
}
