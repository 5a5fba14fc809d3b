/* Putting the state of an optimizer under ZeRO together. Only an owner knows what a parameter's state is like, so it
   sends each entry's name and shape before its values. */
#include "core/caller.h"
#include "distributed/sharding/zero.h"

#include <string.h>

/* NCCL has no other. */
enum { TAG = 0 };

struct link {
    tn_process_group *group;
    tn_device device;
    int peer;
};

/* An entry, or with a `name_bytes` of 0 the end. It travels as int64. */
struct heading {
    int64_t name_bytes, dtype;
    tn_dims shape;
};

enum { HEADING_WORDS = sizeof(struct heading) / sizeof(int64_t) };

static bool is_own_state(const char *name, tn_tensor *entry, void *unused) {
    (void)entry, (void)unused;
    return strncmp(name, "state.", strlen("state.")) == 0 && strcmp(strrchr(name, '.'), ".elsewhere") != 0;
}

static void send_heading(struct link link, struct heading heading) {
    tn_send(tn_from_data(&heading, TN_DIMS(HEADING_WORDS), TN_INT64, link.device), link.peer, TAG, link.group);
}

static void send_entries(struct link link, tn_list *entries) {
    for (int64_t i = 0; i < tn_list_size(entries) && !tn_error(); i++) {
        tn_scope scope = tn_scope_begin();
        const char *name = tn_list_name(entries, i);
        tn_tensor *entry = tn_list_get(entries, i);
        int64_t name_bytes = (int64_t)strlen(name);
        send_heading(link, (struct heading){name_bytes, tn_tensor_dtype(entry), tn_shape(entry)});
        tn_send(tn_from_data(name, TN_DIMS(name_bytes), TN_UINT8, link.device), link.peer, TAG, link.group);
        tn_send(tn_to_device(entry, link.device), link.peer, TAG, link.group);
        tn_scope_end(scope);
    }
    send_heading(link, (struct heading){0});
}

static tn_tensor *receive(struct link link, tn_dims shape, tn_dtype dtype) {
    tn_tensor *tensor = tn_empty(shape, dtype, link.device);
    tn_recv(tensor, link.peer, TAG, link.group);
    return tn_to_device(tensor, tn_cpu());
}

/* Returns whether there was one. */
static bool receive_entry(struct link link, tn_list *entries) {
    tn_scope scope = tn_scope_begin();
    struct heading heading = {0};
    tn_read(receive(link, TN_DIMS(HEADING_WORDS), TN_INT64), TN_INT64, &heading, HEADING_WORDS);
    if (heading.name_bytes != 0) {
        tn_tensor *letters = receive(link, TN_DIMS(heading.name_bytes), TN_UINT8);
        tn_tensor *name = tn_cat(TN_LIST(letters, tn_new_zeros(letters, TN_DIMS(1))), 0);
        tn_list_append_named(entries, tn_data_ptr(name), receive(link, heading.shape, (tn_dtype)heading.dtype));
    }
    tn_scope_end(scope);
    return heading.name_bytes != 0 && !tn_error();
}

tn_list *zero_gather_state(const struct zero *zero, tn_device device, tn_list *own, int destination) {
    tn_scope scope = plain_scope();
    tn_list *state = tn_list_filter(own, is_own_state, NULL);
    tn_list *whole = zero->rank == destination ? tn_list_exclude_prefix(own, "state.") : tn_list_new();
    if (zero->rank != destination)
        send_entries((struct link){zero->group, device, destination}, state);
    for (int rank = 0; zero->rank == destination && rank < zero->world_size; rank++) {
        for (int64_t i = 0; rank == destination && i < tn_list_size(state); i++)
            tn_list_append_named(whole, tn_list_name(state, i), tn_to_device(tn_list_get(state, i), tn_cpu()));
        while (rank != destination && receive_entry((struct link){zero->group, device, rank}, whole))
            continue;
    }
    return tn_scope_end_with(scope, abort_on_error(zero->group) ? NULL : whole);
}

tn_list *tn_zero_full_state_dict(tn_optimizer *optimizer, int destination) {
    NAME_HANDLE_ERRORS();
    const char *caller = "zero_full_state_dict";
    const struct zero *zero = zero_require(optimizer, caller);
    if (!zero)
        return NULL;
    tn_scope scope = tn_scope_begin();
    tn_device device = zero_device(optimizer);
    tn_list *own = tn_optimizer_state_dict(optimizer), *whole = NULL;
    check_destination(zero->group, destination, caller);
    if (ranks_concur(zero->group, device, (uint64_t)destination << 1, "destinations", caller))
        whole = zero_gather_state(zero, device, own, destination);
    return tn_scope_end_with(scope, whole);
}
