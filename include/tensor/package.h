/* Programs in files: the .pt2 files of torch.export.save, and this library's packages. docs/deployment.md is the guide.

       tn_program *model = tn_program_load("resnet18.pt2");
       tn_list *outputs = tn_program_run(model, TN_LIST(images));

   Loading runs no code from the file, and errors are as in <tensor/files.h>. If ops are missing, one TN_ERROR_NOT_FOUND
   lists them. A version of either format that this library does not know is a TN_ERROR_UNSUPPORTED that names it. */
#ifndef TENSOR_PACKAGE_H
#define TENSOR_PACKAGE_H

#include <tensor/program.h>

/* The contents tell the format, whatever the name ends in. The program is on the CPU, wherever it was when it was
   saved.

   From a .pt2 file, the inputs are the model's, flattened in order; those that the export fixed, such as flags, are
   left out. So are outputs that are None or strings. An output that came in a dict has its key as its name. */
TN_API tn_program *tn_program_load(const char *path);

typedef struct tn_program_load_options {
    size_t size;
    tn_device device; /* the CPU */
    /* No limit: the most bytes that the members of the archive may have, once expanded. */
    int64_t max_bytes;
    /* NULL, or a list that gets an item with no tensor for each missing op, since a message has room for about 30. */
    tn_list *missing_ops;
} tn_program_load_options;

TN_API void tn_program_load_options_init(tn_program_load_options *options, size_t size);
static inline tn_program_load_options tn_program_load_defaults(void) {
    tn_program_load_options options;
    tn_program_load_options_init(&options, sizeof options);
    return options;
}

/* Unless `extra_files` is NULL, it gets the user's files by name, each as a vector of uint8 on the CPU; or NULL on
   failure. Those of a .pt2 file are what torch.export.save was given as extra_files. */
TN_API tn_program *tn_program_load_with(const char *path, const tn_program_load_options *options,
                                        tn_list **extra_files);
/* The same for the bytes of a file, which are free for reuse on return. */
TN_API tn_program *tn_program_load_from_memory(const void *data, size_t bytes, const tn_program_load_options *options,
                                               tn_list **extra_files);

/* Writes a package: one zip file with the program, the present values of its state, and `extra_files`, which is NULL or
   has vectors of uint8 under UTF-8 names. Tied tensors stay tied. The same program always gives the same bytes, which
   load on any machine and in any later version of this library. The file is replaced as <tensor/files.h> describes.

   A program cannot be saved if it was optimised with `pack`, or if it holds a generator. */
TN_API tn_status tn_program_save(tn_program *program, const char *path, tn_list *extra_files);

#endif
