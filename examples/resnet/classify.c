/* resnet classify: prints the likeliest classes of one image. */
#include "folder.h"
#include "resnet.h"

#include <stdlib.h>
#include <string.h>

/* An array with a string for each line that is not empty. */
static json_t *read_names(const char *path, int64_t classes) {
    size_t length;
    char *text = read_text(path, &length);
    json_t *names = json_array();
    for (char *line = text ? strtok(text, "\n") : NULL; line; line = strtok(NULL, "\n"))
        json_array_append_new(names, json_string_nocheck(line));
    free(text);
    if ((int64_t)json_array_size(names) != classes)
        tn_error_set(TN_ERROR_IO, "%s has %zu names, but the model has %lld classes", path, json_array_size(names),
                     (long long)classes);
    return names;
}

static void print_best(tn_tensor *logits, int64_t count, const json_t *names) {
    tn_tensor *chances = tn_softmax(logits, 0), *ranking = tn_argsort(logits, 0, true);
    for (int64_t rank = 0; rank < count && rank < tn_numel(logits); rank++) {
        int64_t index = tn_item_int(tn_select(ranking, 0, rank));
        double chance = tn_item(tn_select(chances, 0, index)), logit = tn_item(tn_select(logits, 0, index));
        const char *name = json_string_value(json_array_get(names, (size_t)index));
        if (tn_error())
            return;
        printf("%6.2f%%  logit %10.6f  class %lld%s%s\n", 100 * chance, logit, (long long)index, name ? "  " : "",
               name ? name : "");
    }
}

void classify(const struct options *options, const char *image_path) {
    struct config config = config_read(options->folder);
    if (options->labels) {
        json_decref(config.names);
        config.names = read_names(options->labels, config.classes);
    }
    tn_tensor *input = normalise(resize_and_crop(image_read(image_path), &config), &config);

    tn_module *model = resnet18(config.classes);
    load_weights(model, options->folder);
    tn_module_to(model, options->device, TN_DTYPE_AUTO, TN_CHANNELS_LAST);
    tn_module_eval(model);
    tn_no_grad();
    /* So that a GPU gives the CPU's answer. For one image, TF32 would save no time. */
    tn_set_setting(TN_SETTING_CONV_TF32, 0);
    tn_tensor *logits = tn_forward(model, tn_to_device(input, options->device));
    print_best(tn_to_device(tn_select(logits, 0, 0), tn_cpu()), options->top, config.names);
    json_decref(config.names);
}
