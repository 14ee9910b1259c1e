/* The stacks of --weight idle: what the host did while a GPU starved. */
#include "analysis/host/starved.h"
#include "base/order.h"
#include "base/stats.h"
#include "base/tally.h"
#include "commands/flame/flame_stacks.h"

struct idle_sums {
    int64_t ns, sample_count;
};

struct idle_sweep {
    struct starvation_divider *divider;
    struct tally *tally; /* by site, the GIL's holder's site, and two notes */
};

static void add_time(struct idle_sweep *sweep, const struct tally_key *key, int64_t ns,
                     int64_t count)
{
    struct idle_sums *sums = tally_at(sweep->tally, 0, key);

    add_saturating(&sums->ns, ns);
    sums->sample_count += count;
}

static void add_part(struct idle_sweep *sweep, const struct starved_piece *piece,
                     const struct starved_part *part)
{
    const struct sample *sample = part->sample;
    const struct host_span *call = piece->open[HOST_CALL];
    enum host_cause cause = part->activity.cause;
    bool has_stack = sample && (part->activity.stack || cause == CAUSE_GIL);
    site_id site = call ? call->site : has_stack ? sample->site : piece->whole->after->site;
    const char *relation = call || has_stack ? NULL : "before this launch";
    const char *doing = call                                  ? call->name
                        : cause == CAUSE_GC || part->is_exact ? host_cause_text(cause)
                        : sample                              ? host_state_text(sample->state)
                                                              : "not sampled";
    int64_t runnable_ns = cause == CAUSE_CODE ? part->runnable_ns : 0;

    add_time(sweep, TALLY_KEY(site, has_stack ? sample->holder_site : 0, relation, doing),
             part->ns - runnable_ns, part->sample_count);
    if (runnable_ns)
        add_time(sweep, TALLY_KEY(site, 0, relation, host_cause_text(CAUSE_CPU)), runnable_ns, 0);
}

static void gpu_starved(const struct starved_piece *piece, void *data)
{
    struct idle_sweep *sweep = data;
    const GArray *parts = starvation_divide(sweep->divider, piece);

    for (guint i = 0; i < parts->len; i++)
        add_part(sweep, piece, &g_array_index(parts, struct starved_part, i));
}

static void append_site(GArray *frames, struct attribution *attribution, site_id site)
{
    const GArray *own = attribution_frames(attribution, &(struct launch_place){.site = site});

    g_array_append_vals(frames, own->data, own->len);
}

static void append_note(GArray *frames, const char *text)
{
    if (!text)
        return;

    g_autofree char *note = g_strconcat("[", text, "]", NULL);
    g_array_append_vals(frames, &(struct shown_frame){SHOWN_NOTE, .name = g_intern_string(note)},
                        1);
}

static int heaviest_first(const void *left, const void *right, void *tally)
{
    const struct idle_sums *a = tally_value(tally, *(const size_t *)left);
    const struct idle_sums *b = tally_value(tally, *(const size_t *)right);

    return compare_int64(b->ns, a->ns);
}

void flame_idle_stacks(struct run *run, struct breakdown **breakdown,
                       struct attribution *attribution,
                       void (*visit)(const struct flame_stack *stack, void *data), void *data)
{
    static const struct tally_type type = {.size = sizeof(struct idle_sums)};
    g_autoptr(HostSamples) samples = host_samples_read(run);
    g_autoptr(Tally) tally = tally_new(&type, TALLY_CAP, 1);
    g_autoptr(GArray) order = g_array_new(FALSE, FALSE, sizeof(size_t));
    g_autoptr(GArray) frames = g_array_new(FALSE, FALSE, sizeof(struct shown_frame));
    struct idle_sweep sweep = {starvation_divider_new(samples), tally};
    g_autofree struct breakdown *swept = sweep_run(
        run, &(struct sweep_observer){&sweep, HOST_DETAIL_COARSE, .starved = gpu_starved});

    if (breakdown)
        *breakdown = g_steal_pointer(&swept);
    starvation_divider_free(sweep.divider);
    for (size_t i = 0, count = tally_finish(tally); i < count; i++)
        g_array_append_val(order, i);
    g_array_sort_with_data(order, heaviest_first, tally);

    for (guint i = 0; i < order->len; i++) {
        const struct tally_key *key = tally_key(tally, g_array_index(order, size_t, i));
        const struct idle_sums *sums = tally_value(tally, g_array_index(order, size_t, i));

        key = key ?: TALLY_KEY(0, 0, NULL, "other");
        g_array_set_size(frames, 0);
        append_site(frames, attribution, key->part[0].number);
        append_note(frames, key->part[2].text);
        append_note(frames, key->part[3].text ?: "CUDA call");
        append_site(frames, attribution, key->part[1].number);
        visit(&(struct flame_stack){(const struct shown_frame *)frames->data, frames->len, sums->ns,
                                    sums->sample_count},
              data);
    }
}
