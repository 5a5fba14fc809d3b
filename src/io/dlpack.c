/* Sharing tensors through DLPack. */
#include "core/error.h"
#include "core/handle.h"
#include "core/heap.h"

#include <dlpack/dlpack.h>
#include <tensor/autograd.h>
#include <tensor/core.h>
#include <tensor/creation.h>
#include <tensor/dlpack.h>
#include <tensor/shape.h>

/* What DLPack 1.0 added, for systems whose header is older. */
#ifndef DLPACK_MAJOR_VERSION
#define DLPACK_FLAG_BITMASK_READ_ONLY 1
struct DLManagedTensorVersioned {
    struct {
        uint32_t major, minor;
    } version;
    void *manager_ctx;
    void (*deleter)(struct DLManagedTensorVersioned *self);
    uint64_t flags;
    DLTensor dl_tensor;
};
#endif

/* kDLBool, which is as new. */
enum { BOOL_CODE = 6 };

static uint8_t type_code(tn_dtype dtype) {
    if (dtype == TN_BOOL)
        return BOOL_CODE;
    if (dtype == TN_BFLOAT16)
        return kDLBfloat;
    if (tn_dtype_is_complex(dtype))
        return kDLComplex;
    if (tn_dtype_is_floating_point(dtype))
        return kDLFloat;
    return dtype == TN_UINT8 ? kDLUInt : kDLInt;
}

/* The owner reuses memory in the order of its own stream, and knows nothing of the borrower's. That stream may be gone
   by now, so this waits for the device. It runs in destructors, perhaps with an error pending. */
static void wait_for_borrower(tn_device device) {
    if (device.type != TN_DEVICE_CUDA || tn_cuda_graph_is_capturing())
        return;
    tn_saved_error pending;
    tn_error_take(&pending);
    tn_synchronize(device);
    tn_error_restore(&pending);
}

/* ---- Lending ---- */

struct loan {
    struct DLManagedTensorVersioned versioned;
    DLManagedTensor legacy;
    tn_tensor *tensor;
    tn_dims shape, strides;
};

static void end_loan(struct loan *loan) {
    wait_for_borrower(tn_tensor_device(loan->tensor));
    tn_free(loan->tensor);
    free(loan);
}

static void delete_versioned(struct DLManagedTensorVersioned *managed) {
    end_loan(managed->manager_ctx);
}

static void delete_legacy(DLManagedTensor *managed) {
    end_loan(managed->manager_ctx);
}

static void describe_loan(struct loan *loan) {
    tn_device device = tn_tensor_device(loan->tensor);
    tn_dtype dtype = tn_tensor_dtype(loan->tensor);
    loan->shape = tn_shape(loan->tensor);
    loan->strides = tn_strides(loan->tensor);
    DLTensor described = {
        .data = tn_numel(loan->tensor) > 0 ? tn_data_ptr(loan->tensor) : NULL,
        .device = {device.type == TN_DEVICE_CUDA ? kDLCUDA : kDLCPU, device.index},
        .ndim = (int)loan->shape.count,
        .dtype = {type_code(dtype), (uint8_t)(8 * tn_dtype_size(dtype)), 1},
        .shape = loan->shape.at,
        .strides = loan->strides.at,
    };
    loan->versioned = (struct DLManagedTensorVersioned){
        .version = {1, 0}, .manager_ctx = loan, .deleter = delete_versioned, .dl_tensor = described};
    loan->legacy = (DLManagedTensor){.dl_tensor = described, .manager_ctx = loan, .deleter = delete_legacy};
}

static struct loan *lend(tn_tensor *tensor, void *stream, const char *caller) {
    if (!handle_use(tensor, KIND_TENSOR, caller))
        return NULL;
    tn_device device = tn_tensor_device(tensor);
    if (device.type == TN_DEVICE_META) {
        tn_error_set(TN_ERROR_DEVICE, "%s: a tensor on the meta device has no data", caller);
        return NULL;
    }
    tn_scope scope = tn_scope_begin();
    tn_native_wait_stream(stream, tn_current_stream(device));
    /* An alias holds on to this storage, whatever tn_set_data does to the tensor, and holds none of the tape. */
    tn_tensor *alias = tn_detach(tensor);
    struct loan *loan = alias ? heap_alloc(sizeof *loan) : NULL;
    if (loan) {
        loan->tensor = tn_keep(alias);
        describe_loan(loan);
    }
    tn_scope_end(scope);
    return loan;
}

struct DLManagedTensorVersioned *tn_to_dlpack(tn_tensor *tensor, void *stream) {
    struct loan *loan = lend(tensor, stream, "to_dlpack");
    return loan ? &loan->versioned : NULL;
}

struct DLManagedTensor *tn_to_dlpack_legacy(tn_tensor *tensor, void *stream) {
    struct loan *loan = lend(tensor, stream, "to_dlpack_legacy");
    return loan ? &loan->legacy : NULL;
}

/* ---- Borrowing ---- */

/* One of the two structs is set. */
struct debt {
    struct DLManagedTensorVersioned *versioned;
    DLManagedTensor *legacy;
    tn_device device;
};

static void call_deleter(const struct debt *debt) {
    if (debt->versioned && debt->versioned->deleter)
        debt->versioned->deleter(debt->versioned);
    if (debt->legacy && debt->legacy->deleter)
        debt->legacy->deleter(debt->legacy);
}

