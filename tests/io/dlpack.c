/* DLPack, as another library sees it. */
#include "support/test.h"

#include <dlpack/dlpack.h>

/* DLPack 1.0's struct, for systems whose header is older. */
#ifndef DLPACK_MAJOR_VERSION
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

typedef struct DLManagedTensorVersioned managed_tensor;

/* The other library's stream, where a test has it work on ours. The emulator has no default stream. */
static void *same_stream(void) {
    return tn_stream_native(tn_current_stream(test_device()));
}

/* ---- Lending ---- */

static const DLDataType types[] = {{6, 8, 1},  {1, 8, 1},  {0, 8, 1},  {0, 16, 1}, {0, 32, 1}, {0, 64, 1},
                                   {2, 16, 1}, {4, 16, 1}, {2, 32, 1}, {2, 64, 1}, {5, 64, 1}, {5, 128, 1}};

TEST_LOOP(a_view_goes_there_and_back_without_a_copy, COUNT_OF(types)) {
    tn_dtype dtype = (tn_dtype)(TN_BOOL + _i);
    tn_tensor *view = tn_t(tn_narrow(TENSOR(dtype, TN_DIMS(3, 4), 1, 0, 1, 1, 0), 1, 1, 2));
    managed_tensor *lent = tn_to_dlpack(view, same_stream());
    EXPECT(lent && lent->version.major == 1 && lent->flags == 0);
    DLTensor seen = lent->dl_tensor;
    EXPECT((char *)seen.data + seen.byte_offset == tn_data_ptr(view));
    EXPECT(seen.dtype.code == types[_i].code && seen.dtype.bits == types[_i].bits && seen.dtype.lanes == 1);
    EXPECT(seen.device.device_type == (test_device().type == TN_DEVICE_CUDA ? kDLCUDA : kDLCPU));
    EXPECT_DIMS(tn_dims_from(seen.shape, seen.ndim), TN_DIMS(2, 3));
    EXPECT_DIMS(tn_dims_from(seen.strides, seen.ndim), TN_DIMS(1, 4));

    DLManagedTensor *legacy = tn_to_dlpack_legacy(tn_from_dlpack(lent, same_stream()), same_stream());
    tn_tensor *back = tn_from_dlpack_legacy(legacy, same_stream());
    EXPECT_EQUAL(back, view);
    EXPECT(tn_data_ptr(back) == tn_data_ptr(view) && tn_device_equal(tn_tensor_device(back), test_device()));
}

TEST(scalars_numbers_and_empty_tensors_are_shared) {
    tn_tensor *tensors[] = {SCALAR(3), tn_float(0.5), MATRIX(0, 3, 0)};
    for (int i = 0; i < COUNT_OF(tensors); i++)
        EXPECT_EQUAL(tn_from_dlpack(tn_to_dlpack(tensors[i], same_stream()), same_stream()), tensors[i]);
}

static const char *end_loan(int thread, void *data) {
    (void)thread;
    managed_tensor *lent = data;
    lent->deleter(lent);
    return NULL;
}

TEST(a_loan_keeps_its_memory_but_no_tape_until_any_thread_ends_it) {
    int64_t before = tn_memory_allocated(test_device());
    tn_scope scope = tn_scope_begin();
    tn_tensor *leaf = test_leaf(VECTOR(1, 2));
    int64_t one_tensor = tn_memory_allocated(test_device()) - before;
    managed_tensor *lent = tn_to_dlpack(tn_mul(leaf, leaf), same_stream());
    tn_scope_end(scope);
    EXPECT(lent && tn_memory_allocated(test_device()) == before + one_tensor);
    EXPECT_NO_PROBLEM(test_on_threads(1, end_loan, lent));
    EXPECT(tn_memory_allocated(test_device()) == before);
}

TEST(what_has_no_data_is_not_lent) {
    EXPECT_FAILURE(tn_to_dlpack(NULL, NULL), NULL, TN_ERROR_HANDLE, "to_dlpack");
    EXPECT_FAILURE(tn_to_dlpack_legacy(tn_empty(TN_DIMS(1), TN_FLOAT32, tn_meta()), NULL), NULL, TN_ERROR_DEVICE,
                   "no data");
}

/* The emulator runs a stream's work only when something waits for it, so a missing wait reads the old value. */
TEST(the_receiving_stream_waits_for_the_giving_one) {
    tn_stream *ours = tn_current_stream(test_device()), *theirs = tn_stream_new(test_device(), 0);
    tn_tensor *x = VECTOR(0);
    tn_fill_(x, tn_int(1));
    managed_tensor *lent = tn_to_dlpack(x, tn_stream_native(theirs));
    tn_set_stream(theirs);
    EXPECT(tn_item(x) == 1);
    tn_fill_(x, tn_int(2));
    tn_set_stream(ours);
    EXPECT(tn_item(tn_from_dlpack(lent, tn_stream_native(theirs))) == 2);
}

