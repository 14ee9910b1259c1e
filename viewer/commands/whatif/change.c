#include "commands/whatif/change.h"

#include <inttypes.h>
#include <math.h>

#include "base/tally.h"
#include "cli/command.h"
#include "options/shell.h"
#include "run/pattern.h"

#define LARGEST_FACTOR 1e6

static const char *const class_names[] = {
    [CHANGE_HOST] = "host", [CHANGE_COMMUNICATION] = "communication", [CHANGE_COPIES] = "copies"};

static void change_clear(void *change)
{
    g_free(((struct change *)change)->target);
}

GArray *changes_new(void)
{
    GArray *changes = g_array_new(FALSE, FALSE, sizeof(struct change));

    g_array_set_clear_func(changes, change_clear);
    return changes;
}

void changes_add(GArray *changes, const char *target, double speed_up)
{
    struct change change = {CHANGE_NAMED, g_strdup(target), .speed_up = speed_up};
    char *colon = strrchr(change.target, ':');

    for (enum change_kind kind = CHANGE_HOST; kind <= CHANGE_COPIES; kind++)
        if (g_str_equal(target, class_names[kind]))
            change.kind = kind;
    /* Without the dot it is a name, such as "nccl:0". */
    if (colon && memchr(change.target, '.', colon - change.target) &&
        g_ascii_string_to_signed(colon + 1, 10, 1, INT32_MAX, &change.line, NULL)) {
        change.kind = CHANGE_LINE;
        *colon = '\0';
    }
    g_array_append_val(changes, change);
}

bool changes_add_speed_up(GArray *changes, const char *text, GError **error)
{
    const char *equals = strrchr(text, '=');
    char *end = NULL;
    double factor = equals ? g_ascii_strtod(equals + 1, &end) : 0;

    if (equals == text || !(factor >= 1 / LARGEST_FACTOR && factor <= LARGEST_FACTOR) ||
        (*end && !g_str_equal(end, "x"))) {
        usage_error(error,
                    "--speed-up '%s' needs a name and a factor between 0.000001 and 1000000, as in "
                    "'*attention*=2'",
                    text);
        return false;
    }

    g_autofree char *target = g_strndup(text, equals - text);
    changes_add(changes, target, factor);
    return true;
}

bool changes_add_removal(GArray *changes, const char *target, GError **error)
{
    if (!*target) {
        usage_error(error, "--remove needs a line or a name, as in model.py:88");
        return false;
    }
    changes_add(changes, target, INFINITY);
    return true;
}

void changes_add_no_stragglers(GArray *changes)
{
    g_array_append_val(changes, ((struct change){.kind = CHANGE_STRAGGLERS}));
}

char *change_text(const struct change *change)
{
    if (change->kind == CHANGE_STRAGGLERS)
        return g_strdup("--no-stragglers");

    g_autoptr(GString) value = g_string_new(change->target);
    if (change->kind == CHANGE_LINE)
        g_string_append_printf(value, ":%" PRId64, change->line);
    if (isfinite(change->speed_up))
        g_string_append_printf(value, "=%g", change->speed_up);

    g_autofree char *word =
        shell_needs_quotes(value->str) ? g_shell_quote(value->str) : g_strdup(value->str);
    return g_strconcat(isfinite(change->speed_up) ? "--speed-up " : "--remove ", word, NULL);
}

/* Whether the change covers a node, and the host code on either side of it. */
struct match {
    bool is_known, before, after;
};

struct matcher {
    const struct change *change;
    const struct run *run;
    struct attribution *attribution;
};

static bool is_named_line(const struct change *change, const struct shown_frame *frame)
{
    if (!frame->file || frame->line != change->line ||
        !g_str_has_suffix(frame->file, change->target))
        return false;

    size_t start = strlen(frame->file) - strlen(change->target);
    return start == 0 || frame->file[start - 1] == '/';
}

static bool place_matches(const struct matcher *matcher, const struct launch_place *place)
{
    const struct change *change = matcher->change;
    const GArray *frames = attribution_frames(matcher->attribution, place);

    for (guint i = 0; i < frames->len; i++) {
        const struct shown_frame *frame = shown_frame_at(frames, i);

        if (change->kind == CHANGE_LINE
                ? is_named_line(change, frame)
                : (frame->kind == SHOWN_RANGE || frame->kind == SHOWN_OPERATOR) &&
                      frame->origin != ORIGIN_FORWARD &&
                      pattern_matches_range(change->target, frame->name))
            return true;
    }
    return false;
}

static struct match match_range(const struct matcher *matcher, const struct node *node)
{
    const char *pattern = matcher->change->target;
    bool outside = false;

    for (scope_id id = node->outer; id && !outside;) {
        const struct scope_row *scope = catalog_scope(matcher->run->catalog, id);

        outside = pattern_matches_range(pattern, run_text(matcher->run, scope->name));
        id = scope->outer;
    }

