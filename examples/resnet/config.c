/* Reads and writes the config.json of a model from timm. */
#include "folder.h"
#include "resnet.h"

#include <string.h>

enum { MOST_CLASSES = 1000000 };

static void require(bool condition, const char *path, const char *rule) {
    if (!condition)
        tn_error_set(TN_ERROR_IO, "%s: %s", path, rule);
}

static void read_preprocessing(json_t *root, struct config *config, const char *path) {
    json_int_t colours = 0, height = 0, width = 0;
    const char *interpolation = "", *crop_mode = "center";
    double *mean = config->mean, *std = config->std;
    json_error_t problem;
    if (json_unpack_ex(root, &problem, 0, "{s:{s:[III!], s:s, s:F, s?s, s:[FFF!], s:[FFF!]}}", "pretrained_cfg",
                       "input_size", &colours, &height, &width, "interpolation", &interpolation, "crop_pct",
                       &config->crop, "crop_mode", &crop_mode, "mean", mean, mean + 1, mean + 2, "std", std, std + 1,
                       std + 2) != 0)
        tn_error_set(TN_ERROR_IO, "%s: in \"pretrained_cfg\": %s", path, problem.text);
    config->side = height;
    config->mode = strcmp(interpolation, "bicubic") == 0 ? TN_INTERPOLATE_BICUBIC : TN_INTERPOLATE_BILINEAR;
    require(colours == COLOURS && height == width && height >= 1 && height <= LARGEST_SIDE, path,
            "\"input_size\" must be [3, N, N], with N from 1 to 4096");
    require(config->mode == TN_INTERPOLATE_BICUBIC || strcmp(interpolation, "bilinear") == 0, path,
            "\"interpolation\" must be \"bicubic\" or \"bilinear\"");
    require(config->crop >= 0.01 && config->crop <= 1, path, "\"crop_pct\" must be from 0.01 to 1");
    require(strcmp(crop_mode, "center") == 0, path, "\"crop_mode\" must be \"center\"");
    require(std[0] > 0 && std[1] > 0 && std[2] > 0, path, "\"std\" must be positive");
}

struct config config_read(const char *folder) {
    struct path file = path_in(folder, "config.json");
    const char *path = file.text;
    struct config config = {0};
    json_t *root = read_json(path);
    const char *architecture = json_string_value(json_object_get(root, "architecture"));
    require(architecture && strcmp(architecture, "resnet18") == 0, path, "\"architecture\" must be \"resnet18\"");
    config.classes = json_integer_value(json_object_get(root, "num_classes"));
    require(config.classes >= 1 && config.classes <= MOST_CLASSES, path, "\"num_classes\" must be from 1 to 1000000");
    config.names = json_incref(json_object_get(root, "label_names"));
    read_preprocessing(root, &config, path);
    json_decref(root);
    return config;
}

void config_write(const char *folder, const struct config *config) {
    const double *mean = config->mean, *std = config->std;
    json_int_t side = config->side, classes = config->classes;
    json_t *preprocessing =
        json_pack("{s:[iII], s:s, s:f, s:s, s:[fff], s:[fff]}", "input_size", COLOURS, side, side, "interpolation",
                  config->mode == TN_INTERPOLATE_BICUBIC ? "bicubic" : "bilinear", "crop_pct", config->crop,
                  "crop_mode", "center", "mean", mean[0], mean[1], mean[2], "std", std[0], std[1], std[2]);
    json_t *root = json_pack("{s:s, s:I, s:O*, s:o}", "architecture", "resnet18", "num_classes", classes, "label_names",
                             config->names, "pretrained_cfg", preprocessing);
    write_json(path_in(folder, "config.json").text, root);
    json_decref(root);
}
