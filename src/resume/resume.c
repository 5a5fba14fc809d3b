/* Saving the objects of a training run to one file, and loading all of them or none. */
#include "core/error.h"
#include "resume/format.h"

#include <stdlib.h>
#include <tensor/autograd.h>
#include <tensor/core.h>
#include <tensor/list.h>
#include <tensor/scope.h>

/* Errors inside a probe do not reach the handler, which so hears only the one that names the file and the part. */
static void end_probe(const tn_saved_error *outer, const char *caller, const char *path, const struct part *part) {
    tn_saved_error found;
    error_probe_end(outer, &found);
    if (found.code && part && !path)
        tn_error_set(found.code, "%s: `%s`: %s", caller, part->name, found.message);
    else if (found.code && part)
        tn_error_set(found.code, "%s: %s: `%s`: %s", caller, path, part->name, found.message);
    else if (found.code)
        tn_error_set(found.code, "%s: %s: %s", caller, path, found.message);
}

struct converter {
    tn_part_converter function; /* may be NULL */
    void *data;
};

static tn_list *converted(struct converter converter, const struct part *part, tn_list *entries) {
    if (!converter.function || tn_error())
        return entries;
    tn_scope scope = tn_scope_begin();
    tn_training_part named = {part->name, part->object};
    tn_list *answer = converter.function(&named, part_kind_name(part->kind), entries, converter.data);
    return tn_scope_end_with(scope, answer ? answer : entries);
}

/* ---- Saving ---- */

tn_status tn_save_training_state_with(const tn_training_state *state, const char *path, tn_part_converter convert,
                                      void *data) {
    const char *caller = "save_training_state";
    if (tn_error() || (!convert && !require_pointer(path, caller, "path")))
        return tn_error_code();
    tn_scope scope = tn_scope_begin();
    tn_no_grad();
    struct parts parts = parts_of(state, caller);
    struct contents contents = contents_new();
    for (int64_t i = 0; i < parts.count && !tn_error(); i++) {
        tn_saved_error outer;
        error_probe_begin(&outer);
        tn_list *entries = converted((struct converter){convert, data}, &parts.at[i], part_state(&parts.at[i]));
        if (path)
            contents_add(&contents, &parts.at[i], entries);
        end_probe(&outer, caller, path, &parts.at[i]);
    }
    if (path)
        tn_save_safetensors(contents.tensors, path, contents.metadata);
    free(parts.at);
    tn_scope_end(scope);
    return tn_error_code();
}

tn_status tn_save_training_state(const tn_training_state *state, const char *path) {
    return tn_save_training_state_with(state, path, NULL, NULL);
}

/* ---- Loading. Every object checks its state and gets its memory before any of them changes. ---- */

static const char loading[] = "load_training_state";

static void prepare(const struct parts *parts, const struct contents *contents, struct converter converter,
                    const char *path) {
    tn_saved_error outer;
    error_probe_begin(&outer);
    contents_check_version(contents);
    end_probe(&outer, loading, path, NULL);
    for (int64_t i = 0; i < parts->count && !tn_error(); i++) {
        struct part *part = &parts->at[i];
        error_probe_begin(&outer);
        part->incoming = converted(converter, part, contents_find(contents, part));
        end_probe(&outer, loading, path, part);
    }
}

static void load_all(const struct parts *parts, const char *path) {
    tn_saved_error outer;
    error_probe_begin(&outer);
    struct changes changes = changes_begin();
    const struct part *failed = NULL;
    for (int64_t i = 0; i < parts->count && !tn_error(); i++) {
        part_stage(&parts->at[i], &changes);
        failed = tn_error() ? &parts->at[i] : NULL;
    }
    changes_end(&changes);
    end_probe(&outer, loading, path, failed);
}

tn_status tn_load_training_state_with(tn_training_state *state, const char *path, tn_part_converter convert,
                                      void *data) {
    if (tn_error() || !require_pointer(path, loading, "path"))
        return tn_error_code();
    tn_scope scope = tn_scope_begin();
    tn_no_grad();
    struct parts parts = parts_of(state, loading);
    struct contents contents = {0};
    contents.tensors = tn_load_safetensors(path, &contents.metadata);
    if (!tn_error())
        prepare(&parts, &contents, (struct converter){convert, data}, path);
    if (!tn_error())
        load_all(&parts, path);
    if (!tn_error())
        state->step = *(const int64_t *)tn_data_ptr(parts.step);
    free(parts.at);
    tn_scope_end(scope);
    return tn_error_code();
}

tn_status tn_load_training_state(tn_training_state *state, const char *path) {
    return tn_load_training_state_with(state, path, NULL, NULL);
}
