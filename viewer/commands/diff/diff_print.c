#include "commands/diff/diff_print.h"

#include <math.h>

#include "base/units.h"

enum {
    ROWS_ON_SCREEN = 10
};

/* Of the headline's measure: a smaller change is not worth a row on the terminal. */
#define LEAST_SHOWN_SHARE 0.001

static const char *const sides[] = {"before", "after"};

static const struct {
    const char *key, *title, *title_per_step;
} measures[] = {
    [MEASURE_STEP] = {"median_step", "Median step time", "Median step time"},
    [MEASURE_GPU] = {"gpu", "GPU time", "GPU time per step"},
    [MEASURE_CALLS] = {"cuda_api", "Time in CUDA calls", "Time in CUDA calls per step"},
    [MEASURE_ELAPSED] = {"elapsed", "Elapsed time", "Elapsed time of the whole run"},
};

const struct column diff_columns[] = {
    {"change", "Change", COLUMN_TEXT, SHOW_ALWAYS},
    {"delta_ns", "Difference", COLUMN_DURATION, SHOW_ALWAYS},
    {"percent", "By", COLUMN_PERCENT, SHOW_ALWAYS},
    {"before_ns", "Before", COLUMN_DURATION, SHOW_ALWAYS},
    {"after_ns", "After", COLUMN_DURATION, SHOW_ALWAYS},
    {"before_count", "Count Before", COLUMN_REAL, SHOW_IF_ROOM},
    {"after_count", "Count After", COLUMN_REAL, SHOW_IF_ROOM},
    {"name", "Name", COLUMN_SYMBOL, SHOW_ALWAYS},
    {0},
};

static const char *title_of(const struct diff *diff, enum diff_measure measure)
{
    return diff->per_step ? measures[measure].title_per_step : measures[measure].title;
}

char *diff_describe(const struct diff *diff, enum diff_measure measure)
{
    const double *ns = diff->measures[measure];
    const char *title = title_of(diff, measure);

    if (ns[BEFORE] == ns[AFTER])
        return g_strdup_printf("%s stayed at %s", title, human_duration(ns[BEFORE]).text);
    if (!ns[BEFORE])
        return g_strdup_printf("%s rose from none to %s", title, human_duration(ns[AFTER]).text);
    return g_strdup_printf("%s %s by %s, from %s to %s", title,
                           ns[AFTER] > ns[BEFORE] ? "rose" : "fell",
                           human_percent(percent_of(fabs(ns[AFTER] - ns[BEFORE]), ns[BEFORE])).text,
                           human_duration(ns[BEFORE]).text, human_duration(ns[AFTER]).text);
}

char **diff_warnings(const struct diff *diff, struct run *const runs[DIFF_SIDES])
{
    g_autoptr(GStrvBuilder) all = g_strv_builder_new();

    for (guint i = 0; i < diff->doubts->len; i++)
        g_strv_builder_add(all, diff->doubts->pdata[i]);
    for (enum diff_side side = 0; side < DIFF_SIDES; side++) {
        g_auto(GStrv) own = run_warnings(runs[side]);
        for (char **warning = own; *warning; warning++) {
            g_autofree char *line = g_strconcat(sides[side], ": ", *warning, NULL);
            g_strv_builder_add(all, line);
        }
    }
    return g_strv_builder_end(all);
}

/* Totals are whole numbers, and stay so in JSON. */
static struct cell cell_amount(double value)
{
    return value == rint(value) && fabs(value) < TRACE_MAX_TIME ? cell_int((int64_t)value)
                                                                : cell_real(value);
}

