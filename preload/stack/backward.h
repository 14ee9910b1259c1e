/* What a thread is doing for PyTorch's backward pass: which autograd node it runs, and for whom.
 * sources/pytorch/autograd.c keeps this up to date, and stacks are tied to it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct thread;

/* As in struct node_record. */
struct node_name {
    uint64_t sequence;
    uint32_t maker; /* 0 for none */
};

enum {
    BACKWARD_MAX_DEPTH = 128 /* PyTorch nests 60 passes on a thread, each with a node */
};

struct backward_state {
    struct node_name running, sent;
    int32_t worker; /* the thread's id, once it has run a node for another */

    struct node_name finished; /* the last that it ran, */
    uint32_t finished_in;      /* in this one of the session's passes */

    unsigned depth;
    struct backward_level {
        struct node_name outer;
        bool is_wait;
    } levels[BACKWARD_MAX_DEPTH];
};

/* Each of these two is undone by backward_leave(), unless it returns false. They take the thread's
 * outermost state, entered. `frame` is as for stack_capture(). */
bool backward_enter_node(struct thread *thread, struct node_name node);
bool backward_enter_wait(struct thread *thread, const void *frame);
void backward_leave(void);

/* The node that the thread last finished in this pass, if any. */
struct node_name backward_previous_node(const struct thread *thread);

/* Tells the collector which node the thread runs, if that has changed. Most nodes that only make
 * views do nothing that is recorded, and so are never sent. Returns the thread that this one works
 * for, or 0 unless that is certain. */
int32_t backward_describe(struct thread *thread);
