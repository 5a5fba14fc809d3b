/* How workers learn of each other: each leaves a card in the store, and reads them all.

   Anyone may write to a store. So with a secret, each worker draws a key pair, and seals its card, which has the public
   half, with a hash keyed by the secret. Only a key on a sealed card is let in, and the secret itself never travels. */
#include "rpc/worker.h"

#include <sodium.h>
#include <string.h>
#include <sys/stat.h>

#define CALLER "rpc_start"

_Static_assert(KEY_BYTES == crypto_box_PUBLICKEYBYTES, "CURVE takes the keys of crypto_box");

void keys_make(struct worker *worker, const char *secret) {
    worker->encrypted = true;
    if (sodium_init() < 0 || crypto_box_keypair(worker->card.public_key, worker->secret_key) != 0 ||
        crypto_generichash(worker->job_key, KEY_BYTES, (const uint8_t *)secret, strlen(secret), NULL, 0) != 0)
        tn_error_set(TN_ERROR_UNSUPPORTED, "rpc_new: libsodium cannot make keys");
}

/* ---- Cards ---- */

static void seal_of(const struct worker *worker, const struct card *card, uint8_t seal[KEY_BYTES]) {
    memset(seal, 0, KEY_BYTES);
    if (worker->encrypted)
        crypto_generichash(seal, KEY_BYTES, (const uint8_t *)card, offsetof(struct card, seal), worker->job_key,
                           KEY_BYTES);
}

/* Text that two processes share if they share a loopback interface. */
static void describe_site(char *site, size_t room) {
    char boot[40] = "";
    FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
    if (file) {
        boot[fread(boot, 1, sizeof boot - 1, file)] = '\0';
        fclose(file);
    }
    struct stat network = {0};
    stat("/proc/thread-self/ns/net", &network);
    snprintf(site, room, "%s%llu", boot, (unsigned long long)network.st_ino);
}

static bool is_worker_name(const char *name) {
    static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_:.";
    size_t length = strnlen(name, NAME_ROOM);
    return length > 0 && length < NAME_ROOM && strspn(name, allowed) == length;
}

static bool is_on_loopback(const char *endpoint) {
    return strncmp(endpoint, "127.", 4) == 0 || strncmp(endpoint, "[::1]:", 6) == 0;
}

static void write_card(struct worker *worker, const char *name) {
    struct card *card = &worker->card;
    card->magic = WIRE_MAGIC;
    card->rank = worker->options.rank;
    card->max_message_bytes = worker->options.max_message_bytes;
    if (!name)
        snprintf(card->name, sizeof card->name, "worker%d", card->rank);
    else if (is_worker_name(name))
        snprintf(card->name, sizeof card->name, "%s", name);
    else
        tn_error_set(TN_ERROR_ARGUMENT, CALLER ": a name is 1 to %d letters, digits and \"-_:.\", not \"%.200s\"",
                     TN_RPC_MAX_NAME_BYTES, name);
    if (is_on_loopback(card->endpoint) && strcmp(card->endpoint, worker->local_endpoint) == 0)
        describe_site(card->site, sizeof card->site);
    seal_of(worker, card, card->seal);
}

static bool is_sound(const struct card *card, int rank) {
    return card->magic == WIRE_MAGIC && card->rank == rank && card->max_message_bytes > 0 &&
           is_worker_name(card->name) && memchr(card->endpoint, '\0', sizeof card->endpoint) &&
           memchr(card->site, '\0', sizeof card->site);
}

static void check_card(const struct worker *worker, const struct card *card, int rank, const char *own_site) {
    uint8_t seal[KEY_BYTES];
    seal_of(worker, card, seal);
    if (!is_sound(card, rank))
        tn_error_set(TN_ERROR_PEER, CALLER ": rank %d does not speak this version of the protocol", rank);
    else if (sodium_memcmp(seal, card->seal, KEY_BYTES) != 0)
        tn_error_set(TN_ERROR_PEER, CALLER ": %s and %s do not have the same secret", worker->card.name, card->name);
    else if (*card->site && strcmp(card->site, own_site) != 0)
        tn_error_set(TN_ERROR_PEER,
                     CALLER ": %s listens on the loopback of another machine; to span machines, set TN_RPC_SECRET, or "
                            "TN_RPC_TRUSTED_NETWORK=1",
                     card->name);
}

