#include "base/stats.h"
#include "commands/advise/rules/rule.h"

struct entry *ledger_entry(struct ledger *ledger, site_id site, const char *name, const char *range,
                           uint32_t device)
{
    struct entry *entry = tally_at(ledger->entries, 0, TALLY_KEY(site, name, range, device));

    entry->site = site;
    entry->name = name;
    entry->range = range;
    entry->device = device;
    return entry;
}

struct entry *ledger_entry_of(struct ledger *ledger, const struct work *work)
{
    return ledger_entry(ledger, work->site, work_name(ledger->run, work), NULL, work->device);
}

bool ledger_count(struct ledger *ledger, struct entry *entry, int64_t start, int64_t duration)
{
    int64_t kernel = ledger->devices[entry->device].kernels + 1;

    if (entry->last_event == start + 1)
        return false;
    entry->last_event = start + 1;
    entry->cost.count++;
    add_saturating(&entry->cost.total_ns, duration);
    entry->occasions += entry->last_kernel != kernel;
    entry->last_kernel = kernel;
    return true;
}

struct entry *ledger_work(struct ledger *ledger, const struct work *work)
{
    struct entry *entry = ledger_entry_of(ledger, work);

    /* Work is shown once, and two pieces may well start together. */
    entry->last_event = 0;
    ledger_count(ledger, entry, work->start, work_duration(work));
    add_saturating(&entry->size, work->bytes);
    return entry;
}

struct entry *ledger_call(struct ledger *ledger, const struct host_span *call, uint32_t device)
{
    struct entry *entry = ledger_entry(ledger, call->site, call->name, NULL, device);

    if (ledger_count(ledger, entry, call->start, span_duration(call)))
        add_saturating(&entry->size, call->bytes);
    return entry;
}

int64_t claim_busy_time(struct entry *entry, int64_t claimed_ns)
{
    add_saturating(&entry->cost.at_stake_ns, claimed_ns);
    return claimed_ns;
}

int64_t claim_lapse(struct entry *entry, const struct lapse *lapse, int64_t claimed_ns)
{
    if (lapse->starved)
        add_saturating(&entry->bequest_ns, claimed_ns);
    return claim_busy_time(entry, claimed_ns);
}

int64_t claim_stall(struct ledger *ledger, const struct lapse *lapse, int64_t offered_ns)
{
    int64_t claimed = MIN(offered_ns, lapse->stall->unspent_ns);

    lapse->stall->unspent_ns -= claimed;
    return claim_lapse(ledger_call(ledger, &lapse->stall->call, lapse->after->device), lapse,
                       claimed);
}

bool entry_recurs(const struct entry *entry, const struct dossier *dossier)
{
    if (entry->occasions >= 2)
        return dossier->sum.occasions >= 3;
    /* Each layer of a model may have a stack of its own, and so come just once in a short trace. */
    return entry->last_kernel > 1 &&
           dossier->sum.occasions >= 16 * (int64_t)dossier->breakdown->active_devices;
}

bool work_is_pageable_copy(const struct run *run, const struct work *work)
{
    if (work->kind != GPU_MEMCPY)
        return false;

    const struct shape_row *shape = catalog_shape(run->catalog, work->shape);
    return shape->copy_kind != COPY_HTOH &&
           (shape->source_kind == MEMORY_PAGEABLE || shape->target_kind == MEMORY_PAGEABLE);
}
