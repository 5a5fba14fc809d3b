/* Seeking, and saving and loading a loader's state. */
#include "data/fixtures.h"

static tn_loader *shuffling(int64_t length, int64_t batch_size, int64_t seed, int64_t workers) {
    return tn_loader_new(noisy_numbers(length),
                         OPTIONS(.batch_size = batch_size, .shuffle = true, .seed = seed, .num_workers = workers));
}

static void expect_same_future(tn_loader *a, tn_loader *b) {
    for (int call = 0; call < 9; call++) {
        EXPECT(tn_loader_epoch(a) == tn_loader_epoch(b) && tn_loader_position(a) == tn_loader_position(b));
        tn_list *from_a = tn_loader_next(a), *from_b = tn_loader_next(b);
        EXPECT(!tn_error() && !from_a == !from_b);
        for (int entry = 0; from_a && entry < 2; entry++)
            EXPECT_EQUAL(tn_list_get(from_a, entry), tn_list_get(from_b, entry));
    }
}

/* An epoch is four batches and a NULL. */
TEST_LOOP(a_state_resumes_from_any_point_with_other_workers, 8) {
    tn_loader *original = shuffling(10, 3, 1, 2), *resumed = shuffling(10, 3, 2, _i % 2 ? 3 : 0);
    for (int call = 0; call < _i; call++)
        tn_loader_next(original);
    tn_loader_next(resumed);
    tn_loader_load_state_dict(resumed, tn_loader_state_dict(original));
    expect_same_future(original, resumed);
}

TEST_LOOP(seeking_equals_stepping, 2) {
    tn_loader *stepped = shuffling(10, 3, 1, 0), *moved = shuffling(10, 3, 1, 2 * _i);
    for (int call = 0; call < 7; call++)
        tn_loader_next(stepped);
    tn_loader_next(moved);
    tn_loader_seek(moved, 1, 4);
    tn_loader_seek(moved, 1, 2);
    EXPECT_ERROR(tn_loader_seek(moved, 1, 5), TN_ERROR_ARGUMENT, "`position` must be from 0 to 4, but is 5");
    EXPECT_ERROR(tn_loader_seek(moved, 3, -1), TN_ERROR_ARGUMENT, "`position`");
    EXPECT_ERROR(tn_loader_seek(moved, -1, 0), TN_ERROR_ARGUMENT, "`epoch`");
    expect_same_future(stepped, moved);
}

static tn_list *changed(tn_list *state, const char *name, tn_tensor *value) {
    tn_list *copy = tn_list_copy(state);
    tn_list_set_named(copy, name, value);
    return copy;
}

TEST(a_bad_state_is_named_and_changes_nothing) {
    tn_loader *loader = shuffling(10, 3, 1, 2), *twin = shuffling(10, 3, 1, 0), *source = shuffling(10, 3, 9, 0);
    tn_loader_next(loader);
    tn_loader_next(twin);
    tn_loader_seek(source, 2, 3);
    tn_list *state = tn_loader_state_dict(source);
    EXPECT_ERROR(tn_loader_load_state_dict(loader, NULL), TN_ERROR_HANDLE, "expected a list");
    EXPECT_ERROR(tn_loader_load_state_dict(loader, tn_list_exclude_prefix(state, "seed")), TN_ERROR_NOT_FOUND, "seed");
    const struct {
        const char *name;
        tn_tensor *value;
        tn_status code;
    } faults[] = {
        {"version", tn_int(2), TN_ERROR_UNSUPPORTED},   {"epoch", tn_int(-1), TN_ERROR_ARGUMENT},
        {"position", tn_int(5), TN_ERROR_ARGUMENT},     {"position", tn_int(-1), TN_ERROR_ARGUMENT},
        {"seed", tn_float(1), TN_ERROR_DTYPE},          {"surplus", tn_int(1), TN_ERROR_NOT_FOUND},
        {"epoch_length", tn_int(9), TN_ERROR_ARGUMENT},
    };
    for (int i = 0; i < COUNT_OF(faults); i++)
        EXPECT_ERROR(tn_loader_load_state_dict(loader, changed(state, faults[i].name, faults[i].value)), faults[i].code,
                     faults[i].name);
    expect_same_future(loader, twin);
}

TEST(other_sizes_are_refused_only_in_mid_epoch) {
    tn_loader *source = shuffling(10, 3, 1, 0), *wider = shuffling(10, 4, 1, 0), *longer = shuffling(11, 3, 1, 0);
    tn_loader_seek(source, 5, 1);
    EXPECT_ERROR(tn_loader_load_state_dict(wider, tn_loader_state_dict(source)), TN_ERROR_ARGUMENT,
                 "\"batch_size\" of 3, but this loader's is 4");
    EXPECT_ERROR(tn_loader_load_state_dict(longer, tn_loader_state_dict(source)), TN_ERROR_ARGUMENT, "dataset_length");
    tn_loader_seek(source, 5, 0);
    tn_loader_load_state_dict(wider, tn_loader_state_dict(source));
    EXPECT(tn_loader_epoch(wider) == 5);
    EXPECT_EQUAL(rest_of_epoch(wider, 1), rest_of_epoch(source, 1));
}
