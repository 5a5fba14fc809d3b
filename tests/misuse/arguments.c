/* Lays a function's arguments out as slots, one for each argument, member and item, and makes their values. */
#include "misuse/misuse.h"

#include <dlfcn.h>
#include <fnmatch.h>
#include <stdlib.h>

/* An array that the library reads has two items. One for the handles that it makes has room for TN_MAX_DIMS. */
enum { ITEMS_READ = 2, ITEMS_WRITTEN = TN_MAX_DIMS, MOST_OBJECTS = 64, MOST_BLOCKS = 1024 };

const char *next_specimen(const char *list, char specimen[SPECIMEN_ROOM]) {
    if (!list || !*list || *list == ' ')
        return NULL;
    int length = (int)strcspn(list, "| ");
    snprintf(specimen, SPECIMEN_ROOM, "%.*s", length, list);
    return list + length + (list[length] == '|');
}

/* ---- Plans ---- */

static bool starts_with_size(const struct type *type) {
    return type->form == FORM_STRUCT && type->members->name && is(type->members->name, "size");
}

static bool is_buffer(const struct type *type) {
    return type == &type_void_p || type == &type_char_p || type->form == FORM_POINTER;
}

/* The library cannot check a count of the caller's own memory, so that is never made larger than the truth. */
static bool counts_buffer(const struct member *member, const struct member *first) {
    return member > first && member->type->form == FORM_INTEGER && is_buffer(member[-1].type) &&
           fnmatch("@(count|*_count|size|*bytes)", member->name, FNM_EXTMATCH) == 0;
}

static bool is_array(const struct type *target, const char *name) {
    return !starts_with_size(target) && fnmatch("@(*s|children|into|exclude)", name, FNM_EXTMATCH) == 0;
}

static const struct type *type_of(const struct member *member) {
    bool is_handle = fnmatch("@(handle|handles|object|to|from)", member->name, FNM_EXTMATCH) == 0;
    return member->type == &type_void_p && is_handle ? &type_any_handle : member->type;
}

static void choose_specimens(const struct plan *plan, struct slot *slot, const char *name) {
    const char *own = specimens_for_function(plan->function->name, slot->path);
    const char *usual = specimens_for_name(slot->type, name);
    slot->good = own ? own : usual ? usual : slot->type->good ? slot->type->good : "given";
    slot->odd = slot->type->odd;
    slot->bad = slot->type->bad;
    if (slot->counts_buffer) {
        slot->good = own ? own : slot->type == &type_size_t ? "8" : "2";
        slot->odd = slot->type == &type_size_t ? "0|1" : "min|-1|0|1";
    }
    slot->traits = traits_of(plan->function->name, slot->path);
    if (slot->traits & (ONLY_GOOD | ONLY_NULL)) {
        slot->odd = slot->traits & ONLY_NULL ? "NULL" : NULL;
        slot->bad = NULL;
    }
    slot->has_default = slot->has_default && !own;
    next_specimen(slot->good, slot->specimen);
}

static void add_members(struct plan *plan, int parent, const struct member *members, bool has_defaults);

/* An item of an array goes by the array's name, and has its number as `label`. */
static void add_slot(struct plan *plan, struct slot slot, const char *name, const char *label) {
    const struct type *type = slot.type;
    const char *above = slot.parent < 0 ? "" : plan->slots[slot.parent].path;
    snprintf(slot.path, sizeof slot.path, "%.40s%s%.22s", above, *above && *label ? "." : "", label);
    choose_specimens(plan, &slot, name);
    if (plan->count == MOST_SLOTS)
        abort();
    int index = plan->count++;
    plan->slots[index] = slot;

    if (type->form == FORM_STRUCT) {
        add_members(plan, index, type->members, type->init || slot.has_default);
        /* Of a struct that the library fills in, it reads only the size. */
        if (slot.parent >= 0 && plan->slots[slot.parent].type->writable && !type->init)
            plan->count = index + 2;
    } else if (type->form == FORM_POINTER && !(slot.traits & ONLY_NULL)) {
        const struct type *target = type_of(&(struct member){name, type->target, 0});
        int items = is_array(target, name) ? ITEMS_READ : 1;
        if (type->writable)
            items = starts_with_size(target) || target->form == FORM_INTEGER;
        for (int i = 0; i < items; i++)
            add_slot(plan, (struct slot){.type = target, .parent = index, .offset = (size_t)i * target->size}, name,
                     items == 1 ? "" : (const char *[]){"0", "1"}[i]);
    }
    plan->slots[index].end = plan->count;
}

