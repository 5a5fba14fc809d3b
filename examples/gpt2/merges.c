/* A word is a linked list of tokens, and a heap holds its pairs in the order that they merge. A merge leaves its old
   neighbours' pairs in the heap, where they are recognised and dropped when they come up. */
#include "merges.h"

#include "folder.h"

#include <stdlib.h>

enum { GONE = -1 };

struct rule {
    int32_t left, right, merged;
    uint32_t rank; /* from 1; 0 marks a free slot */
};

struct link {
    int32_t previous, next;
};

struct merges {
    /* Scratch for words of up to `room` tokens. A heap entry is a rank above a position. */
    struct link *links;
    uint64_t *heap;
    size_t room, heap_size;

    uint32_t rule_count;
    size_t slot_mask;
    struct rule slots[]; /* open addressing, at most half full */
};

struct merges *merges_new(size_t count) {
    size_t slots = 2;
    while (slots < 2 * count)
        slots *= 2;
    struct merges *merges = allocated(calloc(1, sizeof *merges + slots * sizeof(struct rule)));
    if (merges)
        merges->slot_mask = slots - 1;
    return merges;
}

void merges_free(struct merges *merges) {
    if (!merges)
        return;
    free(merges->links);
    free(merges->heap);
    free(merges);
}

/* The pair's rule, or the free slot where it belongs. */
static struct rule *find(struct merges *merges, int32_t left, int32_t right) {
    uint64_t pair = (uint64_t)left << 32 | (uint32_t)right;
    for (size_t slot = pair * 0x9E3779B97F4A7C15U >> 32;; slot++) {
        struct rule *rule = &merges->slots[slot & merges->slot_mask];
        if (!rule->rank || (rule->left == left && rule->right == right))
            return rule;
    }
}

void merges_add(struct merges *merges, int32_t left, int32_t right, int32_t merged) {
    *find(merges, left, right) = (struct rule){left, right, merged, ++merges->rule_count};
}

static void push_pair(struct merges *merges, const int32_t *tokens, int32_t left, int32_t right) {
    uint64_t rank = find(merges, tokens[left], tokens[right])->rank;
    if (!rank)
        return;
    uint64_t entry = rank << 32 | (uint32_t)left, *heap = merges->heap;
    size_t at = merges->heap_size++;
    for (; at > 0 && entry < heap[(at - 1) / 2]; at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = entry;
}

static uint64_t pop_pair(struct merges *merges) {
    size_t size = --merges->heap_size, at = 0;
    uint64_t *heap = merges->heap, best = heap[0], last = heap[size];
    for (size_t child = 1; child < size; child = 2 * at + 1) {
        child += child + 1 < size && heap[child + 1] < heap[child];
        if (last <= heap[child])
            break;
        heap[at] = heap[child];
        at = child;
    }
    heap[at] = last;
    return best;
}

static bool make_room(struct merges *merges, size_t count) {
    if (count <= merges->room)
        return true;
    free(merges->links);
    free(merges->heap);
    merges->links = allocated(calloc(count, sizeof *merges->links));
    /* Each of the fewer than `count` merges takes one pair out and puts at most two in. */
    merges->heap = allocated(calloc(2 * count, sizeof *merges->heap));
    merges->room = merges->links && merges->heap ? count : 0;
    return merges->room > 0;
}

int32_t merges_apply(struct merges *merges, int32_t *tokens, int32_t count) {
    if (count < 2 || !make_room(merges, (size_t)count))
        return count;
    struct link *links = merges->links;
    for (int32_t i = 0; i < count; i++) {
        links[i] = (struct link){i - 1, i + 1};
        if (i > 0)
            push_pair(merges, tokens, i - 1, i);
    }
    while (merges->heap_size > 0) {
        uint64_t entry = pop_pair(merges);
        int32_t left = (int32_t)(entry & UINT32_MAX), right = links[left].next;
        if (tokens[left] == GONE || right == count)
            continue;
        const struct rule *rule = find(merges, tokens[left], tokens[right]);
        if (rule->rank != entry >> 32)
            continue;
        tokens[left] = rule->merged;
        tokens[right] = GONE;
        int32_t before = links[left].previous, after = links[right].next;
        links[left].next = after;
        if (before >= 0)
            push_pair(merges, tokens, before, left);
        if (after < count) {
            links[after].previous = left;
            push_pair(merges, tokens, left, after);
        }
    }
    int32_t kept = 0;
    for (int32_t i = 0; i < count; i = links[i].next)
        tokens[kept++] = tokens[i];
    return kept;
}
