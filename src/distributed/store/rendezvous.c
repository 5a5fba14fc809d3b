/* Rendezvous: from a URL and the environment to a store that belongs to one attempt of one job.

   A launcher's store outlives a restart, with all its keys, and its count of restarts differs between machines. So the
   ranks agree on an epoch, under which their keys go:

     1. Each draws a ticket from a counter, which no process has had before. Rank 0's ticket is the epoch.
     2. Every other rank posts its ticket under its rank, and waits for an answer under that ticket.
     3. Rank 0 answers whichever ticket it finds there, even a dead process's, until that rank has signed in under the
        epoch. */
#include "distributed/store/medium.h"

#include <limits.h>
#include <math.h>
#include <string.h>

/* Rank 0 keeps a record for each rank, and asks the store about each. */
enum { MOST_RANKS = 1 << 20 };

struct meeting {
    const char *host, *path; /* one of them is NULL */
    int port, rank, world_size;
    bool launcher_serves;
    double timeout, deadline;
};

/* ---- The URL and the environment ---- */

static bool parse_number(const char *text, const char *what, const char *caller, int *number) {
    int64_t value;
    if (!span_to_integer(span_of_text(text), &value) || value < 0 || value > INT_MAX) {
        tn_error_set(TN_ERROR_ARGUMENT, "%s: %s must be a whole number, but is \"%.100s\"", caller, what, text);
        return false;
    }
    *number = (int)value;
    return true;
}

static const char *variable(const char *name) {
    const char *text = getenv(name);
    return text && *text ? text : NULL;
}

static const char *required_variable(const char *name) {
    const char *text = variable(name);
    if (!text)
        tn_error_set(TN_ERROR_ARGUMENT, "rendezvous: %s is not set; start the program with tensor-run or torchrun",
                     name);
    return text;
}

/* Unless the number is known already. */
static bool fill_from_variable(const char *name, int *number) {
    if (*number != -1)
        return true;
    const char *text = required_variable(name);
    return text && parse_number(text, name, "rendezvous", number);
}

static bool fill_from_query(const char *name, const char *text, int *number) {
    int given = *number;
    if (!parse_number(text, name, "rendezvous", number))
        return false;
    if (given != -1 && given != *number)
        tn_error_set(TN_ERROR_ARGUMENT, "rendezvous: %s is given as both %d and %d", name, given, *number);
    return !tn_error();
}

static bool parse_query(char *query, struct meeting *meeting) {
    while (query && !tn_error()) {
        char *value = strsep(&query, "&");
        const char *name = strsep(&value, "=");
        if (strcmp(name, "rank") == 0)
            fill_from_query(name, value ? value : "", &meeting->rank);
        else if (strcmp(name, "world_size") == 0)
            fill_from_query(name, value ? value : "", &meeting->world_size);
        else if (*name && strcmp(name, "use_libuv") != 0) /* which only chooses between PyTorch's servers */
            tn_error_set(TN_ERROR_ARGUMENT, "rendezvous: the URL's query takes rank and world_size, not \"%.100s\"",
                         name);
    }
    return !tn_error();
}

static bool parse_endpoint(char *endpoint, struct meeting *meeting) {
    endpoint[strcspn(endpoint, "/")] = '\0';
    char *colon = strrchr(endpoint, ':');
    bool bracketed = endpoint[0] == '[';
    if (!colon || colon == endpoint || (bracketed ? colon[-1] != ']' : strchr(endpoint, ':') != colon)) {
        tn_error_set(TN_ERROR_ARGUMENT, "rendezvous: expected HOST:PORT or [IPV6]:PORT, but got \"%.200s\"", endpoint);
        return false;
    }
    colon[bracketed ? -1 : 0] = '\0';
    meeting->host = bracketed ? endpoint + 1 : endpoint;
    return parse_number(colon + 1, "the port", "rendezvous", &meeting->port);
}

static char *after(const char *scheme, char *url) {
    return strncmp(url, scheme, strlen(scheme)) == 0 ? url + strlen(scheme) : NULL;
}

static bool launcher_serves_on(int port) {
    const char *shares = variable("TORCHELASTIC_USE_AGENT_STORE"), *its_port = variable("MASTER_PORT");
    int64_t number;
    if (!shares || strcmp(shares, "True") != 0)
        return false;
    return !its_port || !span_to_integer(span_of_text(its_port), &number) || number == port;
}

