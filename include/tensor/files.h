/* Files of tensors: safetensors, NumPy's .npy and .npz, and PyTorch's .pt. docs/files.md has the details of each.

       tn_list *weights = tn_load("gpt2/model.safetensors");
       tn_save_safetensors(weights, "copy.safetensors", NULL);

   Loading runs no code from the file. A missing or damaged file is a TN_ERROR_IO, and a dtype that only one side has a
   TN_ERROR_DTYPE. The message names the file and the fault.

   Saving takes tensors with any strides and on any device that has data; tied ones are written once for each name.
   It is atomic and durable: whenever the process or the machine stops, the path holds the whole old file or the whole
   new one, and after TN_OK the new one. A failed save leaves nothing behind. The folder must exist. The new file keeps
   the old one's permissions. A symbolic link at the path is replaced, not followed. */
#ifndef TENSOR_FILES_H
#define TENSOR_FILES_H

#include <tensor/base.h>

/* ---- Metadata: strings by key, in the order of their first setting ---- */

typedef struct tn_metadata tn_metadata;

TN_API tn_metadata *tn_metadata_new(void);
/* Copies the key and the value, which must be UTF-8, in place of any earlier value. */
TN_API tn_status tn_metadata_set(tn_metadata *metadata, const char *key, const char *value);
TN_API bool tn_metadata_has(tn_metadata *metadata, const char *key);
/* The value, which lasts until its key is set again or the metadata goes. A missing key is an error. */
TN_API const char *tn_metadata_get(tn_metadata *metadata, const char *key);
TN_API int64_t tn_metadata_size(tn_metadata *metadata);
/* The key at this place, which lasts as long as the metadata. A negative index counts from the end. */
TN_API const char *tn_metadata_key(tn_metadata *metadata, int64_t index);

/* ---- Loading ----

   Limits: a safetensors header, an index or a pickle has at most 100,000,000 bytes, and an .npy header 65,535. JSON
   nests 2,048 deep, and a .pt file 64 deep. A pickle makes at most 2^22 values. Flattened, it has at most as many,
   in at most 16 MiB plus 64 times its size. The members of a zip archive expand to at most 1,032 times its size, which
   is all that deflate can do; for a lower bound, use tn_memory_set_limit. */

/* The named tensors of a file, in the file's order, on the CPU. None requires a gradient. The contents tell the format,
   whatever the name ends in. `path` may be:
   - a safetensors file, or the JSON index of a sharded model;
   - an .npz file, or an .npy file, whose array has no name; nor have any that were appended to it;
   - a zip file from torch.save. Nested dicts, lists and tuples give dotted names, such as "optimizer.state.0.step".
     Numbers become 0-d bool, int64, float64 or complex128 tensors, strings go to the metadata, and None is left out.
     Tensors that shared a storage still do;
   - a model's folder as Hugging Face ships it, with model.safetensors, pytorch_model.bin or the index of either. */
TN_API tn_list *tn_load(const char *path);

typedef struct tn_load_options {
    size_t size;
    tn_device device; /* the CPU */
    /* True. CPU tensors of a safetensors file are a private map of it, read as they are touched. You may write to them,
       and delete the file or save over it with this library. If another program may rewrite the file in place, as cp
       does, set false: that would change the tensors, or raise SIGBUS. */
    bool mmap;
    /* False. Leave out what cannot be a tensor here, instead of failing at the first: entries of other dtypes, and the
       Python objects in a .pt file that are not plain data. Damage is still an error. */
    bool skip_unsupported;
    uint8_t reserved[6];
} tn_load_options;

TN_API void tn_load_options_init(tn_load_options *options, size_t size);
static inline tn_load_options tn_load_defaults(void) {
    tn_load_options options;
    tn_load_options_init(&options, sizeof options);
    return options;
}

/* Unless `metadata` is NULL, it gets the file's strings, of which there may be none; or NULL on failure. */
TN_API tn_list *tn_load_with(const char *path, const tn_load_options *options, tn_metadata **metadata);

/* These two take one file of their own format, and refuse any other. */
TN_API tn_list *tn_load_safetensors(const char *path, tn_metadata **metadata);
TN_API tn_tensor *tn_load_npy(const char *path);

/* ---- Saving ---- */

/* Every item must be a tensor with a UTF-8 name of its own, other than "__metadata__". The format has no complex128.
   `metadata` may be NULL. */
TN_API tn_status tn_save_safetensors(tn_list *tensors, const char *path, tn_metadata *metadata);

/* Writes an index, whose path ends in ".safetensors.index.json", and beside it shards of at most `max_shard_bytes` of
   data; a larger tensor gets a shard to itself. Each shard holds the metadata. The set is replaced as a whole: the new
   shards take names that the old index does not use, and the old ones are removed last. */
TN_API tn_status tn_save_safetensors_sharded(tn_list *tensors, const char *index_path, tn_metadata *metadata,
                                             int64_t max_shard_bytes);

/* NumPy has no bfloat16. Unlike NumPy's, these functions add nothing to the path. */
TN_API tn_status tn_save_npy(tn_tensor *tensor, const char *path);
/* Items without a name are saved as "arr_0", "arr_1" and so on. */
TN_API tn_status tn_save_npz(tn_list *tensors, const char *path);
TN_API tn_status tn_save_npz_compressed(tn_list *tensors, const char *path);

#endif
