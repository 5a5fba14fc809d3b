/* Computes recurrent layers one sequence at a time. Gradients come from a small tape, so they share no formula with the
   library's. */
#include <emulator/recurrent.h>

#include <cmath>
#include <deque>
#include <functional>

namespace emulator {
namespace {

/* Numbers, and room for their gradients. */
struct Span {
    double *value, *grad;
    int64_t size;

    Span part(int64_t index, int64_t count) const {
        return {value + index * count, grad + index * count, count};
    }
};

/* A function's value, and its slopes along its two arguments. */
struct Local {
    double value, first, second;
};

using Function = Local (*)(double, double);

Local sum(double a, double b) {
    return {a + b, 1, 1};
}

Local product(double a, double b) {
    return {a * b, b, a};
}

Local complement_times(double a, double b) {
    return {(1 - a) * b, -b, 1 - a};
}

Local sigmoid_of_sum(double a, double b) {
    double slope = 0.25 / pow(cosh((a + b) / 2), 2);
    return {(1 + tanh((a + b) / 2)) / 2, slope, slope};
}

Local tanh_of_sum(double a, double b) {
    double slope = 1 / pow(cosh(a + b), 2);
    return {tanh(a + b), slope, slope};
}

Local relu_of_sum(double a, double b) {
    return a + b <= 0 ? Local{0, 0, 0} : sum(a, b);
}

Local times_tanh(double a, double b) {
    return {a * tanh(b), tanh(b), a / pow(cosh(b), 2)};
}

class Tape {
  public:
    Span fresh(int64_t size) {
        double *memory = memory_.emplace_back(2 * size).data();
        return {memory, memory + size, size};
    }

    Span map(Function function, Span a, Span b) {
        Span y = fresh(a.size);
        for (int64_t i = 0; i < y.size; i++)
            y.value[i] = function(a.value[i], b.value[i]).value;
        steps_.emplace_back([=] {
            for (int64_t i = 0; i < y.size; i++) {
                Local local = function(a.value[i], b.value[i]);
                a.grad[i] += y.grad[i] * local.first;
                b.grad[i] += y.grad[i] * local.second;
            }
        });
        return y;
    }

    Span affine(Span weights, WeightPlace place, Span x) {
        Span y = fresh(place.rows);
        for (int64_t i = 0; i < place.rows * place.columns; i++)
            y.value[i / x.size] += weights.value[place.matrix + i] * x.value[i % x.size];
        steps_.emplace_back([=] {
            for (int64_t i = 0; i < place.rows * place.columns; i++) {
                weights.grad[place.matrix + i] += y.grad[i / x.size] * x.value[i % x.size];
                x.grad[i % x.size] += y.grad[i / x.size] * weights.value[place.matrix + i];
            }
        });
        return place.bias < 0 ? y : map(sum, y, {weights.value + place.bias, weights.grad + place.bias, y.size});
    }

    void assign(Span to, Span from) {
        std::copy_n(from.value, from.size, to.value);
        steps_.emplace_back([=] {
            for (int64_t i = 0; i < from.size; i++)
                from.grad[i] += to.grad[i];
        });
    }

    void run_backward() const {
        for (auto step = steps_.rbegin(); step != steps_.rend(); ++step)
            (*step)();
    }

