/* Stand-ins: a mode under which modules give other tensors than their own. No module is changed, so nothing has to be
   put back, and other threads see none of it. */
#ifndef NN_STAND_INS_H
#define NN_STAND_INS_H

#include "nn/module.h"

/* A new, empty set, which lasts until the innermost scope ends; or NULL, with an error. A set of `cached` values is
   hidden by a later set of the other kind, which may replace what those values were computed from. */
struct stand_ins *stand_ins_new(bool cached);
/* `key` is an address within `owner`, or that object itself, which the set keeps alive. False if the set has another
   tensor for this key. */
bool stand_ins_add(struct stand_ins *set, void *owner, const void *key, void *tensor);
/* Makes the set the innermost mode. It must not change afterwards. */
void stand_ins_apply(struct stand_ins *set);

/* The tensor that stands in under this key; or NULL. */
void *stand_in_for(const void *key);

/* A tensor is its own key, so a tied one has the same stand-in everywhere. */
static inline const void *member_key(const struct member *member) {
    return member->object ? member->object : member->name;
}

/* The object that a member gives under the current modes. */
static inline void *member_value(const struct member *member) {
    void *stand_in = stand_in_for(member_key(member));
    return stand_in ? stand_in : member->object;
}

#endif
