/* The row of the fused optimizer step. The models follow the algorithms in PyTorch's manual. They cover two rules, and
   tests/optim has PyTorch's results for all. */
#include "ops/table/model.h"

#include <string.h>

enum { RULE = 8, OPTIONS, SKIP };

/* Adds the items of a Tensor[] argument to the results, where they can be updated. Gives the first one's position. */
static int64_t add_results(const struct model *model, int arg) {
    int64_t first = tn_list_size(model->results);
    tn_list *list = model->args[arg].as.list;
    for (int64_t i = 0; i < tn_list_size(list); i++)
        tn_list_append(model->results, tn_clone(tn_to_dtype(tn_list_get(list, i), TN_COMPLEX128)));
    return first;
}

/* A result as twice as many reals, or NULL past the last one. */
static double *parts_of(const struct model *model, int64_t result) {
    return result < tn_list_size(model->results) ? tn_data_ptr(tn_list_get(model->results, result)) : NULL;
}

static struct array grad_of(const struct model *model, int64_t item) {
    return array_of(tn_list_get(model->args[1].as.list, item));
}

static double part_of(struct array array, int64_t part) {
    return part % 2 ? cimag(array.at[part / 2]) : creal(array.at[part / 2]);
}

/* Where each written list starts among the results. */
struct lists {
    int64_t count, states[3], steps;
};

static void sgd(const struct model *model, struct lists lists, const double *options) {
    double lr = options[0], momentum = options[1], dampening = options[2], decay = options[3];
    for (int64_t item = 0; item < lists.count; item++) {
        struct array grad = grad_of(model, item);
        double *parameter = parts_of(model, item), *velocity = parts_of(model, lists.states[0] + item);
        double *count = parts_of(model, lists.steps + item);
        bool first = count && ++*count == 1;
        for (int64_t i = 0; i < 2 * grad.count; i++) {
            double step = (options[5] != 0 ? -1 : 1) * part_of(grad, i) + decay * parameter[i];
            if (velocity) {
                velocity[i] = momentum * velocity[i] + (first ? step : (1 - dampening) * step);
                step = options[4] != 0 ? step + momentum * velocity[i] : velocity[i];
            }
            parameter[i] -= lr * step;
        }
    }
}

static void adamw(const struct model *model, struct lists lists, const double *options) {
    double lr = options[0], beta1 = options[1], beta2 = options[2], eps = options[3], decay = options[4];
    for (int64_t item = 0; item < lists.count; item++) {
        struct array grad = grad_of(model, item);
        double *parameter = parts_of(model, item), *mean = parts_of(model, lists.states[0] + item);
        double *square = parts_of(model, lists.states[1] + item), step = ++*parts_of(model, lists.steps + item);
        double *spread = options[5] != 0 ? parts_of(model, lists.states[2] + item) : square;
        for (int64_t i = 0; i < 2 * grad.count; i++) {
            /* A real parameter has imaginary parts only here. */
            if (i % 2 && !dtype_in(model->dtype, COMPLEX))
                continue;
            mean[i] = beta1 * mean[i] + (1 - beta1) * (options[6] != 0 ? -1 : 1) * part_of(grad, i);
            square[i] = beta2 * square[i] + (1 - beta2) * part_of(grad, i) * part_of(grad, i);
            spread[i] = fmax(spread[i], square[i]);
            parameter[i] -= lr * decay * parameter[i];
            parameter[i] -= lr * mean[i] / (1 - pow(beta1, step)) / (sqrt(spread[i] / (1 - pow(beta2, step))) + eps);
        }
    }
}

static void step(const struct model *model) {
    add_results(model, 0);
    struct lists lists = {.count = tn_list_size(model->results)};
    for (int i = 0; i < 3; i++)
        lists.states[i] = add_results(model, 2 + i);
    lists.steps = add_results(model, 5);
    struct array given = model_array(model, OPTIONS), skip = model_array(model, SKIP);
    double options[8] = {0};
    for (int64_t i = 0; i < given.count; i++)
        options[i] = creal(given.at[i]);
    if (!skip.at || skip.at[0] == 0)
        (strcmp(model->args[RULE].as.string, "sgd") == 0 ? sgd : adamw)(model, lists, options);
}

#define PAIR "(<2,3> <67>) "
#define POSITIVE_PAIR "(<2,3>{1,0.5} <67>{0.25,2}) "
#define STEPS "(int64<>{0} int64<>{4}) "
#define ADAMW "() " STEPS "() () 'adamw' float64<7>{0.1,0.9,0.999,1e-8,0.01,0,0} "

ROW("_optimizer_step_", INEXACT,
    {PAIR PAIR "() () () () () () 'sgd' float64<6>{0.1,0,0,0,0,0}",
     PAIR PAIR PAIR "() () " STEPS "() () 'sgd' float64<6>{0.1,0.9,0.2,0.01,0,1} -> "
                    "<2,3> <67> <2,3> <67> int64<> int64<>",
     PAIR PAIR PAIR "() () () () () 'sgd' float64<6>{0.1,0.9,0,0.01,1,0}",
     "(<0> <>) (<0> <>) (<0> <>) () () () () () 'sgd' float64<6>{0.1,0.9,0,0,1,0}",
     PAIR PAIR PAIR POSITIVE_PAIR ADAMW "bool<>{0}", PAIR PAIR PAIR POSITIVE_PAIR ADAMW "bool<>{1}",
     "(<67>) (<67>) (<67>) (<67>{0.25,2}) (<67>{1}) (int64<>{2}) () () 'adamw' float64<7>{0.1,0.8,0.9,0.001,0,1,1} -> "
     "<67> <67> <67> <67> int64<>",
     "(<2>) (<3>) () () () () () () 'sgd' float64<6>{0} ! SHAPE item 0 of list 1",
     "(<2>) () () () () () () () 'sgd' float64<6>{0} ! ARGUMENT list 1 holds 0",
     "(<2>) (<2>) () () () (int32<>) () () 'sgd' float64<6>{0} ! ARGUMENT 0-d int64"},
    .results = {[6] = INDEX, INDEX}, .flags = CONTIGUOUS | NO_DERIVATIVE, .model = step);
