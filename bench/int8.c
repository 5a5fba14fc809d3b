/* Times quantized models beside their float32 originals, at batch 1. The forms of a model take turns, so that a noisy
   machine slows them alike. */
#include "measure.h"
#include "models.h"

#include <stdlib.h>
#include <string.h>

enum { FORMS = 3, ROUNDS = 15, WARM_UP_STEPS = 2, STEPS = 5, CACHED_TOKENS = 64 };

struct form {
    const char *name;
    tn_runner *runner; /* or NULL, for a model that decodes */
    tn_module *model;
    tn_tensor *input, *caches;
    double times[ROUNDS * STEPS];
};

static double time_step(const struct form *form) {
    tn_scope scope = tn_scope_begin();
    double start = seconds_now();
    if (form->runner)
        tn_runner_run(form->runner, TN_LIST(form->input));
    else
        tn_argmax(gpt_decode(form->model, form->input, form->caches, CACHED_TOKENS), 1, false);
    double elapsed = seconds_now() - start;
    tn_scope_end(scope);
    return elapsed * 1e3;
}

/* Speed-ups are over the first form. */
static void compare(const char *model, struct form *forms) {
    for (int round = 0; round < ROUNDS && !tn_error(); round++) {
        for (struct form *form = forms; form < forms + FORMS; form++) {
            for (int step = 0; step < WARM_UP_STEPS; step++)
                time_step(form);
            for (int step = 0; step < STEPS; step++)
                form->times[round * STEPS + step] = time_step(form);
        }
    }
    for (struct form *form = forms; form < forms + FORMS && !tn_error(); form++) {
        sort_times(form->times, sizeof form->times / sizeof *form->times);
        double median = form->times[ROUNDS * STEPS / 2];
        printf("%-12s %-22s %9.3f %9.3f %9.2f\n", model, form->name, form->times[0], median,
               forms->times[ROUNDS * STEPS / 2] / median);
    }
}

/* Optimising chooses the method of each convolution. */
static struct form replayed(const char *name, tn_program *program, tn_tensor *input, bool winograd) {
    tn_set_setting(TN_SETTING_CONV_WINOGRAD, winograd);
    return (struct form){name, tn_runner_new(tn_program_optimize(program, NULL), NULL), .input = input};
}

static void compare_resnets(void) {
    tn_module *model = resnet18(64, 1000);
    tn_tensor *image = tn_randn(TN_DIMS(1, 3, 224, 224), TN_FLOAT32, tn_cpu());
    tn_module_eval(model);
    tn_program *program = tn_program_capture_module(model, TN_LIST(image));
    tn_module *prepared = tn_program_prepare_static(program, NULL);
    tn_forward(prepared, image);
    struct form forms[FORMS];
    forms[0] = replayed("float32, direct", program, image, false);
    forms[1] = replayed("float32, Winograd", program, image, true);
    forms[2] = replayed("static int8", tn_quantization_convert(prepared), image, true);
    compare("resnet18", forms);
}

static void compare_decoders(void) {
    const struct gpt_shape *shape = &gpt2_shape;
    tn_tensor *token = tn_zeros(TN_DIMS(1, 1), TN_INT64, tn_cpu());
    tn_dims caches = TN_DIMS(shape->layers, 2, 1, shape->heads, CACHED_TOKENS + 1, shape->width / shape->heads);
    struct form forms[FORMS] = {{.name = "float32"}, {.name = "weight-only int8"}, {.name = "dynamic int8"}};
    for (int i = 0; i < FORMS; i++) {
        forms[i].model = i == 0 ? gpt(*shape) : tn_module_clone(forms[0].model);
        forms[i].input = token;
        forms[i].caches = tn_randn(caches, TN_FLOAT32, tn_cpu());
        if (i > 0)
            (i == 1 ? tn_module_quantize_weights : tn_module_quantize_dynamic)(forms[i].model, NULL);
    }
    compare("gpt2_decode", forms);
}

int main(int argc, char **argv) {
    bool resnets = argc == 1 || strcmp(argv[1], "resnet18") == 0;
    bool decoders = argc == 1 || strcmp(argv[1], "gpt2_decode") == 0;
    if (argc > 2 || (!resnets && !decoders)) {
        fputs("usage: tensor-bench-int8 [resnet18 | gpt2_decode]\n"
              "OMP_NUM_THREADS, TN_CPU_ISA and TN_QUANTIZED_ENGINE choose what it runs on.\n",
              stderr);
        return EXIT_FAILURE;
    }
    tn_scope scope = tn_scope_begin();
    tn_no_grad();
    printf("%d threads, %s, engine %s\n%-12s %-22s %9s %9s %9s\n", tn_get_num_threads(), tn_cpu_isa(),
           tn_get_quantized_engine(), "model", "form", "least ms", "median ms", "speed-up");
    if (resnets)
        compare_resnets();
    if (decoders)
        compare_decoders();
    tn_scope_end(scope);
    if (tn_error())
        fprintf(stderr, "tensor-bench-int8: %s\n", tn_error());
    return tn_error() ? EXIT_FAILURE : EXIT_SUCCESS;
}
