/* The table of one instruction set, and the loops that move bits without computing. */
#include "cpu/loops/vector.h"
#include "math/philox.h"

/* Up to this many bytes, a call of memcpy would cost more than the copy. */
#define SHORT_ROW 1024

/* Rows of at least `piece` bytes, which is a constant. The last piece overlaps the one before it. */
static ALWAYS_INLINE void move_pieces(cpu_patch to, cpu_patch from, int64_t bytes, int64_t piece) {
    int64_t ahead = piece == CACHE_LINE ? 12 : 48; /* rows */
    for (int64_t r = 0; r < to.rows; r++, to.data += to.row_stride, from.data += from.row_stride) {
        for (int64_t at = 0; at == 0 || (piece == CACHE_LINE && at + piece < bytes); at += piece) {
            prefetch_ahead(from.data + at, 1, ahead * from.row_stride);
            prefetch_ahead(to.data + at, 1, ahead * to.row_stride);
            memcpy(to.data + at, from.data + at, (size_t)piece);
        }
        memcpy(to.data + bytes - piece, from.data + bytes - piece, (size_t)piece);
    }
}

static void move_short_rows(cpu_patch to, cpu_patch from, int64_t bytes) {
    if (bytes >= CACHE_LINE)
        move_pieces(to, from, bytes, CACHE_LINE);
    else if (bytes >= 32)
        move_pieces(to, from, bytes, 32);
    else if (bytes >= 16)
        move_pieces(to, from, bytes, 16);
    else if (bytes >= 8)
        move_pieces(to, from, bytes, 8);
    else
        move_pieces(to, from, bytes, 4);
}

static ALWAYS_INLINE void move_row(char *restrict to, int64_t to_stride, const char *restrict from, int64_t from_stride,
                                   int64_t count, int64_t size) {
    if (to_stride == size && from_stride == size && count * size >= 32) {
        memcpy(to, from, (size_t)(count * size));
    } else if (to_stride == size && from_stride == 0) {
        for (int64_t i = 0; i < count; i++)
            memcpy(to + i * size, from, (size_t)size);
    } else {
        for (int64_t i = 0; i < count; i++)
            memcpy(to + i * to_stride, from + i * from_stride, (size_t)size);
    }
}

static ALWAYS_INLINE void move_as(cpu_patch to, cpu_patch from, int64_t size) {
    if (to.row_stride == to.columns * to.column_stride && from.row_stride == to.columns * from.column_stride) {
        to.columns *= to.rows;
        to.rows = 1;
    }
    if (to.column_stride == size && from.column_stride == size && to.columns * size >= 4 &&
        to.columns * size <= SHORT_ROW) {
        move_short_rows(to, from, to.columns * size);
        return;
    }
    if (to.rows > to.columns ? to.columns < 8 : to.rows >= 8 && to.row_stride < to.column_stride) {
        /* The inner loop runs along the side that is written in order, unless that is very short. */
        to = patch_transposed(to);
        from = patch_transposed(from);
    }
    for (int64_t r = 0; r < to.rows; r++)
        move_row(to.data + r * to.row_stride, to.column_stride, from.data + r * from.row_stride, from.column_stride,
                 to.columns, size);
}

static void move_words(const cpu_patch *to, const cpu_patch *from) {
    bool has_blocks = smaller(to->rows, to->columns) >= 2;
    if (has_blocks && to->column_stride == 4 && from->row_stride == 4)
        transpose_words(to->data, to->row_stride, from->data, from->column_stride, from->columns, from->rows);
    else if (has_blocks && to->row_stride == 4 && from->column_stride == 4)
        transpose_words(to->data, to->column_stride, from->data, from->row_stride, from->rows, from->columns);
    else
        move_as(*to, *from, 4);
}

static void move(const cpu_patch *to, const cpu_patch *from) {
    switch (element_size(to->dtype)) {
    case 1:
        move_as(*to, *from, 1);
        break;
    case 2:
        move_as(*to, *from, 2);
        break;
    case 4:
        move_words(to, from);
        break;
    case 8:
        move_as(*to, *from, 8);
        break;
    default:
        move_as(*to, *from, 16);
    }
}

/* Only whole cache lines are streamed: memory would have to merge a part of one. */
static void stream(char *to, const char *from, int64_t bytes) {
    int64_t done = smaller(bytes, (int64_t)(-(uintptr_t)to % CACHE_LINE));
    if (done > 0)
        memcpy(to, from, (size_t)done);
    for (; done + CACHE_LINE <= bytes; done += CACHE_LINE) {
        UNROLLED for (int64_t i = 0; i < CACHE_LINE; i += VECTOR_BYTES) stream_vector(to + done + i, from + done + i);
    }
    if (done < bytes)
        memcpy(to + done, from + done, (size_t)(bytes - done));
}

static void fence(void) {
    stream_fence();
}

static void philox_run(uint32_t *words, uint64_t seed, uint64_t first, int64_t counters) {
    VECTOR_LOOP for (int64_t i = 0; i < (counters & -16); i++) {
        philox_words drawn = philox(seed, first + (uint64_t)i);
        UNROLLED for (int64_t j = 0; j < 4; j++) words[4 * i + j] = drawn.at[j];
    }
}

const cpu_isa ISA(cpu_isa) = {
    .name = ISA_NAME,
    .integers = &ISA(cpu_integer_loops),
    .floats = &ISA(cpu_float_loops),
    .doubles = &ISA(cpu_double_loops),
    .complexes = &cpu_complex_loops,
    .product = &ISA(cpu_product_loops),
    .transform_squares = ISA(cpu_transform_squares),
    .move = move,
    .stream = stream,
    .fence = fence,
    .philox = philox_run,
};
