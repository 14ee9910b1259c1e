#include "base/stats.h"
#include "commands/advise/rules/rule.h"

/* The share of such work that no step waits for. */
static double share_off_path(const struct rule_costs *costs, const struct work *work)
{
    return costs->path && !kernel_communicates(work->class)
               ? 1 - path_share_of(costs->path, work->site, work_name(costs->run, work))
               : 0;
}

struct entry *costs_entry(struct rule_costs *costs, site_id site, const char *name,
                          const char *range, uint32_t device)
{
    struct entry *entry = tally_at(costs->entries, 0, TALLY_KEY(site, name, range, device));

    entry->site = site;
    entry->name = name;
    entry->range = range;
    entry->device = device;
    entry->off_path = costs->ran ? share_off_path(costs, costs->ran) : 0;
    return entry;
}

struct entry *costs_stack_entry(struct rule_costs *costs, stack_id stack, const char *name,
                                const char *range, uint32_t device)
{
    struct entry *entry = costs_entry(costs, -stack, name, range, device); /* apart from any site */

    entry->site = 0;
    entry->stack = stack;
    return entry;
}

struct entry *costs_entry_of(struct rule_costs *costs, const struct work *work)
{
    return costs_entry(costs, work->site, work_name(costs->run, work), NULL, work->device);
}

bool costs_count(struct rule_costs *costs, struct entry *entry, int64_t start, int64_t duration)
{
    int64_t kernel = costs->devices[entry->device].kernels + 1;

    if (entry->last_event == start + 1)
        return false;
    entry->last_event = start + 1;
    entry->cost.count++;
    add_saturating(&entry->cost.total_ns, duration);
    entry->occasions += entry->last_kernel != kernel;
    entry->last_kernel = kernel;
    return true;
}

struct entry *costs_work(struct rule_costs *costs, const struct work *work)
{
    struct entry *entry = costs_entry_of(costs, work);

    /* Work is shown once, and two pieces may well start together. */
    entry->last_event = 0;
    costs_count(costs, entry, work->start, work_duration(work));
    add_saturating(&entry->size, work->bytes);
    return entry;
}

struct entry *costs_call(struct rule_costs *costs, const struct host_span *call, uint32_t device)
{
    struct entry *entry = costs_entry(costs, call->site, call->name, NULL, device);

    if (costs_count(costs, entry, call->start, span_duration(call)))
        add_saturating(&entry->size, call->bytes);
    return entry;
}

int64_t claim_busy_time(struct entry *entry, int64_t claimed_ns)
{
    int64_t at_stake_ns = claimed_ns - (int64_t)((double)claimed_ns * entry->off_path);

    entry->hidden_count += entry->off_path > 0.5;
    add_saturating(&entry->cost.at_stake_ns, at_stake_ns);
    return claimed_ns;
}

int64_t claim_gap(struct entry *entry, const struct host_gap *gap, int64_t claimed_ns)
{
    if (gap->starved)
        add_saturating(&entry->fallback_ns, claimed_ns);
    return claim_busy_time(entry, claimed_ns);
}

int64_t claim_stall(struct rule_costs *costs, const struct host_gap *gap, int64_t offered_ns)
{
    int64_t claimed = MIN(offered_ns, gap->stall->unspent_ns);

    gap->stall->unspent_ns -= claimed;
    return claim_gap(costs_call(costs, &gap->stall->call, gap->after->device), gap, claimed);
}

bool entry_recurs(const struct entry *entry, const struct rule_totals *totals)
{
    if (entry->occasions >= 2)
        return totals->sum.occasions >= 3;
    /* Each layer of a model may have a stack of its own, and so come just once in a short trace. */
    return entry->last_kernel > 1 &&
           totals->sum.occasions >= 16 * (int64_t)totals->breakdown->active_devices;
}

bool work_is_pageable_copy(const struct run *run, const struct work *work)
{
    if (work->kind != GPU_MEMCPY)
        return false;

    const struct shape_row *shape = catalog_shape(run->catalog, work->shape);
    return shape->copy_kind != COPY_HTOH &&
           (shape->source_kind == MEMORY_PAGEABLE || shape->target_kind == MEMORY_PAGEABLE);
}
