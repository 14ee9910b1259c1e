#include "base/order.h"
#include "base/stats.h"
#include "commands/advise/advise_private.h"

static void add_cost(struct cost *sum, const struct cost *cost)
{
    add_saturating(&sum->count, cost->count);
    add_saturating(&sum->total_ns, cost->total_ns);
    add_saturating(&sum->at_stake_ns, cost->at_stake_ns);
    add_saturating(&sum->bytes_per_step, cost->bytes_per_step);
}

static void add_entry(struct entry *sum, const struct entry *entry)
{
    add_cost(&sum->cost, &entry->cost);
    add_cost(&sum->aside, &entry->aside);
    add_saturating(&sum->size, entry->size);
    sum->hidden_count += entry->hidden_count;
    sum->occasions += entry->occasions;
    sum->sample_count += entry->sample_count;
    sum->longest_ns = MAX(sum->longest_ns, entry->longest_ns);
    add_saturating(&sum->paused_ns, entry->paused_ns);
    sum->is_exact |= entry->is_exact;
}

static void merge_entries(void *into, const void *from)
{
    struct entry *entry = into, sum = *(const struct entry *)from;

    add_entry(&sum, entry);
    add_saturating(&sum.fallback_ns, entry->fallback_ns);
    *entry = sum;
}

const struct tally_type tally_of_entries = {sizeof(struct entry), .merge = merge_entries};

