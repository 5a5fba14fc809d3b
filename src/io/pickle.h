/* An unpickler that executes nothing. Where Python's would import a name or call it, this one only notes the name or
   the call, so a pickle becomes a graph of inert values, which may have cycles. It reads protocols 2 to 5. */
#ifndef IO_PICKLE_H
#define IO_PICKLE_H

#include <tensor/base.h>

/* Each push counts, which bounds the stack and every container too. */
enum { MOST_VALUES = 1 << 22 };

enum pickled_kind {
    PICKLED_NONE,
    PICKLED_BOOL,       /* integer */
    PICKLED_INT,        /* integer */
    PICKLED_FLOAT,      /* real */
    PICKLED_BIG_INT,    /* bytes, in little-endian two's complement, of a number that int64 cannot hold */
    PICKLED_TEXT,       /* bytes, in UTF-8 unless the file is damaged */
    PICKLED_BYTES,      /* bytes */
    PICKLED_TUPLE,      /* items */
    PICKLED_LIST,       /* items; a set is one too */
    PICKLED_DICT,       /* items: keys and values in turn */
    PICKLED_GLOBAL,     /* items: the text of a module's name, and of a name in it */
    PICKLED_PERSISTENT, /* items: the id of something outside the pickle */
    PICKLED_CALL        /* callee, arguments, any state, and the items that were put into the result */
};

struct pickled {
    enum pickled_kind kind;
    union {
        int64_t integer;
        double real;
        struct {
            const char *bytes; /* inside the pickle, with no zero after them */
            int64_t length;
        };
    };
    struct pickled **items;
    int64_t count, capacity;
    const struct pickled *callee, *arguments, *state;
    struct pickled *older; /* links all the values of a pickle */
};

struct pickle {
    const struct pickled *root;
    struct pickled *newest;
};

/* `bytes` must have a zero after them, and the values point into them. Free the pickle even if this fails. */
bool pickle_parse(struct pickle *pickle, const char *bytes, int64_t size);
void pickle_free(struct pickle *pickle);

/* ---- Looking at values. These all take NULL, and record no error. ---- */

static inline bool pickled_is(const struct pickled *value, enum pickled_kind kind) {
    return value && value->kind == kind;
}

/* NULL past the end. */
static inline const struct pickled *pickled_item(const struct pickled *value, int64_t index) {
    return value && index < value->count ? value->items[index] : NULL;
}

/* Text, or a global as "module.name", cut to fit. Anything else gives "". */
tn_text pickled_text(const struct pickled *value);
bool pickled_text_is(const struct pickled *value, const char *text);
/* The value of a key in a dict, by a linear search. */
const struct pickled *pickled_find(const struct pickled *dict, const char *key);

#endif
