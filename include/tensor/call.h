/* Calling any op by name or by descriptor, and intercepting calls. The typed functions are thin wrappers over this. */
#ifndef TENSOR_CALL_H
#define TENSOR_CALL_H

#include <tensor/base.h>

#define TN_MAX_ARGS 16
#define TN_MAX_RESULTS 8

/* An op's descriptor, and one call of it in progress; see <tensor/op.h>. */
typedef struct tn_op tn_op;
typedef struct tn_op_call tn_op_call;

/* ---- Values ---- */

typedef enum tn_value_kind {
    TN_VALUE_DEFAULT = 0, /* the schema's default; so are arguments past the count */
    TN_VALUE_NONE = 1,
    TN_VALUE_BOOL = 2, /* in `integer` */
    TN_VALUE_INT = 3,  /* also a dtype, a memory format or a reduction */
    TN_VALUE_FLOAT = 4,
    TN_VALUE_TENSOR = 5,
    TN_VALUE_LIST = 6,
    TN_VALUE_DIMS = 7,
    TN_VALUE_STRING = 8,
    TN_VALUE_DEVICE = 9,
    TN_VALUE_GENERATOR = 10,
    TN_VALUE_FLOATS = 11
} tn_value_kind;

/* What a value points to is borrowed for the call. A bool, int or float can stand for a Tensor or a Scalar, as a
   number; a number can stand for a float; an int can stand for a float, or for an int[] of one; and an int[] can
   stand for a float[]. */
typedef struct tn_value {
    tn_value_kind kind;
    union {
        int64_t integer;
        double real;
        tn_tensor *tensor;
        tn_list *list;
        const tn_dims *dims;
        const tn_floats *floats;
        const char *string;
        tn_device device;
        tn_generator *generator;
    } as;
} tn_value;

/* A NULL pointer, and TN_NONE for an optional int, count as None. */
#define TN_VALUE_MAKER(function, type, tag, member)                                                                    \
    static inline tn_value function(type content) {                                                                    \
        tn_value value;                                                                                                \
        value.kind = (tag);                                                                                            \
        value.as.member = content;                                                                                     \
        return value;                                                                                                  \
    }
TN_VALUE_MAKER(tn_value_bool, bool, TN_VALUE_BOOL, integer)
TN_VALUE_MAKER(tn_value_int, int64_t, TN_VALUE_INT, integer)
TN_VALUE_MAKER(tn_value_float, double, TN_VALUE_FLOAT, real)
TN_VALUE_MAKER(tn_value_tensor, tn_tensor *, TN_VALUE_TENSOR, tensor)
TN_VALUE_MAKER(tn_value_list, tn_list *, TN_VALUE_LIST, list)
TN_VALUE_MAKER(tn_value_dims, const tn_dims *, TN_VALUE_DIMS, dims)
TN_VALUE_MAKER(tn_value_floats, const tn_floats *, TN_VALUE_FLOATS, floats)
TN_VALUE_MAKER(tn_value_string, const char *, TN_VALUE_STRING, string)
TN_VALUE_MAKER(tn_value_device, tn_device, TN_VALUE_DEVICE, device)
TN_VALUE_MAKER(tn_value_generator, tn_generator *, TN_VALUE_GENERATOR, generator)
#undef TN_VALUE_MAKER

/* In C, TN_ARGS(a, b) stands for the two parameters `args, arg_count`. */
#define TN_ARGS(...) (const tn_value[]){__VA_ARGS__}, (int)(sizeof((const tn_value[]){__VA_ARGS__}) / sizeof(tn_value))

/* ---- Finding ops ---- */

/* By ATen's name and overload, or an alias: "add.Tensor", "aten::relu", "relu.default". A missing name is an error. */
TN_API const tn_op *tn_op_find(const char *name);
/* The registered ops, in the order of registration. */
TN_API int64_t tn_op_count(void);
TN_API const tn_op *tn_op_at(int64_t index);
/* The full name, such as "add.Tensor". */
TN_API const char *tn_op_name(const tn_op *op);
TN_API int tn_op_result_count(const tn_op *op);

/* ---- Calling ---- */

/* Writes the first `result_count` results, as new handles. On failure they are all None. */
TN_API tn_status tn_call(const tn_op *op, const tn_value *args, int arg_count, tn_value *results, int result_count);
/* The same, for the first result when that is a tensor. A bool comes as a number. */
TN_API tn_tensor *tn_call_tensor(const tn_op *op, const tn_value *args, int arg_count);
/* Writes the results into `outputs`, one for each, which already have the right shapes and device. An output that is
   also an argument makes the op in-place. Autograd records the write. */
TN_API tn_status tn_call_into(const tn_op *op, const tn_value *args, int arg_count, tn_tensor *const *outputs,
                              int output_count);
/* tn_call by name. A name such as "add_.Tensor" calls "add.Tensor" into its first argument, which is then the result.
 */
TN_API tn_status tn_call_by_name(const char *name, const tn_value *args, int arg_count, tn_value *results,
                                 int result_count);

/* ---- Interceptors ----

   A call passes through the enabled interceptors, from level 0 upwards, before it runs. Each looks at the call with
   the functions of <tensor/op.h>, and either passes it on with tn_call_next, or sets its results, or records an error.
   It also sees the calls that it makes itself and those inside composed ops, unless it disables itself meanwhile.
   Levels that are multiples of 4 are reserved for the library. */

#define TN_INTERCEPTOR_LEVELS 64
#define TN_LEVEL_PROFILER 0
#define TN_LEVEL_NAMES 8
#define TN_LEVEL_AUTOCAST 16
#define TN_LEVEL_WRAP 28 /* this and TN_LEVEL_UNWRAP serve <tensor/transforms.h> */
#define TN_LEVEL_TAPE 32
#define TN_LEVEL_UNWRAP 36
#define TN_LEVEL_CAPTURE 40

typedef void (*tn_interceptor)(tn_op_call *call, void *data);

/* Claims a free level. `enabled` is its state in every context that does not set it. */
TN_API tn_status tn_register_interceptor(int level, bool enabled, tn_interceptor interceptor, void *data,
                                         tn_destructor destroy);
/* Frees the level again. No other thread may be in a call. */
TN_API tn_status tn_unregister_interceptor(int level);
/* A mode: it lasts until the innermost scope ends. */
TN_API tn_status tn_set_interceptor_enabled(int level, bool enabled);
TN_API bool tn_is_interceptor_enabled(int level);
TN_API tn_status tn_call_next(tn_op_call *call);

#endif
