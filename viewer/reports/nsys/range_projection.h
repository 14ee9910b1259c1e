/* Projects GPU work onto the selected ranges around its launch. A server keeps thousands of ranges
 * open at once, so a launch does not visit each of them. */
#pragma once

#include "run/events.h"

struct projected_range {
    const struct process *process;
    struct range_row row;
    int64_t number;             /* rises with its start */
    int64_t level, child_count; /* among push/pop ranges */

    /* Of its timed GPU work, once it has closed. */
    int64_t work_count;
    struct interval extent;

    /* For range_projection.c alone. */
    struct range_lane *lane;
    struct range_group *group;
    GList in_lane, in_group;
    int64_t work_before;
    bool is_selected;
};

/* Either function may be NULL. */
struct projection_observer {
    void *data;

    /* For a piece of work, each set of its ranges with one name, domain, style and thread: a queue
     * of struct projected_range, oldest first. */
    void (*launched)(const struct gpu_row *work, const GQueue *ranges, void *data);
    void (*closed)(const struct projected_range *range, void *data);
};

/* Returns how many pieces of work have no known launch. */
int64_t project_ranges(struct run *run, const struct projection_observer *observer);
