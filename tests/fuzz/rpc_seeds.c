/* The RPC target's seeds: short conversations, which between them call each of the library's own functions. */
#include "fuzz/rpc.h"

#include <tensor/rpc.h>

/* An id that worker1 drew. */
#define ID(number) ((uint64_t)FRESH << 32 | ((number)*TN_RPC_MAX_WORKERS + SENDER))

enum { LAYER = 1, LOSS, OPTIMIZER, STAGE, FIRST_STAGE, CONTEXT, PASS, CENSUS };

#define VALUE(...) ((struct wire_value){__VA_ARGS__})
#define ELEMENTS(type, dtype, flags, shape, ...)                                                                       \
    { dtype, flags, shape, (const type[]){__VA_ARGS__}, sizeof((const type[]){__VA_ARGS__}), 0 }
#define NONE VALUE(.kind = TN_RPC_NONE)
#define INT(value) VALUE(.kind = TN_RPC_TENSOR, .tensor = ELEMENTS(int64_t, TN_INT64, WIRE_NUMBER, TN_NO_DIMS, value))
#define REAL(value) VALUE(.kind = TN_RPC_TENSOR, .tensor = ELEMENTS(double, TN_FLOAT64, WIRE_NUMBER, TN_NO_DIMS, value))
#define INTS(item_name, count, ...)                                                                                    \
    VALUE(.kind = TN_RPC_TENSOR, .name = (item_name),                                                                  \
          .tensor = ELEMENTS(int64_t, TN_INT64, 0, TN_DIMS(count), __VA_ARGS__))
#define FLOATS(item_name, flags, shape, ...)                                                                           \
    VALUE(.kind = TN_RPC_TENSOR, .name = (item_name), .tensor = ELEMENTS(float, TN_FLOAT32, flags, shape, __VA_ARGS__))
#define ROW(flags) FLOATS(NULL, flags, TN_DIMS(1, 2), 1, 2)
#define LIST(count) VALUE(.kind = TN_RPC_LIST, .item_count = (count))
#define STRING(text) VALUE(.kind = TN_RPC_STRING, .string = (text))
#define RREF(number) VALUE(.kind = TN_RPC_RREF, .rref = {RECEIVER, ID(number), 1})
#define VALUES(...) (const struct wire_value[]){__VA_ARGS__}, COUNT_OF(((const struct wire_value[]){__VA_ARGS__}))

/* The conversation so far. */
static struct zip_member frames[MOST_MEMBERS + 1];
static int frame_count;

static void put_message(struct wire_header header, const char *text, const struct wire_value *values, int count) {
    header.magic = WIRE_MAGIC;
    header.sender = SENDER;
    header.count = (uint32_t)count;
    for (int i = 0; i < count; i++)
        header.count -= values[i].kind == TN_RPC_LIST ? values[i].item_count : 0;
    struct wire_writer writer = {0};
    wire_put_start(&writer, &header, text);
    for (int i = 0; i < count; i++)
        wire_put_value(&writer, &values[i]);
    frames[frame_count++] = (struct zip_member){"message", writer.data, (size_t)writer.bytes};
}

#define SEND(function, ...) put_message((struct wire_header){.kind = WIRE_REQUEST}, function, VALUES(__VA_ARGS__))
/* In an autograd context. The first value of a call that has WIRE_KEEP is to hold its results. */
#define SEND_WITH(request_flags, function, ...)                                                                        \
    put_message((struct wire_header){.kind = WIRE_REQUEST, .flags = (request_flags), .tag = ID(CONTEXT)}, function,    \
                VALUES(__VA_ARGS__))

static void end_seed(void) {
    frames[frame_count] = (struct zip_member){0};
    add_listing_seed(frames);
    while (frame_count > 0)
        free((void *)frames[--frame_count].data);
}

static void add_plain_seeds(void) {
    SEND_WITH(WIRE_PROFILE, "echo", NONE, STRING("text"), RREF(LAYER), LIST(2), NONE, INTS("item", 2, 1, 2), REAL(1));
    end_seed();
    SEND("echo", FLOATS(NULL, WIRE_CHANNELS_LAST | WIRE_OWN_FRAME | WIRE_REQUIRES_GRAD, TN_DIMS(1, 2, 1, 2), 0));
    frames[frame_count++] = (struct zip_member){"more", strdup("sixteen bytes..."), 16};
    end_seed();
    SEND("tensor.rref.fetch", RREF(LAYER));
    SEND_WITH(WIRE_KEEP, "echo", RREF(LAYER), ROW(WIRE_REQUIRES_GRAD));
    SEND("tensor.rref.ready", RREF(LAYER));
    put_message((struct wire_header){.kind = WIRE_RELEASE, .id = ID(LAYER), .copies = 3}, "", NULL, 0);
    put_message((struct wire_header){.kind = WIRE_REPORT, .id = 1}, "", NULL, 0);
    end_seed();
}

