/* Which steps to record, with the meaning that torch.profiler.schedule gives these fields. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct schedule {
    int64_t skip_first;
    int64_t skip_first_wait; /* if not 0, the first cycle has no wait */
    int64_t wait, warmup, active;
    int64_t repeat; /* 0 for ever */
};

enum step_action {
    STEP_SKIP,
    STEP_WARM_UP,
    STEP_RECORD
};

/* Reads "wait=5,warmup=1,active=3". Returns NULL, or what was expected instead. */
const char *schedule_parse(const char *text, struct schedule *schedule);

/* Whether neither this step nor any later one is recorded. */
bool schedule_is_over(const struct schedule *schedule, int64_t step);

/* Steps count from 0. */
enum step_action schedule_action(const struct schedule *schedule, int64_t step);
