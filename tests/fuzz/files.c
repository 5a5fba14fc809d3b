/* See files.h. */
#include "fuzz/files.h"

static bool have_same_bits(tn_tensor *actual, tn_tensor *expected) {
    if (tn_tensor_dtype(actual) != tn_tensor_dtype(expected) || !tn_dims_equal(tn_shape(actual), tn_shape(expected)))
        return false;
    if (!is_small(tn_shape(actual)) || tn_numel(actual) == 0)
        return true;
    size_t bytes = (size_t)tn_numel(actual) * tn_dtype_size(tn_tensor_dtype(actual));
    const void *ours = tn_data_ptr(tn_contiguous(actual)), *theirs = tn_data_ptr(tn_contiguous(expected));
    return ours && theirs && memcmp(ours, theirs, bytes) == 0;
}

void expect_identical(tn_list *actual, tn_list *expected) {
    EXPECT(tn_list_size(actual) == tn_list_size(expected));
    for (int64_t i = 0; i < tn_list_size(expected); i++) {
        const char *name = tn_list_name(actual, i), *wanted = tn_list_name(expected, i);
        EXPECT(name && wanted ? strcmp(name, wanted) == 0 : name == wanted);
        tn_scope scope = tn_scope_begin();
        EXPECT(have_same_bits(tn_list_get(actual, i), tn_list_get(expected, i)));
        tn_scope_end(scope);
    }
}

static void print_some(tn_list *tensors, tn_metadata *strings) {
    for (int64_t i = 0; i < tn_list_size(tensors) && i < 2; i++)
        if (is_small(tn_shape(tn_list_get(tensors, i))))
            EXPECT_OK(tn_fprint(nowhere(), tn_list_get(tensors, i)));
    for (int64_t i = 0; i < tn_metadata_size(strings); i++)
        fputs(tn_metadata_get(strings, tn_metadata_key(strings, i)), nowhere());
}

/* A short file is never to blame for a lack of memory. */
static tn_status expect_loaded_or_refused(tn_list *tensors, const char *path) {
    tn_status code = tn_error_code();
    EXPECT(code == TN_OK || code == TN_ERROR_IO || code == TN_ERROR_DTYPE || code == TN_ERROR_UNSUPPORTED);
    return expect_outcome(tensors != NULL, path);
}

tn_list *try_file(const char *path) {
    tn_list *strict = tn_load(path);
    if (expect_loaded_or_refused(strict, path) == TN_ERROR_IO)
        return NULL;
    tn_load_options options = tn_load_defaults();
    options.mmap = false;
    options.skip_unsupported = true;
    tn_metadata *strings;
    tn_list *lenient = tn_load_with(path, &options, &strings);
    EXPECT(!lenient == !strings && (lenient || !strict));
    if (expect_loaded_or_refused(lenient, path) != TN_OK)
        return NULL;
    expect_identical(strict ? strict : lenient, lenient);
    print_some(lenient, strings);
    return lenient;
}

tn_list *try_archive(const char *input, size_t size) {
    struct blob archive = archive_of(input, size);
    scratch_begin();
    write_file("input", archive.data, archive.size);
    free(archive.data);
    return try_file("input");
}

tn_list *sample_tensors(tn_dtype left_out) {
    tn_list *tensors = NAMED("empty", sample_of(TN_FLOAT32, TN_DIMS(0, 3)), "scalar", SCALAR(1));
    for (tn_dtype dtype = TN_BOOL; dtype <= TN_COMPLEX128; dtype++)
        if (dtype != left_out)
            tn_list_append_named(tensors, tn_dtype_name(dtype), sample_of(dtype, TN_DIMS(2, 1)));
    return tensors;
}
