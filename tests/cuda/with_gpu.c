/* with-gpu PROGRAM [ARGUMENT...] runs a test program on a real GPU if there is one and otherwise on the emulator, and
   says which. If TN_CUDA_PLUGIN or TN_REQUIRE_GPU is set, finding no GPU is a failure instead. */
#include <stdio.h>
#include <stdlib.h>
#include <tensor.h>
#include <unistd.h>

enum { EXIT_SKIPPED = 77 };

/* Sets TN_CUDA_PLUGIN, and returns 0 or the status to exit with. */
static int choose_plugin(void) {
    bool chosen_by_user = getenv("TN_CUDA_PLUGIN") != NULL;
    if (!chosen_by_user)
        setenv("TN_CUDA_PLUGIN", *PLUGIN_PATH ? PLUGIN_PATH : EMULATOR_PATH, true);
    const char *name = tn_device_name(tn_cuda(0));
    if (name) {
        printf("Testing on %s, with %d visible\n", name, tn_device_count(TN_DEVICE_CUDA));
        return 0;
    }
    printf("No GPU: %s\n", tn_error());
    if (chosen_by_user || getenv("TN_REQUIRE_GPU"))
        return EXIT_FAILURE;
    if (!*EMULATOR_PATH) {
        puts("Skipped, since the emulator was not built either");
        return EXIT_SKIPPED;
    }
    puts("Testing on the CUDA emulator");
    return setenv("TN_CUDA_PLUGIN", EMULATOR_PATH, true) == 0 ? 0 : EXIT_FAILURE;
}

int main(int count, char **arguments) {
    if (count < 2) {
        fputs("usage: with-gpu PROGRAM [ARGUMENT...]\n", stderr);
        return EXIT_FAILURE;
    }
    int status = choose_plugin();
    if (status != 0)
        return status;
    setenv("TN_TEST_DEVICE", "cuda", true);
    /* A process for each test would start CUDA each time. */
    setenv("CK_FORK", "no", false);
    fflush(stdout);
    execvp(arguments[1], arguments + 1);
    perror(arguments[1]);
    return EXIT_FAILURE;
}
