/* Distributions that are made of others: independent, mixture and transformed. */
#include "distributions/bijector.h"
#include "distributions/distribution.h"

/* Calls recurse through the parts, with a few kilobytes of stack for each. */
enum { MAX_DEPTH = 32 };

/* An instance of a part, with the placement of the whole and this batch shape. The handle is one that `d` keeps alive,
   so the look-up cannot fail. */
static struct distribution part_of(const struct distribution *d, tn_distribution *handle, tn_dims batch) {
    struct distribution part =
        distribution_instance(distribution_inspect(handle, d->family->name), d->placement, d->working);
    part.batch = batch;
    return part;
}

static struct distribution base_of(const struct distribution *d) {
    return part_of(d, d->base, shape_join(d->batch, d->absorbed, d->family->name));
}

static tn_dims sample_shape_of(const struct distribution *d, tn_dims shape) {
    return shape_head(shape, shape.count - d->batch.count);
}

/* Starts a distribution that absorbs the last `count` dimensions of `batch`, to which the batch of `base` broadcasts.
 */
static struct distribution wrapping(const struct family *family, tn_distribution *handle,
                                    const struct distribution *base, tn_dims batch, int64_t count) {
    if (base->depth >= MAX_DEPTH)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: distributions nest at most %d deep", family->name, MAX_DEPTH);
    return (struct distribution){.family = family,
                                 .batch = shape_head(batch, batch.count - count),
                                 .event = base->event,
                                 .placement = base->placement,
                                 .base = handle,
                                 .absorbed = shape_tail(batch, count),
                                 .depth = base->depth + 1};
}

/* ---- Independent ---- */

static tn_tensor *independent_draw(const struct distribution *d, tn_dims shape, tn_generator *generator,
                                   tn_tensor **log_prob) {
    struct distribution base = base_of(d);
    tn_tensor *draws = instance_draw(&base, sample_shape_of(d, shape), generator, log_prob);
    if (log_prob)
        *log_prob = sum_last(*log_prob, d->absorbed.count);
    return draws;
}

static struct score independent_score(const struct distribution *d, tn_tensor *x, bool checks) {
    struct distribution base = base_of(d);
    struct score each = instance_score(&base, x, checks);
    return (struct score){sum_last(each.log_prob, d->absorbed.count),
                          checks ? all_last(each.valid, d->absorbed.count) : NULL};
}

static tn_tensor *base_statistic(const struct distribution *d, enum statistic which) {
    struct distribution base = base_of(d);
    return instance_statistic(&base, which);
}

static tn_tensor *base_mean(const struct distribution *d) {
    return base_statistic(d, MEAN);
}

static tn_tensor *base_mode(const struct distribution *d) {
    return base_statistic(d, MODE);
}

static tn_tensor *base_variance(const struct distribution *d) {
    return base_statistic(d, VARIANCE);
}

static tn_tensor *independent_entropy(const struct distribution *d) {
    return sum_last(base_statistic(d, ENTROPY), d->absorbed.count);
}

static tn_tensor *kl_of_bases(const struct distribution *p, const struct distribution *q) {
    if (p->absorbed.count != q->absorbed.count)
        return NULL;
    struct distribution ours = base_of(p), theirs = base_of(q);
    return sum_last(instance_kl(&ours, &theirs), p->absorbed.count);
}

static const struct family independent_family = {
    .name = "independent_distribution",
    .takes_any_dtype = true,
    .reparameterised = true,
    .draw_scored = independent_draw,
    .score = independent_score,
    .statistics = {base_mean, base_mode, base_variance, independent_entropy},
    .kl = kl_of_bases,
};

tn_distribution *tn_independent_distribution(tn_distribution *base, int64_t batch_dims) {
    const char *caller = independent_family.name;
    const struct distribution *inner = distribution_use(base, caller);
    if (!inner)
        return NULL;
    if (batch_dims < 0 || batch_dims > inner->batch.count) {
        tn_error_set(TN_ERROR_ARGUMENT, "%s: cannot take %lld dimensions from a batch of shape %s", caller,
                     (long long)batch_dims, tn_dims_text(inner->batch).text);
        return NULL;
    }
    struct distribution d = wrapping(&independent_family, base, inner, inner->batch, batch_dims);
    d.event = shape_join(d.absorbed, inner->event, caller);
    return distribution_publish(&d);
}

