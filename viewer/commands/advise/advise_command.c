#include "cli/driver.h"
#include "cli/steps_text.h"
#include "commands/advise/advise_print.h"

static gboolean with_minor;

static const struct option_set advise_options = {
    .entries = (const GOptionEntry[]){{"all", 0, 0, G_OPTION_ARG_NONE, &with_minor,
                                       "Also show findings under 1% of the run", NULL},
                                      {0}}};

static bool check_advise(struct job *job, GError **error)
{
    if (job->document.sort)
        usage_error(error, "findings are always ranked by time at stake: leave out --sort");
    return !job->document.sort;
}

static bool write_advise(struct job *job, GError **error G_GNUC_UNUSED)
{
    struct advice_request request = {.attribution = input_attribution(job->input),
                                     .periods = input_judged_periods(job->input),
                                     .memory = input_memory(job->input),
                                     .steps = input_path_steps(job->input)};
    g_autoptr(Advice) advice = advise(job->run, &request);

    advice_write_verdict(&job->document, advice);
    steps_text_write_overview(&job->document, job->input);
    advice_write_findings(&job->document, advice, with_minor);
    return true;
}

static const struct command advise_command = {
    .name = "advise",
    .summary = "Say what limits the run, and what to change",
    .usage = "[OPTION...] [RUN]",
    .description =
        "Gives a verdict (host-bound, GPU-bound, copy-bound or communication-bound) with its "
        "evidence and any "
        "doubt about the trace. Then come the findings: how often each fired, the line or range "
        "responsible, and what to change.\n\n"
        "Both are about the steps after warm-up, if the run has any. A PyTorch trace, a recorded "
        "window, and what --from, --to or --range selects are judged whole.\n\n"
        "Findings are ranked by time at stake, which is the most that a fix could win. No time is "
        "charged to two findings, and a wait for a busy GPU costs nothing.",
    .examples =
        {
            {"cutrace advise", "The newest run here"},
            {"cutrace advise trace.json.gz --from 2s", "A PyTorch trace, without its warm-up"},
            {"cutrace advise --all --format json | jq '.findings[].rule'", "Every rule that fired"},
        },
    .group = GROUP_ANALYSE,
    .order = 15,
    .options = {&advise_options, &verdict_options, &step_options, &document_options,
                &output_options, &user_code_options, &filter_options},
    .check = check_advise,
    .write = write_advise,
};
REGISTER_COMMAND(advise_command);
