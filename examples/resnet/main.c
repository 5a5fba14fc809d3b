/* Classifies an image with ResNet-18, or fine-tunes it. docs/examples.md is the manual. */
#include "cli.h"
#include "fashion.h"
#include "resnet.h"

enum { CLASSIFY = 1, TRAIN = 2 };

#define AT(member) offsetof(struct options, member)

static const struct cli_program program = {
    .usage = "usage: resnet classify FOLDER IMAGE [OPTION...]\n"
             "       resnet train FOLDER [OPTION...]\n"
             "FOLDER holds a ResNet-18 from timm, such as timm/resnet18.a1_in1k. IMAGE is a JPEG or PNG file.\n",
    .commands = {"classify", "train"},
    .options = {
        {"top", CLASSIFY, CLI_WHOLE, AT(top), "5", 1, CLI_MANY, "how many classes to print"},
        {"labels", CLASSIFY, CLI_TEXT, AT(labels), NULL, 0, 0, "a file with each class's name on a line"},

        {"data", TRAIN, CLI_TEXT, AT(data), FASHION_FOLDER, 0, 0, "Fashion-MNIST's folder"},
        {"output", TRAIN, CLI_TEXT, AT(output), NULL, 0, 0, "a folder for the model and its checkpoint"},
        {"scratch", TRAIN, CLI_FLAG, AT(scratch), NULL, 0, 0, "take FOLDER's configuration, but no weights"},
        {"epochs", TRAIN, CLI_WHOLE, AT(epochs), "1", 1, 1e6, "passes over the training set"},
        {"size", TRAIN, CLI_WHOLE, AT(side), "64", 1, LARGEST_SIDE, "the side that images are scaled to"},
        {"limit", TRAIN, CLI_WHOLE, AT(limit), NULL, 2, CLI_MANY, "train and test on at most this many images"},
        {"autocast", TRAIN, CLI_DTYPE, AT(autocast), "float32", 0, 0, "or bfloat16, for mixed precision"},
        {"seed", TRAIN, CLI_WHOLE, AT(seed), "0", 0, CLI_MANY, "for all random numbers"},
        {"save-every", TRAIN, CLI_WHOLE, AT(save_every), "200", 1, CLI_MANY, "steps between checkpoints"},
        {"resume", TRAIN, CLI_FLAG, AT(resume), NULL, 0, 0, "go on from the output's checkpoint, if there is one"},

        {"device", 0, CLI_DEVICE, AT(device), NULL, 0, 0, "cpu, cuda or cuda:N (a GPU if there is one)"},
    }};

int main(int argc, char **argv) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    struct options options = {.limit = CLI_MANY};
    struct cli_call call = cli_parse(&program, argc, argv, &options);
    if (call.command == TRAIN)
        cli_expect_arguments(&call, 1, 1, "a model's folder");
    else
        cli_expect_arguments(&call, 2, 2, "a model's folder and an image");
    cli_expect_no_scaling(options.autocast);
    options.folder = call.arguments[0];
    tn_scope scope = tn_scope_begin();
    if (!tn_error() && call.command == TRAIN)
        train(&options);
    else if (!tn_error())
        classify(&options, call.arguments[1]);
    tn_scope_end(scope);
    return cli_finish("resnet");
}
