/* Making tensors of what a .pt file's pickle says about PyTorch's tensors, NumPy's arrays and Python's bytes. */
#include "io/fault.h"
#include "io/json.h"
#include "io/npy.h"
#include "io/pt.h"

#include <string.h>
#include <tensor/autograd.h>
#include <tensor/complex.h>
#include <tensor/core.h>
#include <tensor/creation.h>
#include <tensor/list.h>
#include <tensor/pointwise.h>
#include <tensor/shape.h>

static bool read_dims(const struct pickled *tuple, tn_dims *dims) {
    *dims = TN_NO_DIMS;
    if (!pickled_is(tuple, PICKLED_TUPLE))
        return fault("its shape or its strides are not a tuple");
    for (int64_t d = 0; d < tuple->count; d++) {
        if (!pickled_is(tuple->items[d], PICKLED_INT))
            return fault("a size or a stride is not an integer");
        if (!shape_append(dims, tuple->items[d]->integer))
            return false;
    }
    return true;
}

/* ---- PyTorch's tensors ---- */

/* `named` is a dtype, such as torch.float32, or a class of storage, such as torch.FloatStorage. */
static tn_dtype torch_dtype(const struct pickled *named) {
    static const char *const storages[] = {
        [TN_BOOL] = "BoolStorage",
        [TN_UINT8] = "ByteStorage",
        [TN_INT8] = "CharStorage",
        [TN_INT16] = "ShortStorage",
        [TN_INT32] = "IntStorage",
        [TN_INT64] = "LongStorage",
        [TN_FLOAT16] = "HalfStorage",
        [TN_BFLOAT16] = "BFloat16Storage",
        [TN_FLOAT32] = "FloatStorage",
        [TN_FLOAT64] = "DoubleStorage",
        [TN_COMPLEX64] = "ComplexFloatStorage",
        [TN_COMPLEX128] = "ComplexDoubleStorage",
    };
    tn_text name = pickled_text(pickled_item(named, 1));
    for (tn_dtype dtype = TN_BOOL; dtype < sizeof storages / sizeof *storages; dtype++)
        if (strcmp(name.text, storages[dtype]) == 0 || strcmp(name.text, tn_dtype_name(dtype)) == 0)
            return dtype;
    tn_error_set(TN_ERROR_DTYPE, "the dtype %s is not supported", pickled_text(named).text);
    return TN_DTYPE_AUTO;
}

/* A storage as one tensor sees it. PyTorch conjugates and negates lazily, by a flag on the view. */
struct storage_use {
    tn_text key;
    tn_dtype dtype;
    bool conjugate, negate;
};

static tn_tensor *read_storage(const struct pt_file *file, const struct storage_use *use) {
    char name[sizeof use->key.text + 8];
    snprintf(name, sizeof name, "data/%s", use->key.text);
    int64_t index = pt_locate(file, name);
    struct member member;
    tn_tensor *storage = NULL;
    if (index < 0) {
        fault("the archive lacks this storage");
    } else if (member_open(&member, file->archive, index)) {
        tn_dims shape = TN_DIMS(member.reader.left / (int64_t)tn_dtype_size(use->dtype));
        storage = reader_take_tensor(&member.reader, shape, use->dtype, file->big_endian);
        member_close(&member);
    }
    if (!fault_within(name))
        return NULL;
    storage = use->conjugate ? tn_conj(storage) : storage;
    storage = use->negate ? tn_neg(storage) : storage;
    return tn_to_device(storage, file->load->options.device);
}

static tn_tensor *shared_storage(struct pt_file *file, const struct storage_use *use) {
    char identity[sizeof use->key.text + 48];
    snprintf(identity, sizeof identity, "%d %d %d %s", use->dtype, use->conjugate, use->negate, use->key.text);
    json_t *place = json_object_get(file->storage_places, identity);
    if (place)
        return tn_list_get(file->storages, json_integer_value(place));
    tn_tensor *storage = read_storage(file, use);
    if (storage && put_json(file->storage_places, identity, json_integer(tn_list_size(file->storages))))
        tn_list_append(file->storages, storage);
    return storage;
}

static bool read_flags(const struct pickled *flags, struct storage_use *use) {
    if (!flags || flags->kind == PICKLED_NONE)
        return true;
    if (flags->kind != PICKLED_DICT || flags->count > 4)
        return fault("it has flags other than conj and neg");
    const struct pickled *conjugate = pickled_find(flags, "conj"), *negate = pickled_find(flags, "neg");
    use->conjugate = pickled_is(conjugate, PICKLED_BOOL) && conjugate->integer;
    use->negate = pickled_is(negate, PICKLED_BOOL) && negate->integer;
    return true;
}

