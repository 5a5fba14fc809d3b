/* See refusals.h. A program's own definitions come before those of every shared library, the C library included. */
#include "faults/refusals.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* This file is built without sanitizers, since it runs before they have started. */
#ifdef BENEATH_A_SANITIZER
#define REAL(name) __asm__("__interceptor_" #name)
#else
#define REAL(name) __asm__("__libc_" #name)
#endif

void *real_malloc(size_t bytes) REAL(malloc);
void *real_calloc(size_t count, size_t size) REAL(calloc);
void *real_realloc(void *block, size_t bytes) REAL(realloc);
void *real_memalign(size_t alignment, size_t bytes) REAL(memalign);
void real_free(void *block) REAL(free);

/* ---- Callers that are left out ---- */

enum { MOST_SPANS = 16 };

struct code {
    const char *const *libraries; /* parts of their paths, and then NULL */
    int count;
    struct {
        uintptr_t start, size;
    } spans[MOST_SPANS];
};

/* These keep memory for each thread. */
static struct code uncounted = {(const char *const[]){"/libomp", "/libgomp", "/libopenblas", NULL}};
/* ZeroMQ is C++, and reaches malloc through the C++ library too. */
static struct code unrefused = {
    (const char *const[]){"/libomp", "/libgomp", "/libopenblas", "/libzmq", "/libstdc++", NULL}};

static int add_library(struct dl_phdr_info *library, size_t size, void *data) {
    (void)size;
    struct code *code = data;
    bool named = false;
    for (const char *const *name = code->libraries; *name; name++)
        named |= strstr(library->dlpi_name, *name) != NULL;
    for (int i = 0; named && i < library->dlpi_phnum && code->count < MOST_SPANS; i++) {
        if (library->dlpi_phdr[i].p_flags & PF_X) {
            code->spans[code->count].start = library->dlpi_addr + library->dlpi_phdr[i].p_vaddr;
            code->spans[code->count++].size = library->dlpi_phdr[i].p_memsz;
        }
    }
    return 0;
}

__attribute__((constructor)) static void find_libraries(void) {
    dl_iterate_phdr(add_library, &uncounted);
    dl_iterate_phdr(add_library, &unrefused);
}

static bool lies_in(const struct code *code, const void *caller) {
    for (int i = 0; i < code->count; i++)
        if ((uintptr_t)caller - code->spans[i].start < code->spans[i].size)
            return true;
    return false;
}

/* ---- Deciding ---- */

static struct refusal_plan plan;
static atomic_bool active;
static _Atomic int64_t asked, refused;
static const void *_Atomic resized;
static _Thread_local bool exempt;
static _Thread_local size_t refused_segment;

void refusals_begin(struct refusal_plan given) {
    plan = given;
    asked = refused = 0;
    resized = NULL;
    refused_segment = 0;
    active = true;
}

struct refusal_tally refusals_end(void) {
    active = false;
    return (struct refusal_tally){asked, refused, resized};
}

bool refusals_are_planned(void) {
    return active && (plan.last >= 0 || plan.growth_of);
}

static bool refuses(const void *caller, const void *block) {
    if (!active || exempt || lies_in(&unrefused, caller))
        return false;
    int64_t number = asked++;
    bool refuse = (number >= plan.first && number <= plan.last) || (block && block == plan.growth_of);
    if (plan.watch) {
        int before = errno;
        exempt = true;
        plan.watch(number, refuse);
        exempt = false;
        errno = before;
    }
    if (refuse) {
        refused++;
        resized = block;
        errno = ENOMEM;
    }
    return refuse;
}

/* The caching allocator asks twice for a segment before it gives up, and its caller must see the failure. */
static bool refuses_segment(const void *caller, size_t bytes) {
    bool again = active && bytes == refused_segment;
    refused_segment = !again && refuses(caller, NULL) ? bytes : 0;
    if (again)
        errno = ENOMEM;
    return again || refused_segment > 0;
}

/* ---- Counting ---- */

static _Atomic int64_t blocks, pages;

