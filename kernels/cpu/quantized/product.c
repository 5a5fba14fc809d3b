/* _packed_quantized_product: convolutions, and linear layers as convolutions with one tap.

   The input is first staged: each group apart, channels last, as unsigned values, and padded with the zero point. The
   columns of a dilated layer are sorted by their remainder. So the taps of one row of a window always lie together, as
   one run, and a tile needs no test for edges and no matrix of patches. Input that is so already is read in place. */
#include "cpu/quantized/product.h"

enum { INPUT_SCALE = 1, INPUT_ZERO_POINT, WEIGHT, WEIGHT_SCALE, BIAS, STRIDE = 12, PADDING, DILATION, WEIGHT_SHAPE };

/* So many bytes of staged input stay in the L2 cache while all the columns pass over them. */
#define CHUNK_BYTES (256 << 10)
/* The last step of a run, and the last vector along the channels, read on past the end. That reaches no result. */
#define SLACK 64

/* ---- Geometry ---- */

static void describe_axes(const tn_kernel_call *call, byte_product *p) {
    const tn_array *input = call->args[CODED_INPUT].array;
    const tn_dims *weight = call->args[WEIGHT_SHAPE].dims, *padding = call->args[PADDING].dims;
    int64_t count = weight->count - 2;
    for (int64_t i = 0; i < count; i++) {
        byte_axis *a = &p->axes[AXES - count + i];
        *a = (byte_axis){.size = input->shape[2 + i],
                         .input_stride = input->strides[2 + i],
                         .places = call->results[0].shape[2 + i],
                         .taps = weight->at[2 + i],
                         .stride = call->args[STRIDE].dims->at[i],
                         .before = padding->at[i],
                         .dilation = weight->at[2 + i] > 1 ? call->args[DILATION].dims->at[i] : 1};
        a->staged = a->size + a->before + padding->at[count + i];
    }
    p->axes[WIDTH].staged = round_up(p->axes[WIDTH].staged, p->axes[WIDTH].dilation);
}

static void describe(const tn_kernel_call *call, byte_product *p) {
    const tn_array *input = call->args[CODED_INPUT].array, *packed = call->args[WEIGHT].array;
    const tn_dims *weight = call->args[WEIGHT_SHAPE].dims;
    bool is_linear = weight->count == 2;
    int64_t channels = is_linear ? weight->at[1] : input->shape[1];
    p->groups = packed->shape[0];
    p->channels = channels / p->groups;
    p->columns = weight->at[0] / p->groups;
    p->depthwise = p->channels != weight->at[1];
    p->rows = call->results[0].numel / weight->at[0];
    p->batch = is_linear ? p->rows : input->shape[0];
    p->image_stride = is_linear ? channels : input->strides[0];
    for (int i = 0; i < AXES; i++)
        p->axes[i] = (byte_axis){.size = 1, .places = 1, .taps = 1, .stride = 1, .dilation = 1, .staged = 1};
    describe_axes(call, p);
    p->input = (cpu_byte_patch){.data = input->data,
                                .channels = p->channels,
                                .channel_stride = is_linear ? 1 : input->strides[1],
                                .flip = input->dtype == TN_INT8 ? 0x80 : 0};
    p->panel_words = packed->shape[2] * PANEL_COLUMNS;
    p->group_words = packed->shape[1] * p->panel_words;
    p->tile.panels = packed->data;
    p->tile.run_count = p->axes[DEPTH].taps * p->axes[HEIGHT].taps;
    p->tile.steps = (packed->shape[2] - 1) / p->tile.run_count;
    p->tile.pixel_size = p->channels * p->engine->staged_size;
    p->tile.row_stride = weight->at[0];
    p->tile.ending = &p->ending;
}

