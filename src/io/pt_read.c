/* Finding the parts of a .pt file. */
#include "io/fault.h"
#include "io/path.h"
#include "io/pt.h"

#include <stdlib.h>
#include <string.h>
#include <tensor/list.h>

int64_t find_pt_pickle(zip_t *archive) {
    for (int64_t i = 0; i < zip_get_num_entries(archive, 0); i++) {
        const char *slash = strchr(archive_name(archive, i), '/');
        if (slash && strcmp(slash, "/data.pkl") == 0)
            return i;
    }
    return -1;
}

int64_t pt_locate(const struct pt_file *file, const char *name) {
    char *path = path_beside(file->pickle_name, name);
    int64_t index = path ? zip_name_locate(file->archive, path, 0) : -1;
    free(path);
    return index;
}

/* The whole of a member, with a zero after it, for the caller to free. */
static char *read_record(zip_t *archive, int64_t index, int64_t *size) {
    struct member member;
    char *record = NULL;
    if (member_open(&member, archive, index)) {
        *size = member.reader.left;
        record = reader_take_text(&member.reader, (uint64_t)*size, LARGEST_HEADER, "it");
        member_close(&member);
    }
    if (fault_within(archive_name(archive, index)))
        return record;
    free(record);
    return NULL;
}

/* Files from before PyTorch 2.1 do not say, and are little-endian. */
static bool read_byte_order(struct pt_file *file) {
    int64_t index = pt_locate(file, "byteorder"), size;
    char *order = index >= 0 ? read_record(file->archive, index, &size) : NULL;
    file->big_endian = order && strcmp(order, "big") == 0;
    if (order && !file->big_endian && strcmp(order, "little") != 0)
        fault("its byte order is \"%.20s\"", order);
    free(order);
    return !tn_error();
}

bool read_pt(const struct load *load, zip_t *archive, int64_t pickle_index) {
    struct pt_file file = {.load = load, .archive = archive, .pickle_name = archive_name(archive, pickle_index)};
    if (pt_locate(&file, "constants.pkl") >= 0) {
        tn_error_set(TN_ERROR_UNSUPPORTED, "it is a TorchScript program, not a state dict; in Python, "
                                           "save torch.jit.load(path).state_dict() with torch.save");
        return false;
    }
    int64_t size = 0;
    char *bytes = read_byte_order(&file) ? read_record(archive, pickle_index, &size) : NULL;
    if (!bytes)
        return false;
    struct pickle pickle;
    file.storages = tn_list_new();
    file.storage_places = json_object();
    if (pickle_parse(&pickle, bytes, size))
        pt_flatten(&file, pickle.root, size);
    json_decref(file.storage_places);
    tn_free(file.storages);
    pickle_free(&pickle);
    free(bytes);
    return !tn_error();
}