/* The arguments are the storage, an offset, the shape and the strides; from version 2, requires_grad and hooks; in
   version 3, the dtype; and last any flags. The storage's id is ("storage", its class, its key, a device, a size). */
tn_tensor *pt_rebuild_tensor(struct pt_file *file, const struct pickled *arguments, bool has_dtype) {
    const struct pickled *reference = pickled_item(arguments, 0), *offset = pickled_item(arguments, 1);
    const struct pickled *id = pickled_item(reference, 0);
    if (!pickled_is(reference, PICKLED_PERSISTENT) || !pickled_is(pickled_item(id, 2), PICKLED_TEXT) ||
        !pickled_is(offset, PICKLED_INT) || offset->integer < 0) {
        fault("a tensor lacks its storage or its offset");
        return NULL;
    }
    struct storage_use use = {.key = pickled_text(pickled_item(id, 2))};
    use.dtype = torch_dtype(has_dtype ? pickled_item(arguments, 6) : pickled_item(id, 1));
    tn_dims shape, strides;
    if (!use.dtype || !read_flags(pickled_item(arguments, has_dtype ? 7 : 6), &use) ||
        !read_dims(pickled_item(arguments, 2), &shape) || !read_dims(pickled_item(arguments, 3), &strides))
        return NULL;
    /* An empty view may start past the end of its storage. */
    if (shape_bytes(shape, use.dtype) == 0)
        return tn_empty(shape, use.dtype, tn_cpu());
    return tn_detach(tn_as_strided(shared_storage(file, &use), shape, strides, offset->integer));
}

/* ---- Bytes and NumPy's arrays ---- */

/* Protocol 2 has no bytes, so it writes each as the character with that number, in UTF-8. */
static tn_tensor *bytes_from_characters(const struct pickled *text) {
    tn_tensor *tensor = tn_empty(TN_DIMS(text->length), TN_UINT8, tn_cpu());
    if (!tensor)
        return NULL;
    const uint8_t *from = (const uint8_t *)text->bytes;
    uint8_t *to = tn_data_ptr(tensor);
    int64_t count = 0;
    for (int64_t i = 0; i < text->length; i++) {
        if (from[i] < 0x80) {
            to[count++] = from[i];
        } else if ((from[i] & 0xfe) == 0xc2 && i + 1 < text->length) {
            to[count++] = (uint8_t)(from[i] << 6 | (from[i + 1] & 0x3f));
            i++;
        } else {
            fault("its bytes are not Latin-1");
            return NULL;
        }
    }
    return tn_detach(tn_narrow(tensor, 0, 0, count));
}

static bool is_call_of(const struct pickled *value, const char *name) {
    return pickled_is(value, PICKLED_CALL) && pickled_text_is(value->callee, name);
}

tn_tensor *pt_rebuild_bytes(const struct pickled *value) {
    if (is_call_of(value, "builtins.bytes") || is_call_of(value, "builtins.bytearray")) {
        if (value->arguments->count == 0)
            return tn_empty(TN_DIMS(0), TN_UINT8, tn_cpu());
        value = pickled_item(value->arguments, 0);
    }
    if (pickled_is(value, PICKLED_BYTES) || pickled_is(value, PICKLED_TEXT))
        return tn_from_data(value->bytes, TN_DIMS(value->length), TN_UINT8, tn_cpu());
    if (is_call_of(value, "_codecs.encode") && pickled_is(pickled_item(value->arguments, 0), PICKLED_TEXT) &&
        pickled_text_is(pickled_item(value->arguments, 1), "latin1"))
        return bytes_from_characters(pickled_item(value->arguments, 0));
    fault("its data is not bytes");
    return NULL;
}

/* A dtype is numpy.dtype("f4", ...), with its byte order as the second item of its state. */
tn_tensor *pt_rebuild_array(const struct pickled *data, const struct pickled *dtype, const struct pickled *shape,
                            bool fortran_order) {
    tn_text code = pickled_text(is_call_of(dtype, "numpy.dtype") ? pickled_item(dtype->arguments, 0) : NULL);
    struct numpy_layout layout = {.dtype = numpy_dtype(code.text), .fortran_order = fortran_order};
    if (!layout.dtype)
        numpy_refuse_dtype(code.text);
    if (!layout.dtype || (shape && !read_dims(shape, &layout.shape)))
        return NULL;
    layout.big_endian = pickled_text_is(pickled_item(dtype->state, 1), ">");
    tn_tensor *bytes = pt_rebuild_bytes(data);
    if (!bytes)
        return NULL;
    struct reader reader = reader_of_memory(tn_data_ptr(bytes), tn_numel(bytes));
    tn_tensor *array = numpy_take_array(&reader, &layout);
    return reader_is_finished(&reader) ? array : NULL;
}
