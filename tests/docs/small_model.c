/* Writes small stand-ins for the two files that the program in docs/deployment.md reads. */
#include <tensor.h>

int main(void) {
    tn_scope scope = tn_scope_begin();
    tn_tensor *images = tn_flipud(tn_eye(2, 2, TN_FLOAT32, tn_cpu()));
    tn_save_npy(images, "images.npy");
    tn_program_save(tn_program_capture_module(tn_nn_softmax(1), TN_LIST(images)), "resnet18.pt2", NULL);
    tn_scope_end(scope);
    if (tn_error())
        fprintf(stderr, "%s\n", tn_error());
    return tn_error() != NULL;
}
