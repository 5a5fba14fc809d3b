/* Loads the op from the library that the command line names, and checks it on the CPU and on any GPU. */
#include <tensor.h>
#include <tensor/op.h>

static tn_tensor *soft_clip(tn_tensor *x, double limit) {
    return tn_call_tensor(tn_op_find("example::soft_clip"), TN_ARGS(tn_value_tensor(x), tn_value_float(limit)));
}

static tn_list *clip_at_two(tn_list *inputs, void *unused) {
    (void)unused;
    return TN_LIST(soft_clip(tn_list_get(inputs, 0), 2));
}

static void check_on(tn_device device) {
    const double inputs[] = {-6, 0, 2}, expected[] = {-1.5, 0, 1};
    const tn_dtype dtypes[] = {TN_FLOAT32, TN_FLOAT64, TN_BFLOAT16};
    for (int i = 0; i < 3; i++) {
        tn_tensor *x = tn_to_dtype(tn_from_data(inputs, TN_DIMS(3), TN_FLOAT64, device), dtypes[i]);
        tn_tensor *error = tn_sub(soft_clip(x, 2), tn_from_data(expected, TN_DIMS(3), TN_FLOAT64, device));
        if (!(tn_item(tn_max(tn_abs(error))) < 1e-6))
            tn_error_set(TN_ERROR_USER, "wrong values in %s", tn_dtype_name(dtypes[i]));
    }
    tn_tensor *x = tn_t(tn_randn(TN_DIMS(3, 4), TN_FLOAT64, device));
    tn_requires_grad_(x, true);
    tn_gradcheck(clip_at_two, TN_LIST(x), NULL, NULL);
    if (tn_gradgradcheck(clip_at_two, TN_LIST(x), NULL, NULL) == TN_OK)
        printf("soft_clip passes on %s\n", tn_device_text(device).text);
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fprintf(stderr, "usage: check_soft_clip LIBRARY\n");
        return 2;
    }
    tn_scope scope = tn_scope_begin();
    tn_load_library(argv[1]);
    check_on(tn_cpu());
    if (tn_device_count(TN_DEVICE_CUDA) > 0)
        check_on(tn_cuda(0));
    tn_scope_end(scope);
    if (tn_error())
        fprintf(stderr, "%s\n", tn_error());
    return tn_error() != NULL;
}
