/* One element's update for each rule in optimizer.h, for float and double. See formula.h.

   A rule has constants, which `_prepare` works out in double precision for each parameter, and an `_update`, which
   returns the new element. That neither reads nor writes a state that the call lacks. */

typedef struct {
    SCALAR *first, *second, *third;
    bool has_first, has_second, has_third;
} NAME(states);

/* NaN wins. */
FORMULA SCALAR NAME(larger)(SCALAR a, SCALAR b) {
    return ((a > b) | (a != a)) ? a : b;
}

/* ---- Maximising and weight decay ---- */

typedef struct {
    SCALAR sign;    /* of the gradient */
    SCALAR penalty; /* times the parameter, is added to the gradient */
    SCALAR shrink;  /* multiplies the parameter */
} NAME(decay);

FORMULA NAME(decay) NAME(decay_of)(double maximize, double weight_decay, bool decoupled, double lr) {
    NAME(decay) decay;
    decay.sign = maximize != 0 ? -1 : 1;
    decay.penalty = (SCALAR)(decoupled ? 0 : weight_decay);
    decay.shrink = (SCALAR)(decoupled ? 1 - lr * weight_decay : 1);
    return decay;
}

FORMULA SCALAR NAME(decayed_grad)(NAME(decay) decay, SCALAR parameter, SCALAR grad) {
    /* No decay leaves an infinite parameter out of it. */
    return decay.sign * grad + decay.penalty * (decay.penalty != 0 ? parameter : 0);
}

/* ---- Moving averages ---- */

typedef struct {
    SCALAR kept, added;
} NAME(rate);

FORMULA NAME(rate) NAME(rate_of)(double kept) {
    NAME(rate) rate = {(SCALAR)kept, (SCALAR)(1 - kept)};
    return rate;
}

FORMULA SCALAR NAME(track_mean)(NAME(rate) rate, SCALAR *mean, SCALAR x) {
    return *mean += rate.added * (x - *mean);
}

FORMULA SCALAR NAME(track_square)(NAME(rate) rate, SCALAR *square, SCALAR x) {
    return *square = rate.kept * *square + rate.added * x * x;
}

/* What such an average is divided by, to make up for its start at 0. */
FORMULA double NAME(correction)(double kept, const optimizer_turn *turn) {
    return 1 - pow(kept, (double)turn->step);
}

/* ---- SGD. The state is the velocity, if there is momentum. ---- */

typedef struct {
    NAME(decay) decay;
    SCALAR lr, momentum, undampened;
    bool nesterov;
} NAME(sgd_constants);

FORMULA NAME(sgd_constants) NAME(sgd_prepare)(const sgd_options *options, const optimizer_turn *turn) {
    NAME(sgd_constants) c;
    c.decay = NAME(decay_of)(options->maximize, options->weight_decay, false, 0);
    c.lr = (SCALAR)options->lr;
    c.momentum = (SCALAR)options->momentum;
    c.undampened = (SCALAR)(turn->step == 1 || options->momentum == 0 ? 1 : 1 - options->dampening);
    c.nesterov = options->nesterov != 0;
    return c;
}

FORMULA SCALAR NAME(sgd_update)(NAME(sgd_constants) c, SCALAR parameter, SCALAR grad, NAME(states) states) {
    grad = NAME(decayed_grad)(c.decay, parameter, grad);
    if (states.has_first) {
        SCALAR velocity = *states.first = c.momentum * *states.first + c.undampened * grad;
        grad = c.nesterov ? grad + c.momentum * velocity : velocity;
    }
    return parameter - c.lr * grad;
}

/* ---- Adam and AdamW. The states are the mean, the mean square, and for AMSGrad the largest of those. ---- */

typedef struct {
    NAME(decay) decay;
    NAME(rate) mean, square;
    SCALAR step_size, inverse_correction, eps;
} NAME(adamw_constants), NAME(adam_constants);

FORMULA NAME(adamw_constants) NAME(adamw_prepare)(const adamw_options *options, const optimizer_turn *turn) {
    NAME(adamw_constants) c;
    c.decay = NAME(decay_of)(options->maximize, options->weight_decay, true, options->lr);
    c.mean = NAME(rate_of)(options->beta1);
    c.square = NAME(rate_of)(options->beta2);
    c.step_size = (SCALAR)(options->lr / NAME(correction)(options->beta1, turn));
    c.inverse_correction = (SCALAR)(1 / sqrt(NAME(correction)(options->beta2, turn)));
    c.eps = (SCALAR)options->eps;
    return c;
}

