/* What is particular to the file store. */
#include "support.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>

static off_t size_of(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 ? status.st_size : -1;
}

TEST(the_last_of_the_world_removes_the_file) {
    tn_text path = fresh_path();
    tn_store *first = tn_file_store(path.text, 2, PATIENT);
    EXPECT(tn_store_port(first) == -1 && !tn_store_local_address(first));
    set_text(first, "k", "v");
    tn_free(first);
    tn_store *second = tn_file_store(path.text, 2, PATIENT);
    EXPECT(is_text(tn_store_get(second, "k"), "v"));
    tn_error_set(TN_ERROR_USER, "pending");
    EXPECT_ERROR(tn_free(second), TN_ERROR_USER, "pending");
    EXPECT(size_of(path.text) == -1);

    tn_free(tn_file_store(path.text, -1, PATIENT));
    EXPECT(unlink(path.text) == 0);
}

TEST(another_kind_of_file_is_left_alone) {
    static const struct {
        const char *bytes;
        size_t size;
    } contents[] = {{"a week of notes\n", 16}, {"\1\0\0\0k\1\0\0\0v", 10}, {"\2\0\0\0/k\5\0\0\0cut", 13}, {"\1", 1}};
    for (int i = 0; i < COUNT_OF(contents); i++) {
        tn_text path = fresh_path();
        int file = open(path.text, O_RDWR | O_CREAT, 0600);
        char after[32];
        EXPECT(write(file, contents[i].bytes, contents[i].size) > 0);
        EXPECT_FAILURE(tn_file_store(path.text, 1, PATIENT), NULL, TN_ERROR_IO, "not a store's file");
        EXPECT(pread(file, after, sizeof after, 0) == (ssize_t)contents[i].size);
        EXPECT(memcmp(after, contents[i].bytes, contents[i].size) == 0 && close(file) == 0 && unlink(path.text) == 0);
    }
    tn_text path = fresh_path();
    EXPECT(mkfifo(path.text, 0600) == 0);
    EXPECT_FAILURE(tn_file_store(path.text, 1, PATIENT), NULL, TN_ERROR_IO, "not a regular file");
    EXPECT(unlink(path.text) == 0);
}

TEST(a_lock_that_is_never_released_gives_a_timeout) {
    tn_text path = fresh_path();
    tn_store *store = tn_file_store(path.text, 1, BRIEF);
    int holder = open(path.text, O_RDONLY);
    EXPECT(flock(holder, LOCK_EX) == 0);
    EXPECT_ERROR(set_text(store, "k", "v"), TN_ERROR_TIMEOUT, "lock");
    close(holder);
    EXPECT_OK(set_text(store, "k", "v"));
}

TEST(a_write_that_fails_halfway_is_taken_back) {
    tn_text path = fresh_path();
    tn_store *store = tn_file_store(path.text, 1, PATIENT);
    off_t size = size_of(path.text);
    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    sighandler_t handler = signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){(rlim_t)size + 10, before.rlim_max});
    set_text(store, "key", "more than there is room for");
    setrlimit(RLIMIT_FSIZE, &before);
    signal(SIGXFSZ, handler);
    EXPECT_NO_PROBLEM(test_take_error(TN_ERROR_IO, "too large"));
    EXPECT(size_of(path.text) == size && !tn_store_check(store, KEYS("key")));
}

TEST(a_file_that_is_cut_or_removed_is_an_error) {
    tn_text path = fresh_path();
    tn_store *store = tn_file_store(path.text, 1, PATIENT);
    EXPECT(truncate(path.text, 0) == 0);
    EXPECT_ERROR(set_text(store, "k", "v"), TN_ERROR_IO, "cut short");
    EXPECT(unlink(path.text) == 0);
    EXPECT_ERROR(tn_store_get(store, "k"), TN_ERROR_IO, "No such file");
}
