/* The kernels of a selective build. Only that compiles this file; see cmake/Selective.cmake. Each table here takes the
   place of a full one, which the linker then drops with all that only it reached. */
#include "cpu/cpu.h"
#include "cpu/formulas.h"

#include <selection.h>

#define DECLARE_FAMILY(kernels) extern const cpu_kernel kernels[];
#define FAMILY(kernels) kernels,
KEPT_FAMILIES(DECLARE_FAMILY)
const cpu_kernel *const cpu_families[] = {KEPT_FAMILIES(FAMILY) NULL};

/* A span is weak, so it is NULL where a type lacks the formula. loops.h would clash with the stand-ins below. */
#define DECLARE_SPAN(table, formula)                                                                                   \
    extern __attribute__((weak, visibility("hidden"))) void table##_##formula##_span(void);
#define SPAN(table, formula) [CPU_FORMULA_##formula] = table##_##formula##_span,
#define SPANS(table)                                                                                                   \
    KEPT_FORMULAS(DECLARE_SPAN, table)                                                                                 \
    void (*const table##_spans[CPU_FORMULA_COUNT])(void) = {KEPT_FORMULAS(SPAN, table)};
SPAN_TABLES(SPANS)

/* The tables of an instruction set that is left out. Code that chooses among tables passes over one that starts with
   NULL, and so reads no more of it. */
#define ABSENT(table) const void *const table = NULL;
ABSENT_TABLES(ABSENT)
