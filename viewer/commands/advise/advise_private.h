/* The parts of the advice: advise.c puts the run before the rules, advise_findings.c makes findings
 * of their costs_by_rule, and advise_verdict.c judges the whole. */
#pragma once

#include "commands/advise/rules/rule.h"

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

/* Offers to the rule of blocking I/O what it claims of the starvation between `periods`, where a
 * periodic checkpoint lies. */
void advise_on_pauses(struct run *run, const GPtrArray *periods, struct rule_costs *blocking_io);
