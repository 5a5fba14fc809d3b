/* Samples, probabilities and statistics: the checks, conversions and broadcasts around a family's formulas. */
#include "core/caller.h"
#include "distributions/distribution.h"

static tn_tensor *unsupported(const struct distribution *d, const char *what) {
    tn_error_set(TN_ERROR_UNSUPPORTED, "%s: its %s is not available", d->family->name, what);
    return NULL;
}

/* The shape of one number for each event of a value. */
static tn_dims shape_of_events(const struct distribution *d, tn_tensor *value) {
    tn_dims shape = tn_shape(value);
    if (shape.count < d->event.count || !tn_dims_equal(shape_tail(shape, d->event.count), d->event))
        tn_error_set(TN_ERROR_SHAPE, "%s: a value of shape %s does not end with the event shape %s", d->family->name,
                     tn_dims_text(shape).text, tn_dims_text(d->event).text);
    return shape_broadcast(shape_head(shape, shape.count - d->event.count), d->batch, d->family->name);
}

static tn_tensor *argument_for(const struct distribution *d, tn_tensor *value) {
    return d->family->takes_any_dtype && tn_dim(value) > 0 ? value : working(d, value);
}

/* Indices stay indices. */
static tn_tensor *as_result(const struct distribution *d, tn_tensor *tensor) {
    return tn_tensor_dtype(tensor) == TN_INT64 ? tensor : tn_to_dtype(tensor, d->placement.dtype);
}

/* ---- Instances ---- */

struct score instance_score(const struct distribution *d, tn_tensor *value, bool checks) {
    const struct family *family = d->family;
    tn_dims shape = shape_of_events(d, value);
    tn_tensor *x = argument_for(d, value);
    struct score score = {0};
    if (tn_error())
        return score;
    if (family->score)
        score = family->score(d, x, checks);
    else
        score = (struct score){family->log_prob(d, x), checks ? family->support->holds(d, x) : NULL};
    return (struct score){tn_expand(score.log_prob, shape), checks ? tn_expand(score.valid, shape) : NULL};
}

tn_tensor *instance_draw(const struct distribution *d, tn_dims sample_shape, tn_generator *generator,
                         tn_tensor **log_prob) {
    tn_dims shape = shape_join(sample_shape, d->batch, d->family->name);
    shape_join(shape, d->event, d->family->name);
    if (tn_error())
        return NULL;
    if (d->family->draw_scored)
        return as_result(d, d->family->draw_scored(d, shape, generator, log_prob));
    tn_tensor *draws = as_result(d, d->family->draw(d, shape, generator));
    if (log_prob)
        *log_prob = instance_score(d, draws, false).log_prob;
    return draws;
}

static tn_tensor *apply(const struct distribution *d, tn_tensor *(*function)(const struct distribution *, tn_tensor *),
                        const char *what, tn_tensor *value) {
    if (!function || d->event.count > 0)
        return unsupported(d, what);
    tn_dims shape = shape_of_events(d, value);
    tn_tensor *x = argument_for(d, value);
    return tn_error() ? NULL : tn_expand(function(d, x), shape);
}

tn_tensor *instance_cdf(const struct distribution *d, tn_tensor *value) {
    return apply(d, d->family->cdf, "cdf", value);
}

tn_tensor *instance_icdf(const struct distribution *d, tn_tensor *probability) {
    return apply(d, d->family->icdf, "icdf", probability);
}

tn_tensor *instance_statistic(const struct distribution *d, enum statistic which) {
    static const char *const names[STATISTIC_COUNT] = {"mean", "mode", "variance", "entropy"};
    if (!d->family->statistics[which])
        return unsupported(d, names[which]);
    tn_dims shape = which == ENTROPY ? d->batch : shape_join(d->batch, d->event, d->family->name);
    return tn_error() ? NULL : tn_expand(d->family->statistics[which](d), shape);
}

/* ---- The public functions ---- */

