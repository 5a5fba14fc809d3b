/* Rows for the fused optimizer steps. The models follow the algorithms in PyTorch's manual. */
#include "ops/table/model.h"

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

static void sgd(const struct model *model) {
    add_results(model, 0);
    int64_t count = add_results(model, 2);
    double lr = creal(model_array(model, 3).at[0]), momentum = model_real(model, 4, 0);
    double dampening = model_real(model, 5, 0), decay = model_real(model, 6, 0), sign = model_int(model, 8, 0) ? -1 : 1;
    for (int64_t item = 0; item < count; item++) {
        struct array grad = grad_of(model, item);
        double *parameter = parts_of(model, item), *velocity = parts_of(model, count + item);
        for (int64_t i = 0; i < 2 * grad.count; i++) {
            double step = sign * part_of(grad, i) + decay * parameter[i];
            if (velocity) {
                velocity[i] = model_int(model, 9, 0) ? step : momentum * velocity[i] + (1 - dampening) * step;
                step = model_int(model, 7, 0) ? step + momentum * velocity[i] : velocity[i];
            }
            parameter[i] -= lr * step;
        }
    }
}

static void adamw(const struct model *model) {
    add_results(model, 0);
    int64_t count = add_results(model, 2), squares = add_results(model, 3), largest = add_results(model, 4);
    int64_t steps = add_results(model, 5);
    double lr = creal(model_array(model, 6).at[0]), beta1 = model_real(model, 7, 0), beta2 = model_real(model, 8, 0);
    double eps = model_real(model, 9, 0), decay = model_real(model, 10, 0), sign = model_int(model, 12, 0) ? -1 : 1;
    for (int64_t item = 0; item < count; item++) {
        struct array grad = grad_of(model, item);
        double *parameter = parts_of(model, item), *mean = parts_of(model, count + item);
        double *square = parts_of(model, squares + item), step = ++*parts_of(model, steps + item);
        double *spread = model_int(model, 11, 0) ? parts_of(model, largest + item) : square;
        for (int64_t i = 0; i < 2 * grad.count; i++) {
            /* A real parameter has imaginary parts only here. */
            if (i % 2 && !dtype_in(model->dtype, COMPLEX))
                continue;
            mean[i] = beta1 * mean[i] + (1 - beta1) * sign * part_of(grad, i);
            square[i] = beta2 * square[i] + (1 - beta2) * part_of(grad, i) * part_of(grad, i);
            spread[i] = fmax(spread[i], square[i]);
            parameter[i] -= lr * decay * parameter[i];
            parameter[i] -= lr * mean[i] / (1 - pow(beta1, step)) / (sqrt(spread[i] / (1 - pow(beta2, step))) + eps);
        }
    }
}

#define PAIR "(<2,3> <67>) "
#define POSITIVE_PAIR "(<2,3>{1,0.5} <67>{0.25,2}) "
#define STEPS "(int64<>{0} int64<>{4}) "

ROW("_sgd_step_", INEXACT,
    {PAIR PAIR "() float64<>{0.1} 0 0 0 False False False",
     PAIR PAIR PAIR "float64<>{0.1} 0.9 0.2 0.01 False True False",
     PAIR PAIR PAIR "float64<>{0.1} 0.9 0 0.01 True False True",
     "(<0> <>) (<0> <>) (<0> <>) float64<>{0.1} 0.9 0 0 True False False",
     "(<2>) (<3>) () float64<>{0.1} 0 0 0 False False False ! SHAPE item 0 of list 1"},
    .flags = CONTIGUOUS | NO_DERIVATIVE, .model = sgd);
ROW("_adamw_step_", INEXACT,
    {PAIR PAIR PAIR POSITIVE_PAIR "() " STEPS "float64<>{0.1} 0.9 0.999 1e-8 0.01 False False",
     "(<67>) (<67>) (<67>) (<67>{0.25,2}) (<67>{1}) (int64<>{2}) float64<>{0.1} 0.8 0.9 0.001 0 True True -> "
     "<67> <67> <67> <67> int64<>"},
    .results = {[6] = INDEX, INDEX}, .flags = CONTIGUOUS | NO_DERIVATIVE, .model = adamw);
