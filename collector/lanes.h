/* The collector's side of the lanes: their slots, their threads, and the merge of their records. */
#pragma once

#include "collector.h"

/* Texts enter the catalog only when used, and a range's only once its counters are off. */
struct text_slot {
    char *text;
    string_id id;
    struct range_row *as_range;
};

struct lane_reader {
    struct lane *lane;
    struct ring_reader ring;
    uint64_t overdue;         /* records up to here were seen on an earlier pass */
    const struct record *due; /* the next record, in the ring */
    struct record next;       /* its header, checked */

    int32_t thread; /* 0 while it has no owner */
    bool thread_is_written;
    /* The lane that has this thread's ranges: another one, if this serves a signal handler. */
    struct lane_reader *primary;
    GArray *open_ranges; /* see ranges.c */
    uint64_t polls_written[POLLS];

    struct text_slot texts[TEXT_SLOTS];
    uint32_t frames[FRAME_SLOTS];
    uint32_t stacks[STACK_SLOTS];
};

struct lanes *lanes_new(void);
void lanes_free(struct lanes *lanes);

/* Of struct lane_reader. */
GPtrArray *lanes_all(const struct collector *collector);
struct lane_reader *lane_of_thread(const struct collector *collector, int32_t thread);

/* Handles the records up to `ticks` in the order of their times, which is the order of cause and
 * effect between threads: what preceded such a record was committed before we began to look. */
enum pass_result lanes_drain(struct collector *collector, uint64_t ticks);

/* Whether a call has begun or ended, or polls were made, since this was last asked. */
bool lanes_have_stirred(struct collector *collector);

void lanes_write_polls(struct collector *collector);
void lanes_restate(struct collector *collector);
void lanes_move(struct collector *collector, struct catalog_copier *copier);

void lane_begin_thread(struct collector *collector, struct lane_reader *lane, int32_t thread,
                       const char *name);
void lane_end_thread(struct collector *collector, struct lane_reader *lane, int64_t time);
void lanes_name_thread(struct collector *collector, int32_t thread, const char *name);

/* The lane's thread, for a row; its name goes into the segment too. */
int64_t lane_thread(struct collector *collector, struct lane_reader *lane);

void lane_set_text(struct lane_reader *lane, uint16_t slot, const char *text);
string_id lane_text(struct collector *collector, struct lane_reader *lane, uint16_t slot);

/* A copy of the call in progress, if there is one. */
bool lane_open_call(const struct lane_reader *lane, struct call_record *call);