int64_t pieces_held(void) {
    return blocks + pages;
}

static void *count_block(const void *caller, void *block, int change) {
    if (block && !lies_in(&uncounted, caller))
        blocks += change;
    return block;
}

static int64_t page_count(size_t bytes) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    return (int64_t)((bytes + page - 1) / page);
}

/* ---- The replacements ---- */

#define REPLACEMENT __attribute__((visibility("default")))
#define CALLER __builtin_return_address(0)

REPLACEMENT void *malloc(size_t bytes) {
    return refuses(CALLER, NULL) ? NULL : count_block(CALLER, real_malloc(bytes), 1);
}

REPLACEMENT void *calloc(size_t count, size_t size) {
    return refuses(CALLER, NULL) ? NULL : count_block(CALLER, real_calloc(count, size), 1);
}

static void *resize(const void *caller, void *block, size_t bytes) {
    if (refuses(caller, block))
        return NULL;
    void *moved = real_realloc(block, bytes);
    if (moved || bytes == 0)
        count_block(caller, block, -1);
    return count_block(caller, moved, 1);
}

REPLACEMENT void *realloc(void *block, size_t bytes) {
    return resize(CALLER, block, bytes);
}

REPLACEMENT void *reallocarray(void *block, size_t count, size_t size) {
    size_t bytes;
    return resize(CALLER, block, __builtin_mul_overflow(count, size, &bytes) ? SIZE_MAX : bytes);
}

REPLACEMENT void *aligned_alloc(size_t alignment, size_t bytes) {
    return refuses_segment(CALLER, bytes) ? NULL : count_block(CALLER, real_memalign(alignment, bytes), 1);
}

REPLACEMENT void *memalign(size_t alignment, size_t bytes) {
    return refuses(CALLER, NULL) ? NULL : count_block(CALLER, real_memalign(alignment, bytes), 1);
}

REPLACEMENT int posix_memalign(void **block, size_t alignment, size_t bytes) {
    *block = refuses(CALLER, NULL) ? NULL : count_block(CALLER, real_memalign(alignment, bytes), 1);
    return *block ? 0 : ENOMEM;
}

REPLACEMENT void free(void *block) {
    count_block(CALLER, block, -1);
    real_free(block);
}

/* A sanitizer's own forms of the next two would not call malloc. */
static char *copy_text(const void *caller, const char *text, size_t length) {
    char *copy = refuses(caller, NULL) ? NULL : count_block(caller, real_calloc(length + 1, 1), 1);
    return copy ? memcpy(copy, text, length) : NULL;
}

REPLACEMENT char *strdup(const char *text) {
    return copy_text(CALLER, text, strlen(text));
}

REPLACEMENT char *strndup(const char *text, size_t most) {
    return copy_text(CALLER, text, strnlen(text, most));
}

REPLACEMENT void *mmap(void *address, size_t bytes, int protection, int flags, int file, off_t offset) {
    if (refuses_segment(CALLER, bytes))
        return MAP_FAILED;
    void *mapped = (void *)syscall(SYS_mmap, address, bytes, (long)protection, (long)flags, (long)file, offset);
    if (mapped != MAP_FAILED)
        pages += page_count(bytes);
    return mapped;
}

REPLACEMENT int munmap(void *address, size_t bytes) {
    pages -= page_count(bytes);
    return (int)syscall(SYS_munmap, address, bytes);
}

/* The sanitizer and OpenMP call this in each new thread, and end the process if it fails. */
REPLACEMENT int pthread_getattr_np(pthread_t thread, pthread_attr_t *attributes) {
    bool before = exempt;
    exempt = true;
    int (*real)(pthread_t, pthread_attr_t *);
    *(void **)&real = dlsym(RTLD_NEXT, "pthread_getattr_np");
    int result = real(thread, attributes);
    exempt = before;
    return result;
}

/* Thousands of saves would each wait for the disk. tests/resume/crashes.c checks that they do. */
REPLACEMENT int fsync(int file) {
    (void)file;
    return 0;
}
