/* A host that does not link the library, but opens it as a plug-in: test-loading PATH. No fixture comes before its
   threads, so they also race for everything that is set up on first use. */
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tensor.h>
#include <unistd.h>

enum { OLD_THREADS = 3, THREADS = 6, LOADS = 2, DEADLINE_SECONDS = 120, MOST_STATIC_TLS = 128 };

#define REQUIRE(condition) require(condition, #condition)
#define CALL(function) ((__typeof__(function) *)symbol(#function))

static void *library;
static pthread_barrier_t turn;

static void require(bool holds, const char *text) {
    if (holds)
        return;
    fprintf(stderr, "expected %s\n", text);
    _exit(EXIT_FAILURE);
}

static void *symbol(const char *name) {
    void *address = dlsym(library, name);
    require(address != NULL, name);
    return address;
}

/* The first call takes a real, which has to survive whatever happens when a thread first touches its TLS. The scope
   stays open. */
static void compute(void) {
    tn_tensor *factor = CALL(tn_float)(1.5);
    CALL(tn_scope_begin)();
    tn_tensor *x = CALL(tn_ones)(TN_DIMS(300, 300), TN_FLOAT64, CALL(tn_cpu)());
    CALL(tn_requires_grad_)(x, true);
    CALL(tn_backward)(CALL(tn_sum)(CALL(tn_matmul)(CALL(tn_mul)(x, factor), x)));
    tn_tensor *row = CALL(tn_select)(CALL(tn_grad)(x), 0, 0);
    REQUIRE(CALL(tn_item)(CALL(tn_mean)(CALL(tn_rename)(row, "column"))) == 900);
    tn_tensor *first_term = CALL(tn_select)(CALL(tn_fft_rfft)(CALL(tn_narrow)(row, 0, 0, 4)), 0, 0);
    REQUIRE(CALL(tn_item)(CALL(tn_abs)(first_term)) == 3600);
    REQUIRE(CALL(tn_free)(factor) == TN_OK && !CALL(tn_error)());
}

/* See src/core/context.c. A new thread has no dynamic TLS yet. */
static int check_tls(struct dl_phdr_info *module, size_t size, void *found) {
    (void)size;
    for (int i = 0; strstr(module->dlpi_name, "/libtensor.so") && i < module->dlpi_phnum; i++) {
        if (module->dlpi_phdr[i].p_type != PT_TLS)
            continue;
        *(bool *)found = true;
#if defined(__x86_64__) && defined(__GLIBC__)
        REQUIRE(module->dlpi_tls_data != NULL);
#endif
        REQUIRE(module->dlpi_phdr[i].p_memsz <= MOST_STATIC_TLS);
    }
    return 0;
}

/* It ends once the library has been closed for the last time. */
static void *work(void *is_new) {
    bool found = false;
    if (is_new)
        REQUIRE(dl_iterate_phdr(check_tls, &found) == 0 && found);
    for (int load = 0; load < LOADS; load++) {
        pthread_barrier_wait(&turn);
        compute();
        pthread_barrier_wait(&turn);
    }
    pthread_barrier_wait(&turn);
    return NULL;
}

static void open_library(const char *path) {
    library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    require(library != NULL, library ? "" : dlerror());
    REQUIRE(!dlsym(RTLD_DEFAULT, "tn_version"));
}

int main(int argc, char **argv) {
    alarm(DEADLINE_SECONDS);
    REQUIRE(argc == 2 && !dlopen(argv[1], RTLD_NOW | RTLD_NOLOAD));
    pthread_t threads[THREADS];
    pthread_barrier_init(&turn, NULL, THREADS + 1);
    for (int i = 0; i < OLD_THREADS; i++)
        REQUIRE(pthread_create(&threads[i], NULL, work, NULL) == 0);
    for (int load = 0; load < LOADS; load++) {
        open_library(argv[1]);
        for (int i = OLD_THREADS; load == 0 && i < THREADS; i++)
            REQUIRE(pthread_create(&threads[i], NULL, work, library) == 0);
        pthread_barrier_wait(&turn);
        pthread_barrier_wait(&turn);
        REQUIRE(CALL(tn_live_handles)() > 0 && dlclose(library) == 0);
    }
    pthread_barrier_wait(&turn);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);

    open_library(argv[1]);
    REQUIRE(CALL(tn_live_handles)() == 0 && dlclose(library) == 0);
    return EXIT_SUCCESS;
}
