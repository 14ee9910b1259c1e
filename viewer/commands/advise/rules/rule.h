/* A rule of advice is one file in this folder, and one row of the table in rules.c.
 *
 * Time is offered to the rules in the table's order, and what one claims the next is not offered,
 * so nothing is charged twice. Only at the end is it known whether something was a habit or a
 * one-off; an entry that does not hold then leaves its time to the rule's fallback. */
#pragma once

#include "analysis/host/starved.h"
#include "analysis/path/shares.h"
#include "analysis/sweep/sweep.h"
#include "base/tally.h"
#include "base/units.h"
#include "commands/advise/advise.h"
#include "commands/advise/call_times.h"

/* What a rule has seen of one name, at one site, on one device. */
struct entry {
    struct cost cost;
    struct cost aside;    /* what the rule mentions, and does not claim */
    int64_t hidden_count; /* of its work that is mostly off the critical path */
    int64_t fallback_ns;  /* the part of the stake that the fallback would take */
    int64_t size;         /* bytes, or whatever the rule sums */
    int64_t occasions;    /* its events, counting as one those with no kernel between them */

    product_id product; /* that of its longest kernel, if any has one */
    int64_t product_ns;

    /* Of the rules that rest on host samples. */
    int64_t sample_count;
    int64_t longest_ns, latest_ns; /* of its parts of one starvation */
    int64_t paused_ns;             /* the part of the stake that is outside the judged periods */
    bool is_exact;                 /* a range named some of it */
    uint32_t process;
    stack_id stack; /* in place of a site */

    site_id site;
    const char *name, *range;
    uint32_t device;
    double off_path;     /* of the work that is being claimed */
    int64_t last_event;  /* its start plus one */
    int64_t last_kernel; /* how many had run on the device by then, plus one */
};

/* A call that waited until the GPU had nothing left. Had it not, the host would have been ahead by
 * as long as it waited, and so that is the most that it can have cost. */
struct stall {
    struct host_span call;
    const char *pageable_copy; /* the name of the one that it made, unless tiny; or NULL */
    int64_t unspent_ns;        /* 0 once a kernel has run again */
};

struct device_state {
    int64_t kernels;      /* that have ended */
    struct work previous; /* to end; of a run of compute kernels, only the first */
    struct stall stall;
};

/* One rule's entries. */
struct rule_costs {
    const struct run *run;
    const struct device_state *devices;
    const struct call_times *call_times;
    const struct host_samples *samples;
    struct tally *entries;
    const GPtrArray *memory;  /* as in the request */
    struct path_shares *path; /* may be NULL */
    const struct work *ran;   /* during ran() */
};

/* Idle time for which the host is to blame: a starved piece, or a gap between paced launches. */
struct host_gap {
    const struct work *before, *after;
    int64_t gap_ns;                /* from the one to the other */
    const struct host_span *range; /* these two were open; either may be NULL */
    const struct host_span *call;
    struct stall *stall; /* NULL unless one is still to be paid for */
    bool starved;
    const struct starved_part *part; /* what samples say of it; NULL if it is brief */
};

/* All that a rule has found, for judging and for words. */
struct rule_totals {
    const struct run *run;
    const struct breakdown *breakdown;
    const struct device_state *devices;
    const struct call_times *call_times;
    const struct host_samples *samples;
    enum bound bound;
    struct entry sum;             /* of its entries: for explain(), of those that hold */
    const struct entry *heaviest; /* for explain() */
    const GPtrArray *memory;
    int64_t span_ns; /* that the stake is a share of: with the pauses, if some of it lies in them */
};

#define CLASS_BIT(class) (1U << (class))

struct rule {
    const char *name; /* a promise: scripts match on it */
    const char *title;
    bool timeless;
    bool by_place;     /* its culprits are ranges and lines, whatever ran there */
    bool by_range;     /* each range that matters gets a finding of its own */
    bool counts_waits; /* and not work or calls: its total is its stake */