/* ---- Mixture. The components lie along the dimension before the event. ---- */

static int64_t component_dim(const struct distribution *d) {
    return -1 - d->event.count;
}

static struct distribution weights_of(const struct distribution *d) {
    return part_of(d, d->weights, d->batch);
}

static tn_tensor *with_event_dims(const struct distribution *d, tn_tensor *tensor) {
    for (int64_t i = 0; i < d->event.count; i++)
        tensor = tn_unsqueeze(tensor, -1);
    return tensor;
}

static tn_tensor *average(const struct distribution *d, tn_tensor *of_components) {
    struct distribution weights = weights_of(d);
    return tn_sum_dim(tn_mul(with_event_dims(d, categorical_probs(&weights)), of_components), TN_DIMS(component_dim(d)),
                      false);
}

static tn_tensor *mixture_draw(const struct distribution *d, tn_dims shape, tn_generator *generator) {
    struct distribution weights = weights_of(d), components = base_of(d);
    tn_tensor *choices = instance_draw(&weights, sample_shape_of(d, shape), generator, NULL);
    tn_tensor *draws = instance_draw(&components, sample_shape_of(d, shape), generator, NULL);
    tn_tensor *index = with_event_dims(d, tn_unsqueeze(choices, -1));
    return tn_squeeze_dim(tn_take_along_dim(draws, index, component_dim(d)), component_dim(d));
}

/* A value need only lie in the support of one component. */
static struct score mixture_score(const struct distribution *d, tn_tensor *x, bool checks) {
    struct distribution weights = weights_of(d), components = base_of(d);
    struct score each = instance_score(&components, tn_unsqueeze(x, component_dim(d)), checks);
    tn_tensor *logs = checks ? tn_where(each.valid, each.log_prob, tn_float(-INFINITY)) : each.log_prob;
    return (struct score){tn_logsumexp(tn_add(logs, categorical_logits(&weights)), TN_DIMS(-1), false),
                          checks ? tn_any_dim(each.valid, TN_DIMS(-1), false) : NULL};
}

static tn_tensor *mixture_cdf(const struct distribution *d, tn_tensor *x) {
    struct distribution components = base_of(d);
    return average(d, instance_cdf(&components, tn_unsqueeze(x, -1)));
}

static tn_tensor *mixture_mean(const struct distribution *d) {
    return average(d, base_mean(d));
}

static tn_tensor *mixture_variance(const struct distribution *d) {
    tn_tensor *means = base_mean(d), *offsets = tn_sub(means, tn_unsqueeze(average(d, means), component_dim(d)));
    return average(d, tn_add(base_variance(d), tn_square(offsets)));
}

static const struct family mixture_family = {
    .name = "mixture_distribution",
    .takes_any_dtype = true,
    .draw = mixture_draw,
    .score = mixture_score,
    .cdf = mixture_cdf,
    .statistics = {[MEAN] = mixture_mean, [VARIANCE] = mixture_variance},
};

tn_distribution *tn_mixture_distribution(tn_distribution *categorical, tn_distribution *components) {
    const char *caller = mixture_family.name;
    const struct distribution *weights = distribution_use(categorical, caller);
    const struct distribution *base = distribution_use(components, caller);
    if (!weights || !base)
        return NULL;
    if (weights->family != &categorical_family) {
        tn_error_set(TN_ERROR_ARGUMENT, "%s: the weights must be a categorical_distribution, but are a %s", caller,
                     weights->family->name);
        return NULL;
    }
    int64_t count = tn_size(weights->parameters[0].tensor, -1);
    if (base->batch.count == 0 || base->batch.at[base->batch.count - 1] != count)
        tn_error_set(TN_ERROR_SHAPE,
                     "%s: there are %lld weights, so the components' batch must end with that, but is %s", caller,
                     (long long)count, tn_dims_text(base->batch).text);
    struct distribution d = wrapping(&mixture_family, components, base, base->batch, 1);
    d.weights = categorical;
    d.batch = shape_broadcast(d.batch, weights->batch, caller);
    placement_merge(&d.placement, weights->placement, caller);
    return distribution_publish(&d);
}

/* ---- Transformed. A bijector sees the dtype of the results, which is that of any module inside it. ---- */

