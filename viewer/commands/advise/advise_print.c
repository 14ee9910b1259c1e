#include "commands/advise/advise_print.h"

#include "base/signature.h"
#include "base/terminal.h"
#include "base/units.h"

enum {
    INDENT = 3,
    NAME_WIDTH = 70,
    CULPRITS_SHOWN = 3,
    TOP_FINDINGS = 3,
};

static const struct column columns[] = {
    {"rule", "Rule", COLUMN_TEXT, SHOW_ALWAYS},
    {"at_stake_ns", "At Stake", COLUMN_DURATION, SHOW_ALWAYS},
    {"at_stake_percent", "At Stake", COLUMN_PERCENT, SHOW_ALWAYS},
    {"count", "Count", COLUMN_COUNT, SHOW_ALWAYS},
    {"total_ns", "Total Time", COLUMN_DURATION, SHOW_ALWAYS},
    {"source", "Source", COLUMN_TEXT, SHOW_ALWAYS},
    {"range", "Range", COLUMN_TEXT, SHOW_ALWAYS},
    {"evidence", "Evidence", COLUMN_TEXT, SHOW_ALWAYS},
    {"remedy", "Remedy", COLUMN_TEXT, SHOW_ALWAYS},
    {0}};

static const struct culprit *culprit_at(const struct finding *finding, guint i)
{
    return &g_array_index(finding->culprits, struct culprit, i);
}

static void write_verdict_json(struct json *json, const struct advice *advice)
{
    const struct verdict *verdict = &advice->verdict;
    const struct gpu_time *time = &advice->breakdown->total;

    json_begin_object(json, "verdict");
    json_text(json, "bound", bound_name(verdict->bound));
    json_text(json, "evidence", verdict->evidence);
    json_begin_array(json, "doubts");
    for (guint i = 0; i < verdict->doubts->len; i++)
        json_text(json, NULL, verdict->doubts->pdata[i]);
    json_end_array(json);
    json_int(json, "span_ns", time->span_ns);
    json_int(json, "busy_ns", time->busy_ns);
    json_int(json, "starved_ns", time->idle_by_cause[IDLE_STARVED]);
    json_int(json, "launching_ns", time->idle_by_cause[IDLE_LAUNCHING]);
    json_int(json, "exposed_collective_ns", time->exposed_collective_ns);
    json_int(json, "exposed_transfer_ns", time->exposed_transfer_ns);
    json_end_object(json);
}

void advice_write_verdict(struct document *document, const struct advice *advice)
{
    const struct verdict *verdict = &advice->verdict;

    if (document->format == FORMAT_JSON)
        write_verdict_json(document->json, advice);
    if (document->format != FORMAT_TABLE)
        return;

    g_autofree char *text = g_strconcat(verdict->title, ". ", verdict->evidence, NULL);
    terminal_print_labelled(document->stream, 0, "Verdict", INK_BOLD, text);
    for (guint i = 0; i < verdict->doubts->len; i++)
        terminal_print_labelled(document->stream, 0, "Doubt", INK_YELLOW,
                                verdict->doubts->pdata[i]);
    document->has_text = true;
}

static void write_cost(struct json *json, const struct cost *cost)
{
    json_int(json, "count", cost->count);
    json_int(json, "total_ns", cost->total_ns);
    json_int(json, "at_stake_ns", cost->at_stake_ns);
    if (cost->bytes_per_step)
        json_int(json, "bytes_per_step", cost->bytes_per_step);
}

