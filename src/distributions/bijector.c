/* Bijectors: their handles, composition and inversion, and running their steps. */
#include "distributions/bijector.h"

#include "core/heap.h"
#include "core/options.h"

#include <tensor/object.h>

enum { MAX_STEPS = 1 << 20 };

struct bijector_map {
    tn_bijector_type type; /* with a name of its own */
    void *data;
    tn_destructor destroy;
};

/* ---- Handles ---- */

static void map_destroy(void *data) {
    struct bijector_map *map = data;
    destroy_data(map->data, map->destroy);
    free((char *)map->type.name);
    free(map);
}

static void bijector_destroy(void *data) {
    struct bijector *bijector = data;
    for (int64_t i = 0; i < bijector->count; i++)
        tn_free(bijector->steps[i].handle);
    free(bijector);
}

static const tn_object_type map_type = {sizeof(tn_object_type), "a bijector's step", map_destroy};
static const tn_object_type bijector_type = {sizeof(tn_object_type), "a bijector", bijector_destroy};

const struct bijector *bijector_use(tn_bijector *handle, const char *caller) {
    return tn_error() ? NULL : tn_object_data(handle, &bijector_type, caller);
}

static struct bijector *with_room_for(int64_t steps, struct placement placement) {
    struct bijector *made = tn_error() ? NULL : heap_zeroed(1, sizeof *made + (size_t)steps * sizeof made->steps[0]);
    if (made)
        made->placement = placement;
    return made;
}

static void append(struct bijector *bijector, struct bijector_step step) {
    step.handle = tn_keep(tn_ref(step.handle));
    bijector->steps[bijector->count++] = step;
    if (step.map->type.event_dim > bijector->event_dim)
        bijector->event_dim = step.map->type.event_dim;
}

static struct bijector_step step_at(const struct bijector *bijector, enum direction direction, int64_t index) {
    struct bijector_step step = bijector->steps[direction == FORWARDS ? index : bijector->count - 1 - index];
    step.inverted = step.inverted != (direction == BACKWARDS);
    return step;
}

static bool read_type(tn_bijector_type *type, const tn_bijector_type *given) {
    if (tn_error() || !options_read(type, sizeof *type, given, "bijector_new"))
        return false;
    if (!type->name || !type->forward || !type->log_abs_det_jacobian)
        tn_error_set(TN_ERROR_ARGUMENT, "bijector_new: the type needs `name`, `forward` and `log_abs_det_jacobian`");
    else if (type->event_dim < 0 || type->event_dim > TN_MAX_DIMS)
        tn_error_set(TN_ERROR_ARGUMENT, "bijector_new: `event_dim` must be from 0 to %d, but is %lld", TN_MAX_DIMS,
                     (long long)type->event_dim);
    return !tn_error();
}

tn_bijector *bijector_new(const tn_bijector_type *type, void *data, tn_destructor destroy, struct placement placement) {
    tn_bijector_type own = {0};
    struct bijector_map *map = read_type(&own, type) ? heap_alloc(sizeof *map) : NULL;
    if (!map) {
        destroy_data(data, destroy);
        return NULL;
    }
    own.name = heap_string(own.name);
    *map = (struct bijector_map){own, data, destroy};
    void *handle = tn_object_new(&map_type, map);
    struct bijector *made = handle ? with_room_for(1, placement) : NULL;
    if (made)
        append(made, (struct bijector_step){handle, map, false});
    tn_free(handle);
    return made ? tn_object_new(&bijector_type, made) : NULL;
}

tn_bijector *tn_bijector_new(const tn_bijector_type *type, void *data, tn_destructor destroy) {
    return bijector_new(type, data, destroy, (struct placement){0});
}

tn_bijector *tn_inverse_bijector(tn_bijector *bijector) {
    const struct bijector *given = bijector_use(bijector, "inverse_bijector");
    struct bijector *made = given ? with_room_for(given->count, given->placement) : NULL;
    for (int64_t i = 0; made && i < given->count; i++)
        append(made, step_at(given, BACKWARDS, i));
    return made ? tn_object_new(&bijector_type, made) : NULL;
}

