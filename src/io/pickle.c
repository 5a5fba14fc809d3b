/* The pickle machine: a stack, marks in it, and a memo. Opcodes have the names that Python's pickletools gives them. */
#include "io/pickle.h"
#include "core/heap.h"
#include "io/fault.h"

#include <stdio.h>
#include <string.h>

enum opcode {
    OP_MARK = '(',
    OP_EMPTY_TUPLE = ')',
    OP_STOP = '.',
    OP_POP = '0',
    OP_POP_MARK = '1',
    OP_BINBYTES = 'B',
    OP_SHORT_BINBYTES = 'C',
    OP_BINFLOAT = 'G',
    OP_BININT = 'J',
    OP_BININT1 = 'K',
    OP_BININT2 = 'M',
    OP_NONE = 'N',
    OP_BINPERSID = 'Q',
    OP_REDUCE = 'R',
    OP_BINUNICODE = 'X',
    OP_EMPTY_LIST = ']',
    OP_APPEND = 'a',
    OP_BUILD = 'b',
    OP_GLOBAL = 'c',
    OP_APPENDS = 'e',
    OP_BINGET = 'h',
    OP_LONG_BINGET = 'j',
    OP_BINPUT = 'q',
    OP_LONG_BINPUT = 'r',
    OP_SETITEM = 's',
    OP_TUPLE = 't',
    OP_SETITEMS = 'u',
    OP_EMPTY_DICT = '}',
    OP_PROTO = 0x80,
    OP_NEWOBJ = 0x81,
    OP_TUPLE1 = 0x85,
    OP_TUPLE2 = 0x86,
    OP_TUPLE3 = 0x87,
    OP_NEWTRUE = 0x88,
    OP_NEWFALSE = 0x89,
    OP_LONG1 = 0x8a,
    OP_LONG4 = 0x8b,
    OP_SHORT_BINUNICODE = 0x8c,
    OP_BINUNICODE8 = 0x8d,
    OP_BINBYTES8 = 0x8e,
    OP_EMPTY_SET = 0x8f,
    OP_ADDITEMS = 0x90,
    OP_FROZENSET = 0x91,
    OP_NEWOBJ_EX = 0x92,
    OP_STACK_GLOBAL = 0x93,
    OP_MEMOIZE = 0x94,
    OP_FRAME = 0x95,
    OP_BYTEARRAY8 = 0x96
};

struct machine {
    struct pickle *pickle;
    const char *start, *at, *end;
    const char *instruction; /* the one that is running */
    struct pickled stack;    /* only its items are used; NULL is a mark */
    struct pickled memo;     /* the same; NULL is an unused place */
    int64_t pushes;
};

/* After an error the functions below give NULL or 0 and stay safe to call, so only the main loop checks for one. */
static void *malformed(const struct machine *machine, const char *problem) {
    fault("the pickle %s at its byte %td", problem, machine->instruction - machine->start);
    return NULL;
}

/* ---- Operands ---- */

static const char *take_bytes(struct machine *machine, uint64_t count) {
    if (count > (uint64_t)(machine->end - machine->at))
        return malformed(machine, "is cut short");
    machine->at += count;
    return machine->at - count;
}

static uint64_t take_unsigned(struct machine *machine, size_t width) {
    uint64_t number = 0;
    const char *bytes = take_bytes(machine, width);
    if (bytes)
        memcpy(&number, bytes, width);
    return number;
}

/* ---- The stack ---- */

static bool append_item(struct pickled *container, struct pickled *item) {
    struct pickled **items = heap_reserve(container->items, &container->capacity, container->count + 1, sizeof *items);
    if (!items)
        return false;
    container->items = items;
    items[container->count++] = item;
    return true;
}

static void push(struct machine *machine, struct pickled *value) {
    if (++machine->pushes > MOST_VALUES)
        fault("the pickle makes more than %d values, which is the limit", MOST_VALUES);
    append_item(&machine->stack, value);
}

static struct pickled *push_new(struct machine *machine, struct pickled contents) {
    struct pickled *value = heap_alloc(sizeof *value);
    if (!value)
        return NULL;
    *value = contents;
    value->older = machine->pickle->newest;
    machine->pickle->newest = value;
    push(machine, value);
    return value;
}

