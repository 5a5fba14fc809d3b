/* The check that all ranks wrap the same model. Each describes its own, a line for each fact, and compares that with
   rank 0's. The lowest rank that differs then tells all the others how. */
#include "core/c_locale.h"
#include "distributed/ddp/replicas.h"

#include <string.h>

enum { LONGEST_LINE = 400 };

static void describe_tensor(FILE *text, const char *role, tn_list *list, int64_t index) {
    tn_tensor *tensor = tn_list_get(list, index);
    fprintf(text, "the %s \"%s\", of %s %s", role, tn_list_name(list, index), tn_dtype_name(tn_tensor_dtype(tensor)),
            tn_dims_text(tn_shape(tensor)).text);
    if (tn_tensor_device(tensor).type == TN_DEVICE_CUDA)
        fputs(" on a GPU", text);
    /* A gradient lies in its bucket as the parameter lies in memory. */
    if (tn_is_non_overlapping_and_dense(tensor) && !tn_is_contiguous(tensor))
        fprintf(text, " with strides %s", tn_dims_text(tn_strides(tensor)).text);
    fputc('\n', text);
}

static struct bytes describe(tn_module *module, const tn_ddp_options *options) {
    tn_list *parameters = tn_module_parameters(module), *buffers = tn_module_buffers(module);
    struct bytes description;
    FILE *text = bytes_open(&description);
    if (!text)
        return description;
    locale_t before = c_locale_begin();
    fprintf(text, "bucket_cap_mb=%.17g\nbroadcast_buffers=%d\nfind_unused_parameters=%d\ninit_sync=%d\n",
            options->bucket_cap_mb, options->broadcast_buffers, options->find_unused_parameters, options->init_sync);
    c_locale_end(before);
    for (int64_t i = 0; !tn_error() && i < tn_list_size(parameters); i++)
        describe_tensor(text, tn_requires_grad(tn_list_get(parameters, i)) ? "parameter" : "frozen parameter",
                        parameters, i);
    for (int64_t i = 0; options->broadcast_buffers && !tn_error() && i < tn_list_size(buffers); i++)
        describe_tensor(text, "buffer", buffers, i);
    fputs("no more tensors\n", text);
    bytes_close(text);
    return description;
}

static int shown_length(const char *line) {
    size_t length = strcspn(line, "\n");
    return length < LONGEST_LINE ? (int)length : LONGEST_LINE;
}

/* Leaves `message` empty if the two are the same. */
static void name_difference(char *message, size_t size, const char *first, const char *own, int rank) {
    size_t at = 0, line = 0;
    for (; first[at] && first[at] == own[at]; at++)
        if (first[at] == '\n')
            line = at + 1;
    if (first[at] != own[at])
        snprintf(message, size, "rank 0 has %.*s, but rank %d has %.*s", shown_length(first + line), first + line, rank,
                 shown_length(own + line), own + line);
}

tn_status check_same_model(tn_module *module, const tn_ddp_options *options, tn_device device,
                           tn_process_group *group) {
    tn_scope scope = tn_scope_begin();
    int rank = tn_get_rank(group), world_size = tn_get_world_size(group);
    char message[TN_ERROR_MESSAGE_SIZE] = "";
    struct bytes own = describe(module, options), first = broadcast_bytes(own, 0, device, group);
    if (first.at && own.at)
        name_difference(message, sizeof message, first.at, own.at, rank);
    tn_tensor *lowest = tn_full(TN_NO_DIMS, tn_int(message[0] ? rank : world_size), TN_INT64, device);
    tn_all_reduce(lowest, TN_COLLECTIVE_MIN, group);
    int64_t differing = tn_item_int(lowest);
    if (!tn_error() && differing < world_size) {
        struct bytes told = broadcast_bytes((struct bytes){message, strlen(message)}, (int)differing, device, group);
        if (told.at)
            tn_error_set(TN_ERROR_PEER, "ddp: the ranks' models differ: %s", told.at);
        free(told.at);
    }
    free(own.at);
    free(first.at);
    tn_scope_end(scope);
    return tn_error_code();
}
