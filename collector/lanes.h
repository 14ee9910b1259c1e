/* The collector's side of the lanes: their slots and their threads. */
#pragma once

#include "text_pool.h"

struct lane_reader {
    struct lane *lane;
    unsigned index; /* below CHANNEL_MAX_LANES */
    struct ring_reader ring;
    uint64_t overdue;         /* records up to here were seen on an earlier pass */
    const struct record *due; /* the next record, in the ring */
    struct record next;       /* its header, checked */

    int32_t thread; /* 0 while it has no owner */
    bool thread_is_written;
    /* The lane that has this thread's ranges: another one, if this serves a signal handler. */
    struct lane_reader *primary;
    uint64_t polls_written[POLLS];
    site_id forward;     /* where the autograd node that it runs was made */
    stack_id wait_stack; /* where it last began to wait for a backward pass */

    struct pooled_text *texts[TEXT_SLOTS];
    uint32_t frames[FRAME_SLOTS];
    uint32_t stacks[STACK_SLOTS];
};

struct lane_table *lanes_new(struct tables *tables, struct facts *facts, struct channel *channel,
                             const struct process_info *process);
void lanes_free(struct lane_table *lanes);

void lanes_notice_new(struct lane_table *lanes);

/* Of struct lane_reader. */
GPtrArray *lanes_all(const struct lane_table *lanes);
struct lane_reader *lane_of_thread(const struct lane_table *lanes, int32_t thread);

/* Whether a call has begun or ended, or polls were made, since this was last asked. */
bool lanes_have_been_active(struct lane_table *lanes);

void lanes_write_polls(struct lane_table *lanes, int64_t now);
void lanes_restate(struct lane_table *lanes);
void lanes_move(struct lane_table *lanes, struct catalog_copier *copier);

void lane_begin_thread(struct lane_table *lanes, struct lane_reader *lane, int32_t thread,
                       const char *name);
void lane_end_thread(struct lane_table *lanes, struct lane_reader *lane, int64_t now);
void lanes_name_thread(struct lane_table *lanes, int32_t thread, const char *name);

void lane_write_thread(struct lane_table *lanes, struct lane_reader *lane);

/* The lane's thread, for a row; its name goes into the segment too. */
static inline int64_t lane_thread(struct lane_table *lanes, struct lane_reader *lane)
{
    if (G_UNLIKELY(!lane->thread_is_written))
        lane_write_thread(lanes, lane);
    return lane->thread;
}

void lane_set_text(struct lane_table *lanes, struct lane_reader *lane, uint16_t slot,
                   const char *text);
string_id lanes_intern_text(struct lane_table *lanes, struct pooled_text *text);

/* NULL if the slot is empty. */
static inline struct pooled_text *lane_pooled_text(const struct lane_reader *lane, uint16_t slot)
{
    return lane->texts[slot < TEXT_SLOTS ? slot : 0];
}

static inline string_id lane_text(struct lane_table *lanes, const struct lane_reader *lane,
                                  uint16_t slot)
{
    struct pooled_text *text = lane_pooled_text(lane, slot);

    return !text ? 0 : G_LIKELY(text->id) ? text->id : lanes_intern_text(lanes, text);
}

static inline stack_id lane_stack(const struct lane_reader *lane, uint16_t slot)
{
    return slot < STACK_SLOTS ? lane->stacks[slot] : 0;
}

/* A copy of the call in progress, if there is one. */
bool lane_open_call(const struct lane_reader *lane, struct call_record *call);
