#include "commands/summary/summary_print.h"

#include "base/outfile.h"
#include "cli/options.h"
#include "cli/user_code.h"
#include "commands/advise/advise_print.h"

static int run_summary(char **arguments, GError **error)
{
    struct document document;

    if (!document_from_options(&document, error) ||
        !document_check_sort(&document, summary_sort_columns, error))
        return STATUS_USAGE;

    g_autoptr(Outfile) out = outfile_open(given_output(), error);
    g_autoptr(Run) run = out ? open_selected_run(arguments, error) : NULL;
    if (!run)
        return STATUS_FAILED;

    g_autoptr(Attribution) attribution = selected_attribution(run);
    struct summary *summary = summarise_and_advise(run, attribution);
    document_begin(&document, out->stream);
    advice_write_verdict(&document, summary->advice);
    summary_write_overview(&document, run, summary);
    summary_write_lists(&document, summary);
    advice_write_top_findings(&document, summary->advice);
    summary_free(summary);
    return document_end(&document, run, error) && outfile_commit(out, error) ? STATUS_DONE
                                                                             : STATUS_FAILED;
}

static const struct command summary_command = {
    .name = "summary",
    .summary = "Show on one screen where the time went",
    .usage = "[OPTION...] [RUN]",
    .description =
        "Opens with a verdict, and ends with the top three findings of `advise`. In between it "
        "shows what ran and for how long, how busy each GPU was, the top kernels with the lines "
        "that launch them, and the top copies, CUDA "
        "calls and NVTX ranges. JSON and CSV have every row, with exact nanoseconds and whole "
        "names.\n\n"
        "RUN is a run directory, one or more .cutrace files, PyTorch JSON traces or an Nsight "
        "Systems SQLite export. Without one, it is the newest run in the current directory.",
    .examples =
        {
            {"cutrace summary", "The newest run here"},
            {"cutrace summary runs/train --rank 0 --range 'step 12'", "One step of one rank"},
            {"cutrace summary trace.json.gz --from 2s --to 3s", "One second of a PyTorch trace"},
            {"cutrace summary --format json | jq .totals", "Exact totals for a script"},
        },
    .group = GROUP_ANALYSE,
    .order = 10,
    .options = {&document_options, &user_code_options, &output_options, &filter_options},
    .run = run_summary,
};
REGISTER_COMMAND(summary_command);
