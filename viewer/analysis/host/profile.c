#include "analysis/host/profile.h"

#define GOOD_PART 0.3

static guint hash_share(const void *key)
{
    const struct host_share *share = key;

    return (share->line ? g_str_hash(share->line->text) : 0) + share->cause;
}

static gboolean shares_equal(const void *left, const void *right)
{
    const struct host_share *a = left, *b = right;

    return a->cause == b->cause &&
           !g_strcmp0(a->line ? a->line->text : NULL, b->line ? b->line->text : NULL);
}

struct host_profile *host_profile_new(void)
{
    struct host_profile *profile = g_new0(struct host_profile, 1);

    profile->shares = g_hash_table_new_full(hash_share, shares_equal, g_free, NULL);
    return profile;
}

void host_profile_free(struct host_profile *profile)
{
    if (!profile)
        return;
    g_hash_table_unref(profile->shares);
    g_free(profile);
}

static void add_share(struct host_profile *profile, struct host_share share)
{
    struct host_share *sum = g_hash_table_lookup(profile->shares, &share);

    profile->ns_by_cause[share.cause] += share.ns;
    if (!sum) {
        g_hash_table_add(profile->shares, g_memdup2(&share, sizeof share));
        return;
    }
    sum->ns += share.ns;
    sum->sample_count += share.sample_count;
}

void host_profile_add(struct host_profile *profile, const struct process_samples *own,
                      struct attribution *attribution, struct interval time, double scale)
{
    for (guint i = own->main ? samples_from(own->main, time.first) : 0;
         own->main && i < own->main->samples->len && sample_at(own->main, i)->start < time.last;
         i++) {
        const struct sample *sample = sample_at(own->main, i);
        const struct host_activity *activity = sample->activity;
        double ns = scale * (double)(MIN(sample->end, time.last) - MAX(sample->start, time.first));
        double runnable_ns =
            activity->cause > CAUSE_CUDA
                ? 0
                : ns * (double)sample->runnable_ns / (double)(sample->end - sample->start);

        add_share(profile,
                  (struct host_share){activity->cause,
                                      attribution_stack_line(attribution, activity->stack),
                                      ns - runnable_ns, sample_count_within(sample, time)});
        if (runnable_ns > 0)
            add_share(profile, (struct host_share){CAUSE_CPU, NULL, runnable_ns, 1});
    }
}

static bool is_wanted(const struct step *step, bool only_typical)
{
    return only_typical ? step->kind == STEP_TYPICAL : step_is_steady(step);
}

void host_profile_add_steps(struct host_profile *profile, const struct process_samples *own,
                            struct attribution *attribution, const struct process_steps *steps,
                            bool only_typical, double scale)
{
    guint count = 0;

    for (guint i = 0; i < steps->steps->len; i++)
        count += is_wanted(step_at(steps, i), only_typical);
    for (guint i = 0; i < steps->steps->len; i++) {
        const struct step *step = step_at(steps, i);
        if (is_wanted(step, only_typical))
            host_profile_add(profile, own, attribution,
                             (struct interval){step->start, step->start + step->host_ns},
                             scale / count);
    }
}

static bool is_in_same_function(const struct host_share *a, const struct host_share *b)
{
    if (a->cause != b->cause || !a->line || !b->line)
        return a->cause == b->cause && a->line == b->line;
    return g_str_equal(a->line->frame.name, b->line->frame.name);
}

/* An edit moves lines, so a line's excess counts only as far as its function has one too. */
static double time_in_function(const struct host_profile *profile, const struct host_share *of)
{
    GHashTableIter each;
    double ns = 0;
    void *share;

    for (g_hash_table_iter_init(&each, profile->shares);
         g_hash_table_iter_next(&each, &share, NULL);)
        ns += is_in_same_function(share, of) ? ((struct host_share *)share)->ns : 0;
    return ns;
}

struct host_share host_profile_excess(const struct host_profile *profile,
                                      const struct host_profile *usual, double slower_ns)
{
    struct host_share best = {0};
    GHashTableIter each;
    void *key;

    for (g_hash_table_iter_init(&each, profile->shares);
         g_hash_table_iter_next(&each, &key, NULL);) {
        const struct host_share *before = g_hash_table_lookup(usual->shares, key);
        struct host_share share = *(struct host_share *)key;

        share.ns -= before ? before->ns : 0;
        if (share.ns > best.ns)
            share.ns = MIN(share.ns, time_in_function(profile, key) - time_in_function(usual, key));
        if (share.ns > best.ns)
            best = share;
    }

    bool says_something = best.cause != CAUSE_CUDA && (best.cause != CAUSE_CODE || best.line);
    return says_something && slower_ns > 0 && best.ns >= GOOD_PART * slower_ns
               ? best
               : (struct host_share){0};
}

char *host_share_text(const struct host_share *share)
{
    if (!share->ns)
        return NULL;
    if (!share->line)
        return g_strdup(host_cause_text(share->cause));
    return g_strdup_printf("%s%s at %s", host_cause_text(share->cause),
                           share->cause == CAUSE_GIL ? ", held" : "", share->line->text);
}