static void add_members(struct plan *plan, int parent, const struct member *members, bool has_defaults) {
    for (const struct member *member = members; member->name; member++) {
        bool is_size = parent >= 0 && member == members && is(member->name, "size");
        struct slot slot = {.type = is_size ? &type_struct_size : type_of(member),
                            .parent = parent,
                            .offset = member->offset,
                            .has_default = has_defaults || is_size,
                            .counts_buffer = counts_buffer(member, members)};
        add_slot(plan, slot, member->name, member->name);
    }
}

static struct plan *make_plan(const struct function *function) {
    struct slot slots[MOST_SLOTS];
    struct plan draft = {.function = function, .traits = traits_of(function->name, ""), .slots = slots};
    *(void **)&draft.address = dlsym(RTLD_DEFAULT, function->name);
    add_members(&draft, -1, function->parameters, false);
    draft.stage = specimens_for_function(function->name, "@");
    if (!draft.stage && draft.count)
        draft.stage = slots[0].type->stage;

    size_t bytes = (size_t)draft.count * sizeof *slots;
    struct plan *plan = malloc(sizeof *plan + bytes);
    if (!plan)
        abort();
    *plan = draft;
    plan->slots = memcpy(plan + 1, slots, bytes);
    return plan;
}

struct plan *plan_for(const char *name) {
    static struct plan **plans;
    plans = plans ? plans : calloc((size_t)function_count, sizeof *plans);
    /* The last answers, since a search under AddressSanitizer takes as long as many calls. */
    static int recent[256];
    unsigned hash = 0;
    for (const char *letter = name; *letter; letter++)
        hash = hash * 31 + (unsigned char)*letter;
    int *guess = &recent[hash % COUNT_OF(recent)];
    for (int step = 0; plans && step < function_count; step++) {
        int i = (*guess + step) % function_count;
        if (is(functions[i].name, name)) {
            *guess = i;
            return plans[i] = plans[i] ? plans[i] : make_plan(&functions[i]);
        }
    }
    return NULL;
}

/* ---- Values ---- */

static struct {
    struct {
        char specimen[SPECIMEN_ROOM];
        void *object;
    } objects[MOST_OBJECTS];
    void *blocks[MOST_BLOCKS];
    int object_count, block_count;
} made;

void *argument_memory(size_t bytes) {
    void *block = calloc(1, bytes);
    if (!block || made.block_count == MOST_BLOCKS)
        abort();
    return made.blocks[made.block_count++] = block;
}

void forget_arguments(void) {
    while (made.block_count)
        free(made.blocks[--made.block_count]);
    made.object_count = 0;
}

static bool names_function(const char *specimen) {
    return strncmp(specimen, "tn_", strlen("tn_")) == 0;
}

static void call_for_result(const char *name, void *result) {
    const struct plan *plan = plan_for(name);
    void *arguments[MOST_PARAMETERS];
    if (!plan) {
        tn_error_set(TN_ERROR_USER, "no function is named %s", name);
        return;
    }
    make_arguments(plan, (struct change){-1, NULL}, arguments);
    plan->function->call(plan->address, arguments, result);
}

void *object_for(const struct type *type, const char *specimen) {
    if (is(specimen, "NULL"))
        return NULL;
    if (!names_function(specimen) &&
        (type->form != FORM_HANDLE || type == &type_tn_tensor_p || type == &type_tn_list_p))
        return type->find(specimen);
    for (int i = 0; i < made.object_count; i++)
        if (is(made.objects[i].specimen, specimen))
            return made.objects[i].object;
    void *object = NULL;
    if (names_function(specimen))
        call_for_result(specimen, &object);
    else
        object = type->find(specimen);
    if (made.object_count == MOST_OBJECTS)
        abort();
    snprintf(made.objects[made.object_count].specimen, SPECIMEN_ROOM, "%s", specimen);
    return made.objects[made.object_count++].object = object;
}

static void *handle_for(const struct slot *slot, const char *specimen) {
    static const tn_object_type foreign = {sizeof foreign, "a foreign object", NULL};
    if (is(specimen, "foreign"))
        return tn_object_new(&foreign, &made);
    if (is(specimen, "wrong"))
        return slot->type == &type_tn_tensor_p ? (void *)tn_list_new() : (void *)tn_int(1);
    if (!is(specimen, "stale"))
        return object_for(slot->type, specimen);
    void *live = object_for(slot->type, slot->specimen);
    void *stale = live ? tn_ref(live) : (void *)tn_int(1);
    tn_free(stale);
    return stale;
}