/* Where each pixel's window starts in the staged input, and each run from there. */
static bool find_offsets(const tn_kernel_call *call, byte_product *p) {
    int64_t *pixels = tn_kernel_scratch(call, (size_t)(p->rows + p->tile.run_count) * sizeof *pixels);
    if (!pixels)
        return false;
    const byte_axis *d = &p->axes[DEPTH], *h = &p->axes[HEIGHT], *w = &p->axes[WIDTH];
    int64_t *runs = pixels + p->rows, *next = pixels;
    for (int64_t i = 0; i < p->tile.run_count; i++)
        runs[i] = (i / h->taps * d->dilation * h->staged + i % h->taps * h->dilation) * p->line_bytes;
    for (int64_t x = 0; x < w->places; x++) {
        int64_t column = x * w->stride;
        pixels[x] = (column % w->dilation * (w->staged / w->dilation) + column / w->dilation) * p->tile.pixel_size;
    }
    for (int64_t image = 0; image < p->batch; image++) {
        for (int64_t z = 0; z < d->places; z++) {
            for (int64_t y = 0; y < h->places; y++) {
                int64_t line = (image * d->staged + z * d->stride) * h->staged + y * h->stride;
                for (int64_t x = 0; x < w->places; x++)
                    *next++ = line * p->line_bytes + pixels[x];
            }
        }
    }
    p->tile.pixels = pixels;
    p->tile.runs = runs;
    return true;
}

/* ---- Staging ---- */

static void stage_line(const byte_product *p, char *to, const uint8_t *from) {
    const byte_axis *w = &p->axes[WIDTH];
    cpu_byte_patch patch = p->input;
    patch.pixel_stride = w->dilation * w->input_stride;
    for (int64_t x = 0; x < smaller(w->dilation, w->size); x++) {
        int64_t column = x + w->before;
        patch.data = from + x * w->input_stride;
        patch.pixels = divide_up(w->size - x, w->dilation);
        column = column % w->dilation * (w->staged / w->dilation) + column / w->dilation;
        p->engine->stage(to + column * p->tile.pixel_size, &patch);
    }
}

static void stage_lines(int64_t begin, int64_t end, void *data) {
    const byte_product *p = data;
    const byte_axis *d = &p->axes[DEPTH], *h = &p->axes[HEIGHT], *w = &p->axes[WIDTH];
    for (int64_t line = begin; line < end; line++) {
        int64_t plane = line / h->staged, image = plane / d->staged;
        int64_t y = line % h->staged - h->before, z = plane % d->staged - d->before;
        bool inside = y >= 0 && y < h->size && z >= 0 && z < d->size;
        char *to = p->staged + line * p->line_bytes;
        if (!inside || w->staged > w->size)
            p->engine->fill(to, p->tile.zero_point, w->staged * p->channels);
        if (inside)
            stage_line(p, to,
                       p->input.data + image % p->batch * p->image_stride + z * d->input_stride + y * h->input_stride +
                           image / p->batch * p->channels * p->input.channel_stride);
    }
}

static bool is_staged_already(const byte_product *p) {
    bool fits = p->engine->staged_size == 1 && !p->input.flip && p->groups == 1 && !p->depthwise &&
                p->input.channel_stride == 1 && p->axes[WIDTH].dilation == 1 &&
                p->channels * p->axes[WIDTH].taps % STEP_TERMS == 0;
    int64_t stride = p->channels;
    for (int i = WIDTH; i >= 0 && fits; stride *= p->axes[i--].size)
        fits = p->axes[i].staged == p->axes[i].size && (p->axes[i].size == 1 || p->axes[i].input_stride == stride);
    return fits && (p->batch == 1 || p->image_stride == stride);
}

static bool stage_input(const tn_kernel_call *call, byte_product *p) {
    int64_t bytes;
    if (__builtin_mul_overflow(p->axes[WIDTH].staged, p->tile.pixel_size, &p->line_bytes) ||
        __builtin_mul_overflow(p->line_bytes, p->axes[HEIGHT].staged, &bytes) ||
        __builtin_mul_overflow(bytes, p->axes[DEPTH].staged, &bytes) ||
        __builtin_mul_overflow(bytes, p->batch, &p->group_bytes) ||
        __builtin_mul_overflow(p->group_bytes, p->groups, &bytes)) {
        tn_kernel_fail(call, TN_ERROR_MEMORY, "the input with its padding would take more than 2^63 bytes");
        return false;
    }
    if (is_staged_already(p)) {
        p->tile.input = (const char *)p->input.data;
        return true;
    }
    p->tile.input = p->staged = tn_kernel_scratch(call, (size_t)bytes + SLACK);
    if (p->staged)
        tn_parallel_for(bytes / p->line_bytes, grain_for(p->line_bytes / 4), stage_lines, p);
    return p->staged != NULL;
}