tn_bijector *tn_compose_bijectors(tn_bijector *const *bijectors, int64_t count) {
    const char *caller = "compose_bijectors";
    if (count < 0 || (count > 0 && !bijectors)) {
        tn_error_set(TN_ERROR_ARGUMENT, "%s: expected an array and its length, but got %p and %lld", caller,
                     (const void *)bijectors, (long long)count);
        return NULL;
    }
    struct placement placement = {0};
    int64_t steps = 0;
    for (int64_t i = 0; i < count; i++) {
        const struct bijector *part = bijector_use(bijectors[i], caller);
        if (!part || !placement_merge(&placement, part->placement, caller))
            return NULL;
        steps += part->count;
    }
    if (steps > MAX_STEPS)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: %lld maps are more than the limit of %d", caller, (long long)steps,
                     MAX_STEPS);
    struct bijector *made = with_room_for(steps, placement);
    for (int64_t i = 0; made && i < count; i++) {
        const struct bijector *part = bijector_use(bijectors[i], caller);
        for (int64_t k = 0; part && k < part->count; k++)
            append(made, part->steps[k]);
    }
    return made ? tn_object_new(&bijector_type, made) : NULL;
}

bool bijectors_match(const struct bijector *a, const struct bijector *b) {
    bool same = a->count == b->count;
    for (int64_t i = 0; same && i < a->count; i++) {
        const struct bijector_map *ours = a->steps[i].map, *theirs = b->steps[i].map;
        same = ours->type.forward == theirs->type.forward && ours->data == theirs->data &&
               a->steps[i].inverted == b->steps[i].inverted;
    }
    return same;
}

/* ---- Running ---- */

/* Ends the scope of a callback, and checks that it gave a tensor or an error. */
static tn_tensor *returned(tn_scope scope, tn_tensor *result, const struct bijector_map *map, const char *function) {
    if (!result)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: `%s` gave NULL, and recorded no error", map->type.name, function);
    return tn_scope_end_with(scope, tn_error() ? NULL : result);
}

static tn_dims step_shape(struct bijector_step step, tn_dims shape) {
    const tn_bijector_type *type = &step.map->type;
    tn_dims (*function)(tn_dims, void *) = step.inverted ? type->inverse_shape : type->forward_shape;
    if (shape.count < type->event_dim)
        tn_error_set(TN_ERROR_SHAPE, "%s: it maps events of %lld dimensions, but the input has shape %s", type->name,
                     (long long)type->event_dim, tn_dims_text(shape).text);
    if (function && !tn_error()) {
        tn_scope scope = tn_scope_begin();
        int64_t count = shape.count;
        shape = function(shape, step.map->data);
        tn_scope_end(scope);
        if (check_sizes_of(shape, type->name, "the result's shape") && shape.count < count)
            tn_error_set(TN_ERROR_SHAPE, "%s: its result must not have fewer dimensions than its input", type->name);
    }
    return tn_error() ? (tn_dims){.count = -1} : shape;
}

tn_dims bijector_shape(const struct bijector *bijector, enum direction direction, tn_dims shape) {
    for (int64_t i = 0; i < bijector->count; i++)
        shape = step_shape(step_at(bijector, direction, i), shape);
    return shape;
}

static tn_tensor *step_apply(struct bijector_step step, tn_tensor *input) {
    const tn_bijector_type *type = &step.map->type;
    const char *name = step.inverted ? "inverse" : "forward";
    tn_tensor *(*function)(tn_tensor *, void *) = step.inverted ? type->inverse : type->forward;
    tn_dims shape = step_shape(step, tn_shape(input));
    if (!function)
        tn_error_set(TN_ERROR_UNSUPPORTED, "%s: it has no `inverse`", type->name);
    if (!function || tn_error())
        return NULL;
    tn_scope scope = tn_scope_begin();
    tn_tensor *output = returned(scope, function(input, step.map->data), step.map, name);
    if (output && !tn_dims_equal(tn_shape(output), shape))
        tn_error_set(TN_ERROR_SHAPE, "%s: `%s` gave shape %s, where `%s_shape` says %s", type->name, name,
                     tn_dims_text(tn_shape(output)).text, name, tn_dims_text(shape).text);
    return output;
}

