/* A float32 recurrence over a whole sequence, and its gradient, on the register tile of loops/panel.c.

   The weight is packed once, in blocks of units. A piece of a step is one block for some rows: its product, and then
   its gates while that is still in the cache. If the weight is small, each thread takes its own sequences through all
   the steps. Otherwise each keeps to its own blocks, which then stay in its L2 cache, and they meet after each step. */
#include "cpu/recurrent.h"

#define PIECE_ROWS 48
/* Up to this many floats, every thread can keep the whole weight in its cache. */
#define SMALL_WEIGHT (64 << 10)
/* The multiplications that are worth waking a thread. */
#define THREAD_GRAIN (1 << 17)

enum { ROWS, BATCH_SIZES, HIDDEN, CELL_STATE, WEIGHT, PROJECTION, CELL, REVERSE, BIAS, GRAD_OUTPUT = BIAS };

typedef struct sequence sequence;

/* A step's rows among those of the whole sequence. */
typedef struct step_rows {
    int64_t start, count;
} step_rows;

struct sequence {
    const tn_kernel_call *call;
    recurrent_cell cell;
    int64_t batch, units, gates; /* `gates` counts the columns of all of them */
    bool is_backward;
    void (*run_piece)(const sequence *job, int64_t turn, step_piece piece);

    /* The steps in the order of the work. Those at -1 and `steps` exist too, and have no rows. */
    const step_rows *at;
    int64_t steps;

    /* For each block, `groups` panels of [depth, block_units]. */
    float *panels;
    int64_t blocks, block_units, groups, depth;
    int64_t a_rows[PIECE_ROWS], c_rows[PIECE_ROWS], a_depth[CPU_PANEL_DEPTH];

    float *products, *unkept; /* a step's hidden gates, and what it saves if that is not a result */
    int64_t turn, bands;      /* when threads share a step: which one, and how many bands of rows it has */
};

static float *arg_data(const sequence *job, int arg) {
    const tn_array *array = job->call->args[arg].array;
    return array ? array->data : NULL;
}

/* The same for a result's rows from `row` on. An empty result gives NULL. */
static float *result_rows(const sequence *job, int result, int64_t row) {
    const tn_array *array = &job->call->results[result];
    return array->numel > 0 ? (float *)array->data + row * array->shape[1] : NULL;
}

/* ---- Products ---- */

static float *panel_at(const sequence *job, int64_t block, int64_t group) {
    return job->panels + (block * job->groups + group) * job->depth * job->block_units;
}

/* Forward, each gate's rows of the weight make a transposed panel. Backward, the block's columns make one panel. */
static void pack_blocks(int64_t begin, int64_t end, void *data) {
    const sequence *job = data;
    int64_t unit_stride = job->is_backward ? 1 : job->units, depth_stride = job->is_backward ? job->units : 1;
    int64_t offsets[CPU_PANEL_DEPTH];
    fill_steps(offsets, smaller(job->depth, CPU_PANEL_DEPTH), depth_stride);
    for (int64_t panel = begin; panel < end; panel++) {
        int64_t block = panel / job->groups, group = panel % job->groups, first = block * job->block_units;
        int64_t columns = smaller(job->block_units, job->units - first);
        const float *weight = arg_data(job, WEIGHT) + (group * job->units + first) * unit_stride;
        for (int64_t k = 0; k < job->depth; k += CPU_PANEL_DEPTH)
            cpu_active->product->pack_panel(
                panel_at(job, block, group) + k * panel_width(columns), weight + k * depth_stride, offsets,
                smaller(CPU_PANEL_DEPTH, job->depth - k), columns, unit_stride, depth_stride == 1);
    }
}

/* Sets the piece of `c` to its rows of `a` times each group's panel, plus the bias or, if it `adds`, what it held. */
static void multiply(const sequence *job, step_piece piece, const float *a, float *c, const float *bias, bool adds) {
    cpu_panel_product product = {
        .a_rows = job->a_rows,
        .a_depth = job->a_depth,
        .c_rows = job->c_rows,
        .rows = piece.end_row - piece.first_row,
        .columns = piece.end_unit - piece.first_unit,
        .panel_stride = panel_width(piece.end_unit - piece.first_unit),
    };
    int64_t slab = even_piece(job->depth, cpu_active->product->panel_depth);
    for (int64_t group = 0; group < job->groups && product.rows > 0; group++) {
        int64_t column = group * job->units + piece.first_unit;
        product.c = c + piece.first_row * job->groups * job->units + column;
        product.bias = bias ? bias + column : NULL;
        for (int64_t k = 0; k < job->depth; k += slab) {
            product.a = a + piece.first_row * job->depth + k;
            product.panel = panel_at(job, piece.first_unit / job->block_units, group) + k * product.panel_stride;
            product.depth = smaller(slab, job->depth - k);
            product.accumulate = adds || k > 0;
            cpu_active->product->multiply_panel(&product);
        }
    }
}

/* ---- Pieces ---- */