/* ---- Tiles ----

   They are numbered by chunk of pixels, group, block of columns, and place in the chunk. So a thread keeps one block of
   weights in its cache for many tiles, and threads split the weights if there is one chunk and the pixels otherwise. */

/* Tiles from `first` up to `end` of a chunk that starts at `chunk_row`. */
static void multiply_block(const byte_product *p, int64_t chunk_row, int64_t block, int64_t first, int64_t end) {
    int64_t group = block / p->blocks, column = block % p->blocks * TILE_COLUMNS;
    int64_t output = group * p->columns + column, panels = TILE_COLUMNS / PANEL_COLUMNS;
    cpu_byte_tile tile = p->tile;
    tile.input += group * p->group_bytes + (p->depthwise ? column * p->engine->staged_size : 0);
    tile.panels += group * p->group_words + column / PANEL_COLUMNS * p->panel_words;
    tile.columns = smaller(TILE_COLUMNS, p->columns - column);
    tile.affine = affine_from(tile.affine, output);
    for (int64_t i = first; i < end; i++) {
        int64_t row = chunk_row + i * TILE_ROWS;
        tile.rows = smaller(TILE_ROWS, p->rows - row);
        tile.pixels = p->tile.pixels + row;
        tile.first = row * tile.row_stride + output;
        /* The last tiles of a block each fetch a panel of the next. */
        int64_t panel = end - i <= panels ? panels + end - i - 1 : 0;
        tile.upcoming = (const char *)((uintptr_t)tile.panels + (uintptr_t)(panel * p->panel_words) * sizeof(int32_t));
        (p->depthwise ? p->engine->multiply_depthwise : p->engine->multiply)(&tile);
    }
}

static void multiply_tiles(int64_t part, int64_t begin, int64_t end, void *data) {
    (void)part;
    const byte_product *p = data;
    int64_t per_chunk = p->chunk_tiles * p->groups * p->blocks;
    while (begin < end) {
        int64_t chunk_row = begin / per_chunk * p->chunk_tiles * TILE_ROWS, within = begin % per_chunk;
        int64_t tiles = smaller(p->chunk_tiles, divide_up(p->rows - chunk_row, TILE_ROWS));
        int64_t first = within % tiles, count = smaller(tiles - first, end - begin);
        multiply_block(p, chunk_row, within / tiles, first, first + count);
        begin += count;
    }
}

static bool multiply_directly(const tn_kernel_call *call, byte_product *p) {
    if (!find_offsets(call, p))
        return false;
    int64_t tiles = divide_up(p->rows, TILE_ROWS);
    p->chunk_tiles = even_piece(tiles, larger(CHUNK_BYTES / divide_up(p->group_bytes, tiles), 8));
    p->blocks = divide_up(p->columns, TILE_COLUMNS);
    int64_t count = tiles * p->groups * p->blocks;
    cpu_run_balanced(cpu_part_count(count, grain_for(2 * p->panel_words)), count, count, multiply_tiles, p);
    return true;
}

static tn_kernel_result product(const tn_kernel_call *call) {
    byte_product p = {.engine = current_engine()};
    describe(call, &p);
    if (!read_zero_point(call, INPUT_ZERO_POINT, call->args[CODED_INPUT].array->dtype, &p.tile.zero_point) ||
        !read_ending(call, &p.ending))
        return TN_KERNEL_FAILED;
    p.tile.zero_point += p.input.flip;
    p.tile.affine = affine_of((float)tn_array_float(call->args[INPUT_SCALE].array), call->args[WEIGHT_SCALE].array,
                              call->args[BIAS].array);
    bool by_squares = prepare_squares(&p);
    bool done = stage_input(call, &p) && (by_squares ? multiply_squares(call, &p) : multiply_directly(call, &p));
    return done ? TN_KERNEL_DONE : TN_KERNEL_FAILED;
}

const cpu_kernel cpu_quantized_product_kernels[] = {{"_packed_quantized_product", product, NULL}, {0}};
