/* The choice of engine. */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "cpu/quantized/quantized.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

#ifdef __aarch64__
#define BASELINE_NAME "neon"
#else
#define BASELINE_NAME "baseline"
#endif

struct choice {
    const char *name;
    const cpu_engine *engine;
};

/* Those that the chip can run, fastest first. */
static struct choice choices[6];
static int64_t choice_count;
static const struct choice *_Atomic chosen;

static void offer(bool usable, const char *name, const cpu_engine *engine) {
    /* One with no size was left out of a selective build. */
    if (usable && engine->staged_size > 0)
        choices[choice_count++] = (struct choice){name, engine};
}

static const struct choice *find_choice(const char *name) {
    for (int64_t i = 0; name && i < choice_count; i++)
        if (strcmp(name, choices[i].name) == 0)
            return &choices[i];
    return NULL;
}

__attribute__((constructor)) static void find_engines(void) {
#ifdef __x86_64__
    __builtin_cpu_init();
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    bool avx512 = avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                  __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    unsigned features, unused;
    bool avx_vnni = avx2 && __get_cpuid_count(7, 1, &features, &unused, &unused, &unused) && (features & bit_AVXVNNI);
    offer(avx512 && __builtin_cpu_supports("avx512vnni"), "avx512_vnni", &cpu_engine_vnni_avx512);
    offer(avx_vnni, "avx_vnni", &cpu_engine_vnni_avx2);
    offer(avx512, "avx512", &cpu_engine_avx512);
    offer(avx2, "avx2", &cpu_engine_avx2);
#endif
    offer(true, BASELINE_NAME, &cpu_engine_baseline);
    const cpu_engine *plainest = choice_count > 0 ? choices[choice_count - 1].engine : &cpu_engine_baseline;
    choices[choice_count++] = (struct choice){"reference", plainest};
    const struct choice *wanted = find_choice(getenv("TN_QUANTIZED_ENGINE"));
    const char *isa = getenv("TN_CPU_ISA");
    /* Asking for the widest vectors is no reason to do without VNNI. */
    if (!wanted && isa && strcmp(isa, "avx512") != 0)
        wanted = find_choice(isa);
    chosen = wanted ? wanted : choices;
}

const cpu_engine *current_engine(void) {
    return chosen->engine;
}

const char *cpu_current_engine_name(void) {
    return chosen->name;
}

const char *cpu_engine_name(int64_t index) {
    return index >= 0 && index < choice_count ? choices[index].name : NULL;
}

bool cpu_choose_engine(const char *name) {
    const struct choice *choice = find_choice(name);
    if (choice)
        chosen = choice;
    return choice != NULL;
}
