#include "base/outfile.h"
#include "cli/options.h"
#include "cli/user_code.h"
#include "commands/advise/advise_print.h"

static gboolean with_minor;

static const struct option_set advise_options = {
    .entries = (const GOptionEntry[]){{"all", 0, 0, G_OPTION_ARG_NONE, &with_minor,
                                       "Also show findings under 1% of the run", NULL},
                                      {0}}};

static int run_advise(char **arguments, GError **error)
{
    struct document document;

    if (!document_from_options(&document, error))
        return STATUS_USAGE;
    if (document.sort)
        return usage_error(error, "findings are always ranked by time at stake: leave out --sort");

    g_autoptr(Outfile) out = outfile_open(given_output(), error);
    g_autoptr(Run) run = out ? open_selected_run(arguments, error) : NULL;
    if (!run)
        return STATUS_FAILED;

    g_autoptr(Attribution) attribution = selected_attribution(run);
    g_autoptr(Advice) advice = advise(run, &(struct advice_request){.attribution = attribution});
    document_begin(&document, out->stream);
    advice_write_verdict(&document, advice);
    advice_write_findings(&document, advice, with_minor);
    if (!document_end(&document, run, error) || !outfile_commit(out, error))
        return STATUS_FAILED;
    return STATUS_DONE;
}

static const struct command advise_command = {
    .name = "advise",
    .summary = "Say what limits the run, and what to change",
    .usage = "[OPTION...] [RUN]",
    .description =
        "Gives a verdict (host-bound, GPU-bound or communication-bound) with its evidence and any "
        "doubt about the trace. Then come the findings: how often each fired, the line or range "
        "responsible, and what to change.\n\n"
        "They are ranked by time at stake, which is the most that a fix could win. No time is "
        "charged to two findings, and a wait for a busy GPU costs nothing.",
    .examples =
        {
            {"cutrace advise", "The newest run here"},
            {"cutrace advise trace.json.gz --from 2s", "A PyTorch trace, without its warm-up"},
            {"cutrace advise --all --format json | jq '.findings[].rule'", "Every rule that fired"},
        },
    .group = GROUP_ANALYSE,
    .order = 15,
    .options = {&advise_options, &document_options, &output_options, &user_code_options,
                &filter_options},
    .run = run_advise,
};
REGISTER_COMMAND(advise_command);
