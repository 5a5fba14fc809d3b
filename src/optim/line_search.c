/* The strong Wolfe line search: longer and longer steps until two of them bracket a good one, and then narrower and
   narrower brackets. Each trial is the minimum of a cubic. The constants are PyTorch's. */
#include "optim/line_search.h"

#include <math.h>
#include <tensor/error.h>

static const double least_decrease = 1e-4; /* as a share of what the first slope promises */
static const double most_slope = 0.9;      /* as a share of the first slope */
static const double least_move = 1e-9;     /* a bracket that moves no element further is not narrowed */

/* `best` has the lower loss, and may lie on either side. */
struct bracket {
    struct point best, other;
};

static struct bracket bracket_of(struct point a, struct point b) {
    return a.loss <= b.loss ? (struct bracket){a, b} : (struct bracket){b, a};
}

static bool falls_too_little(const struct line *line, struct point point) {
    return point.loss > line->origin.loss + least_decrease * point.length * line->origin.slope;
}

static bool is_flat_enough(const struct line *line, struct point point) {
    return fabs(point.slope) <= -most_slope * line->origin.slope;
}

static struct point retry(struct line *line, double length) {
    line->retries--;
    return line->evaluate(length, line->data);
}

static bool may_retry(const struct line *line) {
    return line->retries > 0 && !tn_error_code();
}

/* Where in [low, high] the cubic with the losses and slopes of two points is least; or the middle if it has no
   minimum. `near` has the shorter step. */
static double cubic_minimum(struct point near, struct point far, double low, double high) {
    double span = far.length - near.length;
    double bend = near.slope + far.slope - 3 * (far.loss - near.loss) / span;
    double discriminant = bend * bend - near.slope * far.slope;
    if (!(discriminant >= 0))
        return (low + high) / 2;
    double root = sqrt(discriminant);
    double minimum = far.length - span * ((far.slope + root - bend) / (far.slope - near.slope + 2 * root));
    return fmin(fmax(minimum, low), high);
}

/* A trial within a tenth of the bracket from one end makes little progress. One is let through, but not a second in a
   row, and none on the end itself. */
static double trial_within(struct bracket bracket, bool *crowded) {
    bool ordered = bracket.best.length <= bracket.other.length;
    struct point near = ordered ? bracket.best : bracket.other, far = ordered ? bracket.other : bracket.best;
    double low = near.length, high = far.length, margin = 0.1 * (high - low);
    double length = cubic_minimum(near, far, low, high), clearance = fmin(high - length, length - low);
    bool pushed = clearance < margin && (*crowded || clearance <= 0);
    *crowded = clearance < margin && !pushed;
    if (!pushed)
        return length;
    return high - length < length - low ? high - margin : low + margin;
}

static struct point narrow(struct line *line, struct bracket bracket) {
    bool crowded = false;
    while (may_retry(line) && !(fabs(bracket.other.length - bracket.best.length) * line->reach < least_move)) {
        struct point trial = retry(line, trial_within(bracket, &crowded));
        if (falls_too_little(line, trial) || trial.loss >= bracket.best.loss)
            bracket = bracket_of(bracket.best, trial);
        else if (is_flat_enough(line, trial))
            return trial;
        else if (trial.slope * (bracket.other.length - bracket.best.length) >= 0)
            bracket = (struct bracket){trial, bracket.best};
        else
            bracket.best = trial;
    }
    return bracket.best;
}

struct point strong_wolfe_search(struct line line, double length) {
    struct point last = line.origin, trial = line.evaluate(length, line.data);
    for (int64_t round = 0; may_retry(&line); round++) {
        bool too_high = falls_too_little(&line, trial) || (round > 1 && trial.loss >= last.loss);
        if (!too_high && is_flat_enough(&line, trial))
            return trial;
        if (too_high || trial.slope >= 0)
            return narrow(&line, bracket_of(last, trial));
        length = cubic_minimum(last, trial, trial.length + 0.01 * (trial.length - last.length), 10 * trial.length);
        last = trial;
        trial = retry(&line, length);
    }
    return bracket_of(line.origin, trial).best;
}