static bool parse_place(char *url, struct meeting *meeting) {
    char *endpoint = after("tcp://", url);
    meeting->path = after("file://", url);
    if (endpoint)
        return parse_endpoint(endpoint, meeting);
    if (meeting->path)
        return true;
    if (strcmp(url, "env://") != 0) {
        tn_error_set(TN_ERROR_ARGUMENT,
                     "rendezvous: expected env://, tcp://HOST:PORT or file://PATH, but got \"%.200s\"", url);
        return false;
    }
    meeting->host = required_variable("MASTER_ADDR");
    return meeting->host && fill_from_variable("MASTER_PORT", &meeting->port);
}

/* The meeting borrows from `url`, which is cut into pieces. */
static bool parse_meeting(char *url, struct meeting *meeting) {
    char *query = url;
    strsep(&query, "?");
    if (!parse_place(url, meeting) || !parse_query(query, meeting) || !fill_from_variable("RANK", &meeting->rank) ||
        !fill_from_variable("WORLD_SIZE", &meeting->world_size))
        return false;
    if (meeting->rank < 0 || meeting->rank >= meeting->world_size)
        tn_error_set(TN_ERROR_ARGUMENT, "rendezvous: there is no rank %d in a world of size %d", meeting->rank,
                     meeting->world_size);
    else if (meeting->world_size > MOST_RANKS)
        tn_error_set(TN_ERROR_ARGUMENT, "rendezvous: the world size can be at most %d, but is %d", MOST_RANKS,
                     meeting->world_size);
    else if (meeting->port == 0 && meeting->world_size > 1)
        tn_error_set(TN_ERROR_ARGUMENT, "rendezvous: with port 0, the other ranks could not find rank 0");
    meeting->launcher_serves = launcher_serves_on(meeting->port);
    return !tn_error();
}

/* ---- Agreeing on an epoch ---- */

struct key {
    char text[64];
};

static struct key key_of(const char *kind, int64_t number) {
    struct key key;
    snprintf(key.text, sizeof key.text, "%s/%lld", kind, (long long)number);
    return key;
}

static struct key sign_in_key(int64_t epoch, int rank) {
    struct key key;
    snprintf(key.text, sizeof key.text, "signed_in/%lld/%d", (long long)epoch, rank);
    return key;
}

static bool exists(tn_store *store, struct key key) {
    return tn_store_check(store, (const char *[]){key.text}, 1);
}

/* A number is held as a counter is, so adding 0 reads it. */
static int64_t read_number(tn_store *store, struct key key) {
    int64_t number = 0;
    tn_store_add(store, key.text, 0, &number);
    return number;
}

static void write_number(tn_store *store, struct key key, int64_t number) {
    char text[24];
    tn_store_set(store, key.text, text, (size_t)snprintf(text, sizeof text, "%lld", (long long)number));
}

static void require_same_world(const struct meeting *meeting, int other_rank, int64_t other_size) {
    if (!tn_error() && other_size != meeting->world_size)
        tn_error_set(TN_ERROR_ARGUMENT, "rendezvous: the world size is %d for rank %d, but %lld for rank %d",
                     meeting->world_size, meeting->rank, (long long)other_size, other_rank);
}

/* Whether the rank has signed in. Its ticket is read before that is checked: once it has, it may post a ticket for the
   job's next rendezvous, which this one must not answer. */
static bool admit(tn_store *store, const struct meeting *meeting, int64_t epoch, int rank, int64_t *answered) {
    if (!exists(store, key_of("posted", rank)))
        return false;
    int64_t ticket = read_number(store, key_of("posted", rank));
    if (exists(store, sign_in_key(epoch, rank))) {
        require_same_world(meeting, rank, read_number(store, sign_in_key(epoch, rank)));
        return true;
    }
    if (ticket != *answered)
        write_number(store, key_of("answer", ticket), epoch);
    *answered = ticket;
    return false;
}

