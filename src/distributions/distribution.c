/* Making distributions, their handles, and what families have in common. */
#include "distributions/distribution.h"

#include "core/heap.h"

#include <tensor/object.h>

/* ---- Constraints. NaN fails each, as it fails a comparison. ---- */

static tn_tensor *is_any_number(const struct distribution *d, tn_tensor *x) {
    (void)d;
    return tn_eq(x, x);
}

static tn_tensor *is_finite(const struct distribution *d, tn_tensor *x) {
    (void)d;
    return tn_isfinite(x);
}

static tn_tensor *is_positive(const struct distribution *d, tn_tensor *x) {
    (void)d;
    return tn_logical_and(tn_gt(x, tn_int(0)), tn_lt(x, tn_float(INFINITY)));
}

static tn_tensor *is_not_negative(const struct distribution *d, tn_tensor *x) {
    (void)d;
    return tn_logical_and(tn_ge(x, tn_int(0)), tn_lt(x, tn_float(INFINITY)));
}

static tn_tensor *is_in_unit_interval(const struct distribution *d, tn_tensor *x) {
    (void)d;
    return tn_logical_and(tn_ge(x, tn_int(0)), tn_le(x, tn_int(1)));
}

const struct constraint any_number = {"a number, and not NaN", is_any_number};
const struct constraint finite_number = {"finite", is_finite};
const struct constraint positive_number = {"positive and finite", is_positive};
const struct constraint not_negative_number = {"finite and not negative", is_not_negative};
const struct constraint unit_interval = {"from 0 to 1", is_in_unit_interval};

/* ---- Handles ---- */

static void distribution_destroy(void *data) {
    struct distribution *d = data;
    for (int i = 0; i < MAX_PARAMETERS; i++)
        tn_free(d->parameters[i].tensor);
    tn_free(d->base);
    tn_free(d->weights);
    tn_free(d->bijector);
    free(d);
}

static const tn_object_type distribution_type = {sizeof(tn_object_type), "a distribution", distribution_destroy};

tn_distribution *distribution_publish(const struct distribution *d) {
    struct distribution *copy = tn_error() ? NULL : heap_alloc(sizeof *copy);
    if (!copy)
        return NULL;
    *copy = *d;
    for (int i = 0; i < MAX_PARAMETERS; i++)
        copy->parameters[i].tensor = tn_keep(tn_ref(d->parameters[i].tensor));
    copy->base = tn_keep(tn_ref(d->base));
    copy->weights = tn_keep(tn_ref(d->weights));
    copy->bijector = tn_keep(tn_ref(d->bijector));
    return tn_object_new(&distribution_type, copy);
}

const struct distribution *distribution_inspect(tn_distribution *handle, const char *caller) {
    return tn_object_data(handle, &distribution_type, caller);
}

const struct distribution *distribution_use(tn_distribution *handle, const char *caller) {
    return tn_error() ? NULL : distribution_inspect(handle, caller);
}

struct distribution distribution_instance(const struct distribution *d, struct placement placement, tn_dtype least) {
    struct distribution instance = *d;
    instance.placement = placement;
    instance.placement.dtype = placement_dtype(placement);
    bool is_wide = d->family->needs_float64 || least == TN_FLOAT64 || placement.dtype == TN_FLOAT64;
    instance.working = is_wide ? TN_FLOAT64 : TN_FLOAT32;
    return instance;
}

/* ---- Making ---- */

static bool add_parameter(struct distribution *d, const struct parameter *given) {
    const char *caller = d->family->name;
    if (!placement_add(&d->placement, given->tensor, caller, given->name))
        return false;
    tn_dims shape = tn_shape(given->tensor);
    if (shape.count < given->event_dim || (given->event_dim > 0 && shape.at[shape.count - 1] == 0))
        tn_error_set(TN_ERROR_SHAPE, "%s: `%s` must end with a %s that is not empty, but has shape %s", caller,
                     given->name, given->event_dim == 1 ? "vector" : "matrix", tn_dims_text(shape).text);
    d->batch = shape_broadcast(d->batch, shape_head(shape, shape.count - given->event_dim), caller);
    return !tn_error();
}

