/* Where the steps are: as recorded, by pattern, by their usual names, or in the program's loop. */
#include "analysis/steps/search.h"

#include <string.h>

#include "base/intervals.h"
#include "base/units.h"
#include "options/options.h"
#include "options/trigger.h"
#include "tracefile/range_name.h"

enum {
    NAMES_SUGGESTED = 8
};

/* Which ranges are steps. With a style alone, all of that style. */
struct range_choice {
    int64_t style;
    const char *pattern;
    const bool *by_name;
};

static struct step *last_step(const struct steps *steps, const struct process *process)
{
    const struct process_steps *own = &steps->by_process[process->index];

    return own->steps->len ? step_at(own, own->steps->len - 1) : NULL;
}

void step_search_end(struct steps *steps, const struct process *process, int64_t time)
{
    struct step *last = last_step(steps, process);

    if (last && last->host_ns == STEP_OPEN)
        last->host_ns = MAX(time - last->start, 0);
}

bool step_search_add(struct steps *steps, const struct process *process, struct step step)
{
    GArray *own = steps->by_process[process->index].steps;

    step_search_end(steps, process, step.start);
    if (steps->count == STEPS_MAX)
        return false;
    if (step.number < 0)
        step.number = own->len;
    g_array_append_val(own, step);
    steps->count++;
    return true;
}

bool step_function_matches(const char *pattern, const char *function)
{
    const char *dot = strrchr(function, '.');

    return trigger_matches(pattern, function, "") || (dot && trigger_matches(pattern, dot + 1, ""));
}

/* A counter is stored with a 1 before its digits. */
static int64_t number_in_name(const struct range_row *range)
{
    int64_t lead = 1;

    if (range->counters[0] < 10 || range->counters[1])
        return -1;
    while (range->counters[0] / 10 >= lead)
        lead *= 10;
    return range->counters[0] % lead;
}

static bool is_chosen(const struct run *run, const struct range_choice *choice,
                      const struct range_row *range, GString *scratch)
{
    const char *name = run_text(run, range->name);

    if (choice->style ? range->style != choice->style
                      : !range_is_annotation(range) && range->style != RANGE_OPERATOR)
        return false;
    if (!choice->pattern)
        return !choice->by_name || (choice->by_name[range->name] && range_is_annotation(range));
    if (range->style == RANGE_PYTHON) {
        const char *after_file = strstr(name, "): ");
        return step_function_matches(choice->pattern, after_file ? after_file + 3 : name);
    }
    if (range->counters[0]) {
        range_name_expand(run->catalog, range, g_string_truncate(scratch, 0));
        name = scratch->str;
    }
    return trigger_matches(choice->pattern, name, run_text(run, range->domain));
}

static void search_ranges(struct steps *steps, struct run *run, const struct range_choice *choice)
{
    g_autoptr(Cursor) cursor = cursor_open(run, &(struct query){.context = RANGE_EVENTS});
    g_autoptr(GString) scratch = g_string_new(NULL);

    for (const struct item *item; (item = cursor_next(cursor));) {
        const struct range_row *range = item->range;
        if (!is_chosen(run, choice, range, scratch))
            continue;

        const struct step *last = last_step(steps, item->process);
        if (last && range->start < last->start + last->host_ns) {
            steps->overlap |= range->start + range->duration > last->start + last->host_ns;
            continue;
        }
        enum step_phase phase = step_phase_of_name(run_text(run, range->name));
        struct step step = {
            .start = range->start,
            .host_ns = range->duration,
            .number = phase ? -1 : number_in_name(range), /* a server's is its batch size */
            .phase = phase,
            .kind = range->flags & RANGE_UNFINISHED ? STEP_PARTIAL : STEP_TYPICAL,
            .selected = run_selects(run, item->process, TABLE_RANGE, range),
        };
        if (!step_search_add(steps, item->process, step))
            break;
    }
}

static void search_calls(struct steps *steps, struct run *run, const char *pattern)
{
    g_autoptr(Cursor) cursor = cursor_open(run, &(struct query){.context = CALL_EVENTS});

    for (const struct item *item; (item = cursor_next(cursor));) {
        if (!trigger_matches(pattern, run_text(run, item->call->name), ""))
            continue;

        struct step step = {
            .start = item->call->start,
            .host_ns = STEP_OPEN,
            .number = -1,
            .selected = run_selects(run, item->process, TABLE_CALL, item->call),
        };
        if (!step_search_add(steps, item->process, step))
            break;
    }
}

static void search_usual_names(struct steps *steps, struct run *run, const GArray *range_totals)
{
    string_id example = 0;
    g_autofree bool *by_name = step_names_guess(run, range_totals, &example);

    if (!by_name)
        return;
    search_ranges(steps, run, &(struct range_choice){.by_name = by_name});
    steps->definition = g_strdup_printf(
        step_phase_of_name(run_text(run, example)) ? "ranges such as '%s'" : "ranges named '%s'",
        run_text(run, example));
}

static void search_function(struct steps *steps, struct run *run, const char *function)
{
    search_ranges(steps, run, &(struct range_choice){.style = RANGE_PYTHON, .pattern = function});
    if (!steps->count) {
        step_search_stacks(steps, run, function);
        steps->approximate = true;
    }
    steps->definition = g_strdup_printf("calls of the Python function '%s'", function);
}

