/* The parts of the advice: advise.c puts the run before the rules, advise_findings.c makes findings
 * of their costs_by_rule, and advise_verdict.c judges the whole. */
#pragma once

#include "commands/advise/rules/rule.h"

enum {
    ROUTINE_WORK_NS = 2000000 /* any loop takes about this long to fetch a batch and log a line */
};

extern const struct tally_type tally_of_entries;

/* `costs_by_rule` go with advice_rules, and are finished here. */
void advice_add_findings(struct advice *advice, struct rule_costs *costs_by_rule,
                         struct attribution *attribution);

/* What the verdict needs beyond the breakdown. */
struct verdict_facts {
    int64_t overhead_ns;    /* for which the GPU waited during the profiler's own work */
    int64_t whole_graph_ns; /* in graphs whose nodes were not timed */
    struct interval longest_starvation;
    bool is_steady; /* only the steps after warm-up were swept */
};

struct verdict verdict_of(struct run *run, const struct breakdown *breakdown,
                          const struct verdict_facts *facts);

/* Offers the rules the waits for I/O and for data that lie between `periods`. Returns the GPUs'
 * span with those pauses in it, or 0 if they hold no such wait. */
int64_t advise_on_pauses(struct run *run, const GPtrArray *periods,
                         struct rule_costs *costs_by_rule);