static bool open_instance(struct distribution *instance, tn_distribution *handle, const char *caller) {
    const struct distribution *d = distribution_use(handle, caller);
    if (d)
        *instance = distribution_instance(d, d->placement, TN_FLOAT32);
    return d != NULL;
}

static bool open_instance_for(struct distribution *instance, tn_distribution *handle, tn_tensor *value,
                              const char *caller, const char *name) {
    const struct distribution *d = distribution_use(handle, caller);
    struct placement placement = d ? d->placement : (struct placement){0};
    if (!d || !placement_add(&placement, value, caller, name))
        return false;
    *instance = distribution_instance(d, placement, TN_FLOAT32);
    return true;
}

static tn_tensor *find_parameter(const struct distribution *d, const char *name) {
    int64_t event_dim = 0;
    tn_tensor *found = d->family->derived ? d->family->derived(d, name, &event_dim) : NULL;
    for (int i = 0; !found && i < MAX_PARAMETERS && d->parameters[i].name; i++) {
        if (was_given(d, i, name)) {
            found = parameter(d, i);
            event_dim = d->parameters[i].event_dim;
        }
    }
    if (!found) {
        tn_error_set(TN_ERROR_NOT_FOUND, "%s: it has no parameter named \"%s\"", d->family->name, name);
        return NULL;
    }
    return tn_expand(as_result(d, found),
                     shape_join(d->batch, shape_tail(tn_shape(found), event_dim), d->family->name));
}

tn_tensor *tn_distribution_parameter(tn_distribution *distribution, const char *name) {
    struct distribution d;
    if (!name)
        tn_error_set(TN_ERROR_ARGUMENT, "distribution_parameter: `name` is NULL");
    if (!name || !open_instance(&d, distribution, "distribution_parameter"))
        return NULL;
    tn_scope scope = tn_scope_begin();
    return tn_scope_end_with(scope, find_parameter(&d, name));
}

tn_tensor *tn_distribution_sample(tn_distribution *distribution, tn_dims sample_shape, tn_generator *generator) {
    NAME_HANDLE_ERRORS();
    struct distribution d;
    if (!open_instance(&d, distribution, "distribution_sample") ||
        !check_sizes_of(sample_shape, "distribution_sample", "sample_shape"))
        return NULL;
    tn_scope scope = tn_scope_begin();
    tn_no_grad();
    return tn_scope_end_with(scope, tn_detach(instance_draw(&d, sample_shape, generator, NULL)));
}

static tn_status rsample(tn_distribution *distribution, tn_dims sample_shape, tn_generator *generator,
                         tn_tensor **samples, tn_tensor **log_prob) {
    struct distribution d;
    if (!open_instance(&d, distribution, "distribution_rsample") ||
        !check_sizes_of(sample_shape, "distribution_rsample", "sample_shape"))
        return tn_error_code();
    if (!tn_distribution_has_rsample(distribution))
        return tn_error_set(TN_ERROR_UNSUPPORTED, "%s: its samples have no derivative; use tn_distribution_sample",
                            d.family->name);
    tn_scope scope = tn_scope_begin();
    tn_tensor *score = NULL, *draws = instance_draw(&d, sample_shape, generator, log_prob ? &score : NULL);
    tn_list *both = tn_scope_end_with(scope, TN_LIST(draws, log_prob ? as_result(&d, score) : NULL));
    if (both && samples)
        *samples = tn_list_get(both, 0);
    if (both && log_prob)
        *log_prob = tn_list_get(both, 1);
    tn_free(both);
    return tn_error_code();
}

tn_tensor *tn_distribution_rsample(tn_distribution *distribution, tn_dims sample_shape, tn_generator *generator) {
    NAME_HANDLE_ERRORS();
    tn_tensor *samples = NULL;
    rsample(distribution, sample_shape, generator, &samples, NULL);
    return samples;
}

