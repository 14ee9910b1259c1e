/* What is open on a thread, outermost first: its ranges, or its Python calls. They need not end in
 * the order in which they began. */
#pragma once

#include "products.h"

struct level {
    int64_t end;
    union { /* the nest sets the parent: `outer` or `caller` */
        struct scope_row scope;
        struct stack_row call;
    };
    /* Set by the nest. */
    int64_t id;          /* the scope or stack that ends with this level */
    int64_t soonest_end; /* of this level and those around it */
    /* The caller's own. */
    stack_id stack;
    site_id forward;
    collective_id collective;
    struct product_call product;
    bool in_backward;
};

struct nest {
    struct catalog *catalog;
    enum table table; /* TABLE_SCOPE or TABLE_STACK */
    struct level *levels;
    size_t depth, capacity;
};

void nest_clear(struct nest *nest);

/* Ignores a level past TRACE_MAX_DEPTH. */
void nest_open(struct nest *nest, const struct level *level);

/* Closes what is over by the time of `event`. */
void nest_advance(struct nest *nest, const struct event *event);

/* The innermost level, or one of zeros. */
static inline const struct level *nest_top(const struct nest *nest)
{
    static const struct level none;
    return nest->depth ? &nest->levels[nest->depth - 1] : &none;
}
