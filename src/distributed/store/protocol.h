/* The wire format of PyTorch's TCPStore.

   A request is an opcode of one byte and then its fields, with no overall length. Integers are in the host's byte
   order. A key or a value is a string: a length of 64 bits, and the bytes. There is no reply that means failure, so a
   server refuses a request by hanging up. requests.c has each request's fields. */
#ifndef DISTRIBUTED_STORE_PROTOCOL_H
#define DISTRIBUTED_STORE_PROTOCOL_H

#include "distributed/store/bytes.h"

#include <tensor/distributed/store.h>

enum opcode {
    OP_VALIDATE = 0,
    OP_SET = 1,
    OP_COMPARE_SET = 2,
    OP_GET = 3,
    OP_ADD = 4,
    OP_CHECK = 5,
    OP_WAIT = 6,
    OP_COUNT_KEYS = 7,
    OP_DELETE_KEY = 8,
    OP_APPEND = 9,
    OP_MULTI_GET = 10,
    OP_MULTI_SET = 11,
    OP_CANCEL_WAIT = 12,
    OP_PING = 13,
    /* 14 to 16 work on queues, which we neither use nor serve. */
    OP_LIST_KEYS = 17,
    OP_BARRIER = 18,
    OPCODE_COUNT
};

enum { VALIDATION_MAGIC = 0x3C85F7CE };
enum { CHECK_READY = 0, CHECK_NOT_READY = 1 };
enum { WAIT_ENDED = 0, WAIT_CANCELLED = 1 };

/* A key travels with a slash in front. The message limit holds for requests and replies alike. */
enum { MAX_WIRE_KEY_BYTES = TN_STORE_MAX_KEY_BYTES + 1, MAX_MESSAGE_BYTES = 32 << 20 };

static inline void put_byte(struct buffer *message, uint8_t value) {
    buffer_append(message, &value, sizeof value);
}

static inline void put_word(struct buffer *message, uint32_t value) {
    buffer_append(message, &value, sizeof value);
}

static inline void put_integer(struct buffer *message, int64_t value) {
    buffer_append(message, &value, sizeof value);
}

static inline void put_string(struct buffer *message, struct span string) {
    put_integer(message, (int64_t)string.size);
    buffer_append(message, string.data, string.size);
}

#endif