static bool holds(const struct plan *plan, int outer, int inner) {
    return inner >= outer && inner < plan->slots[outer].end;
}

/* A member with a default is set if it or a part of it is changed, and a count then too. */
static bool is_set(const struct plan *plan, int index, struct change change) {
    const struct slot *slot = &plan->slots[index];
    if (!slot->has_default || holds(plan, index, change.slot))
        return true;
    if (!slot->counts_buffer || change.slot > index || !holds(plan, slot->parent, change.slot))
        return false;
    int sibling = change.slot;
    while (sibling > slot->parent && plan->slots[sibling].parent != slot->parent)
        sibling = plan->slots[sibling].parent;
    return is_buffer(plan->slots[sibling].type);
}

static void make_slot(const struct plan *plan, int index, struct change change, char *value);

static void make_parts(const struct plan *plan, int index, struct change change, char *whole) {
    for (int part = index + 1; part < plan->slots[index].end; part = plan->slots[part].end)
        if (is_set(plan, part, change))
            make_slot(plan, part, change, whole + plan->slots[part].offset);
}

static void *make_pointer(const struct plan *plan, int index, struct change change) {
    const struct type *type = plan->slots[index].type;
    size_t items = type->writable && type->target->form == FORM_HANDLE ? ITEMS_WRITTEN : 0;
    for (int part = index + 1; part < plan->slots[index].end; part = plan->slots[part].end)
        items++;
    char *memory = argument_memory((items ? items : 1) * type->target->size);
    make_parts(plan, index, change, memory);
    return memory;
}

static void fill_struct(const struct type *type, void *value) {
    size_t size = type->size;
    const struct plan *init = type->init ? plan_for(type->init) : NULL;
    if (init)
        init->function->call(init->address, (void *[]){&value, &size}, NULL);
    else if (starts_with_size(type))
        memcpy(value, &size, sizeof size);
}

/* A call that waits for ranks which never come should not wait long. */
static const char *good_specimen(const struct plan *plan, const struct slot *slot, struct change change) {
    bool lacks_peers = change.slot >= 0 && strstr(plan->slots[change.slot].path, "world_size");
    return lacks_peers && strstr(slot->path, "timeout") ? "0.05" : slot->specimen;
}

static void make_slot(const struct plan *plan, int index, struct change change, char *value) {
    const struct slot *slot = &plan->slots[index];
    const struct type *type = slot->type;
    bool changed = index == change.slot;
    const char *specimen = changed ? change.specimen : good_specimen(plan, slot, change);
    void *address = NULL;
    switch (type->form) {
    case FORM_VALUE:
    case FORM_INTEGER:
        if (names_function(specimen)) {
            call_for_result(specimen, value);
            return;
        }
        if (changed && !slot->has_default && !names_function(slot->specimen))
            type->make(slot->specimen, value);
        type->make(specimen, value);
        return;
    case FORM_STRUCT:
        fill_struct(type, value);
        make_parts(plan, index, change, value);
        return;
    case FORM_CALLBACK:
        *(void (**)(void))value = is(specimen, "NULL") ? NULL : type->stub;
        destructors_owed += type == &type_tn_destructor && !is(specimen, "NULL");
        return;
    case FORM_ADDRESS:
        address = object_for(type, specimen);
        break;
    case FORM_HANDLE:
        address = handle_for(slot, specimen);
        break;
    case FORM_POINTER:
        if (!is(specimen, "NULL") || (!changed && holds(plan, index, change.slot)))
            address = make_pointer(plan, index, change);
        break;
    }
    *(void **)value = address;
}

void make_arguments(const struct plan *plan, struct change change, void **arguments) {
    for (int index = 0; index < plan->count; index = plan->slots[index].end) {
        *arguments = argument_memory(plan->slots[index].type->size);
        make_slot(plan, index, change, *arguments++);
    }
}

void answer(const struct type *type, const void *like, const void *first, void *result) {
    char specimen[SPECIMEN_ROOM];
    memset(result, 0, type->size);
    if (type->answer)
        *(void **)result = type->answer(like ? *(void *const *)like : NULL, first);
    else if (like)
        memcpy(result, like, type->size);
    else if (type->make && next_specimen(type->good, specimen))
        type->make(specimen, result);
}
