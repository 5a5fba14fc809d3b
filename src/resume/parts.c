/* The objects that a training state names, and how each kind gives and takes its state. */
#include "resume/parts.h"
#include "core/error.h"
#include "core/handle.h"
#include "core/heap.h"
#include "core/options.h"
#include "nn/state.h"

#include <inttypes.h>
#include <string.h>
#include <tensor/core.h>
#include <tensor/creation.h>
#include <tensor/list.h>
#include <tensor/random.h>

static const struct {
    const char *name;
    enum object_kind object_kind;
} kinds[PART_KINDS] = {
    [PART_TENSORS] = {"tensors", KIND_LIST},          [PART_GENERATOR] = {"generator", KIND_GENERATOR},
    [PART_SCALER] = {"scaler", KIND_SCALER},          [PART_SCHEDULER] = {"scheduler", KIND_SCHEDULER},
    [PART_LOADER] = {"loader", KIND_LOADER},          [PART_AVERAGE] = {"average", KIND_AVERAGE},
    [PART_OPTIMIZER] = {"optimizer", KIND_OPTIMIZER}, [PART_MODULE] = {"module", KIND_MODULE},
};

const char *part_kind_name(enum part_kind kind) {
    return kinds[kind].name;
}

/* ---- Listing the parts ---- */

static const tn_training_state defaults = {.size = sizeof defaults};

void tn_training_state_init(tn_training_state *state, size_t size) {
    options_write(state, size, &defaults, sizeof defaults);
}

static enum part_kind kind_of(const tn_training_part *other, const char *caller) {
    const struct slot *slot = slot_find((uintptr_t)other->object);
    for (enum part_kind kind = 0; slot && kind < PART_KINDS; kind++)
        if (slot->object->kind == kinds[kind].object_kind)
            return kind;
    tn_error_set(TN_ERROR_HANDLE, "%s: `%s` is not a live handle to an object whose state can be saved", caller,
                 other->name);
    return PART_TENSORS;
}

static void add_other(struct parts *parts, const tn_training_part *other, const char *caller) {
    static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
    const char *name = other->name ? other->name : "";
    size_t length = strspn(name, allowed);
    if (length == 0 || length > LONGEST_PART_NAME || name[length])
        tn_error_set(TN_ERROR_ARGUMENT, "%s: a part's name has 1 to %d letters, digits and underscores, unlike \"%s\"",
                     caller, LONGEST_PART_NAME, name);
    for (int64_t i = 0; i < parts->count; i++)
        if (strcmp(parts->at[i].name, name) == 0)
            tn_error_set(TN_ERROR_ARGUMENT, "%s: the name `%s` is taken", caller, name);
    if (!pending_error())
        parts->at[parts->count++] = (struct part){name, other->object, .kind = kind_of(other, caller)};
}

static void check_tensors(const struct part *part, const char *caller) {
    for (int64_t i = 0; !pending_error() && i < tn_list_size(part->object); i++) {
        const char *name = tn_list_name(part->object, i);
        if (!name || tn_list_index(part->object, name) != i || !tn_list_get(part->object, i))
            tn_error_set(TN_ERROR_ARGUMENT, "%s: item %" PRId64 " of `%s` must be a tensor with a name of its own",
                         caller, i, part->name);
    }
}

/* Drops the members that are NULL, which have served to reserve their names, and checks the rest. */
static void keep_given(struct parts *parts, const char *caller) {
    int64_t kept = 0;
    for (int64_t i = 0; i < parts->count; i++) {
        struct part part = parts->at[i];
        if (!part.object || !handle_use(part.object, kinds[part.kind].object_kind, caller))
            continue;
        if (part.kind == PART_TENSORS)
            check_tensors(&part, caller);
        parts->at[kept++] = part;
    }
    parts->count = kept;
}

static int compare_parts(const void *a, const void *b) {
    const struct part *first = a, *second = b;
    return first->kind != second->kind ? (int)first->kind - (int)second->kind : strcmp(first->name, second->name);
}

struct parts parts_of(const tn_training_state *given, const char *caller) {
    tn_training_state state = defaults;
    if (require_pointer(given, caller, "state"))
        options_read(&state, sizeof state, given, caller);
    if (state.other_count < 0 || state.other_count > MOST_OTHERS)
        tn_error_set(TN_ERROR_ARGUMENT, "%s: `other_count` must be from 0 to %d, but is %" PRId64, caller, MOST_OTHERS,
                     state.other_count);
    if (pending_error() || (state.other_count > 0 && !require_pointer(state.others, caller, "others")))
        return (struct parts){0};