/* The value that has `depth` entries above it. */
static struct pickled *peek(const struct machine *machine, int64_t depth) {
    int64_t place = machine->stack.count - 1 - depth;
    struct pickled *value = place >= 0 ? machine->stack.items[place] : NULL;
    return value ? value : malformed(machine, "lacks an operand");
}

static struct pickled *pop(struct machine *machine) {
    struct pickled *value = peek(machine, 0);
    machine->stack.count -= value != NULL;
    return value;
}

/* Takes the topmost mark out of the stack, and counts the values above it. */
static int64_t remove_mark(struct machine *machine) {
    struct pickled *stack = &machine->stack;
    int64_t count = 0;
    while (count < stack->count && stack->items[stack->count - 1 - count])
        count++;
    if (count == stack->count) {
        malformed(machine, "lacks a mark");
        return 0;
    }
    struct pickled **mark = &stack->items[--stack->count - count];
    memmove(mark, mark + 1, (size_t)count * sizeof *mark);
    return count;
}

/* Moves the top `count` values into a container, the deepest first. */
static void move_items(struct machine *machine, struct pickled *container, int64_t count) {
    for (int64_t depth = count - 1; depth >= 0; depth--) {
        struct pickled *item = peek(machine, depth);
        if (!item || !append_item(container, item))
            return;
    }
    machine->stack.count -= count;
}

/* ---- Instructions ---- */

static void push_integer(struct machine *machine, enum pickled_kind kind, int64_t integer) {
    push_new(machine, (struct pickled){.kind = kind, .integer = integer});
}

static void push_float(struct machine *machine) {
    uint64_t bits = __builtin_bswap64(take_unsigned(machine, sizeof bits));
    struct pickled value = {.kind = PICKLED_FLOAT};
    memcpy(&value.real, &bits, sizeof bits);
    push_new(machine, value);
}

static void push_bytes(struct machine *machine, enum pickled_kind kind, uint64_t length) {
    const char *bytes = take_bytes(machine, length);
    if (bytes)
        push_new(machine, (struct pickled){.kind = kind, .bytes = bytes, .length = (int64_t)length});
}

static void push_long(struct machine *machine, uint64_t length) {
    if (length > sizeof(int64_t)) {
        push_bytes(machine, PICKLED_BIG_INT, length);
        return;
    }
    uint64_t bits = take_unsigned(machine, length), sign = length ? UINT64_C(1) << (8 * length - 1) : 0;
    push_integer(machine, PICKLED_INT, (int64_t)((bits ^ sign) - sign));
}

static void push_line(struct machine *machine) {
    push_bytes(machine, PICKLED_TEXT, strcspn(machine->at, "\n"));
    take_bytes(machine, 1);
}

/* Replaces the top `count` values by a new one that has them as its items. */
static void gather(struct machine *machine, enum pickled_kind kind, int64_t count) {
    struct pickled gathered = {.kind = kind};
    move_items(machine, &gathered, count);
    if (!push_new(machine, gathered))
        free(gathered.items);
}

/* Moves the top `count` values into the container under them, or into the result of a call. */
static void fill(struct machine *machine, enum pickled_kind kind, int64_t count) {
    struct pickled *container = peek(machine, count);
    if (!pickled_is(container, kind) && !pickled_is(container, PICKLED_CALL))
        malformed(machine, "puts items into a value of the wrong kind");
    else if (kind == PICKLED_DICT && count % 2 != 0)
        malformed(machine, "has a key without a value");
    else
        move_items(machine, container, count);
}

static void note_call(struct machine *machine) {
    struct pickled call = {.kind = PICKLED_CALL};
    call.arguments = pop(machine);
    call.callee = pop(machine);
    if (pickled_is(call.arguments, PICKLED_TUPLE))
        push_new(machine, call);
    else
        malformed(machine, "has arguments that are not a tuple");
}

static void note_state(struct machine *machine) {
    const struct pickled *state = pop(machine);
    struct pickled *object = peek(machine, 0);
    if (pickled_is(object, PICKLED_CALL))
        object->state = state;
    else
        malformed(machine, "gives a state to a value of the wrong kind");
}

