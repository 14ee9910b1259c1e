#include "cli/steps_text.h"

#include "base/terminal.h"
#include "base/units.h"
#include "cli/host_text.h"

static const char *loop_source(struct input *input, const struct loop_summary *loop)
{
    const struct user_line *line =
        loop ? attribution_stack_line(input_attribution(input), loop->stack) : NULL;

    return line ? line->text : NULL;
}

static char *with_source(const char *text, const char *source)
{
    return source ? g_strdup_printf("%s (%s)", text, source) : g_strdup(text);
}

char *steps_text_definition(struct input *input)
{
    const struct steps *steps = input_steps(input);

    if (steps->count)
        return with_source(steps->definition, loop_source(input, steps->loop));
    return g_strdup("the trace has no loop, or too few iterations to tell");
}

static void write_other_loop(struct document *document, struct input *input, guint index)
{
    const struct loop_summary *loop =
        &g_array_index(input_steps(input)->loops, struct loop_summary, index);
    g_autofree char *pattern = g_strdup_printf(STEP_LOOP_PREFIX "%u", index + 1);
    struct json *json = document->json;

    if (document->format == FORMAT_JSON) {
        json_begin_object(json, NULL);
        json_text(json, "step", pattern);
        json_text(json, "definition", loop_kind_text(loop->kind));
        json_text(json, "source", loop_source(input, loop));
        json_int(json, "count", loop->count);
        json_int(json, "gpu_ns", loop->gpu_ns);
        json_end_object(json);
    } else if (document->format == FORMAT_TABLE) {
        g_autofree char *what = with_source(loop_kind_text(loop->kind), loop_source(input, loop));
        g_autofree char *text =
            g_strdup_printf("%s %s, with %s of GPU time: --step %s", human_count(loop->count).text,
                            what, human_duration(loop->gpu_ns).text, pattern);
        terminal_print_labelled(document->stream, 0, "Also", INK_BOLD, text);
    }
}

void steps_text_write_loops(struct document *document, struct input *input)
{
    const struct steps *steps = input_steps(input);

    if (document->format == FORMAT_JSON) {
        json_bool(document->json, "inferred", steps->loop);
        json_text(document->json, "source", loop_source(input, steps->loop));
        json_begin_array(document->json, "other_loops");
    }
    for (guint i = 0; i < steps->loops->len; i++)
        if (&g_array_index(steps->loops, struct loop_summary, i) != steps->loop)
            write_other_loop(document, input, i);
    if (document->format == FORMAT_JSON)
        json_end_array(document->json);
}

static double busy_percent(const struct process_steps *own)
{
    return MIN(percent_of(own->steady_busy_ns, own->steady.total), 100);
}

static char *describe_steps(struct input *input, const struct process_steps *slowest)
{
    g_autofree char *definition = steps_text_definition(input);

    if (!slowest)
        return input_steps(input)->count
                   ? g_strdup_printf("None is whole and past warm-up. They are %s.", definition)
                   : g_strdup_printf("None: %s.", definition);

    GString *text = g_string_new(NULL);
    bool omits_some = input_steps(input)->is_full || input_steps(input)->overlap;
    int64_t count = slowest->steps->len - slowest->prefill_count;
    g_string_append(text, omits_some ? "At least " : "");
    if (slowest->prefill_count)
        g_string_append_printf(text, "%s prefill%s of %s and ",
                               human_count(slowest->prefill_count).text,
                               slowest->prefill_count == 1 ? "" : "s",
                               human_duration(slowest->prefill_median_ns).text);
    g_string_append_printf(text, "%s %sstep%s of %s", human_count(count).text,
                           slowest->prefill_count ? "decode " : "", count == 1 ? "" : "s",
                           human_duration(slowest->median_ns).text);
    if (slowest->steady_gpu_count)
        g_string_append_printf(text, ", GPU busy for %s of a step",
                               human_percent(busy_percent(slowest)).text);
    g_string_append_printf(text, ": %s.", definition);
    return g_string_free(text, FALSE);
}

/* NULL unless the steady state is judged. */
static char *describe_startup(struct input *input, const struct process_steps *slowest)
{
    if (!input_judged_periods(input))
        return NULL;

    g_autofree char *parts = host_text_of_startup(input, slowest - input_steps(input)->by_process,
                                                  input_startup_ns(input));
    GString *text = g_string_new(NULL);
    g_string_printf(text, "Start-up took %s", human_duration(input_startup_ns(input)).text);
    if (parts)
        g_string_append_printf(text, " (%s)", parts);
    if (slowest->warmup_count)
        g_string_append_printf(text, ", with %s warm-up step%s",
                               human_count(slowest->warmup_count).text,
                               slowest->warmup_count == 1 ? "" : "s");
    if (slowest->pause_count)
        g_string_append_printf(
            text, ", and %s pause%s between steps took %s", human_count(slowest->pause_count).text,
            slowest->pause_count == 1 ? "" : "s", human_duration(slowest->pause_ns).text);
    g_string_append(text, ". Only --whole-run judges that too.");
    return g_string_free(text, FALSE);
}

static void write_figures(struct json *json, struct input *input,
                          const struct process_steps *slowest)
{
    struct interval extent = steps_steady_extent(input_steps(input));

    json_int(json, "warmup_count", slowest->warmup_count);
    json_real(json, "median_ns", slowest->median_ns);
    if (slowest->steady_gpu_count)
        json_real(json, "gpu_busy_percent", busy_percent(slowest));
    json_int(json, "startup_ns", input_startup_ns(input));
    json_int(json, "steady_start_ns", extent.first);
    json_int(json, "steady_end_ns", extent.last);
    json_int(json, "pause_count", slowest->pause_count);
    json_int(json, "pause_ns", slowest->pause_ns);
}

void steps_text_write_overview(struct document *document, struct input *input)
{
    const struct steps *steps = input_measured_steps(input);
    const struct process_steps *slowest = steps_slowest(steps);
    g_autofree char *description = describe_steps(input, slowest);
    g_autofree char *startup = describe_startup(input, slowest);
    struct json *json = document->json;

    if (document->format == FORMAT_JSON) {
        json_text(json, "judged", startup ? "steady" : "whole-run");
        json_begin_object(json, "steps");
        json_text(json, "description", description);
        json_text(json, "startup", startup);
        json_text(json, "definition", steps->definition);
        json_int(json, "count", slowest ? slowest->steps->len : 0);
        if (slowest)
            write_figures(json, input, slowest);
        steps_text_write_loops(document, input);
        json_end_object(json);
    } else if (document->format == FORMAT_TABLE) {
        terminal_print_labelled(document->stream, 0, "Steps", INK_BOLD, description);
        steps_text_write_loops(document, input);
        if (startup)
            terminal_print_labelled(document->stream, 0, "Start", INK_BOLD, startup);
        document->has_text = true;
    }
}
