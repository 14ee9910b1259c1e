/* What a process does again and again: its launches, copies and waits, counted by where they come
 * from. Loops are found among these. */
#pragma once

#include "analysis/steps/roles.h"
#include "base/tally.h"
#include "run/events.h"

/* One call from one site. All that an optimiser's step() does is one repeat, which happens once for
 * each update. */
struct repeat {
    int64_t count;
    int64_t first, second, last; /* when it happened; `second` is INT64_MAX if only once */
    int64_t thread;              /* the first time */
    int64_t calls, gpu_ns;       /* in all */
    site_id site;
    bool computes;  /* launches a kernel or a graph */
    uint8_t layers; /* or 0: how many calls count as one, since a model makes them each time */

    uint32_t index; /* in repeats->all */
};

struct repeats {
    struct run *run;
    const struct process *process;
    const struct roles *roles;
    GPtrArray *all; /* struct repeat, by when they first happened */

    /* For repeats.c alone. */
    struct tally *tally;
    const uint8_t *call_kinds;
    bool from_gpu_rows;
};

/* By string id, what repeats_count() needs to know of calls; for g_free(). */
uint8_t *repeats_classify_calls(const struct run *run);

struct repeats repeats_count(struct run *run, const struct process *process,
                             const struct roles *roles, const uint8_t *call_kinds);
void repeats_clear(struct repeats *repeats);

static inline const struct repeat *repeat_at(const struct repeats *repeats, size_t index)
{
    return repeats->all->pdata[index];
}

static inline const struct role *repeat_role(const struct repeats *repeats,
                                             const struct repeat *repeat)
{
    return &repeats->roles->by_site[repeat->site];
}

/* One call of a repeat. */
struct occurrence {
    const struct repeat *repeat;
    int64_t start, end;
    int64_t thread; /* the program's own, which autograd's works for */
    int64_t bytes;
    bool waits;     /* and so gives the GPU nothing to do */
    bool continues; /* an update, or a run of layers, that has begun */
};

/* Shows them in order of time, until `visit` returns false. */
void repeats_replay(const struct repeats *repeats,
                    bool (*visit)(const struct occurrence *occurrence, void *data), void *data);
