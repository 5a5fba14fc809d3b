/* What the tests of the layers share. */
#ifndef TESTS_LAYERS_HELPERS_H
#define TESTS_LAYERS_HELPERS_H

#include "support/names.h"

/* Moves the module to test_device(), and returns it. */
tn_module *placed(tn_module *module);
/* Float32, and uniform in [-1, 1). */
tn_tensor *noise(tn_dims shape);
void set_parameter(tn_module *module, const char *path, tn_tensor *value);
/* Gives every parameter values of its own, also those that start as zeros or ones. */
tn_module *scrambled(tn_module *module);

/* These give NULL, or what is wrong. That the summary holds `text`; and that a parameter is uniform within `bound`. */
const char *compare_summary(tn_module *module, const char *text);
const char *compare_uniform(tn_module *module, const char *path, double bound);

#define EXPECT_SUMMARY(module, text) EXPECT_NO_PROBLEM(compare_summary(module, text))
#define EXPECT_NAMES(module, names) EXPECT_LIST_NAMES(tn_module_state_dict(module), names)
#define EXPECT_UNIFORM(module, path, bound) EXPECT_NO_PROBLEM(compare_uniform(module, path, bound))

/* That a layer has this summary, and maps `input` to `expected`. */
#define EXPECT_LAYER(layer, summary, input, expected)                                                                  \
    do {                                                                                                               \
        tn_module *tested = (layer);                                                                                   \
        EXPECT_SUMMARY(tested, summary);                                                                               \
        EXPECT_CLOSE(tn_forward(placed(tested), input), expected);                                                     \
    } while (0)

/* That a constructor refuses its settings, and leaves no handle behind. */
#define EXPECT_REFUSED(call, fragment)                                                                                 \
    do {                                                                                                               \
        int64_t handles_before = tn_live_handles();                                                                    \
        EXPECT_FAILURE(call, NULL, TN_ERROR_ARGUMENT, fragment);                                                       \
        EXPECT(tn_live_handles() == handles_before);                                                                   \
    } while (0)

#endif
