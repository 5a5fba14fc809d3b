/* What lets a public struct grow without breaking the programs that were built before, or after. */
#include "headers/structs.h"
#include "support/test.h"

#include <string.h>

enum { ROOM = 1024, UNTOUCHED = 0xa5, LATER_MEMBERS = 16 };

union buffer {
    size_t size;
    unsigned char bytes[ROOM];
};

static union buffer initialised(const struct sized_struct *type, size_t size) {
    union buffer buffer;
    memset(&buffer, UNTOUCHED, sizeof buffer);
    type->init(&buffer, size);
    return buffer;
}

static bool holds_only(const union buffer *buffer, size_t begin, size_t end, unsigned char value) {
    while (begin < end && buffer->bytes[begin] == value)
        begin++;
    return begin >= end;
}

TEST(the_table_has_each_kind_of_struct) {
    const char *wanted[] = {"tn_adamw_options", "tn_op", "tn_backend", "tn_memory_stats"};
    for (int i = 0; i < COUNT_OF(wanted); i++) {
        const struct sized_struct *type = sized_structs;
        while (type->name && strcmp(type->name, wanted[i]) != 0)
            type++;
        ck_assert_msg(type->name, "%s is not in the table", wanted[i]);
    }
}

/* A member that was added in the padding would not change the size, so the library could not tell that it is there. */
TEST(size_comes_first_and_no_padding_comes_last) {
    for (const struct sized_struct *type = sized_structs; type->name; type++) {
        ck_assert_msg(type->size_offset == 0, "%s does not start with its size", type->name);
        ck_assert_msg(type->end == type->size, "%s ends in %zu bytes of padding", type->name, type->size - type->end);
    }
}

TEST(init_fills_as_many_bytes_as_an_older_or_newer_program_has) {
    for (const struct sized_struct *type = sized_structs; type->name; type++) {
        if (!type->init)
            continue;
        EXPECT(type->size + LATER_MEMBERS < ROOM && type->default_size() == type->size);
        union buffer whole = initialised(type, type->size);
        for (size_t size = sizeof size; size <= type->size + LATER_MEMBERS; size += sizeof size) {
            union buffer given = initialised(type, size);
            size_t known = size < type->size ? size : type->size;
            bool has_defaults = memcmp(given.bytes + sizeof size, whole.bytes + sizeof size, known - sizeof size) == 0;
            ck_assert_msg(given.size == size && has_defaults && holds_only(&given, known, size, 0) &&
                              holds_only(&given, size, ROOM, UNTOUCHED),
                          "%s_init does not fill %zu bytes rightly", type->name, size);
        }
    }
}

TEST(init_refuses_a_size_that_no_struct_has) {
    for (const struct sized_struct *type = sized_structs; type->name; type++) {
        if (!type->init)
            continue;
        union buffer given;
        EXPECT_ERROR(given = initialised(type, sizeof(size_t) - 1), TN_ERROR_ARGUMENT, "its sizeof");
        EXPECT(holds_only(&given, 0, ROOM, UNTOUCHED));
        EXPECT_ERROR(initialised(type, SIZE_MAX), TN_ERROR_ARGUMENT, "its sizeof");
        EXPECT_ERROR(type->init(NULL, type->size), TN_ERROR_ARGUMENT, "its address");
    }
}
