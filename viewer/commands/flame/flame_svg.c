/* The picture is drawn here once, for viewers that run no script. Where scripts run, flame.js draws
 * it again from the data, to fit the window and to zoom. */
#include <string.h>

#include "base/stats.h"
#include "base/terminal.h"
#include "commands/flame/flame_print.h"

extern const char asset_commands_flame_flame_js[], asset_commands_flame_flame_css[];

/* In pixels. flame.js has the same margin, row and inset. */
enum {
    WIDTH = 1200,
    MARGIN = 16,
    ROW = 20,
    HEADER = 68,
    CHARACTER = 8, /* a generous average */
    TEXT_INSET = 4,
    MIN_TEXT = 4, /* characters */
};

enum {
    MAX_NODES = 60000,
    TITLE_COLUMNS = 2000,
    WARNING_COLUMNS = (WIDTH - 2 * MARGIN) / 6,
};

static const double min_frame_width = 0.5;

struct legend_entry {
    const char *style, *text;
};

static const struct legend_entry legend[] = {
    {"range", "Range"},     {"python", "Your Python"},  {"native", "Your native code"},
    {"library", "Library"}, {"operator", "Operator"},   {"call", "CUDA call"},
    {"kernel", "Kernel"},   {"copy", "Copy or memset"}, {0}};

static const struct legend_entry comparison_legend[] = {
    {"less4", "Halved or gone"}, {"less2", "Less"},           {"same", "Within 2%"},
    {"more2", "More"},           {"more4", "Doubled or new"}, {0}};

/* XML has no way to write U+FFFE and U+FFFF, which are otherwise harmless. */
static void put_characters(FILE *stream, const char *text, size_t length)
{
    for (const char *at = text; at < text + length; at = g_utf8_next_char(at)) {
        gunichar c = g_utf8_get_char(at);
        if (c == 0xfffe || c == 0xffff)
            fputs("\uFFFD", stream);
        else
            fwrite(at, 1, g_utf8_next_char(at) - at, stream);
    }
}

static void put_text(FILE *stream, const char *text, size_t width)
{
    g_autofree char *fitted = terminal_fit(text, width);
    g_autofree char *escaped = g_markup_escape_text(fitted, -1);

    put_characters(stream, escaped, strlen(escaped));
}

static double width_of(const struct flame *flame, int64_t weight)
{
    return percent_of(weight, flame_node_at(flame, 0)->total) / 100 * (WIDTH - 2 * MARGIN);
}

static int count_rows(const struct flame *flame)
{
    uint32_t deepest = 0;

    for (guint i = 0; i < flame->nodes->len; i++)
        if (width_of(flame, flame_node_at(flame, i)->total) >= min_frame_width)
            deepest = MAX(deepest, flame_node_at(flame, i)->depth);
    return (int)deepest + 1;
}

static void write_heading(FILE *stream, const struct flame *flame, const char *subject)
{
    const struct flame_node *root = flame_node_at(flame, 0);

    fprintf(stream, "<text id=\"heading\" x=\"%d\" y=\"28\"><tspan class=\"measure\">%s: ", MARGIN,
            flame_measure(flame));
    if (flame->is_comparison)
        fprintf(stream, "%s → %s", flame_amount(flame, (int64_t)root->before).text,
                flame_amount(flame, (int64_t)root->after).text);
    else
        fputs(flame_amount(flame, root->total).text, stream);
    fputs("</tspan><tspan class=\"quiet\" dx=\"12\">", stream);
    put_text(stream, subject, 70);
    fprintf(stream, "%s</tspan></text>\n", flame->options.inverted ? ", inverted" : "");
}

static bool uses_style(const struct flame *flame, const char *style)
{
    for (guint i = 0; i < flame->nodes->len; i++)
        if (g_str_equal(flame_style(flame, flame_node_at(flame, i)), style))
            return true;
    return false;
}

static bool is_inferred(const struct flame_node *node)
{
    return node->inferred && node->inferred == node->total;
}

static void write_legend(FILE *stream, const struct flame *flame)
{
    bool any_inferred = false;

    fprintf(stream, "<text id=\"legend\" x=\"%d\" y=\"54\" xml:space=\"preserve\">", MARGIN);
    for (const struct legend_entry *entry = flame->is_comparison ? comparison_legend : legend;
         entry->style; entry++)
        if (flame->is_comparison || uses_style(flame, entry->style))
            fprintf(stream, "<tspan class=\"swatch %s\">■</tspan> %s    ", entry->style,
                    entry->text);
    for (guint i = 0; i < flame->nodes->len; i++)
        any_inferred |= is_inferred(flame_node_at(flame, i));
    if (any_inferred)
        fputs("<tspan class=\"inferred\">Dotted: inferred</tspan>", stream);
    fputs("</text>\n", stream);
}

