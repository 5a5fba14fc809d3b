/* vmap: its options, and the way of inputs into a batch and of outputs out of it. */
#include "core/generator.h"
#include "core/options.h"
#include "transforms/func.h"

static const tn_vmap_options default_options = {.size = sizeof default_options};

void tn_vmap_options_init(tn_vmap_options *options, size_t size) {
    options_write(options, size, &default_options, sizeof default_options);
}

/* The mapped inputs with their samples along dimension 0, and NULL for the others. */
static tn_list *find_batches(tn_list *inputs, const tn_vmap_options *options, int64_t *size) {
    int64_t count = tn_list_size(inputs);
    if (options->in_dims && options->in_dim_count != count - options->shared)
        tn_error_set(TN_ERROR_ARGUMENT, "vmap: got %lld inputs for %lld shared ones and %lld `in_dims`",
                     (long long)count, (long long)options->shared, (long long)options->in_dim_count);
    tn_list *batches = tn_list_new();
    *size = -1;
    for (int64_t i = 0; i < count && !pending_error(); i++) {
        int64_t dim = i < options->shared ? TN_NONE : options->in_dims ? options->in_dims[i - options->shared] : 0;
        tn_tensor *input = dim == TN_NONE ? NULL : unwrap_ended(require_unnamed(tn_list_get(inputs, i)));
        if (input && (dim >= tn_dim(input) || dim < -tn_dim(input)))
            tn_error_set(TN_ERROR_INDEX, "vmap: input %lld, of shape %s, has no dimension %lld to map", (long long)i,
                         tn_dims_text(tn_shape(input)).text, (long long)dim);
        else if (input && *size >= 0 && tn_size(input, dim) != *size)
            tn_error_set(TN_ERROR_SHAPE, "vmap: input %lld has %lld samples, but an earlier one has %lld", (long long)i,
                         (long long)tn_size(input, dim), (long long)*size);
        else if (input)
            *size = tn_size(input, dim);
        tn_list_append(batches, input && dim != 0 ? tn_movedim(input, TN_DIMS(dim), TN_DIMS(0)) : input);
    }
    if (*size < 0)
        tn_error_set(TN_ERROR_ARGUMENT, "vmap: none of the %lld inputs is mapped", (long long)count);
    return batches;
}

/* The outputs for `size` samples from `start` on, along dimension 0. */
static tn_list *run_chunk(struct callable callable, tn_list *inputs, tn_list *batches, int64_t start, int64_t size,
                          tn_randomness randomness) {
    tn_scope scope = tn_scope_begin();
    tn_list *given = tn_list_copy(inputs), *chunks = tn_list_copy(batches);
    for (int64_t i = 0; i < tn_list_size(chunks); i++) {
        tn_tensor *batch = tn_list_get(batches, i);
        if (batch && size != tn_size(batch, 0))
            tn_list_set(chunks, i, tn_narrow(batch, 0, start, size));
    }
    struct transform *transform = transform_begin(TRANSFORM_BATCH);
    if (!transform)
        return tn_scope_end_with(scope, (tn_list *)NULL);
    transform->batch_size = size;
    transform->randomness = randomness;
    for (int64_t i = 0; i < tn_list_size(given); i++)
        if (tn_list_get(chunks, i))
            tn_list_set(given, i, wrap(transform, (struct parts){.value = tn_list_get(chunks, i), .batched = true}));
    tn_list *outputs = run_callable(callable, given);
    for (int64_t i = 0; outputs && i < tn_list_size(outputs); i++) {
        struct parts parts = unwrap(transform, tensor_or_null(unwrap_ended(tn_list_get(outputs, i))));
        tn_list_set(outputs, i, parts.value && !parts.batched ? repeat_for_batch(parts.value, size) : parts.value);
    }
    transform_end(transform);
    return tn_scope_end_with(scope, outputs);
}

static tn_list *run_chunks(struct callable callable, tn_list *inputs, tn_list *batches, int64_t size,
                           const tn_vmap_options *options) {
    bool replays = options->randomness == TN_RANDOMNESS_SAME;
    struct random_log *draws = NULL;
    tn_list *all = tn_list_new(), *outputs = NULL;
    for (int64_t start = 0; start < size && !pending_error(); start += options->chunk_size) {
        tn_scope scope = tn_scope_begin();
        if (draws)
            random_log_replay(draws);
        else if (replays)
            draws = random_log_begin();
        int64_t length = size - start < options->chunk_size ? size - start : options->chunk_size;
        outputs = tn_scope_end_with(scope, run_chunk(callable, inputs, batches, start, length, options->randomness));
        tn_list_extend(all, outputs);
    }
    object_release(draws);
    int64_t count = pending_error() ? 0 : tn_list_size(outputs);
    for (int64_t i = 0; i < count; i++) {
        tn_list *parts = tn_list_new();
        for (int64_t at = i; at < tn_list_size(all); at += count)
            tn_list_append(parts, tn_list_get(all, at));
        tn_list_set(outputs, i, tn_list_get(outputs, i) ? tn_cat(parts, 0) : NULL);
    }
    return outputs;
}

tn_list *run_batched(struct callable callable, tn_list *inputs, const tn_vmap_options *options) {
    int64_t size;
    tn_list *batches = find_batches(inputs, options, &size);
    tn_list *outputs = options->chunk_size > 0 && options->chunk_size < size
                           ? run_chunks(callable, inputs, batches, size, options)
                           : run_chunk(callable, inputs, batches, 0, size, options->randomness);
    for (int64_t i = 0; outputs && options->out_dim != 0 && i < tn_list_size(outputs); i++)
        if (tn_list_get(outputs, i))
            tn_list_set(outputs, i, tn_movedim(tn_list_get(outputs, i), TN_DIMS(0), TN_DIMS(options->out_dim)));
    return pending_error() ? NULL : outputs;
}

static tn_list *call_vmap(tn_list *inputs, void *data) {
    const struct func *func = data;
    return run_batched(func->inner->callable, inputs, &func->options.vmap);
}

tn_func *tn_func_vmap_with(tn_func *inner, const tn_vmap_options *given) {
    tn_vmap_options options = default_options;
    if (!options_read(&options, sizeof options, given, "func_vmap"))
        return NULL;
    int64_t count = options.in_dims ? options.in_dim_count : 0;
    if (options.shared < 0 || options.chunk_size < 0 || count < 0 || count > INT32_MAX)
        tn_error_set(TN_ERROR_ARGUMENT, "func_vmap: `shared`, `chunk_size` or `in_dim_count` is not a count");
    else if ((unsigned)options.randomness > TN_RANDOMNESS_SAME)
        tn_error_set(TN_ERROR_ARGUMENT, "func_vmap: %d is not a tn_randomness", (int)options.randomness);
    struct func *func = func_around(inner, call_vmap, count, "func_vmap");
    if (!func)
        return NULL;
    if (options.in_dims)
        options.in_dims = memcpy(func->tail, options.in_dims, (size_t)count * sizeof *func->tail);
    func->options.vmap = options;
    return handle_new(func);
}

tn_func *tn_func_vmap(tn_func *inner, int64_t shared) {
    tn_vmap_options options = default_options;
    options.shared = shared;
    return tn_func_vmap_with(inner, &options);
}
