/* The CPU as a device: its memory, its instruction set and its list of kernels. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cpu/loops.h"

#define ALIGNMENT ((size_t)512)
#define HUGE_PAGE ((size_t)2 << 20)

const cpu_isa *cpu_active = &cpu_isa_baseline;
const cpu_product_loops *cpu_pair_loops;
bool cpu_prefetches_into_l1;

#ifdef __x86_64__
__attribute__((constructor)) static void choose_isa(void) {
    __builtin_cpu_init();
    bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    bool has_avx512 = has_avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    const cpu_isa *usable[] = {&cpu_isa_baseline, has_avx2 ? &cpu_isa_avx2 : NULL, has_avx512 ? &cpu_isa_avx512 : NULL};
    const char *wanted = getenv("TN_CPU_ISA");
    for (size_t i = 0; i < sizeof usable / sizeof *usable && usable[i]; i++) {
        /* One with no name was left out of a selective build. */
        if (!usable[i]->name)
            continue;
        cpu_active = usable[i];
        if (wanted && strcmp(wanted, cpu_active->name) == 0)
            break;
    }
    cpu_prefetches_into_l1 = __builtin_cpu_is("amd");
    /* Intel's chips have the instruction too, but run it no faster than two float32 ones. */
    if (cpu_active == &cpu_isa_avx512 && __builtin_cpu_supports("avx512bf16") && __builtin_cpu_is("amd"))
        cpu_pair_loops = &cpu_product_loops_pairs;
}
#endif

const char *tn_cpu_isa(void) {
    return cpu_active->name ? cpu_active->name : "none";
}

static const char *device_name(int device) {
    (void)device;
    return "CPU";
}

static tn_status memory_info(int device, size_t *free_bytes, size_t *total_bytes) {
    (void)device;
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    *free_bytes = (size_t)sysconf(_SC_AVPHYS_PAGES) * page;
    *total_bytes = (size_t)sysconf(_SC_PHYS_PAGES) * page;
    return TN_OK;
}

/* A huge page must be aligned to its size, so this maps one more than it needs and returns the ends. */
static void *map_huge_pages(size_t bytes) {
    if (bytes > SIZE_MAX - 2 * HUGE_PAGE)
        return NULL;
    size_t length = bytes + -bytes % (size_t)sysconf(_SC_PAGESIZE);
    char *mapped = mmap(NULL, length + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED)
        return NULL;
    size_t before = -(uintptr_t)mapped % HUGE_PAGE;
    if (before > 0)
        munmap(mapped, before);
    munmap(mapped + before + length, HUGE_PAGE - before);
    madvise(mapped + before, length, MADV_HUGEPAGE);
    return mapped + before;
}

static tn_status allocate(int device, size_t bytes, void **memory) {
    (void)device;
    *memory = bytes >= HUGE_PAGE ? map_huge_pages(bytes) : aligned_alloc(ALIGNMENT, bytes + -bytes % ALIGNMENT);
    return *memory ? TN_OK : TN_ERROR_MEMORY;
}

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>

static void annotate(void *memory, size_t bytes, bool usable) {
    if (usable)
        ASAN_UNPOISON_MEMORY_REGION(memory, bytes);
    else
        ASAN_POISON_MEMORY_REGION(memory, bytes);
}
#endif

static void release(int device, void *memory, size_t bytes) {
    (void)device;
#ifdef __SANITIZE_ADDRESS__
    /* Poison outlasts munmap, and would meet whatever is mapped here next. */
    annotate(memory, bytes, true);
#endif
    if (bytes >= HUGE_PAGE)
        munmap(memory, bytes);
    else
        free(memory);
}

/* It ends with NULL. */
extern const cpu_kernel *const cpu_families[];

tn_status cpu_backend_open(tn_backend *backend) {
    if (!cpu_active->name)
        return tn_error_set(TN_ERROR_DEVICE, "this chip has none of the instruction sets in this build's TN_CPU_ISAS");
    backend->device_count = 1;
    backend->device_name = device_name;
    backend->memory_info = memory_info;
    backend->allocate = allocate;
    backend->release = release;
#ifdef __SANITIZE_ADDRESS__
    backend->annotate = annotate;
#endif
    for (size_t i = 0; cpu_families[i]; i++) {
        for (const cpu_kernel *kernel = cpu_families[i]; kernel->op; kernel++) {
            tn_status status = tn_register_kernel(kernel->op, TN_DEVICE_CPU, kernel->function, kernel->data);
            if (status != TN_OK)
                return status;
        }
    }
    return TN_OK;
}