static void write_frame(FILE *stream, const struct flame *flame, const struct flame_node *node,
                        double x, double width)
{
    const struct flame_label *label = flame_label_of(flame, node);
    int y = ROW * (int)node->depth, room = (int)(width - 2 * TEXT_INSET) / CHARACTER;

    fprintf(stream, "<g class=\"%s%s\"><title>", flame_style(flame, node),
            is_inferred(node) ? " inferred" : "");
    put_text(stream, label->text, TITLE_COLUMNS);
    if (flame->is_comparison)
        fprintf(stream, " (%s → %s)", flame_amount(flame, (int64_t)node->before).text,
                flame_amount(flame, (int64_t)node->after).text);
    else
        fprintf(stream, " (%s, %.2f%%)", flame_amount(flame, node->total).text,
                percent_of(node->total, flame_node_at(flame, 0)->total));
    fprintf(stream, "</title><rect x=\"%.1f\" y=\"%d\" width=\"%.1f\" height=\"%d\" rx=\"2\"/>", x,
            y, width > 2 ? width - 1 : width, ROW - 1);
    if (room >= MIN_TEXT) {
        g_autofree char *text = flame_label_fit(label, room);
        fprintf(stream, "<text x=\"%.1f\" y=\"%d\">", x + TEXT_INSET, y + 14);
        put_text(stream, text, room);
        fputs("</text>", stream);
    }
    fputs("</g>\n", stream);
}

static void write_frames(FILE *stream, const struct flame *flame, int top)
{
    g_autofree double *next_x = g_new0(double, flame->nodes->len); /* for each one's next child */

    fprintf(stream, "<g id=\"frames\" transform=\"translate(%d %d)\">\n", MARGIN, top);
    for (guint i = 0; i < flame->nodes->len; i++) {
        const struct flame_node *node = flame_node_at(flame, i);
        double x = next_x[node->parent], width = width_of(flame, node->total);

        next_x[node->parent] += width;
        next_x[i] = x;
        if (width >= min_frame_width)
            write_frame(stream, flame, node, x, width);
    }
    if (!flame_node_at(flame, 0)->total)
        fputs("<text class=\"quiet\" y=\"14\">Nothing to show.</text>\n", stream);
    fputs("</g>\n", stream);
}

static void write_data(FILE *stream, const struct flame *flame)
{
    g_autofree char *data = NULL;
    size_t size = 0;
    FILE *memory = open_memstream(&data, &size);

    if (!memory)
        g_error("out of memory");

    struct json *json = json_new(memory, JSON_COMPACT);
    flame_write_json(json, NULL, flame, MAX_NODES);
    json_free(json);
    fclose(memory);

    g_autoptr(GString) escaped = g_string_sized_new(size);
    for (const char *at = data; *at; at++)
        if (strchr("<>&", *at))
            g_string_append_printf(escaped, "\\u%04x", *at);
        else
            g_string_append_c(escaped, *at);
    fputs("<metadata id=\"data\">", stream);
    put_characters(stream, escaped->str, escaped->len);
    fputs("</metadata>\n", stream);
}

void flame_write_svg(FILE *stream, const struct flame *flame, const char *subject,
                     char *const *warnings)
{
    int top = HEADER + ROW * (int)g_strv_length((char **)warnings);
    int height = top + ROW * count_rows(flame) + MARGIN;

    fprintf(stream,
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" "
            "viewBox=\"0 0 %d %d\">\n<style><![CDATA[\n%s]]></style>\n"
            "<rect id=\"paper\" width=\"100%%\" height=\"100%%\"/>\n",
            WIDTH, height, WIDTH, height, asset_commands_flame_flame_css);
    write_heading(stream, flame, subject);
    write_legend(stream, flame);
    for (int i = 0; warnings[i]; i++) {
        fprintf(stream, "<text class=\"warning\" x=\"%d\" y=\"%d\">Warning: ", MARGIN,
                HEADER + 10 + ROW * i);
        put_text(stream, warnings[i], WARNING_COLUMNS);
        fputs("</text>\n", stream);
    }
    write_frames(stream, flame, top);
    write_data(stream, flame);
    fprintf(stream, "<script><![CDATA[\n%s]]></script>\n</svg>\n", asset_commands_flame_flame_js);
}
