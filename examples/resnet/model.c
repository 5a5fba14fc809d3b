/* ResNet-18: a stem, four stages of two residual blocks each, and a linear layer. */
#include "resnet.h"

enum { STAGES = 4, STEM_WIDTH = 64, FEATURES = STEM_WIDTH << (STAGES - 1) };

static tn_module *convolution(int64_t in, int64_t out, int64_t kernel, int64_t stride) {
    return tn_nn_conv2d(in, out, kernel, stride, kernel / 2, false);
}

static tn_tensor *through(tn_module *self, const char *child, tn_tensor *x) {
    return tn_forward(tn_module_get_submodule(self, child), x);
}

static tn_tensor *block_forward(tn_module *self, tn_tensor *x, void *unused) {
    (void)unused;
    tn_tensor *change = tn_relu(through(self, "bn1", through(self, "conv1", x)));
    change = through(self, "bn2", through(self, "conv2", change));
    return tn_relu(tn_add(change, through(self, "downsample", x)));
}

/* A block that widens also halves the image, and its shortcut does the same. */
static tn_module *block(int64_t in, int64_t out) {
    int64_t stride = in == out ? 1 : 2;
    tn_module *shortcut = tn_nn_sequential();
    if (in != out) {
        tn_module_append(shortcut, convolution(in, out, 1, stride));
        tn_module_append(shortcut, tn_nn_batch_norm2d(out));
    }
    tn_module *self = tn_module_new("BasicBlock", block_forward, NULL, NULL);
    tn_module_add_module(self, "conv1", convolution(in, out, 3, stride));
    tn_module_add_module(self, "bn1", tn_nn_batch_norm2d(out));
    tn_module_add_module(self, "conv2", convolution(out, out, 3, 1));
    tn_module_add_module(self, "bn2", tn_nn_batch_norm2d(out));
    tn_module_add_module(self, "downsample", shortcut);
    return self;
}

tn_module *resnet18(int64_t classes) {
    static const char *const stage_names[STAGES] = {"layer1", "layer2", "layer3", "layer4"};
    tn_max_pool_options pooling = tn_max_pool_defaults();
    pooling.stride = TN_DIMS(2, 2);
    pooling.padding = TN_DIMS(1, 1);

    tn_scope scope = tn_scope_begin();
    tn_module *model = tn_nn_sequential();
    tn_module_add_module(model, "conv1", convolution(COLOURS, STEM_WIDTH, 7, 2));
    tn_module_add_module(model, "bn1", tn_nn_batch_norm2d(STEM_WIDTH));
    tn_module_add_module(model, "act1", tn_nn_relu());
    tn_module_add_module(model, "maxpool", tn_nn_max_pool2d_with(TN_DIMS(3, 3), &pooling));
    for (int64_t i = 0, in = STEM_WIDTH, out = STEM_WIDTH; i < STAGES; i++, in = out, out *= 2) {
        tn_module *stage = tn_nn_sequential();
        tn_module_append(stage, block(in, out));
        tn_module_append(stage, block(out, out));
        tn_module_add_module(model, stage_names[i], stage);
    }
    tn_module_add_module(model, "global_pool", tn_nn_adaptive_avg_pool2d(TN_DIMS(1, 1)));
    tn_module_add_module(model, "flatten", tn_nn_flatten());
    set_classes(model, classes);
    return tn_scope_end_with(scope, model);
}

void set_classes(tn_module *model, int64_t classes) {
    tn_module_add_module(model, "fc", tn_nn_linear(FEATURES, classes, true));
}

void load_weights(tn_module *model, const char *folder) {
    tn_list *weights = tn_load(folder);
    tn_module_load_state_dict(model, weights);
    tn_free(weights);
}