    struct parts parts = {.step = tn_from_data(&state.step, TN_NO_DIMS, TN_INT64, tn_cpu())};
    tn_list *step = tn_list_new();
    tn_list_append_named(step, "count", parts.step);
    const struct part members[] = {
        {"step", step, .kind = PART_TENSORS},
        {"random", tn_default_generator(), .kind = PART_GENERATOR},
        {"model", state.model, .kind = PART_MODULE},
        {"optimizer", state.optimizer, .kind = PART_OPTIMIZER},
        {"scheduler", state.scheduler, .kind = PART_SCHEDULER},
        {"scaler", state.scaler, .kind = PART_SCALER},
        {"loader", state.loader, .kind = PART_LOADER},
        {"average", state.average, .kind = PART_AVERAGE},
        {"extra", state.extra, .kind = PART_TENSORS},
    };
    parts.at = heap_alloc(sizeof members + (size_t)state.other_count * sizeof *members);
    if (!parts.at)
        return parts;
    memcpy(parts.at, members, sizeof members);
    parts.count = sizeof members / sizeof *members;
    for (int64_t i = 0; i < state.other_count && !pending_error(); i++)
        add_other(&parts, &state.others[i], caller);
    keep_given(&parts, caller);
    qsort(parts.at, (size_t)parts.count, sizeof *parts.at, compare_parts);
    return parts;
}

/* ---- Their state ---- */

/* The two numbers are unsigned, and an int64 holds their bits. */
static tn_list *generator_state(tn_generator *generator) {
    uint64_t seed = 0, offset = 0;
    tn_generator_get_state(generator, &seed, &offset);
    tn_list *state = tn_list_new();
    tn_list_append_named(state, "seed", tn_from_data(&seed, TN_NO_DIMS, TN_INT64, tn_cpu()));
    tn_list_append_named(state, "offset", tn_from_data(&offset, TN_NO_DIMS, TN_INT64, tn_cpu()));
    return pending_error() ? NULL : state;
}

struct generator_place {
    uint64_t seed, offset;
};

static void settle_generator(void *generator, void *data) {
    const struct generator_place *place = data;
    if (!pending_error())
        tn_generator_set_state(handle_share(generator), place->seed, place->offset);
}

static void stage_generator(struct changes *changes, void *generator, tn_list *state) {
    tn_list *expected = generator_state(generator);
    if (!expected || !state_fits(expected, state, "the generator"))
        return;
    int64_t seed = tn_item_int(tn_list_find(state, "seed")), offset = tn_item_int(tn_list_find(state, "offset"));
    struct generator_place *place =
        changes_defer(changes, handle_get(generator, KIND_GENERATOR, "the generator"), settle_generator, sizeof *place);
    if (place)
        *place = (struct generator_place){(uint64_t)seed, (uint64_t)offset};
}

static void stage_tensors(struct changes *changes, void *tensors, tn_list *state) {
    if (!state_fits(tensors, state, "the list"))
        return;
    for (int64_t i = 0; !pending_error() && i < tn_list_size(tensors); i++) {
        tn_tensor *target = tn_list_get(tensors, i), *value = tn_list_find(state, tn_list_name(tensors, i));
        /* This changes no value, and fails if the tensor cannot be written to. */
        tn_copy_(target, target);
        changes_copy(changes, target, tn_to_device(value, tn_tensor_device(target)));
    }
}

tn_list *part_state(const struct part *part) {
    switch (part->kind) {
    case PART_GENERATOR:
        return generator_state(part->object);
    case PART_SCALER:
        return tn_scaler_state_dict(part->object);
    case PART_SCHEDULER:
        return tn_scheduler_state_dict(part->object);
    case PART_LOADER:
        return tn_loader_state_dict(part->object);
    case PART_AVERAGE:
        return tn_average_state_dict(part->object);
    case PART_OPTIMIZER:
        return tn_optimizer_state_dict(part->object);
    case PART_MODULE:
        return tn_module_state_dict(part->object);
    default:
        return tn_list_copy(part->object);
    }
}

void part_stage(const struct part *part, struct changes *changes) {
    static const state_stager stagers[PART_KINDS] = {
        [PART_TENSORS] = stage_tensors,           [PART_GENERATOR] = stage_generator,
        [PART_SCALER] = scaler_stage_state,       [PART_SCHEDULER] = scheduler_stage_state,
        [PART_LOADER] = loader_stage_state,       [PART_AVERAGE] = average_stage_state,
        [PART_OPTIMIZER] = optimizer_stage_state, [PART_MODULE] = module_stage_state,
    };
    tn_scope scope = tn_scope_begin();
    stagers[part->kind](changes, part->object, part->incoming);
    tn_scope_end(scope);
}
