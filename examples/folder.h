/* Text and JSON files in a model's folder. Like the library's own calls, these fail while an error is pending. */
#ifndef EXAMPLES_FOLDER_H
#define EXAMPLES_FOLDER_H

#include <jansson.h>
#include <limits.h>
#include <tensor.h>

/* Held by value, like tn_text: open(path_in(folder, "config.json").text, ...). */
struct path {
    char text[PATH_MAX];
};

struct path path_in(const char *folder, const char *name);
bool exists(const char *folder, const char *name);
/* Makes it unless it is there, and checks that it can be written to. */
void make_folder(const char *folder);

/* Records an error if an allocation gave NULL, and returns its argument. */
void *allocated(void *memory);

/* The whole file and a terminator, for free(). A byte order mark is dropped, and CRLF becomes LF. */
char *read_text(const char *path, size_t *length);
/* The file's top-level object. */
json_t *read_json(const char *path);

/* Takes over `value`. */
void set_json(json_t *object, const char *key, json_t *value);

/* These replace the file as a whole, or not at all. */
void write_text(const char *path, const char *text);
void write_json(const char *path, const json_t *object);

#endif
