#include "output/warnings.h"

#include "base/terminal.h"

void warnings_print(struct run *run)
{
    g_auto(GStrv) warnings = run_warnings(run);

    fflush(stdout);
    for (char **warning = warnings; *warning; warning++)
        diagnose("warning: %s", *warning);
    if (!run_is_complete(run))
        diagnose("warning: %s is incomplete, so these figures may be too low", run->name);
}

void warnings_write_json(struct json *json, struct run *run)
{
    g_auto(GStrv) warnings = run_warnings(run);

    json_bool(json, "complete", run_is_complete(run));
    json_begin_array(json, "warnings");
    for (char **warning = warnings; *warning; warning++)
        json_text(json, NULL, *warning);
    json_end_array(json);
}