static void remember(struct machine *machine, uint64_t place) {
    struct pickled *memo = &machine->memo;
    /* Python numbers the places from 0, and each takes at least a byte to fill. */
    if (place >= MOST_VALUES || place > (uint64_t)(machine->end - machine->start) + UINT8_MAX) {
        malformed(machine, "uses too large a memo");
        return;
    }
    while ((uint64_t)memo->count <= place)
        if (!append_item(memo, NULL))
            return;
    memo->items[place] = peek(machine, 0);
}

static void recall(struct machine *machine, uint64_t place) {
    if (place < (uint64_t)machine->memo.count && machine->memo.items[place])
        push(machine, machine->memo.items[place]);
    else
        malformed(machine, "recalls a value that it never stored");
}

/* The bytes of the number that follows an opcode: a value, a length or a place in the memo. */
static const uint8_t operand_widths[256] = {
    [OP_PROTO] = 1,          [OP_FRAME] = 8,    [OP_BININT1] = 1,          [OP_BININT2] = 2,    [OP_BININT] = 4,
    [OP_LONG1] = 1,          [OP_LONG4] = 4,    [OP_SHORT_BINUNICODE] = 1, [OP_BINUNICODE] = 4, [OP_BINUNICODE8] = 8,
    [OP_SHORT_BINBYTES] = 1, [OP_BINBYTES] = 4, [OP_BINBYTES8] = 8,        [OP_BYTEARRAY8] = 8, [OP_BINGET] = 1,
    [OP_LONG_BINGET] = 4,    [OP_BINPUT] = 1,   [OP_LONG_BINPUT] = 4,
};

/* Each of these three returns whether the opcode is one of its own. */
static bool run_literal(struct machine *machine, enum opcode opcode, uint64_t operand) {
    if (opcode == OP_NONE)
        push_integer(machine, PICKLED_NONE, 0);
    else if (opcode == OP_NEWTRUE || opcode == OP_NEWFALSE)
        push_integer(machine, PICKLED_BOOL, opcode == OP_NEWTRUE);
    else if (opcode == OP_BININT1 || opcode == OP_BININT2 || opcode == OP_BININT)
        push_integer(machine, PICKLED_INT, (int32_t)operand);
    else if (opcode == OP_LONG1 || opcode == OP_LONG4)
        push_long(machine, operand);
    else if (opcode == OP_BINFLOAT)
        push_float(machine);
    else if (opcode == OP_SHORT_BINUNICODE || opcode == OP_BINUNICODE || opcode == OP_BINUNICODE8)
        push_bytes(machine, PICKLED_TEXT, operand);
    else if (opcode == OP_SHORT_BINBYTES || opcode == OP_BINBYTES || opcode == OP_BINBYTES8 || opcode == OP_BYTEARRAY8)
        push_bytes(machine, PICKLED_BYTES, operand);
    else
        return false;
    return true;
}

static bool run_container(struct machine *machine, enum opcode opcode) {
    if (opcode == OP_EMPTY_TUPLE)
        gather(machine, PICKLED_TUPLE, 0);
    else if (opcode == OP_TUPLE1 || opcode == OP_TUPLE2 || opcode == OP_TUPLE3)
        gather(machine, PICKLED_TUPLE, opcode - OP_TUPLE1 + 1);
    else if (opcode == OP_TUPLE)
        gather(machine, PICKLED_TUPLE, remove_mark(machine));
    else if (opcode == OP_EMPTY_LIST || opcode == OP_EMPTY_SET)
        gather(machine, PICKLED_LIST, 0);
    else if (opcode == OP_FROZENSET)
        gather(machine, PICKLED_LIST, remove_mark(machine));
    else if (opcode == OP_EMPTY_DICT)
        gather(machine, PICKLED_DICT, 0);
    else if (opcode == OP_APPEND)
        fill(machine, PICKLED_LIST, 1);
    else if (opcode == OP_APPENDS || opcode == OP_ADDITEMS)
        fill(machine, PICKLED_LIST, remove_mark(machine));
    else if (opcode == OP_SETITEM)
        fill(machine, PICKLED_DICT, 2);
    else if (opcode == OP_SETITEMS)
        fill(machine, PICKLED_DICT, remove_mark(machine));
    else
        return false;
    return true;
}