tn_status tn_distribution_rsample_and_log_prob(tn_distribution *distribution, tn_dims sample_shape,
                                               tn_generator *generator, tn_tensor **samples, tn_tensor **log_prob) {
    NAME_HANDLE_ERRORS();
    if (samples)
        *samples = NULL;
    if (log_prob)
        *log_prob = NULL;
    return rsample(distribution, sample_shape, generator, samples, log_prob);
}

static tn_tensor *log_prob_of(tn_distribution *distribution, tn_tensor *value) {
    struct distribution d;
    if (!open_instance_for(&d, distribution, value, "distribution_log_prob", "value"))
        return NULL;
    bool checks = tn_is_distribution_validation_enabled();
    struct score score = instance_score(&d, value, checks);
    if (checks)
        require_all(score.valid, d.family->name, "value",
                    d.family->support ? d.family->support->rule : "in the support");
    return as_result(&d, score.log_prob);
}

tn_tensor *tn_distribution_log_prob(tn_distribution *distribution, tn_tensor *value) {
    tn_scope scope = tn_scope_begin();
    return tn_scope_end_with(scope, log_prob_of(distribution, value));
}

static tn_tensor *cdf_of(tn_distribution *distribution, tn_tensor *value) {
    struct distribution d;
    if (!open_instance_for(&d, distribution, value, "distribution_cdf", "value"))
        return NULL;
    tn_tensor *chances = instance_cdf(&d, value);
    if (tn_is_distribution_validation_enabled())
        require_all(tn_eq(chances, chances), d.family->name, "value",
                    d.base ? "a number, within the range of any bijector" : any_number.rule);
    return as_result(&d, chances);
}

tn_tensor *tn_distribution_cdf(tn_distribution *distribution, tn_tensor *value) {
    tn_scope scope = tn_scope_begin();
    return tn_scope_end_with(scope, cdf_of(distribution, value));
}

static tn_tensor *icdf_of(tn_distribution *distribution, tn_tensor *probability) {
    struct distribution d;
    if (!open_instance_for(&d, distribution, probability, "distribution_icdf", "probability"))
        return NULL;
    if (tn_is_distribution_validation_enabled())
        require_all(unit_interval.holds(&d, probability), d.family->name, "probability", unit_interval.rule);
    return as_result(&d, instance_icdf(&d, probability));
}

tn_tensor *tn_distribution_icdf(tn_distribution *distribution, tn_tensor *probability) {
    tn_scope scope = tn_scope_begin();
    return tn_scope_end_with(scope, icdf_of(distribution, probability));
}

static tn_tensor *statistic_of(tn_distribution *distribution, enum statistic which, const char *caller) {
    struct distribution d;
    if (!open_instance(&d, distribution, caller))
        return NULL;
    tn_scope scope = tn_scope_begin();
    return tn_scope_end_with(scope, as_result(&d, instance_statistic(&d, which)));
}

tn_tensor *tn_distribution_mean(tn_distribution *distribution) {
    return statistic_of(distribution, MEAN, "distribution_mean");
}

tn_tensor *tn_distribution_mode(tn_distribution *distribution) {
    return statistic_of(distribution, MODE, "distribution_mode");
}

tn_tensor *tn_distribution_variance(tn_distribution *distribution) {
    return statistic_of(distribution, VARIANCE, "distribution_variance");
}

tn_tensor *tn_distribution_entropy(tn_distribution *distribution) {
    return statistic_of(distribution, ENTROPY, "distribution_entropy");
}

tn_tensor *tn_distribution_stddev(tn_distribution *distribution) {
    struct distribution d;
    if (!open_instance(&d, distribution, "distribution_stddev"))
        return NULL;
    d.working = TN_FLOAT64; /* which holds the square of any float32 */
    tn_scope scope = tn_scope_begin();
    return tn_scope_end_with(scope, as_result(&d, tn_sqrt(instance_statistic(&d, VARIANCE))));
}
