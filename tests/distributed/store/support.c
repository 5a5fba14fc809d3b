/* See support.h. */
#include "support.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <time.h>

double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

tn_text fresh_path(void) {
    tn_text path;
    const char *folder = getenv("TMPDIR");
    snprintf(path.text, sizeof path.text, "%s/store-XXXXXX", folder ? folder : "/tmp");
    EXPECT(close(mkstemp(path.text)) == 0 && unlink(path.text) == 0);
    return path;
}

int reserve_port(int *port) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int holder = socket(AF_INET, SOCK_STREAM, 0);
    EXPECT(setsockopt(holder, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0);
    EXPECT(bind(holder, (struct sockaddr *)&address, sizeof address) == 0);
    EXPECT(getsockname(holder, (struct sockaddr *)&address, &(socklen_t){sizeof address}) == 0);
    *port = ntohs(address.sin_port);
    return holder;
}

tn_status set_text(tn_store *store, const char *key, const char *text) {
    return tn_store_set(store, key, text, strlen(text));
}

bool is_text(tn_tensor *value, const char *text) {
    size_t size = strlen(text);
    return value && tn_tensor_dtype(value) == TN_UINT8 && tn_numel(value) == (int64_t)size &&
           (size == 0 || memcmp(tn_data_ptr(value), text, size) == 0);
}
