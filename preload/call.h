/* Records a CUDA call once, however many sources see it. The outermost source begins and ends it;
 * the others only add what they know to the open call. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "calls.h"
#include "channel/records.h"

struct thread;
struct text;

/* What a call's arguments say. */
struct call_details {
    const void *function; /* the runtime's name for a kernel */
    const void *stream, *event;
    uint32_t grid[3];
    uint32_t shared_bytes; /* here, so that `block` is aligned as a dim3 argument is */
    uint32_t block[3];
    uint32_t correlation; /* if CUPTI is the source */
    uint8_t copy_kind, memory_kind;
    bool pooled, non_blocking;
    uint64_t bytes;
    uint64_t address;
    const void *address_at; /* where a successful allocation leaves its address, or a new stream */
    const size_t
        *pitch_at; /* and the pitch that `bytes`, a number of rows, is to be multiplied by */
};

enum {
    CALL_MAX_ALIASES = 4
};

/* The record itself is built in the lane, where the collector can see a call that hangs. */
struct open_call {
    bool open;
    bool lost; /* a name that it needs could not be sent */
    uint8_t alias_count;
    enum call_id id;
    uint32_t opener; /* which CUPTI callback began it; 0 for a wrapper */
    const void *frame;
    const void *address_at;
    const size_t *pitch_at;
    uint32_t aliases[CALL_MAX_ALIASES];

    /* The query that the thread is repeating, with no other call between. */
    struct {
        const void *stream, *event;
        uint64_t start;
        uint64_t failures;
    } poll;
};

/* `frame` is __builtin_frame_address(0) in the source's outermost function; `kernel` may be NULL.
 * Returns what to give call_end(), or NULL if the call is not being recorded. */
struct thread *call_begin(enum call_id id, const struct call_details *details,
                          const struct text *kernel, const void *frame);
void call_end(struct thread *thread, int result);

/* Another source has seen the open call, or one that it makes, as `id`. `kernel` may be NULL. */
void call_add_inner_call(struct thread *thread, enum call_id id, uint32_t correlation,
                         const char *kernel);
void call_describe_launch(struct call_record *record, const struct call_details *details);
void call_set_device(struct thread *thread, int device);

/* Forgets a call whose end we will never see, as when its thread was cancelled. */
void call_abandon(struct thread *thread);
