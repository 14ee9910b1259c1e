#include "cli/host_text.h"

#include "base/units.h"

#define LEAST_SHARE 0.05

struct host_profile *host_profile_of_steps(struct input *input, size_t process, bool only_typical)
{
    struct host_profile *profile = host_profile_new();

    host_profile_add_steps(profile, input_samples(input, process), input_attribution(input),
                           &input_measured_steps(input)->by_process[process], only_typical, 1);
    return profile;
}

static enum host_cause greatest_cause(const struct host_profile *profile)
{
    enum host_cause greatest = 0;

    for (enum host_cause cause = 0; cause < HOST_CAUSES; cause++)
        greatest = profile->ns_by_cause[cause] > profile->ns_by_cause[greatest] ? cause : greatest;
    return greatest;
}

char *host_text_of_startup(struct input *input, size_t process, int64_t startup_ns)
{
    const struct process_samples *own = input_samples(input, process);
    const struct process *whose = run_process(input->run, process);

    if (!own->main || whose->row.source != SOURCE_RECORDED || whose->lost_its_start)
        return NULL;

    g_autoptr(HostProfile) profile = host_profile_new();
    struct interval time = {sample_at(own->main, 0)->start, whose->start + startup_ns};
    GString *text = g_string_new(NULL);

    host_profile_add(profile, own, input_attribution(input), time, 1);
    g_string_printf(text, "%s up to the first CUDA call, unsampled",
                    human_duration(CLAMP(time.first - whose->start, 0, startup_ns)).text);
    for (enum host_cause cause = greatest_cause(profile);
         profile->ns_by_cause[cause] > LEAST_SHARE * (double)startup_ns;
         cause = greatest_cause(profile)) {
        g_string_append_printf(text, "; %s %s", human_duration(profile->ns_by_cause[cause]).text,
                               host_cause_text(cause));
        profile->ns_by_cause[cause] = 0;
    }
    return g_string_free(text, FALSE);
}

char *host_text_of_sample(const struct run *run, struct attribution *attribution,
                          const struct sample_row *sample)
{
    if (!sample->state)
        return NULL;

    const char *state = sample_row_text(sample);
    const struct user_line *line =
        attribution_stack_line(attribution, catalog_site(run->catalog, sample->site)->stack);
    return line ? g_strdup_printf("%s at %s", state, line->text) : g_strdup(state);
}

void host_text_write_excess(struct document *document, const char *subject,
                            const struct host_share *share)
{
    g_autofree char *text = host_share_text(share);
    struct json *json = document->json;

    if (text && share->sample_count)
        document_remark(document, "%s spends %s more on %s (%s sample%s).", subject,
                        human_duration(share->ns).text, text, human_count(share->sample_count).text,
                        share->sample_count == 1 ? "" : "s");
    else if (text) /* an imported trace timed it */
        document_remark(document, "%s spends %s more on %s.", subject,
                        human_duration(share->ns).text, text);
    if (document->format != FORMAT_JSON)
        return;
    if (!text) {
        json_null(json, "host_cause");
        return;
    }
    json_begin_object(json, "host_cause");
    json_text(json, "cause", host_cause_name(share->cause));
    json_text(json, "source", share->line ? share->line->text : NULL);
    json_real(json, "excess_ns", share->ns);
    json_int(json, "sample_count", share->sample_count);
    json_end_object(json);
}
