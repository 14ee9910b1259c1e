/* Gathers what is missing or doubtful, so that a thousand ranks with one fault give one line. */
#include "base/stats.h"
#include "base/units.h"
#include "run/private.h"

enum {
    SUBJECTS_NAMED = 3,
    MAX_WARNINGS = 100
};

struct entry {
    bool is_loss;
    char *text, *plural, *detail;
    int64_t count;
    GHashTable *subjects;
    GString *first_subjects;
};

struct concerns {
    GMutex lock;
    GPtrArray *entries;
    bool any_loss, any_left_out;
};

static void entry_free(void *data)
{
    struct entry *entry = data;

    g_free(entry->text);
    g_free(entry->plural);
    g_free(entry->detail);
    g_hash_table_unref(entry->subjects);
    g_string_free(entry->first_subjects, TRUE);
    g_free(entry);
}

struct concerns *concerns_new(void)
{
    struct concerns *concerns = g_new0(struct concerns, 1);

    g_mutex_init(&concerns->lock);
    concerns->entries = g_ptr_array_new_with_free_func(entry_free);
    return concerns;
}

void concerns_free(struct concerns *concerns)
{
    g_ptr_array_unref(concerns->entries);
    g_mutex_clear(&concerns->lock);
    g_free(concerns);
}

static struct entry *entry_for(struct concerns *concerns, const struct concern *concern)
{
    size_t alike = 0;

    for (guint i = 0; i < concerns->entries->len; i++) {
        struct entry *entry = concerns->entries->pdata[i];
        if (g_str_equal(entry->text, concern->text) && !g_strcmp0(entry->detail, concern->detail))
            return entry;
        alike += entry->is_loss == concern->is_loss;
    }
    if (alike == MAX_WARNINGS)
        return NULL;

    struct entry *entry = g_new(struct entry, 1);
    *entry = (struct entry){
        .is_loss = concern->is_loss,
        .text = g_strdup(concern->text),
        .plural = g_strdup(concern->plural),
        .detail = g_strdup(concern->detail),
        .subjects = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .first_subjects = g_string_new(NULL),
    };
    g_ptr_array_add(concerns->entries, entry);
    return entry;
}

static void add_subject(struct entry *entry, const char *subject)
{
    if (g_hash_table_add(entry->subjects, g_strdup(subject)) &&
        g_hash_table_size(entry->subjects) <= SUBJECTS_NAMED)
        g_string_append_printf(entry->first_subjects, "%s%s",
                               entry->first_subjects->len ? ", " : "", subject);
}

void concern_add(struct run *run, const struct concern *concern)
{
    struct concerns *concerns = run->concerns;

    g_mutex_lock(&concerns->lock);
    struct entry *entry = entry_for(concerns, concern);
    concerns->any_loss |= concern->is_loss;
    concerns->any_left_out |= !entry;
    if (entry)
        add_saturating(&entry->count, concern->count);
    if (entry && concern->subject)
        add_subject(entry, concern->subject);
    g_mutex_unlock(&concerns->lock);
}

void concern_damage(struct run *run, const struct trace_file *file)
{
    concern_add(run, &(struct concern){.is_loss = true,
                                       .subject = file->path,
                                       .text = "damaged, so some events or names are missing; "
                                               "copy it again if this is a copy"});
}

const char *concern_subject(const struct run *run, const struct process *process)
{
    return run->processes->len > 1 ? process->label : NULL;
}

void run_warn(struct run *run, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    concern_add(run, &(struct concern){.text = text});
}

static char *phrase(const struct entry *entry)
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
        for (guint i = 0; i < run->concerns->entries->len; i++) {
            const struct entry *entry = run->concerns->entries->pdata[i];
            if (entry->is_loss == losses)
                g_ptr_array_add(lines, phrase(entry));
        }
    }
    if (run->concerns->any_left_out)
        g_ptr_array_add(lines, g_strdup("there are more warnings: select fewer processes"));
    g_ptr_array_add(lines, NULL);
    return (char **)g_ptr_array_free(lines, FALSE);
}

bool run_is_complete(struct run *run)
{
    return !run->concerns->any_loss;
}