static step_piece rows_within(step_piece piece, int64_t first, int64_t end) {
    piece.first_row = larger(piece.first_row, first);
    piece.end_row = smaller(piece.end_row, end);
    return piece;
}

static void copy_piece(const sequence *job, step_piece piece, float *to, const float *from) {
    for (int64_t row = piece.first_row; row < piece.end_row; row++) {
        int64_t first = row * job->units + piece.first_unit;
        memcpy(to + first, from + first, (size_t)(piece.end_unit - piece.first_unit) * sizeof(float));
    }
}

static void add_piece(const sequence *job, step_piece piece, float *restrict to, const float *restrict from) {
    for (int64_t row = piece.first_row; row < piece.end_row; row++)
        for (int64_t unit = piece.first_unit; unit < piece.end_unit; unit++)
            to[row * job->units + unit] += from[row * job->units + unit];
}

/* The cell state lives in its result throughout. */
static void advance(const sequence *job, int64_t start, step_piece piece, const float *before) {
    enum { OUTPUT, LAST_CELL_STATE = 2, SAVED, PREVIOUS };
    float *cell_state = result_rows(job, LAST_CELL_STATE, 0);
    recurrent_step step = {
        .input_gates = arg_data(job, ROWS) + start * job->gates,
        .hidden_gates = job->products,
        .state = job->cell == CELL_GRU ? before : cell_state,
        .hidden = result_rows(job, OUTPUT, start),
        .cell_state = cell_state,
        .saved = job->unkept ? job->unkept : result_rows(job, SAVED, start),
        .units = job->units,
    };
    multiply(job, piece, before, job->products, arg_data(job, BIAS), false);
    float_step_loops()->forward(job->cell, &step, piece);
    if (!job->unkept)
        copy_piece(job, piece, result_rows(job, PREVIOUS, start), before);
}

/* A sequence that was in the step before goes on from its output, and any other starts from the first state. */
static void forward_piece(const sequence *job, int64_t turn, step_piece piece) {
    step_rows last = job->at[turn - 1], now = job->at[turn];
    const float *outputs = result_rows(job, 0, last.start);
    advance(job, now.start, rows_within(piece, 0, smaller(last.count, now.count)), outputs);
    advance(job, now.start, rows_within(piece, last.count, now.count), arg_data(job, HIDDEN));
    copy_piece(job, rows_within(piece, now.count, last.count), result_rows(job, 1, 0), outputs);
}

/* The states' gradients live in their results throughout. The product of a step needs all of its gates' gradients, so
   it comes at the start of the next turn. */
static void backward_piece(const sequence *job, int64_t turn, step_piece piece) {
    enum { OF_GATES, OF_HIDDEN, OF_CELL_STATE, OF_HIDDEN_GATES };
    step_rows last = job->at[turn - 1], now = job->at[turn];
    bool is_gru = job->cell == CELL_GRU;
    float *hidden = result_rows(job, OF_HIDDEN, 0), *cell_state = result_rows(job, OF_CELL_STATE, 0);
    multiply(job, rows_within(piece, 0, last.count), result_rows(job, is_gru ? OF_HIDDEN_GATES : OF_GATES, last.start),
             hidden, NULL, is_gru);
    piece = rows_within(piece, 0, now.count);
    if (arg_data(job, GRAD_OUTPUT))
        add_piece(job, piece, hidden, arg_data(job, GRAD_OUTPUT) + now.start * job->units);
    recurrent_step_backward step = {
        .saved = arg_data(job, ROWS) + now.start * saved_count(job->cell) * job->units,
        .grad_hidden = hidden,
        .grad_cell_state = cell_state,
        .grad_input_gates = result_rows(job, OF_GATES, now.start),
        .grad_hidden_gates = result_rows(job, OF_HIDDEN_GATES, now.start),
        .grad_state = is_gru ? hidden : cell_state,
        .units = job->units,
    };
    float_step_loops()->backward(job->cell, &step, piece);
}

/* ---- Threads ---- */

/* The rows that a turn touches. There is one more turn than there are steps, to finish the last one. */
static int64_t live_rows(const sequence *job, int64_t turn) {
    return larger(job->at[turn - 1].count, job->at[turn].count);
}

static void run_block(const sequence *job, int64_t turn, int64_t block, int64_t first_row, int64_t end_row) {
    int64_t first = block * job->block_units, end = smaller(first + job->block_units, job->units);
    for (int64_t row = first_row; row < end_row; row += PIECE_ROWS)
        job->run_piece(job, turn, (step_piece){row, smaller(row + PIECE_ROWS, end_row), first, end});
}

static void run_sequences(int64_t part, int64_t begin, int64_t end, void *data) {
    (void)part;
    const sequence *job = data;
    for (int64_t turn = 0; turn <= job->steps; turn++)
        for (int64_t block = 0; block < job->blocks; block++)
            run_block(job, turn, block, begin, smaller(end, live_rows(job, turn)));
}

