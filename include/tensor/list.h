/* Lists of tensors: the inputs of cat, the results of split, a module's parameters, a state dict.
   An item is a tensor or NULL, and may have a name. A negative index counts from the end. Finding a name takes
   logarithmic time. A call that fails leaves the list as it was. */
#ifndef TENSOR_LIST_H
#define TENSOR_LIST_H

#include <tensor/base.h>

TN_API tn_list *tn_list_new(void);
TN_API tn_list *tn_list_from(tn_tensor *const *tensors, int64_t count);

/* TN_LIST(a, b, c) makes a list of one or more tensors. */
#ifdef __cplusplus
template <class... Tensors>
tn_list *tn_list_of(Tensors... tensors) {
    tn_tensor *const items[] = {tensors...};
    return tn_list_from(items, sizeof...(tensors));
}
#define TN_LIST(...) tn_list_of(__VA_ARGS__)
#else
#define TN_LIST(...) tn_list_from((tn_tensor *[]){__VA_ARGS__}, sizeof((tn_tensor *[]){__VA_ARGS__}) / sizeof(void *))
#endif

TN_API int64_t tn_list_size(tn_list *list);
/* A new handle to the item; or NULL, with no error, if the item is NULL. */
TN_API tn_tensor *tn_list_get(tn_list *list, int64_t index);
/* The item's name, which lasts as long as the list; or NULL if it has none. */
TN_API const char *tn_list_name(tn_list *list, int64_t index);
/* The index of the first item with this name; or -1, with no error. */
TN_API int64_t tn_list_index(tn_list *list, const char *name);
/* The first item with this name. A missing name is an error. */
TN_API tn_tensor *tn_list_find(tn_list *list, const char *name);

TN_API tn_status tn_list_append(tn_list *list, tn_tensor *tensor);
/* Copies the name. */
TN_API tn_status tn_list_append_named(tn_list *list, const char *name, tn_tensor *tensor);
/* Replaces an item, and keeps its name. */
TN_API tn_status tn_list_set(tn_list *list, int64_t index, tn_tensor *tensor);
/* Replaces the first item with this name, or appends one: Python's `list[name] = tensor`. */
TN_API tn_status tn_list_set_named(tn_list *list, const char *name, tn_tensor *tensor);
/* Later items move down by one. It takes time in proportion to the list; to drop many items, use tn_list_filter. */
TN_API tn_status tn_list_remove(tn_list *list, int64_t index);

/* Appends the items of `other`, which may be `list` itself, with their names. */
TN_API tn_status tn_list_extend(tn_list *list, tn_list *other);
/* The same with `prefix`, such as "model.", before each name. An item without a name stays without. */
TN_API tn_status tn_list_extend_with_prefix(tn_list *list, const char *prefix, tn_list *other);

/* ---- New lists, in the order of the old ---- */

/* The same tensors and names. */
TN_API tn_list *tn_list_copy(tn_list *list);
/* The same names, with a tn_clone of each tensor: a snapshot of a state dict that training will not change. */
TN_API tn_list *tn_list_clone(tn_list *list);
/* The items whose names start with `prefix`, named by what follows it. This undoes tn_list_extend_with_prefix. */
TN_API tn_list *tn_list_select_prefix(tn_list *list, const char *prefix);
/* All the other items, with their names as they are. */
TN_API tn_list *tn_list_exclude_prefix(tn_list *list, const char *prefix);

/* It runs in a scope of its own, and may record an error. The name and the tensor can be NULL. */
typedef bool (*tn_list_predicate)(const char *name, tn_tensor *tensor, void *data);
/* The items for which `keep` gives true. */
TN_API tn_list *tn_list_filter(tn_list *list, tn_list_predicate keep, void *data);

#endif
