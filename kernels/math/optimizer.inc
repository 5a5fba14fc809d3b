/* One element's update for each fused optimizer, for float and double. See formula.h. */

typedef struct {
    SCALAR lr, momentum, dampening, weight_decay;
    SCALAR sign; /* -1 to maximise, otherwise 1 */
    bool nesterov, first_step;
} NAME(sgd_constants);

/* Returns the new parameter. With no momentum, `velocity` is neither read nor written. */
FORMULA SCALAR NAME(sgd_update)(NAME(sgd_constants) c, SCALAR parameter, SCALAR grad, SCALAR *velocity) {
    grad = c.weight_decay != 0 ? c.sign * grad + c.weight_decay * parameter : c.sign * grad;
    if (c.momentum != 0) {
        *velocity = c.first_step ? grad : c.momentum * *velocity + (1 - c.dampening) * grad;
        grad = c.nesterov ? grad + c.momentum * *velocity : *velocity;
    }
    return parameter - c.lr * grad;
}

typedef struct {
    SCALAR decay, step_size, inverse_correction; /* the three that change from step to step */
    SCALAR rest1, beta2, rest2, eps;             /* rest1 is 1 - beta1 */
    SCALAR sign;
    bool amsgrad;
} NAME(adamw_constants);

/* `step` is 1 for a parameter's first update. */
FORMULA NAME(adamw_constants) NAME(adamw_prepare)(double lr, double beta1, double beta2, double eps,
                                                  double weight_decay, bool amsgrad, bool maximize, int64_t step) {
    NAME(adamw_constants) c;
    c.decay = (SCALAR)(1 - lr * weight_decay);
    c.step_size = (SCALAR)(lr / (1 - pow(beta1, (double)step)));
    c.inverse_correction = (SCALAR)(1 / sqrt(1 - pow(beta2, (double)step)));
    c.rest1 = (SCALAR)(1 - beta1);
    c.beta2 = (SCALAR)beta2;
    c.rest2 = (SCALAR)(1 - beta2);
    c.eps = (SCALAR)eps;
    c.sign = maximize ? -1 : 1;
    c.amsgrad = amsgrad;
    return c;
}

/* Returns the new parameter. Without amsgrad, `largest` is neither read nor written. */
FORMULA SCALAR NAME(adamw_update)(NAME(adamw_constants) c, SCALAR parameter, SCALAR grad, SCALAR *mean, SCALAR *square,
                                  SCALAR *largest) {
    grad *= c.sign;
    *mean += c.rest1 * (grad - *mean);
    *square = c.beta2 * *square + c.rest2 * grad * grad;
    SCALAR spread = *square;
    if (c.amsgrad)
        spread = *largest = NAME(maximum)(*largest, spread);
    return parameter * c.decay - c.step_size * *mean / (math_sqrt(spread) * c.inverse_correction + c.eps);
}
