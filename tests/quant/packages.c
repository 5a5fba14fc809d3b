/* Quantized programs in packages. */
#include "quant/models.h"

#include <stdlib.h>
#include <unistd.h>

static tn_program *saved_and_loaded(tn_program *program) {
    char path[] = "/tmp/libtensor-quant-XXXXXX";
    int file = mkstemp(path);
    EXPECT(file >= 0);
    close(file);
    tn_program_load_options options = tn_program_load_defaults();
    options.device = test_device();
    tn_program_save(program, path, NULL);
    tn_program *loaded = tn_program_load_with(path, &options, NULL);
    unlink(path);
    return loaded;
}

static tn_program *quantized(tn_module *model, tn_tensor *input, int form) {
    if (form == 0)
        return quantize_static(model, input);
    if (form == 1)
        tn_module_quantize_dynamic(model, NULL);
    tn_program *program = tn_program_capture_module(model, TN_LIST(input));
    return form == 1 ? program : (form == 2 ? tn_program_quantize_dynamic : tn_program_quantize_weights)(program, NULL);
}

TEST_LOOP(every_form_loads_with_the_same_results, 4) {
    tn_module *model = residual_network();
    tn_tensor *input = noise(TN_DIMS(2, 3, 8, 8));
    tn_module_eval(model);
    tn_program *small = quantized(model, input, _i), *loaded = saved_and_loaded(small);
    EXPECT_EQUAL(run_program(loaded, input), run_program(small, input));
    EXPECT(count_calls(loaded, _i == 3 ? "weight_only_linear" : "quantized_linear") == 1);
    input = tn_narrow(input, 0, 0, 1);
    if (_i == 0)
        EXPECT_EQUAL(run_program(tn_program_optimize(loaded, NULL), input), run_program(small, input));
}