static void write_finding_json(struct json *json, const struct finding *finding)
{
    json_begin_object(json, NULL);
    json_text(json, "rule", finding->rule);
    json_text(json, "title", finding->title);
    write_cost(json, &finding->cost);
    json_real(json, "at_stake_percent", finding->percent);
    json_text(json, "evidence", finding->evidence);
    json_text(json, "remedy", finding->remedy);
    json_int(json, "sample_count", finding->sample_count);
    if (finding->steps_left >= 0)
        json_int(json, "steps_left", finding->steps_left);
    json_begin_array(json, "culprits");
    for (guint i = 0; i < finding->culprits->len; i++) {
        const struct culprit *culprit = culprit_at(finding, i);

        json_begin_object(json, NULL);
        json_text(json, "name", culprit->name);
        json_text(json, "source", culprit->source);
        json_text(json, "range", culprit->range);
        json_text(json, "operator", culprit->operation);
        write_cost(json, &culprit->cost);
        json_bool(json, "backward", culprit->is_backward);
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
}

static void write_findings_json(struct json *json, const GPtrArray *shown, guint minor_count)
{
    json_begin_array(json, "findings");
    for (guint i = 0; i < shown->len; i++)
        write_finding_json(json, shown->pdata[i]);
    json_end_array(json);
    json_int(json, "hidden_finding_count", minor_count);
}

static void write_findings_csv(struct document *document, const GPtrArray *shown)
{
    struct sheet *sheet =
        sheet_begin(document, &(struct sheet_layout){.key = "findings", .columns = columns});

    for (guint i = 0; i < shown->len; i++) {
        const struct finding *finding = shown->pdata[i];
        const struct culprit *first = culprit_at(finding, 0);

        sheet_add(sheet,
                  (struct cell[]){cell_text(finding->rule), cell_int(finding->cost.at_stake_ns),
                                  cell_real(finding->percent), cell_int(finding->cost.count),
                                  cell_int(finding->cost.total_ns), cell_text(first->source),
                                  cell_text(first->range), cell_text(finding->evidence),
                                  cell_text(finding->remedy)});
    }
    sheet_end(sheet);
}

static void append_part(GString *text, const char *joint, const char *part)
{
    if (!part)
        return;

    g_autofree char *brief = terminal_fit(part, NAME_WIDTH);
    g_string_append_printf(text, "%s%s", text->len ? joint : "", brief);
}

/* "cudaFree at train.cu:145 in backward, in range 'step {n}'". */
static char *describe_culprit(const struct finding *finding, guint i, bool with_name)
{
    const struct culprit *culprit = culprit_at(finding, i);
    GString *text = g_string_new(NULL);

    if (culprit->name && (with_name || !(culprit->source || culprit->operation))) {
        g_autofree char *name = name_shorten(culprit->name, NAME_WIDTH);
        g_string_append(text, name);
    }
    append_part(text, " from ", culprit->operation);
    append_part(text, " at ", culprit->source);
    if (culprit->is_backward)
        g_string_append(text, " (backward)");
    if (culprit->range && !(finding->range && text->len)) {
        g_string_append(text, text->len ? ", in range '" : "range '");
        append_part(text, "", culprit->range);
        g_string_append_c(text, '\'');
    }
    if (!text->len)
        g_string_append(text, "(no range or stack was recorded)");
    return g_string_free(text, FALSE);
}

static void print_heading(FILE *stream, guint number, const struct finding *finding)
{
    g_autoptr(GString) text = g_string_new(finding->title);

    if (finding->cost.bytes_per_step)
        g_string_append_printf(text, ": %s a step", human_bytes(finding->cost.bytes_per_step).text);
    else if (finding->timeless)
        g_string_append_printf(text, ": %s", human_count(finding->cost.count).text);
    else
        g_string_append_printf(text, ": %s at stake (%s)",
                               human_duration(finding->cost.at_stake_ns).text,
                               human_percent(finding->percent).text);
    g_string_append_printf(text, " [%s]", finding->rule);
    fputs(ink(stream, INK_BOLD), stream);

    int indent = fprintf(stream, "%u. ", number);
    terminal_print_wrapped(stream, text->str, MAX(indent, 0), terminal_width(stream));
    fputs(ink(stream, INK_PLAIN), stream);
}

static char *describe_stake(const struct finding *finding, const struct cost *cost)
{
    if (cost->bytes_per_step)
        return g_strconcat(human_bytes(cost->bytes_per_step).text, " a step, ", NULL);
    return finding->timeless ? g_strdup("")
                             : g_strconcat(human_duration(cost->at_stake_ns).text, ", ", NULL);
}

static void print_finding(FILE *stream, guint number, const struct finding *finding)
{
    fputc('\n', stream);
    print_heading(stream, number, finding);
    terminal_print_labelled(stream, INDENT, "What", INK_DIM, finding->evidence);
    for (guint i = 0; i < MIN(finding->culprits->len, CULPRITS_SHOWN); i++) {
        const struct culprit *culprit = culprit_at(finding, i);
        g_autofree char *place = describe_culprit(finding, i, true);
        g_autofree char *stake = describe_stake(finding, &culprit->cost);
        g_autofree char *text =
            g_strdup_printf("%s%s×  %s", stake, human_count(culprit->cost.count).text, place);

        terminal_print_labelled(stream, INDENT, i ? "" : "Where", INK_DIM, text);
    }
    terminal_print_labelled(stream, INDENT, "Change", INK_DIM, finding->remedy);
}

/* At most `limit`, unless that is 0 or less, and then a leak, which no time would bring to the top.
 */
static GPtrArray *pick_findings(const struct advice *advice, bool with_minor, int64_t limit)
{
    GPtrArray *shown = g_ptr_array_new();

    for (guint i = 0; i < advice->findings->len; i++) {
        struct finding *finding = &g_array_index(advice->findings, struct finding, i);
        bool has_room = limit <= 0 || shown->len < limit || finding->cost.bytes_per_step;

        if (has_room && (with_minor || !finding->minor))
            g_ptr_array_add(shown, finding);
    }
    return shown;
}

static void print_what_is_hidden(FILE *stream, const struct advice *advice, guint shown,
                                 guint hidden, bool is_limited)
{
    g_autoptr(GString) text = g_string_new(NULL);

    if (!shown && advice->verdict.bound != BOUND_UNKNOWN)
        g_string_printf(text, "No finding is worth %d%% of the run. ", ADVICE_MINOR_PERCENT);
    if (hidden)
        g_string_append_printf(text, "%u %s finding%s hidden: %s shows %s.", hidden,
                               shown ? "more" : "smaller", hidden == 1 ? " is" : "s are",
                               is_limited ? "--all without --limit" : "--all",
                               hidden == 1 ? "it" : "them");
    if (!text->len)
        return;
    fputc('\n', stream);
    terminal_print_wrapped(stream, g_strchomp(text->str), 0, terminal_width(stream));
}

void advice_write_findings(struct document *document, const struct advice *advice, bool with_minor)
{
    g_autoptr(GPtrArray) shown = pick_findings(advice, with_minor, document->limit);
    guint hidden = advice->findings->len - shown->len;

    if (document->format == FORMAT_JSON)
        write_findings_json(document->json, shown, hidden);
    if (document->format == FORMAT_CSV)
        write_findings_csv(document, shown);
    if (document->format != FORMAT_TABLE)
        return;

    for (guint i = 0; i < shown->len; i++)
        print_finding(document->stream, i + 1, shown->pdata[i]);
    print_what_is_hidden(document->stream, advice, shown->len, hidden, document->limit > 0);
}

void advice_write_top_findings(struct document *document, const struct advice *advice)
{
    g_autoptr(GPtrArray) shown = pick_findings(advice, false, TOP_FINDINGS);
    FILE *stream = document->stream;

    if (document->format == FORMAT_JSON)
        write_findings_json(document->json, shown, advice->findings->len - shown->len);
    if (document->format != FORMAT_TABLE || !shown->len)
        return;

    fprintf(stream, "%s%sFindings%s (more from 'cutrace advise')\n", document->has_text ? "\n" : "",
            ink(stream, INK_BOLD), ink(stream, INK_PLAIN));
    for (guint i = 0; i < shown->len; i++) {
        g_autofree char *place = describe_culprit(shown->pdata[i], 0, false);
        g_autofree char *line = terminal_elide(place, terminal_width(stream) - INDENT);

        print_heading(stream, i + 1, shown->pdata[i]);
        fprintf(stream, "%*s%s\n", INDENT, "", line);
    }
    document->has_text = true;
}