static void run_bands(int64_t part, int64_t begin, int64_t end, void *data) {
    (void)part;
    const sequence *job = data;
    int64_t rows = live_rows(job, job->turn), height = divide_up(rows, job->bands);
    for (int64_t item = begin; item < end; item++) {
        int64_t first = item % job->bands * height;
        run_block(job, job->turn, item / job->bands, first, smaller(first + height, rows));
    }
}

static void run(sequence *job) {
    int64_t weight = job->gates * job->units;
    tn_parallel_for(job->blocks * job->groups, grain_for(job->depth * job->block_units), pack_blocks, job);
    if (weight <= SMALL_WEIGHT) {
        cpu_run_parts(cpu_part_count(job->batch, divide_up(THREAD_GRAIN / weight + 1, job->steps)), job->batch,
                      run_sequences, job);
        return;
    }
    int64_t parts = cpu_part_count(job->batch * job->units, divide_up(THREAD_GRAIN, job->gates));
    job->bands = parts / common_divisor(parts, job->blocks);
    for (job->turn = 0; job->turn <= job->steps; job->turn++)
        cpu_run_parts(parts, job->blocks * job->bands, run_bands, job);
}

/* ---- The kernels ---- */

static void *take(const tn_kernel_call *call, int64_t count, size_t size) {
    size_t bytes;
    return tn_kernel_scratch(call, __builtin_mul_overflow(count, size, &bytes) ? SIZE_MAX : bytes);
}

static bool order_steps(sequence *job) {
    const tn_array *batch_sizes = job->call->args[BATCH_SIZES].array;
    bool last_first = job->call->args[REVERSE].integer != job->is_backward;
    step_rows *at = take(job->call, job->steps + 2, sizeof *at);
    if (!at)
        return false;
    at[0] = at[job->steps + 1] = (step_rows){0, 0};
    for (int64_t time = 0, start = 0; time < job->steps; time++) {
        int64_t count = batch_sizes ? ((const int64_t *)batch_sizes->data)[time] : job->batch;
        at[last_first ? job->steps - time : 1 + time] = (step_rows){start, count};
        start += count;
    }
    job->at = at + 1;
    return true;
}

/* Packing the weight would not pay for a single step. */
static tn_kernel_result prepare(sequence *job) {
    const tn_kernel_call *call = job->call;
    const tn_array *hidden = call->args[HIDDEN].array, *batch_sizes = call->args[BATCH_SIZES].array;
    int64_t rows = call->args[ROWS].array->shape[0];
    if (call->dtype != TN_FLOAT32 || call->args[PROJECTION].array || rows == hidden->shape[0] ||
        !tuned_kernels_allowed())
        return TN_KERNEL_DECLINED;
    job->cell = cell_named(call->args[CELL].string);
    job->batch = hidden->shape[0];
    job->units = hidden->shape[1];
    job->gates = gate_count(job->cell) * job->units;
    job->steps = batch_sizes ? batch_sizes->numel : rows / job->batch;
    job->groups = job->is_backward ? 1 : gate_count(job->cell);
    job->depth = job->is_backward ? job->gates : job->units;
    job->block_units = panel_width(even_piece(job->units, cpu_active->product->panel_columns));
    job->blocks = divide_up(job->units, job->block_units);
    fill_steps(job->a_rows, PIECE_ROWS, job->depth);
    fill_steps(job->c_rows, PIECE_ROWS, job->groups * job->units);
    fill_steps(job->a_depth, smaller(job->depth, CPU_PANEL_DEPTH), 1);
    job->panels = take(call, job->blocks * job->block_units * job->gates, sizeof(float));
    if (!job->panels || !order_steps(job))
        return TN_KERNEL_FAILED;
    if (job->cell == CELL_LSTM)
        cpu_copy(&call->results[2], call->args[CELL_STATE].array);
    return TN_KERNEL_DONE;
}

tn_kernel_result cpu_recurrence(const tn_kernel_call *call) {
    sequence job = {.call = call, .run_piece = forward_piece};
    tn_kernel_result outcome = prepare(&job);
    if (outcome != TN_KERNEL_DONE)
        return outcome;
    bool keeps = call->results[3].numel > 0;
    job.products = take(call, job.batch * job.gates, sizeof(float));
    job.unkept = keeps ? NULL : take(call, job.batch * job.units, (size_t)saved_count(job.cell) * sizeof(float));
    if (!job.products || !(keeps || job.unkept))
        return TN_KERNEL_FAILED;
    run(&job);
    return TN_KERNEL_DONE;
}

tn_kernel_result cpu_recurrence_backward(const tn_kernel_call *call) {
    sequence job = {.call = call, .is_backward = true, .run_piece = backward_piece};
    tn_kernel_result outcome = prepare(&job);
    if (outcome != TN_KERNEL_DONE)
        return outcome;
    cpu_copy(&call->results[1], call->args[HIDDEN].array);
    run(&job);
    return TN_KERNEL_DONE;
}
