/* Building zip archives by hand. */
#include "io/zips.h"
#include "io/scratch.h"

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
    }
    EXPECT(zip_close(archive) == 0);
}

void patch_file(const char *path, const char *landmark, size_t offset, const void *data, size_t size) {
    struct bytes file = read_file(path);
    char *found = memmem(file.at, file.size, landmark, strlen(landmark));
    EXPECT(found && found + offset + size <= file.at + file.size);
    memcpy(found + offset, data, size);
    write_file(path, file.at, file.size);
}