static void repay(void *owner) {
    struct debt *debt = owner;
    wait_for_borrower(debt->device);
    call_deleter(debt);
    free(debt);
}

/* Their tensor in our terms. */
struct borrowed {
    char *data;
    tn_dims shape, strides;
    tn_dims flipped; /* the dimensions whose strides were negative */
    tn_dtype dtype;
    tn_device device;
};

static bool read_dtype(DLDataType type, tn_dtype *dtype) {
    for (*dtype = TN_BOOL; tn_dtype_size(*dtype); ++*dtype)
        if (type.code == type_code(*dtype) && type.bits == 8 * tn_dtype_size(*dtype) && type.lanes == 1)
            return true;
    static const char *const kinds[] = {"int", "uint", "float", "handle", "bfloat", "complex", "bool"};
    /* The later codes are all small floats. */
    const char *kind = type.code <= BOOL_CODE ? kinds[type.code] : "float";
    tn_error_set(TN_ERROR_DTYPE, "from_dlpack: the dtype %s%d (code %d, lanes %d) is not supported", kind, type.bits,
                 type.code, type.lanes);
    return false;
}

static bool read_device(DLDevice theirs, tn_device *device) {
    if (theirs.device_type == kDLCPU || theirs.device_type == kDLCUDAHost)
        *device = tn_cpu();
    else if (theirs.device_type == kDLCUDA || theirs.device_type == kDLCUDAManaged)
        *device = tn_cuda(theirs.device_id);
    else
        tn_error_set(TN_ERROR_DEVICE, "from_dlpack: the device type %d is not supported", (int)theirs.device_type);
    return !tn_error();
}

/* A dimension that runs backwards is described from its other end. */
static bool read_strides(const int64_t *strides, struct borrowed *ours) {
    int64_t dense = 1;
    ours->strides.count = ours->shape.count;
    for (int64_t d = ours->shape.count - 1; d >= 0; d--) {
        int64_t size = ours->shape.at[d], stride = strides ? strides[d] : dense, reach;
        if (size < 0 || stride == INT64_MIN || __builtin_mul_overflow(dense, size > 0 ? size : 1, &dense) ||
            __builtin_mul_overflow(stride, size - 1, &reach) ||
            __builtin_mul_overflow(reach, (int64_t)tn_dtype_size(ours->dtype), &reach)) {
            tn_error_set(TN_ERROR_SHAPE, "from_dlpack: the shape %s, or a stride, is out of range",
                         tn_dims_text(ours->shape).text);
            return false;
        }
        ours->strides.at[d] = stride < 0 ? -stride : stride;
        if (stride < 0 && size > 1 && ours->data) {
            ours->data += reach;
            ours->flipped.at[ours->flipped.count++] = d;
        }
    }
    return true;
}

static bool read_tensor(const DLTensor *theirs, struct borrowed *ours) {
    if (theirs->ndim < 0 || theirs->ndim > TN_MAX_DIMS) {
        tn_error_set(TN_ERROR_SHAPE, "from_dlpack: the tensor has %d dimensions, and the limit is %d", theirs->ndim,
                     TN_MAX_DIMS);
        return false;
    }
    if (theirs->ndim > 0 && !require_pointer(theirs->shape, "from_dlpack", "shape"))
        return false;
    *ours = (struct borrowed){.data = theirs->data ? (char *)theirs->data + theirs->byte_offset : NULL,
                              .shape = tn_dims_from(theirs->shape, theirs->ndim)};
    return read_dtype(theirs->dtype, &ours->dtype) && read_device(theirs->device, &ours->device) &&
           read_strides(theirs->strides, ours);
}

static tn_tensor *borrow(struct debt debt, const DLTensor *theirs, bool read_only, void *stream) {
    struct borrowed ours;
    struct debt *owner = !tn_error() && read_tensor(theirs, &ours) ? heap_alloc(sizeof *owner) : NULL;
    if (!owner) {
        call_deleter(&debt);
        return NULL;
    }
    *owner = debt;
    owner->device = ours.device;
    tn_scope scope = tn_scope_begin();
    tn_stream_wait_native(tn_current_stream(ours.device), stream);
    tn_tensor *tensor =
        tn_from_buffer_strided(ours.data, ours.shape, ours.strides, ours.dtype, ours.device, owner, repay);
    if (ours.flipped.count > 0)
        tensor = tn_flip(tensor, ours.flipped);
    else if (read_only)
        tensor = tn_clone(tensor);
    return tn_scope_end_with(scope, tensor);
}

tn_tensor *tn_from_dlpack(struct DLManagedTensorVersioned *managed, void *stream) {
    if (!require_pointer(managed, "from_dlpack", "managed"))
        return NULL;
    struct debt debt = {.versioned = managed};
    if (managed->version.major == 1)
        return borrow(debt, &managed->dl_tensor, managed->flags & DLPACK_FLAG_BITMASK_READ_ONLY, stream);
    /* Every version keeps the deleter where it is, and nothing after it. */
    tn_error_set(TN_ERROR_UNSUPPORTED, "from_dlpack: version %u of DLPack is not supported", managed->version.major);
    call_deleter(&debt);
    return NULL;
}

tn_tensor *tn_from_dlpack_legacy(struct DLManagedTensor *managed, void *stream) {
    if (!require_pointer(managed, "from_dlpack_legacy", "managed"))
        return NULL;
    return borrow((struct debt){.legacy = managed}, &managed->dl_tensor, false, stream);
}