/* ---- Borrowing ---- */

/* A 2 by 3 matrix of another library's, after one element of padding. */
static struct foreign {
    managed_tensor managed;
    float values[7];
    int64_t shape[2];
    int deletions;
} foreign;

static void count_deletion(managed_tensor *managed) {
    test_count_call(managed->manager_ctx);
}

static DLTensor *new_foreign(void) {
    DLTensor tensor = {foreign.values, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, foreign.shape, NULL, sizeof(float)};
    foreign = (struct foreign){.managed = {{1, 3}, &foreign.deletions, count_deletion, 0, tensor},
                               .values = {0, 1, 2, 3, 4, 5, 6},
                               .shape = {2, 3}};
    return &foreign.managed.dl_tensor;
}

static tn_tensor *borrow(void) {
    return tn_from_dlpack(&foreign.managed, NULL);
}

TEST(borrowed_memory_is_given_back_after_its_last_view) {
    new_foreign();
    tn_tensor *whole = borrow(), *row = tn_select(whole, 0, 1);
    EXPECT_EQUAL(whole, MATRIX(2, 3, 1, 2, 3, 4, 5, 6));
    tn_free(whole);
    tn_zero_(row);
    EXPECT(foreign.values[3] == 3 && foreign.values[4] == 0 && foreign.deletions == 0);
    tn_free(row);
    EXPECT(foreign.deletions == 1);

    new_foreign();
    foreign.managed.deleter = NULL;
    EXPECT_OK(tn_free(borrow()));
}

TEST(read_only_and_reversed_memory_is_copied) {
    new_foreign();
    foreign.managed.flags = 1;
    tn_tensor *copy = borrow();
    EXPECT_EQUAL(copy, MATRIX(2, 3, 1, 2, 3, 4, 5, 6));
    tn_zero_(copy);
    EXPECT(foreign.values[1] == 1 && foreign.deletions == 1);

    DLTensor *theirs = new_foreign();
    theirs->byte_offset = 4 * sizeof(float);
    theirs->strides = (int64_t[]){-3, 1};
    EXPECT_EQUAL(borrow(), MATRIX(2, 3, 4, 5, 6, 1, 2, 3));
    EXPECT(foreign.deletions == 1);
}

static void expect_refusal(tn_status code, const char *fragment) {
    EXPECT_FAILURE(borrow(), NULL, code, fragment);
    EXPECT(foreign.deletions == 1);
}

TEST(a_tensor_that_cannot_be_borrowed_is_explained_and_deleted) {
    new_foreign()->dtype = (DLDataType){kDLUInt, 16, 1};
    expect_refusal(TN_ERROR_DTYPE, "the dtype uint16");
    new_foreign()->dtype.lanes = 4;
    expect_refusal(TN_ERROR_DTYPE, "lanes 4");
    new_foreign()->device.device_type = kDLMetal;
    expect_refusal(TN_ERROR_DEVICE, "the device type 8");
    new_foreign()->device = (DLDevice){kDLCUDA, TN_MAX_DEVICES};
    expect_refusal(TN_ERROR_DEVICE, "");
    new_foreign()->ndim = 17;
    expect_refusal(TN_ERROR_SHAPE, "17 dimensions");
    new_foreign()->shape = NULL;
    expect_refusal(TN_ERROR_ARGUMENT, "`shape` is NULL");
    new_foreign()->shape[0] = -1;
    expect_refusal(TN_ERROR_SHAPE, "[-1, 3]");
    new_foreign()->strides = (int64_t[]){INT64_MAX, 1};
    expect_refusal(TN_ERROR_SHAPE, "out of range");
    new_foreign()->data = NULL;
    expect_refusal(TN_ERROR_ARGUMENT, "NULL");
    new_foreign()->byte_offset = 1;
    expect_refusal(TN_ERROR_ARGUMENT, "aligned");
    new_foreign();
    foreign.managed.version.major = 2;
    expect_refusal(TN_ERROR_UNSUPPORTED, "version 2");
    new_foreign();
    tn_error_set(TN_ERROR_IO, "earlier");
    expect_refusal(TN_ERROR_IO, "earlier");
    EXPECT_ERROR(tn_from_dlpack_legacy(NULL, NULL), TN_ERROR_ARGUMENT, "`managed` is NULL");
}
