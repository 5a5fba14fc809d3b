/* One unit of one row of a recurrent step, for float and double. It needs recurrent.h, math_exp and math_tanh. */

FORMULA SCALAR NAME(gate)(SCALAR x) {
    return 1 / (1 + math_exp(-x));
}

FORMULA void NAME(lstm_unit)(const recurrent_step *step, int64_t row, int64_t unit) {
    int64_t units = step->units, at = row * units + unit;
    const SCALAR *input = (const SCALAR *)step->input_gates + 4 * row * units + unit;
    const SCALAR *hidden = (const SCALAR *)step->hidden_gates + 4 * row * units + unit;
    SCALAR *saved = (SCALAR *)step->saved + 5 * row * units + unit;
    SCALAR i = NAME(gate)(input[0] + hidden[0]), f = NAME(gate)(input[units] + hidden[units]);
    SCALAR g = math_tanh(input[2 * units] + hidden[2 * units]), o = NAME(gate)(input[3 * units] + hidden[3 * units]);
    SCALAR before = ((const SCALAR *)step->state)[at], cell = f * before + i * g;
    saved[0] = i;
    saved[units] = f;
    saved[2 * units] = g;
    saved[3 * units] = o;
    saved[4 * units] = before;
    ((SCALAR *)step->cell_state)[at] = cell;
    ((SCALAR *)step->hidden)[at] = o * math_tanh(cell);
}

FORMULA void NAME(lstm_unit_backward)(const recurrent_step_backward *step, int64_t row, int64_t unit) {
    int64_t units = step->units, at = row * units + unit;
    const SCALAR *saved = (const SCALAR *)step->saved + 5 * row * units + unit;
    SCALAR *gates = (SCALAR *)step->grad_input_gates + 4 * row * units + unit;
    SCALAR i = saved[0], f = saved[units], g = saved[2 * units], o = saved[3 * units], before = saved[4 * units];
    SCALAR dh = ((const SCALAR *)step->grad_hidden)[at], squashed = math_tanh(f * before + i * g);
    SCALAR dc = ((const SCALAR *)step->grad_cell_state)[at] + dh * o * (1 - squashed * squashed);
    gates[0] = dc * g * (i * (1 - i));
    gates[units] = dc * before * (f * (1 - f));
    gates[2 * units] = dc * i * (1 - g * g);
    gates[3 * units] = dh * squashed * (o * (1 - o));
    ((SCALAR *)step->grad_state)[at] = dc * f;
}

FORMULA void NAME(gru_unit)(const recurrent_step *step, int64_t row, int64_t unit) {
    int64_t units = step->units, at = row * units + unit;
    const SCALAR *input = (const SCALAR *)step->input_gates + 3 * row * units + unit;
    const SCALAR *hidden = (const SCALAR *)step->hidden_gates + 3 * row * units + unit;
    SCALAR *saved = (SCALAR *)step->saved + 5 * row * units + unit;
    SCALAR r = NAME(gate)(input[0] + hidden[0]), z = NAME(gate)(input[units] + hidden[units]);
    SCALAR product = hidden[2 * units], n = math_tanh(input[2 * units] + r * product);
    SCALAR before = ((const SCALAR *)step->state)[at];
    saved[0] = r;
    saved[units] = z;
    saved[2 * units] = n;
    saved[3 * units] = product;
    saved[4 * units] = before;
    ((SCALAR *)step->hidden)[at] = n + z * (before - n);
}

FORMULA void NAME(gru_unit_backward)(const recurrent_step_backward *step, int64_t row, int64_t unit) {
    int64_t units = step->units, at = row * units + unit;
    const SCALAR *saved = (const SCALAR *)step->saved + 5 * row * units + unit;
    SCALAR *input = (SCALAR *)step->grad_input_gates + 3 * row * units + unit;
    SCALAR *hidden = (SCALAR *)step->grad_hidden_gates + 3 * row * units + unit;
    SCALAR r = saved[0], z = saved[units], n = saved[2 * units], product = saved[3 * units], before = saved[4 * units];
    SCALAR dh = ((const SCALAR *)step->grad_hidden)[at], dn = dh * (1 - z) * (1 - n * n);
    input[0] = hidden[0] = dn * product * (r * (1 - r));
    input[units] = hidden[units] = dh * (before - n) * (z * (1 - z));
    input[2 * units] = dn;
    hidden[2 * units] = dn * r;
    ((SCALAR *)step->grad_state)[at] = dh * z;
}

FORMULA void NAME(step_unit)(recurrent_cell cell, const recurrent_step *step, int64_t row, int64_t unit) {
    if (cell == CELL_LSTM) {
        NAME(lstm_unit)(step, row, unit);
    } else if (cell == CELL_GRU) {
        NAME(gru_unit)(step, row, unit);
    } else {
        int64_t at = row * step->units + unit;
        SCALAR x = ((const SCALAR *)step->input_gates)[at] + ((const SCALAR *)step->hidden_gates)[at];
        ((SCALAR *)step->hidden)[at] = ((SCALAR *)step->saved)[at] = cell == CELL_TANH ? math_tanh(x) : x < 0 ? 0 : x;
    }
}

FORMULA void NAME(step_unit_backward)(recurrent_cell cell, const recurrent_step_backward *step, int64_t row,
                                      int64_t unit) {
    if (cell == CELL_LSTM) {
        NAME(lstm_unit_backward)(step, row, unit);
    } else if (cell == CELL_GRU) {
        NAME(gru_unit_backward)(step, row, unit);
    } else {
        int64_t at = row * step->units + unit;
        SCALAR y = ((const SCALAR *)step->saved)[at], dh = ((const SCALAR *)step->grad_hidden)[at];
        ((SCALAR *)step->grad_input_gates)[at] = cell == CELL_TANH ? dh * (1 - y * y) : y <= 0 ? 0 : dh;
    }
}
