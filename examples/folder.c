/* Reads and writes whole files, with errors that name them. */
#include "folder.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct path path_in(const char *folder, const char *name) {
    struct path path;
    if (snprintf(path.text, sizeof path.text, "%s/%s", folder, name) >= (int)sizeof path.text)
        tn_error_set(TN_ERROR_IO, "the path to %s is too long", name);
    return path;
}

bool exists(const char *folder, const char *name) {
    return access(path_in(folder, name).text, F_OK) == 0;
}

void make_folder(const char *folder) {
    if (!tn_error() && ((mkdir(folder, 0777) != 0 && errno != EEXIST) || access(path_in(folder, ".").text, W_OK) != 0))
        tn_error_set(TN_ERROR_IO, "cannot write to %s: %s", folder, strerror(errno));
}

void *allocated(void *memory) {
    if (!memory)
        tn_error_set(TN_ERROR_MEMORY, "out of memory");
    return memory;
}

/* Works on a pipe too, whose size is not known in advance. */
static char *read_all(FILE *file, size_t *length) {
    char *text = NULL;
    for (size_t room = 1 << 16;; room *= 2) {
        char *grown = realloc(text, room);
        if (!grown) {
            free(text);
            return allocated(NULL);
        }
        text = grown;
        *length += fread(text + *length, 1, room - *length, file);
        if (*length < room)
            return text;
    }
}

static size_t drop_windows_marks(char *text, size_t length) {
    text[length] = '\0';
    size_t kept = 0;
    for (size_t i = strncmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0; i < length; i++) {
        if (text[i] != '\r' || text[i + 1] != '\n')
            text[kept++] = text[i];
    }
    text[kept] = '\0';
    return kept;
}

char *read_text(const char *path, size_t *length) {
    *length = 0;
    FILE *file = tn_error() ? NULL : fopen(path, "rb");
    char *text = file ? read_all(file, length) : NULL;
    if (!file || ferror(file))
        tn_error_set(TN_ERROR_IO, "cannot read %s: %s", path, strerror(errno));
    if (file)
        fclose(file);
    if (!text || tn_error()) {
        free(text);
        return NULL;
    }
    *length = drop_windows_marks(text, *length);
    return text;
}

json_t *read_json(const char *path) {
    size_t length;
    char *text = read_text(path, &length);
    if (!text)
        return NULL;
    json_error_t problem;
    json_t *object = json_loadb(text, length, 0, &problem);
    free(text);
    if (json_is_object(object))
        return object;
    if (object)
        tn_error_set(TN_ERROR_IO, "%s must hold a JSON object", path);
    else
        tn_error_set(TN_ERROR_IO, "%s, line %d: %s", path, problem.line, problem.text);
    json_decref(object);
    return NULL;
}

void set_json(json_t *object, const char *key, json_t *value) {
    if (json_object_set_new(object, key, value) != 0)
        allocated(NULL);
}

void write_text(const char *path, const char *text) {
    if (tn_error())
        return;
    char draft[PATH_MAX + sizeof ".part"];
    snprintf(draft, sizeof draft, "%s.part", path);
    FILE *file = fopen(draft, "wb");
    bool written = file && fputs(text, file) != EOF && fflush(file) == 0 && fsync(fileno(file)) == 0;
    if (!file || fclose(file) != 0 || !written || rename(draft, path) != 0) {
        tn_error_set(TN_ERROR_IO, "cannot write %s: %s", path, strerror(errno));
        remove(draft);
    }
}

void write_json(const char *path, const json_t *object) {
    /* At 15 digits, 0.1 is written as it was read. */
    char *text = allocated(json_dumps(object, JSON_INDENT(2) | JSON_REAL_PRECISION(15)));
    if (text)
        write_text(path, text);
    free(text);
}
