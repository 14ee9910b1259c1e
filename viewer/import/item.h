/* One event of a foreign trace, as an importer understood it: a row of ours, less what only the
 * order of time can tell (scopes, sites, launches), plus the clues from which that is found. */
#pragma once

#include "tracefile/schema.h"

/* Of items at one instant, those of an earlier type come first. */
enum item_type {
    ITEM_RANGE,
    ITEM_FORWARD_FLOW,  /* marks the operator open at this moment as the start of `flow` */
    ITEM_BACKWARD_FLOW, /* and this one as its end */
    ITEM_CALL,
    ITEM_MEMORY,
    ITEM_POLL,
    ITEM_GPU,
};

struct flow {
    int64_t start;
    int64_t duration; /* always 0 */
    int64_t thread;
    int64_t id;
};

/* The start of GPU work that has lost its times: it sorts last, and then moves to its launch. */
#define ITEM_NO_START TRACE_MAX_TIME

/* All 64-bit integers, as rows are. */
struct import_item {
    int64_t type;
    int64_t process;          /* an index into the capture's processes */
    frame_id frame;           /* of a RANGE_PYTHON */
    stack_id stack;           /* of a call or range that came with a whole stack of its own */
    collective_id collective; /* of a range: what the NCCL kernels launched within it do */
    int64_t correlation;      /* of a memory event with no thread: the call that caused it */
    union {
        struct event event;
        struct range_row range;
        struct flow flow;
        struct call_row call;
        struct memory_row memory;
        struct poll_row poll;
        struct gpu_row gpu;
    };
};
