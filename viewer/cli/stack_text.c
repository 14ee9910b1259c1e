#include "cli/stack_text.h"

#include "base/terminal.h"

enum {
    PRINTED_FRAMES = 12,
    INDENT = 4
};

static const struct shown_frame *frame_at(const GArray *frames, size_t index)
{
    return &g_array_index(frames, struct shown_frame, index);
}

char *stack_text(const struct document *document, struct attribution *attribution, site_id site)
{
    if (document->format == FORMAT_TABLE)
        return NULL;

    const GArray *frames = attribution_frames(attribution, &(struct launch_place){.site = site});
    GString *text = g_string_new(NULL);
    for (guint i = 0; i < frames->len; i++) {
        g_autofree char *label = shown_frame_label(frame_at(frames, i), true);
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

void stack_print(struct document *document, struct attribution *attribution, site_id site,
                 const char *heading)
{
    const GArray *frames = attribution_frames(attribution, &(struct launch_place){.site = site});

    if (document->format != FORMAT_TABLE || !frames->len)
        return;
    document_remark(document, "%s, innermost first:", heading);
    for (guint i = 0; i < MIN(frames->len, PRINTED_FRAMES); i++)
        print_frame(document->stream, frame_at(frames, frames->len - 1 - i));
    if (frames->len > PRINTED_FRAMES)
        fprintf(document->stream, "%*s… and %u more, which JSON and CSV have\n", INDENT, "",
                frames->len - PRINTED_FRAMES);
}