    bool inside = outside || (node->name && pattern_matches_range(pattern, node->name));
    return (struct match){true, node->kind == NODE_RANGE_BEGIN ? outside : inside,
                          node->kind == NODE_RANGE_END ? outside : inside};
}

static bool node_matches(const struct matcher *matcher, const struct node *node)
{
    const struct change *change = matcher->change;
    struct launch_place place = node_place(node);

    if (change->kind == CHANGE_HOST)
        return node->kind <= NODE_RETURN;
    if (change->kind == CHANGE_COMMUNICATION)
        return node->kind == NODE_COLLECTIVE;
    if (change->kind == CHANGE_COPIES)
        return node->kind == NODE_COPY;
    if (node_bounds_range(node) || !node->name)
        return false;
    return (change->kind == CHANGE_NAMED && place.kernel &&
            pattern_matches_kernel(change->target, node->name)) ||
           place_matches(matcher, &place);
}

static struct match match_node(const struct matcher *matcher, const struct node *node)
{
    if (matcher->change->kind == CHANGE_NAMED && node_bounds_range(node))
        return match_range(matcher, node);

    bool matches = node_matches(matcher, node);
    return (struct match){true, matches, matches};
}

/* The share of the host code before a node that the samples found on the change's line. */
static float sampled_share(const struct matcher *matcher, struct tally *known,
                           const struct graph *graph, const struct host_samples *samples,
                           node_id id)
{
    const struct node *node = &graph->nodes[id];
    const struct thread_samples *thread =
        node->after[SLOT_ORDER] && node->edges[SLOT_ORDER] == EDGE_HOST
            ? samples_of_thread(&samples->by_process[node->process], node->lane)
            : NULL;
    struct interval gap = {graph->recorded[node->after[SLOT_ORDER]].end, graph->recorded[id].start};
    int64_t covered = 0;

    if (!thread || gap.last <= gap.first)
        return 0;
    for (guint i = samples_from(thread, gap.first); i < thread->samples->len; i++) {
        const struct sample *sample = sample_at(thread, i);
        if (sample->start >= gap.last)
            break;

        struct match *match = tally_at(known, 0, TALLY_KEY(-1, sample->site));
        if (!match->is_known)
            *match = (struct match){
                true,
                .before = place_matches(matcher, &(struct launch_place){.site = sample->site})};
        if (match->before && sample->state != SAMPLE_IN_CUDA)
            covered += MIN(sample->end, gap.last) - MAX(sample->start, gap.first);
    }
    return (float)covered / (float)(gap.last - gap.first);
}

/* Host code is covered if what came before it and what came after it both are. A line's calls may
 * have its operators' ranges between them. */
static void apply_change(struct change *change, const struct graph *graph,
                         struct attribution *attribution, const struct host_samples *samples,
                         struct pace *paces)
{
    static const struct tally_type type = {.size = sizeof(struct match)};
    g_autoptr(Tally) known = tally_new(&type, SIZE_MAX, 1);
    g_autofree bool *covers_next = g_new0(bool, graph->count);
    struct matcher matcher = {change, graph->run, attribution};
    float factor = (float)(1 / change->speed_up);

    for (node_id id = 1; id < graph->count; id++) {
        const struct node *node = &graph->nodes[id];
        float share =
            change->kind == CHANGE_LINE ? sampled_share(&matcher, known, graph, samples, id) : 0;
        float sampled_factor = 1 - share + share * factor;
        struct match *match =
            tally_at(known, 0, TALLY_KEY(node->kind, node->name, node->site, node->outer));
        bool follows_covered = covers_next[node->after[SLOT_ORDER]];

        change->has_matched |= share > 0;
        if (!match->is_known)
            *match = match_node(&matcher, node);
        if (change->kind == CHANGE_LINE && node_bounds_range(node)) {
            bool is_within = follows_covered && node->kind != NODE_MARK &&
                             place_matches(&matcher, &(struct launch_place){.site = node->site});
            covers_next[id] = is_within;
            paces[id].before *= is_within ? factor : sampled_factor;
            continue;
        }
        covers_next[id] = match->after;
        change->has_matched |= match->before || match->after;
        paces[id].before *= match->before && follows_covered ? factor : sampled_factor;
        if (match->before && match->after)
            paces[id].duration *= factor;
    }
}

void changes_apply(struct change *changes, size_t count, const struct graph *graph,
                   struct attribution *attribution, const struct host_samples *samples,
                   struct pace *paces)
{
    for (size_t id = 0; id < graph->count; id++)
        paces[id] = (struct pace){1, 1};
    for (struct change *change = changes; change < changes + count; change++)
        if (change->kind == CHANGE_STRAGGLERS)
            change->has_matched |= stragglers_level(graph, paces);
        else
            apply_change(change, graph, attribution, samples, paces);
}
