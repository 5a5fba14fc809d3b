/* A module as text: PyTorch's tree of layers, with counts of parameters as comments. */
#include "core/error.h"
#include "nn/tree.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <tensor/core.h>

enum { INDENT = 2 };

static char *module_text(struct module *module, int indent);

static void start_line(FILE *out, int indent) {
    fprintf(out, "\n%*s", indent, "");
}

static void write_with_commas(FILE *out, int64_t number) {
    if (number < 1000) {
        fprintf(out, "%" PRId64, number);
        return;
    }
    write_with_commas(out, number / 1000);
    fprintf(out, ",%03" PRId64, number % 1000);
}

static void write_counts(FILE *out, struct module *module) {
    tn_module *handle = handle_share(module);
    int64_t all = tn_module_parameter_count(handle, false), trainable = tn_module_parameter_count(handle, true);
    tn_free(handle);
    if (all <= 0 || trainable < 0)
        return;
    fputs("  # ", out);
    write_with_commas(out, all);
    fputs(all == 1 ? " parameter" : " parameters", out);
    if (trainable == all)
        return;
    fputs(", ", out);
    write_with_commas(out, all - trainable);
    fputs(" frozen", out);
}

static void write_description(FILE *out, const char *description, int indent) {
    while (*description) {
        size_t length = strcspn(description, "\n");
        start_line(out, indent);
        fwrite(description, 1, length, out);
        description += length + (description[length] == '\n');
    }
}

static void write_parameters(FILE *out, const struct members *parameters, int indent) {
    for (int64_t i = 0; i < parameters->count; i++) {
        tn_tensor *parameter = handle_share(parameters->at[i].object);
        start_line(out, indent);
        fprintf(out, "(%s): ", parameters->at[i].name);
        if (parameter)
            fprintf(out, "%s %s", tn_dtype_name(tn_tensor_dtype(parameter)), tn_dims_text(tn_shape(parameter)).text);
        else
            fputs("None", out);
        tn_free(parameter);
    }
}

/* In a list of modules, neighbours that read the same are written once. */
static void write_children(FILE *out, const struct module *module, int indent) {
    const struct members *children = &module->members[MEMBER_CHILD];
    bool merges = module->behaviour.role == ROLE_MODULE_LIST;
    char *text = children->count ? module_text(children->at[0].object, indent) : NULL;
    for (int64_t first = 0, last = 0; text; last++) {
        char *next = last + 1 < children->count ? module_text(children->at[last + 1].object, indent) : NULL;
        if (!merges || !next || strcmp(text, next) != 0) {
            start_line(out, indent);
            if (first == last)
                fprintf(out, "(%s): %s", children->at[first].name, text);
            else
                fprintf(out, "(%s-%s): %" PRId64 " x %s", children->at[first].name, children->at[last].name,
                        last - first + 1, text);
            first = last + 1;
        }
        free(text);
        text = next;
    }
}

/* `indent` is that of the line on which the module starts. */
static void write_module(FILE *out, struct module *module, int indent) {
    const char *description = module->description ? module->description : "";
    enum module_role role = module->behaviour.role;
    const struct members *parameters = &module->members[MEMBER_PARAMETER];
    bool shows_parameters = (role == ROLE_PARAMETER_LIST || role == ROLE_PARAMETER_DICT) && parameters->count > 0;
    if (!shows_parameters && module->members[MEMBER_CHILD].count == 0 && !strchr(description, '\n')) {
        fprintf(out, "%s(%s)", module->type, description);
        write_counts(out, module);
        return;
    }
    fprintf(out, "%s(", module->type);
    write_counts(out, module);
    write_description(out, description, indent + INDENT);
    if (shows_parameters)
        write_parameters(out, parameters, indent + INDENT);
    write_children(out, module, indent + INDENT);
    start_line(out, indent);
    fputc(')', out);
}

/* The caller frees the text. NULL, with an error, on failure. */
static char *module_text(struct module *module, int indent) {
    char *text = NULL;
    size_t length = 0;
    errno = 0;
    FILE *out = open_memstream(&text, &length);
    if (out)
        write_module(out, module, indent);
    /* When glibc cannot enlarge the text, only errno says so. */
    if (!out || fclose(out) != 0 || errno == ENOMEM)
        tn_error_set(TN_ERROR_MEMORY, "module_format: out of memory");
    if (!pending_error())
        return text;
    free(text);
    return NULL;
}

static char *summary(tn_module *module, const char *caller) {
    /* The listing holds the tree to the limits that make it safe to recurse. */
    struct tree tree = tree_list(module, EACH_PATH, caller);
    char *text = tree.count ? module_text(tree.at[0].module, 0) : NULL;
    tree_free(&tree);
    return text;
}

int64_t tn_module_format(tn_module *module, char *buffer, size_t size) {
    if (size > 0 && !require_pointer(buffer, "module_format", "buffer"))
        return -1;
    char *text = summary(module, "module_format");
    int64_t length = text ? (int64_t)strlen(text) : -1;
    if (size > 0)
        snprintf(buffer, size, "%s", text ? text : "");
    free(text);
    return length;
}

static tn_status print_summary(FILE *file, tn_module *module, const char *caller) {
    char *text = require_pointer(file, caller, "file") ? summary(module, caller) : NULL;
    if (text && fprintf(file, "%s\n", text) < 0)
        tn_error_set(TN_ERROR_IO, "%s: cannot write: %s", caller, strerror(errno));
    free(text);
    return pending_error();
}

tn_status tn_module_fprint(FILE *file, tn_module *module) {
    return print_summary(file, module, "module_fprint");
}

tn_status tn_module_print(tn_module *module) {
    return print_summary(stdout, module, "module_print");
}
