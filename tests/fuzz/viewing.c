/* Runs the viewer's commands many times in one process. */
#include "cli/driver.h"
#include "cli/report.h"
#include "fuzz.h"
#include "import/import.h"

/* RUN is the run, and FORMAT one of `formats`. Every report is added to these. */
static const char *const fixed_lines[] = {
    "summary --format FORMAT RUN",
    "advise --format FORMAT RUN",
    "flame --format svg RUN",
    "flame --format folded --weight count --all-frames RUN",
    "flame --format tree --weight cpu --inverted --no-lines RUN",
    "diff --format FORMAT RUN RUN",
    "hang --format FORMAT RUN",
    "html -o - RUN",
    "export --format perfetto -o - RUN",
    "export --format chrome -o - RUN",
    "export --format pprof -o - RUN",
};
static const char *const formats[] = {"table", "json", "csv"};
static const char *const filters[] = {
    "",
    " --keep-counters",
    " --merge-runs",
    " --range step",
    " --kernel *",
    " --from 100ns --to 10us",
    " --device 0 --stream 7",
    " --rank 0",
};

static char *choose_line(uint8_t choice)
{
    size_t reports = 0;

    while (reports_all()[reports])
        reports++;

    size_t index = choice % (G_N_ELEMENTS(fixed_lines) + reports);
    if (index < G_N_ELEMENTS(fixed_lines))
        return g_strdup(fixed_lines[index]);
    return g_strdup_printf("report %s --format FORMAT RUN",
                           reports_all()[index - G_N_ELEMENTS(fixed_lines)]->name);
}

/* Options are kept in static variables, since a command expects to run once. */
static void forget_options(const struct command *command)
{
    for (const struct option_set *const *set = command->options; *set; set++) {
        for (const GOptionEntry *entry = option_set_entries(*set); entry->long_name; entry++) {
            if (entry->arg == G_OPTION_ARG_NONE)
                *(gboolean *)entry->arg_data = FALSE;
            else if (entry->arg == G_OPTION_ARG_STRING || entry->arg == G_OPTION_ARG_FILENAME)
                g_clear_pointer((char **)entry->arg_data, g_free);
            else if (entry->arg == G_OPTION_ARG_STRING_ARRAY)
                g_clear_pointer((char ***)entry->arg_data, g_strfreev);
        }
    }
}

static void run_words(char **words)
{
    const struct command *command = command_find(words[0], NULL);
    g_autoptr(GError) error = NULL;
    bool wants_help;

    g_assert_nonnull(command);

    g_auto(GStrv) arguments = command_parse(command, words + 1, &wants_help, &error);
    g_assert_no_error(error);
    if (driver_run(command, arguments, &error) == STATUS_FAILED)
        g_assert_nonnull(error);
    forget_options(command);
}

void view_run(const char *path, uint32_t choice)
{
    g_autofree char *line = choose_line(choice);
    g_autofree char *filtered =
        g_strconcat(line, filters[(uint8_t)(choice >> 16) % G_N_ELEMENTS(filters)], NULL);
    g_auto(GStrv) words = g_strsplit(filtered, " ", -1);
    const char *format = formats[(uint8_t)(choice >> 8) % G_N_ELEMENTS(formats)];

    for (char **word = words; *word; word++) {
        bool is_run = g_str_equal(*word, "RUN");
        if (is_run || g_str_equal(*word, "FORMAT")) {
            g_free(*word);
            *word = g_strdup(is_run ? path : format);
        }
    }
    run_words(words);
}

void import_and_view(const void *bytes, size_t size)
{
    const char *directory = scratch_begin();
    g_autofree char *path = scratch_write("foreign", bytes, size);
    g_autoptr(GPtrArray) created = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GBytes) content = g_bytes_new_static(bytes, size);
    g_autoptr(GError) error = NULL;

    if (!import_trace(path, directory, created, &error)) {
        g_assert_nonnull(error);
        return;
    }
    for (guint i = 0; i < created->len; i++)
        require_sound_trace(created->pdata[i]);
    view_run(directory, g_bytes_hash(content) & 0xffff);
}
