/* The ops of a selective build. Only that compiles this file; see cmake/Selective.cmake. */
#include "dispatch/registry.h"

#include <selection.h>
#include <stddef.h>

_Static_assert(offsetof(tn_op, schema) == 8 && offsetof(tn_op, aliases) == 16 && offsetof(tn_op, derivative) == 48,
               "cmake/selective/choose.cmake reads descriptors");

/* Names take the place of a descriptor, so its typed functions still link, and the registry can say what is missing.
   The linker marks the ends of their section. */
#define STAND_IN(descriptor, names)                                                                                    \
    __attribute__((section("left_out_ops"), aligned(8))) const char(descriptor)[] = {names};
LEFT_OUT_OPS(STAND_IN)
STAND_IN(left_out_ops_are_never_empty, "")
extern const char first_left_out[] __asm__("__start_left_out_ops"), end_of_left_out[] __asm__("__stop_left_out_ops");

#define DECLARE(descriptor) extern const tn_op descriptor;
KEPT_OPS(DECLARE)

void ops_open(void);

void ops_open(void) {
#define ADDRESS(descriptor) &(descriptor),
    static const tn_op *const ops[] = {KEPT_OPS(ADDRESS)};
    for (size_t i = 0; i < sizeof ops / sizeof *ops; i++)
        tn_register_op(ops[i]);
    registry_set_left_out(first_left_out, end_of_left_out);
}
