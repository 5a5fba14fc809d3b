/* 3 x 3 convolutions by squares of 2 x 2 pixels, with 16 products for 36. Transformed weights would be 3.6 times as
   large as packed ones, and suit only some engines, so each thread transforms a strip of columns just before it uses
   that. */
#include "cpu/quantized/product.h"

/* Four times the sum of 9 taps of so many channels still fits an int32. */
#define MOST_CHANNELS 1820
/* With fewer channels or columns, the transforms cost what the products save. */
#define LEAST_CHANNELS 16
/* Transforming the weights costs as much as using them for this many squares. */
#define WEIGHT_COST 3
/* Of the transformed input. */
#define CHUNK_BYTES (2 << 20)
/* The most 16-bit numbers in a vector. */
#define ALIGNMENT 32

typedef struct chunk {
    const cpu_square_loops *loops;
    cpu_byte_squares job;
    const cpu_byte_square *squares;
    int64_t count;
    int16_t *inputs;
    /* For each part: a cache line with the number of the strip that it holds, and then that strip. */
    char *strips;
    int64_t strip_bytes;
} chunk;

static int64_t square_count(const byte_product *p) {
    return p->batch * divide_up(p->axes[HEIGHT].places, 2) * divide_up(p->axes[WIDTH].places, 2);
}

bool prepare_squares(byte_product *p) {
    bool suits = p->engine->squares && p->groups == 1 && !p->depthwise && p->axes[DEPTH].staged == 1 &&
                 p->channels % STEP_TERMS == 0 && p->channels <= MOST_CHANNELS &&
                 smaller(p->channels, p->columns) >= LEAST_CHANNELS;
    for (int i = HEIGHT; i <= WIDTH; i++)
        suits = suits && p->axes[i].taps == 3 && p->axes[i].stride == 1 && p->axes[i].dilation == 1;
    /* It has to save a fifth. */
    if (!suits || (double)(square_count(p) + WEIGHT_COST) * SQUARE_POINTS > 0.8 * 9 * (double)p->rows)
        return false;
    for (int i = HEIGHT; i <= WIDTH; i++)
        p->axes[i].staged = round_up(p->axes[i].staged, 2);
    return true;
}

static void list_squares(const byte_product *p, cpu_byte_square *next) {
    const byte_axis *h = &p->axes[HEIGHT], *w = &p->axes[WIDTH];
    for (int64_t image = 0; image < p->batch; image++)
        for (int64_t y = 0; y < h->places; y += 2)
            for (int64_t x = 0; x < w->places; x += 2)
                *next++ = (cpu_byte_square){.source = (image * h->staged + y) * p->line_bytes + x * p->tile.pixel_size,
                                            .pixel = (image * h->places + y) * w->places + x,
                                            .height = (int32_t)smaller(2, h->places - y),
                                            .width = (int32_t)smaller(2, w->places - x)};
}

static void transform_inputs(int64_t begin, int64_t end, void *data) {
    const chunk *c = data;
    for (int64_t i = begin; i < end; i++)
        c->loops->transform_square(&c->job, c->inputs + i * c->job.square_stride,
                                   c->job.tile.input + c->squares[i].source);
}

/* Tiles are numbered by strip, and then by their squares. */
static void multiply_tiles(int64_t part, int64_t begin, int64_t end, void *data) {
    const chunk *c = data;
    int64_t tiles = divide_up(c->count, TILE_ROWS), *held = (int64_t *)(c->strips + part * c->strip_bytes);
    void *weights = (char *)held + CACHE_LINE;
    for (int64_t i = begin; i < end; i++) {
        int64_t strip = i / tiles, first = i % tiles * TILE_ROWS, column = strip * c->loops->columns;
        if (*held != strip)
            c->loops->transform_weights(&c->job, weights, column);
        *held = strip;
        c->loops->multiply(&c->job, c->inputs + first * c->job.square_stride, c->squares + first,
                           smaller(TILE_ROWS, c->count - first), weights, column);
    }
}

bool multiply_squares(const tn_kernel_call *call, const byte_product *p) {
    chunk c = {.loops = p->engine->squares,
               .job = {.tile = p->tile,
                       .channels = p->channels,
                       .line_bytes = p->line_bytes,
                       .width = p->axes[WIDTH].places,
                       .point_stride = round_up(p->channels, ALIGNMENT)}};
    c.job.tile.columns = p->columns;
    /* The extra line keeps a tile's squares out of each other's cache sets. */
    c.job.square_stride = SQUARE_POINTS * c.job.point_stride + ALIGNMENT;
    c.strip_bytes = CACHE_LINE + SQUARE_POINTS * (p->channels + 2) * c.loops->columns * (int64_t)sizeof(int16_t);
    int64_t total = square_count(p), square_bytes = c.job.square_stride * (int64_t)sizeof(int16_t);
    int64_t most = round_up(even_piece(total, CHUNK_BYTES / square_bytes), TILE_ROWS);
    int64_t strips = divide_up(p->columns, c.loops->columns);
    int64_t parts = cpu_part_count(strips * divide_up(most, TILE_ROWS), grain_for(square_bytes));
    cpu_byte_square *squares = tn_kernel_scratch(call, (size_t)total * sizeof *squares);
    c.inputs = tn_kernel_scratch(call, (size_t)(most * square_bytes));
    c.strips = tn_kernel_scratch(call, (size_t)(parts * c.strip_bytes));
    if (!squares || !c.inputs || !c.strips)
        return false;
    list_squares(p, squares);
    for (int64_t part = 0; part < parts; part++)
        *(int64_t *)(c.strips + part * c.strip_bytes) = -1;
    for (int64_t first = 0; first < total; first += most) {
        c.squares = squares + first;
        c.count = smaller(most, total - first);
        tn_parallel_for(c.count, grain_for(c.job.square_stride / 4), transform_inputs, &c);
        int64_t tiles = strips * divide_up(c.count, TILE_ROWS);
        cpu_run_balanced(parts, tiles, tiles, multiply_tiles, &c);
    }
    return true;
}
