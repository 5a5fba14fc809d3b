/* See listing.h. */
#include "fuzz/listing.h"

#include <sys/stat.h>
#include <zip.h>
#include <zlib.h>

/* The first has no newline before it. */
#define DIVIDER "\n--- "
enum { DIVIDER_SIZE = sizeof DIVIDER - 1 };

void listing_read(struct listing *listing, const char *input, size_t size) {
    const char *end = input + size;
    bool is_listing = size >= DIVIDER_SIZE && memcmp(input, &DIVIDER[1], DIVIDER_SIZE - 1) == 0;
    const char *name = is_listing ? input + DIVIDER_SIZE - 1 : NULL, *name_end;
    listing->count = 0;
    while (name && listing->count < MOST_MEMBERS && (name_end = memchr(name, '\n', (size_t)(end - name)))) {
        const char *data = name_end + 1, *divider = memmem(data, (size_t)(end - data), DIVIDER, DIVIDER_SIZE);
        char *kept_name = listing->names[listing->count];
        snprintf(kept_name, sizeof *listing->names, "%.*s", (int)(name_end - name), name);
        listing->at[listing->count++] =
            (struct zip_member){kept_name, data, (size_t)((divider ? divider : end) - data)};
        name = divider ? divider + DIVIDER_SIZE : NULL;
    }
    listing->at[listing->count] = (struct zip_member){0};
}

struct blob blob_of_file(const char *path) {
    struct stat status;
    FILE *file = fopen(path, "rb");
    EXPECT(file && stat(path, &status) == 0);
    struct blob blob = {malloc((size_t)status.st_size + 1), (size_t)status.st_size};
    EXPECT(fread(blob.data, 1, blob.size, file) == blob.size && fclose(file) == 0);
    return blob;
}

/* ---- Writing a zip archive. libzip's writer would take most of the time, and refuses a name that repeats. ---- */

/* The fields that a member's header and its entry in the directory have in common. */
struct __attribute__((packed)) description {
    uint16_t version, flags, method, time, date;
    uint32_t checksum, stored_size, size;
    uint16_t name_size, extra_size;
};

struct __attribute__((packed)) directory_entry {
    char signature[4];
    uint16_t writer;
    struct description description;
    uint16_t comment_size, disk, inner_attributes;
    uint32_t attributes, offset;
};

struct __attribute__((packed)) directory_end {
    char signature[4];
    uint16_t disk, directory_disk, count_here, count;
    uint32_t size, offset;
    uint16_t comment_size;
};

static struct directory_entry put_member(FILE *archive, const struct zip_member *member) {
    struct directory_entry entry = {.signature = "PK\1\2", .offset = (uint32_t)ftell(archive)};
    entry.description = (struct description){.checksum = (uint32_t)crc32_z(0, member->data, member->size),
                                             .stored_size = (uint32_t)member->size,
                                             .size = (uint32_t)member->size,
                                             .name_size = (uint16_t)strlen(member->name)};
    fputs("PK\3\4", archive);
    fwrite(&entry.description, sizeof entry.description, 1, archive);
    fputs(member->name, archive);
    fwrite(member->data, 1, member->size, archive);
    return entry;
}

static void put_archive(FILE *archive, const struct listing *listing) {
    struct directory_entry entries[MOST_MEMBERS];
    for (int i = 0; i < listing->count; i++)
        entries[i] = put_member(archive, &listing->at[i]);
    struct directory_end end = {.signature = "PK\5\6", .offset = (uint32_t)ftell(archive)};
    for (int i = 0; i < listing->count; i++) {
        fwrite(&entries[i], sizeof *entries, 1, archive);
        fputs(listing->at[i].name, archive);
    }
    end.count = end.count_here = (uint16_t)listing->count;
    end.size = (uint32_t)ftell(archive) - end.offset;
    fwrite(&end, sizeof end, 1, archive);
}

struct blob archive_of(const char *input, size_t size) {
    struct listing listing;
    listing_read(&listing, input, size);
    struct blob blob;
    FILE *stream = open_memstream(&blob.data, &blob.size);
    if (listing.count > 0)
        put_archive(stream, &listing);
    else
        fwrite(input, 1, size, stream);
    EXPECT(fclose(stream) == 0);
    return blob;
}

/* ---- Seeds ---- */

void add_listing_seed(const struct zip_member *members) {
    struct blob blob;
    FILE *stream = open_memstream(&blob.data, &blob.size);
    for (; members->name; members++) {
        fprintf(stream, DIVIDER "%s\n", members->name);
        fwrite(members->data, 1, members->size, stream);
    }
    EXPECT(fclose(stream) == 0);
    add_seed(blob.data + 1, blob.size - 1);
    free(blob.data);
}

void add_archive_seed(const char *path) {
    struct zip_member members[MOST_MEMBERS + 1] = {0};
    zip_t *archive = zip_open(path, ZIP_RDONLY, NULL);
    EXPECT(archive && zip_get_num_entries(archive, 0) <= MOST_MEMBERS);
    zip_stat_t status;
    for (zip_uint64_t i = 0; zip_stat_index(archive, i, 0, &status) == 0; i++) {
        char *data = malloc(status.size + 1);
        zip_file_t *file = zip_fopen_index(archive, i, 0);
        members[i] = (struct zip_member){status.name, data, (size_t)zip_fread(file, data, status.size)};
        zip_fclose(file);
    }
    add_listing_seed(members);
    for (int i = 0; members[i].name; i++)
        free((void *)members[i].data);
    zip_discard(archive);
}

void add_file_seed(const char *path) {
    struct blob blob = blob_of_file(path);
    add_seed(blob.data, blob.size);
    free(blob.data);
}
