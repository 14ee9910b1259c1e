/* Gathers what is missing or doubtful, so that a thousand ranks with one fault give one line. */
#include "base/stats.h"
#include "base/units.h"
#include "run/private.h"

enum {
    SUBJECTS_NAMED = 3,
    MAX_WARNINGS = 100
};

struct logged_warning {
    bool is_loss;
    char *text, *plural, *detail;
    int64_t count;
    GHashTable *subjects;
    GString *first_subjects;
};

struct warning_log {
    GMutex lock;
    GPtrArray *entries;
    bool any_loss, any_left_out;
};

static void entry_free(void *data)
{
    struct logged_warning *entry = data;

    g_free(entry->text);
    g_free(entry->plural);
    g_free(entry->detail);
    g_hash_table_unref(entry->subjects);
    g_string_free(entry->first_subjects, TRUE);
    g_free(entry);
}

struct warning_log *warning_log_new(void)
{
    struct warning_log *warning_log = g_new0(struct warning_log, 1);

    g_mutex_init(&warning_log->lock);
    warning_log->entries = g_ptr_array_new_with_free_func(entry_free);
    return warning_log;
}

void warning_log_free(struct warning_log *warning_log)
{
    g_ptr_array_unref(warning_log->entries);
    g_mutex_clear(&warning_log->lock);
    g_free(warning_log);
}

static struct logged_warning *entry_for(struct warning_log *warning_log,
                                        const struct warning *warning)
{
    size_t alike = 0;

    for (guint i = 0; i < warning_log->entries->len; i++) {
        struct logged_warning *entry = warning_log->entries->pdata[i];
        if (g_str_equal(entry->text, warning->text) && !g_strcmp0(entry->detail, warning->detail))
            return entry;
        alike += entry->is_loss == warning->is_loss;
    }
    if (alike == MAX_WARNINGS)
        return NULL;

    struct logged_warning *entry = g_new(struct logged_warning, 1);
    *entry = (struct logged_warning){
        .is_loss = warning->is_loss,
        .text = g_strdup(warning->text),
        .plural = g_strdup(warning->plural),
        .detail = g_strdup(warning->detail),
        .subjects = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .first_subjects = g_string_new(NULL),
    };
    g_ptr_array_add(warning_log->entries, entry);
    return entry;
}

static void add_subject(struct logged_warning *entry, const char *subject)
{
    if (g_hash_table_add(entry->subjects, g_strdup(subject)) &&
        g_hash_table_size(entry->subjects) <= SUBJECTS_NAMED)
        g_string_append_printf(entry->first_subjects, "%s%s",
                               entry->first_subjects->len ? ", " : "", subject);
}

void warning_add(struct run *run, const struct warning *warning)
{
    struct warning_log *warning_log = run->warning_log;

    g_mutex_lock(&warning_log->lock);
    struct logged_warning *entry = entry_for(warning_log, warning);
    warning_log->any_loss |= warning->is_loss;
    warning_log->any_left_out |= !entry;
    if (entry)
        add_saturating(&entry->count, warning->count);
    if (entry && warning->subject)
        add_subject(entry, warning->subject);
    g_mutex_unlock(&warning_log->lock);
}

void warning_add_damage(struct run *run, const struct trace_file *file)
{
    warning_add(run, &(struct warning){.is_loss = true,
                                       .subject = file->path,
                                       .text = "damaged, so some events or names are missing; "
                                               "copy it again if this is a copy"});
}

const char *warning_subject(const struct run *run, const struct process *process)
{
    return run->processes->len > 1 ? process->label : NULL;
}

void run_warn(struct run *run, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    warning_add(run, &(struct warning){.text = text});
}

static char *phrase(const struct logged_warning *entry)
{
    GString *line = g_string_new(entry->first_subjects->str);
    guint subjects = g_hash_table_size(entry->subjects);

    if (subjects > SUBJECTS_NAMED)
        g_string_append_printf(line, " and %u more", subjects - SUBJECTS_NAMED);
    if (subjects)
        g_string_append(line, ": ");
    if (entry->count)
        g_string_append_printf(line, "%s ", human_count(entry->count).text);
    g_string_append(line, entry->count > 1 ? entry->plural : entry->text);
    if (entry->detail && *entry->detail)
        g_string_append_printf(line, ": %s", entry->detail);
    return g_string_free(line, FALSE);
}

char **run_warnings(struct run *run)
{
    GPtrArray *lines = g_ptr_array_new();

    filter_warn_of_misses(run);
    if (catalog_overflowed(run->catalog) || names_overflowed(run->names))
        run_warn(run, "there are too many distinct names or stacks to keep apart, so some are "
                      "counted as " CATALOG_OTHER " or under their callers; totals are exact");
    for (int losses = 1; losses >= 0; losses--) {
        for (guint i = 0; i < run->warning_log->entries->len; i++) {
            const struct logged_warning *entry = run->warning_log->entries->pdata[i];
            if (entry->is_loss == losses)
                g_ptr_array_add(lines, phrase(entry));
        }
    }
    if (run->warning_log->any_left_out)
        g_ptr_array_add(lines, g_strdup("there are more warnings: select fewer processes"));
    g_ptr_array_add(lines, NULL);
    return (char **)g_ptr_array_free(lines, FALSE);
}

bool run_is_complete(struct run *run)
{
    return !run->warning_log->any_loss;
}