/* The costlier first. */
static int compare_costs(const struct cost *a, const struct cost *b)
{
    return compare_int64(b->at_stake_ns, a->at_stake_ns) ?: compare_int64(b->bytes_per_step, a->bytes_per_step) ?: compare_int64(b->count, a->count);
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

struct judging {
    struct advice *advice;
    const struct run *run;
    struct attribution *attribution;
    struct rule_costs *costs_by_rule;
};

static const char *range_of(struct attribution *attribution, const struct entry *entry)
{
    const char *range = entry->range ?: attribution_range(attribution, entry->site);

    return range && *range ? range : NULL;
}

static struct culprit culprit_of(const struct judging *judging, const struct rule *rule,
                                 const struct entry *entry)
{
    const struct user_line *line =
        entry->stack
            ? attribution_stack_line(judging->attribution, entry->stack)
            : attribution_launch_line(judging->attribution,
                                      &(struct launch_place){entry->site, .kernel = entry->name});
    struct culprit culprit = {.range = range_of(judging->attribution, entry)};

    if (line && shown_is_code(&line->frame))
        culprit.source = g_string_chunk_insert_const(judging->advice->texts, line->text);
    culprit.is_backward = culprit.source && user_line_is_backward(line);
    if (!rule->by_place)
        culprit.name = entry->name;
    if (!rule->by_place || (!culprit.source && !culprit.range))
        culprit.operation =
            attribution_operator(judging->attribution, &(struct launch_place){.site = entry->site});
    return culprit;
}

/* Entries that differ only in their device, or in frames that are not the user's, become one. */
static GArray *list_culprits(const struct judging *judging, const struct rule *rule,
                             const GPtrArray *entries, bool needs_stake)
{
    static const struct tally_type type = {.size = sizeof(struct culprit)};
    g_autoptr(Tally) tally = tally_new(&type, entries->len + 1, 1);
    GArray *culprits = g_array_new(FALSE, FALSE, sizeof(struct culprit));

    for (guint i = 0; i < entries->len; i++) {
        const struct entry *entry = entries->pdata[i];
        struct culprit one = culprit_of(judging, rule, entry);
        struct culprit *sum =
            tally_at(tally, 0, TALLY_KEY(one.name, one.source, one.range, one.operation));

        one.is_backward &= sum->is_backward || !sum->cost.count;
        one.cost = sum->cost;
        add_cost(&one.cost, &entry->cost);
        *sum = one;
    }
    for (size_t i = 0, count = tally_finish(tally); i < count; i++)
        if (!needs_stake || ((struct culprit *)tally_value(tally, i))->cost.at_stake_ns)
            g_array_append_vals(culprits, tally_value(tally, i), 1);
    g_array_sort(culprits, compare_culprits);
    return g_array_set_size(culprits, MIN(culprits->len, ADVICE_MAX_CULPRITS));
}

static void pass_to_fallback(struct rule_costs *costs_by_rule, const struct rule *fallback,
                             const struct entry *entry)
{
    size_t i = 0;

    while (advice_rules[i] != fallback)
        i++;
    if (!entry->fallback_ns)
        return;

    struct cost cost = {MAX(entry->cost.count, 1),
                        fallback->counts_waits ? entry->fallback_ns : entry->cost.total_ns,
                        .at_stake_ns = entry->fallback_ns};
    struct rule_costs *costs = &costs_by_rule[i];
    struct entry *taker =
        entry->stack
            ? costs_stack_entry(costs, entry->stack, entry->name, entry->range, entry->device)
            : costs_entry(costs, entry->site, entry->name, entry->range, entry->device);

    add_cost(&taker->cost, &cost);
    taker->sample_count += entry->sample_count;
}

static struct rule_totals totals_of(const struct judging *judging, const GPtrArray *entries)
{
    struct rule_totals totals = {judging->run,
                                 judging->advice->breakdown,
                                 .devices = judging->costs_by_rule->devices,
                                 .bound = judging->advice->verdict.bound,
                                 .call_times = judging->costs_by_rule->call_times,
                                 .samples = judging->costs_by_rule->samples,
                                 .memory = judging->costs_by_rule->memory};

    for (guint i = 0; i < entries->len; i++) {
        const struct entry *entry = entries->pdata[i];

        add_entry(&totals.sum, entry);
        if (!totals.heaviest || compare_costs(&entry->cost, &totals.heaviest->cost) < 0)
            totals.heaviest = entry;
    }
    totals.span_ns = totals.sum.paused_ns ? judging->advice->span_with_pauses_ns
                                          : totals.breakdown->total.span_ns;
    return totals;
}

static GPtrArray *list_entries(struct tally *tally)
{
    GPtrArray *entries = g_ptr_array_new();

    for (size_t i = 0, count = tally_finish(tally); i < count; i++) {
        struct entry *entry = tally_value(tally, i);

        if (!tally_key(tally, i)) {
            entry->site = entry->stack = 0;
            entry->name = entry->range = CATALOG_OTHER;
        }
        g_ptr_array_add(entries, entry);
    }
    return entries;
}

static void keep_those_that_hold(const struct judging *judging, const struct rule *rule,
                                 GPtrArray *entries)
{
    struct rule_totals totals = totals_of(judging, entries);
    guint kept = 0;

    for (guint i = 0; i < entries->len; i++) {
        if (rule->holds(entries->pdata[i], &totals))
            entries->pdata[kept++] = entries->pdata[i];
        else
            pass_to_fallback(judging->costs_by_rule, rule->fallback, entries->pdata[i]);
    }
    g_ptr_array_set_size(entries, (int)kept);
}

static double percent_of_span(const struct judging *judging, int64_t time)
{
    return percent_of(time, judging->advice->breakdown->total.span_ns);
}

static void add_finding(const struct judging *judging, const struct rule *rule,
                        const GPtrArray *entries, const char *range)
{
    struct rule_totals totals = totals_of(judging, entries);
    const struct cost *cost = &totals.sum.cost;

    if (!cost->count || (!cost->at_stake_ns && !rule->timeless && !totals.sum.hidden_count))
        return;

    struct finding finding = {
        rule->name,
        rule->title,
        *cost,
        percent_of(cost->at_stake_ns, totals.span_ns),
        rule->timeless,
        .culprits = list_culprits(judging, rule, entries, cost->at_stake_ns && !rule->timeless)};
    finding.steps_left = -1;
    finding.sample_count = totals.sum.sample_count;
    finding.minor = !rule->timeless && finding.percent < ADVICE_MINOR_PERCENT;
    if (range) {
        g_autofree char *title = g_strdup_printf("%s in '%s'", rule->title, range);
        finding.title = g_string_chunk_insert(judging->advice->texts, title);
        finding.range = range;
    }
    rule->explain(&totals, &finding);
    if (totals.sum.hidden_count > cost->count / 2) {
        g_autofree char *evidence = finding.evidence;
        finding.evidence = g_strconcat(
            evidence, " Most of it is off the critical path, and so not at stake.", NULL);
    }
    g_array_append_val(judging->advice->findings, finding);
}

static void free_list(void *list)
{
    g_ptr_array_unref(*(GPtrArray **)list);
}

/* Ranges that are minor by themselves share a finding with what is outside any. */
static void add_findings_by_range(const struct judging *judging, const struct rule *rule,
                                  const GPtrArray *entries)
{
    static const struct tally_type lists = {sizeof(GPtrArray *), .clear = free_list};
    g_autoptr(Tally) by_range = tally_new(&lists, entries->len + 1, 1);
    g_autoptr(GPtrArray) rest = g_ptr_array_new();

    for (guint i = 0; i < entries->len; i++) {
        GPtrArray **list =
            tally_at(by_range, 0, TALLY_KEY(range_of(judging->attribution, entries->pdata[i])));
        *list = *list ?: g_ptr_array_new();
        g_ptr_array_add(*list, entries->pdata[i]);
    }
    for (size_t i = 0, count = tally_finish(by_range); i < count; i++) {
        GPtrArray *list = *(GPtrArray **)tally_value(by_range, i);
        const char *range = tally_key(by_range, i)->part[0].text;
        int64_t at_stake_ns = totals_of(judging, list).sum.cost.at_stake_ns;

        if (range && percent_of_span(judging, at_stake_ns) >= ADVICE_MINOR_PERCENT)
            add_finding(judging, rule, list, range);
        else
            g_ptr_array_extend(rest, list, NULL, NULL);
    }
    add_finding(judging, rule, rest, NULL);
}

static void clear_finding(void *data)
{
    struct finding *finding = data;

    g_free(finding->evidence);
    g_free(finding->remedy);
    g_array_unref(finding->culprits);
}

void advice_add_findings(struct advice *advice, struct rule_costs *costs_by_rule,
                         struct attribution *attribution)
{
    struct judging judging = {advice, costs_by_rule->run, attribution, costs_by_rule};

    advice->findings = g_array_new(FALSE, FALSE, sizeof(struct finding));
    g_array_set_clear_func(advice->findings, clear_finding);
    for (size_t i = 0; advice_rules[i]; i++) {
        const struct rule *rule = advice_rules[i];
        if (judging.run->has_unread_gpu_work && !rule->timeless)
            continue;

        g_autoptr(GPtrArray) entries = list_entries(costs_by_rule[i].entries);

        if (rule->holds)
            keep_those_that_hold(&judging, rule, entries);
        if (rule->by_range)
            add_findings_by_range(&judging, rule, entries);
        else
            add_finding(&judging, rule, entries, NULL);
    }
    g_array_sort(advice->findings, compare_findings);
}
