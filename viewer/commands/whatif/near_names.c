/* What the user may have meant by a pattern or line that matches nothing. */
#include <stdlib.h>

#include "base/order.h"
#include "base/signature.h"
#include "base/tally.h"
#include "commands/whatif/change.h"

enum {
    NAMES_SHOWN = 5,
    LONGEST_NAME = 80
};

struct near_name {
    const char *text;
    double likeness;
};

/* The share of their pairs of letters that they have in common. A line is also like its neighbours.
 */
static double likeness(const struct change *change, const char *name)
{
    g_autofree char *typed = g_ascii_strdown(change->target, -1),
                    *known = g_ascii_strdown(name, -1);
    const char *colon = strrchr(name, ':');
    double shared = 0;

    for (const char *at = typed; at[0] && at[1]; at++)
        shared += strstr(known, (char[]){at[0], at[1], '\0'}) != NULL;
    if (change->kind == CHANGE_LINE && colon)
        return shared + 1 / (2.0 + labs(strtol(colon + 1, NULL, 10) - change->line));
    return shared + 1 / (2.0 + strlen(name));
}

static void add_names(GHashTable *names, const struct change *change, const struct node *node,
                      struct attribution *attribution)
{
    struct launch_place place = node_place(node);
    const GArray *frames = attribution_frames(attribution, &place);

    if (change->kind != CHANGE_LINE && node->name && (place.kernel || node_bounds_range(node)))
        g_hash_table_add(names,
                         node->kind == NODE_KERNEL ? name_base(node->name) : g_strdup(node->name));
    for (guint i = 0; i < frames->len; i++) {
        const struct shown_frame *frame = shown_frame_at(frames, i);

        if (change->kind != CHANGE_LINE &&
            (frame->kind == SHOWN_RANGE || frame->kind == SHOWN_OPERATOR)) {
            g_hash_table_add(names, g_strdup(frame->name));
        } else if (change->kind == CHANGE_LINE && shown_is_user_code(frame) && frame->file) {
            g_autofree char *file = g_path_get_basename(frame->file);
            g_hash_table_add(names, g_strdup_printf("%s:%" G_GINT64_FORMAT, file, frame->line));
        }
    }
}

static int likest_first(const void *left, const void *right)
{
    const struct near_name *a = left, *b = right;

    return (b->likeness > a->likeness) - (b->likeness < a->likeness) ?: strcmp(a->text, b->text);
}

char *change_near_names(const struct change *change, const struct graph *graph,
                        struct attribution *attribution)
{
    static const struct tally_type type = {.size = sizeof(int64_t)};
    g_autoptr(Tally) seen = tally_new(&type, TALLY_CAP, 1);
    g_autoptr(GHashTable) names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GArray) ranked = g_array_new(FALSE, FALSE, sizeof(struct near_name));
    GString *text = g_string_new(NULL);
    GHashTableIter each;
    void *name;

    for (const struct node *node = graph->nodes + 1; node < graph->nodes + graph->count; node++)
        if (!(*(int64_t *)tally_at(seen, 0, TALLY_KEY(node->name, node->site, node->outer)))++)
            add_names(names, change, node, attribution);
    for (g_hash_table_iter_init(&each, names); g_hash_table_iter_next(&each, &name, NULL);)
        g_array_append_val(ranked, ((struct near_name){name, likeness(change, name)}));
    g_array_sort(ranked, likest_first);
    for (guint i = 0; i < MIN(ranked->len, NAMES_SHOWN); i++)
        g_string_append_printf(text, "%s'%.*s'", i ? ", " : "", LONGEST_NAME,
                               g_array_index(ranked, struct near_name, i).text);
    return g_string_free(text, FALSE);
}
