/* Tensors of more than 2^31 elements. Most hold zeros, with a few marks on both sides of that boundary. */
#ifndef TESTS_HOSTS_LARGE_H
#define TESTS_HOSTS_LARGE_H

#include "support/test.h"

#include <stdlib.h>
#include <string.h>

#define BOUNDARY (INT64_C(1) << 31)
#define ROWS INT64_C(32769)
#define COLUMNS INT64_C(65537)
#define COUNT (ROWS * COLUMNS)
/* Room for two such tensors, so that no op may make a temporary of their size. */
#define LIMIT (2 * COUNT + (256 << 20))
#define MARKED VECTOR_OF(TN_INT64, 5, BOUNDARY - 1, BOUNDARY, BOUNDARY + 7, COUNT - 1)
#define MARKS VECTOR_OF(TN_UINT8, 1, 2, 3, 9, 4)

enum { MARK_COUNT = 5, MARK_SUM = 19, SKIPPED = 77 };

/* Free memory and caches. */
static inline int64_t available_bytes(void) {
    static const char key[] = "MemAvailable:";
    char line[100];
    int64_t kilobytes = 0;
    FILE *file = fopen("/proc/meminfo", "re");
    while (file && fgets(line, sizeof line, file))
        if (strncmp(line, key, strlen(key)) == 0)
            kilobytes = strtoll(line + strlen(key), NULL, 10);
    EXPECT(file && fclose(file) == 0 && kilobytes > 0);
    return kilobytes << 10;
}

static inline void reserve_room(void) {
    int64_t missing = LIMIT - tn_memory_reserved(tn_cpu()) - available_bytes();
    if (missing > 0) {
        printf("skipped: these tests need %lld MB more memory\n", (long long)(missing >> 20));
        exit(SKIPPED);
    }
    tn_memory_set_limit(tn_cpu(), LIMIT);
}

static inline tn_tensor *marked_vector(void) {
    reserve_room();
    tn_tensor *vector = tn_zeros(TN_DIMS(COUNT), TN_UINT8, tn_cpu());
    EXPECT_OK(tn_index_copy_(vector, 0, MARKED, MARKS));
    return vector;
}

static inline tn_tensor *at_marks(tn_tensor *tensor) {
    tn_tensor *flat = tn_view(tensor, TN_DIMS(-1));
    tn_tensor *values = tn_index_select(flat, 0, MARKED);
    tn_free(flat);
    return values;
}

/* Read straight from memory, so that two ops with the same fault cannot agree. */
static inline int byte_at(tn_tensor *tensor, int64_t position) {
    EXPECT_OK(0);
    return ((const uint8_t *)tn_data_ptr(tensor))[position];
}

#endif