    bool needs_call; /* idled() has no use for a gap with neither a call nor a stall */
    enum host_cause
        cause; /* unless CAUSE_CODE, idled() is offered all of it, first, and no other */

    /* Any of these may be NULL. The first three return how much of `offered_ns` they claim. */
    unsigned classes; /* of the work that ran() is shown, with the time that it ran alone */
    int64_t (*ran)(struct rule_costs *costs, const struct work *work, int64_t offered_ns);
    int64_t (*idled)(struct rule_costs *costs, const struct host_gap *gap, int64_t offered_ns);
    /* For a wait of LONG_CALL_NS or more, during the launch of `work`. */
    int64_t (*launching)(struct rule_costs *costs, const struct work *work, int64_t offered_ns);
    bool (*exposed)(struct rule_costs *costs, const struct exposure *exposure);
    void (*failed)(struct rule_costs *costs, const struct call_row *call);

    /* Or NULL. Makes entries of what was known before the sweep. */
    void (*examine)(struct rule_costs *costs);

    bool (*holds)(const struct entry *entry,
                  const struct rule_totals *totals); /* NULL for always */
    const struct rule *fallback;                     /* later in the table */

    /* Sets the finding's evidence and remedy. */
    void (*explain)(const struct rule_totals *totals, struct finding *finding);
};

/* Ends with NULL. */
extern const struct rule *const advice_rules[];
extern const struct rule rule_starvation, rule_exposed_communication;

enum {
    MAX_RULES = 32,
    TINY_COPY_BYTES = 64 << 10,
    BRIEF_GAP_NS = 500000, /* longer than a framework takes to dispatch an operator */
};

/* The entry is valid until the next call. `name` and `range` are texts of the run, or NULL. */
struct entry *costs_entry(struct rule_costs *costs, site_id site, const char *name,
                          const char *range, uint32_t device);

struct entry *costs_stack_entry(struct rule_costs *costs, stack_id stack, const char *name,
                                const char *range, uint32_t device);

struct entry *costs_entry_of(struct rule_costs *costs, const struct work *work);

/* Counts an event in an entry, unless it is the one that was counted last. */
bool costs_count(struct rule_costs *costs, struct entry *entry, int64_t start, int64_t duration);

/* The entry of a piece of work or of a call, with that counted in it. */
struct entry *costs_work(struct rule_costs *costs, const struct work *work);
struct entry *costs_call(struct rule_costs *costs, const struct host_span *call, uint32_t device);

/* As costs_work(), for a kernel that may be part of a matrix product. */
struct entry *costs_product(struct rule_costs *costs, const struct work *work);

/* For explain(). NULL, and an empty text, if the heaviest entry has no shape. The text is a
 * sentence after a space, for g_free(). */
const struct product_row *costliest_product(const struct rule_totals *totals);
char *quote_costliest_product(const struct rule_totals *totals);

/* These put time at stake, and return how much. */
int64_t claim_busy_time(struct entry *entry, int64_t claimed_ns);
int64_t claim_gap(struct entry *entry, const struct host_gap *gap, int64_t claimed_ns);
int64_t claim_stall(struct rule_costs *costs, const struct host_gap *gap, int64_t offered_ns);

/* For `holds`: it came again after other kernels, as start-up and a final read-back do not. */
bool entry_recurs(const struct entry *entry, const struct rule_totals *totals);

bool work_is_pageable_copy(const struct run *run, const struct work *work);

/* 0 if the device's architecture is not known; 7 is Volta and 8 Ampere. */
static inline int64_t compute_major(const struct run *run, uint32_t device)
{
    return run_device(run, device)->row.compute_major;
}

/* For evidence. Each text lasts to the end of the statement. */
#define COUNT(count) human_count(count).text
#define TIME(nanoseconds) human_duration((double)(nanoseconds)).text
#define PLURAL(count) ((count) == 1 ? "" : "s")