static void write_measures(struct document *document, const struct diff *diff)
{
    static const struct column columns[] = {
        {"measure", "Measure", COLUMN_TEXT, SHOW_ALWAYS},
        {"before_ns", "Before", COLUMN_DURATION, SHOW_ALWAYS},
        {"after_ns", "After", COLUMN_DURATION, SHOW_ALWAYS},
        {"delta_ns", "Difference", COLUMN_DURATION, SHOW_ALWAYS},
        {"percent", "By", COLUMN_PERCENT, SHOW_ALWAYS},
        {0},
    };
    static const struct sheet_layout layout = {.key = "measures", .columns = columns};
    struct document whole = *document;

    whole.sort = NULL;
    whole.limit = 0;

    struct sheet *sheet = sheet_begin(&whole, &layout);
    for (enum diff_measure measure = !diff->per_step; measure < DIFF_MEASURES; measure++) {
        const double *ns = diff->measures[measure];
        if (ns[BEFORE] || ns[AFTER])
            sheet_add(sheet,
                      (struct cell[]){
                          cell_text(document->format == FORMAT_TABLE ? title_of(diff, measure)
                                                                     : measures[measure].key),
                          cell_amount(ns[BEFORE]),
                          cell_amount(ns[AFTER]),
                          cell_amount(ns[AFTER] - ns[BEFORE]),
                          cell_real(100 * (ns[AFTER] - ns[BEFORE]) / ns[BEFORE]),
                      });
    }
    sheet_end(sheet);
    document->has_text = whole.has_text;
}

static void write_list(struct document *document, const struct diff *diff, enum diff_list list)
{
    static const char *const keys[] = {"kernels", "calls", "ranges"};
    static const char *const titles[] = {"Kernels and copies", "CUDA calls", "Ranges"};
    static const char *const changes[] = {"same", "slower", "faster", "appeared", "gone"};
    g_autofree char *title = g_strconcat(titles[list], diff->per_step ? ", per step" : "", NULL);
    struct sheet *sheet =
        sheet_begin(document, &(struct sheet_layout){.key = keys[list],
                                                     .title = title,
                                                     .columns = diff_columns,
                                                     .screen_rows = ROWS_ON_SCREEN});
    const double *whole_ns = diff->measures[diff->headline];
    double least_ns = LEAST_SHOWN_SHARE * MIN(whole_ns[BEFORE], whole_ns[AFTER]);

    for (guint i = 0; i < diff->lists[list]->len; i++) {
        const struct diff_row *row = &g_array_index(diff->lists[list], struct diff_row, i);
        double delta = row->ns[AFTER] - row->ns[BEFORE];

        if (document->format == FORMAT_TABLE &&
            (row->change == CHANGE_SAME || fabs(delta) < least_ns))
            continue;
        sheet_add(sheet, (struct cell[]){
                             cell_text(changes[row->change]),
                             cell_amount(delta),
                             cell_real(100 * delta / row->ns[BEFORE]),
                             cell_amount(row->ns[BEFORE]),
                             cell_amount(row->ns[AFTER]),
                             cell_amount(row->count[BEFORE]),
                             cell_amount(row->count[AFTER]),
                             cell_text(row->name),
                         });
    }
    sheet_end(sheet);
}

static void write_json(struct json *json, const struct diff *diff, struct run *const *runs)
{
    for (enum diff_side side = 0; side < DIFF_SIDES; side++) {
        json_begin_object(json, sides[side]);
        json_text(json, "run", runs[side]->name);
        json_int(json, "step_count", diff->steady_steps[side]);
        json_int(json, "warmup_count", diff->warmup_steps[side]);
        json_end_object(json);
    }
    json_bool(json, "per_step", diff->per_step);
    json_bool(json, "comparable", !diff->doubts->len);
    json_text(json, "measure", measures[diff->headline].key);
}

static void write_headline(struct document *document, const struct diff *diff)
{
    g_autofree char *headline = diff_describe(diff, diff->headline);
    g_autoptr(GString) text = g_string_new(headline);

    if (diff->per_step)
        g_string_append_printf(text, ", over %s and %s steps after warm-up",
                               human_count(diff->steady_steps[BEFORE]).text,
                               human_count(diff->steady_steps[AFTER]).text);
    for (guint i = 0; i < diff->doubts->len; i++)
        g_string_append_printf(text, "%s%s", i ? "; " : ". But ", (char *)diff->doubts->pdata[i]);
    document_remark(document, "%s.", text->str);
}

void diff_write(struct document *document, const struct diff *diff,
                struct run *const runs[DIFF_SIDES], const struct host_share *cause)
{
    if (document->format == FORMAT_JSON)
        write_json(document->json, diff, runs);
    write_headline(document, diff);
    host_text_write_excess(document, "In each step the host", cause);
    write_measures(document, diff);
    for (enum diff_list list = 0; list < DIFF_LISTS; list++)
        write_list(document, diff, list);
}
