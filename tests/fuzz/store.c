/* The store's messages. An input is what a client sends, and goes straight to the code behind the server's sockets:
   once whole and once byte by byte, which must come to the same. It is also tried as the log of a file store. */
#include "distributed/store/protocol.h"
#include "distributed/store/requests.h"
#include "fuzz/fuzz.h"
#include "io/scratch.h"

/* Each reply can have the size of all that came before, several times over. */
enum { MOST_REPLY_BYTES = 1 << 20 };

struct connection {
    struct table table;
    struct session session;
    struct buffer replies;
    size_t served; /* bytes */
    bool dropped;
};

/* The rest of what has come is copied, so that AddressSanitizer sees a read past its end. */
static void serve(struct connection *connection, const char *input, size_t arrived) {
    size_t size = arrived - connection->served;
    char *copy = malloc(size);
    EXPECT(copy);
    struct span rest = {memcpy(copy, input + connection->served, size), size};
    for (enum request_result result = REQUEST_SERVED; result == REQUEST_SERVED && !connection->dropped;) {
        size_t before = rest.size;
        result = request_serve(&connection->table, &connection->session, &rest);
        EXPECT(result == REQUEST_REFUSED || (result == REQUEST_SERVED) == (rest.size < before));
        session_review_wait(&connection->table, &connection->session);
        buffer_append(&connection->replies, connection->session.reply.data, connection->session.reply.size);
        buffer_clear(&connection->session.reply);
        connection->dropped = result == REQUEST_REFUSED || connection->replies.size > MOST_REPLY_BYTES;
    }
    connection->served = arrived - rest.size;
    free(copy);
}

static void copy_entry(struct span key, void *tables) {
    struct table *from = ((struct table **)tables)[0], *to = ((struct table **)tables)[1];
    EXPECT(table_set(to, key, *table_find(from, key), SIZE_MAX));
}

/* Its limit on memory rests on its counts, which must be those of a table that got the same entries afresh. */
static void expect_true_counts(struct table *table) {
    struct table fresh = {0};
    table_each_key(table, copy_entry, (struct table *[]){table, &fresh});
    EXPECT(fresh.count == table->count && fresh.bytes == table->bytes);
    table_clear(&fresh);
}

static void hang_up(struct connection *connection) {
    EXPECT(connection->session.validated || connection->dropped || connection->served == 0);
    expect_true_counts(&connection->table);
    table_clear(&connection->table);
    session_clear(&connection->session);
    buffer_clear(&connection->replies);
}

static void try_requests(const char *input, size_t size) {
    struct connection whole = {0}, piecemeal = {0};
    for (size_t arrived = 1; arrived <= size && !piecemeal.dropped; arrived++)
        serve(&piecemeal, input, arrived);
    serve(&whole, input, size);
    EXPECT(whole.dropped == piecemeal.dropped && whole.table.bytes == piecemeal.table.bytes);
    EXPECT(span_compare(buffer_span(&whole.replies), buffer_span(&piecemeal.replies)) == 0);
    hang_up(&whole);
    hang_up(&piecemeal);
}

static void try_log(const char *input, size_t size) {
    scratch_begin();
    write_file("log", input, size);
    tn_store *store = tn_file_store("log", 2, 1);
    if (expect_outcome(store != NULL, "file_store: ") != TN_OK)
        return;
    expect_outcome(tn_store_add(store, "count", 1, NULL) == TN_OK, "holds no number");
    tn_tensor *held = tn_store_compare_set(store, "key", "", 0, "new", 3);
    EXPECT_EQUAL(tn_store_get(store, "key"), held);
    EXPECT(tn_store_delete_key(store, "key"));
    tn_free(store);
}

void try_input(const char *input, size_t size) {
    if (size > 0 && *input == OP_VALIDATE)
        try_requests(input, size);
    else
        try_log(input, size);
}

/* ---- Seeds ---- */

/* In `fields`, k is a key, v a value, n the number 2 and w a word. */
static void put_request(struct buffer *seed, enum opcode opcode, const char *fields) {
    put_byte(seed, opcode);
    for (const char *field = fields; *field; field++) {
        if (*field == 'k' || *field == 'v')
            put_string(seed, span_of_text(*field == 'v' ? "12" : field == fields ? "/a" : "/b"));
        else if (*field == 'n')
            put_integer(seed, 2);
        else
            put_word(seed, VALIDATION_MAGIC);
    }
}

void make_seeds(void) {
    static const char *const fields[OPCODE_COUNT] = {
        [OP_SET] = "kv",    [OP_COMPARE_SET] = "kvv", [OP_GET] = "k",           [OP_ADD] = "kn",
        [OP_CHECK] = "nkk", [OP_WAIT] = "nkk",        [OP_COUNT_KEYS] = "",     [OP_DELETE_KEY] = "k",
        [OP_APPEND] = "kv", [OP_MULTI_GET] = "nkk",   [OP_MULTI_SET] = "nkvkv", [OP_CANCEL_WAIT] = "",
        [OP_PING] = "w",    [OP_LIST_KEYS] = "",      [OP_BARRIER] = "kn"};
    for (enum opcode opcode = 0; opcode < OPCODE_COUNT; opcode++) {
        if (!fields[opcode])
            continue;
        struct buffer seed = {0};
        put_request(&seed, OP_VALIDATE, "w");
        put_request(&seed, opcode, fields[opcode]);
        put_request(&seed, OP_SET, "kv");
        put_request(&seed, opcode, fields[opcode]);
        add_seed(seed.data, seed.size);
        buffer_clear(&seed);
    }
    scratch_begin();
    tn_store *store = tn_file_store("log", 2, 1);
    tn_store_add(store, "count", 7, NULL);
    tn_store_set(store, "key", "old", 3);
    tn_store_delete_key(store, "key");
    tn_free(store);
    struct bytes log = read_file("log");
    add_seed(log.at, log.size);
}
