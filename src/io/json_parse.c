/* Parsing JSON with Jansson, safely when memory is short.

   Jansson's lexer keeps a token in a buffer that doubles as needed, and ignores a failure to enlarge it: it then drops
   a character, reads past the buffer's end, or aborts. The buffer never shrinks, though. So the outermost object or
   array is given one more item, at its front, which is longer than any token of the text. If the buffer fails to grow
   for that item, the input ends there, which the lexer does handle. Otherwise it has no need to grow again. */
#include "io/fault.h"
#include "io/json.h"

#include <errno.h>
#include <string.h>

/* The buffer's first size, and what it holds beyond a token: a character of look-ahead and a terminator. */
enum { FIRST_BUFFER = 16, LOOK_AHEAD = 6 };

/* A bound, if the text is not valid. */
static size_t longest_token(const char *text, size_t bytes) {
    size_t longest = 0;
    for (size_t start = 0, end = 1; start < bytes; start = end++) {
        if (text[start] == '"') {
            while (end < bytes && text[end] != '"')
                end += text[end] == '\\' ? 2 : 1;
            end++;
        } else if (!strchr(" \t\r\n,:[]{}", text[start])) {
            while (end < bytes && !strchr(" \t\r\n,:[]{}\"", text[end]))
                end++;
        }
        longest = end - start > longest ? end - start : longest;
    }
    return longest;
}

/* What the lexer is given, in order. */
enum piece { OPENING, QUOTE, FILLER, END_OF_ITEM, REST, PIECE_COUNT };

struct feed {
    struct {
        const char *at; /* NULL for the filler */
        size_t left;
    } pieces[PIECE_COUNT];
    enum piece next;
};

static size_t feed_lexer(void *buffer, size_t room, void *data) {
    struct feed *feed = data;
    while (feed->next < PIECE_COUNT && feed->pieces[feed->next].left == 0)
        feed->next++;
    if (feed->next == PIECE_COUNT || (feed->next == END_OF_ITEM && errno == ENOMEM))
        return 0;
    size_t count = room < feed->pieces[feed->next].left ? room : feed->pieces[feed->next].left;
    if (feed->next == FILLER) {
        memset(buffer, '#', count);
    } else {
        memcpy(buffer, feed->pieces[feed->next].at, count);
        feed->pieces[feed->next].at += count;
    }
    feed->pieces[feed->next].left -= count;
    return count;
}

/* `opening` is the length of the text up to and including its first bracket. */
static json_t *parse_padded(const char *text, size_t bytes, size_t opening, size_t longest, size_t flags,
                            json_error_t *error) {
    /* With a power of two, the last enlargement comes before the item's closing quote, whose loss would be fatal. */
    size_t filler = FIRST_BUFFER;
    while (filler <= longest)
        filler *= 2;
    const char *end_of_item = text[opening - 1] == '{' ? "\":0," : "\",";
    struct feed feed = {{{text, opening},
                         {"\"", 1},
                         {NULL, filler},
                         {end_of_item, strlen(end_of_item)},
                         {text + opening, bytes - opening}},
                        OPENING};
    json_t *parsed = json_load_callback(feed_lexer, &feed, flags, error);
    error->position -= (int)(1 + filler + strlen(end_of_item));
    if (json_is_object(parsed))
        json_object_del(parsed, json_object_iter_key(json_object_iter(parsed)));
    else
        json_array_remove(parsed, 0);
    return parsed;
}

json_t *parse_json(const char *text, size_t bytes, size_t flags, json_error_t *error) {
    size_t start = 0, longest = longest_token(text, bytes), safe = FIRST_BUFFER - LOOK_AHEAD;
    while (start < bytes && text[start] && strchr(" \t\r\n", text[start]))
        start++;
    *error = (json_error_t){0};
    errno = 0;
    json_t *parsed;
    if (longest <= safe)
        parsed = json_loadb(text, bytes, flags, error);
    else if (text[start] == '{' || text[start] == '[')
        parsed = parse_padded(text, bytes, start + 1, longest, flags, error);
    else /* Its first bytes are enough for Jansson to say what is wrong with it. */
        parsed = json_loadb(text, start + safe < bytes ? start + safe : bytes, flags, error);
    if (!parsed && (errno == ENOMEM || !*error->text))
        fault_no_memory();
    return parsed;
}
