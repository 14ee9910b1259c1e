/* A report is a file or folder in reports/, which describes itself and ends with
 * REGISTER_REPORT(its_report). The driver opens the run and the document, and ends the document
 * with the run's warnings; the report writes the sheets and remarks in between. */
#pragma once

#include "cli/input.h"
#include "cli/options.h"

/* The headings under which reports are listed, in order. */
enum report_group {
    REPORTS_DIAGNOSIS,
    REPORTS_NSYS,
    REPORT_GROUPS
};

/* Suffixes of a report's name, as in cuda_gpu_kern_sum:base. */
enum report_modifier {
    MODIFIER_BASE = 1 << 0,
    MODIFIER_MANGLED = 1 << 1,
    MODIFIER_NVTX_NAME = 1 << 2,
};

struct report_request {
    const struct report *report;
    struct input *input;
    struct run *run;           /* the input's */
    struct document *document; /* begun */
    unsigned modifiers;
};

enum {
    REPORT_MAX_SHEETS = 6,
    REPORT_MAX_OPTION_SETS = 3
};

struct report {
    const char *name;
    const char *summary; /* one line, with no full stop */
    enum report_group group;
    int order;          /* within the group, lowest first */
    unsigned modifiers; /* those that it takes */

    /* The columns of each of its sheets, the main one first: --sort must name one of them. */
    const struct column *columns[REPORT_MAX_SHEETS + 1];

    /* Its own options. Other reports refuse them, or may have one of the same name that, like it,
     * does or does not take a value. */
    const struct option_set *options[REPORT_MAX_OPTION_SETS + 1];

    /* The main sheet has the key "rows". False with an error. */
    bool (*write)(const struct report_request *request, GError **error);
};

#define REGISTER_REPORT(definition)                           \
    static const struct report *const registered_##definition \
        __attribute__((used, section("cutrace_reports"))) = &definition

/* All reports, in the order of the list, ending with NULL. */
const struct report *const *reports_all(void);

/* Finds "NAME[:MODIFIER]...". Otherwise NULL, with a usage error that suggests a near name. */
const struct report *report_find(const char *text, unsigned *modifiers, GError **error);

/* ":base :mangled", for g_free(). */
char *report_modifier_names(unsigned modifiers);