FORMULA NAME(adam_constants) NAME(adam_prepare)(const adam_options *options, const optimizer_turn *turn) {
    const adamw_options *shared = &options->shared;
    NAME(adam_constants) c = NAME(adamw_prepare)(shared, turn);
    c.decay = NAME(decay_of)(shared->maximize, shared->weight_decay, options->decoupled != 0, shared->lr);
    return c;
}

FORMULA SCALAR NAME(adam_descend)(NAME(adam_constants) c, SCALAR parameter, SCALAR grad, NAME(states) states) {
    SCALAR mean = NAME(track_mean)(c.mean, states.first, grad);
    SCALAR square = NAME(track_square)(c.square, states.second, grad);
    if (states.has_third)
        square = *states.third = NAME(larger)(*states.third, square);
    return parameter * c.decay.shrink - c.step_size * mean / (math_sqrt(square) * c.inverse_correction + c.eps);
}

FORMULA SCALAR NAME(adamw_update)(NAME(adamw_constants) c, SCALAR parameter, SCALAR grad, NAME(states) states) {
    return NAME(adam_descend)(c, parameter, c.decay.sign * grad, states);
}

FORMULA SCALAR NAME(adam_update)(NAME(adam_constants) c, SCALAR parameter, SCALAR grad, NAME(states) states) {
    return NAME(adam_descend)(c, parameter, NAME(decayed_grad)(c.decay, parameter, grad), states);
}

/* ---- Adamax. The states are the mean and a fading maximum. ---- */

typedef struct {
    NAME(decay) decay;
    NAME(rate) mean;
    SCALAR fade, step_size, eps;
} NAME(adamax_constants);

FORMULA NAME(adamax_constants) NAME(adamax_prepare)(const adamax_options *options, const optimizer_turn *turn) {
    NAME(adamax_constants) c;
    c.decay = NAME(decay_of)(options->maximize, options->weight_decay, false, 0);
    c.mean = NAME(rate_of)(options->beta1);
    c.fade = (SCALAR)options->beta2;
    c.step_size = (SCALAR)(options->lr / NAME(correction)(options->beta1, turn));
    c.eps = (SCALAR)options->eps;
    return c;
}

FORMULA SCALAR NAME(adamax_update)(NAME(adamax_constants) c, SCALAR parameter, SCALAR grad, NAME(states) states) {
    grad = NAME(decayed_grad)(c.decay, parameter, grad);
    SCALAR mean = NAME(track_mean)(c.mean, states.first, grad);
    SCALAR largest = *states.second = NAME(larger)(c.fade * *states.second, math_abs(grad) + c.eps);
    return parameter - c.step_size * mean / largest;
}

/* ---- NAdam. The states are the mean and the mean square, and the scalar is the product of the momenta. ---- */

typedef struct {
    NAME(decay) decay;
    NAME(rate) mean, square;
    SCALAR grad_step, mean_step, inverse_correction, eps;
} NAME(nadam_constants);

FORMULA NAME(nadam_constants) NAME(nadam_prepare)(const nadam_options *options, const optimizer_turn *turn) {
    double now = nadam_momentum(options, (double)turn->step), next = nadam_momentum(options, (double)turn->step + 1);
    double product = nadam_momentum_product(turn);
    NAME(nadam_constants) c;
    c.decay = NAME(decay_of)(options->maximize, options->weight_decay, options->decoupled != 0, options->lr);
    c.mean = NAME(rate_of)(options->beta1);
    c.square = NAME(rate_of)(options->beta2);
    c.grad_step = (SCALAR)(options->lr * (1 - now) / (1 - product));
    c.mean_step = (SCALAR)(options->lr * next / (1 - product * next));
    c.inverse_correction = (SCALAR)(1 / sqrt(NAME(correction)(options->beta2, turn)));
    c.eps = (SCALAR)options->eps;
    return c;
}

