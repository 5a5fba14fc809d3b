/* What a process allocates once: the CPU's back end, the allocator's pools and segments, the caches of threads and of
   FFT plans. Check's fixture would make some of those, so this has a main function of its own. */
#include "faults/sweep.h"

#include <stdlib.h>

static tn_tensor *small, *large, *spectrum;

static bool make_small(void) {
    small = tn_rand(TN_DIMS(12), TN_FLOAT32, tn_cpu());
    return small != NULL;
}

static bool make_large(void) {
    large = tn_empty(TN_DIMS(1 << 19), TN_FLOAT32, tn_cpu());
    return large != NULL;
}

static bool transform(void) {
    spectrum = tn_fft_rfft(small);
    return spectrum != NULL;
}

static bool name_dimensions(void) {
    return tn_rename_(small, "N") == TN_OK;
}

static void note_results(void) {
    note_tensor(spectrum);
    note_text(tn_dim_name(tn_neg(small), 0));
}

int main(void) {
    unsetenv("TN_NO_MEMORY_CACHE");
    const char *report = sweep(&(struct scenario){.name = "first use, with caches",
                                                  .stages = {{"a small tensor", make_small},
                                                             {"a large one", make_large},
                                                             {"an FFT", transform},
                                                             {"names", name_dimensions}},
                                                  .note_results = note_results,
                                                  .first_use = true});
    if (report)
        fputs(report, stderr);
    return report ? EXIT_FAILURE : EXIT_SUCCESS;
}