static tn_distribution *make(const struct family *family, const struct parameter *parameters) {
    struct distribution d = {.family = family};
    int count = 0;
    for (; count < MAX_PARAMETERS && parameters[count].name; count++) {
        d.parameters[count] = parameters[count];
        if (!add_parameter(&d, &parameters[count]))
            return NULL;
    }
    struct distribution instance = distribution_instance(&d, d.placement, TN_FLOAT32);
    for (int i = 0; i < count && tn_is_distribution_validation_enabled(); i++) {
        const struct constraint *constraint = parameters[i].constraint;
        if (!require_all(constraint->holds(&instance, parameter(&instance, i)), family->name, parameters[i].name,
                         constraint->rule))
            return NULL;
    }
    if (family->prepare)
        family->prepare(&instance);
    instance.placement = d.placement;
    return distribution_publish(&instance);
}

tn_distribution *distribution_new(const struct family *family, const struct parameter *parameters) {
    tn_scope scope = tn_scope_begin();
    return tn_scope_end_with(scope, make(family, parameters));
}

tn_distribution *tn_distribution_expand(tn_distribution *distribution, tn_dims batch_shape) {
    const struct distribution *d = distribution_use(distribution, "distribution_expand");
    if (!d || !check_sizes_of(batch_shape, "distribution_expand", "batch_shape"))
        return NULL;
    if (!shape_expands_to(d->batch, batch_shape))
        tn_error_set(TN_ERROR_SHAPE, "distribution_expand: a batch of shape %s does not broadcast to %s",
                     tn_dims_text(d->batch).text, tn_dims_text(batch_shape).text);
    struct distribution expanded = *d;
    expanded.batch = batch_shape;
    return distribution_publish(&expanded);
}

/* ---- Inspecting ---- */

tn_dims tn_distribution_batch_shape(tn_distribution *distribution) {
    const struct distribution *d = distribution_inspect(distribution, "distribution_batch_shape");
    return d ? d->batch : (tn_dims){.count = -1};
}

tn_dims tn_distribution_event_shape(tn_distribution *distribution) {
    const struct distribution *d = distribution_inspect(distribution, "distribution_event_shape");
    return d ? d->event : (tn_dims){.count = -1};
}

bool tn_distribution_has_rsample(tn_distribution *distribution) {
    const struct distribution *d = distribution_inspect(distribution, "distribution_has_rsample");
    return d && d->family->reparameterised && (!d->base || tn_distribution_has_rsample(d->base));
}

/* ---- For the families ---- */

tn_tensor *undefined_statistic(const struct distribution *d) {
    return constant(d, NAN);
}

/* Nothing here fills a tensor in place, so that vmap can give each item of its batch other numbers. */
static tn_tensor *noise(const char *op, const struct distribution *d, tn_dims shape, tn_generator *generator) {
    return tn_call_tensor(tn_op_find(op), TN_ARGS(tn_value_dims(&shape), tn_value_generator(generator),
                                                  tn_value_int(d->working), tn_value_device(d->placement.device)));
}

tn_tensor *normal_noise(const struct distribution *d, tn_dims shape, tn_generator *generator) {
    return noise("randn.generator", d, shape, generator);
}

tn_tensor *uniform_noise(const struct distribution *d, tn_dims shape, tn_generator *generator) {
    return tn_clamp_min(noise("rand.generator", d, shape, generator), tn_float(gap_below_one(d->working) / 2));
}

tn_tensor *draw_by_op(const char *op, tn_tensor *parameters, tn_dims shape, tn_generator *generator) {
    return tn_call_tensor(tn_op_find(op),
                          TN_ARGS(tn_value_tensor(tn_expand(parameters, shape)), tn_value_generator(generator)));
}

tn_tensor *kept_positive(const struct distribution *d, tn_tensor *draws) {
    return tn_clamp_min(draws, tn_float(smallest_normal_of(d->placement.dtype)));
}
