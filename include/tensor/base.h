/* The plain values that every other header uses: statuses, shapes, dtypes and devices. */
#ifndef TENSOR_BASE_H
#define TENSOR_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TN_VERSION_MAJOR 1
#define TN_VERSION_MINOR 0
#define TN_VERSION_PATCH 0

#ifdef __cplusplus
#define TN_API extern "C" __attribute__((visibility("default")))
#else
#define TN_API extern __attribute__((visibility("default")))
#endif
#define TN_PRINTF(string, first) __attribute__((format(printf, string, first)))

/* The version of the library that is running, such as "1.0.0". */
TN_API const char *tn_version(void);

/* Handles. Each is a token, not an address; <tensor/scope.h> has the ownership rule. */
typedef struct tn_tensor tn_tensor;
typedef struct tn_list tn_list;
typedef struct tn_generator tn_generator;

/* Releases the `void *` that came with a callback. May be NULL wherever one is taken. */
typedef void (*tn_destructor)(void *data);

typedef enum tn_status {
    TN_OK = 0,
    TN_ERROR_ARGUMENT = 1,     /* a value that the call cannot take */
    TN_ERROR_HANDLE = 2,       /* a NULL, stale or wrong-kind handle */
    TN_ERROR_SHAPE = 3,        /* shapes that do not fit together, or a size that overflows */
    TN_ERROR_DTYPE = 4,        /* a dtype that the op does not take */
    TN_ERROR_INDEX = 5,        /* an index or a dimension out of range */
    TN_ERROR_MEMORY = 6,       /* an allocation was refused */
    TN_ERROR_DEVICE = 7,       /* a missing device, mixed devices, or a failure in a device's own libraries */
    TN_ERROR_AUTOGRAD = 8,     /* a gradient cannot be computed, or a write would make it wrong */
    TN_ERROR_NOT_FOUND = 9,    /* nothing has this name */
    TN_ERROR_UNSUPPORTED = 10, /* a valid request that no kernel serves */
    TN_ERROR_STATE = 11,       /* a call made at the wrong time */
    TN_ERROR_IO = 12,          /* a file cannot be read or written */
    TN_ERROR_USER = 13,        /* for tn_error_set in your own code */
    TN_ERROR_PEER = 14,        /* another process is lost, cannot be reached, or disagrees */
    TN_ERROR_TIMEOUT = 15      /* a wait for another process ran out of time */
} tn_status;

/* An integer argument that is left out, where Python would pass None. */
#define TN_NONE INT64_MIN

/* ---- Shapes ---- */

#define TN_MAX_DIMS 16

/* A shape, strides, or a list of dimensions. It is passed and returned by value. */
typedef struct tn_dims {
    int64_t count;
    int64_t at[TN_MAX_DIMS];
} tn_dims;

/* TN_DIMS(2, 3) lists one or more values. TN_NO_DIMS lists none: the shape of a single number. */
#ifdef __cplusplus
template <class... Values>
constexpr tn_dims tn_dims_of(Values... values) {
    return tn_dims{sizeof...(values), {static_cast<int64_t>(values)...}};
}
#define TN_DIMS(...) tn_dims_of(__VA_ARGS__)
#define TN_NO_DIMS tn_dims_of()
#else
#define TN_DIMS(...) ((tn_dims){sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), {__VA_ARGS__}})
#define TN_NO_DIMS ((tn_dims){0, {0}})
#endif

/* Copies `count` values. More than TN_MAX_DIMS is an error, and gives a count of -1. */
TN_API tn_dims tn_dims_from(const int64_t *values, int64_t count);
TN_API bool tn_dims_equal(tn_dims a, tn_dims b);

/* A list of real numbers, such as a scale for each dimension: TN_FLOATS(0.5, 2), or TN_NO_FLOATS. */
typedef struct tn_floats {
    int64_t count;
    double at[TN_MAX_DIMS];
} tn_floats;

#ifdef __cplusplus
template <class... Values>
constexpr tn_floats tn_floats_of(Values... values) {
    return tn_floats{sizeof...(values), {static_cast<double>(values)...}};
}
#define TN_FLOATS(...) tn_floats_of(__VA_ARGS__)
#define TN_NO_FLOATS tn_floats_of()
#else
#define TN_FLOATS(...) ((tn_floats){sizeof((double[]){__VA_ARGS__}) / sizeof(double), {__VA_ARGS__}})
#define TN_NO_FLOATS ((tn_floats){0, {0}})
#endif

/* ---- Dtypes ---- */

typedef enum tn_dtype {
    TN_DTYPE_AUTO = 0, /* as an argument: let the op choose, where Python would pass None */
    TN_BOOL = 1,       /* one byte, 0 or 1 */
    TN_UINT8 = 2,
    TN_INT8 = 3,
    TN_INT16 = 4,
    TN_INT32 = 5,
    TN_INT64 = 6,
    TN_FLOAT16 = 7,
    TN_BFLOAT16 = 8,
    TN_FLOAT32 = 9,
    TN_FLOAT64 = 10,
    TN_COMPLEX64 = 11,
    TN_COMPLEX128 = 12
} tn_dtype;

typedef struct tn_complex64 {
    float real, imag;
} tn_complex64;

typedef struct tn_complex128 {
    double real, imag;
} tn_complex128;

/* For a value that is no dtype, these give 0, "invalid" and false. They record no error. */
TN_API size_t tn_dtype_size(tn_dtype dtype);
TN_API const char *tn_dtype_name(tn_dtype dtype);
TN_API bool tn_dtype_is_floating_point(tn_dtype dtype);
TN_API bool tn_dtype_is_complex(tn_dtype dtype);

/* The smallest dtype that holds both, by PyTorch's table. */
TN_API tn_dtype tn_promote_types(tn_dtype a, tn_dtype b);

/* How the elements of a new tensor lie in memory. */
typedef enum tn_memory_format {
    TN_PRESERVE_FORMAT = 0,   /* in the order of the source's strides */
    TN_CONTIGUOUS_FORMAT = 1, /* row-major */
    TN_CHANNELS_LAST = 2,     /* [N, C, H, W] stored as N, H, W, C */
    TN_CHANNELS_LAST_3D = 3   /* [N, C, D, H, W] stored as N, D, H, W, C */
} tn_memory_format;

/* ---- Devices ---- */

typedef enum tn_device_type {
    TN_DEVICE_CPU = 0,
    TN_DEVICE_META = 1, /* shapes and dtypes without data */
    TN_DEVICE_CUDA = 2
} tn_device_type;

typedef struct tn_device {
    tn_device_type type;
    int32_t index;
} tn_device;

/* These three only name a device. Whether it exists is checked where it is used. */
TN_API tn_device tn_cpu(void);
TN_API tn_device tn_meta(void);
TN_API tn_device tn_cuda(int index);
TN_API bool tn_device_equal(tn_device a, tn_device b);

/* ---- Text for messages ---- */

/* A short string held by value. `.text` lasts to the end of the full expression, which suits printf:
   printf("%s\n", tn_dims_text(tn_shape(x)).text); */
typedef struct tn_text {
    char text[360];
} tn_text;

TN_API tn_text tn_dims_text(tn_dims dims);       /* "[2, 3]" */
TN_API tn_text tn_device_text(tn_device device); /* "cpu", "cuda:0" */

#endif