static tn_tensor *through_bijector(const struct distribution *d, enum direction direction, tn_tensor *input,
                                   tn_tensor **log_det) {
    const struct bijector *bijector = bijector_use(d->bijector, d->family->name);
    if (!bijector)
        return NULL;
    tn_tensor *output = bijector_apply(bijector, direction, tn_to_dtype(input, d->placement.dtype), log_det);
    if (log_det)
        *log_det = sum_last(*log_det, d->event.count - bijector->event_dim);
    return output;
}

static tn_tensor *rises(const struct distribution *d) {
    const struct bijector *bijector = bijector_use(d->bijector, d->family->name);
    return bijector ? bijector_rises(bijector, d->placement.device) : NULL;
}

static tn_tensor *transformed_draw(const struct distribution *d, tn_dims shape, tn_generator *generator,
                                   tn_tensor **log_prob) {
    tn_tensor *log_det = NULL, *x = independent_draw(d, shape, generator, log_prob);
    tn_tensor *y = through_bijector(d, FORWARDS, x, log_prob ? &log_det : NULL);
    if (log_prob)
        *log_prob = tn_sub(*log_prob, log_det);
    return y;
}

static struct score transformed_score(const struct distribution *d, tn_tensor *y, bool checks) {
    tn_tensor *log_det = NULL, *x = through_bijector(d, BACKWARDS, y, &log_det);
    struct score inner = independent_score(d, x, checks);
    return (struct score){tn_add(inner.log_prob, log_det),
                          checks ? tn_logical_and(inner.valid, all_last(tn_isfinite(x), d->event.count)) : NULL};
}

static tn_tensor *transformed_cdf(const struct distribution *d, tn_tensor *y) {
    struct distribution base = base_of(d);
    tn_tensor *below = instance_cdf(&base, through_bijector(d, BACKWARDS, y, NULL));
    return tn_where(rises(d), below, one_minus(below));
}

static tn_tensor *transformed_icdf(const struct distribution *d, tn_tensor *u) {
    struct distribution base = base_of(d);
    u = working(d, u);
    return through_bijector(d, FORWARDS, instance_icdf(&base, tn_where(rises(d), u, one_minus(u))), NULL);
}

/* A bijector leaves the divergence as it is. */
static tn_tensor *transformed_kl(const struct distribution *p, const struct distribution *q) {
    const struct bijector *ours = bijector_use(p->bijector, "kl_divergence");
    const struct bijector *theirs = bijector_use(q->bijector, "kl_divergence");
    return ours && theirs && bijectors_match(ours, theirs) ? kl_of_bases(p, q) : NULL;
}

static const struct family transformed_family = {
    .name = "transformed_distribution",
    .takes_any_dtype = true,
    .reparameterised = true,
    .draw_scored = transformed_draw,
    .score = transformed_score,
    .cdf = transformed_cdf,
    .icdf = transformed_icdf,
    .kl = transformed_kl,
};

tn_distribution *tn_transformed_distribution(tn_distribution *base, tn_bijector *bijector) {
    const char *caller = transformed_family.name;
    const struct distribution *inner = distribution_use(base, caller);
    const struct bijector *map = bijector_use(bijector, caller);
    if (!inner || !map)
        return NULL;
    /* The bijector's parameters may widen the batch, and each new item then needs a draw of its own. */
    tn_dims after = bijector_shape(map, FORWARDS, shape_join(inner->batch, inner->event, caller));
    tn_dims before = bijector_shape(map, BACKWARDS, after);
    if (tn_error())
        return NULL;
    tn_dims batch = shape_head(before, before.count - inner->event.count);
    if (before.count != after.count || !shape_expands_to(inner->batch, batch) ||
        !tn_dims_equal(shape_tail(before, inner->event.count), inner->event)) {
        tn_error_set(TN_ERROR_SHAPE,
                     "%s: the bijector maps back to shape %s, which does not suit a batch of %s and events of %s",
                     caller, tn_dims_text(before).text, tn_dims_text(inner->batch).text,
                     tn_dims_text(inner->event).text);
        return NULL;
    }
    int64_t event_dim = map->event_dim > inner->event.count ? map->event_dim : inner->event.count;
    struct distribution d = wrapping(&transformed_family, base, inner, batch, event_dim - inner->event.count);
    d.event = shape_tail(after, event_dim);
    d.bijector = bijector;
    placement_merge(&d.placement, map->placement, caller);
    return distribution_publish(&d);
}
