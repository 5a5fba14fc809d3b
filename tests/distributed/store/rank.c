/* usage: test-store-rank [DOOMED_RANK ATTEMPTS [URL]]
   A rank for the tests of launchers. It meets its peers, and checks that it hears from this attempt's and no other's.
   In the first ATTEMPTS attempts, DOOMED_RANK is then killed. */
#include <signal.h>
#include <stdlib.h>
#include <tensor.h>
#include <tensor/distributed/store.h>

static int number(const char *text) {
    return text ? (int)strtol(text, NULL, 10) : -1;
}

int main(int argc, char **argv) {
    tn_scope scope = tn_scope_begin();
    int rank = -1, world_size = -1, attempt = number(getenv("TORCHELASTIC_RESTART_COUNT"));
    tn_store *store = tn_rendezvous(argc > 3 ? argv[3] : NULL, &rank, &world_size, 60);

    char key[16];
    snprintf(key, sizeof key, "%d", rank);
    tn_store_set(store, key, &(uint8_t){(uint8_t)attempt}, 1);
    for (int peer = 0; peer < world_size; peer++) {
        snprintf(key, sizeof key, "%d", peer);
        if (tn_item(tn_store_get(store, key)) != (uint8_t)attempt)
            tn_error_set(TN_ERROR_USER, "the value of rank %d is from another attempt", peer);
    }
    if (!tn_error() && argc > 2 && attempt < number(argv[2])) {
        if (rank == number(argv[1]))
            raise(SIGKILL);
        tn_store_get(store, "never set");
    }
    tn_scope_end(scope);
    if (tn_error())
        fprintf(stderr, "rank %d: %s\n", rank, tn_error());
    else
        printf("rank %d of %d, attempt %d, launched %d\n", rank, world_size, attempt, tn_is_torchelastic_launched());
    return tn_error() != NULL;
}
