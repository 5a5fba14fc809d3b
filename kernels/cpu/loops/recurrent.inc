/* The loops of recurrent.c for one SCALAR. It undefines the macros that it was given. */
#include "math/recurrent.inc"

/* `cell` is a constant. Exactly one of the two steps is not NULL, and that is constant too. */
static ALWAYS_INLINE void NAME(run_cell)(recurrent_cell cell, const recurrent_step *forward,
                                         const recurrent_step_backward *backward, step_piece piece) {
    for (int64_t row = piece.first_row; row < piece.end_row; row++) {
        VECTOR_LOOP for (int64_t unit = piece.first_unit; unit < piece.end_unit; unit++) {
            if (forward)
                NAME(step_unit)(cell, forward, row, unit);
            else
                NAME(step_unit_backward)(cell, backward, row, unit);
        }
    }
}

static ALWAYS_INLINE void NAME(run)(recurrent_cell cell, const recurrent_step *forward,
                                    const recurrent_step_backward *backward, step_piece piece) {
    if (cell == CELL_LSTM)
        NAME(run_cell)(CELL_LSTM, forward, backward, piece);
    else if (cell == CELL_GRU)
        NAME(run_cell)(CELL_GRU, forward, backward, piece);
    else if (cell == CELL_TANH)
        NAME(run_cell)(CELL_TANH, forward, backward, piece);
    else
        NAME(run_cell)(CELL_RELU, forward, backward, piece);
}

/* Both work on a copy of the step, which their stores cannot alias. */
static void NAME(forward)(recurrent_cell cell, const recurrent_step *shared, step_piece piece) {
    recurrent_step step = *shared;
    NAME(run)(cell, &step, NULL, piece);
}

static void NAME(backward)(recurrent_cell cell, const recurrent_step_backward *shared, step_piece piece) {
    recurrent_step_backward step = *shared;
    NAME(run)(cell, NULL, &step, piece);
}

const cpu_step_loops TABLE = {NAME(forward), NAME(backward)};

#undef SCALAR
#undef NAME
#undef TABLE
#undef math_exp
#undef math_tanh
