/* Handles for the objects of a library that is built on this one, such as libtensor_distributed. They belong to scopes,
   and work with tn_free, tn_keep and tn_ref, as every other handle does (<tensor/scope.h>). */
#ifndef TENSOR_OBJECT_H
#define TENSOR_OBJECT_H

#include <tensor/base.h>

/* A type is known by its address, so it must be static. */
typedef struct tn_object_type {
    size_t size;           /* sizeof(tn_object_type) */
    const char *name;      /* for messages, with its article: "a store" */
    tn_destructor destroy; /* runs when an object's last handle goes, even while an error is pending; may be NULL */
} tn_object_type;

/* A handle to a new object that holds `data`, which is not NULL. If the call fails, as it does while an error is
   pending, `data` is destroyed at once. */
TN_API void *tn_object_new(const tn_object_type *type, void *data);
/* The object's data; or NULL, with an error that starts with `caller`, if the handle is not a live one of this type. It
   works while an error is pending. */
TN_API void *tn_object_data(const void *handle, const tn_object_type *type, const char *caller);

/* Whether a handle of any kind is a live one of this kind. They record no error. */
TN_API bool tn_handle_has_type(const void *handle, const tn_object_type *type);
TN_API bool tn_handle_is_tensor(const void *handle);
TN_API bool tn_handle_is_list(const void *handle);

/* A mode that only holds a number, 0 at first: it ends with its scope, and is among the tn_modes. It says which larger
   task the present work is part of. libtensor_rpc keeps the distributed autograd context there. */
TN_API int64_t tn_get_mode_tag(void);
TN_API void tn_set_mode_tag(int64_t tag);

#endif
