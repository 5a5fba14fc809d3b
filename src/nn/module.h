/* The module behind a handle. */
#ifndef NN_MODULE_H
#define NN_MODULE_H

#include "core/handle.h"
#include "core/names.h"

#include <tensor.h>
#include <tensor/error.h>
#include <tensor/list.h>
#include <tensor/nn.h>
#include <tensor/scope.h>

enum member_kind { MEMBER_PARAMETER, MEMBER_BUFFER, MEMBER_CHILD, MEMBER_KINDS };

struct member {
    const char *name; /* owned by the `names` of its struct members */
    void *object;     /* a counted tensor or module; NULL for a name that is only reserved */
    bool transient;   /* left out of the state dict */
    bool optional;    /* a state dict may lack it */
};

struct members {
    struct member *at;
    int64_t count, capacity;
    struct names names;
};

enum module_role {
    ROLE_FUNCTION,
    ROLE_SEQUENCE,
    ROLE_MODULE_LIST,
    ROLE_MODULE_DICT,
    ROLE_PARAMETER_LIST,
    ROLE_PARAMETER_DICT,
    ROLE_PARAMETRIZATIONS /* the child that holds a chain for each parametrized tensor of its parent */
};

/* What a module does, apart from its members. */
struct behaviour {
    enum module_role role;
    /* ROLE_FUNCTION has one of these two. */
    tn_forward_function forward;
    tn_list_forward_function list_forward;
    tn_list_forward_function right_inverse; /* or NULL */
    void *data;
    tn_destructor destroy_data;
    void *(*copy_data)(void *data);
    size_t settings_size; /* of `data`, if that came from tn_module_set_settings */
};

/* Counted hooks, in the order of registration. */
struct hook_set {
    struct module_hook **at;
    int64_t count, capacity;
};

struct module {
    struct object object;
    char *type;
    char *description; /* or NULL */
    bool training;
    struct behaviour behaviour;
    struct members members[MEMBER_KINDS];
    struct hook_set hooks;
    struct module *next_to_destroy;
};

/* The behaviour's data is destroyed if this fails. */
tn_module *module_new(const char *type, struct behaviour behaviour);
/* A module whose `data` is its own copy of `settings`. */
tn_module *module_new_with_settings(const char *type, tn_forward_function forward, const void *settings, size_t size);

/* Adds the member, or replaces the one of its name. It copies the name, and takes its own reference to the object. */
void members_set(struct members *members, struct member member);
void members_free(struct members *members);

/* Removes a member, and leaves the names of the others as they are. */
void members_remove(struct members *members, const struct member *member);

/* The module's own member of any kind; or NULL. */
struct member *own_member(const struct module *module, const char *name, enum member_kind *kind);
/* Whether the member, which may be NULL, has no stand-in; otherwise it records an error. */
bool member_may_change(const struct member *member, const char *caller);
/* Follows a path up to its last name, which it leaves in `*path`. NULL if it leads nowhere. */
struct module *owner_at_path(struct module *module, const char **path);

#define PARAMETRIZATIONS "parametrizations"
/* The child of that name and role; or NULL. */
struct module *parametrizations_of(const struct module *module);
/* The module that computes a parametrized tensor, from no inputs; or NULL if the name is not that of one. */
struct module *parametrization_chain(const struct module *module, const char *name);
/* Runs a chain, unless a tensor stands in for its value. */
tn_tensor *parametrized_value(struct module *chain);

/* A tensor that is not initialised, with the shape and dtype of `like`, and its strides if those are dense. */
tn_tensor *empty_like_on(tn_tensor *like, tn_device device);

#endif