FORMULA SCALAR NAME(nadam_update)(NAME(nadam_constants) c, SCALAR parameter, SCALAR grad, NAME(states) states) {
    grad = NAME(decayed_grad)(c.decay, parameter, grad);
    SCALAR mean = NAME(track_mean)(c.mean, states.first, grad);
    SCALAR spread = math_sqrt(NAME(track_square)(c.square, states.second, grad)) * c.inverse_correction + c.eps;
    return parameter * c.decay.shrink - (c.grad_step * grad + c.mean_step * mean) / spread;
}

/* ---- RAdam. The states are the mean and the mean square, which counts once it has averaged enough steps. ---- */

typedef struct {
    NAME(decay) decay;
    NAME(rate) mean, square;
    SCALAR step_size, eps;
    bool adaptive;
} NAME(radam_constants);

FORMULA NAME(radam_constants) NAME(radam_prepare)(const radam_options *options, const optimizer_turn *turn) {
    double faded = pow(options->beta2, (double)turn->step), longest = 2 / (1 - options->beta2) - 1;
    double length = longest - 2 * (double)turn->step * faded / (1 - faded);
    double step_size = options->lr / NAME(correction)(options->beta1, turn);
    NAME(radam_constants) c;
    c.adaptive = length > 5;
    if (c.adaptive)
        step_size *=
            sqrt((1 - faded) * (length - 4) * (length - 2) * longest / ((longest - 4) * (longest - 2) * length));
    c.decay = NAME(decay_of)(options->maximize, options->weight_decay, options->decoupled != 0, options->lr);
    c.mean = NAME(rate_of)(options->beta1);
    c.square = NAME(rate_of)(options->beta2);
    c.step_size = (SCALAR)step_size;
    c.eps = (SCALAR)options->eps;
    return c;
}

FORMULA SCALAR NAME(radam_update)(NAME(radam_constants) c, SCALAR parameter, SCALAR grad, NAME(states) states) {
    grad = NAME(decayed_grad)(c.decay, parameter, grad);
    SCALAR mean = NAME(track_mean)(c.mean, states.first, grad);
    SCALAR spread = math_sqrt(NAME(track_square)(c.square, states.second, grad)) + c.eps;
    return parameter * c.decay.shrink - c.step_size * mean / (c.adaptive ? spread : 1);
}

/* ---- Adagrad. The state is the sum of squares. ---- */

typedef struct {
    NAME(decay) decay;
    SCALAR start, step_size, eps;
} NAME(adagrad_constants);

FORMULA NAME(adagrad_constants) NAME(adagrad_prepare)(const adagrad_options *options, const optimizer_turn *turn) {
    NAME(adagrad_constants) c;
    c.decay = NAME(decay_of)(options->maximize, options->weight_decay, false, 0);
    c.start = (SCALAR)(turn->step == 1 ? options->initial_sum : 0);
    c.step_size = (SCALAR)(options->lr / (1 + ((double)turn->step - 1) * options->lr_decay));
    c.eps = (SCALAR)options->eps;
    return c;
}

FORMULA SCALAR NAME(adagrad_update)(NAME(adagrad_constants) c, SCALAR parameter, SCALAR grad, NAME(states) states) {
    grad = NAME(decayed_grad)(c.decay, parameter, grad);
    SCALAR sum = *states.first = *states.first + c.start + grad * grad;
    return parameter - c.step_size * grad / (math_sqrt(sum) + c.eps);
}

/* ---- Adadelta. The states are the mean squares of the gradient and of the update. ---- */

typedef struct {
    NAME(decay) decay;
    NAME(rate) square;
    SCALAR lr, eps;
} NAME(adadelta_constants);

FORMULA NAME(adadelta_constants) NAME(adadelta_prepare)(const adadelta_options *options, const optimizer_turn *turn) {
    (void)turn;
    NAME(adadelta_constants) c;
    c.decay = NAME(decay_of)(options->maximize, options->weight_decay, false, 0);
    c.square = NAME(rate_of)(options->rho);
    c.lr = (SCALAR)options->lr;
    c.eps = (SCALAR)options->eps;
    return c;
}

FORMULA SCALAR NAME(adadelta_update)(NAME(adadelta_constants) c, SCALAR parameter, SCALAR grad, NAME(states) states) {
    grad = NAME(decayed_grad)(c.decay, parameter, grad);
    SCALAR spread = math_sqrt(NAME(track_square)(c.square, states.first, grad) + c.eps);
    SCALAR change = math_sqrt(*states.second + c.eps) / spread * grad;
    NAME(track_square)(c.square, states.second, change);
    return parameter - c.lr * change;
}

