/* Building zip archives by hand. */
#include "io/zips.h"
#include "io/scratch.h"

#include <stdlib.h>
#include <string.h>
#include <zip.h>

void write_zip(const char *path, const struct zip_member *members, bool deflate) {
    /* Renaming over an old file would make ext4 flush each version to the disk. */
    remove(path);
    zip_t *archive = zip_open(path, ZIP_CREATE, NULL);
    EXPECT(archive);
    for (; members->name; members++) {
        zip_source_t *source = zip_source_buffer(archive, members->data, members->size, 0);
        zip_uint64_t index = (zip_uint64_t)zip_file_add(archive, members->name, source, ZIP_FL_ENC_UTF_8);
        EXPECT(zip_set_file_compression(archive, index, deflate ? ZIP_CM_DEFLATE : ZIP_CM_STORE, 1) == 0);
        EXPECT(zip_file_set_mtime(archive, index, 0, 0) == 0);
    }
    EXPECT(zip_close(archive) == 0);
}

void write_zip_with_vast_member(const char *path, struct zip_member first, const char *second_name) {
    enum { END_RECORD = 22, AFTER_SIZE_IN_ENTRY = 22 };
    static unsigned char noise[200000];
    unsigned seed = 1;
    for (size_t i = 0; i < sizeof noise; i++)
        noise[i] = (unsigned char)(rand_r(&seed) >> 8);
    WRITE_ZIP(path, true, first, {second_name, noise, sizeof noise});
    FILE *file = fopen(path, "r+b");
    EXPECT(file && fseek(file, -(END_RECORD + (long)strlen(second_name) + AFTER_SIZE_IN_ENTRY), SEEK_END) == 0);
    EXPECT(fwrite(&(uint32_t){100000001}, sizeof(uint32_t), 1, file) == 1 && fclose(file) == 0);
}

void patch_file(const char *path, const char *landmark, size_t offset, const void *data, size_t size) {
    struct bytes file = read_file(path);
    char *found = memmem(file.at, file.size, landmark, strlen(landmark));
    EXPECT(found && found + offset + size <= file.at + file.size);
    memcpy(found + offset, data, size);
    write_file(path, file.at, file.size);
}
