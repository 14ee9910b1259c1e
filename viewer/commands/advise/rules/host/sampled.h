/* What the rules that rest on host samples share. Each names a `cause`, and is offered the starved
 * time that analysis/host/ lays to it. */
#pragma once

#include "commands/advise/rules/rule.h"

/* For `holds`: enough time, on enough samples, not to be the ordinary cost of running a program. */
bool sampled_cause_matters(const struct entry *entry, const struct rule_totals *totals);

/* Sets the finding's evidence, and adds to it the number of samples. */
void sampled_evidence(struct finding *finding, const struct rule_totals *totals, const char *format,
                      ...) G_GNUC_PRINTF(3, 4);

/* Of the process whose GPU lost most to the finding. */
const struct load_row *sampled_load(const struct rule_totals *totals);

/* Puts time at stake at the line that was sampled, or failing that at the launch that ended the
 * wait. Returns it. */
int64_t claim_sampled(struct rule_costs *costs, const struct host_gap *gap, int64_t claimed_ns);

/* The members that they all have. */
#define SAMPLED_RULE(its_cause) \
    .cause = (its_cause), .counts_waits = true, .idled = claim_sampled, .fallback = &rule_starvation