static void lead(tn_store *store, const struct meeting *meeting, int64_t epoch) {
    struct guest {
        int rank;
        int64_t answered;
    } *guests = heap_zeroed((size_t)meeting->world_size, sizeof *guests);
    if (!guests)
        return;
    int missing = meeting->world_size - 1;
    for (int i = 0; i < missing; i++)
        guests[i].rank = i + 1;
    write_number(store, sign_in_key(epoch, 0), meeting->world_size);
    struct pacer pacer = {.deadline = meeting->deadline, .longest = 0.05};
    do {
        int kept = 0;
        for (int i = 0; i < missing; i++)
            if (!admit(store, meeting, epoch, guests[i].rank, &guests[i].answered))
                guests[kept++] = guests[i];
        missing = kept;
    } while (missing && !tn_error() && pacer_sleep(&pacer));
    if (missing)
        tn_error_set(TN_ERROR_TIMEOUT, "rendezvous: rank %d did not come within %g s; %d of %d ranks did",
                     guests[0].rank, meeting->timeout, meeting->world_size - missing, meeting->world_size);
    free(guests);
}

static int64_t follow(tn_store *store, const struct meeting *meeting, int64_t ticket) {
    struct key answer = key_of("answer", ticket);
    write_number(store, key_of("posted", meeting->rank), ticket);
    double left = fmax(meeting->deadline - monotonic_seconds(), 1e-3);
    if (!tn_error() && tn_store_wait(store, (const char *[]){answer.text}, 1, left) == TN_ERROR_TIMEOUT) {
        tn_error_clear();
        tn_error_set(TN_ERROR_TIMEOUT,
                     "rendezvous: rank %d had no answer within %g s: rank 0 did not come, has a smaller world, or "
                     "answered another process with this rank",
                     meeting->rank, meeting->timeout);
    }
    int64_t epoch = read_number(store, answer), its_world_size = read_number(store, sign_in_key(epoch, 0));
    /* This comes last, since rank 0 may then leave, and take the server with it. */
    write_number(store, sign_in_key(epoch, meeting->rank), meeting->world_size);
    require_same_world(meeting, 0, its_world_size);
    return epoch;
}

static tn_store *attend(const struct meeting *meeting) {
    tn_scope scope = tn_scope_begin();
    bool serves = meeting->rank == 0 && !meeting->launcher_serves;
    tn_store *whole =
        meeting->path
            ? file_store_open(meeting->path, meeting->world_size, meeting->timeout, "rendezvous")
            : tcp_store_open(meeting->host, meeting->port, serves, meeting->timeout, meeting->deadline, "rendezvous");
    tn_store *store = tn_prefix_store("tensor", whole);
    int64_t ticket = 0;
    tn_store_add(store, "tickets", 1, &ticket);
    if (meeting->rank == 0)
        lead(store, meeting, ticket);
    int64_t epoch = meeting->rank == 0 ? ticket : follow(store, meeting, ticket);
    return tn_scope_end_with(scope, tn_prefix_store(key_of("epoch", epoch).text, store));
}

/* When a job meets again on one port, a quick rank may reach the server that rank 0 is about to close. */
static tn_store *meet(const struct meeting *meeting) {
    struct pacer pacer = {.deadline = meeting->deadline, .longest = 0.25};
    bool retries = meeting->rank != 0 && !meeting->launcher_serves;
    tn_store *store = attend(meeting);
    while (retries && tn_error_code() == TN_ERROR_PEER && pacer_sleep(&pacer)) {
        tn_error_clear();
        store = attend(meeting);
    }
    return store;
}

tn_store *tn_rendezvous(const char *url, int *rank, int *world_size, double timeout) {
    if (tn_error() || !store_require_timeout(timeout, "rendezvous"))
        return NULL;
    if (!rank || !world_size) {
        tn_error_set(TN_ERROR_ARGUMENT, "rendezvous: %s is NULL", rank ? "world_size" : "rank");
        return NULL;
    }
    struct meeting meeting = {.port = -1,
                              .rank = *rank,
                              .world_size = *world_size,
                              .timeout = timeout,
                              .deadline = monotonic_seconds() + timeout};
    char *pieces = heap_string(url ? url : "env://");
    tn_store *store = pieces && parse_meeting(pieces, &meeting) ? meet(&meeting) : NULL;
    free(pieces);
    if (store) {
        *rank = meeting.rank;
        *world_size = meeting.world_size;
    }
    return store;
}

bool tn_is_torchelastic_launched(void) {
    return getenv("TORCHELASTIC_RUN_ID");
}

int tn_get_local_rank(void) {
    const char *text = variable("LOCAL_RANK");
    int rank = 0;
    return !text || parse_number(text, "LOCAL_RANK", "get_local_rank", &rank) ? rank : -1;
}
