/* The commands of tensor-model. Each reports failure by recording an error. */
#ifndef TOOLS_MODEL_COMMANDS_H
#define TOOLS_MODEL_COMMANDS_H

#include <tensor.h>

enum { MOST_WORDS = 1024 };

/* The values of an option that may be repeated, or the arguments after the model. */
struct words {
    const char *at[MOST_WORDS];
    int count;
};

enum form { FORM_ANY, FORM_STATIC, FORM_DYNAMIC, FORM_WEIGHTS, FORM_COUNT };
extern const char *const form_names[FORM_COUNT];

struct request {
    const char *model;
    struct words inputs, outputs, extra_files, excluded;
    tn_device device;
    int64_t runs; /* 0 if it is not given */
    enum form form;
    bool optimize, graph, min_max, per_tensor;
};

void show_info(const struct request *request);
void show_ops(const struct request *request);
void run_model(const struct request *request);
void time_model(const struct request *request);
void save_package(const struct request *request);
void quantize_model(const struct request *request);

/* The program on the request's device, and optimised if it says so. `extra_files` may be NULL. */
tn_program *load_model(const struct request *request, tn_list **extra_files);
/* The arrays in the request's files, on its device. They have names only if those are the names of the inputs. */
tn_list *load_inputs(const struct request *request, tn_program *program);
/* The calls of ops whose names contain this text. */
int64_t count_calls(tn_program *program, const char *part_of_name);

#endif
