/* What every save promises: the path holds the whole old file or the whole new one, and nothing else is left. */
#include "io/scratch.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define PATH "model.safetensors.index.json"

static tn_status save_safetensors(tn_list *tensors, const char *path) {
    return tn_save_safetensors(tensors, path, NULL);
}

static tn_status save_sharded(tn_list *tensors, const char *path) {
    return tn_save_safetensors_sharded(tensors, path, NULL, 100);
}

static tn_status save_npy(tn_list *tensors, const char *path) {
    return tn_save_npy(tn_list_get(tensors, -1), path);
}

static tn_status (*const savers[])(tn_list *, const char *) = {save_safetensors, save_sharded, save_npy, tn_save_npz,
                                                               tn_save_npz_compressed};

/* Its first tensor fits within ROOM, and its last does not. */
enum { ROOM = 1000 };

static tn_list *new_model(void) {
    tn_tensor *large = tn_to_device(test_uniform(TN_FLOAT32, TN_DIMS(5000), 0, 1), tn_cpu());
    return NAMED("small", tn_zeros(TN_DIMS(2), TN_FLOAT32, tn_cpu()), "large", large);
}

static void expect_last_tensor(tn_tensor *expected) {
    EXPECT_EQUAL(tn_list_get(tn_load(PATH), -1), expected);
}

/* A write past ROOM fails as on a full disk, and raises SIGXFSZ. */
static tn_status save_without_room(int saver, tn_list *model, void (*on_signal)(int)) {
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    void (*usual_handler)(int) = signal(SIGXFSZ, on_signal);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){ROOM, usual.rlim_max});
    tn_status status = savers[saver](model, PATH);
    setrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, usual_handler);
    return status;
}

TEST_LOOP(a_save_that_runs_out_of_room_changes_nothing, COUNT_OF(savers)) {
    scratch_begin();
    EXPECT_OK(savers[_i](NAMED("old", VECTOR(1, 2)), PATH));
    struct bytes names = {0};
    snprintf(names.at, sizeof names.at, "%s", scratch_names());
    EXPECT_FAILURE(save_without_room(_i, new_model(), SIG_IGN), TN_ERROR_IO, TN_ERROR_IO,
                   "cannot write the file: File too large");
    ck_assert_str_eq(scratch_names(), names.at);
    expect_last_tensor(VECTOR(1, 2));
}

static void kill_self(int number) {
    (void)number;
    raise(SIGKILL);
}

TEST_LOOP(a_save_that_is_killed_leaves_the_old_file, COUNT_OF(savers)) {
    scratch_begin();
    EXPECT_OK(savers[_i](NAMED("old", VECTOR(1, 2)), PATH));
    tn_list *model = new_model();
    pid_t child = test_fork();
    if (child == 0)
        _exit((int)save_without_room(_i, model, kill_self));
    int status;
    EXPECT(waitpid(child, &status, 0) == child && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    expect_last_tensor(VECTOR(1, 2));
    EXPECT_OK(savers[_i](model, PATH));
    expect_last_tensor(tn_list_get(model, -1));
}

TEST_LOOP(a_path_that_cannot_be_replaced_is_named, COUNT_OF(savers)) {
    scratch_begin();
    tn_list *model = NAMED("a", VECTOR(1));
    EXPECT_ERROR(savers[_i](model, "absent/" PATH), TN_ERROR_IO, "absent/" PATH ": cannot open its folder");
    EXPECT(mkdir(PATH, 0700) == 0);
    EXPECT_ERROR(savers[_i](model, PATH), TN_ERROR_IO, "it is not a regular file");
    ck_assert_str_eq(scratch_names(), PATH " ");
}

TEST(permissions_are_kept_and_a_link_is_replaced) {
    scratch_begin();
    write_text("target", "kept");
    EXPECT(chmod("target", 0662) == 0 && symlink("target", "link") == 0);
    EXPECT_OK(tn_save_npy(VECTOR(1), "link"));
    struct stat status;
    EXPECT(lstat("link", &status) == 0 && status.st_mode == (S_IFREG | 0662));
    ck_assert_str_eq(read_file("target").at, "kept");
}

static const char *save_and_load(int thread, void *data) {
    (void)data;
    const char *problem = NULL;
    for (int round = 0; round < 10 && !problem; round++) {
        tn_scope scope = tn_scope_begin();
        tn_tensor *own = tn_full(TN_DIMS(2000), tn_int(thread), TN_FLOAT32, tn_cpu());
        save_safetensors(NAMED("a", own, "b", own), "shared");
        tn_list *loaded = tn_load("shared");
        if (!tn_equal(tn_list_get(loaded, 0), tn_list_get(loaded, 1)))
            problem = "the file is not one thread's whole save";
        tn_scope_end(scope);
    }
    return problem;
}

TEST(threads_that_save_to_one_path_never_mix) {
    scratch_begin();
    EXPECT_NO_PROBLEM(test_on_threads(3, save_and_load, NULL));
    ck_assert_str_eq(scratch_names(), "shared ");
}