static void search_pattern(struct steps *steps, struct run *run, const char *pattern)
{
    /* As when recording: without the prefix, "*" would mean calls rather than ranges. */
    if (g_str_has_prefix(pattern, "cu") || g_str_has_prefix(pattern, "hip"))
        search_calls(steps, run, pattern);
    steps->definition =
        g_strdup_printf(steps->count ? "from one '%s' to the next" : "ranges named '%s'", pattern);
    if (!steps->count)
        search_ranges(steps, run, &(struct range_choice){.pattern = pattern});

    guint64 number;
    if (!steps->count && g_str_has_prefix(pattern, STEP_LOOP_PREFIX) &&
        g_ascii_string_to_unsigned(pattern + strlen(STEP_LOOP_PREFIX), 10, 1, G_MAXUINT, &number,
                                   NULL))
        step_search_loops(steps, run, number - 1);
}

static bool is_cut_off(const struct run *run, const struct process *process,
                       const struct step *step)
{
    int64_t end = step->start + step->host_ns;
    const struct interval *window =
        intervals_find(process->windows, step->start + step->host_ns / 2);

    /* A window that a step itself opens or closes does so just inside the step. */
    int64_t slack = step->host_ns / 100;
    if (process->windows->len &&
        (!window || window->first > step->start + slack || window->last < end - slack))
        return true;
    return step->start < MAX(run->start, process->start) || end > run->end;
}

/* Filters choose among the steps if they can. One that passes no step, such as --range forward,
 * narrows only what is counted inside them. */
static void keep_selected(struct steps *steps, const struct run *run)
{
    bool any_selected = false;

    for (size_t p = 0; p < steps->process_count; p++)
        for (guint i = 0; i < steps->by_process[p].steps->len; i++)
            any_selected |= step_at(&steps->by_process[p], i)->selected;

    steps->count = 0;
    for (size_t p = 0; p < steps->process_count; p++) {
        const struct process *process = run_process(run, p);
        struct process_steps *own = &steps->by_process[p];
        guint kept = 0;

        for (guint i = 0; i < own->steps->len; i++) {
            struct step step = *step_at(own, i);
            if (step.host_ns == STEP_OPEN || is_cut_off(run, process, &step))
                step.kind = STEP_PARTIAL;
            if (step.host_ns == STEP_OPEN)
                step.host_ns = MAX(process->end - step.start, 0);
            if (any_selected ? step.selected : step.start + step.host_ns > run->start)
                *step_at(own, kept++) = step;
        }
        steps->count += g_array_set_size(own->steps, kept)->len;
    }
}

static void explain_no_match(const struct run *run, const char *pattern, const GArray *range_totals,
                             GError **error)
{
    g_autoptr(GString) hint = g_string_new(NULL);

    if (g_str_has_prefix(pattern, STEP_PYTHON_PREFIX)) {
        g_string_append(hint, "no CUDA call has that function in its Python stack, as 'cutrace "
                              "flame' shows them");
    } else if (g_str_has_prefix(pattern, STEP_LOOP_PREFIX)) {
        g_string_append(hint, "'cutrace report steps' lists its loops, if it has no markers");
    } else {
        g_string_append(hint, range_totals->len ? "its longest ranges are " : "it has no ranges");
        for (guint i = 0; i < MIN(range_totals->len, NAMES_SUGGESTED); i++)
            g_string_append_printf(
                hint, "%s'%s'", i ? ", " : "",
                run_text(run, g_array_index(range_totals, struct range_total, i).name));
        g_string_append(hint, "; a CUDA call or py:FUNCTION can mark steps too");
    }
    g_set_error(error, RUN_ERROR, 0, "--step '%s' matches nothing in %s: %s", pattern, run->name,
                hint->str);
}

struct steps *steps_find(struct run *run, const char *pattern, GError **error)
{
    g_autoptr(Steps) steps = steps_new(run->processes->len);
    bool names_function = pattern && g_str_has_prefix(pattern, STEP_PYTHON_PREFIX), recorded;
    g_autoptr(GArray) range_totals = step_range_totals(run, &recorded);

    if (recorded && (!pattern || names_function)) {
        if (pattern)
            run_warn(run, "--step '%s' is not used: the run has steps of its own, recorded exactly",
                     pattern);
        search_ranges(steps, run, &(struct range_choice){.style = RANGE_STEP});
        steps->definition = g_strdup("as recorded with --step");
    } else if (names_function) {
        search_function(steps, run, pattern + strlen(STEP_PYTHON_PREFIX));
    } else if (pattern) {
        search_pattern(steps, run, pattern);
    } else {
        search_usual_names(steps, run, range_totals);
    }
    if (!pattern && !steps->count)
        step_search_loops(steps, run, 0);

    steps->is_full = steps->count == STEPS_MAX;
    keep_selected(steps, run);
    if (!steps->count && pattern) {
        explain_no_match(run, pattern, range_totals, error);
        return NULL;
    }
    if (!steps->count)
        g_clear_pointer(&steps->definition, g_free);
    if (steps->approximate)
        run_warn(run, "steps are inferred from the stacks of CUDA calls, so they are approximate: "
                      "each begins at its first call; record with --step for exact ones");
    return g_steal_pointer(&steps);
}

void steps_warn_of_omissions(const struct steps *steps, struct run *run)
{
    if (steps->overlap)
        run_warn(run, "some steps overlap, as on several threads; one that begins inside another "
                      "is not counted");
    if (steps->is_full)
        run_warn(run, "only the first %s steps are used: choose others with --from or --rank",
                 human_count(STEPS_MAX).text);
}