static void add_answer_seeds(void) {
    put_message((struct wire_header){.kind = WIRE_ANSWER, .id = PENDING_CALL, .code = TN_ERROR_USER}, "no", NULL, 0);
    end_seed();
    enum { COSTS = 2 * sizeof(tn_profiler_cost) / sizeof(int64_t), FIXED = 5 + COSTS };
    put_message((struct wire_header){.kind = WIRE_ANSWER, .id = PENDING_CALL, .flags = WIRE_PROFILE}, "",
                VALUES(LIST(2), INTS("never", FIXED, SENDER, 0, -1, [FIXED - 1] = 0),
                       INTS("add", FIXED + 3, SENDER, [FIXED] = TN_FLOAT32, 1, 2), ROW(0)));
    end_seed();
}

static void add_training_seeds(void) {
    SEND_WITH(WIRE_KEEP, "layer", RREF(LAYER));
    SEND("tensor.module.describe", RREF(LAYER));
    SEND("tensor.module.state_dict", RREF(LAYER));
    SEND("tensor.module.load_state_dict", RREF(LAYER), LIST(2), FLOATS("weight", 0, TN_DIMS(2, 2), 1, 2, 3, 4),
         FLOATS("bias", 0, TN_DIMS(2), 1, 2));
    end_seed();

    SEND_WITH(WIRE_KEEP, "layer", RREF(LAYER));
    SEND_WITH(0, "tensor.module.forward", RREF(LAYER), INT(1), INT(1), LIST(1), ROW(WIRE_REQUIRES_GRAD));
    SEND_WITH(0, "tensor.autograd.trace", INT(ID(PASS)), INT(0), INT(0), INT(0));
    SEND_WITH(0, "tensor.autograd.gradients", INT(ID(PASS)), INT(0), LIST(1), ROW(0));
    SEND("tensor.autograd.end", INTS(NULL, 3, SENDER, ID(CENSUS), ID(PASS)));
    end_seed();

    SEND_WITH(WIRE_KEEP, "layer", RREF(LAYER));
    SEND_WITH(WIRE_KEEP, "adam", RREF(OPTIMIZER), INT(1), RREF(LAYER));
    SEND("tensor.optimizer.set_option", RREF(OPTIMIZER), STRING("lr"), REAL(0.5));
    SEND("tensor.optimizer.load_state_dict", RREF(OPTIMIZER), LIST(1), FLOATS("state.0.step", 0, TN_NO_DIMS, 1));
    SEND_WITH(0, "tensor.optimizer.step", RREF(OPTIMIZER));
    SEND("tensor.optimizer.state_dict", RREF(OPTIMIZER));
    end_seed();
}

/* The arguments of a stage are in src/rpc/pipeline/stage.h. */
static void add_pipeline_seed(bool trains, bool has_two_stages) {
    SEND_WITH(WIRE_KEEP, "layer", RREF(LAYER));
    SEND_WITH(WIRE_KEEP, "loss", RREF(LOSS));
    SEND_WITH(WIRE_KEEP, "tensor.pipeline.open", RREF(STAGE), RREF(LAYER), INT(1), NONE, INT(trains), INT(1), INT(1),
              REAL(0), INT(1), INT(1), INT(1), RREF(LOSS), INT(1), LIST(1), ROW(0));
    if (has_two_stages)
        SEND_WITH(WIRE_KEEP, "tensor.pipeline.open", RREF(FIRST_STAGE), RREF(LAYER), INT(1), RREF(STAGE), INT(trains),
                  INT(0), INT(1), REAL(1), INT(1), INT(1), INT(1));
    struct wire_value stage = has_two_stages ? RREF(FIRST_STAGE) : RREF(STAGE);
    SEND("tensor.pipeline.feed", stage, INT(0), LIST(1), ROW(trains ? WIRE_REQUIRES_GRAD : 0));
    SEND("tensor.pipeline.advance", stage);
    if (!has_two_stages)
        SEND("tensor.pipeline.cancel", stage);
    end_seed();
}

void make_seeds(void) {
    add_plain_seeds();
    add_answer_seeds();
    add_training_seeds();
    for (int form = 0; form < 4; form++)
        add_pipeline_seed(form & 1, form & 2);
}
