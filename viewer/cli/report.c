#include "cli/report.h"

#include <stdlib.h>
#include <string.h>

/* The linker defines these around what REGISTER_REPORT puts in its section. */
extern const struct report *__start_cutrace_reports[], *__stop_cutrace_reports[];

/* By bit of enum report_modifier. */
static const char *const modifier_names[] = {"base", "mangled", "nvtx-name", NULL};

static int compare_reports(const void *left, const void *right)
{
    const struct report *a = *(const struct report *const *)left;
    const struct report *b = *(const struct report *const *)right;

    if (a->group != b->group)
        return (int)a->group - (int)b->group;
    return a->order != b->order ? a->order - b->order : strcmp(a->name, b->name);
}

const struct report *const *reports_all(void)
{
    static const struct report **sorted;

    if (!sorted) {
        size_t count = __stop_cutrace_reports - __start_cutrace_reports;
        sorted = g_new0(const struct report *, count + 1);
        memcpy(sorted, __start_cutrace_reports, count * sizeof *sorted);
        qsort(sorted, count, sizeof *sorted, compare_reports);
    }
    return sorted;
}

char *report_modifier_names(unsigned modifiers)
{
    GString *names = g_string_new(NULL);

    for (unsigned bit = 0; modifier_names[bit]; bit++)
        if (modifiers & (1U << bit))
            g_string_append_printf(names, "%s:%s", names->len ? " " : "", modifier_names[bit]);
    return g_string_free(names, FALSE);
}

static bool add_modifier(const struct report *report, const char *name, unsigned *modifiers,
                         GError **error)
{
    const unsigned spellings = MODIFIER_BASE | MODIFIER_MANGLED;
    int bit = choose("modifier", name, modifier_names, error);

    if (bit < 0)
        return false;
    *modifiers |= 1U << bit;
    if (*modifiers & ~report->modifiers) {
        g_autofree char *taken = report_modifier_names(report->modifiers);
        usage_error(error, "report %s does not take :%s; it takes %s", report->name, name,
                    *taken ? taken : "no modifier");
        return false;
    }
    if ((*modifiers & spellings) == spellings) {
        usage_error(error, "choose either :base or :mangled");
        return false;
    }
    return true;
}

const struct report *report_find(const char *text, unsigned *modifiers, GError **error)
{
    g_auto(GStrv) parts = g_strsplit(text, ":", 0);
    const struct report *report =
        choose_row("report", parts[0] ? parts[0] : "", (const void *const *)reports_all(), error);

    *modifiers = 0;
    for (size_t i = 1; report && parts[i]; i++)
        if (!add_modifier(report, parts[i], modifiers, error))
            return NULL;
    return report;
}
