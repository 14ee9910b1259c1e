#include "cli/stack_text.h"

#include "analysis/attribution/collapse.h"
#include "base/terminal.h"

enum {
    PRINTED_FRAMES = 12,
    INDENT = 4
};

char *stack_text(const struct document *document, struct attribution *attribution, site_id site)
{
    if (document->format == FORMAT_TABLE)
        return NULL;

    const GArray *frames = attribution_frames(attribution, &(struct launch_place){.site = site});
    GString *text = g_string_new(NULL);
    for (guint i = 0; i < frames->len; i++) {
        g_autofree char *label = shown_frame_label(shown_frame_at(frames, i), true);
        g_string_append_printf(text, "%s%s", i ? ";" : "", label);
    }
    return g_string_free(text, !frames->len);
}

static void print_frame(FILE *stream, const struct shown_frame *frame)
{
    g_autofree char *label = shown_frame_label(frame, true);
    g_autofree char *line = terminal_fit(label, terminal_width(stream) - INDENT);

    fprintf(stream, "%*s%s%s%s\n", INDENT, "", frame->library ? ink(stream, INK_DIM) : "", line,
            frame->library ? ink(stream, INK_PLAIN) : "");
}

static void print_omission(FILE *stream, guint count)
{
    fprintf(stream, "%*s… and %u more, which JSON and CSV have\n", INDENT, "", count);
}

/* The user's innermost line is printed, however far out it is. */
void stack_print(struct document *document, struct attribution *attribution, site_id site,
                 const char *heading)
{
    g_autoptr(GPtrArray) frames =
        collapsed_frames(attribution, &(struct launch_place){.site = site});
    guint printed = 0, omitted = 0;
    bool has_user_code = false;

    if (document->format != FORMAT_TABLE || !frames->len)
        return;
    document_remark(document, "%s, innermost first:", heading);
    for (guint i = frames->len; i-- > 0;) {
        bool is_users = shown_is_user_code(frames->pdata[i]);

        if (printed >= PRINTED_FRAMES && (has_user_code || !is_users)) {
            omitted++;
            continue;
        }
        if (omitted)
            print_omission(document->stream, omitted);
        print_frame(document->stream, frames->pdata[i]);
        has_user_code |= is_users;
        printed++;
        omitted = 0;
    }
    if (omitted)
        print_omission(document->stream, omitted);
}