  private:
    std::deque<Numbers> memory_;
    std::vector<std::function<void()>> steps_;
};

struct State {
    Span h, c;
};

State step(Tape &tape, const RecurrentLayers &net, Span weights, int pseudo_layer, Span x, State state) {
    auto of_input = [&](int gate) { return tape.affine(weights, net.place(pseudo_layer, gate), x); };
    auto of_state = [&](int gate) {
        return tape.affine(weights, net.place(pseudo_layer, net.gates() + gate), state.h);
    };
    auto gate = [&](Function function, int index) { return tape.map(function, of_input(index), of_state(index)); };
    if (net.cell == CUDNN_LSTM) {
        Span kept = tape.map(product, gate(sigmoid_of_sum, 1), state.c);
        Span c = tape.map(sum, kept, tape.map(product, gate(sigmoid_of_sum, 0), gate(tanh_of_sum, 2)));
        Span h = tape.map(times_tanh, gate(sigmoid_of_sum, 3), c);
        return {net.width < net.units ? tape.affine(weights, net.place(pseudo_layer, 8), h) : h, c};
    }
    if (net.cell == CUDNN_GRU) {
        Span fresh = tape.map(tanh_of_sum, of_input(2), tape.map(product, gate(sigmoid_of_sum, 0), of_state(2)));
        Span update = gate(sigmoid_of_sum, 1);
        return {tape.map(sum, tape.map(complement_times, update, fresh), tape.map(product, update, state.h)), state.c};
    }
    return {gate(net.cell == CUDNN_RNN_TANH ? tanh_of_sum : relu_of_sum, 0), state.c};
}

struct Spans {
    Span weights, x, hx, cx, y, hy, cy;
};

/* `rows` has the sequence's row for each of its steps. */
void run_sequence(Tape &tape, const RecurrentLayers &net, const Spans &all, const std::vector<int64_t> &rows,
                  int64_t sequence, int64_t batch) {
    int64_t length = int64_t(rows.size()), outputs = net.directions * net.width;
    std::vector<Span> below(length), above(length);
    for (int64_t time = 0; time < length; time++)
        below[time] = all.x.part(rows[time], net.features);
    for (int layer = 0; layer < net.layers; layer++, below = above) {
        for (int64_t time = 0; time < length; time++)
            above[time] = layer + 1 < net.layers ? tape.fresh(outputs) : all.y.part(rows[time], outputs);
        for (int direction = 0; direction < net.directions; direction++) {
            int pseudo_layer = layer * net.directions + direction;
            int64_t slot = pseudo_layer * batch + sequence;
            State state = {all.hx.part(slot, net.width), all.cx.part(slot, net.units)};
            for (int64_t turn = 0; turn < length; turn++) {
                int64_t time = direction == 0 ? turn : length - 1 - turn;
                state = step(tape, net, all.weights, pseudo_layer, below[time], state);
                tape.assign(above[time].part(direction, net.width), state.h);
            }
            tape.assign(all.hy.part(slot, net.width), state.h);
            tape.assign(all.cy.part(slot, net.units), state.c);
        }
    }
}

} // namespace

int RecurrentLayers::gates() const {
    return cell == CUDNN_LSTM ? 4 : cell == CUDNN_GRU ? 3 : 1;
}

/* The matrices follow each other, and the biases come after them with gaps, so a caller must ask where each one is. */
WeightPlace RecurrentLayers::place(int pseudo_layer, int linear_layer) const {
    constexpr int gap = 3;
    int linear_layers = 2 * gates();
    auto inputs_of = [&](int index) -> int64_t { return index < directions ? features : directions * width; };
    auto matrix_elements = [&](int index) {
        return gates() * units * (inputs_of(index) + width) + (width < units ? int64_t{width} * units : 0);
    };
    int64_t start = 0, inputs = inputs_of(pseudo_layer);
    for (int before = 0; before < pseudo_layer; before++)
        start += matrix_elements(before) + linear_layers * (units + gap);
    int64_t matrix =
        start + units * (std::min(linear_layer, gates()) * inputs + std::max(linear_layer - gates(), 0) * width);
    if (linear_layer == linear_layers)
        return {width < units ? matrix : -1, -1, width, units};
    int64_t bias = start + matrix_elements(pseudo_layer) + linear_layer * (units + gap);
    return {matrix, has_biases ? bias : -1, units, linear_layer < gates() ? inputs : width};
}

int64_t RecurrentLayers::weight_count() const {
    return place(layers * directions, 0).matrix;
}

void RecurrentLayers::compute(const std::vector<int> &lengths, RecurrentArrays &values, RecurrentArrays *grads) const {
    RecurrentArrays unused;
    auto span = [&](Numbers RecurrentArrays::*array) {
        Numbers &value = values.*array, &grad = (grads ? *grads : unused).*array;
        grad.resize(value.size());
        return Span{value.data(), grad.data(), int64_t(value.size())};
    };
    using A = RecurrentArrays;
    Spans all = {span(&A::weights), span(&A::x), span(&A::hx), span(&A::cx), span(&A::y), span(&A::hy), span(&A::cy)};
    int64_t batch = int64_t(lengths.size()), row = 0;
    std::vector<std::vector<int64_t>> rows(batch);
    for (int time = 0; time < lengths[0]; time++)
        for (int64_t sequence = 0; sequence < batch && lengths[sequence] > time; sequence++)
            rows[sequence].push_back(row++);
    for (int64_t sequence = 0; sequence < batch; sequence++) {
        Tape tape;
        run_sequence(tape, *this, all, rows[sequence], sequence, batch);
        if (grads)
            tape.run_backward();
    }
}

} // namespace emulator