/* For each event of `event_dim` dimensions, which is at least the map's own. */
static tn_tensor *step_log_det(struct bijector_step step, tn_tensor *input, tn_tensor *output, int64_t event_dim) {
    const tn_bijector_type *type = &step.map->type;
    tn_tensor *x = step.inverted ? output : input, *y = step.inverted ? input : output;
    if (tn_error())
        return NULL;
    tn_scope scope = tn_scope_begin();
    tn_tensor *own =
        returned(scope, type->log_abs_det_jacobian(x, y, step.map->data), step.map, "log_abs_det_jacobian");
    tn_dims events = shape_head(tn_shape(output), tn_dim(output) - type->event_dim);
    if (own && !shape_expands_to(tn_shape(own), events))
        tn_error_set(TN_ERROR_SHAPE, "%s: `log_abs_det_jacobian` gave shape %s, which does not broadcast to %s",
                     type->name, tn_dims_text(tn_shape(own)).text, tn_dims_text(events).text);
    own = tn_expand(placed(own, tn_tensor_dtype(output), tn_tensor_device(output)), events);
    own = sum_last(own, event_dim - type->event_dim);
    return step.inverted ? tn_neg(own) : own;
}

tn_tensor *bijector_apply(const struct bijector *bijector, enum direction direction, tn_tensor *input,
                          tn_tensor **log_det) {
    /* An element that a later step spreads over an event counts once for each copy, so it is spread first. */
    if (log_det && bijector->count > 1 && bijector->event_dim > 0) {
        tn_dims shape = bijector_shape(bijector, direction, tn_shape(input));
        input = tn_expand(input, bijector_shape(bijector, direction == FORWARDS ? BACKWARDS : FORWARDS, shape));
    }
    tn_tensor *total = log_det && bijector->count == 0 ? tn_zeros_like(input) : NULL;
    for (int64_t i = 0; i < bijector->count && !tn_error(); i++) {
        struct bijector_step step = step_at(bijector, direction, i);
        tn_tensor *output = step_apply(step, input);
        if (log_det) {
            tn_tensor *own = step_log_det(step, input, output, bijector->event_dim);
            total = i > 0 ? tn_add(total, own) : own;
        }
        input = output;
    }
    if (log_det)
        *log_det = total;
    return tn_error() ? NULL : input;
}

tn_tensor *bijector_rises(const struct bijector *bijector, tn_device device) {
    tn_tensor *rises = tn_ones(TN_NO_DIMS, TN_BOOL, device);
    for (int64_t i = 0; i < bijector->count && !tn_error(); i++) {
        const struct bijector_map *map = bijector->steps[i].map;
        if (!map->type.sign) {
            tn_error_set(TN_ERROR_UNSUPPORTED, "%s: it has no `sign`, which cdf and icdf need", map->type.name);
            return NULL;
        }
        tn_scope scope = tn_scope_begin();
        tn_tensor *sign = returned(scope, map->type.sign(map->data), map, "sign");
        rises = tn_logical_xor(rises, tn_lt(sign, tn_int(0)));
    }
    return rises;
}

/* ---- The public functions ---- */

static tn_tensor *run(tn_bijector *handle, enum direction direction, tn_tensor *input, bool wants_log_det,
                      const char *caller) {
    const struct bijector *bijector = bijector_use(handle, caller);
    if (!bijector)
        return NULL;
    tn_scope scope = tn_scope_begin();
    struct placement placement = bijector->placement;
    tn_tensor *log_det = NULL;
    placement_add(&placement, input, caller, direction == FORWARDS ? "x" : "y");
    input = placed(input, placement_dtype(placement), placement.device);
    tn_tensor *output = bijector_apply(bijector, direction, input, wants_log_det ? &log_det : NULL);
    return tn_scope_end_with(scope, tn_error() ? NULL : wants_log_det ? log_det : output);
}

tn_tensor *tn_bijector_forward(tn_bijector *bijector, tn_tensor *x) {
    return run(bijector, FORWARDS, x, false, "bijector_forward");
}

tn_tensor *tn_bijector_inverse(tn_bijector *bijector, tn_tensor *y) {
    return run(bijector, BACKWARDS, y, false, "bijector_inverse");
}

tn_tensor *tn_bijector_log_abs_det_jacobian(tn_bijector *bijector, tn_tensor *x) {
    return run(bijector, FORWARDS, x, true, "bijector_log_abs_det_jacobian");
}

int64_t tn_bijector_event_dim(tn_bijector *bijector) {
    const struct bijector *found = tn_object_data(bijector, &bijector_type, "bijector_event_dim");
    return found ? found->event_dim : -1;
}