/* ---- The store ---- */

struct key {
    char text[64];
};

static struct key key_of(const char *kind, int64_t attempt, int rank) {
    struct key key;
    snprintf(key.text, sizeof key.text, "rpc/%s/%lld/%d", kind, (long long)attempt, rank);
    return key;
}

static void read_card(struct worker *worker, struct key key, int rank, double deadline) {
    tn_scope scope = tn_scope_begin();
    double left = fmax(deadline - monotonic_seconds(), 1e-3);
    if (tn_store_wait(worker->store, (const char *[]){key.text}, 1, left) == TN_ERROR_TIMEOUT) {
        tn_error_clear();
        tn_error_set(TN_ERROR_TIMEOUT, CALLER ": rank %d did not start within %g s", rank,
                     worker->options.start_timeout);
    }
    tn_tensor *bytes = tn_store_get(worker->store, key.text);
    if (tn_numel(bytes) == sizeof(struct card))
        tn_read(bytes, TN_UINT8, &worker->peers[rank].card, sizeof(struct card));
    tn_scope_end(scope);
}

static int compare_peers(const void *a, const void *b) {
    return strcmp((*(struct peer *const *)a)->card.name, (*(struct peer *const *)b)->card.name);
}

static void sort_by_name(struct worker *worker) {
    int count = worker->options.world_size;
    for (int rank = 0; rank < count; rank++)
        worker->by_name[rank] = &worker->peers[rank];
    qsort(worker->by_name, (size_t)count, sizeof *worker->by_name, compare_peers);
    for (int i = 1; i < count; i++)
        if (compare_peers(&worker->by_name[i - 1], &worker->by_name[i]) == 0)
            tn_error_set(TN_ERROR_ARGUMENT, CALLER ": two workers are named \"%s\"", worker->by_name[i]->card.name);
}

bool meeting_hold(struct worker *worker, const char *name) {
    double deadline = monotonic_seconds() + worker->options.start_timeout;
    char own_site[sizeof worker->card.site];
    describe_site(own_site, sizeof own_site);
    write_card(worker, name);
    /* A store of the program's own may serve one job after another. */
    int64_t attempt = 0;
    tn_store_add(worker->store, key_of("attempts", 0, worker->options.rank).text, 1, &attempt);
    tn_store_set(worker->store, key_of("card", attempt, worker->options.rank).text, &worker->card, sizeof worker->card);
    for (int rank = 0; rank < worker->options.world_size && !tn_error(); rank++) {
        read_card(worker, key_of("card", attempt, rank), rank, deadline);
        check_card(worker, &worker->peers[rank].card, rank, own_site);
    }
    sort_by_name(worker);
    return !tn_error();
}

/* ---- Greetings ---- */

/* With the lock held: a peer that has not been heard from, and if possible one that is lost; or NULL. */
static const struct peer *unheard(const struct worker *worker) {
    const struct peer *found = NULL;
    for (int rank = 0; rank < worker->options.world_size; rank++)
        if (!worker->peers[rank].greeted && (!found || !found->lost))
            found = &worker->peers[rank];
    return found;
}

void meeting_await_greetings(struct worker *worker, double deadline) {
    worker_lock(worker);
    const struct peer *peer = unheard(worker);
    for (bool in_time = true; in_time && peer && !peer->lost && worker->phase == PHASE_RUNNING; peer = unheard(worker))
        in_time = condition_wait(&worker->changed, &worker->lock, deadline);
    const char *lost = peer ? peer->lost : NULL;
    worker_unlock(worker);
    if (lost)
        tn_error_set(TN_ERROR_PEER, CALLER ": %s, at %s, is lost: %s", peer->card.name, peer->card.endpoint, lost);
    else if (worker->phase != PHASE_RUNNING)
        worker_refuse_phase(worker, CALLER);
    else if (peer)
        tn_error_set(TN_ERROR_TIMEOUT, CALLER ": %s did not reach this worker, at %s, within %g s", peer->card.name,
                     worker->card.endpoint, worker->options.start_timeout);
}
