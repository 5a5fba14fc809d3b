/* The package format, version 1. It is a zip archive of these members:

       package.json   the document below
       storages/N     little-endian elements, for N from 0
       extra/NAME     a user's file

       {"version": 1,
        "tensors": [{"storage": 0, "dtype": "float32", "shape": [2], "strides": [1], "offset": 0, "requires_grad":
   true},
                    {"number": [0.0, 1.0]}],
        "nodes": [{"kind": "input", "name": "x", "dtype": "float32", "shape": [4, 2], "ranges": [[1, 8, 1], [2, 2, 0]]},
                  {"kind": "parameter", "name": "bias", "tensor": 0},
                  {"kind": "call", "op": "add.Tensor", "args": {"self": {"var": [0, 0]}, "other": {"var": [1, 0]}}}],
        "outputs": [{"var": [2, 0], "name": "y"}]}

   A variable is the place of a node, and one of its results. A range is its least, its most and its symbol. A call may
   also have "name", "into", "items" and "no_grad". Its arguments go by name, so an op can gain more that have defaults.

   An argument is null, a bool, an integer or a string, or an object with one member: "real", "reals", "var", "vars",
   "ints", whose items are integers or variables, or "device", whose value is null since a program loads onto one.
   Dtypes and memory formats are the values of their enums. A real that JSON lacks is "Infinity", "-Infinity" or "NaN".

   A "number" is a bool, an integer, a {"real"}, or the two parts of a complex one. Readers ignore members that they do
   not know, so the version rises only when that would be wrong. */
#ifndef GRAPH_PACKAGE_FORMAT_H
#define GRAPH_PACKAGE_FORMAT_H

#include "graph/package/bundle.h"

#define PACKAGE_DOCUMENT "package.json"
#define STORAGE_FOLDER "storages/"
/* A .pt2 file has the same. */
#define EXTRA_FOLDER "extra/"

enum { PACKAGE_VERSION = 1, MOST_RESULTS = 1 << 22 };

static inline const char *node_kind_name(tn_node_kind kind) {
    static const char *const names[] = {"call", "input", "parameter", "buffer", "constant"};
    return names[kind];
}

/* ---- In tensors.c ---- */

/* Adds the storages of a list of distinct tensors to the archive, and gives the "tensors" of the document. */
json_t *write_tensors(struct new_archive *archive, tn_list *tensors);
tn_list *read_tensors(const struct bundle *bundle, json_t *descriptions);

/* ---- In values.c. Those that make JSON give NULL for lack of memory, and leave the error to the caller. ---- */

json_t *real_to_json(double value);
json_t *dims_to_json(tn_dims dims);
/* A value that holds no variable. */
json_t *literal_to_json(tn_value value);
/* Appends to an array and gives it back; or releases both, and gives NULL with an error. */
json_t *appended(json_t *array, json_t *item);

tn_dims shape_field(json_t *object, const char *key);
tn_dtype dtype_field(json_t *object);

#endif