static bool run_object(struct machine *machine, enum opcode opcode) {
    if (opcode == OP_GLOBAL) {
        push_line(machine);
        push_line(machine);
    } else if (opcode == OP_NEWOBJ_EX) {
        pop(machine); /* the keyword arguments, which no class that we know takes */
    }
    if (opcode == OP_GLOBAL || opcode == OP_STACK_GLOBAL)
        gather(machine, PICKLED_GLOBAL, 2);
    else if (opcode == OP_BINPERSID)
        gather(machine, PICKLED_PERSISTENT, 1);
    else if (opcode == OP_REDUCE || opcode == OP_NEWOBJ || opcode == OP_NEWOBJ_EX)
        note_call(machine);
    else if (opcode == OP_BUILD)
        note_state(machine);
    else
        return false;
    return true;
}

static void run_instruction(struct machine *machine) {
    machine->instruction = machine->at;
    enum opcode opcode = (enum opcode)take_unsigned(machine, 1);
    uint64_t operand = take_unsigned(machine, operand_widths[opcode]);
    if (run_literal(machine, opcode, operand) || run_container(machine, opcode) || run_object(machine, opcode))
        return;
    if (opcode == OP_BINPUT || opcode == OP_LONG_BINPUT || opcode == OP_MEMOIZE) {
        remember(machine, opcode == OP_MEMOIZE ? (uint64_t)machine->memo.count : operand);
    } else if (opcode == OP_BINGET || opcode == OP_LONG_BINGET) {
        recall(machine, operand);
    } else if (opcode == OP_MARK) {
        push(machine, NULL);
    } else if (opcode == OP_POP) {
        pop(machine);
    } else if (opcode == OP_POP_MARK) {
        int64_t count = remove_mark(machine);
        machine->stack.count -= count;
    } else if (opcode == OP_STOP) {
        machine->pickle->root = pop(machine);
    } else if (opcode != OP_FRAME) { /* frames only help a reader to buffer */
        malformed(machine, "has an unknown instruction");
    }
}

bool pickle_parse(struct pickle *pickle, const char *bytes, int64_t size) {
    *pickle = (struct pickle){0};
    struct machine machine = {.pickle = pickle, .start = bytes, .at = bytes, .end = bytes + size, .instruction = bytes};
    uint64_t opcode = take_unsigned(&machine, 1), protocol = take_unsigned(&machine, 1);
    if (opcode != OP_PROTO || protocol < 2 || protocol > 5)
        tn_error_set(TN_ERROR_UNSUPPORTED, "it is not a pickle of protocol 2 to 5");
    while (!pickle->root && !tn_error())
        run_instruction(&machine);
    free(machine.stack.items);
    free(machine.memo.items);
    return !tn_error();
}

void pickle_free(struct pickle *pickle) {
    while (pickle->newest) {
        struct pickled *value = pickle->newest;
        pickle->newest = value->older;
        free(value->items);
        free(value);
    }
}

/* ---- Looking at values ---- */

static int append_text(tn_text *text, int length, const char *before, const struct pickled *part) {
    const int most = (int)sizeof text->text / 2 - 2;
    if (!pickled_is(part, PICKLED_TEXT))
        return length;
    return length + snprintf(text->text + length, sizeof text->text - (size_t)length, "%s%.*s", before,
                             part->length < most ? (int)part->length : most, part->bytes);
}

tn_text pickled_text(const struct pickled *value) {
    tn_text text = {""};
    if (!pickled_is(value, PICKLED_GLOBAL)) {
        append_text(&text, 0, "", value);
        return text;
    }
    int length = append_text(&text, 0, "", pickled_item(value, 0));
    /* Protocol 2 uses the name that the module had in Python 2. */
    if (strcmp(text.text, "__builtin__") == 0)
        length = snprintf(text.text, sizeof text.text, "builtins");
    append_text(&text, length, ".", pickled_item(value, 1));
    return text;
}

bool pickled_text_is(const struct pickled *value, const char *text) {
    return strcmp(pickled_text(value).text, text) == 0;
}

const struct pickled *pickled_find(const struct pickled *dict, const char *key) {
    for (int64_t i = 0; pickled_is(dict, PICKLED_DICT) && i < dict->count; i += 2)
        if (pickled_text_is(dict->items[i], key))
            return pickled_item(dict, i + 1);
    return NULL;
}
