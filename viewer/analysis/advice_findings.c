#include "analysis/advice_private.h"
#include "analysis/stats.h"

static void add_cost(struct cost *sum, const struct cost *cost)
{
    add_saturating(&sum->count, cost->count);
    add_saturating(&sum->total_ns, cost->total_ns);
    add_saturating(&sum->at_stake_ns, cost->at_stake_ns);
}

static void add_entry(struct entry *sum, const struct entry *entry)
{
    add_cost(&sum->cost, &entry->cost);
    add_saturating(&sum->size, entry->size);
    sum->occasions += entry->occasions;
}

/* The costlier first. */
static int compare_costs(const struct cost *a, const struct cost *b)
{
    if (a->at_stake_ns != b->at_stake_ns)
        return a->at_stake_ns > b->at_stake_ns ? -1 : 1;
    return (a->count < b->count) - (a->count > b->count);
}

static int compare_culprits(const void *left, const void *right)
{
    const struct culprit *a = left, *b = right;

    return compare_costs(&a->cost, &b->cost) ?: g_strcmp0(a->source, b->source)
           ?: g_strcmp0(a->range, b->range)  ?: g_strcmp0(a->operation, b->operation)
           ?: g_strcmp0(a->name, b->name);
}

static int compare_findings(const void *left, const void *right)
{
    const struct finding *a = left, *b = right;

    return a->timeless - b->timeless ?: compare_costs(&a->cost, &b->cost);
}

/* The innermost range or operator around a site, or else around the thread that waited for it. */
static const char *innermost_scope(const struct run *run, site_id id, bool is_operator)
{
    for (const struct site_row *site; id; id = site->waiter) {
        site = catalog_site(run->catalog, id);
        for (scope_id inner = site->scope; inner;) {
            const struct scope_row *scope = catalog_scope(run->catalog, inner);
            if ((scope->style == RANGE_OPERATOR) == is_operator)
                return run_text(run, scope->name);
            inner = scope->outer;
        }
    }
    return NULL;
}

struct judging {
    struct advice *advice;
    const struct run *run;
    struct attribution *attribution;
};

static struct culprit culprit_of(const struct judging *judging, const struct rule *rule,
                                 const struct entry *entry)
{
    const struct user_line *line = attribution_launch_line(
        judging->attribution, &(struct launch_place){entry->site, .kernel = entry->name});
    struct culprit culprit = {.range = entry->range
                                           ?: innermost_scope(judging->run, entry->site, false)};

    if (culprit.range && !*culprit.range)
        culprit.range = NULL;
    if (line && shown_is_code(&line->frame))
        culprit.source = g_string_chunk_insert_const(judging->advice->texts, line->text);
    if (!rule->by_place)
        culprit.name = entry->name;
    if (!rule->by_place || (!culprit.source && !culprit.range))
        culprit.operation = innermost_scope(judging->run, entry->site, true);
    return culprit;
}

/* Entries that differ only in their device, or in frames that are not the user's, become one. */
static GArray *list_culprits(const struct judging *judging, const struct rule *rule,
                             const GPtrArray *entries)
{
    static const struct tally_type type = {.size = sizeof(struct culprit)};
    g_autoptr(Tally) tally = tally_new(&type, entries->len + 1, 1);
    GArray *culprits = g_array_new(FALSE, FALSE, sizeof(struct culprit));

    for (guint i = 0; i < entries->len; i++) {
        const struct entry *entry = entries->pdata[i];
        struct culprit one = culprit_of(judging, rule, entry);
        struct culprit *sum =
            tally_at(tally, 0, TALLY_KEY(one.name, one.source, one.range, one.operation));

        one.cost = sum->cost;
        add_cost(&one.cost, &entry->cost);
        *sum = one;
    }
    for (size_t i = 0, count = tally_finish(tally); i < count; i++)
        g_array_append_vals(culprits, tally_value(tally, i), 1);
    g_array_sort(culprits, compare_culprits);
    return g_array_set_size(culprits, MIN(culprits->len, ADVICE_MAX_CULPRITS));
}

static void bequeath(struct ledger *ledgers, const struct rule *heir, const struct entry *entry)
{
    size_t i = 0;

    while (advice_rules[i] != heir)
        i++;
    if (entry->bequest.count)
        add_cost(&ledger_entry(&ledgers[i], entry->site, entry->name, NULL, entry->device)->cost,
                 &entry->bequest);
}

/* Returns the entries that hold, and leaves their sum in the dossier. */
static GPtrArray *sift_entries(struct ledger *ledgers, size_t number, struct dossier *dossier)
{
    const struct rule *rule = advice_rules[number];
    struct tally *tally = ledgers[number].entries;
    size_t count = tally_finish(tally);
    GPtrArray *holding = g_ptr_array_new();
    struct entry sum = {0};

    for (size_t i = 0; i < count; i++)
        add_entry(&dossier->sum, tally_value(tally, i));
    for (size_t i = 0; i < count; i++) {
        struct entry *entry = tally_value(tally, i);

        if (!tally_key(tally, i)) {
            entry->site = 0;
            entry->name = entry->range = CATALOG_OTHER;
        }
        if (rule->holds && !rule->holds(entry, dossier)) {
            bequeath(ledgers, rule->heir, entry);
            continue;
        }
        g_ptr_array_add(holding, entry);
        add_entry(&sum, entry);
        if (!dossier->heaviest || compare_costs(&entry->cost, &dossier->heaviest->cost) < 0)
            dossier->heaviest = entry;
    }
    dossier->sum = sum;
    return holding;
}

static void clear_finding(void *data)
{
    struct finding *finding = data;

    g_free(finding->evidence);
    g_free(finding->remedy);
    g_array_unref(finding->culprits);
}

void advice_add_findings(struct advice *advice, struct ledger *ledgers,
                         struct attribution *attribution)
{
    struct judging judging = {advice, ledgers->run, attribution};

    advice->findings = g_array_new(FALSE, FALSE, sizeof(struct finding));
    g_array_set_clear_func(advice->findings, clear_finding);
    for (size_t i = 0; advice_rules[i]; i++) {
        const struct rule *rule = advice_rules[i];
        struct dossier dossier = {ledgers->run, advice->breakdown, .devices = ledgers->devices};
        g_autoptr(GPtrArray) entries = sift_entries(ledgers, i, &dossier);
        if (!dossier.sum.cost.count)
            continue;

        struct finding finding = {rule->name, rule->title, dossier.sum.cost,
                                  .timeless = rule->timeless,
                                  .culprits = list_culprits(&judging, rule, entries)};
        finding.percent = percent_of(finding.cost.at_stake_ns, advice->breakdown->total.span_ns);
        finding.minor = !rule->timeless && finding.percent < ADVICE_MINOR_PERCENT;
        rule->explain(&dossier, &finding);
        g_array_append_val(advice->findings, finding);
    }
    g_array_sort(advice->findings, compare_findings);
}
