/* The bytes of a message. Reading is a pure function of them: it allocates nothing, and records no error.

   A message is one or more frames. The first has a header, a text, and the values one after another; each of the others
   has the elements of one large tensor. Numbers are little-endian, and a text is a u32 length, the bytes and a zero.

       value:   u8 tn_rpc_kind, u8 whether a name follows, [text], and then by kind
       tensor:  u8 dtype, u8 flags, u8 ndim, i64 for each size, [elements]
       list:    u32 count; that many tensors or NULLs follow, which alone can have names
       string:  text
       rref:    u32 owner, u64 id, u64 generation */
#ifndef RPC_WIRE_H
#define RPC_WIRE_H

#include <tensor/rpc/values.h>

/* "TNR" and the protocol's version. */
#define WIRE_MAGIC UINT32_C(0x01524e54)

enum wire_kind {
    WIRE_HELLO = 1,   /* a sign of life */
    WIRE_REQUEST = 2, /* the text is the function's name */
    WIRE_ANSWER = 3,  /* the text is the error's message */
    WIRE_RELEASE = 4, /* a reference has gone */
    WIRE_REPORT = 5   /* a worker that is shutting down has nothing to do; the id is the round */
};

enum {
    WIRE_KEEP = 1,    /* a request: the first value is a reference, which is to hold the results */
    WIRE_PROFILE = 2, /* a request: record its events. An answer: the first value is the list of them. */
    WIRE_STIRRED = 4  /* a report: there was work since the last */
};

struct wire_header {
    uint32_t magic;
    uint8_t kind, flags;
    uint16_t sender;
    uint32_t code;  /* an answer's tn_status */
    uint32_t count; /* of values, without the items of lists */
    uint64_t id;    /* of the call, or of the reference's value */
    union {
        struct {
            int64_t tag, note; /* see extension.h */
        };
        struct {
            uint64_t generation, copies; /* see rref.c */
        };
    };
};

enum {
    WIRE_NUMBER = 1,
    WIRE_REQUIRES_GRAD = 2,
    WIRE_FROM_GPU = 4,
    WIRE_CHANNELS_LAST = 8, /* the sizes and the elements are those of the tensor with dimension 1 moved last */
    WIRE_OWN_FRAME = 16
};

struct wire_tensor {
    tn_dtype dtype;
    unsigned flags;
    tn_dims shape;
    const void *data;
    size_t bytes;
    int64_t frame; /* 0 if the elements are among the values */
};

struct wire_rref {
    uint32_t owner;
    uint64_t id, generation;
};

/* What it points to is in the message. */
struct wire_value {
    tn_rpc_kind kind;
    const char *name; /* or NULL */
    union {
        struct wire_tensor tensor;
        uint32_t item_count;
        const char *string;
        struct wire_rref rref;
    };
};

struct wire_frame {
    const uint8_t *data;
    size_t bytes;
};

struct wire_reader {
    struct wire_header header;
    const char *text;
    const struct wire_frame *frames;
    int64_t frame_count, frames_read;
    size_t offset; /* in the first frame */
};

/* Checks a whole message. Gives what is wrong with it; or NULL, with the reader at its first value. */
const char *wire_open(struct wire_reader *reader, const struct wire_frame *frames, int64_t count, int world_size);
/* The next value, or item of a list, of a message that passed. */
void wire_next(struct wire_reader *reader, struct wire_value *value);

/* ---- Writing. Running out of memory is an error, after which these do nothing. ---- */

struct wire_writer {
    uint8_t *data;
    int64_t bytes, capacity;
};

void wire_put_start(struct wire_writer *writer, const struct wire_header *header, const char *text);
/* A tensor's elements are left out if it has WIRE_OWN_FRAME. */
void wire_put_value(struct wire_writer *writer, const struct wire_value *value);

/* A whole message of a kind that has no text and no values. */
struct wire_signal {
    uint8_t bytes[sizeof(struct wire_header) + sizeof(uint32_t) + 1];
};

struct wire_signal wire_signal_of(const struct wire_header *header);

#endif