/* ---- RMSprop. The states are the mean square, the velocity if there is momentum, and the mean if centered. ---- */

typedef struct {
    NAME(decay) decay;
    NAME(rate) rate;
    SCALAR lr, eps, momentum;
} NAME(rmsprop_constants);

FORMULA NAME(rmsprop_constants) NAME(rmsprop_prepare)(const rmsprop_options *options, const optimizer_turn *turn) {
    (void)turn;
    NAME(rmsprop_constants) c;
    c.decay = NAME(decay_of)(options->maximize, options->weight_decay, false, 0);
    c.rate = NAME(rate_of)(options->alpha);
    c.lr = (SCALAR)options->lr;
    c.eps = (SCALAR)options->eps;
    c.momentum = (SCALAR)options->momentum;
    return c;
}

FORMULA SCALAR NAME(rmsprop_update)(NAME(rmsprop_constants) c, SCALAR parameter, SCALAR grad, NAME(states) states) {
    grad = NAME(decayed_grad)(c.decay, parameter, grad);
    SCALAR variance = NAME(track_square)(c.rate, states.first, grad);
    if (states.has_third) {
        SCALAR mean = NAME(track_mean)(c.rate, states.third, grad);
        variance -= mean * mean;
    }
    SCALAR change = grad / (math_sqrt(variance) + c.eps);
    if (states.has_second)
        change = *states.second = c.momentum * *states.second + change;
    return parameter - c.lr * change;
}

/* ---- Rprop. The states are the last gradient that was followed, and the step size. ---- */

typedef struct {
    SCALAR sign, start, etaminus, etaplus, least, greatest;
} NAME(rprop_constants);

FORMULA NAME(rprop_constants) NAME(rprop_prepare)(const rprop_options *options, const optimizer_turn *turn) {
    NAME(rprop_constants) c;
    c.sign = options->maximize != 0 ? -1 : 1;
    c.start = (SCALAR)(turn->step == 1 ? options->lr : 0);
    c.etaminus = (SCALAR)options->etaminus;
    c.etaplus = (SCALAR)options->etaplus;
    c.least = (SCALAR)options->least;
    c.greatest = (SCALAR)options->greatest;
    return c;
}

FORMULA SCALAR NAME(rprop_update)(NAME(rprop_constants) c, SCALAR parameter, SCALAR grad, NAME(states) states) {
    grad *= c.sign;
    SCALAR agreement = grad * *states.first;
    SCALAR size = (*states.second + c.start) * (agreement > 0 ? c.etaplus : agreement < 0 ? c.etaminus : 1);
    size = NAME(larger)(size, c.least);
    size = *states.second = size > c.greatest ? c.greatest : size;
    grad = *states.first = agreement < 0 ? 0 : grad;
    return parameter - (grad > 0 ? size : grad < 0 ? -size : 0);
}

/* ---- ASGD. The state is the average. The scalars are this step's rate, and its weight in the average. ---- */

typedef struct {
    NAME(decay) decay;
    SCALAR rate, weight;
} NAME(asgd_constants);

FORMULA NAME(asgd_constants) NAME(asgd_prepare)(const asgd_options *options, const optimizer_turn *turn) {
    double rate = turn->step == 1 ? options->lr : turn->scalars[0];
    NAME(asgd_constants) c;
    c.decay = NAME(decay_of)(options->maximize, options->weight_decay, false, 0);
    c.decay.shrink = (SCALAR)(1 - options->lambd * rate);
    c.rate = (SCALAR)rate;
    c.weight = (SCALAR)(turn->step == 1 ? 1 : turn->scalars[1]);
    return c;
}

FORMULA SCALAR NAME(asgd_update)(NAME(asgd_constants) c, SCALAR parameter, SCALAR grad, NAME(states) states) {
    parameter = parameter * c.decay.shrink - c.rate * NAME(decayed_grad)(c.decay, parameter, grad);
    SCALAR average = *states.first;
    *states.first = c.weight == 1 ? parameter : average + (parameter - average) * c.weight;
    return parameter;
}
