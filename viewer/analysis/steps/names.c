/* The ranges that a run has, and which of them are named as steps usually are. */
#include <fnmatch.h>

#include "analysis/steps/search.h"
#include "base/order.h"
#include "base/tally.h"
#include "options/trigger.h"

/* The higher, the surer. Among equals the longest wins, as "step" may be just the optimizer's. */
enum likelihood {
    UNLIKELY,
    LAST_RESORT,
    USUAL,
    CERTAIN
};

static const struct {
    const char *pattern; /* for the name in lower case */
    enum likelihood likelihood;
} usual_names[] = {
    {"profilerstep", CERTAIN}, {NULL, CERTAIN}, /* any of serving_names */
    {"step", USUAL},           {"train*step", USUAL},  {"time*step", USUAL},
    {"global?step", USUAL},    {"decode?step", USUAL}, {"iter", USUAL},
    {"iteration", USUAL},      {"train*iter", USUAL},  {"train*iteration", USUAL},
    {"batch", USUAL},          {"train*batch", USUAL}, {"*run_training_batch", USUAL},
    {"epoch", LAST_RESORT},
};

/* The first match wins. vLLM counts the requests of each phase, and then their tokens: see
 * annotate_profile() in its gpu_worker.py. SGLang names the forward mode. */
static const struct {
    const char *glob;
    enum step_phase phase;
} serving_names[] = {
    {"execute_*context_0(*)_generation_0(*", PHASE_NONE},
    {"execute_*context_0(*)_generation_*", PHASE_DECODE},
    {"execute_*context_*(*)_generation_*", PHASE_PREFILL},
    {"execute_new_0_cached_0", PHASE_NONE},
    {"execute_new_0_cached_*", PHASE_DECODE},
    {"execute_new_*_cached_*", PHASE_PREFILL},
    {"step\\[DECODE*", PHASE_DECODE},
    {"step\\[*VERIFY*", PHASE_DECODE},
    {"step\\[EXTEND*", PHASE_PREFILL},
    {"step\\[*PREFILL*", PHASE_PREFILL},
    {"step\\[MIXED*", PHASE_PREFILL},
};

enum step_phase step_phase_of_name(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(serving_names); i++)
        if (!fnmatch(serving_names[i].glob, name, FNM_CASEFOLD))
            return serving_names[i].phase;
    return PHASE_NONE;
}

/* The names of a run's ranges. */
struct range_totals {
    struct tally *total_ns; /* by name */
    int has_recorded_steps;
};

static void count_ranges(const struct batch *batch, void *data)
{
    struct range_totals *range_totals = data;

    for (const struct range_row *range = batch->range; range < batch->range + batch->count; range++)
        if (range->style == RANGE_STEP)
            g_atomic_int_set(&range_totals->has_recorded_steps, 1);
        else if (range_is_annotation(range))
            add_saturating(tally_at(range_totals->total_ns, batch->worker, TALLY_KEY(range->name)),
                           range->duration);
}

static int longest_first(const void *left, const void *right)
{
    const struct range_total *a = left, *b = right;

    return compare_int64(b->total_ns, a->total_ns) ?: compare_int64(a->name, b->name);
}

GArray *step_range_totals(struct run *run, bool *has_recorded_steps)
{
    static const struct tally_type one_sum = {.size = sizeof(int64_t)};
    g_autoptr(Tally) tally = tally_new(&one_sum, TALLY_CAP, run->workers);
    struct range_totals range_totals = {tally, 0};
    GArray *totals = g_array_new(FALSE, FALSE, sizeof(struct range_total));

    run_scan(run, &(struct query){.context = RANGE_EVENTS}, count_ranges, &range_totals);
    for (size_t row = tally_finish(tally); row-- > 0;) {
        const struct tally_key *key = tally_key(tally, row);
        struct range_total total = {key ? key->part[0].number : 0,
                                    *(int64_t *)tally_value(tally, row)};
        if (total.name)
            g_array_append_val(totals, total);
    }
    g_array_sort(totals, longest_first);
    *has_recorded_steps = range_totals.has_recorded_steps;
    return totals;
}

/* An index into usual_names, or -1. */
static int usual_name_of(const struct run *run, string_id name)
{
    g_autofree char *lower = g_ascii_strdown(run_text(run, name), -1);

    for (size_t i = 0; i < G_N_ELEMENTS(usual_names); i++)
        if (usual_names[i].pattern ? trigger_matches(usual_names[i].pattern, lower, "")
                                   : step_phase_of_name(lower) != PHASE_NONE)
            return (int)i;
    return -1;
}

bool *step_names_guess(const struct run *run, const GArray *range_totals, string_id *example_name)
{
    const struct range_total *totals = (const struct range_total *)range_totals->data;
    int64_t total_ns[G_N_ELEMENTS(usual_names)] = {0};
    string_id example[G_N_ELEMENTS(usual_names)] = {0};
    int best = -1;

    for (guint i = 0; i < range_totals->len; i++) {
        int usual = usual_name_of(run, totals[i].name);
        if (usual < 0)
            continue;
        add_saturating(&total_ns[usual], totals[i].total_ns);
        example[usual] = example[usual] ? example[usual] : totals[i].name;
        if (best < 0 || usual_names[usual].likelihood > usual_names[best].likelihood ||
            (usual_names[usual].likelihood == usual_names[best].likelihood &&
             total_ns[usual] > total_ns[best]))
            best = usual;
    }
    if (best < 0)
        return NULL;

    bool *by_name = g_new0(bool, catalog_size(run->catalog, TABLE_STRING));
    for (guint i = 0; i < range_totals->len; i++)
        by_name[totals[i].name] = usual_name_of(run, totals[i].name) == best;
    *example_name = example[best];
    return by_name;
}
